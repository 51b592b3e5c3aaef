"""What must hold whenever the faults pause."""

import collections
import contextlib
import json
import os
import signal
from pathlib import Path

from harness import CheckFailed, encode

Process = collections.namedtuple("Process", "name state parent")
Usage = collections.namedtuple("Usage", "descriptors memory_kib")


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


def nodes(harness):
    """With those of the supervisor process, while it answers."""
    found = list(flatten(harness.call("status")["result"]))
    for address in [node["socket"] for node in found if "socket" in node]:
        with contextlib.suppress(ConnectionError, ValueError), harness.connect(address) as inner:
            inner.sendall(encode("status"))
            with inner.makefile() as lines:
                found += flatten(json.loads(lines.readline())["result"])
    return found


def process_problems(harness):
    """Zombies, processes that belong to no running worker, and workers that have no process."""
    mains = {node["pid"]: node["name"] for node in nodes(harness) if node["pid"]}
    found = processes()
    known = {os.getpid(), harness.supd.pid, harness.reader.pid, *mains}
    titles = {f"of-{pid}" for pid in mains}
    return [f"{name} has no process" for pid, name in mains.items() if pid not in found] + [
        f"{pid} {process}"
        for pid, process in found.items()
        if process.state == "Z" or (pid not in known and process.name not in titles)
    ]


def check_processes(harness):
    """A probe or a restart may be under way, so only a problem that lasts counts."""
    harness.wait_for(lambda: not process_problems(harness), lambda: f"the end of {process_problems(harness)}")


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


def descriptors(pid):
    """Without its few epoll sets, each of which is made when it is first needed."""
    targets = []
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(fd))
    sets = targets.count("anon_inode:[eventpoll]")
    if sets > 8:
        raise CheckFailed(f"supd holds {sets} epoll sets")
    return len(targets) - sets


def measure(harness):
    """The least of several samples, since a health check has a pipe while it runs."""
    harness.close_idle_clients()
    samples = []
    for _ in range(10):
        harness.call("ping")
        harness.poll(0.01)
        status = Path(f"/proc/{harness.supd.pid}/status").read_text()
        samples.append((descriptors(harness.supd.pid), int(status.partition("RssAnon:")[2].split()[0])))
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
