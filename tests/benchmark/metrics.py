"""The measurements. Peers take turns, in an order that changes each round, so noise hits all alike."""
import collections
import concurrent.futures
import contextlib
import random
import signal
import subprocess
import threading
import time

from sandbox import LOG_LINES, Sandbox, Failed

MIN_UPTIME_S = 1.1  # runit, s6 and nitro delay the restart of a worker younger than 1 s
LOG_LINE = bytes(ord("a") + i % 26 for i in range(99)) + b"\n"  # as c/worker.c prints it


class Benchmark:
    def __init__(self, peers, sizes, effort):
        self.peers, self.sizes, self.effort = peers, sizes, effort
        self.samples = {}  # (row, unit) -> peer name -> values
        self.failed = collections.defaultdict(dict)  # case -> peer name -> why
        self.omitted = collections.defaultdict(dict)

    def add(self, row, unit, peer, value):
        self.samples.setdefault((row, unit), {}).setdefault(peer.name, []).append(value)

    def capable_peers(self, case, ability, n=1):
        able = [peer for peer in self.peers if getattr(peer, ability)]
        self.omitted[case].update({p.name: f"runs at most {p.max_n} workers" for p in able if n > p.max_n})
        return [peer for peer in able if n <= peer.max_n]

    def each(self, case, peers, measure):
        """One round: measure(peer) for every peer that has not failed this case."""
        for peer in random.sample(peers, len(peers)):
            if peer.name not in self.failed[case]:
                try:
                    measure(peer)
                except (Failed, OSError, ValueError, LookupError, subprocess.SubprocessError) as error:
                    self.failed[case][peer.name] = str(error)

    def rounds(self, case, peers, measure, repeats, seconds):
        """Up to `repeats` rounds; a peer drops out when another measurement would take it past `seconds`."""
        spent = collections.Counter()

        def timed_measure(peer):
            began = time.monotonic()
            measure(peer)
            spent[peer] += time.monotonic() - began

        for done in range(max(1, round(repeats * self.effort))):
            in_time = [p for p in peers if not done or spent[p] * (1 + 1 / done) <= seconds * self.effort]
            self.each(case, in_time, timed_measure)

    @contextlib.contextmanager
    def running(self, metric, ability, n):
        """Every capable peer up at once with n workers, as {peer: sandbox}."""
        case, sandboxes = f"{metric}/{n}", {}
        with contextlib.ExitStack() as stack:
            self.each(
                case,
                self.capable_peers(case, ability, n),
                lambda peer: sandboxes.update({peer: stack.enter_context(Sandbox(peer, n, metric)).start()}),
            )
            yield sandboxes


def restart(benchmark):
    for n in benchmark.sizes or (10, 1000):
        case, killed = f"restart/{n}", collections.Counter()

        def measure(peer):
            """Kills the oldest workers, one at a time, while they are old enough, for up to 0.1 s."""
            sandbox, until = sandboxes[peer], time.monotonic() + 0.1
            while time.monotonic() < until:
                oldest = sandbox.events["U"][killed[peer]]
                if time.monotonic_ns() - oldest.ns < MIN_UPTIME_S * 1e9:
                    return time.sleep(0.01)
                killed[peer] += 1
                sent = sandbox.signal(oldest.value, signal.SIGKILL)
                started = sandbox.wait("U", n + killed[peer], poll=0.008)
                if len(started) != n + killed[peer]:
                    raise Failed("restarted a worker that was not killed")
                benchmark.add(case, "ms", peer, (started[-1].ns - sent) / 1e6)

        with benchmark.running("restart", "setup", n) as sandboxes:
            time.sleep(MIN_UPTIME_S)
            until = time.monotonic() + 13 * benchmark.effort
            while time.monotonic() < until and any(p.name not in benchmark.failed[case] for p in sandboxes):
                benchmark.each(case, list(sandboxes), measure)


def replace_all(sandbox, count):
    """Kills that many workers, and expects every worker to be replaced. Returns the time in ms."""
    started = len(sandbox.events["U"])
    sent = sandbox.kill_all(event.value for event in sandbox.events["U"][-sandbox.n :][:count])
    workers = sandbox.wait("U", started + sandbox.n, poll=0.02)
    if len(workers) != started + sandbox.n:
        raise Failed("restarted a worker twice")
    return (max(event.ns for event in workers[started:]) - sent) / 1e6


def slowest_status(sandbox, argv, over):
    slowest = 0
    while not slowest or not over.wait(0.005):
        ms, output = sandbox.timed(argv, check=False)  # some fail when a worker is down
        if not output:
            raise Failed("status printed nothing")
        slowest = max(slowest, ms)
    return slowest


