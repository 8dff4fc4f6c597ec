"""Count, mean and scatter of a set of rows, in a form that grows by a row and merges without cancellation.

The moments of c columns are one row of a table, in blocks of W = padded(c) floats: the mean, how many
readings were missing, and the scatter matrix by its wrapped diagonals. Diagonal s holds the entries
(i, (i + s) mod c), so c // 2 + 1 of them cover a symmetric matrix, and each is updated with whole vectors.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDTH, aligned, equal, fma, load, padded, slides, store

MEAN, MISSING, SCATTER = range(3)
"""Where each part starts, in blocks. The first block of the scatter is its main diagonal."""

_LINES = 64
"""The deviations of so many rows wait to be added to the scatter together."""
_END = -1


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
    chains: Ints
    """(2, lines) scratch: the first line of each label, and the next line with each line's label."""


def new_moments(columns: int) -> Moments:
    """A table with the empty entry alone."""
    width = padded(columns)
    values = np.zeros((1, (SCATTER + columns // 2 + 1) * width))
    deviations = aligned((_LINES, 2 * width + WIDTH))
    return Moments(columns, width, np.zeros(1, np.int64), values, deviations, np.zeros((2, _LINES), np.int64))


def line_offset(buffer: Floats) -> int:
    """The first index at which vectors lie within one cache line each."""
    return -(buffer.ctypes.data // buffer.itemsize) % WIDTH


@kernel
def add_rows(
    moments: Moments, targets: Ints, labels: Ints, rows: Floats, start: int, stop: int, cursors: Ints
) -> None:
    """Add each row from `start` to `stop` to the entry `targets[label]`, by Welford's update.

    The rows of a label are added in order, so how they were batched leaves no trace. `cursors`, which is zero
    between calls, holds each label's last line, counted from 1.
    """
    columns, width, counts, values, deviations, chains = moments
    for first in range(start, stop, _LINES):
        present = 0
        for line in range(min(_LINES, stop - first)):
            label = labels[first + line]
            if label < 0:
                continue
            # Unsigned indices spare the check for negative ones.
            entry, before = np.uint64(targets[np.uint64(label)]), cursors[np.uint64(label)]
            if before:
                chains[1, np.uint64(before - 1)] = line
            else:
                chains[0, present] = line
                present += 1
            cursors[np.uint64(label)], chains[1, line] = line + 1, _END
            counts[entry] += 1
            share = 1.0 / counts[entry]
            weight = np.sqrt(1.0 - share)
            # Last block first, so that the second copy overwrites the padding of the first.
            for j in range(width - WIDTH, -1, -WIDTH):
                mean, place = load(values, (entry, j)), (entry, SCATTER * width + j)
                deviation = load(rows, (first + line, j)) - mean
                store(values, (entry, j), fma(deviation, share, mean))
                deviation *= weight
                store(deviations, (line, j), deviation)
                store(deviations, (line, columns + j), deviation)
                store(values, place, fma(deviation, deviation, load(values, place)))
        for head in chains[0, :present]:
            label = labels[first + head]
            cursors[label] = 0
            for diagonal in range(1, columns // 2 + 1, WIDTH):
                for j in range(0, width, WIDTH):
                    _add_products(moments, targets[label], head, diagonal, j)


@inline
def _add_products(moments: Moments, entry: int, line: int, diagonal: int, j: int) -> None:
    """Add a chain of lines to one block of eight diagonals, or of as many as are left."""
    columns, width, _, values, deviations, chains = moments
    at, last = (SCATTER + diagonal) * width + j, (SCATTER + columns // 2) * width + j
    a, b = load(values, (entry, at)), load(values, (entry, min(at + width, last)))
    c, d = load(values, (entry, min(at + 2 * width, last))), load(values, (entry, min(at + 3 * width, last)))
    e, f = load(values, (entry, min(at + 4 * width, last))), load(values, (entry, min(at + 5 * width, last)))
    g, h = load(values, (entry, min(at + 6 * width, last))), load(values, (entry, min(at + 7 * width, last)))
    while line != _END:
        own, start = load(deviations, (line, j)), j + diagonal - 1
        s = slides(load(deviations, (line, start)), load(deviations, (line, start + WIDTH)))
        a, b, c, d = fma(own, s[0], a), fma(own, s[1], b), fma(own, s[2], c), fma(own, s[3], d)
        e, f, g, h = fma(own, s[4], e), fma(own, s[5], f), fma(own, s[6], g), fma(own, s[7], h)
        line = chains[1, np.uint64(line)]
    for sums in (a, b, c, d, e, f, g, h):
        if at <= last:
            store(values, (entry, at), sums)
        at += width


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
