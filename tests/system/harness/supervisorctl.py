"""Sections of a supervisord.conf, and the fixtures for the tests of supervisorctl."""

import shutil
import subprocess

import pytest

from .processes import run
from .waiting import eventually

HEAD = """
[supervisord]
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/control
[supervisorctl]
serverurl=unix://%(here)s/control
"""


def program(name, command="actor", **keys):
    keys = {"command": command, "startsecs": 0, **keys}
    return f"[program:{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


def group(name, *programs, **keys):
    keys = {"programs": ",".join(programs), **keys}
    return f"[group:{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


class Supervisorctl:
    def __init__(self, folder):
        self.path = folder / "bin/supervisorctl"
        self.path.parent.mkdir()
        self.path.symlink_to(shutil.which("supctl"))

    def __call__(self, line, status=0, **options):
        """Returns the lines of stdout. Nothing may come on stderr."""
        __tracebackhide__ = True
        result = run(self.path, *line.split(), status=status, **options)
        assert result.stderr == ""
        return result.stdout.splitlines()

    def later(self, line, stdout=subprocess.PIPE):
        return subprocess.Popen(
            [self.path, *line.split()], stdin=subprocess.DEVNULL, stdout=stdout, text=True
        )

    def states(self, names=""):
        return dict(line.split()[:2] for line in self(f"status {names}", status=None))

    def wait(self, name, state):
        eventually(lambda: self.states(name) == {name: state}, lambda: f"{state}, not {self.states(name)}")


@pytest.fixture
def ctl(folder):
    (folder / "supervisord.conf").write_text(HEAD)  # also keeps the search from reaching /etc
    return Supervisorctl(folder)


@pytest.fixture
def as_supervisord(supd, folder):
    """Runs these sections under the name supervisord."""
    link = folder / "supervisord"
    link.symlink_to(shutil.which("supd"))

    def start(*sections, wait=True, **options):
        options |= {"file": "supervisord.conf", "program": link, "flags": ["-n", "-c"]}
        tree = supd(HEAD, *sections, socket=None, wait=False, **options)
        tree.socket = folder / "control"
        if wait:
            tree.wait_state("root")
        return tree

    return start
