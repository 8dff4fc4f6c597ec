"""Lloyd's algorithm with greedy k-means++ seeds (Arthur and Vassilvitskii, 2007), on rows with gaps."""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.groups import group_sums, zero_nan
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDTH,
    Lanes,
    equal,
    fma,
    less,
    load,
    maximum,
    minimum,
    pad,
    splat,
    spread,
    store,
    total,
    where,
    whole_vectors,
)

_TRIALS = 3
_EQUAL = 1e-9
"""Costs that differ by this share are equal, or a change of units could choose between them."""


class Clustering(NamedTuple):
    centres: Floats
    """(K, d)"""
    labels: Ints
    """(n,)"""
    inertia: float


class _Columns(NamedTuple):
    readings: Floats
    """(d, padded n). The padding is NaN."""
    has_gaps: bool


def cluster(values: Floats, count: int, random: np.random.Generator, rounds: int) -> Clustering:
    """One run of k-means on `values` (n, d). With fewer than `count` distinct rows, it has fewer centres."""
    (rows, features), known = values.shape, zero_nan(values)
    columns = _Columns(pad(values.T, np.nan), has_gaps=known is not values)
    # `vdot` would wake the threads of BLAS, which then spin on the other cores.
    width, negligible = columns.readings.shape[1], 1e-12 * float(np.einsum("ij,ij->", known, known))
    nearest, centres = np.full(width, np.inf), np.empty((count, features))
    first, marks = int(random.integers(rows)), random.random((count - 1, _TRIALS))
    found = _seed(columns, rows, first, marks, negligible, np.empty((3, width)), nearest, centres)

    centres, labels, points = centres[:found], np.full(width, -1.0), whole_vectors(values)
    for _ in range(rounds):
        changed = _assign(columns, centres, labels, nearest)
        numbers = labels[:rows].astype(np.int64)
        if not changed:
            break
        sums, counts = (part[:, :features] for part in group_sums(points, numbers, len(centres)))
        np.divide(sums, counts, out=centres, where=counts > 0)
    occupied = np.bincount(numbers, minlength=len(centres)) > 0
    return Clustering(centres[occupied], (occupied.cumsum() - 1)[numbers], float(nearest.sum()))


def best_clustering(values: Floats, count: int, random: np.random.Generator, runs: int) -> Clustering:
    """The tightest of several runs, each to convergence."""
    results = [cluster(values, count, random, rounds=50) for _ in range(runs)]
    costs = [result.inertia for result in results]
    return next(result for result in results if result.inertia <= min(costs) + _EQUAL * max(costs))


@inline
def _distances(columns: _Columns, row: int, centres: Floats, centre: int) -> Lanes:
    """Squared, from a centre to a vector of rows, over the readings that each has."""
    squares = splat(0.0)
    for feature in range(len(columns.readings)):
        gap = load(columns.readings, (feature, row)) - spread(centres, (centre, feature))
        squares = squares + maximum(gap * gap, 0.0) if columns.has_gaps else fma(gap, gap, squares)
    return maximum(squares, 0.0)


@kernel
def _seed(
    columns: _Columns,
    rows: int,
    first: int,
    marks: Floats,
    negligible: float,
    work: Floats,
    nearest: Floats,
    centres: Floats,
) -> int:
    """Write seeds to `centres`, from row `first` on, and count them. `marks` are random, from 0 to 1."""
    weights, trial, best = work[0], work[1], work[2]
    cost = _try_seed(columns, first, centres, 0, nearest, weights)
    for seed in range(1, len(centres)):
        if cost <= negligible:
            return seed
        least, winner = np.inf, 0
        for mark in marks[seed - 1]:
            row = _draw(weights[:rows], mark * cost)
            own = _try_seed(columns, row, centres, seed, weights, trial)
            if own + _EQUAL * own < least:
                least, winner, best, trial = own, row, trial, best
        _take_row(columns.readings, winner, centres[seed])
        cost, weights, best = least, best, weights
    return len(centres)


@inline
def _take_row(columns: Floats, row: int, centre: Floats) -> None:
    for feature in range(len(columns)):
        centre[feature] = 0.0 if math.isnan(columns[feature, row]) else columns[feature, row]


@kernel
def _try_seed(
    columns: _Columns, row: int, centres: Floats, seed: int, nearest: Floats, trial: Floats
) -> float:
    """What one more seed, at `row`, would make of the distances to the `nearest` one. Returns their total."""
    _take_row(columns.readings, row, centres[seed])
    sums = splat(0.0)
    for first in range(0, len(nearest), WIDTH):
        distances = minimum(_distances(columns, first, centres, seed), load(nearest, first))
        store(trial, first, distances)
        sums += distances
    return float(total(sums))


@kernel
def _draw(weights: Floats, mark: float) -> int:
    """The row at which the running total of the `weights` reaches the `mark`."""
    row, left = 0, mark
    while row + WIDTH < len(weights) and total(load(weights, row)) < left:
        row, left = row + WIDTH, left - total(load(weights, row))
    while row + 1 < len(weights) and weights[row] < left:
        row, left = row + 1, left - weights[row]
    return row


@kernel
def _assign(columns: _Columns, centres: Floats, labels: Floats, nearest: Floats) -> bool:
    """Write each row's nearest centre and its distance. Says whether any label has changed."""
    changes = splat(0.0)
    for row in range(0, len(labels), WIDTH):
        least, label = splat(np.inf), splat(0.0)
        for centre in range(len(centres)):
            distances = _distances(columns, row, centres, centre)
            label, least = where(less(distances, least), centre, label), minimum(distances, least)
        changes += 1.0 - equal(label, load(labels, row))
        store(labels, row, label)
        store(nearest, row, least)
    return bool(total(changes))
