"""What supd is meant to achieve. Each target compares figures from one run."""
import collections
import dataclasses
import statistics

from peers import COMPETITORS, HISTORIES, name_after

LINEAR = 13  # what ten times the workers may cost
CLOSE = 1.5  # a peer within this factor of the best may yet turn out to be the best
POOL = "supd-pool"
ONLY_FRESH = ("fresh",)

Outcome = collections.namedtuple("Outcome", "value measure met")


@dataclasses.dataclass
class Target:
    what: str
    row: str
    bound: float  # a ratio if either of the next two is given, and otherwise in the row's own unit
    against: object = ()  # the lowest of these peers in the same row
    against_row: str = ""  # the subject's own figure in another row
    subject: str = "supd"
    figure: str = "median"
    at_least: bool = False
    histories: tuple = HISTORIES


TARGETS = [
    Target("crash to replacement, 10 workers", "restart/10", 0.7, COMPETITORS),
    Target("crash to replacement, 1,000 workers", "restart/1000", 0.7, COMPETITORS),
    Target("start 1,000 in order", "start/1000", 0.45, COMPETITORS),
    Target("start a pool of 1,000", "start/1000", 1.2, ["floor"], subject=POOL),
    Target("start a pool of 10,000", "start/10000", 1.3, ["floor"], subject=POOL),
    Target("stop a pool of 1,000", "stop/1000", 1.1, COMPETITORS, subject=POOL),
    Target("status of 1,000", "status.all/1000", 0.5, COMPETITORS),
    Target("status of one", "status.one/1000", 1, COMPETITORS),
    Target("slowest status in a storm of 1,000", "storm.status/1000", 0.05, COMPETITORS),
    Target("log rate, batched writes", "logs.rate/batch", 0.9, ["floor"], at_least=True),
    Target("lost lines, batched writes, worst", "logs.lost/batch", 0, figure="max"),
    Target("lost lines, a write a line, worst", "logs.lost/line", 0, figure="max"),
    Target("dirty memory, 1 worker", "memory.dirty/1", 1.2, ["runit"]),
    Target("dirty memory, 1,000 workers", "memory.dirty/1000", 0.5, ["dinit"]),
    Target("dirty memory, a pool of 1,000", "memory.dirty/1000", 0.3, ["dinit"], subject=POOL),
    Target("dirty memory as an init", "memory.dirty/pid1", 1, ["tini"], histories=ONLY_FRESH),
    Target("time around /bin/true", "memory.run_true/pid1", 0.95, ["tini"], histories=ONLY_FRESH),
    Target("wake-ups at rest, worst", "idle.switches/100", 0, figure="max"),
    Target("size of supd, stripped", "size/stripped", 3_000_000, histories=ONLY_FRESH),
    Target("recovery of 1,000 workers", "recovery/1000", 0.5, against_row="start/1000"),
    Target("log CPU, batched writes", "logs.cpu/batch", 0.2, ["s6"]),
    Target("log CPU, a write a line", "logs.cpu/line", 0.2, ["s6"]),
    Target("start 10,000, growth", "start/10000", LINEAR, against_row="start/1000"),
    Target("storm of 1,000, growth", "storm.recover/1000", LINEAR, against_row="storm.recover/100"),
    Target("one_for_all of 1,000, growth", "one_for_all/1000", LINEAR, against_row="one_for_all/100"),
]


def evaluate(target, history, results):
    """The Outcome for the subject with that history, or None if the run lacks a part."""

    def figures(row):
        return {name: of[target.figure] for name, of in results.get(row, {}).get("peers", {}).items()}

    subject, in_row = name_after(history, target.subject), figures(target.row)
    if subject not in in_row:
        return None
    if target.against:
        best = min((name for name in target.against if name in in_row), key=in_row.get, default=None)
        divisor, measure = in_row.get(best), f"× {best}"
    elif target.against_row:
        divisor, measure = figures(target.against_row).get(subject), f"× {target.against_row}"
    else:
        divisor, measure = 1, results[target.row]["unit"]
    if not divisor:
        return None
    value = in_row[subject] / divisor
    return Outcome(value, measure, value >= target.bound if target.at_least else value <= target.bound)


def deciding_peers(row, samples):
    """The peers whose figures in that row decide a target, given each peer's samples so far."""
    for target in TARGETS:
        if row in (target.row, target.against_row):
            yield from (name_after(history, target.subject) for history in target.histories)
            others = {name: samples[name] for name in target.against if name in samples}
            best = min(map(statistics.median, others.values()), default=0)
            yield from (name for name, values in others.items() if min(values) <= CLOSE * best)
