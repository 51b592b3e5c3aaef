"""Work that a crash of the daemon or an upgrade interrupts is finished, with no step taken twice."""

import os
import signal
from pathlib import Path

import pytest
from harness import PATIENCE, actor, alive, eventually, pool, send, stays, supervisor, worker


@pytest.fixture(params=["crash", "upgrade"])
def interrupt(request):
    return lambda tree: tree.crash_daemon() if request.param == "crash" else tree.call("upgrade")


def block(*files):
    for file in files:
        Path(file).touch()


def test_the_boot_is_finished_in_order(supd, interrupt):
    block("hold")
    tree = supd(actor("a"), actor("b", "--hold hold"), actor("c"), command=["actor"], wait=False)
    tree.expect("start a", "start b")
    interrupt(tree)
    assert tree.state("b") == "starting"
    os.unlink("hold")
    tree.expect("ready b", "start c", "start command")


READINESS = {
    "fd": ("echo >&3", {"fd": 3}),
    "notify": ("notify READY=1", "notify"),
    "log": ("echo is up", {"log": "is up"}),
    "command": ("true", {"command": "test -e said"}),
    "exit": ("touch said; exit", "exit"),
}


@pytest.mark.parametrize("kind", READINESS)
def test_readiness_in_the_gap_counts(supd, kind):
    say, ready = READINESS[kind]
    script = f"until test -e go; do sleep 0.01; done; {say}; touch said; exec sleep inf"
    tree = supd(worker("a", script, ready=ready, start_timeout="1h"), actor("b"), wait=False)
    tree.wait_until("a", lambda node: node["pid"], "spawned")
    with tree.daemon_down():
        block("go")
        eventually(Path("said").exists)
    tree.expect("start b")
    assert tree.node("a")["restarts"] == 0


def test_a_start_still_runs_into_its_timeout(supd, interrupt):
    block("hold")
    tree = supd(actor("a", "--hold hold", start_timeout="1s", autostart=False))
    tree.ctl("start", "a", "--no-wait")
    eventually(tree.notes)
    interrupt(tree)
    down = tree.wait_until("a", lambda node: node["state"] != "starting" and not node["pid"], "down")
    assert "start_timeout" in down["reason"]
    tree.expect("start a", "stop a")


def test_a_stop_still_ends_with_kill(supd, interrupt):
    tree = supd(actor("a", "--stubborn", shutdown="1s"))
    tree.ctl("stop", "a", "--no-wait")
    tree.expect("stop a")
    interrupt(tree)
    tree.wait_state("a", "stopped")
    tree.expect()


def test_a_group_restart_is_finished(supd, interrupt):
    tree = supd(
        supervisor("root", strategy="one_for_all"),
        actor("a", "--hold hold"),
        actor("b"),
        actor("c", "--linger linger", shutdown="1h"),
    )
    block("hold", "linger")
    tree.crash("b")
    tree.expect("stop c")
    interrupt(tree)
    os.unlink("linger")
    tree.expect("gone c", "stop a", "start a")
    interrupt(tree)
    os.unlink("hold")
    tree.expect("ready a", "start b", "start c")
    assert tree.node()["recent_restarts"] == 1


def test_a_rolling_restart_is_finished(supd, interrupt):
    tree = supd(supervisor("root", "p"), pool("p", "w", 3), actor("w", "--hold hold-%"))
    block("hold-w@2")
    tree.ctl("restart", "p", "--rolling", "--no-wait")
    tree.expect("stop w@1", "start w@1", "ready w@1", "stop w@2", "start w@2")
    interrupt(tree)
    os.unlink("hold-w@2")
    tree.expect("ready w@2", "stop w@3", "start w@3", "ready w@3")


def test_a_reload_is_finished_without_its_file(supd, interrupt):
    tree = supd(actor("same"), actor("changed"), actor("old", "--linger linger", shutdown="1h"))
    block("linger")
    tree.write(actor("same"), actor("changed", "--name renamed"), actor("new"))
    tree.ctl("reload", "--no-wait")
    tree.expect("stop old")
    tree.file.unlink()
    interrupt(tree)
    os.unlink("linger")
    tree.expect("gone old", "stop changed", "start renamed", "start new")
    assert tree.children() == ["same", "changed", "new"]


