"""Takes the steps of a transcript under the daemon that is tested, and stops at the first disagreement."""

import time

from compare import comparable, differences
from deliberate import Expectations, as_supervisord_would
from launch import launch_reference
from session import Session, Stuck


class Disagreement(Exception):
    pass


class Replay(Session):
    def differences(self, step, expected, seen):
        seen = comparable(step, as_supervisord_would(seen))
        return list(differences({key: expected[key] for key in seen}, seen))

    def expect(self, step, expected, look, interval):
        """Waits for the state that supervisord settled in. Nothing that has been seen is ever forgotten."""
        deadline = time.monotonic() + self.patience
        while found := self.differences(step, expected, look()):
            if time.monotonic() > deadline:
                raise Disagreement(found)
            changes = self.actors.changes
            self.serve(lambda: self.actors.changes != changes, interval)
            interval = min(2 * interval, 0.7)

    def check(self, step, expected):
        result = self.perform(step)
        if found := self.differences(step, expected, {"command": result}):
            raise Disagreement(found)
        self.expect(step, expected, lambda: self.seen_by_actors(step), 0.5)
        if "status" in expected:
            self.wait_for_startsecs()
            self.expect(step, expected, lambda: {"status": self.ctl("status")}, 0.05)
        self.hear_from_actors()
        self.expect(step, expected, self.seen_in_files, 0.01)
        if found := self.differences(step, expected, self.seen_by_actors(step)):
            raise Disagreement(found)

    def play(self, records):
        expectation = comparable if self.launch is launch_reference else Expectations(self.scenario).of
        for number, record in enumerate(records):
            step = record["step"]
            try:
                self.check(step, expectation(step, record["seen"]))
            except (Stuck, Disagreement) as error:
                output = b"".join(self.streams.values()).decode(errors="replace")
                if isinstance(error, Stuck):
                    return {"step": number, "failure": str(error), "output": output}
                return {
                    "step": number,
                    "failure": "they disagree",
                    "differences": error.args[0],
                    "output": output,
                }
        return {}
