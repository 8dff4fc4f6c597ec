"""Takes accepted jumps out of the readings of a machine with one mode, before anything else sees them.

Wider limits do not hold a jump on a real machine. Its sensors are tied by curves and rest at fixed readings,
so a shifted one looks noisy or stuck, and makes the others look so. The filter of `offsets` will not do
either, since it takes each slow swing that the baseline does not explain for a move of the offset.

So the offset is rigid. It switches when the sensor jumps back or again, which shows from row to row however
far the seasons have carried the machine. A slow return is followed in small steps, each too small to alert.
A jump may prove to be a gain, and the offset is then in proportion to the reading.

Readings are standardised. An error is a reading less what the other sensors lead one to expect.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.correction import Follower, are_alike
from bsimon.core.drift.readings import GAIN, REST
from bsimon.core.drift.signals.curves import less_bend
from bsimon.core.jit import inline, kernel
from bsimon.core.model import Model
from bsimon.core.simd import WIDTH, largest, splat

_SWITCH_COST, _PART_WAY_COST = 2.0, 5.0
"""Of a jump to either end of the range or to 0, and to anywhere else."""
_TAIL = 3.0
"""In usual moves. A move's cost grows as its square up to here, and as its logarithm beyond."""
_MEAN_RATE, _MOVE_RATE = 1 / 16, 1 / 64
_WILD = 4.0
"""The most usual moves for which one row counts in those averages."""
_LEAST_GAIN = 0.2
"""Below this, or above its inverse, too little is left of a sensor to scale it back."""
_GAIN_SPARE = 1.25
"""A gain may prove this much larger than its jump made it seem."""
_LIKELY, _SURE = 12.0, 40.0
"""The evidence that it takes for a gain, and the most that counts."""
_NEAR_REST, _SAME = 1 / 3, 1e-5
"""In parts of the jump."""

# For each sensor: its OFFSET; the USUAL error, and how far the MEAN of the last errors may SWING from that;
# and how far the reading and the error usually move in a row.
OFFSET, USUAL, MEAN, SWING, MOVE, ERROR_MOVE = range(6)
# Where the ZERO of its unit lies, and the LEVEL at which it jumped.
ZERO, LEVEL = range(6, 8)
# Of the last row: the reading, what that became, its error, and how often it has repeated; and the most
# repeats so far of a machine that was off.
_READING, _CORRECTED, _ERROR, _REPEATS, _LONGEST_REST = range(8, 13)
# The log odds that it is a gain, and whether it is taken for one.
_EVIDENCE, _IS_GAIN = range(13, 15)


class Jumps(NamedTuple):
    """A `Correction` of s sensors."""

    sensors: Ints
    ends: Floats
    """(s, 2): the least and the most offset."""
    figures: Floats
    """(s, 15)."""

    @staticmethod
    def of(sensors: Ints, ends: Floats, figures: Floats) -> "Jumps":
        """`figures` are the first eight. No row has come yet."""
        unknown = np.tile([np.nan, np.nan, np.nan, 0, 0, 0, 0], (len(sensors), 1))
        return Jumps(sensors, ends, np.hstack([figures, unknown]))

    @property
    def reach(self) -> Floats:
        return self.ends

    @property
    def spare(self) -> float:
        return 1.0

    @staticmethod
    def suits(model: Model) -> bool:
        """A meter is judged by its increments."""
        readings = model.incidents.detector.readings
        return len(readings.centres) == 1 and not readings.has_meters

    @staticmethod
    def follower(model: Model) -> Follower:
        relations = Relations.of(model)
        return lambda jumps, points, _states: follow(relations, jumps, points)

    def converted(self, places: Ints, scales: Floats, zeros: Floats, swings: Floats) -> "Jumps":
        """For another model. `places`, (2, n), has the sensors' numbers here and there, and `scales` their
        factors. The rest is by that model's numbers."""
        _, own, at = np.intersect1d(self.sensors, places[0], return_indices=True)
        sensors, figures = places[1, at], self.figures[own]
        figures[:, :_READING] *= scales[at, None]
        figures[:, [ZERO, LEVEL]] += (zeros[sensors] - figures[:, ZERO])[:, None]
        figures[:, _READING:_REPEATS] = np.nan
        figures[:, USUAL] = figures[:, MEAN] = 0
        figures[:, SWING], figures[:, ERROR_MOVE] = swings[sensors], figures[:, MOVE]
        return Jumps(sensors, self.ends[own] * scales[at, None], figures)

    def fits(self, model: Model) -> bool:
        count = len(self.sensors)
        blank = Jumps.of(np.zeros(count, np.int64), np.zeros((count, 2)), np.zeros((count, _READING)))
        return are_alike(self, blank)


