"""The error of predicting each sensor from the others in the same row. It is linear within a mode, and then
bent.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Singles
from bsimon.core.drift.curves import Curves, error_of, fit_curves
from bsimon.core.drift.readings import DEVIATION, INPUT, beyond, least_shift
from bsimon.core.drift.regression import apply, errors_of, fit_regressions, slack_of
from bsimon.core.drift.signals.base import Lesson, Row, Spec, both_sides
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, load, singles, store


class Error(NamedTuple):
    weights: Singles
    """(folds x modes, D, D), from a row's inputs to each sensor's error."""
    curves: Curves


def fit(lesson: Lesson) -> tuple[Error, Spec]:
    history, (readings, _, inputs) = lesson.history, lesson.prepared
    weights = fit_regressions(history, inputs, history.labels >= 0)
    curves = fit_curves(lesson, inputs - errors_of(history, inputs, weights[-1]))
    floors = both_sides(least_shift(history, readings, lesson.tuning.trifle))
    return Error(singles(np.concatenate(weights)), curves), Spec(floors)


@inline
def measure(model: Error, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    fit = row.fold * len(model.curves.lines) + row.mode
    sensors = row.sensors
    for lane in range(0, len(out), WIDE):
        linear = apply(model.weights, fit, 0, sensors, row.channels, INPUT, lane)
        prediction = load(row.channels, (INPUT, lane)) - linear
        error = error_of(model.curves, row, lane, load(row.channels, (DEVIATION, lane)), prediction)
        if row.is_coarse:
            error = beyond(error, slack_of(model.weights, fit, row.channels, sensors, lane))
        store(out, lane, error)
