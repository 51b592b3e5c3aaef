"""Each tree of docs/recipes.md, run as it is written, with a stand-in for `./app`."""

import grp
import json
import re
from pathlib import Path

import pytest
from harness import NOBODY, alive, eventually, run

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"(?ms)^## (.*?)$.*?^```toml\n(.*?)^```", PAGE))
APP = """#!/bin/sh
note() { echo "$*" >>"$JOURNAL"; }
test -e broken && { echo "no such table"; exit 3; }
case $1 in
migrate) note "migrate as $(id -un) with $DB_PASSWORD in $MODE"; touch data/uploads/made ;;
backup | batch) note "$1" ;;
daemon) actor & echo $! >app.pid ;;
*) exec actor ;;
esac
"""
USED = []


def recipe(heading):
    """Gives the test that tree as supd.toml."""
    USED.append(heading)
    return pytest.mark.parametrize("tree_file", [heading], indirect=True, ids=[""])


@pytest.fixture
def tree_file(folder, request):
    Path("app").write_text(APP)
    Path("app").chmod(0o755)
    Path("supd.toml").write_text(RECIPES[request.param])


def test_every_recipe_has_a_test():
    assert sorted(USED) == sorted(re.findall(r"(?m)^## (.*)", PAGE))


@pytest.mark.root
@recipe("Replace an entrypoint script")
def test_entrypoint(supd, tree_file):
    Path("secrets").mkdir(0o700)
    Path("secrets/db_password").write_text("sesame\n")
    Path("app.env").write_text("MODE=production\n")
    supd(wait=False).expect("migrate as www-data with sesame in production", "start app")
    assert Path("data/uploads/made").owner() == "www-data"


@recipe("Replace cron")
def test_cron(supd, tree_file):
    tree = supd()
    assert tree.notes() == [] and tree.node("backup")["next_run"]
    tree.ctl("start", "backup")
    tree.expect("backup")


@recipe("Switch a service on with a variable")
@pytest.mark.parametrize("env, children", [({}, ["app"]), ({"WITH_MAIL": "1"}, ["app", "mailer"])])
def test_switch(supd, tree_file, env, children):
    assert supd(env=env).children() == children


@recipe("Run a queue worker that exits after each batch")
def test_batches(supd, tree_file):
    tree = supd()
    eventually(lambda: len(tree.notes()) > 7)
    assert tree.terminate() == 0


@recipe("Supervise a daemon that writes a pid file")
def test_daemon(supd, tree_file):
    tree = supd()
    eventually(lambda: tree.notes() == ["start legacy"])
    assert tree.pid("legacy") == int(Path("app.pid").read_text())
    tree.ctl("reload", "legacy")
    eventually(lambda: tree.notes() == ["start legacy", "HUP legacy"])


@recipe("Stop every process behind a wrapper")
def test_wrapper(supd, tree_file):
    Path("app.lock").touch()
    tree = supd()
    eventually(lambda: tree.notes() == ["start app"])
    assert tree.terminate() == 0
    assert tree.notes() == ["start app", "stop app"] and not Path("app.lock").exists()


@recipe("Deploy with no downtime")
def test_deploy(supd, tree_file):
    tree = supd()
    (old,) = tree.pids().values()
    eventually(lambda: tree.notes() == ["start app@1"])
    Path("broken").touch()
    tree.ctl("restart", "--rolling", "--surge", "web", status=1)
    assert list(tree.pids().values()) == [old]
    Path("broken").unlink()
    tree.ctl("restart", "--rolling", "--surge", "web")
    assert len(tree.pids()) == 1 and not alive(old)


@recipe("Get an alert, and find the cause in the morning")
def test_alert(supd, tree_file):
    Path("broken").touch()
    assert supd(wait=False).wait_exit() == 1
    assert "no such table" in "\n".join(json.loads(Path("alerts").read_text().splitlines()[-1])["text"])
    Path("broken").unlink()
    assert "no such table" in supd().ctl("why", "app").stdout


@pytest.mark.root
@recipe("Let a monitoring agent look, but not touch")
def test_monitoring(supd, tree_file):
    tree = supd()
    member = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", f"--groups={grp.getgrnam('adm').gr_gid}"]
    for command in (["status"], ["health"], ["logs"], ["why", "app"], ["metrics"]):
        run(*member, *tree.ctl_line(*command))
    run(*member, *tree.ctl_line("stop", "app"), status=1)
    assert tree.state("app") == "running"
