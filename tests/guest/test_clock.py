"""Schedules, while the kernel's wall clock is really stepped."""

import time

import pytest
from harness import worker
from settings import patiently


@pytest.fixture
def set_clock(guest):
    yield lambda time_of_day: guest.run(f"date --utc --set '2040-03-01 {time_of_day}'")
    guest.run(f"date --set @{time.time()}")


def job(name, **schedule):
    return worker(name, f"echo {name} >>/run/runs", schedule=schedule)


def test_schedules_follow_a_step_forward_and_a_step_back(set_clock, unit):
    set_clock("11:01")
    tree = unit(job("noon", cron="0 12 * * *"), job("hourly", cron="0 * * * *"), job("timer", every="1h"))

    def runs():
        return sorted(tree.run("cat /run/runs", status=None).stdout.split())

    # Reading a file does not wake supd, so it has to notice each step by itself.
    set_clock("14:30")
    patiently(lambda: runs() == ["hourly", "noon"], runs)

    set_clock("10:30")
    tree.wait_log("the clock has jumped back")
    assert tree.node("hourly")["next_run"].startswith("2040-03-01T11:00:00")
    assert tree.node("noon")["next_run"].startswith("2040-03-02T12:00:00")
    set_clock("10:59:58")
    patiently(lambda: runs() == ["hourly", "hourly", "noon"], runs)
