"""The Boltzmann-Shannon index between a population's shares p and a resource's shares q, and its gradient.

    g_k = -log2(2 q_k / (p_k + q_k)) / 2        d BSI / d r_k = (g_k - sum_j q_j g_j) / sum_j r_j

r_k is group k's amount of the resource. Bossi, Diggans and AlMomani, arXiv 2512.02397.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.bsi import bsi


class GroupBalance(NamedTuple):
    """Each array is (groups,)."""

    bsi: float
    p: Floats
    q: Floats
    gradient: Floats
    """By each amount of the resource. Infinite for a group that has members and gets nothing."""


def balance(population: Floats, resource: Floats) -> GroupBalance:
    """Amounts are not negative, and neither sum is 0. At an amount of 0, the derivative is from above.

    >>> result = balance(np.array([90.0, 10.0]), np.array([50.0, 50.0]))
    >>> round(result.bsi, 4), result.gradient.round(5)
    (0.8532, array([ 0.00306, -0.00306]))
    """
    index = bsi(population, resource)
    if np.isnan(index):
        raise ValueError("shares need a sum that is more than 0")
    p, q = np.divide(population, np.sum(population)), np.divide(resource, np.sum(resource))
    with np.errstate(divide="ignore"):
        slopes = -np.log2(2 * np.divide(q, p + q, out=np.ones_like(q), where=p > 0)) / 2
    return GroupBalance(index, p, q, (slopes - q[q > 0] @ slopes[q > 0]) / np.sum(resource))
