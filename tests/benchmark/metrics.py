"""The measurements. Peers take turns, in an order that changes each round, so noise hits all alike."""
import collections
import concurrent.futures
import contextlib
import random
import signal
import subprocess
import threading
import time

from arena import LOG_LINES, Arena, Failed

RIPE_S = 1.1  # runit, s6 and nitro delay the restart of a worker younger than 1 s
LOG_LINE = bytes(ord("a") + i % 26 for i in range(99)) + b"\n"  # as c/probe.c prints it


class Race:
    def __init__(self, peers, sizes, effort):
        self.peers, self.sizes, self.effort = peers, sizes, effort
        self.samples = {}  # (row, unit) -> peer name -> values
        self.failed = collections.defaultdict(dict)  # case -> peer name -> why
        self.sat_out = collections.defaultdict(dict)

    def add(self, row, unit, peer, value):
        self.samples.setdefault((row, unit), {}).setdefault(peer.name, []).append(value)

    def entrants(self, case, ability, n=1):
        able = [peer for peer in self.peers if getattr(peer, ability)]
        self.sat_out[case].update({p.name: f"runs at most {p.max_n} workers" for p in able if n > p.max_n})
        return [peer for peer in able if n <= peer.max_n]

    def each(self, case, peers, turn):
        """One round: turn(peer) for every peer that has not failed this case."""
        for peer in random.sample(peers, len(peers)):
            if peer.name not in self.failed[case]:
                try:
                    turn(peer)
                except (Failed, OSError, ValueError, LookupError, subprocess.SubprocessError) as error:
                    self.failed[case][peer.name] = str(error)

    def rounds(self, case, peers, turn, repeats, seconds):
        """Up to `repeats` rounds; a peer drops out when another turn would take it past `seconds`."""
        spent = collections.Counter()

        def charged(peer):
            began = time.monotonic()
            turn(peer)
            spent[peer] += time.monotonic() - began

        for done in range(max(1, round(repeats * self.effort))):
            in_time = [p for p in peers if not done or spent[p] * (1 + 1 / done) <= seconds * self.effort]
            self.each(case, in_time, charged)

    @contextlib.contextmanager
    def running(self, metric, ability, n):
        """Every entrant up at once with n workers, as {peer: arena}."""
        case, arenas = f"{metric}/{n}", {}
        with contextlib.ExitStack() as stack:
            self.each(
                case,
                self.entrants(case, ability, n),
                lambda peer: arenas.update({peer: stack.enter_context(Arena(peer, n, metric)).start()}),
            )
            yield arenas


def restart(race):
    for n in race.sizes or (10, 1000):
        case, killed = f"restart/{n}", collections.Counter()

        def turn(peer):
            """Kills the oldest workers, one at a time, while they are ripe, for up to 0.1 s."""
            arena, until = arenas[peer], time.monotonic() + 0.1
            while time.monotonic() < until:
                victim = arena.events["U"][killed[peer]]
                if time.monotonic_ns() - victim.ns < RIPE_S * 1e9:
                    return time.sleep(0.01)
                killed[peer] += 1
                sent = arena.signal(victim.value, signal.SIGKILL)
                started = arena.wait("U", n + killed[peer], poll=0.008)
                if len(started) != n + killed[peer]:
                    raise Failed("restarted a worker that was not killed")
                race.add(case, "ms", peer, (started[-1].ns - sent) / 1e6)

        with race.running("restart", "setup", n) as arenas:
            time.sleep(RIPE_S)
            until = time.monotonic() + 13 * race.effort
            while time.monotonic() < until and any(p.name not in race.failed[case] for p in arenas):
                race.each(case, list(arenas), turn)


def replace_all(arena, victims):
    """Kills that many ripe workers, and expects every worker to be replaced. Returns the time in ms."""
    started = len(arena.events["U"])
    sent = arena.kill_all(event.value for event in arena.events["U"][-arena.n :][:victims])
    workers = arena.wait("U", started + arena.n, poll=0.02)
    if len(workers) != started + arena.n:
        raise Failed("restarted a worker twice")
    return (max(event.ns for event in workers[started:]) - sent) / 1e6


