"""The daemon crashes, and the next one carries on with all that it knew."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    PATIENCE,
    actor,
    alive,
    daemon,
    descriptors,
    environment,
    eventually,
    free_port,
    pool,
    proc_status,
    python,
    send,
    supervisor,
    worker,
)

ENDLESS = supervisor("root", intensity="infinity", backoff=False)
FAULTS = [pytest.param(name, marks=pytest.mark.unsanitized) for name in ("SEGV", "BUS")]


def notify_socket(pid):
    """/proc shows no variables during an exec."""
    return eventually(lambda: environment(pid).get("NOTIFY_SOCKET"))


def notify(pid, message):
    subprocess.run(["notify", message], env={**os.environ, "NOTIFY_SOCKET": notify_socket(pid)}, check=True)


@pytest.mark.parametrize("name", ["KILL", "ABRT", *FAULTS])
def test_no_worker_notices_and_the_log_says_why(supd, name):
    tree = supd(actor("a"), actor("b"), under=["prlimit", "--core=0"])
    status = tree.lasting_status()
    pid = tree.crash_daemon(signal.Signals[f"SIG{name}"])
    assert re.search(
        rf"recovered from a crash.*\(pid {pid}\) was killed by signal {name}$", tree.stderr(), re.M
    )
    assert tree.lasting_status() == status
    assert tree.terminate() == 0
    tree.expect("stop b", "stop a")


@pytest.mark.unsanitized
def test_an_uncaught_exception_is_recovered_from_and_named(supd):
    tree = supd(worker("a", "until test -e go; do sleep 0.01; done; seq 200000; exec sleep inf"))
    pid, daemon_pid = tree.pid("a"), tree.daemon_pid
    tree.crashes_allowed += 1
    # Only this daemon is out of memory: the next one has the keeper's limits.
    resource.prlimit(daemon_pid, resource.RLIMIT_CORE, (0, 0))
    resource.prlimit(daemon_pid, resource.RLIMIT_DATA, (4096, 4096))
    Path("go").touch()
    tree.wait_log("recovered from a crash.* had an uncaught exception: std::bad_alloc$")
    tree.wait_output(" 200000$")
    tree.crash_daemon()
    assert tree.daemon_crashes()[1].endswith("killed by signal KILL") and tree.pid("a") == pid


@pytest.mark.parametrize(
    "text", [None, "not even TOML", actor("other")], ids=["deleted", "broken", "changed"]
)
def test_the_tree_file_is_not_read(supd, text):
    tree = supd(actor("a", env={"COLOUR": "red"}))
    tree.write(text) if text else tree.file.unlink()
    tree.crash_daemon()
    tree.wait_replaced("a", tree.crash("a"))
    assert tree.children() == ["a"] and environment(tree.pid("a"))["COLOUR"] == "red"
    tree.write(actor("a", env={"COLOUR": "red"}), actor("b"))
    tree.ctl("reload")
    tree.expect("start a", "start b")


def test_ping_and_the_metrics_count_recoveries(supd, folder):
    (folder / "sub.toml").write_text(actor("x"))
    tree = supd(supervisor("sub", file="sub.toml"))
    assert "recovered" not in tree.ctl("ping").stdout
    assert "\nsupd_recoveries_total 0\n" in tree.ctl("metrics").stdout
    for count, words in [(1, "1 crash"), (2, "2 crashes")]:
        old = tree.crash_daemon()
        ping = json.loads(tree.ctl("ping", "--json").stdout)
        assert (ping["pid"], ping["recoveries"], ping["socket"]) == (tree.own_pid, count, str(tree.socket))
        assert ping["daemon_pid"] == tree.daemon_pid != old
        assert tree.ctl("ping").stdout.endswith(f"; it has recovered from {words}\n")
    assert re.findall("^supd_recoveries_total.*", tree.ctl("metrics").stdout, re.M) == [
        "supd_recoveries_total 2",
        'supd_recoveries_total{name="sub",type="supervisor",supervisor="root"} 0',
    ]


def test_an_exit_in_the_gap_keeps_its_status(supd):
    tree = supd(ENDLESS, *(actor(name, restart="transient") for name in ("failed", "killed", "finished")))
    pids = tree.pids()
    with tree.daemon_down():
        for pid, number in zip(pids.values(), [signal.SIGUSR2, signal.SIGKILL, signal.SIGUSR1]):
            send(pid, number)
        eventually(lambda: not any(map(alive, pids.values())))
    assert tree.wait_replaced("failed", pids["failed"])["reason"] == "exited with status 3"
    assert "signal KILL" in tree.wait_replaced("killed", pids["killed"])["reason"]
    tree.wait_until("finished", lambda node: not node["pid"], "down")
    tree.expect_in_any_order("start failed", "start killed")
    eventually(lambda: not any(map(proc_status, pids.values())), "the zombies to be reaped")


def test_more_exits_in_the_gap_than_the_keeper_can_queue_are_all_handled(supd):
    job = worker("job", ["sleep", "7301"], output="null", restart="temporary")
    tree = supd(supervisor("root", "p"), pool("p", "job", 1100), job)
    pids = tree.pids().values()
    with tree.daemon_down():
        for pid in pids:
            send(pid, signal.SIGKILL)
        eventually(lambda: not any(map(alive, pids)))
    eventually(lambda: not tree.pids())
    eventually(lambda: tree.stderr().count("signal KILL") > 1100)  # a reply can overtake the log
    assert len(pids) == tree.stderr().count("signal KILL") - 1 == 1100


def test_a_signal_and_a_request_in_the_gap_are_handled_after_it(supd):
    tree = supd(actor("a"))
    with tree.daemon_down():
        tree.write(actor("a"), actor("b"))
        tree.send(signal.SIGHUP)
        client = tree.client()
        client.send("ping")
    with client:
        assert client.reply()["result"]["recoveries"] == 1
    tree.expect("start b")


@pytest.mark.parametrize("output", ["capture", {"file": "a.log"}], ids=["stdout", "file"])
def test_what_a_worker_writes_in_the_gap_arrives(supd, folder, output):
    os.mkfifo("first")
    os.mkfifo("second")
    script = "echo before; read _ <first; seq 3000; touch written; read _ <second; echo after; exec sleep inf"
    tree = supd(daemon(log_format="raw"), worker("a", script, output=output))
    read = tree.stdout if output == "capture" else (folder / "a.log").read_text
    eventually(lambda: read() == "before\n")
    with tree.daemon_down():
        Path("first").write_text("\n")
        eventually(Path("written").exists)
    Path("second").write_text("\n")
    eventually(lambda: read().endswith("after\n"))
    assert read().split() == ["before", *map(str, range(1, 3001)), "after"]
    assert tree.node("a")["restarts"] == 0


def test_a_log_file_is_still_rotated(supd, folder):
    script = "until test -e go; do sleep 0.01; done; seq 1000; exec sleep inf"
    tree = supd(
        daemon(log_format="raw"), worker("a", script, output={"file": "a.log", "max_size": 1024, "keep": 2})
    )
    tree.crash_daemon()
    Path("go").touch()

    def has_last_line():
        with contextlib.suppress(FileNotFoundError):  # in the middle of a rotation
            return (folder / "a.log").read_text().endswith("\n1000\n")

    eventually(has_last_line)
    assert sorted(file.name for file in folder.glob("a.log*")) == ["a.log", "a.log.1", "a.log.2"]


def test_budgets_stops_by_hand_added_children_and_instances_are_kept(supd):
    tree = supd(
        supervisor("root", "a", "b", "p", intensity=2, period="1h", backoff=False),
        pool("p", "job", 1),
        *map(actor, ["a", "b", "job"]),
    )
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("stop", "b")
    tree.ctl("spawn", "p", "--name", "x", "--", "--name", "named-by-argument")
    tree.ctl("scale", "p", "3")
    tree.ctl("add", "root", "extra", "--", "sleep", "7302")
    status = tree.lasting_status()
    tree.take_notes()
    tree.crash_daemon()
    assert tree.lasting_status() == status
    tree.crash("job@x")
    tree.expect("start named-by-argument")
    tree.wait_replaced("a", tree.crash("a"))
    tree.crash_daemon()
    tree.crash("a")
    assert tree.wait_exit() == 1 and "gave up" in tree.stderr()


def test_a_backoff_keeps_its_deadline(supd):
    tree = supd(
        supervisor("root", "long", "short"),
        supervisor("long", "a", backoff={"min": "1h", "max": "1h"}, period="2h"),
        supervisor("short", "b", backoff={"min": "500ms", "max": "500ms"}, period="1h"),
        *map(actor, "ab"),
    )
    for name in "ab":
        tree.wait_replaced(name, tree.crash(name))
        last = tree.crash(name)
    wait = tree.wait_until("a", lambda node: node.get("next_try"), "in its backoff")["next_try"]
    tree.crash_daemon()
    assert tree.wait_replaced("b", last)["restarts"] == 2
    assert wait - 3 * PATIENCE < tree.node("a")["next_try"] < wait


BUSY = worker("busy", "notify READY=1; exec sleep inf", ready="notify")


def send_status_lines(tree, count):
    """Each is a record of about 1 kB in the journal, and none is an event."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect(notify_socket(tree.pid("busy")).replace("@", "\0"))
        for text in [*(f"{number:01000}" for number in range(count)), "done"]:
            sender.send(f"STATUS={text}".encode())
    tree.wait_until("busy", lambda node: node.get("status_text") == "done", "done")


