"""Reading a tree file, `supd --check`, and every tree file that the project shows."""

import re
from pathlib import Path

import pytest
from harness import actor, environment, run, supervisor, worker

PROJECT = Path(__file__).parents[2]
A = worker("a", "true")


def check(folder, *parts, options=(), status=0):
    (folder / "supd.toml").write_text("\n".join(parts))
    result = run("supd", "--check", *options, status=status)
    return result.stdout + result.stderr


def test_included_files_follow_by_name_each_with_its_own_defaults_and_folder(supd, folder):
    (folder / "conf.d").mkdir()
    (folder / "conf.d/.env").write_text("FROM=conf.d")
    (folder / "conf.d/20.toml").write_text(actor("last"))
    (folder / "conf.d/10.toml").write_text(
        '[defaults]\nenv = { INNER = "1" }\n' + actor("middle", env_file=".env")
    )
    tree = supd('include = ["conf.d/*.toml"]', '[defaults]\nenv = { OUTER = "1" }', actor("first"))
    assert tree.children() == ["first", "middle", "last"]
    middle, last = environment(tree.pid("middle")), environment(tree.pid("last"))
    assert (middle["OUTER"], middle["INNER"], middle["FROM"]) == ("1", "1", "conf.d") and "INNER" not in last


def test_the_environment_may_supply_a_number(supd):
    jobs = supervisor("p", "a", strategy="simple_one_for_one", instances="${env:JOBS}")
    assert supd(jobs, actor("a"), env={"JOBS": "2"}).children("p") == ["a@1", "a@2"]


def test_a_bom_crlf_and_other_letter_case_are_fine(supd, folder):
    text = supervisor("root", strategy="Rest-For-One") + actor("a", stop_signal="SigTerm")
    (folder / "supd.toml").write_text("\ufeff" + text, newline="\r\n")
    assert supd().node()["strategy"] == "rest_for_one"


def test_an_inline_table_may_span_lines_and_end_with_a_comma(supd):
    tree = supd(actor("a") + 'env = {\n  A = "1",  # a comment\n  B = "2",\n}')
    assert [environment(tree.pid("a"))[name] for name in "AB"] == ["1", "2"]


def test_every_error_is_reported_at_once_with_its_place_and_nothing_starts(supd):
    tree = supd(
        '[worker.a]\ncommand = "actor"\nrestrat = "transient"',
        '[worker.b]\ncommand = "actor"\nnice = true',
        wait=False,
    )
    assert tree.wait_exit() == 2 and tree.notes() == []
    for report in (tree.stderr(), run("supd", "--check", status=2).stderr):
        assert re.search(r'(?s)supd\.toml:3\b.*restrat = "transient".*supd\.toml:6\b.*nice = true', report)
        assert "restart" in report


@pytest.mark.parametrize(
    "parts, facts",
    [
        (["[worker.a"], ["supd.toml:1"]),
        (["[worker.a]"], ["command"]),
        ([worker("a", "true", pre_start="true")], ["pre_start", "before_start"]),
        ([worker("a", "true", ExecStopPost="true")], ["ExecStopPost", "after_exit"]),
        ([worker("a", "true", pidfile="a.pid")], ["pidfile", "pid_file"]),
        ([worker("a", "true", stopasgroup=True)], ["stopasgroup", 'stop_scope = "family"']),
        ([worker("a", "true", WorkingDirectory="/")], ['did you mean "directory"']),
        ([worker("a", "true", numprocs=2)], ["numprocs", "simple_one_for_one"]),
        ([worker("a", "true", shutdown=5000)], ["5000ms", "5000s"]),
        ([worker("a", "${env:NOT_SET}")], ["NOT_SET"]),
        ([worker('"a@b"', "true")], ["a@b"]),
        ([supervisor("root", "wbe"), worker("web", "true")], ["wbe", "web"]),
        ([supervisor("root", "a"), A, worker("stray", "true")], ["stray"]),
        ([supervisor("root", "twice", "twice"), worker("twice", "true")], ["twice"]),
        ([supervisor("hen", "egg"), supervisor("egg", "hen"), A], ["hen", "egg"]),
        ([worker("a", "true", significant=True)], ["significant"]),
        ([worker("a", "true", links=["ghost"])], ["ghost"]),
        ([supervisor("root", strategy="one_for_all", parallel=True), A], ["parallel", "one_for_one"]),
        ([worker("a", "true", listen=["unix:a.sock"], ready={"fd": 3})], ["listen", "ready"]),
    ],
    ids=lambda value: value[0] if "[" not in value[0] else "",
)
def test_a_bad_file_is_refused_and_the_cause_is_named(folder, parts, facts):
    report = check(folder, *parts, status=2)
    assert all(fact in report for fact in facts), report


@pytest.mark.parametrize(
    "parts, fact",
    [
        ([worker("a", "true", shutdown="infinity")], "infinity"),
        ([worker(name, "true", shutdown="4s") for name in "abc"], "12s"),
        ([worker("a", "no-such-program")], "no-such-program"),
        ([worker("a", "true", user="no-such-user")], "no-such-user"),
        ([supervisor("inner", "a", restart="transient"), A], "transient"),
        ([supervisor("root", backoff={"min": "20s", "max": "1m"}), A], "backoff"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_trap_gets_a_warning_which_fails_only_a_strict_check(folder, parts, fact):
    assert re.search(f"(?s)warning.*{fact}", check(folder, *parts))
    check(folder, *parts, options=["--strict"], status=2)


def test_a_sound_file_passes_a_strict_check_which_starts_nothing(folder):
    assert "warning:" not in check(folder, actor("a"), options=["--strict"])
    assert (folder / "journal").read_text() == ""


def documented_trees():
    for page in [
        *PROJECT.glob("README.md"),
        *sorted(PROJECT.glob("docs/**/*.md")),
        *sorted(PROJECT.glob("etc/**/*.md")),
    ]:
        text = page.read_text()
        for block in re.finditer(r"(?ms)^ *```toml\n(.*?)^ *```", text):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(block[1], id=f"{page.relative_to(PROJECT)}:{line}")


def shipped_trees():
    """A file in a conf.d is checked with the one that includes it."""
    files = sorted(path for path in PROJECT.glob("etc/**/*.toml") if path.parent.name != "conf.d")
    return [pytest.param(path, id=str(path.relative_to(PROJECT))) for path in files]


def give_required_variables(monkeypatch, text):
    for name in re.findall(r"\$\{env:(\w+)\}", text):
        monkeypatch.setenv(name, "1")


@pytest.mark.parametrize("text", documented_trees())
def test_a_tree_in_the_manual_passes_the_check(folder, monkeypatch, text):
    give_required_variables(monkeypatch, text)
    for name in re.findall(r'(?m)^file *= *"([\w-]+\.toml)"', text):
        (folder / name).write_text(A)
    check(folder, text)


@pytest.mark.parametrize("path", shipped_trees())
def test_a_tree_file_in_etc_passes_the_check(folder, monkeypatch, path):
    give_required_variables(monkeypatch, path.read_text())
    run("supd", "--check", path)
