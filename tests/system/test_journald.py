"""Lines for systemd's journal, whose stream a file stands in for. tests/guest has the real one."""

import json
import re
from pathlib import Path

import pytest
from harness import daemon, eventually, supervisor, worker

APP = worker("app", "echo plain; echo '<4>careful'; exec sleep inf", ready={"log": "careful"})


@pytest.fixture
def service(supd, folder):
    """Starts a supd with JOURNAL_STREAM set for the file `stream`, which gets both its outputs by default."""

    def start(*parts, **options):
        with open("stream", "ab") as stream:
            identity = "{0.st_dev}:{0.st_ino}".format(Path("stream").stat())
            streams = {"stdout": stream, "stderr": stream, **options}
            streams = {name: file for name, file in streams.items() if file}
            return supd(*parts, env={"JOURNAL_STREAM": identity}, **streams)

    return start


def wait_line(pattern, file="stream"):
    text = Path(file).read_text
    return eventually(lambda: re.search(f"^{pattern}", text(), re.M), lambda: f"{pattern} in\n{text()}")


def test_lines_of_a_supervisor_process_have_priorities_and_no_time_too(service):
    Path("sub.toml").write_text(APP)
    tree = service(supervisor("sub", file="sub.toml"))
    tree.ctl("signal", "KILL", "sub/app")
    for line in ("sub/app plain", "<4>sub/app careful", "<3>sub/supd app .* KILL", "<6>supd sub is ready"):
        wait_line(line)
    tree.kill("sub")
    assert not re.search(r"<\d>sub/", eventually(lambda: tree.ctl("why", "sub").stdout))


def test_a_log_file_and_a_redirected_stream_keep_their_times(service):
    tree = service(APP, worker("filed", "echo kept", ready="exit", output={"file": "log"}), stdout=None)
    tree.wait_output(r"^\d{4}-\S+Z app <4>careful")
    wait_line(r"\d{4}-\S+Z filed kept", "log")
    wait_line("<6>supd app is ready")


def test_json_stays_whole_behind_the_priority(service):
    service(daemon(log_format="json"), APP)
    assert {"time", "level"} <= json.loads(wait_line("<6>(.*)")[1]).keys()
    assert json.loads(wait_line("({.*careful.*)")[1])["message"] == "<4>careful"
