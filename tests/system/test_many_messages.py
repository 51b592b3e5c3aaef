"""DOWN messages that come faster than a worker takes them, and links between large pools."""

import json

import pytest
from harness import actor, eventually, flatten, pool, supervisor, worker

# Their messages fill a pipe of 64 KiB twice over.
JOB = "j" * 100
JOBS = 600

READS_LATER = 'while test -e hold; do sleep 0.01; done; exec cat "/dev/fd/$SUPD_EVENTS_FD" >messages'


def watched_pool(supd, watcher, instances=JOBS):
    parts = supervisor("root", "watcher", "jobs"), pool("jobs", JOB, instances), worker(JOB, ["sleep", "inf"])
    return supd(*parts, watcher)


def lines_of(file):
    return file.read_text().split("\n")[:-1] if file.exists() else []


@pytest.mark.parametrize("meanwhile", ["nothing", "upgrade", "crash"])
def test_a_watcher_that_reads_late_gets_every_message_once(supd, folder, meanwhile):
    (folder / "hold").touch()
    tree = watched_pool(supd, worker("watcher", READS_LATER, monitors=[JOB]))
    tree.call("scale", pool="jobs", count=0)
    if meanwhile == "upgrade":
        tree.ctl("upgrade")
    if meanwhile == "crash":
        tree.crash_daemon()
    (folder / "hold").unlink()
    eventually(lambda: len(lines_of(folder / "messages")) >= JOBS)
    messages = list(map(json.loads, lines_of(folder / "messages")))
    assert sorted(each["name"] for each in messages) == sorted(f"{JOB}@{n + 1}" for n in range(JOBS))
    assert not any("missed" in each for each in messages)


@pytest.mark.slow
def test_past_the_bound_a_watcher_is_told_how_many_it_missed(supd, folder):
    (folder / "hold").touch()
    # An empty pool has no process, so it stops and starts quickly.
    groups = pool("groups", "group", 1000), pool("group", "unused"), worker("unused", "true")
    watcher = worker("watcher", READS_LATER, monitors=["group"])
    tree = supd(supervisor("root", "watcher", "groups"), watcher, *groups)
    for _ in range(22):
        tree.call("restart", names=["groups"])
    assert tree.stderr().count("watcher has 20000 messages waiting") == 1
    (folder / "hold").unlink()

    def read_and_missed():
        messages = list(map(json.loads, lines_of(folder / "messages")))
        return len(messages), sum(each.get("missed", 0) for each in messages)

    eventually(lambda: sum(read_and_missed()) == 22_000)
    assert 20_000 < read_and_missed()[0] < 22_000


def test_on_down_runs_for_every_message(supd, folder):
    on_down = {"command": 'echo "$SUPD_EVENT_NAME $SUPD_EVENT_MISSED" >>messages'}
    tree = watched_pool(supd, actor("watcher", "--deaf", monitors=[JOB], on_down=on_down), 100)
    tree.call("scale", pool="jobs", count=0)
    eventually(lambda: len(lines_of(folder / "messages")) >= 100)
    assert sorted(lines_of(folder / "messages")) == sorted(f"{JOB}@{n + 1} 0" for n in range(100))


def linked_pools(supd, instances):
    pools = supervisor("root", "left", "right"), pool("left", "a", instances), pool("right", "b", instances)
    tree = supd(
        *pools, worker("a", ["sleep", "inf"], links=["b"], monitors=["b"]), worker("b", ["sleep", "inf"])
    )
    return tree, {node["name"]: node for node in flatten(tree.node())}


def test_status_lists_every_link_between_small_pools(supd):
    _, nodes = linked_pools(supd, 32)
    assert sorted(nodes["a@1"]["links"]) == sorted(f"b@{n + 1}" for n in range(32))
    assert nodes["a@1"]["monitors"] == nodes["a@1"]["links"]
    assert not any("links_abridged" in node for node in nodes.values())


def test_status_names_the_pool_for_the_links_between_large_pools(supd):
    tree, nodes = linked_pools(supd, 33)
    assert nodes["a@1"]["links"] == nodes["a@1"]["monitors"] == ["right"] and nodes["a@1"]["links_abridged"]
    assert nodes["b@33"]["links"] == ["left"]
    assert len(tree.node("a@1")["links"]) == 33
