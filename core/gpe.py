"""Geometric partition entropy: how evenly one feature's readings fill their range.

    GPE = H(l / sum(l)) / log K

l holds the lengths of the K intervals between K + 1 equally spaced quantiles, and H is Shannon's entropy.
Diggans and AlMomani, Entropy 24(10), 1432, 2022.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from bsimon.core.arrays import Flags, Floats

INTERVALS = 16


class PartitionEntropy(NamedTuple):
    entropy: Floats
    """(d,) from 0 to 1; NaN for a feature with fewer than two distinct readings."""
    tied: Flags
    """(d,) whether repeated readings left an interval of length 0, which lowers the figure."""


def gpe(values: Floats, intervals: int = INTERVALS) -> PartitionEntropy:
    """Of each column of `values` (n, d), in which NaN is missing. It costs one sort of each column.

    >>> gpe(np.linspace(3, 7, 100)[:, None]).entropy.round(9)
    array([1.])
    """
    if intervals < 2:
        raise ValueError("the partition entropy needs at least 2 intervals")
    if not len(values):
        values = np.full((1, values.shape[1]), np.nan)
    ordered = np.sort(values.T, axis=1)  # Missing readings go last, so each feature has places of its own.
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1, keepdims=True) - 1, 0)
    below, part = np.divmod(last * np.arange(intervals + 1), intervals)
    low, high = (np.take_along_axis(ordered, place, axis=1) for place in (below, np.minimum(below + 1, last)))
    lengths = np.diff(low - ordered[:, :1] + (high - low) * (part / intervals), axis=1)
    with np.errstate(invalid="ignore"):
        entropy = entr(lengths / lengths.sum(axis=1, keepdims=True)).sum(axis=1) / np.log(intervals)
    return PartitionEntropy(np.minimum(entropy, 1.0), (lengths == 0).any(axis=1) & ~np.isnan(entropy))
