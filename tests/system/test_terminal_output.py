"""Prompts, progress bars, colours and other escape sequences in a worker's output."""

import json
import os
import re
import termios

import pytest
from harness import Terminal, daemon, eventually, proc_status, stays, supervisor, worker

HOSTILE = r"printf '\033[31mred\033[2J\033[5A\033]0;title\007\033[?1049h\033c still\nnext\n'"


class Speaker:
    """A tree whose worker `a` writes the bytes that the test gives it."""

    def __init__(self, supd, *parts, keys=None, **options):
        os.mkfifo("input")
        self.input = open("input", "r+b", buffering=0)
        self.tree = supd(*parts, worker("a", "exec cat <input", **(keys or {})), **options)

    def say(self, text):
        self.input.write(text.encode())

    def wait_logs(self, *expected):
        eventually(lambda: logs(self.tree, "a") == list(expected), lambda: repr(logs(self.tree, "a")))


def logs(tree, *arguments):
    return [line.split(" ", 2)[2] for line in tree.ctl("logs", *arguments).stdout.splitlines()]


def rows(terminal):
    """What is left on the screen, without the times."""
    lines = [line.split("\r\033[K")[-1] for line in terminal.text().split("\r\n")]
    return [line.split(" ", 1)[1] for line in lines if line]


def ctl_on_terminal(tree, *arguments, **env):
    return Terminal(*tree.ctl_line(*arguments), env={**tree.env, "TERM": "xterm", "NO_COLOR": "", **env})


def watched(supd, watcher):
    """A speaker, and a terminal that shows its output."""
    speaker = Speaker(supd, terminal=watcher == "supd", env={"TERM": "xterm"})
    return speaker, speaker.tree.terminal or ctl_on_terminal(speaker.tree, "logs", "-f")


def test_a_prompt_is_in_logs_and_everything_else_waits_for_the_whole_line(supd):
    speaker = Speaker(supd)
    tree = speaker.tree
    with tree.client() as follower:
        follower.send("logs", follow=True)
        speaker.say("one\nName? ")
        speaker.wait_logs("one", "Name? ")
        assert logs(tree, "-n", 1) == ["Name? "] and logs(tree, "-n", 0) == []
        assert "Name" not in tree.stdout() + tree.ctl("logs", "--json").stdout
        speaker.say("Ada\n")
        speaker.wait_logs("one", "Name? Ada")
        assert [follower.read()["item"]["message"] for _ in range(2)] == ["one", "Name? Ada"]
    tree.wait_output(r"a Name\? Ada\n")


def test_logs_follows_a_slow_line_into_a_file_without_repeating_it(supd, folder):
    speaker = Speaker(supd, keys={"output": {"file": "a.log"}})
    with open("followed", "w") as file:
        speaker.tree.ctl_later("logs", "-f", stdout=file)
    for piece in ("building", "...", " done\n"):
        speaker.say(piece)
        eventually(lambda: (folder / "followed").read_text().endswith(piece))
    for name in ("followed", "a.log"):
        eventually(lambda: re.fullmatch(r"\S+ a building... done\n", (folder / name).read_text()))


@pytest.mark.parametrize("watcher", ["supd", "supctl"])
def test_a_progress_bar_is_redrawn_in_one_row(supd, watcher):
    speaker, terminal = watched(supd, watcher)
    termios.tcsetwinsize(terminal.master, (24, 60))
    for percent in (10, 20):
        speaker.say(f"\r{percent}% " + "#" * 80)
        terminal.wait_for(f"a {percent}% ")
    assert rows(terminal)[-1] == "a 20% " + "#" * 28
    speaker.say("\rdone\n")
    terminal.wait_for("done\r\n")
    assert [row for row in rows(terminal) if row.startswith("a ")] == ["a done"]


def test_another_line_does_not_join_or_erase_a_prompt(supd):
    other = worker("b", "echo hello", autostart=False, ready="exit")
    speaker = Speaker(supd, other, terminal=True, env={"TERM": "xterm"})
    terminal = speaker.tree.terminal
    speaker.say("Name?")
    terminal.wait_for("a Name?")
    speaker.tree.ctl("start", "b")
    speaker.say(" Ada\n")
    terminal.wait_for("Ada\r\n")
    assert [row for row in rows(terminal) if row[:2] in ("a ", "b ")] == ["a Name?", "b hello", "a Name? Ada"]


