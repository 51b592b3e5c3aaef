"""supd as a tree and as a pool, each fresh, upgraded and recovered."""
import json
import signal
import socket
import subprocess
import time

from procfs import count_watches
from sandbox import Failed, sleep_until

from .base import Peer

HISTORIES = ("fresh", "upgraded", "recovered")
MOST_CRASHES, CRASH_PERIOD_S = 10, 10  # supd stops its tree after more than this
MONTH_IN_HALF_A_YEAR = (time.localtime().tm_mon + 5) % 12 + 1
SCHEDULES = (f'"0 12 1 {MONTH_IN_HALF_A_YEAR} *"', '{ every = "24h" }')


def name_after(history, name):
    return name if history == "fresh" else f"{name}-{history}"


def workers_below(node):
    if node["type"] == "supervisor":
        return [worker for child in node["children"] for worker in workers_below(child)]
    return [node]


class Supd(Peer):
    """a one_for_one root with N workers (stops them one by one), intensity = "infinity", no backoff, argv
    commands, all else default; idle: each worker has a watch, and two more have a schedule;
    logs: its stdout redirected to a file"""

    name, programs = "supd", ("supd", "supctl")
    runs_every_size = restarts_groups = True

    def tree(self, n, keys, metric):
        strategy = "one_for_all" if metric == "one_for_all" else "one_for_one"
        return (
            f'[supervisor.root]\nstrategy = "{strategy}"\nintensity = "infinity"\nbackoff = false\n'
            + "".join(f"[worker.w{i}]\n{keys}" for i in range(n))
        )

    def setup(self, d, n, metric):
        keys, jobs = f"command = {json.dumps([str(self.worker)])}\n", ""
        if metric == "idle":
            (d / "src/package").mkdir(parents=True)
            (d / "src/package/app.py").touch()
            jobs = "".join(
                f"[worker.job{i}]\n{keys}schedule = {schedule}\n" for i, schedule in enumerate(SCHEDULES)
            )
            keys += 'watch = ["src/**/*.py"]\n'
        (d / "tree.toml").write_text(self.tree(n, keys, metric) + jobs)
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

    def check_waiting(self, sandbox):
        """Fails unless the schedules and the watches of the idle tree are in effect."""
        jobs = [node for node in workers_below(self.ask(sandbox.dir, "status")) if node.get("next_run")]
        if len(jobs) != len(SCHEDULES) or not count_watches(sandbox.path_of(sandbox.supervisor)):
            raise Failed("its schedules and watches are not waiting")

    def supctl(self, sandbox, *words):
        argv = [self.bin["supctl"], "--socket", sandbox.dir / "sock", *words]
        done = subprocess.run(argv, env=sandbox.env, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise Failed(f"supctl {words[0]} exited {done.returncode}: {done.stderr[:200]}")

    def log_files(self, d):
        return [d / "stdout"]

    def wrap(self, d, command):
        return [self.bin["supd"], "--", command]

    def wrap_with_socket(self, d, command):
        return [self.bin["supd"], "--socket", d / "sock", "--", command]


class SupdPool(Supd):
    """as supd, but a simple_one_for_one pool with instances = N (stops them all at once)"""

    name, restarts_groups = "supd-pool", False
    wrap = wrap_with_socket = None

    def tree(self, n, keys, metric):
        return (
            '[supervisor.pool]\nstrategy = "simple_one_for_one"\nintensity = "infinity"\nbackoff = false\n'
            f'instances = {n}\nchildren = ["w"]\n[worker.w]\n{keys}'
        )


class NotFresh:
    wrap = None  # with no socket, `supd -- COMMAND` has no daemon to replace

    def check_replaced(self, d, before, recoveries):
        """Compares ping's result with the one from `before`. It has no count of upgrades."""
        after = self.ask(d, "ping")
        if (
            after["pid"] != before["pid"]
            or after["daemon_pid"] == before["daemon_pid"]
            or after["recoveries"] != before["recoveries"] + recoveries
        ):
            raise Failed(f"was not {self.history}: ping gave {before}, and then {after}")


class Upgraded(NotFresh):
    """after `supctl upgrade` to the same binary"""

    history = "upgraded"

    def replace_daemon(self, sandbox):
        before = self.ask(sandbox.dir, "ping")
        self.supctl(sandbox, "upgrade")
        self.check_replaced(sandbox.dir, before, recoveries=0)


class Recovered(NotFresh):
    """after a KILL of its daemon"""

    history = "recovered"

    def replace_daemon(self, sandbox):
        if len(sandbox.renewals) >= MOST_CRASHES:
            sleep_until(sandbox.renewals[-MOST_CRASHES], CRASH_PERIOD_S)
        before = self.ask(sandbox.dir, "ping")
        sandbox.signal(before["daemon_pid"], signal.SIGKILL)
        self.check_replaced(sandbox.dir, before, recoveries=1)


def after(event, fresh):
    name = name_after(event.history, fresh.name)
    return type(name, (event, fresh), dict(name=name, __doc__=f"as {fresh.name}, {event.__doc__}"))


SUPDS = [
    peer for fresh in (Supd, SupdPool) for peer in (fresh, after(Upgraded, fresh), after(Recovered, fresh))
]
