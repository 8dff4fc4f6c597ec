import os
import sys

from tests.support.programs import run_bsimon

PROGRAM = """
import sys

import numpy as np
from numba.core.runtime import rtsys

from bsimon.core.jit import allocating_kernel


@allocating_kernel
def squares(count):
    return np.cumsum(2 * np.arange(count) + 1)


print(squares(4), "compiler:", rtsys._init, "SciPy:", "scipy.linalg" in sys.modules)
"""


def test_a_cached_kernel_that_creates_arrays_runs_without_the_compiler_or_scipy(tmp_path):
    (program := tmp_path / "squares.py").write_text(PROGRAM)
    own = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (run_bsimon(program, command=[sys.executable], env=own) for _ in range(2))
    assert first.stdout.startswith("[ 1  4  9 16] compiler: True"), first.stderr
    assert second.stdout == "[ 1  4  9 16] compiler: False SciPy: False\n", second.stderr
