"""Whether two groups of rows lie apart, judged along the direction that best tells them from each other."""

from itertools import combinations

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.regimes.visits import count_visits, without_blips
from bsimon.core.regimes.wander import Track, same_regime

_OVERLAPPING = 1.9
"""Distance over the sum of the spreads. The halves of a Gaussian have 1.3, those of a uniform density 1.7."""
_APART = 2.2
_DEEPEST_VALLEY = 0.15
"""The density between two regimes, as a share of the lower peak. A sine wave's values dip to about 0.4."""
_FREEDOM = 4.0
_PRIOR_ROWS = 4.0
_CORE_WEIGHT = 0.4
_OUTLIER_WEIGHT = 0.05


def join_overlapping(view: Floats, labels: Ints) -> Ints:
    """Join the groups `labels` (m,) of `view` (m, r), closest first, while their moments overlap."""
    count = labels.max() + 1
    sizes, means, scatters = _moments(view, labels, _tame_weights(view, labels))
    prior = _prior(sizes, scatters)

    def distances(a: Ints, b: Ints) -> Floats:
        first, second = ((scatters[k] + prior) / (sizes[k] + _PRIOR_ROWS)[:, None, None] for k in (a, b))
        gap = means[a] - means[b]
        direction = np.linalg.solve(first + second, gap[:, :, None])
        spreads = [np.sqrt(direction.mT @ covariance @ direction).ravel() for covariance in (first, second)]
        luck = np.sqrt(1 + view.shape[1] * (1 / sizes[a] + 1 / sizes[b]))
        return np.asarray((direction[:, :, 0] * gap).sum(axis=1) / (luck * sum(spreads) + 1e-300))

    table, group = np.full((count, count), np.inf), np.arange(count)
    pairs = np.triu_indices(count, 1)
    table[pairs] = distances(*pairs)
    while table.min() < _OVERLAPPING:
        a, b = divmod(int(table.argmin()), count)
        gap, size = means[b] - means[a], sizes[a] + sizes[b]
        scatters[a] += scatters[b] + np.outer(gap, gap) * sizes[a] * sizes[b] / size
        means[a] += gap * sizes[b] / size
        sizes[a], group[group == b] = size, a
        table[b], table[:, b] = np.inf, np.inf
        others = np.unique(group[group != a])
        table[np.minimum(others, a), np.maximum(others, a)] = distances(np.array([a]), others)
    return np.unique(group, return_inverse=True)[1][labels]


def join_undivided(view: Floats, labels: Ints, stretch: Ints, least: int) -> Ints:
    """Refit the groups as a Student mixture and join them until a valley divides every pair.

    Groups of fewer than `least` rows are dissolved. Rows far from every group come back as -1.
    """
    weights = _tame_weights(view, labels)
    while True:
        for _ in range(2):
            large = np.bincount(labels) >= least
            if large.sum() < 2:
                return np.zeros(len(view), np.int64)
            labels = np.where(large, np.cumsum(large) - 1, -1)[labels]
            labels, weights, means, covariances = _refit(view, labels, weights)
        if np.bincount(labels, minlength=len(means)).min() < least:
            continue
        core = (weights > _CORE_WEIGHT) & without_blips(labels, len(means))
        same = same_regime(Track(view[core], labels[core], stretch[core]), means, covariances)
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
    view, labels = view[labels >= 0], labels[labels >= 0]
    sizes, means, scatters = _moments(view, labels, _tame_weights(view, labels))
    covariances = (scatters + _prior(sizes, scatters)) / (sizes + _PRIOR_ROWS)[:, None, None]
    members = [view[labels == k] for k in range(len(means))]
    nearest = np.full(len(means), np.inf)
    for a, b in combinations(range(len(means)), 2):
        direction = np.linalg.solve(covariances[a] + covariances[b], means[b] - means[a])
        (_, start, _), (_, stop, _) = sides = [
            np.quantile(members[k] @ direction, [0.16, 0.5, 0.84]) for k in (a, b)
        ]
        margin = (stop - start) / (np.ptp(sides, axis=1).sum() / 2 + 1e-300)
        nearest[[a, b]] = np.minimum(nearest[[a, b]], margin)
    return nearest


def _connected(linked: Flags) -> Ints:
    """The lowest node (K,) that each can reach through `linked` (K, K)."""
    group = np.arange(len(linked))
    for _ in range(len(linked)):
        group = np.where(linked, group, group[:, None]).min(axis=1)
    return group


