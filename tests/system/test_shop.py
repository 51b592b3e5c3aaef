"""etc/examples/shop: PostgreSQL, Redis, gunicorn, nginx and Celery as one tree. It is slow to start, so
each test takes it through a long story."""

import http.client
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from harness import PATIENCE, descendants, eventually, free_port, no_request_fails, run
from harness.sandbox import PID_1

SHOP = Path(__file__).parents[2] / "etc/examples/shop"
POSTGRESQL = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())
RESTARTS = {
    "jobs": ["jobs"],
    "proxy": ["proxy"],
    "app@1": ["app@1"],
    "queue": ["queue", "app@1", "proxy", "jobs"],
}
# The keeper gives up after more than this, so each further 10 kills take 10 s.
MAX_RECOVERIES, RECOVERY_PERIOD_S = 10, 10
KILLS = int(os.environ.get("SUPD_SHOP_KILLS", MAX_RECOVERIES))


def wait_until_open(tree):
    for name in ("db", "web", "jobs", "root"):
        tree.wait_state(name)
    return tree


def open_shop(supd, folder):
    port = free_port()
    environment = {"SHOP_PORT": str(port), "TMPDIR": str(folder)}
    return wait_until_open(supd(program=SHOP / "run", file=None, env=environment, wait=False)), port


def visit(port, order=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST" if order else "GET", "/", order)
    return json.load(connection.getresponse())


def ships_an_order(port):
    count = visit(port, "book")["orders"]
    eventually(lambda: visit(port)["shipped"] == count)
    return count


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def database_state(directory):
    report = run(POSTGRESQL / "pg_controldata", directory / "data/files/pg").stdout
    return re.search(r"(?m)^Database cluster state: +(.*)", report)[1]


@pytest.mark.slow
def test_the_shop_outlives_each_of_its_members_and_stops_cleanly(supd, folder):
    tree, port = open_shop(supd, folder)
    (shop,) = folder.glob("supd-shop.*")
    assert ships_an_order(port) == 1

    for orders, (target, expected) in enumerate(RESTARTS.items(), 2):
        before = tree.pids()
        tree.kill(target)
        for name in expected:
            tree.wait_replaced(name, before[name])
        assert [name for name, pid in tree.pids().items() if pid != before[name]] == expected
        assert ships_an_order(port) == orders
    assert re.search(r"(?s)\bqueue\b.*KILL.*rest_for_one.*proxy", tree.ctl("why", "proxy").stdout)

    before = tree.pids()
    edit(shop / "supd.toml", "--concurrency 2", "--concurrency 1")
    tree.ctl("reload")
    assert [name for name, pid in tree.pids().items() if pid != before[name]] == ["jobs"]
    ships_an_order(port)

    assert tree.terminate() == 0
    assert descendants() == [] and database_state(shop) == "shut down"


@pytest.mark.slow
@pytest.mark.namespaces
def test_a_week_of_the_shop_as_pid_1(supd, folder):
    port, shop, alerts = free_port(), folder / "shop", folder / "alerts"
    shutil.copytree(SHOP, shop, ignore=shutil.ignore_patterns("run", "__pycache__"))
    edit(shop / "nginx.conf", "listen 8080", f"listen 127.0.0.1:{port}")
    (folder / "password").touch(0o600)
    (folder / "password").write_text("open sesame\n")
    environment = {
        "PATH": f"{POSTGRESQL}:{os.environ['PATH']}",
        "SHOP_PORT": str(port),
        "SHOP_ALERTS": str(alerts),
        "SHOP_PASSWORD_FILE": str(folder / "password"),
    }

    def start_container():
        return wait_until_open(supd(file="shop/supd.toml", under=PID_1, env=environment, wait=False))

    def alerts_about(name):
        lines = alerts.read_text().splitlines() if alerts.exists() else []
        return [alert for alert in map(json.loads, lines) if alert["name"] == name]

    # The first boot, on an empty volume.
    run("supd", "--check", "--strict", shop / "supd.toml", env={**os.environ, **environment})
    tree = start_container()
    assert ships_an_order(port) == 1
    tree.ctl("health")

    # A good deploy, and one that dies a second after it has said that it is ready.
    with no_request_fails(port):
        edit(shop / "shop.py", "RELEASE = 1", "RELEASE = 2")
        tree.ctl("restart", "--rolling", "--surge", "web")
        assert visit(port)["release"] == 2
        edit(shop / "shop.py", "import celery\n", "raise ImportError('no module named billing')\n")
        assert "billing" in tree.ctl("restart", "--rolling", "--surge", "web", status=1).stderr
        assert visit(port)["release"] == 2
    edit(shop / "shop.py", "raise ImportError('no module named billing')\n", "import celery\n")

    # The database crashes, and cannot start again until its directory is put right.
    proxy = tree.node("proxy")["pid"]
    (shop / "data/files/pg").chmod(0o777)
    tree.kill("db")
    assert "invalid permissions" in "\n".join(eventually(lambda: alerts_about("db"))[0]["text"])
    (shop / "data/files/pg").chmod(0o700)
    tree.wait_replaced("proxy", proxy)
    wait_until_open(tree)
    assert ships_an_order(port) == 2

    # At night nginx crashes, and then trips over an edit that nobody had tried.
    edit(shop / "nginx.conf", "access_log", "acces_log")
    proxy = tree.node("proxy")["pid"]
    tree.kill("proxy")
    (alert,) = eventually(lambda: alerts_about("proxy"))
    assert alert["event"] == "crash_loop" and 'unknown directive "acces_log"' in "\n".join(alert["text"])
    edit(shop / "nginx.conf", "acces_log", "access_log")
    tree.wait_replaced("proxy", proxy)

    # The backup.
    assert "T03:30:00" in tree.node("backup")["next_run"]
    tree.ctl("start", "backup")
    tree.wait_state("backup", "done")
    (dump,) = shop.glob("data/files/backup-*.dump")
    assert "book" in run(POSTGRESQL / "pg_restore", "--file", "-", dump).stdout

    # `docker stop` while jobs are in flight. After 9 s, supd would have killed the rest and exited 1.
    for _ in range(20):
        waiting = visit(port, "piano")
    assert waiting["shipped"] < waiting["orders"]
    assert tree.terminate() == 0
    assert database_state(shop) == "shut down"

    # The morning after, in a new container.
    tree = start_container()
    assert 'unknown directive "acces_log"' in tree.ctl("why", "proxy").stdout
    assert visit(port)["orders"] == 22
    assert tree.terminate() == 0
    assert "sesame" not in tree.stderr() + alerts.read_text() + (shop / "data/history").read_text()


@pytest.mark.slow
def test_kills_of_the_daemon_fail_no_request_to_the_shop(supd, folder):
    tree, port = open_shop(supd, folder)
    before = tree.pids()
    recovered_at = []
    with no_request_fails(port):
        for orders in range(1, KILLS + 1):
            if len(recovered_at) >= MAX_RECOVERIES:
                time.sleep(max(0, recovered_at[-MAX_RECOVERIES] + RECOVERY_PERIOD_S - time.monotonic()))
            tree.crash_daemon()
            recovered_at.append(time.monotonic())
            assert ships_an_order(port) == orders
    assert tree.call("ping")["recoveries"] == KILLS
    assert tree.pids() == before
    assert tree.terminate() == 0
