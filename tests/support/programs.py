"""Running other programs, and waiting for them."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BSIMON = (sys.executable, "-m", "bsimon")
PATIENCE_SECONDS = 300
"""Long enough to compile every kernel on a busy machine."""


def require(program):
    """The program's path. Without it the test is skipped, or fails in CI."""
    path = shutil.which(program)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{program} is not installed; .ci/run names its package")
    return path


def wait_for(condition, what="the condition"):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_bsimon(*arguments, command=BSIMON, **options):
    """Run to its end, in a process of its own."""
    words = [*command, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)
