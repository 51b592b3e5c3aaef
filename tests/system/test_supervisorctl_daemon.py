"""supervisorctl's commands on groups and on supd itself, its options, and its prompt."""

import os
import re

from harness import Terminal, environment, eventually, run
from harness.supervisorctl import HEAD, group, program


def test_reread_changes_nothing_and_update_only_what_differs(as_supervisord, ctl):
    tree = as_supervisord(program("same"), program("old"), program("edited"), program("later"))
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


def test_update_moves_a_program_between_groups(as_supervisord, ctl):
    programs = program("a"), program("b"), program("moved")
    tree = as_supervisord(*programs, group("g", "a"), group("h", "b", "moved"))
    tree.write(HEAD, *programs, group("g", "a", "moved"), group("h", "b"))
    assert sorted(ctl("update")) == [f"{g}: {s}" for g in "gh" for s in ("stopped", "updated process group")]
    assert list(ctl.states()) == ["g:a", "g:moved", "h:b"]


def test_a_file_with_a_mistake_changes_nothing(as_supervisord, ctl):
    tree = as_supervisord(program("a"))
    tree.write(HEAD, "[program:b]")
    assert re.match(r"ERROR: CANT_REREAD: .*supervisord\.conf", ctl("reread", status=1)[0])
    assert "CANT_REREAD" in ctl("update", status=1)[0]
    assert ctl.states() == {"a": "RUNNING"}


def test_remove_and_add(as_supervisord, ctl):
    as_supervisord(program("a"), group("g", "a", priority=5), program("b", priority=7, autostart="false"))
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


def test_reload_starts_afresh_from_the_file(as_supervisord, ctl):
    tree = as_supervisord(program("a"), program("b"))
    pid = tree.pid("a")
    ctl("stop b")
    tree.write(HEAD, program("a"), program("b"), program("c"))
    assert ctl("reload") == ["Restarted supervisord"]
    eventually(lambda: ctl.states() == dict.fromkeys("abc", "RUNNING"))
    assert tree.pid("a") != pid


def test_shutdown_returns_at_once_and_later_commands_say_so(as_supervisord, ctl, folder):
    (folder / "hold").touch()
    tree = as_supervisord(program("a", "actor --linger %(here)s/hold", stopwaitsecs=1000))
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
    socket = eventually(lambda: environment(tree.pid("a")).get("SUPD_SOCKET"))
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


def test_commands_come_from_stdin_after_a_status(as_supervisord, ctl):
    tree = as_supervisord(program("a", autostart="false"))
    assert ctl("", input="start a\r\n\nfrob\nshutdown\nn\nquit\nstop a\n") == [
        "a                                STOPPED   Not started",
        "supervisor> a: started",
        "supervisor> supervisor> *** Unknown syntax: frob",
        "supervisor> Really shut the remote supervisord process down y/N? supervisor> ",
    ]
    assert tree.state("a") == "running"
    assert ctl("", input="shutdown\nyes")[-2].endswith("Shut down")
    assert tree.wait_exit() == 0


def test_ctrl_c_ends_a_tail_and_then_the_prompt(as_supervisord, ctl):
    as_supervisord(program("a", "sh -c 'echo hello; exec actor'", stdout_logfile="%(here)s/a.log"))
    terminal = Terminal(ctl.path)
    terminal.wait_for("supervisor> ")
    terminal.type("tail -f a\n")
    terminal.wait_for("hello")
    terminal.type("\x03")
    eventually(lambda: terminal.text().count("supervisor> ") == 2)
    terminal.type("\x03")
    assert terminal.wait_exit() == 0
    terminal.hang_up()
