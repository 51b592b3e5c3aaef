"""Nothing that a worker started outlives it, and nothing of a sibling's is touched."""

import os
import signal

import pytest
from harness import NOBODY, actor, alive, as_user, daemon, descendants, eventually, send, worker
from harness.processes import read_proc

ESCAPES = {
    "background": "{} &",
    "double fork and setsid": "(setsid {} &);",
    "empty environment too": '(setsid env -i JOURNAL="$JOURNAL" PATH="$PATH" {} &);',
}


def worker_with_helper(name, escape=ESCAPES["double fork and setsid"], options="", **keys):
    """It is ready once its helper is up."""
    helper = f"actor --name helper-of-{name} {options}"
    return worker(name, f"{escape.format(helper)} exec sleep inf", ready={"fd": 3}, **keys)


def helpers(tree, name, *options):
    """A search can miss a helper whose parent exits meanwhile."""
    return eventually(lambda: tree.find("actor", "--name", f"helper-of-{name}", *options))


@pytest.fixture(params=["no cgroup", "cgroup"])
def contained(request):
    """Starts a tree in one of the two ways to contain workers."""
    under = request.getfixturevalue("cgroup").enter if request.param == "cgroup" else []
    supd = request.getfixturevalue("supd")
    keys = daemon(cgroup="required" if under else "off")
    return lambda *parts, **options: supd(keys, *parts, under=under, **options)


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_crashed_workers_helper_is_gone_before_its_replacement_starts(contained, escape):
    slow = ESCAPES[escape], "--cleanup 100"
    tree = contained(worker_with_helper("a", *slow, shutdown="1h"), worker_with_helper("b", *slow))
    (siblings,) = helpers(tree, "b", "--cleanup", "100")
    tree.kill("a")
    tree.expect("stop helper-of-a", "gone helper-of-a", "start helper-of-a")
    assert alive(siblings)


# As `su -` does, it starts a session and clears both tags.
UNTAGGED = 'setsid prlimit --locks=unlimited env -i JOURNAL="$JOURNAL" PATH="$PATH" {}'


def test_a_helper_with_no_tag_is_found_by_its_output(supd):
    tree = supd(daemon(cgroup="off"), worker_with_helper("a", UNTAGGED + " &"))
    tree.kill("a")
    tree.expect("stop helper-of-a", "start helper-of-a")


def test_a_helper_with_no_tag_is_found_by_the_cgroup_that_its_worker_was_moved_to(cgroup, supd):
    def moved(name):
        (cgroup.path / name).mkdir()
        move = f"echo 0 >{cgroup.path}/{name}/cgroup.procs"
        return worker_with_helper(name, f"{move}; ({UNTAGGED} &) >/dev/null 2>&1;")

    tree = supd(moved("a"), moved("b"), under=cgroup.enter)
    tree.kill("a")
    tree.expect("stop helper-of-a", "start helper-of-a")


def test_a_helper_that_ignores_term_is_killed_when_shutdown_runs_out(contained):
    tree = contained(worker_with_helper("a", options="--stubborn", shutdown="200ms"))
    (helper,) = helpers(tree, "a", "--stubborn")
    tree.ctl("stop", "a")
    assert not alive(helper)


def test_a_helper_that_keeps_forking_is_caught(contained):
    forker = "trap '' TERM; echo >&3; while :; do (setsid sleep 7005 &); sleep 0.01; done"
    tree = contained(worker("a", f"({forker}) & exec sleep inf", ready={"fd": 3}, shutdown="200ms"))
    tree.ctl("stop", "a")
    assert descendants(tree.own_pid) == [tree.daemon_pid]


@pytest.mark.root
def test_a_helper_of_another_user_is_found_without_the_right_to_read_its_environment(supd):
    like_docker = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-sys_resource"]
    tree = supd(daemon(cgroup="off"), worker_with_helper("a", user=f"{NOBODY}:{NOBODY}"), under=like_docker)
    tree.kill("a")
    tree.expect("stop helper-of-a", "start helper-of-a")


@pytest.mark.root
def test_without_a_writable_cgroup_auto_does_without_and_required_refuses(supd, folder):
    folder.chmod(0o777)
    refused = supd(daemon(cgroup="required"), actor("a"), under=as_user(12345), wait=False)
    assert refused.wait_exit() != 0 and "cgroup" in refused.stderr() and refused.notes() == []
    tree = supd(worker_with_helper("a"), under=as_user(12345))
    tree.kill("a")
    tree.expect("stop helper-of-a", "start helper-of-a")


def test_a_delegated_cgroup_is_divided_among_the_workers_and_left_tidy(cgroup, supd):
    tree = supd(actor("a"), actor("b"), under=cgroup.enter)
    groups = {read_proc(pid, "cgroup").rpartition("0::")[2] for pid in tree.pids().values()}
    assert len(groups) == 2 and all(f"/{cgroup.path.name}/" in group for group in groups)
    assert tree.terminate() == 0
    assert not [path for path in cgroup.path.iterdir() if path.is_dir()]


def test_a_cgroup_that_was_not_delegated_is_not_divided(cgroup, supd):
    os.removexattr(cgroup.path, "trusted.delegate")
    tree = supd(actor("a"), under=cgroup.enter)
    assert read_proc(tree.pid("a"), "cgroup") == read_proc(tree.own_pid, "cgroup")


def test_an_orphan_that_belongs_to_nobody_is_not_waited_for_but_is_reaped(supd):
    inherited = ["sh", "-c", 'setsid actor --name stranger --stubborn & exec "$@"', "sh"]
    tree = supd(daemon(cgroup="off"), actor("a", shutdown="infinity"), under=inherited)
    eventually(lambda: "start stranger" in tree.notes())
    (stranger,) = tree.find("actor", "--name", "stranger", "--stubborn")
    tree.ctl("restart", "a")
    assert alive(stranger) and "stop stranger" not in tree.notes()
    send(stranger, signal.SIGKILL)
    eventually(lambda: not os.path.exists(f"/proc/{stranger}"))


def test_a_program_that_daemonizes_is_recognised_and_never_runs_twice(contained):
    launcher = "(setsid actor --name copy 3>&1 &) | read -r up"
    tree = contained(worker("forker", launcher), wait=False)
    tree.wait_log("(?i)forker.*daemoni[sz]ed")
    tree.wait_log("foreground")
    eventually(lambda: len(tree.notes()) >= 6)
    assert tree.notes()[:6] == ["start copy", "stop copy"] * 3
