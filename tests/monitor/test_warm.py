import os
import subprocess

import polars as pl
import pytest

import bsimon
from bsimon.core.drift.stepping import advance
from bsimon.core.model import compile_detector
from bsimon.core.simd import padded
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


@pytest.mark.parametrize("sensors", [0, 4])
def test_the_kernel_that_is_compiled_ahead_is_the_one_that_a_stream_needs(sensors):
    table = readings().with_columns(state=(pl.int_range(pl.len()) // 20 % 3).cast(pl.String))
    bsimon.replay(table if sensors else table.select("state"), state="state", baseline=500)
    needed = set(advance.signatures)
    compile_detector(padded(sensors))
    assert set(advance.signatures) == needed
