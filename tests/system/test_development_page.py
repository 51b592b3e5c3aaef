"""The loop of docs/development.md, typed into tmux, on etc/examples/greeter."""

import os
import re
import shutil
import socket
from pathlib import Path

from harness import PYTHON, Tmux, free_port, run

PROJECT = Path(__file__).parents[2]
PAGE = (PROJECT / "docs/development.md").read_text()


def type_from_page(terminal, command):
    assert command in PAGE
    terminal.press(command, "Enter")


def test_the_pages_loop(folder, monkeypatch):
    ignored = shutil.ignore_patterns("jobs.sock", "supd.toml")
    shutil.copytree(PROJECT / "etc/examples/greeter", folder, ignore=ignored, dirs_exist_ok=True)
    port = free_port()
    Path(".env").write_text(f"PORT={port}\n")
    for name in "PYTHONUNBUFFERED", "PORT":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{os.environ['SUPD_BIN']}:{Path(PYTHON).parent}:{os.environ['PATH']}")
    log, shell = (Tmux(folder / name, "PS1='$ ' exec sh", height=60) for name in ("first", "second"))
    jobs = Path("jobs.py")
    source = jobs.read_text()

    type_from_page(log, "supd --dev")
    log.shows(rf"web  \| listening on http://127.0.0.1:{port}$")
    log.shows(r"jobs \| waiting for jobs$")

    jobs.write_text(source + "def broken(\n")
    type_from_page(shell, "supctl restart jobs")
    log.shows("jobs still fails as above")
    # A retry that found the file empty would exit 0, and be the last.
    Path("new").write_text(source.replace("    return f", "    breakpoint()\n    return f"))
    Path("new").rename(jobs)
    log.shows(r"(?s)still fails.*waiting for jobs")
    assert log.screen().count("SyntaxError") == 1 and log.screen().count("listening") == 1

    with socket.create_connection(("127.0.0.1", port)) as browser:
        browser.sendall(b"GET /Ada HTTP/1.0\r\n\r\n")
        log.shows(r"jobs \| greeting Ada$")
        log.shows("jobs waits at the prompt")
        type_from_page(shell, "supctl attach jobs")
        shell.shows(r"^\(Pdb\)")
        shell.press("name = 'Grace'", "Enter", "continue", "Enter")
        assert b"Hello, Grace!\n" in browser.makefile("rb")
    shell.press("C-\\")
    shell.shows("detached from jobs")
    type_from_page(shell, "supctl top")
    shell.shows("Workers: 2 running")

    log.press("C-c")
    log.shows(r"everything has stopped\n\$")

    jobs.write_text(source)
    Path("supd.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", PAGE)[1])
    assert "1 passed" in run("supd", "supd.toml", "--", PYTHON, "-m", "pytest").stdout
