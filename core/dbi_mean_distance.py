"""The Davies-Bouldin index in its first form, which scikit-learn computes.

As core/dbi.py, but S_k is the mean distance of regime k's rows from their centroid, so it needs every row.
Davies and Bouldin, IEEE Transactions on Pattern Analysis and Machine Intelligence 1(2), 1979.
"""

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.centroids import Centroids
from bsimon.core.dbi import dbi
from bsimon.core.simd import pad, padded


def dbi_mean_distance(centroids: Centroids, labels: Ints) -> float:
    """NaN unless two regimes lie apart.

    >>> from bsimon.core.centroids import find_centroids
    >>> labels = np.array([0, 0, 1, 1])
    >>> dbi_mean_distance(find_centroids(np.array([[0.0], [2.0], [8.0], [10.0]]), labels), labels)
    0.25
    """
    count = len(centroids.counts)
    radii = np.full(padded(count), np.nan)
    radii[:count] = np.bincount(labels, np.sqrt(centroids.squares)) / centroids.counts
    return dbi(pad(centroids.centres.T), radii, count)
