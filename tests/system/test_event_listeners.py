"""[eventlistener] sections, and `supctl listener`, which they are translated to."""

import json
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import NOBODY, PYTHON, argv, descendants, environment, eventually, proc_status, run, stays
from harness.processes import children, send

LISTENER = f"{PYTHON} -S {Path(__file__).parent}/programs/listener.py"


def section(title, **keys):
    return f"[{title}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


def program(name, command="sleep inf", **keys):
    return section(f"program:{name}", command=command, **{"startsecs": 0, **keys})


def listener(*answers, name="ear", **keys):
    command = f"{LISTENER} {name}.notes {' '.join(answers)}"
    usual = {"command": command, "events": "PROCESS_STATE", "buffer_size": 100, "startsecs": 0}
    return section(f"eventlistener:{name}", **{**usual, **keys})


def notes(count=0, name="ear"):
    def read():
        path = Path(f"{name}.notes")
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    eventually(lambda: len(read()) >= count, lambda: f"{count} events; there are only {read()}")
    return read()


def states_of(process, count):
    """Waits for that many, and gives each as its state and the end of its payload, with N for a pid."""

    def read():
        return [
            f"{note['eventname'][14:]} " + re.sub(r"pid:[1-9]\d*", "pid:N", note["payload"].split(" ", 2)[2])
            for note in notes()
            if note["payload"].startswith(f"processname:{process} ")
        ]

    eventually(lambda: len(read()) >= count, lambda: f"{count} events of {process}; there are only {read()}")
    return read()


@pytest.fixture
def start(supd):
    return lambda *parts, **options: supd(
        "[supervisord]\nnodaemon=true\n", *parts, file="supervisord.conf", **options
    )


def test_each_change_of_state_has_its_payload(start):
    tree = start(
        listener(),
        program("once", "sh -c 'sleep 0.3; exit 3'", autorestart="false"),
        program("early", "false", startsecs=5, startretries=1),
        program("steady"),
    )
    up = ["STARTING from_state:STOPPED tries:0", "RUNNING from_state:STARTING pid:N"]
    assert states_of("once", 3) == [*up, "EXITED from_state:RUNNING expected:0 pid:N"]
    assert states_of("early", 5) == [
        up[0],
        "BACKOFF from_state:STARTING tries:1",
        "STARTING from_state:BACKOFF tries:1",
        "BACKOFF from_state:STARTING tries:2",
        "FATAL from_state:BACKOFF",
    ]
    pid = tree.pid("steady")
    tree.ctl("stop", "steady")
    assert states_of("steady", 4) == [
        *up,
        "STOPPING from_state:RUNNING pid:N",
        "STOPPED from_state:STOPPING pid:N",
    ]
    payload, serial = f"processname:steady groupname:steady from_state:STOPPING pid:{pid}", str(
        len(notes()) - 1
    )
    assert notes()[-1] == {
        "ver": "3.0",
        "server": "supervisor",
        "serial": serial,
        "pool": "ear",
        "poolserial": serial,
        "eventname": "PROCESS_STATE_STOPPED",
        "len": str(len(payload)),
        "payload": payload,
        "listener": tree.pid("ear"),
    }


def test_a_stop_ends_a_backoff(start):
    tree = start(listener(), program("early", "false", startsecs=5, startretries=99), wait=False)
    states_of("early", 4)  # the second wait is the longer
    tree.ctl("stop", "early")
    eventually(lambda: states_of("early", 0)[-1] == "STOPPED from_state:BACKOFF pid:0")


def test_what_came_before_it_was_running_waits_in_its_buffer(start):
    missing = [program(f"m{number}é", "/no/such", startretries=0) for number in range(4)]
    start(listener(events="process_state_fatal", startsecs=1, buffer_size=3), *missing)
    assert [note["poolserial"] for note in notes(3)] == ["1", "2", "3"]
    assert all(
        re.fullmatch(r"processname:(m\dé) groupname:\1 from_state:BACKOFF", n["payload"]) for n in notes()
    )


