"""The VAMP-2 score: how much of the slow dynamics a set of states can express.

    score = sum over the m largest of sigma_i^2,    sigma: the singular values of  D0^(-1/2) C D1^(-1/2)

C counts transitions, and D0 and D1 hold the sums of its lines and columns. The first singular value is always
1, and each process that outlasts the lag adds nearly 1.
Wu and Noé, Journal of Nonlinear Science 30, 23, 2020.
"""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.markov import Trajectory, largest_connected

_BLOCKS = 20
_NEGLIGIBLE = 1e-10


class Vamp(NamedTuple):
    """NaN is undefined."""

    score: float
    """Of all transitions. To split a state never lowers it, even at random."""
    held_out: float
    """Of the singular functions of one half of the rows, on the other half. So it gains nothing by noise."""


def vamp2(walk: Trajectory, lag: int, dimension: int) -> Vamp:
    """From `dimension` singular values, on the largest set of states that can all reach each other.

    >>> labels = np.arange(400) // 4 % 2
    >>> round(vamp2(Trajectory.of(labels, np.zeros(400, bool), 2), lag=1, dimension=2).score, 2)
    1.25
    """
    # The halves are alternate stretches, so that each sees early and late rows alike.
    halves = np.zeros((2, walk.states, walk.states), np.int64)
    for block, counts in enumerate(walk.count_blocks(lag, _BLOCKS)):
        halves[block % 2] += counts
    connected = largest_connected(halves.sum(axis=0))
    one, other = halves[:, connected][:, :, connected]
    held_out = (cross_score(one, other, dimension) + cross_score(other, one, dimension)) / 2
    return Vamp(cross_score(one + other, one + other, dimension), held_out)


def cross_score(train: Ints, test: Ints, dimension: int) -> float:
    """The score, on the counts `test` (K, K), of the leading singular functions of the counts `train`."""
    if not train.any() or not test.any():
        return math.nan
    before, after = _inverse_root(train.sum(axis=1)), _inverse_root(train.sum(axis=0))
    left, values, right = np.linalg.svd(before[:, None] * train * after)
    kept = np.flatnonzero(values > _NEGLIGIBLE)[:dimension]
    left = _orthonormal(before[:, None] * left[:, kept], test.sum(axis=1))
    right = _orthonormal(after[:, None] * right[kept].T, test.sum(axis=0))
    return float(np.sum((left.T @ test @ right) ** 2))


def _inverse_root(totals: Ints) -> Floats:
    return np.where(totals > 0, 1 / np.sqrt(np.maximum(totals, 1)), 0.0)


def _orthonormal(functions: Floats, weights: Ints) -> Floats:
    """A basis of the span of `functions` (K, m), under `weights` (K,) of the states."""
    variances, axes = np.linalg.eigh(functions.T @ (weights[:, None] * functions))
    kept = variances > _NEGLIGIBLE
    return np.asarray(functions @ axes[:, kept] / np.sqrt(variances[kept]))
