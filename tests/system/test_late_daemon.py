"""A delay of supd's own is never a worker's failure."""

import contextlib
import signal
import socket
import threading
import time

import pytest
from harness import actor, alive, eventually, proc_status, python, send, supervisor, suspend, worker

TIMEOUT = "1s"
# For a worker that has yet to answer after the pause, when about half of the timeout is left.
LONG_TIMEOUT = "2s"


@contextlib.contextmanager
def held_up(*pids, timeout=TIMEOUT):
    """The processes are suspended during the block, and for longer than `timeout`."""
    for pid in pids:
        suspend(pid)
    try:
        yield
        time.sleep(float(timeout.removesuffix("s")) + 0.1)
    finally:
        for pid in pids:
            send(pid, signal.SIGCONT)


def test_a_check_that_has_passed_does_not_time_out(supd, folder):
    (folder / "hold").touch()
    check = "echo check >>journal; while test -e hold; do sleep 0.01; done"
    health = {"command": check, "interval": "100ms", "timeout": TIMEOUT, "failures": 1}
    tree = supd(actor("a", health=health), wait=False)
    tree.expect("start a", "check")
    with held_up(tree.daemon_pid):
        (folder / "hold").unlink()
    assert tree.take_notes(1)[0] == "check"


def test_an_http_check_that_has_been_answered_does_not_time_out(supd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        tree = supd(actor("a", health={"http": url, "interval": "10ms", "timeout": TIMEOUT, "failures": 1}))
        with server.accept()[0] as check, held_up(tree.daemon_pid):
            check.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with server.accept()[0]:
            assert tree.node("a")["restarts"] == 0


@pytest.mark.parametrize("ready", [{"fd": 3}, {"log": "up"}, {"command": "test -e up"}, "exit"], ids=str)
def test_a_worker_that_has_become_ready_does_not_time_out(supd, folder, ready):
    (folder / "hold").touch()
    script = "echo waiting >>journal; while test -e hold; do sleep 0.01; done; touch up; echo up"
    script += "" if ready == "exit" else "; (echo >&3) 2>&-; exec sleep inf"
    tree = supd(worker("a", script, ready=ready, start_timeout=TIMEOUT), wait=False)
    tree.expect("waiting")
    with held_up(tree.daemon_pid):
        (folder / "hold").unlink()
    tree.wait_state("root")


def test_a_worker_that_has_stopped_is_not_killed(supd, folder):
    (folder / "linger").touch()
    tree = supd(actor("a", "--linger linger", shutdown=TIMEOUT))
    pid, daemon = tree.pid("a"), tree.daemon_pid
    tree.ctl("stop", "a", "--no-wait")
    tree.expect("stop a")
    with held_up(daemon):
        (folder / "linger").unlink()
        eventually(lambda: not alive(pid))
    tree.wait_state("a", "stopped")
    assert "KILL" not in tree.stderr()


def test_a_worker_that_was_suspended_with_supd_gets_the_time_back(supd, folder):
    (folder / "hold").touch()
    tree = supd(actor("a", "--hold hold", start_timeout=LONG_TIMEOUT), wait=False)
    tree.expect("start a")
    pid = tree.wait_until("a", lambda node: node["pid"], "spawned")["pid"]
    with held_up(tree.daemon_pid, pid, timeout=LONG_TIMEOUT):
        pass
    assert tree.state("a") == "starting"
    (folder / "hold").unlink()
    tree.wait_state("root")


def test_a_watchdog_does_not_count_a_pause_of_both(supd):
    source = """
        import os, socket, time
        notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        while True:
            for _ in range(10):
                time.sleep(0.01)
            notify.sendto(b"WATCHDOG=1", os.environ["NOTIFY_SOCKET"].replace("@", "\\0", 1))
            print("fed")
    """
    tree = supd(python("a", source, watchdog=LONG_TIMEOUT))
    pid = tree.pid("a")
    tree.wait_output("fed")
    with held_up(tree.daemon_pid, pid, timeout=LONG_TIMEOUT):
        fed = tree.stdout().count("fed")
    eventually(lambda: tree.stdout().count("fed") > fed + 2)
    assert tree.pid("a") == pid


def test_a_worker_that_never_gets_ready_still_times_out(supd):
    tree = supd(worker("a", "sleep inf", ready={"fd": 3}, start_timeout=TIMEOUT), wait=False)
    tree.wait_state("a", "starting")
    with held_up(tree.daemon_pid):
        pass
    assert tree.wait_exit() == 1


def test_a_stream_of_commands_does_not_put_off_a_timeout(supd):
    tree = supd(actor("deaf", "--stubborn", shutdown="100ms"), actor("other"))
    done = threading.Event()

    def keep_asking():
        with tree.client() as client:
            while not done.is_set():
                for _ in range(200):
                    client.send("start", names=["other"])
                for _ in range(200):
                    client.reply()

    askers = [threading.Thread(target=keep_asking) for _ in range(3)]
    for asker in askers:
        asker.start()
    try:
        tree.call("stop", names=["deaf"])
    finally:
        done.set()
        for asker in askers:
            asker.join()
    assert tree.state("deaf") == "stopped"


@pytest.mark.slow
def test_supd_sleeps_through_a_backoff(supd):
    tree = supd(supervisor("root", backoff={"min": "4s", "max": "4s"}, intensity="infinity"), actor("a"))
    tree.wait_replaced("a", tree.crash("a"))  # the first restart has no delay
    tree.crash("a")
    tree.wait_state("a", "restarting")
    daemon = tree.daemon_pid

    def wakeups():
        return int(proc_status(daemon)["voluntary_ctxt_switches"][0])

    def has_settled():
        before = wakeups()
        time.sleep(0.3)
        return wakeups() == before

    eventually(has_settled)
    before = wakeups()
    time.sleep(2)  # past the middle of it, where a timeout would wake supd
    assert wakeups() == before or tree.state("a") != "restarting"
