"""`--dev`, `--only` and `--detach`."""

import json
import os
import signal
import subprocess
import tomllib
from pathlib import Path

from harness import PYTHON, actor, alive, descriptors, environment, eventually, run, supervisor, worker

DEV = ["--dev"]


def settings(tree, name):
    (table,) = tomllib.loads(tree.ctl("show", name).stdout).values()
    (keys,) = table.values()
    return keys


def save(path, text):
    """As most editors do."""
    Path("new").write_text(text)
    Path("new").rename(path)


def test_the_defaults_yield_to_the_file_and_reach_added_workers_and_supervisor_processes(supd):
    Path(".env").write_text("GREETING=hello\n")
    Path("inner.toml").write_text(worker("deep", "sleep inf"))
    tree = supd(
        worker("plain", "sleep inf"),
        worker("own", "sleep inf", optional=False, keep_trying=False, tty=False),
        worker("apart", "sleep inf", stdin="null"),
        supervisor("strict", intensity=2, backoff={"min": "1s"}),
        supervisor("inner", file="inner.toml"),
        flags=DEV,
    )
    tree.ctl("upgrade")
    tree.crash_daemon()
    assert tree.ctl("reload").stdout.startswith("nothing has changed")
    tree.ctl("add", "root", "added", "--", "sleep", "inf")
    for name in "plain", "added", "inner/deep":
        assert settings(tree, name).items() >= {"optional": True, "keep_trying": True, "tty": True}.items()
        assert environment(tree.pid(name))["GREETING"] == "hello"
    assert not settings(tree, "own").keys() & {"optional", "keep_trying", "tty"}
    assert "tty" not in settings(tree, "apart")
    assert settings(tree, "root")["intensity"] == "infinity"
    assert settings(tree, "strict").items() >= {"intensity": 2, "backoff": {"min": "1s", "max": "2s"}}.items()


def test_a_syntax_error_takes_down_one_worker_and_a_task_runs_once(supd):
    Path("app.py").write_text("def broken(\n")
    Path("Procfile").write_text("wrong: false\n")
    Path("Procfile.dev").write_text(f"web: sleep inf\njobs: {PYTHON} -S app.py\ntask: echo ran >>runs\n")
    assert run("supd", "--check", "--dev", "--strict").stdout == "Procfile.dev is valid, with 3 workers\n"
    tree = supd(file=None, flags=DEV)
    web = tree.pid("web")
    tree.wait_until("jobs", lambda node: node["restarts"] >= 3, "tried again")
    save("app.py", "import time\nprint('mended', flush=True)\ntime.sleep(1000)\n")
    tree.wait_output("mended$")
    tree.wait_state("task", "done")
    assert tree.pid("web") == web and Path("runs").read_text() == "ran\n"


def test_saving_a_source_file_ends_the_backoff_of_a_worker_that_has_no_watch(supd):
    Path("app.py").write_text("def broken(\n")
    hour = supervisor("root", backoff={"min": "1h", "max": "1h"})
    tree = supd(hour, worker("web", "sleep inf"), worker("jobs", f"{PYTHON} -S app.py"), flags=DEV)
    web = tree.pid("web")
    tree.wait_log("jobs still fails")
    save("app.py", "def broken(\n")
    tree.wait_log("changed; starting jobs\n.*jobs still fails")
    tree.wait_state("jobs", "restarting")
    Path("data.sqlite").touch()
    save("app.py", "import time\nprint('mended')\ntime.sleep(1000)\n")
    tree.wait_output("mended$")
    assert tree.stderr().count("| app.py changed; starting jobs\n") == 2
    assert tree.pid("web") == web


def test_the_log_of_an_edit_lists_the_restarts_once_and_has_warnings_apart(supd):
    Path("Procfile").write_text("web: sleep inf\njobs: sleep inf\n")
    tree = supd(file=None, flags=DEV)
    save(".env", "A=1\n")
    tree.wait_log(r"\| reloading: restart web and jobs$")
    save("Procfile", "web: sleep inf\njobs sleep inf\n")
    tree.wait_log(r"\| \S*Procfile:2: warning: left out")
    tree.wait_log(r"\| reloading: remove jobs$")


