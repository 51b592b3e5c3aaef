"""supctl spawn --env."""

import itertools

import pytest
from harness import PATIENCE, environment, eventually, pool, supervisor, worker

TEXT = "a=b ${env:HOME} ${instance:id} $HOME 'é\"\n\\"


def jobs(**keys):
    return pool("jobs", "job"), worker("job", ["sleep", "inf"], **keys)


def variables(tree, name):
    """Until the exec is complete, /proc shows supd's own or none."""
    pid = tree.pid(name)
    return eventually(lambda: "SUPD_NAME" in (found := environment(pid)) and found)


def test_variables_are_text_for_one_instance_and_override_the_files_but_not_supds(supd, folder):
    (folder / "env").write_text("B=file\n")
    tree = supd(*jobs(env={"A": "key", "KEPT": "key"}, env_file="env"))
    given = [f"A={TEXT}", "B=first", "B=second", "EMPTY=", "SUPD_NAME=other"]
    tree.ctl("spawn", *(word for each in given for word in ("--env", each)), "jobs")
    tree.ctl("spawn", "jobs")
    wanted = {"A": TEXT, "B": "second", "EMPTY": "", "KEPT": "key", "SUPD_NAME": "job@1"}
    assert wanted.items() <= variables(tree, "job@1").items()
    assert {"A": "key", "B": "file"}.items() <= variables(tree, "job@2").items()
    assert 'B = "second"' in tree.ctl("show", "job@1").stdout
    assert "second" not in tree.ctl("show", "job@2").stdout


def test_variables_last_as_long_as_the_instance_and_are_never_logged(supd, folder):
    history = '[daemon]\nhistory_file = "history"\n'
    tree = supd(history, *jobs())
    tree.ctl("spawn", "jobs", "--name", "x", "--env", "TOKEN=hunter2")

    def token_after_crash():
        tree.wait_replaced("job@x", tree.kill("job@x"))
        return variables(tree, "job@x").get("TOKEN")

    tree.crash_daemon()
    assert token_after_crash() == "hunter2"
    tree.ctl("upgrade")
    tree.write(history, *jobs(env={"NEW": "1"}))
    tree.ctl("reload")
    assert {"NEW": "1", "TOKEN": "hunter2"}.items() <= variables(tree, "job@x").items()
    tree.crash_daemon()
    assert token_after_crash() == "hunter2"

    tree.ctl("stop", "job@x")
    tree.ctl("spawn", "jobs", "--name", "x")
    assert "TOKEN" not in variables(tree, "job@x")
    tree.ctl("spawn", "jobs", "--name", "last")
    with tree.ctl_later("events", "-n", "1000", "--json", "--timeout", f"{PATIENCE:.0f}s") as follower:
        events = "".join(itertools.takewhile(lambda line: "job@last" not in line, follower.stdout))
        follower.kill()
    assert "spawn jobs" in events
    assert "hunter2" not in events + tree.stderr() + (folder / "history").read_text()


def test_hooks_probes_and_exec_get_the_variables(supd, folder):
    def note(what):
        return f'echo "{what} $KEY" >>notes'

    keys = {what: note(what) for what in ("before_start", "after_exit")}
    stop = note("stop_command") + "; kill $SUPD_PID"
    tree = supd(*jobs(ready={"command": note("probe")}, stop_command=stop, **keys))
    tree.ctl("spawn", "jobs", "--env", "KEY=v")
    assert tree.ctl("exec", "job@1", "--", "printenv", "KEY").stdout == "v\n"
    tree.ctl("stop", "job@1")
    eventually(lambda: "after_exit" in (folder / "notes").read_text())
    lines = (folder / "notes").read_text().splitlines()
    assert lines == ["before_start v", "probe v", "stop_command v", "after_exit v"]


def test_all_below_a_supervisor_template_get_the_variables(supd):
    tree = supd(
        pool("tenants", "tenant"),
        supervisor("tenant", "app", "jobs"),
        worker("app", ["sleep", "inf"]),
        *jobs(),
    )
    tree.ctl("spawn", "tenants", "--env", "A=outer", "--env", "B=outer")
    tree.ctl("spawn", "jobs@1", "--env", "B=inner")
    assert {"A": "outer", "B": "outer"}.items() <= variables(tree, "app@1").items()
    assert {"A": "outer", "B": "inner"}.items() <= variables(tree, "job@1@1").items()


@pytest.mark.parametrize(
    "word, cause", [("A", 'NAME=VALUE, not "A"'), ("=1", 'NAME=VALUE, not "=1"'), ("A=\udcff", "not UTF-8")]
)
def test_a_bad_variable_is_refused(supd, word, cause):
    tree = supd(*jobs())
    assert cause in tree.ctl("spawn", "jobs", "--env", word, status=2).stderr
    assert tree.children("jobs") == []
