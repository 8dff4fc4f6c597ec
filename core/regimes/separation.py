"""Whether two groups of rows lie apart, judged along the direction that best tells them from each other."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.quantiles import quantiles
from bsimon.core.regimes.spreads import group_moments, steadied, tame_weights
from bsimon.core.regimes.visits import count_visits, without_blips
from bsimon.core.regimes.wander import Track, same_regime
from bsimon.core.simd import WIDTH, fma, less, load, minimum, pad, splat, spread, store, where

_APART = 2.2
_DEEPEST_VALLEY = 0.15
"""The density between two regimes, as a share of the lower peak. A sine wave's values dip to about 0.4."""
_FREEDOM = 4.0
_CORE_WEIGHT = 0.4
_OUTLIER_WEIGHT = 0.05
_EDGES = np.arange(-2, 23) / 20
"""From one group's middle, 0, to the other's, 1. The density is counted over each four of these steps."""


class _Side(NamedTuple):
    """A group's rows along one direction."""

    ordered: Floats
    restless: float
    """Half the sum of the squared steps between them, in time order."""
    scatter: float

    @classmethod
    def of(cls, rows: Floats) -> list[Self]:
        """For each of the K directions of `rows`, (K, n)."""
        steps = rows[:, 1:] - rows[:, :-1]
        scatters = np.vecdot(rows, rows) - rows.sum(axis=1) ** 2 / rows.shape[1]
        return list(map(cls, np.sort(rows), (np.vecdot(steps, steps) / 2).tolist(), scatters.tolist()))


def join_undivided(view: Floats, labels: Ints, stretch: Ints, least: int, to_beat: int) -> Ints:
    """Refit the groups as a Student mixture and join them until a valley divides every pair.

    Groups of fewer than `least` rows are dissolved. Rows far from every group come back as -1. Once there
    are no more groups than `to_beat`, it gives up, and returns one.
    """
    weights = tame_weights(view, labels)
    while True:
        for _ in range(2):
            large = np.bincount(labels) >= least
            if large.sum() <= to_beat:
                return np.zeros(len(view), np.int64)
            labels = np.where(large, np.cumsum(large) - 1, -1)[labels]
            labels, weights, means, covariances = _refit(view, labels, weights)
        if np.bincount(labels, minlength=len(means)).min() < least:
            continue
        core = (weights > _CORE_WEIGHT) & without_blips(labels, len(means))
        same = same_regime(
            Track(view.compress(core, axis=0), labels[core], stretch[core]), means, covariances
        )
        group = (
            _connected(same)
            if same.any()
            else _pair_undivided(Track(view, labels, stretch), means, covariances)
        )
        if np.array_equal(group, np.arange(len(means))):
            return np.where(weights > _OUTLIER_WEIGHT, labels, -1)
        labels = group[labels]


def margins(view: Floats, labels: Ints) -> Floats:
    """(K,) each group's distance from the nearest other, over the sum of their spreads. -1 is no group."""
    view, labels = view.compress(labels >= 0, axis=0), labels[labels >= 0]
    sizes, means, scatters = group_moments(view, labels, tame_weights(view, labels))
    places = np.array([0.16, 0.5, 0.84])
    sides = _projections(view, labels, means, steadied(sizes, scatters))
    low, middle, high = np.stack([quantiles(np.sort(side), places) for side in sides], axis=1)
    # Entry (a, b) is along the direction from a to b, and entry (b, a) along its opposite.
    spreads = high - low
    apart = -(middle + middle.T) / ((spreads + spreads.T) / 2 + 1e-300)
    np.fill_diagonal(apart, np.inf)
    return np.asarray(apart.min(axis=1))


def _projections(view: Floats, labels: Ints, means: Floats, covariances: Floats) -> Iterator[Floats]:
    """Each group's n rows, (K, n), along the directions that best tell it from each group, towards that."""
    gaps = means - means[:, None]
    directions = np.linalg.solve(covariances[:, None] + covariances, gaps[..., None])[..., 0]
    return (own @ view.compress(labels == k, axis=0).T for k, own in enumerate(directions))


