"""These tests pack the finished build in $SUPD_BUILD, by default build/, and use it outside the checkout."""

import ctypes
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Supd, processes, run, sandbox
from shipped import BUILD, TOP

PR_SET_CHILD_SUBREAPER = 36


def pytest_configure():
    os.umask(0o022)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def pytest_runtest_setup(item):
    if item.get_closest_marker("namespaces") and not sandbox.can_make_namespaces():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root, and the right to make namespaces")


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The .deb and the tarball."""
    return run(TOP / "packaging/package", BUILD, tmp_path_factory.mktemp("packages")).stdout.splitlines()


@pytest.fixture
def folder(monkeypatch):
    """A scratch folder, and the current one. Afterwards every process that the test started is ended."""
    path = Path(tempfile.mkdtemp(prefix="supd-packaged-"))
    path.chmod(0o755)
    monkeypatch.chdir(path)
    older = processes.children(os.getpid())
    yield path
    processes.end_children(spared=older)
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved, as the tarball's is."""
    parent = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", parent / "first")
    return (parent / "first").rename(parent / "moved")


@pytest.fixture
def installed_supd(prefix, folder, monkeypatch):
    """Starts a `Supd`, with the installed programs and Python client where a user would have them."""
    for name in ("SUPD_SOCKET", "SUPD_EVENTS_FD", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{prefix}/bin:/usr/bin:/bin")
    monkeypatch.setenv("PYTHONPATH", f"{prefix}/lib/python3/dist-packages")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    (folder / "journal").touch()
    trees = []

    def start(*parts, **options):
        trees.append(Supd(folder, *parts, **options))
        trees[-1].wait_state("root")
        return trees[-1]

    yield start
    for tree in trees:
        tree.close()
        print(tree.stderr()[-3000:], tree.stdout()[-3000:])  # pytest shows it for a test that has failed
        tree.check_no_crash()
