"""The key `watch`, on real files. tests/unit has the rules of the engine and of patterns."""

import contextlib
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import actor, descriptors, eventually, pool, proc_status, run, stays, suspend, worker

CLOCK_REALTIME_COARSE = 5


@pytest.fixture
def app(folder):
    """Apart from the files of the test itself."""
    save(folder / "app/src/main.py")
    return folder / "app"


def save(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("new\n")


def watcher(*patterns, name="a", **keys):
    return actor(name, watch=patterns, directory="app", **keys)


def watched_inodes(tree):
    lines = []
    for info in Path(f"/proc/{tree.daemon_pid}/fdinfo").iterdir():
        try:
            lines += info.read_text().splitlines()
        except FileNotFoundError:
            pass
    return {int(line.split()[2][len("ino:") :], 16) for line in lines if line.startswith("inotify")}


def wait_watched(tree, path):
    eventually(lambda: path.stat().st_ino in watched_inodes(tree))


@contextlib.contextmanager
def in_one_burst(tree):
    """Even a save has two steps, which a pause of the test would turn into two changes."""
    pid = tree.daemon_pid
    suspend(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def wait_for_file_clock():
    """A file's times lag by up to a tick of the kernel, so it could seem older than a run that it follows."""
    now = time.time()
    eventually(lambda: time.clock_gettime(CLOCK_REALTIME_COARSE) > now)


def restarts_for(tree, files):
    """A file that was wrongly counted before would show in the log."""
    __tracebackhide__ = True
    tree.expect("stop a", "start a")
    assert tree.stderr().split(" changed; restarting a")[-2].endswith(f" {files}"), tree.stderr()


def test_a_save_by_renaming_restarts_once_and_is_named(supd, app):
    tree = supd(watcher("**", "../lib", "!**/tests"))
    wait_watched(tree, app / "src")
    for name in (".git/index", "node_modules/m/a.js", "src/__pycache__/a", "src/.main.py.swp", "src/tests/a"):
        save(app / name)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(app / "socket"))
    with in_one_burst(tree):
        save(app / "src/main.tmp")
        (app / "src/main.tmp").rename(app / "src/main.py")
    restarts_for(tree, "src/main.py")
    assert tree.wait_event("changed", "a")["message"] == "src/main.py changed; restarting a"
    assert "src/main.py changed" in tree.ctl("why", "a").stdout
    assert (app / "node_modules").stat().st_ino not in watched_inodes(tree)
    (app / "socket").unlink()
    with in_one_burst(tree):
        save(app / "../lib/x/util.py")
    restarts_for(tree, "../lib/x/util.py")


def test_a_restart_waits_for_the_files_to_be_quiet(supd, app):
    tree = supd(watcher("src"))
    wait_watched(tree, app / "src")
    eventually(lambda: proc_status(tree.daemon_pid)["Threads"] == ["1"], "the first walk to end")
    with in_one_burst(tree):
        save(app / "src/main.py")
        saved = time.monotonic()
    restarts_for(tree, "src/main.py")
    assert time.monotonic() - saved > 0.14


def test_folders_are_followed_as_they_come_move_and_go(supd, folder, app):
    tree = supd(
        actor("a", watch="src/**/*.py", directory="app"), worker("holder", "sleep 99", directory="app/src")
    )
    wait_watched(tree, app / "src")
    eventually(lambda: proc_status(tree.daemon_pid)["Threads"] == ["1"], "the first walk to end")
    save(folder / "outside/deep/new.py")
    (folder / "outside").rename(app / "src/package")
    restarts_for(tree, "src/package/deep/new.py")
    (app / "src/package").rename(folder / "outside")
    restarts_for(tree, "src/package")
    save(folder / "outside/deep/new.py")
    shutil.rmtree(app / "src")
    restarts_for(tree, "src/main.py")
    with in_one_burst(tree):
        save(app / "src/again.py")
    restarts_for(tree, "src/again.py")


def test_links_lead_to_their_files(supd, folder, app):
    save(folder / "common/settings")
    save(folder / "release-2/src/other.py")
    (app / "settings").symlink_to("../common/settings")
    (app / "src/circle").symlink_to("..")
    (folder / "current").symlink_to("app")
    tree = supd(actor("a", watch=["src", "settings"], directory="current"))
    wait_watched(tree, app / "src")
    with in_one_burst(tree):
        (folder / "common/settings").rename(folder / "common/settings~")
        save(folder / "common/settings")
    restarts_for(tree, "settings")
    (folder / "next").symlink_to("release-2")
    (folder / "next").rename(folder / "current")
    tree.expect("stop a", "start a")
    with in_one_burst(tree):
        save(folder / "release-2/src/other.py")
    restarts_for(tree, "src/other.py")


def test_a_burst_is_one_change_and_so_is_an_overflow(supd, app):
    tree = supd(watcher("**/*.py"))
    wait_watched(tree, app / "src")
    suspend(tree.daemon_pid)
    for number in range(200):
        save(app / f"src/{number % 10}/{number}.py")
    os.kill(tree.daemon_pid, signal.SIGCONT)
    restarts_for(tree, "and many other files")
    suspend(tree.daemon_pid)
    others = [app / "x.txt", app / "y.txt"]  # two, as the kernel merges equal events
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        others[number % 2].touch()
    (app / "unseen").mkdir()
    os.kill(tree.daemon_pid, signal.SIGCONT)
    restarts_for(tree, "more files than the kernel could list")
    with in_one_burst(tree):
        save(app / "unseen/new.py")
    restarts_for(tree, "unseen/new.py")


def test_its_own_output_restarts_nothing_and_supd_then_sleeps(supd, folder, app):
    command = "sh -c 'echo hello; exec actor'"
    tree = supd(worker("a", command, watch=[".", "!journal"], ready={"fd": 3}, output={"file": "app/out"}))
    wait_watched(tree, app / "src")
    with in_one_burst(tree):
        save(app / "src/main.py")
    restarts_for(tree, "app/src/main.py")
    pid = tree.daemon_pid

    def is_asleep():
        switches = proc_status(pid)["voluntary_ctxt_switches"]
        stays(lambda: len(tree.notes()) == 3, 0.6)
        return proc_status(pid)["voluntary_ctxt_switches"] == switches

    eventually(is_asleep)


def test_a_fix_ends_the_backoff_of_every_instance(supd, app):
    (app / "broken").touch()
    command = "sh -c '! test -e broken && exec sleep 99'"
    tree = supd(
        pool("p", "a", 2, backoff={"min": "1h", "max": "1h"}),
        worker("a", command, watch=".", directory="app"),
    )
    eventually(lambda: tree.stderr().count(" in 1h") == 2)
    wait_watched(tree, app)
    (app / "broken").unlink()
    eventually(lambda: len(tree.find("sleep", "99")) == 2)


def test_a_reload_and_add_change_what_is_watched_and_leave_no_descriptor(supd, app):
    tree = supd(actor("a", directory="app"))
    wait_watched(tree, tree.socket)
    with tree.client() as client:
        client.call("ping")  # by its reply, supd has closed the connections before it
        before = len(descriptors(tree.daemon_pid)) - 1
    save(app / "src/main.py")
    tree.write(watcher("src"))
    tree.ctl("reload")
    wait_watched(tree, app / "src")
    with in_one_burst(tree):
        save(app / "src/new.py")
    restarts_for(tree, "src/new.py")
    tree.write(actor("a", directory="app"))
    tree.ctl("reload")
    tree.call(
        "add", supervisor="root", name="b", keys='command = "actor"\nwatch = "app"', folder=str(app.parent)
    )
    tree.expect("start b")
    wait_watched(tree, app / "src")
    with in_one_burst(tree):
        save(app / "src/main.py")
    tree.expect("stop b", "start b")
    tree.ctl("stop", "b")
    tree.ctl("remove", "b")
    eventually(lambda: len(descriptors(tree.daemon_pid)) == before)


def test_an_upgrade_and_a_recovery_lose_no_change_and_repeat_none(supd, app):
    tree = supd(watcher("src"))
    wait_watched(tree, app / "src")
    wait_for_file_clock()
    with in_one_burst(tree):
        save(app / "src/first.py")
    tree.ctl("upgrade")
    restarts_for(tree, "src/first.py")
    wait_for_file_clock()
    with tree.daemon_down():
        save(app / "src/second.py")
    restarts_for(tree, "src/second.py")
    eventually(lambda: list(descriptors(tree.daemon_pid).values()).count("anon_inode:inotify") == 2)


@pytest.mark.namespaces
@pytest.mark.parametrize("limit", ["watches", "instances"])
def test_a_limit_of_the_kernel_is_named_with_its_cure(supd, app, limit):
    # The limits in /proc/sys/user belong to the user namespace.
    setting = f"/proc/sys/user/max_inotify_{limit}"
    under = ["unshare", "--map-root-user", "sh", "-ec", f'echo 0 >{setting}; exec "$@"', "sh"]
    tree = supd(watcher("src"), under=under)
    tree.wait_log(rf"watch of a: .* sysctl fs.inotify.max_user_{limit}=.* `supctl restart a`")
    run("nsenter", "--user", f"--target={tree.own_pid}", "sh", "-c", f"echo 100 >{setting}")
    tree.ctl("restart", "a")
    tree.expect("stop a", "start a")
    wait_watched(tree, app / "src")
    with in_one_burst(tree):
        save(app / "src/main.py")
    restarts_for(tree, "src/main.py")


def test_mistakes_in_patterns_are_named(supd, folder, app):
    (folder / "bad.toml").write_text(
        worker("a", "true", watch=["src", "**.py"]) + worker("b", "true", watch="!x")
    )
    said = run("supd", "--check", "bad.toml", status=2).stderr
    assert "bad.toml:3:17" in said and '"**/*.py"' in said and "only patterns that exclude" in said
    supd(watcher("scr")).wait_log("watch of a: no file matches yet")
