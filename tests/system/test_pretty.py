"""The pretty log format, and --log-format."""

import re
import signal
from datetime import datetime, timedelta, timezone

import pytest
from harness import Terminal, daemon, eventually, supervisor, worker

PRETTY = daemon(log_format="pretty")
COLOURED = r"printf '\033[31mred\033[2J\033[5A\nnext\n'; exec sleep inf"


def test_lines_have_the_local_time_and_aligned_names_and_files_get_text(supd, folder):
    (folder / "inner.toml").write_text(worker("x", COLOURED))
    filed = worker("c", COLOURED, output={"file": "c.log"})
    parts = worker("a", COLOURED), worker("a-long-name", COLOURED), supervisor("inner", file="inner.toml")
    tree = supd(PRETTY, *parts, filed, env={"TZ": "XXX-7"})
    eventually(lambda: tree.stdout().count("next") == 3)
    lines = tree.stdout().splitlines()
    names = "a", "a-long-name", "inner/x"
    assert {line[9:] for line in lines} == {
        f"{name:11} | {word}" for name in names for word in ("red", "next")
    }
    now = datetime.now(timezone.utc) + timedelta(hours=7)
    assert (
        now - datetime.combine(now, datetime.strptime(lines[0][:8], "%X").time(), now.tzinfo)
    ).seconds < 600
    assert "\033" not in tree.stderr()
    eventually(lambda: re.search(r"Z c next\n", (folder / "c.log").read_text()))
    assert "Z inner/x next\n" in tree.ctl("logs").stdout


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colours_on_a_terminal(supd, no_color):
    env = {"TERM": "xterm", "NO_COLOR": no_color}
    tree = supd(PRETTY, *(worker(name, COLOURED) for name in "abc"), terminal=True, env=env)
    eventually(lambda: tree.terminal.text().count("next") == 3)
    text = tree.terminal.text()
    assert "\033" not in (text if no_color else re.sub("\033\\[[0-9;]*m", "", text))
    if not no_color:
        assert text.count("\033[31mred\033[0m\r\n") == 3
        painted = set(re.findall("\033\\[([0-9;]*)m([abc]) +[|]", text))
        assert len(painted) == len({colour for colour, _ in painted}) == 3


def test_the_flag_overrides_the_file_for_as_long_as_supd_runs(supd, folder):
    hello = "echo hello; exec sleep inf"
    (folder / "inner.toml").write_text(daemon(log_format="raw") + worker("x", hello))
    parts = worker("a", hello), supervisor("inner", file="inner.toml")
    tree = supd(daemon(log_format="json"), *parts, flags=["--log-format", "pretty"])
    tree.write(daemon(log_format="raw"), *parts)

    def wait_for_runs(count):
        line = r"(?m)^[\d:]{8} (a|inner/x) +\| hello$"
        eventually(lambda: len(re.findall(line, tree.stdout())) == 2 * count)

    wait_for_runs(1)
    steps = [lambda: tree.ctl("reload"), lambda: tree.ctl("upgrade"), tree.crash_daemon]
    for count, step in enumerate(steps, 2):
        step()
        tree.ctl("restart", "a", "inner")
        wait_for_runs(count)


def failing(supd, folder, script, **keys):
    """A tree whose worker `a` runs the file `script` again and again."""
    (folder / "script").write_text(script)
    root = supervisor("root", intensity="infinity", backoff={"min": "20ms", "max": "20ms"})
    return supd(PRETTY, root, worker("a", "exec sh script", **keys))


def rewrite(folder, script):
    (folder / "next").write_text(script)
    (folder / "next").rename(folder / "script")


def wait_for_tries(tree, count):
    goal = tree.node("a")["restarts"] + count
    eventually(lambda: tree.node("a")["restarts"] >= goal)


def messages(text):
    return [line.split(" | ", 1)[1] for line in text.splitlines()]


def test_the_same_failure_is_shown_once_and_a_change_at_once(supd, folder):
    tree = failing(
        supd, folder, "echo loading; echo $(date +%T.%N) pid=100$$ line 3 >&2; exit 1", stderr="capture"
    )
    wait_for_tries(tree, 8)
    tree.wait_output("line 3")
    tree.wait_log("repeats are hidden")
    assert tree.stdout().count("loading") == tree.stdout().count("line 3") == 1
    assert messages(tree.stderr()) == [
        "started a",
        "a exited with status 1",
        "restarting a",
        "a still fails as above: it exited with status 1",
        "repeats are hidden; `supctl logs` has them",
    ]
    assert tree.ctl("logs").stdout.count("line 3") >= 8

    tree.ctl("restart", "a", status=None)
    eventually(lambda: tree.stderr().count("still fails") == 2)
    rewrite(folder, "echo loading; echo $(date +%T.%N) pid=100$$ line 4 >&2; exit 1")
    tree.wait_output("line 4")
    rewrite(folder, "echo loading; exec sleep inf")
    eventually(lambda: tree.stdout().count("loading") == 3)
    eventually(lambda: "a is running" in messages(tree.stderr())[-1])
    assert tree.stdout().count("line") == 2


def test_a_saved_file_that_does_not_help_gets_an_answer(supd, folder):
    tree = failing(supd, folder, "echo broken; exit 1", watch=["script"], tty=True)
    wait_for_tries(tree, 4)
    rewrite(folder, "echo broken;  exit 1")
    eventually(lambda: tree.stderr().count("a still fails") == 2)
    assert tree.stdout().count("broken") == 1


def test_a_slow_failure_shows_its_first_lines_again_but_not_its_last(supd, folder):
    (folder / "go").touch()
    gate = "until test -e go; do sleep 0.01; done; rm go"
    tree = failing(supd, folder, f"echo loading; sleep 0.7; {gate}; echo broken; exit 1")
    eventually(lambda: tree.stdout().count("loading") == 2)
    (folder / "go").touch()
    tree.wait_log("still fails")
    assert messages(tree.stdout())[:3] == ["loading", "broken", "loading"]
    assert tree.stdout().count("broken") == 1


def test_a_tree_that_gives_up_does_not_print_the_failure_again(supd):
    tree = supd(PRETTY, worker("a", "echo broken; exit 1"), wait=False)
    assert tree.wait_exit() == 1
    assert (tree.stdout() + tree.stderr()).count("broken") == 1 and "gives up" in tree.stderr()


def test_logs_has_the_layout_on_a_terminal_and_supds_other_lines_with_events(supd):
    tree = supd(PRETTY, worker("a", COLOURED), worker("longer", "sleep inf"))
    terminal = Terminal(*tree.ctl_line("logs", "-f", "--events"), env={**tree.env, "NO_COLOR": "1"})
    terminal.wait_for(" a      | next")
    tree.write("not a tree")
    tree.send(signal.SIGHUP)
    terminal.wait_for(" supd   | got HUP, but cannot reload")
    assert "Z supd got HUP" in tree.ctl("logs", "--events").stdout
    assert "HUP" not in tree.ctl("logs").stdout + tree.ctl("logs", "a", "--events").stdout
