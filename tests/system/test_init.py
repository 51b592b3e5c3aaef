"""supd as a container's PID 1, and `supd -- COMMAND`."""

import json
import signal

import pytest
from harness import (
    PID_1,
    actor,
    alive,
    as_user,
    daemon,
    descendants,
    eventually,
    proc_status,
    run,
    send,
    supervisor,
    worker,
)
from harness.sandbox import container, inside

ONLY_COMMAND = {"file": None, "socket": None, "wait": False}


@pytest.mark.parametrize(
    "command, status",
    [
        (["true"], 0),
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["./journal"], 126),
        (["no-such-program"], 127),
    ],
)
def test_supd_exits_as_its_command_did(folder, command, status):
    run("supd", "--", *command, status=status)


@pytest.mark.root
def test_a_missing_command_is_missing_though_a_folder_on_the_path_is_closed_to_the_user(folder):
    run(*as_user(12345), "sh", "-c", 'PATH="$HERE/run:$PATH" exec supd -- no-such-program', status=127)


def test_the_command_owns_stdin_and_stdout_and_gets_its_arguments_as_they_are(folder):
    result = run("supd", "--", "sh", "-c", 'cat; printf "<%s>" "$@"', "sh", "[a,b]", "--", "-x", input="in ")
    assert (result.stdout, result.stderr) == ("in <[a,b]><--><-x>", "")


def test_with_no_file_none_is_read(folder):
    (folder / "supd.toml").write_text("not even TOML")
    assert run("supd", "--", "echo", "ran").stdout == "ran\n"


def test_the_command_receives_supds_signals(supd):
    tree = supd(command=["actor", "--stop-status", "5"], **ONLY_COMMAND)
    tree.expect("start command")
    for name in ("HUP", "INT", "QUIT", "WINCH"):
        tree.send(signal.Signals[f"SIG{name}"])
        tree.expect(f"{name} command")
    assert tree.terminate() == 5


def test_the_command_runs_once_the_tree_is_up_and_the_tree_stops_when_it_ends(supd):
    command = ["sh", "-c", 'echo command >>"$JOURNAL"; exit 7']
    tree = supd(actor("a"), actor("b"), command=command, wait=False)
    assert tree.wait_exit() == 7
    tree.expect("start a", "start b", "command", "stop b", "stop a")


def test_the_command_does_not_run_if_the_tree_fails_to_start(supd):
    tree = supd(actor("a", "--fail journal"), command=["actor"], wait=False)
    assert tree.wait_exit() == 1
    tree.expect("start a")


def test_on_term_the_command_drains_while_the_workers_still_run(supd, folder):
    (folder / "linger").touch()
    tree = supd(actor("db"), command=["actor", "--linger", "linger"], wait=False)
    tree.expect("start db", "start command")
    tree.send(signal.SIGTERM)
    tree.expect("stop command")
    tree.ctl("signal", "HUP", "db")
    tree.expect("HUP db")
    (folder / "linger").unlink()
    tree.expect("gone command", "stop db")
    assert tree.wait_exit() == 0


def test_when_root_gives_up_the_command_is_stopped_and_supd_exits_1(supd):
    tree = supd(supervisor("root", intensity=0), actor("db"), command=["actor"], wait=False)
    tree.expect("start db", "start command")
    tree.crash("db")
    assert tree.wait_exit() == 1
    tree.expect("stop command")


def test_a_command_that_ignores_a_shutdown_is_killed(supd):
    tree = supd(daemon(shutdown_timeout="200ms"), actor("db"), command=["actor", "--stubborn"], wait=False)
    tree.expect("start db", "start command")
    tree.ctl("--no-wait", "shutdown")
    assert tree.wait_exit() == 137


def test_what_the_command_left_behind_is_swept_before_the_tree_stops(supd):
    tree = supd(
        actor("db"), command=["sh", "-c", "actor --name left --cleanup 100 & exec sleep 7002"], wait=False
    )
    tree.expect("start db", "start left")
    send(eventually(lambda: tree.find("sleep", "7002"))[0], signal.SIGKILL)
    assert tree.wait_exit() == 137
    tree.expect("stop left", "gone left", "stop db")


