"""What must hold whenever the faults pause."""

import collections
import contextlib
import json
import os
import signal
from pathlib import Path

from stage import Broken, encode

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


def nodes(stage):
    """With those of the supervisor process, while it answers."""
    found = list(flatten(stage.call("status")["result"]))
    for address in [node["socket"] for node in found if "socket" in node]:
        with contextlib.suppress(ConnectionError, ValueError), stage.connect(address) as inner:
            inner.sendall(encode("status"))
            with inner.makefile() as lines:
                found += flatten(json.loads(lines.readline())["result"])
    return found


def misfits(stage):
    """Zombies, processes that belong to no running worker, and workers that have no process."""
    mains = {node["pid"]: node["name"] for node in nodes(stage) if node["pid"]}
    found = processes()
    known = {os.getpid(), stage.supd.pid, stage.reader.pid, *mains}
    titles = {f"of-{pid}" for pid in mains}
    return [f"{name} has no process" for pid, name in mains.items() if pid not in found] + [
        f"{pid} {process}"
        for pid, process in found.items()
        if process.state == "Z" or (pid not in known and process.name not in titles)
    ]


def check_processes(stage):
    """A probe or a restart may be under way, so only what lasts is a misfit."""
    stage.wait_for(lambda: not misfits(stage), lambda: f"the end of {misfits(stage)}")


def restore_tree(stage):
    """Brings it back to how it began, so that one measurement can be held against another."""
    stage.write_tree(0)
    for name in list(stage.victims):
        stage.strike(name, signal.SIGCONT)
    added = [node["name"] for node in nodes(stage) if node.get("added_by_hand") and "@" not in node["name"]]
    for name in added:
        stage.call("remove", name=name)
    stage.call("reload")

    def is_whole():
        stage.call("restart", names=["root"])
        return all(node["state"] in ("running", "done") for node in nodes(stage))

    stage.wait_for(is_whole, lambda: f"the whole tree to run; it is {nodes(stage)}")


def descriptors(pid):
    """Without its few epoll sets, each of which is made when it is first needed."""
    targets = []
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(fd))
    sets = targets.count("anon_inode:[eventpoll]")
    if sets > 8:
        raise Broken(f"supd holds {sets} epoll sets")
    return len(targets) - sets


def measure(stage):
    """The least of several looks, since a health check has a pipe while it runs."""
    stage.hang_up_idle()
    looks = []
    for _ in range(10):
        stage.call("ping")
        stage.listen(0.01)
        status = Path(f"/proc/{stage.supd.pid}/status").read_text()
        looks.append((descriptors(stage.supd.pid), int(status.partition("RssAnon:")[2].split()[0])))
    return Usage(*map(min, zip(*looks)))


def check_ending(stage):
    stage.supd.terminate()
    stage.wait_for(lambda: stage.supd.poll() is not None, "supd to exit")
    if stage.supd.returncode != 0:
        raise Broken(f"supd exited with status {stage.supd.returncode}")
    left = {pid: each for pid, each in processes().items() if pid not in (os.getpid(), stage.reader.pid)}
    if left or os.listdir("state"):
        raise Broken(f"supd left {left or os.listdir('state')}")
    stage.check_log()
