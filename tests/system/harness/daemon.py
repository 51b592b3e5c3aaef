"""One supd under test."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
from textwrap import dedent

from .client import Client
from .processes import (
    SANITIZER_REPORT,
    alive,
    argv,
    children,
    descendants,
    descriptors,
    is_in_exec,
    proc_status,
    run,
    send,
)
from .terminal import Terminal
from .waiting import eventually

CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
DAEMON_CRASH = re.compile(
    r"the daemon \(pid \d+\) (?:was killed|had an uncaught|exited).*|its daemon has crashed.*"
)
numbers = itertools.count(1)


def flatten(node):
    yield node
    for child in node.get("children", ()):
        yield from flatten(child)


class Supd:
    """Starts supd in `folder`, on the tree made of `parts`, which it writes to `file`.

    With no parts it runs an existing `file`, or none at all if that is None. `socket=None` leaves the
    choice to supd. `flags` are options of supd, `command` follows `--`,
    `under` is a prefix for the command line, and `env` adds to
    the environment. `program` may be a script that becomes supd. Other options go to Popen.
    """

    def __init__(
        self,
        folder,
        *parts,
        file="supd.toml",
        socket="control",
        program="supd",
        flags=(),
        command=(),
        under=(),
        env=None,
        terminal=False,
        **options,
    ):
        self.folder = folder
        self.file = file and folder / file
        self.socket = socket and folder / socket
        self.env = {**os.environ, **(env or {})}
        self.supctl = "supctl"
        self.ctl_under = []
        self.crashes_allowed = 0  # add to it if the test ends a daemon other than by `crash_daemon`
        self.notes_seen = len(self.notes())
        if parts:
            self.write(*parts)
        number = next(numbers)
        self.stdout_file, self.stderr_file = folder / f"stdout.{number}", folder / f"stderr.{number}"
        line = [*under, program, *flags, *self.socket_option(), *([self.file] if file else [])]
        line = list(map(str, [*line, "--", *command] if command else line))
        options = {"cwd": folder, "env": self.env, **options}
        with open(self.stdout_file, "ab") as stdout, open(self.stderr_file, "ab") as stderr:
            self.terminal = Terminal(*line, **options) if terminal else None
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = (
                self.terminal.process
                if terminal
                else subprocess.Popen(line, start_new_session=True, **{**streams, **options})
            )
        self.forks = any(word in ("--fork", "nsenter") for word in under)

    def write(self, *parts):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text("\n".join(map(dedent, parts)))

    def socket_option(self):
        return ["--socket", self.socket] if self.socket else []

    # supd's own process

    @property
    def own_pid(self):
        """As the test sees it, also from outside a PID namespace."""
        return eventually(lambda: children(self.process.pid))[0] if self.forks else self.process.pid

    @property
    def daemon_pid(self):
        """Of the process that supervises, which is the keeper's child. As the test sees it, too."""
        keeper = self.own_pid
        return eventually(lambda: [p for p in children(keeper) if argv(p) == argv(keeper) and alive(p)])[-1]

    def crash_daemon(self, number=signal.SIGKILL):
        """Returns the pid that the daemon had, once the next one has logged its recovery."""
        __tracebackhide__ = True
        pid, earlier = self.daemon_pid, len(self.daemon_crashes())
        self.crashes_allowed += 1
        send(pid, number)
        eventually(lambda: len(self.daemon_crashes()) > earlier, "supd to recover")
        return pid

    @contextlib.contextmanager
    def daemon_down(self):
        """The block runs between a crash and its recovery, which waits because the keeper is suspended."""
        pid, earlier = self.daemon_pid, len(self.daemon_crashes())
        self.crashes_allowed += 1
        self.send(signal.SIGSTOP)
        try:
            eventually(lambda: proc_status(self.own_pid)["State"][0] == "T")
            send(pid, signal.SIGKILL)
            eventually(lambda: proc_status(pid)["Threads"] == ["1"] and not alive(pid))
            yield
        finally:
            self.send(signal.SIGCONT)
        eventually(lambda: len(self.daemon_crashes()) > earlier, "supd to recover")

    def daemon_crashes(self):
        return DAEMON_CRASH.findall(self.stderr())

    def count_descriptors(self):
        """Once the daemon watches its socket's file, a moment after its start, and its threads have ended."""
        eventually(lambda: "anon_inode:inotify" in descriptors(self.own_pid).values())
        eventually(lambda: proc_status(self.daemon_pid)["Threads"] == ["1"])
        return len(descriptors(self.own_pid))

    def send(self, number):
        send(self.own_pid, number)

    def running(self):
        if self.terminal:
            self.terminal.text()  # a full terminal would hold up its writers
        return self.process.poll() is None

    def wait_exit(self):
        eventually(lambda: not self.running(), "supd to exit")
        return self.process.returncode

    def terminate(self):
        self.send(signal.SIGTERM)
        return self.wait_exit()

    def close(self):
        """Ends supd by its own means if it can, so that a sanitizer gets to look for leaks."""
        for number in [signal.SIGTERM, *[signal.SIGINT] * 20]:
            if not self.running():
                break
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                for pid in children(self.process.pid) if self.forks else [self.process.pid]:
                    os.kill(pid, number)
                self.process.wait(0.15)
        self.process.kill()
        self.process.wait()
        if self.terminal:
            self.terminal.hang_up()

    def check_no_crash(self):
        assert -self.process.returncode not in CRASHES, f"supd crashed:\n{self.stderr()[-3000:]}"
        assert not SANITIZER_REPORT.search(self.stderr()), self.stderr()[-6000:]
        # The keeper recovers from a crash so well that the test itself would pass.
        crashes = self.daemon_crashes()
        assert len(crashes) <= self.crashes_allowed, f"supd's daemon crashed: {crashes}"

    # Commands

    def ctl_line(self, *arguments):
        return list(map(str, [*self.ctl_under, self.supctl, *self.socket_option(), *arguments]))

    def ctl(self, *arguments, **options):
        """Runs supctl, which must exit with `status` (0; None for any). Returns stdout, stderr and so on."""
        __tracebackhide__ = True
        return run(*self.ctl_line(*arguments), **{"cwd": self.folder, "env": self.env, **options})

    def ctl_later(self, *arguments, **options):
        """Starts supctl, and returns its Popen."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, "env": self.env, "text": True, **streams, **options}
        return subprocess.Popen(self.ctl_line(*arguments), **options)

    def client(self):
        return Client(self.socket)

    def call(self, command, **fields):
        """The result of one request, which must succeed."""
        with self.client() as client:
            reply = client.call(command, **fields)
        assert reply["ok"], reply
        return reply["result"]

    # States

    def node(self, name="root"):
        """A node of `status --json`, or an empty one if there is none or no daemon answers."""
        if self.socket and "/" not in name:
            with contextlib.suppress(ConnectionError, FileNotFoundError), self.client() as client:
                return client.call("status", name=name).get("result", {})
            return {}
        return json.loads(self.ctl("status", name, "--json", status=None).stdout or "{}")

    def lasting_status(self):
        """Every node, without what changes by itself."""
        return [{**node, "uptime": None, "children": None} for node in flatten(self.node())]

    def state(self, name):
        return self.node(name).get("state")

    def children(self, name="root"):
        return [child["name"] for child in self.node(name)["children"]]

    def pids(self):
        """Of the workers that have one, by name."""
        return {node["name"]: node["pid"] for node in flatten(self.node()) if node["pid"]}

    def pid(self, name):
        """As the test sees it, also from outside a PID namespace."""

        def settled():  # its program can be running a moment before supd has seen the exec
            node = self.node(name)
            return [node] if node.get("pid") or node.get("state") != "starting" else None

        (node,) = eventually(settled, f"{name} to have a process")
        pid = node.get("pid")
        assert pid, f"{name} has no process: {node}"
        if self.forks:
            pid = next(
                p for p in descendants(self.own_pid) if proc_status(p).get("NSpid", [0])[-1] == str(pid)
            )
        eventually(lambda: not is_in_exec(pid), f"{name} to finish its exec")
        return pid

    def wait_until(self, name, condition, what):
        __tracebackhide__ = True

        def reached():
            gone = not self.running()
            node = self.node(name)
            if node and condition(node):
                return node
            assert not gone, f"supd exited {self.process.returncode} before {name} was {what}"

        return eventually(reached, lambda: f"{name} to be {what}; it is {self.node(name)}")

    def wait_state(self, name, state="running"):
        __tracebackhide__ = True
        return self.wait_until(name, lambda node: node["state"] == state, state)

    def wait_replaced(self, name, pid):
        __tracebackhide__ = True
        return self.wait_until(name, lambda n: n["state"] == "running" and n["pid"] != pid, "running anew")

    def wait_event(self, event, name):
        """Returns the first such event, past or to come."""
        with self.client() as client:
            client.send("events", recent=1000)
            while line := client.read():
                if (item := line.get("item")) and (item["event"], item["name"]) == (event, name):
                    return item
        raise AssertionError(f"supd ended with no event {event} of {name}")

    # Ending and finding processes

    def kill(self, name, number=signal.SIGKILL):
        """Ends a worker behind supd's back. Returns its pid, once it is dead."""
        pid = self.pid(name)
        send(pid, number)
        eventually(lambda: not alive(pid), f"{name} to die")
        return pid

    def crash(self, name):
        """An actor exits 3."""
        return self.kill(name, signal.SIGUSR2)

    def finish(self, name):
        """An actor exits 0."""
        return self.kill(name, signal.SIGUSR1)

    def find(self, *words):
        """The test's live processes that have exactly this command line."""
        return [pid for pid in descendants() if argv(pid) == list(words)]

    # Output, logs and the actors' notes

    def stdout(self):
        return self.stdout_file.read_text(errors="replace")

    def stderr(self):
        return self.terminal.text() if self.terminal else self.stderr_file.read_text(errors="replace")

    def wait_output(self, pattern):
        """Returns the match of a regular expression in supd's stdout."""
        __tracebackhide__ = True
        return eventually(lambda: re.search(pattern, self.stdout(), re.M), f"{pattern!r} on supd's stdout")

    def wait_log(self, pattern):
        """The same for supd's own lines."""
        __tracebackhide__ = True
        return eventually(lambda: re.search(pattern, self.stderr(), re.M), f"{pattern!r} on supd's stderr")

    def notes(self):
        return (self.folder / "journal").read_text().split("\n")[:-1]

    def take_notes(self, count=0):
        """What the actors have noted since the last look, once there are `count` notes."""
        __tracebackhide__ = True

        def new():
            return self.notes()[self.notes_seen :]

        eventually(lambda: len(new()) >= count, lambda: f"{count} notes; there are only {new()}")
        notes = new()
        self.notes_seen += len(notes)
        return notes

    def expect(self, *notes):
        """The actors have noted just this, in this order, since the last look or the end of the start."""
        __tracebackhide__ = True
        assert self.take_notes(len(notes)) == list(notes)

    def expect_in_any_order(self, *notes):
        __tracebackhide__ = True
        assert sorted(self.take_notes(len(notes))) == sorted(notes)
