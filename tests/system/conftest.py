"""Gives pytest the harness's fixtures and hooks. harness/__init__.py shows how a test reads."""

import pytest

pytest.register_assert_rewrite("harness")

from harness.fixtures import *  # noqa: E402, F401, F403
from harness.supervisorctl import as_supervisord, ctl  # noqa: E402, F401
