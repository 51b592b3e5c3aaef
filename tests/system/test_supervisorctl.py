"""supervisorctl's commands on processes. The expected lines and statuses are those of supervisor 4.2.5."""

import os
import re

import pytest
from harness import actor, eventually, pool, supervisor
from harness.supervisorctl import HEAD, group, program

DATE = r"[A-Z][a-z]{2} \d\d \d\d:\d\d [AP]M"
TOO_QUICK = "Exited too quickly (process log may have details)"


def test_status_shows_each_state_in_its_columns(as_supervisord, ctl, folder):
    (folder / "plain").touch()
    tree = as_supervisord(
        program("up"),
        program("slow", startsecs=1000),
        program("idle", autostart="false"),
        program("once", "true", autorestart="false"),
        program("crashed", "false", autorestart="false"),
        program("fatal", "false", startsecs=1000, startretries=0),
        program("missing", "no-such-program", startretries=1000),
        program("plain", "%(here)s/plain", startretries=0),
        program("nowhere", directory="%(here)s/nowhere", startsecs=1000, startretries=0),
        wait=False,
    )
    for name, state in dict(
        up="running", once="done", crashed="failed", fatal="failed", nowhere="failed"
    ).items():
        tree.wait_state(name, state)
    expected = [
        f"crashed                          EXITED    {DATE}",
        f"fatal                            FATAL     {re.escape(TOO_QUICK)}",
        "idle                             STOPPED   Not started",
        "missing                          BACKOFF   can't find command 'no-such-program'",
        f"nowhere                          FATAL     {re.escape(TOO_QUICK)}",
        f"once                             EXITED    {DATE}",
        f"plain                            FATAL     command at '{folder}/plain' is not executable",
        "slow                             STARTING  ",
        rf"up                               RUNNING   pid {tree.pid('up')}, uptime 0:00:\d\d",
    ]
    eventually(
        lambda: re.fullmatch("\n".join(expected), "\n".join(ctl("status", status=3))),
        lambda: ctl("status", status=3),
    )
    assert ctl.states("up slow") == {"up": "RUNNING", "slow": "STARTING"}
    assert len(ctl("status up slow missing")) == 3


def test_status_takes_groups_and_widens_its_first_column(as_supervisord, ctl):
    long = "é" + "x" * 33
    as_supervisord(program("b"), program("a"), program(long), group("g", "b", "a"), program("root"))
    assert list(ctl.states()) == ["g:a", "g:b", "root", long]
    assert [line.index("RUNNING") for line in ctl("status all")] == [37] * 4
    assert list(ctl.states("g:")) == list(ctl.states("g:*")) == ["g:a", "g:b"]
    assert list(ctl.states("root:root g:b")) == ["root", "g:b"]
    assert ctl("status g a x:*", status=4) == [
        "g: ERROR (no such process)",
        "a: ERROR (no such process)",
        "x: ERROR (no such group)",
    ]


def test_start_returns_once_the_process_is_running_and_uptime_counts_from_the_spawn(as_supervisord, ctl):
    as_supervisord(program("web", startsecs=1, autostart="false"))
    assert ctl("start web") == ["web: started"]
    assert re.search(r"RUNNING .* uptime 0:00:(?!00)", ctl("status web")[0])
    assert ctl("start web") == ["web: ERROR (already started)"]


def test_start_returns_at_the_first_failed_try_while_the_retries_go_on(as_supervisord, ctl):
    tree = as_supervisord(program("bad", "false", startsecs=1000, startretries=1000, autostart="false"))
    assert ctl("start bad", status=7) == ["bad: ERROR (spawn error)"]
    tree.wait_until("bad", lambda node: node.get("failed_starts", 0) >= 2, "tried again")
    assert ctl("stop bad") == ["bad: stopped"]
    assert re.fullmatch(f"bad +STOPPED   {DATE}", ctl("status", status=3)[0])


