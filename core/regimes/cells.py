"""Cells for a machine with one mode of operation, so that the indices have something to compare."""

import numpy as np

from bsimon.core.regimes.lloyd import cluster
from bsimon.core.regimes.partition import Partition, nearest_partition
from bsimon.core.regimes.sample import Sample, seeded
from bsimon.core.regimes.views import smooth_features

_MOST_CELLS = 3
_ROWS_PER_FEATURE = 8
_WINSOR = 2.5


def cell_count(sample: Sample) -> int:
    """As many cells as can each be given a volume, but two at least: the Davies-Bouldin index needs them."""
    return int(
        np.clip(len(sample.values) // (_ROWS_PER_FEATURE * (len(sample.features) + 1)), 2, _MOST_CELLS)
    )


def cut_cells(sample: Sample, count: int) -> Partition:
    """`count` cells of k-means, or equal slices of the longest axis if k-means leaves one nearly empty.

    A cell cut along the levels of a stepped sensor would be flat in it, so smooth ones are preferred.
    """
    smooth = smooth_features(sample.values)
    columns = np.flatnonzero(smooth) if smooth.any() else np.arange(len(smooth))
    features, metric, reach = sample.features[columns], sample.metric[columns], sample.reach[columns]
    values = sample.values[~sample.wild][:, columns]
    tamed = np.clip(values, -_WINSOR, _WINSOR) * metric

    centres, labels, _ = cluster(tamed, count, seeded(), rounds=20)
    if len(centres) == count and np.bincount(labels).min() >= len(labels) / (2 * count):
        return nearest_partition(features, metric, reach, centres / metric)

    tamed = np.nan_to_num(tamed)
    axis = np.linalg.eigh(tamed.T @ tamed)[1][:, -1]
    axis *= np.sign(axis[np.argmax(np.abs(axis) > 0.5 * np.abs(axis).max())])
    along = np.nan_to_num(values) * metric @ axis
    levels = np.unique(along.round(9))
    if len(levels) < 2:
        return nearest_partition(features, metric, reach, centres / metric)
    above = np.searchsorted(levels, np.quantile(along, np.arange(1, count) / count).round(9))
    above = np.unique(np.clip(above, 1, len(levels) - 1))
    cuts = (levels[above - 1] + levels[above]) / 2
    # A prototype just either side of each cut puts the boundary on it.
    offset = np.diff(cuts).min(initial=1.0) / 4
    places = np.column_stack([cuts - offset, cuts + offset]).ravel()
    cell_of = (np.arange(len(places)) + 1) // 2
    return nearest_partition(features, metric, reach, np.outer(places, axis) / metric, cell_of)
