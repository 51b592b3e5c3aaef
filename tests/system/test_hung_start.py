"""A file system that hangs holds up only the worker or the command that needs it, and its timeouts run."""

import signal

import pytest
from harness import PATIENCE, HungMount, actor, alive, descendants, eventually, supervisor, worker

pytestmark = pytest.mark.namespaces

HUNG_KEYS = {
    "program": {"command": ["nas/app"]},
    "directory": {"directory": "nas/work"},
    "env_file": {"env_file": "nas/env"},
    "probe": {"ready": {"command": ["nas/check"]}},
    "log_file": {"output": {"file": "nas/a.log"}},
}
EACH_HUNG_KEY = pytest.mark.parametrize("key", HUNG_KEYS)


@pytest.fixture
def mount(supd, folder):
    """It is torn down before `supd`, which frees whatever still waits on it."""
    with HungMount(folder / "nas") as hung_mount:
        yield hung_mount


def tree_with(supd, mount, key, **keys):
    """The file is read while the mount answers, since a parse looks at some of the paths in it."""
    hung = worker("a", **{"command": ["sleep", "7321"], "autostart": False, **HUNG_KEYS[key], **keys})
    mount.answer()
    tree = supd(
        supervisor("root", intensity="infinity", backoff=False), actor("other"), hung, under=mount.enter
    )
    mount.hang()
    return tree


def check_the_rest_is_supervised(tree):
    tree.wait_replaced("other", tree.crash("other"))


def check_nothing_is_left(tree):
    expected = {tree.daemon_pid, tree.pid("other")}
    eventually(lambda: set(descendants(tree.own_pid)) == expected)


@EACH_HUNG_KEY
def test_only_that_worker_waits_and_it_can_be_stopped(supd, mount, key):
    tree = tree_with(supd, mount, key, start_timeout="1h", shutdown="1h")
    for ending in (["stop", "a"], ["shutdown"]):
        starting = tree.ctl_later("start", "a")
        tree.wait_state("a", "starting")
        check_the_rest_is_supervised(tree)
        assert tree.state("a") == "starting"
        tree.ctl(*ending)
        assert starting.wait(PATIENCE) == 1
    assert tree.wait_exit() == 0


@EACH_HUNG_KEY
def test_its_start_timeout_runs_and_the_cause_is_named(supd, mount, key):
    tree = tree_with(supd, mount, key, start_timeout="200ms", shutdown="1h")
    message = tree.ctl("start", "a", status=1).stderr
    assert "start_timeout" in message and (key == "probe" or "nas/" in message)
    check_nothing_is_left(tree)


@EACH_HUNG_KEY
@pytest.mark.parametrize("interruption", ["crash", "upgrade"])
def test_it_is_still_starting_after_a_crash_or_an_upgrade(supd, mount, key, interruption):
    tree = tree_with(supd, mount, key, start_timeout="1h", shutdown="1h")
    tree.ctl("start", "a", "--no-wait")
    check_the_rest_is_supervised(tree)
    tree.crash_daemon() if interruption == "crash" else tree.ctl("upgrade")
    check_the_rest_is_supervised(tree)
    assert tree.state("a") == "starting"
    tree.ctl("stop", "a")
    check_nothing_is_left(tree)


def test_a_program_that_proves_missing_after_a_crash_fails_its_start(supd, mount):
    tree = tree_with(supd, mount, "program")
    tree.ctl("start", "a", "--no-wait")
    check_the_rest_is_supervised(tree)
    tree.crash_daemon()
    mount.answer()
    node = tree.wait_until("a", lambda node: node["state"] != "starting", "done with its start")
    assert "cannot run its program" in node["reason"] and node["restarts"] == 0


def test_a_program_that_proves_missing_before_the_recovery_fails_its_start(supd, mount):
    tree = tree_with(supd, mount, "program")
    others = set(descendants(tree.own_pid))
    tree.ctl("start", "a", "--no-wait")
    check_the_rest_is_supervised(tree)
    (waiting,) = set(descendants(tree.own_pid)) - others - {tree.pid("other")}
    with tree.daemon_down():
        mount.answer()
        eventually(lambda: not alive(waiting))
    node = tree.wait_until("a", lambda node: node["state"] != "starting", "done with its start")
    assert "cannot run its program" in node["reason"] and node["restarts"] == 0


