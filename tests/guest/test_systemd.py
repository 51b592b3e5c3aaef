"""The .deb's unit under a running systemd."""

from harness import supervisor, worker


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
    assert tree.property("Result") == "success"
