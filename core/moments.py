"""Count, mean and scatter of a set of rows, in a form that grows by a row and merges without cancellation.

The moments of c columns are one row of a table, in blocks of W = padded(c) floats: the mean, how many
readings were missing, and the scatter matrix by its wrapped diagonals. Diagonal s holds the entries
(i, (i + s) mod c), so c // 2 + 1 of them cover a symmetric matrix, and each is updated with whole vectors.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Ints
from core.jit import inline, kernel
from core.simd import WIDTH, equal, fma, load, padded, store

MEAN, MISSING, SCATTER = range(3)
"""Where each part starts, in blocks. The first block of the scatter is its main diagonal."""

CHUNK = 32
"""How many rows' deviations are written out before any is read back at an offset, which would stall."""


class Moments(NamedTuple):
    """A table of moments. Entry 0 stays empty."""

    columns: int
    width: int
    counts: Ints
    """(entries,)"""
    values: Floats
    """(entries, entry_size(columns))"""
    deviations: Floats
    """(CHUNK, 2 W) scratch: each vector twice over, so that a load from column s on wraps round."""


def entry_size(columns: int) -> int:
    return (SCATTER + columns // 2 + 1) * padded(columns)


def deviation_scratch(columns: int) -> Floats:
    return np.zeros((CHUNK, 2 * padded(columns)))


@kernel
def add_rows(moments: Moments, targets: Ints, labels: Ints, rows: Floats, start: int, stop: int) -> None:
    """Add each row from `start` to `stop` to the entry `targets[label]`, by Welford's update."""
    columns, width, counts, values, deviations = moments
    for first in range(start, stop, CHUNK):
        last = min(first + CHUNK, stop)
        for row in range(first, last):
            if labels[row] >= 0:
                entry = targets[labels[row]]
                counts[entry] += 1
                share = 1.0 / counts[entry]
                weight = np.sqrt(1.0 - share)
                # Last block first, so that the second copy overwrites the padding of the first.
                for j in range(width - WIDTH, -1, -WIDTH):
                    mean = load(values, (entry, j))
                    deviation = load(rows, (row, j)) - mean
                    store(values, (entry, j), fma(deviation, share, mean))
                    store(deviations, (row - first, j), deviation * weight)
                    store(deviations, (row - first, columns + j), deviation * weight)
        for row in range(first, last):
            if labels[row] >= 0:
                entry = targets[labels[row]]
                for j in range(0, width, WIDTH):
                    deviation = load(deviations, (row - first, j))
                    for s in range(columns // 2 + 1):
                        place = (entry, (SCATTER + s) * width + j)
                        partner = load(deviations, (row - first, j + s))
                        store(values, place, fma(deviation, partner, load(values, place)))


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
    columns, width, counts, values, deviations = moments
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
    for j in range(0, width, WIDTH):
        deviation = load(deviations, (0, j))
        for s in range(columns // 2 + 1):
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
    return float(moments.values[entry, (SCATTER + gap) * moments.width + low])
