"""The weighted mean and covariance of each group of a view's rows."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.groups import group_means
from bsimon.core.jit import kernel
from bsimon.core.simd import WIDTH, fma, load, store, whole_vectors

PRIOR_ROWS = 4.0


def group_moments(view: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Each group's weight (K,), mean (K, r) and scatter (K, r, r). The label -1 is no group."""
    rows, count, dimensions = whole_vectors(view), labels.max() + 1, view.shape[1]
    sizes, means = np.zeros(count), np.zeros((count, rows.shape[1]))
    scatters = np.zeros((count, dimensions, rows.shape[1]))
    _add_up(rows, labels, weights, sizes, means, scatters)
    return sizes, means[:, :dimensions], scatters[:, :, :dimensions]


def prior(sizes: Floats, scatters: Floats) -> Floats:
    """The scatter of a few typical rows, which keeps a small group from being flat."""
    pooled = scatters.sum(axis=0) / sizes.sum()
    return np.asarray(PRIOR_ROWS * pooled + 1e-9 * np.eye(len(pooled)))


def steadied(sizes: Floats, scatters: Floats) -> Floats:
    """The covariances, with the `prior`."""
    return np.asarray((scatters + prior(sizes, scatters)) / (sizes + PRIOR_ROWS)[:, None, None])


def tame_weights(view: Floats, labels: Ints) -> Floats:
    """Weights (m,) that bound each row's part in its group's scatter."""
    sizes = np.bincount(labels)
    residuals = view - group_means(view, labels, len(sizes)).take(labels, axis=0)
    lengths = np.einsum("ij,ij->i", residuals, residuals) + 1e-12
    order = lengths.argsort()
    order = order[labels[order].astype(np.int16).argsort(kind="stable")]  # Short numbers sort by radix.
    medians = lengths[order[sizes.cumsum() - (sizes + 1) // 2]]
    return np.asarray(np.minimum(1.0, (2 + 6 / view.shape[1]) * medians[labels] / lengths))


@kernel
def _add_up(
    rows: Floats, labels: Ints, weights: Floats, sizes: Floats, means: Floats, scatters: Floats
) -> None:
    for row in range(len(rows)):
        k = labels[row]
        if k >= 0:
            sizes[k] += weights[row]
            for j in range(0, rows.shape[1], WIDTH):
                store(means, (k, j), fma(load(rows, (row, j)), weights[row], load(means, (k, j))))
    for group in range(len(sizes)):
        for j in range(0, rows.shape[1], WIDTH):
            store(means, (group, j), load(means, (group, j)) / sizes[group])
    for row in range(len(rows)):
        k = labels[row]
        if k >= 0:
            for j in range(0, rows.shape[1], WIDTH):
                deviations = (load(rows, (row, j)) - load(means, (k, j))) * weights[row]
                for i in range(scatters.shape[1]):
                    sums = fma(deviations, rows[row, i] - means[k, i], load(scatters, (k, i, j)))
                    store(scatters, (k, i, j), sums)
