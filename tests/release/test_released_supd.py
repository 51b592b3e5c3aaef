"""Today's supctl asks the released supd for what that cannot do."""

import pytest
from harness import actor, pool

NEWER_COMMANDS = ["reload app@1", "reload --rolling", "restart web --rolling --surge"]
NEWER_FIELDS = ["spawn web --wait", "spawn web --env A=1", "events web", "logs --since 1m"]


@pytest.mark.parametrize("line", NEWER_COMMANDS + NEWER_FIELDS)
def test_a_newer_command_is_refused_and_not_taken_for_an_older_one(supd, release, line):
    tree = supd(pool("web", "app", 1), actor("app"), program=release / "supd")
    before = tree.pids()
    tree.write(pool("web", "app", 1), actor("app", "--deaf"))
    assert "supctl upgrade" in tree.ctl(*line.split(), status=2).stderr
    assert (tree.pids(), tree.take_notes()) == (before, [])


def test_status_does_without_the_brief_form(supd, release):
    tree = supd(actor("app"), program=release / "supd")
    assert f"app running {tree.pid('app')} " in " ".join(tree.ctl("status").stdout.split())
