"""A `listen` path or a `state_dir` that hangs, and a scratch directory that takes long to delete."""

import os
from pathlib import Path

import pytest
from harness import actor, daemon, environment, eventually, supervisor, worker
from harness.hung_mount import HungMount

ON_THE_MOUNT = pytest.mark.parametrize(
    "state_dir, keys",
    [("nas/state", {"scratch_state": True}), ("state", {"listen": ["unix:nas/a.sock"]})],
    ids=["state_dir", "socket"],
)


def scratch_directory(tree, name):
    return Path(environment(tree.pid(name))["SUPD_STATE_DIR"])


def fill(directory):
    """Hard links are as slow to delete as files, and much faster to make."""
    for part in range(4):
        (directory / f"{part}").touch()
        for index in range(25_000):
            os.link(f"{directory}/{part}", f"{directory}/{part}-{index}")


@pytest.mark.namespaces
@ON_THE_MOUNT
def test_only_the_worker_whose_path_hangs_waits(supd, folder, state_dir, keys):
    with HungMount(folder / "nas") as mount:
        other = worker("other", "exec sleep inf", listen=["unix:other.sock"])
        hung = worker("a", "exec sleep inf", autostart=False, **keys)
        tree = supd(daemon(state_dir=state_dir), other, hung, under=mount.enter)
        starting = tree.ctl_later("start", "a")
        tree.wait_state("a", "starting")
        tree.wait_replaced("other", tree.kill("other"))
        tree.ctl("stop", "a")
        assert starting.wait() == 1
        assert tree.terminate() == 0
    assert "may be left behind" in tree.stderr() and not (folder / "other.sock").exists()


@pytest.mark.namespaces
@ON_THE_MOUNT
def test_a_path_that_hangs_at_boot_runs_into_the_start_timeout(supd, folder, state_dir, keys):
    with HungMount(folder / "nas") as mount:
        hung = worker("a", "exec sleep inf", start_timeout="200ms", **keys)
        tree = supd(daemon(state_dir=state_dir), hung, under=mount.enter, wait=False)
        assert tree.wait_exit() == 1
    assert "a was not ready within its start_timeout" in tree.stderr()


@pytest.mark.slow
def test_a_huge_scratch_directory_is_renamed_at_once_and_deleted_in_the_background(supd, folder):
    other = actor("other", scratch_state=True)
    tree = supd(daemon(state_dir="state"), actor("a", scratch_state=True), other)
    huge = scratch_directory(tree, "a")
    fill(huge)
    tree.write(daemon(state_dir="state"), other)
    tree.ctl("reload")
    assert not huge.exists()
    tree.wait_replaced("other", tree.kill("other"))
    eventually(lambda: os.listdir(huge.parent) == ["other"])


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["upgrade", "exit"])
def test_a_deletion_under_way_is_finished(supd, folder, ending):
    kept = daemon(state_dir="state"), actor("other")
    tree = supd(*kept, supervisor("root", "other", "a"), actor("a", scratch_state=True))
    huge = scratch_directory(tree, "a")
    fill(huge)
    tree.write(*kept, supervisor("root", "other"))
    tree.ctl("reload")
    if ending == "upgrade":
        tree.ctl("upgrade")
        eventually(lambda: os.listdir(huge.parent) == [])
    tree.terminate()
    assert os.listdir(folder / "state") == []
