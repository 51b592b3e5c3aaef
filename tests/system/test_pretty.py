"""The pretty log format, and --log-format."""

import re
from datetime import datetime, timedelta, timezone

import pytest
from harness import daemon, eventually, supervisor, worker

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
    for step in lambda: tree.ctl("reload"), lambda: tree.ctl("upgrade"), tree.crash_daemon:
        step()
        tree.ctl("restart", "a", "inner")
    eventually(lambda: len(re.findall(r"(?m)^[\d:]{8} (a|inner/x) +\| hello$", tree.stdout())) == 8)
