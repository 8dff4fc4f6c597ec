"""k-means: a row belongs to the nearest centre, in the user's metric."""

import numpy as np

from core.regimes.cells import cell_count
from core.regimes.lloyd import best_clustering
from core.regimes.partition import Partition, nearest_partition
from core.regimes.sample import Sample, seeded
from core.regimes.search import Groups

_ROWS_IN_ALL_RUNS = 20_000


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """The centres that leave the least sum of squared distances, over several starts."""
    count = count or (groups.count if groups.count > 1 else cell_count(sample))
    values = sample.values[~sample.wild]
    runs = int(np.clip(_ROWS_IN_ALL_RUNS // len(values), 4, 30))
    centres = best_clustering(values * sample.metric, count, seeded(), runs).centres
    return nearest_partition(sample.features, sample.metric, sample.reach, centres / sample.metric)
