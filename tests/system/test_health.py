"""Health checks, `supctl health` and `supctl wait`."""

import json
import socket

from harness import actor, eventually, worker


def test_a_worker_is_restarted_after_exactly_failures_bad_checks_in_a_row(supd, folder):
    # Each check takes its verdict from the next line, and passes once there are none.
    (folder / "verdicts").write_text("1\n1\n0\n1\n1\n0\n1\n1\n1\n")
    check = "set -- $(cat verdicts); sed -i 1d verdicts; test -z $1 || { echo $1 >>journal; exit $1; }"
    health = {"command": check, "interval": "10ms", "timeout": "1m", "failures": 3}
    tree = supd(actor("a", health=health, restart="transient"), wait=False)
    tree.expect("start a", *"110110111", "stop a", "start a")
    assert "health" in tree.node("a")["reason"]


def test_a_check_that_hangs_fails_at_its_timeout_and_is_ended(supd):
    health = {"command": "sleep 7008", "interval": "10ms", "timeout": "100ms", "failures": 1}
    tree = supd(actor("a", health=health, restart="temporary"), wait=False)
    tree.wait_state("a", "failed")
    eventually(lambda: not tree.find("sleep", "7008"))


def test_a_server_that_accepts_and_never_answers_fails_an_http_check(supd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        health = {"http": url, "interval": "10ms", "timeout": "100ms", "failures": 2}
        tree = supd(actor("a", health=health, restart="temporary"), wait=False)
        assert "health" in tree.wait_state("a", "failed")["reason"]


def test_a_tcp_check_fails_once_the_port_is_closed(supd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        health = {"tcp": f"127.0.0.1:{server.getsockname()[1]}", "interval": "20ms", "failures": 1}
        tree = supd(actor("a", health=health, restart="temporary"))
        for _ in range(3):
            server.accept()[0].close()
        assert tree.state("a") == "running"
    assert "refused" in tree.wait_state("a", "failed")["reason"].lower()


def test_supctl_health_fails_until_all_is_ready_and_passes_with_a_finished_step(supd, folder):
    (folder / "hold").touch()
    tree = supd(worker("migrate", "true", ready="exit"), actor("db"), actor("web", "--hold hold"), wait=False)
    tree.expect("start db", "start web")
    unhealthy = tree.ctl("health", status=1)
    assert "web" in unhealthy.stdout + unhealthy.stderr
    tree.ctl("health", "db", "migrate")
    (folder / "hold").unlink()
    tree.ctl("wait", "root")
    tree.ctl("health")


def test_supctl_health_forgives_what_is_optional_or_stopped_on_purpose_but_no_other_failure(supd):
    once = {"restart": "temporary"}
    tree = supd(
        actor("extra", optional=True, **once),
        actor("paused"),
        actor("dormant", autostart=False),
        actor("vital", **once),
    )
    tree.crash("extra")
    tree.wait_state("extra", "failed")
    tree.ctl("stop", "paused")
    tree.ctl("health")
    tree.crash("vital")
    tree.wait_state("vital", "failed")
    report = json.loads(tree.ctl("health", "--json", status=1).stdout)
    assert [(problem["name"], problem["state"]) for problem in report["problems"]] == [("vital", "failed")]


def test_supctl_wait_returns_when_the_state_is_reached(supd):
    tree = supd(actor("job", restart="transient"))
    waiting = tree.ctl_later("wait", "job", "--state", "done")
    tree.ctl("wait", "job", "--state", "done", "--timeout", "100ms", status=4)
    assert waiting.poll() is None
    tree.finish("job")
    assert waiting.wait() == 0
