"""The notify socket, as real programs and sd_notify(3) expect it."""

import glob
import os
from pathlib import Path

import pytest
from harness import NOBODY, as_user, environment, eventually, free_port, run, stays, worker
from harness.sandbox import container


def notifier(script="notify READY=1", **keys):
    return worker("a", f"{script}; exec sleep inf", ready="notify", **keys)


def socket_of(tree):
    return eventually(lambda: environment(tree.pid("a")))["NOTIFY_SOCKET"]


def test_puma_says_that_it_is_ready(supd, folder):
    (folder / "config.ru").write_text('run ->(env) { [200, {}, ["hello"]] }\n')
    port = free_port()
    supd(worker("a", f"puma --bind tcp://127.0.0.1:{port}", ready="notify"))
    assert run("busybox", "wget", "-Y", "off", "-qO-", f"http://127.0.0.1:{port}/").stdout == "hello"


@pytest.mark.slow
@pytest.mark.root
def test_a_scripts_temporary_postgres_does_not_get_the_real_one_stopped(supd, folder):
    (folder / "db").mkdir()
    os.chown(folder / "db", NOBODY, NOBODY)
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    run(f"{programs}/initdb", "--no-sync", "db", user=NOBODY)
    options = f"-h '' -k {folder}/db -F"
    script = f'pg_ctl -o "{options}" start && pg_ctl stop && echo prepared && exec postgres {options}'
    env = {"PATH": f"{programs}:/bin", "PGDATA": "db"}
    tree = supd(worker("a", script, ready="notify", user=NOBODY, env=env, stop_signal="INT", shutdown="30s"))
    pid = tree.pid("a")
    tree.wait_output(r"(?s)prepared$.*ready to accept connections")
    assert tree.wait_state("a")["pid"] == pid


def test_the_socket_is_a_file_for_as_long_as_its_run_lasts(supd):
    tree = supd(notifier())
    first = Path(socket_of(tree))
    tree.ctl("restart", "a")
    eventually(lambda: not first.exists())
    tree.ctl("upgrade")
    tree.crash_daemon()
    run("notify", "STATUS=heard", env={**os.environ, "NOTIFY_SOCKET": socket_of(tree)})
    tree.wait_until("a", lambda node: node.get("status_text") == "heard", "heard from")
    assert tree.terminate() == 0 and not first.parent.exists()


@pytest.mark.root
def test_a_supd_that_is_not_root_has_a_file_too(supd, folder):
    folder.chmod(0o777)
    assert socket_of(supd(notifier(), under=as_user(NOBODY))).startswith("/")


@pytest.mark.namespaces
def test_with_no_writable_directory_the_socket_is_abstract(supd):
    script = 'echo "at $NOTIFY_SOCKET"; notify READY=1'
    tree = supd(notifier(script), under=container(read_only=True), socket=None, wait=False)
    tree.wait_output("at @")
    tree.wait_log("a is ready")


def test_only_the_main_process_can_take_back_a_stopping(supd, folder):
    main = "socat -u UNIX-RECV:relay UNIX-SENDTO:$NOTIFY_SOCKET"
    tree = supd(worker("a", f"notify READY=1; exec {main}", ready="notify", shutdown="1m"))
    for message in ("STOPPING=1", "READY=1\nSTATUS=from a helper"):
        run("notify", message, env={**os.environ, "NOTIFY_SOCKET": socket_of(tree)})
    assert tree.wait_until("a", lambda node: "status_text" in node, "heard from")["state"] == "stopping"
    eventually((folder / "relay").exists)
    run("notify", "READY=1", env={**os.environ, "NOTIFY_SOCKET": str(folder / "relay")})
    assert tree.wait_state("a")["restarts"] == 0


def test_feeding_the_watchdog_does_not_prolong_a_stop(supd):
    script = "notify READY=1; notify STOPPING=1; while true; do notify WATCHDOG=1; sleep 0.05; done"
    tree = supd(notifier(script, watchdog="1m", shutdown="300ms"), wait=False)
    tree.wait_log("sent STOPPING=1, but did not end")


def test_extend_timeout_puts_off_the_watchdog_also_across_a_recovery(supd):
    tree = supd(notifier("notify 'READY=1\nEXTEND_TIMEOUT_USEC=60000000'", watchdog="300ms"))
    pid = tree.pid("a")
    stays(lambda: tree.pid("a") == pid, 0.5)
    tree.crash_daemon()
    stays(lambda: tree.pid("a") == pid, 0.5)
    run("notify", "WATCHDOG=1", env={**os.environ, "NOTIFY_SOCKET": socket_of(tree)})
    assert "watchdog" in tree.wait_replaced("a", pid)["reason"].lower()


def test_more_time_for_the_start_is_not_more_time_for_the_watchdog(supd):
    tree = supd(
        notifier("notify EXTEND_TIMEOUT_USEC=600000000; notify READY=1", watchdog="100ms"), wait=False
    )
    tree.wait_log("missed its watchdog")
