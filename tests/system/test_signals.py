"""Signals as shells, wrappers and container runtimes really send them."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import (
    PID_1,
    Terminal,
    actor,
    alive,
    daemon,
    descendants,
    argv,
    eventually,
    proc_status,
    run,
    send,
    stays,
)
from harness.sandbox import container, inside

ONLY_COMMAND = {"file": None, "socket": None, "wait": False}


@pytest.fixture
def shell(folder):
    """An interactive bash on a terminal."""
    environment = {**os.environ, "PS1": "prompt> ", "HISTFILE": "", "LC_ALL": "C"}
    terminal = Terminal("bash", "--norc", "--noediting", "-i", env=environment)
    terminal.wait_for("prompt> ")
    yield terminal
    terminal.hang_up()


def notes():
    return Path("journal").read_text().splitlines()


def find(*words):
    return eventually(lambda: [pid for pid in descendants() if argv(pid) == list(words)])[0]


def is_stopped(pid):
    return proc_status(pid)["State"][0] == "T"


def test_one_ctrl_c_that_a_wrapper_passes_on_as_well_stops_the_tree_in_order(supd):
    tree = supd(actor("db"), actor("app", "--cleanup 400"), under=["timeout", "1h"], terminal=True)
    tree.terminal.type("\x03")
    assert tree.wait_exit() == 0
    tree.expect("stop app", "gone app", "stop db")


@pytest.mark.parametrize("line", ["setsid supd {} &", "supd {} & disown"])
def test_hup_reloads_a_supd_that_has_outlived_its_terminal(shell, line):
    Path("supd.toml").write_text(actor("a"))
    shell.type(line.format("--socket control >log 2>&1") + "\n")
    run("supctl", "--socket", "control", "wait", "root", "--timeout", "60s")
    shell.hang_up()
    shell.wait_exit()
    Path("supd.toml").write_text(actor("a") + actor("b"))
    send(int(re.search(r"pid (\d+)", run("supctl", "--socket", "control", "ping").stdout)[1]), signal.SIGHUP)
    eventually(lambda: notes() == ["start a", "start b"])


@pytest.mark.parametrize("shells", [1, 2])
def test_a_hang_up_that_the_shell_passes_on_stops_a_background_supd(shell, shells):
    Path("supd.toml").write_text(actor("a"))
    # A shell that is reading may see the end of its input first, and then passes nothing on.
    shell.type("bash --norc --noediting -i\n" * (shells - 1) + "supd --socket control & wait\n")
    eventually(lambda: notes() == ["start a"])
    shell.hang_up()
    eventually(lambda: notes() == ["start a", "stop a"])


def test_hup_from_the_shell_of_a_live_terminal_reloads(shell):
    Path("supd.toml").write_text(actor("a"))
    shell.type("supd --socket control &\n")
    eventually(lambda: notes() == ["start a"])
    Path("supd.toml").write_text(actor("a") + actor("b"))
    shell.type("kill -HUP %1\n")
    eventually(lambda: notes() == ["start a", "start b"])


@pytest.mark.parametrize("how", ["alone", "with a tree", "after a crash"])
def test_ctrl_z_gives_the_prompt_back_and_fg_gives_the_command_its_terminal(shell, how):
    Path("tree.toml").write_text(actor("a"))
    shell.type(f"supd {'' if how == 'alone' else '--socket control tree.toml'} -- sed s/ping/pong/\n")
    command = find("sed", "s/ping/pong/")
    if how == "after a crash":
        send(int(proc_status(command)["PPid"][0]), signal.SIGKILL)
        shell.wait_for("recovered")
    for count in (1, 2):
        shell.type("\x1a")
        eventually(lambda: shell.text().count("Stopped") == count and is_stopped(command))
        if how != "alone":
            run("supctl", "--socket", "control", "health")
        shell.type("fg\n")
        eventually(lambda: not is_stopped(command))
        shell.type(f"ping {count}\n")
        shell.wait_for(f"pong {count}")
    shell.type("\x04")
    eventually(lambda: not alive(command))
    shell.type("echo status $?\n")
    shell.wait_for("status 0")


def test_a_command_in_the_background_stops_for_input_until_fg(shell):
    shell.type("set -b; supd -- sed s/ping/pong/ &\n")
    shell.wait_for("Stopped")
    command = find("sed", "s/ping/pong/")
    shell.type("fg\n")
    eventually(lambda: not is_stopped(command))
    shell.type("ping\n")
    shell.wait_for("pong")


@pytest.mark.parametrize("parts", [[], [actor("a")]], ids=["alone", "with a tree"])
def test_with_no_shell_ctrl_z_does_not_leave_the_command_stopped(supd, parts):
    options = {} if parts else ONLY_COMMAND
    tree = supd(*parts, command=["sed", "s/ping/pong/"], terminal=True, **options)
    find("sed", "s/ping/pong/")
    tree.terminal.type("\x1aping\n")
    tree.terminal.wait_for("pong")


@pytest.mark.parametrize("line", ["supd", "supd --socket control supd.toml"])
def test_nohup_reaches_the_command(folder, line):
    Path("supd.toml").write_text(actor("a"))
    script = ["sh", "-c", "kill -HUP $$; echo survived"]
    assert run("nohup", *line.split(), "--", *script).stdout == "survived\n"
    run(*line.split(), "--", *script, status=129)


def test_on_a_terminal_supd_says_that_it_leaves_the_tree_file_here_alone(shell):
    shell.type("supd -- echo fir''st\n")
    shell.wait_for("first")
    assert "supd.toml" not in shell.text()
    Path("supd.toml").write_text(actor("a"))
    shell.type("supd -- true\n")
    shell.wait_for("./supd.toml is not started; for that, run: supd supd.toml -- true")


@pytest.mark.namespaces
def test_shutdown_timeout_holds_for_a_command_that_ignores_term(supd):
    tree = supd(daemon(shutdown_timeout="1500ms"), actor("db"), command=["actor", "--stubborn"], under=PID_1)
    eventually(lambda: "start command" in tree.notes())
    assert tree.terminate() == 137
    assert tree.notes()[-2:] == ["stop command", "stop db"]
    assert re.search("waiting up to 1.5s.*actor has not exited; killing it", tree.stderr(), re.S)


@pytest.mark.parametrize("parts", [[], [actor("a")]], ids=["alone", "with a tree"])
def test_with_no_timeout_supd_says_that_it_waits_for_the_command(supd, parts):
    tree = supd(*parts, command=["actor", "--stubborn"], **({} if parts else ONLY_COMMAND))
    eventually(lambda: "start command" in tree.notes())
    tree.send(signal.SIGTERM)
    tree.wait_log("actor.* waiting")
    stays(tree.running)
    send(find("actor", "--stubborn"), signal.SIGUSR2)
    assert tree.wait_exit() == 3


@pytest.mark.namespaces
def test_strays_are_named_and_get_no_more_than_is_left_of_shutdown_timeout(supd):
    tree = supd(daemon(shutdown_timeout="1500ms"), actor("a"), under=container())
    run(*inside(tree.own_pid), "sh", "-c", "actor --name visitor --stubborn >/dev/null 2>&1 &")
    tree.expect("start visitor")
    assert tree.terminate() == 0
    assert re.search(r"exiting, which kills actor \(pid \d+\)", tree.stderr())
    assert "waiting up to 5s" not in tree.stderr()


@pytest.mark.namespaces
def test_as_pid_1_a_stop_signal_that_means_nothing_to_supd_is_logged_once(supd):
    tree = supd(actor("a"), under=PID_1)
    tree.send(signal.SIGWINCH)
    tree.wait_log("got WINCH.*STOPSIGNAL SIGTERM")
    tree.send(signal.SIGWINCH)
    assert tree.terminate() == 0 and tree.stderr().count("WINCH") == 1


@pytest.mark.namespaces
@pytest.mark.parametrize("options", [[], ["--no-wait"], ["--force"]])
def test_supctl_shutdown_inside_a_container_exits_0(supd, options):
    tree = supd(actor("a"), under=container())
    run(*inside(tree.own_pid), *tree.ctl_line("shutdown", *options))
    assert tree.wait_exit() == int("--force" in options)
