"""One daemon in its container: performs a step, and says what has been seen since. Both sides use it."""

import os
import re
import selectors
import signal
import socket
import stat
import time
from itertools import groupby
from pathlib import Path

from actors import CLEAN_UP, Actors
from launch import launch_reference
from sandbox import BIN, PRIVATE, TOOLS


class Stuck(Exception):
    pass


def is_reload(step):
    return step.get("words") == ["reload"] or step.get("signal") == "HUP"


def is_shutdown(step):
    return step.get("words") == ["shutdown"] or step.get("signal") in ("TERM", "INT", "QUIT")


def stopped_together(step):
    """A function that has one value for all the actors that the step must signal at once."""
    verb, *names = step.get("words", [""])
    if is_reload(step) or is_shutdown(step) or verb == "update":
        return lambda actor: actor.group
    if verb not in ("stop", "restart"):
        return None
    if "all" in names:
        return lambda actor: "all"
    return lambda actor: actor.group if {f"{actor.group}:*", f"{actor.group}:"} & set(names) else actor.name


class Session:
    def __init__(self, scenario, launch, patience):
        self.scenario, self.launch, self.patience = scenario, launch, patience
        self.selector = selectors.PollSelector()
        self.actors = Actors(scenario["traits"], self.watch, self.selector.unregister)
        self.exits = {}
        self.daemon = None
        self.is_up = False
        self.streams = {"stdout": b"", "stderr": b""}
        self.files = {}
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.watch(reader, lambda: self.reap(reader))
        for name in scenario["traits"]:
            for folder in (BIN, "/srv/app/bin"):
                os.symlink(f"{TOOLS}/actor", f"{folder}/{name}")
        self.write(scenario["files"])
        os.chdir("/srv/app")

    def watch(self, source, callback):
        self.selector.register(source, selectors.EVENT_READ, callback)

    def reap(self, wakeups):
        os.read(wakeups, 4096)
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                self.exits[child[0]] = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            pass

    def serve(self, condition, seconds):
        """Serves the actors until the condition holds or the time is over, and returns whether it holds."""
        deadline = time.monotonic() + seconds
        while True:
            timeout = CLEAN_UP if self.actors.release() else 0.2
            if condition():
                return True
            left = deadline - time.monotonic()
            ready = self.selector.select(max(0, min(timeout, left)))
            for key, _ in ready:
                key.data()
            if left <= 0:
                return condition()
            if not ready and self.launch is launch_reference:
                self.wake_supervisord()

    def wake_supervisord(self):
        """It looks at its children and its clock once a second, or when a descriptor is ready."""
        with socket.socket(socket.AF_UNIX) as client:
            client.setblocking(False)
            client.connect_ex(self.scenario["socket"])

    def wait(self, condition, what):
        if not self.serve(condition, self.patience):
            raise Stuck(f"waited in vain for {what}")

    def pause(self, seconds):
        self.serve(lambda: False, seconds)

    def wait_for_startsecs(self):
        """Saves the cost of asking for a status that cannot be the settled one yet."""
        steady = [a for a in self.actors.mains() if a.traits.nature == "steady" and not a.leaving]
        self.pause(max((a.began + a.traits.startsecs for a in steady), default=0) - time.monotonic())

    def hear_from_actors(self):
        self.actors.ping()
        self.wait(self.actors.are_idle, "the actors to be idle")

    def write(self, files):
        umask = os.umask(0o022)
        for path in self.files.keys() - files.keys():
            os.remove(path)
        for path, text in files.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.chown(os.path.dirname(path), self.scenario["owner"], 0)
            Path(path).write_bytes(text.encode())
        os.umask(umask)
        self.files = files

    def stream(self, name):
        def read():
            self.streams[name] += os.read(reader, 65536)

        reader, writer = os.pipe()
        os.fchmod(writer, 0o666)  # A daemon that has changed its user opens it again, as /dev/stdout.
        self.watch(reader, read)
        return writer

    def boot(self):
        scenario = self.scenario
        os.umask(scenario["umask"])
        words = ["supervisord", *scenario["flags"]]
        first = self.launch(words, scenario["environment"], self.stream("stdout"), self.stream("stderr"))
        if not scenario["foreground"]:
            self.wait(lambda: first in self.exits, "the daemon to detach")

        def has_failed():
            return first in self.exits and (scenario["foreground"] or self.exits[first] != 0)

        pid_file = Path(scenario["pid_file"])
        self.wait(lambda: has_failed() or (pid_file.exists() and pid_file.read_text()), "the pid file")
        if has_failed():
            raise Stuck(f"the daemon exited with status {self.exits[first]}")
        self.daemon = first if scenario["foreground"] else int(pid_file.read_text())
        self.is_up = True

    def ctl(self, *words):
        with open(os.memfd_create("stdout"), "rb") as stdout, open(os.memfd_create("stderr"), "rb") as stderr:
            command = ["supervisorctl", *self.scenario["ctl_flags"], *words]
            pid = self.launch(command, self.scenario["environment"], stdout.fileno(), stderr.fileno())
            self.wait(lambda: pid in self.exits, f"supervisorctl {' '.join(words)} to return")
            texts = [
                os.pread(file.fileno(), 1 << 20, 0).decode(errors="replace") for file in (stdout, stderr)
            ]
        return self.result(words[0], *texts, self.exits.pop(pid))

    def result(self, verb, text, errors, status):
        if verb == "pid":
            text = re.sub(r"(?m)^\d+$", self.pid_in_words, text)
        elif verb == "status":
            text = re.sub(r"(?<=pid )\d+", self.pid_in_words, text)
            text = re.sub(r"(?m)uptime 0:\d\d:\d\d$", "uptime TIME", text)
            text = re.sub(r"(?m)[A-Z][a-z]{2} \d\d \d\d:\d\d [AP]M$", "DATE", text)
        return {"stdout": text, "stderr": errors, "exit": status}

    def pid_in_words(self, match):
        pid = int(match[0])
        if pid in self.actors.by_pid:
            return f"({self.actors.by_pid[pid].label})"
        return "(the daemon)" if pid == self.daemon else match[0]

    def check_return(self, verb, output):
        """`stop` returns only after the exits, and `start` only after the startsecs."""
        actors = self.actors
        for actor in actors.mains():
            names = (
                (actor.name, actor.group) if actor.name == f"{actor.group}:{actor.group}" else (actor.name,)
            )
            said = {
                line.rpartition(": ")[2] for line in output.splitlines() if line.rpartition(": ")[0] in names
            }
            if actor.label in actors.starts:
                if "started" in said and time.monotonic() - actors.step_began < actor.traits.startsecs:
                    actors.faults.append(f"{verb} returned before the startsecs of {actor.label} were over")
            elif "stopped" in said and not actor.leaving and os.path.exists(f"/proc/{actor.pid}"):
                actors.faults.append(f"{verb} returned while {actor.label} was running")

    def perform(self, step):
        """Returns the result of the step's command, if it has one."""
        actors = self.actors
        actors.begin_step(step.get("failures", 0), stopped_together(step))
        actor = next((actor for actor in actors.live if actor.label == step.get("actor")), None)
        result = None
        match step["do"]:
            case "boot":
                self.boot()
            case "ctl":
                result = self.ctl(*step["words"])
                self.check_return(step["words"][0], result["stdout"])
            case "crash":
                actor.end(step["end"])
            case "print":
                actor.order(step["stream"] + step["text"])
            case "edit":
                self.write(step["files"])
            case "kill":
                os.kill(self.daemon, signal.Signals["SIG" + step["signal"]])
            case "rotate":
                for path in step["paths"]:
                    os.rename(path, path + ".old")
                os.kill(self.daemon, signal.SIGUSR2)
            case "tick":
                self.wait(lambda: any("TICK_5 " in tick for tick in actors.ticks), "a TICK_5")
        if is_shutdown(step) and self.is_up:
            self.wait(lambda: self.daemon in self.exits, "the daemon to exit")
            self.is_up = False
        return result

    def seen_by_actors(self, step):
        actors = self.actors
        from_nothing = step["do"] == "boot" or is_reload(step)
        seen = {"starts": actors.starts, "signals and ends": actors.histories, "faults": actors.faults}
        if from_nothing:
            by_pid = [actor for _, actor in sorted(actors.by_pid.items()) if actor.label in actors.starts]
            seen["order of starts"] = list(dict.fromkeys(actor.name for actor in by_pid))
        if is_reload(step) or is_shutdown(step):
            seen["order of stops"] = [group for group, _ in groupby(actors.stop_order)]
        # Which events reach a listener just before it stops, and which wait for its next run, is a race.
        seen["events"] = {
            actor.label: [
                re.sub(r"(?<= pid:)\d+", self.pid_in_words, e) for e in actors.events.get(actor.label, [])
            ]
            for actor in actors.mains()
            if actor.traits.events and (from_nothing or actor.label not in actors.starts)
        }
        if step["do"] == "tick":
            seen["tick"] = next(tick for tick in actors.ticks if "TICK_5 " in tick)
        if not self.is_up:
            seen["exit status"] = self.exits[self.daemon]
        return seen

    def seen_in_files(self):
        files = {}
        for top in PRIVATE:
            for folder, _, names in os.walk(top):
                for name in names:
                    if re.search(r"\.(log(\.\w+)?|pid|sock)$", name):
                        files[f"{folder}/{name}"] = self.describe_file(f"{folder}/{name}")
        streams = {name: text.decode(errors="replace") for name, text in self.streams.items()}
        return {"files": files, "output": {name: actors_lines(text) for name, text in streams.items()}}

    def describe_file(self, path):
        try:
            status = os.stat(path)
            text = Path(path).read_bytes().decode(errors="replace") if stat.S_ISREG(status.st_mode) else ""
        except FileNotFoundError:
            return {}  # It is being rotated.
        if path.endswith(".pid"):
            text = re.sub(r"\d+", self.pid_in_words, text)
        elif path.endswith("/supervisord.log"):
            text = ""
        return {"mode": stat.filemode(status.st_mode), "owner": [status.st_uid, status.st_gid], "text": text}


def actors_lines(text):
    """The daemon's own lines share its stdout with the programs', and only the latter are compared."""
    return sorted(re.findall(r"(?m)^.*<\S+#\d+ \w+ on std...>.*$", text))