def slowest_status(arena, argv, over):
    slowest = 0
    while not slowest or not over.wait(0.005):
        ms, said = arena.timed(argv, check=False)  # some fail when a worker is down
        if not said:
            raise Failed("status printed nothing")
        slowest = max(slowest, ms)
    return slowest


def storm(race):
    def turn(peer):
        with Arena(peer, n, "restart") as arena:
            arena.start()
            time.sleep(RIPE_S)
            race.add(f"storm.recover/{n}", "ms", peer, replace_all(arena, n))
            # A storm of its own, since asking costs some peers more than recovering does.
            time.sleep(RIPE_S)
            argv, over = peer.status(arena.dir, n)[1], threading.Event()
            with concurrent.futures.ThreadPoolExecutor() as threads:
                asking = threads.submit(slowest_status, arena, argv, over)
                try:
                    replace_all(arena, n)
                finally:
                    over.set()
            race.add(f"storm.status/{n}", "ms", peer, asking.result())

    for n in race.sizes or (100, 1000):
        race.rounds(f"storm/{n}", race.entrants(f"storm/{n}", "status", n), turn, repeats=5, seconds=16)


def one_for_all(race):
    def turn(peer):
        time.sleep(0.2)
        race.add(f"one_for_all/{n}", "ms", peer, replace_all(arenas[peer], 1))

    for n in race.sizes or (100, 1000):
        with race.running("one_for_all", "restarts_groups", n) as arenas:
            race.rounds(f"one_for_all/{n}", list(arenas), turn, repeats=7, seconds=8)


def start_stop(race):
    cost = {}  # peer -> seconds per worker to start and stop, at the latest size
    for n in race.sizes or (100, 1000, 10000):
        case = f"start+stop/{n}"

        def turn(peer):
            with Arena(peer, n) as arena:
                arena.start()
                start = max(event.ns for event in arena.events["U"]) - arena.events["L"][0].ns
                race.add(f"start/{n}", "ms", peer, start / 1e6)
                time.sleep(peer.stop_age)
                sent = arena.signal(arena.supervisor, peer.stop_signal)
                stop = arena.wait("E", poll=0.02, stall=10 + n / 100)[0].ns - sent
                race.add(f"stop/{n}", "ms", peer, stop / 1e6)
                cost[peer] = min(cost.get(peer, 1), (start + stop) / 1e9 / n)

        peers = race.entrants(case, "setup", n)
        if n > 1000 and not race.sizes:
            slow = [p for p in peers if not p.runs_every_size and cost.get(p, 1) * n > 3 * race.effort]
            race.sat_out[case].update(
                {p.name: f"too slow for the time limit; force it with --n {n}" for p in slow}
            )
            peers = [p for p in peers if p not in slow]
        cost.clear()
        race.rounds(case, peers, turn, repeats=7, seconds=3 if n < 1000 else 5)


def memory(race):
    def weigh(arena, size):
        time.sleep(0.3)
        pss, dirty, processes = arena.memory_kib()
        race.add(f"memory.pss/{size}", "KiB", arena.peer, pss)
        race.add(f"memory.dirty/{size}", "KiB", arena.peer, dirty)
        race.add(f"memory.processes/{size}", "count", arena.peer, processes)

    def supervising(peer):  # alone, since PSS depends on who else maps the same pages
        with Arena(peer, n) as arena:
            weigh(arena.start(), n)

    def as_pid1(peer):
        with Arena(peer) as arena:
            weigh(arena.start_as_pid1(), "pid1")

    def around_true(peer):
        with Arena(peer) as arena:
            race.add(
                "memory.run_true/pid1",
                "ms",
                peer,
                arena.timed(peer.wrap(arena.dir, "/bin/true"), pid1=True)[0],
            )

    for n in race.sizes or (1, 100, 1000):
        race.rounds(
            f"memory/{n}", race.entrants(f"memory/{n}", "setup", n), supervising, repeats=3, seconds=4
        )
    wrappers = race.entrants("memory/pid1", "wrap")
    race.rounds("memory/pid1", wrappers, as_pid1, repeats=3, seconds=2)
    race.rounds("memory/pid1", wrappers, around_true, repeats=100, seconds=2)


