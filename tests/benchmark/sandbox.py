"""The C helpers, and one supervisor running in its own directory and PID namespace."""
import collections
import contextlib
import os
import platform
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from procfs import field_sums, memory_files_kib

LOG_LINES = 500_000
STALL_S = 10  # a wait fails after this long without a new event
EVENT = struct.Struct("iiq")  # as report() in c/bare.h writes it
Event = collections.namedtuple("Event", "value ns")

# Killing the harness kills unshare, which kills PID 1, which ends everything inside.
NAMESPACE = [
    "setpriv",
    "--pdeathsig",
    "KILL",
    "unshare",
    *(["-Ur"] if os.geteuid() else []),
    "-pf",
    "--mount-proc",
    "--kill-child",
]


class Failed(Exception):
    """This peer gave no figure here; the benchmark goes on without it."""


def build_helpers(into):
    bare = ["-DBARE", "-nostdlib", "-ffreestanding", "-fno-stack-protector"] * (
        platform.machine() == "x86_64"
    )
    for name, flags in dict(worker=bare, floor=bare, nsinit=bare, floorlog=[], stopwatch=[]).items():
        source = Path(__file__).parent / "c" / f"{name}.c"
        subprocess.run(
            [
                "cc",
                "-O2",
                "-Wall",
                "-D_GNU_SOURCE",
                "-static",
                "-s",
                f"-DLINES={LOG_LINES}",
                *flags,
                "-o",
                into / name,
                source,
            ],
            check=True,
        )


def sleep_until(ns, seconds):
    """Returns once `seconds` have passed since that reading of CLOCK_MONOTONIC."""
    time.sleep(max(0, seconds - (time.monotonic_ns() - ns) / 1e9))


def scratch_root():
    """A tmpfs if there is a usable one, so that the disk's speed is not measured."""
    shm = "/dev/shm"
    return shm if os.access(shm, os.W_OK) and not os.statvfs(shm).f_flag & os.ST_NOEXEC else None


