"""The null for labels that were derived from the rows: one Gaussian, clustered in the same way."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.centroids import compact
from bsimon.core.ecp.choice import rows_follow_on
from bsimon.core.ecp.relabel import score, summands
from bsimon.core.jit import kernel
from bsimon.core.regimes.learn import learn_regimes
from bsimon.core.regimes.lloyd import best_clustering
from bsimon.core.regimes.sample import seeded
from bsimon.core.scaler import fit_scaler

Clusterer = Callable[[Floats, int], Ints]
"""Labels (n,) for rows (n, d) and a number of regimes. It raises ValueError if it cannot find so many."""

_MOST_MEMORY = 0.999


def quick_kmeans(values: Floats, count: int) -> Ints:
    return best_clustering(values, count, seeded(), runs=2).labels


def clusterer_of(method: str) -> Clusterer:
    """One of the regime learners."""

    def cluster(values: Floats, count: int) -> Ints:
        scaler = fit_scaler(values, standardise=False)
        points = scaler.standardise(values)
        return learn_regimes(points, scaler, None, count=count, method=method).assign(points)

    return cluster


def gaussian_scores(
    values: Floats, labels: Ints, timed: bool, clusterer: Clusterer, count: int
) -> Iterator[float]:
    """The index of up to `count` Gaussian tables like the centred `values` (n, d), each clustered anew.

    Each has exactly the covariance of `values`, which removes the error of estimating it from the test.
    Where rows follow on from each other, each principal axis keeps its correlation from row to row.
    """
    axes, sizes, directions = np.linalg.svd(values, full_matrices=False)
    rank = min(int(np.count_nonzero(sizes > 1e-12 * sizes[0])), len(values) - 1)
    axes, shape = axes[:, :rank], sizes[:rank, None] * directions[:rank]
    if values.shape[1] > len(values):
        shape = np.diag(sizes[:rank])  # The same distances, in far fewer columns.
    memory = _memory(axes) if rows_follow_on(values, labels, timed) else np.zeros(rank)
    # A stream of its own: test data is often drawn from the seed that the learners use.
    random = seeded().spawn(1)[0]
    for _ in range(count):
        noise = random.standard_normal((len(values), rank))
        _correlate(noise, memory)
        table = np.linalg.qr(noise - noise.mean(axis=0))[0] @ shape
        with suppress(ValueError):
            yield score(summands(table), compact(clusterer(table, int(labels.max()) + 1)))


def _memory(axes: Floats) -> Floats:
    """The correlation from row to row of each unit column, on the high side: too little would reject noise.

    To the estimate it adds the bias of a short series, and one standard error.
    """
    seen = np.clip(1 - np.square(np.diff(axes, axis=0)).sum(axis=0) / 2, 0, 1)
    margin = (1 + 4 * seen) / len(axes) + np.sqrt((1 - seen**2) / len(axes))
    return np.asarray(np.minimum(seen + margin, _MOST_MEMORY))


@kernel
def _correlate(noise: Floats, memory: Floats) -> None:
    """Turn each column of white noise into a stationary first-order autoregression."""
    for row in range(1, len(noise)):
        for j in range(len(memory)):
            noise[row, j] = memory[j] * noise[row - 1, j] + (1 - memory[j] ** 2) ** 0.5 * noise[row, j]
