"""When the machine runs short, supd says so, neither spins nor dies, and carries on once it can."""

import contextlib
import ctypes
import os
import re
import resource
import signal
import time
from pathlib import Path

import pytest
from harness import (
    actor,
    alive,
    as_user,
    daemon,
    eventually,
    pool,
    proc_status,
    run,
    send,
    supervisor,
    worker,
)

PTRACE_SEIZE = 0x4206
NEWER_CALLS = (
    "clone3,close_range,epoll_pwait2,faccessat2,getrandom,io_uring_setup,memfd_create,openat2,pidfd_open,"
    "pidfd_send_signal,pwritev2,rseq,statx,unshare"
)


def assert_no_busy_loop(tree):
    def cpu_seconds():
        fields = Path(f"/proc/{tree.daemon_pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before, began = cpu_seconds(), time.monotonic()
    time.sleep(0.3)
    assert cpu_seconds() - before < (time.monotonic() - began) / 3
    assert tree.running()


def waits_and_recovers(tree, cause, relieve):
    """The shortage has begun, and the worker `a` has just been killed."""
    tree.wait_log(f"a has to wait: .*{cause}")
    assert_no_busy_loop(tree)
    assert tree.state("a") == "starting"
    relieve()
    assert tree.wait_state("a")["restarts"] == 1
    assert tree.stderr().count("has to wait") == 1


def limit(tree, kind, soft):
    """Sets a soft limit of the running daemon. Returns what undoes that."""
    pid = tree.daemon_pid
    old = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (soft, old[1]))
    return lambda: resource.prlimit(pid, kind, old)


def in_own_mounts(script):
    return ["unshare", "--mount", "sh", "-ec", script + '; exec "$@"', "sh"]


@pytest.fixture
def own_user(folder):
    """A prefix. The limit on processes counts all those of a user, and root is exempt."""
    folder.chmod(0o777)
    return as_user(1_000_000 + os.getpid())


@pytest.mark.unsanitized  # UBSan needs a pipe to check a pointer
def test_with_no_descriptor_left_a_restart_and_a_client_wait_and_health_is_not_blamed(supd):
    checked = actor("b", health={"command": "true", "interval": "20ms", "timeout": "60s", "failures": 1})
    tree = supd(actor("a"), checked)
    pid = tree.pid("a")
    restore = limit(tree, resource.RLIMIT_NOFILE, 3)
    send(pid, signal.SIGKILL)
    tree.wait_log("a has to wait: .*Too many open files")
    with tree.client() as client:
        client.send("ping")
        assert_no_busy_loop(tree)
        restore()
        assert client.reply()["ok"]
    assert tree.wait_state("a")["restarts"] == 1
    assert tree.node("b")["restarts"] == 0


@pytest.mark.unsanitized
def test_idle_clients_give_up_their_descriptors_to_a_worker(supd):
    tree = supd(actor("a"), under=["prlimit", "--nofile=48"])
    pid = tree.pid("a")
    with contextlib.ExitStack() as clients:
        while len(os.listdir(f"/proc/{tree.own_pid}/fd")) < 48:
            assert clients.enter_context(tree.client()).call("ping")["ok"]
        send(pid, signal.SIGKILL)
        tree.expect("start a")


@pytest.mark.root
def test_with_no_process_left_a_restart_waits(supd, own_user):
    tree = supd(actor("a"), under=[*own_user, "prlimit", "--nproc=50"])
    run(*own_user, "prlimit", f"--pid={tree.daemon_pid}", "--nproc=1:")
    tree.kill("a")
    waits_and_recovers(
        tree,
        "cannot make a process.*limit on processes",
        lambda: run(*own_user, "prlimit", f"--pid={tree.daemon_pid}", "--nproc=50:"),
    )


def test_with_no_memory_for_a_spawn_a_restart_waits(supd, folder):
    tree = supd(actor("a"), under=["no_memory", folder / "short"])
    (folder / "short").touch()
    tree.kill("a")
    waits_and_recovers(tree, "Cannot allocate memory", (folder / "short").unlink)


def test_a_shortage_that_outlasts_start_timeout_fails_the_start_and_is_named(supd, folder):
    (folder / "short").touch()
    tree = supd(actor("a", start_timeout="200ms"), under=["no_memory", folder / "short"], wait=False)
    assert tree.wait_exit() == 1
    assert "Cannot allocate memory" in tree.stderr().splitlines()[-1]


def allow_no_more_memory(tree, but=0):
    return limit(tree, resource.RLIMIT_DATA, int(proc_status(tree.daemon_pid)["VmData"][0]) * 1024 + but)


@pytest.mark.unsanitized
def test_a_reload_that_does_not_fit_in_memory_is_refused(supd):
    tree = supd(actor("a"))
    pid = tree.pid("a")
    allow_no_more_memory(tree, but=4 << 20)
    tree.write(*(worker(f"w{number}", "true") for number in range(30_000)))
    assert "too little memory" in tree.ctl("reload", status=1).stderr
    assert tree.pids() == {"a": pid}


@pytest.mark.unsanitized
def test_a_daemon_that_runs_out_of_memory_is_replaced(supd):
    tree = supd(actor("a"))
    pid = tree.pid("a")
    allow_no_more_memory(tree)
    tree.crashes_allowed += 1
    with tree.client() as client, contextlib.suppress(ConnectionError):
        client.socket.sendall(b" " * 1_000_000)
    tree.wait_log("recovered .* uncaught exception: std::bad_alloc")
    assert tree.pid("a") == pid
    tree.wait_replaced("a", tree.kill("a"))


