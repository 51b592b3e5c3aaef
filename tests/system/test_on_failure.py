"""`on_failure`: which events bring an alert, what it holds, and that none is lost."""

import json
import signal

import pytest
from harness import actor, alive, daemon, eventually, pool, run, send, stays, supervisor, worker
from test_recovery_at_any_moment import at_each_moment

COLLECT = daemon(on_failure="cat >>alerts")
# Each run waits for the file `go`.
HELD = daemon(on_failure="echo >>runs; until [ -e go ]; do sleep 0.02; done; cat >>alerts")


def lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def alerts(folder, count):
    eventually(lambda: len(lines(folder / "alerts")) >= count, lambda: lines(folder / "alerts"))
    return [json.loads(line) for line in lines(folder / "alerts")]


def kinds(folder, count):
    return [(alert["event"], alert["name"]) for alert in alerts(folder, count)]


def temporary(*names):
    return [actor(name, restart="temporary") for name in names]


def test_a_crash_that_a_restart_mends_brings_no_alert(supd, folder):
    tree = supd(COLLECT, actor("a"))
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("stop", "a")
    assert tree.terminate() == 0 and not (folder / "alerts").exists()


def test_an_alert_is_the_event_with_the_lines_of_why_and_no_secret(supd, folder):
    (folder / "app.env").write_text("TOKEN=hunter2\n")
    script = """until [ -e fail ]; do sleep 0.02; done; printf '"disk" $(full) \\033[2J\\n'; exit 3"""
    command = daemon(on_failure="env >seen; supctl ping >>seen; echo sent; cat >>alerts")
    tree = supd(command, worker("a", script, restart="temporary", env_file="app.env"), actor("b"))
    (folder / "fail").touch()
    (alert,) = alerts(folder, 1)
    text = alert.pop("text")
    assert alert == tree.wait_event("left_down", "a")
    assert text == tree.ctl("why", "a").stdout.splitlines() and '"disk" $(full)' in text[-1]
    seen = (folder / "seen").read_text()
    assert "hunter2" not in seen + str(text) and str(tree.own_pid) in seen
    tree.wait_output("Z on_failure sent$")


def test_a_failed_boot_is_reported_before_supd_exits(supd, folder):
    slow = daemon(on_failure="sleep 0.2; cat >>alerts")
    failing = worker("a", "echo no database; exit 1", ready="notify")
    tree = supd(slow, supervisor("root", "top"), supervisor("top", "a"), failing, wait=False)
    assert tree.wait_exit() == 1
    assert kinds(folder, 0) == [("unwinding", "top"), ("unwinding", "root")]
    assert all("  no database" in alert["text"] for alert in alerts(folder, 0))


def test_a_crash_loop_and_giving_up_are_reported_in_order(supd, folder):
    root = supervisor("root", intensity=8, backoff=False)
    assert supd(COLLECT, root, worker("a", "echo oops; exit 1"), wait=False).wait_exit() == 1
    assert kinds(folder, 0) == [("crash_loop", "a"), ("giving_up", "root")]
    assert "  oops" in alerts(folder, 0)[-1]["text"]


def test_each_failed_scheduled_run_is_reported(supd, folder):
    supd(COLLECT, worker("backup", "echo no space; exit 2", schedule={"every": "1s"}))
    assert kinds(folder, 2)[:2] == [("left_down", "backup")] * 2
    assert "  no space" in alerts(folder, 2)[1]["text"]


def test_one_runs_at_a_time_and_a_full_queue_drops_the_oldest(supd, folder):
    jobs = pool("jobs", "job"), worker("job", "false", restart="temporary")
    tree = supd(HELD, *jobs)
    for number in range(104):
        name = tree.call("spawn", pool="jobs", id=f"n{number}")["name"]
        tree.wait_state(name, "failed")
        eventually(lambda: lines(folder / "runs"))
    assert len(lines(folder / "runs")) == 1
    (folder / "go").touch()
    sent = alerts(folder, 101)
    assert [alert["name"].rpartition("n")[2] for alert in sent] == list(map(str, [0, *range(4, 104)]))
    assert [alert["missed"] for alert in sent if "missed" in alert] == [3]
    assert tree.stderr().count("the oldest are dropped") == 1