def test_an_event_comes_again_only_if_it_was_not_accepted(start):
    start(listener("FAIL", "die", "leave", events="PROCESS_GROUP"), program("a"), program("b"))
    assert [note["payload"] for note in notes(5)] == [
        f"groupname:{name}\n" for name in "ear ear ear a b".split()
    ]
    assert len({note["listener"] for note in notes()}) == 3


def test_it_hears_of_what_happened_while_it_was_stopped(start):
    tree = start(listener(), program("a"))
    states_of("a", 2)
    for command in ("stop ear", "restart a", "start ear"):
        tree.ctl(*command.split())
    states_of("ear", 6)
    assert [
        state.split()[0] for state in states_of("a", 6)
    ] == "STARTING RUNNING STOPPING STOPPED STARTING RUNNING".split()
    assert [int(note["poolserial"]) for note in notes()] == list(range(12))


def test_a_pool_gets_each_event_once_and_passes_over_a_busy_listener(start):
    pool = listener("hold", numprocs=2, process_name="ear%(process_num)d", events="PROCESS_STATE_EXITED")
    tree = start(pool, *(program(name, autorestart="false") for name in "abc"))
    for count, name in enumerate("abc", 1):
        tree.kill(name)
        notes(count)
    Path("go").touch()
    stays(
        lambda: [note["payload"].split()[0] for note in notes()] == [f"processname:{name}" for name in "abc"]
    )
    assert notes()[0]["listener"] != notes()[1]["listener"] == notes()[2]["listener"]


def test_it_goes_on_after_an_upgrade_and_a_recovery(start):
    tree = start(
        listener(events="PROCESS_STATE_EXITED"), *(program(name, autorestart="false") for name in "abc")
    )
    pid = tree.pid("ear")
    tree.ctl("upgrade")
    tree.kill("a")
    notes(1)
    victim = tree.pid("b")
    with tree.daemon_down():
        run("sh", "-c", f"kill -9 {victim}")
    tree.kill("c")
    assert [(note["payload"][12], note["listener"]) for note in notes(3)] == [(name, pid) for name in "abc"]


def test_a_program_that_update_replaces_starts_from_stopped_even_for_a_slow_adapter(start, folder):
    tree = start(listener(), program("a", "false", startsecs=1, startretries=0))
    assert states_of("a", 3)[-1] == "FATAL from_state:BACKOFF"
    (adapter,) = [pid for pid in descendants() if argv(pid)[1:2] == ["listener"]]
    send(adapter, signal.SIGSTOP)
    tree.write("[supervisord]\nnodaemon=true\n", listener(), program("a"))
    (folder / "supervisorctl").symlink_to(shutil.which("supctl"))
    run("./supervisorctl", "-s", f"unix://{tree.socket}", "update")
    send(adapter, signal.SIGCONT)
    assert states_of("a", 4)[3] == "STARTING from_state:STOPPED tries:0"


def test_groups_and_the_shutdown_have_events(start):
    first = ["[supervisord]\n", listener(events="PROCESS_GROUP,SUPERVISOR_STATE_CHANGE")]
    slow = program("slow", "sh -c 'trap \"\" TERM; touch trapped; exec sleep inf'", stopwaitsecs=1)
    tree = start(first[1], program("old"))
    notes(3)
    tree.write(*first, slow, listener(name="late", events="PROCESS_STATE_STOPPED,PROCESS_GROUP"))
    tree.ctl("reload")
    notes(6), notes(1, "late"), eventually(Path("trapped").exists)
    tree.terminate()
    heard = [(note["eventname"].split("_")[-1], note["payload"][10:-1]) for note in notes()]
    assert heard[:3] == [("ADDED", "ear"), ("ADDED", "old"), ("RUNNING", "")]
    assert sorted(heard[3:6]) == [("ADDED", "late"), ("ADDED", "slow"), ("REMOVED", "old")]
    assert heard[6:] == [("STOPPING", "")]
    assert notes(name="late")[0]["payload"] == "groupname:late\n"


