"""The virtual machine, and shell commands in it."""

import secrets
import shlex
import socket
import subprocess
from pathlib import Path
from textwrap import dedent

from harness import PATIENCE

# Seconds. The processor is emulated, and may share a core.
GUEST_PATIENCE = 9 * PATIENCE
USER = "user"

# All but the first line save time. Without norandmaps, QEMU translates the C library anew for each process.
KERNEL_OPTIONS = (
    "console=ttyS0 panic=-1 rw systemd.unit=multi-user.target"
    " quiet norandmaps cryptomgr.notests mitigations=off init_on_alloc=0 audit=0 no_timer_check tsc=reliable"
)


class Guest:
    """Boots `image`, with no network. What the guest writes to its disk is discarded."""

    def __init__(self, image, console):
        self.console = console
        self.port, far_end = socket.socketpair()
        self.port.settimeout(2 * GUEST_PATIENCE)
        # A /dev/kvm that opens may still not work, as in some nested machines, so this always emulates.
        qemu = f"""qemu-system-x86_64 -accel tcg -smp 1 -m 2048 -nic none -nodefaults -display none -no-reboot
            -kernel kernel -initrd initrd -drive file=disk,format=raw,if=virtio,snapshot=on
            -chardev socket,id=agent,fd={far_end.fileno()} -device virtio-serial
            -device virtserialport,chardev=agent -serial stdio"""
        with far_end, console.open("w") as output:
            self.qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *qemu.split(), "-append", KERNEL_OPTIONS],
                cwd=image,
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.receive(b"\n", 1)

    def close(self):
        self.qemu.kill()
        self.qemu.wait()

    def receive(self, mark, count):
        received = b""
        while received.count(mark) < count:
            try:
                more = self.port.recv(1 << 16)
            except TimeoutError:
                more = b""
            if not more:
                self.close()
                raise AssertionError(
                    f"the guest does not answer:\n{self.console.read_text(errors='replace')}"
                )
            received += more
        return [part.decode(errors="replace") for part in received.split(mark)[:count]]

    def run(self, script, status=0, input=b"", user=None):
        """Runs `sh -e` as root, or in a login of `user`, and checks the exit status unless that is None."""
        __tracebackhide__ = True
        script = dedent(script)
        if user:
            script = shlex.join(["su", "-", user, "-c", f"set -e\n{script}"])
        mark = secrets.token_hex(8)
        line = script.replace("\\", "\\\\").replace("\n", "\\n")
        self.port.sendall(f"{mark} {GUEST_PATIENCE:g} {len(input)} {line}\n".encode() + input)
        stdout, stderr, code = self.receive(mark.encode(), 3)
        assert status in (None, int(code)), f"exit status {code}, not {status}: {script}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(script, int(code), stdout, stderr)

    def read(self, path):
        return self.run(f"cat {path}").stdout

    def write(self, path, content, mode="644"):
        """`content` is text, or the Path of a file on the host. Missing folders are made."""
        data = content.read_bytes() if isinstance(content, Path) else dedent(content).encode()
        self.run(f"install -D -m {mode} /dev/stdin {path}", input=data)
