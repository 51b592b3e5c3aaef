"""The released supctl drives today's supd."""

import json
import re
from dataclasses import dataclass

import pytest
from compatibility import assert_compatible
from harness import Terminal, actor, eventually, pool, run, supervisor, worker

TREE = (
    supervisor("root", "web", "jobs", "branch", "talker", "idle", backoff=False),
    supervisor("web", "db", "app", strategy="rest_for_one", backoff=False),
    pool("jobs", "job", 2),
    supervisor("branch", file="branch.toml"),
    actor("db"),
    actor("app"),
    actor("job"),
    worker("talker", "echo hello; exec sleep inf", ready={"log": "hello"}),
    actor("idle", autostart=False),
)

# They differ between any two runs, or are sentences whose wording the protocol leaves free.
VARYING = "pid uptime time cause socket file release text message reason".split()


@dataclass
class Call:
    line: str
    prints: str = ""  # a regular expression
    notes: str = ""  # what the actors then note, in order
    status: int = 0
    has_json: bool = True


ADD = Call("add root extra --ready fd:3 -- actor", notes="start extra")
LINK = Call("link talker app")
CALLS = {
    "status": [
        Call("status", r"(?s)root +running.*db +running.*job@2 +running.*leaf +running.*idle +stopped"),
        Call("status branch/leaf", "leaf +running"),
        Call("status absent", status=1),
    ],
    "why": [Call("stop app", notes="stop app"), Call("why app", "app.*stop")],
    "plan": [
        Call("plan crash db", r"(?s)app.*db.*app"),
        Call("plan stop web", "db"),
        Call("plan shutdown", "db"),
    ],
    "logs": [
        Call("logs talker", "hello"),
        # The branch's own log lines may come after the talker's first run.
        Call("stop branch", notes="stop leaf"),
        Call("restart talker"),
        Call("logs -n 1", "hello"),
    ],
    "health": [Call("health"), Call("health absent", status=1)],
    "wait": [Call("wait db"), Call("wait idle --state stopped"), Call("wait idle --timeout 50ms", status=4)],
    "start": [Call("start idle", notes="start idle")],
    "stop": [
        Call("stop web", notes="stop app, stop db"),
        Call("stop --force talker"),
        Call("status talker", "talker +stopped"),
        Call("stop branch/leaf", notes="stop leaf"),
    ],
    "restart": [
        Call("restart db", notes="stop db, start db"),
        Call("restart db --cascade", notes="stop app, stop db, start db, start app"),
        Call("restart jobs --rolling", notes="stop job@1, start job@1, stop job@2, start job@2"),
        Call("restart app --no-wait", notes="stop app, start app"),
    ],
    "signal": [Call("signal HUP db", notes="HUP db")],
    "spawn": [Call("spawn jobs --name x -- --name argument", "job@x", notes="start argument")],
    "scale": [Call("scale jobs 3", notes="start job@3"), Call("scale jobs 2", notes="stop job@3")],
    "add": [ADD, Call("status extra", "extra +running")],
    "remove": [ADD, Call("remove extra", notes="stop extra"), Call("status extra", status=1)],
    "link": [LINK, Call("status app"), Call("signal KILL talker", notes="stop app, start app")],
    "unlink": [
        LINK,
        Call("plan crash talker", "app"),
        Call("unlink talker app"),
        Call("plan crash talker", r"(?s)\A(?!.*app).*talker"),
    ],
    "ping": [Call("ping", r"\d")],
    "upgrade": [Call("upgrade", "now runs release"), Call("restart db", notes="stop db, start db")],
    "graph": [Call("graph", '"web" -> "db"', has_json=False)],
    "metrics": [Call("metrics", r'(?s)supd_up 1.*name="db".*state="running"} 1', has_json=False)],
}
# A command that waits, or needs files or a terminal, has a test of its own below.
OTHER_COMMANDS = {"events", "monitor", "reload", "shutdown", "top", "import", "complete"}


@pytest.fixture
def start(supd, folder, release):
    def start_tree(program="supd"):
        (folder / "branch.toml").write_text(actor("leaf", "--name leaf"))
        tree = supd(*TREE, program=program)
        tree.supctl = release / "supctl"
        return tree

    return start_tree


