"""The daemon key `pid_file`."""

from harness import actor, daemon, eventually


def test_the_file_follows_a_reload_and_goes_at_the_exit(supd, folder):
    first, second = folder / "first.pid", folder / "second.pid"
    first.write_text("a stale and longer text\n")
    tree = supd(daemon(pid_file="first.pid"), actor("a"))
    assert first.read_text() == f"{tree.own_pid}\n"
    tree.write(daemon(pid_file="second.pid"), actor("a"))
    tree.ctl("reload")
    eventually(lambda: second.exists() and second.read_text() == f"{tree.own_pid}\n")
    assert not first.exists()
    assert tree.terminate() == 0
    assert not second.exists()


def test_a_file_that_another_process_has_taken_is_left(supd, folder):
    tree = supd(daemon(pid_file="supd.pid"), actor("a"))
    (folder / "supd.pid").write_text("1\n")
    tree.terminate()
    assert (folder / "supd.pid").read_text() == "1\n"


def test_a_file_that_cannot_be_written_stops_nothing(supd):
    tree = supd(daemon(pid_file="missing/supd.pid"), actor("a"))
    tree.wait_log("warning: cannot write the pid file .*missing/supd.pid")
    assert tree.state("a") == "running"