def test_a_health_check_runs_into_its_timeout(supd, mount):
    check = {"command": ["nas/check"], "interval": "10ms", "timeout": "100ms", "failures": 2}
    tree = supd(actor("other"), actor("a", health=check, restart="temporary"), under=mount.enter)
    assert "health" in tree.wait_until("a", lambda node: not node["pid"], "down")["reason"]
    check_nothing_is_left(tree)


def test_a_stop_command_ends_with_the_shutdown_timeout(supd, mount):
    tree = supd(actor("other"), actor("a", stop_command=["nas/stop"], shutdown="200ms"), under=mount.enter)
    tree.ctl("stop", "a", status=None)
    assert tree.state("a") == "stopped"
    check_nothing_is_left(tree)


def test_a_log_file_holds_up_no_recovery(supd, mount):
    mount.answer()
    tree = supd(actor("other"), actor("a", output={"file": "nas/a.log"}), under=mount.enter)
    mount.hang()
    for _ in range(2):
        tree.crash_daemon()
        check_the_rest_is_supervised(tree)


def test_a_log_file_that_can_be_closed_holds_up_no_upgrade(supd, mount):
    mount.flushes = False
    mount.answer()
    tree = supd(actor("other"), actor("a", output={"file": "nas/a.log"}), under=mount.enter)
    mount.hang()
    upgrade = tree.ctl_later("upgrade")
    check_the_rest_is_supervised(tree)
    mount.answer()
    assert upgrade.wait(PATIENCE) == 0


def link_tree_file_to_the_mount(tree):
    tree.file.unlink()
    tree.file.symlink_to("nas/supd.toml")


def test_a_reload_waits_alone_and_goes_on_after_a_crash(supd, mount):
    tree = supd(actor("other"), under=mount.enter)
    link_tree_file_to_the_mount(tree)
    reload = tree.ctl_later("reload")
    eventually(lambda: len(descendants(tree.daemon_pid)) == 2, "the process that reads the file")
    check_the_rest_is_supervised(tree)
    tree.ctl("add", "root", "added", "--", "actor")
    assert reload.poll() is None
    tree.file.unlink()
    tree.write(actor("other"), actor("new"))
    tree.crash_daemon()
    assert reload.wait(PATIENCE) == 3
    tree.wait_state("new")


def test_a_shutdown_does_not_wait_for_a_reload(supd, mount):
    tree = supd(actor("other"), under=mount.enter)
    link_tree_file_to_the_mount(tree)
    with tree.client() as client:
        client.send("reload")
        eventually(lambda: len(descendants(tree.daemon_pid)) == 2, "the process that reads the file")
        assert tree.terminate() == 0
        assert "ended before this was done" in client.reply()["error"]["message"]


def test_an_added_worker_waits_alone(supd, mount):
    tree = supd(supervisor("root", intensity="infinity"), actor("other"), under=mount.enter)
    adding = tree.ctl_later("add", "root", "hung", "--", "nas/app")
    tree.wait_state("hung", "starting")
    check_the_rest_is_supervised(tree)
    assert adding.poll() is None
    assert tree.terminate() == 0 and adding.wait(PATIENCE) == 1


def test_term_ends_a_supd_whose_tree_file_hangs_at_the_start(supd, mount, folder):
    tree = supd(file="nas/supd.toml", under=mount.enter, wait=False)
    eventually(lambda: len(descendants(tree.own_pid)) == 2, "the process that reads the file")
    tree.send(signal.SIGTERM)
    assert tree.wait_exit() == 0 and "gave up waiting to read the tree file" in tree.stderr()


def test_with_parallel_start_a_hung_log_file_only_delays_the_next_worker(supd, mount):
    first = worker("a", ["sleep", "7321"], start_at_boot=False, **HUNG_KEYS["log_file"])
    group = supervisor("group", "a", "b", parallel="start")
    mount.answer()
    tree = supd(group, first, actor("b", start_at_boot=False), under=mount.enter)
    mount.hang()
    tree.ctl("start", "--no-wait", "group")
    tree.wait_state("b")
    assert tree.state("a") == "starting"
