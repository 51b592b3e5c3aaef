"""Plays a scenario on real Erlang/OTP and records what each step does."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tree import PERIOD, Child, find, is_instance, walk

ENDINGS = ("shutdown", "sigterm", "sigint")


@dataclass
class Record:
    step: tuple
    events: list = field(default_factory=list)  # (kind, name), in order
    result: str = "ok"  # or OTP's reason for refusing
    running: list = field(default_factory=list)  # workers and supervisors; empty once root is gone
    stopped: list = field(default_factory=list)  # children that restart_child could start
    links: list = field(default_factory=list)  # pairs of workers
    heard: list = field(default_factory=list)  # (owner, instance, "normal" or "abnormal")

    def untouched(self):
        """What runs from before this step until after it."""
        return set(self.running) - {name for _, name in self.events}

    def outcome(self):
        """What became of root."""
        if self.running:
            return "running"
        if self.step[0] in ENDINGS:
            return "stopped"
        if self.step[0] == "boot":
            return "failed to start"
        return "gave up" if ("gave-up", "root") in self.events else "auto-shutdown"


def term(value):
    if isinstance(value, Child):
        keys = {"period": PERIOD, **vars(value)}
        return "#{" + ",".join(f"{k}=>{term(v)}" for k, v in keys.items() if v is not None) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(term, value)) + "]"
    return f"'{value}'" if isinstance(value, str) else str(value).lower()


def request(root, step):
    verb = step[0]
    if verb == "boot":
        step = (verb, root)
    elif verb in ENDINGS:
        step = ("shutdown",)
    elif verb in ("stop", "start", "restart"):
        name = step[1]
        node, parent = find(root, name)
        suffix = name[len(node.name) :]
        if is_instance(root, name):
            step = ("stop_instance", name, parent.name)
        else:
            step = (verb, name, parent.name + suffix, [below.name + suffix for below, _ in walk(node)])
    elif verb in ("add", "remove"):
        node, parent = find(root, step[1])
        step = (verb, parent.name, node)
    return "{" + ",".join(map(term, step)) + "}.\n"


class Otp:
    def __enter__(self):
        script = Path(__file__).with_name("otp_runner.escript")
        self.process = subprocess.Popen(
            ["escript", str(script)],
            text=True,
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def play(self, scenario):
        records = [self.apply(scenario.root, ("boot",))]
        while records[-1].running:
            records.append(self.apply(scenario.root, scenario.next_step(records[-1])))
        return records

    def apply(self, root, step):
        self.process.stdin.write(request(root, step))
        self.process.stdin.flush()
        record = Record(step)
        while (line := self.process.stdout.readline()) != "done\n":
            fact, *words = line.split() or [None]
            if fact == "event":
                record.events.append(tuple(words))
            elif fact == "link":
                record.links.append(tuple(words))
            elif fact == "heard":
                record.heard.append(tuple(words))
            elif fact == "result":
                record.result = words[0]
            elif fact in ("running", "stopped"):
                getattr(record, fact).append(words[0])
            else:
                raise RuntimeError(f"the OTP runner broke at {step}: {line!r}")
        place = {node.name: index for index, (node, _) in enumerate(walk(root))}
        record.running.sort(key=lambda name: (place[name.partition("@")[0]], name))
        return record
