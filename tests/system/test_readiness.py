"""Each way for a worker to be ready. The test itself plays the service that is probed."""

import contextlib
import select
import socket

import pytest
from harness import PATIENCE, actor, eventually, stays, worker


def gated(supd, command, ready, **keys):
    """A tree that is held up until its first worker is ready."""
    tree = supd(worker("service", command, ready=ready, **keys), actor("client"), wait=False)
    tree.wait_until("service", lambda node: node["pid"], "spawned")
    assert_not_ready(tree)
    return tree


def assert_not_ready(tree):
    stays(lambda: tree.state("service") == "starting" and tree.notes() == [], 0.15)


def once_open(then):
    return f"until test -e gate; do sleep 0.01; done; {then}; exec sleep inf"


@pytest.mark.parametrize(
    "before, then, ready",
    [
        ("printf 'no newline yet' >&7", "echo >&7", {"fd": 7}),
        ("notify STATUS=loading", "notify READY=1", "notify"),
        ("printf 'starting\\nnow lis'", "printf 'tening on 80'", {"log": "now listening"}),
        ("true", "echo now listening >&2", {"log": "now listening"}),
        ("true", "touch up", {"command": ["test", "-e", "up"]}),
    ],
    ids=["fd", "notify", "log in pieces", "log on stderr", "command"],
)
def test_a_worker_is_ready_only_once_it_gives_its_sign(supd, folder, before, then, ready):
    tree = gated(supd, f"{before}; {once_open(then)}", ready)
    (folder / "gate").touch()
    tree.expect("start client")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_tcp_is_ready_once_the_port_listens(supd, host):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        tree = gated(supd, "sleep inf", {"tcp": f"{host}:{server.getsockname()[1]}"})
        server.listen()
        tree.expect("start client")


def test_unix_is_ready_once_the_socket_listens(supd):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("service.sock")
        tree = gated(supd, "sleep inf", {"unix": "service.sock"})
        server.listen()
        tree.expect("start client")


def test_http_is_ready_only_on_a_status_from_200_to_399(supd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        tree = gated(supd, "sleep inf", {"http": f"http://127.0.0.1:{server.getsockname()[1]}/up?deep=1"})

        def answer(text):
            with server.accept()[0] as connection:
                assert connection.recv(4096).startswith(b"GET /up?deep=1 HTTP/1.")
                connection.sendall(text + b"\r\n\r\n")

        for text in (b"HTTP/1.1 503 Busy", b"HTTP/1.1 404 Not Found", b"SSH-2.0", b"HTTP/1.1 400 Bad"):
            answer(text)
        assert_not_ready(tree)

        def redirect_until_ready():  # supd may have given up on an attempt that has waited to be accepted
            if select.select([server], [], [], 0)[0]:
                with server.accept()[0] as connection, contextlib.suppress(ConnectionError):
                    connection.recv(4096)
                    connection.sendall(b"HTTP/1.1 302 Found\r\n\r\n")
            return tree.notes()

        eventually(redirect_until_ready)
        tree.expect("start client")


def test_a_hung_probe_blocks_nothing_and_ends_with_its_worker(supd):
    tree = supd(actor("a"), worker("service", "sleep inf", ready={"command": "sleep 7007"}, autostart=False))
    tree.ctl("--no-wait", "start", "service")
    eventually(lambda: tree.find("sleep", "7007"))
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("stop", "service")
    eventually(lambda: not tree.find("sleep", "7007"))


def test_a_missed_start_timeout_says_what_was_waited_for(supd):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        tree = supd(worker("service", "sleep inf", ready={"tcp": address}, start_timeout="200ms"), wait=False)
        assert tree.wait_exit() == 1
    assert address in tree.stderr() and "refused" in tree.stderr()


def test_without_ready_the_health_probe_decides(supd, folder):
    tree = supd(
        worker("service", "sleep inf", health={"command": "test -e up", "interval": "1h"}), wait=False
    )
    tree.wait_state("service", "starting")
    assert_not_ready(tree)
    (folder / "up").touch()
    tree.wait_state("service")
