"""`read_group`: what a member can see, and what it cannot change or use up."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest
from harness import NOBODY, actor, as_user, daemon, eventually, pool, proc_status, run, supervisor, worker

pytestmark = pytest.mark.root

GID, UID = 4242, 4243
READABLE = daemon(read_group=GID)
MEMBER = ["setpriv", f"--reuid={UID}", f"--regid={UID}", f"--groups={GID}"]
STRANGER = as_user(UID)


def ctl(tree, user, *arguments, **options):
    return run(*user, *tree.ctl_line(*arguments), **options)


def member_client(tree):
    """The kernel notes the credentials as they are when a client connects."""
    os.setegid(GID)
    os.seteuid(UID)
    try:
        return tree.client()
    finally:
        os.seteuid(0)
        os.setegid(0)


def test_a_member_can_use_every_view(supd):
    tree = supd(READABLE, actor("a"), worker("step", "echo hello", ready="exit"))
    assert (tree.socket.stat().st_gid, tree.socket.stat().st_mode & 0o777) == (GID, 0o660)
    for line in [
        "ping",
        "status",
        "health",
        "wait a",
        "monitor step",
        "why a",
        "plan crash a",
        "graph",
        "metrics",
    ]:
        ctl(tree, MEMBER, *line.split())
    assert "hello" in ctl(tree, MEMBER, "logs").stdout
    with member_client(tree) as client:
        client.send("events", recent=1)
        assert "item" in client.read()


def test_a_member_can_change_nothing(supd):
    tree = supd(READABLE, actor("a"), actor("b"), pool("p", "t"), actor("t"))
    before = tree.lasting_status()
    requests = {
        **{command: {"names": ["a"]} for command in ("start", "stop", "restart")},
        **{command: {"names": ["a", "b"]} for command in ("link", "unlink")},
        **{command: {} for command in ("upgrade", "shutdown", "inherit_group")},
        "reload": {"dry_run": True},
        "signal": {"signal": "KILL", "names": ["a"]},
        "spawn": {"pool": "p"},
        "scale": {"pool": "p", "count": 1},
        "add": {"supervisor": "root", "name": "x", "keys": "command = 'true'", "folder": "/"},
        "remove": {"name": "a"},
        "attach": {"name": "a"},
        "terminal_input": {"name": "a", "keys": "03"},
    }
    with member_client(tree) as client:
        for command, fields in requests.items():
            assert client.call(command, **fields)["error"]["code"] == "denied", command
        assert client.call("ping")["ok"]
    for line in ["stop a", "reload a", "show a", "exec a -- true"]:
        assert "read_group" in ctl(tree, MEMBER, *line.split(), status=None).stderr
    assert tree.lasting_status() == before


@pytest.mark.parametrize("mode", [0o660, 0o666], ids=["by file mode", "by credentials"])
def test_a_stranger_is_kept_out(supd, mode):
    tree = supd(READABLE, actor("a"))
    tree.socket.chmod(mode)
    assert not ctl(tree, STRANGER, "status", status=1).stdout


def test_it_follows_a_reload(supd):
    tree = supd(actor("a"))
    ctl(tree, MEMBER, "status", status=1)
    tree.write(READABLE, actor("a"))
    tree.call("reload")
    with member_client(tree) as client:
        assert client.call("ping")["ok"]
        client.send("events", recent=1)
        assert "item" in client.read()
        tree.write(daemon(read_group="nogroup"), actor("a"))
        tree.call("reload")
        assert client.reply()["error"]["code"] == "denied" and client.read() is None
    ctl(tree, MEMBER, "status", status=1)
    ctl(tree, as_user(NOBODY), "status")
    tree.write(actor("a"))
    tree.call("reload")
    assert tree.socket.stat().st_mode & 0o777 == 0o600


def test_a_group_that_does_not_exist_lets_nobody_in(supd):
    tree = supd(daemon(read_group="no-such-group"), actor("a"))
    tree.wait_log('warning: read_group does not work: there is no group "no-such-group"')
    assert tree.socket.stat().st_mode & 0o777 == 0o600
    assert "no-such-group" in run("supd", "--check", tree.file).stderr


def test_it_outlasts_an_upgrade_a_crash_and_the_sockets_file(supd):
    tree = supd(READABLE, actor("a"))
    with member_client(tree) as client:
        assert client.call("ping")["ok"]
        tree.ctl("upgrade")
        assert client.call("stop", names=["a"])["error"]["code"] == "denied"
    tree.crash_daemon()
    ctl(tree, MEMBER, "status")
    tree.socket.unlink()
    tree.wait_log("made it again")
    ctl(tree, MEMBER, "status")
    ctl(tree, STRANGER, "status", status=1)


def test_a_member_reads_supervisor_processes_until_a_reload_ends_that(supd, folder):
    (folder / "inner.toml").write_text(worker("leaf", "sleep 1000"))
    (folder / "middle.toml").write_text(supervisor("inner", file="inner.toml"))
    branch = supervisor("middle", file="middle.toml", user=NOBODY)
    tree = supd(branch)
    tree.write(READABLE, branch)
    tree.ctl("reload")
    for _ in range(2):
        assert "middle/inner/leaf" in ctl(tree, MEMBER, "status", "--json").stdout
        ctl(tree, MEMBER, "why", "middle/inner/leaf")
        ctl(tree, MEMBER, "health")
        ctl(tree, MEMBER, "stop", "middle/inner/leaf", status=1)
        tree.ctl("restart", "middle")
    line = [*MEMBER, *tree.ctl_line("logs", "middle/inner/leaf", "--events", "--follow")]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as follower:
        assert "leaf" in follower.stdout.readline()
        tree.write(branch)
        tree.ctl("reload")
        eventually(lambda: follower.poll() == 1)


@pytest.mark.parametrize("owner", [[], ["setpriv", f"--reuid={NOBODY}", f"--regid={GID}", "--clear-groups"]])
def test_plain_supctl_finds_the_supd_for_a_member(supd, sandbox, folder, owner):
    shutil.chown(folder / "run", NOBODY)
    run(*sandbox, "mount", "-t", "tmpfs", "tmpfs", "/mnt")
    run(*sandbox, "sh", "-c", 'cp -a "$HERE" "$SUPD_BIN" /mnt && mount --rbind /mnt /tmp')
    inside = [*sandbox, "sh", "-c", 'printf %s "$0" >supd.toml && exec "$@"']
    supd(file=None, socket=None, under=[*inside, READABLE + actor("a"), *owner], wait=False)
    eventually(lambda: run(*sandbox, *MEMBER, "supctl", "wait", "a", status=None).returncode == 0)
    assert "running" in run(*sandbox, *MEMBER, "env", "-C", "/", "supctl", "status", "a").stdout
    assert "not allowed" in run(*sandbox, *MEMBER, "supctl", "stop", "a", status=1).stderr
    assert "not allowed" in run(*sandbox, *STRANGER, "supctl", "status", status=1).stderr


def test_a_supd_outside_the_group_can_still_let_it_in(supd, folder):
    folder.chmod(0o777)
    tree = supd(READABLE, actor("a"), under=as_user(NOBODY))
    ctl(tree, MEMBER, "status")
    ctl(tree, STRANGER, "status", status=1)


def test_a_directory_that_members_cannot_enter_is_named(supd, folder):
    tree = supd(READABLE, actor("a"), socket="run/control")
    tree.wait_log(f"its members may not enter {folder}/run")


@pytest.mark.parametrize("descriptors", [4096, 128])
def test_members_cannot_take_roots_connections(supd, descriptors):
    tree = supd(READABLE, actor("a"), under=["prlimit", f"--nofile={descriptors}"])
    with contextlib.ExitStack() as stack:
        idle_root = stack.enter_context(tree.client())
        answers = []
        for _ in range(200):
            client = stack.enter_context(member_client(tree))
            with contextlib.suppress(BrokenPipeError):
                client.send("events", recent=1)
            answers.append(client.read())
        assert sum("item" in answer for answer in answers) == min(64, descriptors // 16)
        assert answers[-1]["error"]["code"] == "too_many_clients"
        tree.ctl("restart", "a")
        assert idle_root.call("ping")["ok"]


def test_root_does_not_wait_for_the_requests_of_members_who_have_connected_first(supd):
    tree = supd(READABLE, actor("a"))
    with contextlib.ExitStack() as stack:
        with tree.daemon_down():
            members = [stack.enter_context(member_client(tree)) for _ in range(60)]
            for member in members:
                member.send("status", name="a")
            root = stack.enter_context(tree.client())
            root.send("stop", names=["a"])
        assert root.reply()["ok"]
        assert sum(member.reply()["result"]["state"] == "running" for member in members) < 10


@pytest.mark.slow
@pytest.mark.unsanitized
def test_members_who_do_not_read_cannot_fill_supds_memory(supd):
    idle = [worker(f"w{number}-{'x' * 120}", "true", autostart=False) for number in range(10_000)]
    tree = supd(READABLE, *idle)
    with contextlib.ExitStack() as stack:
        with member_client(tree) as client:
            size = len(json.dumps(client.call("status")))
            client.send("why", name="x" * 100_000)
            assert client.reply()["error"]["code"] == "too_large"
        before = int(proc_status(tree.daemon_pid)["VmRSS"][0]) * 1024
        for _ in range(60):
            client = stack.enter_context(member_client(tree))
            client.send("status")
            client.socket.recv(1)
        grown = int(proc_status(tree.daemon_pid)["VmRSS"][0]) * 1024 - before
        assert grown < 50 * 2**20 < 60 * size / 2
