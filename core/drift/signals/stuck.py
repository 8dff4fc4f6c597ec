"""For how long each sensor has repeated a reading that should have moved.

A repeat counts in part where the sensor's step is larger than its usual change, since a random walk needs
the square of that ratio in rows to cross a step; and where it often repeats anyway. A run at the sensor's
resting value counts downwards: it has a limit of its own, so that long stops do not hide a reading that is
frozen elsewhere. Runs have long tails, so the signal is their square root.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.history import DAY
from bsimon.core.drift.readings import CHANGE, GRAIN, HABIT, READING, RESOLUTION, REST, USUAL_STEP
from bsimon.core.drift.signals.base import Lesson, Row, Spec, both_sides
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, absolute, equal, fma, load, maximum, minimum, root, singles, store, where

_LONG_STOP = 1.5 * DAY


class Stuck(NamedTuple):
    usual_step: Singles
    """(D,) the mean size of a change between rows."""
    resolution: Singles
    rest: Singles
    repeats: Floats
    """(D,) the share of the baseline's rows that repeat the last."""


def fit(lesson: Lesson) -> tuple[Stuck, Spec]:
    width = lesson.history.width
    repeats = (lesson.history.changes == 0).mean(axis=0)
    usual_step, resolution, rest = lesson.prepared.model.constants[[USUAL_STEP, RESOLUTION, REST]]
    model = Stuck(singles(usual_step), singles(resolution, 1), singles(rest, np.nan), repeats)
    # A stop of a day and a half is news, unless there has been one as long.
    ceiling = (
        np.sqrt(max(_LONG_STOP / lesson.history.period, 4 * lesson.tuning.stuck))
        if lesson.history.period
        else np.inf
    )
    floors = both_sides(np.full(width, np.sqrt(lesson.tuning.stuck)))
    return model, Spec(floors, memory=len(model.rest), ceiling=ceiling, counts=True)


@inline
def measure(model: Stuck, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    for lane in range(0, len(out), WIDE):
        step = maximum(load(row.channels, (GRAIN, lane)), load(model.resolution, lane))
        resting = equal(load(row.channels, (READING, lane)), load(model.rest, lane))
        pace = minimum(load(model.usual_step, lane) / step, 1.0)
        pace *= where(resting, 1.0, 1.0 - load(row.channels, (HABIT, lane)))
        longer = fma(pace, where(resting, 0.0 - pace, pace), load(memory, lane))
        run = where(equal(load(row.channels, (CHANGE, lane)), 0.0), longer, 0.0)
        store(memory, lane, run)
        store(out, lane, root(absolute(run)) * where(resting, -1.0, 1.0))
