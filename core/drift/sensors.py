"""What each row says about its sensors.

A mode is a regime with a model of its own. Cells cut from one cloud of rows share a single mode. Every
signal is bounded, so that no one row weighs much, and a signal that a row cannot give counts as typical.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.jit import inline, kernel
from core.simd import WIDTH, Lanes, absolute, equal, fma, less, load, maximum, minimum, splat, store, total, where

# Signals for each feature in each mode: the deviation from the mode's centre and its size, the size of the
# change since the last row, and the error of predicting the reading from the others and the last row.
LEVEL, SPREAD, STEP, ERROR, MISFIT = range(5)
MODE_SIGNALS = 5
# Signals for each feature, whatever the mode. REACH is how far a wandering sensor has gone.
MISSING, STUCK, REACH = range(3)
FEATURE_SIGNALS = 3
# Signals for the row as a whole.
FAR, ALL_MISFIT, NEW_STATE = range(3)

# Channels are compressed, each by a gain, an offset and the slopes of its two tails.
DEVIATION, CHANGE, RESIDUAL = range(3)
GAIN, OFFSET, LOW_SLOPE, HIGH_SLOPE = range(4)
KNEE = 2.0
LEVEL_CAP = 10.0
CAP = 5.0
REACH_CAP = 40.0
FAR_OUT = 4.0

# What is remembered of the last row.
READING, TRACK, LAST_LEVEL, LAST_INPUT = range(4)
MEMORY = 4
TRACK_ROWS = 16.0
_TRACK_LEASH = 30.0


class SensorModel(NamedTuple):
    """For G modes and D padded features."""

    centre: Floats
    """(G, D)."""
    compression: Floats
    """(G, 3, 4, D): by channel and parameter."""
    predictors: Floats
    """(G, 2 D, D): from this row's inputs and the last row's to each feature's prediction error."""
    typical: Floats
    """(G, MODE_SIGNALS, D): each signal's mean."""
    cap: Floats
    """(D,) the bound on the level: tighter for a sensor that is given to shocks."""
    wanders: Floats
    """(D,) 1 for a sensor with no fixed level. It is judged against its own recent track."""
    inputs: Floats
    """(D,) 1 for a sensor that takes part in predictions."""
    horizon: float
    """Rows in the baseline: the span over which a wandering sensor's range is known."""
    carries: bool
    """Whether a row is compared with the last one across a change of mode."""


@inline
def _clip(value: Lanes, cap: Lanes) -> Lanes:
    return minimum(cap, maximum(0.0 - cap, value))  # In this order, NaN stays.


@inline
def _compress(compression: Floats, mode: int, channel: int, lane: int, raw: Lanes) -> Lanes:
    """Standardise, and shorten heavy tails to about a Gaussian's."""
    value = fma(raw, load(compression, (mode, channel, GAIN, lane)), load(compression, (mode, channel, OFFSET, lane)))
    low = load(compression, (mode, channel, LOW_SLOPE, lane))
    high = load(compression, (mode, channel, HIGH_SLOPE, lane))
    body = _clip(value, KNEE)
    return fma(value - body, where(less(value, 0.0), low, high), body)


@inline
def _add(sums: Floats, at: int, value: Lanes) -> Lanes:
    known = where(equal(value, value), value, 0.0)
    store(sums, at, load(sums, at) + known)
    return known


@inline
def watch_readings(points: Floats, row: int, memory: Floats, sums: Floats, at: int) -> None:
    """Add the signals that need no mode to `sums[at:]`. It comes after `watch_mode`, which needs READING."""
    width = points.shape[1]
    for lane in range(0, width, WIDTH):
        point = load(points, (row, lane))
        _add(sums, at + MISSING * width + lane, 1.0 - equal(point, point))
        _add(sums, at + STUCK * width + lane, equal(point, load(memory, (READING, lane))))
        store(memory, (READING, lane), point)


@inline
def forget(memory: Floats, first: int) -> None:
    """Forget the last row, from the part `first` on."""
    for part in range(first, MEMORY):
        for lane in range(0, memory.shape[1], WIDTH):
            store(memory, (part, lane), splat(np.nan))


