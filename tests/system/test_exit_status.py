"""What supd exits with: after a give-up, a stop, and an automatic shutdown."""

import signal

import pytest
from harness import actor, run, stays, supervisor, worker

ANY = {"auto_shutdown": "any_significant"}


def test_a_worker_that_always_fails_ends_supd_which_names_it_last(supd):
    tree = supd(actor("a"), actor("b"), worker("database", "exit 7"), wait=False)
    assert tree.wait_exit() == 1
    tree.expect("start a", "start b", "stop b", "stop a")
    last_line = tree.stderr().splitlines()[-1]
    assert "database" in last_line and " 7" in last_line
    assert "infinity" in tree.stderr()


def test_exit_143_on_a_stop_is_no_error(supd):
    tree = supd(actor("jvm", "--stop-status 143"), actor("other", "--stop-status 143"))
    tree.ctl("stop", "jvm")
    assert tree.state("jvm") == "stopped"
    assert tree.terminate() == 0


@pytest.mark.parametrize("number, status", [(signal.SIGUSR1, 0), (signal.SIGUSR2, 3), (signal.SIGKILL, 137)])
def test_a_batch_job_takes_its_sidecars_along_and_passes_on_its_status(supd, number, status):
    job = actor("job", restart="temporary", significant=True)
    tree = supd(supervisor("root", **ANY), actor("proxy"), actor("shipper"), job)
    tree.kill("job", number)
    assert tree.wait_exit() == status
    tree.expect("stop shipper", "stop proxy")


def test_all_significant_waits_for_the_last_and_exits_as_the_first_that_failed(supd):
    jobs = [actor(name, restart="temporary", significant=True) for name in "abc"]
    tree = supd(supervisor("root", auto_shutdown="all_significant"), *jobs)
    tree.crash("b")
    tree.wait_state("b", "failed")
    tree.kill("a")
    tree.wait_state("a", "failed")
    tree.finish("c")
    assert tree.wait_exit() == 3


def test_a_significant_supervisor_that_gave_up_gives_1(supd):
    inner = supervisor("inner", "a", intensity=0, restart="transient", significant=True)
    tree = supd(supervisor("root", "inner", **ANY), inner, actor("a"))
    tree.crash("a")
    assert tree.wait_exit() == 1


def test_a_stop_by_hand_sets_off_no_automatic_shutdown(supd):
    tree = supd(supervisor("root", **ANY), actor("a"), actor("job", restart="transient", significant=True))
    tree.ctl("stop", "job")
    stays(lambda: tree.state("a") == "running")


@pytest.mark.parametrize(
    "call", ["supd --no-such-option", "supd a b", "supd missing.toml", "supctl fly", "supctl stop", "supctl"]
)
def test_a_bad_call_exits_2(folder, monkeypatch, call):
    monkeypatch.setenv("SUPD_SOCKET", str(folder / "control"))
    result = run(*call.split(), status=2)
    assert result.stderr or result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sock x", "the argument --sock was not expected"),
        ("-x", "the argument -x was not expected"),
        ("--socket", "--socket needs a value"),
        ("--socket a --socket=b", "--socket is given twice"),
        ("--dev=false", "--dev takes no value; give it alone, or leave it out"),
        ("--strict", "--strict requires --check"),
        ("--log-format xml", '--log-format takes text, json, raw or pretty, and not "xml"'),
    ],
)
def test_a_bad_option_of_supd_is_named(folder, options, message):
    assert run("supd", *options.split(), status=2).stderr.startswith(f"supd: {message}\n")


@pytest.mark.parametrize(
    "line", ["--check t.toml", "t.toml --check", "--check=true --socket=s t.toml --strict"]
)
def test_the_options_of_supd_go_in_any_order(folder, line):
    (folder / "t.toml").write_text('worker.a.command = ["sleep", "inf"]\n')
    assert run("supd", *line.split()).stdout == "t.toml is valid, with 1 worker\n"


@pytest.mark.parametrize(("value", "status"), [("1", 2), ("yes", 2), ("false", 0), ("0", 0)])
def test_strict_still_takes_a_value(folder, value, status):
    (folder / "t.toml").write_text('worker.a.command = ["no-such-program"]\n')
    assert "warning" in run("supd", "--check=1", f"--strict={value}", "t.toml", status=status).stderr


@pytest.mark.parametrize("program", ["supd", "supctl"])
def test_help_and_version_need_no_tree(program):
    assert "--socket" in run(program, "--help").stdout
    assert run(program, "--version").stdout.startswith(f"{program} ")


@pytest.mark.parametrize(
    "options, code, status", [([], 2, 2), (["--distinct-status"], 2, 1), (["--distinct-status"], 3, 3)]
)
def test_distinct_status_keeps_2_for_a_bad_file(folder, options, code, status):
    job = worker("job", f"exit {code}", restart="temporary", significant=True)
    (folder / "supd.toml").write_text(supervisor("root", **ANY) + job)
    assert (
        f"exiting with status {status}" in run("supd", *options, "--socket", "control", status=status).stderr
    )
