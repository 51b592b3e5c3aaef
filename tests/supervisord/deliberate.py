"""Changes what supervisord did into what is expected of supd. The rules follow docs/supervisord.md."""

import configparser
import re
from itertools import groupby

from compare import Matching, comparable, without_random_part
from session import is_reload

CHANGED = "(added|updated|removed) process group"
NEVER_SPAWNED = re.compile(r"(?m)^supervisor: (couldn't chdir to .*|child process was not spawned)\n")
EMPTY_TAIL = {"stdout": "\n", "stderr": "", "exit": 0}


def as_supervisord_would(seen):
    """Removes from what supd did its own variables, and its TERM for what a program leaves behind."""
    if "starts" not in seen:
        return seen
    own = ("SUPD_NAME", "SUPD_SOCKET", "SUPD_FAMILY")
    starts = {
        label: start | {"environment": {k: v for k, v in start["environment"].items() if k not in own}}
        for label, start in seen["starts"].items()
    }
    histories = dict(seen["signals and ends"])
    for label, history in seen["signals and ends"].items():
        if history == ["TERM", "exits"] and histories.get(label.removeprefix("the child of ")) == [
            "is killed"
        ]:
            histories[label] = ["exits"]
    return seen | {"starts": starts, "signals and ends": histories}


def groups_of(names):
    return [group for group, _ in groupby(name.partition(":")[0] for name in names)]


def in_any_order_of_groups(text):
    def by_group(output):
        return sorted(output.splitlines(), key=lambda line: line.partition(":")[0])

    return Matching(
        f"{text!r}, in any order of the groups", lambda actual: by_group(actual) == by_group(text)
    )


def ending_with(events):
    return Matching(
        f"events that end with {events}",
        lambda actual: actual is not None
        and all(actual.get(process, [])[-len(last) :] == last for process, last in events.items()),
    )


def groups_by_priority(texts):
    ini = configparser.RawConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    for text in texts.values():
        ini.read_string(text)
    priorities, members = {}, set()
    for kind, default in (("group", 999), ("program", 999), ("eventlistener", -1)):
        for title in ini.sections():
            if title.startswith(f"{kind}:") and title not in members:
                priorities[title.partition(":")[2]] = ini.getint(title, "priority", fallback=default)
                members |= {f"program:{name.strip()}" for name in ini[title].get("programs", "").split(",")}
    return sorted(priorities, key=lambda name: (priorities[name], name))


