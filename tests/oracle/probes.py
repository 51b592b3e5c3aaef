"""The oracle's end of the probes: turns what they report into events and gives them orders."""

import collections
import contextlib
import os
import select
import socket
import time

from expect import Difference, Expectation
from tree import LINGER, UNNAMED, find, is_pool

READY, DIE_OF_TERM, DIE_OF_KILL = "r", "t", "k"  # any other order is an exit status


class Probe:
    def __init__(self, connection):
        self.connection = connection
        self.label = self.worker = self.pid = None
        self.leaving = False  # it was told to exit
        self.asked_after = None  # a moment known to precede its stop signal
        self.plan = None  # (when, event, order)

    def fileno(self):
        return self.connection.fileno()

    def order(self, order):
        self.leaving = order != READY
        with contextlib.suppress(OSError):
            self.connection.send(order.encode())


class Probes:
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
        self.step_began = self.last_order = time.monotonic()

    def living(self):
        return [probe for probe in self.connected if probe.label and not probe.leaving]

    def named(self, label):
        return next(probe for probe in self.living() if probe.label == label)

    def pump(self, timeout):
        """Waits for news at most `timeout`, checks it, and gives the orders that are due."""
        news = self.gather(timeout)
        while news:  # what arrived together has no observable order
            item = next((i for i in news if self.expectation.allows((i[0], i[1].label))), news[0])
            news.remove(item)
            self.react(*item)
        for probe in self.connected:
            if (
                probe.plan
                and probe.plan[0] <= time.monotonic()
                and not self.expectation.holds_back(probe.label)
            ):
                (_, kind, order), probe.plan = probe.plan, None
                self.expectation.see((kind, probe.label))
                self.last_order = time.monotonic()
                probe.order(order)

    def gather(self, timeout):
        news = []
        while readable := select.select([self.listener, *self.connected], [], [], timeout)[0]:
            timeout = 0
            for source in readable:
                if source is self.listener:
                    self.connected.append(Probe(self.listener.accept()[0]))
                elif kind := self.read(source):
                    news.append((kind, source))
        return news

    def read(self, probe):
        try:
            words = probe.connection.recv(512).decode().split()
        except ConnectionError:
            words = []
        if not words:
            self.connected.remove(probe)
            probe.connection.close()
            return None if probe.leaving else "killed"
        if words[0] == "start":
            probe.pid = int(words[1])
            self.pids.append(probe.pid)
            probe.worker, parent = find(self.root, words[2])
            probe.label = "@".join(words[2:])
            if is_pool(parent) and "@" not in probe.label:
                probe.label += "@" + UNNAMED
        return None if probe.leaving else words[0]

    def react(self, kind, probe):
        self.expectation.see((kind, probe.label or "(a probe that had not reported yet)"))
        worker, now = probe.worker, time.monotonic()
        if kind == "start":
            probe.plan = (now + LINGER / 1000, "ready", READY)
            if not probe.label.endswith(UNNAMED):
                self.starts[worker.name] += 1
                if self.starts[worker.name] in worker.failing_starts:
                    probe.plan = (now + LINGER / 1000, "start-failed", "1")
        elif kind == "asked-to-stop":
            probe.asked_after = self.step_began if self.expectation.has_lanes else self.last_order
            self.stops[probe.label] += 1
            if worker.takes_down and self.stops[probe.label] == 1:
                self.expectation.see(("crashed", worker.takes_down))
                self.named(worker.takes_down).order("3")
            if worker.cleanup is not None:
                order = DIE_OF_TERM if worker.stop_status == "signal" else worker.stop_status
                probe.plan = (now + worker.cleanup / 1000, "ended", order)
        elif kind == "killed" and probe.asked_after:
            waited = (now - probe.asked_after) * 1000
            if waited < 0.9 * worker.shutdown:
                raise Difference(
                    f"{probe.label} was killed within {waited:.0f}ms; " f"its shutdown is {worker.shutdown}ms"
                )

    def hang_up(self):
        """Makes every probe exit, and every later one fail at once."""
        self.listener.close()
        for probe in self.connected:
            probe.connection.close()

    def reap(self):
        """Collects the probes that supd left behind."""
        deadline = time.monotonic() + 1
        for pid in self.pids:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(pid, os.WNOHANG)[0] == 0 and time.monotonic() < deadline:
                    time.sleep(0.002)
