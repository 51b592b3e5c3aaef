"""These tests pack the finished build in $SUPD_BUILD, by default build/, and use it outside the checkout."""

import ctypes
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import processes, run, sandbox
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
