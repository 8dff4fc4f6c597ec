"""Takes accepted steps out of a stream's readings, before anything else sees them.

Wider limits are not enough for a machine with several modes. A shifted sensor makes one mode look like
another, and that upsets what is expected of the other sensors, the order of the regimes and the indices.

So each such sensor has an offset, which may lie anywhere from 0 to the accepted step. A Kalman filter follows
it, by what the mode and the other sensors lead one to expect. It may creep, jump, and differ between modes.
The corrected readings fit the whole baseline, and whatever lies beyond the accepted range is left in them.

Readings are standardised, and costs are in units of -2 log likelihood.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.correction import Follower, are_alike
from bsimon.core.drift.readings import FAR, GAIN, REST
from bsimon.core.jit import inline, kernel
from bsimon.core.model import Model

SPARE = 1.1
"""A fault is taken to be this much larger than it has been seen to be."""
_UNMET_SPARE = 1.75
"""The same in a mode that the step has yet to meet, since it may be the sensor's gain that has changed."""
MEETING_ROWS = 16
_MODES_DIFFER = 0.3
"""The part of an offset by which it is expected to differ from one mode to the next."""
_CREEP = 1 / 256
"""The variance that an offset gains with each row, as a part of the sensor's."""
_LAG = 1.2
"""An offset is on the move while the last rows' errors average this many deviations."""
_LAG_RATE, _WILD = 1 / 4, 2.5
"""Each row's part in that average, and the most deviations for which it counts."""
_JUMP_COST, _STRAY_COST = 16.0, 28.0
"""Of a jump to either end of the range, and to anywhere else. That is dearer, or it would swallow noise."""
_FURTHER_COST = 4.0
"""Of each sensor, where several jump together."""
_MODE_COST = 8.0
"""Of a change of mode."""
_FAR_COST = FAR * FAR
_KEPT_MODES = 256

# For each sensor and mode: the offset and its variance; the ends of its range; and for how many rows the step
# has met the mode.
OFFSET, VARIANCE, LEAST, MOST, MET = range(5)
# For each sensor: its last reading and what that became, its mean error of late, and the last row's mode.
_READING, _CORRECTED, _ERROR, _MODE = range(4)


class Offsets(NamedTuple):
    """A `Correction` of s sensors, in K modes."""

    sensors: Ints
    ends: Floats
    by_mode: Floats
    """(s, 5, K)."""
    last: Floats
    """(s, 4)."""

    @staticmethod
    def between(sensors: Ints, ends: Floats, modes: int) -> "Offsets":
        """They are at 0, and have met no mode."""
        by_mode, last = np.zeros((len(sensors), 5, modes)), np.zeros((len(sensors), 4))
        by_mode[:, [LEAST, MOST]], last[:, _READING], last[:, _MODE] = ends[..., None], np.nan, -1
        return Offsets(sensors, ends, by_mode, last)

    @property
    def reach(self) -> Floats:
        return np.column_stack([self.by_mode[:, LEAST].min(axis=1), self.by_mode[:, MOST].max(axis=1)])

    @property
    def spare(self) -> float:
        return SPARE

    @staticmethod
    def suits(model: Model) -> bool:
        """With one mode, `jumps` does better. A meter's readings belong to no mode."""
        readings = model.incidents.detector.readings
        return len(readings.centres) > 1 and not readings.has_meters

    @staticmethod
    def follower(model: Model) -> Follower:
        modes = lru_cache(_KEPT_MODES)(lambda *sensors: Modes.of(model, np.array(sensors)))
        return lambda own, points, states: follow(modes(*own.sensors.tolist()), own, points, states)

    def fits(self, model: Model) -> bool:
        modes = model.regimes.count
        is_alike = are_alike(self, Offsets.between(self.sensors, self.ends, modes))
        return is_alike and bool(np.isin(self.last[:, _MODE], range(-1, modes)).all())


