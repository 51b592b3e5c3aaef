"""The oracle's end of the actors: turns what they report into events and gives them orders."""

import collections
import contextlib
import json
import os
import select
import socket
import time

from expect import Difference, Expectation
from tree import LINGER, UNNAMED, find, is_pool

READY, DIE_OF_TERM, DIE_OF_KILL = "r", "t", "k"  # any other order is an exit status


class Actor:
    def __init__(self, connection):
        self.connection = connection
        self.label = self.worker = self.pid = None
        self.exiting = False  # it was told to exit
        self.asked_after = None  # a moment known to precede its stop signal
        self.plan = None  # (when, event, order)

    def fileno(self):
        return self.connection.fileno()

    def order(self, order):
        self.exiting = order != READY
        with contextlib.suppress(OSError):
            self.connection.send(order.encode())


class Actors:
    def __init__(self, root, path):
        self.root = root
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(path)
        self.listener.listen(128)
        self.connected, self.pids = [], []
        self.starts, self.stops = collections.Counter(), collections.Counter()
        self.expect([])

    def expect(self, events):
        self.expectation = Expectation(self.root, events)
        self.heard = []
        self.step_began = self.last_order = time.monotonic()

    def running(self):
        return [actor for actor in self.connected if actor.label and not actor.exiting]

    def named(self, label):
        return next(actor for actor in self.running() if actor.label == label)

    def poll(self, timeout):
        """Waits for reports at most `timeout`, checks it, and gives the orders that are due."""
        reports = self.gather(timeout)
        while reports:  # what arrived together has no observable order
            item = next((i for i in reports if self.expectation.allows((i[0], i[1].label))), reports[0])
            reports.remove(item)
            self.react(*item)
        for actor in self.connected:
            if (
                actor.plan
                and actor.plan[0] <= time.monotonic()
                and not self.expectation.holds_back(actor.label)
            ):
                (_, kind, order), actor.plan = actor.plan, None
                self.expectation.see((kind, actor.label))
                self.last_order = time.monotonic()
                actor.order(order)

    def gather(self, timeout):
        reports = []
        while readable := select.select([self.listener, *self.connected], [], [], timeout)[0]:
            timeout = 0
            for source in readable:
                if source is self.listener:
                    self.connected.append(Actor(self.listener.accept()[0]))
                elif kind := self.read(source):
                    reports.append((kind, source))
        return reports

    def read(self, actor):
        try:
            words = actor.connection.recv(4096).decode().split()
        except ConnectionError:
            words = []
        if not words:
            self.connected.remove(actor)
            actor.connection.close()
            return None if actor.exiting else "killed"
        if words[0] == "heard":
            message = json.loads(" ".join(words[1:]))
            self.heard.append((actor.label, message["name"], "normal" if message["normal"] else "abnormal"))
            return None
        if words[0] == "start":
            actor.pid = int(words[1])
            self.pids.append(actor.pid)
            actor.worker, parent = find(self.root, words[2])
            actor.label = "@".join(words[2:])
            if is_pool(parent) and "@" not in actor.label:
                actor.label += "@" + UNNAMED
        return None if actor.exiting else words[0]

    def react(self, kind, actor):
        self.expectation.see((kind, actor.label or "(an actor that had not reported yet)"))
        worker, now = actor.worker, time.monotonic()
        if kind == "start":
            actor.plan = (now + LINGER / 1000, "ready", READY)
            if not actor.label.endswith(UNNAMED):
                self.starts[worker.name] += 1
                if self.starts[worker.name] in worker.failing_starts:
                    actor.plan = (now + LINGER / 1000, "start-failed", "1")
        elif kind == "asked-to-stop":
            actor.asked_after = self.step_began if self.expectation.has_lanes else self.last_order
            self.stops[actor.label] += 1
            if worker.takes_down and self.stops[actor.label] == 1:
                self.expectation.see(("crashed", worker.takes_down))
                self.named(worker.takes_down).order("3")
            if worker.cleanup is not None:
                order = DIE_OF_TERM if worker.stop_status == "signal" else worker.stop_status
                actor.plan = (now + worker.cleanup / 1000, "ended", order)
        elif kind == "killed" and actor.asked_after:
            waited = (now - actor.asked_after) * 1000
            if waited < 0.9 * worker.shutdown:
                raise Difference(
                    f"{actor.label} was killed within {waited:.0f}ms; " f"its shutdown is {worker.shutdown}ms"
                )

    def hang_up(self):
        """Makes every actor exit, and every later one fail at once."""
        self.listener.close()
        for actor in self.connected:
            actor.connection.close()

    def reap(self):
        """Collects the actors that supd left behind."""
        deadline = time.monotonic() + 1
        for pid in self.pids:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(pid, os.WNOHANG)[0] == 0 and time.monotonic() < deadline:
                    time.sleep(0.002)
