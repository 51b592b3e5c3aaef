"""`[daemon] env_file`: who gets its variables, and where their values must not show."""

import shutil
from pathlib import Path

from harness import daemon, descriptors, environment, eventually, run, supervisor, worker

SECRET = "hunter2-sesame"
RECORDS_SNAPSHOT = """#!/bin/sh
[ "$1" = --check-snapshot ] || exec supd "$@"
cat >snapshot && exec supd "$1" snapshot
"""


def test_it_supplies_substitutions_workers_and_command_but_the_real_environment_wins(supd):
    Path(".env").write_text("A=file\nB=file\nC=file\nSPACED='a  $b'\nWANTED=no\n")
    tree = supd(
        daemon(env_file=".env"),
        worker(
            "a", "echo $A $B $C $D ${env:SPACED} ${env:B}; exec sleep inf", env={"C": "own", "D": "${env:A}"}
        ),
        worker("clean", "sleep inf", inherit_env=False),
        worker("unwanted", "sleep inf", enabled="${env:WANTED}"),
        env={"B": "real"},
        command=["sh", "-c", "echo command $A $B; exec sleep inf"],
    )
    tree.wait_output(r"a file real own file a  \$b real$")
    tree.wait_output("^command file real$")
    assert "A" not in environment(tree.pid("clean"))
    assert tree.children() == ["a", "clean"]


def test_a_reload_restarts_the_workers_that_use_a_changed_file(supd):
    Path(".env").write_text("A=1\n")
    tree = supd(
        daemon(env_file=".env"), worker("a", "sleep inf"), worker("clean", "sleep inf", inherit_env=False)
    )
    clean = tree.pid("clean")
    Path(".env").write_text("# the same\nA=1\n")
    assert tree.ctl("reload").stdout == "nothing has changed\n"
    Path(".env").write_text("A=2\n")
    assert tree.ctl("reload").stdout == "restart a: its [daemon] env_file changed\n"
    assert environment(tree.pid("a"))["A"] == "2" and tree.pid("clean") == clean
    Path(".env").write_text(f"A=3\n{SECRET}\n")
    refused = tree.ctl("reload", status=1).stderr
    assert ".env:2: expected NAME=value" in refused and SECRET not in refused


def test_a_value_is_in_no_message_setting_alert_journal_or_snapshot(supd, folder):
    Path(".env").write_text(f"TOKEN={SECRET}\n")
    program = folder / "program"
    program.symlink_to(shutil.which("supd"))
    Path("inner.toml").write_text(worker("deep", ["sh", "-c", "exec sleep inf", "${env:TOKEN}"]))
    tree = supd(
        daemon(env_file=".env", on_failure="(cat; env) >>alerts; echo ${env:TOKEN} >hook"),
        worker("a", ["sh", "-c", "exec sleep inf", "${env:TOKEN}"], env={"URL": "db://${env:TOKEN}@x"}),
        worker("b", "/no/${env:TOKEN}", optional=True, restart="temporary"),
        supervisor("inner", file="inner.toml"),
        program=program,
    )
    eventually(lambda: Path("hook").exists() and Path("hook").read_text() == SECRET + "\n")
    texts = [Path("alerts").read_text(), run("supd", "--check").stderr]
    for question in ["show", "a"], ["show", "inner/deep"], ["why", "b"], ["status", "--json"]:
        texts.append(tree.ctl(*question).stdout)
    assert "db://${env:TOKEN}@x" in texts[2] and "${env:TOKEN}" in texts[3] and "/no/${env:TOKEN}" in texts[4]
    for fd, target in descriptors(tree.own_pid).items():
        if target.startswith("/memfd:"):
            texts.append(Path(f"/proc/{tree.own_pid}/fd/{fd}").read_text(errors="replace"))
    program.unlink()
    program.write_text(RECORDS_SNAPSHOT)
    program.chmod(0o755)
    tree.ctl("upgrade")
    texts += [Path("snapshot").read_text(), tree.stderr()]
    assert [text for text in texts if SECRET in text] == []

    tree.ctl("restart", "a")
    assert environment(tree.pid("a"))["URL"] == f"db://{SECRET}@x"


def test_an_error_in_the_tree_file_names_the_variable_and_not_its_value(folder):
    Path(".env").write_text(f"TOKEN={SECRET}\n")
    keys = {key: "${env:TOKEN}" for key in ("nice", "shutdown", "stop_signal", "restart", "optional")}
    Path("supd.toml").write_text(
        daemon(env_file=".env") + worker("a", "true", listen=["${env:TOKEN}"], **keys)
    )
    report = run("supd", "--check", status=2).stderr
    assert report.count("error:") == 6 and SECRET not in report.lower()
    probed = worker("a", "true", ready={"http": "http://127.0.0.1:1/up?token=${env:TOKEN}"})
    Path("supd.toml").write_text(daemon(env_file=".env") + probed)
    assert "use a command probe" in run("supd", "--check").stderr
    Path(".env").unlink()
    assert f"supd.toml:2:12: error: cannot read {folder}/.env" in run("supd", "--check", status=2).stderr
