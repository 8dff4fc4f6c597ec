"""Normalised mutual information between two labellings. From 0 to 1.

    NMI = 2 (H(U) + H(V) - H(U, V)) / (H(U) + H(V))

The mean of the entropies is the arithmetic one. Vinh, Epps and Bailey, Journal of Machine Learning
Research 11, 2010.
"""

import numpy as np
from scipy.special import entr

from bsimon.core.arrays import Ints


def nmi(first: Ints, second: Ints) -> float:
    """Of two labellings (n,) of at least one row, none negative. Two that each have one label agree.

    >>> round(nmi(np.array([0, 0, 1, 1]), np.array([1, 1, 0, 2])), 9)
    0.8
    """
    one, other, both = (float(entr(sizes / len(first)).sum()) for sizes in group_sizes(first, second))
    return min(max(2 * (one + other - both) / (one + other), 0.0), 1.0) if one + other else 1.0


def group_sizes(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """How many rows have each label of `first`, each of `second`, and each pair that occurs."""
    pairs = np.unique(first * (second.max() + 1) + second, return_counts=True)[1]
    return np.bincount(first), np.bincount(second), pairs
