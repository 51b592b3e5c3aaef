"""The released supd upgrades in place to today's, under a busy tree."""

import concurrent.futures
import contextlib
import json
import os
import re
import shutil
import socket
import threading
from pathlib import Path

import pytest
from compatibility import assert_compatible
from harness import (
    PATIENCE,
    PID_1,
    actor,
    alive,
    daemon,
    environment,
    eventually,
    free_port,
    pool,
    python,
    run,
    supervisor,
    worker,
)

COMMAND_STATUS = 5

# Prints "<NAME NUMBER>" lines until USR1, and then "<NAME end>". Each write ends in the middle of a line.
WRITER = """
    import os, signal, sys
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    name, text, count = os.environ["WRITER"].encode(), b"", 0
    while not signal.sigtimedwait([signal.SIGUSR1], 0.002):
        text += b"".join(b"<%s %d>\\n" % (name, number) for number in range(count, count + 50))
        text, count = text[os.write(1, text[:-3]) :], count + 50
    sys.stdout.buffer.write(text + b"<%s end>\\n" % name)
"""
WRITERS = ["to-stdout", "to-file", "branch/nested"]

# Stores a descriptor on its first run.
STORE = """
    import os, signal, socket
    supd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    supd.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
    if "kept" not in os.environ["LISTEN_FDNAMES"]:
        socket.send_fds(supd, [b"FDSTORE=1\\nFDNAME=kept"], [os.memfd_create("kept")])
    supd.send(b"READY=1\\nSTATUS=serving")
    signal.pause()
"""


def writer(name, **keys):
    return python(name, WRITER, env={"WRITER": name}, restart="temporary", ready={"log": " 0>"}, **keys)


def busy_tree(port):
    return [
        daemon(state_dir="state"),
        supervisor(
            "root",
            *"shop jobs web store checked left right observer flaky paused branch to-stdout to-file".split(),
            intensity=100,
            backoff=False,
        ),
        supervisor("shop", "db", "app", strategy="rest_for_one", intensity=2, period="1h", backoff=False),
        actor("db"),
        actor("app"),
        pool("jobs", "job", 3, backoff=False),
        actor("job"),
        worker("web", "server", listen=[f"tcp:127.0.0.1:{port}"]),
        python(
            "store",
            STORE,
            ready="notify",
            watchdog="1h",
            listen=["unix:store.sock"],
            fd_store=1,
            scratch_state=True,
        ),
        worker(
            "checked",
            "echo hello; exec actor",
            ready={"fd": 3},
            health={"command": "! rm ill 2>&-", "interval": "50ms", "timeout": "1m", "failures": 1},
        ),
        actor("left", links=["right"]),
        actor("right"),
        actor("observer", monitors=["right"]),
        supervisor("flaky", "crasher", intensity=100, period="2h", backoff={"min": "1h", "max": "1h"}),
        actor("crasher"),
        actor("paused"),
        supervisor("branch", file="branch.toml"),
        writer("to-stdout"),
        writer("to-file", output={"file": "file.log", "max_size": "200KB", "keep": 1000}),
    ]


def install(source, target):
    """As a package manager does it: a new file takes the name of the one that runs."""
    shutil.copy(source, "new")
    os.rename("new", target)


def upgrade(tree):
    """Installs today's supd and upgrades to it, and checks that both daemons then run that file."""
    program = tree.folder / "supd"
    daemons = [tree.own_pid, tree.pid("branch")]
    install(shutil.which("supd"), program)
    assert not any(os.path.samefile(f"/proc/{pid}/exe", program) for pid in daemons)
    tree.ctl("upgrade")
    assert all(os.path.samefile(f"/proc/{pid}/exe", program) for pid in daemons)


@pytest.fixture
def port():
    return free_port()


