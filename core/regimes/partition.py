"""The rule that gives a row its regime: that of the nearest, or of the likeliest, prototype."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.quantiles import quantiles
from bsimon.core.regimes.gaussians import Gaussians
from bsimon.core.regimes.student import choose_likeliest
from bsimon.core.simd import (
    WIDTH,
    absolute,
    aligned,
    at_most,
    fma,
    less,
    load,
    load_columns,
    maximum,
    minimum,
    pad,
    splat,
    spread,
    store,
    total,
    where,
)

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
    """(padded P,) 0, 1, 2... then -1 for the padding. Only the format of stored baselines needs it."""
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
        if self._choose_nearest(points, chosen, np.empty(0)):
            self._settle(points, chosen)
        return chosen

    def _choose_nearest(self, points: Floats, chosen: Ints, leads: Floats) -> bool:
        """Write the regime of each row's nearest prototype, or `_UNSURE`, and return whether any was.

        `leads` may be empty.
        """
        work = aligned((points.shape[1] + 2 * len(self.prototypes.features), WIDTH), zeroed=False)
        return _scan(points, self.prototypes, self.regime_of, chosen, leads, work, np.empty((2, WIDTH)))

    def _settle(self, points: Floats, chosen: Ints) -> None:
        assert self.densities is not None
        assert self.log_shares is not None
        rows = np.flatnonzero(chosen == _UNSURE)
        readings = points.take(rows, axis=0).take(self.prototypes.features, axis=1)
        readings[np.abs(readings) > self.prototypes.reach] = np.nan
        chosen[rows] = self.regime_of[choose_likeliest(readings, self.densities, self.log_shares)]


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
    partition._choose_nearest(points, guessed, leads)
    settled = np.full(len(points), _UNSURE)
    partition._settle(points, settled)
    # One sensor alone never settles a row where others could outvote it.
    misleading = np.full(count, _MOST_COST if used > 2 else _MOST_COST / 4)
    np.maximum.at(misleading, guessed[guessed != settled], leads[guessed != settled])
    # A sample is too small to show the rarest misleading rows, so the closest calls are always looked into.
    margins = np.maximum(1.25 * misleading, quantiles(np.sort(leads), np.array([_DOUBTED_SHARE])))
    return replace(partition, prototypes=prototypes._replace(margins=margins))


@kernel
def _scan(
    points: Floats,
    prototypes: Prototypes,
    regime_of: Ints,
    chosen: Ints,
    leads: Floats,
    work: Floats,
    results: Floats,
) -> bool:
    """Each lane is a row. `work` has a line for each column, and then two for each feature that is used."""
    features, weights, reach, centres, _, most_cost, margins = prototypes
    used, width, doubts = len(features), points.shape[1], splat(0.0)
    for first in range(0, len(points), WIDTH):
        for block in range(0, width, WIDTH):
            for column, readings in enumerate(load_columns(points, (first, block))):
                store(work, (block + column, 0), readings)
        for j in range(used):
            readings = load(work, (features[j], 0))
            store(work, (width + 2 * j, 0), 0.0 - readings)
            # A missing reading costs nothing.
            store(
                work,
                (width + 2 * j + 1, 0),
                where(at_most(absolute(readings), spread(reach, j)), most_cost, 0.0),
            )

        least = second = splat(np.inf)
        winner, margin = splat(regime_of[0]), spread(margins, 0)
        for pair in range(0, len(margins), 2):  # Two prototypes share each load of the readings.
            one = other = splat(0.0)
            for j in range(used):
                readings, most = load(work, (width + 2 * j, 0)), load(work, (width + 2 * j + 1, 0))
                gap = fma(readings, spread(weights, j), spread(centres, (j, pair)))
                one += minimum(gap * gap, most)
                gap = fma(readings, spread(weights, j), spread(centres, (j, pair + 1)))
                other += minimum(gap * gap, most)
            for k in range(pair, min(pair + 2, len(margins))):
                cost = one if k == pair else other
                wins = less(cost, least)
                winner, margin = where(wins, regime_of[k], winner), where(wins, spread(margins, k), margin)
                second, least = minimum(second, maximum(least, cost)), minimum(least, cost)

        # A row that is far from every prototype needs a lead to match.
        unsure = where(less(0.0, margin), less(second - least, maximum(margin, least * 0.5)), 0.0)
        doubts += unsure
        store(results, (0, 0), where(unsure, _UNSURE, winner))
        store(results, (1, 0), second - least)
        for row in range(np.uint64(min(WIDTH, len(points) - first))):
            chosen[np.uint64(first) + row] = results[0, row]
            if len(leads):
                leads[np.uint64(first) + row] = results[1, row]
    return bool(total(doubts))
