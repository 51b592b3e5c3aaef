"""etc/examples/shop: Debian's PostgreSQL, Redis, gunicorn and nginx as one tree. It is slow to start, so one
test takes it through its whole life."""

import http.client
import json
import re
from pathlib import Path

import pytest
from harness import PATIENCE, descendants, environment, eventually, free_port, run

SCRIPT = Path(__file__).parents[2] / "etc/examples/shop/run"
JOBS = ["job"] * 3
RESTARTS = {
    "job@2": ["job"],
    "proxy": ["proxy"],
    "app": ["app", "proxy"],
    "queue": ["queue", "app", "proxy", *JOBS],
    "db": ["db", "migrate", "queue", "app", "proxy", *JOBS],
}


def visit(port, order=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST" if order else "GET", "/", order)
    return json.load(connection.getresponse())


def ships_an_order(port):
    count = visit(port, "book")["orders"]
    eventually(lambda: visit(port) == {"orders": count, "shipped": count})
    return count


def kill_and_watch(tree, target, count):
    """Gives the workers that were then started, in order, and without their instance IDs."""
    supervisors = ("root", "services", "web", "jobs")
    started, ready = [], 0
    with tree.client() as client:
        client.send("events", recent=1)
        client.read()
        tree.kill(target)
        while ready < count:
            event = client.read()["item"]
            if event["event"] == "starting" and event["name"] not in supervisors:
                started.append(event["name"].partition("@")[0])
            ready += event["event"] == "ready" and event["name"] not in (*supervisors, "migrate")
    return started


@pytest.mark.slow
def test_the_shop_outlives_each_of_its_members_and_stops_cleanly(supd, folder):
    port = free_port()
    tree = supd(program=SCRIPT, file=None, env={"SHOP_PORT": str(port), "TMPDIR": str(folder)}, wait=False)
    tree.wait_state("initdb", "done")
    for name in ("db", "app", "root"):
        tree.wait_state(name)
    (shop,) = folder.glob("supd-shop.*")
    assert ships_an_order(port) == 1

    for orders, (target, expected) in enumerate(RESTARTS.items(), 2):
        before = tree.pids()
        assert kill_and_watch(tree, target, len(expected) - ("migrate" in expected)) == expected
        changed = [name.partition("@")[0] for name, pid in tree.pids().items() if pid != before[name]]
        assert changed == [name for name in expected if name != "migrate"]
        assert ships_an_order(port) == orders

    assert re.search(r"(?s)\bdb\b.*KILL.*rest_for_one.*proxy", tree.ctl("why", "proxy").stdout)

    before, file = tree.pids(), shop / "supd.toml"
    file.write_text(file.read_text().replace("shop:application", "--timeout 20 shop:application"))
    tree.ctl("reload")
    assert [name for name, pid in tree.pids().items() if pid != before[name]] == ["app"]
    ships_an_order(port)

    with_postgresql = {"PATH": environment(tree.own_pid)["PATH"]}
    assert tree.terminate() == 0
    assert descendants() == []
    control_data = run("pg_controldata", shop / "data/pg", env=with_postgresql).stdout
    assert re.search(r"(?m)^Database cluster state: +shut down$", control_data)
