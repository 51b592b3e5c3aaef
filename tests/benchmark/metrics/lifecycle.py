"""How long it takes to start, replace and stop workers."""
import collections
import concurrent.futures
import signal
import threading
import time

from peers.supd import workers_below
from sandbox import Failed, Sandbox, sleep_until

MIN_UPTIME_S = 1.1  # runit, s6 and nitro delay the restart of a worker younger than 1 s


def restart(benchmark):
    for n in benchmark.sizes or (10, 1000):
        case, killed, slow_turns = f"restart/{n}", collections.Counter(), collections.Counter()

        def measure(peer):
            """Kills the oldest workers, one at a time, while they are old enough, for up to 0.1 s."""
            sandbox, left_s = sandboxes[peer], 0.1
            while left_s > 0:
                oldest = sandbox.events["U"][killed[peer]]
                if time.monotonic_ns() - oldest.ns < MIN_UPTIME_S * 1e9:
                    return time.sleep(0.01)
                sandbox.inherit(killed[peer])
                killed[peer] += 1
                sent = sandbox.signal(oldest.value, signal.SIGKILL)
                started = sandbox.wait("U", n + killed[peer], poll=0.008)
                if len(started) != n + killed[peer]:
                    raise Failed("restarted a worker that was not killed")
                ms = (started[-1].ns - sent) / 1e6
                benchmark.add(case, "ms", peer, ms)
                left_s -= (time.monotonic_ns() - sent) / 1e9
                slow_turns[peer] += ms > 500

        def goes_on(peer):
            return peer.name not in benchmark.failed[case] and slow_turns[peer] < 2 * benchmark.effort

        with benchmark.running("restart", "setup", n) as sandboxes:
            time.sleep(MIN_UPTIME_S)
            until = time.monotonic() + 13 * benchmark.effort
            while time.monotonic() < until and (peers := list(filter(goes_on, sandboxes))):
                benchmark.each(case, peers, measure)


def replace_all(sandbox, count):
    """Kills that many workers, and expects every worker to be replaced. Returns the time in ms."""
    started = len(sandbox.events["U"])
    sent = sandbox.kill_all(event.value for event in sandbox.workers()[:count])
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


def ready_to_kill(sandbox, age):
    """Returns the sandbox once all its workers are that old, and are inherited if the peer is not fresh."""
    sandbox.inherit(len(sandbox.events["U"]) - 1)
    sleep_until(sandbox.workers()[-1].ns, age)
    return sandbox


def storm(benchmark):
    def recover(peer):
        took_ms[peer] = replace_all(ready_to_kill(sandboxes[peer], MIN_UPTIME_S), n)
        benchmark.add(f"storm.recover/{n}", "ms", peer, took_ms[peer])

    def ask_meanwhile(peer):
        """A storm of its own, since asking costs some peers more than recovering does."""
        sandbox = ready_to_kill(sandboxes[peer], MIN_UPTIME_S)
        argv, over = peer.status(sandbox.dir, n)[1], threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as threads:
            asking = threads.submit(slowest_status, sandbox, argv, over)
            try:
                replace_all(sandbox, n)
            finally:
                over.set()
        benchmark.add(f"storm.status/{n}", "ms", peer, asking.result())

    def close(peer):  # so that its timers do not disturb those that go on
        sandboxes[peer].close()

    for n in benchmark.sizes or (100, 1000):
        case, took_ms = f"storm/{n}", {}
        with benchmark.running("storm", "status", n) as sandboxes:
            rows = [f"storm.recover/{n}"]
            benchmark.rounds(case, list(sandboxes), recover, repeats=5, seconds=6, rows=rows)
            rows = [f"storm.status/{n}"]
            peers = benchmark.without_slow(rows[0], list(took_ms), lambda peer: took_ms[peer] > 5000, n)
            for peer in set(sandboxes) - set(peers):
                close(peer)
            benchmark.rounds(case, peers, ask_meanwhile, repeats=15, seconds=16, rows=rows, on_leaving=close)


def one_for_all(benchmark):
    def measure(peer):
        benchmark.add(f"one_for_all/{n}", "ms", peer, replace_all(ready_to_kill(sandboxes[peer], 0.2), 1))

    for n in benchmark.sizes or (100, 1000):
        with benchmark.running("one_for_all", "restarts_groups", n) as sandboxes:
            benchmark.rounds(f"one_for_all/{n}", list(sandboxes), measure, repeats=7, seconds=4)


def ms_to_last_start(sandbox, began):
    return (max(event.ns for event in sandbox.workers()) - began) / 1e6


def start_by_command(sandbox):
    """Stops the tree, has the daemon replaced, and returns the ms that `supctl start` then takes."""
    sandbox.peer.supctl(sandbox, "stop", "root")
    sandbox.renew()
    wanted, began = len(sandbox.events["U"]) + sandbox.n, time.monotonic_ns()
    sandbox.peer.supctl(sandbox, "start", "root")
    sandbox.wait("U", wanted, poll=0.02)
    return ms_to_last_start(sandbox, began)


def start_stop(benchmark):
    cost = {}  # peer -> seconds per worker to start and stop, at the latest size

    def measure(peer):
        with Sandbox(peer, n) as sandbox:
            sandbox.boot()
            if peer.history == "fresh":
                starts = [ms_to_last_start(sandbox, sandbox.events["L"][0].ns)]
            else:  # a large tree has time for only one boot, which is not measured
                starts = [start_by_command(sandbox) for _ in range(3 if n > 1000 else 1)]
            for start in starts:
                benchmark.add(f"start/{n}", "ms", peer, start)
            sandbox.renew()
            time.sleep(peer.stop_age)
            sent = sandbox.signal(sandbox.supervisor, peer.stop_signal)
            stop = (sandbox.wait("E", poll=0.02, stall=10 + n / 100)[0].ns - sent) / 1e6
            benchmark.add(f"stop/{n}", "ms", peer, stop)
            cost[peer] = min(cost.get(peer, 1), (starts[0] + stop) / 1e3 / n)

    for n in benchmark.sizes or (100, 1000, 10000):
        case, rows = f"start+stop/{n}", [f"start/{n}", f"stop/{n}"]
        peers = benchmark.capable_peers(case, "setup", n)
        if n > 1000:
            peers = benchmark.without_slow(
                case, peers, lambda p: cost.get(p, 1) * n > 3 * benchmark.effort, n
            )
        cost.clear()
        benchmark.rounds(case, peers, measure, repeats=15 if n <= 1000 else 5, seconds=10, rows=rows)


def running_pids(root):
    return {node["pid"] for node in workers_below(root) if node["state"] == "running"}


def recovery(benchmark):
    def measure(peer):  # a new tree each time, as only the first daemon leaves children to be adopted
        with Sandbox(peer, n) as sandbox:
            workers = {event.value for event in sandbox.start().events["U"]}
            time.sleep(0.3)
            before = peer.ask(sandbox.dir, "ping")
            sent = sandbox.signal(before["daemon_pid"], signal.SIGKILL)
            recoveries = peer.ask(sandbox.dir, "ping")["recoveries"] - before["recoveries"]
            ms = (time.monotonic_ns() - sent) / 1e6
            if recoveries != 1 or running_pids(peer.ask(sandbox.dir, "status")) != workers:
                raise Failed("did not recover with the same workers")
            benchmark.add(f"recovery/{n}", "ms", peer, ms)

    for n in benchmark.sizes or (100, 1000):
        case = f"recovery/{n}"
        peers = benchmark.capable_peers(case, "ask", n)
        benchmark.rounds(case, peers, measure, repeats=5, seconds=3, rows=[case])
