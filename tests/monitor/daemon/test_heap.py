import platform
import subprocess
import sys

import pytest

from tests.support.programs import ROOT

PROGRAM = """
import os, numba
from benchmarks.processes import megabytes
from bsimon.monitor.daemon.heap import Heap

double = numba.njit(lambda number: 2 * number)
double(1)
before = megabytes(os.getpid(), "VmRSS")
Heap().tidy(now=0)
print(before - megabytes(os.getpid(), "VmRSS") > 10, double(2), double(0.25))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_the_compiler_gives_up_its_pages_and_still_compiles():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=ROOT).split() == [
        b"True",
        b"4",
        b"0.5",
    ]
