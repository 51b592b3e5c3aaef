"""Random scenarios. The same seed and features always give the same one."""

import itertools
import random

from tree import (
    LINGER,
    LONG,
    OWNED,
    SHORT,
    UNNAMED,
    Supervisor,
    Worker,
    branch_of,
    find,
    is_instance,
    is_pool,
    is_spare,
    subtree_pool,
    walk,
)

MAX_DEPTH = 3  # levels of supervisors, root included


def is_killed_when_stopped(worker):
    return worker.shutdown in (SHORT, "brutal_kill")


class Generated:
    def __init__(self, seed, features):
        self.name = f"seed {seed} ({features})"
        self.rng = random.Random(f"{features}/{seed}")
        self.extras = features != "core"
        self.owning = features == "owners"
        self.extended = features == "extended" or self.owning
        self.numbers = itertools.count(1)
        self.root = self.supervisor("root", 1)
        if self.owning:
            self.prepare_for_owners()
        self.linking = features == "extended" and not is_pool(self.root) and self.chance(0.4)
        if self.linking:
            self.isolate_branches()
        self.unused_spares = [node.name for node, parent in walk(self.root) if is_spare(node, parent)]
        self.steps_left = self.rng.randint(6, 16) + 6 * self.extended
        self.last_target = None

    def chance(self, probability):
        return self.rng.random() < probability

    def weighted(self, weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def isolate_branches(self):
        """A link sets off several branches at once. If they met in root, OTP's outcome would be a race."""
        self.root.strategy, self.root.intensity, self.root.auto_shutdown = "one_for_one", 1000, "never"
        for child in (*self.root.children, *self.root.spares):
            child.significant = False

    def prepare_for_owners(self):
        """Adds a pool for jobs, and takes from each pool of workers what would make OTP's outcome a race."""
        if not is_pool(self.root):
            job = self.worker()
            job.restart = self.weighted({"temporary": 3, "transient": 1, "permanent": 1})
            jobs = Supervisor(f"s{next(self.numbers)}", children=[job], strategy="simple_one_for_one")
            self.root.children.insert(self.rng.randint(0, len(self.root.children)), jobs)
        for node, parent in walk(self.root):
            if not isinstance(node, Worker) or is_spare(node, parent):
                continue
            node.trap_exit = self.chance(0.5)
            if is_pool(parent):
                # To OTP's pool, an instance that ends with its owner has exited by itself.
                parent.intensity, parent.auto_shutdown, node.significant = 1000, "never", False
                if is_killed_when_stopped(node):
                    node.shutdown, node.cleanup = None, LINGER

    def supervisor(self, name, depth, in_template=False):
        node = Supervisor(name)
        pool_weight = (1 if depth == 1 else 4) if self.extras and not in_template else 0
        node.strategy = self.weighted(
            {"one_for_one": 4, "one_for_all": 4, "rest_for_one": 4, "simple_one_for_one": pool_weight}
        )
        node.intensity = self.rng.randint(1, 8) if depth == 1 else self.rng.randint(0, 3)
        if self.extras and self.chance(0.15 if depth == 1 else 0.4):
            node.auto_shutdown = self.rng.choice(["any_significant", "all_significant"])
        if is_pool(node):
            node.instances = self.rng.choice([0, 0, 2, 3])
            node.children = [self.template(node, depth)]
        else:
            count = self.rng.randint(2, 4) if depth == 1 else self.rng.randint(1, 3)
            node.children = [self.child(depth, in_template) for _ in range(count)]
            if self.extended and not in_template:
                node.spares = [self.spare() for _ in range(self.rng.randint(0, 2))]
        for child in (*node.children, *node.spares):
            closing = node.auto_shutdown != "never"
            child.restart = self.weighted({"permanent": 2 if closing else 5, "transient": 3, "temporary": 2})
            child.significant = closing and child.restart != "permanent" and self.chance(0.75)
        return node

    def template(self, pool, depth):
        if not self.extended or depth == MAX_DEPTH or self.chance(0.25):
            return self.worker()
        node = self.supervisor(f"s{next(self.numbers)}", depth + 1, in_template=True)
        for below, _ in walk(node):
            if pool.instances and isinstance(below, Worker):
                below.failing_starts = ()  # instances start side by side, so none is "the second"
        return node

    def spare(self):
        node = self.worker()
        if self.chance(0.15):
            node.failing_starts = (1,)
        return node

    def child(self, depth, in_template):
        if depth == MAX_DEPTH or not self.chance(0.45 if depth == 1 else 0.3):
            return self.worker()
        node = self.supervisor(f"s{next(self.numbers)}", depth + 1, in_template)
        node.shutdown = self.rng.choice([None, None, "infinity", LONG])
        return node

    def worker(self):
        node = Worker(f"w{next(self.numbers)}")
        node.shutdown = self.weighted({None: 8, LONG: 3, "infinity": 3, "brutal_kill": 3, SHORT: 1.5})
        if node.shutdown == SHORT:
            node.cleanup = None
        elif node.shutdown != "brutal_kill":
            node.stop_status = self.weighted({"0": 4, "1": 1, "signal": 1})
        if self.chance(0.3):
            first = self.weighted({1: 1, 2: 24, 3: 10, 4: 4})
            node.failing_starts = tuple(range(first, first + self.weighted({1: 6, 2: 3, 6: 1})))
        return node

    def next_step(self, last):
        """Chooses a step from what runs in OTP after the last one."""
        self.steps_left -= 1
        if self.steps_left < 0:
            return (self.weighted({"shutdown": 2, "sigterm": 1, "sigint": 1}),)
        running = [name for name in last.running if name != "root"]
        workers = [name for name in running if isinstance(find(self.root, name)[0], Worker)]
        static = [
            node.name
            for node, parent in walk(self.root)
            if parent
            and not (is_pool(parent) or is_spare(node, parent) or subtree_pool(self.root, node.name))
        ]
        pools = [node.name for node, _ in walk(self.root) if is_pool(node)]
        kept = [
            name
            for name in running + last.stopped
            if not is_instance(self.root, name) and find(self.root, name)[0].restart != "temporary"
        ]
        if self.last_target in workers and self.chance(0.35):
            workers = [self.last_target]  # repeated crashes are what exhausts an intensity
        menu = [
            ("crash", workers, 30),
            ("kill", workers, 6),
            ("exit", workers, 18),
            ("stop", running, 12),
            ("start", last.stopped, 12),
            ("restart", kept, 4),
            ("stop", static, 3),
            ("start", static, 4),
            ("spawn", [name for name in pools if name in last.running], 30),
            ("spawn", pools, 2),
        ]
        if self.extended:
            menu += self.extended_menu(last)
        if self.owning:
            menu.append(("spawn_link", self.pools_and_owners(last), 70))
        menu = [entry for entry in menu if entry[1]]
        verb, names, _ = self.rng.choices(menu, [entry[2] for entry in menu])[0]
        name = self.rng.choice(names)
        if verb == "spawn":
            return (verb, name, f"i{next(self.numbers)}")
        if verb == "spawn_link":
            pool, self.last_target = name
            return ("spawn", pool, f"{OWNED}{next(self.numbers)}", self.last_target)
        if verb in ("link", "unlink"):
            self.last_target = name[0]
            return (verb, *name)
        if verb == "add":
            self.unused_spares.remove(name)
        if verb in ("crash", "kill", "exit"):
            self.last_target = name
        return (verb, name)

    def extended_menu(self, last):
        next_spares = {}
        for name in self.unused_spares:
            next_spares.setdefault(find(self.root, name)[1].name, name)
        addable = [name for parent, name in next_spares.items() if parent in last.running]
        added = [name for name in last.running + last.stopped if is_spare(*find(self.root, name))]
        linkable = self.linkable_pairs(last) if self.linking else []
        return [("add", addable, 20), ("remove", added, 8), ("link", linkable, 50), ("unlink", last.links, 4)]

    def pools_and_owners(self, last):
        """OTP's pool would restart an instance while its crash is still taking the owner down."""
        nodes = {name: find(self.root, name)[0] for name in last.running if not name.endswith(UNNAMED)}
        jobs = {name: node.children[0] for name, node in nodes.items() if is_pool(node)}
        return [
            (pool, name)
            for (pool, job), (name, owner) in itertools.product(jobs.items(), nodes.items())
            if isinstance(job, Worker)
            and isinstance(owner, Worker)
            and (owner.trap_exit or job.restart == "temporary" and not is_killed_when_stopped(owner))
        ]

    def linkable_pairs(self, last):
        """Pairs whose link would leave at most one worker of each branch in any cascade."""

        def cascade(*names):
            more = {other for name, other in last.links if name in names} - set(names)
            return cascade(*names, *more) if more else names

        def hits_no_branch_twice(names):
            return len({branch_of(self.root, name) for name in names}) == len(names)

        # A kill by the supervisor would fire an Erlang link, and w@* names no one worker.
        nodes = {name: find(self.root, name)[0] for name in last.running if not name.endswith(UNNAMED)}
        workers = [
            name
            for name, node in nodes.items()
            if isinstance(node, Worker) and not is_killed_when_stopped(node)
        ]
        pairs = itertools.permutations(workers, 2)
        return [pair for pair in pairs if pair not in last.links and hits_no_branch_twice(cascade(*pair))]
