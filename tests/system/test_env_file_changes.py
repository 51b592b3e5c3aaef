"""A worker reads its env_file when it starts, so a reload says which workers have outdated variables."""

import json

import pytest
from harness import HungMount, actor, environment, pool


@pytest.fixture
def env_file(folder):
    (folder / ".env").write_text("KEY=old-secret\n")
    return folder / ".env"


def needs_restart(tree, *options):
    return json.loads(tree.ctl("reload", "--json", *options).stdout)["needs_restart"]


def test_a_reload_names_the_workers_until_they_have_been_restarted(supd, env_file):
    own_value = actor("c", env_file=".env", env={"KEY": "own"})
    tree = supd(actor("a", env_file=".env"), pool("p", "b", 1), actor("b", env_file=".env"), own_value)
    env_file.write_text("# only a comment is new\nKEY='old-secret'\n")
    assert tree.ctl("reload").stdout == "nothing has changed\n"
    env_file.write_text("KEY=new-secret\n")
    said = tree.ctl("reload").stdout
    assert "a and b@1 need a restart" in said and "secret" not in said + tree.stderr()
    assert needs_restart(tree, "--dry-run") == ["a", "b@1"] and tree.take_notes() == []
    tree.ctl("restart", "a")
    assert environment(tree.pid("a"))["KEY"] == "new-secret" and needs_restart(tree) == ["b@1"]


def test_a_worker_that_the_reload_restarts_is_not_named(supd, env_file):
    tree = supd(actor("a", env_file=".env"))
    env_file.write_text("KEY=new\n")
    tree.write(actor("a", "edited", env_file=".env"))
    assert needs_restart(tree) == []


def test_a_file_that_no_longer_loads_is_a_warning(supd, env_file):
    tree = supd(actor("a", env_file=".env"))
    env_file.write_text("KEY='new-secret\n")
    said = tree.ctl("reload").stdout
    assert "would fail the next start" in said and ".env:1" in said and "secret" not in said


def test_what_a_worker_was_given_is_known_after_an_upgrade_and_a_recovery(supd, env_file):
    tree = supd(actor("a", env_file=".env"))
    tree.crash_daemon()
    tree.ctl("upgrade")
    env_file.write_text(env_file.read_text())
    assert needs_restart(tree) == []
    env_file.write_text("KEY=new\n")
    assert needs_restart(tree) == ["a"]


@pytest.mark.slow
@pytest.mark.namespaces
def test_a_file_that_hangs_holds_up_neither_a_reload_nor_a_dry_run_for_ever(supd, folder):
    with HungMount(folder / "nas") as mount:
        (folder / ".env").touch()
        tree = supd(actor("a", env_file=".env"), under=mount.enter)
        (folder / ".env").unlink()
        (folder / ".env").symlink_to("nas/env")
        assert "cannot tell whether an env_file has changed" in tree.ctl("reload").stdout
        assert "gave up waiting to check" in tree.ctl("reload", "--dry-run").stdout
        assert tree.state("a") == "running"