class Modes(NamedTuple):
    """The baseline's K modes, and how s of its d sensors follow from the others in each."""

    means: Floats
    shape_of: Ints
    precisions: Floats
    """As in `Gaussians`."""
    weights: Floats
    """(K, s, d), from the others' distances from the mean to these sensors'."""
    variances: Floats
    """(K, s) of what that leaves unexplained."""
    costs: Floats
    """(K,) the log determinant of the others' covariance."""
    far: Floats
    """(d,) a sensor that is further than this from the mean has a fault of its own."""
    rests: Floats
    """(s,) the reading of a machine that is off."""

    @staticmethod
    def of(model: Model, sensors: Ints) -> "Modes":
        gaussians, constants = model.regimes.gaussians, model.incidents.detector.readings.constants
        shapes, width = gaussians.shape_of[:-1], len(model.scaler.centre)
        own = gaussians.precisions[:, sensors][shapes, :, :width]
        covariances = np.linalg.inv(own[..., sensors])
        weights = -covariances @ own
        weights[..., sensors] = 0
        return Modes(
            gaussians.means,
            gaussians.shape_of,
            gaussians.precisions,
            weights,
            np.diagonal(covariances, axis1=1, axis2=2).copy(),
            2 * gaussians.log_volumes[shapes] - np.linalg.slogdet(covariances)[1],
            FAR / constants[GAIN, :width],
            constants[REST, sensors],
        )


class Course(NamedTuple):
    """What the filter made of n rows."""

    modes: Ints
    costs: Floats
    offsets: Floats
    """(n, s)."""


def follow(modes: Modes, offsets: Offsets, points: Floats, states: Ints | None) -> Course:
    """Correct a stream's next `points` in place, and move its `offsets` on. `states` are given modes."""
    rows, count = len(points), len(offsets.sensors)
    course = Course(np.empty(rows, np.int64), np.empty(rows), np.empty((rows, count)))
    work = np.empty(len(modes.far)), np.empty((len(modes.costs), count))
    _follow(modes, offsets, points, np.full(rows, -1) if states is None else states, *work, course)
    return course


@inline
def _within(own: Floats, mode: int, variance: float, offset: float) -> float:
    """The nearest to `offset` that a sensor may have."""
    spare, doubt = SPARE if own[MET, mode] >= MEETING_ROWS else _UNMET_SPARE, np.sqrt(variance)
    least, most = own[LEAST, mode], own[MOST, mode]
    return float(min(max(offset, spare * least - doubt * (least < 0)), spare * most + doubt * (most > 0)))


@inline
def _stay_and_jump(own: Floats, mode: int, variance: float, seen: float) -> tuple[float, float]:
    """The cost of an offset that is `seen` in one row, if it is still the same and if it has jumped."""
    both, left = variance + own[VARIANCE, mode], seen - _within(own, mode, variance, seen)
    stay = max((seen - own[OFFSET, mode]) ** 2 / both, left**2 / variance) + np.log(both / variance)
    to_end = min(seen**2, (seen - own[LEAST if seen < 0 else MOST, mode]) ** 2) / variance
    return float(stay), min(left**2 / variance + _STRAY_COST, to_end + _JUMP_COST)


@inline
def _cost_of(modes: Modes, offsets: Offsets, point: Floats, mode: int, off: Floats, seen: Floats) -> float:
    """How badly a row fits a mode. It writes the offsets that are `seen` in that mode."""
    cost, precision = modes.costs[mode], modes.precisions[modes.shape_of[mode]]
    for sensor in range(len(off)):
        off[sensor] = point[sensor] - modes.means[mode, sensor]
    for sensor in offsets.sensors:
        off[sensor] = 0.0
    for sensor in range(len(off)):
        cost += _FAR_COST * (abs(off[sensor]) > modes.far[sensor])
        off[sensor] = off[sensor] if abs(off[sensor]) <= modes.far[sensor] else 0.0

    # Sensors may jump each alone, or all for one reason.
    alone, together = 0.0, _STRAY_COST
    for place, sensor in enumerate(offsets.sensors):
        expected, variance = 0.0, modes.variances[mode, place]
        for other in range(len(off)):
            expected += modes.weights[mode, place, other] * off[other]
        # At what is expected of it, a sensor adds nothing to the distance below.
        off[sensor], seen[place] = expected, point[sensor] - modes.means[mode, sensor] - expected
        if seen[place] == seen[place]:
            stay, jump = _stay_and_jump(offsets.by_mode[place], mode, variance, seen[place])
            alone += min(stay, jump, _STRAY_COST + _FURTHER_COST) + np.log(variance)
            together += min(max(jump - _STRAY_COST, 0.0), _FAR_COST) + _FURTHER_COST + np.log(variance)
    for sensor in range(len(off)):
        for other in range(len(off)):
            cost += off[sensor] * precision[sensor, other] * off[other]
    return float(cost + min(alone, together))


