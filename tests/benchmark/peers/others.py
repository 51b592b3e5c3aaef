"""The floor, the other supervisors and the container inits."""
import os
import signal
import time

from .base import Peer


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
    """run is a symlink to the worker, no finish; s6-svscan -c N+2, no periodic scan; restart, storm:
    notification-fd (s6 waits 1 s unless the service had been ready for 1 s); status of all is a sh loop
    (s6-svstat takes one service); logs: s6-log -b T, no rotation"""

    name, programs = "s6", ("s6-svscan", "s6-supervise", "s6-svstat", "s6-log")

    def setup(self, d, n, metric):
        sv = self.service_dirs(d, n, metric == "logs" and "s6-log -b s200000000 T")
        if metric in ("restart", "storm"):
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


class Wrapper(Peer):
    def wrap(self, d, command):
        return [self.bin[self.name], "--", command]


WRAPPERS = [
    type(name, (Wrapper,), dict(name=name, programs=(name,), __doc__="defaults, as PID 1"))
    for name in ("tini", "tini-static", "dumb-init", "catatonit")
]