def test_an_edit_reloads_the_tree_and_a_broken_one_is_harmless(supd):
    main = 'include = ["conf.d/*.toml"]\n' + worker("a", "sleep inf")
    tree = supd(main, flags=DEV)
    first = tree.pid("a")
    Path("conf.d").mkdir()
    save("conf.d/b.toml", worker("b", "sleep inf"))
    tree.wait_state("b")

    Path("c.toml").write_text("[worker.c\n")
    save("supd.toml", main.replace("]", ', "c.toml"]', 1))
    tree.wait_log(r"c.toml:1:\d+: error: not valid TOML")
    tree.ctl("upgrade")
    save("c.toml", worker("c", "sleep inf"))
    tree.wait_state("c")
    assert tree.pid("a") == first

    with tree.daemon_down():
        save(".env", "A=1\n")
    second = tree.wait_replaced("a", first)["pid"]
    save(".env", "A=2\n")
    assert environment(tree.wait_replaced("a", second)["pid"])["A"] == "2"


def test_only_leaves_the_rest_stopped_on_purpose(supd):
    parts = actor("db"), actor("web"), worker("api", "sleep inf", listen=["unix:api.sock"]), actor("jobs")
    tree = supd(*parts, flags=["--only", "jobs,db"])
    assert tree.notes() == ["start db", "start jobs"]
    assert tree.state("web") == "stopped" and not Path("api.sock").exists()
    tree.ctl("health")
    tree.ctl("start", "web")
    tree.expect("start web")
    assert 'did you mean "jobs"' in run("supd", "--only", "db,job", "supd.toml", status=2).stderr


def detach(*arguments, status=0):
    """`run` reads to the end of both streams, so it returns only if supd has let go of them."""
    return run("supd", "--detach", "--socket", "control", *arguments, status=status, input="")


def ctl(*arguments):
    return run("supctl", "--socket", "control", *arguments).stdout


def test_detach_returns_when_the_tree_is_up_and_lets_go_of_the_streams(folder):
    slow = worker("slow", "sleep 0.2; echo listening; exec sleep inf", ready={"log": "listening"})
    Path("supd.toml").write_text(slow + worker("loud", "echo hello; exec sleep inf", output="inherit"))
    assert detach().stdout == ""
    assert json.loads(ctl("status", "--json"))["state"] == "running"
    eventually(lambda: "hello" in ctl("logs"))
    pid = json.loads(ctl("ping", "--json"))["pid"]
    assert os.getsid(pid) == pid and {descriptors(pid)[fd] for fd in (0, 1, 2)} == {"/dev/null"}
    assert "already" in detach(status=1).stderr

    ctl("upgrade")
    assert json.loads(ctl("ping", "--json"))["pid"] == pid
    ctl("shutdown")
    eventually(lambda: not alive(pid))


def test_detach_says_why_the_tree_is_not_up(folder):
    Path("supd.toml").write_text("[worker.a]\n")
    assert "worker a has no command" in detach(status=2).stderr
    Path("supd.toml").write_text(worker("a", "echo no database; exit 3", ready="notify"))
    assert "no database" in detach(status=1).stderr
    assert "does not go with a command" in detach("supd.toml", "--", "true", status=2).stderr


def test_interrupting_detach_stops_the_tree(folder):
    Path("supd.toml").write_text(worker("a", "touch began; exec sleep inf", ready="notify"))
    with subprocess.Popen(["supd", "--detach", "--socket", "control"], stderr=subprocess.DEVNULL) as waiting:
        eventually(Path("began").exists)
        waiting.terminate()
    assert waiting.returncode == 128 + signal.SIGTERM and not Path("control").exists()
