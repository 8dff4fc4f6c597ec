from itertools import product
from math import inf, nan

import numpy as np

from bsimon.core.jit import also_inline, kernel, seldom


@also_inline
def doubled(number):
    return 2 * number


@seldom
def halved(number):
    return number / 2


@kernel
def extremes(first, second):
    return min(first, second), max(first, second), max(first, second, 2), doubled(first), halved(second)


def test_a_kernel_takes_extremes_as_python_does_even_of_nan():
    for first, second in product((-3, 7, 0.5, nan, -inf), repeat=2):
        np.testing.assert_equal(extremes(first, second), extremes.py_func(first, second))
