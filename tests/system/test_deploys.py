"""min_uptime, restart --rolling --surge, reload --rolling and reload NAME."""

import re
from urllib.request import urlopen

import pytest
from harness import PATIENCE, actor, alive, eventually, free_port, no_request_fails, pool, supervisor, worker

APP = """
import os

RELEASE = os.environ["RELEASE"].encode()

def app(environ, start_response):
    start_response("200 OK", [("Content-Length", str(len(RELEASE)))])
    return [RELEASE]
"""

GUNICORN_CONFIG = """
import os, signal, time

def when_ready(server):
    if os.environ["RELEASE"] == "broken":
        print("this release is broken", flush=True)
        signal.alarm(1)

def on_exit(server):
    print(os.environ["SUPD_NAME"], "has stopped serving", flush=True)
    while os.path.exists("slow-stop"):
        time.sleep(0.01)
"""


class Site:
    """A pool of one gunicorn. `--surge` gets a release from the env_file, and a reload from the tree file."""

    def __init__(self, supd, folder, command, min_uptime):
        self.folder, self.command, self.min_uptime, self.port = (
            folder,
            command.split(),
            min_uptime,
            free_port(),
        )
        (folder / "app.py").write_text(APP)
        (folder / "gunicorn.conf.py").write_text(GUNICORN_CONFIG)
        self.tree = supd(*self.install("first"))

    def install(self, release):
        (self.folder / "app.env").write_text(f"RELEASE={release}\n")
        source = {"env": {"RELEASE": release}} if "reload" in self.command else {"env_file": "app.env"}
        keys = {"listen": [f"tcp:127.0.0.1:{self.port}"], "ready": "notify", "shutdown": "infinity"}
        return pool("web", "app", 1), worker(
            "app", "gunicorn app:app", min_uptime=self.min_uptime, **keys, **source
        )

    def deploy(self, release):
        self.tree.write(*self.install(release))
        return self.tree.ctl_later(*self.command)

    def get(self):
        with urlopen(f"http://127.0.0.1:{self.port}/", timeout=PATIENCE) as response:
            return response.read().decode()

    def load(self):
        return no_request_fails(self.port, connections=4)


DEPLOYS = pytest.mark.parametrize("command", ["restart web --rolling --surge", "reload --rolling"])


@DEPLOYS
def test_a_good_release_fails_no_request_and_none_waits_for_the_old_one(supd, folder, command):
    site = Site(supd, folder, command, "1s")
    (folder / "slow-stop").touch()
    with site.load():
        deploy = site.deploy("second")
        site.tree.wait_output("app@1 has stopped serving")
        assert site.get() == "second"
        assert site.tree.state("app@1") == "stopping"
        (folder / "slow-stop").unlink()
        assert deploy.wait(PATIENCE) == 0, deploy.stderr.read()
        assert site.get() == "second"
    assert site.tree.children("web") == ["app@1"]


@DEPLOYS
def test_a_release_that_dies_a_second_after_it_is_ready_leaves_the_old_one_serving(supd, folder, command):
    site = Site(supd, folder, command, "2s")
    before = site.tree.pids()
    deploy = site.deploy("broken")
    errors = deploy.communicate(timeout=PATIENCE)[1]
    assert deploy.returncode == 1
    assert re.search(r"app@2 was killed .* of its min_uptime of 2s", errors), errors
    assert "this release is broken" in errors
    assert site.tree.pids() == before
    with site.load():
        assert {site.get() for _ in range(20)} == {"first"}


def release(options="", instances=2, **keys):
    return pool("web", "app", instances), actor("app", options, **keys)


def halted_reload(supd, folder):
    tree = supd(*release())
    (folder / "broken").touch()
    tree.write(*release("--fail broken"))
    assert "app@1 and app@2 keep the old settings" in tree.ctl("reload", "--rolling", status=1).stderr
    tree.expect("start app@3")
    return tree


def test_the_next_reload_finishes_one_that_has_halted(supd, folder):
    tree = halted_reload(supd, folder)
    assert "has the old settings" in tree.ctl("status", "app@1").stdout
    tree.ctl("upgrade")
    tree.crash_daemon()
    assert "restart app: its command changed" in tree.ctl("reload", "--dry-run").stdout
    (folder / "broken").unlink()
    assert tree.ctl("reload", "--rolling").stdout == "restart app: its command changed\n"
    tree.expect("start app@3", "stop app@1", "start app@1", "stop app@2", "start app@2", "stop app@3")
    assert tree.ctl("reload", "--rolling").stdout == "nothing has changed\n"


def test_the_old_file_takes_back_a_reload_that_has_halted(supd, folder):
    tree = halted_reload(supd, folder)
    tree.wait_replaced("app@1", tree.crash("app@1"))
    before = tree.pids()
    tree.write(*release())
    assert tree.ctl("reload").stdout == "update app, with no restart\n"
    assert tree.pids() == before
    assert "outdated" not in tree.node("app@1")


@pytest.mark.parametrize("upgrades", [True, False])
def test_a_rolling_reload_carries_on_in_a_new_daemon(supd, folder, upgrades):
    tree = supd(*release(instances=1))
    (folder / "hold").touch()
    tree.write(*release("--hold hold", instances=1, min_uptime="100ms"))
    tree.ctl("reload", "--rolling", "--no-wait")
    tree.expect("start app@2")
    assert "extra instance" in tree.ctl("status", "app@2").stdout
    tree.ctl("upgrade") if upgrades else tree.crash_daemon()
    (folder / "hold").unlink()
    tree.expect("ready app@2", "stop app@1", "start app@1", "ready app@1", "stop app@2")


