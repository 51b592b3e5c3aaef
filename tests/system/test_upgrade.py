"""`supctl upgrade`, and a new supd after one that was killed."""

import os
import shutil
import signal

import pytest
from harness import (
    NOBODY,
    PID_1,
    actor,
    alive,
    daemon,
    eventually,
    flatten,
    free_port,
    pool,
    supervisor,
    worker,
)


def install(source):
    shutil.copy(source, "supd.new")
    os.rename("supd.new", "supd")


@pytest.fixture
def installed(supd, folder):
    """Starts a supd whose binary the test may replace."""
    install(shutil.which("supd"))
    return lambda *parts, **options: supd(*parts, program=folder / "supd", **options)


def lasting_facts(tree):
    return [{key: node[key] for key in node.keys() - {"uptime", "children"}} for node in flatten(tree.node())]


@pytest.mark.parametrize(
    "under", [[], pytest.param(PID_1, marks=pytest.mark.namespaces)], ids=["pid n", "pid 1"]
)
def test_supd_becomes_the_new_binary_and_the_tree_carries_over(installed, under):
    root = supervisor("root", "a", "held", "jobs", period="1h")
    tree = installed(root, pool("jobs", "job", 1), actor("a"), actor("held"), actor("job"), under=under)
    tree.crash("a")
    tree.expect("start a")
    tree.wait_state("a")
    tree.ctl("stop", "held")
    tree.ctl("spawn", "jobs", "--name", "x")
    tree.ctl("add", "root", "extra", "--ready", "fd:3", "--links", "a", "--", "actor")
    tree.take_notes()
    before = lasting_facts(tree)
    for _ in range(2):
        install(shutil.which("supd"))
        tree.ctl("upgrade")
        assert os.path.samefile(f"/proc/{tree.own_pid}/exe", "supd")
        assert lasting_facts(tree) == before and tree.take_notes() == []
    tree.crash("a")
    tree.expect_in_any_order("start a", "stop extra", "start extra")
    assert tree.terminate() == 0


def test_no_line_of_output_is_lost_in_an_upgrade(installed, folder):
    counter = (
        'n=0; until test -e enough; do printf "line "; echo $((n += 1)); sleep 0.002; done; echo $n >total'
    )
    tree = installed(daemon(log_format="raw"), worker("counter", counter, restart="transient"))
    for _ in range(3):
        tree.ctl("upgrade")
    (folder / "enough").touch()
    tree.wait_state("counter", "done")
    assert tree.terminate() == 0
    total = int((folder / "total").read_text())
    assert tree.stdout().splitlines() == [f"line {n}" for n in range(1, total + 1)]


def test_sockets_state_messages_and_health_checks_carry_over(installed, folder):
    web = worker("web", "server", listen=[f"tcp:127.0.0.1:{free_port()}"])
    health = {"command": "test ! -e sick", "interval": "20ms", "timeout": "1m", "failures": 1}
    keeper = worker(
        "keeper",
        'echo >>"$SUPD_STATE_DIR/runs"; wc -l <"$SUPD_STATE_DIR/runs"',
        ready="exit",
        scratch_state=True,
    )
    tree = installed(web, keeper, actor("watcher", monitors=["web"], health=health, restart="temporary"))
    held = os.readlink(f"/proc/{tree.pid('web')}/fd/3")
    tree.ctl("upgrade")
    pid = tree.wait_replaced("web", tree.kill("web"))["pid"]
    assert os.readlink(f"/proc/{pid}/fd/3") == held
    assert '"DOWN"' in tree.take_notes(1)[0]
    tree.ctl("start", "keeper")
    tree.wait_output(" 2$")
    (folder / "sick").touch()
    tree.wait_state("watcher", "failed")


def test_a_binary_that_cannot_take_over_is_refused_and_the_old_one_runs_on(installed):
    tree = installed(actor("a"))
    pid = tree.pid("a")
    for impostor in ("/bin/false", "/bin/true", "journal"):
        install(impostor)
        assert tree.ctl("upgrade", status=1).stderr
        assert tree.pid("a") == pid
    tree.wait_replaced("a", tree.crash("a"))


@pytest.mark.root
def test_after_supd_is_killed_the_next_one_runs_one_copy_of_each_worker(supd):
    stubborn = actor("a", "--stubborn", user=f"{NOBODY}:{NOBODY}", shutdown="100ms")
    escaper = worker("b", "(setsid actor --name helper &); exec sleep inf", ready={"fd": 3})
    first = supd(stubborn, escaper)
    old = [*first.pids().values(), *first.find("actor", "--name", "helper")]
    first.send(signal.SIGKILL)
    first.wait_exit()
    second = supd(wait=False)
    eventually(lambda: second.notes().count("start a") == 2)
    assert len(old) == 3 and not any(map(alive, old))
