"""spawn --owner."""

import json
import signal

import pytest
from harness import PATIENCE, actor, alive, eventually, pool, python, send, supervisor, suspend, worker

ROOT, JOBS = supervisor("root", "jobs", "server"), pool("jobs", "job")
JOB = actor("job", restart="temporary")


def spawn(tree, owner="server", **options):
    return tree.ctl("spawn", "jobs", "--owner", owner, **options)


def messages(tree, count):
    def read():
        return [json.loads(n.split(" ", 2)[2]) for n in tree.notes() if n.startswith("message server ")]

    eventually(lambda: len(read()) >= count, f"{count} messages")
    return read()


@pytest.mark.parametrize("end", ["crash", "finish", "restart", "reload"])
def test_an_instance_is_gone_before_the_next_run_of_its_owner(supd, end):
    job = actor("job", "--cleanup 50")
    tree = supd(ROOT, JOBS, job, actor("server"))
    assert spawn(tree).stdout == "job@1\n"
    tree.take_notes(1)
    if end == "reload":
        tree.write(ROOT, JOBS, job, actor("server", env={"NEW": "1"}))
        tree.ctl("reload")
    elif end == "restart":
        tree.ctl("restart", "server")
    else:
        getattr(tree, end)("server")
    asked = ["stop server"] if end in ("restart", "reload") else []
    tree.expect(*asked, "stop job@1", "gone job@1", "start server")
    assert tree.children("jobs") == []


def test_stop_returns_once_the_owners_instances_are_gone(supd):
    tree = supd(ROOT, JOBS, actor("job", "--cleanup 100"), actor("server"))
    spawn(tree)
    spawn(tree, "job@1")
    pids = tree.pids().values()
    tree.ctl("stop", "server")
    assert not any(map(alive, pids))
    assert tree.wait_event("ended", "job@2")["reason"] == "was stopped with its owner job@1"


def test_an_owner_that_traps_exits_hears_how_each_instance_ended(supd):
    job = worker("job", ["sh", "-c"], restart="temporary")
    tree = supd(ROOT, JOBS, job, actor("server", trap_exit=True))
    server = tree.pid("server")
    for count, script in enumerate(["exit 0", "exit 3", "kill -9 $$"], 1):
        tree.call("spawn", pool="jobs", owner="server", args=[script])
        heard = messages(tree, count)
    assert [(m["event"], m["name"], m.get("exit_code"), m.get("signal"), m["normal"]) for m in heard] == [
        ("EXIT", "job@1", 0, None, True),
        ("EXIT", "job@2", 3, None, False),
        ("EXIT", "job@3", None, "KILL", False),
    ]
    assert tree.pid("server") == server


@pytest.mark.parametrize("trap_exit", [True, False])
def test_a_program_that_cannot_be_run_reaches_the_owner(supd, trap_exit):
    tree = supd(ROOT, JOBS, worker("job", ["./missing"]), actor("server", trap_exit=trap_exit))
    server = tree.pid("server")
    assert "job@1 could not be run" in spawn(tree, status=1).stderr
    if trap_exit:
        (message,) = messages(tree, 1)
        assert (message["name"], message["pid"], message["normal"]) == ("job@1", None, False)
    else:
        assert tree.wait_replaced("server", server)["reason"] == "was stopped through its link to job@1"


def test_a_server_spawns_before_it_is_ready_and_waits_for_its_job_while_it_stops(supd):
    script = """
        trap 'supctl stop job@1 --no-wait; head -1 <&$SUPD_EVENTS_FD; exit' TERM
        supctl spawn jobs --owner "$SUPD_NAME" || exit
        sh -c 'echo >&3; exec sleep 1000' & wait"""
    server = worker("server", ["bash", "-c", script], ready={"fd": 3}, trap_exit=True, shutdown="infinity")
    tree = supd(ROOT, JOBS, JOB, server)
    assert tree.node("job@1")["owner"] == "server"
    tree.ctl("stop", "server")
    tree.wait_output('"event": "EXIT", "name": "job@1"')


def test_a_caller_that_waits_for_an_owned_instance_hears_of_its_removal(supd):
    tree = supd(ROOT, JOBS, worker("job", ["sleep", "1000"]), actor("server"))
    caller = tree.ctl_later("spawn", "jobs", "--owner", "server", "--wait")
    tree.wait_state("job@1")
    tree.ctl("stop", "server")
    assert "was stopped with its owner server" in caller.communicate(timeout=PATIENCE)[1]
    assert caller.returncode != 0


