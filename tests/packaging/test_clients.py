"""The installed clients. Each test runs on both, through the programs in driver/."""

import json
import os
import select
import socket
import subprocess
import threading
import uuid
from pathlib import Path

import pytest
from harness import PATIENCE, PYTHON, eventually, pool, run, supervisor, suspend, worker
from shipped import TOP, build_against

DRIVER = TOP / "tests/packaging/driver"
TREE = [
    supervisor("root", "a", "b", "jobs", intensity="infinity", backoff=False),
    worker("a", "sleep 1000"),
    worker("b", "sleep 1000"),
    pool("jobs", "job"),
    worker("job", ["sh", "-c"], restart="temporary"),
]
# Its start lasts until the test makes a file.
SLOW_POOL = [
    pool("root", "slow"),
    worker("slow", "sleep 1000", ready={"command": "test -e go"}),
]


class Failure(Exception):
    pass


class Driver:
    """Has the client's functions as its methods."""

    def __init__(self, command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)

    def __getattr__(self, function):
        def call(*arguments):
            self.process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
            self.process.stdin.flush()
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], f"{function} has not returned"
            answer = json.loads(self.process.stdout.readline())
            if "code" in answer:
                raise Failure(f"{answer['code']}: {answer['message']}")
            return answer["value"]

        return call

    def lines_until(self, is_enough):
        """Reads as a caller's own poll loop does."""
        lines = []
        while not is_enough(lines):
            assert self.is_readable(PATIENCE / 2), lines
            lines += self.receive(0)
        return lines

    def replies(self, count):
        lines = self.lines_until(lambda lines: sum("ok" in line for line in lines) >= count)
        return {line["request_id"]: line for line in lines if "ok" in line}


@pytest.fixture(scope="session", params=["python", "cpp"])
def command(request, prefix, tmp_path_factory):
    if request.param == "python":
        return [PYTHON, "-S", DRIVER / "driver.py"]
    build = tmp_path_factory.mktemp("driver")
    build_against(prefix, DRIVER, build)
    return [build / "driver"]


@pytest.fixture
def connect(command, installed_supd):
    def start(*parts):
        tree, client = installed_supd(*parts), Driver(command)
        client.connect(str(tree.socket))
        return tree, client

    return start


def restart_by_kill(tree, name):
    pid = tree.kill(name)
    tree.wait_replaced(name, pid)
    return pid


def items(lines):
    return [line["item"] for line in lines if "item" in line]


def test_a_call_gives_its_result_or_an_error(connect):
    tree, client = connect(*TREE)
    assert client.call("status", {"name": "a"})["pid"] == tree.pid("a")
    with pytest.raises(Failure, match='no_such_name: .*"nobody"'):
        client.call("stop", {"names": ["nobody"]})
    with pytest.raises(Failure, match='bad_request: .*"forse"'):
        client.call("stop", {"names": ["a"], "forse": True})
    with pytest.raises(Failure, match="too_large: "):
        client.call("status", {"name": "x" * 2**20})
    with pytest.raises(Failure, match="timed_out: .* monitor "):
        client.call("monitor", {"name": "a"}, 0.05)
    restart_by_kill(tree, "a")
    assert client.call("ping")["pid"] == tree.own_pid
    assert client.receive() == [] and not client.is_readable(0)


def test_a_stream_ends_with_its_request_or_when_the_caller_has_had_enough(connect):
    tree, client = connect(*TREE)
    job = {"pool": "jobs", "follow": True, "env": ["WORD=žába"]}
    said = client.stream("spawn", {**job, "args": ["echo $WORD"]}, 100)
    assert [item.get("message") for item in said] == [None, "žába"]
    assert client.call("spawn", {**job, "args": ["exit 7"]})["exit_code"] == 7
    (first,) = client.stream("spawn", {**job, "args": ["sleep 1000"]}, 1)
    eventually(lambda: first["name"] not in tree.pids())
    assert client.receive() == []


def test_many_requests_share_the_connection_and_one_descriptor_tells_of_their_lines(connect):
    tree, client = connect(*TREE)
    of_a = [client.send("monitor", {"name": "a"}) for _ in range(100)]
    of_b, cancelled = client.send("monitor", {"name": "b"}), client.send("monitor", {"name": "b"})
    client.cancel(cancelled)
    client.call("ping")
    pid = restart_by_kill(tree, "a")
    client.call("ping")  # It has read the hundred replies, so they are no longer in the socket.
    replies = client.replies(100)
    assert sorted(replies) == of_a and {line["result"]["pid"] for line in replies.values()} == {pid}
    assert client.receive(0) == [] and not client.is_readable(0)
    restart_by_kill(tree, "b")
    assert list(client.replies(1)) == [of_b]
    assert client.receive() == []


