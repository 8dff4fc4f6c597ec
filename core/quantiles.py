"""Quantiles of what is sorted already. On small arrays, NumPy's own spend most of their time on checks."""

import numpy as np

from bsimon.core.arrays import Floats


def quantiles(ordered: Floats, shares: Floats) -> Floats:
    """(q, ...) for the `shares` (q,), along the last axis, as `numpy.quantile` interpolates them."""
    last = ordered.shape[-1] - 1
    below = (shares * last).astype(np.int64)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, last)]
    return np.asarray(low + (high - low) * (shares * last - below)).T


def median(values: Floats) -> Floats:
    """Of each column. There must be a value, and no NaN."""
    ordered = values.T.copy()
    ordered.sort()
    return np.asarray((ordered[..., (len(values) - 1) // 2] + ordered[..., len(values) // 2]) / 2)
