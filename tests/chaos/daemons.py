"""Finds and kills the daemon below a keeper, and keeps account of the kills."""

import collections
import contextlib
import os
import re
import select
import signal
import time
from pathlib import Path

# The keeper's limit. It times a crash from when it sees it, which can be later than the kill.
MAX_RECOVERIES = 10
RECOVERY_PERIOD_S = 10

CRASH_IN_LOG = re.compile(rb"the daemon \(pid (\d+)\) (?:was killed by signal (\w+))?")


def read_proc(pid, file):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/{file}").read_bytes()
    return b""


def state_of(pid):
    return read_proc(pid, "stat").rpartition(b") ")[2][:1]


class Daemon:
    """Held by a pidfd, since an upgrade can end it at any moment."""

    def __init__(self, pid):
        self.pid, self.pidfd = pid, os.pidfd_open(pid)

    def __del__(self):
        if hasattr(self, "pidfd"):
            os.close(self.pidfd)

    def has_exited(self, within_s=0):
        return bool(select.select([self.pidfd], [], [], within_s)[0])

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, number)


def daemon_of(keeper):
    """None between two daemons. It does not ask, so it also finds one that is still recovering.

    What a dead daemon had forked looks the same, but the keeper adopts that before it starts the next
    daemon, and does not sleep in between.
    """
    command = read_proc(keeper, "cmdline")
    children = read_proc(keeper, f"task/{keeper}/children")
    if not command or state_of(keeper) != b"S" or children != read_proc(keeper, f"task/{keeper}/children"):
        return None
    for pid in map(int, reversed(children.split())):
        if read_proc(pid, "cmdline") == command:
            with contextlib.suppress(ProcessLookupError):
                return Daemon(pid)
    return None


class Kills:
    def __init__(self):
        self.signals = {}  # by pid
        self.total = 0
        self.during_upgrades = 0  # such a daemon may have been exiting anyway, which is no recovery
        self.unneeded = 0  # those of them that have turned out to be none
        self.recovered_at = collections.deque(maxlen=MAX_RECOVERIES)
        self.unrecovered = 0

    def are_allowed(self, count):
        recent = sum(time.monotonic() - then <= RECOVERY_PERIOD_S for then in self.recovered_at)
        return recent + self.unrecovered + count <= MAX_RECOVERIES

    def note_recovery(self):
        """The keeper has seen every kill so far."""
        self.recovered_at.extend([time.monotonic()] * self.unrecovered)
        self.unrecovered = 0

    def send(self, daemon, number):
        self.signals[daemon.pid] = number.name.removeprefix("SIG").encode()
        daemon.send_signal(number)

    def explain(self, text):
        """Whether the text tells of a crash of the daemon that one of these kills has caused."""
        crash = CRASH_IN_LOG.search(text)
        return bool(crash and crash[2] and self.signals.get(int(crash[1])) == crash[2])
