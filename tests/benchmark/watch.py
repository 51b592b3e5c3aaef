#!/usr/bin/python3
"""Measures what `watch` adds to a start, and how soon a saved fix brings back a worker that is in backoff."""
import argparse
import os
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from chart import number
from procfs import count_watches
from report import table

FOLDERS, FILES_IN_EACH = 5000, 10

TREE = """
[supervisor.root]
backoff = { min = "1h", max = "1h" }
[worker.app]
command = ["sh", "app.sh"]
directory = "project"
"""


def make_project(project):
    for folder_number in range(FOLDERS):
        folder = project / str(folder_number // 100) / str(folder_number)
        folder.mkdir(parents=True)
        for file_number in range(FILES_IN_EACH):
            (folder / f"{file_number}.py").touch()


def trial(program, folder, watches):
    """The times in ms until the tree is up, until every folder is watched, and from a fix to the new run."""
    script = folder / "project/app.sh"
    script.write_text("exit 1\n")
    (folder / "supd.toml").write_text(TREE + ('watch = ["**"]' if watches else ""))
    (folder / "notify").unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(folder / "notify"))
        env = {"PATH": os.defpath, "SUPD_SOCKET": folder / "control", "NOTIFY_SOCKET": folder / "notify"}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        began = time.monotonic()
        with subprocess.Popen([program, "supd.toml"], cwd=folder, env=env, **streams) as supd:
            try:
                while b"READY=1" not in notices.recv(4096):
                    pass
                times = [time.monotonic() - began]
                if watches:
                    # The keeper has the same descriptors as the daemon.
                    while count_watches(Path(f"/proc/{supd.pid}")) < FOLDERS * 1.01:
                        time.sleep(0.02)
                    times.append(time.monotonic() - began)
                    next(line for line in supd.stdout if " in 1h" in line)
                    time.sleep(0.5)
                    saved = time.monotonic()
                    script.write_text("echo mended; exec sleep inf\n")
                    next(line for line in supd.stdout if "mended" in line)
                    times.append(time.monotonic() - saved)
            finally:
                supd.terminate()
    return [each * 1e3 for each in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supd-bin", type=Path, default="build/bin", help="the folder that holds supd")
    parser.add_argument("--rounds", type=int, default=9, help="how often each trial is repeated")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("give at least one round")
    program = options.supd_bin.resolve() / "supd"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_project(folder / "project")
        runs = [trial(program, folder, False) + trial(program, folder, True) for _ in range(options.rounds)]
    names = [
        "until the tree is up, without `watch`",
        "until the tree is up, with `watch`",
        "until every folder is watched",
        "from a saved fix to the worker's first output",
    ]
    rows = [
        [what, number(statistics.median(times)), number(max(times))] for what, times in zip(names, zip(*runs))
    ]
    print(table([["time", "median, ms", "longest, ms"], *rows]))


if __name__ == "__main__":
    main()