def test_a_prompt_and_its_follower_survive_an_upgrade(supd):
    speaker, terminal = watched(supd, "supctl")
    speaker.say("one")
    terminal.wait_for("one")
    speaker.tree.ctl("upgrade")
    speaker.wait_logs("one")
    speaker.say(" two")
    terminal.wait_for("one two")
    assert rows(terminal) == ["a one two"]


def test_a_waiting_prompt_causes_no_wake_ups(supd):
    speaker, terminal = watched(supd, "supd")
    pid = speaker.tree.daemon_pid
    # The daemon begins to watch its socket a moment after its start, on a thread.
    speaker.tree.count_descriptors()
    eventually(lambda: proc_status(pid)["Threads"] == ["1"])
    speaker.say("Name?")
    terminal.wait_for("a Name?")

    def wake_ups():
        status = open(f"/proc/{pid}/status").read()
        return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])

    before = wake_ups()
    stays(lambda: wake_ups() <= before + 2, seconds=1.2)


@pytest.mark.parametrize("watcher", ["supd", "supctl"])
def test_an_escape_that_is_split_between_reads_is_never_shown_in_halves(supd, watcher):
    speaker, terminal = watched(supd, watcher)
    speaker.say("one \033]0;ti")
    terminal.wait_for("a one ")
    speaker.say("tle\atwo \033[3")
    terminal.wait_for("a one two ")
    speaker.say("2mgreen\n")
    terminal.wait_for("a one two \033[32mgreen\033[0m\r\n")
    assert "0;ti" not in terminal.text()


def test_on_a_terminal_only_colours_get_through_and_end_with_their_line(supd):
    tree = supd(worker("a", HOSTILE, ready="exit"), terminal=True)
    for terminal in (tree.terminal, ctl_on_terminal(tree, "logs")):
        terminal.wait_for("a next\r\n")
        assert "a \033[31mred still\033[0m" in rows(terminal) and terminal.text().count("\033") == 2
    plain = ctl_on_terminal(tree, "logs", NO_COLOR="1")
    plain.wait_for("a next\r\n")
    assert rows(plain) == ["a red still", "a next"]


def test_a_supervisor_process_keeps_its_workers_name_on_a_redrawn_line(supd, folder):
    (folder / "sub.toml").write_text(worker("a", r"printf 'one\rtwo\033[2J\n'", ready="exit"))
    tree = supd(supervisor("root", "sub"), supervisor("sub", file="sub.toml"), terminal=True)
    tree.terminal.wait_for(" sub/a two\r\n")


def test_off_a_terminal_logs_has_no_escapes_and_json_has_them_all(supd):
    tree = supd(worker("a", r"printf '\033[32mok\033[0m\r\n'", ready="exit"))
    assert logs(tree) == ["ok"]
    assert json.loads(tree.ctl("logs", "--json").stdout)["message"] == "\033[32mok\033[0m\r"
    assert tree.stdout_file.read_bytes().endswith(b" a \033[32mok\033[0m\r\n")


def test_logs_and_why_show_how_far_a_long_progress_bar_got(supd):
    script = r"seq 20000 | sed 's/.*/\r\x1b[1mcopied &/' | tr -d '\n'; exit 1"
    tree = supd(worker("a", script, restart="temporary"), wait=False)
    tree.wait_state("a", "failed")
    assert logs(tree, "a")[-1] == "copied 20000"
    assert "\n  copied 20000\n" in tree.ctl("why", "a").stdout


@pytest.mark.parametrize("text", ["on port 80", "port \033[1m80"])
def test_ready_matches_with_or_without_escapes(supd, text):
    speaker = Speaker(supd, keys={"ready": {"log": text}}, wait=False)
    speaker.tree.wait_state("a", "starting")
    speaker.say("on port \033[")
    speaker.wait_logs("on port ")
    speaker.say("1m80\033[0m\n")
    speaker.tree.wait_state("a")


def test_esbuild_in_colour_is_seen_to_be_ready_and_is_readable(supd, folder):
    (folder / "app.js").write_text("if (x == -0) y()\n")
    command = "esbuild app.js --outfile=out.js --color=true --watch=forever"
    tree = supd(daemon(log_format="raw"), worker("a", command, ready={"log": "[WARNING] Comparison"}))
    tree.wait_output("watching for changes")
    assert "[WARNING]" not in tree.stdout() and "\033[" in tree.stdout()
    assert any("[WARNING] Comparison with -0" in line for line in logs(tree))
