"""Takes the paths of files on a socket, and has a process of its own count the words of each."""

import contextlib
import json
import os
import select
import socket
from pathlib import Path

from supd_client import Client, Error, Json, Messages, notify

STATE = Path(os.environ["SUPD_STATE_DIR"])
SAVED_JOBS = STATE / "jobs.json"

client = Client()
jobs: list[Json] = json.loads(SAVED_JOBS.read_text()) if SAVED_JOBS.exists() else []


def save() -> None:
    """The rename makes sure that a crash never leaves half a file."""
    (STATE / "jobs.new").write_text(json.dumps(jobs))
    (STATE / "jobs.new").rename(SAVED_JOBS)


def start(number: int) -> None:
    job = jobs[number]
    while "result" not in job:
        job["tries"] += 1
        save()
        instance = f"{number}-{job['tries']}"
        spawn = {
            "pool": "jobs",
            "id": instance,
            "args": [job["path"]],
            "env": [f"RESULT_FILE={STATE}/job@{instance}"],
            "owner": os.environ["SUPD_NAME"],  # so its end is a message, and it never outlives this process
        }
        try:
            client.call("spawn", spawn)
            return
        except Error as error:
            # With "cut_off", supd has crashed and may have started the job. To count twice does no harm.
            if error.code != "cut_off":
                job["result"] = f"refused: {error}"
                save()


def job_ended(message: Json) -> None:
    name = message["name"]  # job@NUMBER-TRY
    job = jobs[int(name.removeprefix("job@").split("-")[0])]
    if "result" not in job:
        succeeded = message.get("exit_code") == 0
        job["result"] = (STATE / name).read_text() if succeeded else f"lost: {message['reason']}"
        save()
    (STATE / name).unlink(missing_ok=True)


def answer(line: str) -> str:
    if line:
        jobs.append({"path": line, "tries": 0})
        start(len(jobs) - 1)
        return f"job {len(jobs) - 1}\n"
    return "".join(f"{n} {job['path']}: {job.get('result', 'running')}\n" for n, job in enumerate(jobs))


def serve(connection: socket.socket) -> None:
    connection.settimeout(5)
    with connection, contextlib.suppress(ConnectionError, TimeoutError):
        line = connection.makefile(encoding="utf-8", errors="replace").readline(4096)
        connection.sendall(answer(line.rstrip("\n")).encode())


def main() -> None:
    listener, messages = socket.socket(fileno=3), Messages()
    # supd has stopped the jobs of the last server, so those without a result start again.
    for number in range(len(jobs)):
        start(number)
    notify("READY=1")
    while True:
        readable, _, _ = select.select([listener, messages], [], [])
        for message in messages.receive(timeout=0):
            job_ended(message)
        if listener in readable:
            serve(listener.accept()[0])


if __name__ == "__main__":
    main()
