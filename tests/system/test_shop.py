"""etc/examples/shop: Debian's PostgreSQL, Redis, gunicorn and nginx as one tree. It is slow to start, so one
test takes it through its whole life, and one more crashes supd under it."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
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
# The keeper gives up after more than this, so each further 10 kills take 10 s.
MAX_RECOVERIES, RECOVERY_PERIOD_S = 10, 10
KILLS = int(os.environ.get("SUPD_SHOP_KILLS", MAX_RECOVERIES))


def open_shop(supd, folder):
    port = free_port()
    tree = supd(program=SCRIPT, file=None, env={"SHOP_PORT": str(port), "TMPDIR": str(folder)}, wait=False)
    tree.wait_state("initdb", "done")
    for name in ("db", "app", "root"):
        tree.wait_state(name)
    return tree, port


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
    tree, port = open_shop(supd, folder)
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


@pytest.mark.slow
def test_kills_of_the_daemon_fail_no_request_to_the_shop(supd, folder):
    tree, port = open_shop(supd, folder)
    before = tree.pids()
    # It has the lowest priority, so as not to starve the tests beside this one.
    load = ["nice", "-n19", "wrk", "-t1", "-c8", "-d1h", f"--timeout={PATIENCE:.0f}s"]
    wrk = subprocess.Popen([*load, f"http://127.0.0.1:{port}/"], stdout=subprocess.PIPE, text=True)
    eventually(
        lambda: len(os.listdir(f"/proc/{wrk.pid}/task")) > 1 and len(os.listdir(f"/proc/{wrk.pid}/fd")) > 8
    )
    recovered_at = []
    for orders in range(1, KILLS + 1):
        if len(recovered_at) >= MAX_RECOVERIES:
            time.sleep(max(0, recovered_at[-MAX_RECOVERIES] + RECOVERY_PERIOD_S - time.monotonic()))
        tree.crash_daemon()
        recovered_at.append(time.monotonic())
        assert ships_an_order(port) == orders

    assert wrk.poll() is None
    wrk.send_signal(signal.SIGINT)
    report = wrk.communicate()[0]
    print(report)
    assert int(re.search(r"(\d+) requests in", report)[1]) > 0
    assert not re.search("Socket errors|Non-2xx", report), report
    assert tree.call("ping")["recoveries"] == KILLS
    assert tree.pids() == before
    assert tree.terminate() == 0