@pytest.mark.namespaces
def test_on_a_full_disk_a_start_waits_and_a_log_goes_on_once_there_is_room(supd, folder):
    (folder / "disk").mkdir()
    ticks = "while sleep 0.02; do echo tick; done"
    tree = supd(
        daemon(state_dir="disk"),
        worker("ticks", ticks, output={"file": "disk/log"}),
        actor("a", scratch_state=True, autostart=False),
        under=in_own_mounts(
            "mount -t tmpfs -o size=4k,nr_inodes=8 tmpfs disk; : >disk/log; echo >disk/junk;"
            "for n in 1 2 3 4 5 6 7 8; do touch disk/junk$n 2>&- || break; done"
        ),
    )
    disk = Path(f"/proc/{tree.own_pid}/root{folder}/disk")
    tree.ctl("start", "a", "--no-wait")
    tree.wait_log("a has to wait: .*No space left")
    tree.wait_log("disk/log.*No space left")
    assert_no_busy_loop(tree)
    for junk in disk.glob("junk*"):
        junk.unlink()
    assert tree.wait_state("a")["restarts"] == 0
    eventually(lambda: "tick\n" in (disk / "log").read_text())


def does_all_its_work(supd, under):
    """Returns a supd that has restarted a family, run a supervisor process, and reloaded."""
    Path("inner.toml").write_text(worker("talker", "echo hello; exec sleep inf"))
    family = worker("family", "sleep 1001 & echo forked; exec sleep inf", ready={"log": "forked"})
    tree = supd(family, supervisor("inner", file="inner.toml"), under=under)
    (helper,) = eventually(lambda: tree.find("sleep", "1001"))
    tree.wait_replaced("family", tree.kill("family"))
    assert not alive(helper)
    tree.wait_output("inner/talker hello$")
    tree.ctl("reload")
    return tree


@pytest.mark.namespaces
@pytest.mark.unsanitized  # the sanitizers read /proc
def test_supd_does_without_proc(supd):
    tree = does_all_its_work(supd, in_own_mounts("mount -t tmpfs tmpfs /proc"))
    tree.ctl("upgrade")
    assert tree.terminate() == 0


@pytest.mark.parametrize("refusal", ["EPERM", "ENOSYS"])
def test_of_the_newer_calls_only_an_upgrade_and_a_recovery_need_one(supd, refusal):
    tree = does_all_its_work(supd, ["refuse", NEWER_CALLS, refusal])
    assert re.search("warning: supd will not survive a crash of its own.*memfd_create", tree.stderr())
    assert re.search("not upgraded.*memfd_create", tree.ctl("upgrade", status=1).stderr)
    assert tree.terminate() == 0


@pytest.mark.slow
def test_a_worker_that_kill_does_not_end_is_reported_and_waited_for(supd):
    tree = supd(actor("held", shutdown="brutal_kill"), actor("b"))
    pid = tree.pid("held")
    # The end of a traced process is its tracer's to see first.
    assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0
    try:
        restart = tree.ctl_later("restart", "held")
        tree.wait_state("held", "stopping")
        tree.crash("b")
        tree.wait_log("held has not ended since KILL")
        assert_no_busy_loop(tree)
        tree.expect("start b")
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    restart.communicate()
    assert restart.returncode == 0
    tree.expect("start held")


@contextlib.contextmanager
def unkillable(pid):
    """The exit of a traced process is its tracer's to see first, so to supd it survives KILL."""
    assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


@pytest.mark.slow
def test_a_shutdown_goes_on_past_a_worker_that_kill_does_not_end(supd):
    tree = supd(actor("db"), actor("held", shutdown="brutal_kill"))
    with unkillable(tree.pid("held")):
        assert tree.terminate() == 1
    tree.expect("stop db")
    assert tree.stderr().endswith("exiting with status 1: KILL has not ended held\n")


@pytest.mark.slow
def test_a_group_restarts_without_a_worker_that_kill_does_not_end(supd):
    group = supervisor("root", strategy="one_for_all")
    tree = supd(group, actor("a"), actor("held", shutdown="brutal_kill"), actor("c"))
    pid = tree.pid("held")
    with unkillable(pid):
        tree.crash("a")
        tree.expect("stop c", "start a", "start c")
        assert (tree.state("held"), tree.pid("held")) == ("stopping", pid)
        tree.ctl("health", status=1)
        for _ in range(2):
            tree.crash_daemon()
            tree.ctl("restart", "a")
            tree.expect("stop a", "start a")
    tree.expect("start held")


@pytest.mark.root
@pytest.mark.unsanitized  # at exit, LeakSanitizer needs a process and descriptors
@pytest.mark.parametrize("kind, low, words", [("nofile", 40, "open files"), ("nproc", 9, "processes")])
def test_a_limit_too_low_for_the_tree_is_named_with_a_number_that_is_enough(supd, own_user, kind, low, words):
    parts = supervisor("root", "p"), pool("p", "a", 20), actor("a")
    short = supd(*parts, under=[*own_user, "prlimit", f"--{kind}={low}"], wait=False)
    needed = short.wait_log(rf"warning: the limit on {words} is \d+, and a tree of 20 workers needs (\d+)")[1]
    short.terminate()
    enough = supd(*parts, under=[*own_user, "prlimit", f"--{kind}={needed}"])
    assert "warning" not in enough.stderr() and "has to wait" not in enough.stderr()


@pytest.mark.namespaces
def test_a_cgroup_limit_too_low_for_the_tree_is_named(supd):
    own = "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)"
    pretend = f'mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir -p "{own}"; echo 3 >"{own}/pids.max"'
    tree = supd(actor("a"), actor("b"), under=in_own_mounts(pretend))
    assert "supd's cgroup is 3, and a tree of 2 workers needs 5" in tree.stderr()
