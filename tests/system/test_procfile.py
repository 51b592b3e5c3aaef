"""`supd Procfile`: the file runs as it does under foreman."""

import json
import os
import signal
import socket
import subprocess

from pathlib import Path

import pytest
from harness import PYTHON, eventually, free_port, run

NOTE = 'echo "$PS|$PORT|$GREETING|$(pwd)|$(printf %s "a  b")" >../$PS.new && mv ../$PS.new ../$PS'
NOTE += "; exec sleep inf"


def write_project(directory, procfile, env=None):
    Path(directory).mkdir(exist_ok=True)
    Path(directory, "Procfile").write_text(procfile)
    if env is not None:
        Path(directory, ".env").write_text(env)


def take_notes(*names):
    files = [Path(f"{name}.1") for name in names]
    eventually(lambda: all(file.exists() for file in files))
    notes = [file.read_text() for file in files]
    for file in files:
        file.unlink()
    return notes


@pytest.mark.parametrize("env", [None, "PORT=3000\nGREETING='from the file'\n"], ids=["plain", "env"])
def test_processes_get_what_foreman_gives_them(supd, monkeypatch, env):
    monkeypatch.setenv("GREETING", "from the shell")
    monkeypatch.setenv("PORT", "7000")
    write_project("app", f"jobs: {NOTE}\n# a comment\nweb: {NOTE}\n", env)
    with subprocess.Popen(["foreman", "start"], cwd="app", stdout=subprocess.DEVNULL) as foreman:
        try:
            expected = take_notes("jobs", "web")
        finally:
            foreman.terminate()

    before = sorted(os.listdir("app"))
    supd(file="app/Procfile")
    assert take_notes("jobs", "web") == expected
    assert sorted(os.listdir("app")) == before


def test_a_watcher_keeps_its_input_and_a_reload_reads_the_file_anew(supd, folder):
    write_project(".", "watcher: cat\n")
    (folder / ".env").mkdir()  # as a Python virtual environment is
    tree = supd(file="Procfile")
    watcher = tree.pid("watcher")
    tree.write("watcher: cat\nweb: echo port $PORT; exec sleep inf\nstray words\n")
    assert "Procfile:3: warning: left out" in tree.ctl("reload").stdout
    tree.wait_output("web port 5100$")
    tree.write("watcher: cat\n\nweb: echo 'unclosed\n")
    assert "Procfile:3: error: command" in tree.ctl("reload", status=1).stderr
    assert tree.pid("watcher") == watcher


def test_check_names_the_line_of_the_procfile(folder):
    write_project(".", "# servers\nweb: sleep inf\njobs: no-such-program\n", "PORT=eighty\n")
    checked = run("supd", "--check", "Procfile")
    assert 'Procfile:3: warning: the program "no-such-program" is not found' in checked.stderr
    assert "PORT is not a number" in checked.stderr and "eighty" not in checked.stderr
    assert checked.stdout == "Procfile is valid, with 2 workers\n"
    assert "supd Procfile" in run("supd", status=2).stderr


def test_an_imported_tree_runs_the_code_of_the_checkout_that_it_is_in(supd):
    write_project("first", "a: cat\nweb: echo $(pwd) $PORT; exec cat\n", "PORT=3000\n")
    run("sh", "-c", "supctl import first/Procfile >first/supd.toml && cp -r first second")
    Path("second/.env").write_text("PORT=4000\n")
    supd(file="second/supd.toml").wait_output(r"web /\S+/second 4100$")


def test_two_checkouts_run_side_by_side(supd, sandbox, folder):
    def ask(place, status=0):
        return run(*sandbox, "env", "-C", place, "supctl", "ping", "--json", status=status)

    trees = {}
    for name, port in ("first", 3000), ("second", 4000):
        write_project(name, "web: echo $PORT; exec cat\n", f"PORT={port}\n")
        Path(name, "src").mkdir()
        under = [*sandbox, "env", "-C", name]
        trees[name] = supd(file=None, flags=["--dev"], socket=None, under=under, wait=False)
        trees[name].wait_output(f" {port}$")
    for name in trees:
        assert json.loads(ask(f"{name}/src").stdout)["file"] == f"{folder}/{name}/Procfile"

    trees["second"].send(signal.SIGTERM)
    trees["second"].wait_exit()
    assert f"no supd is running {folder}/second/Procfile" in ask("second", status=3).stderr


def test_tests_run_against_a_stack_and_give_their_status(folder):
    port = free_port()
    Path(".env").write_text(f"PORT={port}\n")
    Path("supd.toml").write_text(
        f"""
        daemon.env_file = ".env"
        [worker.web]
        command = "{PYTHON} -m http.server --bind 127.0.0.1 $PORT"
        ready = {{ tcp = "127.0.0.1:${{env:PORT}}" }}
        """
    )
    Path("test_web.py").write_text(
        "import os, urllib.request\n"
        "opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))\n"
        "def test_page(): assert opener.open(f'http://127.0.0.1:{os.environ[\"PORT\"]}/').status == 200\n"
        "def test_that_fails(): assert False\n"
    )
    pytest_line = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", PYTHON, "-m", "pytest", "-q"]
    result = run("supd", "--socket", "control", "supd.toml", "--", *pytest_line, status=1)
    assert "1 failed, 1 passed" in result.stdout
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
