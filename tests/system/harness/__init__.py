"""What the system tests are written with. The fixtures (`supd`, `folder`, `sandbox`) are in fixtures.py.

    def test_a_crash_takes_later_siblings_along(supd):
        tree = supd(supervisor("root", strategy="rest_for_one"), actor("db"), actor("app"))
        tree.crash("db")
        tree.expect("stop app", "start db", "start app")

supd, supctl and the programs in programs/ are on the PATH of everything that a test starts.
"""

from .client import Client
from .daemon import Supd, flatten
from .hung_mount import HungMount
from .load import Load, no_request_fails
from .processes import (
    PYTHON,
    alive,
    argv,
    descendants,
    descriptors,
    environment,
    free_port,
    proc_status,
    run,
    send,
    suspend,
)
from .sandbox import NOBODY, PID_1, as_user
from .terminal import Terminal, Tmux
from .trees import actor, daemon, pool, python, supervisor, worker
from .waiting import PATIENCE, eventually, stays
