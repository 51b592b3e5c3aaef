"""The samples of a run. Peers take turns, in an order that changes each round, so noise hits all alike."""
import collections
import contextlib
import random
import subprocess
import time

from sandbox import Failed, Sandbox
from targets import deciding_peers

MINOR_SHARE = 0.25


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

    def without_slow(self, case, peers, is_slow, n):
        """Leaves out the peers that would take too long, unless --n has asked for this size."""
        slow = [peer for peer in peers if not self.sizes and not peer.runs_every_size and is_slow(peer)]
        self.omitted[case].update(
            {p.name: f"too slow for the time limit; force it with --n {n}" for p in slow}
        )
        return [peer for peer in peers if peer not in slow]

    def each(self, case, peers, measure):
        """One round: measure(peer) for every peer that has not failed this case."""
        for peer in random.sample(peers, len(peers)):
            if peer.name not in self.failed[case]:
                try:
                    measure(peer)
                except (Failed, OSError, ValueError, LookupError, subprocess.SubprocessError) as error:
                    self.failed[case][peer.name] = str(error)

    def deciding(self, rows):
        """The names of the peers on which a target for one of these rows depends, by the samples so far."""
        samples = {row: of_peers for (row, _), of_peers in self.samples.items()}
        return {name for row in rows for name in deciding_peers(row, samples.get(row, {}))}

    def rounds(self, case, peers, measure, repeats, seconds, rows=(), on_leaving=lambda peer: None):
        """Up to `repeats` rounds; a peer leaves when another measurement would take it past `seconds`.

        If `rows` are given, a peer that decides none of their targets gets only a share of both limits.
        """
        spent = collections.Counter()

        def timed_measure(peer):
            began = time.monotonic()
            measure(peer)
            spent[peer] += time.monotonic() - began

        def stays(peer):
            share = self.effort * (MINOR_SHARE if rows and peer.name not in deciding else 1)
            return done < round(repeats * share) and spent[peer] * (1 + 1 / done) <= seconds * share

        done = 0
        while peers:
            self.each(case, peers, timed_measure)
            done, deciding = done + 1, self.deciding(rows)
            for peer in [peer for peer in peers if not stays(peer)]:
                peers = [other for other in peers if other is not peer]
                on_leaving(peer)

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
