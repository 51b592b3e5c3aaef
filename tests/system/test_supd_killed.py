"""Both of supd's processes are killed, and another supd is started on the same socket."""

import signal
from pathlib import Path

import pytest
from harness import (
    NOBODY,
    PID_1,
    actor,
    alive,
    descendants,
    eventually,
    proc_status,
    run,
    send,
    supervisor,
    suspend,
    worker,
)

# Each copy of it needs a lock that any other copy, or anything that one has left, would hold.
DETECT_DUPLICATE = 'exec 9<"$HERE/{0}.lock"; flock -n 9 || echo "duplicate {0}" >>"$JOURNAL"; '


def locked_worker(name, command, **keys):
    Path(f"{name}.lock").touch()
    return worker(name, DETECT_DUPLICATE.format(name) + command, **{"ready": {"fd": 3}, **keys})


def locked_actor(name, prefix="", **keys):
    return locked_worker(name, f"exec {prefix} actor", **keys)


def kill_both(keeper, daemon):
    """So that neither gets to act on the other's death."""
    suspend(keeper)
    send(daemon, signal.SIGKILL)
    send(keeper, signal.SIGKILL)


def kill(tree):
    """Returns the workers' processes."""
    daemon = tree.daemon_pid
    family = [pid for pid in descendants(tree.own_pid) if pid != daemon]
    assert family
    kill_both(tree.own_pid, daemon)
    tree.wait_exit()
    # Its last thread holds the socket's lock.
    eventually(lambda: not alive(daemon) and proc_status(daemon).get("Threads", ["1"]) == ["1"])
    return family


def check_replaced(tree, family):
    assert not any(map(alive, family))
    assert not [note for note in tree.notes() if note.startswith("duplicate")]
    assert "the last supd on this socket was killed" in tree.stderr()


@pytest.mark.root
@pytest.mark.parametrize("upgrades", [0, 1])
def test_workers_get_their_stop_signals_if_the_daemon_survives(supd, upgrades):
    tree = supd(
        actor("a"),
        actor("b", stop_signal="QUIT"),
        actor("c", user=f"{NOBODY}:{NOBODY}"),
        actor("d", shutdown="brutal_kill"),
    )
    for _ in range(upgrades):
        tree.ctl("upgrade")
    d = tree.pid("d")
    tree.send(signal.SIGKILL)
    eventually(lambda: set(tree.notes()) >= {"stop a", "QUIT b", "stop c"} and not alive(d))


@pytest.mark.root
@pytest.mark.slow
def test_the_next_supd_ends_all_that_remains_before_it_starts_anything(supd):
    parts = [
        locked_worker("plain", "exec actor"),
        locked_actor("other-user", user=f"{NOBODY}:{NOBODY}"),
        locked_worker("stubborn", "exec actor --stubborn", shutdown="10ms"),
        locked_worker("suspended", "exec actor"),
        locked_worker("forks", "(setsid env -i sleep 7201 &); exec actor"),
    ]
    tree = supd(*parts)
    send(tree.pid("suspended"), signal.SIGSTOP)
    family = kill(tree)
    check_replaced(supd(*parts), family)


def test_it_does_so_even_if_the_stale_socket_was_removed(supd):
    tree = supd(locked_actor("a"))
    family = kill(tree)
    tree.socket.unlink()
    check_replaced(supd(), family)


def test_it_does_so_under_another_name_for_the_socket(supd, folder):
    (folder / "alias").symlink_to(".")
    family = kill(supd(locked_actor("a")))
    check_replaced(supd(socket="alias/control"), family)


def test_it_does_so_after_an_upgrade(supd):
    tree = supd(locked_actor("a"), locked_actor("b"))
    tree.ctl("upgrade")
    tree.ctl("restart", "b")
    family = kill(tree)
    check_replaced(supd(), family)


def test_it_finds_a_worker_that_has_reset_its_limits(supd):
    family = kill(supd(locked_actor("a", prefix="prlimit --locks=1000")))
    check_replaced(supd(), family)


def test_it_finds_the_workers_of_a_supervisor_process_that_was_killed_too(supd, folder):
    (folder / "sub.toml").write_text(locked_actor("x"))
    tree = supd(supervisor("sub", file="sub.toml"))
    sub, x = tree.pid("sub"), tree.pid("sub/x")
    suspend(tree.daemon_pid)
    kill_both(sub, int(proc_status(x)["PPid"][0]))
    kill(tree)
    check_replaced(supd(), [x])


def test_what_belongs_to_another_socket_is_left_alone(supd):
    other = supd(locked_actor("a"), file="other.toml", socket="other")
    family = kill(other)
    kill(supd(actor("b")))
    supd()
    assert all(map(alive, family))


# For a PID namespace of its own, where it can choose the next pid. A stranger notes any TERM that it gets.
PID_REUSE = """
    until_true() { until eval "$1"; do sleep 0.01; done; }
    stranger() {
        until_true "test ! -e /proc/$1"
        echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
        actor --name "stranger-$2" &
        test $! = "$1"
        until_true "grep -q 'start stranger-$2' journal"
    }
    mkfifo go
    supd --socket control & old=$!
    until_true "supctl --socket control health && test -s a.pid"
    kill -STOP $old
    until_true "grep -q 'State:.T' /proc/$old/status"
    kill -KILL $(cat /proc/$old/task/$old/children) $old
    kill "$(cat a.pid)"
    wait $old || :
    stranger $old supd
    stranger "$(cat a.pid)" worker
    echo >go
    until_true "grep -q 'start latecomer' journal && test ! -e /proc/$(cat b.pid)"
    supd --socket control next.toml -- true
    kill -0 $old "$(cat a.pid)"
"""


@pytest.mark.namespaces
def test_no_stranger_is_signalled_for_having_an_old_pid_and_none_hides_a_leftover(folder):
    # What b leaves behind is younger than the stranger that has the pid of its supd.
    b = "echo $$ >b.pid; echo >&3; read _ <go; sleep 0.02; actor --name latecomer 3>&- &"
    (folder / "supd.toml").write_text(
        worker("a", "echo $$ >a.pid; exec sleep 7202") + worker("b", b, ready={"fd": 3})
    )
    (folder / "next.toml").write_text(worker("c", "echo started c >>journal", ready="exit"))
    run(*PID_1, "sh", "-ec", PID_REUSE)
    notes = (folder / "journal").read_text().splitlines()
    assert notes == [
        "start stranger-supd",
        "start stranger-worker",
        "start latecomer",
        "stop latecomer",
        "started c",
    ]


@pytest.mark.parametrize("killed", ["neither", "keeper", "both"])
def test_clean_up_returns_when_the_workers_of_a_killed_supd_have_stopped(supd, killed):
    tree = supd(actor("db", "--cleanup 100"), actor("app", "--cleanup 100"), socket=None)
    workers = list(tree.pids().values())
    if killed == "both":
        kill(tree)
    elif killed == "keeper":
        tree.send(signal.SIGKILL)
        tree.wait_exit()
    run("supd", "--clean-up", tree.file)
    assert [alive(pid) for pid in workers] == [killed == "neither"] * 2
    notes = tree.take_notes()
    in_order = [] if killed == "neither" else ["stop app", "gone app", "stop db", "gone db"]
    assert sorted(notes) == sorted(in_order) if killed == "both" else notes == in_order
