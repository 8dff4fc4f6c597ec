"""How far each sensor has moved from its own recent level, away from the baseline's.

A sensor that wanders needs wide limits on its level, within which this signal still sees a step.
"""

from typing import NamedTuple

from bsimon.core.arrays import Singles
from bsimon.core.drift.readings import DEVIATION, JUMPED, RANGE
from bsimon.core.drift.signals import level
from bsimon.core.drift.signals.base import Lesson, Row, Spec, beyond_slack
from bsimon.core.drift.signals.level import Level, level_of
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, Lanes, equal, fma, less, load, maximum, minimum, singles, store, where

_PLAIN = 2.0
"""Past this multiple of its limit a jump is no wander, and the track stays where the sensor left it."""


class Jump(NamedTuple):
    level: Level
    rate: float
    ranges: Singles


def fit(lesson: Lesson) -> tuple[Jump, Spec]:
    model, spec = level.fit(lesson)
    ranges = singles(lesson.prepared.model.constants[RANGE])
    return Jump(model, 1 / lesson.tuning.track, ranges), Spec(spec.floors, memory=2 * len(ranges), charts=2)


@inline
def outwards(jump: Lanes, level: Lanes) -> Lanes:
    """As much of a `jump` to this `level` as leads away from the baseline's. The way back is no fault."""
    return maximum(minimum(0.0, level), minimum(maximum(0.0, level), jump))


@inline
def measure(model: Jump, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    """`memory` holds the tracks, and then how much of a whole track's weight each has gathered."""
    width = len(out)
    for lane in range(0, width, WIDE):
        now, track, weight = (
            level_of(model.level, row, DEVIATION, lane),
            load(memory, lane),
            load(memory, width + lane),
        )
        away = beyond_slack(row, lane, outwards((now - track) * weight, now))
        store(out, lane, away)
        store(row.channels, (JUMPED, lane), where(equal(away, away), away, 0.0))

        rate = equal(now, now) * less(load(worst, lane), _PLAIN) * model.rate
        weight = fma(1.0 - weight, rate, weight)
        # A bounded pull, so that one wild reading leaves no mark.
        share = 1.0 / weight
        reach = load(model.ranges, lane) * share * share
        pull = minimum(maximum(now - track, 0.0 - reach), reach)
        store(memory, lane, where(rate, fma(pull, rate * share, track), track))
        store(memory, width + lane, weight)
