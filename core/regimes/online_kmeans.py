"""River's `KMeans`, with the falling rate of MacQueen (1967): a centre is the mean of the rows it has won."""

import numpy as np
from river.cluster import KMeans

from bsimon.core.regimes.kmeans import find_centres
from bsimon.core.regimes.online import as_records, one_by_one
from bsimon.core.regimes.partition import Partition, nearest_partition
from bsimon.core.regimes.sample import Sample
from bsimon.core.regimes.search import Groups

_START_ROWS = 10
"""How many rows a starting centre counts for."""


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """It starts from the sample's centres: from random ones, the first regime in time would take them all."""
    start = find_centres(sample, groups, count)
    model = KMeans(n_clusters=len(start))
    for number, centre in enumerate(as_records(start)):
        model.centers[number].update(centre)
    won = [_START_ROWS] * len(start)
    for row in one_by_one(sample):
        nearest = model.predict_one(row)
        won[nearest] += 1
        model.halflife = 1 / won[nearest]
        model.learn_one(row)
    centres = np.array([list(centre.values()) for centre in model.centers.values()])
    return nearest_partition(sample.features, sample.metric, sample.reach, centres / sample.metric)
