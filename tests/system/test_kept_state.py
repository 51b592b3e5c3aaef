"""What outlives a worker: `listen`, `fd_store` and `scratch_state`."""

import os
import re
import socket
from pathlib import Path

import pytest
from harness import (
    NOBODY,
    PATIENCE,
    Load,
    actor,
    daemon,
    descriptors,
    environment,
    free_port,
    pool,
    python,
    supervisor,
    worker,
)


def ask(port):
    connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
    connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
    return connection


def answering_pid(connection):
    with connection, connection.makefile() as reply:
        return int(reply.read().split()[-1])


def server(port, name="web"):
    return worker(name, "server", listen=[f"tcp:127.0.0.1:{port}"])


def descriptor(pid, number):
    return os.readlink(f"/proc/{pid}/fd/{number}")


def low_intensity(name):
    """Supervisors under which the second crash of a worker is an escalation."""
    return supervisor("root", "inner"), supervisor("inner", name, intensity=1, period="1h")


@pytest.mark.slow
def test_a_server_killed_100_times_under_load_refuses_no_connection(supd):
    port = free_port()
    tree = supd(supervisor("root", intensity="infinity", backoff=False), server(port))
    with Load(port) as load:
        for _ in range(100):
            old = tree.kill("web")
            # wrk would take a refusal for a read error, of which each kill causes one.
            assert answering_pid(ask(port)) == tree.wait_replaced("web", old)["pid"]
    assert not re.search(r"connect [1-9]", load.report), load.report


def test_a_connection_made_while_the_worker_is_stopped_is_served_by_the_next_run(supd):
    port = free_port()
    tree = supd(server(port))
    tree.ctl("stop", "web")
    waiting = ask(port)
    tree.ctl("start", "web")
    assert answering_pid(waiting) == tree.pid("web")


def test_a_listen_socket_is_shared_by_a_pool_and_survives_an_escalation(supd):
    tree = supd(supervisor("root", "p"), pool("p", "web", 2, intensity=0), server(free_port()))
    held = descriptor(tree.pid("web@1"), 3)
    tree.kill("web@1")
    tree.wait_until("p", lambda node: node["restarts"] == 1 and node["state"] == "running", "restarted")
    assert [descriptor(pid, 3) for pid in tree.pids().values()] == [held, held]


def test_sockets_are_passed_in_order_by_systemds_convention(supd, folder):
    source = """
        import os, socket
        held = [socket.socket(fileno=3 + index) for index in range(int(os.environ["LISTEN_FDS"]))]
        print(os.environ["LISTEN_PID"] == str(os.getpid()), *(f"{s.family.name}/{s.type.name}" for s in held))
    """
    listen = [f"udp:127.0.0.1:{free_port()}", "unix:app.sock", f"tcp:127.0.0.1:{free_port()}"]
    tree = supd(python("a", source, listen=listen, listen_mode="640", ready="exit"))
    tree.wait_output("True AF_INET/SOCK_DGRAM AF_UNIX/SOCK_STREAM AF_INET/SOCK_STREAM$")
    assert (folder / "app.sock").stat().st_mode & 0o777 == 0o640
    tree.terminate()
    assert not (folder / "app.sock").exists()


def test_an_address_in_use_fails_the_start_and_is_named(supd):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        port = rival.getsockname()[1]
        tree = supd(server(port), wait=False)
        assert tree.wait_exit() == 1
    assert str(port) in tree.stderr() and "in use" in tree.stderr()


COUNTER = """
    import os, signal, socket
    supd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    supd.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
    if os.environ.get("LISTEN_FDNAMES") == "runs":
        runs = 3
    else:
        runs = os.memfd_create("runs")
        socket.send_fds(supd, [b"FDSTORE=1\\nFDNAME=runs"], [runs])
    os.write(runs, b"x")
    supd.send(b"READY=1\\nSTATUS=run %d" % os.fstat(runs).st_size)
    signal.pause()
"""


def test_a_stored_descriptor_outlives_a_crash_and_a_stop_but_not_an_escalation(supd):
    tree = supd(*low_intensity("a"), python("a", COUNTER, ready="notify", fd_store=1))
    assert tree.wait_replaced("a", tree.kill("a"))["status_text"] == "run 2"
    tree.ctl("stop", "a")
    tree.ctl("start", "a")
    assert tree.node("a")["status_text"] == "run 3"
    assert tree.wait_replaced("a", tree.kill("a"))["status_text"] == "run 1"


def test_without_fd_store_no_descriptor_is_kept(supd):
    tree = supd(python("a", COUNTER, ready="notify"))
    assert tree.wait_replaced("a", tree.kill("a"))["status_text"] == "run 1"
    assert not [path for path in descriptors(tree.own_pid).values() if "memfd:runs" in path]


def test_a_state_folder_outlives_a_crash_is_put_aside_on_escalation_and_ends_with_supd(supd, folder):
    (folder / "state").mkdir()
    tree = supd(daemon(state_dir="state"), *low_intensity("a"), actor("a", scratch_state=True))

    def own_folder():
        return Path(environment(tree.pid("a"))["SUPD_STATE_DIR"])

    (own_folder() / "poison").touch()
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("restart", "a")
    assert os.listdir(own_folder()) == ["poison"]
    tree.wait_replaced("a", tree.crash("a"))
    assert os.listdir(own_folder()) == [] and len(list(folder.glob("state/**/poison"))) == 1
    tree.terminate()
    assert os.listdir(folder / "state") == []


@pytest.mark.root
def test_a_state_folder_and_a_socket_belong_to_the_user_that_is_named(supd, folder):
    user = f"{NOBODY}:{NOBODY}"
    keys = {"scratch_state": True, "listen": ["unix:a.sock"], "listen_owner": user}
    supd(worker("a", 'touch "$SUPD_STATE_DIR/mine"', ready="exit", user=user, **keys))
    assert (folder / "a.sock").stat().st_uid == NOBODY
