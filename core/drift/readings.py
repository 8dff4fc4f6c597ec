"""Prepares a row's readings for the signals.

A mode is a regime with centres and relations of its own; cells cut from one cloud of rows share one. A
sensor's deviation is its distance from its mode's centre, in standard deviations within the modes.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Singles
from bsimon.core.drift.history import History
from bsimon.core.groups import extremes, group_means, mean_of_present, zero_nan
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDE,
    WIDTH,
    Lanes,
    absolute,
    any_above,
    equal,
    join,
    less,
    load,
    maximum,
    minimum,
    pad,
    singles,
    splat,
    splat_wide,
    store,
    total,
    where,
)

# A stream's channels, in single precision. READING is standardised and the others are deviations. INPUT is
# bounded and never missing, so that it can predict other sensors. GRAIN is the step in which the sensor seems
# to read now. SLACK is by how much that is coarser than in the baseline, and HABIT its share of repeats as of
# its last move.
DEVIATION, INPUT, LAST_INPUT, READING, CHANGE, GRAIN, SLACK, HABIT, LAST_MOVE, REPEATS, JUMPED = range(11)
CHANNELS = 11
# A model's constants for each sensor. REST is a reading at which it often stays, as power does at 0, and
# METER is 1 for one that only counts up, and is judged by its increments. LEAST and MOST are the
# baseline's extremes, standardised.
GAIN, RESOLUTION, RANGE, USUAL_STEP, REST, METER, LEAST, MOST, _LOWEST, _HIGHEST = range(10)

FAR = 5.0
"""A reading that is this many deviations out fits its mode poorly."""
_SHIFTED = 2.0
_WILDEST = 1e15
_OFTEN, _COARSER = 0.02, 2.0
"""A sensor that repeated itself this often is coarser only once its grain is this many of its usual moves."""
_RESTING = 0.02
_RISING, _FEWEST_MOVES = 0.995, 16
"""A meter rises in this share of its moves, and has made so many."""


class Readings(NamedTuple):
    centres: Floats
    """(modes, D), standardised."""
    constants: Floats
    """(10, D)."""
    usual_grain: Singles
    varies: Singles
    rest: Singles
    """REST, for a sensor that repeats itself nowhere else."""
    sensors: int
    has_meters: bool
    may_relabel: bool
    is_learned: bool
    """Whether the labels follow from the readings."""


class Prepared(NamedTuple):
    """A model, and its baseline's n rows as `prepare` would give them. Arrays are (n, D)."""

    model: Readings
    deviations: Floats
    inputs: Floats


def fit_readings(history: History) -> Prepared:
    scaler, points = history.scaler, history.points
    changes = np.vstack([np.full(history.width, np.nan), history.changes])
    changes[history.breaks] = np.nan
    steps = changes.T.copy()
    rises, falls, stays = (np.count_nonzero(flags, axis=1) for flags in (steps > 0, steps < 0, steps == 0))
    meters = (rises >= _RISING * (rises + falls)) & (rises + falls >= _FEWEST_MOVES)
    values = np.where(meters, changes, points) if meters.any() else points

    centres = group_means(values, history.mode_of, history.modes)
    own_centres = np.vstack([centres, np.full(history.width, np.nan)]).take(history.mode_of, axis=0)
    varies, resolution = pad(scaler.varies) > 0, pad(scaler.resolution, 1.0)
    off = values - own_centres
    gain = 1 / np.maximum(np.sqrt(mean_of_present(off**2)), resolution / (1 + varies))
    deviations = off * gain

    is_plain = history.filled is values  # No sensor is a meter, and no reading is missing.
    inputs = deviations if is_plain else np.where(meters, deviations, (history.filled - own_centres) * gain)
    inputs = zero_nan(inputs) * varies  # A sensor that was flat predicts nothing.
    low, high = extremes(zero_nan(deviations))
    beyond = np.where(history.context, 1e6, high - low)
    step, repeats = mean_of_present(np.abs(changes)) * gain, stays / len(points)
    grain = np.where(repeats > _OFTEN, _COARSER * step / np.maximum(1 - repeats, 1e-9), resolution * gain)
    rest, sole_rest = np.full((2, history.width), np.nan)
    for sensor in np.flatnonzero(stays > _RESTING * len(points)).tolist():
        rest[sensor], sole_rest[sensor] = _rest(points[:, sensor], steps[sensor] == 0)
    constants = np.array(
        [
            gain,
            resolution * gain,
            high - low,
            step,
            rest,
            meters,
            *map(zero_nan, extremes(values)),
            (low - beyond) * varies,
            (high + beyond) * varies,
        ],
        float,
    )
    may_relabel = history.learned and history.modes > 1 and not meters.any()
    model = Readings(
        centres,
        constants,
        singles(grain),
        singles(varies),
        singles(sole_rest, np.nan),
        len(scaler.centre),
        bool(meters.any()),
        may_relabel,
        history.learned,
    )
    return Prepared(model, deviations, inputs)


