"""The key `tty`, and `supctl attach`."""

import contextlib
import json
import signal
import socketserver
import termios
import threading
import time

import pytest
from harness import (
    NOBODY,
    PATIENCE,
    PYTHON,
    Terminal,
    actor,
    alive,
    descriptors,
    eventually,
    pool,
    python,
    stays,
    supervisor,
    suspend,
    worker,
)

DETACH = "\x1c"
EVALUATE = 'trap "echo interrupted" INT; while :; do read -r x; eval "$x"; done'
SHELL = worker("a", EVALUATE, tty=True)
FULL_SCREEN = "\033[?1049h\033[?25l"
DRAWER = python(
    "a",
    rf"""
    import os, signal, threading
    def draw():
        os.write(1, b"\033[H\033[2Jcolumns=%d.\n" % os.get_terminal_size().columns)
    def redraw():  # a handler would not run for a signal that came just before the read in input()
        while signal.sigwait([signal.SIGWINCH]):
            draw()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
    threading.Thread(target=redraw, daemon=True).start()
    os.write(1, {FULL_SCREEN.encode()!r})
    draw()
    input()
    """,
    tty=True,
    ready={"log": "columns"},
    restart="temporary",
)


def messages(tree, name="a"):
    return [json.loads(line)["message"] for line in tree.ctl("logs", "--json", name).stdout.splitlines()]


def attach(tree, name="a", socket=None):
    """The shell waits, so that the terminal has its size and its settings are known before supctl starts."""
    line = ["supctl", "--socket", socket or tree.socket, "attach", name]
    terminal = Terminal("sh", "-c", 'read x; exec "$@"', "sh", *line)
    termios.tcsetwinsize(terminal.master, (30, 100))
    terminal.settings = termios.tcgetattr(terminal.master)
    terminal.type("\n")
    terminal.wait_for("detaches")
    return terminal


