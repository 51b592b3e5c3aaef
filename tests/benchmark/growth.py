#!/usr/bin/python3
"""Gives supd a large input of each kind, and one ten times as large, and prints what the two cost."""
import argparse
import contextlib
import ctypes
import json
import os
import resource
import signal
import socket
import statistics
import subprocess
import tempfile
from pathlib import Path

from chart import number
from report import table

REPEATS = 9
PR_SET_CHILD_SUBREAPER = 36
PING = json.dumps({"version": 1, "command": "ping"}).encode()


def idle_worker(name):
    return f'[worker.{name}]\ncommand = ["true"]\nautostart = false\n'


class Trial:
    """One run of supd in a folder of its own. Each public method is a kind of input."""

    def __init__(self, program, stack):
        self.program, self.stack = program, stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def workers(self, size):
        self._start("".join(idle_worker(f"w{n}") for n in range(size)))

    def includes(self, size):
        for n in range(size):
            (self.folder / f"{n}.part").write_text(idle_worker(f"w{n}"))
        self._start('include = ["*.part"]')

    def nesting(self, size):
        def chain(name):
            levels = (f'[supervisor.{name}-{n}]\nchildren = ["{name}-{n + 1}"]\n' for n in range(size))
            return "".join(levels) + idle_worker(f"{name}-{size}")

        names = [f"c{n}" for n in range(100)]
        tops = json.dumps([f"{name}-0" for name in names])
        self._start(f"[supervisor.root]\nchildren = {tops}\n" + "".join(map(chain, names)))

    def dotted_keys(self, size):
        self._start(idle_worker("w") + "".join(f'env.V{n} = "1"\n' for n in range(size)))

    def request_bytes(self, size):
        self._start(idle_worker("w"))
        client = self._connect()
        for _ in range(100):
            self._ask(client, PING.rjust(size))

    def clients(self, size):
        self._start(idle_worker("w"))
        for _ in range(size):
            self._ask(self._connect(), PING)

    def line_bytes(self, size):
        (self.folder / "lines").write_text(("x" * size + "\n") * 100)
        self._start('[worker.w]\ncommand = ["cat", "lines"]\nready = "exit"\n' + idle_worker("after"))

    def _start(self, tree):
        (self.folder / "supd.toml").write_text(tree)
        notices = self.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        notices.bind(str(self.folder / "notify"))
        notices.settimeout(60)
        # A direct child's peak memory would start at Python's. This one becomes a child as an orphan.
        subprocess.run(
            ["setsid", "--fork", self.program, "supd.toml"],
            check=True,
            cwd=self.folder,
            env={
                "PATH": "/usr/bin:/bin",
                "SUPD_SOCKET": self.folder / "control",
                "NOTIFY_SOCKET": self.folder / "notify",
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.stack.callback(self._stop, int(Path(f"/proc/self/task/{os.getpid()}/children").read_text()))
        while b"READY=1" not in notices.recv(4096):
            pass

    def _stop(self, keeper):
        os.kill(keeper, signal.SIGTERM)
        self.usage = os.wait4(keeper, 0)[2]

    def _connect(self):
        client = self.stack.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(str(self.folder / "control"))
        return client

    def _ask(self, client, request):
        client.sendall(request + b"\n")
        with client.makefile() as replies:
            assert json.loads(replies.readline())["ok"]


KINDS = [
    ("workers in the file", Trial.workers, 5000),
    ("included files", Trial.includes, 500),
    ("depth of 100 branches", Trial.nesting, 6),
    ("dotted keys", Trial.dotted_keys, 500),
    ("bytes in each of 100 requests", Trial.request_bytes, 100_000),
    ("clients", Trial.clients, 100),
    ("bytes in each of 100 lines", Trial.line_bytes, 25_000),
]


def cost(program, kind, size):
    """The CPU time in ms of all of supd's processes, and the peak resident memory in KiB of the largest."""
    with contextlib.ExitStack() as stack:
        trial = Trial(program, stack)
        kind(trial, size)
    return (trial.usage.ru_utime + trial.usage.ru_stime) * 1e3, trial.usage.ru_maxrss


def median_cost(program, kind, size):
    return map(statistics.median, zip(*(cost(program, kind, size) for _ in range(REPEATS))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supd-bin", type=Path, default="build/bin", help="the folder that holds supd")
    program = parser.parse_args().supd_bin.resolve() / "supd"
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rows = [["input", "sizes", "CPU, ms", "peak memory, KiB"]]
    for what, kind, size in KINDS:
        pairs = zip(median_cost(program, kind, size), median_cost(program, kind, 10 * size))
        cells = (f"{number(small)} → {number(large)} (× {large / small:.1f})" for small, large in pairs)
        rows.append([what, f"{size:,} → {10 * size:,}", *cells])
    print(table(rows))


if __name__ == "__main__":
    main()
