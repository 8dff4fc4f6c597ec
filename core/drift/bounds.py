"""What the signals say of their lanes, gathered into the arrays from which limits are set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.signals.base import Spec
from bsimon.core.drift.tuning import Tuning
from bsimon.core.simd import WIDE, pad, singles


class Bounds(NamedTuple):
    """For L lanes and C charts. L is padded, and a lane that is not watched has no limit."""

    floors: Floats
    """(2, C, L): the least limit below and above, on each chart."""
    scatters: Floats
    """(C, L): by at least what part of their mean the peaks of a single episode would scatter."""
    ceilings: Singles
    """(L,), as in `Spec`."""
    counts: Singles
    """(L,) 1 where the lane's `Spec` says so, as are the next two."""
    pools: Singles
    white: Singles
    shares: Floats
    """(C,) the part of the shortest average's limit that each chart has; 0 if it has one of its own."""


def gather_bounds(specs: Sequence[Spec], shares: Floats, tuning: Tuning) -> Bounds:
    def for_each_lane(values: list[float], padding: float) -> Singles:
        return singles(np.repeat(values, [spec.floors.shape[1] for spec in specs]), padding)

    charts, floors = len(shares), pad(np.hstack([spec.floors for spec in specs]), np.inf, WIDE)
    # A count is its own long average.
    used = for_each_lane([1 if spec.counts else spec.charts or charts for spec in specs], 0)
    white = for_each_lane([spec.is_white for spec in specs], 0)
    # A few peaks may be alike by chance, the more so the longer the average. The last chart is the modes'.
    scale = np.append(np.arange(charts - 1), 1)[:, None]
    scatters = for_each_lane([spec.scatter or tuning.scatter for spec in specs], 0)
    return Bounds(
        np.ascontiguousarray(np.where(np.arange(charts)[:, None] < used, floors[:, None], np.inf)),
        np.where(scale * white, tuning.white_scatter, scatters) * np.sqrt(1 + scale),
        for_each_lane([spec.ceiling for spec in specs], np.inf),
        for_each_lane([spec.counts for spec in specs], 1),
        for_each_lane([spec.pools for spec in specs], 0),
        white,
        shares,
    )
