"""Turns evidence into one alert for each incident."""

from typing import NamedTuple

from bsimon.core.arrays import Ints
from bsimon.core.jit import inline

# What is kept for each stream. ONSET is in the unit of the sustain span, and other moments count rows.
# ONLY_GAPS: the alert that stands is for missing readings alone.
FIRING, PENDING, ONSET, LAST_BAD, PATIENCE, FIRED_AT, RESOLVED_AT, ONLY_GAPS = range(8)
ALARM_FIELDS = 8

_LEAST_PATIENCE = 8
_LONGEST_CYCLE = 100
_RELAPSE = 200


class Pace(NamedTuple):
    """Lengths in rows."""

    window: int
    step: int
    patience: int
    """How long calm must last to end an alert."""


def choose_pace(window: int, step: int, cycle: float) -> Pace:
    """A fault may show in one regime only, so calm must last a `cycle` of them, and a few steps."""
    return Pace(
        window, step, int(max(min(max(min(cycle, _LONGEST_CYCLE), 3 * step), window / 6), _LEAST_PATIENCE))
    )


@inline
def decide(alarm: Ints, drift: float, latched: bool, row: int, now: int, sustain: int, pace: Pace) -> bool:
    """Update `alarm` for a window that has closed, and say whether it fired or resolved.

    It resolves after a stretch of calm. An alert that comes back soon was one incident, so the
    next stretch must outlast the lull that misled it.
    """
    if latched:
        lull = row - alarm[LAST_BAD]
        alarm[LAST_BAD] = row
        if alarm[FIRING]:
            return False
        if not alarm[PENDING]:
            alarm[PENDING], alarm[ONSET] = 1, now
            longest = min(_RELAPSE + 2 * pace.patience, pace.window)
            relapse = alarm[RESOLVED_AT] > 0 and row - alarm[RESOLVED_AT] <= longest
            alarm[PATIENCE] = min(3 * max(lull, alarm[PATIENCE]) // 2, longest) if relapse else pace.patience
        if drift >= 1 and now - alarm[ONSET] >= sustain:
            alarm[FIRING], alarm[FIRED_AT] = 1, row
            return True
        return False

    alarm[PENDING] = 0
    if alarm[FIRING] and row - alarm[LAST_BAD] >= alarm[PATIENCE]:
        alarm[FIRING], alarm[RESOLVED_AT] = 0, row
        return True
    return False


@inline
def escalate(alarm: Ints, has_fault: bool, now: int, sustain: int) -> bool:
    """Whether an alert for missing readings fires anew. A dead sensor may stay so for weeks, and must not
    hide a fault in the others.
    """
    if not has_fault:
        alarm[ONSET] = now
    elif now - alarm[ONSET] >= sustain:
        alarm[ONLY_GAPS] = 0
    return not alarm[ONLY_GAPS]
