"""These tests check that today's programs, in $SUPD_BIN, work with the release's.

tests/release/build builds the release, unless $SUPD_RELEASE_BIN names a directory that has its programs.
"""

import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "compatibility")

from harness.fixtures import *  # noqa: E402, F401, F403

HERE = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart():
    if "SUPD_RELEASE_BIN" not in os.environ:  # xdist's workers inherit the result
        build = subprocess.run([HERE / "build"], stdout=subprocess.PIPE, text=True)
        if build.returncode != 0:
            raise pytest.UsageError("the release could not be built")
        os.environ["SUPD_RELEASE_BIN"] = build.stdout.rstrip("\n")
    os.environ["SUPD_RELEASE_BIN"] = os.path.abspath(os.environ["SUPD_RELEASE_BIN"])


@pytest.fixture(scope="session")
def release():
    """The directory of the released supd and supctl."""
    return Path(os.environ["SUPD_RELEASE_BIN"])
