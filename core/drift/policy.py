"""How evidence becomes alerts. None of it changes what a stream has learned."""

from typing import NamedTuple

from bsimon.core.drift.experience import margin
from bsimon.core.drift.history import DAY
from bsimon.core.drift.signals.base import Lesson
from bsimon.core.drift.tuning import Tuning
from bsimon.core.settings import Settings
from bsimon.core.span import Span

NEVER = 2**62
YOUNG_DAYS = 15
_LEAST_PATIENCE = 6
_LULLS_A_DAY = 12
_CYCLES = 3


class Policy(NamedTuple):
    """Lengths are in rows, unless they are timed."""

    tuning: Tuning
    margin: float
    """Of the limits, from the false-alarm budget."""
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
    youth: int
    """For how many rows its baseline may still grow."""


def choose_policy(lesson: Lesson, settings: Settings) -> Policy:
    history, tuning = lesson.history, lesson.tuning
    half_hour = DAY / 48 / history.period if history.period else tuning.patience
    episode = len(history.labels) / max(tuning.episodes, history.days)
    sustain, settle = settings.sustain or Span(0), settings.settle_after or Span(0, timed=True)
    patience = int(max(min(half_hour, tuning.patience), _LEAST_PATIENCE))
    return Policy(
        tuning,
        margin(len(history.scaler.centre) - int(history.context.sum()), settings.false_alarm_rate, tuning),
        lesson.window,
        patience,
        int(max(patience, (DAY / history.period if history.period else episode) / _LULLS_A_DAY)),
        int(min(_CYCLES * history.cycle, episode / 2)),
        sustain.length,
        sustain.timed,
        settle.length if settings.settles else NEVER,
        settle.timed and settings.settles,
        int(YOUNG_DAYS * DAY / history.period) if settings.is_young and history.period else 0,
    )
