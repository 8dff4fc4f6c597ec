"""Turns evidence into one alert for each incident."""

from core.arrays import Ints
from core.jit import inline

# What is kept for each stream. ONSET is in the unit of the sustain span; the others count rows.
FIRING, PENDING, ONSET, LAST_BAD, PATIENCE, RESOLVED_AT = range(6)
ALARM_FIELDS = 6

_RELAPSE = 6


@inline
def decide(alarm: Ints, drift: float, latched: bool, row: int, now: int, sustain: int, patience: int) -> bool:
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
            relapse = alarm[RESOLVED_AT] > 0 and row - alarm[RESOLVED_AT] <= _RELAPSE * patience
            alarm[PATIENCE] = (
                min(2 * max(lull, alarm[PATIENCE]), _RELAPSE * patience) if relapse else patience
            )
        if drift >= 1 and now - alarm[ONSET] >= sustain:
            alarm[FIRING] = 1
            return True
        return False

    alarm[PENDING] = 0
    if alarm[FIRING] and row - alarm[LAST_BAD] >= alarm[PATIENCE]:
        alarm[FIRING], alarm[RESOLVED_AT] = 0, row
        return True
    return False