@pytest.mark.parametrize("how", ["upgrade", "crash"])
def test_the_queue_and_the_running_command_outlast_the_daemon(supd, folder, how):
    tree = supd(HELD, *temporary("a", "b", "c"))
    for name in "abc":
        tree.crash(name)
        tree.wait_state(name, "failed")
    eventually(lambda: lines(folder / "runs"))
    tree.ctl("upgrade") if how == "upgrade" else tree.crash_daemon()
    stays(lambda: len(lines(folder / "runs")) == 1)
    (folder / "go").touch()
    assert tree.terminate() == 0
    own = [("supd_crashed", "supd")] if how == "crash" else []
    assert kinds(folder, 0) == [("left_down", name) for name in "abc"] + own


def test_each_crash_of_the_daemon_and_the_death_of_the_keeper_are_reported(supd, folder):
    tree = supd(COLLECT, actor("a"))
    for count in (1, 2):
        pid = tree.crash_daemon()
        assert f"(pid {pid}) was killed by signal KILL" in alerts(folder, count)[-1]["text"][0]
    last = tree.daemon_pid
    tree.send(signal.SIGKILL)
    eventually(lambda: not alive(last))
    assert kinds(folder, 0) == [("supd_crashed", "supd")] * 3
    assert "the keeper was killed" in alerts(folder, 0)[-1]["message"]


@pytest.mark.root
@pytest.mark.unsanitized
def test_no_crash_of_the_daemon_loses_or_repeats_an_alert_or_an_event_in_the_history_file(supd, folder):
    def start():
        for name in "alerts", "history":
            (folder / name).unlink(missing_ok=True)
        return supd(COLLECT + 'history_file = "history"', supervisor("root", intensity=0), actor("a"))

    def story(tree):
        send(tree.find("actor")[0], signal.SIGUSR2)
        assert tree.wait_exit() == 1
        assert [kind for kind in kinds(folder, 0) if kind[1] != "supd"] == [("giving_up", "root")]
        assert sum('"giving_up"' in line for line in lines(folder / "history")) == 1

    at_each_moment(start, story)


@pytest.mark.slow
def test_a_command_that_hangs_does_not_keep_supd_from_exiting(supd):
    tree = supd(daemon(on_failure="sleep 1000"), *temporary("a", "b"))
    tree.crash("a"), tree.crash("b")
    tree.wait_state("b", "failed")
    (pid,) = eventually(lambda: tree.find("sleep", "1000"))
    assert tree.terminate() == 0 and "2 alerts may not have been sent" in tree.stderr()
    eventually(lambda: not alive(pid))


def test_a_command_that_fails_is_logged_and_a_reload_changes_it(supd, folder):
    workers = temporary("a", "b", "c")
    tree = supd(daemon(on_failure="./missing"), *workers)
    assert "missing does not exist" in run("supd", "--check", tree.file).stderr
    tree.crash("a")
    tree.wait_log("on_failure failed for the alert about a: .*missing")
    tree.write(daemon(on_failure="exit 7"), *workers)
    assert "on_failure" in tree.ctl("reload").stdout
    tree.crash("b")
    tree.wait_log("on_failure failed for the alert about b: exit status 7")
    tree.write(COLLECT, *workers)
    tree.ctl("reload")
    tree.crash("c")
    assert kinds(folder, 1) == [("left_down", "c")]


@pytest.mark.parametrize(
    "key, value",
    [
        ("on_failure", "alert ${instance:id}"),
        ("on_failure", []),
        ("history_file", "state/"),
        ("read_group", "a:b"),
    ],
)
def test_a_bad_value_is_refused_with_its_place(folder, key, value):
    (folder / "supd.toml").write_text(daemon(**{key: value}) + actor("a"))
    error = run("supd", "--check", status=2).stderr
    assert "supd.toml:2:" in error and key in error
