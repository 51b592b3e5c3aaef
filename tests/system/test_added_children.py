"""`supctl add` and `remove`."""

import os

from harness import actor, alive, argv, environment, supervisor

ACTOR = "--ready", "fd:3", "--", "actor"


def test_an_added_child_comes_last_in_the_order(supd):
    tree = supd(supervisor("root", strategy="rest_for_one"), actor("a"))
    tree.ctl("add", "root", "extra", *ACTOR)
    assert tree.take_notes() == ["start extra"] and tree.node("extra")["added_by_hand"]
    tree.crash("a")
    tree.expect("stop extra", "start a", "start extra")


def test_an_added_child_is_lost_when_its_supervisor_restarts(supd):
    tree = supd(supervisor("root", "inner"), supervisor("inner", "a", intensity=0), actor("a"))
    tree.ctl("add", "inner", "extra", *ACTOR)
    tree.crash("a")
    tree.expect("start extra", "stop extra", "start a")
    assert tree.children("inner") == ["a"]


def test_add_takes_worker_keys_and_passes_its_words_as_they_are(supd, folder):
    tree = supd(actor("a"))
    (folder / "app").mkdir()
    words = ["${env:HOME}", "$${env:HOME}", "${instance:id}", "$(id)", 'a "b"\n']
    options = "--restart", "temporary", "--env", "KEY=${env:HOME}", "--directory", "."
    tree.ctl("add", "root", "extra", *options, *ACTOR, *words, cwd=folder / "app")
    pid = tree.pid("extra")
    assert argv(pid)[1:] == words and environment(pid)["KEY"] == "${env:HOME}"
    assert os.readlink(f"/proc/{pid}/cwd") == str(folder / "app")
    assert tree.node("extra")["restart"] == "temporary"


def test_an_add_that_is_refused_or_fails_leaves_the_tree_as_it_was(supd):
    tree = supd(actor("taken"))
    for fact, arguments in {
        "taken": ["root", "taken", *ACTOR],
        "nowhere": ["nowhere", "extra", *ACTOR],
        "a@b": ["root", "a@b", *ACTOR],
        "sometimes": ["root", "extra", "--restart", "sometimes", *ACTOR],
        "extra": ["root", "extra", *ACTOR, "--fail", "journal"],
    }.items():
        refused = tree.ctl("add", *arguments, status=None)
        assert refused.returncode in (1, 2) and fact in refused.stderr
        assert tree.children() == ["taken"]


def test_remove_stops_a_child_first_and_frees_its_name(supd):
    tree = supd(actor("a"))
    for _ in range(2):
        tree.ctl("add", "root", "extra", *ACTOR)
        pid = tree.pid("extra")
        tree.ctl("remove", "extra")
        assert tree.take_notes() == ["start extra", "stop extra"]
        assert not alive(pid) and tree.children() == ["a"]


def test_a_default_that_equals_the_built_in_one_holds_for_an_added_worker(supd):
    tree = supd('[defaults]\nready = "exec"', actor("a"))
    tree.crash_daemon()
    keys = 'command = "sleep inf"\nhealth = { command = "false", interval = "1h" }'
    tree.call("add", supervisor="root", name="b", keys=keys, folder="/")
    assert tree.state("b") == "running"
