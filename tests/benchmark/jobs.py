#!/usr/bin/python3
"""Measures how many short jobs a second supd runs under a pool, beside a bare spawn loop."""
import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from chart import number
from report import table

AT_ONCE = (1, 16)
BARE = "a bare spawn loop"

TREE = """
[supervisor.jobs]
strategy = "simple_one_for_one"
children = ["job"]
[worker.job]
command = ["/bin/true"]
restart = "temporary"
"""


class Bench:
    """One supd for all the rounds. Each method that takes `count` runs that many jobs to their end."""

    def __init__(self, programs, stack):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.loop, self.socket, self.supctl = folder / "spawnloop", folder / "control", programs / "supctl"
        source = Path(__file__).parent / "c/spawnloop.c"
        subprocess.run(["cc", "-O2", "-o", self.loop, source], check=True)
        (folder / "supd.toml").write_text(TREE)
        self.env = {"PATH": os.defpath, "SUPD_SOCKET": self.socket}
        log = stack.enter_context(open(folder / "log", "wb"))
        line = [programs / "supd", "supd.toml"]
        supd = stack.enter_context(subprocess.Popen(line, cwd=folder, env=self.env, stderr=log))
        stack.callback(supd.terminate)
        subprocess.run([self.supctl, "wait", "root", "--timeout", "10s"], env=self.env, check=True)

    def bare(self, count, at_once, command=("/bin/true",)):
        subprocess.run([self.loop, str(count), str(at_once), *command], env=self.env, check=True)

    def through_supctl(self, count, at_once):
        self.bare(count, at_once, (self.supctl, "spawn", "jobs", "--wait"))

    def through_socket(self, count, at_once):
        request = b'{"version":1,"command":"spawn","pool":"jobs","follow":true,"request_id":%d}\n'
        with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as lines:
            client.connect(str(self.socket))
            for job in range(count + at_once):
                if job >= at_once:
                    reply = json.loads(next(line for line in lines if b'"ok"' in line))
                    if reply.get("result", {}).get("exit_code") != 0:
                        raise RuntimeError(f"a job has failed: {reply}")
                if job < count:
                    client.sendall(request % job)

    def memory_kib(self):
        """The anonymous memory of the daemon."""
        ping = subprocess.run([self.supctl, "ping", "--json"], env=self.env, check=True, capture_output=True)
        status = Path(f"/proc/{json.loads(ping.stdout)['daemon_pid']}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supd-bin", type=Path, default="build/bin", help="the folder with supd and supctl")
    parser.add_argument("--jobs", type=int, default=2000, help="how many jobs each measurement runs")
    parser.add_argument("--rounds", type=int, default=5, help="how often each is repeated")
    options = parser.parse_args()
    if options.jobs < max(AT_ONCE) or options.rounds < 1:
        parser.error(f"give at least {max(AT_ONCE)} jobs and one round")
    with contextlib.ExitStack() as stack:
        bench = Bench(options.supd_bin.resolve(), stack)
        ways = {
            BARE: bench.bare,
            "`spawn` with `follow`, on one connection": bench.through_socket,
            "a `supctl spawn --wait` for each job": bench.through_supctl,
        }
        rates = {(way, at_once): [] for way in ways for at_once in AT_ONCE}
        memory = []
        for _ in range(options.rounds):
            for (way, at_once), samples in rates.items():
                began = time.monotonic()
                ways[way](options.jobs, at_once)
                samples.append(options.jobs / (time.monotonic() - began))
            memory.append(bench.memory_kib())

    def cell(way, at_once):
        rate, bare = (statistics.median(rates[each, at_once]) for each in (way, BARE))
        return number(rate) + ("" if way == BARE else f" (× {rate / bare:.2f})")

    rows = [[way, *(cell(way, at_once) for at_once in AT_ONCE)] for way in ways]
    print(table([["median jobs per second", *(f"{each} at a time" for each in AT_ONCE)], *rows]))
    in_round = 2 * len(AT_ONCE) * options.jobs
    print(f"\nThe daemon's memory after each {in_round:,} jobs, in KiB: {', '.join(map(str, memory))}")


if __name__ == "__main__":
    main()
