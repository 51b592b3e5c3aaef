"""What is kept of a worker's last crash, and the advice that follows from it."""

import re

import pytest
from harness import actor, eventually, python, supervisor, worker

# Each run numbers its lines, and prints as many as the file `lines` says.
TALKER = worker("a", "echo >>runs; seq -f run$(wc -l <runs)-%g $(cat lines); exec actor", ready={"fd": 3})


def last_crash(tree, name="a"):
    return tree.call("why", name=name).get("last_crash")


def test_the_last_crash_outlasts_other_events_more_output_an_upgrade_and_a_recovery(supd, folder):
    (folder / "lines").write_text("60")
    tree = supd(TALKER, actor("other"))
    (folder / "lines").write_text("5000")
    pid = tree.crash("a")
    tree.wait_replaced("a", pid)
    tree.ctl("restart", "a")
    with tree.client() as client:
        for _ in range(1100):
            client.call("start", names=["other"])
    crash = last_crash(tree)
    assert crash["output"] == [f"run1-{number}" for number in range(11, 61)]
    assert [event["event"] for event in crash["events"]] == ["ended", "restarting", "starting", "ready"]
    assert crash["time"] == crash["events"][0]["time"] and crash["reason"] == "exited with status 3"
    tree.crash_daemon()
    assert last_crash(tree) == crash
    tree.ctl("upgrade")
    assert last_crash(tree) == last_crash(tree, "root") == crash
    assert re.search(rf"(?s)last crash of a.*{pid}.*run1-11\n.*run1-60\n", tree.ctl("why", "a").stdout)


@pytest.mark.parametrize("upgrades", [False, True])
def test_a_crash_has_no_output_of_an_earlier_run(supd, folder, upgrades):
    (folder / "lines").write_text("2")
    tree = supd(TALKER)
    tree.ctl("restart", "a")
    if upgrades:
        tree.ctl("upgrade")
    tree.wait_replaced("a", tree.crash("a"))
    assert last_crash(tree)["output"] == ["run2-1", "run2-2"]


def test_a_removed_workers_crash_does_not_pass_to_its_namesake(supd):
    tree = supd(actor("other"))
    tree.ctl("add", "root", "a", "--", "sleep", "1000")
    tree.wait_replaced("a", tree.kill("a"))
    assert last_crash(tree)
    tree.ctl("remove", "a")
    tree.ctl("add", "root", "a", "--", "sleep", "1000")
    assert not last_crash(tree)
    tree.crash_daemon()
    assert not last_crash(tree)


def test_a_failed_add_prints_the_output_of_the_worker(supd):
    tree = supd(actor("other"))
    failed = tree.ctl(
        "add", "root", "a", "--ready", "notify", "--", "sh", "-c", "echo no such flag; exit 2", status=1
    )
    assert re.search(r"(?s)status 2.*no such flag", failed.stderr)
    assert tree.children() == ["other"]


def test_a_give_up_ends_with_the_whole_traceback_and_tells_nothing_twice(supd):
    tree = supd(
        supervisor("root", intensity=0), actor("db"), worker("a", "seq -f frame%g 40; exit 1"), wait=False
    )
    assert tree.wait_exit() == 1
    lines = [line.split(" supd ", 1)[1].strip() for line in tree.stderr().splitlines()]
    assert len(lines) == len(set(lines)) and tree.stderr().count("stopping db") == 1
    assert lines[-42:] == [
        "The last output of a:",
        *(f"frame{number}" for number in range(1, 41)),
        "exiting with status 1: root gave up: a exited with status 1",
    ]


@pytest.mark.parametrize(
    "command, advice",
    [
        ("echo SyntaxError: invalid syntax; exit 1", set()),
        ("echo Connection refused; kill -KILL $$", set()),
        ("cat", {'stdin = "open"'}),
        ("echo Error: connect ECONNREFUSED 127.0.0.1:5432; exit 1", {'intensity = "infinity"'}),
    ],
    ids=["syntax", "kill", "stdin", "connection"],
)
def test_advice_is_given_only_for_the_cause_that_the_evidence_shows(supd, command, advice):
    tree = supd(supervisor("root", intensity=1), worker("a", command), wait=False)
    assert tree.wait_exit() == 1
    assert set(re.findall(r'stdin = "open"|intensity = "infinity"', tree.stderr())) == advice


@pytest.mark.parametrize("flush, words", [(False, "no output at all"), (True, "never came in its output")])
def test_a_missed_ready_text_is_named_with_what_was_read_and_the_cure(supd, flush, words):
    source = f"echo {'starting' if flush else '>/dev/null'}; exec sleep 1000"
    tree = supd(worker("a", source, ready={"log": "listening"}, start_timeout="1s"), wait=False)
    assert tree.wait_exit() == 1
    last_line = tree.stderr().splitlines()[-1]
    assert '"listening"' in last_line and words in last_line and "buffers" in last_line


def test_a_running_workers_row_has_no_advice_from_its_last_run(supd):
    command = "test -e ran && exec sleep 1000; touch ran; sleep 1000 &"
    tree = supd(worker("a", command), wait=False)
    node = tree.wait_until("a", lambda node: node["state"] == "running" and node["restarts"], "restarted")
    assert "--foreground" in tree.stderr()
    assert node["reason"] == "exited with status 0"


def test_why_of_a_healthy_worker_leaves_out_its_siblings(supd):
    tree = supd(actor("db"), actor("web"), actor("proxy"))
    assert not re.search("db|proxy", tree.ctl("why", "web").stdout)
    tree.ctl("restart", "root")
    story = tree.ctl("why", "web").stdout
    assert "restart root" in story and not re.search("db|proxy", story)


def test_why_gives_one_count_of_restarts_while_the_next_is_waiting(supd):
    root = supervisor("root", intensity=9, period="1h", backoff={"min": "1m", "max": "1m"})
    tree = supd(root, worker("a", "exit 1"), wait=False)
    tree.wait_until("a", lambda node: node.get("next_try"), "waiting")
    counts = re.findall(r"restart (?:number )?(\d+)|(\d+) automatic|used (\d+)", tree.ctl("why", "a").stdout)
    assert ["".join(count) for count in counts] == ["2", "2", "2"]


def test_a_clean_stop_of_a_wrapper_reports_no_leftovers(supd):
    wrapper = "import subprocess; child = subprocess.Popen(['sleep', '7021']); print('up'); child.wait()"
    tree = supd(python("a", wrapper, ready={"log": "up"}))
    eventually(lambda: tree.find("sleep", "7021"))
    assert tree.terminate() == 0
    assert "behind" not in tree.stderr() and not tree.find("sleep", "7021")
