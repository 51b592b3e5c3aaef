"""A client for supd, the process supervisor. It needs Python 3.9 and nothing else, so it can be copied.

    with supd_client.Client() as client:
        client.call("restart", {"names": ["web"]})
        for event in client.stream("events", {"names": ["web"]}):
            print(event)

The manual's page on the control protocol lists the requests, and says what later releases keep of this file.
supd/client.hpp is the same client for C++, so a change here belongs there too.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket as sockets
import stat
import struct
import subprocess
import time
from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

__all__ = ["Client", "Error", "Json", "Messages", "notify", "socket_of"]

Json = dict[str, Any]

_WAITS = {"events", "logs", "monitor", "wait"}
_READS = _WAITS | {"exec", "health", "ping", "plan", "show", "status", "why"}
_MOST_REQUEST_BYTES = 1 << 20
# A request that makes the daemon crash must not do so until supd gives up.
_MOST_TRIES = 4


class Error(Exception):
    """`code` is one of the protocol's, or "no_supd", "cut_off" or "timed_out"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


def notify(message: str) -> bool:
    """Sends a message such as "READY=1". Returns False if this process has no NOTIFY_SOCKET."""
    name = os.environ.get("NOTIFY_SOCKET")
    if name:
        with _connect(name, sockets.SOCK_DGRAM) as connection:
            try:
                connection.send(message.encode())
            except OSError as error:
                raise Error("failed", f"cannot notify supd on {name}: {error.strerror}") from None
    return bool(name)


def socket_of(tree_file: str | os.PathLike[str]) -> str:
    """The default socket on which this user's supd runs that file."""
    digest = 0xCBF29CE484222325  # FNV-1a
    for byte in os.fsencode(os.path.realpath(tree_file)):
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    user = os.geteuid()
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{user}"
    for directory in (f"{runtime if user else '/run'}/supd", f"/tmp/supd-{user}"):
        name = f"{directory}/tree-{digest:016x}.sock"
        with contextlib.suppress(Error), _connect(name) as connection:
            if _peer(connection)[1] == user:
                return name
    raise Error("no_supd", f"no supd is running {tree_file}; start it, or give the --socket that it has")


class Messages:
    """The EXIT and DOWN messages of this worker. A process should have only one of these."""

    def __init__(self) -> None:
        self._input = bytearray()
        with contextlib.suppress(KeyError, ValueError, OSError):
            self._fd = int(os.environ["SUPD_EVENTS_FD"])
            if stat.S_ISFIFO(os.fstat(self._fd).st_mode):
                return
        raise Error("failed", "this process has no SUPD_EVENTS_FD; give its worker trap_exit or monitors")

    def fileno(self) -> int:
        """Readable when `receive` has work to do."""
        return self._fd

    def receive(self, timeout: float | None = None) -> list[Json]:
        """Waits for messages, and returns them. The list is empty if the time passes first."""
        deadline = _deadline(timeout)
        while _wait(self._fd, select.POLLIN, deadline):
            if not (chunk := os.read(self._fd, 65536)):
                raise Error("no_supd", "supd has closed SUPD_EVENTS_FD")
            try:
                if messages := _take_lines(self._input, chunk):
                    return messages
            except ValueError:
                problem = "SUPD_EVENTS_FD has a line that is not JSON; let only one reader use it"
                raise Error("failed", problem) from None
        return []


@dataclass
class _Request:
    body: Json  # as it would be sent again
    offset: int = -1  # where it begins among the bytes for this connection, once it is among them
    tries: int = 0  # since supd was last seen to have taken it
    last_time: str = ""  # of the last item of `logs`
    repeats_until: str = ""


