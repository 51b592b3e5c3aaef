"""schedule, max_runtime, recycle and keep_trying. The unit tests have their rules, in virtual time."""

import os
import re
import time
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from harness import actor, eventually, proc_status, run, stays, supervisor, worker

TFD_TIMER_ABSTIME_AND_CANCEL_ON_SET = 3


def unix_time(text):
    return datetime.fromisoformat(text).timestamp()


def run_times(tree, name):
    return [tree.node(name).get(field) for field in ("next_run", "last_run", "last_success")]


def test_a_scheduled_worker_runs_again_and_again_and_its_failure_stays_its_own(supd):
    tree = supd(
        supervisor("root", strategy="one_for_all", intensity=0),
        actor("app"),
        worker("job", "echo ran; exit 3", schedule={"every": "100ms"}),
    )
    pid = tree.pid("app")
    eventually(lambda: tree.stdout().count("ran") >= 3)
    assert "the run of job has failed" in tree.wait_event("left_down", "job")["message"]
    tree.ctl("health")
    assert tree.pid("app") == pid


def test_a_time_that_comes_during_a_run_is_skipped(supd):
    tree = supd(actor("job", schedule={"every": "100ms"}))
    tree.wait_event("skipped", "job")
    tree.wait_state("job")
    tree.ctl("stop", "job")
    assert tree.notes().count("start job") == 1
    assert "next_run" not in tree.node("job")


def test_status_why_and_metrics_show_the_runs_also_after_a_reload_an_upgrade_and_a_recovery(supd):
    job = actor("job", schedule={"every": "10h", "jitter": "1h"})
    tree = supd(job)
    assert run_times(tree, "job")[1:] == [None, None]
    began = time.time()
    tree.ctl("start", "job")
    tree.finish("job")
    tree.wait_state("job", "done")
    tree.ctl("start", "job")
    tree.crash("job")
    tree.wait_state("job", "failed")
    times = next_run, last_run, last_success = run_times(tree, "job")
    assert began - 0.01 <= unix_time(last_success) <= unix_time(last_run) <= time.time()

    tree.ctl("health")
    assert "job has failed" in tree.ctl("health", "job", status=1).stdout
    assert re.search(r"next run in \d+h.*; last run .* ago; last success .* ago", tree.ctl("status").stdout)
    why = tree.ctl("why", "job").stdout
    assert all(each in why for each in times) and "stays down until `supctl" not in why
    metrics = tree.ctl("metrics").stdout
    run("promtool", "check", "metrics", input=metrics)
    for name, text in ("next_run", next_run), ("last_run", last_run), ("last_success", last_success):
        value = re.search(rf'^supd_child_{name}_timestamp_seconds{{name="job".*}} (.*)', metrics, re.M)[1]
        assert float(value) == pytest.approx(unix_time(text), abs=0.001, rel=0)

    tree.write(job, actor("other"))
    for change in lambda: tree.ctl("reload"), tree.crash_daemon, lambda: tree.ctl("upgrade"):
        change()
        tree.wait_state("root")
        now = run_times(tree, "job")
        assert now[1:] == times[1:] and unix_time(now[0]) == pytest.approx(unix_time(next_run), abs=1, rel=0)


def test_a_run_that_falls_due_while_the_daemon_is_down_is_made_after_the_recovery(supd):
    tree = supd(actor("job", schedule={"every": "1s"}, max_runtime="1s"))
    due = unix_time(tree.node("job")["next_run"])
    with tree.daemon_down():
        eventually(lambda: time.time() > due)
    tree.wait_log("job ran past its max_runtime")


@pytest.mark.parametrize(
    "key, variable, zone",
    [
        ("America/St_Johns", "Asia/Tokyo", "America/St_Johns"),
        (None, "Asia/Kathmandu", "Asia/Kathmandu"),
        (None, "JST-9", "Asia/Tokyo"),
    ],
)
def test_the_next_run_is_in_the_zone_of_the_key_or_else_of_supd(supd, key, variable, zone):
    later = datetime.now(ZoneInfo(zone)) + timedelta(days=180)
    expected = later.replace(hour=12, minute=34, second=0, microsecond=0)
    schedule = {"cron": f"34 12 {later.day} {later.month} *", **({"timezone": key} if key else {})}
    tree = supd(
        worker("job", "true", schedule=schedule), worker("w", "echo is $TZ; sleep 600"), env={"TZ": variable}
    )
    assert unix_time(tree.node("job")["next_run"]) == expected.timestamp()
    tree.wait_output(f"is {variable}")


def test_a_zone_that_is_not_installed_is_an_error_with_the_cure(folder):
    def check(schedule, zone, status):
        (folder / "supd.toml").write_text(worker("job", "true", schedule=schedule))
        result = run("supd", "--check", env={**os.environ, "TZDIR": str(folder), "TZ": zone}, status=status)
        return result.stdout + result.stderr

    assert "install the package tzdata" in check({"cron": "@daily", "timezone": "Europe/Paris"}, "UTC", 2)
    assert "which TZ names" in check("@daily", "Europe/Paris", 2)
    check({"cron": "@daily", "timezone": "UTC"}, "Europe/Paris", 0)


def test_supd_sleeps_while_it_waits_and_has_the_kernel_report_a_step_of_the_clock(supd):
    tree = supd(actor("app"))
    pid = tree.daemon_pid

    def fd_info():
        return run("cat", *Path(f"/proc/{pid}/fdinfo").iterdir(), status=None).stdout

    def timer_flags():
        return [int(flags, 8) for flags in re.findall(r"settime flags: (\d+)", fd_info())]

    def wake_ups():
        return int(proc_status(pid)["voluntary_ctxt_switches"][0])

    eventually(lambda: "inotify wd:" in fd_info())  # it wakes to watch its socket, a moment after its start
    assert timer_flags() == []
    tree.ctl("add", "root", "job", "--set", "schedule = '0 0 29 feb *'", "--", "true")
    assert tree.state("job") == "stopped" and tree.node("job")["next_run"]
    eventually(lambda: timer_flags() == [TFD_TIMER_ABSTIME_AND_CANCEL_ON_SET])
    eventually(lambda: proc_status(pid)["State"][0] == "S")
    before = wake_ups()
    stays(lambda: wake_ups() <= before + 1, seconds=1.2)


def test_a_worker_is_restarted_when_it_reaches_its_max_runtime(supd):
    tree = supd(actor("w", max_runtime="1s", restart="transient"))
    assert tree.wait_event("ended", "w")["reason"] == "ran past its max_runtime (1s)"
    tree.wait_event("restarting", "w")


def test_a_worker_with_recycle_uses_no_restart(supd):
    tree = supd(
        supervisor("root", strategy="one_for_all", intensity=0), actor("app"), actor("w", recycle=True)
    )
    for _ in range(4):
        tree.wait_replaced("w", tree.finish("w"))
        tree.expect("start w")
    why = tree.ctl("why", "w").stdout
    assert "a normal exit is routine" in why and "last crash" not in why


def test_keep_trying_brings_a_worker_up_once_its_fault_is_mended(supd, folder):
    tree = supd(supervisor("root", intensity=0), actor("w", "--fail broken", keep_trying=True))
    (folder / "broken").touch()
    assert "supd keeps trying" in tree.ctl("restart", "w", status=1).stderr
    tree.wait_event("crash_loop", "w")
    tree.ctl("upgrade")
    (folder / "broken").unlink()
    tree.wait_state("w")
