"""Count, mean and scatter of a set of rows, in a form that grows by a row and merges without cancellation.

The moments of c columns are one row of a table, in blocks of W = padded(c) floats: the mean, how many
readings were missing, and the scatter matrix by its wrapped diagonals. Diagonal s holds the entries
(i, (i + s) mod c), so c // 2 + 1 of them cover a symmetric matrix, and each is updated with whole vectors.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDTH, aligned, equal, fma, load, padded, store

MEAN, MISSING, SCATTER = range(3)
"""Where each part starts, in blocks. The first block of the scatter is its main diagonal."""

_GROUP, _GROUPS = 4, 24
_ZEROS = _GROUP * _GROUPS
_BAND = 12
"""So many diagonals are walked side by side. More would evict each other from the cache."""


class Moments(NamedTuple):
    """A table of moments. Entry 0 stays empty."""

    columns: int
    width: int
    counts: Ints
    """(entries,)"""
    values: Floats
    """(entries, (SCATTER + c // 2 + 1) W)"""
    deviations: Floats
    """Scratch lines: a vector twice over, so that a load from column s on wraps round. An odd number of cache
    lines each keeps them from evicting each other."""
    owners: Ints
    """Scratch: the label of each group of lines."""


def new_moments(columns: int) -> Moments:
    """A table with the empty entry alone."""
    width = padded(columns)
    values = np.zeros((1, (SCATTER + columns // 2 + 1) * width))
    deviations = aligned((_ZEROS + 1, 2 * width + WIDTH))
    return Moments(columns, width, np.zeros(1, np.int64), values, deviations, np.zeros(_GROUPS, np.int64))


def line_offset(buffer: Floats) -> int:
    """The first index at which vectors lie within one cache line each."""
    return -(buffer.ctypes.data // buffer.itemsize) % WIDTH


@kernel
def add_rows(
    moments: Moments, targets: Ints, labels: Ints, rows: Floats, start: int, stop: int, cursors: Ints
) -> None:
    """Add each row from `start` to `stop` to the entry `targets[label]`, by Welford's update.

    Deviations wait in groups of one label, so that a group costs one pass over the scatter. `cursors`, which
    is zero between calls, holds each label's next line.
    """
    columns, width, counts, values, deviations, owners = moments
    groups = 0
    for row in range(start, stop):
        label = labels[row]
        if label < 0:
            continue
        line = cursors[label]
        if line % _GROUP == 0:
            if groups == _GROUPS:
                _add_groups(moments, targets, groups, cursors)
                groups = 0
            line, owners[groups] = groups * _GROUP, label
            groups += 1
        cursors[label], entry = line + 1, targets[label]
        counts[entry] += 1
        share = 1.0 / counts[entry]
        weight = np.sqrt(1.0 - share)
        # Last block first, so that the second copy overwrites the padding of the first.
        for j in range(width - WIDTH, -1, -WIDTH):
            mean = load(values, (entry, j))
            deviation = load(rows, (row, j)) - mean
            store(values, (entry, j), fma(deviation, share, mean))
            store(deviations, (line, j), deviation * weight)
            store(deviations, (line, columns + j), deviation * weight)
    _add_groups(moments, targets, groups, cursors)


@kernel
def _add_groups(moments: Moments, targets: Ints, groups: int, cursors: Ints) -> None:
    columns, width, _, values, deviations, owners = moments
    diagonals = columns // 2 + 1
    for group in range(groups):
        entry, end, a = targets[owners[group]], cursors[owners[group]], group * _GROUP
        if end <= a + _GROUP:
            cursors[owners[group]] = 0
        # Rows are added in order, and zeros change nothing: how they were grouped leaves no trace.
        b = a + 1 if a + 1 < end else _ZEROS
        c = a + 2 if a + 2 < end else _ZEROS
        d = a + 3 if a + 3 < end else _ZEROS
        for band in range(0, diagonals, _BAND):
            for j in range(0, width, WIDTH):
                first, second = load(deviations, (a, j)), load(deviations, (b, j))
                third, fourth = load(deviations, (c, j)), load(deviations, (d, j))
                for s in range(band, min(band + _BAND, diagonals)):
                    place = (entry, (SCATTER + s) * width + j)
                    sums = fma(first, load(deviations, (a, j + s)), load(values, place))
                    sums = fma(second, load(deviations, (b, j + s)), sums)
                    sums = fma(third, load(deviations, (c, j + s)), sums)
                    store(values, place, fma(fourth, load(deviations, (d, j + s)), sums))


@kernel
def count_missing(
    moments: Moments, targets: Ints, labels: Ints, points: Floats, start: int, stop: int
) -> None:
    """Note the NaN among the same rows."""
    for row in range(start, stop):
        if labels[row] >= 0:
            for j in range(0, points.shape[1], WIDTH):
                place = (targets[labels[row]], MISSING * moments.width + j)
                point = load(points, (row, j))
                store(moments.values, place, load(moments.values, place) + (1.0 - equal(point, point)))


@kernel
def merge(moments: Moments, target: int, a: int, b: int) -> None:
    """Make `target` the moments of the rows of `a` and `b` together. It may be either of them."""
    columns, width, counts, values, deviations, _ = moments
    if counts[a] < counts[b]:
        a, b = b, a
    share = counts[b] / max(counts[a] + counts[b], 1)
    weight = np.sqrt(counts[a] * share)
    counts[target] = counts[a] + counts[b]
    for j in range(width - WIDTH, -1, -WIDTH):
        mean = load(values, (a, j))
        deviation = load(values, (b, j)) - mean
        store(values, (target, j), fma(deviation, share, mean))
        store(deviations, (0, j), deviation * weight)
        store(deviations, (0, columns + j), deviation * weight)
        at = MISSING * width + j
        store(values, (target, at), load(values, (a, at)) + load(values, (b, at)))
    for s in range(columns // 2 + 1):
        for j in range(0, width, WIDTH):
            deviation = load(deviations, (0, j))
            at = (SCATTER + s) * width + j
            within = load(values, (a, at)) + load(values, (b, at))
            store(values, (target, at), fma(deviation, load(deviations, (0, j + s)), within))


@inline
def empty(moments: Moments, entry: int) -> None:
    moments.counts[entry] = 0
    for j in range(0, moments.values.shape[1], WIDTH):
        store(moments.values, (entry, j), load(moments.values, (0, j)))


@inline
def scatter(moments: Moments, entry: int, i: int, j: int) -> float:
    """The sum over the rows of the product of their deviations in columns `i` and `j`."""
    low, high = min(i, j), max(i, j)
    gap = high - low
    if 2 * gap > moments.columns:
        low, gap = high, moments.columns - gap
    return float(moments.values[entry, np.uint64((SCATTER + gap) * moments.width + low)])
