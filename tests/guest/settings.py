"""A supd in the guest: as the package's systemd unit, or in a container."""

import json
import re
import shlex
from textwrap import dedent

from harness import eventually
from machine import GUEST_PATIENCE

IMAGES = "/srv/images"


def patiently(condition, what=None):
    """As `eventually`, but it leaves the guest's one processor some time between two looks."""
    __tracebackhide__ = True
    return eventually(condition, what, GUEST_PATIENCE, longest_pause=0.5)


def tree_file(parts):
    return "\n".join(map(dedent, parts))


class Setting:
    """What they share. Each has `run`, for a shell script that sees supd's files and pids, and `log`."""

    def ctl(self, *arguments, status=0):
        __tracebackhide__ = True
        return self.run(shlex.join(["supctl", *map(str, arguments)]), status=status)

    def node(self, name="root"):
        """A node of `status --json`, or an empty one if there is none or no daemon answers."""
        return json.loads(self.ctl("status", name, "--json", status=None).stdout or "{}")

    def ping(self):
        return json.loads(self.ctl("ping", "--json").stdout)

    def wait_state(self, name, state="running"):
        __tracebackhide__ = True
        return patiently(
            lambda: (node := self.node(name)).get("state") == state and node,
            lambda: f"{name} to be {state}; it is {self.node(name)}",
        )

    def wait_log(self, pattern):
        """Returns the match of a regular expression in supd's own lines or its workers' output."""
        __tracebackhide__ = True
        return patiently(lambda: re.search(pattern, self.log(), re.M), f"{pattern!r} in the log")


class Unit(Setting):
    """supd.service, which has a delegated cgroup. `service` adds lines to its [Service] section."""

    OVERRIDE = "/run/systemd/system/supd.service.d/test.conf"

    def __init__(self, guest, *parts, service=""):
        self.guest, self.run, self.service = guest, guest.run, service
        self.write(*parts)
        if service:
            guest.write(self.OVERRIDE, f"[Service]\n{dedent(service)}\n")
            guest.run("systemctl daemon-reload")
        self.cursor = guest.run("journalctl -q -n 1 -o cat --show-cursor").stdout.split()[-1]

    def write(self, *parts):
        self.guest.write("/etc/supd/supd.toml", tree_file(parts))

    def start(self, wait):
        self.run("systemctl start supd" if wait else "systemctl start --no-block supd")

    def property(self, name):
        return self.run(f"systemctl show --value -p {name} supd").stdout.strip()

    def journal(self, output, priority="debug"):
        return self.run(
            f"journalctl -q -u supd -o {output} -p {priority} --after-cursor '{self.cursor}'"
        ).stdout

    def log(self):
        return self.journal("cat")

    def close(self):
        self.run("systemctl stop supd; systemctl reset-failed")
        if self.service:
            self.run(f"rm {self.OVERRIDE}; systemctl daemon-reload")


class Container(Setting):
    """The example image under Docker or Podman. `options` are for `run`, and `command` follows the image.

    With `parts`, it runs that tree in place of its own, as root unless `options` has a --user, and without
    the image's health check.
    """

    def __init__(self, guest, runtime, user, name, *parts, options="", image="supd-example", command=""):
        self.guest, self.runtime, self.user, self.name = guest, runtime, user, name
        self.image = image
        if parts:
            self.write(*parts)
            options = f"--volume /srv/{name}:/etc/supd:ro --user 0 --no-healthcheck {options}"
        self.arguments = f"--detach --name {name} {options} localhost/{image} {command}"

    def write(self, *parts):
        self.guest.write(f"/srv/{self.name}/supd.toml", tree_file(parts))

    def client(self, arguments, status=0):
        """Runs `docker` or `podman`, which takes seconds."""
        __tracebackhide__ = True
        return self.guest.run(f"{self.runtime} {arguments}", status=status, user=self.user)

    def inspect(self):
        return json.loads(self.client(f"container inspect {self.name}").stdout)[0]

    def start(self, wait):
        if self.image != "supd-example":  # which the fixtures have loaded
            self.client(f"load --input {IMAGES}/{self.image}.tar")
        # The tests read the pid and the output from files, which is much quicker than asking the client.
        if self.runtime == "docker":
            self.client(f"run {self.arguments}")
            facts = self.inspect()
            self.pid, self.log_file = facts["State"]["Pid"], facts["LogPath"]
        else:
            pid_file, self.log_file = f"/tmp/{self.name}.pid", f"/tmp/{self.name}.log"
            files = f"--pidfile {pid_file} --log-driver k8s-file --log-opt path={self.log_file}"
            self.client(f"run {files} {self.arguments}")
            self.pid = int(self.guest.read(pid_file))
        if wait:
            self.wait_state("root")

    def run(self, script, status=0):
        """As root, in the container's namespaces. Unlike `exec` it is quick, and outside its cgroup."""
        __tracebackhide__ = True
        enter = f"nsenter --target {self.pid} --mount --pid --net {'--user' if self.user else ''}"
        return self.guest.run(f"{enter} sh -ec {shlex.quote(dedent(script))}", status=status)

    def exec(self, command, status=0):
        __tracebackhide__ = True
        return self.client(f"exec {self.name} {command}", status)

    def log(self):
        lines = self.guest.read(self.log_file).split("\n")[:-1]
        if self.runtime == "docker":
            return "".join(json.loads(line)["log"] for line in lines)
        return "".join(line.split(" ", 3)[3] + "\n" for line in lines)

    def wait_exit(self):
        return int(self.client(f"wait {self.name}").stdout)

    def close(self):
        self.client(f"rm --force {'--time 0' * (self.runtime == 'podman')} {self.name}", status=None)
