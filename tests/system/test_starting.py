"""The first start of a tree, and starts that fail."""

import pytest
from harness import actor, stays, supervisor, worker


def test_each_child_starts_only_when_the_one_before_is_ready(supd, folder):
    (folder / "hold").touch()
    nested = supervisor("root", "inner", "c"), supervisor("inner", "a", "b")
    tree = supd(*nested, actor("a"), actor("b", "--hold hold"), actor("c"), wait=False)
    tree.expect("start a", "start b")
    stays(lambda: tree.take_notes() == [] and tree.state("root") == "starting")
    (folder / "hold").unlink()
    tree.expect("ready b", "start c")


def test_parallel_children_start_and_stop_side_by_side(supd, folder):
    (folder / "hold").touch()
    slow = [actor(name, "--hold hold --linger linger") for name in "ab"]
    tree = supd(supervisor("root", parallel=True), *slow, wait=False)
    tree.expect_in_any_order("start a", "start b")
    (folder / "hold").rename("linger")
    tree.expect_in_any_order("ready a", "ready b")
    tree.ctl("--no-wait", "shutdown")
    tree.expect_in_any_order("stop a", "stop b")
    (folder / "linger").unlink()
    assert tree.wait_exit() == 0


def test_a_failed_first_start_unwinds_the_tree(supd):
    tree = supd(actor("a"), actor("b"), actor("c", "--fail journal"), actor("d"), wait=False)
    assert tree.wait_exit() == 1
    tree.expect("start a", "start b", "start c", "stop b", "stop a")


def test_an_optional_child_that_fails_lets_the_rest_start(supd):
    tree = supd(actor("extra", "--fail journal", optional=True, restart="temporary"), actor("app"))
    assert (tree.state("extra"), tree.state("app")) == ("failed", "running")


@pytest.mark.parametrize("retries, comes_up", [(1, False), (2, True), ("infinity", True)])
def test_start_retries_gives_a_first_start_more_tries(supd, retries, comes_up):
    third_time_lucky = "echo >>tries; test $(wc -l <tries) = 3 && exec actor"
    tree = supd(worker("a", third_time_lucky, ready={"fd": 3}, start_retries=retries), wait=comes_up)
    assert tree.state("a") == "running" if comes_up else tree.wait_exit() == 1


def test_a_step_runs_to_its_end_before_the_next_child_starts(supd):
    tree = supd(worker("migrate", 'sleep 0.1; echo migrated >>"$JOURNAL"', ready="exit"), actor("app"))
    assert tree.notes() == ["migrated", "start app"]
    assert tree.state("migrate") == "done"


def test_a_step_that_fails_fails_the_start(supd):
    tree = supd(worker("migrate", "exit 4", ready="exit"), actor("app"), wait=False)
    assert tree.wait_exit() == 1
    assert tree.notes() == []


def test_exit_0_before_readiness_is_a_failure(supd):
    assert supd(worker("a", "true", ready={"fd": 3}, restart="transient"), wait=False).wait_exit() == 1


def test_a_missed_start_timeout_is_retried_though_the_worker_exits_0_on_term(supd, folder):
    tree = supd(actor("a", "--hold hold", restart="transient", start_timeout="1500ms"))
    (folder / "hold").touch()
    tree.crash("a")
    assert tree.take_notes(3)[:3] == ["start a", "stop a", "start a"]
    (folder / "hold").unlink()
    tree.wait_state("a")


def test_a_dormant_child_runs_only_when_it_is_named(supd):
    tree = supd(supervisor("root", strategy="one_for_all"), actor("a"), actor("job", autostart=False))
    assert tree.notes() == ["start a"]
    tree.ctl("start", "job")
    tree.expect("start job")
    tree.finish("job")
    tree.wait_until("job", lambda node: node["state"] in ("done", "stopped"), "dormant")
    tree.wait_replaced("a", tree.crash("a"))
    tree.expect("start a")


def test_a_stop_interrupts_a_start(supd):
    tree = supd(actor("a"), actor("b", "--hold journal", start_timeout="infinity"), actor("c"), wait=False)
    tree.expect("start a", "start b")
    assert tree.terminate() == 0
    tree.expect("stop b", "stop a")


@pytest.mark.parametrize(
    "keys, facts",
    [
        ({"command": ["no-such-program"]}, ["no-such-program"]),
        ({"command": ["./journal"]}, ["journal", "permission denied"]),
        ({"command": "true", "directory": "/no/such/folder"}, ["/no/such/folder", "no such file"]),
        ({"command": "true", "user": "no-such-user"}, ["no-such-user"]),
        ({"command": "true", "env_file": "missing.env"}, ["missing.env", "no such file"]),
    ],
)
def test_a_failed_spawn_names_the_step_and_the_cause(supd, keys, facts):
    tree = supd(worker("broken", **keys), wait=False)
    assert tree.wait_exit() == 1
    for fact in ["broken", *facts]:
        assert fact in tree.stderr().lower()
