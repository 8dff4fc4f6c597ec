"""Bends a linear prediction where that leaves a pattern, as in a power curve.

The prediction goes through a broken line: a single-index model, fitted to the rows in which the sensor runs.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Singles
from bsimon.core.drift.readings import READING, REST
from bsimon.core.drift.signals.base import Lesson, Row
from bsimon.core.groups import extremes, zero_nan
from bsimon.core.jit import inline
from bsimon.core.quantiles import quantiles
from bsimon.core.simd import Lanes, equal, fma, load, maximum, singles, where

_KNOTS = 4
_CURVE_ROWS = 200, 2_000
"""The fewest rows that a curve needs, and the most that it is fitted to."""


class Curves(NamedTuple):
    lines: Singles
    """(modes, 2 + 2 knots, D): an offset and a slope, then each knot and the slope that it adds."""
    is_curved: Flags
    """(modes,)."""
    stopped: Singles
    """(D,) the reading that means "off", or NaN. A stop is judged by its length, and is no error."""


def fit_curves(lesson: Lesson, predictions: Floats | None) -> Curves:
    """For the baseline's `predictions`, (n, D). Without any, nothing is bent."""
    history, (readings, deviations, _) = lesson.history, lesson.prepared
    rest, lines = readings.constants[REST], np.zeros((history.modes, 2 + 2 * _KNOTS, history.width))
    stopped, resting = np.full(history.width, np.nan), np.flatnonzero(rest == rest)
    is_lowest = rest[resting] <= extremes(zero_nan(history.points[:, resting]))[0]
    stopped[resting] = np.where(is_lowest, rest[resting], np.nan)
    if predictions is not None:
        errors = deviations - predictions
        if is_lowest.any():
            errors[history.points == stopped] = np.nan
        for mode, rows in enumerate(history.members):
            if len(rows) >= _CURVE_ROWS[0] and history.width:
                rows = rows[:: -(-len(rows) // _CURVE_ROWS[1])]
                own = predictions.take(rows, axis=0).T.copy(), errors.take(rows, axis=0).T.copy()
                lines[mode] = _fit_lines(*own, lesson.tuning.curve).T
    return Curves(singles(lines), np.asarray(lines.any(axis=(1, 2))), singles(stopped, np.nan))


def _fit_lines(predictions: Floats, errors: Floats, most_left: float) -> Floats:
    """Both are (D, n). Returns (D, 2 + 2 knots), with zeros for a sensor that a curve does not help."""
    low, high = quantiles(np.sort(predictions), np.array([0.02, 0.98]))
    knots = low[:, None] + np.arange(1, _KNOTS + 1) * ((high - low) / (_KNOTS + 1))[:, None]
    # The errors come last, so that one product gives both sides of the normal equations.
    terms = np.empty((len(errors), 3 + _KNOTS, errors.shape[1]))
    basis, hinges = terms[:, :-1], terms[:, 2:-1]
    terms[:, 0], terms[:, 1], terms[:, -1] = 1, predictions, errors
    np.maximum(np.subtract(predictions[:, None], knots[..., None], out=hinges), 0, out=hinges)
    if (unknown := np.isnan(errors)).any():
        terms.mT[unknown] = 0
    errors, sums = terms[:, -1], basis @ terms.mT
    slopes = np.linalg.solve(sums[..., :-1] + 0.1 * np.eye(2 + _KNOTS), sums[..., -1:])[..., 0]
    left = errors - (slopes[:, None] @ basis)[:, 0]
    curves = np.zeros((len(errors), 2 + 2 * _KNOTS))
    curves[:, :2], curves[:, 2::2], curves[:, 3::2] = slopes[:, :2], knots, slopes[:, 2:]
    curves[np.abs(left).sum(axis=1) >= most_left * np.abs(errors).sum(axis=1)] = 0
    return curves


@inline
def less_bend(lines: Singles | Floats, line: int, lane: int, prediction: Lanes, error: Lanes) -> Lanes:
    """What is left of the `error` of a `prediction` once that is bent by `lines[line]`."""
    error -= fma(prediction, load(lines, (line, 1, lane)), load(lines, (line, 0, lane)))
    for knot in range(2, 2 + 2 * _KNOTS, 2):
        past = maximum(prediction - load(lines, (line, knot, lane)), 0.0)
        error -= past * load(lines, (line, knot + 1, lane))
    return error


@inline
def error_of(curves: Curves, row: Row, lane: int, value: Lanes, prediction: Lanes) -> Lanes:
    """How far `value` is from the bent `prediction`; NaN for a sensor that has stopped."""
    error = value - prediction
    if curves.is_curved[row.mode]:
        error = less_bend(curves.lines, row.mode, lane, prediction, error)
    return where(equal(load(row.channels, (READING, lane)), load(curves.stopped, lane)), np.nan, error)
