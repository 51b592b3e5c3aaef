"""The supd under test, its clients, and what its workers report."""

import contextlib
import json
import os
import re
import resource
import select
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from daemons import CRASH_IN_LOG, Kills, daemon_of

HERE = Path(__file__).parent
TIMEOUT_S = 60
BYSTANDER = "bystander"
# In supd's own lines. No worker is sent these signals, so they are crashes of the supervisor process.
FAILURE_IN_LOG = re.compile(
    rb"after the upgrade|cannot take over|will not survive|has not ended|Sanitizer|runtime error"
    rb"|signal (SEGV|ABRT|BUS|ILL)"
)


class CheckFailed(Exception):
    """supd did something that it must not."""


class Client:
    """A connection that waits for one reply, which `answered` gets."""

    def __init__(self, connection, request, answered):
        self.connection, self.request, self.answered = connection, request, answered
        self.text = b""
        self.may_be_cut_off = False  # it was waiting when the daemon was killed

    def read_reply(self):
        """None while more is to come, and empty if it has been cut off."""
        part = b""
        with contextlib.suppress(ConnectionResetError):
            part = self.connection.recv(1 << 16)
        if not part:
            if self.may_be_cut_off:
                return b""
            raise CheckFailed(f"supd hung up without an answer to {self.request}")
        self.text += part
        if not part.endswith(b"\n"):
            return None
        *earlier, last = self.text.splitlines()
        self.text = b""
        if any(line.startswith(b'{"version"') for line in earlier):
            raise CheckFailed(f"something followed the answer to {self.request}")
        return last if last.startswith(b'{"version"') else None


def encode(command, **fields):
    return json.dumps({"version": 1, "command": command, **fields}).encode() + b"\n"


class Harness:
    def __init__(self, programs):
        """Starts supd in the current folder."""
        shutil.copy(programs / "supd", "supd")
        shutil.copy(HERE / "branch.toml", ".")
        subprocess.run(["cc", "-O1", "-static", "-o", "worker", HERE / "worker.c"], check=True)
        self.write_tree(0)
        os.mkfifo("starts")
        os.chmod("starts", 0o666)
        self.starts_fifo = os.open("starts", os.O_RDWR)
        self.pidfds = {}  # a pidfd by name
        self.waiting = {}  # a Client by descriptor
        self.idle = []
        self.answers = self.cut_off = self.starts = 0
        self.kills = Kills()
        self.poller = select.epoll()
        self.poller.register(self.starts_fifo, select.EPOLLIN)

        env = {
            **os.environ,
            "STARTS_FIFO": os.path.abspath("starts"),
            "PATH": f"{os.getcwd()}:{os.environ['PATH']}",
            # The sanitizer would report the SEGV that a fault sends. Any other still fails `check_log`.
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":handle_segv=0",
        }
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self.log = open("supd.log", "a+b")
        self.reader = subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        streams = {"stdin": subprocess.DEVNULL, "stdout": self.reader.stdin, "stderr": self.log}
        self.supd = subprocess.Popen(["./supd", "--socket", "control", "tree.toml"], env=env, **streams)
        self.reader.stdin.close()
        self.wait_for(lambda: self.pidfds, "the first worker")
        self.call("wait", name="root")

    @staticmethod
    def write_tree(variant, ending=""):
        Path("tree.new").write_text((HERE / "tree.toml").read_text().replace(f"\n#{variant} ", "\n") + ending)
        os.rename("tree.new", "tree.toml")

    @staticmethod
    def connect(address="control"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(re.sub("^@", "\0", address))
        return connection

    def send(self, request, answered=None):
        connection = self.idle.pop() if self.idle else self.connect()
        connection.sendall(request)
        self.waiting[connection.fileno()] = Client(connection, request, answered)
        self.poller.register(connection, select.EPOLLIN)

    def call(self, command, **fields):
        replies = []
        self.send(encode(command, **fields), replies.append)
        self.wait_for(lambda: replies, f"an answer to {command} {fields}")
        return replies[0]

    def close_idle_clients(self):
        while self.idle:
            self.idle.pop().close()

    def poll(self, seconds=0):
        for fd, _ in self.poller.poll(seconds):
            if fd == self.starts_fifo:
                self.read_start_reports()
            elif (line := self.waiting[fd].read_reply()) is not None:
                self.poller.unregister(fd)
                self.finish(self.waiting.pop(fd), line)

    def finish(self, client, line):
        if client.may_be_cut_off:
            client.connection.close()
        else:
            self.idle.append(client.connection)
        self.answers += bool(line)
        self.cut_off += not line
        if line and client.answered:
            client.answered(json.loads(line))

    def daemon(self):
        """The keeper must not be suspended."""
        found = []

        def is_found():
            found.append(daemon_of(self.supd.pid))
            return found[-1]

        self.wait_for(is_found, "a daemon", pause=0)
        self.kills.note_recovery()
        return found[-1]

    def kill_daemon(self, daemon, number):
        """Only the clients that exist by its death may be cut off. Any later one must get its answer."""
        self.kills.send(daemon, number)
        if not daemon.has_exited(TIMEOUT_S):
            raise CheckFailed(f"the daemon has survived {number.name}")
        self.kills.total += 1
        self.kills.unrecovered += 1
        self.kills.during_upgrades += any(each.request == encode("upgrade") for each in self.waiting.values())
        self.close_idle_clients()
        for client in self.waiting.values():
            client.may_be_cut_off = True

    def read_start_reports(self):
        for line in os.read(self.starts_fifo, 1 << 16).decode().splitlines():
            name, pid = line.split()
            if pid == "duplicate":
                raise CheckFailed(f"{name} was started while something of its last run was alive")
            self.starts += 1
            if name == BYSTANDER:
                continue
            self.forget(name)
            with contextlib.suppress(ProcessLookupError):
                self.pidfds[name] = os.pidfd_open(int(pid))

    def forget(self, name):
        if name in self.pidfds:
            os.close(self.pidfds.pop(name))

    def signal_worker(self, name, number):
        """Whether the worker was alive to get the signal."""
        if not select.select([self.pidfds[name]], [], [], 0)[0]:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self.pidfds[name], number)
                return True
        self.forget(name)
        return False

    def wait_for(self, condition, what, pause=0.01):
        """`what` may be a function, called on failure."""
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if self.supd.poll() is not None:
                raise CheckFailed(f"supd ended with status {self.supd.returncode}")
            if time.monotonic() > deadline:
                raise CheckFailed(f"waited {TIMEOUT_S} s in vain for {what() if callable(what) else what}")
            self.poll(pause)

    def wait_for_answers(self, all_but=0):
        self.wait_for(
            lambda: len(self.waiting) <= all_but,
            lambda: f"answers to {[client.request for client in self.waiting.values()]}",
        )

    def check_log(self):
        self.log.seek(0)
        for line in self.log:
            if (FAILURE_IN_LOG.search(line) or CRASH_IN_LOG.search(line)) and not self.kills.explain(line):
                raise CheckFailed(f"supd said: {line.decode(errors='replace')}")
        self.log.truncate(0)
