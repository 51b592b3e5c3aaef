"""nginx and gunicorn hand over to a new master, as docs/daemons.md describes."""

import contextlib
import http.client
import threading
from pathlib import Path

import pytest
from harness import alive, descendants, eventually, free_port, worker


def get(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read().decode()


@contextlib.contextmanager
def no_request_fails(port):
    answers, done = [], threading.Event()

    def ask():
        while not done.wait(0.002):
            try:
                answers.append(get(port))
            except (OSError, http.client.HTTPException) as error:
                answers.append(repr(error))

    client = threading.Thread(target=ask)
    client.start()
    try:
        eventually(lambda: answers)
        yield
        count = len(answers)
        eventually(lambda: len(answers) > count + 5)
    finally:
        done.set()
        client.join()
    assert set(answers) == {"hello"}


def pid_in(file):
    with contextlib.suppress(FileNotFoundError, ValueError):
        return int(Path(file).read_text())


@pytest.fixture
def nginx(supd, folder):
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    server = f"server {{ listen 127.0.0.1:{port}; return 200 hello; }}"
    Path("nginx.conf").write_text(
        f"pid nginx.pid; events {{}} http {{ access_log off; {temporary} {server} }}"
    )
    command = ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    return supd(worker("nginx", command, pid_file="nginx.pid", stop_signal="QUIT", shutdown="1m")), port


def test_nginx_as_a_daemon_is_restarted_after_a_crash_and_stopped_whole(nginx):
    tree, port = nginx
    assert tree.pid("nginx") == pid_in("nginx.pid") and get(port) == "hello"
    workers = descendants(tree.pid("nginx"))
    node = tree.wait_replaced("nginx", tree.kill("nginx"))
    assert workers and not any(map(alive, workers))
    assert node["pid"] == pid_in("nginx.pid") and node["restarts"] == 1 and get(port) == "hello"
    tree.ctl("stop", "nginx")
    assert not Path("nginx.pid").exists()
    assert [pid for pid in descendants(tree.own_pid) if alive(pid)] == [tree.daemon_pid]


def test_nginx_upgrades_its_binary_twice(nginx):
    tree, port = nginx
    for _ in range(2):
        old = tree.pid("nginx")
        eventually(lambda: descendants(old))  # it writes its pid file before it heeds signals
        tree.ctl("signal", "USR2", "nginx")
        new = eventually(lambda: pid_in("nginx.pid") not in (None, old) and pid_in("nginx.pid"))
        eventually(lambda: descendants(new))
        tree.ctl("signal", "QUIT", "nginx")
        node = tree.wait_replaced("nginx", old)
        assert node["pid"] == new and node["restarts"] == 0 and get(port) == "hello"
    assert tree.terminate() == 0 and not alive(new)


NAMES_ITSELF = """
import os, gunicorn.systemd
def when_ready(server):
    gunicorn.systemd.sd_notify(f"MAINPID={os.getpid()}", server.log)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "options, keys",
    [
        ("--pid web.pid", {"pid_file": "web.pid", "ready": "notify"}),
        ("--pid web.pid --daemon --log-file web.log", {"pid_file": "web.pid"}),
        ("--config names_itself.py", {"ready": "notify"}),
    ],
    ids=["foreground", "daemon", "MAINPID"],
)
def test_gunicorn_hands_over_with_no_failed_request(supd, options, keys):
    Path("names_itself.py").write_text(NAMES_ITSELF)
    Path("app.py").write_text(
        "import os\nopen(f'loaded.{os.getppid()}', 'w')\n"
        "def app(environ, start):\n    start('200 OK', [])\n    return [b'hello']\n"
    )
    port = free_port()
    tree = supd(worker("web", f"gunicorn --bind 127.0.0.1:{port} {options} app:app", **keys))
    old = tree.pid("web")
    eventually(Path(f"loaded.{old}").exists)
    with no_request_fails(port):
        tree.ctl("signal", "USR2", "web")
        (new,) = eventually(lambda: {int(file.suffix[1:]) for file in Path().glob("loaded.*")} - {old})
        tree.ctl("signal", "TERM", "web")
        node = tree.wait_replaced("web", old)
    assert node["pid"] == new and node["restarts"] == 0
    assert tree.terminate() == 0 and not alive(new)
