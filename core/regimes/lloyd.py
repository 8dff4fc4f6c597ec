"""Lloyd's algorithm with greedy k-means++ seeds (Arthur and Vassilvitskii, 2007), on rows with gaps."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.groups import group_sums, zero_nan
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDTH,
    Lanes,
    equal,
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


class Clustering(NamedTuple):
    centres: Floats
    """(K, d)"""
    labels: Ints
    """(n,)"""
    inertia: float


def cluster(values: Floats, count: int, random: np.random.Generator, rounds: int) -> Clustering:
    """One run of k-means on `values` (n, d). With fewer than `count` distinct rows, it has fewer centres."""
    rows, known, columns = len(values), zero_nan(values), pad(values.T, np.nan)
    width, negligible = columns.shape[1], 1e-12 * float(np.vdot(known, known))
    nearest, trials, totals = np.full(width, np.inf), np.empty((_TRIALS, width)), np.empty(_TRIALS)

    seeds: list[int] = []
    candidates = np.array([random.integers(rows)])
    while True:
        _try_seeds(columns, known.take(candidates, axis=0), nearest, trials, totals)
        best = _first_least(totals.tolist()[: len(candidates)])
        seeds.append(candidates.item(best))
        nearest[:] = trials[best]
        if len(seeds) >= count or totals[best] <= negligible:
            break
        candidates = np.empty(_TRIALS, np.int64)
        _draw(nearest[:rows], random.random(_TRIALS) * totals[best], candidates)

    centres, labels, points = known.take(seeds, axis=0), np.full(width, -1.0), whole_vectors(values)
    for _ in range(rounds):
        changed = _assign(columns, centres, labels, nearest)
        numbers = labels[:rows].astype(np.int64)
        if not changed:
            break
        sums, counts = (part[:, : len(columns)] for part in group_sums(points, numbers, len(centres)))
        np.divide(sums, counts, out=centres, where=counts > 0)
    occupied = np.bincount(numbers, minlength=len(centres)) > 0
    return Clustering(centres[occupied], (occupied.cumsum() - 1)[numbers], float(nearest.sum()))


def best_clustering(values: Floats, count: int, random: np.random.Generator, runs: int) -> Clustering:
    """The tightest of several runs, each to convergence."""
    results = [cluster(values, count, random, rounds=50) for _ in range(runs)]
    return results[_first_least([result.inertia for result in results])]


def _first_least(costs: list[float]) -> int:
    """Costs that differ by rounding alone are equal, or a change of units could choose between them."""
    bound = min(costs) + 1e-9 * max(costs)
    return [cost <= bound for cost in costs].index(True)


@inline
def _distances(columns: Floats, row: int, centres: Floats, centre: int) -> Lanes:
    """Squared, from a centre to a vector of rows, over the readings that each has. `columns` is (d, N)."""
    squares = splat(0.0)
    for feature in range(len(columns)):
        gap = load(columns, (feature, row)) - spread(centres, (centre, feature))
        squares += maximum(gap * gap, 0.0)
    return squares


@kernel
def _try_seeds(columns: Floats, seeds: Floats, nearest: Floats, trials: Floats, totals: Floats) -> None:
    """What each of `seeds` would make of the rows' distances to their `nearest` seed, and of their total."""
    for seed in range(len(seeds)):
        sums = splat(0.0)
        for row in range(0, len(nearest), WIDTH):
            distances = minimum(_distances(columns, row, seeds, seed), load(nearest, row))
            store(trials, (seed, row), distances)
            sums += distances
        totals[seed] = total(sums)


@kernel
def _draw(weights: Floats, marks: Floats, rows: Ints) -> None:
    """The row at which the running total of the `weights` reaches each of the `marks`."""
    for draw in range(len(marks)):
        row, left = 0, marks[draw]
        while row + WIDTH < len(weights) and total(load(weights, row)) < left:
            row, left = row + WIDTH, left - total(load(weights, row))
        while row + 1 < len(weights) and weights[row] < left:
            row, left = row + 1, left - weights[row]
        rows[draw] = row


@kernel
def _assign(columns: Floats, centres: Floats, labels: Floats, nearest: Floats) -> bool:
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
