"""Changes what supervisord did into what is expected of supd. Each rule is a row of docs/supervisord.md."""

import configparser
import re
from itertools import groupby

from compare import Matching, comparable, without_random_part
from session import is_reload

CHANGED = "(added|updated|removed) process group"
NEVER_SPAWNED = re.compile(r"(?m)^supervisor: (couldn't chdir to .*|child process was not spawned)\n")
EMPTY_TAIL = {"stdout": "\n", "stderr": "", "exit": 0}


def as_supervisord_would(seen):
    """Removes from what supd did the variables that it adds."""
    own = ("SUPD_NAME", "SUPD_SOCKET", "SUPD_FAMILY")
    starts = {
        label: start | {"environment": {k: v for k, v in start["environment"].items() if k not in own}}
        for label, start in seen.get("starts", {}).items()
    }
    return seen | {"starts": starts} if starts else seen


def empty_or_missing(files):
    """supd makes the AUTO file of a program that was added only when that starts."""
    return Matching(f"{files}, or nothing", lambda found: found in (files, None))


def groups_of(names):
    return [group for group, _ in groupby(name.partition(":")[0] for name in names)]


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
        self.has_password = any("dummy" in text for text in scenario["files"].values())
        self.automatic_files = {}  # by the name less its random part: every such file so far, oldest first
        self.renewed = set()  # of those names, the ones whose first file is no longer in use
        self.texts = scenario["files"]
        self.order_in_file = None  # of the groups, if an update or an add has changed any since the boot
        self.started = set()
        self.never_spawned = set()

    def of(self, step, seen):
        self.take_note(step, seen)
        expected = comparable(step, seen)
        expected["files"] = self.files(expected["files"], seen["files"])
        if seen["command"]:
            expected["command"] = self.command(step["words"], expected["command"])
        if order := seen.get("order of starts"):
            expected["order of starts"] = Matching(
                f"the groups in the order of {order}", lambda actual: groups_of(actual) == groups_of(order)
            )
        if (stops := seen.get("order of stops")) and (order := self.order_in_file):
            in_file = [group for group in reversed(order) if group in stops]
            expected["order of stops"] = Matching(
                f"{stops}, in the order of {in_file}",
                lambda actual: sorted(actual) == sorted(stops)
                and [g for g in actual if g in order] == in_file,
            )
        if is_reload(step):
            self.order_in_file = None
        return expected

    def take_note(self, step, seen):
        self.texts = step.get("files", self.texts)
        if step.get("words", [""])[0] in ("add", "update") and re.search(CHANGED, seen["command"]["stdout"]):
            self.order_in_file = groups_by_priority(self.texts)
        for path in seen["files"]:
            if (name := without_random_part(path)) != path:
                known = self.automatic_files.setdefault(name, [])
                known += [] if path in known else [path]
        for name, paths in self.automatic_files.items():
            if len(paths) > 1 or paths[0] not in seen["files"]:
                self.renewed.add(name)
        self.started |= {label.partition("#")[0].partition(":")[2] for label in seen["starts"]}
        failed = re.findall(r"(?m)([^:\s]+) +FATAL ", seen.get("status", {}).get("stdout", ""))
        self.never_spawned |= set(failed) - self.started

    def files(self, files, by_real_name):
        expected = {}
        for name, alike in files.items():
            alike = [file | {"text": NEVER_SPAWNED.sub("", file["text"])} for file in alike]
            if name.endswith(".sock") and self.has_password:
                alike = Matching(
                    "a socket for one user", lambda found: found and found[0]["mode"] == "srwx------"
                )
            expected[name] = alike
        for name in self.automatic_files:
            if name in files and not files[name][0]["text"]:
                expected[name] = empty_or_missing(files[name])
        for name in self.renewed:
            expected[name] = self.continued(by_real_name.get(self.automatic_files[name][-1]))
        if self.never_spawned:
            expected[...] = Matching("nothing, or an empty file", lambda found: not found[0].get("text"))
        return expected

    @staticmethod
    def continued(newest):
        """supd goes on writing to an AUTO file where supervisord begins a new one or deletes it."""
        if newest is None:
            return Matching("anything", lambda _: True)
        text = NEVER_SPAWNED.sub("", newest["text"])
        return Matching(
            f"a file that ends as {newest}",
            lambda found: (found is None and not text)
            or any(
                file and file["text"].endswith(text) and file | {"text": ""} == newest | {"text": ""}
                for file in found or ()
            ),
        )

    def command(self, words, result):
        text = result["stdout"]
        if text.startswith("ERROR: CANT_REREAD: "):
            cause = r"ERROR: CANT_REREAD: .*supervisord.conf:\d+: .*\[program:mistake\]"
            return result | {"stdout": Matching(cause, lambda actual: re.match(cause, actual))}
        if words[0] != "tail" or not (names := [word for word in words[1:] if word[0] != "-"]):
            return result
        process, stream = names[0].rpartition(":")[2], (*names, "stdout")[1]
        if "ExpatError" in text:
            return EMPTY_TAIL | {"stdout": Matching("text with an escape", lambda actual: "\x1b" in actual)}
        if process in self.never_spawned:
            return Matching(f"{result}, or an empty log", lambda actual: actual in (result, EMPTY_TAIL))
        if result["exit"] == 0 and any(f"/{process}-{stream}---" in name for name in self.renewed):
            return result | {
                "stdout": Matching(f"text that ends in {text!r}", lambda actual: actual.endswith(text))
            }
        return result
