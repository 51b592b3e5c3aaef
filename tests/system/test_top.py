"""supctl top, in a real terminal under tmux."""

import os
import shlex

import pytest
from harness import Terminal, Tmux, actor, python, supervisor, worker


@pytest.fixture
def top(supd):
    def start(*parts, width=110, height=24):
        tree = supd(*parts)
        line = shlex.join(tree.ctl_line("top")) + '; echo "top exited $?"; exec cat'
        tmux = Tmux(tree.folder / "tmux", line, width, height)
        tmux.shows("NAME +STATE")
        return tree, tmux

    return start


def test_top_shows_states_budgets_and_events_as_they_change(top):
    tree, tmux = top(actor("db"), actor("app"))
    tmux.shows(r"^root +running .* 0/5 in 10s +one_for_one")
    pid = tree.wait_replaced("db", tree.crash("db"))["pid"]
    tmux.shows(rf"^├─ db +running +{pid} .* 1 +last run exited with status 3")
    tmux.shows(r"^root +running .* 1/5 in 10s")
    tmux.shows(r"^\d\d:\d\d:\d\d .*db.*status 3")
    tmux.press("q")
    tmux.shows("top exited 0")


def test_usage_is_the_whole_familys_even_a_child_that_has_left_its_session_and_parent(top):
    hog = """
        import os, time
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            ballast = b"x" * (200 << 20)
            while True:
                pass
        time.sleep(1000)
    """
    _, tmux = top(python("hog", hog), actor("idle"))
    tmux.shows(r"^├─ hog +running +\d+ +[1-9]\d*\.\d +2\d\d\.\dM")
    tmux.shows(r"^root +running +- +[1-9]\d*\.\d +2\d\d\.\dM")
    tmux.shows(r"^└─ idle +running +\d+ +0\.0 +\d\.\dM")


def test_keys_restart_stop_and_start_also_inside_a_supervisor_process(top, folder):
    (folder / "inner.toml").write_text(actor("inner"))
    tree, tmux = top(actor("db"), supervisor("sub", file="inner.toml"))
    tmux.press("Down", "r")
    tree.expect("stop db", "start db")
    tmux.press("End", "s")
    tree.expect("stop inner")
    tmux.shows("sub/inner +stopped")
    tmux.shows("in sub: .*inner")
    tmux.press("u")
    tree.expect("start inner")


def test_a_supervisor_is_restarted_only_after_a_yes(top):
    tree, tmux = top(actor("db"))
    tmux.press("s")
    tmux.shows(r"stop root and all below it\? y/n")
    tmux.press("n", "r", "y")
    tree.expect("stop db", "start db")


def test_logs_are_shown_as_they_come_and_cannot_drive_the_terminal(top, folder):
    talker = r"printf 'first \033[2J\033[32mline\n'; until [ -e go ]; do sleep 0.05; done; "
    talker += "printf second; exec sleep 1000"
    _, tmux = top(worker("talker", ["sh", "-c", talker]))
    tmux.press("j", "l")
    tmux.shows(r"talker first line")
    (folder / "go").touch()
    tmux.shows("talker second")
    tmux.press("q", "w")
    tmux.shows("^why talker")
    tmux.press("q")
    tmux.shows("NAME +STATE")


def test_the_selected_childs_output_is_below_the_tree_or_beside_it(top, folder):
    late = "until [ -e go ]; do sleep 0.05; done; echo two; exec sleep 1000"
    _, tmux = top(worker("a", "echo one; exec sleep 1000"), worker("b", late), width=80)
    tmux.shows(r"^OUTPUT of root .*\n[\d:]{8} a one$")
    tmux.press("End")
    tmux.shows(r"^OUTPUT of b .*\n\(no output yet\)")
    (folder / "go").touch()
    tmux.shows(r"^[\d:]{8} two$")
    tmux.resize(160, 24)
    tmux.shows(r"^NAME .* │ [\d:]{8} two$")
    tmux.press("?")
    tmux.shows("^f +unfold")


def test_finished_jobs_are_folded_and_a_search_finds_names_and_output(top):
    job = worker("job", "echo Needle; seq 100", restart="transient", ready="exit")
    _, tmux = top(actor("db"), job)
    tmux.shows(r"1 folded away.*\n.*\nroot.*\n└─ db")
    tmux.press("f")
    tmux.shows("^├─ db.*\n└─ job +done")
    tmux.press("f", "/", "jx", "BSpace", "o", "Enter")
    tmux.shows("^OUTPUT of job")
    tmux.press("/", "quirk", "Enter")
    tmux.shows('no name, nor this output, has "quirk"')
    tmux.press("/", "needle", "Enter")
    tmux.shows(r"^logs job\n[\d:]{8} job Needle$")


def test_a_key_attaches_to_a_workers_terminal_and_comes_back(top):
    _, tmux = top(worker("shell", "printf 'name? '; read name; echo hi $name; exec sleep 1000", tty=True))
    tmux.press("a")
    tmux.shows(r"root .*\n\Z")
    tmux.press("End", "a")
    tmux.shows("attached to shell")
    tmux.shows(r"^name\?")
    tmux.press("Ada", "Enter")
    tmux.shows("^hi Ada")
    tmux.press("C-\\")
    tmux.shows(r"^[\d:]{8} hi Ada$")
    tmux.press("Home")
    tmux.shows("^OUTPUT of root")


def test_a_narrow_terminal_drops_columns_and_a_resize_brings_them_back(top):
    _, tmux = top(*(actor(f"w{number}") for number in range(30)), width=30, height=8)
    tmux.shows(r"^NAME +STATE +CPU%$")
    tmux.press("End")
    tmux.shows(r"^└─ w29 +running")
    assert "root" not in tmux.screen()
    tmux.resize(2, 2)
    tmux.shows(r"\AWo\nq\n\Z")
    tmux.resize(120, 60)
    tmux.shows(r"^NAME +STATE +PID +CPU% +MEM +UPTIME +RESTARTS +BUDGET\nroot")
    tmux.shows(r"^└─ w29 +running")


def test_at_80_columns_a_crash_loop_is_spelled_out(top):
    root = supervisor("root", intensity="infinity", backoff={"min": "10ms", "max": "1m"})
    _, tmux = top(root, worker("backend", "exit 1"), width=80)
    tmux.shows(r"^└─ backend +restarting .* crash loop.*\.\.\.$")


def test_top_ends_when_supd_does(top):
    tree, tmux = top(actor("db"))
    tree.terminate()
    tmux.shows("top exited 3")


def test_top_needs_a_terminal(supd):
    assert "needs a terminal" in supd(actor("db")).ctl("top", status=2).stderr


@pytest.mark.parametrize("term", [{"TERM": "no-such-terminal"}, {}], ids=["unknown", "unset"])
def test_top_needs_no_description_of_the_terminal(supd, term):
    tree = supd(actor("db"), actor("app"))
    pid = tree.pid("app")
    terminal = Terminal(*tree.ctl_line("top"), env={"PATH": os.environ["PATH"], **term})
    terminal.wait_for("running")
    terminal.type("\033OFr")  # End, as xterm sends it
    tree.wait_replaced("app", pid)
    terminal.type("q")
    assert terminal.wait_exit() == 0


def test_top_refuses_a_dumb_terminal(supd):
    terminal = Terminal(*supd(actor("db")).ctl_line("top"), env={**os.environ, "TERM": "dumb"})
    assert terminal.wait_exit() == 1
    terminal.wait_for("set TERM")
