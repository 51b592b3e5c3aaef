"""`enabled`, secrets, lists of env files, and `supctl show`."""

import json
import os
import tomllib

import pytest
from harness import NOBODY, actor, descriptors, environment, pool, run, supervisor, worker

SECRET = "hunter2"


def show(tree, name):
    return tomllib.loads(tree.ctl("show", name).stdout)


def test_a_reload_follows_enabled(supd):
    def parts(enabled):
        return actor("a", links=["b"]), actor("b", enabled=enabled), actor("c", enabled="${env:WITH_C}")

    tree = supd(*parts(False), env={"WITH_C": "Yes"})
    assert tree.children() == ["a", "c"]
    tree.write(*parts(True))
    tree.ctl("reload")
    tree.expect("start b")
    assert tree.node("a")["links"] == ["b"]
    tree.write(*parts(False))
    tree.ctl("reload")
    tree.expect("stop b")
    assert tree.children() == ["a", "c"]
    assert (
        "nothing to add"
        in tree.ctl("add", "root", "d", "--set", "enabled=false", "--", "true", status=2).stderr
    )


def test_a_secret_is_read_at_each_start_less_one_newline(supd, folder):
    (folder / "key-1").write_text(" a\nb\n\n")
    (folder / "app.env").write_text("KEY=overridden\n")
    tree = supd(
        pool("p", "a", 1), actor("a", env={"KEY": {"file": "key-${instance:id}"}}, env_file="app.env")
    )
    assert environment(tree.pid("a@1"))["KEY"] == " a\nb\n"
    (folder / "key-1").write_text(SECRET)
    said = tree.ctl("reload").stdout
    assert said == f"a@1 needs a restart, as the secret in {folder}/key-1 has changed; use supctl restart\n"
    tree.crash_daemon()
    tree.ctl("upgrade")
    tree.ctl("restart", "a@1")
    assert environment(tree.pid("a@1"))["KEY"] == SECRET
    assert tree.ctl("reload").stdout == "nothing has changed\n"


@pytest.mark.root
def test_only_supd_needs_to_read_a_secret(supd, folder):
    (folder / "key").write_text(SECRET)
    (folder / "key").chmod(0o600)
    tree = supd(actor("a", user=NOBODY, env={"KEY": {"file": "key"}}))
    assert environment(tree.pid("a"))["KEY"] == SECRET


def test_no_value_from_a_file_is_shown_or_kept(supd, folder):
    (folder / "key").write_text(f"/{SECRET}")
    (folder / "binary").write_text(f"{SECRET}\0")
    (folder / "app.env").write_text(f"OTHER={SECRET}\n")
    tree = supd(
        actor("a", env={"KEY": {"file": "key"}}, env_file=["app.env"]),
        worker("b", "true", env={"PATH": {"file": "key"}}, autostart=False),
        worker("c", "true", env={"KEY": {"file": "binary"}}, autostart=False),
    )
    tree.ctl("upgrade")
    lines = [
        "start b",
        "start c",
        "exec b -- true",
        "why b",
        "why c",
        "show a",
        "status --json",
        "reload --dry-run",
    ]
    results = [tree.ctl(*line.split(), status=None) for line in lines]
    said = "".join(each.stdout + each.stderr for each in results) + tree.stderr()
    assert "PATH is set by" in said and "has a NUL byte" in said and SECRET not in said
    journal = [fd for fd, target in descriptors(tree.own_pid).items() if "memfd:" in target]
    kept = b"".join(open(f"/proc/{tree.own_pid}/fd/{fd}", "rb").read() for fd in journal)
    assert b"app.env" in kept and SECRET.encode() not in kept


def test_later_env_files_win_and_an_optional_one_may_be_missing(supd, folder):
    (folder / "common.env").write_text("A=common\nB=common\nC=common\n")
    (folder / "site.env").write_text("B=site\nC=site\n")
    files = ["common.env", {"path": "site.env"}, {"path": "conf/local.env", "optional": True}]
    tree = supd(actor("a", env_file=files))
    assert run("supd", "--check", "--strict").stderr == ""
    assert [environment(tree.pid("a"))[name] for name in "ABC"] == ["common", "site", "site"]

    (folder / "conf").mkdir()
    (folder / "conf/local.env").write_text("C=local\n")
    said = tree.ctl("reload").stdout
    assert f"a needs a restart, as the env_file {folder}/conf/local.env has changed" in said
    tree.ctl("restart", "a")
    assert environment(tree.pid("a"))["C"] == "local"
    (folder / "conf/local.env").unlink()
    assert json.loads(tree.ctl("reload", "--json").stdout)["needs_restart"] == ["a"]

    (folder / "conf/local.env").write_text("malformed\n")
    assert "local.env:1" in tree.ctl("restart", "a", status=1).stderr
    (folder / "site.env").unlink()
    assert "site.env: No such file" in tree.ctl("start", "a", status=1).stderr