def test_start_refuses_a_program_that_cannot_be_run_and_leaves_it_stopped(as_supervisord, ctl, folder):
    tool = folder / "bin/tool"
    as_supervisord(program("tool", "tool 1000", environment='PATH="%(here)s/bin"', autostart="false"))
    assert ctl("start tool", status=1) == ["tool: ERROR (no such file)"]
    tool.touch()
    assert ctl("start tool", status=1) == ["tool: ERROR (file is not executable)"]
    assert ctl("status", status=3) == ["tool                             STOPPED   Not started"]
    tool.write_text('#!/bin/sh\nexec /bin/sleep "$1"\n')
    tool.chmod(0o755)
    assert ctl("start tool") == ["tool: started"]


def test_all_starts_at_once_and_a_stop_ends_the_wait(as_supervisord, ctl):
    slow = {"startsecs": 1000, "autostart": "false"}
    as_supervisord(
        program("a", **slow), program("b", **slow), group("g", "a"), program("c", autostart="false")
    )
    starting = ctl.later("start all")
    eventually(lambda: ctl.states() == {"b": "STARTING", "c": "RUNNING", "g:a": "STARTING"})
    assert ctl("stop g:a b") == ["g:a: stopped", "b: stopped"]
    lines = starting.communicate()[0].splitlines()
    assert lines[0] == "c: started"
    assert sorted(lines[1:]) == ["b: ERROR (abnormal termination)", "g:a: ERROR (abnormal termination)"]
    assert starting.returncode == 7


def test_all_stops_at_once_and_waits_for_each(as_supervisord, ctl, folder):
    (folder / "hold").touch()
    lingering = {"command": "actor --linger %(here)s/hold", "stopwaitsecs": 1000}
    tree = as_supervisord(
        program("a", **lingering), program("b", **lingering), program("idle", autostart="false")
    )
    eventually(lambda: len(tree.notes()) == 2)
    stopping = ctl.later("stop all")
    eventually(lambda: ctl.states("a b") == {"a": "STOPPING", "b": "STOPPING"})
    assert ctl("stop a") == ["a: ERROR (not running)"]
    assert ctl("start a", status=7) == ["a: ERROR (abnormal termination)"]
    assert stopping.poll() is None
    (folder / "hold").unlink()
    assert sorted(stopping.communicate()[0].splitlines()) == ["a: stopped", "b: stopped"]
    assert set(ctl.states().values()) == {"STOPPED"}


def test_restart_stops_and_then_starts_by_priority(as_supervisord, ctl):
    tree = as_supervisord(
        program("a", priority=2), program("b", priority=1, autostart="false"), group("g", "a", "b")
    )
    pid = tree.pid("a")
    assert ctl("restart g:*") == ["g:a: stopped", "g:b: started", "g:a: started"]
    assert tree.pid("a") != pid
    assert ctl("start g:") == []
    ctl("stop g:b")
    assert ctl("restart g:b") == ["g:b: ERROR (not running)", "g:b: started"]


def test_restart_goes_on_when_nothing_reads_its_output(as_supervisord, ctl):
    tree = as_supervisord(program("a"))
    pid = tree.pid("a")
    reader, writer = os.pipe()
    os.close(reader)
    assert ctl.later("restart all", stdout=writer).wait() == 0
    os.close(writer)
    assert tree.pid("a") != pid


@pytest.mark.parametrize("line", ["restart caller other", "update", "stop caller other"])
def test_a_command_is_completed_when_it_stops_its_own_caller(as_supervisord, ctl, folder, line):
    os.mkfifo(folder / "go")
    caller = f"sh -c 'read x <go; {ctl.path} {line}; exec actor'"
    tree = as_supervisord(program("caller", caller, stopasgroup="true"), program("other"))
    before = tree.pids()
    tree.write(HEAD, program("caller", caller), program("other", "actor --deaf"))
    (folder / "go").write_text("\n")
    for name, pid in before.items():
        tree.wait_state(name, "stopped") if line.startswith("stop") else tree.wait_replaced(name, pid)


