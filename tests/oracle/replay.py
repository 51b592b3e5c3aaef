"""Replays OTP's records on supd, through its tree file and supctl alone."""

import ctypes
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from expect import Difference
from actors import DIE_OF_KILL, Actors
from tree import UNNAMED, child_keys, find, subtree_pool, to_toml

TICK = 0.002  # s
SETTLE_TIME = 0.01  # s of watching for stray events; later ones fail the next step
EXIT_ORDERS = {"exit": "0", "crash": "3", "kill": DIE_OF_KILL}
SIGNALS = {"sigterm": signal.SIGTERM, "sigint": signal.SIGINT}
EXIT_STATUS = {"stopped": [0], "gave up": [1], "failed to start": [1], "auto-shutdown": [0, 1, 3, 137]}
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
prctl = ctypes.CDLL(None).prctl


def build_actor(directory):
    actor = os.path.join(directory, "actor")
    source = Path(__file__).with_name("actor.c")
    subprocess.run([os.environ.get("CC", "cc"), "-O1", "-o", actor, str(source)], check=True)
    return actor


def flatten(node):
    yield node
    for child in node.get("children") or ():
        yield from flatten(child)


def same_order(shown, expected):
    """Each instance has its place among the rest, but the instances of a pool have none among themselves."""

    def seen_from(instance, names):
        return [name for name in names if name.partition("@")[2] in ("", instance)]

    instances = {name.partition("@")[2] for name in expected}
    return all(seen_from(each, shown) == seen_from(each, expected) for each in instances)


