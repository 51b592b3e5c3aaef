"""The release's files, as its commit has them, load in today's supd."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from compatibility import assert_compatible
from harness import run, worker

PROJECT = Path(__file__).parents[2]
COMMIT = (PROJECT / "tests/release/commit").read_text().strip()


def git(*arguments):
    return subprocess.run(["git", "-C", PROJECT, *arguments], stdout=subprocess.PIPE, check=True).stdout


def released_paths(pattern):
    paths = git("ls-tree", "-r", "--name-only", COMMIT).decode().splitlines()
    return [path for path in paths if re.fullmatch(pattern, path)]


def documented_trees():
    for page in released_paths(r"README\.md|docs/.*\.md"):
        blocks = re.findall(r"(?ms)^ *```toml\n(.*?)^ *```", git("show", f"{COMMIT}:{page}").decode())
        for number, text in enumerate(blocks, 1):
            yield pytest.param(text, id=f"{page}-{number}")


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    path = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", path], input=git("archive", COMMIT), check=True)
    return path


@pytest.mark.parametrize("path", released_paths(r"tests/fixtures/.*\.json"))
def test_a_released_snapshot_loads_and_is_still_the_fixture_of_the_other_tests(checkout, path):
    assert "can load this snapshot" in run("supd", "--check-snapshot", checkout / path).stdout
    assert (PROJECT / path).read_bytes() == (checkout / path).read_bytes()


# A file in a conf.d is loaded with the one that includes it.
@pytest.mark.parametrize("path", released_paths(r"(?!.*/conf\.d/)(etc|packaging)/.*\.toml"))
def test_a_released_example_loads_and_stops_in_the_same_order(checkout, release, path):
    run("supd", "--check", checkout / path)
    today, released = (
        run(supctl, "plan", "shutdown", "--json", "--file", checkout / path).stdout
        for supctl in ("supctl", release / "supctl")
    )
    assert_compatible(json.loads(today), json.loads(released), varying=["text"])


@pytest.mark.parametrize("text", documented_trees())
def test_a_tree_in_the_released_manual_loads(folder, monkeypatch, text):
    for name in re.findall(r"\$\{env:(\w+)\}", text):
        monkeypatch.setenv(name, "1")
    for name in re.findall(r'(?m)^file *= *"([\w-]+\.toml)"', text):
        (folder / name).write_text(worker("a", "true"))
    (folder / "supd.toml").write_text(text)
    run("supd", "--check", "supd.toml")


def test_the_released_applications_example_runs(supd, checkout):
    tree = supd(file=checkout / "etc/examples/applications/supd.toml")
    assert tree.children() == ["storage", "reports", "web"]
    tree.wait_replaced("cache", tree.kill("cache"))
    assert tree.terminate() == 0
