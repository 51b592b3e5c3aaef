"""Past each bound comes a quick refusal that names it, and no client can hurt another."""

import contextlib
import json
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import NOBODY, actor, as_user, environment, eventually, pool, run, supervisor, worker

MIB = 1 << 20
# Far more than a refusal takes, and far less than any of these files would if it were let through.
CAPPED = ["prlimit", f"--as={400 * MIB}", "--cpu=20"]
PING = b'{"version": 1, "command": "ping"}\n'


def chain_of_includes():
    for number in range(70):
        Path(f"{number}.toml").write_text(f'include = ["{number + 1}.toml"]')
    return 'include = ["0.toml"]'


def many_includes():
    Path("d").mkdir()
    for number in range(10_001):
        Path(f"d/{number}").touch()
    return 'include = ["d/*"]'


def pools_in_pools():
    return "".join(pool(f"p{n}", f"p{n + 1}", 100_000) for n in range(8)) + worker("p8", "true")


OVERSIZED = {
    "endless file": (lambda: 'include = ["/dev/zero"]', "limit of 16777216 bytes"),
    "includes": (many_includes, "limit of 10000 included files"),
    "include depth": (chain_of_includes, "limit of 64 includes inside each other"),
    "dotted key": (lambda: "a." * 5_000_000 + "a = 1", "more parts than the limit of 64"),
    "dots": (lambda: ("a." * 60 + "a = 1\n") * 100_000, "more dots than the limit of 250000"),
    "values": (lambda: "a = [" + "1," * 7_000_000 + "]", "more values than the limit of 2000000"),
    "brackets": (lambda: "a = " + "[" * MIB, "nested value depth of 16"),
    "shell nesting": (lambda: worker("a", "$(" * MIB), "nest more than 64 deep"),
    "supervisors": (
        lambda: "".join(supervisor(f"s{n}", f"s{n + 1}") for n in range(5000)) + worker("s5000", "true"),
        "deeper than the limit of 64",
    ),
    "instances": (pools_in_pools, "more children than the limit of 100000"),
    "defaults": (
        lambda: f'defaults.command = ["{"x" * MIB}"]\n' + "".join(f"[worker.w{n}]\n" for n in range(5000)),
        "limit of 134217728 bytes",
    ),
    "name": (lambda: worker("n" * MIB, "true"), "longer than 128 bytes"),
    "descriptors": (lambda: worker("a", "true", fd_store=1025), "1024"),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("oversized", OVERSIZED)
def test_a_file_past_a_bound_is_refused_in_little_memory_time_and_words(folder, oversized):
    make, words = OVERSIZED[oversized]
    Path("supd.toml").write_text(make())
    report = run(*CAPPED, "supd", "--check", status=2).stderr
    assert len(report) < 4000
    assert words in report


def test_an_endless_env_file_fails_the_start(supd):
    tree = supd(actor("a", env_file="/dev/zero"), wait=False)
    assert tree.wait_exit() == 1
    assert "/dev/zero: it is larger than the limit of 1048576 bytes" in tree.stderr()


def test_a_pool_cannot_be_scaled_past_the_bound(supd):
    tree = supd(supervisor("root", "p"), pool("p", "a", 1), actor("a"))
    assert "limit of 100000 children" in tree.ctl("scale", "p", 2**32 - 1, status=1).stderr
    assert tree.children("p") == ["a@1"]


def test_a_request_may_be_as_long_as_the_bound_and_no_longer(supd):
    tree = supd(actor("a"))
    with tree.client() as client:
        client.socket.sendall(PING.rjust(MIB + 1))
        assert client.reply()["ok"]
        with contextlib.suppress(ConnectionError):
            client.socket.sendall(b"[" * (MIB + 1))
        assert client.reply()["error"]["code"] == "too_large"
    tree.ctl("ping")


def test_a_name_that_a_request_repeats_counts_once(supd):
    tree = supd(actor("a"), actor("late", "--hold journal"), wait=False)
    tree.wait_state("late", "starting")
    assert tree.call("health", names=["root"] * 1000) == tree.call("health", names=["root"])


@pytest.fixture
def keep_open():
    """Closes the clients that it is given. There may be more than the usual limit on open files."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_past_the_bound_on_clients_an_idle_one_makes_room_and_no_waiting_one_does(supd, keep_open):
    tree = supd(actor("a"))
    idle = keep_open(tree.client())
    assert idle.call("ping")["ok"]
    waiting = []
    for _ in range(1024):
        waiting.append(client := keep_open(tree.client()))
        client.send("events", recent=1)
        assert "item" in client.read()
    assert idle.reply()["error"]["code"] == "too_many_clients"
    with tree.client() as late:
        assert "1024 clients" in late.reply()["error"]["message"]
    tree.send(signal.SIGTERM)
    assert all("item" in client.read() for client in waiting)


def test_a_client_that_never_reads_is_no_longer_read_and_loses_no_reply(supd):
    tree = supd(actor("a"))
    with tree.client() as client:
        client.socket.settimeout(0.2)
        sent = 0
        with pytest.raises(TimeoutError):
            while sent < 100_000:
                client.socket.sendall(PING)
                sent += 1
        tree.wait_replaced("a", tree.crash("a"))
        client.socket.settimeout(60)
        assert all(client.reply()["ok"] for _ in range(sent))


@pytest.mark.parametrize("babble", [PING.strip(), "", b"\xff{"], ids=["requests", "blank", "garbage"])
def test_a_client_that_babbles_without_end_holds_up_nobody(supd, babble):
    tree = supd(actor("a"))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(tree.socket))
        talker = subprocess.Popen(["yes", babble], stdout=connection)
        listener = subprocess.Popen(["cat"], stdin=connection, stdout=subprocess.DEVNULL)
    eventually(lambda: "wchar: 0\n" not in Path(f"/proc/{talker.pid}/io").read_text())
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("restart", "a")
    assert talker.poll() is None and listener.poll() is None
    assert tree.terminate() == 0


@pytest.mark.root
def test_another_user_learns_nothing_from_an_abstract_socket_which_has_no_mode(supd, folder):
    address = f"@{folder}/control"
    tree = supd(actor("a"), socket=None, env={"SUPD_SOCKET": address})
    listen = ["socat", "-u", f"ABSTRACT-CONNECT:{address[1:]}", "-"]
    answer = run(*as_user(NOBODY), *listen).stdout
    assert json.loads(answer)["error"]["code"] == "denied"
    assert tree.state("a") == "running"


@pytest.mark.root
def test_a_worker_of_another_user_can_neither_fail_nor_describe_its_sibling(supd):
    target = worker("a", "notify STATUS=own; exec sleep inf", user="1000001", watchdog="1h")
    tree = supd(target)
    tree.wait_until("a", lambda node: node.get("status_text") == "own", "heard from")
    pid = tree.pid("a")
    address = eventually(lambda: environment(pid))["NOTIFY_SOCKET"]
    forge = f"NOTIFY_SOCKET={address} notify 'STATUS=lie\nWATCHDOG=trigger'"
    tree.write(target, worker("b", forge, user="nobody", ready="exit"))
    tree.ctl("reload")
    assert tree.state("b") == "done"
    assert (tree.pid("a"), tree.node("a")["status_text"]) == (pid, "own")