def test_a_stop_command_is_waited_for_and_not_run_again(supd, interrupt):
    script = 'echo asked a >>"$JOURNAL"; until test -e go; do sleep 0.01; done; echo done; exit 1'
    tree = supd(actor("a", stop_command=script, shutdown="1h"))
    tree.ctl("stop", "a", "--no-wait")
    tree.expect("asked a")
    interrupt(tree)
    stays(lambda: tree.take_notes() == [], 0.1)
    block("go")
    tree.expect("stop a")  # the signal follows a command that has failed
    tree.wait_output("done$")


def test_an_on_down_command_is_neither_ended_nor_run_again(supd, interrupt):
    script = 'echo told m >>"$JOURNAL"; until test -e go; do sleep 0.01; done; echo done m >>"$JOURNAL"'
    watcher = actor("m", "--deaf", monitors=["a"], on_down={"command": script}, shutdown="1h")
    tree = supd(actor("a", restart="temporary"), watcher)
    tree.crash("a")
    tree.expect("told m")
    interrupt(tree)
    block("go")
    tree.expect("done m")


def test_a_sweep_is_finished_before_the_next_run(supd, interrupt):
    script = "test -e swept || (setsid actor --name left --linger linger 3>&- &); exec actor"
    tree = supd(worker("a", script, ready={"fd": 3}, shutdown="1h"))
    eventually(lambda: "start left" in tree.notes())
    tree.take_notes()
    block("linger", "swept")
    tree.crash("a")
    tree.expect("stop left")
    interrupt(tree)
    os.unlink("linger")
    tree.expect("gone left", "start a")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_shutdown_is_finished_in_order(supd, number):
    tree = supd(actor("a"), actor("b", "--linger linger", shutdown="1h"), actor("c"))
    block("linger")
    tree.send(number)
    tree.expect("stop c", "stop b")
    tree.crash_daemon()
    os.unlink("linger")
    assert tree.wait_exit() == 0
    tree.expect("gone b", "stop a")
    assert not tree.socket.exists()


def test_a_second_int_still_kills_the_tree(supd):
    tree = supd(actor("a", "--stubborn", shutdown="1h"))
    tree.send(signal.SIGINT)
    tree.expect("stop a")
    tree.crash_daemon()
    stays(tree.running)  # INTs within 250 ms are one
    tree.send(signal.SIGINT)
    assert tree.wait_exit() == 1


def test_root_giving_up_still_gives_status_1(supd):
    tree = supd(supervisor("root", intensity=0), actor("a", "--linger linger", shutdown="1h"), actor("b"))
    block("linger")
    tree.crash("b")
    tree.expect("stop a")
    a = tree.pid("a")
    with tree.daemon_down():
        os.unlink("linger")
        eventually(lambda: not alive(a))
    assert tree.wait_exit() == 1 and "exiting with status 1: root gave up" in tree.stderr()


@pytest.mark.parametrize("command, rest", [("restart a", ["start a"]), ("stop a", []), ("shutdown", [])])
def test_a_client_that_is_cut_off_exits_3_and_its_work_goes_on(supd, command, rest):
    tree = supd(actor("a", "--linger linger", shutdown="1h"))
    block("linger")
    client = tree.ctl_later(*command.split())
    tree.expect("stop a")
    tree.crash_daemon()
    assert "the work that it had begun goes on" in client.communicate(timeout=PATIENCE)[1]
    assert client.returncode == 3
    os.unlink("linger")
    tree.expect("gone a", *rest)
    if command == "shutdown":
        assert tree.wait_exit() == 0
    else:
        assert tree.wait_state("a", "running" if rest else "stopped")["restarts"] == 0


def test_an_upgrade_cuts_off_no_client(supd):
    tree = supd(actor("a", "--linger linger --hold hold", shutdown="1h"))
    block("linger", "hold")
    client = tree.ctl_later("restart", "a")
    for file, notes in [("linger", ["stop a"]), ("hold", ["gone a", "start a"])]:
        tree.expect(*notes)
        tree.ctl("upgrade")
        assert client.poll() is None
        os.unlink(file)
    assert client.wait(PATIENCE) == 0


def test_upgrades_and_recoveries_follow_each_other_and_only_recoveries_count(supd):
    tree = supd(supervisor("root", intensity="infinity", backoff=False), actor("old"), actor("young"))
    old = tree.pid("old")
    for count in range(3):
        tree.ctl("upgrade")
        assert tree.call("ping")["recoveries"] == count
        tree.wait_replaced("young", tree.crash("young"))
        tree.crash_daemon()
        assert tree.call("ping")["recoveries"] == count + 1
        tree.expect("start young")
    send(old, signal.SIGUSR2)
    assert tree.wait_replaced("old", old)["reason"] == "exited with status 3"
