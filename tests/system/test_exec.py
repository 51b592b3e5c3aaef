"""`supctl exec` runs a command as a worker runs, and with no more privilege than its supd has."""

import fcntl
import os
import signal
import struct
import termios

import pytest
from harness import (
    NOBODY,
    PID_1,
    Terminal,
    actor,
    as_user,
    daemon,
    eventually,
    pool,
    send,
    supervisor,
    worker,
)

OWN_AND_OTHER_USER = pytest.mark.parametrize(
    "user", [{}, pytest.param({"user": NOBODY}, marks=pytest.mark.root)], ids=["own", "other"]
)
REPORT = "id; pwd; umask; nice; grep -v locks /proc/self/limits; env | grep -av SUPD_FAMILY | sort"


def exec_in(tree, name, script, **options):
    return tree.ctl("exec", name, "--", "sh", "-c", script, **options).stdout


@OWN_AND_OTHER_USER
@pytest.mark.parametrize(
    "keys", [{}, {"directory": "data", "umask": "027", "nice": 19, "limits": {"nofile": 99}}]
)
def test_the_command_is_given_just_what_the_worker_is(supd, folder, user, keys):
    (folder / "key").write_bytes(b"not \xff UTF-8")
    (folder / "app.env").write_text("FROM_FILE=1\n")
    variables = {"env": {"KEY": {"file": "key"}}, "env_file": "app.env", "directories": ["data"]}
    job = worker(
        "a", REPORT, ready="exit", output={"file": "report"}, autostart=False, **variables, **keys, **user
    )
    variables_of_supd = [
        "env",
        "-i",
        "OF_SUPD=1",
        *(f"{name}={os.environ[name]}" for name in ("PATH", "XDG_RUNTIME_DIR")),
    ]
    under = [*variables_of_supd, "nice", "prlimit", "--nofile=500:900", "--core=5"]
    tree = supd(daemon(log_format="raw"), job, under=under, umask=0o002)
    before_any_start = exec_in(tree, "a", REPORT, cwd="/", env={**os.environ, "OF_CALLER": "1"})
    tree.ctl("start", "a")
    assert "OF_SUPD=1" in before_any_start and "KEY=not \ufffd UTF-8" in before_any_start

    def report():
        return (folder / "report").read_text(errors="replace")

    eventually(lambda: report() == before_any_start, lambda: f"{before_any_start!r}, not {report()!r}")


@OWN_AND_OTHER_USER
def test_it_has_the_callers_streams_and_supctl_ends_as_it_does(supd, user):
    tree = supd(actor("a", **user))
    tree.crash_daemon()
    result = tree.ctl("exec", "a", "--", "sh", "-c", "cat; echo oops >&2; exit 42", input="typed", status=42)
    assert (result.stdout, result.stderr) == ("typed", "oops\n")
    exec_in(tree, "a", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "cannot run no-such" in tree.ctl("exec", "a", "--", "no-such", status=127).stderr
    tree.ctl("exec", "a", "--", "/etc/passwd", status=126)
    assert tree.ctl("exec", "a", "--", "echo", "--help", "\udcff").stdout == "--help \ufffd\n"

    with tree.ctl_later(
        "exec", "a", "--", "sh", "-c", "trap 'exit 7' TERM; echo; while sleep 0.02; do :; done"
    ) as ctl:
        ctl.stdout.readline()
        send(ctl.pid, signal.SIGTERM)
        assert ctl.wait() == 7


def test_names_of_instances_templates_and_nested_workers(supd, folder):
    (folder / "inner.toml").write_text(actor("b"))
    tree = supd(
        pool("p", "a"), actor("a", env={"ID": "${instance:id}"}), supervisor("inner", file="inner.toml")
    )
    tree.ctl("spawn", "p", "--name", "x")
    assert exec_in(tree, "a@x", "echo $ID $SUPD_NAME") == "x a@x\n"
    assert exec_in(tree, "a", "echo $ID") == "1\n"
    assert exec_in(tree, "inner/b", "echo $SUPD_NAME") == "b\n"
    assert "name a worker, such as a" in tree.ctl("exec", "p", "--", "true", status=1).stderr
    assert "needs a command" in tree.ctl("exec", "a", status=2).stderr


@OWN_AND_OTHER_USER
def test_the_command_is_interactive_on_a_terminal(supd, user):
    tree = supd(actor("a", **user))
    script = """
        trap 'echo interrupted; exit 5' INT
        echo $TERM; read line; stty size; echo got $line >/dev/tty
        while sleep 0.02; do :; done
    """
    terminal = Terminal(
        *tree.ctl_line("exec", "a", "--", "sh", "-c", script), env={**os.environ, "TERM": "mine"}
    )
    terminal.wait_for("mine\r\n")
    fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("4H", 31, 99, 0, 0))
    terminal.type("hello\r")
    terminal.wait_for("hello\r\n31 99\r\ngot hello\r\n")
    terminal.type("\x03")
    assert terminal.wait_exit() == 5 and "interrupted" in terminal.text()
    assert termios.tcgetattr(terminal.master)[3] & termios.ICANON
    terminal.hang_up()


