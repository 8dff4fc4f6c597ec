"""How badly a row fits its mode, as a whole.

A row midway between two modes may have each sensor within its usual range. This is the Mahalanobis length of
the sensors' jumps, so that a slow creep does not count. Only what passes the reach of steady noise is given
out, and so experience widens the limit for other machines alone.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Singles
from bsimon.core.drift.readings import JUMPED
from bsimon.core.drift.regression import apply
from bsimon.core.drift.signals.base import Lesson, Row, Spec, above_only
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, fma, load, singles, splat_wide, total

_RIDGE = 0.05
_ROWS_FOR_EACH_SENSOR = 10
_FLOOR = 0.5
"""In deviations, beyond the reach of noise."""
_NOISE = 3.5
"""The length of d normal readings passes the root of d by this much in under one row of a million."""


class Misfit(NamedTuple):
    precisions: Singles
    """(modes, D, D); zero for a mode with few rows, and empty where there is but one."""
    reach: float
    """Of steady noise."""


def fit(lesson: Lesson) -> tuple[Misfit, Spec]:
    history, members = lesson.history, lesson.pooled
    precisions = np.zeros((history.modes * (history.modes > 1), history.width, history.width))
    for precision, rows in zip(precisions, history.members, strict=False):
        if len(rows) >= _ROWS_FOR_EACH_SENSOR * members.sum():
            own = lesson.prepared.inputs.take(rows, axis=0)
            covariance = own.T @ own * np.outer(members, members) / max(len(rows), 1)
            precision[:] = np.linalg.inv(covariance + _RIDGE * np.eye(len(members))) * members
    model = Misfit(singles(precisions), float(np.sqrt(members.sum()) + _NOISE))
    return model, Spec(above_only([_FLOOR]), counts=True)


@inline
def measure(model: Misfit, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    squares = splat_wide(0.0)
    for lane in range(0, row.channels.shape[1] if len(model.precisions) else 0, WIDE):
        pull = apply(model.precisions, row.mode, 0, row.sensors, row.channels, JUMPED, lane)
        squares = fma(pull, load(row.channels, (JUMPED, lane)), squares)
    squared = total(squares)
    out[0] = np.sqrt(squared) - model.reach if squared > model.reach**2 else 0.0