def test_sending_does_not_wait_for_supd(connect):
    tree, client = connect(*TREE)
    client.call("ping")  # A connection that supd has not accepted yet would outlive the crash.
    suspend(tree.daemon_pid)
    sent = [client.send("signal", {"signal": "CONT", "names": ["a"] * 20000}) for _ in range(8)]
    tree.crash_daemon()
    replies = client.replies(8)
    # Those that had not left the client are safe to send on the next connection.
    assert replies[sent[0]]["error"]["code"] == "cut_off"
    assert replies[sent[-1]]["ok"]


@pytest.mark.parametrize("fields", [{}, {"names": ["a"]}], ids=["all", "named"])
def test_events_go_on_through_recoveries_and_an_upgrade(connect, fields):
    tree, client = connect(*TREE)
    restart_by_kill(tree, "a")
    begin = tree.call("ping")["sequence"]
    client.send("events", fields)
    client.call("ping")
    lines = []
    # The first crash comes before any event, and the client does nothing until each gap is over.
    for disturb in [tree.crash_daemon, lambda: tree.ctl("upgrade"), *[tree.crash_daemon] * 5]:
        disturb()
        restart_by_kill(tree, "b")
        restart_by_kill(tree, "a")
        last = tree.call("ping")["sequence"]
        lines += client.lines_until(lambda new: last in [item.get("sequence") for item in items(new)])
    numbered = [item for item in items(lines) if "sequence" in item]
    assert len(items(lines)) == len(lines)
    assert [item["name"] for item in numbered if item["event"] == "ended"] == fields.get(
        "names", ["b", "a"]
    ) * 7
    sequences = [item["sequence"] for item in numbered]
    assert sequences == (sorted(set(sequences)) if fields else list(range(begin + 1, last + 1)))


def test_events_that_supd_no_longer_has_are_counted(connect):
    tree, client = connect(*TREE)
    begin = tree.call("ping")["sequence"]
    client.send("events")
    client.call("ping")
    tree.crash_daemon()
    while (last := tree.call("ping")["sequence"]) < begin + 1100:
        tree.call("restart", names=["a", "b"])
    lines = client.lines_until(lambda lines: last in [item["sequence"] for item in items(lines)])
    assert lines[0]["missed"] + len(items(lines)) == last - begin


def test_what_waits_is_sent_again_and_a_monitor_learns_of_an_exit_in_the_gap(connect):
    tree, client = connect(*TREE)
    restart_by_kill(tree, "a")
    monitor = client.send("monitor", {"name": "a"})
    stopped = client.send("wait", {"name": "b", "state": "stopped"})
    client.call("ping")
    with tree.daemon_down():
        status = client.send("status", {"name": "b"})
    pid = restart_by_kill(tree, "a")
    replies = client.replies(2)
    assert (replies[monitor]["result"]["pid"], replies[monitor]["result"]["signal"]) == (pid, "KILL")
    assert replies[status]["result"]["state"] == "running"
    tree.call("stop", names=["b"])
    assert client.replies(1)[stopped]["ok"]


def test_followed_logs_repeat_nothing_after_a_recovery(connect):
    os.mkfifo("input")
    tree, client = connect(worker("cat", "exec cat 0<>input"))
    client.send("logs", {"name": "cat", "follow": True, "events": True})
    lines = []
    for word in ("before", "after"):
        Path("input").write_text(f"{word}\n")
        lines += items(client.lines_until(lambda new: word in [item["message"] for item in items(new)]))
        tree.crash_daemon()
    messages = [item["message"] for item in lines]
    assert len(messages) > 2 and len(set(messages)) == len(messages)


def test_a_change_that_is_cut_off_is_reported_and_not_repeated(connect):
    tree, client = connect(*SLOW_POOL)
    spawn = client.send("spawn", {"pool": "root"})
    eventually(tree.children)
    tree.crash_daemon()
    assert client.replies(1)[spawn]["error"]["code"] == "cut_off"
    Path("go").touch()
    client.call("ping")
    assert len(tree.children()) == 1

    tree.crash_daemon()  # A client that had nothing in flight loses nothing.
    client.call("spawn", {"pool": "root"})
    assert len(tree.children()) == 2