class Relations(NamedTuple):
    """How each of d sensors follows from the others, as the detector's `error` signal has it."""

    centres: Floats
    weights: Floats
    """(d, d), from the others' distances from their centres to a sensor's."""
    lines: Floats
    """(d, 2 + 2 knots, 8) that bend it, as in `Curves`, and the same in each lane."""
    rests: Floats
    """(d,) the reading of a machine that is off."""
    zeros: Floats

    @staticmethod
    def of(model: Model) -> "Relations":
        detector, width = model.incidents.detector, len(model.scaler.centre)
        gains, rests = detector.readings.constants[[GAIN, REST], :width]
        weights = -detector.signals.error.echoes[0, :width, :width].T * gains / gains[:, None]
        np.fill_diagonal(weights, 0)
        lines = detector.signals.error.curves.lines[0, :, :width].T.astype(float, order="C")
        lines[:, ::2] /= gains[:, None]
        return Relations(
            detector.readings.centres[0, :width],
            np.ascontiguousarray(weights),
            lines[..., None].repeat(WIDTH, axis=2),
            rests,
            -model.scaler.centre / model.scaler.spread,
        )

    def errors(self, points: Floats, sensor: int) -> Floats:
        errors = np.empty(len(points))
        _errors(self, points, sensor, errors)
        return errors


def follow(relations: Relations, jumps: Jumps, points: Floats) -> None:
    """Correct a stream's next `points` in place, and move its `jumps` on."""
    _follow(relations, jumps, points, np.empty(len(jumps.sensors)))


@inline
def _error(relations: Relations, point: Floats, sensor: int, reading: float) -> float:
    linear = 0.0
    for other in range(len(relations.centres)):
        if np.isfinite(point[other]):
            linear += relations.weights[sensor, other] * (point[other] - relations.centres[other])
    straight = reading - relations.centres[sensor] - linear
    return float(largest(less_bend(relations.lines, sensor, 0, splat(linear), splat(straight))))


@kernel
def _errors(relations: Relations, points: Floats, sensor: int, errors: Floats) -> None:
    for row in range(len(points)):
        errors[row] = _error(relations, points[row], sensor, points[row, sensor])


@inline
def _surprise(move: float, usual: float) -> float:
    return float(np.log1p((move / (_TAIL * usual)) ** 2)) if move == move else 0.0


@inline
def _share(own: Floats, reading: float, offset: float, is_gain: float) -> float:
    """The part of the `offset` that is in this reading."""
    level = own[LEVEL] - own[ZERO]
    return float((reading - own[ZERO]) / level / max(1 + offset / level, _LEAST_GAIN)) if is_gain else 1.0


@inline
def _cost(own: Floats, reading: float, error: float, offset: float) -> float:
    offset *= _share(own, reading, offset, own[_IS_GAIN])
    return (
        _surprise(reading - offset - own[_CORRECTED], own[MOVE])
        + _surprise(error - offset - own[_ERROR], own[ERROR_MOVE])
        + _surprise(error - offset - own[MEAN], own[ERROR_MOVE] + own[SWING])
    )


@inline
def _switch(own: Floats, ends: Floats, reading: float, error: float) -> None:
    """Another sensor's fault makes the error jump too, but not the reading."""
    before, share = own[OFFSET], _share(own, reading, own[OFFSET], own[_IS_GAIN])
    least, moved = _cost(own, reading, error, before), reading - share * before - own[_CORRECTED]
    part_way = before if own[_IS_GAIN] else min(max(error - own[MEAN], ends[0]), ends[1])
    for offset, price in (
        (ends[0], _SWITCH_COST),
        (0.0, _SWITCH_COST),
        (ends[1], _SWITCH_COST),
        (part_way, _PART_WAY_COST),
    ):
        cost, jump = price + _cost(own, reading, error, offset), share * (offset - before)
        if cost < least and not moved * jump < jump**2 / 4:
            least, own[OFFSET] = cost, offset