def _connected(linked: Flags) -> Ints:
    """The lowest node (K,) that each can reach through `linked` (K, K)."""
    group = np.arange(len(linked))
    for _ in range(len(linked)):
        group = np.where(linked, group, group[:, None]).min(axis=1)
    return group


def _pair_undivided(track: Track, means: Floats, covariances: Floats) -> Ints:
    """The group (K,) that each joins. None takes two at once, lest a stray one bridge two regimes."""
    visits = count_visits(track.labels, track.stretch, len(means)).effective.tolist()
    sides = [_Side.of(rows) for rows in _projections(track.view, track.labels, means, covariances)]
    flaws = {
        (a, b): _flaw(sides[a][b], sides[b][a], means.shape[1], min(visits[a], visits[b]))
        for a, b in combinations(range(len(means)), 2)
    }
    group, joined = np.arange(len(means)), set[int]()
    for a, b in sorted(flaws, key=lambda pair: -flaws[pair]):
        if flaws[a, b] > 1 and not joined & {a, b}:
            group[b] = a
            joined |= {a, b}
    return group


def _flaw(first: _Side, second: _Side, dimensions: int, visits: float) -> float:
    """Above 1, two groups are too close, or too many rows lie between them. Each faces the other."""
    restless, scatter = first.restless + second.restless, first.scatter + second.scatter
    memory = max(1 - restless / scatter, 0.0) if scatter > 0 else 0.0
    low, high = first.ordered, -second.ordered[::-1]
    (low_start, start, low_stop), (high_start, stop, high_stop) = (
        [side.item(len(side) * share // 100) for share in (16, 50, 84)] for side in (low, high)
    )
    if stop <= start:
        return np.inf
    # Few rows can be parted in some direction by luck, and so can a few visits under slow noise.
    luck = 1 + 2 * dimensions / (len(low) + len(high)) + 2 * memory / max(visits, 4)
    closeness = _APART * luck * (low_stop - low_start + high_stop - high_start) / 2 / (stop - start)

    edges = start + (stop - start) * _EDGES
    below = low.searchsorted(edges) + high.searchsorted(edges)
    counts = (below[4:] - below[:-4]).tolist()
    valley = (min(counts) + 1) / max(min(counts[0], counts[-1]), 1)
    return float(max(closeness, valley / _DEEPEST_VALLEY))


def _refit(view: Floats, labels: Ints, weights: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """One round of classification EM: new labels and row weights, and the means and covariances used."""
    sizes, means, scatters = group_moments(view, labels, weights)
    covariances = steadied(sizes, scatters)
    factors = np.linalg.cholesky(covariances)
    heights = np.log(sizes) - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    power = _FREEDOM + view.shape[1]
    # A density is a power of the Student denominator, so the likeliest is found without logarithms.
    handicaps = np.exp(2 / power * (heights.max() - heights))
    columns = pad(view.T)
    found = np.empty((2, columns.shape[1]))
    _classify(columns, np.ascontiguousarray(means), np.linalg.inv(factors), handicaps, found)
    return found[0, : len(view)].astype(np.int64), power / found[1, : len(view)], means, covariances


@kernel
def _classify(columns: Floats, means: Floats, whiten: Floats, handicaps: Floats, found: Floats) -> None:
    """Write each row's likeliest group, and its denominator there. `whiten` (K, r, r) is lower triangular."""
    for first in range(0, columns.shape[1], WIDTH):
        least, winner, denominator = splat(np.inf), splat(0.0), splat(_FREEDOM)
        for k in range(len(means)):
            own = splat(_FREEDOM)
            for i in range(len(columns)):
                whitened = splat(0.0)
                for j in range(i + 1):
                    gap = load(columns, (j, first)) - spread(means, (k, j))
                    whitened = fma(gap, spread(whiten, (k, i, j)), whitened)
                own = fma(whitened, whitened, own)
            wins = less(own * handicaps[k], least)
            winner, denominator = where(wins, k, winner), where(wins, own, denominator)
            least = minimum(own * handicaps[k], least)
        store(found, (0, first), winner)
        store(found, (1, first), denominator)
