"""`socket_mode` and `socket_owner`: who is let in, and what they may ask."""

import os

import pytest
from harness import NOBODY, actor, as_user, daemon, eventually, pool, run

pytestmark = pytest.mark.root

GID, UID = 4242, 4243
MEMBER = ["setpriv", f"--reuid={UID}", f"--regid={UID}", f"--groups={GID}"]
FOR_GROUP = daemon(socket_mode="0660", socket_owner=f"0:{GID}")


def ctl(tree, user, *arguments, **options):
    return run(*user, *tree.ctl_line(*arguments), **options)


def client_of(tree, uid, gid):
    os.setegid(gid)
    os.seteuid(uid)
    try:
        return tree.client()
    finally:
        os.seteuid(0)
        os.setegid(0)


def permissions(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode & 0o777


def test_a_member_controls_the_children_of_the_file_and_runs_nothing_else(supd):
    tree = supd(FOR_GROUP, actor("a", env={"TOKEN": "hunter2"}), pool("p", "t"), actor("t"))
    assert permissions(tree.socket) == (0, GID, 0o660)
    for line in ["status", "stop a", "start a", "restart a", "signal WINCH a", "reload"]:
        ctl(tree, MEMBER, *line.split())
    tree.expect("stop a", "start a", "stop a", "start a", "WINCH a")
    shown = ctl(tree, MEMBER, "show", "a").stdout
    assert "command = " in shown and "hunter2" not in shown and "hunter2" in tree.ctl("show", "a").stdout
    refused = {
        "add": {"supervisor": "root", "name": "x", "keys": "command = 'true'", "folder": "/"},
        "spawn": {"pool": "p"},
        "scale": {"pool": "p", "count": 1},
        "upgrade": {},
        "inherit_group": {},
        **{command: {"name": "a"} for command in ("exec", "attach", "terminal_input", "remove")},
    }
    with client_of(tree, UID, GID) as client:
        for command, fields in refused.items():
            assert "not allowed" in str(client.call(command, **fields)), command
        assert client.call("restart_tree")["ok"]
    tree.expect("stop a", "start a")
    ctl(tree, as_user(UID), "status", status=1)
    ctl(tree, MEMBER, "shutdown")
    assert tree.wait_exit() == 0


def test_access_lasts_through_an_upgrade_a_crash_and_a_deleted_socket_until_a_reload(supd):
    tree = supd(daemon(socket_owner=UID), actor("a"))
    tree.ctl("upgrade")
    tree.crash_daemon()
    tree.socket.unlink()
    tree.wait_log("made it again")
    assert permissions(tree.socket) == (UID, 0, 0o600)
    ctl(tree, as_user(UID), "restart", "a")
    with client_of(tree, UID, UID) as client:
        assert client.call("ping")["ok"]
        tree.write(actor("a"))
        tree.ctl("reload")
        assert not client.read()["ok"] and client.read() is None
    assert permissions(tree.socket) == (0, 0, 0o600)


def test_with_read_group_each_user_keeps_to_their_own_rights(supd):
    tree = supd(daemon(socket_mode="0660", socket_owner=f"0:{GID}", read_group=UID), actor("a"))
    ctl(tree, MEMBER, "restart", "a")
    ctl(tree, as_user(UID), "status")
    assert "read_group is not allowed" in ctl(tree, as_user(UID), "stop", "a", status=None).stderr
    assert "only root" in ctl(tree, as_user(NOBODY), "status", status=None).stderr


def test_a_supd_that_is_not_root_lets_others_in_but_cannot_give_its_socket_away(supd, folder):
    folder.chmod(0o777)
    tree = supd(daemon(socket_mode="0666", socket_owner=UID), actor("a"), under=as_user(NOBODY))
    tree.wait_log("warning: socket_owner does not work: cannot change the owner")
    eventually(lambda: permissions(tree.socket) == (NOBODY, NOBODY, 0o666))
    ctl(tree, as_user(UID + 1), "restart", "a")
    tree.expect("stop a", "start a")
