"""What a running supervisor costs: memory, wake-ups, status requests, logs, and the size of its program."""
import os
import signal
import subprocess
import tempfile
import time

from peers import Supd
from sandbox import LOG_LINES, Failed, Sandbox

LOG_LINE = bytes(ord("a") + i % 26 for i in range(99)) + b"\n"  # as c/worker.c prints it


def memory(benchmark):
    def measure_memory(sandbox, size):
        time.sleep(0.3)
        pss, dirty, processes = sandbox.memory_kib()
        benchmark.add(f"memory.pss/{size}", "KiB", sandbox.peer, pss)
        benchmark.add(f"memory.dirty/{size}", "KiB", sandbox.peer, dirty)
        benchmark.add(f"memory.processes/{size}", "count", sandbox.peer, processes)

    def supervising(peer):  # alone, since PSS depends on who else maps the same pages
        with Sandbox(peer, n) as sandbox:
            measure_memory(sandbox.start(), n)

    def as_pid1(peer):
        with Sandbox(peer) as sandbox:
            measure_memory(sandbox.start_as_pid1(peer.wrap), "pid1")

    def as_pid1_with_socket(peer):
        with Sandbox(peer) as sandbox:
            measure_memory(sandbox.start_as_pid1(peer.wrap_with_socket), "pid1+socket")

    def around_true(peer):
        with Sandbox(peer) as sandbox:
            benchmark.add(
                "memory.run_true/pid1",
                "ms",
                peer,
                sandbox.timed(peer.wrap(sandbox.dir, "/bin/true"), pid1=True)[0],
            )

    for n in benchmark.sizes or (1, 100, 1000):
        case = f"memory/{n}"
        peers = benchmark.capable_peers(case, "setup", n)
        benchmark.rounds(case, peers, supervising, repeats=3, seconds=4, rows=[f"memory.dirty/{n}"])
    case = "memory/pid1"
    peers = benchmark.capable_peers(case, "wrap")
    benchmark.rounds(case, peers, as_pid1, repeats=5, seconds=2, rows=["memory.dirty/pid1"])
    benchmark.rounds(case, peers, around_true, repeats=500, seconds=6, rows=["memory.run_true/pid1"])
    case = "memory/pid1+socket"
    peers = benchmark.capable_peers(case, "wrap_with_socket")
    benchmark.rounds(case, peers, as_pid1_with_socket, repeats=1, seconds=1)


def idle(benchmark):
    for n in benchmark.sizes or (100,):
        case, before = f"idle/{n}", {}

        def begin(peer):
            before[peer] = sandboxes[peer].activity(), time.monotonic()

        def end(peer):
            (switches, cpu), began = before[peer]
            time.sleep(max(0, began + 5 - time.monotonic()))
            switches_now, cpu_now = sandboxes[peer].activity()
            benchmark.add(f"idle.switches/{n}", "per 5 s", peer, switches_now - switches)
            benchmark.add(f"idle.cpu/{n}", "ms per 5 s", peer, (cpu_now - cpu) / 1e6)

        with benchmark.running("idle", "setup", n) as sandboxes:
            time.sleep(3)  # past start-up timers, such as nitro's 2 s
            for _ in range(max(1, round(3 * benchmark.effort))):
                benchmark.each(case, list(sandboxes), begin)
                for peer in sorted(before, key=lambda p: before[p][1]):
                    benchmark.each(case, [peer], end)
            supds = [peer for peer in sandboxes if isinstance(peer, Supd)]
            benchmark.each(case, supds, lambda peer: peer.check_waiting(sandboxes[peer]))


def status(benchmark):
    for n in benchmark.sizes or (1000,):
        commands = {}

        def measure(peer):
            sandbox = sandboxes[peer]
            if peer not in commands:
                commands[peer] = dict(zip(("one", "all"), peer.status(sandbox.dir, n)))
            ms, output = sandbox.timed(commands[peer][which])
            if not output:
                raise Failed("status printed nothing")
            benchmark.add(f"status.{which}/{n}", "ms", peer, ms)
            if which == "all":
                benchmark.add(f"status.lines/{n}", "count", peer, output.count(b"\n"))

        with benchmark.running("status", "status", n) as sandboxes:
            time.sleep(2.2)
            for which in ("one", "all"):
                row = f"status.{which}/{n}"
                benchmark.rounds(row, list(sandboxes), measure, repeats=300, seconds=3, rows=[row])


def logs(benchmark):
    def captured(sandbox, quiet):
        """(bytes, monotonic ns of the last write) once the files have not grown for `quiet` seconds."""
        files, sizes = sandbox.peer.log_files(sandbox.dir), None
        while sizes != (sizes := [file.stat().st_size for file in files]):
            time.sleep(quiet)
        written = max(file.stat().st_mtime_ns for file in files) - time.time_ns() + time.monotonic_ns()
        return b"".join(file.read_bytes() for file in files), written

    def measure(peer):
        with Sandbox(peer, metric="logs") as sandbox:
            sandbox.start()
            time.sleep(0.05)
            cpu = sandbox.activity()[1]
            sandbox.signal(sandbox.events["U"][0].value, go)
            done, began = sandbox.wait("D", poll=0.05, stall=30)[0].ns, sandbox.events["B"][0].ns
            for quiet in (0.02, 0.2, 2):  # the last look gives a flush timer its chance
                data, written = captured(sandbox, quiet)
                lines = data.count(LOG_LINE)
                if lines >= LOG_LINES:
                    break
            size = lines * len(LOG_LINE)
            benchmark.add(f"logs.rate/{style}", "MB/s", peer, size * 1e3 / (max(done, written) - began))
            benchmark.add(f"logs.cpu/{style}", "ms per 50 MB", peer, (sandbox.activity()[1] - cpu) / 1e6)
            benchmark.add(f"logs.lost/{style}", "lines", peer, LOG_LINES - lines)
            benchmark.add(
                f"logs.added/{style}", "bytes per line", peer, round((len(data) - size) / max(lines, 1))
            )

    for style, go, repeats in (("line", signal.SIGUSR1, 7), ("batch", signal.SIGUSR2, 29)):
        case, rows = f"logs/{style}", [f"logs.rate/{style}", f"logs.lost/{style}"]
        benchmark.rounds(
            case, benchmark.capable_peers(case, "log_files"), measure, repeats, seconds=10, rows=rows
        )


def size(benchmark):
    def measure(peer):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["strip", "-o", f"{folder}/supd", peer.bin["supd"]], check=True)
            benchmark.add("size/stripped", "bytes", peer, os.path.getsize(f"{folder}/supd"))

    benchmark.each("size/stripped", [peer for peer in benchmark.peers if peer.name == "supd"], measure)
