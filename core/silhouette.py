"""The silhouette: whether rows are nearer to their own regime than to the next. From -1 to 1.

    silhouette = mean over rows of (b - a) / max(a, b)

a is the row's mean distance to the other rows of its regime, and b to the rows of the nearest other regime.
A row that is alone in its regime scores 0. Rousseeuw, Journal of Computational and Applied Mathematics 20,
1987.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bsimon.core.arrays import Floats, Ints
from bsimon.core.regimes.sample import spread_rows

_EXACT_ROWS = 10_000
_SAMPLED_ROWS = 5_000
_USUAL_FEATURES = 32
_LEAST_PEERS = 10
_BLOCK = 256


class Silhouette(NamedTuple):
    value: float
    rows: int
    """How many rows it is the mean of. If that is not all, their distances are to a sample too."""


def silhouette(values: Floats, labels: Ints) -> Silhouette:
    """Of `values` (n, d), none missing, under compact `labels` (n,). NaN unless there are 2 to n - 1 regimes.

    >>> round(silhouette(np.array([[0.0], [2.0], [8.0], [10.0]]), np.array([0, 0, 1, 1])).value, 4)
    0.746
    """
    counts = np.bincount(labels)
    if not 1 < len(counts) < len(labels):
        return Silhouette(math.nan, len(labels))
    thinning = math.sqrt(max(values.shape[1] / _USUAL_FEATURES, 1))
    most = len(labels) if len(labels) <= _EXACT_ROWS / thinning else int(_SAMPLED_ROWS / thinning)
    rows = spread_rows(len(labels), most)

    # Each regime lends peers of its own, so that a rare one is not missed.
    quota = most if most == len(labels) else max(most // len(counts), _LEAST_PEERS)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    peers = np.concatenate([own[spread_rows(len(own), quota)] for own in members])
    sizes, targets = np.minimum(counts, quota), values[peers]
    blocks = np.split(values[rows], range(_BLOCK, len(rows), _BLOCK))
    starts = np.cumsum(sizes) - sizes
    sums = np.vstack([np.add.reduceat(cdist(block, targets), starts, axis=1) for block in blocks])

    own = np.arange(len(rows)), labels[rows]
    means = sums / sizes
    means[own] = np.inf
    outside = means.min(axis=1)
    with np.errstate(invalid="ignore"):
        inside = sums[own] / (sizes[labels[rows]] - np.isin(rows, peers))
        scores = (outside - inside) / np.maximum(inside, outside)
    return Silhouette(float(np.nan_to_num(scores).mean()), len(rows))
