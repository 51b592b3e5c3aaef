"""No command says that all is well while a child is down."""

import json
import re

from harness import actor, pool, python, supervisor, worker

BREAKABLE = worker("a", "test -e broken && { echo bad config; exit 1; }; exec actor", ready={"fd": 3})


def test_a_failed_restart_says_everywhere_that_the_worker_stays_down(supd, folder):
    tree = supd(supervisor("root", intensity="infinity"), BREAKABLE)
    (folder / "broken").touch()
    assert re.search(r"(?s)stays down.*bad config", tree.ctl("restart", "a", status=1).stderr)
    assert "stays down" in tree.wait_event("left_down", "a")["message"]
    story = tree.ctl("why", "a").stdout
    assert "stays down" in story.splitlines()[0] and "never gives up" not in story
    assert tree.ctl("health", status=1).stdout.startswith("a has failed: it exited with status 1")
    assert "a has failed" in tree.ctl("signal", "HUP", "a", status=1).stderr
    assert "stays down" in tree.ctl("reload").stderr
    assert "bad config" in tree.ctl("start", "root", status=1).stderr
    (folder / "broken").unlink()
    tree.ctl("start", "root")
    assert tree.state("a") == "running"


def test_start_root_reaches_into_a_supervisor_process(supd, folder):
    (folder / "sub.toml").write_text(BREAKABLE)
    tree = supd(supervisor("sub", file="sub.toml"))
    (folder / "broken").touch()
    tree.ctl("restart", "sub/a", status=1)
    assert "in sub: a exited" in tree.ctl("start", "root", status=1).stderr
    (folder / "broken").unlink()
    tree.ctl("start", "root")
    assert tree.state("sub/a") == "running"


def test_a_pool_shows_what_it_lacks_and_start_fills_it_after_an_upgrade_and_a_recovery(supd):
    tree = supd(pool("jobs", "job", 2), actor("job"))
    tree.ctl("stop", "job@1", "job@2")
    assert "0 of 2" in tree.ctl("status").stdout
    tree.ctl("scale", "jobs", 3)
    tree.ctl("stop", "job@2")
    tree.ctl("upgrade")
    tree.crash_daemon()
    assert tree.node("jobs")["instances"] == 3
    tree.ctl("start", "jobs")
    assert sorted(tree.pids()) == ["job@1", "job@2", "job@3"]
    assert " of 3" not in tree.ctl("status").stdout


def test_a_restart_says_what_it_has_undone(supd):
    tree = supd(pool("jobs", "job", 2), actor("job"))
    tree.ctl("scale", "jobs", 3)
    assert re.search("scaled to 3.*2 instances", tree.ctl("restart", "jobs").stderr)
    tree.ctl("add", "root", "extra", "--", "sleep", "1000")
    (notice,) = json.loads(tree.ctl("restart", "root", "--json").stdout)["notices"]
    assert "loses extra" in notice
    assert tree.ctl("restart", "root").stderr == ""


def test_a_failed_job_fails_only_a_health_that_names_it_or_its_pool(supd):
    tree = supd(pool("jobs", "job", 2), actor("job", restart="temporary"))
    tree.crash("job@1")
    tree.wait_state("job@1", "failed")
    tree.ctl("health")
    tree.ctl("health", "root")
    tree.ctl("health", "jobs", status=1)
    tree.ctl("health", "job@1", status=1)


def test_a_wait_for_done_fails_when_the_job_does(supd):
    tree = supd(actor("job", restart="temporary"))
    waiting = tree.ctl_later("wait", "job", "--state", "done")
    tree.crash("job")
    assert waiting.wait() == 1
    assert "exited with status 3" in tree.ctl("wait", "job", "--state", "done", status=1).stderr


def test_after_stopping_1_every_command_sees_one_state(supd):
    source = """
        import os, socket, time
        notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        notify.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0", 1))
        notify.send(b"READY=1")
        notify.send(b"STOPPING=1")
        time.sleep(1000)
    """
    tree = supd(python("a", source, ready="notify", shutdown="1m"))
    tree.ctl("wait", "a", "--state", "stopping")
    tree.ctl("wait", "a", "--timeout", "100ms", status=4)
    assert tree.state("a") == tree.call("why", name="a")["state"] == "stopping"
    assert tree.ctl("health", status=1).stdout == "a is stopping\n"
