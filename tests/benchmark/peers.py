"""One adapter per peer. Each docstring is that peer's settings, and is printed with the results."""
import json
import math
import os
import shutil
import signal
import socket
import subprocess
import time


class Peer:
    programs = ()  # looked up on PATH; the peer is skipped if one is missing
    max_n = math.inf
    stop_signal = signal.SIGTERM
    stop_age = 0.2  # seconds the workers run before a timed stop
    runs_every_size = False  # even when a smaller one was slow
    restarts_groups = False  # one crash can restart all the workers

    # A peer is left out of the metrics that need what it lacks. `d` is the sandbox's directory.
    setup = None  # (d, n, metric) -> argv that supervises n workers
    status = None  # (d, n) -> (argv for one service, argv for all)
    log_files = None  # (d) -> the files that hold the captured output
    wrap = None  # (d, command) -> argv that runs command as a container's init does
    ask = None  # (d, command) -> the result; only for a peer that recovers from a crash of its own

    def __init__(self, helpers, path=None):
        self.helpers, self.worker = helpers, helpers / "worker"
        found = {name: shutil.which(name, path=path) for name in self.programs}
        self.missing = [name for name in found if not found[name]]
        self.bin = {name: os.path.abspath(file) for name, file in found.items() if file}

    def env(self, d):
        return {}

    def service_dirs(self, d, n, logger=None):
        """The daemontools layout: sv/wI/run, a symlink to the worker."""
        for i in range(n):
            (d / f"sv/w{i}").mkdir(parents=True)
            (d / f"sv/w{i}/run").symlink_to(self.worker)
        if logger:
            (d / "sv/w0/log/out").mkdir(parents=True)
            (d / "sv/w0/log/run").write_text(f"#!/bin/sh\nexec {logger} ./out\n")
            (d / "sv/w0/log/run").chmod(0o755)
        return d / "sv"


class Floor(Peer):
    """no libc; vfork + execve, sigtimedwait + wait4(pid); one kill() to the group stops all; status
    only execs and prints a line; logs: 1 MiB pipe, one timestamp and one write per 128 KiB read"""

    name, runs_every_size = "floor", True

    def setup(self, d, n, metric):
        if metric == "logs":
            return [self.helpers / "floorlog", self.worker]
        return [self.helpers / "floor", str(n), self.worker]

    def status(self, d, n):
        return [self.helpers / "floor"], [self.helpers / "floor"]

    def log_files(self, d):
        return [d / "stdout"]

    def wrap(self, d, command):
        return [self.helpers / "floor", "0", command]


class Runit(Peer):
    """run is a symlink to the worker, no finish; directory backdated (runsvdir sleeps 1 s on a fresh one);
    stopped by SIGHUP once the workers are 1.1 s old (runsv sleeps 1 s after a younger one);
    logs: svlogd -tt -b 65536, no rotation"""

    name, programs = "runit", ("runsvdir", "runsv", "sv", "svlogd")
    max_n, stop_signal, stop_age = 1000, signal.SIGHUP, 1.1

    def setup(self, d, n, metric):
        sv = self.service_dirs(d, n, metric == "logs" and "svlogd -tt -b 65536")
        if metric == "logs":
            (sv / "w0/log/out/config").write_text("s0\n")
        os.utime(sv, (time.time() - 60,) * 2)
        return [self.bin["runsvdir"], sv]

    def status(self, d, n):
        sv = [self.bin["sv"], "status"]
        return [*sv, f"./sv/w{n // 2}"], [*sv, *(f"./sv/w{i}" for i in range(n))]

    def log_files(self, d):
        return [d / "sv/w0/log/out/current"]


class S6(Peer):
    """run is a symlink to the worker, no finish; s6-svscan -c N+2, no periodic scan; restart:
    notification-fd (s6 waits 1 s unless the service had been ready for 1 s); status of all is a sh loop
    (s6-svstat takes one service); logs: s6-log -b T, no rotation"""

    name, programs = "s6", ("s6-svscan", "s6-supervise", "s6-svstat", "s6-log")

    def setup(self, d, n, metric):
        sv = self.service_dirs(d, n, metric == "logs" and "s6-log -b s200000000 T")
        if metric == "restart":
            for service in sv.iterdir():
                (service / "notification-fd").write_text("19\n")  # READY_FD in c/worker.c
        return [self.bin["s6-svscan"], "-c", str(n + 2), sv]

    def status(self, d, n):
        svstat = self.bin["s6-svstat"]
        return [svstat, f"sv/w{n // 2}"], ["/bin/sh", "-ec", 'for s in sv/w*; do "$0" $s; done', svstat]

    def log_files(self, d):
        return [d / "sv/w0/log/out/current"]


