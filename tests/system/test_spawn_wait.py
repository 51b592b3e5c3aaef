"""supctl spawn --wait, and `follow` in the protocol."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import PATIENCE, alive, eventually, pool, proc_status, stays, supervisor, worker

LONG = "echo up; exec sleep inf"


def shells(**keys):
    """A pool whose instances run their argument as a script."""
    return pool("jobs", "job"), worker("job", ["sh", "-c"], **{"restart": "temporary", **keys})


def wait(tree, script, *options, **keys):
    return tree.ctl("spawn", "jobs", "--wait", *options, "--", script, **keys)


def begin(tree, script=LONG, **keys):
    caller = tree.ctl_later("spawn", "jobs", "--wait", "--", script, **keys)
    assert caller.stdout.readline() == "up\n"
    return caller


def finish(caller):
    """The exit status, and the rest of stdout and stderr."""
    rest = caller.stdout.read(), caller.stderr.read()
    return caller.wait(PATIENCE), *rest


def begin_flood(tree, path):
    """Returns once the job, which prints that file, has had to wait for its caller."""
    caller = tree.ctl_later("spawn", "jobs", "--wait", "--", f"exec cat {path}", text=False)
    pid = tree.wait_state("job@1")["pid"]

    def written():
        return int(Path(f"/proc/{pid}/io").read_text().split()[3])

    def is_stuck():
        before = written()
        for _ in range(20):
            tree.call("ping")
        return before > 0 and written() == before and proc_status(pid)["State"][0] == "S"

    eventually(is_stuck)
    return caller


@pytest.mark.parametrize(
    "script, status, output",
    [
        ("true", 0, ""),
        ("echo a; echo; echo b >&2; exit 7", 7, "a\n\nb\n"),
        ("printf 'no newline'; exit 255", 255, "no newline"),
        ("echo last; kill -KILL $$", 137, "last\n"),
        (
            "echo first; trap '' TERM; (sleep 0.1; echo late) &",
            0,
            "first\nlate\n",
        ),
    ],
)
def test_it_prints_the_output_alone_and_exits_as_the_instance_does(supd, script, status, output):
    tree = supd(*shells(before_start="echo hook", after_exit="echo hook"))
    result = wait(tree, script, status=status)
    assert (result.stdout, result.stderr) == (output, "")


def test_stderr_that_is_captured_apart_goes_to_stderr(supd, folder):
    tree = supd(*shells(output={"file": "out.log"}, stderr={"file": "error.log"}))
    result = wait(tree, "printf o; echo e >&2; echo ut")
    assert (result.stdout, result.stderr) == ("out\n", "e\n")
    eventually(lambda: "out" in (folder / "out.log").read_text())


def test_a_terminals_output_comes_without_the_added_carriage_returns(supd):
    tree = supd(*shells(tty=True))
    caller = tree.ctl_later("spawn", "jobs", "--wait", "--", r"seq 5000; printf '\n\na\rb\r'", text=False)
    assert finish(caller) == (0, "".join(f"{n}\n" for n in range(1, 5001)).encode() + b"\n\na\rb\r", b"")


def test_a_line_with_no_newline_yet_is_printed_while_the_job_runs(supd):
    tree = supd(*shells())
    caller = begin(tree, "echo up; printf 'so far'; exec sleep inf")
    assert caller.stdout.read(6) == "so far"


def test_every_byte_reaches_a_slow_caller_also_through_an_upgrade(supd, folder):
    lines = b"".join(b"%d %s\n" % (n, b"x" * 500) for n in range(6000))
    data = lines + os.urandom(200_000) + "é".encode() * 300_000 + b"\r\n\0\xff end"
    (folder / "data").write_bytes(data)
    tree = supd(*shells(output={"file": "job.log"}))
    caller = begin_flood(tree, "data")
    tree.ctl("upgrade")
    assert tree.state("job@1") == "running"
    status, output, errors = finish(caller)
    assert (status, len(output), errors) == (0, len(data), b"")
    assert output == data


def test_a_caller_that_is_behind_does_not_hold_up_a_stop_and_still_gets_the_rest(supd, folder):
    data = (b"x" * 999 + b"\n") * 8000
    (folder / "data").write_bytes(data)
    tree = supd(*shells(output={"file": "job.log"}))
    caller = begin_flood(tree, "data")
    tree.ctl("stop", "job@1")
    tree.ctl("upgrade")
    status, output, _ = finish(caller)
    assert status == 143 and data.startswith(output)
    assert output.count(b"x") == (folder / "job.log").read_bytes().count(b"x")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, None])
def test_the_instance_is_stopped_when_the_caller_goes_away(supd, number):
    tree = supd(*shells(restart="permanent"))
    caller = begin(tree, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    pid = tree.pid("job@1")
    caller.send_signal(number) if number else caller.stdout.close()
    assert caller.wait(PATIENCE) == -(number or signal.SIGPIPE)
    ended = tree.wait_event("ended", "job@1")
    assert (ended["signal"], ended["reason"]) == (
        "TERM",
        "was stopped as the caller that waited for it had gone",
    )
    assert not alive(pid) and tree.children("jobs") == []


def test_a_timeout_stops_the_instance(supd):
    tree = supd(*shells())
    result = wait(tree, LONG, "--timeout", "1500ms", status=4)
    assert "timed out after 1500ms, so supd stops" in result.stderr
    eventually(lambda: tree.children("jobs") == [])


def test_a_recovery_stops_the_instance_whose_caller_it_has_cut_off(supd):
    tree = supd(*shells())
    caller = begin(tree)
    tree.ctl("spawn", "jobs", "--", LONG)
    pid = tree.pid("job@1")
    tree.crash_daemon()
    status, _, errors = finish(caller)
    assert status == 3 and "stops job@1" in errors
    eventually(lambda: tree.children("jobs") == ["job@2"])
    assert not alive(pid)


@pytest.mark.parametrize(
    "command, on_term, status, reason",
    [
        (["stop", "job@1"], "-", 143, "was stopped by hand"),
        (["stop", "job@1"], "'exit 0'", 1, "was stopped by hand"),
        (["restart", "jobs"], "'exit 9'", 9, "was stopped with its supervisor"),
        (["shutdown"], "-", 143, "was stopped with its supervisor"),
    ],
)
def test_a_stop_by_someone_else_is_told_and_is_no_success(supd, command, on_term, status, reason):
    tree = supd(*shells())
    caller = begin(tree, f"trap {on_term} TERM; sh -c 'echo up; exec sleep inf' & wait")
    tree.ctl(*command)
    assert finish(caller) == (status, "", f"supctl: job@1 {reason}\n")


def test_the_wait_goes_on_through_a_restart_by_hand(supd):
    tree = supd(*shells())
    caller = begin(tree, "echo up; test -e again && exit 5; touch again; exec sleep inf")
    eventually((tree.folder / "again").exists)
    tree.ctl("restart", "job@1")
    assert finish(caller) == (5, "up\n", "")


def test_a_pool_does_not_restart_the_instance(supd):
    tree = supd(*shells(restart="permanent"))
    assert wait(tree, "echo once; exit 3", status=3).stdout == "once\n"
    assert tree.children("jobs") == []
    tree.wait_output("once")
    stays(lambda: tree.stdout().count("once") == 1, 0.1)


@pytest.mark.parametrize(
    "keys, status, cause",
    [
        ({"directory": "/nonexistent"}, 1, "job@1 could not be run: "),
        ({"before_start": "echo no disk; false"}, 1, "no disk"),
        ({"ready": "notify", "keep_trying": True}, 6, "job@1 exited with status 6 before it was ready"),
        ({"ready": "exit"}, 6, ""),
    ],
)
def test_a_failed_start(supd, keys, status, cause):
    tree = supd(*shells(**keys))
    assert cause in wait(tree, "exit 6", status=status).stderr
    assert tree.children("jobs") == []


def test_a_refusal_is_as_without_the_wait(supd):
    tree = supd(*shells())
    assert "is not a pool" in tree.ctl("spawn", "root", "--wait", status=1).stderr
    assert "--no-wait" in wait(tree, "true", "--no-wait", status=2).stderr
    with tree.client() as client:
        assert client.call("spawn", pool="jobs", follow=True, wait=False)["error"]["code"] == "bad_request"
    assert tree.children("jobs") == []


def test_a_supervisor_template_gives_all_its_workers_output_and_its_jobs_status(supd):
    tree = supd(
        pool("jobs", "job"),
        supervisor("job", "sidecar", "main", auto_shutdown="any_significant", restart="temporary"),
        worker("sidecar", LONG, ready={"log": "up"}),
        worker("main", "echo $WORD; exit 4", restart="temporary", significant=True),
    )
    assert tree.ctl("spawn", "jobs", "--wait", "--env", "WORD=done", status=4).stdout == "up\ndone\n"


def test_a_pool_in_a_supervisor_process(supd, folder):
    (folder / "inner.toml").write_text("\n".join(shells()))
    tree = supd(supervisor("inner", file="inner.toml"))
    line = ["spawn", "inner/jobs", "--wait", "--env", "A=b"]
    assert tree.ctl(*line, "--", "echo $A; exit 9", status=9).stdout == "b\n"
    result = tree.ctl(*line, "--json", "--", r"printf 'a\n\377'")
    first, whole, last, reply = map(json.loads, result.stdout.splitlines())
    assert first == {"name": "inner/job@2"}
    assert whole == {"time": whole["time"], "name": "inner/job@2", "message": "a", "stream": "stdout"}
    assert (last["bytes"], last["no_newline"]) == ("ff", True)
    ended = {"reason": "exited with status 0", "exit_code": 0, "normal": True, "exit_status": 0}
    assert reply == {"name": "inner/job@2", **ended}


def test_jobs_on_one_connection_run_side_by_side_and_a_cancel_stops_one(supd):
    tree = supd(*shells(output={"file": "job.log"}))
    with tree.client() as client:
        client.send("spawn", pool="jobs", args=[LONG], follow=True, request_id="long")
        for number in range(3):
            client.send(
                "spawn", pool="jobs", args=[f"seq 5000; exit {number}"], follow=True, request_id=number
            )
        lines, replies = {"long": [], 0: [], 1: [], 2: []}, {}
        while len(replies) < 3:
            line = client.read()
            if "ok" in line:
                replies[line["request_id"]] = line["result"]["exit_code"]
            elif "message" in line["item"]:
                lines[line["request_id"]].append(line["item"]["message"])
        assert replies == {0: 0, 1: 1, 2: 2}
        assert lines[0] == lines[1] == lines[2] == [str(n) for n in range(1, 5001)]
        tree.wait_state("job@1")
        client.send("cancel", target="long")
        assert tree.wait_event("ended", "job@1")["signal"] == "TERM"
