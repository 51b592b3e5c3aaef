"""What a worker's process starts with: signals, descriptors, identity, arguments and environment."""

import os
import resource
import signal

import pytest
from harness import NOBODY, actor, argv, environment, eventually, pool, proc_status, supervisor, worker

AWKWARD = """100%s %(x)s $HOME ${HOME} $$ `id` "two" 'one' \\ ; é"""


def descriptors(pid):
    return sorted(map(int, os.listdir(f"/proc/{pid}/fd")))


def limit(pid, name):
    (line,) = [line for line in open(f"/proc/{pid}/limits") if line.startswith(name)]
    return line[len(name) :].split()[:2]


def sleeper(name="a", **keys):
    """Unlike an actor, it changes nothing of what it was given."""
    return worker(name, "sleep inf", **keys)


def test_ignored_and_blocked_signals_reach_neither_the_workers_nor_supds_own_work(supd):
    def spoil_signals():
        for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    tree = supd(sleeper(), preexec_fn=spoil_signals)
    status = proc_status(tree.pid("a"))
    assert int(status["SigBlk"][0], 16) == int(status["SigIgn"][0], 16) == 0
    tree.wait_replaced("a", tree.kill("a"))
    assert tree.terminate() == 0


@pytest.mark.parametrize("refusal", [None, "EPERM", "ENOSYS"])
def test_a_worker_has_its_own_session_and_only_its_own_descriptors_whatever_seccomp_refuses(supd, refusal):
    calls = "close_range,clone3,pidfd_open,pidfd_send_signal,pwritev2,unshare"
    with open("journal") as stray:
        under = ["refuse", calls, refusal] if refusal else []
        tree = supd(
            actor("first"),
            worker("talker", "echo hello", ready="exit"),
            sleeper(),
            under=under,
            pass_fds=[stray.fileno()],
        )
    pid = tree.wait_replaced("a", tree.kill("a"))["pid"]
    eventually(lambda: descriptors(pid) == [0, 1, 2])  # the loader opens some for a moment
    assert os.getsid(pid) == pid
    tree.wait_output("hello$")
    assert tree.terminate() == 0


@pytest.mark.slow
def test_a_thousand_workers_start_under_a_soft_limit_of_1024_and_each_sees_that_limit(supd):
    under = ["prlimit", "--nofile=1024:4096"]
    tree = supd(supervisor("root", "p"), pool("p", "a", 1000), sleeper(), under=under, wait=False)
    for name in ("a@250", "a@500", "a@750", "a@1000", "root"):
        tree.wait_state(name)
    pids = tree.pids().values()
    assert len(pids) == 1000
    for pid in pids:
        assert limit(pid, "Max open files") == ["1024", "4096"]
        eventually(lambda: descriptors(pid) == [0, 1, 2])
    assert tree.terminate() == 0


def test_workers_start_under_the_highest_descriptor_limit_even_without_close_range(supd):
    highest = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    under = ["prlimit", f"--nofile={highest}", "refuse", "close_range", "ENOSYS"]
    tree = supd(supervisor("root", "p"), pool("p", "a", 100), sleeper(), under=under)
    assert limit(tree.pid("a@100"), "Max open files") == [str(highest)] * 2


@pytest.fixture
def with_alice(folder):
    """A prefix under which there is a user alice, who is also in the group staff."""
    (folder / "passwd").write_text("root:x:0:0::/root:/bin/sh\nalice:x:4001:4002::/home/alice:/bin/sh\n")
    (folder / "group").write_text("root:x:0:\nalice:x:4002:\nstaff:x:4003:alice\n")
    mounts = 'mount --bind passwd /etc/passwd; mount --bind group /etc/group; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", mounts, "sh"]


def identity(pid):
    status = proc_status(pid)
    return set(status["Uid"]), set(status["Gid"]), set(status["Groups"]) - set(status["Gid"])


@pytest.mark.namespaces
def test_user_brings_its_groups_home_and_name_and_env_overrides_them(supd, with_alice):
    tree = supd(
        sleeper(user="alice"), sleeper("b", user="alice:staff", env={"HOME": "/srv"}), under=with_alice
    )
    assert identity(tree.pid("a")) == ({"4001"}, {"4002"}, {"4003"})
    given = eventually(lambda: environment(tree.pid("a")))
    assert (given["HOME"], given["USER"], given["LOGNAME"]) == ("/home/alice", "alice", "alice")
    assert identity(tree.pid("b"))[1] == {"4003"}
    assert eventually(lambda: environment(tree.pid("b")))["HOME"] == "/srv"


@pytest.mark.namespaces
def test_without_user_env_only_the_identity_changes(supd, with_alice):
    own = {"HOME": "/root", "USER": "root", "LOGNAME": "root"}
    tree = supd(sleeper(user="alice", user_env=False), env=own, under=with_alice)
    assert identity(tree.pid("a")) == ({"4001"}, {"4002"}, {"4003"})
    assert own.items() <= eventually(lambda: environment(tree.pid("a"))).items()


@pytest.mark.root
def test_an_unlisted_uid_keeps_neither_roots_home_nor_its_groups(supd):
    roots = {"HOME": "/root", "USER": "root", "LOGNAME": "root"}
    tree = supd(actor("a", user="12345:12346"), env=roots, extra_groups=[0, 4])
    assert identity(tree.pid("a")) == ({"12345"}, {"12346"}, set())
    assert not roots.items() & environment(tree.pid("a")).items()


def test_array_arguments_and_env_values_arrive_byte_for_byte(supd):
    tree = supd(worker("a", ["actor", AWKWARD, ""], ready={"fd": 3}, env={"SECRET": AWKWARD}))
    assert argv(tree.pid("a")) == ["actor", AWKWARD, ""]
    assert environment(tree.pid("a"))["SECRET"] == AWKWARD


