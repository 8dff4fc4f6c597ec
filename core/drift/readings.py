"""Prepares a row's readings for the signals.

A mode is a regime with centres and relations of its own; cells cut from one cloud of rows share one. A
sensor's deviation is its distance from its mode's centre, in standard deviations within the modes.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift.history import History, mean_of_present
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDTH,
    Lanes,
    absolute,
    equal,
    fma,
    largest,
    less,
    load,
    maximum,
    minimum,
    pad,
    splat,
    store,
    total,
    where,
)

# A stream's channels. READING is standardised and the others are deviations. INPUT is bounded and never
# missing, so that it can predict other sensors. GRAIN is the step in which the sensor seems to read now.
# SLACK is by how much that is coarser than in the baseline, and HABIT its share of repeats as of its last
# move.
DEVIATION, INPUT, LAST_INPUT, READING, CHANGE, GRAIN, SLACK, HABIT, _LAST_MOVE, _REPEATS = range(10)
CHANNELS = 10
# A model's constants for each sensor. REST is a reading at which it often stays, as power does at 0, and
# METER is 1 for one that only counts up, and is judged by its increments.
GAIN, RESOLUTION, RANGE, USUAL_STEP, REST, METER, _USUAL_GRAIN, _LOWEST, _HIGHEST, _VARIES = range(10)

FAR = 5.0
"""A reading that is this many deviations out fits its mode poorly."""
_NEGLIGIBLE, _COARSEST = 0.02, 2.0
_WILDEST = 1e15
_REPEAT_ROWS = 16
_OFTEN, _COARSER = 0.02, 2.0
"""A sensor that repeated itself this often is coarser only once its grain is this many of its usual moves."""
_RESTING = 0.02
_RISING = 0.995


class Readings(NamedTuple):
    centres: Floats
    """(modes, D), standardised."""
    constants: Floats
    """(10, D)."""
    has_meters: bool
    may_relabel: bool


class Prepared(NamedTuple):
    """A model, and its baseline's n rows as `prepare` would give them. Arrays are (n, D)."""

    model: Readings
    deviations: Floats
    inputs: Floats


def fit_readings(history: History) -> Prepared:
    scaler, points, breaks = history.scaler, history.points, history.breaks[:, None]
    changes = np.where(breaks, np.nan, np.diff(points, axis=0, prepend=np.nan))
    moves = np.sum(np.abs(changes) > 0, axis=0)
    meters = (np.sum(changes > 0, axis=0) >= _RISING * moves) & (moves >= _REPEAT_ROWS)
    values = np.where(meters, changes, points)

    centres = np.stack([mean_of_present(values[rows]) for rows in history.members])
    own_centres = np.where(history.labels[:, None] < 0, np.nan, centres[history.mode_of])
    varies, resolution = pad(scaler.varies) > 0, pad(scaler.resolution, 1.0)
    gain = 1 / np.maximum(np.sqrt(mean_of_present((values - own_centres) ** 2)), resolution / (1 + varies))
    deviations = (values - own_centres) * gain

    # A sensor that is often missing, or was flat, predicts nothing.
    predicts = varies & (np.isnan(points).mean(axis=0) < 0.2)
    inputs = np.nan_to_num(np.where(meters, deviations, (history.filled - own_centres) * gain)) * predicts
    low, high = np.nan_to_num(deviations).min(axis=0), np.nan_to_num(deviations).max(axis=0)
    beyond = np.where(history.context, 1e6, high - low)
    step, repeats = mean_of_present(np.abs(changes)) * gain, changes == 0
    constants = [
        gain,
        resolution * gain,
        high - low,
        step,
        [_rest(column[change == 0], len(points)) for column, change in zip(points.T, changes.T, strict=True)],
        meters,
        np.where(
            repeats.mean(axis=0) > _OFTEN,
            _COARSER * step / np.maximum(1 - repeats.mean(axis=0), 1e-9),
            resolution * gain,
        ),
        (low - beyond) * predicts,
        (high + beyond) * predicts,
        varies,
    ]
    may_relabel = history.learned and history.modes > 1 and not meters.any()
    model = Readings(centres, np.array(constants, float), bool(meters.any()), may_relabel)
    return Prepared(model, deviations, inputs)


def _rest(repeated: Floats, rows: int) -> float:
    readings, counts = np.unique(repeated, return_counts=True)
    usual = len(counts) and counts.max() > max(_RESTING * rows, len(repeated) / 3)
    return float(readings[counts.argmax()]) if usual else np.nan


def least_shift(history: History, model: Readings, share: float) -> Floats:
    """(D,) the least shift that counts: a `share` of the sensor's range, and more than a step of it.

    A flat sensor may have been sitting just short of its next step.
    """
    steps = np.where(pad(history.scaler.varies), 1.5, 2.5)
    return np.asarray(np.maximum(share * model.constants[RANGE], steps * model.constants[RESOLUTION]))


