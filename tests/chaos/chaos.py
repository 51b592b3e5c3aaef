"""Runs a mixed tree under random faults, in rounds, and checks supd after each. The seed fixes which faults
come, but not the kernel's timing."""

import argparse
import math
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import checks
from faults import Faults
from harness import CheckFailed, Harness

# A new daemon would hide a leak, so most rounds keep theirs. The last does too, for LeakSanitizer. An upgrade
# also replaces the keeper, so one round has crashes alone.
ROUNDS = 10
ROUNDS_WITH_CRASHES = (7, 8, 9)
ROUNDS_WITH_UPGRADES = (8, 9)
# After this many rounds, supd's bounded stores of output and history are full.
WARM_UP_ROUNDS = 2


def read_options():
    parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=3000)
    parser.add_argument("--kills", type=int, default=6, help="of the daemon, at least; each takes a second")
    parser.add_argument("--bin", type=Path, default="build/bin", help="the folder that holds supd")
    parser.add_argument("--slack", type=int, default=1024, help="KiB by which supd's memory may vary")
    return parser.parse_args()


def run_rounds(options, programs):
    harness = Harness(programs)
    faults = Faults(harness, random.Random(options.seed))
    # AddressSanitizer holds on to freed memory, and looks for leaks itself.
    checks_memory = b"__asan_init" not in Path("supd").read_bytes()
    began, usages = time.monotonic(), []
    print("round   faults  upgrades   kills  recoveries  descriptors  memory KiB  seconds")
    for number in range(1, ROUNDS + 1):
        bystander = checks.bystander_pid(harness)
        count = math.ceil(options.faults / ROUNDS)
        crashes = math.ceil(options.kills / len(ROUNDS_WITH_CRASHES)) if number in ROUNDS_WITH_CRASHES else 0
        faults.inject(count, number in ROUNDS_WITH_UPGRADES, crashes)
        harness.wait_for_answers()
        checks.check_processes(harness)
        if not bystander or checks.bystander_pid(harness) != bystander:
            raise CheckFailed("a worker that no fault has touched has lost its process")
        recoveries = checks.check_recoveries(harness)
        checks.restore_tree(harness)
        checks.check_processes(harness)
        usages.append(usage := checks.measure(harness, usages[0].descriptors if usages else math.inf))
        print(
            f"{number:5} {faults.counts.total():8} {faults.upgrades:9} {harness.kills.total:7}"
            f" {recoveries:11} {usage.descriptors:12} {usage.memory_kib:11} {time.monotonic() - began:8.1f}",
            flush=True,
        )
        if usage.descriptors > usages[0].descriptors:
            raise CheckFailed(f"descriptors grew from {usages[0].descriptors} to {usage.descriptors}")
        warm = max(each.memory_kib for each in usages[:WARM_UP_ROUNDS])
        if checks_memory and usage.memory_kib > warm + options.slack:
            raise CheckFailed(f"memory grew from {warm} KiB to {usage.memory_kib} KiB")
        harness.check_log()
    checks.check_shutdown(harness)
    print(", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in faults.counts.most_common()))
    print(
        f"{harness.starts} starts of workers, {harness.answers} answers and {harness.cut_off} clients cut off"
    )
    print("no zombie, stray, duplicate or leak")


def main():
    options = read_options()
    if os.getpid() != 1:
        sys.exit("This has to be PID 1 of a namespace of its own; start it with tests/chaos/run.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    programs = options.bin.resolve()
    folder = tempfile.mkdtemp(prefix="supd-chaos-")
    os.umask(0o022)
    os.chmod(folder, 0o755)
    os.chdir(folder)
    try:
        run_rounds(options, programs)
    except (CheckFailed, ConnectionError) as failure:
        os.system("tail -n 20 supd.log >&2")
        sys.exit(f"FAILED with seed {options.seed}: {failure}\nsupd's own lines are in {folder}/supd.log")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
