"""How far each sensor has moved from its own recent level, away from the baseline's.

A sensor that wanders needs wide limits on its level, within which this signal still sees a step.
"""

from typing import NamedTuple

from bsimon.core.arrays import Floats
from bsimon.core.drift.readings import RANGE, SLACK, beyond
from bsimon.core.drift.signals import level
from bsimon.core.drift.signals.base import Lesson, Row, Spec
from bsimon.core.drift.signals.level import Level, level_of
from bsimon.core.jit import inline
from bsimon.core.simd import WIDTH, equal, fma, less, load, maximum, minimum, store, where

_PLAIN = 2.0
"""Past this multiple of its limit a jump is no wander, and the track stays where the sensor left it."""


class Jump(NamedTuple):
    level: Level
    rate: float


def fit(lesson: Lesson) -> tuple[Jump, Spec]:
    model, spec = level.fit(lesson)
    return Jump(model, 1 / lesson.tuning.track), Spec(spec.floors, memory=2 * lesson.history.width, charts=2)


@inline
def measure(model: Jump, row: Row, memory: Floats, worst: Floats, out: Floats) -> None:
    """`memory` holds the tracks, and then how much of a whole track's weight each has gathered."""
    width = len(out)
    for lane in range(0, width, WIDTH):
        now, track, weight = level_of(model.level, row, lane), load(memory, lane), load(memory, width + lane)
        jump = (now - track) * weight
        away = maximum(minimum(0.0, now), minimum(maximum(0.0, now), jump))
        store(out, lane, beyond(away, load(row.channels, (SLACK, lane))))

        rate = equal(now, now) * less(load(worst, lane), _PLAIN) * model.rate
        weight = fma(1.0 - weight, rate, weight)
        # A bounded pull, so that one wild reading leaves no mark.
        share = 1.0 / weight
        reach = load(row.readings.constants, (RANGE, lane)) * share * share
        pull = minimum(maximum(now - track, 0.0 - reach), reach)
        store(memory, lane, where(rate, fma(pull, rate * share, track), track))
        store(memory, width + lane, weight)
