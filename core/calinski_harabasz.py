"""The Calinski-Harabasz index: scatter between regimes against scatter within them. Higher is better.

    CH = (sum of n_k |c_k - c|^2 / (K - 1)) / (sum of |x_i - c_k(i)|^2 / (n - K))

Calinski and Harabasz, Communications in Statistics 3(1), 1974.
"""

import math

import numpy as np

from bsimon.core.centroids import Centroids


def calinski_harabasz(centroids: Centroids) -> float:
    """NaN with fewer than two regimes, or if none has any scatter.

    >>> from bsimon.core.centroids import find_centroids
    >>> calinski_harabasz(find_centroids(np.array([[0.0], [2.0], [8.0], [10.0]]), np.array([0, 0, 1, 1])))
    32.0
    """
    counts, centres, squares = centroids
    between = counts @ np.square(centres - np.average(centres, axis=0, weights=counts)).sum(axis=1)
    within = squares.sum()
    # Equal rows leave only the rounding of their mean.
    if len(counts) < 2 or within <= 1e-26 * between:
        return math.nan
    return float(between / (len(counts) - 1) / (within / (len(squares) - len(counts))))