@inline
def _update(own: Floats, last: Floats, mode: int, variance: float, seen: float) -> None:
    before, (stay, jump) = own[OFFSET, mode], _stay_and_jump(own, mode, variance, seen)
    error = (_within(own, mode, variance, seen) - before) / np.sqrt(variance + own[VARIANCE, mode])
    last[_ERROR] = (
        0.0 if jump < stay else last[_ERROR] + _LAG_RATE * (min(max(error, -_WILD), _WILD) - last[_ERROR])
    )
    is_moving = abs(last[_ERROR]) > _LAG
    doubt = own[VARIANCE, mode] + variance * (_CREEP + is_moving * last[_ERROR] ** 2)
    gain = 1.0 if jump < stay else doubt / (doubt + variance)
    offset = _within(own, mode, variance, before + gain * (seen - before))

    # What the sensor has done in this mode, it has probably done in the others too.
    for other in range(own.shape[1] if jump < stay or is_moving else 0):
        if jump < stay:
            own[OFFSET, other], own[VARIANCE, other] = offset, variance + (_MODES_DIFFER * offset) ** 2
        else:
            own[OFFSET, other] += offset - before
            own[VARIANCE, other] = (np.sqrt(own[VARIANCE, other]) + _MODES_DIFFER * abs(offset - before)) ** 2
        own[OFFSET, other] = _within(own, other, variance, own[OFFSET, other])
    own[OFFSET, mode], own[VARIANCE, mode] = offset, gain * variance

    is_out = offset > own[MOST, mode] / 2 > 0 or offset < own[LEAST, mode] / 2 < 0
    if is_out and own[MET, mode] < MEETING_ROWS:
        own[MET, mode] += 1
        if own[MET, mode] == MEETING_ROWS:
            own[LEAST, mode], own[MOST, mode] = min(own[LEAST, mode], offset), max(own[MOST, mode], offset)


@kernel
def _follow(
    modes: Modes, offsets: Offsets, points: Floats, states: Ints, off: Floats, seen: Floats, course: Course
) -> None:
    count, best = len(modes.costs), int(offsets.last[0, _MODE]) if len(offsets.sensors) else -1
    for row in range(len(points)):
        point, before, least, is_given = points[row], best, np.inf, 0 <= states[row] < count
        for mode in range(states[row], states[row] + 1) if is_given else range(count):
            cost = _cost_of(modes, offsets, point, mode, off, seen[mode]) + _MODE_COST * (mode != before)
            if cost < least:
                best, least = mode, cost
        course.modes[row], course.costs[row] = best, least

        for place, sensor in enumerate(offsets.sensors):
            own, last, reading = offsets.by_mode[place], offsets.last[place], point[sensor]
            # A reading that repeats must still do so, or a frozen sensor would go unseen.
            if reading == modes.rests[place] or reading != reading:
                last[_CORRECTED] = reading
            elif reading != last[_READING]:
                _update(own, last, best, modes.variances[best, place], seen[best, place])
                last[_CORRECTED] = reading - own[OFFSET, best]
            last[_READING], last[_MODE], point[sensor] = reading, best, last[_CORRECTED]
            course.offsets[row, place] = own[OFFSET, best]
