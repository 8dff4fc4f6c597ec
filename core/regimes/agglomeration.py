"""The merges of entropy clustering, which treats each partition so far as a description of the rows.

Two clusters A and B of masses n_A and n_B are as consistent as

    psi(A, B) = sum over partitions t of w_t * sum over clusters c of t of phi(q_Ac, q_Bc) / (n_A n_B)

where q_Ac is the mass that one step of a random walk carries from A into c, w_t is what partition t tells of
that step, and phi(a, b) = (a + b) ln(a + b) - a ln a - b ln b. After a patent by Du, Bai and Wang.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import entr

from bsimon.core.arrays import Floats, Ints

_NEIGHBOUR = 10


class Merges(NamedTuple):
    """The P - 1 merges of P points, in order."""

    pairs: Ints
    """(P - 1, 2) the second cluster joins the first. A cluster goes by the number of one of its points."""
    consistency: Floats
    """(P - 1,) psi; 0 where no walk linked any two clusters, and Ward's rule chose."""


def agglomerate(points: Floats, masses: Floats) -> Merges:
    """Merge distinct `points` (P, u) of `masses` (P,), the most consistent pair first."""
    count = len(points)
    symbols = _Symbols(step_chances(points, masses), masses)
    sizes, centres, alive = symbols.sizes, points.copy(), np.ones(count, bool)
    merges = Merges(np.empty((count - 1, 2), np.int64), np.empty(count - 1))
    for step in range(count - 1):
        scores = symbols.consistency()
        a, b = sorted(divmod(int(scores.argmax()), count))
        merges.consistency[step] = scores[a, b]
        if scores[a, b] <= 0:
            a, b = np.flatnonzero(alive)[_ward_pair(centres[alive], sizes[alive])]
        centres[a] += (centres[b] - centres[a]) * sizes[b] / (sizes[a] + sizes[b])
        merges.pairs[step], alive[b] = (a, b), False
        symbols.merge(a, b)
    return merges


def step_chances(points: Floats, masses: Floats) -> Floats:
    """(P, P) the chance of a step from each point to each of its neighbours."""
    distances = cdist(points, points)
    scales = np.maximum(np.sort(distances, axis=1)[:, min(_NEIGHBOUR, len(points) - 1)], 1e-100)
    near = distances <= np.maximum.outer(scales, scales) * (1 + 1e-9)  # Rounding must not break a tie.
    weights = np.where(near, np.exp(-(distances**2) / np.outer(scales, scales)), 0.0) * masses
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _ward_pair(centres: Floats, sizes: Floats) -> Ints:
    costs = cdist(centres, centres, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    return np.sort(divmod(int(costs.argmin()), len(sizes)))


def _phi(a: Floats, b: Floats) -> Floats:
    return np.asarray(entr(a) + entr(b) - entr(a + b))


class _Symbols:
    """Every cluster that has ever existed is a symbol. Keeps psi up to date at O(P^2) a merge."""

    def __init__(self, walk: Floats, masses: Floats) -> None:
        count = len(masses)
        self.sizes = masses.astype(float)
        self._flows = np.hstack([walk * masses[:, None], np.zeros((count, count))])
        """(P, 2P) q, from each cluster to each symbol. The first P symbols are the single points."""
        self._symbol_of, self._next_symbol = np.arange(count), count
        self._present = (np.arange(2 * count) < count).astype(float)
        """(2P,) 1 for a symbol of the present partition."""
        self._weights = np.zeros(2 * count)
        """(2P,) the summed information of the partitions that each symbol was in."""
        self._latest, self._summed = np.zeros((count, count)), np.zeros((count, count))
        """(P, P) phi over n_A n_B: for the present partition, and weighted over all."""
        self._entropies = entr(walk).sum(axis=1)
        self._whole_entropy = entr(masses @ walk / masses.sum()).sum()
        self._mass, self._information = masses.sum(), 0.0
        for symbol in range(count):
            self._count_symbol(symbol, 1.0)
        self._record_partition()

    def consistency(self) -> Floats:
        """psi (P, P); 0 on the diagonal and for clusters that are gone."""
        np.fill_diagonal(self._summed, 0.0)
        return self._summed / self._information

    def merge(self, a: int, b: int) -> None:
        """Cluster `b` joins `a`."""
        flows, old, new = self._flows, self._symbol_of[[a, b]], self._next_symbol
        flows[a] += flows[b]
        self.sizes[a] += self.sizes[b]
        flows[b], self._entropies[b] = 0.0, 0.0
        self._entropies[a] = entr(flows[a, : len(flows)] / self.sizes[a]).sum()

        flows[:, new] = flows[:, old].sum(axis=1)
        for symbol, sign in ((old[0], -1.0), (old[1], -1.0), (new, 1.0)):
            self._count_symbol(symbol, sign)
        self._present[old], self._present[new] = 0.0, 1.0
        self._symbol_of[a], self._next_symbol = new, new + 1

        reached = np.flatnonzero(flows[a])
        others = np.flatnonzero(flows[:, reached].any(axis=1))
        terms = _phi(flows[np.ix_(others, reached)], flows[a, reached])
        terms /= (self.sizes[others] * self.sizes[a])[:, None]
        for table, weights in ((self._latest, self._present), (self._summed, self._weights)):
            table[[a, b]], table[:, [a, b]] = 0.0, 0.0
            table[a, others] = table[others, a] = terms @ weights[reached]
        self._record_partition()

    def _count_symbol(self, symbol: int, sign: float) -> None:
        sources = np.flatnonzero(self._flows[:, symbol])
        flows, sizes = self._flows[sources, symbol], self.sizes[sources]
        self._latest[np.ix_(sources, sources)] += sign * _phi(flows[:, None], flows) / np.outer(sizes, sizes)

    def _record_partition(self) -> None:
        information = max(self._whole_entropy - self.sizes @ self._entropies / self._mass, 1e-12)
        self._information += information
        self._weights += information * self._present
        self._summed += information * self._latest
