"""A log file on a mount that hangs holds up only the workers that write to it."""

import re
import signal

import pytest
from harness import HungMount, actor, alive, daemon, eventually, python, stays
from harness.processes import read_proc

pytestmark = pytest.mark.namespaces

LINES = 30_000
ALL_LINES = b"".join(b"%099d\n" % number for number in range(LINES))
WRITER = f"""
    import os, signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.write(3, b"\\n")
    signal.sigwait([signal.SIGUSR1])
    for number in range({LINES}):
        os.write(1, b"%099d\\n" % number)
    open(os.environ["SUPD_NAME"] + ".finished", "w")
    signal.pause()
"""


@pytest.fixture
def mount(supd, folder):
    """It is torn down before `supd`, which frees whatever still waits on it."""
    with HungMount(folder / "nas") as hung_mount:
        yield hung_mount


def writer(name, file):
    return python(name, WRITER, ready={"fd": 3}, output={"file": file})


def hung_tree(supd, mount, overflow="block"):
    """The mount hangs after the file of `remote` has been opened, and then `remote` begins to write."""
    mount.answer()
    parts = actor("a"), writer("remote", "nas/remote.log"), writer("local", "local.log")
    tree = supd(daemon(log_format="raw", log_overflow=overflow), *parts, under=mount.enter)
    mount.hang()
    tree.ctl("signal", "USR1", "remote")
    return tree


def wait_until_blocked(tree):
    pid = tree.pid("remote")
    eventually(lambda: "pipe_write" in read_proc(pid, "wchan"))
    stays(lambda: not (tree.folder / "remote.finished").exists())


def wait_for_all_lines(read):
    eventually(lambda: read().endswith(ALL_LINES[-100:]), "the last line")
    assert read() == ALL_LINES


def lines_lost(tree):
    return sum(map(int, re.findall(r"lost (\d+) lines? of output to \S*remote.log", tree.stderr())))


def test_under_block_only_its_writer_waits_and_nothing_is_lost(supd, mount, folder):
    tree = hung_tree(supd, mount)
    wait_until_blocked(tree)
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("signal", "USR1", "local")
    wait_for_all_lines((folder / "local.log").read_bytes)
    mount.answer()
    wait_for_all_lines(lambda: mount.files["remote.log"])


def test_under_drop_its_writer_runs_on_and_each_line_is_written_or_counted(supd, mount, folder):
    tree = hung_tree(supd, mount, "drop")
    eventually((folder / "remote.finished").exists)
    mount.answer()
    assert tree.terminate() == 0
    assert 0 < lines_lost(tree) == LINES - len(mount.files["remote.log"]) / 100


def test_its_writer_can_be_restarted(supd, mount):
    tree = hung_tree(supd, mount)
    wait_until_blocked(tree)
    tree.wait_replaced("remote", tree.kill("remote"))


@pytest.mark.parametrize("closing_waits", [False, True])
def test_a_shutdown_gives_up_on_it_and_reports_the_loss(supd, mount, closing_waits):
    mount.flushes = closing_waits
    tree = hung_tree(supd, mount)
    wait_until_blocked(tree)
    pids = tree.pids().values()
    tree.send(signal.SIGTERM)
    tree.wait_log("its file system did not answer")
    assert lines_lost(tree) > 0 and not any(map(alive, pids))
    if closing_waits:
        mount.answer()  # the kernel closes the file as supd exits, and no signal ends that wait
    assert tree.wait_exit() == 0


def test_an_upgrade_goes_ahead_and_keeps_its_lines(supd, mount, folder):
    tree = hung_tree(supd, mount)
    wait_until_blocked(tree)
    tree.ctl("signal", "USR1", "local")
    tree.ctl("upgrade")
    wait_for_all_lines((folder / "local.log").read_bytes)
    mount.answer()
    wait_for_all_lines(lambda: mount.files["remote.log"])
