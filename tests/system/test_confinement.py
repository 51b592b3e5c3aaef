"""`capabilities`, `no_new_privileges`, `writable` and `oom_score_adj`, as the kernel enforces them."""

import ctypes
import os
import shutil
from pathlib import Path

import pytest
from harness import NOBODY, HungMount, Terminal, actor, as_user, pool, proc_status, python, run, worker

LANDLOCK_CREATE_RULESET = 444
LANDLOCK_VERSION = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, 0, 0, 1)
needs_landlock = pytest.mark.skipif(LANDLOCK_VERSION < 1, reason="this kernel has no Landlock")
OWN_AND_OTHER_USER = pytest.mark.parametrize(
    "user", [{}, pytest.param({"user": NOBODY}, marks=pytest.mark.root)], ids=["own", "other"]
)
CHOWN, NET_BIND_SERVICE = 1 << 0, 1 << 10
SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
REPORT = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status; cat /proc/self/oom_score_adj"


def capabilities_of(pid):
    status = proc_status(pid)
    return {name: int(status[name][0], 16) for name in SETS}


def score_of(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


def task(name, command, **keys):
    return worker(name, command, ready="exit", autostart=False, **keys)


def exec_in(tree, name, script, **options):
    return tree.ctl("exec", name, "--", "sh", "-c", script, **options).stdout


def open_directories(folder, *names):
    """File modes let anyone write to these, so only `writable` can refuse."""
    for name in names:
        (folder / name).mkdir()
        (folder / name).chmod(0o777)


def warnings_for(folder, *parts, under=()):
    (folder / "check.toml").write_text("\n".join(parts))
    return run(*under, "supd", "--check", folder / "check.toml").stderr


@pytest.mark.root
@pytest.mark.parametrize("user", [{}, {"user": NOBODY}], ids=["root", "other"])
def test_capabilities_are_all_that_a_worker_has(supd, user):
    tree = supd(
        actor("none", capabilities=[], **user),
        actor("some", capabilities=["cap_net_bind_service", "CHOWN"], **user),
        actor("plain"),
    )
    assert capabilities_of(tree.pid("none")) == dict.fromkeys(SETS, 0)
    assert capabilities_of(tree.pid("some")) == dict.fromkeys(SETS, CHOWN | NET_BIND_SERVICE)
    assert capabilities_of(tree.pid("plain")) == capabilities_of(tree.daemon_pid) == capabilities_of("self")
    assert proc_status(tree.pid("some"))["NoNewPrivs"] == proc_status("self")["NoNewPrivs"]

    (tree.folder / "file").touch()
    exec_in(tree, "none", "chown 1 file", status=1)
    exec_in(tree, "some", "chown 1 file")


@pytest.mark.root
@pytest.mark.parametrize(
    "under",
    [
        ["setpriv", "--bounding-set=-setpcap"],
        [*as_user(NOBODY), "--inh-caps=+chown,+net_bind_service", "--ambient-caps=+chown,+net_bind_service"],
    ],
    ids=["root", "other"],
)
def test_a_supd_that_cannot_shrink_the_bounding_set_still_gives_no_more(supd, folder, under):
    os.chown(folder, NOBODY, NOBODY)
    tree = supd(actor("a", capabilities=["CHOWN"]), under=under)
    has = capabilities_of(tree.pid("a"))
    assert has == {**dict.fromkeys(SETS, CHOWN), "CapBnd": has["CapBnd"]}
    assert proc_status(tree.pid("a"))["NoNewPrivs"] == ["1"]
    assert exec_in(tree, "a", "grep CapPrm /proc/self/status").split()[1] == f"{CHOWN:016x}"


@pytest.mark.root
def test_no_new_privileges_disarms_a_setuid_program(supd, folder):
    shutil.copy("/usr/bin/id", folder)
    (folder / "id").chmod(0o4755)
    if run(*as_user(NOBODY), folder / "id", "-u").stdout != "0\n":
        pytest.skip("setuid programs do not work here")
    supd(
        worker("free", "./id -u", ready="exit", user=NOBODY),
        worker("bound", "./id -u", ready="exit", user=NOBODY, no_new_privileges=True),
    ).wait_output(rf"free 0\n.* bound {NOBODY}$")


WRITER = """
    import os, pty, socket, sys

    def write(path, mode="a"):
        with open(path, mode) as file:
            file.write("x")

    def works(action, *arguments):
        try:
            action(*arguments)
        except OSError:
            return False
        return True

    def changes_in(place):
        return [
            works(write, f"{place}/new"),
            works(write, f"{place}/old", "w"),
            works(os.mkdir, f"{place}/folder"),
            works(os.symlink, "old", f"{place}/link"),
            works(os.mkfifo, f"{place}/fifo"),
            works(socket.socket(socket.AF_UNIX).bind, f"{place}/socket"),
            works(os.rename, f"{place}/old", f"{place}/renamed"),
            works(os.remove, f"{place}/renamed") or works(os.remove, f"{place}/old"),
        ]

    for place in ("listed", "made", os.environ["SUPD_STATE_DIR"]):
        assert all(changes_in(place)), place
    assert not any(changes_in("other"))
    assert works(write, "other/listed", "w") and not works(write, "listed/way-out")
    assert not works(write, "/dev/shm/supd-test-confinement")
    for device in ("null", "zero", "urandom", "stdout", "stderr"):
        write("/dev/" + device)
    write(os.ttyname(pty.openpty()[1]))
    version = int(os.environ["VERSION"])
    assert works(os.rename, "listed/new", "made/moved") == (version >= 2)
    assert version < 3 or not works(os.truncate, "other/old", 0)
    assert open("other/old").read() == "kept"
"""


@needs_landlock
@OWN_AND_OTHER_USER
def test_a_worker_writes_only_where_it_may(supd, folder, user):
    open_directories(folder, "listed", "other")
    for name in ("old", "listed"):
        (folder / "other" / name).write_text("kept")
        (folder / "other" / name).chmod(0o666)
    (folder / "listed/way-out").symlink_to("../other/old")
    keys = {"writable": ["listed", "other/listed"], "directories": ["made"], "scratch_state": True}
    tree = supd(
        python("a", WRITER, ready="exit", autostart=False, env={"VERSION": LANDLOCK_VERSION}, **keys, **user)
    )
    tree.ctl("start", "a")
    assert sorted(os.listdir(folder / "other")) == ["listed", "old"]


@needs_landlock
def test_it_can_reopen_its_output_wherever_that_goes(supd, folder):
    tree = supd(
        task("inherits", "echo one >>/dev/stdout && echo two >>/dev/stderr", writable=[], output="inherit"),
        task("logs", "echo three >/dev/stdout && echo four >>log", writable=[], output={"file": "log"}),
        task("captured", f"echo five >>{folder}/stdout.*", writable=[]),
    )
    tree.ctl("start", "inherits", "logs")
    assert tree.stdout() == "one\n" and "two" in tree.stderr()
    assert "four" in (folder / "log").read_text()
    assert "Permission denied" in tree.ctl("start", "captured", status=1).stderr


@needs_landlock
def test_a_supd_that_is_not_root_confines_after_a_reload_an_upgrade_and_an_add(supd, folder):
    open_directories(folder, "one", "two")
    is_root = os.geteuid() == 0
    if is_root:
        os.chown(folder, NOBODY, NOBODY)
    command = "touch one/file || touch two/file"
    tree = supd(task("a", command, writable=["one"]), under=as_user(NOBODY) if is_root else [])
    tree.write(task("a", command, writable=["two"]))
    tree.ctl("reload")
    tree.ctl("upgrade")
    tree.ctl("start", "a")
    added = tree.ctl(
        "add", "root", "b", "--ready=exit", "--set=writable = []", "--", "touch", "one/file", status=1
    )
    assert "Permission denied" in added.stderr
    assert (os.listdir(folder / "one"), os.listdir(folder / "two")) == ([], ["file"])


@needs_landlock
@OWN_AND_OTHER_USER
def test_hooks_probes_and_exec_are_confined_as_their_worker_is(supd, folder, user):
    open_directories(folder, "reports", "other")

    def report(name):
        return f"{{ {REPORT}; touch other/file || echo refused; }} >reports/{name} 2>/dev/null"

    hooks = ("before_start", "reload_command", "stop_command", "after_exit")
    commands = {name: report(name) for name in hooks}
    commands["stop_command"] += "; kill $SUPD_PID"
    keys = {"writable": ["reports"], "capabilities": [], "oom_score_adj": 900, **commands, **user}
    ready = {"command": f"test -e reports/started && {report('ready')}"}
    tree = supd(
        worker("a", report("worker") + "; touch reports/started; exec sleep 1000", ready=ready, **keys)
    )
    tree.crash_daemon()
    tree.ctl("reload", "a")
    exec_in(tree, "a", report("exec"))
    assert tree.terminate() == 0
    expected = (folder / "reports/worker").read_text()
    assert "CapPrm:\t0000000000000000" in expected and expected.endswith("NoNewPrivs:\t1\n900\nrefused\n")
    for name in (*hooks, "ready", "exec"):
        assert (folder / "reports" / name).read_text() == expected, name


def test_a_confined_command_of_the_same_user_gets_a_terminal_of_its_own(supd):
    tree = supd(actor("a", no_new_privileges=True))
    terminal = Terminal("sh", "-c", 'tty; "$@"', "sh", *tree.ctl_line("exec", "a", "--", "tty"))
    assert terminal.wait_exit() == 0
    callers, commands = terminal.text().split()
    assert commands.startswith("/dev/pts/") and commands != callers
    terminal.hang_up()


@OWN_AND_OTHER_USER
def test_oom_score_adj_is_the_workers_from_its_start_and_never_supds(supd, user):
    tree = supd(
        actor("before"),
        pool("p", "a", instances=20),
        worker("a", "cat /proc/self/oom_score_adj; exec sleep 1000", oom_score_adj=1000, **user),
        actor("after"),
    )
    tree.wait_output(r"(.* 1000\n){20}")
    others = (tree.daemon_pid, tree.pid("before"), tree.pid("after"))
    assert {score_of(pid) for pid in others} == {score_of("self")}
    tree.wait_replaced("a@1", tree.kill("a@1"))
    assert score_of(tree.pid("a@1")) == 1000


@pytest.mark.root
def test_root_runs_a_command_with_the_score_of_another_users_worker(supd, folder):
    os.chown(folder, NOBODY, NOBODY)
    workers = actor("a", oom_score_adj=700), task("spared", "true", oom_score_adj=-1000)
    tree = supd(*workers, under=as_user(NOBODY))
    assert exec_in(tree, "a", "cat /proc/self/oom_score_adj") == "700\n"
    assert exec_in(tree, "spared", "echo ran", status=126) == ""


@pytest.mark.namespaces
@pytest.mark.parametrize(
    "keys, cause",
    [
        ({"oom_score_adj": 500, "directory": "nas/app"}, "the file system of true or of"),
        pytest.param({"writable": ["nas/app"]}, "its writable paths", marks=needs_landlock),
    ],
)
def test_a_hung_file_system_holds_up_only_that_start(supd, folder, keys, cause):
    with HungMount(folder / "nas") as mount:
        tree = supd(task("a", ["true"], start_timeout="200ms", **keys), actor("b"), under=mount.enter)
        assert cause in tree.ctl("start", "a", status=1).stderr
        tree.ctl("restart", "b")


UNPRIVILEGED = ["setpriv", "--bounding-set=-sys_resource,-net_raw"] if os.geteuid() == 0 else []


@pytest.mark.parametrize(
    "keys, under, words",
    [
        (
            {"capabilities": ["NET_RAW"]},
            UNPRIVILEGED,
            ["NET_RAW, which supd itself does not have", "--cap-add"],
        ),
        ({"oom_score_adj": -1000}, UNPRIVILEGED, ["cannot set oom_score_adj to -1000", "SYS_RESOURCE"]),
        ({"writable": []}, ["refuse", "landlock_create_ruleset", "ENOSYS"], ["needs Landlock", "Linux 5.13"]),
        pytest.param(
            {"writable": []},
            ["refuse", "landlock_restrict_self", "EPERM"],
            ["cannot restrict it to its writable paths"],
            marks=needs_landlock,
        ),
        pytest.param(
            {"writable": ["missing"]}, [], ["missing does not exist", "directories"], marks=needs_landlock
        ),
        pytest.param({"writable": ["shared/link"]}, [], ["could have planted"], marks=needs_landlock),
    ],
    ids=["capability", "score", "no Landlock", "refused", "missing", "link"],
)
def test_what_cannot_be_had_fails_the_start_and_the_check(supd, folder, keys, under, words):
    open_directories(folder, "shared")
    (folder / "shared/link").symlink_to("/")
    job = task("a", "echo ran", **keys)
    tree = supd(job, under=under)
    for said in (tree.ctl("start", "a", status=1).stderr, warnings_for(folder, job, under=under)):
        assert all(word in said for word in words), said
    assert tree.stdout() == ""


@needs_landlock
def test_check_warns_of_confinement_that_does_not_do_what_it_seems_to(folder):
    def warnings(**keys):
        return warnings_for(folder, worker("a", "true", **keys))

    for keys in ({"writable": []}, {"capabilities": [], "user": os.geteuid()}, {"no_new_privileges": True}):
        assert "can still use supd's control socket" in warnings(**keys)
    assert "control socket" not in warnings(oom_score_adj=1000) + warnings(writable=[], user=12345)
    assert "has no effect" in warnings(writable=[], no_new_privileges=False)
    assert "may not write" in warnings(directories=["run"], writable=[], pid_file="running/a.pid")
    said = warnings(directories=["run/a"], writable=["run"], pid_file="run/a.pid")
    assert "may not write" not in said and "does not exist" not in said


@pytest.mark.parametrize(
    "name, advice",
    [
        ("NET_BIND", 'did you mean "NET_BIND_SERVICE"'),
        ("chown,kill", "not a capability"),
        ("12", "capabilities(7)"),
    ],
)
def test_a_wrong_name_is_an_error(folder, name, advice):
    (folder / "supd.toml").write_text(worker("a", "true", capabilities=[name]))
    assert advice in run("supd", "--check", folder / "supd.toml", status=2).stderr
