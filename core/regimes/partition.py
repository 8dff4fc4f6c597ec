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
    fma,
    less,
    load,
    maximum,
    minimum,
    pad,
    splat,
    spread,
    store,
    where,
)

_MOST_COST = 16.0
"""What one sensor can count against a prototype at first sight: four standard deviations, squared."""
_DOUBTED_SHARE = 0.002
_UNSURE = -1
_TILE = 32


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
        if _choose_nearest(points, self.prototypes, chosen, np.empty(0)):
            self._settle(points, chosen)
        return self.regime_of[chosen]

    def _settle(self, points: Floats, chosen: Ints) -> None:
        assert self.densities is not None
        assert self.log_shares is not None
        rows = np.flatnonzero(chosen == _UNSURE)
        readings = points.take(rows, axis=0).take(self.prototypes.features, axis=1)
        readings[np.abs(readings) > self.prototypes.reach] = np.nan
        chosen[rows] = choose_likeliest(readings, self.densities, self.log_shares)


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
    margins = np.maximum(1.25 * misleading, quantiles(np.sort(leads), np.array([_DOUBTED_SHARE])))
    return replace(partition, prototypes=prototypes._replace(margins=margins))


def _choose_nearest(points: Floats, prototypes: Prototypes, chosen: Ints, leads: Floats) -> bool:
    """Write each row's nearest prototype, or `_UNSURE`, and return whether any was. `leads` may be empty."""
    return _scan(points, prototypes, chosen, leads, np.zeros((len(prototypes.features) + 3, _TILE)))


@kernel
def _scan(points: Floats, prototypes: Prototypes, chosen: Ints, leads: Floats, tile: Floats) -> bool:
    """Each lane is a row. `tile` holds some rows' readings by feature, and then three results for each."""
    features, weights, reach, centres, _, most_cost, margins = prototypes
    used, any_unsure = len(features), False
    for first in range(0, len(points), _TILE):
        count = min(_TILE, len(points) - first)
        for j in range(used):
            feature = np.uint64(features[j])
            for row in range(np.uint64(count)):
                tile[j, row] = points[np.uint64(first) + row, feature]
        for lane in range(0, count, WIDTH):
            for j in range(used):
                readings = load(tile, (j, lane))
                store(tile, (j, lane), where(less(reach[j], absolute(readings)), np.nan, 0.0 - readings))
            least, second, winner = splat(np.inf), splat(np.inf), splat(0.0)
            for k in range(len(margins)):
                cost = splat(0.0)
                for j in range(used):
                    gap = fma(load(tile, (j, lane)), spread(weights, j), spread(centres, (j, k)))
                    cost += minimum(maximum(gap * gap, 0.0), most_cost)  # A missing reading costs nothing.
                winner, second = where(less(cost, least), k, winner), minimum(second, maximum(least, cost))
                least = minimum(least, cost)
            store(tile, (used, lane), winner)
            store(tile, (used + 1, lane), second - least)
            store(tile, (used + 2, lane), least)
        for row in range(count):
            nearest, lead = int(tile[used, row]), tile[used + 1, row]
            # A row that is far from every prototype needs a lead to match.
            unsure = margins[nearest] > 0 and lead < max(margins[nearest], tile[used + 2, row] / 2)
            chosen[first + row] = _UNSURE if unsure else nearest
            any_unsure |= unsure
            if len(leads):
                leads[first + row] = lead
    return any_unsure
