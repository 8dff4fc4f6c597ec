"""What the signals of the regimes' order share.

Each keeps cumulative sums of log likelihood ratios (Page, Biometrika 41, 1954), one for each of several ways
in which the odds of an event might change, and gives the highest. On a true Markov chain theory sets the
limit. Only what passes most of that limit is given out, so that experience widens it for other machines
alone.

A baseline holds few visits, so a stream goes on counting until it knows the odds well.
"""

import numpy as np
from numpy.typing import ArrayLike

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift.history import DAY
from bsimon.core.drift.signals.base import Lesson, Row
from bsimon.core.groups import mean_of_present, spread_within
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDTH, Lanes, largest, load, maximum, part, store

FLOOR = 0.5
"""The part of the limit, in nats, that is left to the charts."""
MARGIN = 2.5
"""A sum stops this far above its limit."""
_HOLD = 1.0
"""It holds an alert until it is this far below."""
ENOUGH = 300
"""Visits to a regime, after which its odds are frozen."""
_NARROWER = 1.2
"""A sensor whose spread within regimes is narrower by this factor tells them apart."""
# A signal's memory begins with the last regime plus 1, the rows until the next is read, and the regime whose
# sums are highest.
_LAST, _WAIT, LEADER = range(3)


def threshold(lesson: Lesson, fewest_regimes: int) -> float:
    """The limit in nats, less `FLOOR`. Infinite where the order says nothing of the machine."""
    history = lesson.history
    if history.regimes < fewest_regimes or lesson.once(_follow_context):
        return np.inf
    # However short each is, false alerts must not come every few days, as they could where visits are quick.
    rounds_a_day = DAY / history.period / history.cycle if history.period else 0.0
    rarity = max(1.0, rounds_a_day * lesson.tuning.quick) / lesson.false_alarm_rate
    return float(np.log(history.regimes * rarity) + lesson.tuning.nats - FLOOR)


def _follow_context(lesson: Lesson) -> bool:
    """Whether the regimes differ in the weather or the load, which then decides their order."""
    history = lesson.history
    if not history.context.any():
        return False
    given = history.points[:, history.context]
    within = spread_within(given, history.labels)
    overall = np.sqrt(mean_of_present((given - mean_of_present(given)) ** 2))
    return bool(np.any(overall > _NARROWER * within))


def alternatives(lesson: Lesson, factors: ArrayLike) -> tuple[Floats, Floats]:
    """The logs of the `factors`, (..., 8), by which odds might change; and each one's handicap in nats.

    Most of the budget goes to odds that fall, as when a machine stalls or leaves its usual round. The mildest
    alternatives get less of it, since their false evidence is the slowest to fade.
    """
    logs = np.log(factors)
    is_mildest = np.isclose(np.abs(logs), np.abs(logs).min(axis=-1, keepdims=True))
    return logs, lesson.tuning.handicap * (1.0 * (logs > 0) + is_mildest)


def steps_of(lesson: Lesson) -> tuple[Ints, Ints]:
    """The regimes at both ends of each step of `lag` rows that crosses no break."""
    labels, lag = lesson.history.labels, min(lesson.lag, len(lesson.history.labels))
    part = np.cumsum(lesson.history.breaks | (labels < 0))
    rows = np.arange(0, len(labels) - lag, lag)
    rows = rows[(part[rows] == part[rows + lag]) & (labels[rows] >= 0)]
    return labels[rows], labels[rows + lag]


@inline
def is_break(row: Row, regimes: int) -> bool:
    return row.broken or not 0 <= row.regime < regimes


@inline
def step_from(memory: Floats, row: Row, regimes: int, lag: int) -> int:
    """The regime at which a step of `lag` rows began, if one ends with this row; or else -1."""
    if is_break(row, regimes):
        memory[_LAST] = memory[_WAIT] = 0
    memory[_WAIT] -= 1
    if memory[_WAIT] > 0 or not 0 <= row.regime < regimes:
        return -1
    last = int(memory[_LAST]) - 1
    memory[_LAST], memory[_WAIT] = row.regime + 1, lag
    return last


@inline
def leading(memory: Floats, first: int, record: int, fading: Floats, age: int) -> float:
    """The leader's evidence, which fades while it stays away.

    Each regime's highest sum, and then the age when it moved, are `record` apart from `first` on.
    """
    leader = int(memory[LEADER])
    own = part(memory, first + record * leader, len(memory))
    return float(own[0] - (age - own[1]) * fading[np.uint64(leader)])


@kernel
def set_odds(memory: Floats, at: int, events: float, trials: float, log_factors: Floats) -> None:
    """Write what a trial without its event adds to each sum. One with it adds `log_factors` more.

    The usual odds are taken a standard error nearer to each alternative, so that chance in the counts does
    not pass for a fault.
    """
    yes, no = events + 0.5, trials - events + 0.5
    doubt = np.exp(np.sqrt(1 / yes + 1 / no))
    for place in range(WIDTH):
        usual = yes / no * (doubt if log_factors[place] > 0 else 1 / doubt)
        memory[at + place] = np.log((1 + usual) / (1 + usual * np.exp(log_factors[place])))


def widen_odds(odds: Floats, events: float, trials: float, log_factors: Floats) -> None:
    """Each sum comes to test against the usual odds or these, whichever is nearer to its alternative."""
    other = np.empty(WIDTH)
    # These counts will not grow. A quarter of them has twice the standard error.
    for share in (1.0, 0.25):
        set_odds(other, 0, share * events, share * trials, log_factors)
        odds[:WIDTH] = np.minimum(odds[:WIDTH], other)


def scale_odds(odds: Floats, former: Floats, ratio: float, log_factors: Floats) -> None:
    """As `widen_odds`, for this `ratio` of the usual odds that the `former` sums tested against."""
    quotients, factors = np.exp(former[:WIDTH]), np.exp(log_factors)
    usual = ratio * np.abs((1 - quotients) / (quotients * factors - 1))
    odds[:WIDTH] = np.minimum(odds[:WIDTH], np.log((1 + usual) / (1 + usual * factors)))


@inline
def accumulate(memory: Floats, at: int, ratios: Lanes, handicaps: Lanes, cap: float) -> float:
    """Add `ratios` to the sums from `at` on, and return the highest, less its handicap.

    What passes the `cap` is taken off them all. So only the alternative that fits best stays high, and it
    falls soon after the fault.
    """
    sums = load(memory, at) + ratios
    highest = largest(sums - handicaps)
    store(memory, at, maximum(sums - max(highest - cap, 0.0), 0.0))
    return float(min(max(highest, 0.0), cap))


@inline
def beyond(threshold: float, highest: float, worst: float) -> float:
    return max(highest - threshold + _HOLD * (worst > 0), 0.0)
