"""The share of recent rows in which each sensor had no reading."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Singles
from bsimon.core.drift.readings import READING
from bsimon.core.drift.signals.base import Lesson, Row, Spec, above_only
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, equal, fma, load, maximum, singles, store

_ROWS = 8
_FLOOR = 0.6
"""A dropout of six rows stays below this."""


class Missing(NamedTuple):
    usual: Singles
    """(D,) the share in the baseline."""


def fit(lesson: Lesson) -> tuple[Missing, Spec]:
    usual = np.isnan(lesson.history.points).mean(axis=0)
    floors = above_only(np.where(usual < 1, _FLOOR * (1 - usual), np.inf))
    model = Missing(singles(usual))
    return model, Spec(floors, memory=len(model.usual), charts=1)


@inline
def measure(model: Missing, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    for lane in range(0, len(out), WIDE):
        reading, share = load(row.channels, (READING, lane)), load(memory, lane)
        share = maximum(fma(1.0 - equal(reading, reading) - share, 1 / _ROWS, share), 1e-9)
        store(memory, lane, share)
        store(out, lane, share - load(model.usual, lane))