def idle(race):
    for n in race.sizes or (100,):
        case, before = f"idle/{n}", {}

        def begin(peer):
            before[peer] = arenas[peer].activity(), time.monotonic()

        def end(peer):
            (switches, cpu), began = before[peer]
            time.sleep(max(0, began + 5 - time.monotonic()))
            switches_now, cpu_now = arenas[peer].activity()
            race.add(f"idle.switches/{n}", "per 5 s", peer, switches_now - switches)
            race.add(f"idle.cpu/{n}", "ms per 5 s", peer, (cpu_now - cpu) / 1e6)

        with race.running("idle", "setup", n) as arenas:
            time.sleep(3)  # past start-up timers, such as nitro's 2 s
            for _ in range(max(1, round(3 * race.effort))):
                race.each(case, list(arenas), begin)
                for peer in sorted(before, key=lambda p: before[p][1]):
                    race.each(case, [peer], end)


def status(race):
    for n in race.sizes or (1000,):
        commands = {}

        def turn(peer):
            arena = arenas[peer]
            if peer not in commands:
                commands[peer] = dict(zip(("one", "all"), peer.status(arena.dir, n)))
            ms, said = arena.timed(commands[peer][which])
            if not said:
                raise Failed("status printed nothing")
            race.add(f"status.{which}/{n}", "ms", peer, ms)
            if which == "all":
                race.add(f"status.lines/{n}", "count", peer, said.count(b"\n"))

        with race.running("status", "status", n) as arenas:
            time.sleep(2.2)
            for which in ("one", "all"):
                race.rounds(f"status.{which}/{n}", list(arenas), turn, repeats=50, seconds=4)


def logs(race):
    def captured(arena, quiet):
        """(bytes, monotonic ns of the last write) once the files have not grown for `quiet` seconds."""
        files, sizes = arena.peer.log_files(arena.dir), None
        while sizes != (sizes := [file.stat().st_size for file in files]):
            time.sleep(quiet)
        written = max(file.stat().st_mtime_ns for file in files) - time.time_ns() + time.monotonic_ns()
        return b"".join(file.read_bytes() for file in files), written

    def turn(peer):
        with Arena(peer, metric="logs") as arena:
            arena.start()
            time.sleep(0.2)
            cpu = arena.activity()[1]
            arena.signal(arena.events["U"][0].value, go)
            done, began = arena.wait("D", poll=0.05, stall=30)[0].ns, arena.events["B"][0].ns
            for quiet in (0.1, 2):  # the second look gives a flush timer its chance
                data, written = captured(arena, quiet)
                lines = data.count(LOG_LINE)
                if lines >= LOG_LINES:
                    break
            size = lines * len(LOG_LINE)
            race.add(f"logs.rate/{style}", "MB/s", peer, size * 1e3 / (max(done, written) - began))
            race.add(f"logs.cpu/{style}", "ms per 50 MB", peer, (arena.activity()[1] - cpu) / 1e6)
            race.add(f"logs.lost/{style}", "lines", peer, LOG_LINES - lines)
            race.add(f"logs.added/{style}", "bytes per line", peer, round((len(data) - size) / max(lines, 1)))

    for style, go in (("line", signal.SIGUSR1), ("batch", signal.SIGUSR2)):
        race.rounds(f"logs/{style}", race.entrants(f"logs/{style}", "log_files"), turn, repeats=5, seconds=6)


METRICS = dict(
    restart=restart,
    storm=storm,
    one_for_all=one_for_all,
    start=start_stop,
    stop=start_stop,
    memory=memory,
    idle=idle,
    status=status,
    logs=logs,
)
