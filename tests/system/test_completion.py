"""The Tab key, in the real shells."""

import os
from pathlib import Path

import pytest
from harness import Terminal, actor, pool, run, supervisor

SCRIPTS = Path(__file__).parents[2] / "packaging/completions"
SHELLS = {
    "bash": (["bash", "--norc"], f"source {SCRIPTS}/supctl.bash"),
    "zsh": (["zsh", "-f"], f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -uD"),
    "fish": (["fish", "--no-config"], f"source {SCRIPTS}/supctl.fish"),
}


@pytest.fixture
def tree(supd, folder):
    (folder / "inner.toml").write_text(actor("cache"))
    return supd(
        actor("database"), pool("queue", "job", 1), actor("job"), supervisor("sub", file="inner.toml")
    )


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_files_and_live_names(tree, folder, shell):
    command, setup = SHELLS[shell]
    env = {**os.environ, "HOME": folder, "TERM": "xterm", "SUPD_SOCKET": folder / "none"}
    terminal = Terminal(*command, env=env)
    terminal.type(f"{setup}; printf 'set%s\\n' up\n")
    terminal.wait_for("setup")
    for typed, meant in [
        ("resta\t--casc\t", "restart --cascade"),
        ("--socket control stop datab\t", "--socket control stop database"),
        ("signal --socket=control WINC\tjob@\t", "signal --socket=control WINCH job@1"),
        ("logs --socket control -n 3 sub/c\t", "logs --socket control -n 3 sub/cache"),
        ("plan cr\tx --file inner.t\t", "plan crash x --file inner.toml"),
    ]:
        terminal.type(f"supctl {typed} '>'\x01echo '<' \n")
        terminal.wait_for(f"< supctl {meant} >")
    terminal.hang_up()


def offered(*words):
    return [line.split("\t")[0] for line in run("supctl", "complete", "--", *words).stdout.splitlines()]


def test_only_names_that_suit_the_command_are_offered(tree):
    assert offered("--socket", tree.socket, "scale", "") == ["queue"]
    assert offered("--socket", tree.socket, "scale", "queue", "") == []
    assert offered("--socket", tree.socket, "add", "") == ["root", "queue", "sub"]
    assert offered("--socket", tree.socket, "link", "job@1", "") == ["database", "job@1", "sub/cache"]


def test_completion_is_silent_when_there_is_no_supd(folder):
    result = run("supctl", "complete", "--", "--socket", "none", "stop", "")
    assert (result.stdout, result.stderr) == ("", "")


def test_every_command_has_help_with_an_example(folder):
    commands = offered("")
    assert {"status", "top", "shutdown"} <= set(commands)
    overview = run("supctl", "--help").stdout
    for command in commands:
        assert f"\n  {command} " in overview
        assert f"  supctl {command}" in run("supctl", command, "--help").stdout.partition("Example")[2]
