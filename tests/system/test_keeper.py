"""The keeper: the process that the user started, wherever it runs, and the limits of what it survives."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    PID_1,
    actor,
    alive,
    argv,
    as_user,
    eventually,
    proc_status,
    run,
    send,
    stays,
    supervisor,
    worker,
)
from harness.processes import children
from harness.sandbox import container, inside

RECOVERIES_ALLOWED = 10
AS_ANY_PID = pytest.mark.parametrize(
    "under", [[], pytest.param(PID_1, marks=pytest.mark.namespaces)], ids=["plain", "pid-1"]
)


@AS_ANY_PID
def test_after_a_recovery_exits_are_handled_orphans_reaped_and_the_tree_stops_in_order(supd, under):
    tree = supd(actor("a"), worker("b", "(sleep 7311 &); exec actor", ready={"fd": 3}), under=under)
    (orphan,) = eventually(lambda: tree.find("sleep", "7311"))
    a = tree.pid("a")
    with tree.daemon_down():
        send(a, signal.SIGUSR2)
    tree.expect("start a")
    assert tree.node("a")["reason"] == "exited with status 3"
    send(orphan, signal.SIGKILL)
    eventually(lambda: not proc_status(orphan) and not proc_status(a))
    assert tree.terminate() == 0
    tree.expect("stop b", "stop a")


@AS_ANY_PID
def test_the_command_runs_on_gets_each_signal_once_and_gives_the_exit_status(supd, under):
    tree = supd(actor("a"), command=["actor"], under=under)
    (command,) = eventually(
        lambda: "start command" in tree.notes() and set(tree.find("actor")) - {tree.pid("a")}
    )
    tree.take_notes()
    tree.send(signal.SIGHUP)
    tree.expect("HUP command")
    with tree.daemon_down():
        tree.send(signal.SIGQUIT)
    tree.expect("QUIT command")
    with tree.daemon_down():
        send(command, signal.SIGUSR2)
        eventually(lambda: not alive(command))
    assert tree.wait_exit() == 3
    tree.expect("stop a")


def test_a_shell_keeps_its_terminal_and_its_jobs(supd):
    shell = ["bash", "--norc", "--noediting", "-i"]
    tree = supd(actor("a"), command=shell, terminal=True, env={"PS1": "prompt> ", "HISTFILE": ""})
    tree.terminal.wait_for("prompt> ")
    tree.terminal.type("sleep 7312\n")
    (job,) = eventually(lambda: tree.find("sleep", "7312"))
    tree.crash_daemon()
    assert alive(job)
    tree.terminal.type("\x03")
    eventually(lambda: not alive(job))
    assert tree.state("a") == "running"
    tree.terminal.type("exit 6\n")
    assert tree.wait_exit() == 6
    tree.expect("stop a")


@pytest.mark.parametrize("ending", ["ctrl-c", "hang-up"])
def test_the_terminal_still_stops_the_tree_in_order(supd, ending):
    tree = supd(actor("a"), actor("b", "--cleanup 200"), terminal=True)
    tree.crash_daemon()
    tree.terminal.type("\x03") if ending == "ctrl-c" else tree.terminal.hang_up()
    assert tree.wait_exit() == 0
    tree.expect("stop b", "gone b", "stop a")


@pytest.mark.namespaces
@pytest.mark.unsanitized
def test_it_recovers_under_an_unknown_uid_with_nothing_writable(supd):
    under = [*container(read_only=True), *as_user(12345)]
    tree = supd(worker("a", "echo up; exec sleep 7313"), socket=None, under=under, wait=False)
    (pid,) = eventually(lambda: tree.find("sleep", "7313"))
    tree.wait_output("up$")  # a crash loses a line that has been read and not yet written
    tree.crash_daemon()
    ping = run(*inside(tree.own_pid), *as_user(12345), "supctl", "ping", "--json")
    assert json.loads(ping.stdout)["recoveries"] == 1 and tree.find("sleep", "7313") == [pid]
    send(pid, signal.SIGKILL)
    eventually(lambda: tree.stdout().count("up\n") == 2)
    assert tree.terminate() == 0


def test_cgroups_are_kept_and_removed_in_the_end(cgroup, supd):
    untraceable = "(setsid env -i prlimit --locks=9 sleep 7314 &); exec sleep inf"
    tree = supd(worker("a", untraceable), under=cgroup.enter)
    for _ in range(2):
        (leftover,) = eventually(lambda: tree.find("sleep", "7314"))
        tree.crash_daemon()
        tree.ctl("restart", "a")
        assert not alive(leftover)
    assert tree.terminate() == 0
    assert not [path for path in cgroup.path.iterdir() if path.is_dir()]


def crash_daemon_of(tree, name):
    keeper, earlier = tree.pid(name), len(tree.daemon_crashes())
    (daemon,) = [pid for pid in children(keeper) if argv(pid) == argv(keeper)]
    tree.crashes_allowed += 1
    send(daemon, signal.SIGKILL)
    eventually(lambda: len(tree.daemon_crashes()) > earlier, f"{name} to recover")


def test_a_supervisor_process_recovers_by_itself_and_outlives_a_crash_above_it(supd, folder):
    (folder / "sub.toml").write_text(worker("x", "echo hello; exec actor", ready={"fd": 3}))
    tree = supd(actor("a"), supervisor("sub", file="sub.toml"))
    sub, x = tree.pid("sub"), tree.pid("sub/x")
    tree.wait_output("hello$")
    crash_daemon_of(tree, "sub")
    tree.crash_daemon()
    assert (tree.pid("sub"), tree.pid("sub/x"), tree.node("sub")["restarts"]) == (sub, x, 0)
    tree.crash("sub/x")
    tree.expect("start x")
    eventually(lambda: tree.stdout().count("hello") == 2)
    assert tree.terminate() == 0
    tree.expect("stop x", "stop a")


def test_the_supd_above_hears_that_a_supervisor_process_is_still_stopping(supd, folder):
    """The test plays the supd above, which gives more time for each EXTEND_TIMEOUT_USEC."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as above:
        above.bind(str(folder / "notify"))
        above.settimeout(PATIENCE)
        env = {"NOTIFY_SOCKET": str(folder / "notify"), "SUPD_BRANCH": "sub/"}
        tree = supd(actor("a", "--linger linger", shutdown="1h"), env=env)

        def next_names(count):
            return [above.recv(500).decode().partition("=")[0] for _ in range(count)]

        Path("linger").touch()
        tree.send(signal.SIGTERM)
        assert next_names(3) == ["READY", "STOPPING", "EXTEND_TIMEOUT_USEC"]
        tree.crash_daemon()
        os.unlink("linger")
        while next_names(1) != ["STOPPING"]:
            pass
        assert next_names(1) == ["EXTEND_TIMEOUT_USEC"]


