#!/usr/bin/python3
"""Compares supd with supervisord. See README.md."""

import argparse
import gc
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sandbox
from generate import generate
from launch import launch_reference, launch_supd
from reference import Reference
from replay import Replay

# Seeds that begin together would all want the processor at once.
STAGGER = 0.15


def step_in_words(step):
    if step["do"] == "ctl":
        return " ".join(["supervisorctl", *step["words"]])
    details = (f"{key}={value!r:.60}" for key, value in step.items() if key not in ("do", "files"))
    return " ".join([step["do"], *details])


def story(scenario, records):
    def files(texts):
        return [f"--- {path}\n{text.rstrip()}" for path, text in texts.items()]

    lines = [*files(scenario["files"]), f"--- supervisord {' '.join(scenario['flags'])}"]
    for number, record in enumerate(records):
        step, seen = record["step"], record["seen"]
        lines += [f"step {number}: {step_in_words(step)}", *files(step.get("files", {}))]
        if seen["command"]:
            lines += [f"    > {line:.150}" for line in seen["command"]["stdout"].splitlines()]
            lines.append(f"    exit {seen['command']['exit']}")
        lines += [f"    {label} starts" for label in seen["starts"]]
        lines += [f"    {label}: {', '.join(history)}" for label, history in seen["signals and ends"].items()]
        lines += [f"    | {line}" for line in seen.get("status", {}).get("stdout", "").splitlines()]
    return lines


def report(seed, scenario, records, outcome, brief):
    number = outcome.get("step")
    place = "" if number is None else f", step {number} ({step_in_words(records[number]['step'])})"
    lines = [f"FAIL seed {seed}{place}: {outcome['failure']}"]
    width = 400 if brief else 4000
    for keys, expected, actual in outcome.get("differences", [])[: 3 if brief else None]:
        lines.append(f"  {' / '.join(keys)}")
        lines += [f"    supervisord: {expected:.{width}}", f"    tested:      {actual:.{width}}"]
    if not brief:
        lines += story(scenario, records[: (number or 0) + 1])
        lines += ["--- the daemon's last output", *outcome.get("output", "").splitlines()[-25:], ""]
    print("\n".join(lines), flush=True)


def transcript_of(scenario, options, tools):
    key = hashlib.sha256(json.dumps(scenario).encode()).hexdigest()
    cached = options.cache and options.cache / f"{key}.json"
    if cached and cached.exists():
        return json.loads(cached.read_text())
    transcript = sandbox.run_inside(
        tools, scenario["owner"], lambda: Reference(scenario, options.patience).play()
    )
    if cached and "records" in transcript:
        partial = cached.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(transcript))
        partial.rename(cached)
    return transcript


def play(seed, options, tools):
    scenario = generate(seed)
    outcome = transcript_of(scenario, options, tools)
    records = outcome.get("records", [])
    if records and options.show:
        print("\n".join(story(scenario, records)), flush=True)
    elif records and not options.record:
        launch = launch_reference if options.itself else launch_supd
        outcome = sandbox.run_inside(
            tools, scenario["owner"], lambda: Replay(scenario, launch, options.patience).play(records)
        )
    if "failure" in outcome:
        report(seed, scenario, records, outcome, options.brief)
        os._exit(1)


def play_all(options, tools):
    """Returns the seeds that failed."""
    running, failed = {}, []

    def finish_one():
        pid, status = os.wait()
        seed = running.pop(pid)
        if status:
            failed.append(seed)

    gc.freeze()  # A collection in a fork would copy every page.
    for seed in options.seeds:
        if len(running) == options.jobs:
            finish_one()
        running[sandbox.fork(lambda: play(seed, options, tools))] = seed
        time.sleep(STAGGER)
    while running:
        finish_one()
    return sorted(failed)


def seed_list(argument):
    seeds = []
    for item in argument.split(","):
        first, _, last = item.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    if not seeds:
        raise ValueError
    return seeds


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True).add_argument
    mode("--bin", metavar="DIR", type=Path, help="test the supd and supctl in this directory")
    mode("--itself", action="store_true", help="test supervisord against itself")
    mode("--record", action="store_true", help="only fill the cache")
    mode("--show", action="store_true", help="print each seed as supervisord plays it")
    add = parser.add_argument
    add("--seeds", metavar="A-B,C", type=seed_list, required=True, help="the scenarios to run")
    add("--cache", metavar="DIR", type=Path, help="keep supervisord's transcripts here, and use those it has")
    add("--jobs", metavar="N", type=int, default=40, help="how many seeds run at once (default 40)")
    add("--patience", metavar="SECONDS", type=float, default=30, help="the limit of one wait (default 30)")
    add("--brief", action="store_true", help="leave the files and the earlier steps out of a failure")
    options = parser.parse_args()
    if options.bin and not all(shutil.which(options.bin / name) for name in ("supd", "supctl")):
        parser.error("--bin must name a directory that holds supd and supctl")
    if options.record and not options.cache:
        parser.error("--record needs --cache")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not sandbox.is_possible():
        parser.error("it needs root, and the right to make namespaces")
    return options


def main():
    options = parse_options()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="oracle-") as tools:
        source = Path(__file__).with_name("actor.c")
        subprocess.run(["cc", "-O1", "-static", "-o", f"{tools}/actor", source], check=True)
        for name in ("supd", "supctl") if options.bin else ():
            shutil.copy(options.bin / name, tools)
        for path in (Path(tools), *Path(tools).iterdir()):
            path.chmod(0o755)
        failed = play_all(options, tools)
    if failed:
        print("failed seeds:", ",".join(map(str, failed)))
    print(f"{len(options.seeds) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
