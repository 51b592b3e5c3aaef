"""A supervisord.conf means what it means there, both as `supd FILE` and after `supctl import`."""

import os
import stat
from pathlib import Path

import pytest
from harness import NOBODY, argv, eventually, run, stays

HEAD = "[supervisord]\nnodaemon=true\n"
IDLE = "command=sleep 1000\nstartsecs=0\n"


def write_conf(text):
    Path("supervisord.conf").write_text(HEAD + text)


def import_conf(text):
    write_conf(text)
    return run("supctl", "import", "supervisord.conf")


@pytest.fixture(params=["as it is", "imported"])
def start(request, supd):
    def start(text, **options):
        Path("supd.toml").write_text(import_conf(text).stdout)
        return supd(file="supd.toml" if request.param == "imported" else "supervisord.conf", **options)

    return start


def lines_of(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


@pytest.mark.parametrize("name", ["jobs", "root"])
def test_starting_a_group_starts_its_members_that_do_not_autostart(start, name):
    tree = start(
        f"[group:jobs]\nprograms=mail,sync\n[program:mail]\n{IDLE}autostart=false\n"
        f"[program:sync]\n{IDLE}process_name=%(program_name)s_%(process_num)02d\n"
        "numprocs=2\nautostart=false\n"
    )
    members = ["mail", "sync_00", "sync_01"]
    assert [tree.state(member) for member in members] == ["stopped"] * 3
    tree.ctl("start", name)
    assert [tree.state(member) for member in members] == ["running"] * 3


def test_a_program_started_by_hand_is_restarted_after_a_normal_exit(start):
    tree = start(
        '[program:tick]\ncommand=sh -c "echo x >> ticks; sleep 0.1"\n'
        "startsecs=0\nautostart=false\nautorestart=true"
    )
    tree.ctl("start", "tick")
    eventually(lambda: len(lines_of("ticks")) >= 3)


def test_an_early_exit_is_retried_whatever_autorestart_says(start):
    tree = start(
        "[program:flaky]\n"
        'command=sh -c "echo x >> tries; [ $(wc -l < tries) -ge 3 ] && exec sleep 1000; exit 1"\n'
        "autorestart=false\n"
    )
    tree.wait_state("flaky")
    assert len(lines_of("tries")) == 3


def test_a_program_that_uses_up_its_retries_stays_down_alone(start):
    tree = start(
        '[program:bad]\ncommand=sh -c "echo x >> tries"\nstartsecs=60\nstartretries=1\nautorestart=true\n'
        f"[program:good]\n{IDLE}"
    )
    tree.wait_state("bad", "failed")
    stays(lambda: len(lines_of("tries")) == 2 and tree.state("good") == "running")


def test_a_command_that_leaves_a_daemon_behind_is_warned_of(supd):
    imported = import_conf(
        '[program:legacy]\ncommand=sh -c "setsid sleep 1004 </dev/null >/dev/null 2>&1 &"\n'
        "startsecs=0\nautorestart=false\n"
    )
    assert "seems to leave a daemon behind, which supd will end" in imported.stderr
    supd(file="supervisord.conf").wait_log(r"supervisord.conf:4: .* seems to leave a daemon behind")


def test_a_command_is_split_after_its_variables_are_expanded(start):
    tree = start(
        "[program:whole]\ncommand=%(ENV_APP_CMD)s\nstartsecs=0\n"
        "[program:flags]\ncommand=sleep 1000 %(ENV_EXTRA)s\nstartsecs=0\n",
        env={"APP_CMD": "sleep '1000'", "EXTRA": ""},
    )
    for name in ("whole", "flags"):
        assert eventually(lambda: argv(tree.pid(name))) == ["sleep", "1000"]


@pytest.mark.root
def test_the_user_that_supd_is_already_needs_no_privilege(start, folder):
    os.chown(folder, NOBODY, 0)
    start(
        '[program:who]\ncommand=sh -c "echo $(id -u) $(id -g) > id"\n'
        "user=nobody\nstartsecs=0\nautorestart=false\n",
        under=["setpriv", f"--reuid={NOBODY}", "--regid=0", "--clear-groups"],
    )
    eventually(lambda: lines_of("id") == [f"{NOBODY} 0"])


QUIT_LISTENER = """\
[program:app]
command=sh -c "until [ -e listening ]; do sleep 0.05; done; exit 3"
startsecs=0
autorestart=false

[eventlistener:quit]
command=sh -c "echo READY; touch listening; read event; kill $PPID"
events=PROCESS_STATE_EXITED,PROCESS_STATE_FATAL
"""


def test_the_import_names_the_keys_that_replace_a_listener_that_ends_the_tree(folder):
    warnings = import_conf(QUIT_LISTENER).stderr
    assert "significant = true" in warnings and "auto_shutdown" in warnings


def test_a_listener_can_end_the_tree(start):
    assert start(QUIT_LISTENER, wait=False).wait_exit() == 0


@pytest.mark.root
def test_user_leaves_home_alone_and_others_can_read_a_log(start):
    start(
        'user=root\n[program:show]\ncommand=sh -c "echo HOME=$HOME; exec sleep 1000"\nstartsecs=0\n'
        "stdout_logfile=%(here)s/out.log\n",
        env={"HOME": "/srv/x"},
        umask=0o022,
    )
    eventually(lambda: lines_of("out.log") == ["HOME=/srv/x"])
    assert stat.S_IMODE(os.stat("out.log").st_mode) == 0o644


def test_a_program_is_sought_on_its_own_path_but_from_the_directory_of_supd(supd, folder):
    Path("app").mkdir()
    Path("app/idle").write_text("#!/bin/sh\nread -r line\n")
    Path("app/idle").chmod(0o755)
    write_conf(
        "[DEFAULT]\nstartsecs=0\nstartretries=0\n"
        '[program:found]\ncommand=idle\nenvironment=PATH="%(here)s/app"\n'
        "[program:missed]\ncommand=./idle\ndirectory=app\n"
        "[program:unclosed]\ncommand=sleep '1\n"
    )
    tree = supd(file="supervisord.conf")
    tree.wait_state("found")
    tree.wait_state("missed", "failed")
    tree.wait_state("unclosed", "failed")
    tree.wait_log("write its full path")


def test_a_reload_reads_the_includes_anew_and_names_the_line_of_an_error(supd):
    Path("conf.d").mkdir()
    write_conf("[inet_http_server]\nport=127.0.0.1:9001\n[include]\nfiles=conf.d/*.conf\n")
    Path("conf.d/a.conf").write_text(f"[program:a]\n{IDLE}")
    tree = supd(file="supervisord.conf")
    first = tree.pid("a")

    Path("conf.d/b.conf").write_text(f"[program:b]\n{IDLE}autorestart=maybe\n")
    assert "conf.d/b.conf:4: error: autorestart" in tree.ctl("reload", status=1).stderr
    Path("conf.d/b.conf").write_text(f"[program:b]\n{IDLE}")
    tree.ctl("reload")
    assert tree.state("b") == "running" and tree.pid("a") == first
    assert tree.stderr().count("XML-RPC") == 1


def test_dev_reloads_when_an_included_file_appears(supd):
    Path("conf.d").mkdir()
    write_conf(f"[include]\nfiles=conf.d/*.conf\n[program:a]\n{IDLE}")
    tree = supd(file="supervisord.conf", flags=["--dev"])
    Path("conf.d/b.conf").write_text(f"[program:b]\n{IDLE}")
    tree.wait_state("b")
