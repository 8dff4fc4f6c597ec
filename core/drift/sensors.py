"""What each row says about its sensors.

A mode is a regime with a model of its own. Cells cut from one cloud of rows share a single mode. Every
signal is bounded, so that no one row weighs much, and a signal that a row cannot give counts as typical.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift.history import History
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDTH,
    Lanes,
    absolute,
    aligned,
    equal,
    fma,
    less,
    load,
    maximum,
    minimum,
    splat,
    spread,
    store,
    total,
    where,
)

# A mode's signals, for each feature: the deviation from the mode's centre and its size; the size of the
# change since the last row; the error of predicting the reading from the others and the last row, and its
# size; whether the reading is missing, and whether it repeats the last one.
LEVEL, SPREAD, STEP, ERROR, MISFIT, MISSING, STUCK = range(7)
MODE_SIGNALS = 7
SIZES = [SPREAD, STEP, MISFIT]
SHARES = [MISSING, STUCK]
# The overall signals begin with these. Then comes each feature's reach: how far it has gone from the
# baseline if it wanders, and in a fleet from where this machine began.
FAR, ALL_MISFIT, NEW_STATE = range(3)
REACH = WIDTH

# Channels are compressed, each by a gain, an offset and the slopes of its two tails.
DEVIATION, CHANGE, RESIDUAL, _INPUT = range(4)
CHANNELS = 4
GAIN, OFFSET, LOW_SLOPE, HIGH_SLOPE = range(4)
MEAN_SIZE = float(np.sqrt(2 / np.pi))
"""Of a standard Gaussian."""
KNEE = 2.0
LEVEL_CAP = 10.0
CAP = 5.0
REACH_CAP = 40.0
FAR_OUT = 4.0

# What is remembered: where the machine began, and the last row.
ORIGIN, READING, TRACK, LAST_LEVEL, LAST_INPUT = range(5)
MEMORY = 5
TRACK_ROWS = 16.0
_TRACK_LEASH = 30.0


class SensorModel(NamedTuple):
    """For G modes and D padded features."""

    centre: Floats
    """(G, D)."""
    compression: Floats
    """(G, 3, 4, D): by channel and parameter."""
    predictors: Floats
    """(G, 2 D D), from `interleave`."""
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
    settling: int
    """In a fleet, how many of a machine's first rows show where it began; else 0."""
    carries: bool
    """Whether a row is compared with the last one across a change of mode."""


