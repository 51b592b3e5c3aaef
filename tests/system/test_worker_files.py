"""`directories`, and a log file's `mode` and `owner`."""

import contextlib
import os
import stat

import pytest
from harness import NOBODY, HungMount, actor, as_user, eventually, run, worker


def permissions(path):
    found = os.stat(path)
    return found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)


@pytest.mark.root
def test_directories_are_made_for_the_user_whatever_the_umask(supd, folder):
    keys = {
        "directories": ["var/run/app", {"path": "data", "mode": "2750"}],
        "directory": "data",
        "listen": ["unix:var/run/app/socket"],
        "output": {"file": "var/run/app/log"},
    }
    text = worker("a", "sleep 60", user=NOBODY, **keys)
    (folder / "supd.toml").write_text(text)
    assert run("supd", "--check", "--strict").stderr == "" and not (folder / "data").exists()
    tree = supd(text, umask=0o077)
    assert permissions("var/run") == (0, 0, 0o755)
    assert permissions("var/run/app") == (NOBODY, NOBODY, 0o755)
    assert permissions("data") == (NOBODY, NOBODY, 0o2750)
    (folder / "data").rmdir()
    tree.wait_replaced("a", tree.kill("a"))
    assert tree.terminate() == 0 and permissions("data") == (NOBODY, NOBODY, 0o2750)


@pytest.mark.root
def test_a_directory_that_exists_is_given_over_but_not_its_contents(supd, folder):
    for name, mode in {"volume": 0o750, "tight": 0o755, "shared": 0o1777, "others": 0o700}.items():
        (folder / name).mkdir()
        (folder / name).chmod(mode)
    (folder / "volume/file").touch()
    os.chown("others", 1234, 1234)
    given = ["volume", {"path": "tight", "mode": "700"}, "shared"]
    supd(actor("a", user=NOBODY, directories=given), actor("b", directories=["others"]))
    assert permissions("volume") == (NOBODY, NOBODY, 0o750) and permissions("volume/file") == (0, 0, 0o644)
    assert permissions("tight") == (NOBODY, NOBODY, 0o700)
    assert permissions("shared") == (0, 0, 0o1777) and permissions("others") == (1234, 1234, 0o700)


@pytest.mark.root
@pytest.mark.parametrize(
    "keys",
    [
        {"directories": ["home/link"]},
        {"directories": ["home/link/new/deeper"]},
        {"output": {"file": "home/link/file", "owner": NOBODY}},
        {"stderr": {"file": "home/link/new/file", "mode": "666"}},
        {"output": {"file": "home/hard", "mode": "666"}},
    ],
    ids=str,
)
def test_nothing_is_given_away_through_a_link_in_another_users_directory(supd, folder, keys):
    (folder / "private").mkdir(mode=0o700)
    (folder / "private/file").touch(mode=0o600)
    (folder / "home").mkdir()
    (folder / "home/link").symlink_to("../private")
    os.link("private/file", "home/hard")
    os.chown("home", NOBODY, NOBODY)
    tree = supd(actor("a", user=NOBODY, autostart=False, **keys))
    assert "another user could have planted" in tree.ctl("start", "a", status=1).stderr
    assert permissions("private") == (0, 0, 0o700) and permissions("private/file") == (0, 0, 0o600)
    assert os.listdir("private") == ["file"]


def test_a_link_of_supds_own_user_is_followed(supd, folder):
    (folder / "real").mkdir()
    (folder / "link").symlink_to("real")
    supd(actor("a", directories=["link/new", {"path": "link", "mode": "750"}]))
    assert (folder / "real/new").is_dir() and permissions("real")[2] == 0o750


def test_a_file_in_the_way_fails_the_check_and_the_start(supd, folder):
    (folder / "data").touch()
    tree = supd(actor("a", directories=["data"], autostart=False))
    assert "data is not a directory" in run("supd", "--check").stderr
    assert f"cannot make the directory {folder}/data: it is a file" in tree.ctl("start", "a", status=1).stderr


@pytest.mark.namespaces
def test_a_directory_on_a_hung_file_system_holds_up_only_its_worker(supd, folder):
    with HungMount(folder / "nas") as mount:
        hung = actor("a", directories=["nas/data"], autostart=False, start_timeout="200ms")
        tree = supd(hung, actor("b"), under=mount.enter)
        assert "the file system of its directories" in tree.ctl("start", "a", status=1).stderr
        tree.ctl("restart", "b")


@pytest.mark.root
def test_a_log_file_has_its_mode_and_owner_through_rotation_and_deletion(supd, folder):
    (folder / "errors").touch()
    output = {"file": "logs/out", "mode": "664", "owner": "1234:4321", "max_size": 100, "keep": 1}
    keys = {"output": output, "stderr": {"file": "errors", "mode": "600"}}
    tree = supd(worker("a", "while seq 9; do sleep 0.01; done", **keys), umask=0o077)
    eventually(lambda: os.path.exists("logs/out.1"))
    tree.ctl("stop", "a")

    def both_are_right():  # the last lines may still be on their way, and bring about a rotation
        with contextlib.suppress(FileNotFoundError):
            return permissions("logs/out") == permissions("logs/out.1") == (1234, 4321, 0o664)

    eventually(both_are_right)
    assert permissions("errors") == (0, 0, 0o600) and permissions("logs") == (0, 0, 0o755)
    os.unlink("errors")
    tree.ctl("start", "a")
    assert permissions("errors") == (0, 0, 0o600)


def test_a_pipe_keeps_its_mode(supd):
    os.mkfifo("pipe", 0o600)
    supd(actor("a", output={"file": "pipe", "mode": "666"}))
    assert permissions("pipe")[2] == 0o600


@pytest.mark.root
def test_only_root_can_give_a_log_file_away(supd, folder):
    os.chown(folder, NOBODY, NOBODY)
    tree = supd(actor("a", output={"file": "log", "owner": 1234}, autostart=False), under=as_user(NOBODY))
    assert "only a supd that runs as root can" in run(*as_user(NOBODY), "supd", "--check").stderr
    assert "only a supd that runs as root can" in tree.ctl("start", "a", status=1).stderr


def test_a_secret_that_was_saved_on_windows_has_no_mark_and_no_cr(supd, folder):
    (folder / "key").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    tree = supd(worker("a", "sleep 100", env={"KEY": {"file": "key"}}))
    digits = tree.ctl("exec", "a", "--", "sh", "-c", 'printf %s "$KEY" | od -An -tx1').stdout
    assert bytes.fromhex(digits) == b"a\r\nb"
