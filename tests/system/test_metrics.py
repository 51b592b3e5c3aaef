"""supctl metrics, printed and served."""

import http.client
import json
import signal
import socket

import pytest
from harness import actor, eventually, free_port, run, send, suspend, supervisor, worker


def samples(text):
    """Checks the text with Prometheus's own tool."""
    run("promtool", "check", "metrics", input=text)
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


def get(port, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    connection.request(method, path)
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


def exporter(port):
    return worker("metrics", f"supctl metrics --listen 127.0.0.1:{port}", ready={"log": "serving"})


def test_metrics_tell_states_restarts_and_budgets_also_inside_a_supervisor_process(supd, folder):
    (folder / "inner.toml").write_text(actor("w"))
    tree = supd(
        supervisor("root", intensity=7), actor("db"), actor("idle"), supervisor("sub", file="inner.toml")
    )
    tree.wait_replaced("db", tree.crash("db"))
    tree.ctl("stop", "idle")

    found = samples(tree.ctl("metrics").stdout)
    assert found["supd_up"] == 1
    assert found['supd_child_restarts_total{name="db",type="worker",supervisor="root"}'] == 1
    assert found['supd_child_state{name="idle",type="worker",supervisor="root",state="stopped"}'] == 1
    assert found['supd_child_state{name="idle",type="worker",supervisor="root",state="running"}'] == 0
    assert found['supd_child_state{name="sub/w",type="worker",supervisor="sub",state="running"}'] == 1
    assert found['supd_supervisor_restart_limit{name="root",type="supervisor"}'] == 7
    assert found['supd_supervisor_recent_restarts{name="root",type="supervisor"}'] == 1
    as_json = json.loads(tree.ctl("metrics", "--json").stdout)["samples"]
    assert len(as_json) == len(found) and as_json[0] == {"metric": "supd_up", "labels": {}, "value": 1}


def test_a_worker_of_the_tree_serves_its_metrics_and_its_health(supd, folder):
    port = free_port()
    tree = supd(exporter(port), actor("db", "--hold held"))
    status, text = get(port, "/metrics?from=test")
    assert status == 200 and samples(text)["supd_up"] == 1
    assert get(port, "/healthz") == (200, "healthy\n")

    (folder / "held").touch()
    tree.crash("db")
    tree.wait_state("db", "starting")
    status, text = get(port, "/healthz")
    assert status == 503 and "db is starting" in text
    (folder / "held").unlink()
    eventually(lambda: get(port, "/healthz")[0] == 200)


def test_silent_and_confused_clients_do_not_stop_the_server(supd):
    port = free_port()
    tree = supd(exporter(port))
    with socket.create_connection(("127.0.0.1", port)), socket.create_connection(
        ("127.0.0.1", port)
    ) as confused:
        confused.sendall(b"hello\r\n\r\n")
        assert b" 400 " in confused.recv(100)
        assert get(port, "/other")[0] == 404
        assert get(port, "/metrics", "DELETE")[0] == 501
        assert get(port, "/healthz", "HEAD") == (200, "")
    assert tree.node("metrics")["restarts"] == 0


def test_the_server_reports_a_supd_that_hangs_or_has_gone(supd):
    port = free_port()
    tree = supd(actor("db"))
    server = tree.ctl_later("metrics", "--listen", f"localhost:{port}", "--timeout", "500ms")
    assert "serving" in server.stderr.readline()
    suspend(tree.daemon_pid)
    assert get(port, "/healthz") == (503, "supd did not answer in time\n")
    send(tree.daemon_pid, signal.SIGCONT)
    eventually(lambda: get(port, "/healthz")[0] == 200)
    tree.terminate()
    assert samples(get(port, "/metrics")[1]) == {"supd_up": 0}
    assert get(port, "/healthz")[0] == 503


@pytest.mark.parametrize("address", ["9465", "127.0.0.1", "127.0.0.1:99999", "name:9465"])
def test_a_bad_address_is_a_bad_call(folder, address):
    assert "IP:PORT" in run("supctl", "--socket", "none", "metrics", "--listen", address, status=2).stderr


def test_a_port_in_use_is_named(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("supctl", "--socket", "none", "metrics", "--listen", address, status=1)
    assert f"cannot listen on {address}: Address already in use" in result.stderr