@contextlib.contextmanager
def relay(tree, before_request):
    """A socket that leads to supd's. `before_request` may hold each request up."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request = self.rfile.readline()
            before_request(json.loads(request))
            with contextlib.suppress(OSError), tree.client() as client:
                client.socket.settimeout(None)
                client.socket.sendall(request)
                self.wfile.writelines(client.lines)

    with socketserver.ThreadingUnixStreamServer("relay", Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield tree.folder / "relay"
        finally:
            server.shutdown()


def is_restored(terminal):
    return termios.tcgetattr(terminal.master) == terminal.settings


def test_the_streams_are_a_controlling_terminal_and_lose_only_the_cr_before_each_lf(supd):
    script = r'test -t 0 -a -t 1 -a -t 2 && stty size </dev/tty >&2; printf "$TERM\na\rb\r\n"; read x'
    tree = supd(worker("a", script, tty=True, ready={"log": "a\rb"}))
    eventually(lambda: messages(tree) == ["24 80", "xterm-256color", "a\rb\r"], lambda: messages(tree))
    assert tree.node("a")["restarts"] == 0


def test_nothing_is_lost_at_an_exit_and_the_terminal_is_freed(supd, folder):
    output = {"file": "${instance:id}.log"}
    count = worker("n", "seq 30000; printf end", tty=True, output=output, ready="exit", restart="transient")
    tree = supd('[daemon]\nlog_format = "raw"', pool("p", "n", 2), count)
    expected = "".join(f"{n}\n" for n in range(1, 30001)) + "end\n"
    for name in ("1.log", "2.log"):
        eventually(lambda: (folder / name).read_bytes() == expected.encode())
    eventually(lambda: not [p for p in descriptors(tree.daemon_pid).values() if p.startswith("/dev/pt")])


def test_the_output_keys_still_apply(supd):
    say = "echo out-$SUPD_NAME; echo error-$SUPD_NAME >&2; read x"
    tree = supd(
        worker("quiet", say, tty=True, output="null"),
        worker("raw", say, tty=True, output="inherit"),
        worker("split", say, tty=True, stderr="inherit"),
    )
    for line in ("^out-raw$", "^error-raw$", " split out-split$"):
        tree.wait_output(line)
    tree.wait_log("^error-split$")
    assert "quiet" not in tree.stdout() and messages(tree, "quiet") == []


def test_a_worker_that_closes_its_streams_gets_no_hup_and_stops_by_its_signal(supd):
    tree = supd(worker("a", "exec actor <&- >/dev/null 2>&1", tty=True, ready={"fd": 3}))
    stays(lambda: tree.node("a")["restarts"] == 0)
    tree.ctl("stop", "a")
    tree.expect("stop a")


@pytest.mark.root
def test_the_terminal_belongs_to_the_workers_user(supd):
    tree = supd(worker("a", "echo by name >/dev/stdout; read x", tty=True, user=NOBODY, directory="/"))
    tree.wait_output("by name")


@pytest.mark.root
def test_without_terminals_the_start_fails_and_says_why(supd):
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/pts && exec "$@"', "sh"]
    tree = supd(worker("a", "cat", tty=True), under=hidden, wait=False)
    tree.wait_log("cannot open /dev/ptmx .* devpts mounted on /dev/pts, or else set tty = false")


def test_a_program_that_asks_where_the_cursor_is_gets_an_answer(supd):
    tree = supd(worker("a", r"stty -echo -icanon; printf '\033[6n'; head -c 6; echo; read x", tty=True))
    tree.wait_output(r"\[1;1R")


def test_a_debugger_is_announced_and_can_be_used(supd):
    source = "x = 6; print('buffered'); breakpoint()\nprint('went on'); input()"
    tree = supd(worker("a", [PYTHON, "-Sc", source], tty=True), env={"PYTHONUNBUFFERED": ""})
    tree.wait_log(r'a waits at the prompt "\(Pdb\)".*supctl attach a$')
    terminal = attach(tree)
    terminal.wait_for("(Pdb) ")
    assert "buffered\r\n" in terminal.text()
    terminal.type("p x * 7\r")
    terminal.wait_for("42\r\n")
    terminal.type("c\r" + DETACH)
    assert terminal.wait_exit() == 0 and is_restored(terminal)
    tree.wait_output("went on")
    assert tree.node("a")["restarts"] == 0


def test_sizes_and_ctrl_c_reach_the_worker_and_every_client_sees_it(supd):
    tree = supd(SHELL)
    first, second = attach(tree), attach(tree)
    first.type("stty size\r")
    first.wait_for("30 100")
    termios.tcsetwinsize(first.master, (40, 120))
    first.type("stty size\r")
    first.wait_for("40 120")
    second.type("\x03\r")  # after an INT just before its read, sh runs the trap only when that returns
    first.wait_for("interrupted")
    second.wait_for("40 120")


@pytest.mark.parametrize("ending", ["detach", "signal", "exit", "crash"])
def test_a_full_screen_program_is_redrawn_and_the_terminal_is_restored(supd, ending):
    tree = supd(DRAWER, actor("other"))
    tree.crash_daemon()  # the modes must outlive that
    began, delays, has_drawn = time.monotonic(), [], threading.Event()

    def hold_true_size(request):  # a worker that is late would see only the second of the two sizes
        if request["command"] == "terminal_input" and request["columns"] == 100:
            delays.append(time.monotonic() - began)
            has_drawn.wait(PATIENCE)

    with relay(tree, hold_true_size) as socket:
        terminal = attach(tree, socket=socket)
        terminal.wait_for("=99.")
        has_drawn.set()
        eventually(lambda: terminal.text().endswith("columns=100.\r\n"))
        assert "\033[?1049h" in terminal.text() and delays[0] >= 0.15
        {
            "detach": lambda: terminal.type(DETACH),
            "signal": terminal.process.terminate,
            "exit": lambda: terminal.type("\r"),
            "crash": tree.crash_daemon,
        }[ending]()
        assert terminal.wait_exit() == {"signal": -signal.SIGTERM, "crash": 3}.get(ending, 0)
    assert "\033[?1049l" in terminal.text() and is_restored(terminal)
    assert tree.state("a") == ("done" if ending == "exit" else "running")


def test_drawing_and_scrolling_stay_off_supds_own_terminal(supd):
    script = r"printf '\033[?1049hdrawn\n\033[?1049lbefore\n\n\n\n\n\n\nafter\n'; read x"
    tree = supd(worker("a", script, tty=True), terminal=True)
    tree.terminal.wait_for("a after")
    assert "drawn" not in tree.terminal.text() and tree.terminal.text().count(" a \r\n") == 2


def test_checks_pause_across_an_upgrade_and_resume_when_the_client_is_lost(supd, folder):
    (folder / "well").touch()
    health = {"command": "test -e well", "interval": "20ms", "failures": 1}
    tree = supd(worker("a", EVALUATE, tty=True, restart="temporary", health=health), actor("b"))
    terminal = attach(tree)
    (folder / "well").unlink()
    stays(lambda: tree.state("a") == "running")
    tree.ctl("upgrade")
    terminal.type("echo $((6 * 7))\r")
    terminal.wait_for("42")
    stays(lambda: tree.state("a") == "running")
    terminal.process.kill()
    tree.wait_state("a", "failed")


def test_the_watchdog_pauses(supd):
    script = "read x; notify READY=1; read x"
    tree = supd(worker("a", script, tty=True, ready="notify", watchdog="50ms"), wait=False)
    tree.wait_until("a", lambda node: node["pid"], "spawned")
    terminal = attach(tree)
    terminal.type("\r")
    tree.wait_state("a")
    stays(lambda: tree.node("a")["restarts"] == 0)
    terminal.type(DETACH)
    tree.wait_log("no WATCHDOG=1 came")


def test_a_recovery_finds_the_terminal_of_the_latest_run(supd):
    tree = supd(worker("old", "read x", tty=True), SHELL)
    tree.ctl("stop", "old", "a")
    tree.ctl("start", "a")
    pid = tree.pid("a")
    tree.crash_daemon()
    assert "42" in tree.ctl("attach", "a", input="echo $((6 * 7))\n").stdout
    assert "42" in messages(tree) and alive(pid)


def test_a_stopped_client_holds_up_nothing(supd):
    tree = supd(SHELL)
    terminal = attach(tree)
    suspend(terminal.process.pid)
    keys = b"printf '%2000000s\\n' | tr ' ' x; echo flood is $((1 + 1))\n"
    assert tree.call("terminal_input", name="a", keys=keys.hex()) == {"taken": len(keys)}
    tree.wait_output("flood is 2")


def test_a_worker_in_a_supervisor_process(supd, folder):
    (folder / "inner.toml").write_text(SHELL)
    tree = supd(supervisor("inner", file="inner.toml"))
    terminal = attach(tree, "inner/a")
    terminal.type("exit 5\r")
    terminal.wait_for("inner/a exited with status 5")


def test_a_refusal_names_the_cure(supd):
    tree = supd(actor("plain"), worker("later", "cat", tty=True, autostart=False))
    for name, words in {"plain": "set tty = true", "later": "is stopped", "root": "name one of its"}.items():
        assert words in tree.ctl("attach", name, status=1).stderr
