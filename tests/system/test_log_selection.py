"""The fields of JSON log lines, and `supctl logs` with several names, --since and --events."""

import json
import time

import pytest
from harness import actor, daemon, eventually, python, supervisor, worker

JSON = daemon(log_format="json")
# It prints the content of the file NAME.say whenever there is one.
TALK = "while :; do [ -e $SUPD_NAME.say ] && cat $SUPD_NAME.say && rm $SUPD_NAME.say; sleep 0.02; done"


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def logs(tree, *arguments):
    return [
        (item["name"], item["message"]) for item in records(tree.ctl("logs", "--json", *arguments).stdout)
    ]


def say(tree, name, line):
    (tree.folder / "words").write_text(line + "\n")
    path = tree.folder / f"{name}.say"
    (tree.folder / "words").rename(path)
    tree.wait_output(line.split()[-1] + "$")
    eventually(lambda: not path.exists())
    time.sleep(0.002)  # times have milliseconds


@pytest.mark.parametrize("how", ["start", "upgrade", "crash"])
def test_a_line_names_its_stream(supd, folder, how):
    script = "echo early >&2; until [ -e go ]; do sleep 0.02; done; echo out; echo err >&2; exec sleep 1000"
    tree = supd(JSON, worker("together", script), worker("apart", script, stderr="capture"))
    eventually(lambda: tree.stdout().count("early") == 2)
    {"start": lambda: None, "upgrade": lambda: tree.ctl("upgrade"), "crash": tree.crash_daemon}[how]()
    (folder / "go").touch()
    eventually(lambda: len(tree.stdout().splitlines()) == 6)
    for text in tree.stdout(), tree.ctl("logs", "--json").stdout:
        for line in records(text):
            is_stderr = line["name"] == "apart" and line["message"] != "out"
            assert line["stream"] == ("stderr" if is_stderr else "stdout")
        assert len(records(text)) >= 4


def test_supds_own_lines_have_an_event_a_child_and_a_level(supd, folder):
    (folder / "inner.toml").write_text(actor("leaf"))
    tree = supd(JSON, actor("a"), supervisor("inner", file="inner.toml"))
    tree.wait_replaced("a", tree.crash("a"))
    tree.ctl("upgrade")
    tree.terminate()
    own = {(line["event"], line["child"], line["level"]) for line in records(tree.stderr())}
    assert own >= {
        ("ready", "a", "info"),
        ("ended", "a", "error"),
        ("restarting", "a", "warning"),
        ("ended", "a", "info"),
        ("ready", "inner/leaf", "info"),
        ("notice", None, "info"),
    }


def test_several_names_are_merged_by_time_also_across_supervisor_processes(supd, folder):
    (folder / "inner.toml").write_text(worker("d", TALK) + worker("e", TALK))
    talkers = [worker(name, TALK) for name in "abc"]
    tree = supd(*talkers, supervisor("group", "b"), supervisor("inner", file="inner.toml"))
    for number, name in enumerate("adbceda"):
        say(tree, name, f"line{number}")
    assert logs(tree, "a", "group", "b") == [("a", "line0"), ("b", "line2"), ("a", "line6")]
    assert logs(tree, "inner/d", "a", "-n", 3) == [("inner/d", "line1"), ("inner/d", "line5"), ("a", "line6")]
    assert "nobody" in tree.ctl("logs", "a", "nobody", status=1).stderr

    with tree.ctl_later("logs", "a", "b", "inner/e", "-f", "-n", 1) as follower:
        assert {follower.stdout.readline().split()[-1] for _ in range(2)} == {"line4", "line6"}
        for name in "cbde":
            say(tree, name, f"new-{name}")
        assert [follower.stdout.readline().split()[-1] for _ in range(2)] == ["new-b", "new-e"]
        follower.kill()


def test_since_leaves_out_older_lines_and_lifts_the_default_count(supd):
    tree = supd(worker("a", TALK))
    say(tree, "a", "old")
    time.sleep(1)
    began = time.monotonic()
    say(tree, "a", "new\n" * 149 + "last")
    assert len(logs(tree, "--since", "1h")) == 151
    assert len(logs(tree, "--since", "1h", "-n", 5)) == 5
    with tree.client() as client:
        client.call("ping")
        client.send("logs", lines=1000, since=f"{int((time.monotonic() - began) * 1000) + 900}ms")
        items = list(iter(lambda: client.read().get("item"), None))
    assert len(items) == 150
    assert "--since" in tree.ctl("logs", "--since", "yesterday", status=2).stderr


def test_events_adds_supds_lines_about_those_children(supd):
    source = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        os.write(3, b"\\n")
        while signal.sigwait([signal.SIGHUP]):
            os.write(1, b"hello\\n")
    """
    tree = supd(python("a", source, ready={"fd": 3}), actor("b"))
    tree.ctl("signal", "HUP", "a")
    tree.wait_output("hello")
    tree.wait_replaced("a", tree.kill("a"))
    items = records(tree.ctl("logs", "a", "--events", "--json").stdout)
    start = ["starting", "ready"]
    assert [item.get("event", item["message"]) for item in items] == [
        *start,
        "hello",
        "ended",
        "restarting",
        *start,
    ]
    assert logs(tree, "a") == [("a", "hello")]
    with tree.ctl_later("logs", "a", "--events", "-f", "-n", 1) as follower:
        assert "Z supd a is ready" in follower.stdout.readline()
        tree.wait_replaced("b", tree.crash("b"))
        tree.kill("a")
        assert "was killed by signal KILL" in follower.stdout.readline()
        follower.kill()
