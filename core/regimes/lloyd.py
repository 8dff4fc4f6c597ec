"""Lloyd's algorithm with greedy k-means++ seeds (Arthur and Vassilvitskii, 2007), on rows with gaps."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints


class Clustering(NamedTuple):
    centres: Floats
    """(K, d)"""
    labels: Ints
    """(n,)"""
    inertia: float


def cluster(values: Floats, count: int, random: np.random.Generator, rounds: int) -> Clustering:
    """One run of k-means on `values` (n, d). With fewer than `count` distinct rows, it has fewer centres."""
    present = ~np.isnan(values)
    known = np.where(present, values, 0.0)
    # A row's distance to a centre is its own squared length plus `terms` times the centre's coefficients.
    complete = present.all()
    terms = np.hstack([known, np.ones((len(known), 1)) if complete else present])
    lengths = np.einsum("ij,ij->i", known, known)

    def coefficients(centres: Floats) -> Floats:
        return np.hstack([-2 * centres, (centres**2).sum(axis=1, keepdims=True) if complete else centres**2])

    seeds = [int(random.integers(len(known)))]
    nearest = np.maximum(coefficients(known[seeds]) @ terms.T + lengths, 0.0)[0]
    while len(seeds) < count and nearest.sum() > 1e-12 * lengths.sum():
        cumulative = np.cumsum(nearest)
        candidates = np.searchsorted(cumulative, random.random(3) * cumulative[-1])
        trials = np.clip(coefficients(known[candidates]) @ terms.T + lengths, 0.0, nearest)
        best = _first_least(trials.sum(axis=1))
        seeds.append(int(candidates[best]))
        nearest = trials[best]

    centres, labels, rows = known[seeds], np.full(len(known), -1), np.arange(len(known))
    for _ in range(rounds):
        costs = terms @ coefficients(centres).T
        previous, labels = labels, costs.argmin(axis=1)
        if np.array_equal(previous, labels):
            break
        members = np.zeros_like(costs)
        members[rows, labels] = 1.0
        sums, counts = np.split(members.T @ terms, [known.shape[1]], axis=1)
        centres = np.where(counts > 0, sums / np.maximum(counts, 1), centres)
    occupied, labels = np.unique(labels, return_inverse=True)
    return Clustering(centres[occupied], labels, float((costs.min(axis=1) + lengths).sum()))


def best_clustering(values: Floats, count: int, random: np.random.Generator, runs: int) -> Clustering:
    """The tightest of several runs, each to convergence."""
    results = [cluster(values, count, random, rounds=50) for _ in range(runs)]
    return results[_first_least(np.array([result.inertia for result in results]))]


def _first_least(costs: Floats) -> int:
    """Costs that differ by rounding alone are equal, or a change of units could choose between them."""
    return int(np.argmax(costs <= costs.min() + 1e-9 * abs(costs.max())))
