"""Running, finding and ending processes. Only those below the test's own process are ever signalled."""

import contextlib
import itertools
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from .waiting import PATIENCE, eventually

PYTHON = "/usr/bin/python3"
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")
FLAGS, END_OF_ENVIRONMENT = 9, 51  # fields of /proc/PID/stat
FORKED_WITHOUT_EXEC = 0x40
FIRST_PORT = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
ports = itertools.cycle(range(FIRST_PORT, FIRST_PORT + 500))


def run(*command, status=0, **options):
    """Runs a command to its end, and checks its exit status unless that is given as None."""
    __tracebackhide__ = True
    options = {"timeout": 3 * PATIENCE, "errors": "replace", **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert status in (None, result.returncode), f"expected exit status {status}: {result}"
    return result


def read_proc(pid, file):
    try:
        return Path(f"/proc/{pid}/{file}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def proc_status(pid):
    """The fields of /proc/PID/status, each as a list of words; empty once the process is reaped."""
    lines = (line.partition(":") for line in read_proc(pid, "status").splitlines())
    return {key: value.split() for key, _, value in lines}


def alive(pid):
    return proc_status(pid).get("State", "X")[0] not in "XZ"


def argv(pid):
    return read_proc(pid, "cmdline").split("\0")[:-1]


def stat_field(pid, number):
    """Numbered as in proc(5), from 4 on. It is None once the process is dead."""
    fields = read_proc(pid, "stat").rpartition(") ")[2].split()
    return int(fields[number - 3]) if fields and fields[0] not in "XZ" else None


def is_in_exec(pid):
    """supd takes an exec for done while /proc still shows supd's arguments and variables, or none."""
    is_copy_of_supd = (stat_field(pid, FLAGS) or 0) & FORKED_WITHOUT_EXEC and read_proc(
        pid, "comm"
    ) == "supd\n"
    return is_copy_of_supd or stat_field(pid, END_OF_ENVIRONMENT) == 0


def environment(pid):
    def read():  # a shell's `exec` empties it for a moment, so an empty one must stay so
        text = read_proc(pid, "environ")
        return (
            [text]
            if text or (stat_field(pid, END_OF_ENVIRONMENT) != 0 and not read_proc(pid, "environ"))
            else None
        )

    (text,) = eventually(read, f"process {pid} to finish its exec")
    return dict(entry.split("=", 1) for entry in text.split("\0") if "=" in entry)


def descriptors(pid):
    found = {}
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(fd.name)] = os.readlink(fd)
    return found


def children(pid):
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [int(child) for thread in threads for child in read_proc(pid, f"task/{thread}/children").split()]


def descendants(pid=None):
    """By default the test's own, which include every orphan: it is a subreaper."""
    return [each for child in children(pid or os.getpid()) for each in (child, *descendants(child))]


def send(pid, number):
    ancestor = pid
    while ancestor != os.getpid():
        assert ancestor > 1, f"process {pid} is gone, or is not this test's"
        ancestor = int(proc_status(ancestor).get("PPid", [0])[0])
    os.kill(pid, number)


def suspend(pid):
    """Sends STOP, and returns once it has taken effect."""
    send(pid, signal.SIGSTOP)
    eventually(lambda: proc_status(pid)["State"][0] == "T", f"process {pid} to stop")


def end_children(spared):
    def none_left():
        left = set(children(os.getpid())) - set(spared)
        for pid in left:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
        return not left

    eventually(none_left, "the test's processes to end")


def free_port():
    """Each of pytest's processes has a range of its own, below those that the kernel gives to clients."""
    for port in itertools.islice(ports, 500):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError(f"no port from {FIRST_PORT} on is free")
