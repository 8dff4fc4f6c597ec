"""River's `CluStream` (Aggarwal, Han, Wang and Yu, 2003): micro-clusters online, then k-means over them."""

import sys
from itertools import chain

import numpy as np
from river.cluster import CluStream

from bsimon.core.regimes.kmeans import centre_count
from bsimon.core.regimes.lloyd import best_clustering, cluster
from bsimon.core.regimes.online import as_records, one_by_one
from bsimon.core.regimes.partition import Partition, nearest_partition
from bsimon.core.regimes.sample import Sample, seeded
from bsimon.core.regimes.search import Groups

_MICRO_CLUSTERS_PER_REGIME = 5
_VOTES = 10_000


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """No micro-cluster expires, since a baseline's first rows are as healthy as its last."""
    count = centre_count(sample, groups, count)
    values = sample.values[~sample.wild] * sample.metric
    # Its first rows each found a micro-cluster, so they are spread over all regimes.
    seeds = cluster(values, _MICRO_CLUSTERS_PER_REGIME * count, seeded(), rounds=1).centres
    centres = seeds
    if len(seeds) > count:
        model = CluStream(max_micro_clusters=len(seeds), time_window=sys.maxsize, time_gap=sys.maxsize)
        for row in chain(as_records(seeds), one_by_one(sample)):
            model.learn_one(row)
        micro_clusters = model.micro_clusters.values()
        weights = np.array([own.weight for own in micro_clusters])
        votes = np.ceil(_VOTES * weights / weights.sum()).astype(int)
        places = np.repeat([list(own.center.values()) for own in micro_clusters], votes, axis=0)
        centres = best_clustering(places, count, seeded(), runs=5).centres
    return nearest_partition(sample.features, sample.metric, sample.reach, centres / sample.metric)