@AS_ANY_PID
def test_past_the_crash_limit_the_tree_stops_in_order_and_supd_exits_1(supd, under):
    tree = supd(actor("a"), actor("b", "--cleanup 50"), under=under)
    for _ in range(RECOVERIES_ALLOWED):
        tree.crash_daemon()
    assert tree.state("b") == "running" and tree.take_notes() == []
    tree.crash_daemon()
    assert tree.wait_exit() == 1
    tree.expect("stop b", "gone b", "stop a")
    assert f"more than {RECOVERIES_ALLOWED} times" in tree.stderr() and not tree.socket.exists()


def test_if_even_that_daemon_crashes_the_keeper_ends_the_workers_itself(supd):
    tree = supd(
        worker("a", "(setsid sleep 7315 &); exec actor", ready={"fd": 3}), actor("b", "--linger linger")
    )
    family = [*tree.pids().values(), *eventually(lambda: tree.find("sleep", "7315"))]
    Path("linger").touch()
    for _ in range(RECOVERIES_ALLOWED + 1):
        tree.crash_daemon()
    tree.expect("stop b")
    tree.crash_daemon()
    os.unlink("linger")
    assert tree.wait_exit() == 1 and not any(map(alive, family))
    assert "stop a" in tree.notes()


def test_with_no_journal_supd_warns_and_a_crash_ends_the_workers(supd):
    tree = supd(actor("a"), under=["refuse", "memfd_create", "ENOSYS"])
    tree.wait_log("warning: supd will not survive a crash of its own")
    tree.crash_daemon()
    assert tree.wait_exit() == 1
    tree.expect("stop a")


@pytest.mark.parametrize("crashes", [0, 1])
def test_a_killed_keeper_gives_an_ordered_stop_for_which_the_next_supd_waits(supd, crashes):
    tree = supd(actor("a"), actor("b", "--linger linger", shutdown="1h"), actor("c"))
    for _ in range(crashes):
        tree.crash_daemon()
    daemon = tree.daemon_pid
    Path("linger").touch()
    tree.send(signal.SIGKILL)
    tree.expect("stop c", "stop b")
    tree.ctl("ping", status=3)
    successor = supd(wait=False)
    successor.wait_log(f"waiting for its daemon \\(pid {daemon}\\)")
    os.unlink("linger")
    tree.expect("gone b", "stop a", "start a", "start b", "start c")
    assert not alive(daemon) and successor.wait_state("root")


def test_a_supd_that_waits_for_the_last_one_obeys_term(supd):
    tree = supd(actor("a", "--stubborn", shutdown="1h"))
    tree.send(signal.SIGKILL)
    tree.expect("stop a")
    successor = supd(wait=False)
    successor.wait_log("waiting for its daemon")
    assert successor.terminate() == 0
    tree.expect()


def test_a_second_supd_is_refused_even_in_the_gap(supd):
    tree = supd(actor("a"))
    with tree.daemon_down():
        assert supd(wait=False).wait_exit() == 1
    assert tree.state("a") == "running"
    tree.expect()


@pytest.mark.parametrize("order", [1, -1], ids=["keeper-first", "daemon-first"])
def test_a_signal_to_both_processes_counts_once(supd, order):
    tree = supd(actor("a"), actor("b", "--linger linger", shutdown="1h"))
    Path("linger").touch()
    for pid in [tree.own_pid, tree.daemon_pid][::order]:
        send(pid, signal.SIGINT)
    tree.expect("stop b")
    # While the keeper's INT is pending, the next one would merge with it.
    eventually(lambda: int(proc_status(tree.own_pid)["ShdPnd"][0], 16) == 0)
    b = tree.pid("b")
    stays(lambda: alive(b))  # a second INT would kill it
    tree.send(signal.SIGINT)
    assert tree.wait_exit() == 1


def test_the_keeper_is_the_oom_killers_last_choice_where_it_may_be(supd):
    def score(pid):
        return int(Path(f"/proc/{pid}/oom_score_adj").read_text())

    may_lower = run("choom", "-n", "-999", "true", status=None).returncode == 0
    tree = supd(actor("a"), under=["choom", "-n", "300", "--"])
    tree.crash_daemon()
    tree.ctl("restart", "a")
    scores = [score(pid) for pid in (tree.own_pid, tree.daemon_pid, tree.pid("a"))]
    assert scores == [-999 if may_lower else 300, 300, 300]
