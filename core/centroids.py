"""Where the regimes of a table lie, and how far each row is from its own."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bsimon.core.arrays import Floats, Ints


class Centroids(NamedTuple):
    counts: Ints
    """(K,)"""
    centres: Floats
    """(K, d)"""
    squares: Floats
    """(n,) each row's squared distance from its centre."""


def compact(labels: Ints) -> Ints:
    """`labels` (n,), none negative, renumbered so that each number up to the largest has rows."""
    return np.asarray(np.cumsum(np.bincount(labels) > 0)[labels] - 1)


def find_centroids(values: Floats, labels: Ints) -> Centroids:
    """Of `values` (n, d), none missing, under compact `labels` (n,)."""
    counts = np.bincount(labels)
    members = csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))
    centres = members @ values / counts[:, None]
    offsets = centres[labels]
    offsets -= values
    return Centroids(counts, centres, np.einsum("ij,ij->i", offsets, offsets))
