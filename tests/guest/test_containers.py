"""Both images of packaging/container, under Docker and under rootless Podman."""

from settings import patiently

RESTRICTED = "--read-only --cap-drop ALL --security-opt no-new-privileges"


def test_the_example_image_runs_restricted_recovers_and_stops_in_order(container):
    tree = container(options=RESTRICTED)
    tree.wait_log("visitor Hello from supd.")
    status = tree.run("cat /proc/1/status; touch /srv/file", status=1)
    assert "CapEff:\t0000000000000000" in status.stdout and "Read-only" in status.stderr

    web = tree.node("web")["pid"]
    tree.exec(f"kill -KILL {tree.ping()['daemon_pid']}")
    tree.wait_log("recovered from a crash")
    assert tree.exec("supctl exec web -- id -u").stdout == "12345\n"
    assert tree.node("web")["pid"] == web

    top = f"{tree.runtime} exec -it {tree.name} supctl top"
    screen = tree.guest.run(f"TERM=xterm script -qec '{top}' /dev/null", input=b"q", user=tree.user).stdout
    assert "STATE" in screen and "visitor" in screen

    patiently(lambda: tree.inspect()["State"]["Health"]["Status"] == "healthy")
    tree.client(f"stop --time 100 {tree.name}")
    assert tree.wait_exit() == 0
    tree.wait_log(r"(?s)stopping visitor.*stopping web")


def test_the_image_with_only_the_programs_is_an_init_for_one_command(container):
    tree = container(image="supd", options=RESTRICTED, command="-- supctl --socket /none ping", wait=False)
    assert tree.wait_exit() == 3
    tree.wait_log("/none")
