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
import time
from pathlib import Path

from chart import number
from report import table

PR_SET_CHILD_SUBREAPER = 36


def request(command, **fields):
    return json.dumps({"version": 1, "command": command, **fields}).encode()


PING = request("ping")


def idle_worker(name):
    return f'[worker.{name}]\ncommand = ["true"]\nautostart = false\n'


def sleeper(name, keys=""):
    return f'[worker.{name}]\ncommand = ["sleep", "inf"]\n{keys}\n'


def pool_of(name, size):
    """The pool is called NAMEs."""
    return (
        f'[supervisor.{name}s]\nstrategy = "simple_one_for_one"\nchildren = ["{name}"]\ninstances = {size}\n'
    )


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

    def stops_after_upgrade(self, size):
        self._start(pool_of("w", size) + sleeper("w"))
        self._call("upgrade")
        self._call("scale", pool="ws", count=0)

    def leftovers_of_one(self, size):
        script = f"for n in $(seq {size}); do (sleep inf &); done; echo forked; exec sleep inf"
        self._start(f'[worker.w]\ncommand = "{script}"\nready = {{ log = "forked" }}\n')
        self._call("stop", names=["w"])

    def leftover_of_each(self, size):
        script = "(sleep inf &); echo forked; exec sleep inf"
        self._start(pool_of("w", size) + f'[worker.w]\ncommand = "{script}"\nready = {{ log = "forked" }}\n')
        self._call("scale", pool="ws", count=0)

    def linked_pools(self, size):
        self._start(pool_of("a", size) + pool_of("b", size) + sleeper("a", 'links = ["b"]') + sleeper("b"))
        self._call("status")
        self._call("signal", signal="KILL", names=["a@1"])
        while self._call("status", name=f"b@{size}")["restarts"] == 0:
            time.sleep(0.5)
        self._call("stop", names=["as", "bs"])

    def added_links(self, size):
        self._start(idle_worker("w"))
        client = self._connect()
        keys = 'command = ["true"]\nautostart = false\nlinks = ["w"]'
        for n in range(size):
            self._ask(client, request("add", supervisor="root", name=f"a{n}", keys=keys, folder="/"))
        for n in range(size):
            self._ask(client, request("remove", name=f"a{n}"))

    def messages(self, size):
        self._start(sleeper("deaf", 'monitors = ["w"]') + pool_of("w", size) + sleeper("w"))
        self._call("scale", pool="ws", count=0)

    def probes(self, size):
        self._start(pool_of("w", size) + sleeper("w", 'ready = { command = ["true"] }'))

    def restarts(self, size):
        self._start(sleeper("w"))
        client = self._connect()
        for _ in range(size):
            self._ask(client, request("restart", names=["w"]))
        self._call("why", name="w")

    def past_lines(self, size):
        script = "seq 1000; echo done; exec sleep inf"
        self._start(pool_of("w", size) + f'[worker.w]\ncommand = "{script}"\nready = {{ log = "done" }}\n')
        self._call("logs", lines=1000 * size)

    def _call(self, command, **fields):
        return self._ask(self._connect(), request(command, **fields))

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

    def _ask(self, client, line):
        client.sendall(line + b"\n")
        with client.makefile() as replies:
            reply = next(each for each in map(json.loads, replies) if "ok" in each)
        assert reply["ok"], reply
        return reply["result"]


KINDS = [
    ("workers in the file", Trial.workers, 5000),
    ("included files", Trial.includes, 500),
    ("depth of 100 branches", Trial.nesting, 6),
    ("dotted keys", Trial.dotted_keys, 500),
    ("bytes in each of 100 requests", Trial.request_bytes, 100_000),
    ("clients", Trial.clients, 100),
    ("bytes in each of 100 lines", Trial.line_bytes, 25_000),
    ("instances stopped after an upgrade", Trial.stops_after_upgrade, 400),
    ("processes that one worker leaves", Trial.leftovers_of_one, 300),
    ("workers that each leave a process", Trial.leftover_of_each, 200),
    ("instances in each of two linked pools", Trial.linked_pools, 150),
    ("linked workers added and removed", Trial.added_links, 200),
    ("unread DOWN messages", Trial.messages, 400),
    ("instances with a probe", Trial.probes, 200),
    ("restarts of one worker", Trial.restarts, 300),
    ("instances with 1,000 lines for `logs`", Trial.past_lines, 10),
]


def cost(program, kind, size):
    """The CPU time in ms of all of supd's processes, and the peak resident memory in KiB of the largest."""
    with contextlib.ExitStack() as stack:
        trial = Trial(program, stack)
        kind(trial, size)
    return (trial.usage.ru_utime + trial.usage.ru_stime) * 1e3, trial.usage.ru_maxrss


def median_cost(program, kind, size, repeats):
    return map(statistics.median, zip(*(cost(program, kind, size) for _ in range(repeats))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supd-bin", type=Path, default="build/bin", help="the folder that holds supd")
    parser.add_argument("--rounds", type=int, default=9, help="how often each input is repeated")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("give at least one round")
    program = options.supd_bin.resolve() / "supd"
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rows = [["input", "sizes", "CPU, ms", "peak memory, KiB"]]
    for what, kind, size in KINDS:
        pairs = zip(*(median_cost(program, kind, each, options.rounds) for each in (size, 10 * size)))
        cells = (f"{number(small)} → {number(large)} (× {large / small:.1f})" for small, large in pairs)
        rows.append([what, f"{size:,} → {10 * size:,}", *cells])
    print(table(rows))


if __name__ == "__main__":
    main()
