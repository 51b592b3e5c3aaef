"""What `supd --check` and `reload --dry-run` pass in silence can work."""

import json
import os
from pathlib import Path

import pytest
from harness import NOBODY, PID_1, actor, as_user, daemon, free_port, pool, python, run, worker

SECRET = "hunter2"
FILES = {
    "bad.env": f"A=1\n{SECRET}\n",
    "path.env": f"PATH=/{SECRET}\n",
    "long.env": f"KEY={SECRET * 20000}\n",
    "unjoined.env": f"OPTIONS={SECRET} \\\n  -Dname=value\n",
    "good.env": f"; note\nA={SECRET} \\\n  more\n",
    "crlf.sh": "#!/bin/sh\r\ntrue\r\n",
    "bom.sh": "\ufeff#!/bin/bash\ntrue\n",
    "lost.sh": "#!/no/such/shell\n",
    "env.sh": "#!/usr/bin/env no-such-shell\n",
    "words.sh": "#!/usr/bin/env sh -e\n",
    "good.sh": "#!/usr/bin/env sh\ntouch ran\n",
}


@pytest.fixture
def files(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    (folder / "foreign").write_bytes(Path("/bin/true").read_bytes().replace(b"/ld-", b"/no-", 1))
    (folder / "foreign").chmod(0o755)


def check(*parts, status=2, under=()):
    Path("supd.toml").write_text("\n".join(parts))
    return run(*under, "supd", "--check", "--strict", status=status).stderr


def job(command="true", **keys):
    return worker("a", command, ready="exit", **keys)


CANNOT_START = [
    (job(env_file="none.env"), "none.env: No such file"),
    (job(env_file="bad.env"), "bad.env:2: expected NAME=value"),
    (job(env_file="path.env"), "PATH is set by its env_file"),
    (job(env_file="long.env"), "KEY is longer than"),
    (job("./crlf.sh"), "CRLF"),
    (job("./crlf.sh $HOME && true"), "CRLF line endings"),
    (job("sh crlf.sh"), "save it with LF"),
    (job("./lost.sh"), "/no/such/shell does not exist"),
    (job("./env.sh"), '"no-such-shell" is not found'),
    (job("./words.sh"), "env -S"),
    (job("sh none.sh"), "none.sh does not exist"),
    (job("./foreign"), "dynamic loader"),
    (job("if true; then true"), "/bin/sh: "),
    (job(["test", "a", "&&", "true"]), "&& is only an argument"),
    (job(output={"file": "good.sh/log"}), "Not a directory"),
    (job(stderr={"file": "run"}), "run is a directory"),
    (job(listen=["unix:none/a.sock"]), "cannot make a socket in"),
    (job(listen=["unix:good.sh"]), "is not a socket"),
    (job(listen=["unix:" + "a" * 100]), "107 bytes at most"),
    (job(limits={"nofile": 2**40}), "cannot set the limit nofile"),
    (daemon(state_dir="good.sh") + job(scratch_state=True), "good.sh is not a directory"),
    pytest.param(job(user=NOBODY, directory="run"), "cannot enter the directory", marks=pytest.mark.root),
]


def by_fact(value):
    return "" if value.startswith("[") else value


@pytest.mark.parametrize("text, fact", CANNOT_START, ids=by_fact)
def test_the_check_names_what_then_fails_the_start(files, text, fact):
    report = check(text)
    assert fact in report and "1 warning," in report
    started = run("supd", "--socket", "control", "supd.toml", "--", "true", status=1)
    assert SECRET not in report + started.stderr


@pytest.mark.parametrize(
    "text, fact",
    [
        (job(limits={"rss": "30MB"}), "Linux ignores the limit rss"),
        (job(env={"KEY": "${file:/run/x}"}), "${file:...} is not replaced"),
        (job(env_file="unjoined.env"), "backslash at the end of OPTIONS"),
        (job("./bom.sh"), "byte order mark"),
        (job(stop_command="./crlf.sh"), "CRLF"),
    ],
    ids=by_fact,
)
def test_the_check_names_what_would_go_wrong_later(files, text, fact):
    report = check(text)
    assert fact in report and "1 warning," in report and SECRET not in report


def test_a_sound_worker_passes_and_nothing_is_run_or_made(files, folder):
    keys = {"env_file": "good.env", "output": {"file": "logs/a.log"}, "nice": 19, "limits": {"core": 0}}
    sockets = ["unix:a.sock", f"tcp:127.0.0.1:{free_port()}"]
    before = set(os.listdir())
    assert check(job("./good.sh && touch ran", listen=sockets, **keys), status=0) == ""
    assert set(os.listdir()) - before == {"supd.toml"}


def test_each_instances_own_file_is_checked(folder):
    for name in ("1.env", "2.env"):
        (folder / name).touch()
    template = job(env_file="${instance:id}.env")
    assert "3.env" in check(pool("p", "a", 3), template)
    check(pool("p", "a", 2), template, status=0)
    (folder / "1.env").unlink()
    check(pool("p", "a", 0), template, status=0)


def test_the_workers_of_a_supervisor_process_are_checked(folder):
    (folder / "inner.toml").write_text(job(env_file="none.env"))
    assert "inner.toml:4:1: warning" in check('supervisor.s.file = "inner.toml"')


@pytest.mark.root
@pytest.mark.parametrize(
    "text, fact",
    [
        (job(user="root"), "only a supd that runs as root can"),
        (job(nice=-5), "cannot set nice"),
        (job(output={"file": "logs/a.log"}), "cannot write to"),
    ],
    ids=by_fact,
)
def test_the_check_names_what_its_user_may_not_do(folder, text, fact):
    assert fact in check(text, under=as_user(NOBODY))


def test_a_dry_run_has_the_same_warnings_and_minds_no_port_that_the_tree_holds(supd, files):
    running = worker("web", "sleep inf", listen=[f"tcp:127.0.0.1:{free_port()}", "unix:web.sock"])
    tree = supd(running)
    assert tree.ctl("reload", "--dry-run").stdout == "nothing has changed\n"
    tree.write(running, job("./crlf.sh", env_file="bad.env", limits={"rss": 1}))
    said = tree.ctl("reload", "--dry-run").stdout
    assert all(fact in said for fact in ("CRLF", "bad.env:2", "rss")) and SECRET not in said
    assert tree.children() == ["web"]


@pytest.mark.namespaces
def test_default_timeouts_count_against_a_containers_time_only_in_one(folder):
    three = [worker(name, "true") for name in "abc"]
    assert check(*three, status=0) == ""
    assert "a shutdown can take 15s" in check(*three, under=PID_1)


def test_the_check_and_the_plan_name_the_worker_that_is_then_killed_unasked(supd):
    slow = [actor(name, "--stubborn", shutdown="200ms") for name in ("app", "proxy")]
    tree = supd(daemon(shutdown_timeout="300ms"), actor("db"), *slow)
    assert "db may get KILL without being asked" in run("supd", "--check").stderr
    assert json.loads(tree.ctl("plan", "shutdown", "--json").stdout)["killed_unasked"] == ["db"]
    tree.terminate()
    assert "stop db" not in tree.notes()


SERVER = """
    import socket
    server = socket.socket(fileno=3)
    while True:
        with server.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
"""


def test_the_check_and_a_roll_warn_that_a_sibling_can_answer_the_probe(supd):
    address = f"127.0.0.1:{free_port()}"
    tree = supd(
        pool("p", "a", 2),
        python("a", SERVER, listen=[f"tcp:{address}"], ready={"http": f"http://{address}/"}),
    )
    warning = "any instance of a can answer the ready probe of another"
    assert warning in run("supd", "--check").stderr
    assert warning in tree.ctl("restart", "p", "--rolling").stderr