def _pair_undivided(track: Track, means: Floats, covariances: Floats) -> Ints:
    """The group (K,) that each joins. None takes two at once, lest a stray one bridge two regimes."""
    members = [track.view[track.labels == k] for k in range(len(means))]
    visits = count_visits(track.labels, track.stretch, len(means)).effective
    flaws = {
        (a, b): _flaw(
            members[a],
            members[b],
            np.linalg.solve(covariances[a] + covariances[b], means[b] - means[a]),
            min(visits[a], visits[b]),
        )
        for a, b in combinations(range(len(means)), 2)
    }
    group, joined = np.arange(len(means)), set[int]()
    for a, b in sorted(flaws, key=lambda pair: -flaws[pair]):
        if flaws[a, b] > 1 and not joined & {a, b}:
            group[b] = a
            joined |= {a, b}
    return group


def _flaw(first: Floats, second: Floats, direction: Floats, visits: float) -> float:
    """Above 1, two groups of rows (n, r) are too close, or too many rows lie between them."""
    low, high = first @ direction, second @ direction
    restless = sum(np.diff(side) @ np.diff(side) for side in (low, high)) / 2
    scatter = sum(side @ side - side.sum() ** 2 / len(side) for side in (low, high))
    memory = max(1 - restless / scatter, 0.0) if scatter > 0 else 0.0
    low.sort()
    high.sort()
    (low_start, start, low_stop), (high_start, stop, high_stop) = (
        side[[len(side) * 16 // 100, len(side) // 2, len(side) * 84 // 100]] for side in (low, high)
    )
    if stop <= start:
        return np.inf
    # Few rows can be parted in some direction by luck, and so can a few visits under slow noise.
    luck = 1 + 2 * len(direction) / (len(low) + len(high)) + 2 * memory / max(visits, 4)
    closeness = _APART * luck * (low_stop - low_start + high_stop - high_start) / 2 / (stop - start)

    places, half_width = start + (stop - start) * np.arange(21) / 20, (stop - start) / 10
    both = np.sort(np.concatenate([low, high]), kind="stable")
    counts = np.searchsorted(both, places + half_width) - np.searchsorted(both, places - half_width)
    valley = (counts.min() + 1) / max(min(counts[0], counts[-1]), 1)
    return float(max(closeness, valley / _DEEPEST_VALLEY))


def _refit(view: Floats, labels: Ints, weights: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """One round of classification EM: new labels and row weights, and the means and covariances used."""
    sizes, means, scatters = _moments(view, labels, weights)
    covariances = (scatters + _prior(sizes, scatters)) / (sizes + _PRIOR_ROWS)[:, None, None]
    factors = np.linalg.cholesky(covariances)
    lengths = np.empty((len(means), len(view)))
    for k, whiten in enumerate(np.linalg.inv(factors)):
        whitened = whiten @ view.T - (whiten @ means[k])[:, None]
        lengths[k] = np.einsum("ij,ij->j", whitened, whitened)
    heights = np.log(sizes) - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    power = _FREEDOM + view.shape[1]
    labels = (heights[:, None] - power / 2 * np.log(_FREEDOM + lengths)).argmax(axis=0)
    return labels, power / (_FREEDOM + lengths[labels, np.arange(len(view))]), means, covariances


def _moments(view: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each group's weight (K,), mean (K, r) and scatter (K, r, r)."""
    count, dimensions = labels.max() + 1, view.shape[1]
    sizes, means = np.empty(count), np.empty((count, dimensions))
    scatters = np.empty((count, dimensions, dimensions))
    for k in range(count):
        rows = np.flatnonzero(labels == k)
        block, weight = view[rows], weights[rows]
        sizes[k] = weight.sum()
        means[k] = weight @ block / sizes[k]
        block -= means[k]
        scatters[k] = (block.T * weight) @ block
    return sizes, means, scatters


def _prior(sizes: Floats, scatters: Floats) -> Floats:
    """The scatter of a few typical rows, which keeps a small group from being flat."""
    pooled = scatters.sum(axis=0) / sizes.sum()
    return np.asarray(_PRIOR_ROWS * pooled + 1e-9 * np.eye(len(pooled)))


def _tame_weights(view: Floats, labels: Ints) -> Floats:
    """Weights (m,) that bound each row's part in its group's scatter."""
    sizes = np.bincount(labels)
    sums = np.column_stack([np.bincount(labels, column) for column in view.T])
    residuals = view - (sums / sizes[:, None])[labels]
    lengths = np.einsum("ij,ij->i", residuals, residuals) + 1e-12
    medians = lengths[np.lexsort((lengths, labels))][np.cumsum(sizes) - (sizes + 1) // 2]
    return np.asarray(np.minimum(1.0, (2 + 6 / view.shape[1]) * medians[labels] / lengths))
