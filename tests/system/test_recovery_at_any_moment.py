"""The daemon is killed after its first system call, its second and so on. No worker may see a difference.

A run tries one call in STRIDE. With SUPD_CRASH_STRIDE=1 it tries them all, which takes some minutes.
"""

import contextlib
import itertools
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, actor, alive, descendants, eventually, pool, send, supervisor, worker

pytestmark = [pytest.mark.root, pytest.mark.unsanitized]  # LeakSanitizer does not work under ptrace

STRIDE = int(os.environ.get("SUPD_CRASH_STRIDE", 29))


@contextlib.contextmanager
def daemon_killed_after(tree, count):
    tree.crashes_allowed += 1
    with subprocess.Popen(["kill_after", str(count), str(tree.daemon_pid)], stdout=subprocess.PIPE) as killer:
        try:
            assert killer.stdout.readline()
            yield killer
            killer.wait(PATIENCE)
        finally:
            killer.kill()


def ask(tree, command, **fields):
    """Asks again if the crash cuts the client off."""

    def result():
        with contextlib.suppress(ConnectionError):
            return tree.call(command, **fields)

    return eventually(result)


def at_each_moment(start, story, stride=STRIDE):
    """`story` ends the tree that `start` returns."""
    for count in itertools.count(1, stride):
        print(f"killing the daemon after {count} calls")
        tree = start()
        with daemon_killed_after(tree, count) as killer:
            story(tree)
        assert tree.take_notes() == []
        eventually(lambda: not any(map(alive, descendants())), "every process to have ended")
        if killer.returncode != 0:
            assert count > 1
            return


def test_a_boot_a_command_and_its_exit(supd):
    def start():
        Path("hold").touch()
        tree = supd(
            supervisor("root", "first", "once", "p", "web"),
            actor("first", "--hold hold"),
            worker("once", 'echo ran once >>"$JOURNAL"', ready="exit"),
            pool("p", "w", 1),
            actor("w", output={"file": "w.log"}, scratch_state=True),
            worker("web", "notify READY=1; exec sleep inf", ready="notify", listen=["unix:web.sock"]),
            command=["sh", "-c", 'echo ran command >>"$JOURNAL"; exit 7'],
            wait=False,
        )
        tree.expect("start first")
        return tree

    def story(tree):
        os.unlink("hold")
        assert tree.wait_exit() == 7
        tree.expect("ready first", "ran once", "start w@1", "ran command", "stop w@1", "stop first")
        assert not Path("web.sock").exists()

    at_each_moment(start, story)


def test_spawns_that_overlap(supd):
    names = [f"w@{number}" for number in range(1, 8)]
    says_name = 'echo "I am $SUPD_NAME"; echo "ran $SUPD_NAME" >>"$JOURNAL"; exec sleep inf'

    def start():
        return supd(
            supervisor("root", "p"), pool("p", "w", len(names), autostart=False), worker("w", says_name)
        )

    def story(tree):
        eventually(lambda: tree.ctl("start", "p", status=None).returncode == 0)
        tree.expect_in_any_order(*(f"ran {name}" for name in names))
        assert tree.terminate() == 0
        # The line can be lost if the daemon had read it, but it can never be in another's pipe.
        assert all(line.split()[1] == line.split()[-1] for line in tree.stdout().splitlines())

    at_each_moment(start, story)


def test_a_group_restart_and_a_shutdown(supd):
    check = {"command": ["sleep", "inf"], "interval": "1ms", "timeout": "1h"}

    def start():
        return supd(
            supervisor("root", strategy="one_for_all", intensity=1, period="1h"),
            actor("a", stop_command='echo asked a >>"$JOURNAL"; kill -USR1 $SUPD_PID'),
            actor("b"),
            actor("c", health=check),
        )

    def story(tree):
        send(tree.find("actor")[1], signal.SIGUSR2)
        tree.expect("stop c", "asked a", "start a", "start b", "start c")
        tree.wait_state("c")
        assert "status 3" in json.dumps(ask(tree, "why", name="b")["last_crash"])
        assert tree.terminate() == 0
        tree.expect("stop c", "stop b", "asked a")

    at_each_moment(start, story)


def test_hooks_and_a_program_that_daemonizes(supd):
    hooks = {key: f'echo {key} a >>"$JOURNAL"' for key in ("before_start", "after_exit")}

    def start():
        return supd(worker("a", "actor & echo $! >a.pid", pid_file="a.pid", ready={"fd": 3}, **hooks))

    def story(tree):
        send(*tree.find("actor"), signal.SIGUSR2)
        tree.expect("after_exit a", "before_start a", "start a")
        assert tree.wait_state("a")["pid"] == int(Path("a.pid").read_text())
        assert tree.terminate() == 0
        tree.expect("stop a", "after_exit a")

    at_each_moment(start, story)


def test_a_reload(supd):
    def story(tree):
        tree.write(actor("same"), actor("changed", "--name renamed"), actor("new"))
        tree.send(signal.SIGHUP)
        tree.expect("stop old", "stop changed", "start renamed", "start new")
        tree.wait_state("new")
        assert tree.terminate() == 0
        tree.expect("stop new", "stop renamed", "stop same")

    at_each_moment(lambda: supd(actor("same"), actor("changed"), actor("old")), story)


def test_a_message_and_an_on_down_command(supd):
    def start():
        on_down = {"command": 'echo told m >>"$JOURNAL"'}
        return supd(
            actor("m", monitors=["a"], on_down=on_down), worker("a", "sleep 7331", restart="temporary")
        )

    lost_commands = []

    def story(tree):
        send(*eventually(lambda: tree.find("sleep", "7331")), signal.SIGKILL)
        eventually(lambda: any(note.startswith("message m") for note in tree.notes()[tree.notes_seen :]))
        eventually(tree.node)
        eventually(lambda: len(descendants(tree.own_pid)) == 2, "the command to end")
        assert tree.terminate() == 0
        verbs = sorted(note.split()[0] for note in tree.take_notes())
        assert verbs in (["message", "stop", "told"], ["message", "stop"])
        lost_commands.append("told" not in verbs)

    at_each_moment(start, story, stride=max(STRIDE // 4, 1))
    assert not all(lost_commands)


def test_an_upgrade(supd):
    def story(tree):
        (a,) = tree.find("actor")
        with contextlib.suppress(ConnectionError), tree.client() as client:
            client.send("upgrade")
            client.read()
        assert tree.wait_state("a")["pid"] == a
        send(a, signal.SIGUSR2)
        tree.expect("start a")
        assert tree.terminate() == 0
        tree.expect("stop a")

    at_each_moment(lambda: supd(actor("a", output={"file": "a.log"})), story)
