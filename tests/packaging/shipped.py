"""Where things are, the images, and a container that needs no runtime."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, eventually, processes, run

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SUPD_BUILD", TOP / "build")).resolve()
EXAMPLE = TOP / "packaging/container/example"

ENTER_ROOT = """root=$1; shift
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --bind /dev/null "$root/dev/null"
mount -o remount,bind,ro "$root"
busybox ip link set lo up
exec "$@"
"""


def build_against(prefix, source, build):
    """Builds a CMake project that uses the installed C++ client."""
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build, timeout=15 * PATIENCE)


def build_images(store, programs=BUILD / "bin"):
    """Builds `supd` and `supd-example` in the folder `store`, and returns the buildah command that has them.

    The base is made of Debian's busybox, so nothing is pulled.
    """
    buildah = ["buildah", "--root", store / "root", "--runroot", store / "run", "--storage-driver", "vfs"]
    build = [*buildah, "build", "--pull-never", "--network", "none", "--format", "docker", "--tag"]
    root = store / "base/root"
    for folder in ("bin", "etc", "tmp"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    shutil.copy(shutil.which("busybox"), root / "bin")
    for applet in set(run("busybox", "--list").stdout.split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    (root.parent / "Containerfile").write_text("FROM scratch\nCOPY root /\n")
    run(*build, "busybox", root.parent)
    run(*build, "supd", "--file", TOP / "packaging/container/Containerfile", programs)
    run(*build, "supd-example", EXAMPLE)
    return buildah


class Container:
    """Runs a command as PID 1, with a read-only `root`, nothing writable, and a network of its own."""

    def __init__(self, root, user, command):
        for folder in ("proc", "dev"):
            (root / folder).mkdir(exist_ok=True)
        (root / "dev/null").touch()
        self.root, self.log = root, Path("container.log").resolve()
        self.chroot = ["/usr/sbin/chroot", f"--userspec={user}", f"--groups={user.partition(':')[2]}"]
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
        namespaces = ["unshare", "--pid", "--fork", "--kill-child", "--mount", "--net"]
        with self.log.open("w") as log:
            self.outside = subprocess.Popen(
                [*namespaces, "sh", "-ec", ENTER_ROOT, "sh", root, *self.chroot, root, *command],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = eventually(lambda: processes.children(self.outside.pid), self.output)[0]

    def exec(self, *command, status=0):
        namespaces = ["nsenter", f"--target={self.pid}", "--pid", "--mount", "--net"]
        return run(*namespaces, *self.chroot, self.root, *command, env=self.env, status=status)

    def output(self):
        return self.log.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.output(), lambda: f"{text!r} in:\n{self.output()}")

    def exit_status(self):
        return self.outside.wait(PATIENCE)
