"""A mixture with a full covariance for each regime, fitted by expectation-maximisation."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.regimes import kmeans
from bsimon.core.regimes.cells import cell_count
from bsimon.core.regimes.gaussians import fit_gaussians
from bsimon.core.regimes.lloyd import best_clustering
from bsimon.core.regimes.partition import Partition, likeliest_partition
from bsimon.core.regimes.sample import Sample, seeded
from bsimon.core.regimes.search import Groups
from bsimon.core.regimes.views import complete

_MOST_ROUNDS = 60
_MOST_PRODUCTS = 3e9
_TOLERANCE = 1e-4
_LEAST_VARIANCE = 1e-4
"""Of a feature's whole variance. A sensor that is constant in a regime may stir without leaving it."""


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """Groups that lie well apart are a converged mixture already. Otherwise it starts from k-means."""
    if groups.count > 1 and count in (None, groups.count):
        return partition_from_labels(sample, groups.labels)
    values = complete(sample.values[~sample.wild])
    start = best_clustering(values * sample.metric, count or cell_count(sample), seeded(), runs=5).labels
    fitted = _expect_and_maximise(values, start, sample.floor + _LEAST_VARIANCE)
    labels = np.full(len(sample.values), -1)
    labels[~sample.wild] = fitted if np.array_equal(np.unique(fitted), np.unique(start)) else start
    partition = partition_from_labels(sample, labels)
    # A density that was fitted to a few outliers may win no row at all.
    every_one_used = len(np.unique(partition.assign(sample.points))) == len(partition.regime_of)
    return partition if every_one_used else kmeans.learn(sample, groups, count)


def partition_from_labels(sample: Sample, labels: Ints) -> Partition:
    """One density for each of the `labels` (m,) of the sample's rows; -1 is an outlier."""
    sizes = np.bincount(labels[labels >= 0])
    densities = fit_gaussians(sample.values, labels, len(sizes), sample.floor + _LEAST_VARIANCE)
    shares = sizes / sizes.sum()
    return likeliest_partition(sample.features, sample.reach, densities, shares, sample.points[labels >= 0])


def _expect_and_maximise(values: Floats, labels: Ints, floor: Floats) -> Ints:
    rows, features = values.shape
    memberships = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
    scores, likelihood = np.empty_like(memberships), -np.inf
    for _ in range(int(np.clip(_MOST_PRODUCTS / (memberships.size * features**2), 2, _MOST_ROUNDS))):
        for k, weights in enumerate(memberships):
            size = weights.sum() + 1e-12
            residuals = values - weights @ values / size
            factor = np.linalg.cholesky((residuals.T * weights) @ residuals / size + np.diag(floor))
            whitened = residuals @ np.linalg.inv(factor).T
            log_height = np.log(size / rows) - np.log(np.diag(factor)).sum()
            scores[k] = log_height - np.einsum("ij,ij->i", whitened, whitened) / 2
        peaks = scores.max(axis=0)
        memberships = np.exp(scores - peaks)
        totals = memberships.sum(axis=0)
        memberships /= totals
        previous, likelihood = likelihood, float(np.mean(peaks + np.log(totals)))
        if likelihood - previous < _TOLERANCE:
            break
    return np.asarray(scores.argmax(axis=0))
