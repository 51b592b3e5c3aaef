"""The faults. Each returns False if it found no target, and then does not count."""

import collections
import contextlib
import os
import re
import signal
import time

from harness import HERE, CheckFailed, encode

NAMES = [
    name
    for name in re.findall(r"\[(?:worker|supervisor)\.([\w-]+)]", (HERE / "tree.toml").read_text())
    if name not in ("root", "job")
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
        self.upgrade_asked = None
        self.weights = {
            self.kill: 3000,
            self.suspend: 400,
            self.hang: 400,
            self.flood_output: 400,
            self.orphan_storm: 600,
            self.signal_flood: 300,
            self.command: 3000,
            self.query: 1200,
            self.misbehaving_client: 400,
            self.suspend_supd_or_reader: 100,
            self.kill_supervisor_process: 20,
            self.reload: 100,
            self.upgrade: 80,
        }

    def inject(self, count, upgrades):
        kinds = [kind for kind in self.weights if upgrades or kind != self.upgrade]
        chosen = self.rng.choices(kinds, [self.weights[kind] for kind in kinds], k=count)
        if upgrades and chosen and self.upgrade not in chosen:
            chosen[count // 2] = self.upgrade
        for kind in chosen:
            self.harness.wait_for(lambda: kind() is not False, f"a target for {kind.__name__}")
            self.counts[kind.__name__] += 1
            if self.suspended and self.rng.random() < 0.2:
                self.resume()
            if self.upgrade_asked:
                self.slow_down()
            self.harness.poll()
        self.resume()
        while self.watchers:
            self.watchers.pop().close()

    def slow_down(self):
        """An upgrade needs two quiet moments, so faults come ever more slowly until it has had them."""
        self.resume()
        self.idle_until(time.monotonic() + min(0.5 * (time.monotonic() - self.upgrade_asked), 5))

    def idle_until(self, deadline):
        while self.upgrade_asked and (left := deadline - time.monotonic()) > 0:
            self.harness.poll(left)

    def resume(self):
        if self.suspended:
            self.suspended.send_signal(signal.SIGCONT)
        self.suspended = None

    # Workers

    def signal_worker(self, number):
        while self.harness.pidfds:
            name = self.rng.choice(list(self.harness.pidfds))
            if self.harness.signal_worker(name, number):
                if number == signal.SIGKILL:
                    self.harness.forget(name)
                return True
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

    def kill_supervisor_process(self):
        self.send("signal", signal="KILL", names=["branch"])

    # supd itself

    def signal_flood(self):
        for number in self.rng.choices(HARMLESS_TO_SUPD, k=50):
            os.kill(self.harness.supd.pid, number)

    def suspend_supd_or_reader(self):
        self.resume()
        self.suspended = self.rng.choice([self.harness.supd, self.harness.reader])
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
            self.upgrade_asked = None
            if not reply["ok"]:
                raise CheckFailed(f"an upgrade failed: {reply}")

        # It may be killed at any moment, so no answer is awaited.
        def upgrade_supervisor_process(reply):
            if address := reply["result"].get("socket"):
                with contextlib.suppress(ConnectionError), self.harness.connect(address) as connection:
                    connection.sendall(encode("upgrade"))

        self.upgrade_asked = self.upgrade_asked or time.monotonic()
        self.send("status", upgrade_supervisor_process, name="branch")
        self.send("upgrade", answered)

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