def test_a_string_command_is_the_shells_and_sees_the_workers_env(supd, folder):
    supd(worker("a", 'true && printf %s "$SECRET" >seen', env={"SECRET": AWKWARD}, ready="exit"))
    assert (folder / "seen").read_text() == AWKWARD


@pytest.mark.parametrize("command", ["actor 'a b'", 'actor "$WORDS"', "X=1 actor 'a b' 2>/dev/null"])
def test_a_single_command_is_itself_the_workers_process(supd, command):
    tree = supd(worker("a", command, ready={"fd": 3}, env={"WORDS": "a b"}))
    assert argv(tree.pid("a")) == ["actor", "a b"]


def test_a_substituted_value_is_text_that_no_shell_parses(supd, folder):
    command = "printf '%s|' ${env:SECRET} \"${env:SECRET}\" ${env:UNSET:-else} >seen && true"
    supd(worker("a", command, ready="exit"), env={"SECRET": AWKWARD})
    assert (folder / "seen").read_text() == f"{AWKWARD}|{AWKWARD}|else|"


def test_a_worker_knows_its_name_and_socket_and_may_start_from_an_empty_environment(supd):
    tree = supd(actor("a"), worker("b", ["/bin/sleep", "inf"], inherit_env=False), env={"OUTER": "1"})
    a, b = environment(tree.pid("a")), eventually(lambda: environment(tree.pid("b")))
    assert (a["SUPD_NAME"], a["SUPD_SOCKET"], a["OUTER"]) == ("a", str(tree.socket), "1")
    assert b["SUPD_NAME"] == "b" and "OUTER" not in b


def test_env_file_is_read_as_people_write_it_at_each_start_and_env_wins(supd, folder):
    lines = ["# comment", "", "export A=1", "B='two # words'", 'C="say \\"hi\\""', "D=4 # why", "E=file"]
    (folder / ".env").write_text("\r\n".join(lines))
    tree = supd(actor("a", env_file=".env", env={"E": "table"}))
    given = environment(tree.pid("a"))
    assert [given[name] for name in "ABCDE"] == ["1", "two # words", 'say "hi"', "4", "table"]
    (folder / ".env").write_text("A=changed\n")
    tree.ctl("restart", "a")
    assert environment(tree.pid("a"))["A"] == "changed"


def test_a_command_is_looked_up_from_the_workers_directory_on_its_own_path(supd, folder):
    (folder / "app/bin").mkdir(parents=True)
    (folder / "app/bin/serve").symlink_to("/bin/sleep")
    tree = supd(worker("a", "serve inf", directory="app", env={"PATH": "bin"}))
    assert os.readlink(f"/proc/{tree.pid('a')}/cwd") == str(folder / "app")


def test_stdin_is_at_its_end_unless_it_is_open(supd):
    tree = supd(worker("open", "cat", stdin="open"), worker("null", "cat", ready="exit"))
    assert (tree.state("open"), tree.node("open")["restarts"], tree.state("null")) == ("running", 0, "done")


def test_umask_nice_and_limits_apply_to_that_worker_alone(supd):
    tree = supd(actor("a", umask="077", nice=19, limits={"nofile": 99, "core": 0}), actor("b"))
    a, b = tree.pid("a"), tree.pid("b")
    assert (proc_status(a)["Umask"], proc_status(b)["Umask"]) == (["0077"], ["0022"])
    assert [os.getpriority(os.PRIO_PROCESS, pid) for pid in (a, b)] == [19, os.nice(0)]
    assert limit(a, "Max open files")[0] == "99" and limit(a, "Max core file size")[0] == "0"
    assert limit(b, "Max open files") == limit(os.getpid(), "Max open files")


@pytest.mark.root
def test_stop_and_probe_commands_run_as_the_worker_does(supd):
    note = 'id -u >>"$JOURNAL"'
    keys = {"ready": {"command": note}, "stop_command": f"{note}; kill -KILL $SUPD_PID"}
    tree = supd(sleeper(user=f"{NOBODY}:{NOBODY}", **keys))
    tree.ctl("stop", "a")
    assert tree.notes() == [str(NOBODY)] * 2


def test_the_users_variables_are_passed_on_and_those_that_speak_to_supd_are_not(supd):
    users = dict.fromkeys(["LISTEN_PORT", "LISTEN_ADDR", "WATCHDOG_ENABLED", "SUPD_VERSION"], "1")
    for_supd = ["FDSTORE", "LISTEN_FDS", "LISTEN_PID", "WATCHDOG_USEC", "SUPD_INSTANCE", "JOURNAL_STREAM"]
    given = environment(supd(actor("a"), env={**users, **dict.fromkeys(for_supd, "1")}).pid("a"))
    assert users.items() <= given.items() and not given.keys() & for_supd


@pytest.mark.root
@pytest.mark.parametrize(
    "uid, gid, options",
    [(0, 0, ["--bounding-set=-all"]), (0, 4000, ["--bounding-set=-all"]), (NOBODY, 0, [f"--reuid={NOBODY}"])],
    ids=["root with no capabilities", "and another gid", "a user with another gid"],
)
def test_user_may_name_supds_own_uid_though_supd_cannot_change_its_groups(supd, folder, uid, gid, options):
    folder.chmod(0o777)
    tree = supd(actor("a", user=uid), under=["setpriv", f"--regid={gid}", "--groups=4001", *options])
    assert identity(tree.pid("a")) == ({str(uid)}, {str(gid)}, {"4001"})
