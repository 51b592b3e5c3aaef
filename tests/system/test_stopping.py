"""How a worker, and a whole tree, is stopped. A `shutdown` of an hour outlasts any test's patience."""

import signal
import time

import pytest
from harness import actor, alive, daemon, eventually, proc_status, send, stays, supervisor, worker


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_signal_stops_the_tree_in_reverse(supd, number):
    tree = supd(supervisor("root", "a", "inner"), supervisor("inner", "b", "c"), *map(actor, "abc"))
    tree.send(number)
    assert tree.wait_exit() == 0
    tree.expect("stop c", "stop b", "stop a")


def test_an_earlier_child_sees_term_only_after_the_later_one_is_gone(supd):
    tree = supd(actor("redis"), actor("client", "--cleanup 200"))
    tree.ctl("shutdown")
    assert tree.take_notes() == ["stop client", "gone client", "stop redis"]
    assert tree.wait_exit() == 0


def test_a_stop_does_not_sit_out_the_grace_time(supd):
    assert supd(actor("a", shutdown="1h")).terminate() == 0


def test_a_worker_that_ignores_term_is_killed_when_its_shutdown_runs_out(supd):
    tree = supd(actor("a", "--stubborn", shutdown="300ms"))
    pid, began = tree.pid("a"), time.monotonic()
    tree.ctl("stop", "a")
    assert time.monotonic() - began >= 0.3 and not alive(pid)
    assert tree.state("a") == "stopped"


def test_brutal_kill_does_not_ask(supd):
    tree = supd(actor("a", shutdown="brutal_kill"))
    pid = tree.pid("a")
    tree.ctl("stop", "a")
    assert not alive(pid) and tree.take_notes() == []


def test_stop_signal_is_sent_in_place_of_term(supd):
    tree = supd(actor("a", stop_signal="sigquit", shutdown="1h"))
    tree.ctl("--no-wait", "stop", "a")
    tree.expect("QUIT a")


def test_stop_command_runs_in_place_of_the_signal_with_the_workers_pid_and_env(supd):
    command = 'echo "$WORD $SUPD_PID" >>"$JOURNAL"; kill -USR1 "$SUPD_PID"'
    tree = supd(actor("a", stop_command=command, env={"WORD": "farewell"}, shutdown="1h"))
    pid = tree.pid("a")
    tree.ctl("stop", "a")
    tree.expect(f"farewell {pid}")


def test_a_stop_command_that_hangs_ends_with_the_workers_shutdown(supd):
    tree = supd(actor("a", stop_command="sleep 7001", shutdown="200ms"))
    pid = tree.pid("a")
    tree.ctl("stop", "a")
    assert not alive(pid)
    eventually(lambda: not tree.find("sleep", "7001"))


def test_a_suspended_worker_gets_to_act_on_term(supd):
    tree = supd(actor("a", shutdown="1h"))
    pid = tree.pid("a")
    tree.ctl("signal", "STOP", "a")
    eventually(lambda: proc_status(pid)["State"][0] == "T")
    tree.ctl("stop", "a")
    tree.expect("stop a")


def test_a_forced_stop_cuts_an_endless_one_short_and_releases_both_clients(supd):
    tree = supd(actor("a", "--stubborn", shutdown="infinity"))
    patient = tree.ctl_later("stop", "a")
    tree.expect("stop a")
    assert tree.state("a") == "stopping" and patient.poll() is None
    tree.ctl("stop", "a", "--force")
    assert patient.wait() == 0 and tree.state("a") == "stopped"


def test_a_shell_that_did_not_exec_takes_its_child_along(supd):
    tree = supd(worker("a", "actor --name child; true", ready={"fd": 3}, shutdown="1h"))
    (first,) = tree.find("actor", "--name", "child")
    tree.ctl("restart", "a")
    (second,) = tree.find("actor", "--name", "child")
    assert first != second
    shell = tree.pid("a")
    tree.ctl("stop", "a")
    assert not alive(shell) and not alive(second)


def test_a_master_lets_its_child_finish_a_job_and_the_child_sees_no_signal(supd):
    master = """trap 'echo draining >>"$JOURNAL"; wait; exit' TERM; actor --name job & wait"""
    tree = supd(worker("master", master, ready={"fd": 3}, shutdown="1h"))
    stop = tree.ctl_later("stop", "master")
    tree.expect("draining")
    (job,) = tree.find("actor", "--name", "job")
    stays(lambda: alive(job) and tree.take_notes() == [])
    send(job, signal.SIGUSR1)
    assert stop.wait() == 0


def test_a_supervisor_whose_shutdown_runs_out_has_its_subtree_killed(supd):
    inner = supervisor("inner", "b", "c", shutdown="200ms")
    workers = actor("a"), actor("b"), actor("c", "--stubborn", shutdown="infinity")
    tree = supd(supervisor("root", "a", "inner"), inner, *workers)
    pids = tree.pids()
    tree.ctl("stop", "inner")
    assert [name for name, pid in pids.items() if alive(pid)] == ["a"]


def test_shutdown_timeout_bounds_the_stop_of_the_whole_tree(supd):
    tree = supd(daemon(shutdown_timeout="200ms"), actor("a"), actor("b", "--stubborn", shutdown="infinity"))
    pids = tree.pids().values()
    assert tree.terminate() == 1
    assert not any(map(alive, pids))


def test_a_second_int_kills_the_tree(supd):
    tree = supd(actor("a", "--stubborn", shutdown="infinity"))
    pid = tree.pid("a")
    tree.send(signal.SIGINT)
    tree.expect("stop a")
    stays(lambda: alive(pid))  # INTs within 250 ms are one
    tree.send(signal.SIGINT)
    assert tree.wait_exit() == 1 and not alive(pid)


def test_a_forced_shutdown_kills_the_tree(supd):
    tree = supd(actor("a", "--stubborn", shutdown="infinity"))
    pid = tree.pid("a")
    tree.ctl("shutdown", "--force")
    assert not alive(pid)
    tree.wait_exit()


def test_workers_do_not_run_on_when_supd_is_killed(supd):
    tree = supd(actor("a"), actor("b"))
    pids = tree.pids().values()
    tree.send(signal.SIGKILL)
    eventually(lambda: not any(map(alive, pids)))
