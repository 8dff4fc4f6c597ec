"""The image, built on a Debian root that is made here, since a test may not pull one."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import ROOT, require

RELEASE = "bookworm"
CERTIFICATES = "/etc/ssl/certs"
NSPAWN = ("--quiet", "--register=no", "--keep-unit", "--link-journal=no", "--console=pipe")


def call(program, *arguments):
    command = [require(program), *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def debian_root():
    """Kept from one run to the next."""
    root = Path.home() / ".cache" / "bsimon-tests" / RELEASE
    if not root.exists():
        mirrors = call("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        assert mirrors, "apt knows no Debian mirror; run apt-get update"
        unfinished = root.with_suffix(f".{os.getpid()}")
        unfinished.mkdir(parents=True)
        packages = "--include=systemd,dbus,python3,python3-venv"
        call("debootstrap", "--variant=minbase", packages, RELEASE, unfinished, mirrors[0])
        shutil.rmtree(unfinished / "var/cache/apt")
        unfinished.rename(root)
    return root


class Image:
    """`root` holds its files, and `config` how it asks to be run."""

    def __init__(self, folder):
        if os.geteuid():
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("building the image needs root")
        require("systemd-nspawn")
        self._storage = ("--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run")
        base = self._buildah("from", "scratch")
        call("cp", "--archive", f"{debian_root()}/.", self._buildah("mount", base))
        # The build fetches packages as this machine does.
        settings = [f"--env={name}={value}" for name, value in os.environ.items() if name.startswith("PIP_")]
        self._buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", *settings, base)
        self._buildah("commit", "--rm", "--disable-compression", base, "base")
        self._buildah(
            *("bud", "--isolation=chroot", "--pull-never", "--format=docker", "--build-arg=BASE=base"),
            f"--volume={CERTIFICATES}:{CERTIFICATES}:ro",
            *(f"--file={ROOT}/deploy/container/Containerfile", "--tag=bsimon", ROOT),
        )
        self.config = json.loads(self._buildah("inspect", "--type=image", "bsimon"))["Docker"]["config"]
        self.root = Path(self._buildah("mount", self._buildah("from", "--pull-never", "bsimon")))

    def runner(self, *options, **environment):
        """The start of a command that runs a program as the image's user, with nothing writable."""
        variables = [*self.config["Env"], *(f"{name}={value}" for name, value in environment.items())]
        return [
            *(require("systemd-nspawn"), *NSPAWN, f"--directory={self.root}", "--read-only"),
            *(f"--user={self.config['User'].partition(':')[0]}", "--kill-signal=SIGTERM"),
            *("--tmpfs=/tmp:ro", "--resolv-conf=off", "--timezone=off"),
            *(f"--setenv={variable}" for variable in variables),
            *options,
        ]

    def boot(self, unit, *options):
        """Runs systemd, without a network, until `unit` powers it off."""
        options = (*NSPAWN, f"--directory={self.root}", "--private-network", *options)
        return call("systemd-nspawn", *options, "--boot", f"systemd.unit={unit}")

    def _buildah(self, *arguments):
        return call("buildah", *self._storage, *arguments)