@pytest.mark.parametrize(
    "keys", [{"env": {"KEY": {"file": "open/x"}}}, {"env_file": [{"path": "open/x", "optional": True}]}]
)
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_that_another_user_could_have_planted_is_not_read(supd, folder, keys, link):
    (folder / "private").write_text(f"KEY={SECRET}\n")
    (folder / "open").mkdir()
    link(folder / "private", folder / "open/x")
    tree = supd(actor("a", **keys), actor("released", env_file="open/x"))
    (folder / "open").chmod(0o777)
    assert "another user could have planted" in tree.ctl("restart", "a", status=1).stderr
    assert "another user could have planted" in run("supd", "--check").stderr
    tree.ctl("restart", "released")


@pytest.mark.namespaces
def test_the_links_in_a_read_only_volume_are_followed(supd, folder):
    (folder / "volume/..data").mkdir(parents=True)
    (folder / "volume/..data/key").write_text(SECRET)
    (folder / "volume/key").symlink_to("..data/key")
    (folder / "volume").chmod(0o777)
    read_only = ["unshare", "--mount", "sh", "-c", 'mount --bind -o ro volume volume && exec "$@"', "sh"]
    tree = supd(actor("a", env={"KEY": {"file": "volume/key"}}), under=read_only)
    assert environment(tree.pid("a"))["KEY"] == SECRET


def test_the_check_names_a_missing_secret_and_the_way_to_write_one(folder):
    (folder / "supd.toml").write_text(worker("a", "true", env={"KEY": {"file": "none"}, "OLD": "${file:/x}"}))
    report = run("supd", "--check", "--strict", status=2).stderr
    assert f"the variable KEY: cannot read {folder}/none" in report and '{ file = "PATH" }' in report


def test_what_show_prints_is_the_same_tree(supd, folder):
    defaults = "[defaults]\nshutdown = '2s'\nenv = { ZONE = '${env:ZONE}' }\n"
    tree = supd(defaults, actor("a", directories=["data"], limits={"core": 0}), env={"ZONE": "${env:a}\x1b"})
    keys = show(tree, "a")["worker"]["a"]
    assert (keys["shutdown"], keys["restart"], keys["directories"]) == ("2s", "permanent", [f"{folder}/data"])
    tree.write(tree.ctl("show", "a").stdout)
    assert tree.ctl("reload").stdout == "nothing has changed\n"


def test_show_knows_pools_instances_added_workers_and_nested_trees(supd, folder):
    (folder / "inner.toml").write_text(actor("b", nice=3))
    tree = supd(
        pool("p", "a", 1), actor("a", env={"ID": "${instance:id}"}), supervisor("inner", file="inner.toml")
    )
    tree.ctl("scale", "p", 2)
    tree.ctl("spawn", "p", "--name", "x", "--", "extra")
    tree.ctl("add", "root", "c", "--set", "directories = ['made']", "--", "sleep", "60")
    assert show(tree, "p")["supervisor"]["p"]["instances"] == 2
    assert show(tree, "root")["supervisor"]["root"]["intensity"] == 5
    assert show(tree, "a")["worker"]["a"]["env"] == {"ID": "${instance:id}"}
    instance = show(tree, "a@x")["worker"]["a"]
    assert (instance["env"], instance["command"]) == ({"ID": "x"}, ["actor", "extra"])
    assert show(tree, "c")["worker"]["c"]["directories"] == [f"{folder}/made"] and (folder / "made").is_dir()
    assert show(tree, "inner")["supervisor"]["inner"]["file"] == f"{folder}/inner.toml"
    assert show(tree, "inner/b")["worker"]["b"]["nice"] == 3
    assert json.loads(tree.ctl("show", "inner/b", "--json").stdout)["name"] == "inner/b"
    assert "no child named" in tree.ctl("show", "nothing", status=1).stderr


def test_a_shown_template_still_takes_substituted_values_and_arguments_as_text(supd):
    parts = pool("p", "a"), worker("a", "echo $SUPD_NAME ${env:WORD} ${instance:id}", restart="temporary")
    tree = supd(*parts, env={"WORD": "; $HOME"})
    tree.write(parts[0], tree.ctl("show", "a").stdout)
    tree.ctl("reload")
    tree.ctl("spawn", "p", "--", "*")
    tree.wait_output(r"a@1 ; \$HOME 1 \*$")
