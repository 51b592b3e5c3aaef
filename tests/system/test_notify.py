"""systemd's notify protocol, in both directions."""

import os
import signal
import socket

import pytest
from harness import NOBODY, PATIENCE, actor, environment, eventually, pool, run, stays, supervisor, worker

USERS = [{}, pytest.param({"user": f"{NOBODY}:{NOBODY}"}, marks=pytest.mark.root)]


def notifier(script, **keys):
    return worker("a", f"{script}; exec sleep inf", ready="notify", **keys)


@pytest.mark.parametrize("user", USERS, ids=["own user", "another user"])
def test_the_real_systemd_notify_is_heard_and_its_barrier_is_released(supd, user):
    tree = supd(notifier('systemd-notify --ready --status="open for business"; echo "exit $?"', **user))
    assert tree.wait_output(r"exit (\d+)$")[1] == "0"
    assert tree.node("a")["status_text"] == "open for business"
    assert "open for business" in tree.ctl("status").stdout


@pytest.mark.slow
@pytest.mark.parametrize("user", USERS, ids=["own user", "another user"])
def test_none_of_a_thousand_messages_from_short_lived_helpers_is_lost(supd, user):
    tree = supd(supervisor("root", "p"), pool("p", "a", 0, intensity=0), notifier("notify READY=1", **user))
    for _ in range(20):
        tree.call("scale", pool="p", count=50)
        assert [node["state"] for node in tree.node("p")["children"]] == ["running"] * 50
        tree.call("scale", pool="p", count=0)


@pytest.mark.root
def test_another_user_cannot_speak_for_a_worker(supd):
    tree = supd(notifier("notify STATUS=up"), wait=False)
    tree.wait_until("a", lambda node: "status_text" in node, "heard from")
    address = eventually(lambda: environment(tree.pid("a")))["NOTIFY_SOCKET"]
    env = {**os.environ, "NOTIFY_SOCKET": address}
    run("notify", "READY=1", user=NOBODY, env=env)
    # Messages are read in order, so once this one shows, supd has read the other user's.
    run("notify", "STATUS=later", env=env)
    tree.wait_until("a", lambda node: node["status_text"] == "later", "heard from again")
    stays(lambda: tree.state("a") == "starting")
    run("notify", "READY=1", env=env)
    tree.wait_state("a")


def test_extend_timeout_puts_off_the_start_timeout(supd):
    tree = supd(
        notifier("notify EXTEND_TIMEOUT_USEC=60000000; sleep 2; notify READY=1", start_timeout="1500ms")
    )
    assert tree.node("a")["restarts"] == 0


def test_extend_timeout_puts_off_the_kill_of_a_worker_that_is_stopping(supd):
    on_term = "notify STOPPING=1; notify EXTEND_TIMEOUT_USEC=60000000; sleep 2; echo saved; exit"
    tree = supd(notifier(f"trap '{on_term}' TERM; notify READY=1; sleep inf & wait", shutdown="1500ms"))
    tree.ctl("stop", "a")
    tree.wait_output("saved$")


def test_a_watchdog_spares_a_worker_while_it_is_fed_and_restarts_it_afterwards(supd, folder):
    feeder = "notify READY=1; until test -e hang; do notify WATCHDOG=1; sleep 0.05; done; rm hang"
    tree = supd(notifier(feeder, watchdog="1500ms", restart="transient"))
    pid = tree.pid("a")
    assert environment(pid)["WATCHDOG_USEC"] == "1500000"
    stays(lambda: tree.pid("a") == pid, 1.8)
    (folder / "hang").touch()
    assert "watchdog" in tree.wait_replaced("a", pid)["reason"].lower()


def test_supd_notifies_whoever_supervises_it_and_keeps_that_socket_from_its_workers(supd, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("manager")
        (folder / "hold").touch()
        tree = supd(actor("a", "--hold hold"), env={"NOTIFY_SOCKET": str(folder / "manager")}, wait=False)

        def hears(assignment):
            try:
                while assignment not in manager.recv(4096).splitlines():
                    pass
            except TimeoutError:
                return False
            return True

        tree.expect("start a")
        assert "NOTIFY_SOCKET" not in environment(tree.pid("a"))
        manager.settimeout(0.1)
        assert not hears(b"READY=1")
        manager.settimeout(PATIENCE)
        (folder / "hold").unlink()
        assert hears(b"READY=1")
        tree.send(signal.SIGTERM)
        assert hears(b"STOPPING=1")