def test_the_journal_stays_small_in_a_tree_with_no_events(supd):
    tree = supd(BUSY)
    send_status_lines(tree, 2000)
    files = [fd for fd, name in descriptors(tree.own_pid).items() if "supd-journal" in name]
    assert 0 < sum(os.stat(f"/proc/{tree.own_pid}/fd/{fd}").st_size for fd in files) < 200_000


def test_last_crashes_and_events_are_kept_through_checkpoints(supd):
    tree = supd(ENDLESS, worker("a", "echo last words; exec actor", ready={"fd": 3}), BUSY)
    tree.wait_replaced("a", tree.crash("a"))

    def history():
        why = tree.call("why", name="a")
        return {**why, "text": None}

    before = history()
    assert "last words" in json.dumps(before) and "status 3" in json.dumps(before)
    tree.crash_daemon()
    assert history() == before
    send_status_lines(tree, 200)  # enough records for a checkpoint
    tree.crash_daemon()
    assert history() == before and "last words" in tree.ctl("why", "a").stdout
    assert tree.wait_event("ended", "a")["pid"]


def test_links_and_monitors_are_kept(supd):
    tree = supd(ENDLESS, actor("a", links=["b"]), actor("b"), actor("c"), actor("m", monitors=["c"]))
    tree.ctl("link", "b", "c")
    a, c = tree.pid("a"), tree.pid("c")
    with tree.daemon_down():
        send(a, signal.SIGUSR2)
    tree.wait_replaced("c", c)
    (message,) = eventually(lambda: [note for note in tree.notes() if note.startswith("message m ")])
    assert json.loads(message.removeprefix("message m "))["pid"] == c
    eventually(lambda: {"stop b", "stop c"} <= set(tree.notes()))


