"""`supctl upgrade`: supd becomes the binary now on disk, and its tree notices nothing."""

import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest
from harness import (
    PATIENCE,
    PID_1,
    PYTHON,
    actor,
    alive,
    descriptors,
    environment,
    eventually,
    free_port,
    pool,
    proc_status,
    python,
    run,
    send,
    supervisor,
    worker,
)

ENDLESS = supervisor("root", intensity="infinity", backoff=False)

# A new binary that stands still between the old one's exec and its own start, until `gate` is opened.
SLOW_TO_START = f"""#!{PYTHON} -S
import os, sys
if "--check-snapshot" not in sys.argv:
    open("gate").read()
os.execvp("supd", sys.argv)
"""


class Program:
    """The path that supd is run by."""

    def __init__(self, folder):
        self.path = folder / "program"
        self.restore()

    def restore(self):
        self.path.unlink(missing_ok=True)
        self.path.symlink_to(shutil.which("supd"))

    def install(self, content, mode=0o755):
        self.path.unlink()
        self.path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.path.chmod(mode)

    def install_copy(self, name="supd"):
        self.install(Path(shutil.which(name)).read_bytes())

    def is_run_by(self, pid):
        return os.path.samefile(f"/proc/{pid}/exe", self.path)

    def snapshot_of(self, tree):
        self.install("#!/bin/sh\ncat >snapshot.json\n")
        tree.ctl("upgrade", status=1)
        self.restore()
        return json.loads((tree.folder / "snapshot.json").read_text())


@pytest.fixture
def program(folder):
    return Program(folder)


@pytest.mark.parametrize("under", [(), pytest.param(PID_1, marks=pytest.mark.namespaces)], ids=["", "PID 1"])
def test_supd_becomes_the_new_binary_twice_with_the_same_pid_and_workers(supd, program, under):
    root = supervisor("root", strategy="rest_for_one")
    tree = supd(root, actor("a"), actor("b"), program=program.path, under=under)

    def identity():
        return {**tree.call("ping"), "daemon_pid": None}, tree.pids()

    before = identity()
    for _ in range(2):
        program.install_copy()
        assert not program.is_run_by(tree.own_pid)
        assert "now runs release" in tree.ctl("upgrade").stdout
        assert program.is_run_by(tree.own_pid) and program.is_run_by(tree.daemon_pid)
        assert identity() == before
    tree.crash("a")
    tree.expect("stop b", "start a", "start b")
    assert tree.terminate() == 0 and not tree.socket.exists()
    tree.expect("stop b", "stop a")


@pytest.mark.parametrize("under", [(), pytest.param(PID_1, marks=pytest.mark.namespaces)], ids=["", "PID 1"])
def test_the_command_runs_on_and_still_gets_signals_and_gives_the_exit_status(supd, under):
    tree = supd(actor("a"), command=["actor", "--stop-status", "5"], under=under, wait=False)
    tree.expect("start a", "start command")
    tree.ctl("upgrade")
    tree.send(signal.SIGHUP)
    tree.expect("HUP command")
    assert tree.terminate() == 5
    tree.expect("stop command", "stop a")


