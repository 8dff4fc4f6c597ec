"""The error of predicting each sensor from the others in the same row.

The prediction is linear within a mode. Where that leaves a bend, as in a power curve, it then goes through a
broken line: a single-index model, fitted by least absolute errors so that stops do not drag it down.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Singles
from bsimon.core.drift.readings import DEVIATION, INPUT, READING, REST, beyond, least_shift
from bsimon.core.drift.regression import apply, errors_of, fit_regressions, slack_of
from bsimon.core.drift.signals.base import Lesson, Row, Spec, both_sides
from bsimon.core.groups import extremes, zero_nan
from bsimon.core.jit import inline
from bsimon.core.quantiles import quantiles
from bsimon.core.simd import WIDE, equal, fma, load, maximum, singles, store, where

_KNOTS = 4
_CURVE_ROWS = 200, 2_000
"""The fewest rows that a curve needs, and the most that it is fitted to."""
_ROUNDS = 5


class Error(NamedTuple):
    weights: Singles
    """(folds x modes, D, D), from a row's inputs to each sensor's error."""
    curves: Singles
    """(modes, 2 + 2 knots, D): an offset and a slope, then each knot and the slope that it adds."""
    is_curved: Flags
    """(modes,)."""
    stopped: Singles
    """(D,) the reading that means "off", or NaN. A stop is judged by its length, and is no error."""


def fit(lesson: Lesson) -> tuple[Error, Spec]:
    history, (readings, deviations, inputs) = lesson.history, lesson.prepared
    rest = readings.constants[REST]
    stopped = np.where(rest <= extremes(zero_nan(history.points))[0], rest, np.nan)
    weights = fit_regressions(history, inputs, history.labels >= 0)
    predictions = inputs - errors_of(history, inputs, weights[-1])
    errors = np.where(history.points == stopped, np.nan, deviations - predictions)

    curves = np.zeros((history.modes, 2 + 2 * _KNOTS, history.width))
    for mode, rows in enumerate(history.members):
        if len(rows) >= _CURVE_ROWS[0] and history.width:
            rows = rows[:: -(-len(rows) // _CURVE_ROWS[1])]
            curves[mode] = _fit_curves(
                predictions.T.take(rows, axis=1), errors.T.take(rows, axis=1), lesson.tuning.curve
            ).T
    model = Error(
        singles(np.concatenate(weights)),
        singles(curves),
        np.asarray(curves.any(axis=(1, 2))),
        singles(stopped, np.nan),
    )
    return model, Spec(both_sides(least_shift(history, readings, lesson.tuning.trifle)))


def _fit_curves(predictions: Floats, errors: Floats, most_left: float) -> Floats:
    """Both are (D, n). Returns (D, 2 + 2 knots), with zeros for a sensor that a curve does not help."""
    low, high = quantiles(np.sort(predictions), np.array([0.02, 0.98]))
    knots = low[:, None] + np.arange(1, _KNOTS + 1) * ((high - low) / (_KNOTS + 1))[:, None]
    basis = np.ones((len(errors), 2 + _KNOTS, errors.shape[1]))
    basis[:, 1], basis[:, 2:] = predictions, np.maximum(predictions[:, None] - knots[..., None], 0)
    known, errors = errors == errors, zero_nan(errors)
    curves, chosen = np.zeros((len(errors), 2 + 2 * _KNOTS)), np.arange(len(errors))
    weights = known.astype(float)
    for turn in range(_ROUNDS):
        weighted = basis * weights[:, None]
        normal = weighted @ basis.swapaxes(1, 2) + 0.1 * np.eye(2 + _KNOTS)
        slopes = np.linalg.solve(normal, weighted @ errors[..., None])[..., 0]
        left = np.abs(errors - (slopes[:, None] @ basis)[:, 0]) * known
        # Most sensors are straight, and the first round already shows that.
        helps = left.sum(axis=1) < (most_left if turn else (1 + most_left) / 2) * np.abs(errors).sum(axis=1)
        if not helps.any():
            return curves
        chosen, basis, errors, known, slopes = (
            part[helps] for part in (chosen, basis, errors, known, slopes)
        )
        weights = known / np.maximum(left[helps], 0.02)
    curves[chosen, :2], curves[chosen, 2::2], curves[chosen, 3::2] = (
        slopes[:, :2],
        knots[chosen],
        slopes[:, 2:],
    )
    return curves


@inline
def measure(model: Error, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    curves, mode, fit = model.curves, row.mode, row.fold * len(model.curves) + row.mode
    sensors = row.sensors
    for lane in range(0, len(out), WIDE):
        linear = apply(model.weights, fit, 0, sensors, row.channels, INPUT, lane)
        prediction = load(row.channels, (INPUT, lane)) - linear
        error = load(row.channels, (DEVIATION, lane)) - prediction
        if model.is_curved[mode]:
            error -= fma(prediction, load(curves, (mode, 1, lane)), load(curves, (mode, 0, lane)))
            for knot in range(2, 2 + 2 * _KNOTS, 2):
                past = maximum(prediction - load(curves, (mode, knot, lane)), 0.0)
                error -= past * load(curves, (mode, knot + 1, lane))
        error = where(equal(load(row.channels, (READING, lane)), load(model.stopped, lane)), np.nan, error)
        if row.is_coarse:
            error = beyond(error, slack_of(model.weights, fit, row.channels, sensors, lane))
        store(out, lane, error)