def _rest(column: Floats, is_repeat: Flags) -> tuple[float, float]:
    """The reading at which a sensor often stays, or NaN; and the same, if it seldom stays at any other."""
    readings, counts = np.unique(column[is_repeat], return_counts=True)
    rest = float(readings[counts.argmax()]) if counts.max() > _RESTING * len(column) else np.nan
    return rest, rest if counts.sum() - counts.max() < _OFTEN * np.sum(column != rest) else np.nan


def least_shift(history: History, model: Readings, share: float) -> Floats:
    """(D,) the least shift that counts: a `share` of the sensor's range, and more than a step of it.

    A flat sensor may have been sitting just short of its next step.
    """
    steps = np.where(pad(history.scaler.varies), 1.5, 2.5)
    return np.asarray(np.maximum(share * model.constants[RANGE], steps * model.constants[RESOLUTION]))


@inline
def _deviate_half(
    model: Readings, points: Floats, filled: Floats, row: int, mode: int, last: Floats, lane: int
) -> tuple[Lanes, Lanes]:
    """Eight sensors' deviations and inputs."""
    if lane >= points.shape[1]:
        return splat(0.0), splat(0.0)
    constants, value = model.constants, load(points, (row, lane))
    centre, gain = load(model.centres, (mode, lane)), load(constants, (GAIN, lane))
    deviation = known = (value - centre) * gain
    if len(filled):
        known = (load(filled, (row, lane)) - centre) * gain
    if model.has_meters:
        is_meter, increment = load(constants, (METER, lane)), (value - load(last, lane) - centre) * gain
        deviation = where(is_meter, increment, deviation)
        known = where(is_meter, where(equal(increment, increment), increment, 0.0), known)
    known = maximum(known, load(constants, (_LOWEST, lane)))
    return deviation, minimum(known, load(constants, (_HIGHEST, lane)))


@inline
def _deviate(
    model: Readings, points: Floats, filled: Floats, row: int, mode: int, last: Floats, channels: Singles
) -> bool:
    """Says whether a sensor is far out."""
    furthest = splat_wide(0.0)
    for lane in range(0, channels.shape[1], WIDE):
        first, first_inputs = _deviate_half(model, points, filled, row, mode, last, lane)
        second, second_inputs = _deviate_half(model, points, filled, row, mode, last, lane + WIDTH)
        deviation = minimum(_WILDEST, maximum(-_WILDEST, join(first, second)))  # In this order, NaN stays.
        store(channels, (DEVIATION, lane), deviation)
        store(channels, (INPUT, lane), join(first_inputs, second_inputs))
        furthest = maximum(absolute(deviation), furthest)
    return bool(any_above(furthest, FAR))


@inline
def _move_half(constants: Floats, points: Floats, row: int, last: Floats, lane: int) -> tuple[Lanes, Lanes]:
    """Eight sensors' readings and changes. The readings become the `last`."""
    if lane >= points.shape[1]:
        return splat(0.0), splat(0.0)
    reading, before = load(points, (row, lane)), load(last, lane)
    store(last, lane, reading)
    return reading, (reading - before) * load(constants, (GAIN, lane))