@pytest.mark.root
@pytest.mark.parametrize("streams", ["", "</dev/null", "</dev/null 2>&1 | cat", "| cat"])
def test_a_command_of_another_user_has_no_way_to_the_callers_terminal(supd, streams):
    tree = supd(actor("a", user=NOBODY))
    look = 'echo files $(readlink /proc/$$/fd/*) terminal $(cut -d" " -f7 /proc/$$/stat) end'
    line = f'eval "$0"; "$@" 9<>/dev/tty 8<&0 {streams}'
    terminal = Terminal("sh", "-c", line, look, *tree.ctl_line("exec", "a", "--", "sh", "-c", look))
    assert terminal.wait_exit() == 0
    callers, commands = (each.split() for each in terminal.text().splitlines())
    assert callers[1].startswith("/dev/pts/") and callers[1] not in commands and "/dev/tty" not in commands
    assert callers[-2] != commands[-2]
    terminal.hang_up()


@pytest.mark.root
def test_root_gives_a_command_no_more_than_a_users_supd_has(supd, folder):
    os.chown(folder, NOBODY, NOBODY)
    beyond = {"as_root": {"user": "root"}, "keen": {"nice": -20}, "roomy": {"limits": {"nofile": 901}}}
    workers = [actor(name, autostart=False, **keys) for name, keys in beyond.items()]
    tree = supd(actor("plain"), *workers, under=["prlimit", "--nofile=900", *as_user(NOBODY)])
    said = exec_in(tree, "plain", "id -u; id -G; grep CapPrm /proc/self/status; ulimit -Hn")
    assert said.split() == [str(NOBODY), str(NOBODY), "CapPrm:", "0" * 16, "900"]
    for name in beyond:
        assert exec_in(tree, name, "echo ran", status=126) == ""


@pytest.mark.root
def test_nor_more_than_a_root_supd_with_fewer_capabilities_has(supd):
    tree = supd(actor("a"), under=["setpriv", "--bounding-set=-chown,-sys_admin", "--no-new-privs"])
    look = "grep -E '^(Cap|NoNewPrivs)' /proc/{}/status"
    assert exec_in(tree, "a", look.format("self")) == exec_in(tree, "a", look.format(tree.pid("a")))


@pytest.mark.namespaces
def test_from_outside_a_container_the_command_runs_inside_it(supd, folder):
    tree = supd(actor("a"), under=[*PID_1, "--net", "--uts"])
    kinds = ("mnt", "net", "pid", "uts")
    said = exec_in(tree, "a", "pwd; cd /proc/self/ns; readlink " + " ".join(kinds))
    assert said.split() == [str(folder), *(os.readlink(f"/proc/{tree.pid('a')}/ns/{kind}") for kind in kinds)]


@pytest.mark.namespaces
def test_a_supd_in_a_user_namespace_is_refused_from_outside(supd):
    tree = supd(actor("a"), under=["unshare", "--user", "--map-root-user"])
    assert "another user namespace" in tree.ctl("exec", "a", "--", "true", status=1).stderr