def make_call(tree, call, *options):
    __tracebackhide__ = True
    output = tree.ctl(*options, *call.line.split(), status=call.status).stdout
    tree.expect(*filter(None, call.notes.split(", ")))
    return output


def test_every_command_of_the_release_is_tested(release):
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", run(release / "supctl", "--help").stdout)
    assert set(listed) == {*CALLS, *OTHER_COMMANDS}


@pytest.mark.parametrize("command", CALLS)
def test_a_command_has_its_effect_and_prints_its_result(start, command):
    tree = start()
    for call in CALLS[command]:
        assert re.search(call.prints, make_call(tree, call)), call


@pytest.mark.parametrize("command", [name for name, calls in CALLS.items() if calls[0].has_json])
def test_the_json_of_a_command_has_all_that_the_released_supd_gives(start, release, command):
    def results(program):
        tree = start(program)
        outputs = [make_call(tree, call, "--json") for call in CALLS[command]]
        assert tree.terminate() == 0
        return [[json.loads(line) for line in output.splitlines()] for output in outputs]

    assert_compatible(results("supd"), results(release / "supd"), VARYING)


def test_events_and_logs_follow_a_restart(start):
    tree = start()
    events, logs = tree.ctl_later("events", "-n", 1, "--json"), tree.ctl_later("logs", "talker", "-f")
    assert events.stdout.readline() and "hello" in logs.stdout.readline()
    old = tree.kill("talker")
    new = tree.wait_replaced("talker", old)["pid"]
    assert tree.terminate() == 0
    seen = [json.loads(line) for line in events.stdout]
    seen = [(event["event"], event.get("pid")) for event in seen if event["name"] == "talker"]
    assert seen.index(("ended", old)) < seen.index(("ready", new))
    assert "hello" in logs.stdout.read()


def test_monitor_prints_the_down_message(start):
    tree = start()
    monitor = tree.ctl_later("monitor", "db", "--json")

    # Nothing shows when the monitor's request has arrived, so db is restarted until it answers.
    def answered():
        tree.ctl("restart", "db")
        return monitor.poll() is not None

    eventually(answered)
    message = json.loads(monitor.stdout.read())
    assert (monitor.returncode, message["event"], message["name"]) == (0, "DOWN", "db")


def test_reload_applies_a_change_and_reports_a_broken_file(start):
    tree = start()
    tree.write(*TREE[:-1], actor("idle"))
    assert "idle" in tree.ctl("reload", "--dry-run").stdout
    tree.write(*(actor("app", env={"CHANGED": "1"}) if part == actor("app") else part for part in TREE))
    assert "app" in tree.ctl("reload").stdout
    tree.expect("stop app", "start app")
    tree.write("[broken")
    assert "supd.toml:1" in tree.ctl("reload", status=1).stderr


@pytest.mark.parametrize("options, status", [((), 0), (["--force"], 1)], ids=["in order", "forced"])
def test_shutdown_ends_supd(start, options, status):
    tree = start()
    tree.ctl("shutdown", *options)
    assert tree.wait_exit() == status
    assert ("stop db" in tree.notes()) == (not options)
    tree.ctl("ping", status=3)


def test_top_shows_the_tree_and_restarts_a_child(start):
    tree = start()
    terminal = Terminal(
        *tree.ctl_line("top"), env={**tree.env, "TERM": "vt100", "LINES": "40", "COLUMNS": "120"}
    )
    terminal.wait_for("talker")
    terminal.type("jjr")
    tree.expect("stop db", "start db")
    terminal.type("q")
    assert terminal.wait_exit() == 0
    terminal.hang_up()


def test_complete_offers_the_names_in_the_tree(start):
    tree = start()
    env = {**tree.env, "SUPD_SOCKET": str(tree.socket)}
    assert run(tree.supctl, "complete", "--", "restart", "ta", env=env).stdout.split()[0] == "talker"


def test_a_tree_file_from_import_runs(supd, folder, release):
    (folder / "Procfile").write_text("web: actor\n")
    tree = supd(run(release / "supctl", "import", "Procfile").stdout, wait=False)
    tree.expect("start web")
