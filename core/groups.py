"""Sums and means of the readings in each group of rows. NumPy is slow to add up rows of a few columns."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.simd import WIDTH, equal, load, store, where, whole_vectors

_LONGEST_RUN = 32
"""So many rows of a wide table are still in the cache when their next block is added."""


def group_sums(points: Floats, labels: Ints, count: int) -> tuple[Floats, Floats]:
    """The sum (K, d) of each group's readings in `points` (n, d), and how many are not NaN.

    A row with a negative label is in no group.
    """
    rows = whole_vectors(points)
    sums, counts = np.zeros((2, count, rows.shape[1]))
    _add_up(rows, labels, sums, counts)
    return sums[:, : points.shape[1]], counts[:, : points.shape[1]]


def group_means(points: Floats, labels: Ints, count: int) -> Floats:
    """(K, d), with 0 where a group has no reading."""
    sums, counts = group_sums(points, labels, count)
    return sums / np.maximum(counts, 1)


def mean_of_present(points: Floats) -> Floats:
    """(d,) the same, over all rows."""
    return np.asarray(group_means(points, np.zeros(len(points), np.int64), 1)[0])


def without_means(points: Floats, groups: Ints) -> Floats:
    """`points`, (n, d), less the mean of each row's group. A missing reading becomes 0."""
    groups = groups + 1
    return zero_nan(points - group_means(points, groups, groups.max(initial=0) + 1).take(groups, axis=0))


def spread_within(points: Floats, groups: Ints) -> Floats:
    """(d,) the root mean square of `without_means`."""
    return np.sqrt(mean_of_present(without_means(points, groups) ** 2))


def extremes(points: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest reading (d,) of each column; NaN for one that has none."""
    columns = points.T.copy()
    return np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)


def zero_nan(values: Floats) -> Floats:
    """`values` itself, if it has no NaN."""
    missing = np.isnan(values)
    return np.where(missing, 0.0, values) if missing.any() else values


def runs(values: Ints | Floats) -> tuple[Ints, Ints]:
    """Where each run of equal `values` (n,) starts, and its length."""
    is_edge = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]


@kernel
def _add_up(points: Floats, labels: Ints, sums: Floats, counts: Floats) -> None:
    start = 0
    while start < len(points):
        label, stop = labels[start], start + 1
        # The sums over a run of one label stay in registers.
        while stop < min(len(points), start + _LONGEST_RUN) and labels[stop] == label:
            stop += 1
        for block in range(0, points.shape[1] if label >= 0 else 0, WIDTH):
            own, count = load(sums, (label, block)), load(counts, (label, block))
            for row in range(start, stop):
                readings = load(points, (row, block))
                present = equal(readings, readings)
                own, count = own + where(present, readings, 0.0), count + present
            store(sums, (label, block), own)
            store(counts, (label, block), count)
        start = stop
