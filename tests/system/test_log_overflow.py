"""Output that has nowhere to go never stalls supervision or grows memory, and what is lost is counted."""

import os
import re
import signal
import subprocess

import pytest
from harness import actor, daemon, eventually, proc_status, python, stays, worker
from harness.processes import read_proc

LOSS = r"(?i)^(?=.*\d).*(lost|dropped)"
LINES = 300_000
FLOOD = f"seq -f %099g {LINES}"  # 30 MB


def still_supervises(tree):
    tree.ctl("status")
    tree.wait_replaced("a", tree.crash("a"))


def megabytes(tree):
    return int(proc_status(tree.own_pid)["VmHWM"][0]) / 1024


def is_blocked_writing(pid):
    return "pipe_write" in read_proc(pid, "wchan")


@pytest.mark.parametrize("overflow", ["block", "drop"])
def test_a_stdout_that_is_never_read_holds_up_neither_commands_nor_restarts_nor_the_exit(supd, overflow):
    tree = supd(daemon(log_overflow=overflow), actor("a"), worker("flood", "yes"), stdout=subprocess.PIPE)
    tree.process.stdout.peek(1)
    still_supervises(tree)
    tree.wait_replaced("flood", tree.kill("flood"))
    assert tree.terminate() == 0
    assert re.search(LOSS, tree.stderr(), re.M)


def stalled_tree(supd, *parts):
    """Nothing reads its stdout, and workers that exited have filled the queue."""
    tree = supd(worker("flood", "yes"), *parts, stdout=subprocess.PIPE)
    while not re.search(LOSS, tree.stderr(), re.M):
        eventually(lambda: is_blocked_writing(tree.pid("flood")))
        tree.ctl("restart", "flood")
    return tree


def test_a_ready_line_is_seen_at_once_while_stdout_is_stalled(supd):
    keys = {"ready": {"log": "accepting"}, "start_timeout": "infinity", "autostart": False}
    tree = stalled_tree(supd, worker("db", "echo accepting; exec sleep inf", **keys))
    tree.ctl("start", "db")
    tree.wait_replaced("db", tree.kill("db"))
    tree.process.stdout.close()


@pytest.mark.parametrize("ready", [{"log": "accepting"}, {"fd": 3}])
def test_a_stalled_stdout_does_not_fail_a_start_that_prints_a_lot(supd, ready):
    script = f"seq -f %099g 30000; echo accepting {'>&3' if 'fd' in ready else ''}; exec sleep inf"
    tree = stalled_tree(supd, worker("db", script, ready=ready, start_timeout="6s", autostart=False))
    tree.ctl("start", "db")
    assert tree.node("db")["restarts"] == 0
    tree.process.stdout.close()


@pytest.mark.parametrize("own, whole_tree", [("6s", "1h"), ("1h", "6s")])
def test_a_stalled_stdout_does_not_get_a_stopping_worker_killed(supd, folder, own, whole_tree):
    source = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.write(3, b"\\n")
        signal.sigwait([signal.SIGTERM])
        for _ in range(30000):
            print("x" * 99)
        open("stopped", "w")
    """
    db = python("db", source, ready={"fd": 3}, shutdown=own)
    tree = supd(daemon(shutdown_timeout=whole_tree), db, stdout=subprocess.PIPE)
    tree.send(signal.SIGTERM)
    eventually((folder / "stopped").exists)
    assert len(tree.process.stdout.read().splitlines()) == 30000
    assert tree.wait_exit() == 0


def test_block_makes_the_writer_wait_and_loses_nothing(supd):
    flood = worker("flood", FLOOD, restart="temporary")
    tree = supd(daemon(log_format="raw"), flood, stdout=subprocess.PIPE)
    eventually(lambda: is_blocked_writing(tree.pid("flood")))
    stays(lambda: tree.state("flood") == "running")
    for number in range(1, LINES + 1):
        assert float(tree.process.stdout.readline()) == number


def test_drop_lets_the_writer_run_and_counts_exactly_what_was_lost(supd):
    flood = worker("flood", FLOOD, ready="exit")
    tree = supd(daemon(log_format="raw", log_overflow="drop"), flood, stdout=subprocess.PIPE)
    tree.send(signal.SIGTERM)
    arrived = tree.process.stdout.read().splitlines()
    assert tree.wait_exit() == 0 and {len(line) for line in arrived} == {99}
    reports = [line for line in tree.stderr().splitlines() if re.search(LOSS, line)]
    counts = [int(count) for line in reports for count in re.findall(r"(\d+) lines?", line)]
    assert LINES - len(arrived) in (sum(counts), counts[-1])


@pytest.mark.unsanitized
@pytest.mark.parametrize("flood", [FLOOD, "head -c 30000000 /dev/urandom", "head -c 30000000 /dev/zero"])
def test_memory_stays_bounded_under_lines_binary_output_and_a_line_without_end(supd, flood):
    parts = daemon(log_overflow="drop"), worker("flood", flood, ready="exit", autostart=False)
    tree = supd(*parts, stdout=subprocess.PIPE)
    before = megabytes(tree)
    tree.ctl("start", "flood")
    assert megabytes(tree) - before < 12
    tree.process.stdout.close()


def test_supd_outlives_the_reader_of_its_stdout_and_stderr(supd):
    talker = worker("talker", "seq 100000", ready="exit", autostart=False)
    tree = supd(actor("a"), talker, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    tree.process.stdout.close()
    tree.ctl("start", "talker")
    still_supervises(tree)
    assert tree.terminate() == 0


def test_supd_runs_with_its_standard_streams_closed(supd):
    tree = supd(
        actor("a"), worker("talker", "echo hello", ready="exit"), preexec_fn=lambda: os.closerange(0, 3)
    )
    still_supervises(tree)
    assert tree.terminate() == 0


@pytest.mark.namespaces
def test_a_full_disk_is_reported_and_stalls_nothing(supd, folder):
    (folder / "small").mkdir()
    small_disk = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        'mount -t tmpfs -o size=16k tmpfs small; exec "$@"',
        "sh",
    ]
    flood = worker("flood", "seq 100000", ready="exit", output={"file": "small/flood.log"})
    tree = supd(actor("a"), flood, under=small_disk)
    still_supervises(tree)
    assert tree.terminate() == 0
    assert "flood.log" in tree.stderr() and re.search(LOSS, tree.stderr(), re.M)
