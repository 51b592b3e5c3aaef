"""Captured output: whole lines, formats, files, and `supctl logs`."""

import json
import os
import re
import signal
import time
from datetime import datetime

import pytest
from harness import NOBODY, actor, as_user, daemon, eventually, python, run, supervisor, worker

JSON, RAW = daemon(log_format="json"), daemon(log_format="raw")


def step(name, script, **keys):
    return worker(name, script, ready="exit", **keys)


def finished(tree):
    assert tree.terminate() == 0
    return tree


def messages(tree, name):
    records = map(json.loads, tree.stdout().splitlines())
    return [record["message"] for record in records if record["name"] == name]


def test_a_text_line_has_time_and_name_and_supds_own_lines_go_to_stderr(supd):
    tree = finished(supd(step("talker", "echo out; echo error >&2")))
    out, error = tree.stdout().splitlines()
    assert re.fullmatch(r".*\d\d:\d\d:\d\d.* talker\b.* out", out) and error.endswith(" error")
    assert "talker" in tree.stderr()


def test_a_json_line_holds_any_bytes_as_text(supd):
    tree = finished(supd(JSON, step("a", r"""printf '"q" \\ \033[0m \0 \377\n'""")))
    record = json.loads(tree.stdout_file.read_bytes())
    assert record["name"] == "a" and record["message"].startswith('"q" \\ \x1b[0m \0 ')
    assert datetime.fromisoformat(record["time"]).tzinfo


def test_raw_lines_are_left_as_they_are(supd):
    tree = finished(supd(RAW, step("a", r"printf 'one\n\033[1m\377\n'")))
    assert tree.stdout_file.read_bytes() == b"one\n\x1b[1m\xff\n"


def test_long_lines_written_in_pieces_arrive_whole_once_and_in_order(supd):
    source = """
        import os
        for number in range(25):
            line = b'{"n": %d, "pad": "%s"}\\n' % (number, os.environb[b"SUPD_NAME"] * 20000)
            for at in range(0, len(line), 3000):
                os.write(1, line[at : at + 3000])
                os.sched_yield()
    """
    writers = [python(name, source, ready="exit") for name in "abcd"]
    tree = finished(supd(JSON, supervisor("root", parallel=True), *writers))
    for name in "abcd":
        assert list(map(json.loads, messages(tree, name))) == [
            {"n": n, "pad": name * 20000} for n in range(25)
        ]


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_the_last_megabyte_and_an_unfinished_line_arrive_before_supd_exits(supd, ending):
    source = """
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.write(3, b"\\n")
        signal.sigwait([signal.SIGTERM])
        with open(1, "w") as out:
            out.write(("x" * 99 + "\\n") * 10000 + "last words")
        os._exit(1)
    """
    tree = supd(JSON, supervisor("root", intensity=0), python("a", source, ready={"fd": 3}, shutdown="1h"))
    if ending == "stop":
        tree.send(signal.SIGTERM)
    else:
        tree.kill("a", signal.SIGTERM)
    assert tree.wait_exit() == (ending == "crash")
    assert messages(tree, "a") == ["x" * 99] * 10000 + ["last words"]


@pytest.mark.root
@pytest.mark.parametrize("switched_by", ["supd", "itself"])
def test_a_worker_that_is_not_root_can_open_dev_stdout_by_name(supd, switched_by):
    script = ["sh", "-ec", "echo out >/dev/stdout; echo error >/dev/stderr"]
    if switched_by == "supd":
        writer = step("a", script, user=f"{NOBODY}:{NOBODY}")
    else:
        writer = step("a", [*as_user(NOBODY), *script])
    assert finished(supd(RAW, writer)).stdout() == "out\nerror\n"


def test_output_and_stderr_go_where_they_are_sent(supd, folder):
    both = "echo $SUPD_NAME-out; echo $SUPD_NAME-error >&2"
    tree = supd(
        step("silent", both, output="null"),
        step("direct", both, output="inherit"),
        step("split", both, stderr={"file": "errors.log"}),
    )
    finished(tree)
    assert "silent-" not in tree.stdout() + tree.stderr()
    assert "direct-out" in tree.stdout().splitlines() and "direct-error" in tree.stderr().splitlines()
    assert "split-out" in tree.stdout() and "split-error" not in tree.stdout()
    assert (folder / "errors.log").read_text().endswith("split-error\n")


