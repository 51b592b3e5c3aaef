"""Output with `verbatim`, the keys that decide how a log file is made, and the file for supd's own lines."""

import contextlib
import json
import os
import re
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from harness import NOBODY, PATIENCE, PID_1, daemon, eventually, stays, worker

AWKWARD = b"50%\r100%\r\n\x1b[2J\x00\xff\xfe" + b"x" * 300_000 + b"\nlast line\nprompt> "
SAYS_AWKWARD = "cat awkward; exec sleep inf"


def verbatim(path, **keys):
    return {"file": path, "verbatim": True, **keys}


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def wait_file(path, condition):
    def is_met():
        with contextlib.suppress(FileNotFoundError):
            return condition(Path(path).read_bytes())

    eventually(is_met, f"the right bytes in {path}")


def wait_bytes(path, expected):
    wait_file(path, lambda content: content == expected)


@pytest.fixture
def awkward(folder):
    (folder / "awkward").write_bytes(AWKWARD)


@pytest.fixture
def say(folder):
    """Writes to a FIFO, for a worker with the command `cat input`."""
    os.mkfifo("input")
    with open("input", "r+b", buffering=0) as fifo:
        yield fifo.write


def test_a_file_gets_the_bytes_at_once_and_supctl_gets_the_lines(supd, awkward):
    tree = supd(daemon(log_format="json"), worker("a", SAYS_AWKWARD, output=verbatim("a.log")))
    wait_bytes("a.log", AWKWARD)
    tree.kill("a")
    wait_bytes("a.log", AWKWARD * 2)
    assert tree.call("why", name="a")["last_crash"]["output"][-2:] == ["last line", "prompt> "]
    tree.terminate()
    assert Path("a.log").read_bytes() == AWKWARD * 2 and tree.stdout() == ""


