"""The example image, built by buildah. Its contents then run as the Deployment would run them."""

import json
import signal
from pathlib import Path

import pytest
import yaml
from harness import eventually, run, send
from shipped import BUILD, EXAMPLE, TOP, Container, build_images

POD = yaml.safe_load((TOP / "packaging/kubernetes/deployment.yaml").read_text())["spec"]["template"]["spec"]
READINESS, LIVENESS = (
    POD["containers"][0][probe]["exec"]["command"] for probe in ("readinessProbe", "livenessProbe")
)
TERMINATION_MESSAGE_BYTES = 2048


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Its root folder and its configuration."""
    buildah = build_images(tmp_path_factory.mktemp("images"))
    container = run(*buildah, "from", "--pull-never", "supd-example").stdout.strip()
    root = Path(run(*buildah, "mount", container).stdout.strip())
    return (
        root,
        json.loads(run(*buildah, "inspect", "--type", "image", "supd-example").stdout)["Docker"]["config"],
    )


@pytest.fixture
def container(image, folder):
    root, config = image
    container = Container(root, config["User"], config["Entrypoint"])
    container.wait_for("Hello from supd.")
    return container


@pytest.mark.namespaces
def test_the_image_runs_read_only_under_an_unlisted_uid(image, container):
    assert "Read-only" in container.exec("touch", "/srv/file", status=1).stderr
    healthcheck = image[1]["Healthcheck"]["Test"][1:]
    for probe in (healthcheck, READINESS, LIVENESS):
        container.exec(*probe)
    send(container.pid, signal.SIGTERM)
    assert container.exit_status() == 0


@pytest.mark.namespaces
def test_a_crash_loop_makes_the_pod_unready_and_then_ends_it_with_the_cause(container):
    seen = set()

    def crash():
        container.exec("supctl", "signal", "KILL", "web", status=None)
        seen.add(tuple(container.exec(*probe, status=None).returncode for probe in (READINESS, LIVENESS)))
        return container.outside.poll() is not None

    eventually(crash, container.output)
    assert (1, 0) in seen
    assert container.exit_status() == 1
    last_line = container.output()[-TERMINATION_MESSAGE_BYTES:].splitlines()[-1]
    assert "web" in last_line and "KILL" in last_line


def test_the_grace_period_comes_from_the_plan():
    plan = run(BUILD / "bin/supctl", "plan", "shutdown", "--file", EXAMPLE / "supd.toml", "--json").stdout
    assert POD["terminationGracePeriodSeconds"] == json.loads(plan)["longest_stop"] + 10
