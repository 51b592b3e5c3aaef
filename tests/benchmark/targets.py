"""What supd is meant to achieve. Each target compares figures from one run."""
import dataclasses

from peers import PEERS

COMPETITORS = [name for name in PEERS if name != "floor" and not name.startswith("supd")]
LINEAR = 13  # what ten times the workers may cost


@dataclasses.dataclass
class Target:
    what: str
    row: str
    bound: float
    against: object = None  # the lowest of these peers; with none, `bound` is in the row's own unit
    against_row: str = ""
    subject: str = "supd"
    figure: str = "median"
    at_least: bool = False


TARGETS = [
    Target("crash to replacement, 10 workers", "restart/10", 0.75, COMPETITORS),
    Target("crash to replacement, 1,000 workers", "restart/1000", 0.75, COMPETITORS),
    Target("start 1,000", "start/1000", 0.5, COMPETITORS),
    Target("start 10,000", "start/10000", 2, ["floor"]),
    Target("start 10,000, growth", "start/10000", LINEAR, ["supd"], "start/1000"),
    Target("stop a pool of 1,000", "stop/1000", 1.2, COMPETITORS, subject="supd-pool"),
    Target("recovery of 1,000 workers", "recovery/1000", 0.5, ["supd"], "start/1000"),
    Target("dirty memory, 1 worker", "memory.dirty/1", 1, ["runit"]),
    Target("dirty memory, 1,000 workers", "memory.dirty/1000", 0.5, ["dinit"]),
    Target("dirty memory, a pool of 1,000", "memory.dirty/1000", 0.25, ["dinit"], subject="supd-pool"),
    Target("dirty memory as an init", "memory.dirty/pid1", 1, ["tini"]),
    Target("time around /bin/true", "memory.run_true/pid1", 1, ["tini"]),
    Target("wake-ups at rest, worst", "idle.switches/100", 0, figure="max"),
    Target("status of 1,000", "status.all/1000", 0.5, COMPETITORS),
    Target("status of one", "status.one/1000", 1, ["nitro"]),
    Target("log rate, batched writes", "logs.rate/batch", 10, ["s6"], at_least=True),
    Target("log CPU, batched writes", "logs.cpu/batch", 0.2, ["s6"]),
    Target("log CPU, a write a line", "logs.cpu/line", 0.2, ["s6"]),
    Target("lost lines, batched writes, worst", "logs.lost/batch", 0, figure="max"),
    Target("lost lines, a write a line, worst", "logs.lost/line", 0, figure="max"),
    Target("storm of 1,000, growth", "storm.recover/1000", LINEAR, ["supd"], "storm.recover/100"),
    Target("slowest status in a storm of 1,000", "storm.status/1000", 50, figure="max"),
    Target("one_for_all of 1,000, growth", "one_for_all/1000", LINEAR, ["supd"], "one_for_all/100"),
]


def evaluate(target, results):
    """(the figure or ratio, what it is a measure of, whether it is met), or None if the run lacks a part."""

    def figures(row):
        return {name: of[target.figure] for name, of in results.get(row, {}).get("peers", {}).items()}

    value = figures(target.row).get(target.subject)
    if value is None:
        return None
    measure = results[target.row]["unit"]
    if target.against:
        others = figures(target.against_row or target.row)
        best = min((name for name in target.against if name in others), key=others.get, default=None)
        if not others.get(best):
            return None
        value /= others[best]
        measure = f"× {best} {target.against_row}".rstrip()
    return value, measure, value >= target.bound if target.at_least else value <= target.bound
