"""Files as people save them give the same result as clean ones, or a message that names the cause."""

import pytest
from harness import run

TREE = """\
# A tree
[worker.app]
command = "printenv GREETING PLACE LINES"
ready = "exit"
output = "inherit"
env_file = "the café.env"
"""
ENV = """\
# Settings
export GREETING=héllo there
PLACE="/srv/my app"
LINES="one
two"
"""

HARMLESS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "no last newline": str.rstrip,
    "stray spaces": lambda text: " \t\n  " + text.replace("=", " \t= ").replace('"\n', '"  \n') + "\n \n",
    "letter case": lambda text: text.replace("exit", "Exit").replace("inherit", " INHERIT "),
}


def outcome(folder, tree, env, status):
    home = folder / "Mes données 資料"
    home.mkdir()
    for name, text in {"My Tree.TOML": tree, "the café.env": env}.items():
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return run("supd", "--socket", "control", home / "My Tree.TOML", "--", "true", status=status)


@pytest.mark.parametrize("form", HARMLESS)
def test_a_harmless_difference_changes_nothing(folder, form):
    result = outcome(folder, HARMLESS[form](TREE), HARMLESS[form](ENV), status=0)
    assert result.stdout == "héllo there\n/srv/my app\none\ntwo\n"


HARMFUL = {
    "utf-16": (lambda text: text.encode("utf-16"), "UTF-16; save it as UTF-8"),
    "bare cr": (lambda text: text.replace("\n", "\r"), "LF or CRLF line endings"),
    "no-break space": (lambda text: text.replace("=", "\xa0="), "no-break space"),
}


@pytest.mark.parametrize("form", HARMFUL)
@pytest.mark.parametrize("file", ["tree", "env"])
def test_any_other_is_refused_by_its_cause(folder, file, form):
    change, cause = HARMFUL[form]
    if file == "tree":
        assert cause in outcome(folder, change(TREE), ENV, status=2).stderr
    else:
        assert cause in outcome(folder, TREE, change(ENV), status=1).stderr


@pytest.mark.parametrize(
    "tree, cause",
    [
        (TREE.encode("latin-1"), "save the file as UTF-8"),
        (TREE.replace('"exit"', "“exit”"), "curly quote"),
        (TREE.replace("printenv ", "printenv\xa0"), "no-break space"),
        (TREE.replace("command", "Command"), 'did you mean "command"'),
    ],
    ids=["latin-1", "curly quotes", "no-break space in a command", "capital in a key"],
)
def test_a_slip_in_a_tree_file_is_named(folder, tree, cause):
    result = outcome(folder, tree, ENV, status=None)
    assert result.returncode != 0 and cause in result.stderr