@inline
def watch_mode(
    model: SensorModel,
    points: Floats,
    row: int,
    mode: int,
    predictor: int,
    leeway: float,
    memory: Floats,
    channels: Floats,
    sums: Floats,
    mode_at: int,
    overall_at: int,
) -> bool:
    """Add a row's signals to its mode's sums and the overall ones, and say whether the row is far out.

    `channels`, (4, D), receives the three channels before compression, and the predictor's inputs.
    """
    width = points.shape[1]
    compression, typical = model.compression, model.typical
    misfit, far = splat(0.0), splat(0.0)
    for lane in range(0, width, WIDTH):
        point, centre = load(points, (row, lane)), load(model.centre, (mode, lane))
        wanders = load(model.wanders, lane)
        offset = point - centre
        track = load(memory, (TRACK, lane))
        track = where(equal(track, track), track, offset)
        deviation = offset - where(wanders, track, 0.0)
        level = _clip(_compress(compression, mode, DEVIATION, lane, deviation), load(model.cap, lane))
        if model.horizon:
            _follow(model, mode, lane, offset, load(memory, (READING, lane)) - centre, level, track, memory)
            _add(sums, overall_at + REACH * width + lane, _clip(offset * wanders * leeway, REACH_CAP))

        change = level - load(memory, (LAST_LEVEL, lane))
        step = minimum(CAP, absolute(_compress(compression, mode, CHANGE, lane, change)))
        size = absolute(level)
        _add(sums, mode_at + LEVEL * width + lane, level - load(typical, (mode, LEVEL, lane)))
        _add(sums, mode_at + STEP * width + lane, step - load(typical, (mode, STEP, lane)))
        _add(sums, mode_at + SPREAD * width + lane, size - load(typical, (mode, SPREAD, lane)))
        far += less(FAR_OUT, size)
        store(memory, (LAST_LEVEL, lane), level)
        store(channels, (DEVIATION, lane), deviation)
        store(channels, (CHANGE, lane), change)
        store(channels, (3, lane), where(load(model.inputs, lane), where(wanders, change, level), 0.0))

    weights = model.predictors
    for lane in range(0, width, WIDTH):
        # Four running sums, because each multiply-add waits for the one before it.
        a, b, c, d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for source in range(0, width, 2):
            a = fma(channels[3, source], load(weights, (predictor, source, lane)), a)
            b = fma(channels[3, source + 1], load(weights, (predictor, source + 1, lane)), b)
            c = fma(memory[LAST_INPUT, source], load(weights, (predictor, width + source, lane)), c)
            d = fma(memory[LAST_INPUT, source + 1], load(weights, (predictor, width + source + 1, lane)), d)
        residual = (a + b) + (c + d)
        error = _clip(_compress(compression, mode, RESIDUAL, lane, residual), CAP)
        _add(sums, mode_at + ERROR * width + lane, error - load(typical, (mode, ERROR, lane)))
        misfit += _add(sums, mode_at + MISFIT * width + lane, absolute(error) - load(typical, (mode, MISFIT, lane)))
        store(channels, (RESIDUAL, lane), residual)
    for lane in range(0, width, WIDTH):
        store(memory, (LAST_INPUT, lane), load(channels, (3, lane)))

    whole = overall_at + FEATURE_SIGNALS * width
    far_sensors = total(far)
    sums[whole + FAR] += far_sensors >= 2
    sums[whole + ALL_MISFIT] += total(misfit)
    return bool(far_sensors > 0)


@inline
def _follow(
    model: SensorModel, mode: int, lane: int, offset: Lanes, last: Lanes, level: Lanes, track: Lanes, memory: Floats
) -> None:
    """Move the track by the bounded level, so that a spike leaves no mark, but keep it near the readings."""
    unit = 1.0 / load(model.compression, (mode, DEVIATION, GAIN, lane))
    moved = fma(level, unit * (1 / TRACK_ROWS), track)
    low, high = minimum(offset, last) - _TRACK_LEASH * unit, maximum(offset, last) + _TRACK_LEASH * unit
    store(memory, (TRACK, lane), where(equal(moved, moved), minimum(high, maximum(low, moved)), track))


@inline
def watch_sensors(
    model: SensorModel,
    points: Floats,
    row: int,
    mode: int,
    last_mode: int,
    predictor: int,
    broken: bool,
    age: float,
    memory: Floats,
    channels: Floats,
    sums: Floats,
    mode_at: int,
    overall_at: int,
) -> bool:
    """All of a row's sensor signals. `mode` is negative for a row without one; `age` counts rows watched."""
    if broken:
        forget(memory, READING)
    elif mode != last_mode and (last_mode < 0 or not model.carries):
        forget(memory, LAST_LEVEL)
    far = False
    if mode >= 0:
        # A random walk's range grows with the root of time.
        leeway = np.sqrt(model.horizon / (model.horizon + age)) if model.horizon else 0.0
        far = watch_mode(model, points, row, mode, predictor, leeway, memory, channels, sums, mode_at, overall_at)
    watch_readings(points, row, memory, sums, overall_at)
    return far


class Trace(NamedTuple):
    """The signals of each of n rows, for calibration."""

    channels: Floats
    """(n, 4, D), as in `watch_mode`; NaN where a row gives none."""
    by_mode: Floats
    """(n, MODE_SIGNALS, D)."""
    overall: Floats
    """(n, FEATURE_SIGNALS * D + WIDTH)."""


def trace(model: SensorModel, points: Floats, modes: Ints, breaks: Flags, predictors: Ints) -> Trace:
    count, width = points.shape
    split = MODE_SIGNALS * width
    channels = np.full((count, 4, width), np.nan)
    sums = np.zeros((count, split + FEATURE_SIGNALS * width + WIDTH))
    _trace(model, points, modes, breaks, predictors, np.zeros((MEMORY, width)), channels, sums)
    return Trace(channels, sums[:, :split].reshape(count, MODE_SIGNALS, width), sums[:, split:])


@kernel
def _trace(
    model: SensorModel,
    points: Floats,
    modes: Ints,
    breaks: Flags,
    predictors: Ints,
    memory: Floats,
    channels: Floats,
    sums: Floats,
) -> None:
    overall_at = MODE_SIGNALS * points.shape[1]
    for row in range(len(points)):
        broken = breaks[row] or row == 0
        mode, last = modes[row], modes[row - 1]
        watch_sensors(
            model, points, row, mode, last, predictors[row], broken, 0.0, memory, channels[row], sums[row], 0, overall_at
        )