@pytest.fixture(params=[(), pytest.param(PID_1, marks=pytest.mark.namespaces)], ids=["child", "PID 1"])
def tree(request, supd, folder, release, port):
    """The released supd, with a tree that has some history."""
    install(release / "supd", folder / "supd")
    (folder / "branch.toml").write_text(actor("leaf", "--name leaf") + writer("nested"))
    command = ["actor", "--stop-status", COMMAND_STATUS]
    tree = supd(*busy_tree(port), program=folder / "supd", command=command, under=request.param)
    eventually(lambda: "start command" in tree.notes())
    for name in ("app", "crasher"):
        tree.crash(name)
        tree.wait_until(name, lambda node: (node["state"], node["restarts"]) == ("running", 1), "restarted")
    tree.crash("crasher")
    tree.wait_until("crasher", lambda node: "next_try" in node, "in backoff")
    tree.call("stop", names=["paused"])
    tree.call("spawn", pool="jobs", id="x", args=["--name", "argument"])
    tree.call(
        "add", supervisor="root", name="extra", keys='command = "actor"\nready.fd = 3', folder=str(folder)
    )
    tree.call("link", names=["right", "extra"])
    tree.take_notes()
    return tree


def status(tree):
    return json.loads(tree.ctl("status", "--json").stdout)


