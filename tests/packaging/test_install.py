import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import PYTHON, run
from shipped import BUILD, TOP, Container

SUPERVISORD_CONF = """
[supervisord]
logfile=/dev/null
pidfile=%(here)s/test.pid
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/test.sock
[supervisorctl]
serverurl=unix://%(here)s/test.sock
[program:idle]
command=true
autostart=false
"""


def check_installed(prefix, zsh_folder="site-functions"):
    run(TOP / "tests/packaging/runs-a-tree", prefix / "bin")
    for page, word in {"supd": "--check", "supctl": "--cascade", "supd.toml": "rest_for_one"}.items():
        shown = run(
            "man", "--warnings", "-M", prefix / "share/man", page, env={**os.environ, "MANWIDTH": "200"}
        )
        assert word in shown.stdout and not shown.stderr
    for completion in (
        "bash-completion/completions/supctl",
        f"zsh/{zsh_folder}/_supctl",
        "fish/vendor_completions.d/supctl.fish",
    ):
        assert "supctl" in (prefix / "share" / completion).read_text()
    assert "worker" in json.loads((prefix / "share/supd/supd.schema.json").read_text())["properties"]
    run(prefix / "bin/supd", "--check", prefix / "share/doc/supd/examples/container/example/supd.toml")
    assert sorted(os.listdir(prefix / "bin")) == ["supctl", "supd"]
    conf = Path("supervisord.conf").resolve()
    conf.write_text(SUPERVISORD_CONF)
    links = [prefix / "libexec/supd" / name for name in ("supervisord", "supervisorctl")]
    run(links[0], "-c", conf)
    try:
        assert "Not started" in run(links[1], "-c", conf, "status", status=3).stdout
    finally:
        run(prefix / "bin/supctl", "--socket", "test.sock", "shutdown")
    assert (prefix / "lib/systemd/system/supd.service").exists()
    assert [path.name for path in prefix.glob("include/**/*.*")] == ["client.hpp"]
    assert (prefix / "share/cmake/supd/supdConfig.cmake").exists()
    assert "/usr/lib/python3/dist-packages" in run(PYTHON, "-c", "import sys; print(sys.path)").stdout
    run(PYTHON, "-Sc", "import supd_client", env={"PYTHONPATH": prefix / "lib/python3/dist-packages"})


def test_cmake_installs_under_any_prefix(folder):
    run("cmake", "--install", BUILD, "--prefix", folder / "a prefix")
    check_installed(folder / "a prefix")


def test_the_programs_run_a_tree_under_qemu_as_in_a_container_of_another_architecture():
    emulated = {**os.environ, "EMULATOR": f"qemu-{os.uname().machine}"}
    assert "run a tree" in run(TOP / "tests/packaging/runs-a-tree", BUILD / "bin", env=emulated).stdout


def test_the_tarball_is_one_folder_with_everything(packages, folder):
    run("tar", "-xzf", packages[1])
    (top,) = folder.iterdir()
    assert top.name + ".tar.gz" == Path(packages[1]).name
    check_installed(top)


@pytest.mark.namespaces
def test_the_deb_installs_and_purges(packages, folder):
    (folder / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={folder}", "--log=/dev/null", "--force-script-chrootless"]
    run(*dpkg, "--path-include=*", "--install", packages[0])
    check_installed(folder / "usr", "vendor-completions")
    run(*dpkg, "--purge", "supd")
    assert not (folder / "usr").exists()


def test_lintian_finds_no_error(packages):
    run("lintian", "--fail-on", "error", packages[0])


@pytest.mark.namespaces
def test_systemd_accepts_the_unit(packages, folder):
    run("dpkg-deb", "--extract", packages[0], folder)
    verify = (
        "mount --bind usr/bin /usr/local/bin; exec systemd-analyze verify usr/lib/systemd/system/supd.service"
    )
    said = run(
        "unshare", "--mount", "sh", "-ec", verify, env={**os.environ, "MANPATH": f"{folder}/usr/share/man"}
    )
    assert "supd" not in said.stdout + said.stderr


@pytest.mark.namespaces
def test_static_programs_find_users_and_hosts_in_plain_files(folder):
    root = folder / "root"
    for name, text in {
        "etc/passwd": "app:x:1234:2345::/home/app:/bin/false\n",
        "etc/group": "app:x:2345:\nextra:x:3456:app\n",
        "etc/hosts": "127.0.0.1 web.internal\n",
        "etc/supd/supd.toml": """
            [worker.web]
            command = ["/busybox", "httpd", "-f", "-p", "127.0.0.1:8080"]
            ready = { tcp = "web.internal:8080" }
            [worker.who]
            command = ["/busybox", "grep", "^[UG]", "/proc/self/status"]
            user = "app"
            ready = "exit"
        """,
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for program in (BUILD / "bin/supd", BUILD / "bin/supctl", shutil.which("busybox")):
        shutil.copy(program, root)

    container = Container(root, "0:0", ["/supd"])
    container.wait_for("Groups:")
    for line in (r"Uid:\s+1234", r"Gid:\s+2345", r"Groups:\s+2345 3456"):
        assert re.search(line, container.output())
    container.exec("/supctl", "shutdown", status=None)  # it may be killed with the namespace
    assert container.exit_status() == 0
