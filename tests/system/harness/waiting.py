"""Waiting for things to happen."""

import inspect
import os
import time

# Seconds. Only a failing test waits this long, so it is set for a busy machine.
PATIENCE = float(os.environ.get("SUPD_PATIENCE", 20))


def eventually(condition, what=None, patience=PATIENCE, longest_pause=0.05):
    """Returns the first true value of `condition()`. `what` may be a function, called on failure."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + patience, longest_pause / 25
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = what() if callable(what) else what or inspect.getsource(condition).strip()
            raise AssertionError(f"waited {patience:g}s in vain for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
    return value


def stays(condition, seconds=0.3):
    """Shows that something does not happen, for which there is no event to wait for."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"this did not last: {inspect.getsource(condition).strip()}"
        time.sleep(0.02)
