"""`before_start` and `after_exit`."""

import os
import signal
from pathlib import Path

import pytest
from harness import NOBODY, HungMount, actor, alive, daemon, eventually, pool, run, stays, worker


def note(words):
    return f'echo "{words}" >>"$JOURNAL"'


def held(name):
    """A hook that lasts until the file `go` exists."""
    wait = "until test -e go; do sleep 0.01; done"
    return "; ".join([note(f"{name} begins"), wait, f"echo {name} says", note(f"{name} ends")])


@pytest.fixture(params=["crash", "upgrade"])
def interrupt(request):
    return lambda tree: tree.crash_daemon() if request.param == "crash" else tree.call("upgrade")


def test_hooks_surround_every_run_and_are_told_how_it_ended(supd):
    after = note("after: $SUPD_REASON, ${SUPD_EXIT_CODE-none}, ${SUPD_EXIT_SIGNAL-none}")
    tree = supd(actor("a", before_start=note("before $SUPD_NAME"), after_exit=after))
    assert tree.notes() == ["before a", "start a"]
    tree.crash("a")
    tree.expect("after: exited with status 3, 3, none", "before a", "start a")
    tree.wait_state("a")
    tree.kill("a")
    tree.expect("after: was killed by signal KILL, none, KILL", "before a", "start a")
    assert tree.terminate() == 0
    assert tree.take_notes() == ["stop a", "after: was stopped with its supervisor, 0, none"]


@pytest.mark.root
def test_a_hook_runs_as_its_worker_does_once_the_directories_are_made(supd, folder):
    hook = 'echo "$(id -u) $WORD ${instance:id} $(umask)" >>seen && touch "$SUPD_STATE_DIR/mark"'
    keys = {
        "user": NOBODY,
        "directory": "data",
        "directories": ["data"],
        "umask": "027",
        "scratch_state": True,
    }
    command = 'test -e "$SUPD_STATE_DIR/mark" && exec actor'
    (folder / "run").chmod(0o755)
    tree = supd(
        pool("p", "a", 1),
        worker("a", command, ready={"fd": 3}, env={"WORD": "hi"}, before_start=hook, after_exit=hook, **keys),
    )
    assert tree.terminate() == 0 and "failed" not in tree.stderr()
    assert Path("data/seen").read_text() == f"{NOBODY} hi 1 0027\n" * 2


def test_a_before_start_that_fails_is_a_failed_start_with_its_output(supd):
    hook = "echo no schema; exit 4"
    tree = supd(actor("a", autostart=False, before_start=hook, after_exit=note("after")))
    error = tree.ctl("start", "a", status=1).stderr
    assert "before_start failed (exit status 4)" in error and "no schema" in error
    assert "no schema" in tree.ctl("why", "a").stdout and "no schema" in tree.ctl("logs", "a").stdout
    assert tree.state("a") == "failed" and tree.notes() == []


def test_a_before_start_that_cannot_be_run_is_named_by_check_and_at_the_start(supd):
    tree = supd(actor("a", before_start=["./missing"]), wait=False)
    assert tree.wait_exit() == 1 and "before_start failed" in tree.stderr() and "missing" in tree.stderr()
    assert "before_start" in run("supd", "--check", "supd.toml", status=None).stderr


def test_a_before_start_that_outlasts_the_start_timeout_is_ended(supd):
    hook = "trap '' TERM; sleep 7401"
    tree = supd(actor("a", autostart=False, before_start=hook, start_timeout="200ms", shutdown="100ms"))
    assert "no end within the start_timeout of 200ms" in tree.ctl("start", "a", status=1).stderr
    eventually(lambda: not tree.find("sleep", "7401"))


def test_a_stop_gives_a_before_start_term_and_the_worker_never_starts(supd):
    hook = "actor --name hook --cleanup 50"
    tree = supd(actor("a", before_start=hook, shutdown="1h", stop_signal="HUP"), wait=False)
    tree.expect("start hook")
    assert "before_start is running" in tree.ctl("why", "a").stdout
    assert tree.terminate() == 0
    tree.expect("stop hook", "gone hook")


def test_nothing_that_a_hook_starts_outlives_it(supd):
    hook = "setsid sleep 7402 & echo $! >>left"
    tree = supd(actor("a", before_start=hook, after_exit=hook))
    tree.ctl("restart", "a")
    left = list(map(int, Path("left").read_text().split()))
    assert len(left) == 3
    eventually(lambda: not any(map(alive, left)))


