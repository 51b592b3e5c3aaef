#!/usr/bin/python3
"""Measures supd beside the process supervisors found on PATH. The method is in README.md.

Exit status: 0, 1 if a peer failed a measurement, 2 for a bad call or a machine that cannot run it.
"""
import argparse
import json
import math
import os
import platform
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from metrics import METRICS
from peers import PEERS, Supd
from report import markdown, notes
from rounds import Benchmark
from sandbox import NAMESPACE, build_helpers


def parse_args():
    def names(known):
        def parse(text):
            if unknown := set(text.split(",")) - set(known):
                raise argparse.ArgumentTypeError(f"unknown: {', '.join(sorted(unknown))}")
            return list(dict.fromkeys(text.split(",")))

        return dict(type=parse, default=list(known), help=f"of {', '.join(known)} (default: all)")

    def sizes(text):
        return [int(n) for n in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supd-bin", metavar="DIR", help="where supd and supctl are (default: PATH)")
    parser.add_argument("--only", metavar="METRIC,...", **names(METRICS))
    parser.add_argument("--peers", metavar="A,B", **names(PEERS))
    parser.add_argument(
        "--n", type=sizes, metavar="N,...", help="workers, in place of each metric's own sizes"
    )
    parser.add_argument(
        "--effort", type=float, default=1, metavar="X", help="multiplies repeats and time limits"
    )
    parser.add_argument(
        "--json", type=argparse.FileType("w"), metavar="FILE", help="also save the results, for report.py"
    )
    args = parser.parse_args()
    if not 0 < args.effort < math.inf or min(args.n or [1]) < 1:
        parser.error("--n and --effort must be positive")
    if args.supd_bin and (missing := Supd(Path(), args.supd_bin).missing):
        parser.error(f"no {', '.join(missing)} in {args.supd_bin}")
    return args


def summary(values):
    values = sorted(values)
    p90, p99 = (values[math.ceil(len(values) * percent / 100) - 1] for percent in (90, 99))
    figures = dict(median=statistics.median(values), p90=p90, p99=p99, min=values[0], max=values[-1])
    return {**{name: round(value, 4) for name, value in figures.items()}, "samples": len(values)}


def busy_cpus():
    """How many CPUs other work is using just now."""

    def idle_s():
        return float(Path("/proc/uptime").read_text().split()[1])

    before = idle_s()
    time.sleep(0.25)
    return max(0, round(os.cpu_count() - (idle_s() - before) / 0.25, 1))


def machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cpus": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "kernel": re.match(r"[\d.]*", platform.release())[0],
    }


def run(args, helpers):
    peers = [
        PEERS[name](helpers, args.supd_bin if issubclass(PEERS[name], Supd) else None) for name in args.peers
    ]
    benchmark = Benchmark([peer for peer in peers if not peer.missing], args.n, args.effort)
    for program in [*helpers.iterdir(), *(file for peer in benchmark.peers for file in peer.bin.values())]:
        with open(program, "rb") as file:  # until it is written back, a new binary's code counts as dirty
            os.fsync(file)
    busy = {}
    for metric in dict.fromkeys(METRICS[name] for name in args.only):
        busy[metric.__name__], began = busy_cpus(), time.monotonic()
        metric(benchmark)
        print(f"benchmark: {metric.__name__} took {time.monotonic() - began:.0f} s", file=sys.stderr)

    def family(row):
        return row.partition("/")[0]

    families = list(dict.fromkeys(family(row) for row, _ in benchmark.samples))
    rows = sorted(benchmark.samples, key=lambda key: families.index(family(key[0])))
    return {
        "machine": {**machine(), "busy_cpus_before": busy},
        "settings": {peer.name: " ".join(peer.__doc__.split()) for peer in benchmark.peers},
        "skipped": {peer.name: f"not on PATH: {', '.join(peer.missing)}" for peer in peers if peer.missing},
        "results": {
            row: {
                "unit": unit,
                "peers": {name: summary(values) for name, values in benchmark.samples[row, unit].items()},
            }
            for row, unit in rows
            if family(row).partition(".")[0] in args.only
        },
        "omitted": {case: why for case, why in benchmark.omitted.items() if why},
        "failed": {case: why for case, why in benchmark.failed.items() if why},
    }


def main():
    args = parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that the sandboxes are removed
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))
    with tempfile.TemporaryDirectory(prefix="benchmark-") as helpers:
        try:
            subprocess.run([*NAMESPACE, "true"], check=True)
            build_helpers(Path(helpers))
        except (OSError, subprocess.CalledProcessError) as error:
            print(
                f"benchmark: needs PID namespaces, util-linux and a static-linking cc: {error}",
                file=sys.stderr,
            )
            return 2
        report = run(args, Path(helpers))
    if args.json:
        json.dump(report, args.json, indent=1)
    print(markdown(report), notes(report), sep="\n\n")
    return 1 if report["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
