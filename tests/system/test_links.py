"""Links, trap_exit, monitors and on_down."""

import json
import signal

import pytest
from harness import actor, eventually, pool, stays, supervisor, worker


def messages(tree, listener, count):
    """The first `count` messages that an actor has read."""
    prefix = f"message {listener} "

    def read():
        return [json.loads(note.removeprefix(prefix)) for note in tree.notes() if note.startswith(prefix)]

    eventually(lambda: len(read()) >= count, f"{count} messages to {listener}")
    return read()


@pytest.mark.parametrize("target, partner", ["ab", "ba"])
def test_a_crash_passes_along_a_link_either_way_and_between_branches(supd, target, partner):
    branches = supervisor("root", "left", "right"), supervisor("left", "a"), supervisor("right", "b")
    tree = supd(*branches, actor("a", links=["b"], restart="transient"), actor("b", restart="transient"))
    tree.crash(target)
    tree.expect_in_any_order(f"start {target}", f"stop {partner}", f"start {partner}")
    assert target in tree.node(partner)["reason"].split()
    assert tree.node("left")["recent_restarts"] == tree.node("right")["recent_restarts"] == 1


def test_a_link_passes_on_no_normal_end_and_no_stop_and_leaves_the_shutdown_in_order(supd):
    tree = supd(actor("a"), actor("b"), actor("c", "--stop-status 1", links=["a"]))
    tree.wait_replaced("c", tree.finish("c"))
    tree.ctl("restart", "c")
    assert tree.terminate() == 0
    tree.expect("start c", "stop c", "start c", "stop c", "stop b", "stop a")


def test_a_cycle_of_links_visits_each_worker_once(supd):
    tree = supd(actor("a", links=["b"]), actor("b", links=["c"]), actor("c", links=["a"]))
    tree.crash("a")
    tree.expect_in_any_order("stop b", "stop c", "start a", "start b", "start c")
    stays(lambda: tree.take_notes() == [])


def test_trap_exit_turns_a_links_blow_into_a_message(supd):
    tree = supd(actor("db"), actor("app", links=["db"], trap_exit=True))
    app, db = tree.pid("app"), tree.crash("db")
    (message,) = messages(tree, "app", 1)
    assert (message["event"], message["name"], message["pid"]) == ("EXIT", "db", db)
    assert "3" in message["reason"] and tree.pid("app") == app
    assert (message["exit_code"], message["normal"]) == (3, False)


def test_a_monitor_hears_of_every_end_and_is_one_way(supd):
    tree = supd(actor("db"), actor("watcher", monitors=["db"]))
    pids = []
    for end in (tree.crash, tree.finish):
        pids.append(end("db"))
        tree.wait_replaced("db", pids[-1])
    pids.append(tree.pid("db"))
    tree.ctl("restart", "db")
    assert [(m["event"], m["name"], m["pid"]) for m in messages(tree, "watcher", 3)] == [
        ("DOWN", "db", pid) for pid in pids
    ]
    db = tree.pid("db")
    tree.wait_replaced("watcher", tree.crash("watcher"))
    assert tree.pid("db") == db


def test_on_down_signals_a_program_that_knows_nothing_of_messages(supd):
    tree = supd(actor("app"), actor("proxy", "--deaf", monitors=["app"], on_down={"signal": "HUP"}))
    tree.crash("app")
    tree.expect_in_any_order("start app", "HUP proxy")


def test_on_down_runs_a_command_with_the_listeners_pid(supd):
    on_down = {"command": 'echo "flush $SUPD_PID" >>"$JOURNAL"'}
    tree = supd(actor("app"), actor("cache", "--deaf", monitors=["app"], on_down=on_down))
    tree.crash("app")
    tree.expect_in_any_order("start app", f"flush {tree.pid('cache')}")


@pytest.mark.slow
def test_a_worker_that_never_reads_its_messages_harms_nobody(supd):
    long_name = "w" * 120
    parts = actor("deaf", "--deaf", monitors=[long_name]), worker(long_name, "actor", autostart=False)
    tree = supd(*parts)
    deaf = tree.pid("deaf")
    with tree.client() as client:
        for _ in range(400):  # more than a pipe holds
            assert client.call("restart", names=[long_name])["ok"]
    assert tree.pid("deaf") == deaf and tree.terminate() == 0


def test_supctl_monitor_waits_for_the_end_and_prints_it(supd):
    tree = supd(actor("db"))
    tree.ctl("monitor", "db", "--timeout", "100ms", status=4)
    monitor = tree.ctl_later("monitor", "db")
    pids = []
    while monitor.poll() is None:  # nothing shows when it has begun to wait
        pids.append(tree.pid("db"))
        tree.call("restart", names=["db"])
    message = json.loads(monitor.stdout.read())
    assert (monitor.returncode, message["event"], message["name"]) == (0, "DOWN", "db") and message[
        "pid"
    ] in pids


def test_a_worker_can_link_itself_and_the_link_lasts_until_either_one_ends(supd):
    once = 'if mkdir linked; then supctl link "$SUPD_NAME" db; fi; exec actor'
    tree = supd(actor("db"), worker("app", once, ready={"fd": 3}))
    assert tree.node("db")["links"] == ["app"]
    tree.crash("db")
    tree.expect_in_any_order("start db", "stop app", "start app")
    assert "links" not in tree.node("db")


def test_unlink_undoes_a_link(supd):
    tree = supd(actor("a"), actor("b"))
    tree.ctl("link", "a", "b")
    tree.ctl("unlink", "b", "a")
    tree.wait_replaced("a", tree.kill("a", signal.SIGKILL))
    assert tree.take_notes() == ["start a"]


def test_one_instance_can_be_linked_without_the_rest_of_its_pool(supd):
    tree = supd(supervisor("root", "db", "jobs"), pool("jobs", "job", 2), actor("db"), actor("job"))
    tree.ctl("link", "job@2", "db")
    tree.crash("db")
    tree.expect_in_any_order("start db", "stop job@2", "start job@2")
