"""The Deployment's pod under a real kubelet, as a static pod: there is no API server."""

import json
import os
from pathlib import Path

import pytest
import yaml
from harness import run
from settings import IMAGES, patiently
from shipped import TOP

KUBELET = os.environ.get("SUPD_KUBELET")
pytestmark = pytest.mark.skipif(not KUBELET, reason="takes minutes; SUPD_KUBELET must name a kubelet")

SOCKET = "/run/pods/containerd.sock"
CONTAINERD = f"""
    version = 2
    root = "/var/lib/pods"
    state = "/run/pods"
    grpc.address = "{SOCKET}"
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "localhost/pause:latest"
"""
CONFIGURATION = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "staticPodPath": "/srv/pods",
    "address": "127.0.0.1",
    "readOnlyPort": 10255,
    "enableServer": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
}


def static_pod():
    deployment = yaml.safe_load((TOP / "packaging/kubernetes/deployment.yaml").read_text())
    spec = {**deployment["spec"]["template"]["spec"], "hostNetwork": True}  # the guest has no network plugin
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "example"}, "spec": spec}


@pytest.fixture
def kubelet(guest, images, tmp_path):
    (tmp_path / "Containerfile").write_text('FROM busybox\nENTRYPOINT ["sleep", "inf"]\n')
    run(*images, "build", "--pull-never", "--network", "none", "--tag", "pause", tmp_path)
    run(*images, "push", "pause", f"docker-archive:{tmp_path}/pause.tar:localhost/pause:latest")
    guest.write(f"{IMAGES}/pause.tar", tmp_path / "pause.tar")
    guest.write("/usr/local/bin/kubelet", Path(KUBELET), "755")
    guest.write("/srv/containerd.toml", CONTAINERD)
    guest.write("/srv/kubelet.json", json.dumps(CONFIGURATION))
    guest.write("/srv/pods/example.json", json.dumps(static_pod()))
    guest.run(
        f"""
        modprobe overlay
        systemd-run --unit pods -p Type=notify -p Delegate=yes containerd --config /srv/containerd.toml
        images="ctr --address {SOCKET} --namespace k8s.io images"
        $images import {IMAGES}/pause.tar
        $images import {IMAGES}/supd-example.tar
        $images tag localhost/supd-example:latest docker.io/library/supd-example:latest
        systemd-run --unit kubelet kubelet --config /srv/kubelet.json
        """
    )
    yield
    # pytest shows this after a failure. With no network, the kubelet keeps saying that it has no address.
    print(guest.run("journalctl -u kubelet -o cat | grep -v node_status | tail -n 40").stdout)
    guest.run("systemctl stop kubelet; echo 1 >/sys/fs/cgroup/kubepods/cgroup.kill; systemctl stop pods")


def test_the_probes_and_the_termination_message_work(guest, kubelet):
    def status():
        reply = guest.run("sleep 1; busybox wget -qO- 127.0.0.1:10255/pods", status=None).stdout
        pods = json.loads(reply or "{}").get("items") or [{"status": {}}]
        return pods[0]["status"].get("containerStatuses", [{}])[0]

    def wait_until(**wanted):
        return patiently(lambda: wanted.items() <= (now := status()).items() and now, status)

    def inside(script, status=0):
        guest.run(f"nsenter --target $(pgrep -o -x supd -u 12345) --mount --pid sh -c '{script}'", status)

    wait_until(ready=True, restartCount=0)

    # While a worker is starting, the pod gets no traffic, and is not killed.
    inside("supctl add root slow --no-wait --ready log:never --start-timeout 1h -- sleep inf")
    wait_until(ready=False, restartCount=0)
    inside("supctl remove slow")
    wait_until(ready=True, restartCount=0)

    inside("while supctl ping; do supctl signal KILL web; done", status=None)
    end = wait_until(ready=True, restartCount=1)["lastState"]["terminated"]
    last_line = end["message"].splitlines()[-1]
    assert end["exitCode"] == 1 and "web" in last_line and "KILL" in last_line

    # Only the liveness probe can end a supd that does not answer.
    guest.run("kill -STOP $(pgrep -n -x supd -u 12345)")
    assert wait_until(restartCount=2)["lastState"]["terminated"]["exitCode"] == 137
