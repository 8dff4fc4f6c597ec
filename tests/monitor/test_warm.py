import os
import subprocess

from tests.support.programs import BSIMON, run_bsimon
from tests.support.readings import FLAGS, readings


def test_a_first_run_says_that_it_is_compiling(tmp_path):
    readings().write_csv(tmp_path / "rows.csv")
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [*BSIMON, "replay", tmp_path / "rows.csv", *FLAGS]
    with subprocess.Popen(command, env=cold, stderr=subprocess.PIPE, text=True) as replay:
        told = any("`bsimon warm` does it in advance" in line for line in replay.stderr)
        replay.kill()
    assert told


def test_after_warming_nothing_is_left_to_compile():
    assert run_bsimon("warm").returncode == 0
    assert "Compiled 0 kernels" in run_bsimon("warm").stderr
