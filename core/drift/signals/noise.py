"""How much each sensor jitters beyond what the other sensors and the last row explain.

It is the change in the error of that prediction, or the change two rows before if that was smaller. So
neither a shift nor a spike counts as noise for more than one row.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.readings import DEVIATION, INPUT, LAST_INPUT, least_shift
from bsimon.core.drift.regression import apply, errors_of, fit_with_last_row, slack_of
from bsimon.core.drift.rounding import beyond
from bsimon.core.drift.signals.base import Lesson, Row, Spec, both_sides
from bsimon.core.groups import group_means, mean_of_present
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, absolute, load, minimum, singles, splat_wide, store

_LEAST_CHANGE = 0.5
"""Noise may rise or fall by this part of itself, whatever experience says."""


class Noise(NamedTuple):
    weights: Singles
    """(folds x modes, 2 D, D), from this row's inputs and the last row's to each sensor's error."""
    usual: Singles
    """(modes, D)."""
    steps: Floats
    """(D,) the mean change in a sensor's own deviation between rows."""


def fit(lesson: Lesson) -> tuple[Noise, Spec]:
    history, (readings, deviations, inputs) = lesson.history, lesson.prepared
    pairs, weights = fit_with_last_row(history, inputs, history.width)
    errors = errors_of(history, pairs, weights[-1]) + deviations - inputs
    errors[history.breaks] = np.nan
    sizes = np.abs(errors - np.roll(errors, 1, axis=0))
    sizes = np.minimum(sizes, np.roll(sizes, 2, axis=0))
    usual = group_means(sizes, history.mode_of, history.modes)
    steps = mean_of_present(np.abs(np.diff(deviations, axis=0)).compress(~history.breaks[1:], axis=0))
    trifle = least_shift(history, readings, lesson.tuning.noise_trifle)
    floors = both_sides(np.maximum(_LEAST_CHANGE * mean_of_present(sizes), trifle))
    model = Noise(singles(np.concatenate(weights)), singles(usual), steps)
    return model, Spec(floors, memory=3 * model.usual.shape[1], is_white=True)


@inline
def measure(model: Noise, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    """`memory` holds the last errors, and their last two changes."""
    width, fit, channels = len(out), row.fold * len(model.usual) + row.mode, row.channels
    sensors = row.sensors
    for lane in range(0, width, WIDE):
        if not (row.fresh or row.broken):
            store(out, lane, splat_wide(np.nan))
            continue
        error = load(channels, (DEVIATION, lane)) - load(channels, (INPUT, lane))
        error += apply(model.weights, fit, 0, sensors, channels, INPUT, lane)
        error += apply(model.weights, fit, sensors, sensors, channels, LAST_INPUT, lane)
        size, earlier = absolute(error - load(memory, lane)), load(memory, 2 * width + lane)
        # The product is NaN if the size is, and the minimum if the earlier one is.
        excess = minimum(size, earlier) + 0.0 * size - load(model.usual, (row.mode, lane))
        if row.is_coarse:
            excess = beyond(excess, slack_of(model.weights, fit, channels, sensors, lane))
        store(out, lane, excess)
        store(memory, 2 * width + lane, load(memory, width + lane))
        store(memory, width + lane, size)
        store(memory, lane, error)