def ask(port):
    """The pid of the server that answers, as it knows it."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        with connection.makefile() as reply:
            return int(reply.read().split()[-1])


@contextlib.contextmanager
def steady_requests(port):
    """Gives a list that fills with the answers. A request that fails raises at the end of the block."""
    answers, over = [], threading.Event()

    def keep_asking():
        while not over.wait(0.002):
            answers.append(ask(port))

    with concurrent.futures.ThreadPoolExecutor() as threads:
        asking = threads.submit(keep_asking)
        try:
            yield answers
        finally:
            over.set()
        asking.result()


def wait_for_more_lines(tree):
    def latest(name):
        return tree.ctl("logs", name, "-n", 1).stdout

    for name in WRITERS:
        earlier = latest(name)
        eventually(lambda: latest(name) != earlier, f"more lines from {name}")


def all_output(tree):
    rotated = sorted(tree.folder.glob("file.log.*"), key=lambda path: -int(path.suffix[1:]))
    return "".join(path.read_text() for path in [tree.stdout_file, *rotated, tree.folder / "file.log"])


@pytest.mark.parametrize("supctl", ["released", "today's"])
def test_two_upgrades_restart_no_worker_and_lose_no_line_and_no_request(tree, release, port, supctl):
    if supctl == "released":
        tree.supctl = release / "supctl"
    before, history = status(tree), tree.call("why", name="app")["events"]
    with steady_requests(port) as answers:
        for _ in range(2):
            wait_for_more_lines(tree)
            upgrade(tree)
            assert_compatible(status(tree), before, varying=["uptime", "next_try"])
        wait_for_more_lines(tree)
    assert set(answers) == {tree.node("web")["pid"]}
    assert_compatible(tree.call("why", name="app")["events"], history)
    tree.expect()

    for name in WRITERS:
        tree.finish(name)
    assert tree.terminate() == COMMAND_STATUS
    output = all_output(tree)
    for name in ("to-stdout", "to-file", "nested"):
        *numbers, last = re.findall(rf"(?m)^[^<\n]*<{name} (\w+)>$", output)
        assert last == "end" and len(numbers) > 100
        assert [line for line, number in enumerate(numbers) if number != str(line)][:1] == []


def test_crashes_are_handled_by_the_same_rules_and_counts(tree):
    upgrade(tree)
    tree.crash("job@x")
    tree.expect("start argument")
    tree.crash("branch/leaf")
    tree.expect("start leaf")

    # The release counted one restart in shop, whose intensity is 2.
    tree.crash("db")
    tree.expect("stop app", "start db", "start app")
    assert tree.wait_state("app") and tree.node("shop")["restarts"] == 0
    tree.crash("app")
    tree.expect("stop db", "start db", "start app")
    assert tree.wait_state("shop")["restarts"] == 1

    right = tree.node("right")["pid"]
    tree.crash("left")
    message, *notes = sorted(tree.take_notes(6))
    assert notes == ["start extra", "start left", "start right", "stop extra", "stop right"]
    assert json.loads(message.removeprefix("message observer "))["pid"] == right


def test_a_backoff_runs_on_and_commands_and_a_reload_work(tree, port):
    next_try = tree.node("crasher")["next_try"]
    upgrade(tree)
    assert next_try - 600 < tree.node("crasher")["next_try"] <= next_try
    for line, notes in {
        "restart crasher": ["start crasher"],
        "start paused": ["start paused"],
        "stop shop": ["stop app", "stop db"],
        "restart branch/leaf": ["stop leaf", "start leaf"],
        "scale jobs 5": ["start job@4"],
        "remove extra": ["stop extra"],
        "reload": [],
    }.items():
        tree.ctl(*line.split())
        tree.expect(*notes)
    changed = actor("paused", env={"CHANGED": "1"})
    tree.write(*(changed if part == actor("paused") else part for part in busy_tree(port)))
    tree.ctl("reload")
    tree.expect("stop paused", "start paused")


def test_health_checks_and_the_notify_socket_go_on(tree, folder):
    upgrade(tree)
    pid = tree.node("checked")["pid"]
    (folder / "ill").touch()
    assert "health" in tree.wait_replaced("checked", pid)["reason"]

    pid = tree.node("store")["pid"]
    run("notify", "WATCHDOG=trigger", env=environment(tree.pid("store")))
    assert "watchdog" in tree.wait_replaced("store", pid)["reason"].lower()


def test_the_next_run_gets_the_same_sockets_stored_descriptor_and_scratch_state(tree, port):
    def restart(name):
        pid = tree.node(name)["pid"]
        tree.kill(name)
        return tree.wait_replaced(name, pid)["pid"]

    def given_to_the_next_run():
        restart("store")
        pid = tree.pid("store")
        return [os.stat(f"/proc/{pid}/fd/{fd}").st_ino for fd in (3, 4)], environment(pid)["SUPD_STATE_DIR"]

    before = given_to_the_next_run()
    saved = Path(before[1], "saved")
    saved.touch()
    upgrade(tree)
    assert given_to_the_next_run() == before and saved.exists()
    assert restart("web") == ask(port)


def test_clients_keep_watching(tree):
    pid = tree.node("app")["pid"]
    with contextlib.ExitStack() as stack:
        events, logs, monitor, wait = (stack.enter_context(tree.client()) for _ in range(4))
        events.send("events")
        logs.send("logs", name="checked", lines=0, follow=True)
        monitor.send("monitor", name="app")
        wait.send("wait", name="paused")
        upgrade(tree)
        tree.crash("app")
        assert events.read()["item"]["pid"] == monitor.reply()["result"]["pid"] == pid
        tree.ctl("start", "paused")
        assert wait.reply()["ok"]
        tree.ctl("restart", "checked")
        assert logs.read()["item"]["message"] == "hello"


def test_a_shutdown_goes_in_order_and_leaves_nothing(tree, folder):
    upgrade(tree)
    processes = [tree.pid(name) for name in [*tree.pids(), "branch/leaf"]]
    scratch_state = Path(environment(tree.pid("store"))["SUPD_STATE_DIR"])
    assert scratch_state.exists() and (folder / "store.sock").exists()
    assert tree.terminate() == COMMAND_STATUS
    stopped = [note.removeprefix("stop ") for note in tree.take_notes() if note.startswith("stop ")]
    assert stopped[:7] == ["command", "extra", "leaf", "observer", "right", "left", "checked"]
    assert sorted(stopped[7:-2]) == ["argument", "job@1", "job@2", "job@3"]
    assert stopped[-2:] == ["app", "db"]
    assert not any(map(alive, processes))
    assert not any(path.exists() for path in (scratch_state, folder / "store.sock", tree.socket))
