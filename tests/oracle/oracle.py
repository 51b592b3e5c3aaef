#!/usr/bin/python3
"""Compares supd with Erlang/OTP's supervisor. See README.md."""

import argparse
import os
import shutil
import signal
import sys
import tempfile

from replay import Run, build_actor
from cases import CASES, Case, features_of
from expect import Difference, stages_of, text
from generate import Generated
from otp import Otp
from tree import to_toml

FEATURES = ("core", "all", "extended", "owners")  # each has all of the one before


def print_list(heading, items, otherwise="nothing"):
    lines = [[]]
    for item in items or [otherwise]:
        if lines[-1] and len(", ".join([*lines[-1], item])) > 86:
            lines.append([])
        lines[-1].append(item)
    print(f"    {heading:9}" + (",\n" + " " * 13).join(map(", ".join, lines)))


def print_steps(root, records):
    for number, record in enumerate(records):
        refusal = "" if record.result == "ok" else f"  (fails: {record.result})"
        print(f"step {number}: {' '.join(record.step)}{refusal}")
        print_list("OTP", [text(stage) for stage in stages_of(root, record.events)])
        if record.heard:
            print_list("heard", [" ".join(message) for message in record.heard])
        print_list("running", record.running, f"nothing (root: {record.outcome()})")


def compare(scenario, records, options, actor):
    with Run(scenario.root, options.bin, actor, options.patience) as run:
        for number, record in enumerate(records):
            try:
                run.check(record)
            except Difference as difference:
                print(f"FAIL {scenario.name}, step {number} ({' '.join(record.step)}): {difference}")
                if not options.brief:
                    print("\n" + to_toml(scenario.root))
                    print_steps(scenario.root, records[: number + 1])
                    print_list("supd", [text([event]) for event in run.actors.expectation.seen])
                    for line in run.output("supd.out", "supd.err").splitlines()[-15:]:
                        print("    | " + line)
                    print()
                return False
    return True


def seed_range(argument):
    first, _, last = argument.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    if not seeds:
        raise ValueError
    return seeds


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bin", metavar="DIR", type=os.path.abspath, help="the directory that holds supd and supctl")
    add("--seeds", metavar="A-B", type=seed_range, default=(), help="the random scenarios to run")
    add("--features", choices=FEATURES, default="all", help="what the scenarios may use (default all)")
    add("--cases", metavar="NAMES", default="all", help="fixed cases: all (default), own, none, or a,b,...")
    add("--show", metavar="SEED", help="print a seed or a fixed case as OTP plays it, and exit")
    add("--patience", metavar="SECONDS", type=float, default=3, help="the wait for one event (default 3)")
    add("--max-failures", metavar="N", type=int, help="stop after this many")
    add("--brief", action="store_true", help="one line for each failure")
    options = parser.parse_args()

    if options.cases in ("all", "own"):
        last = FEATURES.index(options.features)
        wanted = FEATURES[last if options.cases == "own" else 0 : last + 1]
        options.cases = [name for name, case in CASES.items() if features_of(*case) in wanted]
    else:
        options.cases = [] if options.cases == "none" else options.cases.split(",")
    shown_case = [options.show] if options.show and not options.show.isdigit() else []
    for name in options.cases + shown_case:
        if name not in CASES:
            parser.error(f"no case named {name}; there are: {' '.join(CASES)}")
    if not shutil.which("escript"):
        parser.error("escript (Erlang/OTP 24 or later) is not on the PATH")
    if not options.show:
        if not (options.bin and all(shutil.which(f"{options.bin}/{name}") for name in ("supd", "supctl"))):
            parser.error("--bin must name a directory that holds supd and supctl")
        if not (options.cases or options.seeds):
            parser.error("nothing to run")
    return options


def load(name, features):
    return Case(f"case {name}", *CASES[name]) if name in CASES else Generated(int(name), features)


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    for variable in ("SUPD_SOCKET", "NOTIFY_SOCKET"):  # keep supd away from whatever supervises us
        os.environ.pop(variable, None)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with Otp() as otp, tempfile.TemporaryDirectory(prefix="oracle-") as directory:
        if options.show:
            scenario = load(options.show, options.features)
            print(to_toml(scenario.root))
            print_steps(scenario.root, otp.play(scenario))
            return 0
        actor = build_actor(directory)
        passed = failed = 0
        for name in [*options.cases, *options.seeds]:
            scenario = load(name, options.features)
            # What OTP refuses outright, supd may accept: its commands are goals.
            records = [record for record in otp.play(scenario) if record.result == "ok" or record.events]
            if compare(scenario, records, options, actor):
                passed += 1
            else:
                failed += 1
                if failed == options.max_failures:
                    break
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
