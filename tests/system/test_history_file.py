"""`history_file`: what the next supd knows, and what a bad file or path does."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import NOBODY, HungMount, actor, alive, daemon, eventually, pool, proc_status, run, send, worker

KEPT = daemon(history_file="state/history")
# It crashes once for each file `fail`.
SCRIPT = "until [ -e fail ]; do sleep 0.02; done; line=$(cat fail); rm fail; echo $line; exit 3"
FIXTURE = Path(__file__).parents[1] / "fixtures/history-1.jsonl"


def crash(tree, last_words, name="a"):
    pid = tree.pid(name)
    (tree.folder / "words").write_text(last_words)
    (tree.folder / "words").rename(tree.folder / "fail")
    tree.wait_replaced(name, pid)


def past_events(tree):
    with tree.client() as client:
        client.send("logs", events=True, lines=10_000)
        items = list(iter(lambda: client.read().get("item"), None))
    return [item["message"] for item in items if item.get("event") not in (None, "notice", "supd_crashed")]


def holds(path, text):
    return path.exists() and text in path.read_text()


def test_the_next_supd_knows_the_last_crash_and_the_events(supd, folder):
    first = supd(KEPT, worker("a", SCRIPT), preexec_fn=lambda: os.umask(0))
    crash(first, "out of memory")
    before, events = first.call("why", name="a")["last_crash"], past_events(first)
    first.terminate()
    assert (folder / "state/history").stat().st_mode & 0o777 == 0o600
    assert os.listdir(folder / "state") == ["history"]

    supd().terminate()
    third = supd()
    after = third.call("why", name="a")["last_crash"]
    for event in before["events"] + after["events"]:
        del event["cause"]
    assert after == before and after["output"] == ["out of memory"]
    assert "before supd last started" in third.ctl("why", "a").stdout
    assert past_events(third)[: len(events)] == events
    assert third.wait_event("ended", "a")["reason"] == "exited with status 3"
    assert [event["pid"] for event in third.call("why", name="a")["events"]] == [third.pid("a")]


def test_the_crash_of_an_instance_is_kept_and_that_of_a_removed_worker_is_not(supd):
    parts = KEPT, pool("web", "a", 1), worker("a", SCRIPT)
    first = supd(*parts, actor("b"))
    (instance,) = first.children("web")
    crash(first, "segfault", instance)
    first.wait_replaced("b", first.crash("b"))
    first.write(*parts)
    first.ctl("reload")
    first.terminate()
    second = supd(*parts, actor("b"))
    assert second.call("why", name=instance)["output"] == ["segfault"]
    assert "last_crash" not in second.call("why", name="b")


def test_the_history_is_in_the_file_without_an_orderly_exit(supd, folder):
    first = supd(KEPT, worker("a", SCRIPT))
    crash(first, "out of memory")
    eventually(lambda: holds(folder / "state/history", "out of memory"))
    pid = first.daemon_pid
    send(pid, signal.SIGSTOP)
    first.send(signal.SIGKILL)
    send(pid, signal.SIGKILL)
    # The socket and its lock last as long as the keeper or any thread of the daemon.
    first.wait_exit()
    eventually(lambda: not alive(pid) and proc_status(pid).get("Threads", ["1"]) == ["1"])
    assert "out of memory" in supd().ctl("why", "a").stdout


@pytest.mark.parametrize("how", ["upgrade", "crash"])
def test_a_new_daemon_neither_loses_nor_repeats_an_event(supd, how):
    first = supd(KEPT, worker("a", SCRIPT))
    crash(first, "one")
    first.terminate()
    second = supd()
    events = past_events(second)
    second.ctl("upgrade") if how == "upgrade" else second.crash_daemon()
    assert past_events(second) == events and "  one" in second.ctl("why", "a").stdout
    crash(second, "two")
    events = past_events(second)
    second.terminate()
    third = supd()
    assert past_events(third)[: len(events)] == events and "  two" in third.ctl("why", "a").stdout


def test_a_reload_turns_it_on_and_moves_it_and_a_deleted_file_comes_back(supd, folder):
    (folder / "state").mkdir()
    shutil.copy(FIXTURE, folder / "state/history")
    tree = supd(worker("a", SCRIPT))
    tree.write(KEPT, worker("a", SCRIPT))
    tree.ctl("reload")
    eventually(lambda: "déjà vu" in tree.ctl("why", "a").stdout)
    tree.write(daemon(history_file="other"), worker("a", SCRIPT))
    tree.ctl("reload")
    eventually(lambda: holds(folder / "other", "déjà vu"))
    (folder / "other").unlink()
    crash(tree, "again")
    eventually(lambda: holds(folder / "other", "again"))


def test_the_file_stays_small(supd, folder):
    noisy = worker("a", "for i in $(seq 30); do printf '%01000d\\n' $i; done; exit 1", restart="temporary")
    tree = supd(KEPT, noisy)
    for _ in range(30):
        tree.wait_state("a", "failed")
        tree.ctl("start", "a", status=None)
    tree.terminate()
    assert 30_000 < (folder / "state/history").stat().st_size < 400_000
    assert all(map(json.loads, (folder / "state/history").read_text().splitlines()))


@pytest.mark.parametrize("size", [0, 9, -20])
def test_a_torn_file_is_used_again(supd, folder, size):
    (folder / "state").mkdir()
    (folder / "state/history").write_bytes(FIXTURE.read_bytes()[:size])
    first = supd(KEPT, worker("a", SCRIPT))
    assert ("déjà vu" in first.ctl("why", "a").stdout) == (size < 0)
    crash(first, "anew")
    first.terminate()
    assert "history" not in first.stderr() and "anew" in supd().ctl("why", "a").stdout


@pytest.mark.parametrize(
    "content", [b"root:x:0:0\n", b'{"supd_history":2}\n', bytes(range(256)), "fifo", "folder"]
)
def test_a_foreign_file_is_left_alone_and_stops_nothing(supd, folder, content):
    path = folder / "history"
    {"fifo": os.mkfifo, "folder": os.mkdir}.get(content, lambda _: path.write_bytes(content))(path)
    before = path.stat()
    tree = supd(daemon(history_file="history"), worker("a", SCRIPT))
    crash(tree, "remembered")
    assert "remembered" in tree.ctl("why", "a").stdout
    assert tree.terminate() == 0 and tree.stderr().count("warning: cannot keep the history in") == 1
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.root
@pytest.mark.parametrize("link", ["state/history", "state"])
def test_a_link_of_another_user_is_not_followed(supd, folder, link):
    (folder / "target").mkdir()
    (folder / link).parent.mkdir(exist_ok=True)
    (folder / link).symlink_to(folder / link.replace("state", "target"))
    os.lchown(folder / link, NOBODY, NOBODY)
    tree = supd(KEPT, actor("a"))
    assert tree.terminate() == 0 and "could have planted" in tree.stderr()
    assert os.listdir(folder / "target") == []


def test_a_link_of_supds_own_user_is_followed(supd, folder):
    (folder / "state").mkdir()
    (folder / "state/history").symlink_to("../real")
    supd(KEPT, actor("a")).terminate()
    assert (folder / "state/history").is_symlink() and holds(folder / "real", "a is ready")


def test_the_output_of_after_exit_is_kept_with_the_crash(supd):
    first = supd(KEPT, worker("a", SCRIPT, after_exit="echo core saved"))
    crash(first, "segfault")
    first.terminate()
    assert supd().call("why", name="a")["output"] == ["segfault", "core saved"]


@pytest.mark.namespaces
@pytest.mark.slow
def test_a_file_system_that_hangs_holds_up_neither_the_start_nor_a_restart_nor_the_stop(supd, folder):
    with HungMount(folder / "nas") as mount:
        tree = supd(daemon(history_file="nas/history"), actor("a"), under=mount.enter)
        tree.wait_replaced("a", tree.crash("a"))
        tree.send(signal.SIGTERM)
        tree.wait_log("cannot keep the history in .*: its file system did not answer")
    assert tree.wait_exit() == 0


def test_check_warns_of_a_history_file_that_is_a_directory(folder):
    (folder / "supd.toml").write_text('daemon.history_file = "."\nworker.a.command = "true"\n')
    assert "is a directory" in run("supd", "--check", cwd=folder).stderr