@inline
def _weigh_gain(own: Floats, ends: Floats, reading: float, error: float) -> None:
    """A gain scales the sensor's moves too, and an offset does not."""
    end = ends[1] if own[OFFSET] > 0 else ends[0]
    gain = 1 + end / (own[LEVEL] - own[ZERO])
    move, error_move = reading - own[_READING], error - own[_ERROR] - own[_READING] + own[_CORRECTED]
    if abs(own[OFFSET]) > abs(end) / 2 and _LEAST_GAIN < gain < 1 / _LEAST_GAIN and error_move == error_move:
        # Moves are taken to have Laplace's distribution.
        wildest = 2 * _WILD * own[ERROR_MOVE]
        saved = min(abs(error_move), wildest) - min(abs(error_move - move + move / gain), wildest)
        own[_EVIDENCE] = min(max(own[_EVIDENCE] + saved / own[ERROR_MOVE] - np.log(gain), -_SURE), _SURE)
        is_gain = own[_EVIDENCE] > (0 if own[_IS_GAIN] else _LIKELY)
        if is_gain != own[_IS_GAIN]:
            own[_IS_GAIN], own[OFFSET], own[MEAN] = is_gain, end, own[USUAL]


@inline
def _catch_up(own: Floats, ends: Floats, reading: float, error: float) -> None:
    """Take in a row's error, and move the offset if the last errors have strayed."""
    share = _share(own, reading, own[OFFSET], own[_IS_GAIN])
    wildest, left = _WILD * own[ERROR_MOVE], error - share * own[OFFSET]
    if own[_ERROR] == own[_ERROR]:
        own[ERROR_MOVE] += _MOVE_RATE * (min(abs(left - own[_ERROR]), wildest) - own[ERROR_MOVE])
    wildest += own[SWING]
    own[MEAN] += _MEAN_RATE * min(max(left - own[MEAN], -wildest), wildest)
    if own[_IS_GAIN] and own[OFFSET]:
        # One jump gives a gain only roughly, and the highest readings show any mistake.
        off = min(max(left - own[USUAL], -wildest), wildest) * share / max(share**2, 1.0)
        own[OFFSET] = min(max(own[OFFSET] + _MEAN_RATE * off, _GAIN_SPARE * ends[0]), _GAIN_SPARE * ends[1])
    elif abs(own[MEAN] - own[USUAL]) > own[SWING]:
        offset = min(max(own[OFFSET] + own[MEAN] - own[USUAL], ends[0]), ends[1])
        for end in (ends[0], 0.0, ends[1]):
            offset = end if abs(offset - end) < own[SWING] / 2 else offset
        own[MEAN] -= offset - own[OFFSET]
        own[OFFSET] = offset


@inline
def _rests(own: Floats, ends: Floats, reading: float, rest: float) -> bool:
    """A machine that is off gives the size of the jump exactly. No reading near there repeats for longer."""
    own[_REPEATS] = (own[_REPEATS] + 1) * (reading == own[_READING])
    for side in range(2):
        off = abs(reading - rest - ends[side])
        if ends[side] and off <= abs(ends[side]) * (
            _NEAR_REST if own[_REPEATS] > own[_LONGEST_REST] else _SAME
        ):
            own[OFFSET] = ends[side] = reading - rest
            own[_IS_GAIN], own[_EVIDENCE] = False, -_SURE
            own[_LONGEST_REST] = max(own[_LONGEST_REST], own[_REPEATS])
            return True
    return reading == rest


@kernel
def _follow(relations: Relations, jumps: Jumps, points: Floats, readings: Floats) -> None:
    for point in points:
        for place, sensor in enumerate(jumps.sensors):
            own, readings[place] = jumps.figures[place], point[sensor]
            point[sensor] -= own[OFFSET] * _share(own, point[sensor], own[OFFSET], own[_IS_GAIN])
        for place, sensor in enumerate(jumps.sensors):
            own, ends, reading = jumps.figures[place], jumps.ends[place], readings[place]
            if not np.isfinite(reading):
                continue
            if _rests(own, ends, reading, relations.rests[sensor]):
                own[_CORRECTED] = relations.rests[sensor]
            # A reading that repeats must still do so, or a frozen sensor would go unseen.
            elif reading != own[_READING]:
                error, before = _error(relations, point, sensor, reading), own[OFFSET]
                _switch(own, ends, reading, error)
                if own[OFFSET] == before and own[_CORRECTED] != relations.rests[sensor]:
                    _weigh_gain(own, ends, reading, error)
                _catch_up(own, ends, reading, error)
                excess = own[OFFSET] * _share(own, reading, own[OFFSET], own[_IS_GAIN])
                own[_CORRECTED], own[_ERROR] = reading - excess, error - excess
            own[_READING], point[sensor] = reading, own[_CORRECTED]
