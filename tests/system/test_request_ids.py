"""Requests with a `request_id`, side by side on one connection."""

import json
import os
import socket

import pytest
from harness import actor, daemon, eventually, worker

GID, UID = 4242, 4243
FLOOD = worker("flood", "yes $(printf %0500d 0) | head -n 10000; exec sleep 600", start_at_boot=False)


def send_all(client, requests):
    client.socket.sendall(b"".join(json.dumps({"version": 1, **each}).encode() + b"\n" for each in requests))


def monitors(name, ids):
    return ({"command": "monitor", "name": name, "request_id": each} for each in ids)


def lines_until_reply(client, request_id):
    lines = [client.read()]
    while "ok" not in lines[-1] or lines[-1].get("request_id") != request_id:
        lines.append(client.read())
    return lines


def sync(client):
    """The lines that come before the reply to a ping, by when supd has read every earlier request."""
    client.send("ping", request_id="sync")
    return lines_until_reply(client, "sync")[:-1]


def outcomes(lines):
    return [(line.get("request_id"), line["ok"] or line["error"]["code"]) for line in lines if "ok" in line]


def test_every_kind_of_line_repeats_the_id(supd, folder):
    (folder / "hold").touch()
    tree = supd(actor("slow", "--hold hold", start_at_boot=False), worker("step", "echo hi", ready="exit"))
    tree.wait_output("hi")
    with tree.client() as client:
        for each in (0, -3, 2**64 - 1, "", "7", 'é"\n'):
            assert client.call("ping", request_id=each)["request_id"] == each
        client.send("logs", name="step", request_id="log")
        assert [line["request_id"] for line in lines_until_reply(client, "log")] == ["log", "log"]
        start = {"command": "start", "names": ["slow"], "progress": True}
        send_all(client, ({**start, "request_id": each} for each in (1, 2)))
        first, second = client.read(), client.read()
        assert "progress" in first and "progress" in second
        assert {first["request_id"], second["request_id"]} == {1, 2}
        (folder / "hold").unlink()
        assert sorted(outcomes([client.reply(), client.reply()])) == [(1, True), (2, True)]


def test_an_error_has_the_id_if_that_can_be_read(supd):
    with supd(actor("a")).client() as client:
        client.send("monitor", name="a", request_id="open")
        client.send("status", name="nobody", request_id=1)
        client.send("stpo", request_id=2)
        client.send("ping", version=2, request_id=3)
        client.socket.sendall(b'{"request_id": 4, "command": \n')
        client.send("ping", request_id=1.5)
        client.send("ping", request_id="open")
        client.send("cancel", target="open", request_id=5)
        assert outcomes(sync(client)) == [
            (1, "no_such_name"),
            (2, "bad_request"),
            (3, "unsupported_version"),
            (4, "bad_request"),
            (None, "bad_request"),
            ("open", "bad_request"),
            ("open", "cancelled"),
            (5, True),
        ]


def test_a_request_without_an_id_holds_up_only_what_comes_after_it(supd):
    tree = supd(actor("a"), actor("b"))
    with tree.client() as client:
        client.send("monitor", name="a", request_id=1)
        assert "request_id" not in client.call("ping")
        client.send("wait", name="b", state="stopped")
        client.send("ping", request_id=2)
        tree.ctl("stop", "a")
        assert outcomes([client.read()]) == [(1, True)]
        tree.ctl("stop", "b")
        assert outcomes([client.read(), client.read()]) == [(None, True), (2, True)]


def test_ten_thousand_requests_outlast_an_upgrade_and_a_half_close(supd):
    tree = supd(actor("a", restart="temporary"), actor("b"))
    with tree.client() as client:
        send_all(client, monitors("a", range(10_000)))
        client.send("wait", name="a", state="failed", request_id="wait")
        client.send("events", names=["b"], request_id="events")
        client.send("logs", follow=True, request_id="logs")
        client.send("upgrade", request_id="upgrade")
        assert outcomes([client.reply()]) == [("upgrade", True)]
        client.send("restart", names=["b"], request_id="restart")
        seen = lines_until_reply(client, "restart")[:-1]
        assert {(line["request_id"], line["item"]["name"]) for line in seen} == {("events", "b")}
        client.send("cancel", target="events")
        client.send("cancel", target="logs")
        client.socket.shutdown(socket.SHUT_WR)
        assert outcomes(client.reply() for _ in range(4))[::2] == [
            ("events", "cancelled"),
            ("logs", "cancelled"),
        ]
        tree.crash("a")
        replies = {line["request_id"]: line["result"] for line in iter(client.read, None)}
    assert replies.pop("wait") == {}
    assert sorted(replies) == list(range(10_000))
    assert {down["exit_code"] for down in replies.values()} == {3}


