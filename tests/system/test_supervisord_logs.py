"""The log files of a supervisord.conf: the programs' files, the AUTO ones, and `logfile`."""

import os
import re
import shutil
import stat
from pathlib import Path

import pytest
from harness import NOBODY, PID_1, eventually, run, stays

SAYS = r"""sh -c "printf 'out\r\377';printf err >&2;exec sleep inf" """


def conf(program="", main="", more=""):
    return (
        f"[supervisord]\nnodaemon=true\nchildlogdir=auto\n{main}\n"
        f"[unix_http_server]\nfile=control\n[program:a]\ncommand={SAYS}\nstartsecs=0\n{program}\n{more}"
    )


def wait_bytes(path, expected):
    eventually(lambda: Path(path).exists() and Path(path).read_bytes() == expected)


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def automatic(stream):
    return sorted(Path("auto").glob(f"a-{stream}---*.log"))


@pytest.fixture
def supervisord(supd, folder):
    os.symlink(shutil.which("supd"), "supervisord")
    os.mkdir("auto")
    os.chmod("auto", 0o1777)

    def start(text, wait=True, **options):
        keys = {"program": folder / "supervisord", "flags": ["-c"], "socket": None, "wait": False}
        tree = supd(text, file="supervisord.conf", **keys, **options)
        tree.socket = folder / "control"
        if wait:
            tree.wait_state("a")
        return tree

    return start


def test_named_files_have_the_bytes_and_the_mode(supervisord):
    Path("err.log").write_bytes(b"before")
    os.chmod("err.log", 0o600)
    supervisord(conf("stdout_logfile=out.log\nstderr_logfile=err.log"), umask=0o002)
    wait_bytes("out.log", b"out\r\xff")
    wait_bytes("err.log", b"beforeerr")
    assert [mode_of(name) for name in ("out.log", "err.log", "supervisord.log")] == [0o664, 0o600, 0o664]


def test_redirect_stderr_and_a_file_that_two_programs_share(supervisord):
    keys = "stdout_logfile=both.log\nredirect_stderr=true\nstderr_logfile=unused.log"
    tree = supervisord(conf(keys, more=f"[program:b]\ncommand={SAYS}\nstartsecs=0\nautostart=false\n{keys}"))
    wait_bytes("both.log", b"out\r\xfferr")
    tree.ctl("start", "b")
    wait_bytes("both.log", b"out\r\xfferr" * 2)
    assert not os.path.exists("unused.log") and not os.listdir("auto")


@pytest.mark.parametrize(
    "most, files", [(2, {"out.log": b"", "out.log.1": b"out\r\xff"}), (0, {"out.log": b"out\r\xff"})]
)
def test_maxbytes(supervisord, most, files):
    supervisord(conf(f"stdout_logfile=out.log\nstdout_logfile_maxbytes={most}"))
    for name, content in reversed(files.items()):  # out.log is missing for a moment after its renaming
        wait_bytes(name, content)
    assert sorted(map(str, Path().glob("out.log*"))) == list(files)


def test_with_silent_the_streams_have_only_the_programs_bytes(supervisord):
    tree = supervisord(conf("stdout_logfile=/dev/fd/1\nstderr_logfile=/dev/stderr", "silent=true"))
    wait_bytes(tree.stdout_file, b"out\r\xff")
    wait_bytes(tree.stderr_file, b"err")
    tree.terminate()
    assert (
        tree.stdout_file.read_bytes() == b"out\r\xff"
        and "a is running" in Path("supervisord.log").read_text()
    )


def test_its_own_lines_go_to_stdout_and_to_logfile(supervisord, folder):
    tree = supervisord(conf("stdout_logfile=NONE\nstderr_syslog=true", "logfile=main.log"))
    assert tree.call("ping")["log_file"] == str(folder / "main.log")
    tree.terminate()
    assert tree.stdout() == Path("main.log").read_text() and tree.stderr() == ""
    assert tree.stdout().count("supd does not write to syslog") == 1 and not automatic("stdout")


def test_loglevel_error_leaves_out_the_starts(supervisord):
    tree = supervisord(conf(main="loglevel=error"))
    tree.terminate()
    assert tree.stdout() == Path("supervisord.log").read_text() == ""


