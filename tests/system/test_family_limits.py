"""memory_max where supd has to measure, limits that cannot hold, OOM kills, and `status --usage`.

What the kernel enforces is in tests/guest/test_limits.py.
"""

import json
import signal

import pytest
from harness import NOBODY, actor, daemon, eventually, flatten, pool, python, run, stays, supervisor, worker
from harness.processes import PYTHON

NO_CGROUP = daemon(cgroup="off")
LIKE_DOCKER = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-sys_resource"]
HOG = f"{PYTHON} -Sc 'import time; kept = b\"x\" * 60_000_000; time.sleep(1000)'"
MEMORY_REASON = r"went over its memory_max \(it used 6\d(\.\d+)?MB\)"


def test_a_family_over_memory_max_is_stopped_in_order_and_its_sibling_is_not(supd):
    script = f"trap 'echo got TERM; exit 0' TERM; (setsid {HOG} &); sleep inf & wait"
    tree = supd(NO_CGROUP, worker("a", script, memory_max="40MB", restart="transient"), actor("b"))
    pids = tree.pids()
    tree.wait_log(f"a {MEMORY_REASON}")
    tree.wait_output("got TERM")
    node = tree.wait_replaced("a", pids["a"])
    assert "memory_max" in node["reason"]
    assert tree.pid("b") == pids["b"]


@pytest.mark.parametrize("change", ["recovery", "upgrade", "reload"])
def test_memory_max_holds_after_a_change(supd, folder, change):
    def tree_with(**keys):
        late_hog = f"until [ -e grow ]; do sleep 0.05; done; exec {HOG}"
        return NO_CGROUP, pool("p", "a", 1), worker("a", late_hog, **keys)

    tree = supd(*tree_with(memory_max="1GB" if change == "reload" else "40MB"))
    tree.write(*tree_with(memory_max="40MB"))
    tree.crash_daemon() if change == "recovery" else tree.ctl(change)
    (folder / "grow").touch()
    tree.wait_log(MEMORY_REASON)


def test_a_hook_has_the_limit_of_its_worker(supd):
    tree = supd(NO_CGROUP, actor("a", before_start=HOG, memory_max="40MB", autostart=False))
    assert "over memory_max" in tree.ctl("start", "a", status=1).stderr


@pytest.mark.root
def test_pages_that_forked_processes_share_count_once(supd, folder):
    def server(name, before_fork="", **keys):
        source = f"""
            import os, time
            kept = b"x" * 30_000_000
            def grow():
                while not os.path.exists("grow"):
                    time.sleep(0.05)
                return b"y" * 20_000_000
            for _ in range(4):
                if os.fork() == 0:
                    {before_fork}
                    break
            else:
                print("forked")
            time.sleep(1000)"""
        return python(name, source, ready={"log": "forked"}, memory_max="80MB", **keys)

    drop = f"os.setuid({NOBODY})"  # after which supd may not read its page tables, as any user
    tree = supd(
        NO_CGROUP,
        supervisor("root", parallel=True),
        server("root_user"),
        server("other_user", user=f"{NOBODY}:{NOBODY}"),
        server("unreadable", drop),
        server("grows", f"{drop}; more = grow()", restart="temporary"),
        under=LIKE_DOCKER,
    )
    pids = tree.pids()
    (folder / "grow").touch()
    tree.wait_log("grows went over its memory_max")
    del pids["grows"]
    stays(lambda: pids.items() <= tree.pids().items(), 1.2)


def test_limits_that_need_a_cgroup_warn_once_without_one(supd):
    tree = supd(NO_CGROUP, pool("p", "a", 2), worker("a", "sleep inf", cpu_max=0.5, processes_max=9))
    tree.ctl("restart", "p")
    tree.crash_daemon()
    tree.ctl("restart", "p")
    (warning,) = [line for line in tree.stderr().splitlines() if "cpu_max" in line]
    assert 'cpu_max and processes_max do not hold for a, as [daemon] has cgroup = "off"' in warning
    assert "the cpu_max of a cannot work" in run("supd", "--check", tree.file).stderr


@pytest.mark.namespaces
def test_a_kill_is_put_down_to_memory_only_when_the_kernel_has_counted_one(supd, folder):
    pretend = """
        mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
        ln -s "$HERE/events" /sys/fs/cgroup/memory.events
        ln -s "$HERE/events" /sys/fs/cgroup/memory/memory.oom_control
        exec "$@"
    """
    events = folder / "events"
    events.write_text("oom_kill_disable 0\noom_kill 7\n")
    parts = supervisor("root", backoff=False), actor("a")
    tree = supd(*parts, under=["unshare", "--mount", "sh", "-ec", pretend, "sh"])

    def reason_after(number):
        return tree.wait_replaced("a", tree.kill("a", number))["reason"]

    assert reason_after(signal.SIGKILL) == "was killed by signal KILL"
    events.write_text("oom_kill_disable 0\noom_kill 8\n")
    assert reason_after(signal.SIGUSR2) == "exited with status 3"
    assert reason_after(signal.SIGKILL) == "ran out of memory and was killed by the OOM killer"
    assert reason_after(signal.SIGKILL) == "was killed by signal KILL"


def test_usage_is_in_status_and_in_the_metrics(supd):
    source = """
        import time
        kept = b"x" * 50_000_000
        while time.process_time() < 0.2: pass
        print("used")
        time.sleep(1000)"""
    tree = supd(python("big", source, ready={"log": "used"}), actor("small"), actor("off", autostart=False))
    assert "memory_bytes" not in tree.ctl("status", "--json").stdout

    def usage():
        status = json.loads(tree.ctl("status", "--usage", "--json").stdout)
        nodes = {node["name"]: node for node in flatten(status)}
        return nodes["big"]["cpu_seconds"] >= 0.15 and nodes

    nodes = eventually(usage)
    assert (
        nodes["small"]["memory_bytes"] < 50e6 < nodes["big"]["memory_bytes"] < nodes["root"]["memory_bytes"]
    )
    assert "memory_bytes" not in nodes["off"]
    assert "MEMORY  CPU TIME" in tree.ctl("status", "big", "--usage").stdout
    samples = json.loads(tree.ctl("metrics", "--json").stdout)["samples"]
    of_big = {each["metric"]: each["value"] for each in samples if each["labels"].get("name") == "big"}
    assert of_big["supd_child_memory_bytes"] > 50e6 and of_big["supd_child_cpu_seconds_total"] >= 0.15
