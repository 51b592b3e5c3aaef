"""The events of one step, in the orders that OTP allows.

An order is a list of stages, which follow one another. A stage is a list of lanes, which run side by side.
A lane is one event, (kind, name), or else an order of its own.
"""

import itertools

from tree import UNNAMED, branch_of, is_instance, is_owned, subtree_pool

# They explain, and end a stage, but are not compared.
REMARKS = ("gave-up", "pool-starts", "link-fires", "owner-link")


class Difference(Exception):
    """supd did something other than OTP."""


def text(stage):
    lanes = [" ".join(lane) if isinstance(lane, tuple) else ", ".join(map(text, lane)) for lane in stage]
    return lanes[0] if len(lanes) == 1 else "{" + " | ".join(lanes) + "}"


def split(events, key):
    return [[event for event in events if key(event) == each] for each in sorted(set(map(key, events)))]


def stages_of(root, events):
    if any(kind == "link-fires" for kind, _ in events):
        branches = split(events, lambda event: branch_of(root, event[1]))
        return [[list(stages_in_a_branch(root, branch)) for branch in branches]]
    if any(kind == "owner-link" for kind, _ in events):
        lanes = split(events, lambda event: event[1] if is_owned(event[1]) else "")
        return [[list(stages_in_a_branch(root, lane)) for lane in lanes]]
    return list(stages_in_a_branch(root, events))


def stages_in_a_branch(root, events):
    """One event follows another, but in a pool.

    There, workers start as one stage, are asked to stop as a second, and end as a third; and each subtree
    has a lane.
    """

    def phase(event):
        kind, name = event
        if "@" not in name:
            return None
        if pool := subtree_pool(root, name):
            return ("subtrees", pool.name)
        if kind in ("start", "ready", "start-failed"):
            return ("up", name) if name.endswith(UNNAMED) else None
        return None if kind in REMARKS else ("down", name.partition("@")[0])

    for key, run in itertools.groupby(events, phase):
        run = list(run)
        if key is None:
            yield from ([event] for event in run)
        elif key[0] == "subtrees":
            instances = split(run, lambda event: event[1].partition("@")[2])
            yield [[[event] for event in instance] for instance in instances]
        else:
            yield from map(sorted, split(run, lambda event: event[0] != "asked-to-stop"))


def without_remarks(order):
    def kept(lane):
        return lane[0] not in REMARKS and lane if isinstance(lane, tuple) else without_remarks(lane)

    return [lanes for stage in order if (lanes := list(filter(None, map(kept, stage))))]


def next_events(order):
    """The events that may come next."""
    for lane in order[0] if order else ():
        yield from [lane] if isinstance(lane, tuple) else next_events(lane)


def remove_event(order, event):
    lane = next(
        lane for lane in order[0] if lane == event or isinstance(lane, list) and event in next_events(lane)
    )
    if lane != event:
        remove_event(lane, event)
    if lane in (event, []):
        order[0].remove(lane)
    if not order[0]:
        del order[0]


class Expectation:
    def __init__(self, root, events):
        self.root = root
        self.pending = without_remarks(stages_of(root, events))
        self.has_lanes = any(isinstance(lane, list) for stage in self.pending for lane in stage)
        self.follows_owners = any(kind == "owner-link" for kind, _ in events)
        self.seen = []

    def allows(self, event):
        return event in next_events(self.pending)

    def next(self):
        return " / ".join(map(" ".join, next_events(self.pending))) or "nothing more"

    def holds_back(self, label):
        """True for an instance that may not end yet, as others of its pool have not been asked to stop."""
        if ("asked-to-stop", label) not in self.seen or not is_instance(self.root, label):
            return False
        template = label.partition("@")[0]
        waiting = [name for kind, name in next_events(self.pending) if kind == "asked-to-stop"]
        if self.follows_owners:  # each owned instance is stopped at a time of its own
            waiting = [name for name in waiting if not (is_owned(name) or is_owned(label))]
        return any(name.partition("@")[0] == template for name in waiting)

    def see(self, event):
        self.seen.append(event)
        if not self.allows(event):
            raise Difference(f"expected {self.next()}; saw {' '.join(event)}")
        remove_event(self.pending, event)
