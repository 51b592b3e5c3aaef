"""What programs and people are told of an end, and of a worker that has used up its start_retries."""

import json
import signal
from datetime import datetime, timedelta, timezone

from harness import actor, daemon, eventually, pool, supervisor, worker

FIELDS = ("exit_code", "signal", "normal", "spawn_error", "failed_starts")


def fields(node):
    return {name: node[name] for name in FIELDS if name in node}


def stay_down(count, step="10ms"):
    return {"count": count, "step": step, "then": "stay_down"}


def test_a_node_its_event_and_monitor_agree_on_how_it_ended(supd):
    expected = {
        "crashed": {"exit_code": 3, "normal": False},
        "finished": {"exit_code": 0, "normal": True},
        "killed": {"signal": "KILL", "normal": False},
        "stopped": {"signal": "TERM", "normal": True},
    }
    tree = supd(
        *(actor(name, restart="temporary") for name in ("crashed", "finished", "killed")),
        worker("stopped", "sleep 600"),
        worker("unused", "true", start_at_boot=False),
    )
    assert not fields(tree.node("crashed")) and "ended" not in tree.node("crashed")
    tree.crash("crashed")
    tree.finish("finished")
    tree.kill("killed", signal.SIGKILL)
    tree.ctl("stop", "stopped")
    for name, wanted in expected.items():
        assert fields(tree.wait_event("ended", name)) == wanted
        assert fields(tree.node(name)) == fields(tree.call("monitor", name=name)) == wanted
        ended = datetime.fromisoformat(tree.node(name)["ended"])
        assert timedelta(seconds=-1) < datetime.now(timezone.utc) - ended < timedelta(minutes=5)
    assert fields(tree.call("why", name="killed")["last_crash"]) == expected["killed"]
    assert not fields(tree.call("monitor", name="unused"))
    assert "start_at_boot = false" in tree.ctl("why", "unused").stdout


def test_health_and_messages_say_how_it_ended(supd):
    tree = supd(
        actor("a", restart="temporary"),
        actor("linked", links=["a"], trap_exit=True),
        actor("watcher", monitors=["a"]),
    )
    tree.take_notes()
    tree.crash("a")
    messages = [json.loads(note[note.index("{") :]) for note in tree.take_notes(2)]
    assert sorted(message["event"] for message in messages) == ["DOWN", "EXIT"]
    problems = tree.call("health")["problems"]
    assert json.loads(tree.ctl("health", "--json", status=1).stdout)["problems"] == problems
    assert [fields(each) for each in messages + problems] == [{"exit_code": 3, "normal": False}] * 3


def test_a_pool_tells_how_many_instances_are_wanted(supd, folder):
    (folder / "sub.toml").write_text(pool("root", "inner", 1) + actor("inner"))
    tree = supd(pool("p", "t", 2), actor("t"), supervisor("sub", file="sub.toml"))
    tree.ctl("spawn", "p")
    nodes = json.loads(tree.ctl("status", "--json").stdout)["children"]
    assert {node["name"]: node["instances"] for node in nodes} == {"p": 2, "sub": 1}
    assert "instances" not in tree.node("root")
    tree.ctl("scale", "p", 0)
    tree.ctl("upgrade")
    assert tree.node("p")["instances"] == 0


def test_every_report_says_that_a_worker_which_stays_down_has_failed(supd, folder):
    tree = supd(
        daemon(on_failure="cat >>alerts"),
        worker("a", "echo no licence; exit 0", min_uptime="1m", start_retries=stay_down(2)),
        actor("b"),
    )
    assert (tree.state("a"), tree.state("b")) == ("failed", "running")
    assert fields(tree.node("a")) == {"exit_code": 0, "normal": False, "failed_starts": 3}
    tree.wait_log("a has failed to start 3 times in a row, and stays down until `supctl start a`")
    assert tree.ctl("health", status=1).stdout.startswith("a has failed: it exited with status 0 before")
    why = tree.ctl("why", "a").stdout
    assert "Its start_retries are used up, after 3 failed starts." in why and "no licence" in why
    alerts = folder / "alerts"
    eventually(lambda: alerts.exists() and alerts.read_text().endswith("\n"))
    alert = json.loads(alerts.read_text())
    assert (alert["event"], alert["name"], alert["failed_starts"]) == ("left_down", "a", 3)
    assert "no licence" in tree.ctl("start", "a", status=1).stderr


def test_the_fields_and_the_count_outlast_an_upgrade_and_a_crash_of_the_daemon(supd, folder):
    (folder / "script").touch()
    tree = supd(
        supervisor("root", parallel="start"),
        worker("a", [folder / "script"], start_retries=stay_down(2, "1h")),
        actor("b", restart="temporary"),
        worker("c", "sleep 600", start_at_boot=False),
        wait=False,
    )
    tree.wait_state("b")
    tree.crash("b")
    before = tree.wait_state("b", "failed")
    assert fields(tree.wait_event("ended", "a"))["spawn_error"] == "EACCES"
    for count, disturb in enumerate((lambda: tree.ctl("upgrade"), tree.crash_daemon), start=1):
        disturb()
        assert fields(tree.node("a")) == {"normal": False, "spawn_error": "EACCES", "failed_starts": count}
        assert tree.node("b") == before and tree.state("c") == "stopped"
        tree.call("start", names=["a"], wait=False)
        tree.wait_until("a", lambda node: node.get("failed_starts") == count + 1, "tried again")
    assert (tree.state("a"), tree.state("root")) == ("failed", "running")
    assert 'parallel = "start"' in tree.ctl("show", "root").stdout


def test_status_calls_a_worker_stopped_by_hand_only_once_it_has_run(supd):
    tree = supd(actor("a", start_at_boot=False))
    assert "waits for supctl start" in tree.ctl("status").stdout
    tree.ctl("start", "a")
    tree.ctl("stop", "a")
    assert "stopped by hand" in tree.ctl("status").stdout
