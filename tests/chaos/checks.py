"""What must hold whenever the faults pause."""

import collections
import contextlib
import json
import os
import re
import signal
import time
from pathlib import Path

from daemons import read_proc
from harness import BYSTANDER, CheckFailed, encode

Process = collections.namedtuple("Process", "name state parent")
Usage = collections.namedtuple("Usage", "descriptors memory_kib")

LONGEST_HEALTH_CHECK_S = 5  # its timeout in tree.toml


def processes():
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
            state, parent, *_ = rest.split()
            found[int(pid)] = Process(name, state, int(parent))
    return found


def flatten(node):
    yield node
    for child in node.get("children", ()):
        yield from flatten(child)


def ask_supervisor_processes(harness, outer_nodes, command):
    """The results from those that answer."""
    for address in [node["socket"] for node in outer_nodes if "socket" in node]:
        with contextlib.suppress(ConnectionError, ValueError), harness.connect(address) as inner:
            inner.sendall(encode(command))
            with inner.makefile() as lines:
                yield json.loads(lines.readline())["result"]


def nodes(harness):
    outer = list(flatten(harness.call("status")["result"]))
    return outer + [
        node for root in ask_supervisor_processes(harness, outer, "status") for node in flatten(root)
    ]


def process_problems(harness):
    """Zombies, processes that belong to no running worker, and workers that have no process."""
    tree = nodes(harness)
    mains = {node["pid"]: node["name"] for node in tree if node["pid"]}
    pings = [harness.call("ping")["result"], *ask_supervisor_processes(harness, tree, "ping")]
    found = processes()
    known = {
        os.getpid(),
        harness.supd.pid,
        harness.reader.pid,
        *mains,
        *(ping["daemon_pid"] for ping in pings),
    }
    titles = {f"of-{pid}" for pid in mains}
    return [f"{name} has no process" for pid, name in mains.items() if pid not in found] + [
        f"{pid} {process}"
        for pid, process in found.items()
        if process.state == "Z" or (pid not in known and process.name not in titles)
    ]


def check_processes(harness):
    """A probe or a restart may be under way, so only a problem that lasts counts."""
    harness.wait_for(lambda: not process_problems(harness), lambda: f"the end of {process_problems(harness)}")


def bystander_pid(harness):
    return harness.call("status", name=BYSTANDER)["result"]["pid"]


def check_recoveries(harness):
    """Returns their number. Each kill is one, and nothing else is."""
    recoveries, kills = harness.call("ping")["result"]["recoveries"], harness.kills
    most = kills.total - kills.unneeded
    if not most - kills.during_upgrades <= recoveries <= most:
        raise CheckFailed(
            f"supd counts {recoveries} recoveries after {most} kills of its daemon,"
            f" {kills.during_upgrades} of them during an upgrade"
        )
    # The count is known now, so the next round's must follow from it exactly.
    kills.unneeded, kills.during_upgrades = kills.total - recoveries, 0
    return recoveries


def restore_tree(harness):
    """Brings it back to how it began, so that one measurement can be held against another."""
    harness.write_tree(0)
    for name in list(harness.pidfds):
        harness.signal_worker(name, signal.SIGCONT)
    added = [node["name"] for node in nodes(harness) if node.get("added_by_hand") and "@" not in node["name"]]
    for name in added:
        harness.call("remove", name=name)
    harness.call("reload")

    def all_running():
        harness.call("restart", names=["root"])
        return all(node["state"] in ("running", "done") for node in nodes(harness))

    harness.wait_for(all_running, lambda: f"the whole tree to run; it is {nodes(harness)}")


def usage_now(keeper, daemon):
    """The two share their descriptors. Those that are made when first needed have a bound of their own."""
    targets, journal_bytes = [], 0
    for fd in Path(f"/proc/{keeper}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(fd))
            journal_bytes += fd.stat().st_blocks * 512 if targets[-1].startswith("/memfd:supd-") else 0
    sets, watches = targets.count("anon_inode:[eventpoll]"), targets.count("anon_inode:inotify")
    if sets > 8 or watches > 2:
        raise CheckFailed(f"supd holds {sets} epoll sets and {watches} inotify descriptors")
    statuses = read_proc(keeper, "status") + read_proc(daemon, "status")
    resident_kib = sum(map(int, re.findall(rb"Rss(?:Anon|Shmem):\s*(\d+)", statuses)))
    return Usage(len(targets) - sets - watches, resident_kib + journal_bytes // 1024)


def measure(harness, expected_descriptors):
    """The least of several samples, since a health check has a pipe while it runs, and may be held up."""
    harness.close_idle_clients()
    samples, deadline = [], time.monotonic() + LONGEST_HEALTH_CHECK_S
    while len(samples) < 10 or (
        min(each.descriptors for each in samples) > expected_descriptors and time.monotonic() < deadline
    ):
        daemon = harness.call("ping")["result"]["daemon_pid"]
        harness.poll(0.01)
        samples.append(usage_now(harness.supd.pid, daemon))
    return Usage(*map(min, zip(*samples)))


def check_shutdown(harness):
    harness.supd.terminate()
    harness.wait_for(lambda: harness.supd.poll() is not None, "supd to exit")
    if harness.supd.returncode != 0:
        raise CheckFailed(f"supd exited with status {harness.supd.returncode}")
    left = {pid: each for pid, each in processes().items() if pid not in (os.getpid(), harness.reader.pid)}
    if left or os.listdir("state"):
        raise CheckFailed(f"supd left {left or os.listdir('state')}")
    harness.check_log()
