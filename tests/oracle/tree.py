"""A supervision tree, and the tree file that describes it."""

import json
from dataclasses import dataclass

SHORT = 150  # ms: a shutdown timeout that is meant to expire
LONG = 60_000  # ms: one that is not
PERIOD = 3600  # s: no restart is ever forgotten
LINGER = 5  # ms that an actor takes to become ready, and to clean up
UNNAMED = "*"  # the ID shown for the instances a pool starts by itself
OWNED = "o"  # begins the ID of an instance that has an owner


@dataclass
class Child:
    name: str
    restart: str = "permanent"
    shutdown: object = None  # None (the default), ms, "brutal_kill" or "infinity"
    significant: bool = False


@dataclass
class Worker(Child):
    cleanup: object = LINGER  # ms from the stop signal to the exit; None ignores the signal
    stop_status: str = "0"  # how it then ends: "0", "1" or "signal"
    failing_starts: tuple = ()  # which starts fail, counted from 1
    takes_down: object = None  # a worker that crashes when this one is first asked to stop
    trap_exit: bool = False


@dataclass
class Supervisor(Child):
    children: tuple = ()
    strategy: str = "one_for_one"
    intensity: int = 5
    auto_shutdown: str = "never"
    instances: int = 0
    spares: tuple = ()  # workers that are not in the file, for `add`, in the order that they are added


def is_pool(node):
    return isinstance(node, Supervisor) and node.strategy == "simple_one_for_one"


def walk(node, parent=None):
    """Yields (node, parent) in start order."""
    yield node, parent
    for child in (*getattr(node, "children", ()), *getattr(node, "spares", ())):
        yield from walk(child, node)


def find(root, name):
    """Returns (node, parent); WORKER@ID finds WORKER."""
    return next(pair for pair in walk(root) if pair[0].name == name.partition("@")[0])


def is_spare(node, parent):
    return parent is not None and node in parent.spares


def is_instance(root, name):
    """True for a child of a pool, but not for what is below that child."""
    return is_pool(find(root, name)[1])


def is_owned(name):
    return name.partition("@")[2].startswith(OWNED)


def subtree_pool(root, name):
    """The pool of supervisors that has this name in its template, if there is one."""
    for pool, _ in walk(root):
        if is_pool(pool) and isinstance(template := pool.children[0], Supervisor):
            if any(node.name == name.partition("@")[0] for node, _ in walk(template)):
                return pool
    return None


def branch_of(root, name):
    """The name of the child of root that this is, or is below."""
    node, parent = find(root, name)
    return node.name if parent in (root, None) else branch_of(root, parent.name)


def child_keys(node):
    keys = {}
    if node.restart != "permanent":
        keys["restart"] = node.restart
    if node.shutdown is not None:
        keys["shutdown"] = f"{node.shutdown}ms" if isinstance(node.shutdown, int) else node.shutdown
    if node.significant:
        keys["significant"] = True
    return keys


def behaviours(worker):
    if worker.failing_starts:
        yield "these starts fail: " + ", ".join(map(str, worker.failing_starts))
    if worker.cleanup is None:
        yield "ignores the stop signal"
    elif worker.cleanup != LINGER:
        yield f"needs {worker.cleanup}ms to clean up"
    if worker.stop_status != "0":
        yield "when stopped, " + ("exits 1" if worker.stop_status == "1" else "dies of the signal")
    if worker.takes_down:
        yield f"{worker.takes_down} crashes when this is first asked to stop"


def to_toml(root, actor=("actor", "SOCKET")):
    tables = []
    for node, parent in walk(root):
        if isinstance(node, Worker):
            command = [*actor, node.name, *(["${instance:id}"] if subtree_pool(root, node.name) else [])]
            lines = [
                f"[worker.{node.name}]",
                *(f"# {behaviour}" for behaviour in behaviours(node)),
                f"command = {json.dumps(command)}",
                "ready = { fd = 3 }",
            ]
            keys = {"trap_exit": True} if node.trap_exit else {}
        else:
            lines = [f"[supervisor.{node.name}]"]
            lines.append('backoff = { min = "1ms", max = "2ms" }')
            keys = {
                "children": [child.name for child in node.children],
                "strategy": node.strategy,
                "intensity": node.intensity,
                "period": f"{PERIOD}s",
            }
            if node.auto_shutdown != "never":
                keys["auto_shutdown"] = node.auto_shutdown
            if node.instances:
                keys["instances"] = node.instances
        lines += [f"{key} = {json.dumps(value)}" for key, value in {**keys, **child_keys(node)}.items()]
        if is_spare(node, parent):
            lines = [f"# for adding to {parent.name}:", *(f"# {line}" for line in lines)]
        tables.append("\n".join(lines) + "\n")
    return "\n".join(tables)
