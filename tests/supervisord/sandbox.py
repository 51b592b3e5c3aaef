"""A container for one run: its own pids, network, users and folders. Both sides so see the same paths."""

import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import stat
import struct
import traceback
from pathlib import Path

BIN = "/usr/local/bin"
TOOLS = "/usr/local/tools"  # holds actor, supd and supctl
PRIVATE = ("/tmp", "/run", "/var/log", "/srv", "/etc/supervisor")
FOLDERS = ("/var/log/app", "/var/log/supervisor", "/srv/app/my data", "/srv/app/bin")
UIDS = {"root": 0, "app": 1000, "www-data": 33}
PASSWD = """root:x:0:0::/root:/bin/sh
www-data:x:33:33::/var/www:/usr/sbin/nologin
app:x:1000:1001::/srv/app:/bin/sh
"""
GROUP = "root:x:0:\nwww-data:x:33:app\naudio:x:29:app,www-data\napp:x:1001:\n"

CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x20000000, 0x40000000
MS_RDONLY, MS_BIND, MS_REC, MS_PRIVATE = 1, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, SIOCSIFFLAGS, IFF_UP = 1, 0x8914, 1
libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    if getattr(libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


def mount(source, target, kind="", flags=0, data=""):
    call("mount", source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags), data.encode())


def make_devices():
    """supervisord deletes or renames a log file even if it is /dev/null, so it must not see the machine's."""
    mount("none", "/dev", "tmpfs", data="mode=755")
    for name, minor in (("null", 3), ("urandom", 9)):
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(1, minor))
        os.chmod(f"/dev/{name}", 0o666)
    for name, target in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink(f"/proc/self/fd{target}", f"/dev/{name}")


def furnish(tools, owner):
    call("unshare", CLONE_NEWNS | CLONE_NEWNET)
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    os.umask(0o022)
    os.chdir(tools)
    mount("proc", "/proc", "proc")
    mount("none", "/usr/local", "tmpfs", data="mode=755")
    os.mkdir(BIN)
    os.mkdir(TOOLS)
    mount(".", TOOLS, flags=MS_BIND)
    os.chdir("/")
    # As in a container of Docker's, there is no cgroup to write to.
    mount("none", "/sys/fs/cgroup", "tmpfs", MS_RDONLY)
    make_devices()
    for folder in PRIVATE:
        mount("none", folder, "tmpfs", data="mode=1777" if folder == "/tmp" else f"mode=755,uid={owner}")
    for folder in FOLDERS:
        os.makedirs(folder)
    for folder in ("/srv/app", *FOLDERS):
        os.chown(folder, owner, 0)
    for name, text in (("passwd", PASSWD), ("group", GROUP)):
        Path("/usr/local", name).write_text(text)
        mount(f"/usr/local/{name}", f"/etc/{name}", flags=MS_BIND)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096))


def fork(function):
    """Calls the function in a child, which ends with its caller. Returns the child's pid."""
    pid = os.fork()
    if pid:
        return pid
    try:
        call("prctl", PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def run_inside(tools, owner, function):
    """Returns what the function returns as PID 1 of a new container, whose other processes end with it."""
    reader, writer = os.pipe()

    def first_process():
        furnish(tools, owner)
        with open(writer, "w") as pipe:
            json.dump(function(), pipe)

    def parent():
        call("unshare", CLONE_NEWPID)
        os.waitpid(fork(first_process), 0)

    pid = fork(parent)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    os.waitpid(pid, 0)
    return json.loads(text) if text else {"failure": "the oracle itself failed; see the traceback above"}


def is_possible():
    def attempt():
        os._exit(libc.unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET) != 0)

    return os.geteuid() == 0 and os.waitpid(fork(attempt), 0)[1] == 0
