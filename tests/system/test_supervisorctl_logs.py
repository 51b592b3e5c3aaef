"""supervisorctl's tail, maintail and clear."""

import os
import signal
import subprocess

from harness import eventually, worker
from harness.supervisorctl import program

TALKER = "sh -c 'echo one; echo two; echo oops >&2; exec actor'"


def test_tail_and_clear(as_supervisord, ctl, folder):
    as_supervisord(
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


def test_tail_follows_a_file_through_a_rotation_until_supd_exits(as_supervisord, ctl, folder):
    os.mkfifo(folder / "in")
    keys = {"stdout_logfile": "%(here)s/out", "stdout_logfile_maxbytes": 10, "stdout_logfile_backups": 1}
    with open(folder / "in", "r+b", buffering=0) as pipe:
        tree = as_supervisord(program("a", "cat %(here)s/in", **keys))
        tail = ctl.later("tail -f a")
        assert tail.stdout.readline() == "==> Press Ctrl-C to exit <==\n"
        # A short line shows that tail has opened the new file, before a long one has that rotated too.
        for line in "one\n", "number two\n", "three\n", "number four\n", "five\n":
            pipe.write(line.encode())
            assert tail.stdout.readline() == line
        assert (folder / "out.1").exists()
        tree.terminate()
    assert (tail.communicate()[0], tail.returncode) == ("", 0)


def test_tail_of_a_tree_file_reads_the_recent_lines(supd, ctl):
    tree = supd(
        worker("a", ["sh", "-c", "trap 'echo two' HUP; echo one; while :; do sleep 1000 & wait; done"])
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