class Client:
    """One connection to supd, which is made again when it is lost. It is for one thread at a time."""

    def __init__(self, socket: str | os.PathLike[str] = "") -> None:
        given = os.fspath(socket) or os.environ.get("SUPD_SOCKET")
        self._name = given or _find_socket()
        # Anyone can take an abstract name, or leave a socket where supctl looks.
        self._checks_user = not given or given.startswith("@")
        self._requests: dict[int, _Request] = {}
        self._lines: deque[Json] = deque()
        self._last_id = 0
        self._connection: sockets.socket | None = None
        # The caller polls one descriptor, which outlives connections and also tells of lines that are held.
        self._epoll = select.epoll()
        self._always_writable = sockets.socket(sockets.AF_UNIX, sockets.SOCK_DGRAM)
        self._epoll.register(self._always_writable, 0)
        try:
            self._open()
        except Error:
            self.close()
            raise

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._disconnect()
        self._requests.clear()
        self._epoll.close()
        self._always_writable.close()

    def fileno(self) -> int:
        """Readable when `receive` has work to do. It stays the same for the life of the client."""
        return self._epoll.fileno()

    def call(
        self, command: str, fields: Mapping[str, Any] | None = None, timeout: float | None = None
    ) -> Json:
        """Makes a request, and returns its result. Any items of it are dropped."""
        deadline, request_id = _deadline(timeout), self.send(command, fields)
        try:
            while line := self._next_line(request_id, deadline):
                if "ok" in line:
                    return _result(line)
            raise Error("timed_out", f"supd did not answer {command} in time")
        finally:
            self.cancel(request_id)

    def stream(self, command: str, fields: Mapping[str, Any] | None = None) -> Generator[Json, None, Json]:
        """Makes a request once it is iterated, and yields each item, or {"missed": N} for a gap."""
        request_id = self.send(command, fields)
        try:
            while "ok" not in (line := self._next_line(request_id, None)):
                if "item" in line or "missed" in line:
                    yield line["item"] if "item" in line else {"missed": line["missed"]}
            return _result(line)
        finally:
            self.cancel(request_id)

    def send(self, command: str, fields: Mapping[str, Any] | None = None) -> int:
        """Makes a request without waiting. Returns the `request_id` that its lines have in `receive`."""
        if self._epoll.closed:
            raise Error("failed", "this client has been closed; make another")
        self._last_id += 1
        body = {**(fields or {}), "version": 1, "command": command, "request_id": self._last_id}
        try:
            line = _encode(body)
        except (TypeError, ValueError) as error:
            raise Error("bad_request", f"the fields of {command} are not JSON: {error}") from None
        if len(line) > _MOST_REQUEST_BYTES:
            raise Error("too_large", f"a request may have {_MOST_REQUEST_BYTES} bytes at most")
        request = self._requests[self._last_id] = _Request(json.loads(line))
        if self._connection:
            self._queue(request)
        else:
            self._reconnect()
        self._write()
        return self._last_id

    def receive(self, timeout: float | None = None) -> list[Json]:
        """Waits for lines that answer `send`. The list is empty if the time passes, or none can come."""
        deadline = _deadline(timeout)
        while not self._lines and self._exchange(deadline):
            pass
        lines, self._lines = list(self._lines), deque()
        self._update_epoll()
        return lines

    def cancel(self, request_id: int) -> None:
        """No more lines come for that request. A change that it asked for is still made."""
        self._lines = deque(line for line in self._lines if line["request_id"] != request_id)
        if self._requests.pop(request_id, None) and self._connection:
            self._queue_own("cancel", request_id, target=request_id)
        self._write()

    def _next_line(self, request_id: int, deadline: float | None) -> Json:
        """Empty if the time passes. The lines of other requests are held."""
        searched, has_time = 0, True
        while True:
            for index in range(searched, len(self._lines)):
                if (line := self._lines[index])["request_id"] == request_id:
                    del self._lines[index]
                    self._update_epoll()
                    return line
            if request_id not in self._requests:
                raise Error("failed", "the request was cancelled, or receive() has taken its reply")
            if not has_time:
                return {}
            searched, has_time = len(self._lines), self._exchange(deadline)

    def _open(self) -> None:
        connection = _connect(self._name)
        self._listener_pid, user = _peer(connection)
        if self._checks_user and os.geteuid() != 0 and user not in (0, os.geteuid()):
            connection.close()
            raise Error("denied", f"the supd on {self._name} belongs to uid {user}; run as that user")
        connection.setblocking(False)
        self._connection, self._input, self._output = connection, bytearray(), bytearray()
        self._written, self._was_answered = 0, False
        self._epoll.register(connection, select.EPOLLIN)

    def _disconnect(self) -> None:
        if self._connection:
            self._epoll.unregister(self._connection)
            self._connection.close()
            self._connection = None

    def _reconnect(self) -> None:
        """A recovery keeps the listening socket, so there is nothing to wait for if it has gone."""
        earlier_pid = self._listener_pid
        try:
            self._open()
        except Error as error:
            for request_id in list(self._requests):
                self._fail(request_id, error.code, str(error))
        for request_id, request in list(self._requests.items()):
            if request.offset >= 0 and self._listener_pid != earlier_pid:
                self._fail(request_id, "no_supd", f"the supd on {self._name} has ended, and another is there")
            else:
                self._queue(request)

    def _connection_lost(self) -> None:
        self._disconnect()
        for request_id, request in list(self._requests.items()):
            command, request.repeats_until = request.body["command"], request.last_time
            may_repeat = command in _READS or request.body.get("dry_run") is True
            if request.tries >= _MOST_TRIES or (request.offset < self._written and not may_repeat):
                message = f"the connection to supd was lost during {command}, which may have been carried out"
                self._fail(request_id, "cut_off", message)
        if self._requests:
            self._reconnect()

    def _fail(self, request_id: int, code: str, message: str) -> None:
        del self._requests[request_id]
        error = {"code": code, "message": message}
        self._lines.append({"version": 1, "request_id": request_id, "ok": False, "error": error})

    def _queue(self, request: _Request) -> None:
        request.offset = self._written + len(self._output)
        request.tries += 1
        self._output += _encode(request.body)
        # The reply to this ping shows that supd has taken the request, and at which event.
        if request.body["command"] in _WAITS:
            self._queue_own("ping", request.body["request_id"])

    def _queue_own(self, command: str, about: int, **fields: int) -> None:
        own_id = f"{command} {about}"
        self._output += _encode({"version": 1, "command": command, "request_id": own_id, **fields})

    def _write(self) -> None:
        while self._connection and self._output:
            try:
                count = self._connection.send(self._output, sockets.MSG_NOSIGNAL)
            except BlockingIOError:
                break
            except ConnectionError:
                if not self._read():  # which takes supd's last lines, and then connects again
                    break
            else:
                self._written += count
                del self._output[:count]
        self._update_epoll()

    def _read(self) -> bool:
        """False if there was nothing to read."""
        assert self._connection
        try:
            chunk = self._connection.recv(65536)
        except BlockingIOError:
            return False
        except ConnectionError:
            chunk = b""
        try:
            if chunk and all(map(self._take, _take_lines(self._input, chunk))):
                return True
        except (AttributeError, LookupError, TypeError, ValueError):
            problem = f"what answers on {self._name} is not supd; give the socket of a supd"
            for request_id in list(self._requests):
                self._fail(request_id, "no_supd", problem)
        self._connection_lost()
        return True

    def _exchange(self, deadline: float | None) -> bool:
        """False if the time has passed, or there is nothing more to wait for."""
        if not self._connection:
            return False
        events = select.POLLIN | (select.POLLOUT if self._output else 0)
        if _wait(self._connection.fileno(), events, deadline if self._requests else 0):
            self._read()
            self._write()
        return bool(self._requests) and (deadline is None or time.monotonic() < deadline)

    def _take(self, line: Json) -> bool:
        """False if the line is about the whole connection, which is then of no more use."""
        request_id = line.get("request_id")
        if request_id is None:
            for each in [] if self._was_answered else list(self._requests):
                self._fail(each, line["error"]["code"], line["error"]["message"])
            return False
        self._was_answered = True
        if isinstance(request_id, str):
            command, about = request_id.split()
            if command == "ping" and (request := self._requests.get(int(about))):
                request.tries = 0
                if line["ok"] and request.body["command"] in ("events", "monitor"):
                    request.body.setdefault("from_sequence", line["result"]["sequence"] + 1)
        elif request := self._requests.get(request_id):
            item = line.get("item", {})
            if request.body["command"] == "events" and "sequence" in item:
                request.body.update(from_sequence=item["sequence"] + 1, recent=0)
            if request.body["command"] == "logs" and "time" in item:
                if item["time"] <= request.repeats_until:
                    return True
                request.last_time, request.repeats_until = item["time"], ""
            if "ok" in line:
                with contextlib.suppress(Error):
                    _result(line)  # A malformed one must fail here, and not in `call`.
                del self._requests[request_id]
            self._lines.append(line)
        return True

    def _update_epoll(self) -> None:
        if self._connection:
            self._epoll.modify(self._connection, select.EPOLLIN | (select.EPOLLOUT if self._output else 0))
        if not self._epoll.closed:
            self._epoll.modify(self._always_writable, select.EPOLLOUT if self._lines else 0)