@pytest.mark.parametrize(
    "output", ["capture", {"file": "out.log", "max_size": "1GB"}], ids=["stdout", "file"]
)
def test_no_line_of_a_flood_is_lost_or_torn(supd, folder, output):
    # Its writes end in the middle of lines, and the reader of stdout is idle until the upgrades are over.
    source = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        text, count = b"", 0
        while not signal.sigtimedwait([signal.SIGUSR1], 0.001):
            text += b"".join(b"<%d>\\n" % number for number in range(count, count + 100))
            text, count = text[os.write(1, text[:-3]) :], count + 100
        os.write(1, text + b"<%d>\\nend\\n" % count)
    """
    tree = supd(python("a", source, output=output, restart="temporary"), stdout=subprocess.PIPE)
    eventually(lambda: re.search(r"<\d{4,}>", tree.ctl("logs", "-n", "1").stdout))
    for _ in range(3):
        tree.ctl("upgrade")
    with open(folder / "out.log", "ab") as copy:
        reader = subprocess.Popen("cat", stdin=tree.process.stdout, stdout=copy)
    tree.ctl("upgrade")
    tree.finish("a")
    assert tree.terminate() == 0 and reader.wait(PATIENCE) == 0
    *lines, last = [line.split()[-1] for line in (folder / "out.log").read_text().splitlines()]
    assert last == "end" and lines == [f"<{number}>" for number in range(len(lines))]


def test_counts_stops_by_hand_added_children_and_history_carry_over(supd):
    tree = supd(
        supervisor("root", "a", "b", "p", intensity=2, period="1h", backoff=False),
        pool("p", "job", 1),
        *map(actor, ["a", "b", "job"]),
    )
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("stop", "b")
    tree.ctl("spawn", "p", "--name", "x", "--", "--name", "named-by-argument")
    tree.ctl("scale", "p", "3")
    tree.ctl("add", "root", "extra", "--", "sleep", "7101")
    status, events = tree.lasting_status(), tree.call("why", name="a")["events"]
    tree.take_notes()
    tree.ctl("upgrade")
    assert (tree.lasting_status(), tree.call("why", name="a")["events"]) == (status, events)
    tree.crash("job@x")
    tree.expect("start named-by-argument")
    tree.wait_replaced("a", tree.crash("a"))
    assert tree.state("b") == "stopped"
    tree.crash("a")
    assert tree.wait_exit() == 1 and "gave up" in tree.stderr()


def test_the_running_tree_carries_over_and_not_the_file_as_it_is_now(supd):
    tree = supd(actor("a"))
    tree.write("not even TOML")
    tree.ctl("upgrade")
    tree.write(actor("a"), actor("b"))
    tree.ctl("reload")
    tree.expect("start b")


def test_a_backoff_runs_out_after_the_upgrade(supd):
    tree = supd(supervisor("root", backoff={"min": "1s", "max": "1s"}, period="1h"), actor("a"))
    tree.wait_replaced("a", tree.crash("a"))
    old = tree.crash("a")
    tree.call("upgrade")
    assert tree.wait_replaced("a", old)["restarts"] == 2


def test_links_monitors_and_their_messages_carry_over(supd):
    tree = supd(ENDLESS, actor("a", links=["b"]), actor("b"), actor("c"), actor("m", monitors=["c"]))
    tree.ctl("link", "b", "c")
    tree.ctl("upgrade")
    c = tree.pid("c")
    tree.crash("a")
    (message,) = eventually(lambda: [note for note in tree.notes() if note.startswith("message m ")])
    assert json.loads(message.removeprefix("message m "))["pid"] == c
    eventually(lambda: {"stop b", "stop c"} <= set(tree.notes()))


def test_listen_sockets_stored_descriptors_and_state_folders_carry_over(supd, folder):
    source = """
        import os, signal, socket
        supd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        supd.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0"))
        if os.environ["LISTEN_FDNAMES"] == "a:a":
            socket.send_fds(supd, [b"FDSTORE=1\\nFDNAME=kept"], [os.memfd_create("kept")])
        supd.send(b"READY=1")
        signal.pause()
    """
    port = free_port()
    keys = {"listen": [f"tcp:127.0.0.1:{port}", "unix:a.sock"], "fd_store": 1, "scratch_state": True}
    tree = supd(python("a", source, ready="notify", **keys))

    def passed_to_the_next_run():
        pid = tree.wait_replaced("a", tree.kill("a"))["pid"]
        return [os.stat(f"/proc/{pid}/fd/{fd}").st_ino for fd in (3, 4, 5)], environment(pid)[
            "SUPD_STATE_DIR"
        ]

    before = passed_to_the_next_run()
    saved = Path(before[1], "saved")
    saved.touch()
    tree.ctl("upgrade")
    socket.create_connection(("127.0.0.1", port), PATIENCE).close()
    assert passed_to_the_next_run() == before and saved.exists()
    tree.terminate()
    assert not saved.exists() and not (folder / "a.sock").exists()


def test_the_notify_socket_and_the_watchdog_carry_over(supd):
    tree = supd(worker("a", "notify READY=1; exec sleep 7102", ready="notify", watchdog="1h"))
    pid = tree.pid("a")
    eventually(lambda: tree.find("sleep", "7102"))  # during an exec, /proc shows no environment

    def notify(message):
        subprocess.run(["notify", message], env=eventually(lambda: environment(pid)), check=True)

    tree.ctl("upgrade")
    notify("WATCHDOG_USEC=1000000")
    tree.call("upgrade")
    assert "WATCHDOG=1 came within 1s" in tree.wait_replaced("a", pid)["reason"]


def test_health_checks_go_on_and_one_under_way_is_ended(supd, folder):
    check = "test ! -e ill && exec sleep 7103"
    tree = supd(actor("a", health={"command": check, "interval": "10ms", "timeout": "1h", "failures": 1}))
    pid = tree.pid("a")
    (first,) = eventually(lambda: tree.find("sleep", "7103"))
    tree.ctl("upgrade")
    (second,) = eventually(lambda: set(tree.find("sleep", "7103")) - {first})
    eventually(lambda: not Path(f"/proc/{first}").exists())
    assert tree.pid("a") == pid
    send(second, signal.SIGKILL)
    assert "health" in tree.wait_replaced("a", pid)["reason"]


def test_a_family_is_still_swept_and_stdin_stays_open(supd):
    tree = supd(worker("a", "(setsid sleep 7104 &); exec cat", stdin="open"))
    (helper,) = eventually(lambda: tree.find("sleep", "7104"))
    pid = tree.pid("a")
    tree.ctl("upgrade")
    assert descriptors(pid)[0] in descriptors(tree.own_pid).values()
    tree.ctl("stop", "a")
    assert not alive(helper) and tree.node("a")["restarts"] == 0


def test_cgroups_carry_over_and_are_removed_in_the_end(cgroup, supd):
    untraceable = "(setsid env -i prlimit --locks=9 sleep 7108 &); exec sleep 7109"
    tree = supd(worker("a", untraceable), under=cgroup.enter)
    (helper,) = eventually(lambda: tree.find("sleep", "7108"))
    tree.ctl("upgrade")
    tree.ctl("restart", "a")
    assert not alive(helper) and tree.terminate() == 0
    assert not [path for path in cgroup.path.iterdir() if path.is_dir()]


def test_open_clients_carry_over_even_in_the_middle_of_a_request(supd):
    tree = supd(worker("a", "echo run $$; exec sleep 7105"), actor("b", autostart=False))
    pid = tree.pid("a")
    tree.wait_output(f"run {pid}")
    events, logs, monitor, wait, halfway = (tree.client() for _ in range(5))
    events.send("events")
    logs.send("logs", follow=True)
    monitor.send("monitor", name="a")
    wait.send("wait", name="b")
    halfway.socket.sendall(b'{"version": 1, "comm')
    tree.ctl("upgrade")
    successor = tree.wait_replaced("a", tree.kill("a"))["pid"]
    tree.ctl("start", "b")
    halfway.socket.sendall(b'and": "ping"}\n')
    assert events.read()["item"]["pid"] == monitor.reply()["result"]["pid"] == pid
    assert [logs.read()["item"]["message"] for _ in range(2)] == [f"run {pid}", f"run {successor}"]
    assert wait.reply()["ok"] and halfway.reply()["ok"]


def test_a_supervisor_process_is_upgraded_too_and_still_ends_with_its_parent(supd, folder, program):
    (folder / "sub.toml").write_text(worker("x", "echo hello; exec actor", ready={"fd": 3}))
    tree = supd(supervisor("sub", file="sub.toml"), program=program.path)
    sub, x = tree.pid("sub"), tree.pid("sub/x")
    program.install_copy()
    assert "sub now runs" in tree.ctl("upgrade").stdout
    assert (tree.pid("sub"), tree.pid("sub/x")) == (sub, x) and program.is_run_by(sub)
    tree.ctl("restart", "sub/x")
    tree.expect("stop x", "start x")
    eventually(lambda: len(re.findall(r"sub/x.* hello", tree.stdout())) == 2)
    tree.send(signal.SIGKILL)
    tree.expect("stop x")
    eventually(lambda: not alive(sub))


def test_an_exit_a_signal_and_a_request_during_the_switch_are_handled_after_it(supd, folder, program):
    tree = supd(actor("a"), program=program.path)
    pid = tree.pid("a")
    program.install(SLOW_TO_START)
    os.mkfifo("gate")
    upgrade = tree.ctl_later("upgrade")
    tree.wait_log("upgrading to")
    with open("gate", "w"), tree.client() as client:
        send(pid, signal.SIGUSR2)
        eventually(lambda: not alive(pid))
        tree.write(actor("a"), actor("b"))
        tree.send(signal.SIGHUP)
        client.send("add", supervisor="root", name="c", keys='command = "actor"', folder=str(folder))
    assert upgrade.wait(PATIENCE) == 0
    tree.expect_in_any_order("start a", "start b", "start c")
    assert tree.wait_state("a")["reason"] == "exited with status 3"


def test_it_does_not_wait_for_starts_stops_and_on_down_commands(supd, folder):
    on_down = {"command": 'echo told >>"$JOURNAL"; while test -e busy; do sleep 0.01; done; echo finished'}
    tree = supd(
        actor("a", "--hold hold --linger linger", shutdown="1m"),
        actor("m", monitors=["a"], on_down=on_down, shutdown="1m"),
    )
    for name in ("hold", "linger", "busy"):
        (folder / name).touch()
    restart = tree.ctl_later("restart", "a")
    tree.wait_state("a", "stopping")
    tree.ctl("upgrade")
    assert tree.state("a") == "stopping"
    (folder / "linger").unlink()
    eventually(lambda: "told" in tree.notes())
    tree.wait_state("a", "starting")
    tree.ctl("upgrade")
    assert tree.state("a") == "starting"
    for name in ("hold", "busy"):
        (folder / name).unlink()
    assert restart.wait(PATIENCE) == 0
    tree.wait_output("finished$")
    assert [tree.notes().count(note) for note in ("stop a", "told", "start a")] == [1, 1, 2]


def test_a_shutdown_overtakes_an_upgrade_that_waits_for_the_new_binary(supd, program):
    tree = supd(actor("a"), program=program.path)
    program.install('#!/bin/sh\necho checking >>"$JOURNAL"; exec sleep inf\n')
    with tree.client() as client:
        client.send("upgrade")
        tree.expect("checking")
        assert tree.terminate() == 0
        assert "shutting down" in client.reply()["error"]["message"]


def test_a_binary_that_proves_nothing_leaves_the_old_one_running_and_the_cause_is_named(supd, program):
    tree = supd(actor("a"), program=program.path)
    binary, pid = program.path.read_bytes(), tree.pid("a")
    reads_another_format = """\
        #!/bin/sh
        sed 's/"format":1/"format":2/' | supd "$@"
    """
    installs = [
        ("No such file|not found", lambda: (program.path.unlink(), program.path.symlink_to("nowhere"))),
        ("Permission denied", lambda: program.install(binary, mode=0o644)),
        ("exit status|killed by signal", lambda: program.install(binary[:20000])),
        ("does not answer as a supd", lambda: program.install_copy("true")),
        (
            "its format is 2, and supd .* reads format 1",
            lambda: program.install(dedent(reads_another_format)),
        ),
    ]
    for cause, install in installs:
        install()
        message = tree.ctl("upgrade", status=1).stderr
        assert re.search(f"not upgraded.*{program.path}.*({cause})", message), message
    assert tree.pid("a") == pid and "upgrading" not in tree.stderr()
    program.restore()
    tree.ctl("upgrade")
    tree.expect()


def test_a_binary_that_is_replaced_after_its_proof_has_to_give_another(supd, program):
    tree = supd(actor("a"), program=program.path)
    program.install('#!/bin/sh\nsupd "$@" && ln -sf /bin/true "$0"\n')
    assert "does not answer as a supd" in tree.ctl("upgrade", status=1).stderr
    assert tree.state("a") == "running"


@pytest.mark.unsanitized
def test_with_too_little_memory_an_upgrade_or_a_reload_fails_and_supd_runs_on(supd):
    tree = supd(actor("a"), *(worker(f"w{number}", f"w {number}", autostart=False) for number in range(2000)))
    tree.write(worker("a", ["x" * 100] * 50_000))
    usual = resource.prlimit(tree.daemon_pid, resource.RLIMIT_DATA)
    used = int(proc_status(tree.daemon_pid)["VmData"][0]) * 1024
    resource.prlimit(tree.daemon_pid, resource.RLIMIT_DATA, (used + 2**18, usual[1]))
    for command in ("upgrade", "reload"):
        assert "too little memory" in tree.ctl(command, status=1).stderr
    resource.prlimit(tree.daemon_pid, resource.RLIMIT_DATA, usual)
    tree.crash("a")
    tree.expect("start a")


def test_descriptors_neither_reach_workers_nor_accumulate(supd):
    keys = {"listen": [f"tcp:127.0.0.1:{free_port()}"], "stdin": "open", "watchdog": "1h", "monitors": ["b"]}
    tree = supd(
        worker("a", "sleep 7106", output={"file": "a.log"}, **keys), worker("b", "sleep 7107"), actor("c")
    )
    counts = []
    with tree.client() as client:
        for _ in range(4):
            assert client.call("upgrade")["ok"] and client.call("ping")["ok"]
            counts.append(tree.count_descriptors())
    assert counts[1:] == [counts[1]] * 3
    tree.ctl("restart", "b")
    pid = tree.pid("b")
    eventually(lambda: sorted(descriptors(pid)) == [0, 1, 2])
    assert "SUPD_SNAPSHOT_FD" not in eventually(lambda: environment(pid))


def test_the_snapshot_after_an_upgrade_is_the_one_before_it(supd, program):
    tree = supd(ENDLESS, actor("a", scratch_state=True), actor("b", links=["a"]), program=program.path)
    b = tree.pid("b")
    tree.wait_replaced("a", tree.crash("a"))
    tree.wait_replaced("b", b)
    before = program.snapshot_of(tree)
    tree.ctl("upgrade")
    after = program.snapshot_of(tree)
    for snapshot in (before, after):
        del snapshot["value"]["server"]
    assert after == before


@pytest.mark.parametrize(
    "fixture", (Path(__file__).parents[1] / "fixtures").glob("*.json"), ids=lambda p: p.stem
)
def test_the_snapshot_of_every_release_is_accepted_and_half_of_it_is_not(folder, fixture):
    assert "can load this snapshot" in run("supd", "--check-snapshot", fixture).stdout
    text = fixture.read_text()
    half = run("supd", "--check-snapshot", "-", input=text[: len(text) // 2], status=2)
    assert "only part of one" in half.stderr
