"""supctl under the name supervisorctl. The expected lines and statuses are those of supervisor 4.2.5."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from harness import Terminal, actor, environment, eventually, pool, run, supervisor, worker

HEAD = """
[supervisord]
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/control
[supervisorctl]
serverurl=unix://%(here)s/control
"""
DATE = r"[A-Z][a-z]{2} \d\d \d\d:\d\d [AP]M"
TOO_QUICK = "Exited too quickly (process log may have details)"


def program(name, command="actor", **keys):
    keys = {"command": command, "startsecs": 0, **keys}
    return f"[program:{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


def group(name, *programs, **keys):
    keys = {"programs": ",".join(programs), **keys}
    return f"[group:{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


class Supervisorctl:
    def __init__(self, folder):
        self.path = folder / "bin/supervisorctl"
        self.path.parent.mkdir()
        self.path.symlink_to(shutil.which("supctl"))

    def __call__(self, line, status=0, **options):
        """Returns the lines of stdout. Nothing may come on stderr."""
        __tracebackhide__ = True
        result = run(self.path, *line.split(), status=status, **options)
        assert result.stderr == ""
        return result.stdout.splitlines()

    def later(self, line, stdout=subprocess.PIPE):
        return subprocess.Popen(
            [self.path, *line.split()], stdin=subprocess.DEVNULL, stdout=stdout, text=True
        )

    def states(self, names=""):
        return dict(line.split()[:2] for line in self(f"status {names}", status=None))

    def wait(self, name, state):
        eventually(lambda: self.states(name) == {name: state}, lambda: f"{state}, not {self.states(name)}")


@pytest.fixture
def ctl(folder):
    (folder / "supervisord.conf").write_text(HEAD)  # also keeps the search from reaching /etc
    return Supervisorctl(folder)


@pytest.fixture
def conf(supd, folder):
    """Runs these sections under the name supervisord."""
    link = folder / "supervisord"
    link.symlink_to(shutil.which("supd"))

    def start(*sections, wait=True, **options):
        options |= {"file": "supervisord.conf", "program": link, "flags": ["-n", "-c"]}
        tree = supd(HEAD, *sections, socket=None, wait=False, **options)
        tree.socket = folder / "control"
        if wait:
            tree.wait_state("root")
        return tree

    return start


def test_status_shows_each_state_in_its_columns(conf, ctl, folder):
    (folder / "plain").touch()
    tree = conf(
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


def test_status_takes_groups_and_widens_its_first_column(conf, ctl):
    long = "é" + "x" * 33
    conf(program("b"), program("a"), program(long), group("g", "b", "a"), program("root"))
    assert list(ctl.states()) == ["g:a", "g:b", "root", long]
    assert [line.index("RUNNING") for line in ctl("status all")] == [37] * 4
    assert list(ctl.states("g:")) == list(ctl.states("g:*")) == ["g:a", "g:b"]
    assert list(ctl.states("root:root g:b")) == ["root", "g:b"]
    assert ctl("status g a x:*", status=4) == [
        "g: ERROR (no such process)",
        "a: ERROR (no such process)",
        "x: ERROR (no such group)",
    ]


def test_start_returns_once_the_process_is_running_and_uptime_counts_from_the_spawn(conf, ctl):
    conf(program("web", startsecs=1, autostart="false"))
    assert ctl("start web") == ["web: started"]
    assert re.search(r"RUNNING .* uptime 0:00:(?!00)", ctl("status web")[0])
    assert ctl("start web") == ["web: ERROR (already started)"]


def test_start_returns_at_the_first_failed_try_while_the_retries_go_on(conf, ctl):
    tree = conf(program("bad", "false", startsecs=1000, startretries=1000, autostart="false"))
    assert ctl("start bad", status=7) == ["bad: ERROR (spawn error)"]
    tree.wait_until("bad", lambda node: node.get("failed_starts", 0) >= 2, "tried again")
    assert ctl("stop bad") == ["bad: stopped"]
    assert re.fullmatch(f"bad +STOPPED   {DATE}", ctl("status", status=3)[0])


def test_start_refuses_a_program_that_cannot_be_run_and_leaves_it_stopped(conf, ctl, folder):
    tool = folder / "bin/tool"
    conf(program("tool", "tool 1000", environment='PATH="%(here)s/bin"', autostart="false"))
    assert ctl("start tool", status=1) == ["tool: ERROR (no such file)"]
    tool.touch()
    assert ctl("start tool", status=1) == ["tool: ERROR (file is not executable)"]
    assert ctl("status", status=3) == ["tool                             STOPPED   Not started"]
    tool.write_text('#!/bin/sh\nexec /bin/sleep "$1"\n')
    tool.chmod(0o755)
    assert ctl("start tool") == ["tool: started"]


def test_all_starts_at_once_and_a_stop_ends_the_wait(conf, ctl):
    slow = {"startsecs": 1000, "autostart": "false"}
    conf(program("a", **slow), program("b", **slow), group("g", "a"), program("c", autostart="false"))
    starting = ctl.later("start all")
    eventually(lambda: ctl.states() == {"b": "STARTING", "c": "RUNNING", "g:a": "STARTING"})
    assert ctl("stop g:a b") == ["g:a: stopped", "b: stopped"]
    lines = starting.communicate()[0].splitlines()
    assert lines[0] == "c: started"
    assert sorted(lines[1:]) == ["b: ERROR (abnormal termination)", "g:a: ERROR (abnormal termination)"]
    assert starting.returncode == 7


def test_all_stops_at_once_and_waits_for_each(conf, ctl, folder):
    (folder / "hold").touch()
    lingering = {"command": "actor --linger %(here)s/hold", "stopwaitsecs": 1000}
    tree = conf(program("a", **lingering), program("b", **lingering), program("idle", autostart="false"))
    eventually(lambda: len(tree.notes()) == 2)
    stopping = ctl.later("stop all")
    eventually(lambda: ctl.states("a b") == {"a": "STOPPING", "b": "STOPPING"})
    assert ctl("stop a") == ["a: ERROR (not running)"]
    assert ctl("start a", status=7) == ["a: ERROR (abnormal termination)"]
    assert stopping.poll() is None
    (folder / "hold").unlink()
    assert sorted(stopping.communicate()[0].splitlines()) == ["a: stopped", "b: stopped"]
    assert set(ctl.states().values()) == {"STOPPED"}


def test_restart_stops_and_then_starts_by_priority(conf, ctl):
    tree = conf(program("a", priority=2), program("b", priority=1, autostart="false"), group("g", "a", "b"))
    pid = tree.pid("a")
    assert ctl("restart g:*") == ["g:a: stopped", "g:b: started", "g:a: started"]
    assert tree.pid("a") != pid
    assert ctl("start g:") == []
    ctl("stop g:b")
    assert ctl("restart g:b") == ["g:b: ERROR (not running)", "g:b: started"]


def test_restart_goes_on_when_nothing_reads_its_output(conf, ctl):
    tree = conf(program("a"))
    pid = tree.pid("a")
    reader, writer = os.pipe()
    os.close(reader)
    assert ctl.later("restart all", stdout=writer).wait() == 0
    os.close(writer)
    assert tree.pid("a") != pid


def test_each_mistake_has_its_line_and_its_status(conf, ctl):
    conf(program("a"), program("idle", autostart="false"))
    for line, status, first in [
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


def test_signal_reaches_the_processes_that_have_a_pid(conf, ctl):
    tree = conf(program("a"), program("b"), program("idle", autostart="false"))
    eventually(lambda: len(tree.notes()) == 2)
    tree.take_notes()
    assert ctl("signal hup all") == ["a: signalled", "b: signalled"]
    tree.expect_in_any_order("HUP a", "HUP b")
    assert ctl("signal 0 a") + ctl("signal 2 b:*") == ["a: signalled", "b: signalled"]
    tree.expect("INT b")


def test_pid_and_version(conf, ctl):
    tree = conf(program("a"), program("idle", autostart="false"))
    assert ctl("pid") == [str(tree.own_pid)]
    assert ctl("pid all") == ctl("pid a idle", status=7) == [str(tree.pid("a")), "0"]
    assert ctl("version") == ["4.2.5"]


def test_reread_changes_nothing_and_update_only_what_differs(conf, ctl):
    tree = conf(program("same"), program("old"), program("edited"), program("later"))
    assert ctl("reread") == ["No config updates to processes"]
    before = tree.pids()
    edits = program("edited", "actor --deaf"), program("later", "actor --deaf")
    tree.write(HEAD, program("same"), *edits, program("new", startsecs=1000))
    assert ctl("reread") == ["edited: changed", "later: changed", "new: available", "old: disappeared"]
    assert tree.pids() == before
    assert ctl("update edited x", status=1) == [
        "ERROR: no such group: x",
        "edited: stopped",
        "edited: updated process group",
    ]
    assert tree.pid("later") == before["later"]
    assert ctl("update") == [
        "old: stopped",
        "old: removed process group",
        "later: stopped",
        "later: updated process group",
        "new: added process group",
    ]
    running = {"edited": "RUNNING", "later": "RUNNING", "new": "STARTING", "same": "RUNNING"}
    eventually(lambda: ctl.states() == running)
    assert tree.pid("same") == before["same"] and tree.pid("edited") != before["edited"]


def test_update_moves_a_program_between_groups(conf, ctl):
    programs = program("a"), program("b"), program("moved")
    tree = conf(*programs, group("g", "a"), group("h", "b", "moved"))
    tree.write(HEAD, *programs, group("g", "a", "moved"), group("h", "b"))
    assert sorted(ctl("update")) == [f"{g}: {s}" for g in "gh" for s in ("stopped", "updated process group")]
    assert list(ctl.states()) == ["g:a", "g:moved", "h:b"]


def test_a_file_with_a_mistake_changes_nothing(conf, ctl):
    tree = conf(program("a"))
    tree.write(HEAD, "[program:b]")
    assert re.match(r"ERROR: CANT_REREAD: .*supervisord\.conf", ctl("reread", status=1)[0])
    assert "CANT_REREAD" in ctl("update", status=1)[0]
    assert ctl.states() == {"a": "RUNNING"}


def test_remove_and_add(conf, ctl):
    conf(program("a"), group("g", "a", priority=5), program("b", priority=7, autostart="false"))
    assert ctl("add g") == ["ERROR: process group already active"]
    assert ctl("remove g", status=1) == ["ERROR: process/group still running: g"]
    assert ctl("add x", status=1) == ctl("remove x", status=1) == ["ERROR: no such process/group: x"]
    ctl("stop g:")
    assert ctl("remove g") == ["g: removed process group"]
    assert list(ctl.states()) == ["b"]
    assert ctl("reread") == ["g: available"]
    assert ctl("avail") == [
        "g:a                              avail     auto      5:999",
        "b                                in use    manual    7:7",
    ]
    assert ctl("add g") == ["g: added process group"]
    ctl.wait("g:a", "RUNNING")


def test_reload_starts_afresh_from_the_file(conf, ctl):
    tree = conf(program("a"), program("b"))
    pid = tree.pid("a")
    ctl("stop b")
    tree.write(HEAD, program("a"), program("b"), program("c"))
    assert ctl("reload") == ["Restarted supervisord"]
    eventually(lambda: ctl.states() == dict.fromkeys("abc", "RUNNING"))
    assert tree.pid("a") != pid


def test_shutdown_returns_at_once_and_later_commands_say_so(conf, ctl, folder):
    (folder / "hold").touch()
    tree = conf(program("a", "actor --linger %(here)s/hold", stopwaitsecs=1000))
    eventually(tree.notes)
    assert ctl("shutdown") == ["Shut down"]
    assert ctl("shutdown") == ctl("reload", status=1) == ctl("update", status=1)
    assert ctl("shutdown") == ["ERROR: already shutting down"]
    assert ctl("reread", status=1) == ["ERROR: supervisor shutting down"]
    assert ctl("add a", status=1) == ["ERROR: shutting down"]
    for line in "status", "start a", "stop a", "pid", "remove a":
        assert "<Fault 6: 'SHUTDOWN_STATE'>" in ctl(line, status=1)[0]
    (folder / "hold").unlink()
    assert tree.wait_exit() == 0


def test_without_a_supd(ctl, folder):
    url = f"unix://{folder}/control"
    assert ctl("status", status=4) == ctl("start a", status=7) == [f"{url} no such file"]
    assert ctl("shutdown", status=1) == [f"ERROR: {url} no such file (already shut down?)"]
    assert "No such file or directory" in ctl("reread", status=1)[0]
    (folder / "control").touch()
    assert ctl("status", status=4) == ctl("pid", status=4) == [f"{url} refused connection"]


def test_options_choose_the_supd(supd, ctl, folder):
    tree = supd(program("a"), file="etc/other.conf", socket=None)
    pid = [str(tree.own_pid)]
    socket = environment(tree.pid("a"))["SUPD_SOCKET"]
    assert ctl("-c etc/other.conf -u me -p secret pid") == pid
    assert ctl("--configuration=etc/other.conf -s http://127.0.0.1:9001 pid") == pid
    assert ctl(f"-s unix://{socket} pid") == pid
    assert ctl("-c etc/other.conf -s unix://none pid", status=7) == ["unix://none no such file"]
    assert "another machine" in ctl("-c etc/other.conf -s http://elsewhere.invalid pid", status=1)[0]
    in_worker = {**os.environ, "SUPD_SOCKET": socket}
    assert ctl("pid", env=in_worker) == pid
    assert ctl("-c supervisord.conf pid", env=in_worker, status=7) == [
        f"unix://{folder}/control no such file"
    ]


def test_help_and_bad_options(ctl):
    assert "-s/--serverurl" in "".join(ctl("-h"))
    assert ctl("help")[3] == "add    exit      open  reload  restart   start   tail   "
    assert ctl("help pid")[0] == "pid\t\t\tGet the PID of supervisord."
    for options, error in {
        "-x": "option -x not recognized",
        "--configuration": "option --configuration requires argument",
        "-c none.conf": "could not find config file none.conf",
        "-s here": "invalid value for -s 'here': value 'here' is not a URL",
    }.items():
        result = run(ctl.path, *options.split(), status=2)
        assert (result.stdout, result.stderr) == ("", f"Error: {error}\nFor help, use {ctl.path} -h\n")


def test_commands_come_from_stdin_after_a_status(conf, ctl):
    tree = conf(program("a", autostart="false"))
    assert ctl("", input="start a\r\n\nfrob\nshutdown\nn\nquit\nstop a\n") == [
        "a                                STOPPED   Not started",
        "supervisor> a: started",
        "supervisor> supervisor> *** Unknown syntax: frob",
        "supervisor> Really shut the remote supervisord process down y/N? supervisor> ",
    ]
    assert tree.state("a") == "running"
    assert ctl("", input="shutdown\nyes")[-2].endswith("Shut down")
    assert tree.wait_exit() == 0


def test_ctrl_c_ends_a_tail_and_then_the_prompt(conf, ctl):
    conf(program("a", "sh -c 'echo hello; exec actor'", stdout_logfile="%(here)s/a.log"))
    terminal = Terminal(ctl.path)
    terminal.wait_for("supervisor> ")
    terminal.type("tail -f a\n")
    terminal.wait_for("hello")
    terminal.type("\x03")
    eventually(lambda: terminal.text().count("supervisor> ") == 2)
    terminal.type("\x03")
    assert terminal.wait_exit() == 0
    terminal.hang_up()


TALKER = "sh -c 'echo one; echo two; echo oops >&2; exec actor'"


def test_tail_and_clear(conf, ctl, folder):
    conf(
        program("files", TALKER, stdout_logfile="%(here)s/out", stderr_logfile="%(here)s/err"),
        program("auto", TALKER),
        program("joined", TALKER, stdout_logfile="%(here)s/both", redirect_stderr="true"),
        program("none", TALKER, stdout_logfile="NONE"),
        program("null", TALKER, stdout_logfile="/dev/null", stdout_logfile_maxbytes=0),
        program("pipe", TALKER, stdout_logfile="/dev/stdout", stdout_logfile_maxbytes=0),
        program("never", TALKER, stdout_logfile="%(here)s/never", autostart="false"),
        stdout=subprocess.PIPE,
    )
    for name in "files", "auto":
        eventually(lambda: ctl(f"tail {name}") + ctl(f"tail {name} stderr") == ["one", "two", "", "oops", ""])
        assert ctl(f"tail -3 {name} stdout") == ["wo", ""]
    for name in "joined stderr", "none", "never":
        assert ctl(f"tail {name}", status=1) == [f"{name.split()[0]}: ERROR (no log file)"]
    assert ctl("tail null") == [""]
    assert ctl("tail pipe", status=1) == ["pipe: ERROR (unknown error reading log)"]
    eventually(lambda: "files is running" in "".join(ctl("maintail -0")))
    assert ctl("clear files") == ["files: cleared"]
    assert (folder / "out").read_text() == (folder / "err").read_text() == ""


def test_tail_follows_a_file_through_a_rotation_until_supd_exits(conf, ctl, folder):
    os.mkfifo(folder / "in")
    keys = {"stdout_logfile": "%(here)s/out", "stdout_logfile_maxbytes": 10, "stdout_logfile_backups": 1}
    with open(folder / "in", "r+b", buffering=0) as pipe:
        tree = conf(program("a", "cat %(here)s/in", **keys))
        tail = ctl.later("tail -f a")
        assert tail.stdout.readline() == "==> Press Ctrl-C to exit <==\n"
        for line in "one\n", "number two\n", "number three\n", "four\n":
            pipe.write(line.encode())
            assert tail.stdout.readline() == line
        assert (folder / "out.1").exists()
        tree.terminate()
    assert (tail.communicate()[0], tail.returncode) == ("", 0)


def test_tail_of_a_tree_file_reads_the_recent_lines(supd, ctl):
    tree = supd(
        worker("a", ["sh", "-c", "echo one; trap 'echo two' HUP; while :; do sleep 1000 & wait; done"])
    )
    eventually(lambda: ctl("tail a") == ["one", ""])
    assert "a is running" in "".join(ctl("maintail"))
    assert ctl("clear a", status=1) == ["a: ERROR (failed)"]
    tail = ctl.later("tail -f a")
    assert [tail.stdout.readline() for _ in range(2)][1] == "one\n"
    tree.ctl("signal", "HUP", "a")
    assert tail.stdout.readline() == "two\n"
    tail.send_signal(signal.SIGINT)
    assert (tail.communicate()[0], tail.returncode) == ("\n", 0)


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
