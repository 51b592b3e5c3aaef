"""A seed's scenario: its files, and a list of steps. It is plain data, whose text is the key of the cache."""

import random
from dataclasses import asdict

from configuration import Configuration
from programs import ENVIRONMENT
from sandbox import UIDS

ENDS = ("x0", "x0", "x1", "x2", "x143", "k9", "k11", "k15")
SIGNALS = ("HUP", "HUP", "USR1", "usr2", "SIGWINCH", "10", "TERM", "KILL", "INT", "BOGUS")
MISUSES = "start|stop|restart|signal HUP|tail|tail -x web|shutdown now|reload x|reread x|bogus|add|remove"
OUTPUTS = (
    "plain\n",
    "no newline",
    "two\nlines\n\n",
    "\x1b[32mgreen\x1b[0m\r\n",
    "naïve\ttab  \n",
    "0123456789" * 200 + "\n",
)


def ctl(*words):
    return {"do": "ctl", "words": list(words)}


class Script:
    def __init__(self, rng, configuration):
        self.rng = rng
        self.configuration = configuration
        self.known = configuration.processes()  # also what an edit has removed, which may still be active
        self.sharing = configuration.processes_with_shared_logs()

    def group(self):
        return self.rng.choice(list(self.known))

    def process(self, group):
        name = self.rng.choice(self.known[group])
        return name if name == group and self.rng.random() < 0.85 else f"{group}:{name}"

    def name(self, group):
        rng = self.rng
        if rng.random() < 0.13:
            return rng.choice(("nosuch", "nosuch:*", f"{group}:nosuch", f"nosuch:{group}"))
        return rng.choice((f"{group}:*", f"{group}:*", f"{group}:", group, *[self.process(group)] * 6))

    def names(self):
        """No process is named twice, because the second command would race with the effects of the first."""
        if self.rng.random() < 0.22:
            return ["all"]
        groups = self.rng.sample(list(self.known), min(len(self.known), self.rng.choice((1, 1, 1, 2))))
        return [self.name(group) for group in groups]

    def lifecycle(self):
        return [ctl(self.rng.choice(("start", "start", "stop", "stop", "restart")), *self.names())]

    def stop_and_start(self):
        names = self.names()
        return [ctl("stop", *names), *self.query(), ctl("start", *names)]

    def signal(self):
        return [ctl("signal", self.rng.choice(SIGNALS), *self.names())]

    def query(self):
        rng = self.rng
        if rng.random() < 0.1:
            return [ctl(*rng.choice(MISUSES.split("|")).split())]
        return [rng.choice((ctl("status", *self.names()), ctl("pid", *self.names()), ctl("pid")))]

    def output(self):
        rng = self.rng
        text, stream = rng.choice(OUTPUTS), rng.choice("112")
        return [{"do": "print", "pick": rng.random(), "stream": stream, "text": text}]

    def tail(self):
        rng = self.rng
        group = self.group()
        size = rng.choice(([], [], ["-20"], ["-5000"]))
        name = self.process(group) if rng.random() < 0.85 else self.name(group)
        stream = rng.choice(([], [], ["stdout"], ["stderr"]))
        # The order of the lines in a shared file is a race.
        return [] if name.rpartition(":")[2] in self.sharing else [ctl("tail", *size, name, *stream)]

    def crash(self):
        rng = self.rng
        return [
            {"do": "crash", "pick": rng.random(), "end": rng.choice(ENDS), "failures": rng.choice((0, 1, 2))}
        ]

    def edit(self):
        """supervisord's `add` uses the file as it last read it, so each edit is followed by a read."""
        rng = self.rng
        before = set(self.known)
        moves = [self.configuration.edit() for _ in range(rng.randint(1, 3))]
        self.sharing |= self.configuration.processes_with_shared_logs()
        self.known |= self.configuration.processes()
        group = rng.choice(sorted(set(self.known) - before) or [self.group()])
        commands = rng.choice(
            (
                [ctl("reread"), ctl("update")],
                [ctl("reread"), ctl("update"), ctl("reread")],
                [ctl("update", *rng.choice(([], ["all"])))],
                [ctl("update", group, *rng.choice(([], ["nosuch"], [self.group()]))), ctl("reread")],
                [ctl("reread"), ctl("add", group)],
                [ctl("reread"), ctl("restart", f"{self.group()}:*")],
                [ctl("reread"), *self.remove()],
                self.reload(),
            )
        )
        if any(moves):  # supd does not run a program in its old group and its new one at once
            commands = [ctl("reread"), ctl("update")]
        return [{"do": "edit", "files": self.configuration.files()}, *commands]

    def bad_edit(self):
        files = self.configuration.files()
        path = self.configuration.path
        mistake = self.rng.choice(("autostart=true", "command=x\nautostart=maybe", "command=%(ENV_UNSET)s"))
        broken = files | {path: files[path] + f"[program:mistake]\n{mistake}\n"}
        return [{"do": "edit", "files": broken}, ctl("reread"), {"do": "edit", "files": files}]

    def remove(self):
        rng = self.rng
        group = self.group() if rng.random() < 0.9 else "nosuch"
        stop = [ctl("stop", f"{group}:*")] if rng.random() < 0.8 else []
        after = rng.choice(([ctl("add", group)], [ctl("add", group)], [ctl("reread")], [ctl("update")]))
        return [*stop, ctl("remove", group), *after]

    def reload(self):
        return [self.rng.choice((ctl("reload"), {"do": "kill", "signal": "HUP"}))]

    def rotate(self):
        return [{"do": "rotate"}, *self.output()]

    def tick(self):
        return [{"do": "tick"}]

    def steps(self):
        rng = self.rng
        weights = {
            self.lifecycle: 18,
            self.stop_and_start: 6,
            self.crash: 22,
            self.signal: 8,
            self.query: 10,
            self.output: 7,
            self.tail: 5,
            self.edit: 13,
            self.bad_edit: 1,
            self.remove: 4,
            self.reload: 2,
            self.rotate: 2,
            self.tick: 2,
        }
        steps = [{"do": "boot", "failures": rng.choice((0, 0, 1, 2))}]
        for choice in rng.choices(list(weights), list(weights.values()), k=rng.randint(4, 8)):
            steps += choice()
        signal = rng.choice(("", "", "TERM", "TERM", "INT", "QUIT"))
        steps.append({"do": "kill", "signal": signal} if signal else ctl("shutdown"))
        return steps + [ctl(*rng.choice((["status"], ["pid"], ["start", "all"], ["shutdown"])))]


def generate(seed):
    rng = random.Random(seed)
    configuration = Configuration(rng)
    files = configuration.files()
    steps = Script(rng, configuration).steps()
    return {
        "files": files,
        "environment": ENVIRONMENT,
        "umask": rng.choice((0o022, 0o022, 0o002, 0o027)),
        "owner": UIDS[configuration.user or "root"],
        "flags": configuration.flags,
        "ctl_flags": configuration.ctl_flags,
        "foreground": configuration.foreground,
        "pid_file": configuration.pid_file,
        "socket": configuration.socket,
        "traits": {name: asdict(traits) for name, traits in configuration.traits.items()},
        "steps": steps,
    }