class Sandbox:
    def __init__(self, peer, n=1, metric=None):
        self.peer, self.n, self.metric = peer, n, metric
        self.dir = Path(tempfile.mkdtemp(prefix="benchmark-", dir=scratch_root()))
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.dir), **peer.env(self.dir)}
        self.events = collections.defaultdict(list)
        self.event_file = open(self.dir / "events", "w+b", buffering=0)
        self.unshare = self.proc = None
        self.renewals = []  # when each upgrade or recovery was over
        self.inherited = 0  # how many workers had started before the latest

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.proc is not None:
            with contextlib.suppress(Failed):
                self.signal(1, signal.SIGKILL)  # unshare then returns once the namespace is empty
            os.close(self.proc)
        elif self.unshare:
            self.unshare.kill()
        if self.unshare:
            self.unshare.wait()
        self.unshare = self.proc = None
        self.event_file.close()
        shutil.rmtree(self.dir, ignore_errors=True)

    def start(self):
        """Returns when all n workers are in main(), and the peer has been through its history."""
        return self.boot().renew()

    def boot(self):
        """Launches the peer under the tiny init; returns when all n workers are in main()."""
        self._launch([self.peer.helpers / "nsinit", *self.peer.setup(self.dir, self.n, self.metric)])
        self.supervisor = self.wait("L")[0].value
        self.not_measured = {1}
        return self

    def start_as_pid1(self, wrap):
        self._launch(wrap(self.dir, self.peer.worker))
        self.supervisor, self.not_measured = 1, set()
        return self.renew()

    def renew(self):
        """Has a peer that is not fresh replace its daemon, which must leave every worker as it is."""
        if self.peer.replace_daemon:
            before = self._live_workers()
            self.peer.replace_daemon(self)
            self.renewals.append(time.monotonic_ns())
            self.inherited = len(self.events["U"])
            time.sleep(0.02)
            self._read_events()
            if self._live_workers() != before or len(self.events["U"]) != self.inherited:
                raise Failed(f"was not {self.peer.history} with the same workers")
        return self

    def inherit(self, index):
        """Renews if need be, so that the worker of the 'U' event at `index` is from an earlier daemon.

        The exit of such a worker takes another path than that of the daemon's own child.
        """
        if index >= self.inherited:
            self.renew()

    def workers(self):
        """The 'U' events of the latest n workers."""
        return self.events["U"][-self.n :]

    def path_of(self, pid):
        return Path(f"/proc/self/fd/{self.proc}/{pid}")

    def _live_workers(self):
        return {str(event.value) for event in self.workers()} & set(os.listdir(self.proc))

    def _read_events(self):
        """Whether there were any new ones."""
        data = self.event_file.read()
        for code, value, ns in EVENT.iter_unpack(data):
            self.events[chr(code)].append(Event(value, ns))
        return bool(data)

    def _launch(self, argv):
        with open(self.dir / "stdout", "ab") as out, open(self.dir / "stderr", "ab") as err:
            self.unshare = subprocess.Popen(
                [*NAMESPACE, *argv],
                cwd=self.dir,
                env=self.env,
                stdout=out,
                stderr=err,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.wait("U", self.n, poll=0.02)
        # Every signal goes through the namespace's own /proc, so none can reach anything outside.
        proc = os.open(f"/proc/{self.unshare.pid}/root/proc", os.O_RDONLY | os.O_DIRECTORY)
        if os.fstat(proc).st_dev == os.stat("/proc").st_dev:
            os.close(proc)
            raise Failed("the namespace has no /proc of its own")
        self.proc = proc

    def wait(self, kind, count=1, poll=0.005, stall=STALL_S):
        """The events of one kind, once there are `count`. Their times do not depend on `poll`."""
        progress = time.monotonic()
        while len(self.events[kind]) < count:
            time.sleep(poll)
            ended = self.unshare.poll() is not None
            if self._read_events():
                progress = time.monotonic()
            seen = len(self.events[kind])
            if seen < count and (ended or time.monotonic() - progress > stall):
                output = (self.dir / "stderr").read_text(errors="replace").strip()[-200:]
                how = "exited" if ended else "stalled"
                raise Failed(f"{how} at {seen} of {count} '{kind}' events: {output}")
        return self.events[kind]

    def signal(self, pid, sig):
        """Signals a pid of the namespace; returns CLOCK_MONOTONIC just before the call."""
        try:
            fd = os.open(str(pid), os.O_RDONLY, dir_fd=self.proc)
            try:
                ns = time.monotonic_ns()
                signal.pidfd_send_signal(fd, sig)
                return ns
            finally:
                os.close(fd)
        except (FileNotFoundError, ProcessLookupError):
            raise Failed(f"process {pid} died by itself") from None

    def kill_all(self, pids):
        """Returns CLOCK_MONOTONIC just before the first KILL."""
        with contextlib.ExitStack() as stack:
            handles = []
            for pid in pids:
                handles.append(os.open(str(pid), os.O_RDONLY, dir_fd=self.proc))
                stack.callback(os.close, handles[-1])
            ns = time.monotonic_ns()
            for handle in handles:
                signal.pidfd_send_signal(handle, signal.SIGKILL)
        return ns

    def own(self):
        """/proc directories of everything in the namespace but the workers and the tiny init."""
        others = self.not_measured | {event.value for event in self.events["U"]}
        found = [
            p
            for p in Path(f"/proc/self/fd/{self.proc}").iterdir()
            if p.name.isdigit() and int(p.name) not in others
        ]
        if str(self.supervisor) not in (p.name for p in found):
            raise Failed("the supervisor is gone")
        return found

    def memory_kib(self):
        """(PSS, dirty PSS, process count) of the supervisor's own processes.

        Private dirty memory would leave out the pages that a parent still shares with its fork.
        """
        processes = self.own()
        files = memory_files_kib(processes)
        pss, dirty = field_sums([p / "smaps_rollup" for p in processes], "Pss", "Pss_Dirty")
        return pss + files, dirty + files, len(processes)

    def activity(self):
        """(context switches, CPU ns) so far, over every thread of the supervisor's own processes."""
        switches = cpu = 0
        for task in [task for p in self.own() for task in (p / "task").iterdir()]:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # an idle thread can end
                cpu += int((task / "schedstat").read_text().split()[0])
                switches += sum(
                    field_sums([task / "status"], "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
                )
        return switches, cpu

    def timed(self, argv, pid1=False, check=True):
        """Runs a command in a namespace of its own (pid1) or as a user would: (ms, its stdout)."""
        stopwatch = self.peer.helpers / "stopwatch"
        prefix = [*NAMESPACE, stopwatch, "-1"] if pid1 else [stopwatch]
        with open(self.dir / "output", "w+b") as out:
            done = subprocess.run(
                [*prefix, *argv],
                cwd=self.dir,
                env=self.env,
                timeout=3 * STALL_S,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=subprocess.PIPE,
            )
        if check and done.returncode:
            raise Failed(f"{Path(argv[0]).name} exited {done.returncode}: {done.stderr[:200]!r}")
        return int(done.stderr.split()[-1]) / 1e6, (self.dir / "output").read_bytes()
