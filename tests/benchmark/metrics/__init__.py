"""The measurements. Each takes the Benchmark, and adds samples to its rows."""
from .costs import idle, logs, memory, size, status
from .lifecycle import one_for_all, recovery, restart, start_stop, storm

METRICS = dict(
    restart=restart,
    storm=storm,
    one_for_all=one_for_all,
    start=start_stop,
    stop=start_stop,
    recovery=recovery,
    memory=memory,
    idle=idle,
    status=status,
    logs=logs,
    size=size,
)
