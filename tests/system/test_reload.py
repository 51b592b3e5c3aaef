"""`supctl reload` and HUP change what the file changed, and nothing else."""

import json
import os
import signal

from harness import actor, environment, free_port, pool, supervisor, worker

A, B, C = map(actor, "abc")


def reload(tree, *parts):
    """Gives what the actors noted."""
    tree.write(*parts)
    tree.ctl("reload")
    return tree.take_notes()


def test_an_unchanged_tree_is_left_alone(supd):
    tree = supd(A, B)
    assert reload(tree, "# a comment", A, B) == []
    assert json.loads(tree.ctl("reload", "--json").stdout)["changes"] == []


def test_editing_one_command_changes_one_pid(supd):
    tree = supd(A, B, C)
    before = tree.pids()
    assert reload(tree, A, actor("b", "edited"), C) == ["stop b", "start b"]
    assert [name for name, pid in tree.pids().items() if pid != before[name]] == ["b"]


def test_hup_reloads(supd):
    tree = supd(A)
    tree.write(actor("a", env={"COLOUR": "blue"}))
    tree.send(signal.SIGHUP)
    tree.expect("stop a", "start a")
    assert environment(tree.pid("a"))["COLOUR"] == "blue"


def test_what_goes_stops_in_reverse_and_what_comes_starts_in_order_in_its_place(supd):
    tree = supd(A, B, C)
    assert reload(tree, actor("x"), B, actor("y")) == ["stop c", "stop a", "start x", "start y"]
    assert tree.children() == ["x", "b", "y"]


def test_a_changed_policy_restarts_nothing_and_holds_from_then_on(supd):
    tree = supd(A, B)
    assert reload(tree, supervisor("root", strategy="one_for_all"), A, actor("b", restart="temporary")) == []
    tree.crash("a")
    tree.expect("stop b", "start a")
    tree.wait_state("a")
    assert tree.node("b")["pid"] is None


def test_a_changed_count_of_instances_touches_only_the_difference(supd):
    root = supervisor("root", "p")
    tree = supd(root, pool("p", "a", 2), A)
    assert reload(tree, root, pool("p", "a", 3), A) == ["start a@3"]
    assert sorted(reload(tree, root, pool("p", "a", 1), A)) == ["stop a@2", "stop a@3"]


def test_a_worker_moves_to_another_supervisor_while_it_runs(supd):
    tree = supd(A, B, C)
    moved = supervisor("root", "a", "pair"), supervisor("pair", "b", "c", strategy="one_for_all")
    assert reload(tree, *moved, A, B, C) == []
    tree.crash("c")
    tree.expect("stop b", "start b", "start c")


def test_a_broken_file_changes_nothing_and_its_errors_reach_the_caller(supd):
    tree = supd(A, B)
    before = tree.pids()
    tree.write(actor("a", "edited"), actor("b", restrat="transient"))
    error = tree.ctl("reload", status=1).stderr
    assert "supd.toml:" in error and "restrat" in error
    tree.file.write_text("")
    assert "empty" in tree.ctl("reload", status=1).stderr
    tree.file.unlink()
    assert "supd.toml" in tree.ctl("reload", status=1).stderr
    tree.write("[worker.hup_typo]")
    tree.send(signal.SIGHUP)
    tree.wait_log("hup_typo")
    assert tree.pids() == before


def test_a_dry_run_lists_the_changes_and_makes_none(supd):
    tree = supd(A, B, actor("same"))
    before = tree.pids()
    tree.write(actor("a", "edited"), C, actor("same"))
    changes = json.loads(tree.ctl("reload", "--dry-run", "--json").stdout)["changes"]
    assert {change["name"] for change in changes} - {"root"} == {"a", "b", "c"}
    assert tree.pids() == before


def test_a_new_worker_that_fails_is_reported_and_takes_nothing_down(supd):
    tree = supd(A)
    before = tree.pid("a")
    tree.write(A, worker("new", ["./not-deployed"]))
    assert "not-deployed" in tree.ctl("reload", status=1).stderr
    assert tree.pid("a") == before


def test_children_added_by_hand_stops_by_hand_and_held_sockets_survive(supd):
    listen = [f"tcp:127.0.0.1:{free_port()}"]
    tree = supd(A, worker("web", "server", listen=listen))
    tree.ctl("stop", "a")
    tree.ctl("add", "root", "extra", "--ready", "fd:3", "--", "actor")
    before, held = tree.pids(), os.readlink(f"/proc/{tree.pid('web')}/fd/3")
    reload(tree, actor("a", "edited"), worker("web", "server edited", listen=listen))
    assert tree.state("a") == "stopped" and tree.pid("extra") == before["extra"]
    assert tree.pid("web") != before["web"] and os.readlink(f"/proc/{tree.pid('web')}/fd/3") == held


def test_a_socket_that_the_file_no_longer_names_is_closed(supd, folder):
    tree = supd(worker("web", "server", listen=["unix:old.sock"]))
    reload(tree, worker("web", "server", listen=["unix:new.sock"]))
    assert [path.name for path in folder.glob("*.sock")] == ["new.sock"]


def test_a_file_dropped_into_an_included_folder_is_picked_up(supd, folder):
    tree = supd('include = ["conf.d/*.toml"]', A)
    (folder / "conf.d").mkdir()
    (folder / "conf.d/b.toml").write_text(B)
    tree.ctl("reload")
    assert tree.take_notes() == ["start b"]
