"""The control protocol, spoken directly."""

import json
import socket

from .waiting import PATIENCE


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()

    def send(self, command, **fields):
        self.socket.sendall(json.dumps({"version": 1, "command": command, **fields}).encode() + b"\n")

    def read(self):
        """The next line as an object, or None at the end."""
        line = self.lines.readline()
        return json.loads(line) if line else None

    def reply(self):
        while "ok" not in (line := self.read() or {}):
            if not line:
                raise ConnectionError("supd closed the connection without a reply")
        return line

    def call(self, command, **fields):
        self.send(command, **fields)
        return self.reply()