class Dinit(Peer):
    """--user --container --quiet, own socket, log level none; type = process, restart-delay = 0, no restart
    limit, smooth-recovery; boot waits-for each; no logs metric (it has no timestamping logger)"""

    name, programs = "dinit", ("dinit", "dinitctl")

    def setup(self, d, n, metric):
        (d / "sv").mkdir()
        for i in range(n):
            (d / f"sv/w{i}").write_text(
                f"type = process\ncommand = {self.worker}\nrestart = true\n"
                "smooth-recovery = true\nrestart-delay = 0\nrestart-limit-count = 0\n"
            )
        (d / "sv/boot").write_text("type = internal\n" + "".join(f"waits-for: w{i}\n" for i in range(n)))
        return [
            self.bin["dinit"],
            "--user",
            "--container",
            "--quiet",
            "--services-dir",
            d / "sv",
            "--socket-path",
            d / "sock",
            "--log-file",
            d / "dinit.log",
            "--log-level",
            "none",
            "boot",
        ]

    def status(self, d, n):
        ctl = [self.bin["dinitctl"], "--socket-path", d / "sock"]
        return [*ctl, "status", f"w{n // 2}"], [*ctl, "list"]


class Nitro(Peer):
    """not PID 1, own NITRO_SOCK; run is a symlink to the worker; a default build holds under 500 services;
    status of all names each one (a bare list has a 4 KiB reply buffer); no logs metric (it has no logger)"""

    name, programs = "nitro", ("nitro", "nitroctl")

    def env(self, d):
        return {"NITRO_SOCK": str(d / "sock")}

    def setup(self, d, n, metric):
        return [self.bin["nitro"], self.service_dirs(d, n)]

    def status(self, d, n):
        ctl = [self.bin["nitroctl"], "list"]
        return [*ctl, f"w{n // 2}"], [*ctl, *(f"w{i}" for i in range(n))]


class Supervisord(Peer):
    """one program with numprocs = N (one group, stopped at once), startsecs = 0, minfds = 16 (each child
    closes that many), no logs of its own; logs: stdout_logfile, no rotation, and it adds no timestamps"""

    name, programs, max_n = "supervisord", ("supervisord", "supervisorctl"), 2000

    def setup(self, d, n, metric):
        (d / "supervisord.conf").write_text(
            f"""\
[supervisord]
nodaemon = true
silent = true
logfile = /dev/null
logfile_maxbytes = 0
loglevel = critical
pidfile = {d}/pid
childlogdir = {d}
minfds = 16
[unix_http_server]
file = {d}/sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://{d}/sock
[program:w]
command = {self.worker}
process_name = w%(process_num)d
numprocs = {n}
startsecs = 0
autorestart = true
redirect_stderr = true
stdout_logfile = {d / "out.log" if metric == "logs" else "NONE"}
stdout_logfile_maxbytes = 0
"""
        )
        return [self.bin["supervisord"], "-c", d / "supervisord.conf"]

    def status(self, d, n):
        ctl = [self.bin["supervisorctl"], "-c", d / "supervisord.conf", "status"]
        return [*ctl, f"w:w{n // 2}"], ctl

    def log_files(self, d):
        return [d / "out.log"]


class Supd(Peer):
    """a one_for_one root with N workers (stops them one by one), intensity = "infinity", no backoff, argv
    commands, all else default; logs: its stdout redirected to a file"""

    name, programs = "supd", ("supd", "supctl")
    runs_every_size = restarts_groups = True

    def tree(self, n, command, metric):
        strategy = "one_for_all" if metric == "one_for_all" else "one_for_one"
        return (
            f'[supervisor.root]\nstrategy = "{strategy}"\nintensity = "infinity"\nbackoff = false\n'
            + "".join(f"[worker.w{i}]\ncommand = {command}\n" for i in range(n))
        )

    def setup(self, d, n, metric):
        (d / "tree.toml").write_text(self.tree(n, json.dumps([str(self.worker)]), metric))
        return [self.bin["supd"], "--socket", d / "sock", d / "tree.toml"]

    def status(self, d, n):
        ctl = [self.bin["supctl"], "--socket", d / "sock", "status"]
        node = json.loads(
            subprocess.run([*ctl, "--json"], capture_output=True, check=True, timeout=30).stdout
        )
        while node["type"] == "supervisor":  # instance names are supd's to choose, so ask for one
            node = node["children"][len(node["children"]) // 2]
        return [*ctl, node["name"]], ctl

    def ask(self, d, command):
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(30)
            client.connect(str(d / "sock"))
            client.sendall(json.dumps({"version": 1, "command": command}).encode() + b"\n")
            with client.makefile() as replies:
                return json.loads(replies.readline())["result"]

    def log_files(self, d):
        return [d / "stdout"]

    def wrap(self, d, command):
        return [self.bin["supd"], "--", command]


class SupdPool(Supd):
    """as supd, but a simple_one_for_one pool with instances = N (stops them all at once)"""

    name, wrap, restarts_groups = "supd-pool", None, False

    def tree(self, n, command, metric):
        return (
            '[supervisor.pool]\nstrategy = "simple_one_for_one"\nintensity = "infinity"\nbackoff = false\n'
            f'instances = {n}\nchildren = ["w"]\n[worker.w]\ncommand = {command}\n'
        )


class Wrapper(Peer):
    def wrap(self, d, command):
        return [self.bin[self.name], "--", command]


WRAPPERS = [
    type(name, (Wrapper,), dict(name=name, programs=(name,), __doc__="defaults, as PID 1"))
    for name in ("tini", "tini-static", "dumb-init", "catatonit")
]
PEERS = {peer.name: peer for peer in (Floor, Supd, SupdPool, Runit, S6, Dinit, Nitro, Supervisord, *WRAPPERS)}
