"""supd under the name `supervisord`: its options, its own process, its signals and its socket."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import NOBODY, alive, as_user, eventually, proc_status, run, send
from harness.sandbox import container, inside

SERVER = "[unix_http_server]\nfile=%(here)s/control\n"
OWN_LINES_ON_STDERR = ["sh", "-c", 'exec "$@" >&2', "sh"]  # where the harness looks for them


def program(name, options="", more=""):
    return f"[program:{name}]\ncommand=actor --name {name} {options}\nstartsecs=0\n{more}\n"


def write(*parts, main="", server=SERVER, file="supervisord.conf"):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(f"{server}\n[supervisord]\nchildlogdir=%(ENV_HERE)s\n{main}\n" + "".join(parts))


def ask(*arguments, under=()):
    return json.loads(run(*under, "supctl", "--socket", "control", "--json", *arguments).stdout)


def soft_limit(pid, name):
    line = next(line for line in Path(f"/proc/{pid}/limits").read_text().split("\n") if name in line)
    return int(line.split()[-3])


@pytest.fixture
def link(folder):
    path = folder / "usr/bin/supervisord"
    path.parent.mkdir(parents=True)
    path.symlink_to(shutil.which("supd"))
    return path


@pytest.fixture
def start(supd, link, folder):
    """Starts it in the foreground, and with `notes` waits for those of its programs."""

    def call(*flags, notes=(), under=()):
        under = [*under, *OWN_LINES_ON_STDERR]
        tree = supd(file=None, socket=None, program=link, flags=["-n", *flags], wait=False, under=under)
        tree.expect_in_any_order(*notes)
        tree.socket = folder / "control"
        return tree

    return call


@pytest.mark.parametrize(
    "line, message",
    [
        ("-x", "option -x not recognized"),
        ("--bogus=1", "option --bogus not recognized"),
        ("--no", "option --no not a unique prefix"),
        ("-c", "option -c requires argument"),
        ("--nod=1", "option --nodaemon must not have an argument"),
        ("-n -n", "conflicting command line option '-n'"),
        ("start now", "positional arguments are not supported: ['start', 'now']"),
        ("-c absent.conf", "could not find config file absent.conf"),
        ("-c /dev/null", "does not include supervisord section"),
        ("-m 9", "option -m"),
        ("-d absent", "absent is not an existing directory"),
        ("-j absent/pid", "absent/pid does not exist"),
        ("-u no-such-user", "Invalid user name no-such-user"),
        ("-a 4000000000", "lower minfds"),
    ],
)
def test_a_bad_call_exits_2(link, line, message):
    write()
    error = run(link, *line.split(), status=2).stderr
    assert error.startswith("Error: ") and message in error
    assert error.endswith(f"For help, use {link} -h\n")


def test_help_and_version(link):
    assert run(link, "--vers").stdout == "4.2.5\n"
    assert "--nodaemon" in run(link, "-h").stdout
    assert run(link, "-?").stdout == run(link, "--help").stdout


@pytest.mark.namespaces
def test_the_usual_places_are_tried_in_order(link):
    places = ["usr/etc/supervisord.conf", "usr/supervisord.conf", "supervisord.conf", "etc/supervisord.conf"]
    places += ["root/supervisord.conf", "root/supervisor/supervisord.conf"]
    for place in places:
        write(main=f"umask=in-{place}", file=place)
    own_etc = ["unshare", "--mount", "sh", "-c", 'mount --bind root /etc && exec "$@"', "sh"]
    for place in places:
        assert f"in-{place}" in run(*own_etc, link, status=2).stderr
        Path(place).unlink()
    assert "No config file found at default paths" in run(*own_etc, link, status=2).stderr


def test_it_goes_to_the_background_before_its_programs_are_up(link, folder):
    (folder / "work").mkdir()
    write("[program:a]\ncommand=sleep 1000\nstartsecs=1000\n", main="directory=work\numask=027")
    run("prlimit", "--nofile=1024:4096", link.relative_to(folder), "--minfds=2000", "-j", "my%.pid")
    pid_file = folder / "my%.pid"
    pid = ask("ping")["pid"]
    assert (pid_file.read_text(), pid_file.stat().st_mode & 0o777) == (f"{pid}\n", 0o640)
    assert os.getsid(pid) == pid and os.readlink(f"/proc/{pid}/fd/2") == "/dev/null"
    worker = eventually(lambda: ask("status", "a")["pid"])
    for each in (pid, worker):
        eventually(lambda: Path(f"/proc/{each}/cwd").resolve() == folder / "work")
        assert proc_status(each)["Umask"] == ["0027"]
    assert soft_limit(worker, "open files") == 2000

    assert "Another program is already listening" in run(link, "-j", "my%.pid", status=2).stderr
    ask("upgrade")
    assert ask("reload")["text"] == ["nothing has changed"]
    assert pid_file.read_text() == f"{pid}\n"
    send(pid, signal.SIGTERM)
    eventually(lambda: not alive(pid))
    assert not pid_file.exists() and not (folder / "control").exists()


def test_with_nodaemon_directory_and_umask_have_no_effect(start, folder):
    write(program("a"), main="directory=/\numask=077")
    pid = start(notes=["start a"]).pid("a")
    assert (Path(f"/proc/{pid}/cwd").resolve(), proc_status(pid)["Umask"]) == (folder, ["0022"])
    assert (folder / "control").stat().st_mode & 0o777 == 0o700


def test_a_file_with_no_programs_runs(start, folder):
    write()
    tree = start()
    tree.wait_state("root")
    assert (folder / "supervisord.pid").read_text() == f"{tree.own_pid}\n"
    tree.send(signal.SIGQUIT)
    assert tree.wait_exit() == 0


def test_the_socket_replaces_an_empty_file_and_no_other(start, link, folder):
    write(program("a"))
    (folder / "control").write_text("data")
    assert "not a socket" in run(link, status=2).stderr
    (folder / "control").write_text("")
    start(notes=["start a"]).wait_state("a")


def test_hup_restarts_everything_also_after_an_upgrade_and_a_crash(start, folder):
    write(program("a"), program("b"), program("idle", more="autostart=false"), main="pidfile=ignored.pid")
    tree = start("--pid", "given.pid", notes=["start a", "start b"])
    tree.ctl("upgrade")
    tree.crash_daemon()
    tree.ctl("stop", "a")
    tree.ctl("start", "idle")
    tree.expect("stop a", "start idle")

    write(program("a"), "[program:broken]\n")
    tree.send(signal.SIGHUP)
    tree.wait_log("cannot restart the tree")
    write(program("a"), program("c"), program("idle", more="autostart=false"), main="pidfile=ignored.pid")
    send(int((folder / "given.pid").read_text()), signal.SIGHUP)
    notes = tree.take_notes(4)
    assert notes[:2] == ["stop idle", "stop b"] and sorted(notes[2:]) == ["start a", "start c"]
    assert tree.state("idle") == "stopped"
    assert tree.terminate() == 0
    assert not list(folder.glob("*.pid"))


def test_a_restart_goes_on_after_a_crash_in_its_middle(start, folder):
    (folder / "linger").touch()
    write(program("a", "--linger linger"))
    tree = start(notes=["start a"])
    tree.send(signal.SIGHUP)
    tree.expect("stop a")
    tree.crash_daemon()
    tree.ctl("upgrade")
    (folder / "linger").unlink()
    tree.expect("gone a", "start a")


def test_a_program_that_has_to_be_killed_does_not_change_the_exit_status(start):
    write(program("a", "--stubborn", "stopwaitsecs=1"))
    tree = start(notes=["start a"])
    eventually(lambda: tree.send(signal.SIGINT) or not tree.running())
    assert tree.wait_exit() == 0
    assert "a has not stopped after 1s" in tree.stderr()


def test_a_program_stops_it_through_its_parent(start):
    write("[program:quit]\ncommand=sh -c 'kill -QUIT $PPID; exec sleep 1000'\n")
    assert start().wait_exit() == 0


def test_usr2_makes_a_renamed_log_again(start, folder):
    write(program("a", more="stdout_logfile=%(here)s/a.log"))
    tree = start(notes=["start a"])
    (folder / "a.log").rename("a.log.old")
    tree.send(signal.SIGUSR2)
    eventually((folder / "a.log").exists)


@pytest.mark.root
def test_user_takes_effect_after_the_file_is_read(start, folder):
    folder.chmod(0o777)
    write(program("a"), main="user=nobody")
    (folder / "supervisord.conf").chmod(0o600)
    tree = start(notes=["start a"])
    tree.ctl("upgrade")
    for pid in (tree.own_pid, tree.daemon_pid, tree.pid("a")):
        assert proc_status(pid)["Uid"] == [str(NOBODY)] * 4 and "0" not in proc_status(pid)["Groups"]
    assert (folder / "supervisord.pid").stat().st_uid == NOBODY


@pytest.mark.root
def test_another_user_takes_root(link):
    write(main="user=root")
    assert "Can't drop privilege as nonroot user" in run(*as_user(NOBODY), link, status=2).stderr


@pytest.mark.root
def test_chmod_and_chown_let_users_in_unless_there_is_a_password(start, folder):
    shared = SERVER + "chmod=0770\nchown=root:nogroup\n"
    write(program("a"), server=shared)
    tree = start(notes=["start a"])
    run(*as_user(NOBODY), *tree.ctl_line("restart", "a"))
    assert (tree.socket.stat().st_gid, tree.socket.stat().st_mode & 0o777) == (NOBODY, 0o770)
    tree.terminate()

    write(program("a"), server=shared + "username=me\npassword=secret\n")
    tree = start(notes=["start a"])
    tree.wait_log("supd checks no password")
    run(*as_user(NOBODY), *tree.ctl_line("status"), status=1)
    assert "secret" not in tree.stderr()


@pytest.mark.root
def test_a_user_whom_chmod_lets_in_has_all_of_supervisorctl(start, folder):
    folder.chmod(0o777)
    (folder / "supervisorctl").symlink_to(shutil.which("supctl"))
    talker = "[program:talker]\ncommand=sh -c 'echo hello; exec sleep 1000'\n"
    talker += "startsecs=0\nstdout_logfile=talk.log\n"
    client = "[supervisorctl]\nserverurl=unix://%(here)s/control\n"
    write(program("a"), talker, client, main="user=nobody", server=SERVER + "chmod=0766\n")
    tree = start(notes=["start a"])

    def ask_as_other(*words):
        return run(*as_user(4243), "./supervisorctl", *words).stdout

    eventually(lambda: "hello" in ask_as_other("tail", "talker"))
    for line, notes in {
        "status": [],
        "restart a": ["stop a", "start a"],
        "signal WINCH a": ["WINCH a"],
        "stop a": ["stop a"],
        "remove a": [],
        "add a": ["start a"],
        "reread": [],
        "update": [],
    }.items():
        assert "ERROR" not in ask_as_other(*line.split()), line
        tree.expect(*notes)
    ask_as_other("reload")
    tree.expect("stop a", "start a")
    ask_as_other("shutdown")
    assert tree.wait_exit() == 0


@pytest.mark.parametrize("server", [SERVER, "", "[inet_http_server]\nport=127.0.0.1:9001\n"])
@pytest.mark.parametrize("user", [0, NOBODY])
def test_plain_supctl_finds_it(start, sandbox, link, folder, server, user):
    folder.chmod(0o777)
    (folder / "supervisorctl").symlink_to(shutil.which("supctl"))
    write(program("a"), server=server)
    start(notes=["start a"], under=[*sandbox, *as_user(user)])
    run(*sandbox, *as_user(user), "env", "-C", "/", "supctl", "wait", "a")
    for asker in {0, user}:
        assert "a is " in run(*sandbox, *as_user(asker), "env", "-C", "/", "supctl", "why", "a").stdout
        assert "RUNNING" in run(*sandbox, *as_user(asker), "./supervisorctl", "status").stdout
    run(*sandbox, *as_user(user), link, "-n", status=2)


@pytest.mark.namespaces
def test_as_pid_1_it_stays_in_the_foreground(supd, link, folder):
    write(program("a"))
    tree = supd(file=None, socket=None, program=link, under=container() + OWN_LINES_ON_STDERR, wait=False)
    tree.expect("start a")
    assert (folder / "supervisord.pid").read_text() == "1\n"
    run(*inside(tree.own_pid), "supctl", "upgrade")
    run(*inside(tree.own_pid), "sh", "-c", "kill -USR2 1; kill -HUP 1")
    tree.expect("stop a", "start a")
    run(*inside(tree.own_pid), "supctl", "why", "a")
    assert tree.terminate() == 0
    assert "ignores" not in tree.stderr()
