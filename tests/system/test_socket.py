"""The control socket: where it is, who gets in, and what bad requests get."""

import json
import signal

import pytest
from harness import NOBODY, actor, as_user, run, worker


def test_a_socket_left_by_a_killed_supd_is_taken_over(supd):
    first = supd(actor("a"))
    first.send(signal.SIGKILL)
    first.wait_exit()
    first.ctl("status", status=3)
    supd(actor("b")).ctl("status", "b")


def test_a_second_supd_on_a_live_socket_starts_nothing_and_leaves_it_intact(supd):
    first = supd(actor("a"))
    second = supd(actor("b"), file="other.toml", wait=False)
    assert second.wait_exit() != 0 and str(first.socket) in second.stderr()
    assert first.children() == ["a"] and first.notes() == ["start a"]


def test_a_regular_file_at_the_sockets_path_is_not_deleted(supd, folder):
    (folder / "control").write_text("precious")
    tree = supd(actor("a"), wait=False)
    assert tree.wait_exit() != 0 and tree.notes() == []
    assert (folder / "control").read_text() == "precious"


def test_the_socket_is_private_and_is_removed_at_the_end(supd):
    tree = supd(actor("a"))
    assert tree.socket.stat().st_mode & 0o077 == 0
    tree.terminate()
    assert not tree.socket.exists()


@pytest.mark.root
@pytest.mark.parametrize("mode", [0o600, 0o666], ids=["by file mode", "by credentials"])
def test_another_user_is_kept_out(supd, mode):
    tree = supd(actor("a"))
    tree.socket.chmod(mode)
    run(*as_user(NOBODY), *tree.ctl_line("stop", "--help"))  # so it is not supctl that this user cannot run
    refused = run(*as_user(NOBODY), *tree.ctl_line("stop", "a"), status=None)
    assert refused.returncode in (1, 3) and refused.stderr
    assert tree.state("a") == "running"


@pytest.mark.root
def test_root_and_supds_own_user_get_in(supd, folder):
    folder.chmod(0o777)
    tree = supd(actor("a"), under=as_user(NOBODY))
    run(*as_user(NOBODY), *tree.ctl_line("stop", "a"))
    tree.ctl("start", "a")
    tree.expect("stop a", "start a")


def test_a_worker_reaches_its_own_supd_with_plain_supctl(supd):
    tree = supd(actor("a"), worker("step", "supctl stop a", ready="exit"))
    assert tree.state("a") == "stopped"


def test_plain_supctl_finds_the_tree_here_or_the_only_one_and_else_lists_them(supd, sandbox, folder):
    def plain(*arguments, place=".", status=0):
        return run(*sandbox, "env", "-C", place, "supctl", *arguments, status=status)

    def start(name):
        tree = supd(actor(name), file=f"{name}/supd.toml", socket=None, under=sandbox, wait=False)
        tree.expect(f"start {name}")

    plain("ping", status=3)
    start("shop")
    plain("status", "shop")
    start("blog")
    plain("status", "shop", place="shop")
    plain("status", "blog", place="blog")
    several = plain("status", status=None)
    assert several.returncode != 0
    assert f"{folder}/shop/supd.toml" in several.stderr and f"{folder}/blog/supd.toml" in several.stderr


@pytest.mark.parametrize(
    "line, code",
    [
        (b"not json", "bad_request"),
        (b"\xff\xfe", "bad_request"),
        (b"[" * 5000, "bad_request"),
        (b'{"version": 1, "command": "fly"}', "bad_request"),
        (b'{"version": 1, "command": "stop", "names": 7}', "bad_request"),
        (b'{"version": 1, "command": "stop", "names": ["b"]}', "no_such_name"),
        (b'{"version": 99, "command": "ping"}', "unsupported_version"),
    ],
    ids=lambda value: repr(value[:50]),
)
def test_a_bad_request_gets_an_error_and_the_connection_goes_on(supd, line, code):
    tree = supd(actor("a"))
    with tree.client() as client:
        client.socket.sendall(line + b"\n")
        assert client.reply()["error"]["code"] == code
        assert client.call("ping")["result"]["pid"] == tree.own_pid


def test_requests_sent_together_are_answered_in_order(supd):
    tree = supd(actor("a", "--cleanup 50"))
    with tree.client() as client:
        client.send("stop", names=["a"])
        client.send("status", name="a")
        assert client.reply()["ok"] and client.reply()["result"]["state"] == "stopped"


def test_a_client_that_hangs_up_cancels_nothing_and_a_silent_one_blocks_nothing(supd):
    tree = supd(actor("a", "--cleanup 50"))
    with tree.client() as silent:
        silent.socket.sendall(b'{"version": 1, ')
        with tree.client() as hasty:
            hasty.send("restart", names=["a"])
        tree.expect("stop a", "gone a", "start a")


def test_socat_is_client_enough(supd):
    tree = supd(actor("a", "--cleanup 50"))
    request = '{"version": 1, "command": "stop", "names": ["a"]}\n'
    assert json.loads(run("socat", "-t", "60", "-", f"UNIX-CONNECT:{tree.socket}", input=request).stdout)[
        "ok"
    ]
    assert tree.state("a") == "stopped"
