"""Each key of docs/confinement.md holds under the unit, default Docker and rootless Podman."""

import re

from harness import NOBODY, worker

CHOWN = f"{1:016x}"
NONE = f"{0:016x}"
SCRIPT = """
    cd /tmp/confined
    try() { what=$1; shift; if "$@" 2>/dev/null; then echo "$what works"; else echo "$what fails"; fi; }
    try listed touch listed/$SUPD_NAME
    try moving mv listed/$SUPD_NAME made/
    try chown chown 1 made/$SUPD_NAME
    try elsewhere touch other/new
    try appending sh -c 'echo more >>other/old'
    try deleting rm -f other/old
    try devices sh -c ': >/dev/null && : >/dev/stdout'
    echo $(grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status) score $(cat /proc/self/oom_score_adj)
"""
SET_UP = """
    rm -rf /tmp/confined; mkdir /tmp/confined; cd /tmp/confined
    mkdir -m 777 listed made other; echo kept >other/old; chmod 666 other/old
"""


def task(name, command=SCRIPT, **keys):
    return worker(name, command, ready="exit", autostart=False, **keys)


def lines_of(log, name):
    return re.findall(rf"^(?:\S+Z )?{name} (.*)", log, re.M)  # the journal's lines have no time


def expected(chown, capabilities, score):
    return [
        *("listed works", "moving works", f"chown {chown}"),
        *("elsewhere fails", "appending fails", "deleting fails", "devices works"),
        f"CapEff: {capabilities} CapBnd: {capabilities} NoNewPrivs: 1 score {score}",
    ]


def confined_tree(setting):
    """Checks what holds in every setting."""
    writable = ["/tmp/confined/listed", "/tmp/confined/made"]
    tree = setting(
        task("as_root", capabilities=[], writable=writable, oom_score_adj=900),
        task("as_user", capabilities=["CHOWN"], writable=writable, oom_score_adj=800, user=NOBODY),
        task("only", "grep NoNewPrivs /proc/self/status", no_new_privileges=True),
        task("spared", "cat /proc/self/oom_score_adj", oom_score_adj=-500),
        task("timekeeper", "true", capabilities=["SYS_TIME"]),
    )
    tree.run(SET_UP)
    tree.ctl("start", "as_root", "as_user", "only")
    tree.wait_log(r"only NoNewPrivs:\s1")
    log = tree.log()
    assert lines_of(log, "as_root") == expected("fails", NONE, 900)
    assert lines_of(log, "as_user") == expected("works", CHOWN, 800)
    return tree


def test_each_key_is_enforced_under_the_unit(unit):
    tree = confined_tree(unit)
    tree.ctl("start", "spared", "timekeeper")
    tree.wait_log("spared -500")
    assert tree.run(f"cat /proc/{tree.ping()['daemon_pid']}/oom_score_adj").stdout == "0\n"


def test_each_key_is_enforced_in_a_container_or_fails_the_start(container):
    tree = confined_tree(container)
    assert "SYS_RESOURCE" in tree.ctl("start", "spared", status=1).stderr
    assert "SYS_TIME, which supd itself does not" in tree.ctl("start", "timekeeper", status=1).stderr
