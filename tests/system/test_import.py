"""supctl import: what it prints runs the same processes as the file that it read."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import argv, descendants, environment, eventually, proc_status, run

MAIN = """\
[supervisord]
nodaemon = true
logfile = %(here)s/supervisord.log
childlogdir = %(here)s
environment = SHARED="for all",REPLACED="early"

[include]
files = conf.d/*.conf

[group:shop]
programs = web, jobs

[program:web]
command = %(here)s/idle web --title "two words" 'it''s' 100%% $HOME ${env:HOME} ""
    --group=%(group_name)s "%(ENV_OUTER)s" %(ENV_SHARED)s  ; a comment
directory = %(here)s/conf.d
user = nobody
umask = 027
environment =
    REPLACED="late, and with a comma",
    PLAIN=/a/b:c,
    FROM_OUTSIDE="<%(ENV_OUTER)s>",
    LONG="LONG_VALUE"
stdout_logfile = %(here)s/web.log
redirect_stderr = true

[program:jobs]
command = %(here)s/idle jobs 80%(process_num)02d
process_name = job%(process_num)d
numprocs = 2
environment = SLOT=%(process_num)d

[program:dormant]
command = %(here)s/idle dormant
autostart = false
""".replace(
    "LONG_VALUE", "x" * 1000
)

INCLUDED = """\
[program:queue]
command = %(here)s/../idle queue %(process_num)d
process_name = queue%(process_num)d
numprocs = 3
numprocs_start = 1
directory = %(here)s
user = 1
startsecs = 2
"""


def import_tree(folder, source):
    result = run("supctl", "import", source)
    (folder / "supd.toml").write_text(result.stdout)
    run("supd", "--check")
    return result


def is_shared(variable):
    return not variable.startswith("SUPD_")


def describe(pid):
    status = proc_status(pid)
    return {
        "environment": {name: value for name, value in environment(pid).items() if is_shared(name)},
        "folder": os.readlink(f"/proc/{pid}/cwd"),
        **{key: status[key] for key in ("Uid", "Gid", "Groups", "Umask")},
    }


def programs_below(supervisor, count):
    def running():
        return [pid for pid in descendants(supervisor) if argv(pid)[:1] == ["/bin/sh"]]

    # An exec shows the arguments a moment before the environment.
    eventually(lambda: sum(bool(environment(pid)) for pid in running()) == count)
    return {tuple(argv(pid)): describe(pid) for pid in running()}


@pytest.mark.root
def test_programs_run_as_they_do_under_supervisord(supd, folder, monkeypatch):
    monkeypatch.setenv("OUTER", "from outside")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")  # or Python adds a locale of its own
    Path("idle").write_text("#!/bin/sh\nread -r line\n")
    Path("idle").chmod(0o755)
    Path("conf.d").mkdir()
    Path("conf.d/queue.conf").write_text(INCLUDED)
    Path("supervisord.conf").write_text(MAIN)

    with subprocess.Popen(["supervisord", "-c", "supervisord.conf"], stdout=subprocess.DEVNULL) as original:
        try:
            expected = programs_below(original.pid, 6)
        finally:
            original.terminate()

    imported = import_tree(folder, "supervisord.conf")
    assert imported.stderr == "" and str(folder) not in imported.stdout
    for file in ("supd.toml", "supervisord.conf"):
        tree = supd(file=file, wait=False)
        assert programs_below(tree.process.pid, 6) == expected
        tree.terminate()


def test_a_procfile_runs_in_its_folder_with_its_env_file_and_a_port(supd, folder, monkeypatch):
    monkeypatch.setenv("PORT", "8123")
    Path("app").mkdir()
    Path("app/.env").write_text("GREETING=hello\n")
    Path("app/Procfile").write_text(
        "web: echo $GREETING $PORT $(cat migrated) && exec sleep inf\nrelease: echo yes > migrated\n"
    )
    assert import_tree(folder, "app/Procfile").stderr == ""
    supd().wait_output("web hello 8123 yes$")
    assert Path("app/migrated").exists()


def test_a_bad_file_prints_no_tree(folder):
    Path("bad.conf").write_text("[program:web]\ncommand = web\nautorestart = maybe\n")
    result = run("supctl", "import", "bad.conf", status=1)
    assert result.stdout == ""
    assert "bad.conf:3: autorestart" in result.stderr