def test_a_reload_that_was_done_stays_done(supd):
    tree = supd(actor("a"), actor("b"))
    tree.write(daemon(log_format="json"), actor("a"), worker("c", "echo hello; exec sleep inf"))
    tree.ctl("reload")
    tree.wait_output("hello")
    tree.file.unlink()
    tree.crash_daemon()
    tree.ctl("restart", "c")
    eventually(lambda: tree.stdout().count("\n") == 2)
    assert tree.children() == ["a", "c"]
    assert [json.loads(line)["message"] for line in tree.stdout().splitlines()] == ["hello", "hello"]


def test_a_connection_made_in_the_gap_is_served_by_the_next_run(supd):
    port = free_port()
    tree = supd(worker("web", "server", listen=[f"tcp:127.0.0.1:{port}"]))
    old = tree.pid("web")
    with tree.daemon_down():
        send(old, signal.SIGKILL)
        eventually(lambda: not alive(old))
        connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
    with connection, connection.makefile() as reply:
        assert int(reply.read().split()[-1]) == tree.wait_replaced("web", old)["pid"]


def test_sockets_stored_descriptors_and_scratch_directories_are_kept(supd, folder):
    source = """
        import os, signal, socket
        supd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        supd.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
        if os.environ["LISTEN_FDNAMES"] == "a:a":
            socket.send_fds(supd, [b"FDSTORE=1\\nFDNAME=kept"], [os.memfd_create("kept")])
        supd.send(b"READY=1")
        signal.pause()
    """
    keys = {"listen": [f"tcp:127.0.0.1:{free_port()}", "unix:a.sock"], "fd_store": 1, "scratch_state": True}
    tree = supd(ENDLESS, python("a", source, ready="notify", **keys))

    def passed_to_the_next_run():
        pid = tree.wait_replaced("a", tree.kill("a"))["pid"]
        inodes = [os.stat(f"/proc/{pid}/fd/{fd}").st_ino for fd in (3, 4, 5)]
        return inodes, Path(environment(pid)["SUPD_STATE_DIR"])

    before = passed_to_the_next_run()
    saved = before[1] / "saved"
    saved.touch()
    tree.crash_daemon()
    assert passed_to_the_next_run() == before and saved.exists()
    tree.crash_daemon()
    assert tree.terminate() == 0
    assert not saved.exists() and not (folder / "a.sock").exists()