@pytest.mark.parametrize("group", ["false", "true"])
def test_it_answers_what_came_before_its_stop_and_then_gets_its_signal(start, group):
    tree = start(listener(events="PROCESS_STATE_STOPPED", stopsignal="HUP", stopasgroup=group), program("a"))
    tree.ctl("restart", "a")
    notes(1)
    assert tree.terminate() == 0 and len(notes()) == 2
    assert "ear (pid" in tree.stderr() and not re.search("killing|stop_command of", tree.stderr())


def test_ticks_come_at_whole_periods(start):
    began = time.time()
    start(listener(events="TICK_5"))
    when = int(notes(1)[0]["payload"].removeprefix("when:"))
    assert when % 5 == 0 and began < when <= time.time()


def test_a_listener_in_sh_can_end_the_tree(start):
    quits = """sh -c 'printf "READY\\n"; while read line; do kill -TERM $PPID; done </dev/stdin'"""
    parts = [
        listener(command=quits.replace("; ", ";"), events="PROCESS_STATE_FATAL"),
        program("a", "/no/such", startretries=0),
    ]
    assert start(*parts, wait=False).wait_exit() == 0


@pytest.mark.root
@pytest.mark.parametrize("main, keys", [("", {"user": "nobody"}), ("user=nobody", {})])
def test_it_is_the_main_process_with_its_own_user(start, main, keys):
    script = "echo READY;read line </dev/stdin;echo $line >>$JOURNAL;exec sleep inf"
    tree = start(main, listener(command=f"sh -c '{script}'", **keys, stdout_logfile="ear.log"), wait=False)
    pid = eventually(lambda: tree.find("sleep", "inf"))[0]
    assert tree.pid("ear") == pid and proc_status(pid)["Uid"] == [str(NOBODY)] * 4 and not children(pid)
    assert int(proc_status(pid)["SigBlk"][0], 16) == 0 and "SUPD_STATE_DIR" not in environment(pid)
    assert "eventname:PROCESS_STATE_STARTING" in tree.notes()[0]
    tree.ctl("stop", "ear")
    eventually(lambda: Path("ear.log").read_text() == "READY\n")
    assert not [each for each in descendants() if "listener" in argv(each)] and "killing" not in tree.stderr()


@pytest.mark.parametrize(
    "script, said",
    [
        ("echo hello world", r'"hello world\\n" where READY'),
        ("echo READY;read x;echo READY", "where RESULT and a length"),
    ],
)
def test_a_listener_that_breaks_the_protocol_is_told_of(start, script, said):
    tree = start(listener(command=f"sh -c '{script};exec sleep inf'"))
    tree.wait_output(f"the listener ear wrote .*{said} was due, so it gets no more events")


def test_what_is_left_out_is_said_once(start):
    keys = {
        "numprocs": 2,
        "process_name": "e%(process_num)d",
        "result_handler": "supervisor_stdout:event_handler",
    }
    tree = start(listener(events="PROCESS_LOG,TICK,REMOTE_COMMUNICATION", **keys))
    assert tree.stderr().count("gets no PROCESS_LOG or REMOTE_COMMUNICATION events") == 1
    assert tree.stderr().count("result_handler") == 1


@pytest.mark.parametrize(
    "keys, said",
    [
        ({"events": ""}, "it names no type of event"),
        ({"events": "TICK_6"}, '"TICK_6" is not a type of event; did you mean'),
        ({"buffer_size": 0}, "buffer_size"),
        ({"redirect_stderr": "true"}, "only for its answers"),
    ],
)
def test_a_bad_section_is_refused(folder, keys, said):
    Path("supervisord.conf").write_text(listener(**keys))
    assert re.search(
        rf"supervisord.conf:\d+: .*{said}", run("supctl", "import", "supervisord.conf", status=1).stderr
    )


def test_the_command_says_that_it_is_for_a_worker(folder):
    result = run("supctl", "listener", "--events", "TICK", "--", "true", status=2)
    assert "scratch_state = true" in result.stderr