def test_a_cancelled_command_goes_on_and_its_id_is_free(supd, folder):
    (folder / "hold").touch()
    tree = supd(actor("a", "--hold hold", start_at_boot=False))
    with tree.client() as client, tree.client() as other:
        client.send("start", names=["a"], request_id=1)
        assert sync(client) == []
        assert other.call("cancel", target=1)["result"] == {"cancelled": False}
        assert client.call("cancel", target="1")["result"] == {"cancelled": False}
        assert client.call("cancel", target=2, request_id=2)["result"] == {"cancelled": False}
        assert client.call("cancel", target=1)["error"]["code"] == "cancelled"
        assert client.read()["result"] == {"cancelled": True}
        client.send("monitor", name="a", request_id=1)
        (folder / "hold").unlink()
        tree.wait_state("a")
        assert sync(client) == []


def test_commands_are_performed_though_the_client_has_closed(supd):
    names = [f"w{number}" for number in range(5)]
    tree = supd(*map(actor, names))
    with tree.client() as client:
        send_all(client, ({"command": "stop", "names": [name], "request_id": name} for name in names))
    for name in names:
        tree.wait_state(name, "stopped")


@pytest.mark.parametrize("upgrades", [False, True])
def test_each_stream_of_a_slow_client_is_told_what_it_missed(supd, upgrades):
    tree = supd(FLOOD, actor("a"))
    with tree.client() as client:
        for each in (1, 2):
            client.send("logs", name="flood", follow=True, request_id=each)
        sync(client)
        tree.ctl("start", "flood")
        eventually(lambda: tree.find("sleep", "600"))
        if upgrades:
            tree.ctl("upgrade")
        client.send("stop", names=["a"], request_id="stop")
        tree.wait_state("a", "stopped")  # a stream that is behind does not keep supd from reading
        tree.ctl("stop", "flood")
        for each in (1, 2):
            client.send("cancel", target=each, request_id=f"cancel {each}")
        lines = sync(client)
    assert ("stop", True) in outcomes(lines)
    for each in (1, 2):
        own = [line for line in lines if line["request_id"] == each]
        missed = sum(line.get("missed", 0) for line in own)
        assert missed > 0 and missed + sum("item" in line for line in own) == 10_000
        assert outcomes(own[-1:]) == [(each, "cancelled")]


def test_long_histories_on_one_connection_each_arrive_whole(supd):
    tree = supd(worker("a", "seq 3000; exec sleep 600"))
    tree.wait_output(r"\b3000$")
    expected = [
        json.loads(line)["message"] for line in tree.ctl("logs", "-n", 1000, "--json").stdout.splitlines()
    ]
    with tree.client() as client:
        send_all(client, ({"command": "logs", "lines": 1000, "request_id": each} for each in range(20)))
        client.socket.shutdown(socket.SHUT_WR)
        answers = {each: [] for each in range(20)}
        for line in iter(client.read, None):
            answers[line["request_id"]].append(line["item"]["message"] if "item" in line else line["ok"])
    assert len(expected) == 1000 and all(answer == [*expected, True] for answer in answers.values())


def test_the_streams_and_the_bytes_of_open_requests_are_limited(supd):
    tree = supd(actor("a"))
    with tree.client() as client:
        send_all(client, ({"command": "events", "request_id": each} for each in range(1025)))
        assert outcomes(sync(client)) == [(1024, "too_many_requests")]
    with tree.client() as client:
        for each in range(17):
            line = json.dumps({"version": 1, "command": "monitor", "name": "a", "request_id": each})
            client.socket.sendall(line.encode().ljust(1_000_000) + b"\n")
        assert outcomes(sync(client)) == [(16, "too_many_requests")]


@pytest.mark.root
def test_a_member_of_read_group_has_lower_limits_and_can_cancel(supd):
    tree = supd(daemon(read_group=GID), actor("a"))
    os.setegid(GID)
    os.seteuid(UID)
    try:
        client = tree.client()
    finally:
        os.seteuid(0)
        os.setegid(0)
    with client:
        client.send("stop", names=["a"], request_id="stop")
        send_all(client, ({"command": "events", "request_id": f"e{each}"} for each in range(9)))
        assert outcomes(sync(client)) == [("stop", "denied"), ("e8", "too_many_requests")]
        tree.ctl("upgrade")
        send_all(client, monitors("a", range(1024 - 8 + 1)))
        refused = client.reply()
        assert refused["request_id"] == 1016 and "1024 open requests" in refused["error"]["message"]
        client.send("cancel", target=0, request_id="cancel")
        assert outcomes(sync(client)) == [(0, "cancelled"), ("cancel", True)]
