"""Each sensor's deviation from its mode's centre, less what the context explains."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Ints, Singles
from bsimon.core.drift.readings import DEVIATION, INPUT, least_shift
from bsimon.core.drift.signals.base import Lesson, Row, Spec, beyond_slack, both_sides
from bsimon.core.drift.signals.curves import Curves, error_of, fit_curves
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, Lanes, fma, load, singles, splat_wide, spread, store


class Level(NamedTuple):
    context: Ints
    """(c,) which sensors are context."""
    slopes: Singles
    """(modes, c, D)."""
    curves: Curves


def fit(lesson: Lesson) -> tuple[Level, Spec]:
    return lesson.once(_fit)


def _fit(lesson: Lesson) -> tuple[Level, Spec]:
    history, (readings, _, inputs) = lesson.history, lesson.prepared
    context = np.flatnonzero(history.context)
    slopes = np.zeros((history.modes, len(context), history.width))
    predictions = np.zeros_like(inputs) if len(context) else None
    for mode, rows in enumerate(history.members):
        if predictions is not None:
            given = inputs[rows][:, context]
            slopes[mode] = np.linalg.solve(given.T @ given + np.eye(len(context)), given.T @ inputs[rows])
            predictions[rows] = given @ slopes[mode]
    floors = both_sides(least_shift(history, readings, lesson.tuning.trifle))
    return Level(context, singles(slopes), fit_curves(lesson, predictions)), Spec(floors)


@inline
def level_of(model: Level, row: Row, channel: int, lane: int) -> Lanes:
    level, prediction = load(row.channels, (channel, lane)), splat_wide(0.0)
    for place in range(len(model.context)):
        given = spread(row.channels, (INPUT, model.context[place]))
        prediction = fma(given, load(model.slopes, (row.mode, place, lane)), prediction)
    return error_of(model.curves, row, lane, level, prediction) if len(model.context) else level


@inline
def measure(model: Level, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    for lane in range(0, len(out), WIDE):
        store(out, lane, beyond_slack(row, lane, level_of(model, row, DEVIATION, lane)))
