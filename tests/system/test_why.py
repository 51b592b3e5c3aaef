"""`supctl why`, supd's last words, and `supctl events`."""

import json
import re
from datetime import datetime

import pytest
from harness import actor, eventually, supervisor, worker

DB = worker("db", "echo could not write block; exec actor", ready={"fd": 3})


def why(tree, name):
    return json.loads(tree.ctl("why", name, "--json").stdout)


def test_why_traces_a_restart_back_to_its_root_cause(supd):
    tree = supd(
        supervisor("root", strategy="rest_for_one", intensity=7, period="1h"),
        actor("bystander"),
        DB,
        actor("app"),
    )
    app = tree.pid("app")
    tree.kill("db")
    tree.wait_replaced("app", app)
    story = tree.ctl("why", "app").stdout
    assert re.search(r"(?s)db.*KILL.*rest_for_one.*app", story)
    assert "could not write block" in story and re.search(r"\b7\b", story)
    assert "bystander" not in story


def test_why_follows_a_link_into_another_branch(supd):
    branches = supervisor("root", "left", "right"), supervisor("left", "db"), supervisor("right", "app")
    tree = supd(*branches, DB, actor("app", links=["db"]))
    app = tree.pid("app")
    tree.crash("db")
    tree.wait_replaced("app", app)
    assert re.search(r"(?s)db.*\b3\b.*link", tree.ctl("why", "app").stdout)


def test_why_gives_a_failed_probes_answer(supd):
    health = {"command": "echo disk is read-only; exit 9", "interval": "10ms", "failures": 1}
    tree = supd(actor("a", health=health, restart="temporary"), wait=False)
    tree.wait_state("a", "failed")
    assert re.search(r"(?s)health.*disk is read-only", tree.ctl("why", "a").stdout)


def test_why_tells_of_a_stop_by_hand(supd):
    tree = supd(actor("a"))
    tree.ctl("stop", "a")
    account = why(tree, "a")
    assert account["state"] == "stopped" and not account["crash_loop"]
    assert "commanded" in [event["event"] for event in account["events"]]


def test_a_crash_loop_too_slow_to_trip_the_limit_is_slowed_down_and_named(supd):
    never_ready = worker("broken", "sleep 0.15; exit 1", ready="notify", optional=True)
    tree = supd(supervisor("root", period="100ms"), never_ready)
    tree.wait_event("crash_loop", "broken")
    assert why(tree, "broken")["crash_loop"] and "loop" in tree.ctl("why", "broken").stdout
    tree.wait_until("broken", lambda node: node.get("next_try", 0) > 0.2, "slowed down")
    assert "loop" in tree.stderr()


def test_when_root_gives_up_its_last_words_are_the_same_account(supd):
    tables = supervisor("root", "storage", intensity=0), supervisor("storage", "db", intensity=0)
    tree = supd(*tables, DB)
    tree.kill("db")
    assert tree.wait_exit() == 1
    assert re.search(r"(?s)db.*KILL.*storage.*root", tree.stderr())
    assert "could not write block" in tree.stderr()


def test_why_shows_a_workers_output_as_text_only(supd):
    tree = supd(worker("a", r"printf '\033]0;title\007 last\n'; exit 1", restart="temporary"), wait=False)
    tree.wait_state("a", "failed")
    story = tree.ctl("why", "a").stdout
    assert "last" in story and "\x1b" not in story and "\a" not in story


def test_events_streams_what_happens_and_ties_it_to_one_cause(supd):
    tree = supd(supervisor("root", strategy="rest_for_one"), actor("db"), actor("app"))
    stream = tree.ctl_later("events", "--json", stdout=open("events", "w"))

    def events():
        return [json.loads(line) for line in open("events") if line.endswith("\n")]

    eventually(lambda: tree.call("restart", names=["app"]) is not None and events(), "the stream to begin")
    app, db = tree.pid("app"), tree.crash("db")
    tree.wait_replaced("app", app)
    tree.terminate()
    assert stream.wait() == 0
    (crash,) = [event for event in events() if event["event"] == "ended" and event.get("pid") == db]
    assert datetime.fromisoformat(crash["time"]).tzinfo and "3" in crash["reason"]
    chain = [
        (e["event"], e["name"])
        for e in events()
        if e["cause"] == crash["cause"] and e["event"] != "restarting"
    ]
    assert chain == [
        ("ended", "db"),
        ("stopping", "app"),
        ("ended", "app"),
        ("starting", "db"),
        ("ready", "db"),
        ("starting", "app"),
        ("ready", "app"),
    ]


@pytest.mark.slow
def test_a_slow_reader_holds_nothing_up_and_is_told_what_it_missed_and_history_is_bounded(supd):
    name = "w" * 120
    broken = worker(name, "false")
    tree = supd(supervisor("root", intensity="infinity", backoff=False), actor("a"), broken)
    with tree.client() as slow:
        slow.send("events")
        slow.read()
        enough = tree.node(name)["restarts"] + 1000
        for count in range(0, enough, 100):
            tree.wait_until(name, lambda node: node["restarts"] > count, "retried")
        tree.wait_replaced("a", tree.crash("a"))
        tree.ctl("stop", name)
        tree.ctl("--no-wait", "restart", "a")
        assert next(line["missed"] for line in iter(slow.read, None) if "missed" in line) > 0
    assert len(why(tree, name)["events"]) < 1000
