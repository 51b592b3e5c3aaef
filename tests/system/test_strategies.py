"""Who restarts when a child ends. tests/oracle compares many more trees with OTP itself."""

import signal
import time

import pytest
from harness import actor, eventually, stays, supervisor, worker

ABC = actor("a"), actor("b"), actor("c")


@pytest.mark.parametrize(
    "strategy, notes",
    [
        ("one_for_one", ["start b"]),
        ("rest_for_one", ["stop c", "start b", "start c"]),
        ("one_for_all", ["stop c", "stop a", "start a", "start b", "start c"]),
    ],
)
def test_a_crash_restarts_those_whom_the_strategy_names(supd, strategy, notes):
    tree = supd(supervisor("root", strategy=strategy), *ABC)
    tree.crash("b")
    tree.expect(*notes)
    assert tree.node("b")["restarts"] == 1


@pytest.mark.parametrize(
    "restart, number, state",
    [
        ("permanent", signal.SIGUSR1, "running"),
        ("transient", signal.SIGUSR1, "done"),
        ("transient", signal.SIGUSR2, "running"),
        ("transient", signal.SIGKILL, "running"),
        ("temporary", signal.SIGUSR1, "done"),
        ("temporary", signal.SIGUSR2, "failed"),
    ],
)
def test_the_restart_type_decides_whether_an_end_is_final(supd, restart, number, state):
    tree = supd(actor("a", restart=restart))
    old = tree.kill("a", number)
    node = tree.wait_until("a", lambda node: node["state"] == state and node["pid"] != old, state)
    assert node["restarts"] == (state == "running")


def test_an_exit_code_listed_in_success_is_a_normal_end(supd):
    tree = supd(actor("a", restart="transient", success=[0, 3]))
    tree.crash("a")
    tree.wait_state("a", "done")


def test_death_by_a_term_that_supd_did_not_send_is_abnormal(supd):
    tree = supd(worker("a", "sleep inf", restart="transient"))
    tree.wait_replaced("a", tree.kill("a", signal.SIGTERM))


def test_a_supervisor_that_gives_up_is_restarted_by_its_parent(supd):
    inner = supervisor("inner", "b", "c", intensity=1)
    tree = supd(supervisor("root", "a", "inner"), inner, *ABC)
    tree.crash("b")
    tree.expect("start b")
    tree.wait_state("b")
    tree.crash("b")
    tree.expect("stop c", "start b", "start c")
    assert tree.node("inner")["restarts"] == 1


def test_restarts_older_than_the_period_do_not_count(supd):
    tree = supd(supervisor("root", intensity=1, period="100ms", backoff=False), actor("a"))
    for _ in range(3):
        tree.wait_replaced("a", tree.crash("a"))
        tree.wait_until("root", lambda node: node["recent_restarts"] == 0, "clear of restarts")
    assert tree.node("a")["restarts"] == 3


def test_a_lone_crash_restarts_at_once_and_the_next_waits(supd):
    tree = supd(supervisor("root", period="1h", backoff={"min": "10m", "max": "10m"}), actor("a"))
    tree.wait_replaced("a", tree.crash("a"))
    tree.crash("a")
    waiting = tree.wait_until("a", lambda node: "next_try" in node, "in its backoff")
    assert waiting["state"] == "restarting" and 500 < waiting["next_try"] <= 600
    assert tree.terminate() == 0


def test_with_infinite_intensity_a_worker_outlasts_an_outage_with_few_starts(supd, folder):
    began = time.monotonic()
    root = supervisor("root", intensity="infinity", period="1h", backoff={"min": "10ms", "max": "80ms"})
    tree = supd(root, worker("app", "test -e database && exec actor"))
    tree.wait_until("app", lambda node: node.get("next_try", 0) > 0.08 or node["restarts"] >= 12, "retried")
    restarts = tree.node("app")["restarts"]
    assert restarts >= 12, "the gap is capped"
    assert time.monotonic() - began > 0.08 * (restarts - 6), "the gap grows to its cap"
    (folder / "database").touch()
    eventually(lambda: tree.notes() == ["start app"])


def test_a_slow_stop_holds_up_no_siblings_restart(supd):
    tree = supd(actor("slow", "--stubborn", shutdown="infinity"), actor("a"))
    tree.ctl("--no-wait", "stop", "slow")
    tree.expect("stop slow")
    tree.crash("a")
    tree.expect("start a")
    assert tree.state("slow") == "stopping"


def test_a_death_waits_only_a_moment_behind_a_start_that_hangs(supd, folder):
    (folder / "hold").touch()
    root = supervisor("root", strategy="rest_for_one")
    tree = supd(root, actor("db"), actor("app", "--hold hold", start_timeout="infinity"), wait=False)
    tree.expect("start db", "start app")
    tree.crash("db")
    tree.expect("stop app", "start db", "start app")


def test_a_suspended_worker_is_not_restarted(supd):
    tree = supd(actor("a"))
    pid = tree.pid("a")
    tree.ctl("signal", "STOP", "a")
    stays(lambda: tree.pid("a") == pid and tree.state("a") == "running")
