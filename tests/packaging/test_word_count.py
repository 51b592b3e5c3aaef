"""etc/examples/word-count, in both languages, from the installed files."""

import os
import shutil
import socket
from pathlib import Path

import pytest
from harness import PATIENCE, alive, eventually
from shipped import build_against


def ask(line):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect("server.sock")
        connection.sendall(os.fsencode(line) + b"\n")
        return connection.makefile(errors="replace").read()


def result_of(path):
    """Waits for it."""

    def result():
        lines = [line for line in ask("").splitlines() if f" {path}: " in line]
        return not lines[0].endswith("running") and lines[0].partition(": ")[2]

    return eventually(result, lambda: ask(""))


def begin_slow_job(name):
    """The job runs until the test writes to its FIFO."""
    os.mkfifo(name)
    assert ask(name).startswith("job ")


def finish_slow_job(name):
    Path(name).write_text("one two three\n")
    assert result_of(name) == "3 words"


def job_pids(tree):
    return {pid for name, pid in tree.pids().items() if name.startswith("job@")}


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_only_the_poisonous_job_is_lost(language, prefix, folder, installed_supd):
    shutil.copytree(prefix / "share/doc/supd/examples/word-count" / language, folder, dirs_exist_ok=True)
    if language == "cpp":
        build_against(prefix, folder, folder / "build")
    tree = installed_supd()
    Path("two words").write_text("héllo world")
    assert ask("two words") == "job 0\n"
    assert result_of("two words") == "2 words"
    for name in ("poison", "crash", "recovery", "upgrade"):
        begin_slow_job(f"through-{name}")
    server, jobs = tree.pid("server"), job_pids(tree)
    assert len(jobs) == 4

    ask("/dev/zero")
    assert result_of("/dev/zero").startswith("lost: ")
    for line in ("missing", "a\0b", os.fsdecode(b"\xff")):
        assert ask(line).startswith("job ")
    assert result_of("missing") == "lost: exited with status 1"
    assert result_of("a\0b").startswith("refused: ")
    assert result_of("\N{REPLACEMENT CHARACTER}").startswith(("lost: ", "refused: "))
    assert (tree.pid("server"), job_pids(tree)) == (server, jobs)
    finish_slow_job("through-poison")

    # The connection waits for the next server, which knows every result and runs the other jobs again.
    before = ask("")
    tree.kill("server")
    assert ask("") == before
    eventually(lambda: not any(map(alive, jobs)))
    server, jobs = tree.pid("server"), job_pids(tree)
    assert len(jobs) == 3
    finish_slow_job("through-crash")

    with tree.daemon_down():
        Path("through-recovery").write_text("ends while there is no daemon")
    assert result_of("through-recovery") == "6 words"
    begin_slow_job("after-recovery")

    tree.ctl("upgrade")
    begin_slow_job("after-upgrade")
    for name in ("through-upgrade", "after-recovery", "after-upgrade"):
        finish_slow_job(name)
    assert tree.pid("server") == server
    assert ask("").count("/dev/zero: lost") == 1 and "running" not in ask("")
    assert tree.terminate() == 0
