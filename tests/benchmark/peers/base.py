"""What the measurements ask of a peer."""
import math
import os
import shutil
import signal


class Peer:
    programs = ()  # looked up on PATH; the peer is skipped if one is missing
    max_n = math.inf
    stop_signal = signal.SIGTERM
    stop_age = 0.2  # seconds the workers run before a timed stop
    runs_every_size = False  # even when a smaller one was slow
    restarts_groups = False  # one crash can restart all the workers
    history = "fresh"  # or what it goes through before it is measured: "upgraded" or "recovered"

    # A peer is left out of the metrics that need what it lacks. `d` is the sandbox's directory.
    setup = None  # (d, n, metric) -> argv that supervises n workers
    status = None  # (d, n) -> (argv for one service, argv for all)
    log_files = None  # (d) -> the files that hold the captured output
    wrap = None  # (d, command) -> argv that runs command as a container's init does
    wrap_with_socket = None  # the same, in the form that can be upgraded and can recover
    ask = None  # (d, command) -> the result; only for a peer that recovers from a crash of its own
    replace_daemon = None  # (sandbox); only for a peer that is not fresh

    def __init__(self, helpers, path=None):
        self.helpers, self.worker = helpers, helpers / "worker"
        found = {name: shutil.which(name, path=path) for name in self.programs}
        self.missing = [name for name in found if not found[name]]
        self.bin = {name: os.path.abspath(file) for name, file in found.items() if file}

    def env(self, d):
        return {}

    def service_dirs(self, d, n, logger=None):
        """The daemontools layout: sv/wI/run, a symlink to the worker."""
        for i in range(n):
            (d / f"sv/w{i}").mkdir(parents=True)
            (d / f"sv/w{i}/run").symlink_to(self.worker)
        if logger:
            (d / "sv/w0/log/out").mkdir(parents=True)
            (d / "sv/w0/log/run").write_text(f"#!/bin/sh\nexec {logger} ./out\n")
            (d / "sv/w0/log/run").chmod(0o755)
        return d / "sv"
