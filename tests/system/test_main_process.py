"""Which process of a worker is the main one: `pid_file`, MAINPID=, `notify_from` and `stop_scope`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    NOBODY,
    HungMount,
    actor,
    alive,
    daemon,
    eventually,
    pool,
    python,
    run,
    send,
    stays,
    worker,
)

AWAIT_GO = "until test -e go; do sleep 0.01; done"
DAEMONIZE = "setsid actor & echo $! >a.pid"


def forker(script=DAEMONIZE, **keys):
    return worker("a", ["sh", "-c", script], **{"pid_file": "a.pid", **keys})


def pid_in(file):
    return int(eventually(lambda: Path(file).exists() and Path(file).read_text()))


def failure_of_start(supd, script, **keys):
    tree = supd(forker(script, autostart=False, **{"start_timeout": "1s", **keys}))
    return tree.ctl("start", "a", status=1).stderr


@pytest.fixture(params=["crash", "upgrade"])
def interrupt(request):
    return lambda tree: tree.crash_daemon() if request.param == "crash" else tree.call("upgrade")


@pytest.mark.parametrize("use", ["off", "required"])
def test_the_process_in_the_file_is_signalled_and_its_exit_is_the_workers(request, use):
    under = request.getfixturevalue("cgroup").enter if use == "required" else []
    tree = request.getfixturevalue("supd")(daemon(cgroup=use), forker(ready={"fd": 3}), under=under)
    first = tree.pid("a")
    assert first == pid_in("a.pid")
    tree.ctl("signal", "HUP", "a")
    tree.expect("HUP a")
    tree.crash("a")
    assert tree.wait_replaced("a", first)["pid"] == pid_in("a.pid")
    tree.wait_log(rf"a \(pid {first}\) exited with status 3")
    assert tree.terminate() == 0
    tree.expect("start a", "stop a")


def test_it_is_not_ready_until_the_first_process_has_exited(supd):
    tree = supd(forker(f"{DAEMONIZE}; {AWAIT_GO}", ready={"fd": 3}), wait=False)
    pid = pid_in("a.pid")
    tree.wait_state("a", "starting")
    stays(lambda: tree.state("a") == "starting")
    Path("go").touch()
    assert tree.wait_state("a")["pid"] == pid


@pytest.mark.parametrize("ready", ["exec", "notify", {"log": "is up"}, {"command": "test -e go"}], ids=str)
def test_the_file_may_come_late_and_readiness_before_it_counts(supd, ready):
    late = f"{AWAIT_GO}; echo is up; notify READY=1; sleep 0.1; echo $$ >a.pid; exec sleep inf"
    tree = supd(forker(f"sh -c '{late}' &", ready=ready), wait=False)
    first = tree.wait_until("a", lambda node: node["pid"], "spawned")["pid"]
    eventually(lambda: not alive(first))
    Path("go").touch()
    assert tree.wait_state("a")["pid"] == pid_in("a.pid")


def test_a_wait_for_the_file_and_its_result_outlive_the_daemon(supd, interrupt):
    tree = supd(forker(f"sh -c '{AWAIT_GO}; echo $$ >a.pid; exec actor' &"), wait=False)
    first = tree.wait_until("a", lambda node: node["pid"], "spawned")["pid"]
    eventually(lambda: not alive(first))
    eventually(lambda: "between two main processes" in tree.ctl("signal", "CONT", "a", status=None).stderr)
    interrupt(tree)
    Path("go").touch()
    tree.expect("start a")
    pid = tree.wait_state("a")["pid"]
    interrupt(tree)
    assert tree.pid("a") == pid == pid_in("a.pid")
    tree.crash("a")
    tree.wait_log(rf"a \(pid {pid}\) exited with status 3")


def test_a_process_outside_the_family_is_never_trusted(supd):
    with subprocess.Popen(["sleep", "inf"]) as stranger:
        try:
            error = failure_of_start(supd, f"echo {stranger.pid} >a.pid; sleep inf &")
            assert f"names pid {stranger.pid}, which is none of its living processes" in error
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_nor_is_a_process_of_another_worker(supd):
    tree = supd(actor("b"), forker("sleep inf &", autostart=False, start_timeout="1s"))
    Path("a.pid").write_text(str(tree.pid("b")))
    assert "none of its living processes" in tree.ctl("start", "a", status=1).stderr
    assert tree.take_notes() == []


BAD_FILES = {
    "missing": ("sleep inf &", "a.pid does not exist"),
    "stale": ("sleep inf & echo $! >a.pid; touch -d '1 hour ago' a.pid", "is older than that process"),
    "no number": ("sleep inf & echo secret >a.pid", "has no pid on its first line"),
    "negative": ("sleep inf & echo -1 >a.pid", "has no pid on its first line"),
    "fifo": ("sleep inf & mkfifo a.pid", "is not a regular file"),
    "foreground": ("exec sleep inf", "if the program stays in the foreground, remove pid_file"),
    "nothing left": ("true", "left no process running"),
    "first fails": ("sleep inf & echo $! >a.pid; exit 2", "exited with status 2 before it was ready"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_failed_start_says_what_is_wrong_with_the_file(supd, case):
    script, words = BAD_FILES[case]
    error = failure_of_start(supd, script)
    assert words in error and "secret" not in error and "daemonized" not in error


@pytest.mark.root
def test_a_link_is_followed_only_if_no_other_user_could_have_planted_it(supd):
    os.mkdir("real")
    os.symlink("real", "link")
    tree = supd(forker("sleep inf & echo $! >real/a.pid", pid_file="link/a.pid"))
    os.lchown("link", NOBODY, NOBODY)
    tree.write(forker("sleep inf & echo $! >real/a.pid", pid_file="link/a.pid", start_timeout="1s"))
    tree.ctl("reload")
    assert "another user could have planted" in tree.ctl("restart", "a", status=1).stderr


@pytest.mark.namespaces
def test_a_file_on_a_hung_mount_holds_up_only_its_worker(supd, folder):
    with HungMount(folder / "nas") as mount:
        mount.answer()
        hung = forker("sleep inf &", pid_file="nas/a.pid", autostart=False, start_timeout="1s")
        tree = supd(actor("b"), hung, under=mount.enter)
        mount.hang()
        start = tree.ctl_later("start", "a")
        tree.wait_replaced("b", tree.crash("b"))
        assert "waiting for the file system of its pid_file" in start.communicate()[1]


def test_a_member_that_the_file_names_takes_over_even_from_a_crash(supd):
    tree = supd(forker("actor --name spare & echo $! >spare; actor & echo $! >a.pid"))
    eventually(lambda: len(tree.notes()) == 2)
    os.rename("spare", "a.pid")
    node = tree.wait_replaced("a", tree.crash("a"))
    assert node["pid"] == pid_in("a.pid") and node["restarts"] == 0


def test_the_exit_of_a_main_process_whose_parent_lives_is_noticed(supd, interrupt):
    tree = supd(forker("(actor & echo $! >a.pid; wait; exec actor --name parent) &", ready={"fd": 3}))
    interrupt(tree)
    assert tree.wait_replaced("a", tree.crash("a"))["restarts"] == 1
    tree.ctl("stop", "a")
    assert not tree.find("actor") and not tree.find("actor", "--name", "parent")


def test_health_checks_go_on_after_a_handover_within_the_min_uptime(supd):
    health = {"command": "touch go; test $SUPD_PID != $(cat next)", "interval": "10ms", "failures": 1}
    script = f"sleep inf & echo $! >next; notify MAINPID=$!; notify READY=1; {AWAIT_GO}"
    tree = supd(worker("a", script, ready="notify", min_uptime="1h", health=health), wait=False)
    tree.wait_log("a failed its health check")


def test_a_pid_file_does_not_go_with_a_one_shot_task(folder):
    Path("supd.toml").write_text(forker(ready="exit"))
    assert "supd.toml:3" in run("supd", "--check", "supd.toml", status=2).stderr


def test_a_command_that_ends_with_an_ampersand_gets_no_warning_with_a_pid_file(folder):
    Path("supd.toml").write_text(worker("a", "actor &", pid_file="a.pid"))
    assert run("supd", "--check", "supd.toml").stderr == ""


def test_each_instance_needs_a_file_of_its_own(supd):
    own = forker("actor & echo $! >$SUPD_INSTANCE.pid", pid_file="${instance:id}.pid")
    tree = supd(pool("p", "a", 2), own)
    assert tree.pids() == {"a@1": pid_in("1.pid"), "a@2": pid_in("2.pid")}
    tree.write(pool("p", "a", 2), forker())
    assert "put ${instance:id} in its path" in run("supd", "--check", "supd.toml").stderr


def names_successor(ending):
    script = f"actor & echo $! >next; notify MAINPID=$!; notify READY=1; {AWAIT_GO}; {ending}"
    return worker("a", script, ready="notify", restart="temporary")


@pytest.mark.parametrize("ending", ["exit 0", "notify STOPPING=1"])
def test_mainpid_takes_effect_when_the_main_process_has_exited_0(supd, interrupt, ending):
    tree = supd(names_successor(ending))
    first = tree.pid("a")
    interrupt(tree)
    assert first == tree.pid("a") != pid_in("next")
    Path("go").touch()
    assert tree.wait_replaced("a", first)["pid"] == pid_in("next")
    assert "MAINPID=" in tree.wait_event("handover", "a")["message"]


@pytest.mark.parametrize("ending, state", [("exit 1", "failed"), ("notify MAINPID=$PPID", "done")])
def test_mainpid_does_not_hide_a_crash_nor_name_a_stranger(supd, ending, state):
    tree = supd(names_successor(ending))
    Path("go").touch()
    tree.wait_state("a", state)
    assert not alive(pid_in("next"))


NOTIFIER = """
    import os, socket, time
    def notify():
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    if os.fork() == 0:
        notify()
        print("the child has said so")
        open("a.pid", "w").write(str(os.getpid()))
        time.sleep(3600)
    while not os.path.exists("go"):
        time.sleep(0.01)
