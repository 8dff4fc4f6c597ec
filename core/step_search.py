"""Finds the step that explains an incident, from its rows.

The detector's own evidence will not do, since it may have taken the rows for those of another mode. So the
filter of `offsets` goes over them with one sensor after another free to move, and the best fit wins.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.correction import take
from bsimon.core.drift.readings import GAIN
from bsimon.core.groups import mean_of_present
from bsimon.core.model import Model
from bsimon.core.offsets import LEAST, MEETING_ROWS, MET, MOST, OFFSET, SPARE, Course, Modes, Offsets, follow
from bsimon.core.quantiles import median

LEAD_ROWS = 16
"""So many rows before an incident show the mode in which it began, and may hold its true onset."""
_FEW_SENSORS = 3
_TRIALS = 8
"""So many of the likeliest sensors are tried in each round."""
_SENSOR_COST = 20.0
"""By how much a further sensor must improve the fit."""
_LEAST_STEP = 3.0
"""In deviations. A smaller step upsets no mode, and cannot be told from noise within a few rows."""
_DOUBT = 0.75
"""In deviations: how far the filter may lag behind an offset."""
_FEWEST_ROWS, _LEVEL_ROWS = 3, 32
"""What it takes to show a step in a mode, and a smaller shift."""
_NOISIER = 1.3
"""Noise must have grown by this factor, and by more than chance, to be accepted with the step."""
_FURTHEST = 0.9
"""The quantile of a step's offsets that is taken for its size."""
_FREE = 1e12
_MEDIAN_CHANGE = 0.954
"""Between two readings of white noise of deviation 1."""


class Past(NamedTuple):
    """Some of a stream's rows, oldest first, from before an incident until now."""

    points: Floats
    states: Ints | None
    first: int
    """The place of the incident's first row."""


class Step(NamedTuple):
    """The arrays are (D,), and in the detector's deviations."""

    offsets: Offsets
    doubt: Floats
    """By how much each corrected sensor may be off, and 0 for the others."""
    levels: list[Floats]
    """Where each lies, uncorrected, in each mode that had enough rows."""
    noise: Floats
    """What each sensor has gained besides."""


class _Trial(NamedTuple):
    modes: Modes
    offsets: Offsets
    course: Course


def find_step(model: Model, past: Past, suspects: list[int], known: Offsets | None) -> Step | None:
    """None unless some of the `suspects`, likeliest first, have gone beyond their `known` offsets."""
    if len(past.points) - past.first < _FEWEST_ROWS:
        return None
    lead = slice(max(past.first - LEAD_ROWS, 0), None)
    past = Past(
        past.points[lead], None if past.states is None else past.states[lead], past.first - lead.start
    )
    free, own = _search(model, past, suspects, known), slice(past.first, None)
    if not len(sensors := free.offsets.sensors):
        return None
    gains, modes = model.incidents.detector.readings.constants[GAIN], free.course.modes[own]
    left = (past.points[own] - free.modes.means[modes]) * gains
    noise = _noise(left, modes)
    deviations = np.sqrt(free.modes.variances.mean(axis=0))
    least = _LEAST_STEP * np.maximum(deviations, noise[sensors] / gains[sensors] / 2)
    course = Course._make(column[own] for column in free.course)
    if (offsets := _with_ranges(free.offsets, course, least, known)) is None:
        return None

    doubt = _doubt(model, offsets.sensors)
    levels = [
        mean_of_present(left[modes == mode]) for mode in np.flatnonzero(np.bincount(modes) >= _LEVEL_ROWS)
    ]
    usual = model.incidents.detector.signals.noise.steps * np.sqrt(np.pi) / 2
    is_noisier = (noise > usual * (_NOISIER + 3 / np.sqrt(len(left)))) & (len(left) >= MEETING_ROWS)
    return Step(offsets, doubt, levels, SPARE * np.sqrt(np.where(is_noisier, noise**2 - usual**2, 0)))


def step_between(model: Model, ends: Floats) -> Step | None:
    """For sensors that may lie anywhere between these `ends`, (2, D). None if all are too near to 0."""
    gains, sensors = model.incidents.detector.readings.constants[GAIN], np.flatnonzero(ends.any(axis=0))
    sensors = sensors[
        np.abs(ends).max(axis=0)[sensors] > _LEAST_STEP / _DOUBT * _doubt(model, sensors)[sensors]
    ]
    offsets = Offsets.between(sensors, (ends / gains).T[sensors], model.regimes.count)
    return Step(offsets, _doubt(model, sensors), [], np.zeros(len(gains))) if len(sensors) else None


