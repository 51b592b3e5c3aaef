"""memory_max, cpu_max and processes_max, OOM kills, and workers that run `su -`."""

import re

from harness import daemon, supervisor, worker
from machine import USER
from settings import patiently

OOM_KILL = r"\(pid \d+\) ran out of memory and was killed by the OOM killer"
BY_KERNEL = r"\(pid \d+\) went over its memory_max \(the kernel's OOM killer ended it\)"
PLAIN_KILL = r"\(pid \d+\) was killed by signal KILL"
ROOT = supervisor("root", parallel=True, intensity="infinity")


def hog(megabytes):
    """It fills a buffer, and then waits for ever for a reader."""
    return f"dd if=/dev/zero bs={megabytes}M count=1 | sleep 1000"


def once(name, command, **keys):
    return worker(name, command, restart="temporary", **keys)


def cgroup_file(tree, name, file):
    pid = tree.node(name)["pid"]
    return tree.run(f"cat /sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)/{file}").stdout.strip()


def test_the_kernel_enforces_each_limit_in_a_delegated_unit(unit):
    plain = worker("plain", "sleep 1000")
    tree = unit(ROOT, plain)
    assert tree.run("cat /sys/fs/cgroup/system.slice/supd.service/cgroup.subtree_control").stdout == ""
    tree.write(
        ROOT,
        plain,
        once("leaks", hog(30), memory_max="16MiB"),
        once("spins", "while :; do :; done", cpu_max=0.05, memory_max="16MiB", nice=5),
        once("forks", "for n in 1 2 3 4 5; do sleep 1000 & echo forked $n; done; wait", processes_max=3),
    )
    tree.run("systemctl reload supd")
    tree.wait_log(f"leaks {BY_KERNEL}")
    tree.wait_log("(?i)cannot fork")
    assert re.findall(r"forked (\d)", tree.log()) == ["1", "2"]
    assert cgroup_file(tree, "spins", "cpu.max") == "5000 100000"
    assert cgroup_file(tree, "spins", "memory.swap.max") == "0"
    patiently(lambda: re.search(r"nr_throttled [1-9]", cgroup_file(tree, "spins", "cpu.stat")))
    tree.ctl("signal", "KILL", "plain")
    tree.wait_log(f"plain {PLAIN_KILL}")

    tree.write(
        ROOT, once("later", f"until [ -e /run/grow ]; do sleep 0.2; done; {hog(30)}", memory_max="16MiB")
    )
    tree.run("systemctl reload supd; supctl upgrade")
    tree.run(f"kill -KILL {tree.ping()['daemon_pid']}")
    tree.wait_log("recovered from a crash")
    tree.run("touch /run/grow")
    tree.wait_log(f"later {BY_KERNEL}")
    assert "warning" not in tree.log()


def test_workers_see_the_limits_of_the_unit_and_su_does_not_run_twice(unit):
    tree = unit(
        ROOT,
        worker("plain", "sleep 1000"),
        worker("lower", "sleep 1000", memory_max="32MiB", cpu_max=4),
        worker("su", f"su - {USER} -c 'exec sleep 7007 >/dev/null 2>&1'", memory_max="100MB"),
        once("big", ["dd", "if=/dev/zero", "of=/dev/null", "bs=100M"], autostart=False),
        service="MemoryMax=64M\nCPUQuota=200%",
    )
    assert [cgroup_file(tree, name, "memory.max") for name in ("plain", "lower")] == [
        str(64 << 20),
        str(32 << 20),
    ]
    assert {cgroup_file(tree, name, "cpu.max") for name in ("plain", "lower")} == {"200000 100000"}

    def copies():
        return tree.run("pgrep -xf 'sleep 7007'", status=None).stdout.split()

    for change in ("true", "supctl upgrade"):
        (first,) = patiently(copies)
        assert "session-" in tree.run(f"cat /proc/{first}/cgroup").stdout
        tree.wait_log("a process of su has left its cgroup")
        tree.run(f"{change}; supctl signal KILL su")
        assert first not in patiently(lambda: set(now := copies()) - {first} and now)

    tree.ctl("start", "big", status=None)
    tree.wait_log(f"big {OOM_KILL}")


def test_a_default_container_measures_memory_warns_of_the_rest_and_names_an_oom_kill(container):
    tree = container(
        ROOT,
        # It may be measured as soon as it passes the limit, before its 20 MiB are full.
        once("leaks", hog(20), memory_max="20MB", user="12345:12345"),
        worker("plain", "sleep 1000", cpu_max=0.5, processes_max=9),
        once("big", ["dd", "if=/dev/zero", "of=/dev/null", "bs=100M"], autostart=False),
        options="--memory 64m",
    )
    tree.wait_log("cpu_max and processes_max do not hold for plain")
    tree.wait_log(r"leaks went over its memory_max \(it used 2\d")
    tree.ctl("start", "big", status=None)
    tree.wait_log(f"big {OOM_KILL}")
    tree.ctl("signal", "KILL", "plain")
    tree.wait_log(f"plain {PLAIN_KILL}")


def test_a_container_with_a_writable_cgroup_is_divided_though_exec_has_put_a_process_in_it(podman):
    parts = ROOT, daemon(cgroup="required"), worker("plain", "sleep 1000")
    tree = podman(*parts, options="--security-opt unmask=/sys/fs/cgroup")
    tree.client(f"exec --detach {tree.name} sleep 1000")
    tree.write(*parts, once("leaks", hog(30), memory_max="16MiB", cpu_max=0.9, processes_max=9))
    tree.ctl("reload")
    tree.wait_log(f"leaks {BY_KERNEL}")
    assert "warning" not in tree.log()
    assert tree.exec("cat /proc/self/cgroup").stdout == "0::/supd.leaf\n"


def test_a_cgroup_that_supd_shares_is_left_as_it_was(guest):
    guest.write("/tmp/limited.toml", worker("a", "sleep 1000", memory_max="16MiB", processes_max=9))
    script = """
        own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
        supd /tmp/limited.toml -- cat $own/cgroup.subtree_control
        cat $own/cgroup.subtree_control; find $own -mindepth 1 -type d
    """
    guest.write("/tmp/share", script)
    assert guest.run("systemd-run --quiet --scope -p Delegate=yes sh -e /tmp/share").stdout == "memory pids\n"
