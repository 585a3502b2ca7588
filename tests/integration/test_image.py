"""Builds and runs the image with buildah, which needs root but no engine and no image registry."""

import json
import platform
import subprocess
import tempfile
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from normtrace_service.client import Client
from tests.integration.programs import ROOT, program, run
from tests.integration.seaweed import compose_services
from tests.service.harness import answers, free_port, wait_until

pytestmark = pytest.mark.integration

DOCKER = ROOT / "docker"
USER = 10001


class Buildah:
    def __init__(self, folder):
        self.options = ["--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run"]

    def __call__(self, *arguments):
        return run("buildah", *self.options, *arguments, BUILDAH_ISOLATION="chroot")

    def start(self, *arguments, log):
        command = [program("buildah"), *self.options, "run", "--isolation=chroot", *arguments]
        with log.open("wb") as output:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


@pytest.fixture(scope="module")
def buildah():
    """With the image built, on a Debian base made from this machine's own package sources."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # The image's user must be able to reach its root.
        buildah = Buildah(folder)
        apt = Path("/etc/apt")
        sources = next(
            p for p in (apt / "sources.list.d/debian.sources", apt / "sources.list") if p.exists()
        )
        suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
        include = "--include=python3,python3-venv,ca-certificates"
        run("mmdebstrap", "--variant=apt", include, suite, folder / "base.tar", sources)
        base = buildah("from", "scratch")
        buildah("add", base, folder / "base.tar", "/")
        buildah("config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
        buildah("commit", "--rm", "--format=docker", base, "base")

        bundle = "/etc/ssl/certs/ca-certificates.crt"
        buildah(
            *("build", "--format=docker", "--pull-never", "--build-arg=BASE_IMAGE=localhost/base"),
            *(
                f"--volume={bundle}:{bundle}:ro",
                "--tag=normtrace",
                f"--file={DOCKER}/Dockerfile",
                ROOT,
            ),
        )
        yield buildah


def test_the_image_will_not_start_without_keys(buildah, tmp_path):
    container, log = buildah("from", "--pull-never", "normtrace"), tmp_path / "log"
    assert buildah.start(container, "--", *_config(buildah)["Cmd"], log=log).wait(120) != 0
    assert "NORMTRACE_API_KEYS" in log.read_text()


def test_the_image_gives_a_curve_and_writes_only_to_its_volume(buildah, tmp_path):
    config, container = _config(buildah), buildah("from", "--pull-never", "normtrace")
    root = Path(buildah("mount", container))
    assert (config["User"], list(config["Volumes"])) == (f"{USER}:{USER}", ["/data"])
    # As an engine would, fill the new volume from the image.
    volume = tmp_path / "data"
    run("cp", "--archive", root / "data", volume)
    # Given two mounts for one path, buildah 1.28 picks one at random. Leave it only ours.
    buildah("config", "--volume=/data-", container)
    files_before = _owned_by_user(root)

    port, log = free_port(), tmp_path / "log"
    url = f"http://127.0.0.1:{port}"
    settings = {"HOST": "127.0.0.1", "PORT": port, "API_KEYS": "key"}
    options = [f"--env=NORMTRACE_{name}={value}" for name, value in settings.items()]
    # buildah has no read-only root. These are the only places in it that the user could write to.
    (tmp_path / "empty").mkdir()
    options += [f"--volume={tmp_path}/empty:{place}:ro" for place in ("/tmp", "/var/tmp")]
    options += [f"--volume={volume}:/data", container, "--"]

    def health():
        check = config["Healthcheck"]["Test"][1:]
        return buildah.start(*options, *check, log=tmp_path / "health").wait(60)

    assert health() == 1
    runner = buildah.start(*options, *config["Cmd"], log=log)
    try:
        wait_until(lambda: runner.poll() is not None or answers(f"{url}/readyz"), 300)
        assert health() == 0, log.read_text()
        losses = np.repeat([0.0, 1.0, 3.0], 10_000)
        with Client(url, "key") as client:
            curve = client.curve(client.upload(losses), "alpha", [1], alpha=1)
        assert curve.normalization[0] == pytest.approx(-0.749600071899923, abs=1e-12)
        assert httpx.get(url).is_success
        stored = volume / "store" / "v1" / "datasets" / f"{curve.dataset}.f64"
        assert stored.stat().st_uid == USER
        assert _owned_by_user(root) == files_before

        (service,) = (p for p in psutil.Process(runner.pid).children(True) if not p.children())
        service.terminate()
        assert runner.wait(60) == 0
    finally:
        if runner.poll() is None:
            for process in psutil.Process(runner.pid).children(recursive=True):
                process.kill()
            runner.wait()


@pytest.mark.parametrize(("file", "count"), [("compose.yaml", 1), ("compose.replicas.yaml", 2)])
def test_compose_files_are_valid_and_closed(file, count):
    services = compose_services(file).values()
    ours = [service for service in services if "build" in service]
    assert len(ours) == count
    for service in ours:
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).exists()
        assert service["read_only"]
        assert service["environment"]["NORMTRACE_API_KEYS"] == "key"
    assert [port["host_ip"] for each in services for port in each.get("ports", [])] == ["127.0.0.1"]


def _config(buildah):
    return json.loads(buildah("inspect", "--type=image", "normtrace"))["Docker"]["config"]


def _owned_by_user(root):
    return run("find", root, "-xdev", "-uid", USER, "-printf", r"%p %T@\n")