class Expectations:
    """Takes the records of one transcript, in order."""

    def __init__(self, scenario):
        self.texts = scenario["files"]
        self.has_password = any("dummy" in text for text in self.texts.values())
        self.order_in_file = None  # of the groups, if `update` or `add` has changed any since the boot
        self.last_files = {}
        self.automatic_files = {}  # by the name less its random part: every such file so far, oldest first
        self.emptied = {}  # for some of those files, the text that supd has dropped
        self.behind = set()  # the starts that, if they are listeners, may have old events yet to come
        self.started = set()
        self.never_spawned = set()

    def of(self, step, seen):
        expected = comparable(step, seen)
        self.note_processes(seen)
        self.note_automatic_files(step, seen)
        expected["files"] = self.files(expected["files"], seen["files"])
        if seen["command"]:
            expected["command"] = self.command(step["words"], expected["command"])
        if starts := seen.get("order of starts"):
            expected["order of starts"] = Matching(
                f"the groups in the order of {starts}", lambda actual: groups_of(actual) == groups_of(starts)
            )
        if seen.get("order of stops") and self.order_in_file:
            expected["order of stops"] = self.stops_after_update(seen["order of stops"])
        self.allow_for_backlogs(seen, expected["events"])
        self.note_order(step, seen)
        return expected

    def allow_for_backlogs(self, seen, events):
        """Only a later event shows that a new listener has had those from before its start."""
        for listener in self.behind & events.keys():
            if events[listener]:
                self.behind.remove(listener)
            events[listener] = ending_with(events[listener])
        self.behind |= seen["starts"].keys() - events.keys()

    def note_processes(self, seen):
        self.started |= {label.partition("#")[0].partition(":")[2] for label in seen["starts"]}
        failed = re.findall(r"([^:\s]+) +FATAL ", seen.get("status", {}).get("stdout", ""))
        self.never_spawned = (self.never_spawned | set(failed)) - self.started

    def note_automatic_files(self, step, seen):
        added = []
        if step.get("words", [""])[0] == "add" and re.search(CHANGED, seen["command"]["stdout"]):
            names = [line.split()[0] for line in seen["status"]["stdout"].splitlines()]
            added = [name.rpartition(":")[2] for name in names if name.partition(":")[0] == step["words"][1]]
        for path in seen["files"]:
            if (name := without_random_part(path)) == path:
                continue
            known = self.automatic_files.setdefault(name, [])
            if path not in known:
                known.append(path)
            elif any(f"/{process}-std" in path for process in added):
                self.emptied[path] = self.last_files[path]["text"]
        self.last_files = seen["files"]

    def note_order(self, step, seen):
        self.texts = step.get("files", self.texts)
        if is_reload(step):
            self.order_in_file = None
        elif step.get("words", [""])[0] in ("add", "update") and re.search(
            CHANGED, seen["command"]["stdout"]
        ):
            self.order_in_file = groups_by_priority(self.texts)

    def stops_after_update(self, stops):
        in_file = [group for group in reversed(self.order_in_file) if group in stops]
        return Matching(
            f"{stops}, in the order of {in_file}",
            lambda actual: sorted(actual) == sorted(stops) and [g for g in actual if g in in_file] == in_file,
        )

    def files(self, files, by_real_name):
        expected = {}
        for name, alike in files.items():
            expected[name] = [file | {"text": NEVER_SPAWNED.sub("", file["text"])} for file in alike]
            if name.endswith(".sock") and self.has_password:
                expected[name] = Matching(
                    "mode 0700", lambda found: found and found[0]["mode"] == "srwx------"
                )
            elif re.search(r"\.log\.\d+$", name) and NEVER_SPAWNED.search(alike[0]["text"]):
                del expected[name]
        for name, paths in self.automatic_files.items():
            if len(paths) > 1 or paths[0] in self.emptied or paths[0] not in by_real_name:
                expected[name] = self.renewed(paths[-1], by_real_name.get(paths[-1]))
        if self.never_spawned:
            expected[...] = Matching("nothing, or an empty file", lambda found: not found[0].get("text"))
        return expected

    def renewed(self, path, newest):
        """supd empties an AUTO file where supervisord begins a new one, and it deletes none."""
        if newest is None:
            return Matching("anything", lambda _: True)
        text = NEVER_SPAWNED.sub("", newest["text"].removeprefix(self.emptied.get(path, "")))
        return Matching(
            f"among others, {newest | {'text': text}}", lambda found: newest | {"text": text} in (found or ())
        )

    def command(self, words, result):
        text = result["stdout"]
        if text.startswith("ERROR: CANT_REREAD: "):
            cause = r"ERROR: CANT_REREAD: .*supervisord.conf:\d+: .*\[program:mistake\]"
            return result | {"stdout": Matching(cause, lambda actual: re.match(cause, actual))}
        if self.order_in_file and (words[0] == "update" or (words[0] == "signal" and "all" in words)):
            return result | {"stdout": in_any_order_of_groups(text)}
        if words[0] == "tail" and (names := [word for word in words[1:] if word[0] != "-"]):
            return self.tail(names[0].rpartition(":")[2], (*names, "stdout")[1], result)
        return result

    def tail(self, process, stream, result):
        if "ExpatError" in result["stdout"]:
            return EMPTY_TAIL | {"stdout": Matching("text with an escape", lambda actual: "\x1b" in actual)}
        if process in self.never_spawned:
            return Matching(f"{result}, or an empty log", lambda actual: actual in (result, EMPTY_TAIL))
        for paths in self.automatic_files.values():
            if f"/{process}-{stream}---" in paths[-1] and paths[-1] in self.emptied and result["exit"] == 0:
                kept = len(self.last_files[paths[-1]]["text"]) - len(self.emptied[paths[-1]])
                return result | {"stdout": result["stdout"][-kept - 1 :]}
        return result
