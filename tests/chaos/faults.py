"""The faults. Each returns False if it found no target, and then does not count."""

import collections
import contextlib
import itertools
import os
import re
import signal
import time

from daemons import daemon_of
from harness import BYSTANDER, HERE, CheckFailed, encode

NAMES = [
    name
    for name in re.findall(r"\[(?:worker|supervisor)\.([\w-]+)]", (HERE / "tree.toml").read_text())
    if name not in ("root", "job", BYSTANDER)
]
MAX_COMMANDS = 24
MAX_WATCHERS = 8
HARMLESS_TO_SUPD = [
    getattr(signal, f"SIG{name}") for name in "CHLD USR1 USR2 PIPE ALRM WINCH CONT TSTP".split()
]


class Faults:
    def __init__(self, harness, rng):
        self.harness, self.rng = harness, rng
        self.counts = collections.Counter()
        self.watchers = collections.deque()
        self.suspended = None
        self.upgrades = 0  # that have succeeded
        self.crashes = itertools.cycle(
            [
                self.crash_in_reload,
                self.crash_in_mass_start,
                self.crash_in_recovery,
                self.crash_in_upgrade,
                self.crash,
                self.crash_with_long_gap,
                self.crash,
            ]
        )
        self.weights = {
            self.kill: 3000,
            self.suspend: 400,
            self.hang: 400,
            self.flood_output: 400,
            self.orphan_storm: 600,
            self.kill_in_orphan_storm: 200,
            self.signal_flood: 300,
            self.command: 3000,
            self.query: 1200,
            self.misbehaving_client: 400,
            self.suspend_supd_or_reader: 100,
            self.kill_supervisor_process: 20,
            self.reload: 100,
            self.upgrade: 80,
        }

    def inject(self, count, upgrades, crashes):
        """`count` faults, with `crashes` more among them that each kill the daemon."""
        kinds = [kind for kind in self.weights if upgrades or kind != self.upgrade]
        chosen = self.rng.choices(kinds, [self.weights[kind] for kind in kinds], k=count)
        if upgrades and chosen and self.upgrade not in chosen:
            chosen[count // 2] = self.upgrade
        ends = sorted(self.rng.randint(0, count) for _ in range(crashes))
        for begin, end in itertools.pairwise([0, *ends]):
            self.wait_until_crash_is_allowed()  # before the faults, so that the crash finds the tree busy
            for kind in chosen[begin:end]:
                self.inject_one(kind)
            if self.rng.random() < 0.15:
                self.inject_one(self.crash_in_supervisor_process)
            self.inject_one(next(each for each in self.crashes if upgrades or each != self.crash_in_upgrade))
        for kind in chosen[max(ends, default=0) :]:
            self.inject_one(kind)
        self.resume()
        while self.watchers:
            self.watchers.pop().close()

    def wait_until_crash_is_allowed(self):
        kills, most_in_one_crash = self.harness.kills, 2
        if not kills.are_allowed(most_in_one_crash):
            self.resume()
            self.harness.daemon()
            self.harness.wait_for(
                lambda: kills.are_allowed(most_in_one_crash), "the keeper's limit", pause=0.1
            )

    def inject_one(self, kind):
        self.harness.wait_for(lambda: kind() is not False, f"a target for {kind.__name__}")
        self.counts[kind.__name__] += 1
        if self.suspended and self.rng.random() < 0.2:
            self.resume()
        self.harness.poll()

    def resume(self):
        if self.suspended:
            self.suspended.send_signal(signal.SIGCONT)
        self.suspended = None

    # Workers

    def signal_worker(self, number):
        """Returns the name of the worker that got it."""
        while self.harness.pidfds:
            name = self.rng.choice(list(self.harness.pidfds))
            if self.harness.signal_worker(name, number):
                if number == signal.SIGKILL:
                    self.harness.forget(name)
                return name
        self.resume()
        self.send("start", names=[self.rng.choice(NAMES)])
        return False

    def kill(self):
        return self.signal_worker(
            self.rng.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2])
        )

    def suspend(self):
        return self.signal_worker(signal.SIGSTOP)

    def hang(self):
        return self.signal_worker(signal.SIGURG)

    def flood_output(self):
        return self.signal_worker(signal.SIGIO)

    def orphan_storm(self):
        return self.signal_worker(signal.SIGPWR)

    def kill_in_orphan_storm(self):
        if not (name := self.orphan_storm()):
            return False
        time.sleep(self.rng.random() * 0.001)
        self.harness.signal_worker(name, signal.SIGKILL)
        self.harness.forget(name)

    def kill_supervisor_process(self):
        self.send("signal", signal="KILL", names=["branch"])

    # supd itself

    def signal_flood(self):
        targets = [self.harness.supd, daemon_of(self.harness.supd.pid) or self.harness.supd]
        for number in self.rng.choices(HARMLESS_TO_SUPD, k=50):
            self.rng.choice(targets).send_signal(number)

    def suspend_supd_or_reader(self):
        self.resume()
        self.suspended = self.rng.choice([self.harness.supd, self.harness.daemon(), self.harness.reader])
        self.suspended.send_signal(signal.SIGSTOP)

    def reload(self):
        variant = self.rng.choice([0, 0, 0, 1, 1, 2, 2, 3])
        self.harness.write_tree(variant, "[broken" if self.rng.random() < 0.1 else "")
        if self.rng.random() < 0.8:
            return self.send("reload")
        for _ in range(5):
            os.kill(self.harness.supd.pid, signal.SIGHUP)

    def upgrade(self):
        def answered(reply):
            self.upgrades += reply["ok"]
            if not reply["ok"] and not self.harness.kills.explain(reply["error"]["message"].encode()):
                raise CheckFailed(f"an upgrade failed: {reply}")

        # It may be killed at any moment, so no answer is awaited.
        def upgrade_supervisor_process(reply):
            if address := reply["result"].get("socket"):
                with contextlib.suppress(ConnectionError), self.harness.connect(address) as connection:
                    connection.sendall(encode("upgrade"))

        self.send("status", upgrade_supervisor_process, name="branch")
        self.send("upgrade", answered)

    # Crashes of the daemon

    def fatal_signal(self):
        return self.rng.choice([signal.SIGKILL, signal.SIGSEGV])

    def linger(self, longest_s):
        """Evenly on a logarithmic scale, so that some kills hit the work whatever the machine's speed."""
        time.sleep(longest_s * 300 ** -self.rng.random())

    def crash(self):
        self.resume()
        self.harness.kill_daemon(self.harness.daemon(), self.fatal_signal())

    def crash_in(self, work, longest_s):
        self.resume()
        if self.rng.random() < 0.7:  # else the request may still be waiting behind others
            self.harness.call("ping")
        work()
        self.linger(longest_s)
        self.crash()

    def crash_in_reload(self):
        self.crash_in(self.reload, 0.1)

    def crash_in_mass_start(self):
        self.crash_in(lambda: self.send("scale", pool="pool", count=60), 0.1)
        self.send("scale", pool="pool", count=8)

    def crash_in_recovery(self):
        self.crash()
        self.harness.daemon()
        self.linger(0.02)
        self.crash()

    def crash_in_upgrade(self):
        """The check of the new binary takes most of the time, so some kills wait for what follows it."""
        self.resume()
        old = self.harness.daemon()
        self.upgrade()
        if self.rng.random() < 0.5:
            old.has_exited(within_s=1)
        self.linger(0.1)
        self.crash()

    def crash_with_long_gap(self):
        """Workers exit and write while there is no daemon, until the keeper is resumed."""
        self.resume()
        daemon = self.harness.daemon()
        self.suspended = self.harness.supd
        self.suspended.send_signal(signal.SIGSTOP)
        self.harness.kill_daemon(daemon, self.fatal_signal())
        for fault in self.rng.choices([self.kill, self.flood_output, self.orphan_storm], k=5):
            fault()

    def crash_in_supervisor_process(self):
        self.resume()
        self.harness.call("start", names=["branch"])
        keeper = self.harness.call("status", name="branch")["result"]["pid"]
        if not (daemon := keeper and daemon_of(keeper)):
            return False
        self.harness.kills.send(daemon, self.fatal_signal())

    # Clients

    def send(self, command, answered=None, **fields):
        if len(self.harness.waiting) >= MAX_COMMANDS:
            self.resume()
            self.harness.wait_for_answers(all_but=MAX_COMMANDS - 1)
        self.harness.send(encode(command, **fields), answered)

    def name(self):
        running = self.harness.pidfds and self.rng.random() < 0.3
        return self.rng.choice(list(self.harness.pidfds) if running else NAMES)

    def any_command(self):
        chance, names = self.rng.random, [self.name()]
        added = f"added-{self.rng.randrange(4)}"
        commands = [
            (12, "start", {"names": names}),
            (2, "stop", {"names": names, "force": chance() < 0.2}),
            (4, "restart", {"names": names, "cascade": chance() < 0.3}),
            (0.2, "restart", {"names": ["pool"], "rolling": True}),
            (1, "signal", {"names": names, "signal": self.rng.choice(["CONT", "TERM"])}),
            (1, "spawn", {"pool": "pool", "args": ["argument"]}),
            (1, "scale", {"pool": "pool", "count": self.rng.randrange(4, 12)}),
            (
                1,
                "add",
                {
                    "supervisor": self.rng.choice(["root", "all", "rest"]),
                    "name": added,
                    "keys": "",
                    "folder": "/",
                },
            ),
            (1, "remove", {"name": added}),
            (1, self.rng.choice(["link", "unlink"]), {"names": [*names, self.name()]}),
        ]
        _, command, fields = self.rng.choices(commands, [each[0] for each in commands])[0]
        return command, {"wait": chance() < 0.9, **fields}

    def command(self):
        command, fields = self.any_command()
        self.send(command, **fields)

    def query(self):
        name = self.name()
        command, fields = self.rng.choice(
            [
                ("ping", {}),
                ("status", {}),
                ("health", {}),
                ("why", {"name": name}),
                ("logs", {"name": name, "lines": 5}),
                ("plan", {"action": self.rng.choice(["crash", "stop"]), "name": name}),
                ("reload", {"dry_run": True}),
            ]
        )
        self.send(command, **fields)

    def misbehaving_client(self):
        """It never reads, and hangs up at once or some time later."""
        command, fields = self.any_command()
        request = self.rng.choice(
            [
                encode(command, **fields),
                encode(command, **fields)[:20],
                self.rng.randbytes(200),
                encode("status") * 20,
                encode("events", recent=50),
                encode("logs", follow=True),
                encode("monitor", name=self.name()),
                encode("wait", name=self.name(), state="failed"),
            ]
        )
        connection = self.harness.connect()
        with contextlib.suppress(BrokenPipeError):
            connection.sendall(request)
        self.watchers.append(connection)
        if self.rng.random() < 0.5:
            self.watchers.pop().close()
        elif len(self.watchers) > MAX_WATCHERS:
            self.watchers.popleft().close()