def test_each_mistake_has_its_line_and_its_status(as_supervisord, ctl):
    as_supervisord(program("a"), program("idle", autostart="false"), program("empty", "", autostart="false"))
    for line, status, first in [
        ("start empty", 1, "empty: ERROR (file is not executable)"),
        ("start x", 1, "x: ERROR (no such process)"),
        ("start x:*", 2, "x: ERROR (no such group)"),
        ("start", 2, "Error: start requires a process name"),
        ("stop a:x", 1, "a:x: ERROR (no such process)"),
        ("stop x:", 1, "x: ERROR (no such group)"),
        ("stop", 1, "Error: stop requires a process name"),
        ("restart", 1, "Error: restart requires a process name"),
        ("signal HUP", 1, "Error: signal requires a signal name and a process name"),
        ("signal NOPE a", 1, "a: ERROR (bad signal name)"),
        ("signal HUP idle", 7, "idle: ERROR (not running)"),
        ("pid a:*", 1, "No such process a:*"),
        ("tail", 1, "Error: too few arguments"),
        ("tail -f", 1, "Error: tail requires process name"),
        ("tail -x a", 1, "Error: bad argument -x"),
        ("tail a stdin", 1, "Error: bad channel 'stdin'"),
        ("tail x", 1, "x: ERROR (no such process name)"),
        ("maintail 5", 1, "Error: bad argument 5"),
        ("clear x", 1, "x: ERROR (no such process)"),
        ("shutdown now", 1, "Error: shutdown accepts no arguments"),
        ("frob a", 1, "*** Unknown syntax: frob a"),
        ("help frob", 0, "*** No help on frob"),
    ]:
        assert ctl(line, status=status)[0] == first
    assert "supctl attach" in ctl("fg a", status=1)[0]
    assert "supervisorctl -s" in ctl("open unix:///x", status=1)[0]


def test_signal_reaches_the_processes_that_have_a_pid(as_supervisord, ctl):
    tree = as_supervisord(program("a"), program("b"), program("idle", autostart="false"))
    eventually(lambda: len(tree.notes()) == 2)
    tree.take_notes()
    assert ctl("signal hup all") == ["a: signalled", "b: signalled"]
    tree.expect_in_any_order("HUP a", "HUP b")
    assert ctl("signal 0 a") + ctl("signal 2 b:*") == ["a: signalled", "b: signalled"]
    tree.expect("INT b")


def test_pid_and_version(as_supervisord, ctl):
    tree = as_supervisord(program("a"), program("idle", autostart="false"))
    assert ctl("pid") == [str(tree.own_pid)]
    assert ctl("pid all") == ctl("pid a idle", status=7) == [str(tree.pid("a")), "0"]
    assert ctl("version") == ["4.2.5"]


def test_in_a_tree_file_each_child_of_root_is_a_group(supd, ctl):
    tree = supd(
        supervisor("root", "db", "app", "jobs"),
        actor("db"),
        supervisor("app", "web", "inner"),
        actor("web"),
        supervisor("inner", "cache"),
        actor("cache"),
        pool("jobs", "job", 2),
        actor("job"),
    )
    everything = dict.fromkeys(["app:cache", "app:web", "db", "jobs:job@1", "jobs:job@2"], "RUNNING")
    assert ctl.states() == everything
    pid = tree.pid("job@1")
    assert ctl("restart jobs:job@1") == ["jobs:job@1: stopped", "jobs:job@1: started"]
    assert tree.pid("job@1") != pid
    assert len(ctl("stop all")) == len(ctl("start all")) == 5
    assert ctl.states() == everything
    tree.ctl("stop", "inner")
    assert "start inner first" in ctl("start app:cache", status=1)[0]
    assert ctl("start app:*") == ["app:cache: started"]
