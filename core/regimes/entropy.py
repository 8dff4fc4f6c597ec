"""Entropy clustering: regimes of any shape, each a set of micro-clusters."""

import numpy as np
from scipy.spatial.distance import cdist

from bsimon.core.arrays import Floats, Ints
from bsimon.core.regimes.agglomeration import Merges, agglomerate, step_chances
from bsimon.core.regimes.cells import cell_count
from bsimon.core.regimes.lloyd import cluster
from bsimon.core.regimes.partition import Partition, nearest_partition
from bsimon.core.regimes.sample import Sample, seeded
from bsimon.core.regimes.search import Groups
from bsimon.core.regimes.views import complete

_MICRO_CLUSTERS = 500
"""Merging takes time that is cubic in their number."""
_LEAST_SHARE = 0.03
_LEAST_OF_EVEN_SHARE = 0.25
_JUMP = 3.0
"""A fall in consistency, from one merge to the next, that marks a boundary. Noise gives up to 2.4."""
_MOST_REGIMES = 12
_STEPS = 3
_ROUNDS = 5


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """Always on standardised readings: the method's kernel takes every feature at the same weight."""
    centres, masses = _micro_clusters(complete(sample.values[~sample.wild]), max(_MICRO_CLUSTERS, count or 0))
    merges = agglomerate(centres, masses)
    if count is None:
        count = groups.count if groups.count > 1 else _count_at_jump(merges, masses) or cell_count(sample)
    least = min(_LEAST_SHARE, _LEAST_OF_EVEN_SHARE / count) * masses.sum()
    if groups.count == count:  # A group that lies apart is no handful of outliers, however rare.
        least = min(least, np.bincount(groups.labels[groups.labels >= 0]).min() / 2)
    regime_of = _cut(merges, centres, masses, min(count, len(centres)), least)
    regime_of = _tidy_borders(regime_of, step_chances(centres, masses))
    return nearest_partition(sample.features, np.ones(len(sample.features)), sample.reach, centres, regime_of)


def _micro_clusters(values: Floats, most: int) -> tuple[Floats, Floats]:
    """Centres (P, u) and masses (P,): the distinct rows, if there are few."""
    _, first, masses = np.unique(values, axis=0, return_index=True, return_counts=True)
    if len(first) <= most:
        return values[first], masses.astype(float)
    centres, labels, _ = cluster(values, most, seeded(), rounds=4)
    return centres, np.bincount(labels).astype(float)


def _large_clusters(merges: Merges, masses: Floats, least: float) -> Ints:
    """(P,) how many clusters have the `least` mass, after 0, 1, 2... merges."""
    sizes, counts = masses.copy(), [int((masses >= least).sum())]
    for a, b in merges.pairs:
        sizes[a], sizes[b] = sizes[a] + sizes[b], -1.0
        counts.append(int((sizes >= least).sum()))
    return np.array(counts)


def _count_at_jump(merges: Merges, masses: Floats) -> int | None:
    """How many large clusters there are when the merges among them turn much less consistent."""
    large = _large_clusters(merges, masses, _LEAST_SHARE * masses.sum())
    steps = np.flatnonzero(np.diff(large) < 0)
    consistency = np.maximum(merges.consistency[steps], 1e-100)
    counts = large[steps[1:]]
    falls = np.where(counts <= _MOST_REGIMES, consistency[:-1] / consistency[1:], 0.0)
    return int(counts[falls.argmax()]) if falls.max(initial=0.0) > _JUMP else None


def _cut(merges: Merges, centres: Floats, masses: Floats, count: int, least: float) -> Ints:
    """The regime (P,) of each centre: the last `count` large clusters, which take in the small ones."""
    while not (enough := np.flatnonzero(_large_clusters(merges, masses, least) == count)).size:
        least /= 2
    labels = np.arange(len(masses))
    for a, b in merges.pairs[: enough[-1]]:
        labels[labels == b] = a
    large = np.bincount(labels, masses)[labels] >= least
    labels[~large] = labels[large][cdist(centres[~large], centres[large]).argmin(axis=1)]
    return np.unique(labels, return_inverse=True)[1]


def _tidy_borders(labels: Ints, chances: Floats) -> Ints:
    """Move each centre to the regime where a short walk most often ends: no merge is ever undone."""
    count, walk = labels.max() + 1, np.linalg.matrix_power(chances, _STEPS)
    for _ in range(_ROUNDS):
        moved = (walk @ np.eye(count)[labels]).argmax(axis=1)
        if len(np.unique(moved)) < count:
            break
        labels = moved
    return labels
