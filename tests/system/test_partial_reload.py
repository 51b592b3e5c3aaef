"""The requests `reload_children` and `drop` change only the children of root that they name."""

from harness import actor, supervisor

A, B, C = map(actor, "abc")


def changes(tree, command, **fields):
    return [(each["change"], each["name"]) for each in tree.call(command, **fields)["changes"]]


def refusal(tree, command, **fields):
    with tree.client() as client:
        client.send(command, **fields)
        return client.reply()["error"]


def test_only_the_named_child_is_taken_from_the_file(supd):
    tree = supd(A, B, C)
    tree.write(actor("a", "edited"), actor("b", "edited"), actor("d"))
    everything = [("removed", "c"), ("changed", "a"), ("changed", "b"), ("added", "d")]
    assert changes(tree, "reload_children", dry_run=True) == everything
    assert changes(tree, "reload_children", names=["b"]) == [("changed", "b")]
    assert tree.take_notes() == ["stop b", "start b"]
    assert tree.children() == ["a", "b", "c"]
    assert changes(tree, "reload_children") == [("removed", "c"), ("changed", "a"), ("added", "d")]
    assert tree.children() == ["a", "b", "d"]


def test_a_child_is_replaced_whole_and_forgets_a_stop_by_hand(supd):
    group = supervisor("group", "a", "b")
    tree = supd(group, A, B, C)
    tree.ctl("stop", "b")
    tree.take_notes()
    tree.write(group, A, actor("b", shutdown="7s"), C)
    assert changes(tree, "reload_children") == [("changed", "group")]
    assert tree.take_notes() == ["stop a", "start a", "start b"]


def test_a_dropped_child_stays_out_until_a_reload_even_with_a_broken_file(supd):
    tree = supd(A, B, C)
    tree.write("broken =")
    assert changes(tree, "drop", names=["b"]) == [("removed", "b")]
    tree.crash_daemon()
    tree.ctl("upgrade")
    assert tree.children() == ["a", "c"]
    tree.write(A, B, C)
    assert changes(tree, "reload_children", names=["b"]) == [("added", "b")]
    assert tree.take_notes() == ["stop b", "start b"]
    assert tree.children() == ["a", "b", "c"]


def test_a_worker_that_moves_needs_both_of_its_supervisors(supd):
    tree = supd(supervisor("x", "a", "b"), supervisor("y", "c"), A, B, C)
    tree.write(supervisor("x", "a"), supervisor("y", "b", "c"), A, B, C)
    assert "b would be in both x and y" in refusal(tree, "reload_children", names=["y"])["message"]
    assert tree.take_notes() == []
    tree.call("reload_children", names=["x", "y"])
    assert tree.children("y") == ["b", "c"]


def test_only_children_of_root_can_be_named(supd):
    tree = supd(supervisor("x", "a"), A)
    assert refusal(tree, "drop", names=["nobody"])["code"] == "no_such_name"
    assert 'root has no child named "a"' in refusal(tree, "drop", names=["a"])["message"]
