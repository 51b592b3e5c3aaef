"""Log files that are rotated, renamed, deleted or replaced while supd has them open."""

import contextlib
import gzip
import os
import stat
import struct

import pytest
from harness import NOBODY, daemon, eventually, python, run, worker

RAW = daemon(log_format="raw")


class Writer:
    """A tree whose one worker logs each line that the test gives it."""

    def __init__(self, supd, path="logs/a.log", **output):
        os.mkfifo("input")
        self.input = open("input", "r+b", buffering=0)
        self.tree = supd(RAW, worker("a", "exec cat <input", output={"file": path, **output}))

    def say(self, line, expected_in=None):
        def has_arrived():
            with contextlib.suppress(FileNotFoundError):  # also in the middle of a rotation
                return expected_in.read_text().endswith(f"{line}\n")

        self.input.write(f"{line}\n".encode())
        if expected_in:
            eventually(has_arrived, f"{line} in {expected_in}")


@pytest.fixture
def log(folder):
    (folder / "logs").mkdir(mode=0o755)
    return folder / "logs" / "a.log"


@pytest.fixture
def victim(folder):
    (folder / "private").mkdir()
    path = folder / "private" / "a.log"
    path.write_text("untouched\n")
    yield path
    assert path.read_text() == "untouched\n" and os.listdir(path.parent) == ["a.log"]


def logrotate(log, *directives):
    config = log.parent.parent / "logrotate.conf"
    config.write_text("\n".join([f"{log} {{", "rotate 9", *directives, "}\n"]))
    config.chmod(0o644)
    assert run("/usr/sbin/logrotate", "-f", "-s", "logrotate.state", config).stderr == ""


def permissions(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def plant(link, target):
    link.symlink_to(target)
    os.lchown(link, NOBODY, NOBODY)


@pytest.mark.parametrize("method", ["create", "nocreate", "copytruncate"])
def test_the_next_line_after_logrotate_goes_to_the_path(supd, log, method):
    writer = Writer(supd)
    writer.say("one", log)
    logrotate(log, method, "compress")
    writer.say("two", log)
    assert log.read_text() == "two\n"
    assert gzip.decompress(log.with_name("a.log.1.gz").read_bytes()) == b"one\n"


def test_a_busy_worker_loses_no_line_to_logrotate(supd, log, folder):
    source = """
        import itertools, os, time
        for number in itertools.count():
            print(number)
            if os.path.exists("enough"):
                break
            time.sleep(0.001)
        open("last", "w").write(str(number))
    """
    tree = supd(RAW, python("a", source, output={"file": str(log)}, restart="temporary"))
    for _ in range(4):
        eventually(lambda: log.stat().st_size > 0)
        logrotate(log, "create", "compress", "delaycompress")
    (folder / "enough").touch()
    tree.wait_state("a", "done")
    assert tree.terminate() == 0
    old = [gzip.decompress(log.with_name(f"a.log.{age}.gz").read_bytes()) for age in (4, 3, 2)]
    lines = b"".join([*old, log.with_name("a.log.1").read_bytes(), log.read_bytes()]).split()
    assert list(map(int, lines)) == list(range(int((folder / "last").read_text()) + 1))


@pytest.mark.parametrize("before", ["nothing", "upgrade", "recovery"])
@pytest.mark.parametrize("change", ["rm logs/a.log", "rm -r logs", "mv logs old"])
def test_a_file_or_directory_that_is_gone_is_made_again(supd, log, change, before):
    writer = Writer(supd)
    if before == "upgrade":
        writer.tree.ctl("upgrade")
    elif before == "recovery":
        writer.tree.crash_daemon()
    writer.say("one", log)
    log.chmod(0o604)
    run(*change.split())
    writer.say("two", log)
    assert log.read_text() == "two\n" and permissions(log)[2] == 0o604


@pytest.mark.root
def test_rotation_keeps_owner_and_mode(supd, log):
    log.touch()
    log.chmod(0o664)
    os.chown(log, NOBODY, NOBODY)
    writer = Writer(supd, max_size=6)
    for line in ("one", "two", "six"):
        writer.say(line, log)
    assert log.read_text() == "six\n" and permissions(log) == (NOBODY, NOBODY, 0o664)


def test_rotation_keeps_an_access_control_list(supd, log):
    entries = [
        (1, 6, -1),
        (2, 4, NOBODY),
        (4, 0, -1),
        (16, 4, -1),
        (32, 0, -1),
    ]  # u:nobody:r, as acl(5) has it
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    log.touch()
    try:
        os.setxattr(log, "system.posix_acl_access", acl)
    except OSError as error:
        pytest.skip(f"no ACLs here: {error}")
    writer = Writer(supd, max_size=6)
    for line in ("one", "two"):
        writer.say(line, log)
    assert log.read_text() == "two\n" and os.getxattr(log, "system.posix_acl_access") == acl


def test_a_link_of_supds_own_user_is_followed_to_its_new_target(supd, log, folder):
    (log.parent / "current").symlink_to("a.log")
    writer = Writer(supd, "logs/current")
    writer.say("one", log)
    run("ln", "-sfn", "../logs/b.log", "logs/current")
    writer.say("two", log.with_name("b.log"))


@pytest.mark.root
@pytest.mark.parametrize("planted", ["file", "directory", "hard link", "in another's directory"])
def test_a_planted_link_is_not_followed(supd, log, folder, victim, planted):
    writer = Writer(supd, max_size=6)
    writer.say("one", log)
    old = log.parent.rename(folder / "old") / "a.log"
    if planted == "directory":
        plant(log.parent, victim.parent)
    else:
        log.parent.mkdir()
        if planted == "file":
            plant(log, victim)
        else:
            os.chown(log.parent, NOBODY, NOBODY)
            (os.link if planted == "hard link" else os.symlink)(victim, log)
    writer.say("two", old)
    writer.say("six", old)
    writer.tree.wait_log("cannot reopen log file .*another user could have planted")
    assert writer.tree.stderr().count("cannot reopen") == 1

    (log.parent if planted == "directory" else log).unlink()
    writer.say("ten", log)


@pytest.mark.root
@pytest.mark.parametrize("then", ["nothing", "upgrade", "recovery"])
def test_lines_for_a_deleted_file_with_a_link_in_its_place_are_counted_as_lost(supd, log, victim, then):
    writer = Writer(supd)
    writer.say("one", log)
    log.unlink()
    plant(log, victim)
    if then == "upgrade":
        writer.tree.ctl("upgrade")
    elif then == "recovery":
        writer.tree.crash_daemon()
    writer.say("two")
    writer.tree.wait_log("lost 1 line.* to .*a.log")
    assert "could have planted" in writer.tree.stderr()


@pytest.mark.root
def test_anothers_link_that_was_there_at_the_start_keeps_working(supd, log, folder):
    plant(folder / "shared", "logs")
    writer = Writer(supd, "shared/a.log", max_size=6)
    writer.say("one", log)
    writer.tree.crash_daemon()
    writer.say("two", log)
    assert log.with_name("a.log.1").read_text() == "one\n"
    run("rm", "-r", "logs")
    writer.tree.ctl("upgrade")
    writer.say("six", log)


def test_a_link_to_supds_stdout_is_reopened_after_a_recovery(supd, log):
    log.symlink_to("/dev/stdout")
    writer = Writer(supd)
    writer.tree.crash_daemon()
    writer.say("one", writer.tree.stdout_file)
