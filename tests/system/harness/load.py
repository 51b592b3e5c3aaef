"""HTTP load from wrk."""

import contextlib
import re
import signal
import subprocess

from .processes import proc_status
from .waiting import PATIENCE, eventually


class Load:
    """Runs wrk against a local port during a `with` block. Afterwards `report` holds what it printed."""

    def __init__(self, port, connections=8):
        self.port, self.connections = port, connections

    def __enter__(self):
        # It has the lowest priority, so as not to starve the tests beside this one.
        line = ["nice", "-n19", "wrk", "-t1", f"-c{self.connections}", "-d1h", f"--timeout={PATIENCE:.0f}s"]
        self.wrk = subprocess.Popen(
            [*line, f"http://127.0.0.1:{self.port}/"], stdout=subprocess.PIPE, text=True
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.wrk.kill)
            eventually(self._is_under_way)
            on_failure.pop_all()
        return self

    def _is_under_way(self):
        handles_int = int(proc_status(self.wrk.pid)["SigCgt"][0], 16) >> (signal.SIGINT - 1) & 1
        with open(f"/proc/{self.wrk.pid}/io") as counts:
            writes = int(re.search(r"syscw: (\d+)", counts.read())[1])
        # A connection sends its second request only once it has counted the first reply.
        return handles_int and writes > 2 * self.connections

    def _has_ended(self):
        # wrk ends when INT cuts its main thread's sleep short, so an INT before that sleep is not enough.
        self.wrk.send_signal(signal.SIGINT)
        return self.wrk.poll() is not None

    def __exit__(self, error, *_):
        ran_throughout = self.wrk.poll() is None
        try:
            eventually(self._has_ended)
        finally:
            self.wrk.kill()
        self.report = self.wrk.communicate()[0]
        print(self.report)
        if not error:
            assert ran_throughout
            assert int(re.search(r"(\d+) requests in", self.report)[1]) > 0


@contextlib.contextmanager
def no_request_fails(port, connections=8):
    with Load(port, connections) as load:
        yield
    assert not re.search("Socket errors|Non-2xx", load.report), load.report
