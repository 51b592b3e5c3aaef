"""A supervisor with `file`: a child supd that runs a tree of its own."""

import json
import signal
import socket

import pytest
from harness import (
    NOBODY,
    PATIENCE,
    actor,
    descendants,
    alive,
    environment,
    eventually,
    flatten,
    proc_status,
    run,
    send,
    supervisor,
    suspend,
    worker,
)

INNER = actor("x", "--name x"), actor("y", "--name y --hold hold")


@pytest.fixture
def nested(supd, folder):
    """Starts a tree of a, the supervisor process sub, and z."""

    def start(*inner, keys={}, **options):
        (folder / "sub.toml").write_text("\n".join(inner or INNER))
        outer = supervisor("root", "a", "sub", "z"), supervisor("sub", file="sub.toml", **keys)
        return supd(*outer, actor("a"), actor("z"), **options)

    return start


def test_it_is_ready_when_its_tree_is_and_stops_in_order(nested, folder):
    (folder / "hold").touch()
    tree = nested(wait=False)
    tree.expect("start a", "start x", "start y")
    assert tree.state("sub") == "starting"
    (folder / "hold").unlink()
    tree.expect("ready y", "start z")
    assert tree.terminate() == 0
    tree.expect("stop z", "stop y", "stop x", "stop a")


def test_status_shows_through_it_and_commands_reach_its_children(nested):
    tree = nested()
    nodes = list(flatten(json.loads(tree.ctl("status", "--json").stdout)))
    assert [node["name"].removeprefix("sub/") for node in nodes] == ["root", "a", "sub", "x", "y", "z"]
    assert tree.pid("sub/x") in descendants(tree.pid("sub"))
    for name in ("sub", "sub/x"):
        assert f"sub/x running {tree.pid('sub/x')} " in " ".join(tree.ctl("status", name).stdout.split())
    tree.ctl("restart", "sub/x")
    assert tree.take_notes() == ["stop x", "start x"]
    tree.ctl("stop", "sub/a", status=1)


def test_it_escalates_like_any_supervisor(nested):
    tree = nested(supervisor("root", intensity=0), *INNER)
    tree.crash("sub/x")
    tree.expect("stop y", "start x", "start y", "ready y")
    assert tree.wait_state("sub")["restarts"] == 1


def test_when_it_is_killed_its_workers_go_too_and_other_branches_notice_nothing(nested):
    tree = nested(worker("x", "setsid sleep 7006 & exec actor --name x", ready={"fd": 3}))
    family = [tree.pid("sub/x"), *eventually(lambda: tree.find("sleep", "7006"))]
    others = tree.pid("a"), tree.pid("z")
    tree.wait_replaced("sub", tree.kill("sub"))
    assert not any(map(alive, family)) and tree.state("sub/x") == "running"
    assert (tree.pid("a"), tree.pid("z")) == others


@pytest.mark.slow
def test_when_it_is_killed_it_comes_back_though_a_worker_ignores_term(nested):
    tree = nested(worker("x", "trap '' TERM; echo >&3; exec sleep 7009", ready={"fd": 3}, shutdown="100ms"))
    deaf = tree.pid("sub/x")
    tree.wait_replaced("sub", tree.kill("sub"))
    assert not alive(deaf) and tree.terminate() == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_while_it_stops_it_asks_its_parent_for_time(supd, folder, number):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as parent:
        parent.bind("parent")
        parent.settimeout(PATIENCE)
        deaf = worker("x", "trap '' TERM; echo >&3; exec sleep 7010", ready={"fd": 3}, shutdown="1m")
        tree = supd(deaf, env={"NOTIFY_SOCKET": str(folder / "parent"), "SUPD_BRANCH": "sub/"})
        tree.send(number)
        for _ in range(2):
            while b"EXTEND_TIMEOUT_USEC=10000000" not in parent.recv(4096).splitlines():
                pass


def test_its_workers_output_arrives_once_under_their_full_names(nested):
    tree = nested(worker("x", "echo hello", ready="exit"))
    assert tree.terminate() == 0
    (line,) = tree.stdout().splitlines()
    assert "sub/x" in line and line.endswith(" hello")


@pytest.mark.root
def test_with_user_its_tree_runs_as_that_user_from_a_clean_environment(nested):
    tree = nested(
        keys={"user": f"{NOBODY}:{NOBODY}", "env": {"PATH": "${env:PATH}", "GIVEN": "1"}}, env={"SECRET": "1"}
    )
    pid = tree.pid("sub/x")
    assert set(proc_status(pid)["Uid"]) == {str(NOBODY)}
    assert "GIVEN" in environment(pid) and "SECRET" not in environment(pid)


@pytest.mark.parametrize("named", ["supd.toml", "other.toml"], ids=["itself", "through another"])
def test_a_file_that_names_itself_is_refused(supd, folder, named):
    (folder / "other.toml").write_text(supervisor("back", file="supd.toml"))
    tree = supd(actor("a"), supervisor("sub", file=named), wait=False)
    assert tree.wait_exit() == 2 and tree.notes() == []
    assert "supd.toml" in run("supd", "--check", status=2).stderr


@pytest.mark.parametrize("order", [("sub", "sub/deep"), ("sub/deep", "sub")])
def test_when_two_nested_ones_are_killed_together_no_worker_runs_twice(nested, folder, order):
    (folder / "linger").touch()
    (folder / "deep.toml").write_text(actor("x", "--name x --linger linger", shutdown="1m"))
    tree = nested(supervisor("deep", file="deep.toml"))
    pids, x = [tree.pid(name) for name in order], tree.pid("sub/deep/x")
    outer_daemon = int(proc_status(tree.pid("sub/deep"))["PPid"][0])
    daemons = tree.daemon_pid, outer_daemon  # neither may act on the first exit before the second
    for pid in daemons:
        suspend(pid)
    for pid in pids:
        send(pid, signal.SIGKILL)
    eventually(lambda: not any(map(alive, pids)))
    for pid in reversed(daemons):
        send(pid, signal.SIGCONT)
    tree.expect("stop x")
    eventually(lambda: not alive(outer_daemon))
    assert alive(x) and tree.state("sub") == "stopping"
    (folder / "linger").unlink()
    tree.expect("gone x", "start x")