@kernel
def _nearest_mode(model: Readings, points: Floats, row: int, last: int) -> int:
    """The mode that most sensors fit. One sensor that is far off must not make the others look wrong.

    Where none fits, and several about as badly, it is the `last` one, since a change of mode would look like
    noise.
    """
    best, least, of_last = 0, np.inf, np.inf
    for other in range(len(model.centres)):
        misfit = splat(0.0)
        for lane in range(0, points.shape[1], WIDTH):
            off = load(points, (row, lane)) - load(model.centres, (other, lane))
            off = off * load(model.constants, (GAIN, lane))
            misfit += minimum(off * off, FAR * FAR)
        cost = total(misfit)
        of_last = cost if other == last else of_last
        if cost < least:
            best, least = other, cost
    return last if least > 2 * FAR * FAR and of_last < least + FAR * FAR / 2 else best


@inline
def _deviate(model: Readings, points: Floats, row: int, mode: int, channels: Floats) -> float:
    """Returns how many sensors are far out."""
    far = splat(0.0)
    for lane in range(0, points.shape[1], WIDTH):
        value = load(points, (row, lane))
        if model.has_meters:
            value = where(
                load(model.constants, (METER, lane)), value - load(channels, (READING, lane)), value
            )
        deviation = (value - load(model.centres, (mode, lane))) * load(model.constants, (GAIN, lane))
        deviation = minimum(_WILDEST, maximum(-_WILDEST, deviation))  # In this order, NaN stays.
        store(channels, (DEVIATION, lane), deviation)
        far += less(FAR, absolute(deviation))
    return float(total(far))


@inline
def prepare(
    model: Readings,
    points: Floats,
    filled: Floats,
    row: int,
    mode: int,
    last: int,
    broken: bool,
    channels: Floats,
) -> tuple[int, float, bool]:
    """Fill `channels`, after a row of the `last` mode. Returns this row's mode, how many of its readings are
    far out, and whether any is missing or repeats.
    """
    constants, width = model.constants, points.shape[1]
    for lane in range(0, width if broken else 0, WIDTH):
        store(channels, (READING, lane), splat(np.nan))
        store(channels, (INPUT, lane), splat(np.nan))
    far = _deviate(model, points, row, mode, channels)
    if far and model.may_relabel:
        mode = _nearest_mode(model, points, row, mode if last < 0 else last)
        far = _deviate(model, points, row, mode, channels)

    halts = splat(0.0)
    for lane in range(0, width, WIDTH):
        reading, gain = load(points, (row, lane)), load(constants, (GAIN, lane))
        change = (reading - load(channels, (READING, lane))) * gain
        store(channels, (CHANGE, lane), change)
        store(channels, (READING, lane), reading)
        halts += where(equal(change, change), equal(change, 0.0) * load(constants, (_VARIES, lane)), 1.0)

        deviation = load(channels, (DEVIATION, lane))
        estimate = (load(filled, (row, lane)) - load(model.centres, (mode, lane))) * gain
        known = where(
            equal(deviation, deviation), deviation, where(load(constants, (METER, lane)), 0.0, estimate)
        )
        store(channels, (LAST_INPUT, lane), load(channels, (INPUT, lane)))
        bounded = minimum(maximum(known, load(constants, (_LOWEST, lane))), load(constants, (_HIGHEST, lane)))
        store(channels, (INPUT, lane), bounded)
    return mode, far, largest(halts) > 0


@kernel
def note_rounding(constants: Floats, channels: Floats) -> tuple[bool, bool]:
    """Follow the sensors' grain through a row. Says whether any reading has moved, and any has slack."""
    moves = coarser = splat(0.0)
    for lane in range(0, channels.shape[1], WIDTH):
        moves += _note_grain(channels, lane, load(channels, (CHANGE, lane)))
        slack = minimum(load(channels, (GRAIN, lane)), _COARSEST) - load(constants, (_USUAL_GRAIN, lane))
        slack = where(less(_NEGLIGIBLE, slack), slack, 0.0)
        store(channels, (SLACK, lane), slack)
        coarser += slack
    return largest(moves) > 0, largest(coarser) > 0


@inline
def _note_grain(channels: Floats, lane: int, change: Lanes) -> Lanes:
    """A sensor that often repeats itself reads in steps, of the smaller of its last two moves at most."""
    size, last, repeats = (
        absolute(change),
        load(channels, (_LAST_MOVE, lane)),
        load(channels, (_REPEATS, lane)),
    )
    moved = less(0.0, size)
    grain = minimum(size, last) * minimum(repeats * 4.0, 1.0)
    store(channels, (GRAIN, lane), where(moved, grain, load(channels, (GRAIN, lane))))
    store(channels, (HABIT, lane), where(moved, repeats, load(channels, (HABIT, lane))))
    store(channels, (_LAST_MOVE, lane), where(moved, size, last))
    # The bound keeps it from fading into the slow subnormal numbers.
    store(
        channels, (_REPEATS, lane), maximum(fma(equal(size, 0.0) - repeats, 1 / _REPEAT_ROWS, repeats), 1e-9)
    )
    return moved


@inline
def beyond(value: Lanes, slack: Lanes) -> Lanes:
    """`value`, brought towards 0 by what rounding can explain."""
    return value - minimum(maximum(value, 0.0 - slack), slack)