def interleave(weights: Floats) -> Floats:
    """Lay out weights, (m, 2 D, D), from this row's inputs and the last row's to each feature's prediction
    error, in the order in which they are read.
    """
    count, _, width = weights.shape
    blocks = weights.reshape(count, 2, width, width // WIDTH, WIDTH)
    return blocks.transpose(0, 3, 2, 1, 4).reshape(count, 2 * width * width).copy()


def weights_for(model: SensorModel, mode: int, feature: int) -> Floats:
    """(D,) the weight of each of this row's inputs in a feature's prediction error."""
    blocks = model.predictors[mode].reshape(-1, len(model.cap), 2, WIDTH)
    return np.asarray(blocks[feature // WIDTH, :, 0, feature % WIDTH])


@inline
def _clip(value: Lanes, cap: Lanes) -> Lanes:
    return minimum(cap, maximum(0.0 - cap, value))  # In this order, NaN stays.


@inline
def _standardise(parameters: Floats, lane: int, raw: Lanes) -> Lanes:
    return fma(raw, load(parameters, (GAIN, lane)), load(parameters, (OFFSET, lane)))


@inline
def _compress(compression: Floats, mode: int, channel: int, lane: int, raw: Lanes) -> Lanes:
    """Standardise, and shorten heavy tails to about a Gaussian's."""
    own = compression[mode, channel]
    value = _standardise(own, lane, raw)
    slope = where(less(value, 0.0), load(own, (LOW_SLOPE, lane)), load(own, (HIGH_SLOPE, lane)))
    body = _clip(value, KNEE)
    return fma(value - body, slope, body)


@inline
def _add(sums: Floats, at: int, value: Lanes) -> Lanes:
    known = where(equal(value, value), value, 0.0)
    store(sums, at, load(sums, at) + known)
    return known


@inline
def _note(model: SensorModel, mode: int, sums: Floats, signal: int, lane: int, value: Lanes) -> Lanes:
    """Add to a mode's `sums` how far a signal is from typical, and return that."""
    excess = value - load(model.typical, (mode, signal, lane))
    return _add(sums, signal * len(model.cap) + lane, excess)


@inline
def _forget(memory: Floats, first: int) -> None:
    """Forget the last row, from the part `first` on."""
    for part in range(first, MEMORY):
        for lane in range(0, memory.shape[1], WIDTH):
            store(memory, (part, lane), splat(np.nan))


@inline
def begin_row(model: SensorModel, memory: Floats, mode: int, last_mode: int, broken: bool, age: int) -> bool:
    """Forget what the next row must not be compared with. `age` counts the rows watched before it.

    Says whether the row arrives in a mode. Such a row may be on its way, or an outlier of another mode.
    """
    if age == 0:
        memory[ORIGIN] = 0.0
    if broken:
        _forget(memory, READING)
    elif mode != last_mode and (last_mode < 0 or not model.carries):
        _forget(memory, LAST_LEVEL)
        return last_mode >= 0
    return False


@inline
def _level_of(model: SensorModel, mode: int, lane: int, deviation: Lanes) -> Lanes:
    return _clip(_compress(model.compression, mode, DEVIATION, lane, deviation), load(model.cap, lane))


@inline
def _off_track(model: SensorModel, mode: int, lane: int, offset: Lanes, memory: Floats) -> Lanes:
    """The deviation from each wandering sensor's track, which then follows it."""
    track = load(memory, (TRACK, lane))
    track = where(equal(track, track), track, offset)
    deviation = offset - where(load(model.wanders, lane), track, 0.0)
    # It moves by the bounded level, so that a spike leaves no mark, but never falls far behind.
    unit = 1.0 / load(model.compression, (mode, DEVIATION, GAIN, lane))
    moved = fma(_level_of(model, mode, lane, deviation), unit * (1 / TRACK_ROWS), track)
    last = load(memory, (READING, lane)) - load(model.centre, (mode, lane))
    low, high = minimum(offset, last) - _TRACK_LEASH * unit, maximum(offset, last) + _TRACK_LEASH * unit
    store(memory, (TRACK, lane), where(equal(moved, moved), minimum(high, maximum(low, moved)), track))
    return deviation


@inline
def watch_levels(
    model: SensorModel,
    point: Floats,
    mode: int,
    arriving: bool,
    age: int,
    leeway: float,
    memory: Floats,
    channels: Floats,
    sums: Floats,
    overall: Floats,
) -> bool:
    """Add what each sensor says alone to its mode's `sums` and the `overall` ones. Say if any is far out.

    `leeway` scales the reach of a wandering sensor. `channels`, (CHANNELS, D), receives the raw channels.
    """
    far, unless_arriving = splat(0.0), np.nan if arriving else 0.0
    for lane in range(0, len(point), WIDTH):
        reading, wanders = load(point, lane), load(model.wanders, lane)
        deviation = reading - load(model.centre, (mode, lane))
        if model.horizon:
            _add(overall, REACH + lane, _clip(deviation * wanders * leeway, REACH_CAP))
            deviation = _off_track(model, mode, lane, deviation, memory)
        level = _level_of(model, mode, lane, deviation)
        if age < model.settling:
            _add(memory[ORIGIN], lane, level / model.settling)
        elif model.settling:
            _add(overall, REACH + lane, (level - load(memory, (ORIGIN, lane))) * (1.0 - wanders))

        # Changes and predictions take the level with its tails, in which linear relations still hold.
        linear = _clip(_standardise(model.compression[mode, DEVIATION], lane, deviation), REACH_CAP)
        change = linear - load(memory, (LAST_LEVEL, lane))
        step = minimum(CAP, absolute(_compress(model.compression, mode, CHANGE, lane, change)))
        _note(model, mode, sums, LEVEL, lane, level + unless_arriving)
        _note(model, mode, sums, SPREAD, lane, absolute(level) + unless_arriving)
        _note(model, mode, sums, STEP, lane, step)
        _note(model, mode, sums, MISSING, lane, 1.0 - equal(reading, reading))
        _note(model, mode, sums, STUCK, lane, equal(reading, load(memory, (READING, lane))))
        far += less(FAR_OUT, absolute(level))
        store(memory, (READING, lane), reading)
        store(memory, (LAST_LEVEL, lane), linear)
        store(channels, (DEVIATION, lane), deviation + unless_arriving)
        store(channels, (CHANGE, lane), change)
        store(channels, (_INPUT, lane), where(load(model.inputs, lane), where(wanders, change, linear), 0.0))
    sensors = total(far)
    overall[FAR] += sensors >= 2
    return bool(sensors > 0)


@inline
def watch_errors(
    model: SensorModel,
    mode: int,
    weights: Floats,
    memory: Floats,
    channels: Floats,
    sums: Floats,
    overall: Floats,
) -> None:
    """Add what the sensors say of each other. It follows `watch_levels`; `weights` is from `interleave`."""
    now, last, width = channels[_INPUT], memory[LAST_INPUT], channels.shape[1]
    misfit = splat(0.0)
    for lane in range(0, width, WIDTH):
        # Four running sums, because each multiply-add waits for the one before it.
        a, b, c, d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        at = 2 * width * lane
        for block in range(0, width, WIDTH):
            for pair in range(WIDTH // 2):
                source = block + 2 * pair
                a = fma(spread(now, source), load(weights, at), a)
                b = fma(spread(last, source), load(weights, at + WIDTH), b)
                c = fma(spread(now, source + 1), load(weights, at + 2 * WIDTH), c)
                d = fma(spread(last, source + 1), load(weights, at + 3 * WIDTH), d)
                at += 4 * WIDTH
        residual = (a + b) + (c + d)
        error = _clip(_compress(model.compression, mode, RESIDUAL, lane, residual), CAP)
        _note(model, mode, sums, ERROR, lane, error)
        misfit += _note(model, mode, sums, MISFIT, lane, absolute(error))
        store(channels, (RESIDUAL, lane), residual)
    for lane in range(0, width, WIDTH):
        store(last, lane, load(now, lane))
    overall[ALL_MISFIT] += total(misfit)


class Trace(NamedTuple):
    """The signals of each of a baseline's n rows."""

    channels: Floats
    """(n, CHANNELS, D); NaN where a row gives none."""
    by_mode: Floats
    """(n, MODE_SIGNALS, D)."""
    overall: Floats
    """(n, REACH + D)."""

    @property
    def inputs(self) -> Floats:
        return self.channels[:, _INPUT]


def trace(model: SensorModel, history: History, predictors: Ints, out: Trace | None = None) -> Trace:
    """`predictors`, (n,), chooses each row's weights. An earlier trace, as `out`, is overwritten."""
    count, width = history.points.shape
    if out is None:
        shapes = (count, CHANNELS, width), (count, MODE_SIGNALS, width), (count, REACH + width)
        out = Trace(*map(aligned, shapes))
    out.channels[:], out.by_mode[:], out.overall[:] = np.nan, 0, 0
    rows = history.points, history.modes, history.breaks, history.ages, predictors
    sums = out.by_mode.reshape(count, MODE_SIGNALS * width)
    _trace(model, *rows, np.zeros((MEMORY, width)), out.channels, sums, out.overall)
    return out


@kernel
def _trace(
    model: SensorModel,
    points: Floats,
    modes: Ints,
    breaks: Flags,
    ages: Ints,
    predictors: Ints,
    memory: Floats,
    channels: Floats,
    sums: Floats,
    overall: Floats,
) -> None:
    for row, mode in enumerate(modes):
        arriving = begin_row(model, memory, mode, modes[row - 1], breaks[row] or row == 0, ages[row])
        if mode >= 0:
            weights = model.predictors[predictors[row]]
            watch_levels(
                model,
                points[row],
                mode,
                arriving,
                ages[row],
                1.0,
                memory,
                channels[row],
                sums[row],
                overall[row],
            )
            watch_errors(model, mode, weights, memory, channels[row], sums[row], overall[row])