@kernel
def _nearest_mode(
    model: Readings, points: Floats, row: int, last: Floats, last_mode: int, shifts: Singles, shifted_for: int
) -> int:
    """The mode that most sensors fit. One sensor that is far off must not make the others look wrong.

    A machine that has been shifted for some rows may also fit with the `shifts` that its last rows had, and
    the longer, the more that is believed. Where no mode fits, and several about as badly, it is the last one,
    since a change of mode would look like noise.
    """
    best, least, of_last = 0, np.inf, np.inf
    for mode in range(len(model.centres)):
        plain = shifted = splat_wide(0.0)
        for lane in range(0, len(model.varies), WIDE):
            first, _ = _deviate_half(model, points, points, row, mode, last, lane)
            second, _ = _deviate_half(model, points, points, row, mode, last, lane + WIDTH)
            off = join(first, second)
            plain += minimum(off * off, FAR * FAR)
            off -= load(shifts, lane) * load(model.varies, lane)
            shifted += minimum(off * off, FAR * FAR)
        cost = (
            min(total(plain), total(shifted) + max(FAR - shifted_for / 4, -FAR))
            if shifted_for
            else total(plain)
        )
        of_last = cost if mode == last_mode else of_last
        if cost < least:
            best, least = mode, cost
    fits_none = least >= min(2, model.sensors) * FAR * FAR
    return last_mode if fits_none and of_last < least + FAR * FAR / 2 else best


@inline
def _count_far(model: Readings, channels: Singles, shifts: Singles, is_shifted: bool) -> int:
    far = splat_wide(0.0)
    for lane in range(0, channels.shape[1], WIDE):
        deviation = load(channels, (DEVIATION, lane))
        if is_shifted:
            deviation -= load(shifts, lane) * load(model.varies, lane)
        far += less(FAR, absolute(deviation))
    return int(total(far))


@inline
def _is_shifted(model: Readings, shifts: Singles) -> bool:
    furthest = splat_wide(0.0)
    for lane in range(0, len(model.varies), WIDE):
        furthest = maximum(furthest, absolute(load(shifts, lane)) * load(model.varies, lane))
    return bool(any_above(furthest, _SHIFTED))


@inline
def prepare(
    model: Readings,
    points: Floats,
    filled: Floats,
    row: int,
    mode: int,
    last_mode: int,
    broken: bool,
    last: Floats,
    channels: Singles,
    shifts: Singles,
    troubled_for: int,
) -> tuple[int, bool, bool, bool]:
    """Fill `channels`, after a row with the `last` readings. `shifts` are the last rows' levels, and count if
    the stream has been troubled for some rows by an incident or a change. Returns this row's mode; whether a
    reading is far out; whether the row fits no mode; and whether a reading is missing or repeats.

    Differences are taken in double precision, since a reading may be far larger than its changes.
    """
    constants, width, is_unfit = model.constants, channels.shape[1], False
    for lane in range(0, len(last) if broken else 0, WIDTH):
        store(last, lane, splat(np.nan))
    for lane in range(0, width, WIDE):
        store(channels, (LAST_INPUT, lane), splat_wide(np.nan) if broken else load(channels, (INPUT, lane)))
    is_far = _deviate(model, points, filled, row, mode, last, channels)
    if model.may_relabel and (is_far or troubled_for):
        is_shifted = troubled_for > 0 and _is_shifted(model, shifts)
        if is_far or is_shifted:
            mode = _nearest_mode(
                model,
                points,
                row,
                last,
                mode if last_mode < 0 else last_mode,
                shifts,
                troubled_for * is_shifted,
            )
            is_far = _deviate(model, points, filled, row, mode, last, channels) or is_shifted
            is_unfit = _count_far(model, channels, shifts, is_shifted) > 1

    halts = present = splat_wide(0.0)
    for lane in range(0, width, WIDE):
        first, first_changes = _move_half(constants, points, row, last, lane)
        second, second_changes = _move_half(constants, points, row, last, lane + WIDTH)
        change = join(first_changes, second_changes)
        store(channels, (CHANGE, lane), change)
        reading = join(first, second)
        store(channels, (READING, lane), reading)
        present += equal(reading, reading) * load(model.varies, lane)
        # The bound is 0 for a sensor that should move, and -1 for a flat one. A NaN passes neither.
        halts += 1.0 - less(load(model.varies, lane) - 1.0, absolute(change))
    has_halted = any_above(halts, 0.0)
    # Without a reading, its label is a mere guess.
    is_unfit = is_unfit or (has_halted and model.is_learned and not any_above(present, 0.0))
    return mode, is_far, is_unfit, has_halted