def test_only_the_next_start_and_supds_exit_wait_for_after_exit(supd):
    tree = supd(actor("first"), actor("a", after_exit=held("after")))
    tree.ctl("stop", "a")
    tree.ctl("start", "a", "--no-wait")
    tree.expect("stop a", "after begins")
    stays(lambda: tree.take_notes() == [], 0.1)
    Path("go").touch()
    tree.expect("after ends", "start a")
    tree.wait_state("a")
    os.unlink("go")
    tree.send(signal.SIGTERM)
    tree.expect_in_any_order("stop a", "after begins", "stop first")
    stays(tree.running, 0.1)
    Path("go").touch()
    assert tree.wait_exit() == 0 and tree.stdout().count("after says") == 2


def test_the_shutdown_timeout_also_ends_an_after_exit(supd):
    tree = supd(daemon(shutdown_timeout="500ms"), actor("a", after_exit="sleep 7403"))
    tree.terminate()
    assert "the after_exit of a failed: killed after 1s" in tree.stderr() and not tree.find("sleep", "7403")


def test_why_has_the_output_of_both_hooks_and_the_failure_of_after_exit(supd):
    hooks = {"before_start": "echo prepared", "after_exit": "echo cannot clean; exit 2"}
    tree = supd(worker("a", "echo ran; exit 3", restart="temporary", **hooks))
    tree.wait_log("the after_exit of a failed: exit status 2: cannot clean")
    why = tree.call("why", name="a")
    assert why["output"] == ["prepared", "ran", "cannot clean"]
    assert "after_exit of a failed" in "\n".join(why["text"])


def test_a_reload_changes_hooks_with_no_restart_and_plan_lists_them(supd):
    tree = supd(actor("a"))
    tree.write(actor("a", before_start=note("before"), after_exit=note("after")))
    tree.ctl("reload")
    steps = [line.strip() for line in tree.ctl("plan", "restart", "a").stdout.splitlines()[1:5]]
    assert steps == ["stop a", "run the after_exit of a", "run the before_start of a", "start a"]
    tree.ctl("restart", "a")
    tree.expect("stop a", "after", "before", "start a")


def test_a_before_start_is_waited_for_and_not_run_again(supd, interrupt):
    tree = supd(actor("a", before_start=held("before")), wait=False)
    tree.expect("before begins")
    interrupt(tree)
    stays(lambda: tree.take_notes() == [], 0.1)
    Path("go").touch()
    tree.expect("before ends", "start a")
    tree.wait_output("before says")


def test_an_after_exit_is_waited_for_and_not_run_again(supd, interrupt):
    tree = supd(actor("a", after_exit=held("after")))
    tree.crash("a")
    tree.expect("after begins")
    interrupt(tree)
    stays(lambda: tree.take_notes() == [], 0.1)
    Path("go").touch()
    tree.expect("after ends", "start a")
    assert "after says" in tree.ctl("why", "a").stdout


@pytest.mark.namespaces
@pytest.mark.parametrize(
    "keys", [{"before_start": ["nas/hook"]}, {"before_start": "true", "env_file": "nas/env"}]
)
def test_a_before_start_on_a_hung_file_system_times_out(supd, folder, keys):
    with HungMount(folder / "nas") as mount:
        mount.answer()
        tree = supd(actor("a", autostart=False, start_timeout="200ms", **keys), under=mount.enter)
        mount.hang()
        error = tree.ctl("start", "a", status=1).stderr
        assert "before_start" in error and "still waiting for" in error


@pytest.mark.parametrize("replace", ["upgrade", "recovery"])
def test_hooks_and_exec_keep_the_scratch_directory_under_a_new_daemon(supd, replace):
    script = 'touch "$SUPD_STATE_DIR/mark"; echo marked; exec sleep 100'
    hook = 'ls "$SUPD_STATE_DIR/mark"'
    tree = supd(worker("a", script, scratch_state=True, ready={"log": "marked"}, after_exit=hook))
    tree.ctl("wait", "a")
    if replace == "upgrade":
        tree.ctl("upgrade")
    else:
        tree.crash_daemon()
    tree.ctl("exec", "a", "--", "sh", "-c", hook)
    tree.ctl("stop", "a")
    tree.wait_log("the after_exit of a has finished")


def test_plan_leaves_out_the_hooks_of_a_worker_that_is_being_retried_anyway(supd):
    tree = supd(actor("a"), worker("b", "sleep 100", before_start="false", autostart=False, keep_trying=True))
    tree.ctl("start", "b", status=1)
    tree.ctl("wait", "b", "--state", "restarting")
    assert "of b" not in tree.ctl("plan", "restart", "a").stdout
