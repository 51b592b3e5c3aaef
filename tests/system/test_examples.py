"""The demo and the applications example, in etc/."""

import re
from pathlib import Path

from harness import run

ETC = Path(__file__).parents[2] / "etc"
APPLICATIONS = ETC / "examples/applications/supd.toml"


def order_of(word, text):
    """The workers that said this word."""
    return re.findall(rf"(?m)^\S+(?: \S+)? ([a-z]+)\W+{word}$", text)


def test_the_demo_recovers_when_its_own_instructions_are_typed(supd):
    tree = supd(program=ETC / "demo", file=None)
    before = tree.pids()
    typed = "\n".join(re.findall(r"(?m)^    (.*)", tree.stdout()))
    shell = {"PATH": "/usr/bin:/bin", "SUPD_SOCKET": str(tree.socket)}
    assert "rest_for_one" in run("sh", "-ec", typed, env=shell).stdout
    tree.wait_replaced("proxy", before["proxy"])
    assert [name for name, pid in tree.pids().items() if pid == before[name]] == ["clock"]
    assert tree.terminate() == 0


def test_applications_start_in_order_and_stop_in_reverse_whenever_their_workers_started(supd):
    tree = supd(file=APPLICATIONS)
    assert tree.children() == ["storage", "reports", "web"]
    tree.wait_replaced("mailer", tree.kill("mailer"))
    tree.wait_replaced("cache", tree.kill("cache"))
    assert tree.terminate() == 0
    assert order_of("ready", tree.stdout()) == ["db", "cache", "mailer", "app", "proxy", "mailer", "cache"]
    assert order_of("goodbye", tree.stdout()) == ["proxy", "app", "mailer", "cache", "db"]


def test_an_optional_application_gives_up_without_ending_the_rest(supd):
    tree = supd(file=APPLICATIONS)
    tree.wait_replaced("mailer", tree.kill("mailer"))
    others = {name: pid for name, pid in tree.pids().items() if name != "mailer"}
    tree.kill("mailer")
    tree.wait_state("reports", "failed")
    assert tree.pids() == others
    tree.ctl("health")
    tree.ctl("start", "reports")
    assert tree.state("mailer") == "running"
