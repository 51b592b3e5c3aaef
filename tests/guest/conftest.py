"""One guest serves all the tests. README.md shows how a test reads."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest
from harness import run
from machine import USER, Guest
from settings import IMAGES, Container, Unit
from shipped import BUILD, TOP, build_images

numbers = itertools.count(1)


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    return Path(run(TOP / "packaging/package", BUILD, tmp_path_factory.mktemp("deb")).stdout.splitlines()[0])


@pytest.fixture(scope="session")
def guest(package, tmp_path_factory):
    """The running guest, with the .deb installed."""
    scratch = tmp_path_factory.mktemp("guest")
    cache = os.environ.get("SUPD_GUEST_CACHE", TOP / "build-guest")
    image = run(TOP / "tests/guest/build-image", cache, timeout=None).stdout.strip()
    with contextlib.closing(Guest(image, scratch / "console")) as guest:
        guest.write("/tmp/supd.deb", package)
        guest.run("dpkg --install /tmp/supd.deb")
        yield guest


@pytest.fixture(scope="session")
def images(guest, package, tmp_path_factory):
    """Puts an archive of each image in the guest, and gives the host's buildah command, which built them."""
    store = tmp_path_factory.mktemp("images")
    # The package's programs are stripped, and the guest is slow to unpack each megabyte.
    run("dpkg-deb", "--extract", package, store / "package")
    buildah = build_images(store, store / "package/usr/bin")
    for name in ("supd", "supd-example"):
        run(*buildah, "push", name, f"docker-archive:{store}/{name}.tar:localhost/{name}:latest")
        guest.write(f"{IMAGES}/{name}.tar", store / f"{name}.tar")
    return buildah


@pytest.fixture(scope="session")
def docker_with_images(guest, images):
    guest.run(f"systemctl start docker; docker load --input {IMAGES}/supd-example.tar")


@pytest.fixture(scope="session")
def podman_with_images(guest, images):
    # Without fuse-overlayfs, Podman would choose to copy the whole image for each container.
    guest.write("/etc/containers/storage.conf", '[storage]\ndriver = "overlay"\n')
    guest.run(f"modprobe overlay; loginctl enable-linger {USER}")
    guest.run(f"podman load --input {IMAGES}/supd-example.tar", user=USER)


@pytest.fixture
def started(request):
    """Starts a setting, and ends it after the test."""
    request.node.settings = []

    def start(setting, wait):
        request.addfinalizer(setting.close)
        request.node.settings.append(setting)
        setting.start(wait)
        return setting

    return start


@pytest.fixture
def unit(guest, started):
    """Starts a `Unit`. Like `docker` and `podman`, it returns once the tree is up, unless `wait=False`."""
    return lambda *parts, wait=True, **options: started(Unit(guest, *parts, **options), wait)


@pytest.fixture
def docker(guest, started, docker_with_images):
    """Starts a `Container` with Docker's defaults, which include seccomp and AppArmor."""
    return lambda *parts, wait=True, **options: started(
        Container(guest, "docker", None, f"test{next(numbers)}", *parts, **options), wait
    )


@pytest.fixture
def podman(guest, started, podman_with_images):
    """Starts a `Container` with rootless Podman's defaults, less the network."""
    return lambda *parts, wait=True, options="", **others: started(
        Container(
            guest,
            "podman",
            USER,
            f"test{next(numbers)}",
            *parts,
            options=f"--network none {options}",
            **others,
        ),
        wait,
    )


@pytest.fixture(params=["docker", "podman"])
def container(request):
    """Runs the test under each of the two."""
    return request.getfixturevalue(request.param)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when == "call":
        for setting in getattr(item, "settings", ()):
            with contextlib.suppress(AssertionError, AttributeError, OSError):  # it may not have started
                report.sections.append(("supd's log", setting.log()[-4000:]))
