"""A pseudo-terminal, with a person's view of it."""

import contextlib
import os
import subprocess

from .waiting import eventually


class Terminal:
    def __init__(self, *command, **options):
        self.master, slave = os.openpty()
        os.set_blocking(self.master, False)
        self.shown = b""
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        # Tests that were started in the background have inherited an ignored INT and QUIT.
        prefix = ["env", "--default-signal=INT,QUIT", "setsid", "--ctty"]
        self.process = subprocess.Popen([*prefix, *map(str, command)], **{**streams, **options})
        os.close(slave)

    def text(self):
        with contextlib.suppress(OSError):  # nothing more for now, or for good
            while self.master is not None and (more := os.read(self.master, 65536)):
                self.shown += more
        return self.shown.decode(errors="replace")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def wait_for(self, text):
        eventually(lambda: text in self.text(), lambda: f"{text!r} on the terminal, in {self.text()!r}")

    def wait_exit(self):
        eventually(lambda: self.text() is not None and self.process.poll() is not None, "its exit")
        return self.process.returncode

    def hang_up(self):
        if self.master is not None:
            self.text()
            os.close(self.master)
            self.master = None
