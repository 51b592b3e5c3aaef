"""Answers each name that it reads from jobs.sock with a greeting."""

import socketserver
from pathlib import Path


def greet(name: str) -> str:
    print("greeting", name)
    return f"Hello, {name}!\n"


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for line in self.rfile:
            self.wfile.write(greet(line.decode().strip()).encode())


Path("jobs.sock").unlink(missing_ok=True)
with socketserver.UnixStreamServer("jobs.sock", Handler) as server:
    print("waiting for jobs")
    server.serve_forever()
