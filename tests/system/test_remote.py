"""supctl --host, against an sshd of the test's own on loopback."""

import json
import os
import shutil
import socket
import subprocess

import pytest
from harness import Terminal, actor, argv, descendants, eventually, free_port, pool, run, worker

pytestmark = pytest.mark.namespaces

# sshd wants /run/sshd, and the test leaves the machine's own /run alone.
WITH_OWN_RUN = [
    "unshare",
    "--mount",
    "sh",
    "-ec",
    'mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd; exec "$@"',
    "sh",
]


def configure_ssh(folder, monkeypatch, port):
    """`ssh far` then leads to that port, and uses none of the user's own settings or keys."""
    (folder / "ssh_config").write_text(
        f"""
        HostName 127.0.0.1
        Port {port}
        IdentityFile {folder}/key
        IdentitiesOnly yes
        IdentityAgent none
        HostKeyAlias far
        UserKnownHostsFile {folder}/known_hosts
        KexAlgorithms curve25519-sha256
        BatchMode yes
        """
    )
    (folder / "bin").mkdir()
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")


@pytest.fixture
def host(folder, monkeypatch):
    """A machine on which plain `supctl` finds the socket `control`."""
    port = free_port()
    for key in ("key", "host_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known_hosts").write_text("far " + (folder / "host_key.pub").read_text())
    (folder / "sshd_config").write_text(
        f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        AuthorizedKeysFile {folder}/key.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        SetEnv PATH={os.environ["SUPD_BIN"]}:/usr/bin:/bin SUPD_SOCKET={folder}/control HOME={folder}
        """
    )
    configure_ssh(folder, monkeypatch, port)
    line = [*WITH_OWN_RUN, "/usr/sbin/sshd", "-De", "-f", folder / "sshd_config"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as sshd:
        assert "listening" in sshd.stderr.readline()
        yield "root@far"
        sshd.terminate()


def remote_monitors():
    return [pid for pid in descendants() if argv(pid)[:2] == ["supctl", "monitor"]]


def test_commands_and_exit_statuses_pass_through_ssh(host, supd):
    tree = supd(actor("db"))
    assert json.loads(run("supctl", "--host", host, "status", "db", "--json").stdout)["pid"] == tree.pid("db")
    run("supctl", "stop", "db", "--host", host)
    tree.expect("stop db")
    assert 'did you mean "db"' in run("supctl", "--host", host, "start", "bd", status=1).stderr
    run("supctl", "--host", host, "--socket", tree.folder / "none", "ping", status=3)
    run("supctl", "--host", host, "wait", "db", "--timeout", "100ms", status=4)


def test_arguments_reach_the_far_side_as_they_are(host, supd):
    tree = supd(pool("jobs", "job"), worker("job", ["sh", "-c", "sleep 1000; :", "sh"]))
    words = ["two words", "$HOME", "it's", "*", "", "a;b", "--host"]
    assert run("supctl", "--host", host, "spawn", "jobs", "--", *words).stdout == "job@1\n"
    pid = tree.pid("job@1")
    eventually(lambda: argv(pid)[4:] == words, lambda: f"{words} in {argv(pid)}")  # once the exec is complete


def test_exec_gets_stdin_and_gives_its_exit_status(host, supd):
    supd(actor("db"))
    line = ["supctl", "--host", host, "exec", "db", "--", "sh", "-c", "cat; echo $SUPD_NAME; exit 42"]
    assert run(*line, input="for ", status=42).stdout == "for db\n"


def test_spawn_waits_on_the_far_side_and_its_job_ends_with_the_caller(host, supd):
    tree = supd(pool("jobs", "job"), worker("job", ["sh", "-c"], stderr={"file": "errors.log"}))
    line = ["supctl", "--host", host, "spawn", "jobs", "--wait", "--env", "A=$b c", "--env", "D=e", "--"]
    result = run(*line, 'printf "$A"; echo $D >&2; exit 127', status=127)
    assert (result.stdout, result.stderr) == ("$b c", "e\n")
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen([*line, "echo up; exec sleep inf"], **streams) as near:
        assert near.stdout.readline() == b"up\n"
        near.kill()
    assert tree.wait_event("ended", "job@2")["signal"] == "TERM"


def test_attach_gets_stdin(host, supd):
    supd(worker("db", 'while read x; do echo "got $x"; done', tty=True))
    assert "got this" in run("supctl", "--host", host, "attach", "db", input="this\n").stdout


def test_a_worker_follows_a_service_on_another_machine(host, supd):
    far = supd(actor("db"))
    follow = worker("follower", f"supctl --host {host} monitor db", restart="temporary")
    near = supd(follow, file="near.toml", socket="near")

    # Nothing tells when the far monitor has asked, so the service is restarted until it is seen to end.
    def follower_is_done():
        far.ctl("restart", "db")
        return near.state("follower") == "done"

    eventually(follower_is_done)
    near.wait_output('follower .*"event":"DOWN","name":"db"')


def test_nothing_stays_behind_on_the_far_side_when_supctl_is_killed(host, supd):
    supd(actor("db"))
    with subprocess.Popen(["supctl", "--host", host, "monitor", "db"], stdin=subprocess.DEVNULL) as near:
        eventually(remote_monitors)
        near.kill()
    eventually(lambda: not remote_monitors())


def test_top_gets_a_terminal_on_the_far_side(host, supd):
    supd(actor("db"))
    terminal = Terminal("supctl", "--host", host, "top", env={**os.environ, "TERM": "xterm"})
    terminal.wait_for("1 running")
    terminal.type("q")
    assert terminal.wait_exit() == 0


def test_a_host_that_refuses_is_no_daemon_and_a_silent_one_times_out(folder, monkeypatch):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        configure_ssh(folder, monkeypatch, port.getsockname()[1])
        assert "ssh could not reach far" in run("supctl", "--host", "far", "ping", status=3).stderr
        port.listen()
        run("supctl", "--host", "far", "ping", "--timeout", "100ms", status=4)
