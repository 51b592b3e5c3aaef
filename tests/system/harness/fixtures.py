"""Fixtures, markers and hooks for pytest, which tests/system and tests/release share."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from . import processes, sandbox as sandboxes
from .daemon import Supd

TESTS = Path(__file__).parents[2]
PR_SET_CHILD_SUBREAPER = 36


def gather_programs(config):
    """Copies the programs to a folder that every user can read, as the checkout may not be one."""
    built = Path(os.environ.get("SUPD_BIN", TESTS.parent / "build/bin"))
    programs = Path(tempfile.mkdtemp(prefix="supd-bin-"))
    config.add_cleanup(lambda: shutil.rmtree(programs))
    programs.chmod(0o755)
    for name in ("supd", "supctl"):
        if not (built / name).exists():
            raise pytest.UsageError(f"there is no {built / name}: build it, or set SUPD_BIN to its folder")
        shutil.copy(built / name, programs)
    for source in (TESTS / "system/programs").glob("*.c"):
        subprocess.run(["cc", "-O1", "-static", "-o", programs / source.stem, source], check=True)
    os.environ.update(SUPD_BIN=str(programs), PATH=f"{programs}:{os.environ['PATH']}:/usr/sbin:/sbin")


def pytest_configure(config):
    os.umask(0o022)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name in ("SUPD_SOCKET", "SUPD_NAME", "NOTIFY_SOCKET", "NO_COLOR"):
        os.environ.pop(name, None)
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the result
        gather_programs(config)


def pytest_collection_modifyitems(items):
    if b"__asan_init" in Path(os.environ["SUPD_BIN"], "supd").read_bytes():
        items[:] = [item for item in items if not item.get_closest_marker("unsanitized")]
    # xdist deals out runs of neighbours, so the slow tests are spread over the first of those.
    slow = [item for item in items if item.get_closest_marker("slow")]
    items[:] = [item for item in items if item not in slow]
    stride = max(1, len(items) // (4 * max(1, len(slow))))
    for index, item in enumerate(slow):
        items.insert(index * (stride + 1), item)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")
    if item.get_closest_marker("namespaces") or "sandbox" in item.fixturenames:
        if not sandboxes.can_make_namespaces():
            pytest.skip("needs root, and the right to make namespaces")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must run every test. {report.longrepr}"
    if report.failed and call.when != "teardown":  # by then the files are gone
        for tree in getattr(item, "trees", ()):
            report.sections.append(("supd's stderr", tree.stderr()[-3000:]))
            report.sections.append(("supd's stdout", tree.stdout()[-1000:]))


@pytest.fixture
def folder(monkeypatch):
    """A scratch folder, and the current one. Afterwards every process that the test started is ended."""
    path = Path(tempfile.mkdtemp(prefix="supd-"))  # tmp_path is private, and too long for a socket
    path.chmod(0o755)
    (path / "run").mkdir(mode=0o700)
    (path / "journal").touch()
    (path / "journal").chmod(0o666)
    monkeypatch.chdir(path)
    for name, value in {"HERE": path, "JOURNAL": path / "journal", "XDG_RUNTIME_DIR": path / "run"}.items():
        monkeypatch.setenv(name, str(value))
    older = processes.children(os.getpid())
    yield path
    processes.end_children(spared=older)
    shutil.rmtree(path)


@pytest.fixture
def supd(folder, request):
    """Starts a `Supd`. Unless `wait=False`, it returns once the tree is up, with the notes so far taken."""
    trees = request.node.trees = []

    def start(*parts, wait=True, **options):
        tree = Supd(folder, *parts, **options)
        trees.append(tree)
        if wait:
            tree.wait_state("root")
            tree.take_notes()
        return tree

    yield start
    for tree in trees:
        tree.close()
    for tree in trees:
        tree.check_no_crash()


@pytest.fixture
def sandbox(folder):
    """A prefix for `under`. The commands that have it share private PID, mount and network namespaces."""
    return sandboxes.new_sandbox()


@pytest.fixture
def cgroup():
    """Ask for it before `supd`, so that it is removed after the test's processes have ended."""
    try:
        group = sandboxes.Cgroup()
    except OSError as error:
        pytest.skip(f"needs root, and a writable cgroup v2: {error.strerror or error}")
    yield group
    group.remove()
