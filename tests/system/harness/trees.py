"""Pieces of tree files. Plain TOML text serves as well."""

import json
from textwrap import dedent

from .processes import PYTHON


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


def table(header, **keys):
    return f"[{header}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())


def daemon(**keys):
    return table("daemon", **keys)


def worker(name, command, **keys):
    return table(f"worker.{name}", command=command, **keys)


def actor(name, options="", **keys):
    """A worker that notes what happens to it, for `Supd.expect`. programs/actor.c lists the options."""
    return worker(name, f"actor {options}".strip(), **{"ready": {"fd": 3}, **keys})


def python(name, source, **keys):
    return worker(name, [PYTHON, "-uSc", dedent(source)], **keys)


def supervisor(name, *children, **keys):
    return table(f"supervisor.{name}", **({"children": children} if children else {}), **keys)


def pool(name, template, instances=0, **keys):
    return supervisor(name, template, strategy="simple_one_for_one", instances=instances, **keys)