def test_an_owner_that_cannot_be_one_is_refused_with_the_cause(supd):
    tree = supd(ROOT, JOBS, JOB, actor("server"))
    assert 'did you mean "server"?' in spawn(tree, "sever", status=1).stderr
    assert "only a worker can own" in spawn(tree, "jobs", status=1).stderr
    assert "--owner cannot be empty" in spawn(tree, "", status=2).stderr
    tree.ctl("stop", "server")
    assert "server is stopped, so it cannot own" in spawn(tree, status=1).stderr
    assert tree.children("jobs") == []


def test_what_a_dead_run_had_asked_for_is_not_given_to_the_next(supd):
    source = """
        import json, os, signal, socket
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.write(3, b"\\n")
        signal.sigwait([signal.SIGUSR1])
        request = {"version": 1, "command": "spawn", "pool": "jobs", "owner": "server"}
        for _ in range(20):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(os.environ["SUPD_SOCKET"])
                connection.sendall(json.dumps(request).encode() + b"\\n")
        """
    tree = supd(ROOT, JOBS, JOB, python("server", source, ready={"fd": 3}))
    server, daemon = tree.pid("server"), tree.daemon_pid
    with tree.client() as lasting:
        assert lasting.call("ping")["ok"]
        suspend(daemon)
        send(server, signal.SIGUSR1)
        eventually(lambda: not alive(server))
        send(daemon, signal.SIGCONT)
        tree.wait_replaced("server", server)
        assert tree.children("jobs") == []
        tree.wait_log("a spawn for the owner server is dropped")
        assert lasting.call("spawn", pool="jobs", owner="server")["ok"]


def test_a_client_of_the_present_run_need_not_wait_for_its_reply(supd):
    tree = supd(ROOT, JOBS, JOB, actor("server"))
    tree.wait_replaced("server", tree.crash("server"))
    daemon = tree.daemon_pid
    suspend(daemon)
    with tree.client() as client:
        client.send("spawn", pool="jobs", owner="server")
    send(daemon, signal.SIGCONT)
    tree.wait_state("job@1")


@pytest.mark.parametrize("change", ["upgrade", "recovery"])
def test_ownership_and_its_link_outlast_the_daemon(supd, change):
    tree = supd(ROOT, JOBS, JOB, actor("server", trap_exit=True))
    for _ in range(3):
        spawn(tree)
    tree.ctl("unlink", "server", "job@1")
    tree.ctl("upgrade") if change == "upgrade" else tree.crash_daemon()
    tree.crash("job@1")
    tree.wait_state("job@1", "failed")
    tree.finish("job@2")
    assert [message["name"] for message in messages(tree, 1)] == ["job@2"]
    tree.wait_replaced("server", tree.crash("server"))
    assert tree.children("jobs") == []


def test_an_owner_that_dies_while_the_daemon_is_down_loses_its_instances(supd):
    tree = supd(ROOT, JOBS, JOB, actor("server"))
    spawn(tree)
    server, job = tree.pid("server"), tree.pid("job@1")
    with tree.daemon_down():
        send(server, signal.SIGKILL)
    tree.wait_replaced("server", server)
    assert not alive(job) and tree.children("jobs") == []


def test_the_views_show_an_owner_also_in_a_supervisor_process(supd, folder):
    (folder / "inner.toml").write_text("\n".join([ROOT, pool("jobs", "job", 1), JOB, actor("server")]))
    tree = supd(supervisor("root", "app", "outer"), supervisor("app", file="inner.toml"), actor("outer"))
    assert "cannot cross" in tree.ctl("spawn", "app/jobs", "--owner", "outer", status=1).stderr
    tree.ctl("spawn", "app/jobs", "--owner", "app/server")
    tree.ctl("stop", "app/job@1")
    status = tree.ctl("status").stdout
    assert "owned by app/server" in status and "0 of 1 running" in status
    edges = json.loads(tree.ctl("graph", "--json").stdout)["edges"]
    assert {"from": "app/server", "to": "app/job@2", "kind": "owns"} in edges
    assert "It owns job@2." in tree.ctl("why", "app/server").stdout
    assert "stop job@2, which is owned by server" in tree.ctl("plan", "stop", "app/server").stdout
