"""The trees that docs/migrating.md gives for runit, s6 and systemd, run in the test's folder."""

import re
import signal
import socket
from pathlib import Path

import pytest
from harness import eventually, run, supervisor, worker

PAGE = (Path(__file__).parents[2] / "docs/migrating.md").read_text()


def recipe(supervisor_name):
    tree = re.search(rf"(?ms)^## From {supervisor_name}$.*?^```toml\n(.*?)^```", PAGE)[1]
    return re.sub(r'(?<=[":])/(?=etc|var|run|srv)', f"{Path.cwd()}/", tree)


def script(path, body, mode=0o755):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nnote() {{ echo "$*" >>"$JOURNAL"; }}\n{body}\n')
    path.chmod(mode)


@pytest.fixture
def runit_services(folder):
    script("etc/sv/web/run", "echo serving; exec actor")
    script("etc/sv/mail/run", 'note "relay $RELAY"; exec actor')
    script("etc/sv/mail/finish", 'note "finish $1"')
    Path("etc/sv/mail/env").mkdir()
    Path("etc/sv/mail/env/RELAY").write_text("smtp\n")
    Path("var/log/web").mkdir(parents=True)


def test_runit(supd, runit_services):
    tree = supd(recipe("runit"), wait=False)
    tree.expect("start web")
    eventually(lambda: "serving" in Path("var/log/web/current").read_text())
    tree.ctl("start", "mail")
    tree.expect("relay smtp", "start mail")
    tree.kill("mail", signal.SIGUSR1)
    tree.expect("finish 0", "relay smtp", "start mail")
    tree.kill("mail")
    tree.expect("finish -1", "relay smtp", "start mail")


def test_one_bad_run_script_holds_up_no_other_service(supd, runit_services):
    Path("etc/sv/web/run").chmod(0o644)
    tree = supd(recipe("runit"))
    tree.ctl("start", "mail")
    tree.expect("relay smtp", "start mail")
    Path("etc/sv/web/run").chmod(0o755)
    tree.expect("start web")


def test_s6(supd, folder):
    script(
        "etc/s6/db/run",
        'note "run $1"; trap "note INT; exit" INT; echo >&3; while :; do sleep 9 & wait; done',
    )
    script("etc/s6/web/run", 'note "run $1"; exec server')
    tree = supd(recipe("s6"), wait=False)
    tree.expect("run db", "run web")
    tree.wait_state("web")
    web = tree.pid("web")
    tree.kill("db")
    tree.expect("run db")
    tree.ctl("wait", "db")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("run/shop/web.sock")
        client.sendall(b"GET /\r\n\r\n")
        assert int(client.recv(100).split()[-1]) == web
    assert tree.terminate() == 0
    tree.expect("INT")


def ask_shop_as_nobody():
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    socat = ["socat", "-t30", "-", "UNIX-CONNECT:run/shop.sock"]
    return run(*as_nobody, *socat, input="GET / HTTP/1.0\r\n\r\n").stdout


@pytest.mark.root
def test_systemd(supd, folder):
    Path("srv/shop").mkdir(parents=True)
    Path("run").chmod(0o755)
    Path("srv/shop/shop.py").write_text(
        "def app(_, start_response):\n    start_response('200 OK', [])\n    return [b'for sale']\n"
    )
    script("srv/shop/warm-cache", "note warm; exit 1")
    script("srv/shop/migrate", 'note "migrate as $(id -un)"')
    script("srv/shop/drain", 'note "drain $1"')
    tree = supd(recipe("systemd"), wait=False)
    tree.expect("warm", "migrate as www-data")
    tree.wait_state("web")
    assert Path("run/shop").owner() == "www-data"
    assert ask_shop_as_nobody().endswith("for sale")
    pid = tree.pid("web")
    tree.ctl("stop", "web")
    tree.expect(f"drain {pid}")
    tree.ctl("start", "web")
    # A gunicorn worker that is still booting misses the TERM, and its master then waits for 30 s.
    assert ask_shop_as_nobody().endswith("for sale")
    tree.kill("web", signal.SIGTERM)  # gunicorn then exits 0, which `success` must still list
    tree.wait_state("web", "done")


def test_a_temporary_supervisor_leaves_just_one_service_down(supd):
    alone = supervisor("limited", "bad", restart="temporary", intensity=2, backoff=False)
    tree = supd(alone, worker("bad", "false", optional=True), worker("good", "actor"))
    tree.wait_event("giving_up", "limited")
    tree.wait_state("limited", "failed")
    assert tree.state("good") == "running" and tree.node("root")["restarts"] == 0