@pytest.mark.parametrize(
    "keys",
    [
        {"main": "loglevel=debug"},
        {
            "program": "stderr_events_enabled=true",
            "more": "[eventlistener:out]\ncommand=sleep inf\nevents=PROCESS_LOG\n"
            "result_handler=supervisor_stdout:event_handler",
        },
    ],
)
def test_output_is_copied_to_stdout_where_supervisord_would_show_it(supervisord, keys):
    tree = supervisord(conf(**keys))
    wait_bytes(automatic("stderr")[0], b"err")
    tree.terminate()
    assert re.search("^err$", tree.stdout(), re.M)


@pytest.mark.parametrize("main, times", [("", 1), ("nocleanup=true", 2)])
def test_automatic_files_are_private_keep_their_names_and_begin_empty(supervisord, main, times):
    for expected in (1, times):
        tree = supervisord(conf(main=f"identifier=me\n{main}"))
        (path,) = automatic("stdout")
        wait_bytes(path, b"out\r\xff" * expected)
        assert re.fullmatch(r"a-stdout---me-\w{8}\.log", path.name) and mode_of(path) == 0o600
        assert tree.call("reload", dry_run=True)["changes"] == []
        tree.terminate()


def test_an_automatic_file_begins_empty_again_only_when_its_program_is_added_again(supervisord):
    tree = supervisord(conf())
    path = eventually(lambda: automatic("stdout"))[0]
    tree.ctl("upgrade")
    for request, startretries in [("restart_tree", 3), ("reload_children", 4)]:
        wait_bytes(path, b"out\r\xff")
        tree.ctl("restart", "a")
        wait_bytes(path, b"out\r\xff" * 2)
        tree.write(conf(f"startretries={startretries}"))
        tree.call(request)
    wait_bytes(path, b"out\r\xff")


@pytest.mark.root
@pytest.mark.parametrize("user", ["root", "nobody"])
def test_an_automatic_name_that_another_user_has_taken_is_passed_over(supervisord, folder, user):
    folder.chmod(0o1777)
    supervisord(conf(main=f"user={user}")).terminate()
    (taken,) = automatic("stdout")
    taken.write_bytes(b"")
    os.chown(taken, NOBODY - 1, NOBODY - 1)
    tree = supervisord(conf(main=f"user={user}"))
    (other,) = set(automatic("stdout")) - {taken}
    wait_bytes(other, b"out\r\xff")
    assert tree.call("reload", dry_run=True)["changes"] == [] and len(automatic("stderr")) == 1
    stays(lambda: taken.read_bytes() == b"", 0.1)


@pytest.mark.parametrize("keys", [{"program": "stdout_logfile=no/a.log"}, {"main": "logfile=no/a.log"}])
def test_a_file_in_a_missing_directory_is_refused(supervisord, keys):
    tree = supervisord(conf(**keys), wait=False)
    assert tree.wait_exit() == 2 and "as part of the path no/a.log does not exist" in tree.stderr()


@pytest.mark.namespaces
def test_programs_start_by_priority_whichever_log_opens_first(supervisord):
    logs = ["AUTO", "NONE", "shared.log"]
    more = "".join(
        f"[program:p{n}]\ncommand=sleep inf\npriority={n}\n"
        f"stdout_logfile={logs[n % 3]}\nstderr_logfile={logs[n % 3]}\n"
        for n in range(12)
    )
    tree = supervisord(conf(more=more), under=PID_1)
    pids = [tree.wait_until(f"p{n}", lambda node: node["pid"], "spawned")["pid"] for n in range(12)]
    assert pids == sorted(pids)


def test_under_its_own_name_supd_makes_no_file_that_is_not_named(supd):
    tree = supd(conf("stdout_logfile=out.log"), file="supervisord.conf")
    wait_bytes("out.log", b"out\r\xff")
    eventually(lambda: tree.find("sleep", "inf"))
    tree.terminate()
    assert tree.stdout() == "err\n" and not os.path.exists("supervisord.log") and not os.path.exists("auto")
    assert (
        'output = { file = "out.log", verbatim = true' in run("supctl", "import", "supervisord.conf").stdout
    )
