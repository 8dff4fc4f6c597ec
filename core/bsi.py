"""The Boltzmann-Shannon index: does each regime's share of the rows match its share of the space?

    BSI = 1 - JSD(p, q), in bits

Bossi, Diggans and AlMomani, arXiv 2512.02397. core/volume.py measures the space.
"""

import math

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.jit import kernel


def bsi(population: Floats, resource: Floats) -> float:
    """The index between two vectors of amounts, each taken as shares of its sum. NaN if either sum is 0.

    >>> round(bsi(np.array([0.95, 0.05]), np.array([0.01, 0.99])), 5)
    0.18475
    """
    amounts = np.array([population, resource], np.float64)
    if not np.all(np.isfinite(amounts) & (amounts >= 0)):
        raise ValueError("shares must be finite and not negative")
    with np.errstate(divide="ignore"):
        return bsi_of_logs(amounts[0], np.log(amounts[1]), np.empty(len(resource)))


@kernel
def bsi_of_logs(counts: Floats, log_sizes: Floats, q: Floats) -> float:
    """The index of p in proportion to `counts` and q to exp(`log_sizes`). It leaves q, or NaN, in `q`."""
    rows, largest, space = 0.0, -math.inf, 0.0
    for k in range(len(counts)):
        rows += counts[k]
        largest = max(largest, log_sizes[k])
    for k in range(len(counts)):
        q[k] = math.exp(log_sizes[k] - largest)
        space += q[k]
    if not (rows > 0 and space > 0):
        return math.nan

    # 1 - JSD as a sum of terms that are not negative, so that an index near 0 keeps its digits.
    overlap = 0.0
    for k in range(len(counts)):
        q[k] /= space
        low, high = min(counts[k] / rows, q[k]), max(counts[k] / rows, q[k])
        if low > 0:
            ratio = low / high
            overlap += (low + high) * math.log1p(ratio) - low * math.log(ratio)
    return min(overlap / math.log(4.0), 1.0)
