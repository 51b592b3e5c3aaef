"""The .deb's unit under a running systemd."""

import json
import re

from harness import supervisor, worker
from settings import patiently


def graceful(name, **keys):
    """A worker that takes a moment to stop, and says so."""
    script = "trap 'sleep 0.3; echo goodbye; exit' TERM; echo hello; sleep 1000 & wait"
    return worker(name, script, ready={"log": "hello"}, **keys)


def test_systemctl_starts_reloads_and_stops_the_tree(unit):
    tree = unit(graceful("db"))
    db = tree.node("db")
    assert db["state"] == "running"

    tree.write("[worker.db")
    assert tree.run("systemctl reload supd", status=None).returncode != 0
    tree.write(supervisor("root", "db", "app"), graceful("db"), graceful("app"))
    tree.run("systemctl reload supd")
    assert tree.node("app")["state"] == "running"

    tree.ctl("upgrade")
    tree.run(f"kill -KILL {tree.ping()['daemon_pid']}")
    tree.wait_log("recovered from a crash")
    assert tree.node("db")["pid"] == db["pid"]
    assert tree.property("MainPID") == str(tree.ping()["pid"])

    tree.run("systemctl stop supd")
    tree.wait_log(r"(?s)app goodbye.*db goodbye")
    assert (tree.property("Result"), tree.property("StatusText")) == ("success", "")


def test_a_killed_supd_leaves_its_workers_time_to_stop_and_is_restarted(unit):
    tree = unit(supervisor("root", "db", "app"), graceful("db"), graceful("app"))
    tree.run(f"kill -KILL {tree.property('MainPID')}")
    tree.wait_log(r"(?s)app goodbye.*stopping db.*db goodbye.*app hello")
    patiently(lambda: tree.property("ActiveState") == "active")  # a reload would be merged into the start

    # With no daemon left to read their output, only a file can show that the workers had their time.
    script = "trap 'sleep 0.3; : >/run/goodbye; exit' TERM; echo hello; sleep 1000 & wait"
    tree.write(worker("app", script, ready={"log": "hello"}))
    tree.run("systemctl reload supd")
    both = "{pid} {daemon_pid}".format(**tree.ping())
    tree.run(f"kill -STOP {both}; kill -KILL {both}")
    patiently(lambda: tree.property("NRestarts") == "2")
    tree.run("rm /run/goodbye")


def test_a_workers_exit_2_restarts_the_unit_but_a_bad_tree_file_does_not(unit):
    job = worker(
        "job", "echo '[worker.job' >/etc/supd/supd.toml; exit 2", restart="temporary", significant=True
    )
    tree = unit(supervisor("root", auto_shutdown="any_significant"), job, wait=False)
    patiently(lambda: tree.property("ActiveState") == "failed")
    assert (tree.property("NRestarts"), tree.property("ExecMainStatus")) == ("1", "2")
    patiently(lambda: "/etc/supd/supd.toml:1" in tree.journal("cat", priority="err"))


def test_the_journal_has_priorities_and_one_time_and_systemctl_has_a_status_line(unit):
    app = worker("app", "echo plain; echo '<4>careful'; exec sleep 1000", ready={"log": "careful"})
    tree = unit(supervisor("root", backoff={"min": "1h", "max": "1h"}), app)
    patiently(lambda: 'Status: "1 worker running"' in tree.run("systemctl status supd").stdout)

    def crash_until_it_waits():
        tree.ctl("signal", "KILL", "app", status=None)
        return tree.property("StatusText") == "0 workers running; app is restarting"

    patiently(crash_until_it_waits)
    tree.wait_log("root restarts app")
    entries = [json.loads(line) for line in tree.journal("json").splitlines()]
    lines = {f"{each['PRIORITY']} {each['MESSAGE']}" for each in entries}
    for pattern in (
        "6 app plain",
        "4 app careful",
        "6 supd app is ready",
        "4 supd root restarts app",
        "3 supd app .* KILL",
    ):
        assert any(re.match(pattern, line) for line in lines), lines
