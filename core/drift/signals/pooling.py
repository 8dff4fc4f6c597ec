"""What the signals of all sensors together share.

Each takes a size from every sensor, as a multiple of its usual one, and gives the mean of their square roots.
The root keeps one sensor from deciding, so this sees a modest move of many, which none would show alone.
"""

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.readings import RANGE
from bsimon.core.drift.signals.base import Lesson, Spec, above_only
from bsimon.core.groups import mean_of_present
from bsimon.core.jit import inline
from bsimon.core.simd import Lanes, absolute, load, root, singles

GAIN, WEIGHT = range(2)
_LEAST_SIZE = 0.002
"""As a part of the sensor's range."""
_FEWEST_ROWS = 30


def fit_pool(lesson: Lesson, sizes: Floats, memory: int) -> tuple[Singles, Spec]:
    """From the baseline's `sizes`, (n, D): each sensor's gain and weight. `memory` is for each sensor."""
    members = lesson.pooled
    usual = mean_of_present(np.abs(sizes)) + _LEAST_SIZE * lesson.prepared.model.constants[RANGE]
    pool = singles([members / np.maximum(usual, 1e-9), members / max(members.sum(), 1)])
    floor = (
        lesson.tuning.pooled_floor / max(members.sum(), 1) ** 0.25 if len(sizes) >= _FEWEST_ROWS else np.inf
    )
    return pool, Spec(above_only([floor]), memory=memory * pool.shape[1], charts=1, pools=True)


@inline
def share_of(pool: Singles, lane: int, size: Lanes) -> Lanes:
    """What each sensor adds to the signal."""
    return root(absolute(size) * load(pool, (GAIN, lane))) * load(pool, (WEIGHT, lane))
