"""`supctl plan`: what it says is what then happens."""

import json

import pytest
from harness import actor, pool, run, supervisor

TREE = (
    supervisor("root", "db", "web", "mail", strategy="rest_for_one", intensity=1, period="1h", backoff=False),
    supervisor("web", "app", "proxy", strategy="one_for_all", intensity=1, period="1h", backoff=False),
    actor("db", shutdown="30s"),
    actor("app"),
    actor("proxy"),
    actor("mail", shutdown="20s"),
)


def plan(tree, *arguments):
    return json.loads(tree.ctl("plan", *arguments, "--json").stdout)


def notes_of(planned):
    return [f"{step['action']} {step['name']}" for step in planned["steps"]]


@pytest.mark.parametrize("name", ["db", "app", "proxy", "mail"])
def test_a_crash_goes_as_planned_each_time_until_supd_exits_as_planned(supd, name):
    tree = supd(*TREE)
    escalation = plan(tree, "crash", name)["escalation"]
    assert escalation["outcome"] == "supd_exits" and escalation["gives_up"][-1]["name"] == "root"
    for left in range(escalation["crashes"], 0, -1):
        tree.wait_state("mail")
        tree.wait_state("proxy")
        planned = plan(tree, "crash", name)
        assert planned["escalation"]["crashes"] == left and planned["steps"]
        tree.crash(name)
        tree.expect(*notes_of(planned))
    assert tree.wait_exit() == 1


@pytest.mark.parametrize("command", ["stop web", "restart db", "shutdown"])
def test_a_command_goes_as_planned_from_the_live_state(supd, command):
    tree = supd(*TREE)
    tree.ctl("stop", "proxy")
    tree.ctl("add", "web", "extra", "--ready", "fd:3", "--", "actor")
    tree.take_notes()
    planned = notes_of(plan(tree, *command.split()))
    tree.ctl(*command.split())
    assert tree.take_notes() == planned != []


def test_a_plan_follows_links(supd):
    tree = supd(actor("a"), actor("b", links=["a"]), actor("c"))
    planned = notes_of(plan(tree, "crash", "a"))
    assert "stop b" in planned
    tree.crash("a")
    tree.expect_in_any_order(*planned)


def test_a_plan_touches_nothing(supd):
    tree = supd(*TREE)
    before = tree.pids()
    assert "proxy" in tree.ctl("plan", "crash", "db").stdout
    tree.ctl("plan", "shutdown")
    assert tree.pids() == before and tree.node()["recent_restarts"] == 0 and tree.take_notes() == []


@pytest.mark.parametrize(
    "parts, longest",
    [
        (TREE, 60),
        ((supervisor("root", "p"), pool("p", "a", 30), actor("a", shutdown="7s")), 7),
        ((actor("a", shutdown="infinity"),), None),
    ],
    ids=["in turn", "side by side", "unbounded"],
)
def test_the_longest_shutdown_of_a_file_needs_no_daemon(folder, parts, longest):
    (folder / "tree.toml").write_text("\n".join(parts))
    planned = run("supctl", "--socket", "none", "plan", "shutdown", "--file", "tree.toml", "--json")
    assert json.loads(planned.stdout)["longest_stop"] == longest
    assert (folder / "journal").read_text() == ""
