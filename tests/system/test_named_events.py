"""`events` for named children."""

import contextlib
import json

from harness import PATIENCE, actor, daemon, eventually, pool, supervisor, worker


@contextlib.contextmanager
def following(tree, *arguments):
    """Gives a function that waits for an event, and returns all so far, each as "EVENT NAME"."""
    path = tree.folder / "events"

    def events():
        return [
            f"{each['event']} {each['name']}" for each in map(json.loads, path.read_text().split("\n")[:-1])
        ]

    def until(last):
        eventually(lambda: last in events(), lambda: f"{last}; there are only {events()}")
        return events()

    with open(path, "w") as output, tree.ctl_later("events", "--json", *arguments, stdout=output) as process:
        try:
            yield until
        finally:
            process.kill()


def past(tree, *names, recent=1000):
    with tree.client() as client:
        client.send("events", names=names, recent=recent, request_id=1)
        client.send("cancel", target=1)
        items = []
        while "item" in (line := client.read()):
            items.append(f"{line['item']['event']} {line['item']['name']}")
    return items


def test_only_the_named_children_are_printed_and_counted(supd):
    tree = supd(actor("a"), actor("ab"), supervisor("group", "c"), actor("c"))
    tree.ctl("restart", "ab")
    assert past(tree, "a", recent=1) == ["ready a"]
    with following(tree, "a", "group", "-n", 1) as until:
        assert until("ready group") == ["ready group"]
        tree.ctl("restart", "ab")
        tree.ctl("stop", "c")
        tree.ctl("stop", "a")
        seen = until("ended a")
    assert "ended c" in seen and {each.split()[1] for each in seen} == {"a", "c", "group"}


def test_an_unknown_name_is_refused(supd):
    tree = supd(actor("web"))
    with tree.client() as client:
        assert client.call("events", names=["web", "wbe"])["error"]["code"] == "no_such_name"
    assert 'did you mean "web"' in tree.ctl("events", "wbe", status=1).stderr


def test_a_pool_has_the_events_of_instances_that_come_and_go(supd):
    parts = (
        daemon(history_file="history"),
        supervisor("top", "p"),
        pool("p", "t"),
        actor("t", after_exit="true"),
    )
    tree = supd(*parts)
    with following(tree, "top", "-n", 1) as until:
        until("ready top")
        name = tree.call("spawn", pool="p", id="x")["name"]
        tree.ctl("stop", name)
        assert {f"ready {name}", f"ended {name}"} < set(until(f"hook {name}"))
    assert tree.children("p") == []
    tree.ctl("upgrade")
    tree.crash_daemon()
    assert past(tree, "p", recent=2) == past(tree, name, recent=2) == [f"ended {name}", f"hook {name}"]
    assert tree.terminate() == 0
    assert f"ended {name}" in past(supd(*parts), "top")


def test_names_reach_into_a_supervisor_process(supd, folder):
    (folder / "sub.toml").write_text(actor("x") + actor("y"))
    tree = supd(supervisor("root", "sub", "z"), supervisor("sub", file="sub.toml"), worker("z", "sleep 600"))
    with following(tree, "sub/x", "z", "-n", 100) as until:
        until("ready sub/x")
        tree.ctl("restart", "sub/y")
        tree.ctl("stop", "sub/x")
        until("ended sub/x")
        assert {each.split()[1] for each in until("ready z")} == {"sub/x", "z"}
    with tree.ctl_later("events", "sub/x", "-n", 1, "--timeout", f"{PATIENCE:g}s") as follower:
        assert "in sub: x (pid" in follower.stdout.readline()
        follower.kill()
    assert "in sub: there is no child" in tree.ctl("events", "sub/nobody", status=1).stderr


def test_a_supervisor_process_is_followed_through_its_restart(supd, folder):
    (folder / "sub.toml").write_text(actor("x") + actor("y", start_at_boot=False))
    tree = supd(supervisor("sub", file="sub.toml"), actor("other"))
    with following(tree, "sub", "sub/x", "-n", 100) as until:
        until("ready sub")
        until("ready sub/x")  # which comes over a connection of its own
        tree.ctl("restart", "sub")
        tree.ctl("start", "sub/y")
        seen = until("ready sub/y")
    assert (seen.count("ready sub/x"), seen.count("ended sub/x"), seen.count("ready other")) == (2, 1, 0)
