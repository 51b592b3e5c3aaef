"""Which supd supctl talks to when it is not told, and that one tree never runs twice."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import NOBODY, actor, as_user, eventually, run, send, suspend, worker
from harness.sandbox import container, inside


@pytest.fixture
def plain(sandbox):
    """Runs supctl with no --socket, in a directory of the sandbox."""

    def call(*arguments, place=".", status=0, user=()):
        Path(place).mkdir(parents=True, exist_ok=True)
        return run(*sandbox, *user, "env", "-C", place, "supctl", *arguments, status=status)

    return call


@pytest.fixture
def start(supd, sandbox):
    """Starts NAME/supd.toml on its default socket, with one worker called NAME."""

    def call(name, user=()):
        tree = supd(actor(name), file=f"{name}/supd.toml", socket=None, under=[*sandbox, *user], wait=False)
        tree.expect(f"start {name}")
        return tree

    return call


def in_directory(place):
    """As after `cd` in a shell, which keeps the links of the path in PWD."""
    return ["sh", "-c", 'cd "$0" && exec "$@"', place]


def deploy(release):
    Path("next").symlink_to(release)
    Path("next").rename("current")


@pytest.fixture
def releases(folder):
    for number in (1, 2):
        release = folder / f"releases/{number}"
        release.mkdir(parents=True)
        (release / "app").write_text(f'#!/bin/sh\necho "code {number}, file $FILE"\nexec sleep inf\n')
        (release / "app").chmod(0o755)
        (release / "supd.toml").write_text(worker("app", "./app", env={"FILE": str(number)}))
    deploy("releases/1")


def test_the_tree_file_above_decides(start, plain, folder):
    start("shop")
    start("blog")
    plain("status", "shop", place="shop/src/deep")
    plain("status", "blog", place="blog/src")


def test_a_checkout_whose_supd_does_not_run_never_gets_anothers(start, plain, folder):
    tree = start("shop")
    shutil.copytree("shop", "shop2")
    refused = plain("restart", "shop", place="shop2/src", status=3)
    assert f"no supd is running {folder}/shop2/supd.toml" in refused.stderr
    assert f"{folder}/shop/supd.toml" in refused.stderr and tree.take_notes() == []


def test_another_users_tree_file_above_is_passed_over(start, plain):
    start("shop")
    Path("supd.toml").write_text(actor("planted"))
    plain("ping", place="elsewhere", status=3)
    os.chown("supd.toml", NOBODY, NOBODY)
    plain("status", "shop", place="elsewhere")


@pytest.mark.namespaces
def test_a_supd_that_is_pid_1_is_found_beside_a_stray_tree_file(supd):
    Path("supd.toml").write_text(actor("stray"))
    tree = supd(actor("a"), file="etc/tree.toml", socket=None, under=container(), wait=False)
    tree.expect("start a")
    run(*inside(tree.own_pid), "supctl", "status", "a")


def test_root_finds_another_users_supd_but_prefers_its_own(start, plain, folder):
    os.chown("run", NOBODY, NOBODY)
    start("theirs", user=as_user(NOBODY))
    plain("status", "theirs")
    start("own")
    plain("status", "own")
    plain("status", "theirs", place="theirs")


@pytest.mark.parametrize("place", [".", "shop"])
def test_a_user_without_the_right_is_told_so(start, plain, place):
    start("shop")
    assert "not allowed" in plain("status", place=place, user=as_user(NOBODY), status=1).stderr


def test_a_users_supd_is_found_from_cron_where_there_is_no_runtime_variable(start, plain, sandbox):
    runtime = f"/run/user/{NOBODY}"
    run(*sandbox, "install", "-d", "-m", "700", "-o", str(NOBODY), runtime)
    start("shop", user=[*as_user(NOBODY), "env", f"XDG_RUNTIME_DIR={runtime}"])
    plain("status", "shop", user=[*as_user(NOBODY), "env", "-u", "XDG_RUNTIME_DIR"])


def test_wait_with_a_timeout_waits_for_the_socket_too(supd, folder):
    tree = supd(actor("a"))
    tree.terminate()
    tree.ctl("wait", "root", status=3)
    assert "no supd" in tree.ctl("wait", "root", "--timeout", "50ms", status=3).stderr
    waiting = tree.ctl_later("wait", "root", "--timeout", "60s")
    supd(actor("a"))
    assert waiting.communicate()[1] == "" and waiting.returncode == 0


@pytest.mark.parametrize("between", ["nothing", "upgrade", "crash"])
def test_a_link_that_moves_to_a_new_release_is_followed(supd, releases, between):
    tree = supd(file=None, under=in_directory("current"))
    tree.wait_output("code 1, file 1")
    if between == "upgrade":
        tree.ctl("upgrade")
    elif between == "crash":
        tree.crash_daemon()
    deploy("releases/2")
    shutil.rmtree("releases/1")
    tree.ctl("restart", "app")
    tree.wait_output("code 2, file 1")
    tree.ctl("reload")
    tree.wait_output("code 2, file 2")


def test_after_the_link_has_moved_supctl_finds_the_supd_and_no_second_one_starts(supd, sandbox, releases):
    here = [*sandbox, *in_directory("current")]
    tree = supd(file=None, socket=None, under=here, wait=False)
    tree.wait_output("code 1")
    deploy("releases/2")
    assert "already running" in run(*here, "supd", status=1).stderr
    run(*here, "supctl", "reload")
    tree.wait_output("code 2, file 2")


def test_with_the_socket_deleted_no_second_supd_starts(supd):
    first = supd(actor("a"))
    suspend(first.daemon_pid)  # or it would make the socket again first
    first.socket.unlink()
    second = supd(actor("a"), wait=False)
    assert second.wait_exit() == 1 and "already running" in second.stderr()
    send(first.daemon_pid, signal.SIGCONT)
    first.wait_state("a")
    assert first.notes() == ["start a"]


@pytest.mark.parametrize("between", ["nothing", "upgrade", "crash"])
def test_a_deleted_socket_comes_back(supd, between):
    tree = supd(actor("a"))
    for remove in (Path.unlink, lambda path: path.rename("elsewhere")):
        remove(tree.socket)
        tree.wait_state("a")
        if between == "upgrade":
            tree.ctl("upgrade")
        elif between == "crash":
            tree.crash_daemon()
    assert tree.call("ping")["pid"] == tree.own_pid and tree.socket.stat().st_mode & 0o077 == 0
    assert tree.terminate() == 0 and not tree.socket.exists()
    assert tree.stderr().count("made it again") == 2


def test_a_deleted_runtime_directory_comes_back(start, plain, sandbox):
    tree = start("shop")
    socket = json.loads(plain("ping", "--json").stdout)["socket"]
    suspend(tree.daemon_pid)  # or it could make the socket again before rm gets to the directory
    run(*sandbox, "rm", "-r", os.path.dirname(socket))
    send(tree.daemon_pid, signal.SIGCONT)
    eventually(lambda: plain("status", "shop", status=None).returncode == 0)


def test_a_socket_that_cannot_come_back_yet_is_reported_once(supd, folder):
    Path("sockets").mkdir()
    tree = supd(actor("a"), socket="sockets/control")
    Path("sockets").rename("moved")
    shutil.rmtree("moved")
    tree.wait_log("the control socket is gone")
    Path("sockets").mkdir()
    tree.wait_state("a")
    assert tree.stderr().count("warning") == 1