def storm(benchmark):
    def measure(peer):
        with Sandbox(peer, n, "restart") as sandbox:
            sandbox.start()
            time.sleep(MIN_UPTIME_S)
            benchmark.add(f"storm.recover/{n}", "ms", peer, replace_all(sandbox, n))
            # A storm of its own, since asking costs some peers more than recovering does.
            time.sleep(MIN_UPTIME_S)
            argv, over = peer.status(sandbox.dir, n)[1], threading.Event()
            with concurrent.futures.ThreadPoolExecutor() as threads:
                asking = threads.submit(slowest_status, sandbox, argv, over)
                try:
                    replace_all(sandbox, n)
                finally:
                    over.set()
            benchmark.add(f"storm.status/{n}", "ms", peer, asking.result())

    for n in benchmark.sizes or (100, 1000):
        benchmark.rounds(
            f"storm/{n}", benchmark.capable_peers(f"storm/{n}", "status", n), measure, repeats=5, seconds=16
        )


def one_for_all(benchmark):
    def measure(peer):
        time.sleep(0.2)
        benchmark.add(f"one_for_all/{n}", "ms", peer, replace_all(sandboxes[peer], 1))

    for n in benchmark.sizes or (100, 1000):
        with benchmark.running("one_for_all", "restarts_groups", n) as sandboxes:
            benchmark.rounds(f"one_for_all/{n}", list(sandboxes), measure, repeats=7, seconds=8)


def start_stop(benchmark):
    cost = {}  # peer -> seconds per worker to start and stop, at the latest size
    for n in benchmark.sizes or (100, 1000, 10000):
        case = f"start+stop/{n}"

        def measure(peer):
            with Sandbox(peer, n) as sandbox:
                sandbox.start()
                start = max(event.ns for event in sandbox.events["U"]) - sandbox.events["L"][0].ns
                benchmark.add(f"start/{n}", "ms", peer, start / 1e6)
                time.sleep(peer.stop_age)
                sent = sandbox.signal(sandbox.supervisor, peer.stop_signal)
                stop = sandbox.wait("E", poll=0.02, stall=10 + n / 100)[0].ns - sent
                benchmark.add(f"stop/{n}", "ms", peer, stop / 1e6)
                cost[peer] = min(cost.get(peer, 1), (start + stop) / 1e9 / n)

        peers = benchmark.capable_peers(case, "setup", n)
        if n > 1000 and not benchmark.sizes:
            slow = [p for p in peers if not p.runs_every_size and cost.get(p, 1) * n > 3 * benchmark.effort]
            benchmark.omitted[case].update(
                {p.name: f"too slow for the time limit; force it with --n {n}" for p in slow}
            )
            peers = [p for p in peers if p not in slow]
        cost.clear()
        benchmark.rounds(case, peers, measure, repeats=7, seconds=3 if n < 1000 else 5)


def running_pids(node):
    if node["type"] == "supervisor":
        return {pid for child in node["children"] for pid in running_pids(child)}
    return {node["pid"]} if node["state"] == "running" else set()


def recovery(benchmark):
    def measure(peer):  # a new tree each time, as only the first daemon leaves children to be adopted
        with Sandbox(peer, n) as sandbox:
            workers = {event.value for event in sandbox.start().events["U"]}
            time.sleep(0.3)
            sent = sandbox.signal(peer.ask(sandbox.dir, "ping")["daemon_pid"], signal.SIGKILL)
            recoveries = peer.ask(sandbox.dir, "ping")["recoveries"]
            ms = (time.monotonic_ns() - sent) / 1e6
            if recoveries != 1 or running_pids(peer.ask(sandbox.dir, "status")) != workers:
                raise Failed("did not recover with the same workers")
            benchmark.add(f"recovery/{n}", "ms", peer, ms)

    for n in benchmark.sizes or (100, 1000):
        case = f"recovery/{n}"
        benchmark.rounds(case, benchmark.capable_peers(case, "ask", n), measure, repeats=7, seconds=7)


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
            measure_memory(sandbox.start_as_pid1(), "pid1")

    def around_true(peer):
        with Sandbox(peer) as sandbox:
            benchmark.add(
                "memory.run_true/pid1",
                "ms",
                peer,
                sandbox.timed(peer.wrap(sandbox.dir, "/bin/true"), pid1=True)[0],
            )

    for n in benchmark.sizes or (1, 100, 1000):
        benchmark.rounds(
            f"memory/{n}",
            benchmark.capable_peers(f"memory/{n}", "setup", n),
            supervising,
            repeats=3,
            seconds=4,
        )
    wrappers = benchmark.capable_peers("memory/pid1", "wrap")
    benchmark.rounds("memory/pid1", wrappers, as_pid1, repeats=3, seconds=2)
    benchmark.rounds("memory/pid1", wrappers, around_true, repeats=100, seconds=2)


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
                benchmark.rounds(f"status.{which}/{n}", list(sandboxes), measure, repeats=50, seconds=4)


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
            time.sleep(0.2)
            cpu = sandbox.activity()[1]
            sandbox.signal(sandbox.events["U"][0].value, go)
            done, began = sandbox.wait("D", poll=0.05, stall=30)[0].ns, sandbox.events["B"][0].ns
            for quiet in (0.1, 2):  # the second look gives a flush timer its chance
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

    for style, go in (("line", signal.SIGUSR1), ("batch", signal.SIGUSR2)):
        benchmark.rounds(
            f"logs/{style}",
            benchmark.capable_peers(f"logs/{style}", "log_files"),
            measure,
            repeats=5,
            seconds=6,
        )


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
)
