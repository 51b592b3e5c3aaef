"""Prefixes for a command line, to pass as `under`: other users, namespaces and cgroups."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from .processes import children, run
from .waiting import eventually

NOBODY = 65534
PID_1 = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]

# With these directories and a network of its own, no default socket leads to a supd that is not the test's.
PRIVATE = (
    "mount -t tmpfs -o mode=755 tmpfs /run; busybox ip link set lo up; "
    f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups mkdir -p -m 700 /tmp/supd-{NOBODY}; "
    f"mount -t tmpfs -o mode=700,uid={NOBODY},gid={NOBODY} tmpfs /tmp/supd-{NOBODY}"
)
READ_ONLY = 'findmnt -rno TARGET | grep -v ^/proc | while read -r m; do mount -o remount,bind,ro "$m"; done'


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


@functools.cache
def can_make_namespaces():
    return run(*PID_1, "--net", "true", status=None).returncode == 0


def container(read_only=False):
    """The command becomes PID 1, with a private /run and network."""
    setup = f"{PRIVATE}; {READ_ONLY}" if read_only else PRIVATE
    return [*PID_1, "--net", "sh", "-ec", setup + '; exec "$@"', "sh"]


def inside(pid):
    """The command joins the container of a process, in the current folder."""
    return [
        "nsenter",
        f"--target={pid}",
        "--mount",
        "--net",
        "--pid",
        "sh",
        "-c",
        'cd "$HERE" && exec "$@"',
        "sh",
    ]


def new_sandbox():
    """A container that several commands can be run in."""
    holder = subprocess.Popen([*container(), "sh", "-c", "echo; exec sleep inf"], stdout=subprocess.PIPE)
    with holder.stdout:
        assert holder.stdout.readline(), "cannot make the namespaces"
    return inside(children(holder.pid)[0])


class Cgroup:
    """A new cgroup v2 below the test's own, as a container or `Delegate=yes` would give."""

    def __init__(self):
        mounts = run("findmnt", "-rno", "TARGET", "-t", "cgroup2", status=None).stdout.split()
        if not mounts:
            raise FileNotFoundError("no cgroup2 is mounted")
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
        self.path = Path(tempfile.mkdtemp(prefix="supd-test-", dir=mounts[0] + own))
        self.path.chmod(0o755)
        os.setxattr(self.path, "trusted.delegate", b"1")
        self.enter = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', self.path]

    def remove(self):
        eventually(lambda: "populated 0" in (self.path / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)
