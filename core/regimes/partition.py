"""The rule that gives a row its regime: that of the nearest, or of the likeliest, prototype."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.regimes.gaussians import CURVATURE, GRADIENT, RESIDUAL, WORK_ROWS, Gaussians, marginalise
from bsimon.core.simd import WIDTH, equal, fma, largest, less, load, maximum, minimum, pad, splat, where

FREEDOM = 4.0
"""Degrees of freedom of the Student densities. With such tails, a regime that widens keeps its rows."""
_FAULT_COST = 8.0
"""Minus the log density of a reading from a sensor that has failed."""
_MOST_COST = 16.0
"""What one sensor can count against a prototype at first sight: four standard deviations, squared."""
_DOUBTED_SHARE = 0.002
_UNSURE = -1


class Prototypes(NamedTuple):
    """P points, in the space of the u features that the regimes are cut on."""

    features: Ints
    """(u,)"""
    weights: Floats
    """(u,) turn differences into distances."""
    reach: Floats
    """(u,) a reading further from 0 says nothing about the regime, and counts as missing."""
    centres: Floats
    """(u, padded P), weighted. The padding is infinitely far."""
    numbers: Floats
    """(padded P,) 0, 1, 2... then -1 for the padding."""
    most_cost: float
    margins: Floats
    """(P,) the lead in squared distance that settles a row without a look at the densities."""


@dataclass(frozen=True)
class Partition:
    """Prototypes, each of which stands for a regime. Several may stand for the same one."""

    prototypes: Prototypes
    regime_of: Ints
    """(P,)"""
    densities: Gaussians | None = None
    """The location and shape of each prototype's Student density, over the u features."""
    log_shares: Floats | None = None

    def assign(self, points: Floats) -> Ints:
        """The regime (n,) of each of `points` (n, D)."""
        chosen = np.empty(len(points), np.int64)
        if _choose_nearest(points, self.prototypes, chosen, np.empty(0)):
            self._settle(points, chosen)
        return self.regime_of[chosen]

    def _settle(self, points: Floats, chosen: Ints) -> None:
        assert self.densities is not None
        assert self.log_shares is not None
        width = self.densities.means.shape[1]
        absent, work = np.empty(width, np.int64), np.zeros((width + WORK_ROWS, width))
        _choose_likeliest(points, self.prototypes, self.densities, self.log_shares, chosen, absent, work)


def nearest_partition(
    features: Ints, weights: Floats, reach: Floats, centres: Floats, regime_of: Ints | None = None
) -> Partition:
    """Rows go to the nearest of `centres` (P, u). Without `regime_of` (P,), each centre is a regime."""
    order = np.arange(len(centres))
    columns, numbers = pad((centres * weights).T, np.inf), pad(order.astype(float), -1.0)
    prototypes = Prototypes(features, weights, reach, columns, numbers, np.inf, np.full(len(order), -np.inf))
    return Partition(prototypes, order if regime_of is None else regime_of)


def likeliest_partition(
    features: Ints, reach: Floats, densities: Gaussians, shares: Floats, points: Floats
) -> Partition:
    """Rows go to the likeliest of the first P `densities`, which have `shares` (P,) of the rows.

    Most rows are so much nearer to one mean than to any other that the densities need not be computed. How
    much is enough is measured on `points` (n, D).
    """
    count, used = len(shares), len(features)
    variances = np.diagonal(np.linalg.inv(densities.precisions[:, :, :used]), axis1=1, axis2=2)
    weights = (shares @ variances[densities.shape_of[:count]]) ** -0.5
    nearest = nearest_partition(features, weights, reach, densities.means[:count, :used])
    prototypes = nearest.prototypes._replace(most_cost=_MOST_COST)
    partition = Partition(prototypes, nearest.regime_of, densities, np.log(shares))

    guessed, leads = np.empty(len(points), np.int64), np.empty(len(points))
    _choose_nearest(points, prototypes, guessed, leads)
    settled = np.full(len(points), _UNSURE)
    partition._settle(points, settled)
    # One sensor alone never settles a row where others could outvote it.
    misleading = np.full(count, _MOST_COST if used > 2 else _MOST_COST / 4)
    np.maximum.at(misleading, guessed[guessed != settled], leads[guessed != settled])
    # A sample is too small to show the rarest misleading rows, so the closest calls are always looked into.
    margins = np.maximum(1.25 * misleading, np.quantile(leads, _DOUBTED_SHARE))
    return replace(partition, prototypes=prototypes._replace(margins=margins))


