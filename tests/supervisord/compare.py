"""Brings what was seen into the form that is compared, and finds the differences."""

import re
from itertools import groupby


class Matching:
    """Stands in what is expected for any value that passes the test."""

    def __init__(self, description, test):
        self.description, self.test = description, test

    def __repr__(self):
        return self.description


def in_fixed_order(step, text):
    """supervisord lists the processes of one start or stop as they finish, which is a race."""
    verb, *names = step["words"]
    if verb == "update":  # It goes through its bad names in the order of a hash.
        errors = re.match(r"(ERROR: no such group: .*\n)*", text)[0]
        return "".join(sorted(errors.splitlines(True))) + text.removeprefix(errors)
    if verb not in ("start", "stop", "restart"):
        return text

    def batch(line):
        return "all" if "all" in names else line.partition(":")[0], line.endswith(": stopped")

    return "".join(line + "\n" for _, lines in groupby(text.splitlines(), batch) for line in sorted(lines))


def by_process(events):
    """Events of different processes come in any order, and their serial numbers follow from that."""
    found = {}
    for event in events:
        process = re.search(r"processname:\S+ groupname:\S+|$", event)[0]
        found.setdefault(process, []).append(without_counters(event))
    return found


def without_counters(event):
    # The actor has read as many bytes as `len` says, so a wrong length shows in the payload.
    return re.sub(r"\b(serial|poolserial|len):\d+", r"\1:N", event)


def without_random_part(path):
    return re.sub(r"(---\w+-)\w{8}\.log", r"\1RANDOM.log", path)


def comparable_files(files):
    result = {}
    for path, file in files.items():
        if "shared" in path and file:
            file = file | {"text": "".join(sorted(file["text"].splitlines(True)))}
        result.setdefault(without_random_part(path), []).append(file)
    return {path: sorted(alike, key=repr) for path, alike in result.items()}


def comparable(step, seen):
    seen = dict(seen)
    if seen.get("command"):
        seen["command"] = seen["command"] | {"stdout": in_fixed_order(step, seen["command"]["stdout"])}
    if "events" in seen:
        seen["events"] = {listener: by_process(events) for listener, events in seen["events"].items()}
    if "tick" in seen:
        seen["tick"] = re.sub(r"when:\d{9}[05]$", "when:TIME", without_counters(seen["tick"]))
    if "files" in seen:
        seen["files"] = comparable_files(seen["files"])
    return seen


def differences(expected, actual, place=()):
    """Yields the place of each difference, and the two values. The key `...` stands for any further key."""
    if isinstance(expected, Matching):
        if not expected.test(actual):
            yield place, repr(expected), repr(actual)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            if key is not ...:
                yield from differences(expected.get(key, expected.get(...)), actual.get(key), (*place, key))
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual) == 1:
        yield from differences(expected[0], actual[0], place)
    elif expected != actual:
        yield place, repr(expected), repr(actual)
