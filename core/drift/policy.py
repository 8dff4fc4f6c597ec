"""How evidence becomes alerts. None of it changes what a stream has learned."""

from typing import NamedTuple

import numpy as np

from bsimon.core.drift.experience import margin
from bsimon.core.drift.history import DAY
from bsimon.core.drift.signals.base import Lesson
from bsimon.core.drift.tuning import Tuning
from bsimon.core.settings import Settings
from bsimon.core.span import Span

NEVER = 2**62
YOUNG_DAYS = 15
LEAST_PATIENCE = 4
_PROOF_ROWS = 0.5, 2.0
_LULLS_A_DAY = 12
_CYCLES = 3


class Policy(NamedTuple):
    """Lengths are in rows, unless they are timed."""

    tuning: Tuning
    margins: tuple[float, float]
    """Of the limits of one sensor and of all together, from the false-alarm budget."""
    proof: float
    """For how long a sensor must be at twice its limit to be told of."""
    window: int
    patience: int
    """How long calm must last to end an incident."""
    most_patience: int
    """That, for an incident that keeps coming back."""
    absence: int
    """How much longer it may stand while the modes in which it showed stay away."""
    sustain: int
    sustain_is_timed: bool
    settle: int
    """How long an incident must not get worse, to settle; 0 leaves that to the incident."""
    settle_is_timed: bool
    short_wait: int
    """That, in nanoseconds, for an incident that has subsided."""
    youth: int
    """For how many rows its baseline may still grow."""


def choose_policy(lesson: Lesson, settings: Settings) -> Policy:
    history, tuning = lesson.history, lesson.tuning
    half_hour = DAY / 48 / history.period if history.period else tuning.patience
    episode = len(history.labels) / max(tuning.episodes, history.days)
    sustain, settle = settings.sustain or Span(0), settings.settle_after or Span(0, timed=True)
    patience = int(max(min(half_hour, tuning.patience), LEAST_PATIENCE))
    sensors, rate = max(len(history.scaler.centre) - int(history.context.sum()), 1), settings.false_alarm_rate
    return Policy(
        tuning,
        (margin(rate / sensors), margin(rate * tuning.pooled)),
        float(np.clip(tuning.proof * DAY / 1_440 / history.period, *_PROOF_ROWS))
        if history.period
        else _PROOF_ROWS[0],
        lesson.window,
        patience,
        int(max(tuning.patience, (DAY / history.period if history.period else episode) / _LULLS_A_DAY)),
        int(_CYCLES * history.cycle),
        sustain.length,
        sustain.timed,
        settle.length if settings.settles else NEVER,
        settle.timed and settings.settles,
        int(tuning.settle * DAY / 4) if settings.settles and not settle.length else NEVER,
        int(YOUNG_DAYS * DAY / history.period) if settings.is_young and history.period else 0,
    )
