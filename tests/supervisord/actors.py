"""The oracle's end of the running actors: it gives them their orders, and notes what happens to them."""

import os
import signal
import socket
import struct
import time
from collections import Counter
from pathlib import Path

from programs import Traits

SOCKET = "/usr/local/oracle"
# An actor takes this long to stop, so that a stop that does not wait for it is seen.
CLEAN_UP = 0.02


def strings(path):
    return Path(path).read_bytes().decode(errors="backslashreplace").split("\0")[:-1]


def describe(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["PPid"]), {
        "arguments": strings(f"/proc/{pid}/cmdline"),
        "environment": dict(item.split("=", 1) for item in strings(f"/proc/{pid}/environ")),
        "uid": status["Uid"].split(),
        "gid": status["Gid"].split(),
        "groups": sorted(set(status["Groups"].split())),
        "umask": status["Umask"].strip(),
        "directory": os.readlink(f"/proc/{pid}/cwd"),
        "leads its process group": os.getpgid(pid) == pid,
        "stdin": os.readlink(f"/proc/{pid}/fd/0").partition(":")[0],
        "open files": Path(f"/proc/{pid}/limits").read_text().split("Max open files")[1].split()[:2],
    }


class Actor:
    def __init__(self, connection, pid, name, label, traits):
        self.connection, self.pid, self.name, self.label, self.traits = connection, pid, name, label, traits
        self.group = name.partition(":")[0]
        self.began = time.monotonic()
        self.parent = self.child = None
        self.asked = None  # when it got a signal that ends it
        self.last_order = None  # how it is to end, once its child has gone
        self.leaving = False
        self.pings = 0

    def order(self, text):
        try:
            self.connection.send(text.encode())
        except (BrokenPipeError, ConnectionResetError):
            pass  # It was killed, which the next read shows.

    def say(self, text):
        if not self.traits.events:
            self.order(f"1<{self.label} {text} on stdout>\n")
        if not self.traits.one_stream:
            self.order(f"2<{self.label} {text} on stderr>\n")

    def end(self, order):
        self.leaving = True
        if self.child:
            self.last_order = order
            self.child.end("x0")
        else:
            self.order(order)


class Actors:
    def __init__(self, traits, watch, unwatch):
        self.traits = {name: Traits(**fields) for name, fields in traits.items()}
        self.watch, self.unwatch = watch, unwatch
        self.server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.server.bind(SOCKET)
        os.chmod(SOCKET, 0o666)
        self.server.listen(128)
        watch(self.server, self.accept)
        self.by_pid = {}  # also those that have ended
        self.live = []
        self.start_counts = Counter()
        self.changes = 0
        self.begin_step()

    def begin_step(self, failures=0, together=None):
        """The first `failures` starts of each process fail, if its startsecs leave time for that.

        No actor obeys a stop signal before all those with the same value of `together` have had theirs.
        """
        self.failures, self.together = failures, together
        self.step_began = time.monotonic()
        self.failed = {}  # for each name, the times of its failed starts
        self.starts, self.histories, self.events = {}, {}, {}
        self.stop_order, self.faults, self.ticks = [], [], []

    def mains(self):
        return sorted((actor for actor in self.live if not actor.parent), key=lambda actor: actor.label)

    def note(self, actor, text):
        self.histories.setdefault(actor.label, []).append(text)
        self.changes += 1

    def accept(self):
        connection, _ = self.server.accept()
        pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        parent_pid, description = describe(pid)
        if parent := self.by_pid.get(parent_pid):
            actor = Actor(connection, pid, parent.name, f"the child of {parent.label}", parent.traits)
            actor.parent, parent.child = parent, actor
        else:
            variables = description["environment"]
            name = f"{variables.get('SUPERVISOR_GROUP_NAME')}:{variables.get('SUPERVISOR_PROCESS_NAME')}"
            self.start_counts[name] += 1
            traits = self.traits[os.path.basename(description["arguments"][0])]
            actor = Actor(connection, pid, name, f"{name}#{self.start_counts[name]}", traits)
            self.starts[actor.label] = description
            self.welcome(actor)
        self.by_pid[pid] = actor
        self.live.append(actor)
        self.changes += 1
        self.watch(connection, lambda: self.read(actor))

    def welcome(self, actor):
        traits = actor.traits
        failed = self.failed.setdefault(actor.name, [])
        if failed and actor.began - failed[-1] < len(failed):
            self.faults.append(f"{actor.label} began less than {len(failed)} s after the failure before it")
        actor.say("begins")
        if (
            traits.nature == "broken"
            or (traits.nature == "slow" and self.start_counts[actor.name] > 1)
            or (traits.nature == "steady" and traits.startsecs >= 3 and len(failed) < self.failures)
        ):
            failed.append(time.monotonic())
            actor.end(("x0", "x1", "k6")[self.start_counts[actor.name] % 3])
        elif traits.events:
            actor.order("l")
        elif traits.has_child:
            actor.order("f")

    def read(self, actor):
        try:
            message = actor.connection.recv(8192).decode()
        except ConnectionResetError:
            return  # It left an order unread. What it had sent comes next.
        if not message:
            self.ended(actor)
        elif message == "p":
            actor.pings -= 1
        elif message[0] == "s":
            self.signalled(actor, signal.Signals(int(message[1:])).name[3:])
        elif " eventname:TICK" in message:
            self.ticks.append(message[1:])
        else:
            self.events.setdefault(actor.label, []).append(message[1:])
            self.changes += 1

    def signalled(self, actor, name):
        if name == "CONT":  # supd sends it after each stop signal
            return
        self.note(actor, name)
        if name in ("TERM", "INT", actor.traits.stop_signal) and not actor.asked:
            actor.asked = time.monotonic()
            if not actor.parent:
                self.stop_order.append(actor.group)

    def ended(self, actor):
        self.note(actor, "exits" if actor.leaving else "is killed")
        self.live.remove(actor)
        self.unwatch(actor.connection)
        actor.connection.close()
        if self.together and actor.asked and time.monotonic() - self.step_began < actor.traits.kill_after:
            self.faults.append(f"{actor.label} was killed before its stopwaitsecs were over")
        if actor.parent:
            actor.parent.child = None
            if actor.parent.last_order:
                actor.parent.order(actor.parent.last_order)
        elif actor.child:
            actor.child.end("x0")

    def stopping(self):
        return [a for a in self.mains() if a.asked and not a.leaving and not a.traits.kill_after]

    def release(self):
        """Lets those actors exit whose time has come. Returns whether any is still cleaning up."""
        cleaning = False
        for actor in self.stopping():
            if self.together:
                peers = [a for a in self.mains() if self.together(a) == self.together(actor)]
                peers += [actor.child] if actor.child and actor.traits.stop_as_group else []
                if not all(peer.asked for peer in peers):
                    continue
            if time.monotonic() < actor.asked + CLEAN_UP:
                cleaning = True
                continue
            self.stop_order.append(actor.group)
            actor.say("ends")
            actor.end(actor.traits.last_act)
        return cleaning

    def ping(self):
        for actor in self.live:
            actor.pings += 1
            actor.order("p")

    def are_idle(self):
        return not self.stopping() and not any(
            actor.pings or actor.leaving or (actor.traits.has_child and not (actor.child or actor.parent))
            for actor in self.live
        )