def test_the_notify_socket_its_status_and_the_watchdog_are_kept(supd):
    tree = supd(worker("a", "notify READY=1; exec sleep inf", ready="notify", watchdog="1h"))
    pid = tree.pid("a")
    notify(pid, "STATUS=busy")
    tree.wait_until("a", lambda node: node.get("status_text") == "busy", "busy")
    tree.crash_daemon()
    assert tree.node("a")["status_text"] == "busy"
    with tree.daemon_down():
        notify(pid, "WATCHDOG_USEC=1000000")
    tree.call("ping")  # by its reply, the message has been read
    tree.crash_daemon()
    assert "WATCHDOG=1 came within 1s" in tree.wait_replaced("a", pid)["reason"]


def test_health_checks_go_on_and_one_under_way_is_ended(supd):
    check = {"command": "exec sleep 7303", "interval": "10ms", "timeout": "1h", "failures": 1}
    tree = supd(actor("a", health=check))
    pid = tree.pid("a")
    (first,) = eventually(lambda: tree.find("sleep", "7303"))
    tree.crash_daemon()
    (second,) = eventually(lambda: set(tree.find("sleep", "7303")) - {first})
    eventually(lambda: not proc_status(first))
    assert tree.pid("a") == pid
    send(second, signal.SIGKILL)
    assert "health" in tree.wait_replaced("a", pid)["reason"]


def test_a_family_is_still_swept_and_stdin_stays_open(supd):
    tree = supd(worker("a", "(setsid sleep 7304 &); exec cat", stdin="open"))
    (leftover,) = eventually(lambda: tree.find("sleep", "7304"))
    pid = tree.pid("a")
    tree.crash_daemon()
    assert descriptors(pid)[0] in descriptors(tree.daemon_pid).values()
    tree.ctl("stop", "a")
    assert not alive(leftover) and tree.node("a")["restarts"] == 0


def test_descriptors_neither_accumulate_nor_reach_workers(supd):
    keys = {"listen": [f"tcp:127.0.0.1:{free_port()}"], "stdin": "open", "watchdog": "1h", "monitors": ["b"]}
    a = worker("a", "sleep 7305", output={"file": "a.log"}, **keys)
    tree = supd(a, worker("b", "sleep 7306"), actor("c"))

    def crash_and_restart():
        with tree.client() as cut_off:
            cut_off.call("ping")
            tree.crash_daemon()
            assert cut_off.read() is None
        tree.ctl("restart", "a", "b", "c")

    crash_and_restart()
    first = tree.count_descriptors()
    for _ in range(9):
        crash_and_restart()
    eventually(lambda: tree.count_descriptors() <= first, lambda: f"{first}: {descriptors(tree.own_pid)}")
    eventually(lambda: sorted(descriptors(tree.pid("b"))) == [0, 1, 2])  # the loader opens some for a moment
