#!/usr/bin/python3
"""Gives supd a large input of each kind, and one ten times as large, and prints what the two cost."""
import argparse
import contextlib
import json
import resource
import socket
import statistics
import subprocess
import tempfile
from pathlib import Path

from chart import number
from report import table
from sandbox import field_sums

REPEATS = 9
PING = json.dumps({"version": 1, "command": "ping"}).encode()


def idle_worker(name):
    return f'[worker.{name}]\ncommand = ["true"]\nautostart = false\n'


class Trial:
    """One run of supd in a folder of its own. Each method that takes a size is a kind of input."""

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
        self.supd = subprocess.Popen(
            [self.program, "supd.toml"],
            cwd=self.folder,
            env={
                "PATH": "/usr/bin:/bin",
                "SUPD_SOCKET": self.folder / "control",
                "NOTIFY_SOCKET": self.folder / "notify",
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.stack.enter_context(self.supd)
        self.stack.callback(self.supd.terminate)
        while b"READY=1" not in notices.recv(4096):
            pass

    def _connect(self):
        client = self.stack.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(str(self.folder / "control"))
        return client

    def _ask(self, client, request):
        client.sendall(request + b"\n")
        with client.makefile() as replies:
            return json.loads(replies.readline())["result"]

    def processes(self):
        daemon = self._ask(self._connect(), PING)["daemon_pid"]
        return [Path(f"/proc/{pid}") for pid in (self.supd.pid, daemon)]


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
    """CPU time in ms, and peak resident memory in KiB, of the keeper and the daemon together."""
    with contextlib.ExitStack() as stack:
        trial = Trial(program, stack)
        kind(trial, size)
        processes = trial.processes()
        stats = [stat for process in processes for stat in process.glob("task/*/schedstat")]
        (peak_kib,) = field_sums([process / "status" for process in processes], "VmHWM")
        return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e6, peak_kib


def median_cost(program, kind, size):
    return map(statistics.median, zip(*(cost(program, kind, size) for _ in range(REPEATS))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supd-bin", type=Path, default="build/bin", help="the folder that holds supd")
    program = parser.parse_args().supd_bin.resolve() / "supd"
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