def test_a_file_is_rotated_between_lines_and_only_keep_old_ones_stay(supd, folder):
    finished(supd(RAW, step("a", "seq 20000", output={"file": "a.log", "max_size": "10KB", "keep": 2})))
    assert sorted(path.name for path in folder.glob("a.log*")) == ["a.log", "a.log.1", "a.log.2"]
    texts = [(folder / name).read_text() for name in ("a.log.2", "a.log.1", "a.log")]
    assert all(text.endswith("\n") and len(text) <= 10240 for text in texts)
    numbers = list(map(int, "".join(texts).split()))
    assert numbers == list(range(20001 - len(numbers), 20001)) and len(numbers) > 3000


def test_a_file_is_appended_to_across_restarts(supd, folder):
    (folder / "a.log").write_text("before\n")
    tree = supd(RAW, step("a", "echo run", output={"file": "a.log"}))
    tree.ctl("start", "a")
    finished(tree)
    assert (folder / "a.log").read_text() == "before\nrun\nrun\n"


def test_a_workers_last_line_is_in_its_file_when_its_exit_is_reported(supd, folder):
    tree = supd(RAW, step("a", "printf last", output={"file": "a.log"}, autostart=False))
    log, times = folder / "a.log", []
    for runs in range(1, 21):
        began = time.monotonic()
        tree.call("start", names=["a"])
        times.append(time.monotonic() - began)
        # supd waits for a write for 50 ms at most, and not at all once such waits have added up to 100 ms.
        assert log.read_text() == "last\n" * runs or times[-1] >= 0.05 or sum(times) >= 0.1
        eventually(lambda: log.read_text() == "last\n" * runs)


@pytest.mark.parametrize("overflow", ["block", "drop"])
def test_floods_into_one_file_lose_nothing(supd, folder, overflow):
    output = {"file": "all.log", "max_size": "1GB"}
    floods = [step(name, "seq 200000", output=output) for name in "abc"]
    finished(supd(daemon(log_overflow=overflow), supervisor("root", parallel=True), *floods))
    lines = [line.split() for line in (folder / "all.log").read_text().splitlines()]
    for name in "abc":
        assert [int(number) for _, writer, number in lines if writer == name] == list(range(1, 200001))


def test_a_log_file_that_is_a_fifo_with_no_reader_blocks_nothing(supd):
    os.mkfifo("fifo")
    tree = supd(RAW, actor("a"), step("b", "seq 50000", output={"file": "fifo"}, autostart=False))
    tree.ctl("start", "b")  # it writes more than the FIFO holds, and less than supd queues
    tree.wait_state("b", "done")
    tree.wait_replaced("a", tree.crash("a"))
    assert run("head", "-n", 50000, "fifo").stdout.split() == [str(number) for number in range(1, 50001)]


def test_logs_shows_the_last_lines_of_a_worker_or_of_a_subtree(supd):
    tables = supervisor("root", "a", "web"), supervisor("web", "b")
    tree = supd(*tables, step("a", "seq -f a-%g 5"), step("b", "seq -f b-%g 2"))

    def logs(*arguments):
        return re.findall(r"[ab]-\d", tree.ctl("logs", *arguments).stdout)

    assert logs("a", "-n", "2") == ["a-4", "a-5"]
    assert logs("web") == ["b-1", "b-2"]
    assert logs("-n", "3") == ["a-5", "b-1", "b-2"]


def test_logs_follows_a_worker_across_restarts(supd):
    tree = supd(worker("a", "echo pid $$; exec actor", ready={"fd": 3}))
    follower = tree.ctl_later("logs", "a", "-f")
    for _ in range(2):
        assert follower.stdout.readline().endswith(f"pid {tree.pid('a')}\n")
        tree.ctl("restart", "a")
    finished(tree)
    assert follower.wait() == 0


def test_logs_keeps_only_a_bounded_tail(supd):
    tree = supd(RAW, step("a", "seq 200000"))
    eventually(lambda: tree.ctl("logs", "a", "-n", "1").stdout.endswith("200000\n"))
    assert len(tree.ctl("logs", "a", "-n", "200000").stdout.splitlines()) < 20000
