"""Joins groups of rows whose means are close, for their spreads along the direction that best parts them."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.regimes.spreads import PRIOR_ROWS, group_moments, prior, tame_weights
from bsimon.core.simd import WIDTH, aligned, fma, load, maximum, pad, root, splat, spread, store

_OVERLAPPING = 1.9
"""Distance over the sum of the spreads. The halves of a Gaussian have 1.3, those of a uniform density 1.7."""


def join_overlapping(view: Floats, labels: Ints) -> Ints:
    """Join the groups `labels` (m,) of `view` (m, r), closest first, while their moments overlap."""
    count, dimensions = labels.max() + 1, view.shape[1]
    sizes, means, scatters = group_moments(view, labels, tame_weights(view, labels))
    typical = prior(sizes, scatters)
    # From here on the groups lie along the last axis, and each scatter includes the prior.
    sizes, means, scatters = pad(sizes, 1.0), pad(means.T), pad(scatters.T) + typical[:, :, None]
    table, group = np.full((count, len(sizes)), np.inf), np.arange(count)
    _join(sizes, means, scatters, typical, aligned((dimensions, dimensions + 1, WIDTH)), table, group)
    return np.asarray((np.cumsum(group == np.arange(count)) - 1)[group][labels])


@kernel
def _join(
    sizes: Floats, means: Floats, scatters: Floats, typical: Floats, work: Floats, table: Floats, group: Ints
) -> None:
    """Write the `group` (K,) that each has joined. `table` has each one's distance from earlier ones."""
    for a in range(len(group)):
        _measure(a, sizes, means, scatters, work, table[a, :a])
    while True:
        least, a, b = _OVERLAPPING, -1, -1
        for first in range(len(group)):
            for second in range(first + 1, len(group) if group[first] == first else 0):
                if table[second, first] < least and group[second] == second:
                    least, a, b = table[second, first], first, second
        if a < 0:
            return
        share = sizes[b] / (sizes[a] + sizes[b])
        for i in range(len(means)):
            for j in range(len(means)):
                between = (means[i, b] - means[i, a]) * ((means[j, b] - means[j, a]) * (sizes[a] * share))
                scatters[i, j, a] += scatters[i, j, b] - typical[i, j] + between
        for i in range(len(means)):
            means[i, a] += (means[i, b] - means[i, a]) * share
        sizes[a] += sizes[b]
        _measure(a, sizes, means, scatters, work, table[a])
        for other in range(len(group)):
            group[other] = a if group[other] == b else group[other]
            if other > a:
                table[other, a] = table[a, other]


@kernel
def _measure(a: int, sizes: Floats, means: Floats, scatters: Floats, work: Floats, distances: Floats) -> None:
    """From group `a` to the first so many as there are `distances`, which are written in whole vectors.

    The direction solves (C_a + C_b) x = gap, by Gaussian elimination on `work`, whose last column is the gap.
    """
    last, own = len(means), 1 / (sizes[a] + PRIOR_ROWS)
    for b in range(0, len(distances), WIDTH):
        other = 1.0 / (load(sizes, b) + PRIOR_ROWS)
        for i in range(last):
            store(work, (i, last, 0), spread(means, (i, a)) - load(means, (i, b)))
            for j in range(i, last):
                store(
                    work, (i, j, 0), fma(load(scatters, (i, j, b)), other, spread(scatters, (i, j, a)) * own)
                )
        length = splat(0.0)
        for i in range(last):
            inverse, gap = 1.0 / load(work, (i, i, 0)), load(work, (i, last, 0))
            length = fma(gap * gap, inverse, length)
            for k in range(i + 1, last):
                factor = 0.0 - load(work, (i, k, 0)) * inverse
                for j in range(k, last + 1):
                    store(work, (k, j, 0), fma(factor, load(work, (i, j, 0)), load(work, (k, j, 0))))
        variance = splat(0.0)
        for i in range(last - 1, -1, -1):
            rest, cross = load(work, (i, last, 0)), splat(0.0)
            for j in range(i + 1, last):
                rest -= load(work, (i, j, 0)) * load(work, (j, last, 0))
                cross = fma(spread(scatters, (i, j, a)), load(work, (j, last, 0)), cross)
            direction = rest / load(work, (i, i, 0))
            store(work, (i, last, 0), direction)
            variance = fma(
                fma(direction, spread(scatters, (i, i, a)), cross + cross), direction * own, variance
            )
        # Along that direction, the two variances add up to the gap's length.
        spreads = root(variance) + root(maximum(length - variance, 0.0))
        luck = root(1.0 + float(last) * (1 / sizes[a] + 1.0 / load(sizes, b)))
        store(distances, b, length / fma(luck, spreads, 1e-300))