@pytest.mark.parametrize("kind", ["pipe", "socket", "file"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/stderr", "/dev/fd/{}"])
def test_an_inherited_descriptor_gets_the_bytes(supd, awkward, kind, path):
    if kind == "file":
        write_end = os.open("taken", os.O_WRONLY | os.O_CREAT)
        read_end = os.open("taken", os.O_RDONLY)
    else:
        read_end, write_end = os.pipe() if kind == "pipe" else (end.detach() for end in socket.socketpair())
    os.set_blocking(read_end, False)
    given = {"pass_fds": [write_end]} if "fd" in path else {path[5:]: write_end}
    output = verbatim(path.format(write_end), max_size=10)
    supd(daemon(own_lines="null"), worker("a", SAYS_AWKWARD, output=output), **given)
    os.close(write_end)
    taken = bytearray()
    with open(read_end, "rb") as reader:
        eventually(lambda: taken.extend(reader.read() or b"") or len(taken) >= len(AWKWARD))
    assert taken == AWKWARD


def test_a_terminal_gets_the_bytes(supd):
    says = r"printf '\033[2Jone\rtwo> '; exec sleep inf"
    tree = supd(daemon(own_lines="null"), worker("a", says, output=verbatim("/dev/stdout")), terminal=True)
    tree.terminal.wait_for("two> ")
    stays(lambda: tree.terminal.text() == "\x1b[2Jone\rtwo> ", 0.6)


@pytest.mark.namespaces
def test_as_pid_1_its_own_descriptors_need_not_be_opened_again(supd):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(PATIENCE)
        says = worker("a", "printf hello; exec sleep inf", output=verbatim("/proc/1/fd/1"))
        supd(says, under=PID_1, stdout=theirs)
        assert ours.recv(100) == b"hello"


def test_a_descriptor_that_supd_was_not_given_is_refused(supd):
    tree = supd(worker("a", "echo damage", output=verbatim("/dev/fd/4")), wait=False)
    assert tree.wait_exit() != 0
    assert "supd was not given descriptor 4" in tree.stderr()


def test_a_slow_stderr_holds_the_worker_up_and_loses_nothing(supd):
    size = 6_000_000
    floods = worker(
        "a", f"head -c {size} /dev/zero; touch done", restart="temporary", output=verbatim("/dev/stderr")
    )
    tree = supd(daemon(own_lines="null"), floods, worker("b", "sleep inf"), stderr=subprocess.PIPE)
    stays(lambda: not os.path.exists("done"))
    with tree.process.stderr as reader:
        assert reader.read(size) == bytes(size)


def test_it_is_rotated_after_the_write_that_fills_it(supd, say):
    supd(worker("a", "cat input", output=verbatim("a.log", max_size=10, keep=2)))
    for piece, newest in [(b"123456", "a.log"), (b"one that is long", "a.log.1"), (b"0123456789", "a.log.1")]:
        say(piece)
        wait_file(newest, lambda content: content.endswith(piece))
    wait_bytes("a.log", b"")
    assert Path("a.log.2").read_bytes() == b"123456one that is long"


def test_it_stays_verbatim_through_an_upgrade_and_a_recovery(supd, say):
    tree = supd(worker("a", "cat input", output=verbatim("a.log", max_size="infinity", echo=True)))
    said = b""
    for step in (lambda: None, lambda: tree.ctl("upgrade"), tree.crash_daemon):
        step()
        say(b"piece\nmore ")
        said += b"piece\nmore "
        wait_bytes("a.log", said)
        eventually(lambda: len(re.findall(r"Z a (more )?piece\n", tree.stdout())) == said.count(b"piece"))


def test_create_mode_is_for_a_new_file_and_less_the_umask(supd):
    Path("old.log").write_text("kept\n")
    os.chmod("old.log", 0o600)
    files = {
        key: {"file": f"{name}.log", "create_mode": "666"}
        for key, name in [("output", "new"), ("stderr", "old")]
    }
    supd(worker("a", "sleep inf", **files), umask=0o002)
    assert (mode_of("new.log"), mode_of("old.log")) == (0o664, 0o600)
    assert Path("old.log").read_text() == "kept\n"


@pytest.mark.root
@pytest.mark.parametrize("planted", ["file", "link", "fifo"])
def test_owner_only_refuses_what_another_user_has_put_there(supd, planted):
    Path("victim").touch()
    {
        "file": Path("a.log").touch,
        "link": lambda: os.symlink("victim", "a.log"),
        "fifo": lambda: os.mkfifo("a.log"),
    }[planted]()
    os.lchown("a.log", NOBODY, NOBODY)
    tree = supd(worker("a", "echo secret", output={"file": "a.log", "owner_only": True}), wait=False)
    assert tree.wait_exit() != 0
    assert re.search("cannot open log file .*a.log: .*remove it", tree.stderr())
    assert os.path.getsize("a.log") == 0


def test_clear_at_boot_empties_the_file_only_then(supd):
    for name in ("a.log", "a.log.1", "a.log.2"):
        Path(name).write_text("old\n")
    keys = {"clear_at_boot": True, "owner_only": True}
    says = worker(
        "a", "echo new; exec sleep inf", output=verbatim("a.log", **keys), stderr=verbatim("b.log", **keys)
    )
    tree = supd(says)
    wait_bytes("a.log", b"new\n")
    assert sorted(map(str, Path().glob("a.log*"))) == ["a.log"] and mode_of("b.log") == 0o600
    tree.crash_daemon()
    tree.ctl("restart", "a")
    wait_bytes("a.log", b"new\nnew\n")


def test_log_file_has_every_line_through_an_upgrade_a_recovery_and_the_exit(supd, folder):
    tree = supd(daemon(log_file="own.log"), worker("a", "sleep inf"))
    assert tree.call("ping")["log_file"] == str(folder / "own.log")
    tree.ctl("upgrade")
    wait_file("own.log", lambda content: b"upgraded" in content)
    tree.crash_daemon()
    assert tree.terminate() == 0
    assert Path("own.log").read_text() == tree.stderr()


def test_own_lines_follow_a_reload(supd):
    parts = [worker("a", "sleep inf")]
    tree = supd(daemon(log_format="raw", own_lines="stdout", log_file="/dev/stdout"), *parts)
    tree.wait_output(r"^\S+Z supd root is running")
    assert tree.stdout().count("root is running") == 1
    tree.write(daemon(log_format="json", own_lines="null", log_file="own.log", log_level="error"), *parts)
    tree.ctl("reload")
    tree.kill("a")
    tree.wait_event("restarting", "a")
    tree.terminate()
    assert [json.loads(line)["event"] for line in Path("own.log").read_text().splitlines()] == ["ended"]
    assert tree.stderr() == "" and "KILL" not in tree.stdout()


def test_log_file_is_rotated(supd):
    tree = supd(daemon(log_file={"file": "own.log", "max_size": 100, "keep": 1}), worker("a", "sleep inf"))
    tree.terminate()
    assert sorted(map(str, Path().glob("own.log*"))) == ["own.log", "own.log.1"]


def test_a_log_file_that_cannot_be_opened_is_reported_on_stderr(supd):
    os.mkdir("own.log")
    tree = supd(daemon(log_file="own.log", own_lines="null"), worker("a", "sleep inf"))
    assert tree.terminate() == 0
    assert re.search(r"lost \d+ lines? of output to .*own.log: cannot open log file", tree.stderr())