def _doubt(model: Model, sensors: Ints) -> Floats:
    gains = model.incidents.detector.readings.constants[GAIN]
    doubt = np.zeros(len(gains))
    doubt[sensors] = _DOUBT * np.sqrt(Modes.of(model, sensors).variances.mean(axis=0)) * gains[sensors]
    return doubt


def _search(model: Model, past: Past, suspects: list[int], known: Offsets | None) -> _Trial:
    """Frees one sensor at a time while that pays. If a few will not do, it frees them all."""
    sensors = [] if known is None else known.sensors.tolist()
    best = _try(model, past, sensors)
    for _ in range(_FEW_SENSORS + 1):
        others = [each for each in suspects if each not in sensors]
        trial = min(
            (_try(model, past, [*sensors, each]) for each in others[:_TRIALS]), key=_cost, default=best
        )
        if _cost(trial) + _SENSOR_COST > _cost(best):
            return best
        best, sensors = trial, trial.offsets.sensors.tolist()
    return _try(model, past, sensors + [each for each in suspects if each not in sensors])


def _try(model: Model, past: Past, sensors: list[int]) -> _Trial:
    chosen = np.array(sensors, np.int64)
    modes = Modes.of(model, chosen)
    offsets = Offsets.between(chosen, np.tile([-_FREE, _FREE], (len(sensors), 1)), len(modes.costs))
    return _Trial(modes, offsets, follow(modes, offsets, past.points.copy(), past.states))


def _cost(trial: _Trial) -> float:
    return float(trial.course.costs.sum())


def _noise(deviations: Floats, modes: Ints) -> Floats:
    """(D,) from the changes between rows of one mode."""
    changes = (each[each == each] for each in np.abs(np.diff(deviations, axis=0))[np.diff(modes) == 0].T)
    return np.array([median(each) / _MEDIAN_CHANGE if len(each) else 0.0 for each in changes])


def _with_ranges(free: Offsets, course: Course, least: Floats, known: Offsets | None) -> Offsets | None:
    """The `free` offsets, held to where their `course` has been, if that is further than the `least` step.

    None if it has been nowhere new.
    """
    seen, met = np.zeros((len(free.sensors), 2, free.by_mode.shape[2])), free.by_mode[:, MET]
    for mode in np.flatnonzero(np.bincount(course.modes) >= _FEWEST_ROWS).tolist():
        own = course.offsets[course.modes == mode]
        low, high = np.quantile(own, [1 - _FURTHEST, _FURTHEST], axis=0)
        latest = median(own[-_FEWEST_ROWS:])  # A ramp is at its furthest there.
        seen[:, 0, mode], seen[:, 1, mode] = np.minimum(low, latest), np.maximum(high, latest)
        met[:, mode] = np.minimum(np.sum(np.abs(own) > least, axis=0), MEETING_ROWS)
    seen *= seen * [[-1], [1]] > least[:, None, None]
    ends = np.column_stack([seen[:, 0].min(axis=1), seen[:, 1].max(axis=1)])
    ranges = np.where((met[:, None] >= MEETING_ROWS) & (seen != 0), seen, ends[..., None])

    is_new = np.asarray(ends.any(axis=1))
    if known is not None:  # Its sensors come first.
        old, former = slice(len(known.sensors)), known.by_mode[:, [LEAST, MOST]]
        is_new[old] = (np.abs(seen[old]) > SPARE * np.abs(former)).any(axis=(1, 2))
        for side, further in enumerate((np.minimum, np.maximum)):
            ends[old, side] = further(ends[old, side], known.ends[:, side])
            ranges[old, side] = further(ranges[old, side], former[:, side])
        met[old] = np.where(is_new[old, None], met[old], known.by_mode[:, MET])
    if not is_new.any():
        return None
    free.ends[:], free.by_mode[:, [LEAST, MOST]] = ends, ranges
    free.by_mode[:, OFFSET] = free.by_mode[:, OFFSET].clip(SPARE * ranges[:, 0], SPARE * ranges[:, 1])
    return take(free, np.asarray(ends.any(axis=1)))
