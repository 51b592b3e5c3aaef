"""A file system that hangs, as NFS does when its server is dead. Mark the test `namespaces`.

    with HungMount(folder / "nas") as mount:
        tree = supd(worker("a", "nas/app"), under=mount.enter, wait=False)

Only commands that are run under `enter` see the mount. Leaving the block fails every call that waits on it.
"""

import errno
import os
import select
import stat
import struct
import subprocess
import threading

LOOKUP, FORGET, GETATTR, OPEN, WRITE, RELEASE, FLUSH, INIT = 1, 2, 3, 14, 16, 18, 25, 26
CREATE, INTERRUPT, BATCH_FORGET = 35, 36, 42
REQUEST, REPLY = struct.Struct("IIQQ16x"), struct.Struct("IiQ")
ROOT = 1
OPENED_UNCACHED = struct.pack("QI4x", 0, 1)


class HungMount:
    """A FUSE mount that answers nothing, except between `answer` and `hang`.

    While it answers, it is one directory of files that can be created and appended to. `files` has their
    bytes by name. Closing a file waits for the mount too, unless `flushes` is False.
    """

    def __init__(self, path):
        path.mkdir(exist_ok=True)
        self.files = {}
        self.flushes = True
        self.server = None
        self.device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={self.device},rootmode=40000,user_id=0,group_id=0,allow_other"
        script = 'mount -i -c -t fuse -o "$0" hung "$1" && echo && exec sleep inf'
        line = ["unshare", "--mount", "sh", "-c", script, options, path]
        self.holder = subprocess.Popen(line, stdout=subprocess.PIPE, pass_fds=[self.device])
        with self.holder.stdout:
            assert self.holder.stdout.readline(), f"cannot mount {path}"
        self.enter = ["sh", "-c", 'exec nsenter --target="$0" --mount --wd "$@"', self.holder.pid]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang()
        self.holder.kill()
        self.holder.wait()
        os.close(self.device)

    def answer(self):
        self.stop = threading.Event()
        self.server = threading.Thread(target=self.serve, daemon=True)
        self.server.start()

    def hang(self):
        if self.server:
            self.stop.set()
            self.server.join()
            self.server = None

    def serve(self):
        while not self.stop.is_set():
            select.select([self.device], [], [], 0.01)
            try:
                request = os.read(self.device, 1 << 20)
            except BlockingIOError:
                continue
            _, operation, unique, node = REQUEST.unpack_from(request)
            if operation in (FORGET, BATCH_FORGET, INTERRUPT):
                continue
            result = self.perform(operation, node, request[REQUEST.size :])
            error, body = (-result, b"") if isinstance(result, int) else (0, result)
            os.write(self.device, REPLY.pack(REPLY.size + len(body), error, unique) + body)

    def perform(self, operation, node, body):
        """Returns the body of the reply, or an errno. The layouts are those of <linux/fuse.h>."""
        if operation == INIT:
            big_writes = 1 << 5
            return struct.pack("IIIIHHI40x", 7, 26, 0, big_writes, 0, 0, 1 << 17)
        if operation == LOOKUP:
            name = body.split(b"\0")[0].decode()
            return self.entry(name) if name in self.files else errno.ENOENT
        if operation == CREATE:
            name = body[16:].split(b"\0")[0].decode()
            self.files.setdefault(name, bytearray())
            return self.entry(name) + OPENED_UNCACHED
        if operation == WRITE:
            self.content(node).extend(body[40:])
            return struct.pack("I4x", len(body) - 40)
        if operation == FLUSH and self.flushes:
            return b""
        if operation == GETATTR:
            return bytes(16) + self.attributes(node)
        return {OPEN: OPENED_UNCACHED, RELEASE: b""}.get(operation, errno.ENOSYS)

    def content(self, node):
        return list(self.files.values())[node - ROOT - 1]

    def entry(self, name):
        node = ROOT + 1 + list(self.files).index(name)
        return struct.pack("Q32x", node) + self.attributes(node)

    def attributes(self, node):
        mode, size = (stat.S_IFDIR, 0) if node == ROOT else (stat.S_IFREG, len(self.content(node)))
        return struct.pack("QQ44xII20x", node, size, mode | 0o777, 1)