def test_the_old_socket_lasts_as_long_as_the_old_instances(supd, folder):
    def file(name, command):
        return pool("web", "app", 1), worker("app", command, listen=[f"unix:{name}"], min_uptime="100ms")

    tree = supd(*file("old.sock", "sleep inf"))
    tree.write(*file("new.sock", "no-such-program"))
    tree.ctl("reload", "--rolling", status=1)
    assert (folder / "old.sock").exists()
    tree.write(*file("new.sock", "sleep inf"))
    tree.ctl("reload", "--rolling")
    assert [path.name for path in folder.glob("*.sock")] == ["new.sock"]


def test_the_extra_instance_has_the_same_id_in_each_deploy_and_takes_its_socket_along(supd, folder):
    command = "echo on ${instance:id}; exec sleep inf"
    tree = supd(
        pool("web", "app", 1),
        worker("app", command, listen=["unix:${instance:id}.sock"], ready={"log": "on"}),
    )
    for _ in range(2):
        tree.ctl("restart", "web", "--rolling", "--surge")
        assert [path.name for path in folder.glob("*.sock")] == ["1.sock"]
    eventually(lambda: re.findall(r"on (\d+)", tree.stdout()) == list("12121"))


def test_a_pool_whose_child_has_a_new_name_is_not_rolled(supd):
    tree = supd(*release())
    before = tree.pids()
    tree.write(pool("web", "site", 2), actor("site"))
    assert "reload without --rolling" in tree.ctl("reload", "--rolling", status=1).stderr
    assert tree.pids() == before


@pytest.mark.parametrize("upgrades", [False, True])
def test_health_is_checked_within_min_uptime(supd, folder, upgrades):
    (folder / "well").touch()
    health = {"command": "test -e well && touch checked", "interval": "20ms", "failures": 1}
    tree = supd(actor("app", min_uptime="1h", health=health, autostart=False))
    start = tree.ctl_later("start", "app")
    eventually((folder / "checked").exists)
    if upgrades:
        tree.ctl("upgrade")
    assert tree.state("app") == "starting"
    (folder / "well").unlink()
    assert "failed its health check" in start.communicate(timeout=PATIENCE)[1]
    assert start.returncode == 1


def test_min_uptime_is_not_for_a_step_but_may_be_a_default(supd):
    defaults = '[defaults]\nmin_uptime = "1h"'
    tree = supd(defaults, worker("step", "true", ready="exit"))
    tree.write(worker("step", "true", ready="exit", min_uptime="1s"))
    assert re.search(r"supd.toml:4.*min_uptime does not go with", tree.ctl("reload", status=1).stderr)


def test_reload_of_a_name_signals_it_and_leaves_the_tree_file_unread(supd):
    tree = supd(*release(reload_signal="WINCH"), actor("db"))
    tree.write(actor("other"))
    assert tree.ctl("reload", "web").stdout == ""
    tree.expect_in_any_order("WINCH app@1", "WINCH app@2")
    assert "db has no reload_signal or reload_command" in tree.ctl("reload", "db", status=1).stderr
    assert tree.children() == ["web", "db"]


def test_reload_of_a_name_in_a_supervisor_process(supd, folder):
    (folder / "branch.toml").write_text(actor("app", reload_signal="HUP"))
    tree = supd(supervisor("branch", file="branch.toml"))
    tree.ctl("reload", "branch/app")
    tree.expect("HUP app")


def test_a_reload_command_has_the_pid_and_its_failure_is_the_commands(supd, folder):
    command = "cat app.conf && kill -WINCH $SUPD_PID"
    tree = supd(actor("app", reload_command=command, reload_signal="HUP"))
    pid = tree.pid("app")
    errors = tree.ctl("reload", "app", status=1).stderr
    assert re.search(r"(?s)reload_command of app failed: exit status 1.*app.conf: No such file", errors)
    (folder / "app.conf").touch()
    tree.ctl("reload", "app")
    tree.expect_in_any_order("WINCH app", "HUP app")
    assert tree.pid("app") == pid


def test_a_reload_command_that_hangs_is_killed_at_the_start_timeout(supd):
    tree = supd(worker("app", "sleep inf", reload_command="sleep 1000"))
    tree.write(worker("app", "sleep inf", reload_command="sleep 1000", start_timeout="200ms"))
    tree.ctl("reload")
    assert "start_timeout of 200ms" in tree.ctl("reload", "app", status=1).stderr
    eventually(lambda: not tree.find("sleep", "1000"))
    assert tree.state("app") == "running"


def test_a_reload_command_ends_with_its_worker(supd):
    tree = supd(actor("app", reload_command="sleep 1000"))
    reload = tree.ctl_later("reload", "app")
    [pid] = eventually(lambda: tree.find("sleep", "1000"))
    tree.ctl("stop", "app")
    assert "while its reload_command ran" in reload.communicate(timeout=PATIENCE)[1]
    eventually(lambda: not alive(pid))


@pytest.mark.parametrize("upgrades", [True, False])
def test_a_new_daemon_runs_a_reload_command_that_was_cut_short_again(supd, upgrades):
    tree = supd(actor("app", reload_command="test -e ran || { touch ran; sleep 1000; }", reload_signal="HUP"))
    tree.ctl("reload", "app", "--no-wait")
    [pid] = eventually(lambda: tree.find("sleep", "1000"))
    tree.ctl("upgrade") if upgrades else tree.crash_daemon()
    tree.expect("HUP app")
    eventually(lambda: not alive(pid))


@pytest.mark.parametrize("line", ["restart web --surge", "reload web --rolling", "reload web --dry-run"])
def test_options_that_do_not_go_together(supd, line):
    tree = supd(*release(reload_signal="HUP"))
    before = tree.pids()
    assert line.split()[-1] in tree.ctl(*line.split(), status=2).stderr
    assert (tree.pids(), tree.take_notes()) == (before, [])