class Run:
    """One supd on one tree. Use it in a `with`, and call check() with each record in turn."""

    def __init__(self, root, bin_dir, actor, patience):
        self.root, self.bin, self.actor, self.patience = root, Path(bin_dir), actor, patience
        self.supd = self.supctl = None
        self.names = {}  # pid -> name, as of the last status

    def __enter__(self):
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.temporary = tempfile.TemporaryDirectory(prefix="oracle-")
        self.dir = Path(self.temporary.name)
        self.actors = Actors(self.root, str(self.dir / "actors"))
        (self.dir / "tree.toml").write_text(to_toml(self.root, (self.actor, str(self.dir / "actors"))))
        return self

    def __exit__(self, *_):
        self.actors.hang_up()
        for process in filter(None, (self.supctl, self.supd)):
            process.terminate()
            try:
                process.wait(1)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self.actors.reap()
        self.temporary.cleanup()

    def launch(self, program, *arguments):
        with open(self.dir / f"{program}.out", "wb") as out, open(self.dir / f"{program}.err", "wb") as err:
            return subprocess.Popen(
                [self.bin / program, "--socket", self.dir / "control", *arguments],
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0),
            )

    def output(self, *files):
        return "".join((self.dir / file).read_text(errors="replace") for file in files).strip()

    def check(self, record):
        self.actors.expect(record.events)
        verb, *arguments = record.step
        command = None
        if verb == "boot":
            self.supd = self.launch("supd", self.dir / "tree.toml")
        elif verb in EXIT_ORDERS:
            self.actors.named(arguments[0]).order(EXIT_ORDERS[verb])
        elif verb in SIGNALS:
            self.supd.send_signal(SIGNALS[verb])
        else:
            command = self.supctl = self.launch("supctl", verb, *self.command_arguments(verb, arguments))
        # A failed spawn is reported at once, while its link is still taking the owner down.
        self.await_events(None if verb == "spawn" and self.actors.expectation.follows_owners else command)
        if command:
            self.check_command(record)
        if record.running:
            self.await_status(record.running)
            self.await_messages(record)
        else:
            self.check_exit(record.outcome())
        self.watch(SETTLE_TIME)

    def command_arguments(self, verb, arguments):
        if verb == "spawn":
            pool, instance, *owner = arguments
            has_subtrees = subtree_pool(self.root, find(self.root, pool)[0].children[0].name)
            options = ["--name", instance, *(f"--owner={name}" for name in owner)]
            return [pool, *options, *([] if has_subtrees else ["--", instance])]
        if verb == "add":
            worker, parent = find(self.root, arguments[0])
            keys = child_keys(worker).items()
            options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in keys]
            command = [self.actor, self.dir / "actors", worker.name]
            return [parent.name, worker.name, "--ready=fd:3", *options, "--", *command]
        return [self.names[self.actors.named(n).pid] if n.endswith(UNNAMED) else n for n in arguments]

    def watch(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.actors.poll(TICK)

    def await_events(self, command):
        expectation = self.actors.expectation
        count, since = 0, time.monotonic()
        while expectation.pending:
            gone, returned = self.supd.poll(), command and command.poll()
            self.actors.poll(TICK)
            if not expectation.pending:
                break
            if gone is not None:
                problem = f"supd exited {gone}"
            elif returned is not None:
                problem = f"supctl had already exited {returned} {self.output('supctl.err')}".strip()
            elif len(expectation.seen) != count:
                count, since = len(expectation.seen), time.monotonic()
                continue
            elif time.monotonic() - since > self.patience:
                problem = f"nothing happened for {self.patience:g}s"
                if any(expectation.holds_back(actor.label) for actor in self.actors.running()):
                    problem += " (a pool signals all its instances before it waits for any)"
            else:
                continue
            raise Difference(f"expected {expectation.next()}; {problem}")

    def await_exit(self, process, what):
        deadline = time.monotonic() + self.patience
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise Difference(f"{what} did not exit within {self.patience:g}s")
            self.actors.poll(TICK)
        return process.returncode

    def check_command(self, record):
        status, wanted = self.await_exit(self.supctl, "supctl"), int(record.result != "ok")
        if status != wanted:
            raise Difference(
                f"expected supctl to exit {wanted} (OTP says {record.result}); "
                f"it exited {status} {self.output('supctl.err')}"
            )
        if record.step[0] == "spawn" and status == 0:
            name = f"{find(self.root, record.step[1])[0].children[0].name}@{record.step[2]}"
            if self.output("supctl.out") != name:
                raise Difference(f"expected spawn to print {name}; saw {self.output('supctl.out')!r}")

    def check_exit(self, outcome):
        status = self.await_exit(self.supd, f"root's outcome in OTP is '{outcome}', but supd")
        if status not in EXIT_STATUS[outcome]:
            wanted = " or ".join(map(str, EXIT_STATUS[outcome]))
            raise Difference(f"expected supd to exit {wanted} ({outcome}); it exited {status}")

    def await_status(self, running):
        deadline = time.monotonic() + self.patience
        while problem := self.status_problem(running):
            if self.supd.poll() is not None:
                raise Difference(f"expected root to keep running; supd exited {self.supd.returncode}")
            if time.monotonic() > deadline:
                raise Difference(f"after {self.patience:g}s, {problem}")
            self.watch(SETTLE_TIME)

    def await_messages(self, record):
        """What an owner still hears in the step that ends it is a race, so only the others count."""

        def of_survivors(messages):
            return sorted(message for message in messages if message[0] in record.untouched())

        deadline = time.monotonic() + self.patience
        while (heard := of_survivors(self.actors.heard)) != (expected := of_survivors(record.heard)):
            if time.monotonic() > deadline:
                raise Difference(f"expected the EXIT messages {expected}; saw {heard}")
            self.actors.poll(TICK)

    def status_problem(self, running):
        self.supctl = self.launch("supctl", "status", "--json")
        if status := self.await_exit(self.supctl, "supctl status"):
            return f"supctl status exits {status} {self.output('supctl.err')}"
        try:
            nodes = [
                (node["name"], node["state"], node["type"], node.get("pid"))
                for node in flatten(json.loads(self.output("supctl.out")))
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Difference(f"status --json is malformed ({error!r}): {self.output('supctl.out')}")
        labels = {actor.pid: actor.label for actor in self.actors.running()}
        shown = []
        for name, state, kind, pid in nodes:
            if state not in ("running", "stopped", "done", "failed"):
                return f"status still shows {name} as {state}"
            if state == "running" and kind == "worker":
                if labels.get(pid) not in (name, f"{name.partition('@')[0]}@{UNNAMED}"):
                    return f"status shows {name} running as pid {pid}, but it is not"
                self.names[pid] = name
                shown.append(labels[pid])
            elif state == "running":
                shown.append(name)
        if sorted(shown) != sorted(running) or not same_order(shown, running):
            return f"status shows {' '.join(shown)} running; expected {' '.join(running)}"
        return None
