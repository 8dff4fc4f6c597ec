"""Each sensor's deviation from its mode's centre, less what the context explains."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Ints, Singles
from bsimon.core.drift.readings import DEVIATION, INPUT, SLACK, beyond, least_shift
from bsimon.core.drift.signals.base import Lesson, Row, Spec, both_sides
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, Lanes, fma, load, singles, spread, store


class Level(NamedTuple):
    context: Ints
    """(c,) which sensors are context."""
    slopes: Singles
    """(modes, c, D)."""


def fit(lesson: Lesson) -> tuple[Level, Spec]:
    history, (readings, _, inputs) = lesson.history, lesson.prepared
    context = np.flatnonzero(history.context)
    slopes = np.zeros((history.modes, len(context), history.width))
    for mode, rows in enumerate(history.members if len(context) else ()):
        given = inputs[rows][:, context]
        slopes[mode] = np.linalg.solve(given.T @ given + np.eye(len(context)), given.T @ inputs[rows])
    return Level(context, singles(slopes)), Spec(
        both_sides(least_shift(history, readings, lesson.tuning.trifle))
    )


@inline
def level_of(model: Level, row: Row, channel: int, lane: int) -> Lanes:
    level = load(row.channels, (channel, lane))
    for place in range(len(model.context)):
        given = 0.0 - spread(row.channels, (INPUT, model.context[place]))
        level = fma(given, load(model.slopes, (row.mode, place, lane)), level)
    return level


@inline
def measure(model: Level, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    for lane in range(0, len(out), WIDE):
        store(out, lane, beyond(level_of(model, row, DEVIATION, lane), load(row.channels, (SLACK, lane))))