def test_a_change_lasts_through_an_upgrade(connect):
    tree, client = connect(*SLOW_POOL)
    spawn = client.send("spawn", {"pool": "root"})
    eventually(tree.children)
    assert "release" in client.call("upgrade")
    Path("go").touch()
    assert [client.replies(1)[spawn]["result"]["name"]] == tree.children()


def test_requests_end_with_their_supd_and_later_ones_reach_the_next(connect, installed_supd):
    tree, client = connect(*TREE)
    events = client.send("events")
    client.call("ping")
    tree.crash_daemon()
    assert tree.terminate() == 0
    tree = installed_supd()
    assert client.replies(1)[events]["error"]["code"] == "no_supd"
    assert client.call("ping")["pid"] == tree.own_pid
    assert tree.terminate() == 0
    with pytest.raises(Failure, match="no_supd: .*control"):
        client.call("ping")


@pytest.mark.parametrize(
    "answer, code, connections",
    [
        (b"", "cut_off", 4),
        (b'{"ok": false, "error": {"code": "denied", "message": "no"}}\n', "denied", 1),
        (b"HTTP/1.1 400 Bad Request\r\n", "no_supd", 1),
        (b'{"request_id": 1, "ok": false}\n', "no_supd", 1),
    ],
    ids=["silent", "denied", "not_json", "other_json"],
)
def test_a_server_that_closes_every_connection_is_given_up(
    command, installed_supd, answer, code, connections
):
    requests = []

    def serve():
        for _ in range(connections):
            with listener.accept()[0] as connection:
                requests.append(connection.recv(1000))
                if answer:
                    connection.sendall(answer)

    with socket.create_server("mock", family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        client = Driver(command)
        client.connect("mock")
        with pytest.raises(Failure, match=code):
            client.call("status")
    assert len(requests) == connections


def test_a_client_finds_its_supd(command, installed_supd, folder):
    def pid_found(**options):
        client = Driver(command, **options)
        client.connect("")
        return client.call("ping")["pid"]

    (folder / "below").mkdir()
    tree = installed_supd(*TREE, socket=None)
    assert pid_found(env={**os.environ, "PATH": "/nowhere"}) == tree.own_pid
    assert pid_found(cwd="below") == tree.own_pid  # as supctl does
    with pytest.raises(Failure, match="no_supd: .*SUPD_SOCKET"):
        pid_found(cwd="below", env={**os.environ, "PATH": "/nowhere"})

    Path("link.toml").symlink_to("supd.toml")
    client = Driver(command)
    assert client.socket_of("link.toml") == json.loads(tree.ctl("ping", "--json").stdout)["socket"]
    with pytest.raises(Failure, match="no_supd: no supd is running other.toml"):
        client.socket_of("other.toml")

    name = f"@supd-test-{uuid.uuid4()}"
    other = subprocess.Popen(["supd", "--socket", name, "--", "sleep", "1000"])
    run("supctl", "--socket", name, "wait", "root", "--timeout", f"{PATIENCE:.0f}s")
    assert pid_found(env={**os.environ, "SUPD_SOCKET": name}) == other.pid


def test_a_worker_says_that_it_is_ready_and_reads_its_messages(command, installed_supd):
    os.mkfifo("questions")
    questions = os.fdopen(os.open("questions", os.O_RDWR), "w", buffering=1)
    questions.write('["messages", 0]\n["notify", "READY=1"]\n["messages", null]\n')
    reader = ["sh", "-c", 'exec "$@" <questions', "sh", *command]
    with questions:
        tree = installed_supd(worker("a", "sleep 1000"), worker("b", reader, ready="notify", monitors=["a"]))
        tree.crash_daemon()
        pid = tree.kill("a")
        (message,) = json.loads(tree.wait_output(r'\{"value": ?(\[\{.*\}\])\}')[1])
    assert (message["event"], message["pid"], message["signal"]) == ("DOWN", pid, "KILL")


def test_outside_a_worker_there_are_no_messages_and_notify_goes_where_it_is_told(command, installed_supd):
    client = Driver(command)
    assert client.notify("READY=1") is False
    with pytest.raises(Failure, match="trap_exit or monitors"):
        client.messages(0)
    name = f"supd-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{name}")
        assert Driver(command, env={**os.environ, "NOTIFY_SOCKET": f"@{name}"}).notify("STATUS=well")
        assert receiver.recv(100) == b"STATUS=well"