@pytest.mark.parametrize(
    "under", [[], pytest.param(PID_1, marks=pytest.mark.namespaces)], ids=["pid n", "pid 1"]
)
def test_every_orphan_is_adopted_and_reaped(supd, under):
    tree = supd(
        worker("a", "for i in $(seq 20); do (sleep 7003 &); done; exec actor", ready={"fd": 3}), under=under
    )
    eventually(lambda: len(tree.find("sleep", "7003")) == 20)
    orphans = tree.find("sleep", "7003")
    assert set(orphans) < set(descendants(tree.own_pid))
    for pid in orphans:
        send(pid, signal.SIGKILL)
    eventually(lambda: descendants(tree.own_pid) == [tree.daemon_pid, tree.pid("a")])
    assert tree.node("a")["restarts"] == 0


@pytest.mark.namespaces
@pytest.mark.parametrize("role", ["worker", "command"])
def test_as_pid_1_a_grandchild_gets_the_time_to_clean_up(supd, role):
    script = "actor --name child --cleanup 500 & exec sleep inf"
    if role == "worker":
        tree = supd(worker("a", script), under=PID_1, wait=False)
    else:
        tree = supd(command=["sh", "-c", script], under=PID_1, **ONLY_COMMAND)
    tree.expect("start child")
    tree.terminate()
    assert tree.take_notes() == ["stop child", "gone child"]


@pytest.mark.namespaces
def test_as_pid_1_whatever_else_is_in_the_container_gets_term_and_time_at_the_end(supd):
    tree = supd(actor("a"), under=container())
    run(*inside(tree.own_pid), "sh", "-c", "actor --name visitor --cleanup 200 >/dev/null 2>&1 &")
    tree.expect("start visitor")
    assert tree.terminate() == 0
    assert tree.take_notes() == ["stop a", "stop visitor", "gone visitor"]


@pytest.mark.namespaces
@pytest.mark.unsanitized
def test_a_tree_runs_under_an_unknown_uid_with_nothing_writable(supd):
    under = [*container(read_only=True), *as_user(12345)]
    tree = supd(worker("a", "echo up; exec sleep inf"), socket=None, under=under, wait=False)
    tree.wait_output("up$")
    tree.wait_log("a is running")
    status = run(*inside(tree.own_pid), *as_user(12345), "supctl", "status", "a", "--json")
    assert json.loads(status.stdout)["state"] == "running"
    assert tree.terminate() == 0
    assert tree.stderr().lower().count("warning") <= 1


def test_ctrl_c_stops_the_tree_in_order_and_no_worker_sees_it(supd):
    tree = supd(actor("a"), actor("b"), terminal=True)
    tree.terminal.type("\x03")
    assert tree.wait_exit() == 0
    tree.expect("stop b", "stop a")


def test_supd_stops_when_its_terminal_hangs_up(supd):
    tree = supd(actor("a"), terminal=True)
    tree.terminal.hang_up()
    assert tree.wait_exit() == 0
    tree.expect("stop a")


def test_an_interactive_shell_has_job_control_and_ctrl_c_ends_only_its_job(supd):
    shell = ["bash", "--norc", "--noediting", "-i"]
    tree = supd(
        actor("a"), command=shell, terminal=True, env={"PS1": "prompt> ", "HISTFILE": "", "LC_ALL": "C"}
    )
    tree.terminal.wait_for("prompt> ")
    tree.terminal.type("sleep 7004\n")
    (job,) = eventually(lambda: tree.find("sleep", "7004"))
    tree.terminal.type("\x1a")
    tree.terminal.wait_for("Stopped")
    tree.terminal.type("fg\n")
    eventually(lambda: proc_status(job)["State"][0] == "S")
    tree.terminal.type("\x03")
    eventually(lambda: not alive(job))
    assert tree.state("a") == "running" and tree.take_notes() == []
    tree.terminal.type("exit 6\n")
    assert tree.wait_exit() == 6