"""


def test_with_notify_from_main_only_the_main_process_makes_it_ready(supd):
    source = NOTIFIER + "    notify()\n    time.sleep(3600)"
    tree = supd(python("a", source, ready="notify", notify_from="main"), wait=False)
    tree.wait_output("the child has said so")
    stays(lambda: tree.state("a") == "starting")
    Path("go").touch()
    tree.wait_state("a")


def test_or_a_process_that_then_becomes_the_main_one(supd):
    tree = supd(python("a", NOTIFIER, ready="notify", notify_from="main", pid_file="a.pid"), wait=False)
    tree.wait_output("the child has said so")
    Path("go").touch()
    assert tree.wait_state("a")["pid"] == pid_in("a.pid")


FAMILY = "(setsid actor --name orphan &); setsid actor --name apart & actor --name child & exec actor"
MEMBERS = ["orphan", "apart", "child", "a"]


def test_with_stop_scope_family_every_process_gets_the_signal_and_no_term(supd, interrupt):
    tree = supd(worker("a", FAMILY, stop_scope="family", stop_signal="HUP", shutdown="1h"), wait=False)
    tree.expect_in_any_order(*(f"start {name}" for name in MEMBERS))
    tree.ctl("stop", "a", "--no-wait")
    tree.expect_in_any_order(*(f"HUP {name}" for name in MEMBERS))
    interrupt(tree)
    tree.finish("a")
    stays(lambda: tree.take_notes() == [])
    for name in MEMBERS[:-1]:
        send(*tree.find("actor", "--name", name), signal.SIGUSR1)
    tree.wait_state("a", "stopped")


def test_after_a_crash_the_rest_of_such_a_family_is_swept_as_ever(supd):
    tree = supd(worker("a", FAMILY, stop_scope="family", stop_signal="HUP", restart="temporary"), wait=False)
    tree.take_notes(len(MEMBERS))
    tree.crash("a")
    tree.expect_in_any_order(*(f"stop {name}" for name in MEMBERS[:-1]))