def _find_socket() -> str:
    with contextlib.suppress(Error):
        return socket_of("supd.toml")
    try:
        found = subprocess.run(["supctl", "ping", "--json"], capture_output=True, text=True)
    except OSError as error:
        raise Error("no_supd", f"cannot run supctl to find supd: {error.strerror}; set SUPD_SOCKET") from None
    if found.returncode != 0:
        raise Error("no_supd", found.stderr.strip())
    return str(json.loads(found.stdout)["socket"])


def _connect(name: str, kind: int = sockets.SOCK_STREAM) -> sockets.socket:
    connection = sockets.socket(sockets.AF_UNIX, kind)
    try:
        connection.connect("\0" + name[1:] if name.startswith("@") else name)
    except OSError as error:
        connection.close()
        code = "denied" if isinstance(error, PermissionError) else "no_supd"
        raise Error(code, f"cannot connect to supd on {name}: {error.strerror or error}") from None
    return connection


def _peer(connection: sockets.socket) -> tuple[int, int]:
    """The pid and the uid that began to listen. A recovery or an upgrade does not change them."""
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(sockets.SOL_SOCKET, sockets.SO_PEERCRED, 12))
    return pid, uid


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


def _wait(fd: int, events: int, deadline: float | None) -> bool:
    poll = select.poll()
    poll.register(fd, events)
    while deadline is None or deadline - time.monotonic() > 3600:  # poll takes no long timeout
        if poll.poll(None if deadline is None else 3600_000):
            return True
    return bool(poll.poll(max(0, deadline - time.monotonic()) * 1000))


def _encode(body: Json) -> bytes:
    return json.dumps(body, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def _take_lines(unfinished: bytearray, chunk: bytes) -> list[Json]:
    unfinished += chunk
    if b"\n" not in chunk:
        return []
    *lines, unfinished[:] = unfinished.split(b"\n")
    return [json.loads(line) for line in lines]


def _result(reply: Json) -> Json:
    if not reply["ok"]:
        raise Error(reply["error"]["code"], reply["error"]["message"])
    result: Json = reply["result"]
    return result