@kernel
def _choose_nearest(points: Floats, prototypes: Prototypes, chosen: Ints, leads: Floats) -> bool:
    """Write each row's nearest prototype, or `_UNSURE`, and return whether any was. `leads` may be empty."""
    features, weights, reach, centres, numbers, most_cost, margins = prototypes
    any_unsure = False
    for row in range(len(points)):
        # Each lane keeps the best and second best of every eighth prototype, as negative costs.
        best, second, number = splat(-np.inf), splat(-np.inf), splat(0.0)
        for block in range(0, len(numbers), WIDTH):
            candidates = load(numbers, block)
            score = where(less(candidates, 0.0), -np.inf, 0.0)
            for j in range(len(features)):
                reading = points[row, np.uint64(features[j])]
                if abs(reading) <= reach[j]:
                    gap = fma(-reading, weights[j], load(centres, (j, block)))
                    score = score - minimum(gap * gap, most_cost)
            number = where(less(best, score), candidates, number)
            second = maximum(second, minimum(best, score))
            best = maximum(best, score)
        top = largest(best)
        winner = -largest(where(equal(best, top), 0.0 - number, -np.inf))
        lead = top - largest(where(equal(number, winner) * equal(best, top), second, best))
        # A row that is far from every prototype needs a lead to match.
        unsure = margins[int(winner)] > 0 and lead < max(margins[int(winner)], -top / 2)
        chosen[row] = _UNSURE if unsure else int(winner)
        any_unsure |= unsure
        if len(leads):
            leads[row] = lead
    return any_unsure


@inline
def _student_cost(length: float, readings: int) -> float:
    return (FREEDOM + readings) / 2 * math.log(1.0 + length / FREEDOM)


@kernel
def _choose_likeliest(
    points: Floats,
    prototypes: Prototypes,
    densities: Gaussians,
    log_shares: Floats,
    chosen: Ints,
    absent: Ints,
    work: Floats,
) -> None:
    """Settle the rows that are `_UNSURE`. Each prototype may blame one reading on a failed sensor."""
    used, width = len(prototypes.features), work.shape[1]
    for row in range(len(points)):
        if chosen[row] != _UNSURE:
            continue
        least, chosen[row] = np.inf, 0
        for k in range(len(log_shares)):
            absences = 0
            for j in range(used):
                reading = points[row, prototypes.features[j]]
                if abs(reading) <= prototypes.reach[j]:
                    work[width + RESIDUAL, j] = reading - densities.means[k, j]
                else:
                    work[width + RESIDUAL, j], absent[absences] = 0.0, j
                    absences += 1
            shape = densities.shape_of[k]
            length, log_volume = marginalise(densities.precisions[shape], absent, absences, work)
            cost = _student_cost(length, used - absences)

            for i in range(absences):
                work[width + CURVATURE, absent[i]] = np.inf
            worst, curvature = 0.0, 1.0
            for j in range(used):
                saving = work[width + GRADIENT, j] ** 2 / work[width + CURVATURE, j]
                if saving > worst:
                    worst, curvature = saving, work[width + CURVATURE, j]
            if used - absences > 2:  # Of two readings that disagree, either could be the wrong one.
                rest = _student_cost(max(length - worst, 0.0), used - absences - 1)
                cost = min(cost, rest + math.log(curvature) / 2 + _FAULT_COST)

            cost += densities.log_volumes[shape] + log_volume - log_shares[k]
            if cost < least:
                least, chosen[row] = cost, k
