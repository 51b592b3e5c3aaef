"""Plays a scenario under supervisord. The transcript has each step as it was taken, and all it led to."""

import http.client
import io
import os
import time
import xmlrpc.client

from supervisor.options import ClientOptions
from supervisor.supervisorctl import Controller

from launch import launch_reference
from session import Session, Stuck

# After this many failed starts, a BACKOFF lasts as many seconds.
LONG_BACKOFF = 5


class Reference(Session):
    def __init__(self, scenario, patience):
        super().__init__(scenario, launch_reference, patience)
        self.client = ClientOptions()
        self.client.prompt = ""
        self.client.serverurl = f"unix://{scenario['socket']}"
        self.client.username = self.client.password = "dummy"

    def ask(self, method):
        try:
            return getattr(self.client.getServerProxy().supervisor, method)()
        except (OSError, http.client.HTTPException, xmlrpc.client.Fault):
            return None  # It is starting or reloading.

    def processes(self):
        found = self.ask("getAllProcessInfo")
        return found and [
            (f"{info['group']}:{info['name']}", info["statename"], info["pid"]) for info in found
        ]

    def status(self):
        """This is supervisorctl's own `status`, less the fork, which would be most of its cost."""
        controller = Controller(self.client, stdout=io.StringIO())
        controller.onecmd("status")
        return self.result("status", controller.stdout.getvalue(), "", controller.exitstatus)

    def flush(self):
        """Has supervisord go through its loop to answer a request, and then each actor answer a ping."""
        self.ask("getPID")
        self.hear_from_actors()

    def is_lasting(self, name, state, pid):
        if state == "STARTING":
            return pid in self.actors.by_pid and self.actors.by_pid[pid].traits.nature == "slow"
        if state == "BACKOFF":
            return self.actors.failures == LONG_BACKOFF == len(self.actors.failed.get(name, ()))
        return state != "STOPPING"

    def is_at_rest(self, processes):
        return (
            processes is not None
            and all(self.is_lasting(*process) for process in processes)
            and {pid for _, _, pid in processes if pid} == {actor.pid for actor in self.actors.mains()}
        )

    def settle(self):
        """Returns when every state is one that lasts, and further passes of the loop change nothing."""
        deadline = time.monotonic() + self.patience
        while time.monotonic() < deadline:
            self.flush()
            processes, changes = self.processes(), self.actors.changes
            if self.is_at_rest(processes):
                self.flush()
                self.flush()
                if self.processes() == processes and self.actors.changes == changes:
                    return
            else:
                self.serve(lambda: self.actors.changes != changes, 0.5)
                self.pause(0.03)
                self.wait_for_startsecs()
        raise Stuck(f"supervisord did not settle: {processes}")

    def check_pace(self):
        """A starved supervisord sees an exit after the startsecs. Such a run must not become a transcript."""
        failed = [name for name, times in self.actors.failed.items() if times]
        states = {name: state for name, state, _ in self.processes()} if failed and self.is_up else {}
        if self.actors.faults or any(states.get(name) == "EXITED" for name in failed):
            raise Stuck(f"the machine was too slow for it: {self.actors.faults or states}")

    def open_logs(self):
        folder = f"/proc/{self.daemon}/fd"
        paths = {os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)}
        return sorted(path for path in paths if path.startswith("/var/log/app/") and path.endswith(".log"))

    def resolve(self, step):
        """The steps that stand for one of the scenario's, now that it is known what runs."""
        running = self.actors.mains()
        if step["do"] == "rotate":
            return [step | {"paths": self.open_logs()}]
        if step["do"] == "tick":
            return [step] if any("TICK_5" in actor.traits.events for actor in running) else []
        if "pick" not in step:
            return [step]
        if step["do"] == "print":
            running = [
                actor for actor in running if not actor.traits.events and not actor.traits.shares_output
            ]
        if not running:
            return []
        actor = running[int(step["pick"] * len(running))]
        step = {key: value for key, value in step.items() if key != "pick"} | {"actor": actor.label}
        if step["do"] == "crash" and actor.traits.persistent:
            return [step | {"failures": LONG_BACKOFF}, {"do": "ctl", "words": ["stop", actor.name]}]
        if step["do"] == "print":
            stream = "stdout" if step["stream"] == "1" else "stderr"
            return [step, {"do": "ctl", "words": ["tail", actor.name, stream]}]
        return [step]

    def play(self):
        records = []
        try:
            for planned in self.scenario["steps"]:
                for step in self.resolve(planned):
                    result = self.perform(step)
                    if not self.is_up:
                        self.hear_from_actors()
                    elif is_query(step):
                        self.hear_from_actors()
                        self.flush()
                    else:
                        self.settle()
                    self.pause(0)
                    self.check_pace()
                    seen = {"command": result} | self.seen_by_actors(step) | self.seen_in_files()
                    if self.is_up and not is_query(step):
                        seen["status"] = self.status()
                    records.append({"step": step, "seen": seen})
        except Stuck as error:
            output = b"".join(self.streams.values()).decode(errors="replace")
            return {"failure": f"under supervisord, step {len(records)}: {error}", "output": output}
        return {"records": records}


def is_query(step):
    return step["do"] in ("print", "edit", "tick") or step.get("words", [""])[0] in ("status", "pid", "tail")
