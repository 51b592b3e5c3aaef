"""Ten thousand short jobs leave nothing behind in supd."""

import os
from pathlib import Path

import pytest
from harness import daemon, descriptors, eventually, pool, proc_status, worker

pytestmark = [pytest.mark.unsanitized, pytest.mark.slow]

AT_ONCE = 20
# That is 50 bytes for each job. With no leak, fragments of the heap add about 200 KiB.
MOST_GROWTH_KIB = 512

OWN_LOG = {"file": "logs/" + "x" * 200 + "${instance:id}"}
TREE = (
    worker("watcher", ["sleep", "inf"], watch=["logs/*"]),
    pool("printers", "printer"),
    worker("printer", ["exit_with", "0"], restart="temporary"),
    pool("failers", "failer"),
    worker("failer", ["exit_with", "1"], restart="transient", output=OWN_LOG),
    pool("others", "other"),
    worker("other", ["exit_with"], restart="temporary", ready="exit", scratch_state=True),
    pool("absent", "missing"),
    worker("missing", ["/nonexistent"]),
)

# Each request, and whether it succeeds. The ends differ, since each leaves the tree in another way.
JOBS = [
    *[({"pool": "printers", "env": ["WORD=" + "w" * 100], "follow": True}, True)] * 5,
    *[({"pool": "failers", "follow": True}, True)] * 2,
    ({"pool": "others", "args": ["0"]}, True),
    ({"pool": "others", "args": ["1"]}, False),
    ({"pool": "absent"}, False),
]


def run_jobs(client, count):
    for number in range(count + AT_ONCE):
        if number >= AT_ONCE:
            reply = client.reply()
            assert reply["ok"] == JOBS[reply["request_id"] % len(JOBS)][1], reply
        if number < count:
            client.send("spawn", request_id=number, **JOBS[number % len(JOBS)][0])


def heap_kib(tree):
    """After a reload supd gives back the memory that it has freed, such as that of the last checkpoint."""
    tree.call("reload")
    tree.call("ping")
    return sum(int(proc_status(pid)["RssAnon"][0]) for pid in (tree.own_pid, tree.daemon_pid))


def journal_kib(tree):
    fds = [fd for fd, path in descriptors(tree.own_pid).items() if "supd-journal" in path]
    return sum(Path(f"/proc/{tree.own_pid}/fd/{fd}").stat().st_size for fd in fds) // 1024


def count_directories(top):
    return sum(1 for _ in os.walk(top))


def test_ten_thousand_jobs_leave_memory_flat(supd, folder):
    (folder / "logs").mkdir()
    tree = supd(daemon(state_dir="state"), *TREE)
    with tree.client() as client:

        def least_over(count):
            samples = []
            for _ in range(10):
                run_jobs(client, count // 10)
                samples.append(heap_kib(tree))
            return min(samples)

        watcher, open_at_start = tree.pid("watcher"), len(descriptors(tree.own_pid))
        run_jobs(client, 1000)  # which fill the history, and the pools' lists of finished instances
        heap = least_over(500)
        # The journal is shortened only in a pause, which the thread for log files also takes to end.
        eventually(lambda: proc_status(tree.daemon_pid)["Threads"] == ["1"])
        journal = journal_kib(tree)
        run_jobs(client, 9500)
        later_heap = least_over(500)
    assert later_heap - heap < MOST_GROWTH_KIB
    eventually(lambda: journal_kib(tree) < 2 * journal)
    assert tree.pid("watcher") == watcher  # no job's log file has counted as a change
    eventually(lambda: len(descriptors(tree.own_pid)) <= open_at_start + 5)
    eventually(lambda: count_directories(folder / "state") < 300)


def test_jobs_use_the_same_few_cgroups(cgroup, supd, folder):
    (folder / "logs").mkdir()
    tree = supd(daemon(cgroup="required", state_dir="state"), *TREE, under=cgroup.enter)
    with tree.client() as client:
        run_jobs(client, 200)
    assert count_directories(cgroup.path) < 2 * AT_ONCE
