"""Which null fits a table whose labels were given."""

from typing import Literal

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.centroids import compact, find_centroids
from bsimon.core.regimes.lloyd import best_clustering
from bsimon.core.regimes.sample import seeded, spread_rows

Null = Literal["shuffle", "shift", "gaussian"]

_STANDARD_ERRORS = 2.0
_SORTED_CORRELATION = 0.4
_BLOCK = 16
_NEAREST_SHARE = 0.98
_LOCAL_OPTIMUM = 1.5
"""How much more scatter than the best a run of k-means may leave."""
_MOST_ROWS = 2_000


def choose_null(values: Floats, labels: Ints, timed: bool) -> tuple[Null, Floats]:
    """For `values` (n, d) under compact `labels` (n,): the null, and each feature's weight (d,) under it.

    Labels that k-means made of standardised rows are judged on standardised rows.
    """
    values = values - values.mean(axis=0)
    spread = values.std(axis=0)
    plain = np.ones_like(spread)
    for weights in (plain, 1 / np.where(spread > 0, spread, 1.0)):
        if _is_kmeans(values * weights, labels):
            return "gaussian", weights
    return "shift" if rows_follow_on(values, labels, timed) else "shuffle", plain


def rows_follow_on(values: Floats, labels: Ints, timed: bool) -> bool:
    """Whether neighbouring rows are alike beyond sharing a regime, as rows merely sorted by label are not."""
    residuals = values - find_centroids(values, labels).centres[labels]
    if not timed and np.count_nonzero(np.diff(labels)) == labels.max():
        # Samples that were collected class by class are often a little alike, and are still no trajectory.
        return _is_correlated(residuals, _SORTED_CORRELATION)
    # A slow wander under much noise shows only in the means of blocks.
    blocks = np.add.reduceat(residuals, np.arange(0, len(residuals), _BLOCK))
    return _is_correlated(residuals, 0.0) or _is_correlated(blocks, 0.0)


def _is_correlated(series: Floats, least: float) -> bool:
    products = np.einsum("ij,ij->i", series[1:], series[:-1])
    beyond_chance = _STANDARD_ERRORS * np.linalg.norm(products)
    return bool(products.sum() > max(beyond_chance, least * np.square(series).sum()))


def _is_kmeans(values: Floats, labels: Ints) -> bool:
    """Whether k-means could have made the labels: rows are nearest to their own centre, and as tight."""
    centres = find_centroids(values, labels).centres
    rows = spread_rows(len(labels), _MOST_ROWS)
    values, labels = values[rows], labels[rows]
    nearest = (np.square(centres).sum(axis=1) - 2 * values @ centres.T).argmin(axis=1)
    if np.mean(nearest == labels) < _NEAREST_SHARE:
        return False
    best = best_clustering(values, len(centres), seeded(), runs=1).inertia
    return bool(find_centroids(values, compact(labels)).squares.sum() <= _LOCAL_OPTIMUM * best)
