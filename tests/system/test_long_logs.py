"""A long answer to `logs` is made only as fast as its client reads it."""

import contextlib

import pytest
from harness import eventually, pool, proc_status, supervisor, worker

LINES = 5000  # they fit in one worker's buffer
EVERYTHING = 10_000_000


def chatty_tree(supd, instances):
    null = {"file": "/dev/null"}
    return supd(
        supervisor("root", "pool", "late"),
        pool("pool", "w", instances),
        worker("w", f"seq {LINES}; echo >&3; exec sleep inf", ready={"fd": 3}, output=null),
        worker("late", "seq 3", ready="exit", autostart=False, output=null),
    )


def begin_logs(tree, client, **fields):
    """Returns the first item, once every line has been read from the pipes."""
    for name in tree.children("pool"):
        eventually(lambda: tree.ctl("logs", name, "-n", 1).stdout.endswith(f" {LINES}\n"))
    client.send("logs", lines=EVERYTHING, **fields)
    return client.read()


def rest_of(client):
    """The numbers of items and of missed items before the reply."""
    items = missed = 0
    while "ok" not in (line := client.read()):
        items += "item" in line
        missed += line.get("missed", 0)
    return items, missed


def peak_megabytes(tree):
    return int(proc_status(tree.own_pid)["VmHWM"][0]) / 1024


@pytest.mark.unsanitized
def test_clients_that_do_not_read_cost_little_memory(supd):
    tree = chatty_tree(supd, 20)
    before = peak_megabytes(tree)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(tree.client()) for _ in range(10)]
        for client in clients:
            begin_logs(tree, client)
        assert peak_megabytes(tree) - before < 8  # each whole answer is 8 MB
        assert rest_of(clients[0]) == (20 * LINES - 1, 0)
        assert clients[0].call("ping")["ok"]


def test_follow_continues_a_long_history_with_no_gap_or_repeat(supd):
    tree = chatty_tree(supd, 8)
    with tree.client() as client:
        lines = [begin_logs(tree, client, follow=True)]
        names = tree.children("pool")
        tree.ctl("restart", names[-1])  # it overwrites a buffer that the client has not reached
        eventually(lambda: tree.ctl("logs", names[-1], "-n", 1).stdout.endswith(f" {LINES}\n"))
        tree.ctl("start", "late")
        lines += [client.read() for _ in range(9 * LINES + 3 - 1)]
        assert tree.terminate() == 0
        assert rest_of(client) == (0, 0)
    for name, runs in {**dict.fromkeys(names, 1), names[-1]: 2}.items():
        numbers = [int(line["item"]["message"]) for line in lines if line["item"]["name"] == name]
        assert numbers == list(range(1, LINES + 1)) * runs


def test_an_upgrade_tells_a_slow_client_how_much_of_the_history_it_misses(supd):
    tree = chatty_tree(supd, 8)
    with tree.client() as client:
        begin_logs(tree, client)
        tree.ctl("upgrade")
        items, missed = rest_of(client)
    assert missed > 0 and 1 + items + missed == 8 * LINES
