"""supctl's status, stop, start, restart, signal and ping."""

import json
import re

from harness import Terminal, actor, flatten, supervisor, worker

NESTED = supervisor("root", "db", "web", strategy="rest_for_one"), supervisor("web", "app", "proxy")
SHOP = *NESTED, actor("db"), actor("app"), actor("proxy")


def test_status_draws_the_tree_in_start_order_and_says_why_a_child_last_ended(supd):
    tree = supd(*SHOP)
    tree.wait_replaced("app", tree.crash("app"))
    text = tree.ctl("status").stdout
    assert re.search(r"(?s)root.*rest_for_one.*db.*web.*one_for_one.*app.*proxy", text)
    (line,) = [line for line in text.splitlines() if re.search(r"\bapp\b", line)]
    for fact in ("running", str(tree.pid("app")), tree.node("app")["reason"]):
        assert fact in line


def test_status_as_json_nests(supd):
    tree = supd(*SHOP)
    nodes = list(flatten(json.loads(tree.ctl("status", "web", "--json").stdout)))
    assert [(node["name"], node["type"], node["state"], node["pid"], node["restarts"]) for node in nodes] == [
        ("web", "supervisor", "running", None, 0),
        ("app", "worker", "running", tree.pid("app"), 0),
        ("proxy", "worker", "running", tree.pid("proxy"), 0),
    ]


def test_a_brief_status_has_a_list_for_each_worker_and_repeats_nothing(supd):
    tree = supd(actor("a"), actor("b", links=["a"]), actor("c"), actor("d"), actor("e"))
    tree.ctl("stop", "c", "d")
    a, b, c, d, e = tree.call("status", brief=True)["children"]
    for name, row in {"a": a, "b": b}.items():
        assert row[:3] == [name, tree.pid(name), 0] and [type(item) for item in row[3:]] == [int]
    others = {key: tree.node("c")[key] for key in ("state", "reason", "stopped_by_hand")}
    assert (c, d, e[4]) == (["c", None, 0, None, others], ["d", None, 0, None], {})
    assert tree.call("status", name="d", brief=True) == [*d, others]


def test_status_has_colour_only_on_a_terminal_without_no_color(supd):
    tree = supd(actor("a"))

    def on_a_terminal(**more):
        terminal = Terminal(*tree.ctl_line("status"), env={**tree.env, "TERM": "xterm", **more})
        assert terminal.wait_exit() == 0
        terminal.hang_up()
        return terminal.text()

    assert "\x1b[" in on_a_terminal()
    assert "\x1b" not in on_a_terminal(NO_COLOR="1") + tree.ctl("status").stdout


def test_stop_and_start_touch_no_sibling_and_are_goals(supd):
    tree = supd(*SHOP)
    for command in ("start", "stop", "stop", "start"):
        tree.ctl(command, "db")
    assert tree.take_notes() == ["stop db", "start db"]
    assert tree.node("db")["restarts"] == 0


def test_stopped_by_hand_stays_stopped_until_it_or_a_supervisor_above_is_named(supd):
    tree = supd(*SHOP)
    tree.ctl("stop", "app")
    tree.crash("db")
    tree.expect("stop app", "stop proxy", "start db", "start proxy")
    tree.wait_state("web")
    assert tree.node("app")["stopped_by_hand"]
    tree.ctl("start", "web")
    tree.expect("start app")


def test_restart_takes_siblings_only_with_cascade(supd):
    tree = supd(*SHOP)
    tree.ctl("restart", "db")
    assert tree.take_notes() == ["stop db", "start db"]
    tree.ctl("restart", "db", "--cascade")
    assert tree.take_notes() == ["stop proxy", "stop app", "stop db", "start db", "start app", "start proxy"]


def test_a_temporary_child_that_has_ended_can_be_started_again(supd):
    tree = supd(actor("once", restart="temporary"))
    tree.finish("once")
    tree.wait_state("once", "done")
    tree.ctl("start", "once")
    assert tree.state("once") == "running"


def test_signal_reaches_the_main_process_of_each_name(supd):
    tree = supd(*SHOP)
    tree.ctl("signal", "hup", "app", "db")
    tree.expect_in_any_order("HUP app", "HUP db")
    assert "LOUD" in tree.ctl("signal", "LOUD", "db", status=2).stderr


def test_start_of_a_missing_executable_exits_1_and_says_why(supd):
    tree = supd(worker("app", ["./not-deployed"], autostart=False))
    error = tree.ctl("start", "app", status=1).stderr
    assert "not-deployed" in error and "no such file" in error.lower()


def test_a_mistyped_name_gets_a_suggestion_and_nothing_is_done(supd):
    tree = supd(*SHOP)
    assert "proxy" in tree.ctl("stop", "db", "porxy", status=1).stderr
    assert tree.state("db") == "running"


def test_a_command_that_times_out_exits_4_and_its_work_carries_on(supd, folder):
    tree = supd(actor("a", "--hold hold", autostart=False))
    (folder / "hold").touch()
    tree.ctl("start", "a", "--timeout", "200ms", status=4)
    tree.wait_state("a", "starting")
    (folder / "hold").unlink()
    tree.wait_state("a")


def test_a_slow_command_says_on_a_terminal_what_it_waits_for(supd):
    tree = supd(supervisor("root", "web"), supervisor("web", "sloth"), actor("sloth", "--linger journal"))
    terminal = Terminal(*tree.ctl_line("stop", "web"))
    terminal.wait_for("sloth")
    tree.ctl("stop", "sloth", "--force")
    assert terminal.wait_exit() == 0
    terminal.hang_up()


def test_ping_exits_3_once_the_daemon_has_gone(supd):
    tree = supd(actor("a"))
    tree.ctl("ping")
    tree.terminate()
    assert str(tree.socket) in tree.ctl("ping", status=3).stderr
