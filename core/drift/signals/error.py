"""The error of predicting each sensor from the others. It is linear within a mode, and then bent.

Between sparse rows a tank fills or a casing warms, so there the others' last readings help to predict it too.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.readings import DEVIATION, INPUT, LAST_INPUT, least_shift
from bsimon.core.drift.regression import apply, errors_of, fit_regressions, fit_with_last_row, slack_of
from bsimon.core.drift.rounding import beyond
from bsimon.core.drift.signals.base import Lesson, Row, Spec, both_sides
from bsimon.core.drift.signals.curves import Curves, error_of, fit_curves
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, load, singles, store


class Error(NamedTuple):
    weights: Singles
    """(folds x modes, D or 2 D, D), from this row's inputs, and perhaps the last row's, to the errors."""
    echoes: Singles
    """(modes, D, D), from a lasting shift in each input to each sensor's error."""
    curves: Curves


def fit(lesson: Lesson) -> tuple[Error, Spec]:
    history, (readings, _, inputs), width = lesson.history, lesson.prepared, lesson.history.width
    weights = fit_regressions(history, inputs, history.labels >= 0, width)
    errors = errors_of(history, inputs, weights[-1])
    if history.is_sparse:
        pairs, longer = fit_with_last_row(history, inputs, 2 * width)
        longer = _without_own_last(longer)
        left = errors_of(history, pairs, longer[-1])
        helps = np.abs(left).sum(axis=0) < lesson.tuning.last_row * np.abs(errors).sum(axis=0)
        weights = np.where(helps, longer, np.concatenate([weights, 0 * weights], axis=2))
        errors = np.where(helps, left, errors)
    echoes = weights[-1, :, :width] + (weights[-1, :, width:] if history.is_sparse else 0)
    floors = both_sides(least_shift(history, readings, lesson.tuning.trifle))
    model = Error(singles(np.concatenate(weights)), singles(echoes), fit_curves(lesson, inputs - errors))
    return model, Spec(floors)


def _without_own_last(weights: Floats) -> Floats:
    """A sensor's own last reading would predict its fault too. One step of elimination takes it out."""
    (now, last), width = np.split(weights, 2, axis=-1), weights.shape[-1] // 2
    now = now - last * np.diagonal(now, -width, -2, -1)[..., None, :]
    return np.asarray(now / np.diagonal(now, 0, -2, -1)[..., None, :])


@inline
def measure(model: Error, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    fit = row.fold * len(model.curves.lines) + row.mode
    sensors = row.sensors
    for lane in range(0, len(out), WIDE):
        linear = apply(model.weights, fit, 0, sensors, row.channels, INPUT, lane)
        if model.weights.shape[1] > sensors:
            linear += apply(model.weights, fit, sensors, sensors, row.channels, LAST_INPUT, lane)
        prediction = load(row.channels, (INPUT, lane)) - linear
        error = error_of(model.curves, row, lane, load(row.channels, (DEVIATION, lane)), prediction)
        if row.is_coarse:
            error = beyond(error, slack_of(model.weights, fit, row.channels, sensors, lane))
        store(out, lane, error)
