"""k-means: a row belongs to the nearest centre, in the user's metric."""

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.regimes.cells import cell_count
from bsimon.core.regimes.lloyd import best_clustering
from bsimon.core.regimes.partition import Partition, nearest_partition
from bsimon.core.regimes.sample import Sample, seeded
from bsimon.core.regimes.search import Groups

_ROWS_IN_ALL_RUNS = 20_000


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    centres = find_centres(sample, groups, count)
    return nearest_partition(sample.features, sample.metric, sample.reach, centres / sample.metric)


def find_centres(sample: Sample, groups: Groups, count: int | None) -> Floats:
    """The centres (K, u) that leave the least sum of squared distances, over several starts."""
    values = sample.values[~sample.wild] * sample.metric
    runs = int(np.clip(_ROWS_IN_ALL_RUNS // len(values), 4, 30))
    return best_clustering(values, centre_count(sample, groups, count), seeded(), runs).centres


def centre_count(sample: Sample, groups: Groups, count: int | None) -> int:
    """As many as the user wants, or as lie apart, or else a few cells."""
    return count or (groups.count if groups.count > 1 else cell_count(sample))
