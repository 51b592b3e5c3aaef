"""A pseudo-terminal with all that it was sent, and tmux with the screen that a person would see."""

import contextlib
import os
import re
import subprocess

from .processes import run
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


class Tmux:
    def __init__(self, socket, line, width=80, height=24):
        self.prefix = ["tmux", "-u", "-f", "/dev/null", "-S", socket]
        env = {**os.environ, "SHELL": "/bin/sh", "LC_ALL": "C.UTF-8"}
        run(*self.prefix, "new-session", "-d", "-x", width, "-y", height, line, env=env)

    def press(self, *keys):
        run(*self.prefix, "send-keys", *keys)

    def resize(self, width, height):
        run(*self.prefix, "resize-window", "-x", width, "-y", height)

    def screen(self):
        return run(*self.prefix, "capture-pane", "-p").stdout

    def shows(self, pattern):
        __tracebackhide__ = True
        return eventually(
            lambda: re.search(pattern, self.screen(), re.M), lambda: f"{pattern} in\n{self.screen()}"
        )
