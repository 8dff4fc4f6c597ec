"""Whether the visits to one regime, or to all, have become longer or shorter."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.signals.base import Lesson, Row, Spec, above_only
from bsimon.core.drift.signals.cusum import (
    ENOUGH,
    FLOOR,
    LEADER,
    MARGIN,
    accumulate,
    alternatives,
    beyond,
    is_break,
    leading,
    scale_odds,
    set_odds,
    step_from,
    steps_of,
    threshold,
    widen_odds,
)
from bsimon.core.groups import group_means
from bsimon.core.jit import inline
from bsimon.core.results import Cause
from bsimon.core.simd import WIDTH, Lanes, fma, less, load

# Memory begins as in `cusum`. Then comes a record for each regime, and one for all: its sums and their odds;
# the highest sum, and the age when that last moved; the age, steps and exits since it was last about 0; and
# its own counts.
_PENDING, _REPEATED = range(LEADER + 1, LEADER + 3)
_AT_ONCE = 8
"""Steps within a visit are pending until there are so many."""
_ODDS = WIDTH
_HIGHEST, _MOVED, _SINCE, _STEPS, _EXITS, _ALL_STEPS, _ALL_EXITS = range(2 * WIDTH, 2 * WIDTH + 7)
_RECORD = 3 * WIDTH
_FACTORS = [1 / 12, 1 / 5, 1 / 3, 1 / 2, 2, 3, 5, 12]


class Visits(NamedTuple):
    """For K regimes."""

    lag: int
    threshold: float
    log_factors: Floats
    """(8,) by which the odds of leaving might change."""
    handicaps: Floats
    steps: Floats
    """(K,) in the baseline, as are the exits."""
    exits: Floats
    fading: Floats
    """(K,) the nats that a regime's evidence loses with each row that it stays away."""
    moving: Floats
    """(K,) the share of its rows in which some reading changes."""


def fit(lesson: Lesson) -> tuple[Visits, Spec]:
    count, (sources, targets) = lesson.history.regimes, lesson.once(steps_of)
    steps, exits = (np.bincount(sources, by, count).astype(float) for by in (None, sources != targets))
    limit = threshold(lesson, 2)
    moves = (np.abs(lesson.history.changes) > 0).any(axis=1, keepdims=True)
    moving = group_means(np.asarray(moves, float), lesson.history.labels[1:], count)[:, 0]
    fading = (exits + 1) / len(lesson.history.labels)
    model = Visits(lesson.lag, limit, *alternatives(lesson, _FACTORS), steps, exits, fading, moving)
    memory = WIDTH + _RECORD * (count + 1) if limit < np.inf else 0
    return model, Spec(
        above_only([FLOOR, FLOOR]), memory=memory, scatter=lesson.tuning.order_scatter, counts=True
    )


@inline
def _weigh(model: Visits, memory: Floats, at: int, ratios: Lanes, left: bool, age: int) -> None:
    if memory[at + _HIGHEST] < 1:
        memory[at + _SINCE], memory[at + _STEPS], memory[at + _EXITS] = age, 0, 0
    # A visit that has not ended may count up without bound.
    memory[at + _HIGHEST] = accumulate(
        memory, at, ratios, load(model.handicaps, 0), model.threshold + FLOOR + MARGIN if left else np.inf
    )
    memory[at + _MOVED] = age
    memory[at + _STEPS] += memory[_PENDING]
    memory[at + _EXITS] += left


@inline
def _step(model: Visits, memory: Floats, regime: int, left: bool, learns: bool, age: int) -> None:
    at = WIDTH + _RECORD * regime
    exits = model.exits[regime] + memory[at + _ALL_EXITS]
    if not memory[at + _ODDS] or (left and learns and exits < ENOUGH):
        set_odds(memory, at + _ODDS, exits, model.steps[regime] + memory[at + _ALL_STEPS], model.log_factors)
    # A row that repeats the last may have been sent twice, or be a true one that was rounded. So it is no
    # evidence that visits are longer, and yet counts against their being shorter.
    factors, repeated = load(model.log_factors, 0), min(memory[_REPEATED], memory[_PENDING])
    ratios = fma(factors, left, load(memory, at + _ODDS) * (memory[_PENDING] - less(factors, 0.0) * repeated))
    _weigh(model, memory, at, ratios, left, age)
    _weigh(model, memory, WIDTH + _RECORD * len(model.steps), ratios, left, age)
    if learns and exits < ENOUGH:
        memory[at + _ALL_STEPS] += max(memory[_PENDING] - repeated, 1.0 * left)
        memory[at + _ALL_EXITS] += left


@inline
def measure(model: Visits, row: Row, memory: Floats, worst: Singles, out: Singles) -> None:
    count = len(model.steps)
    if not len(memory):
        out[:] = 0
        return
    last = step_from(memory, row, count, model.lag)
    memory[_PENDING] += last >= 0
    if is_break(row, count):
        memory[_PENDING] = memory[_REPEATED] = 0
    elif not row.fresh:
        memory[_REPEATED] += model.moving[row.regime] / model.lag
    if last >= 0 and (row.regime != last or memory[_PENDING] >= _AT_ONCE):
        to_beat = leading(memory, WIDTH + _HIGHEST, _RECORD, model.fading, row.age)
        _step(model, memory, last, row.regime != last, worst[0] + worst[1] == 0, row.age)
        if memory[WIDTH + _RECORD * last + _HIGHEST] > to_beat:
            memory[LEADER] = last
        memory[_PENDING] = memory[_REPEATED] = 0
    out[0] = beyond(
        model.threshold, leading(memory, WIDTH + _HIGHEST, _RECORD, model.fading, row.age), worst[0]
    )
    out[1] = beyond(model.threshold, memory[WIDTH + _RECORD * count + _HIGHEST], worst[1])


def explain(model: Visits, memory: Floats, lane: int, age: int) -> tuple[Cause, int]:
    """One regime's visits change its share. Those of all change only the pace."""
    records, leader = memory[WIDTH:].reshape(-1, _RECORD), int(memory[LEADER])
    own = records[leader]
    rows = max(int(age - own[_SINCE]), 1)
    if (
        records[-1, _HIGHEST] > own[_HIGHEST]
        or np.delete(records[:-1, _HIGHEST], leader).max() >= own[_HIGHEST] / 2
    ):
        length, usual = own[_STEPS] / max(own[_EXITS], 1), model.steps[leader] / max(model.exits[leader], 1)
        return Cause("transitions", leader, None, model.lag * length, model.lag * usual, leader), rows
    share, usual = min(model.lag * own[_STEPS] / rows, 1.0), model.steps[leader] / max(model.steps.sum(), 1)
    return Cause("occupancy", leader, None, share, usual), rows


def accept(model: Visits, memory: Floats) -> None:
    """Visits may from now on last as they did, or as they have since the fault began."""
    *records, every = memory[WIDTH:].reshape(-1, _RECORD)
    paces = (model.exits + 0.5) / (model.steps + 1) * model.steps.sum() / max(model.exits.sum(), 1)
    for own, pace in zip(records, paces.tolist(), strict=True):
        counts = [(own[_EXITS], own[_STEPS])] * int(own[_HIGHEST] >= 1)
        if every[_HIGHEST] >= max(1, *(other[_HIGHEST] for other in records)):
            counts.append((every[_EXITS], max(every[_STEPS] / pace, every[_EXITS])))
        for exits, steps in counts if own[_ODDS] else ():
            widen_odds(own[_ODDS:], exits, steps, model.log_factors)
            own[_ALL_EXITS] = ENOUGH


def carry(model: Visits, former: Visits, memory: Floats, stored: Floats) -> None:
    """Odds that were frozen under the `former` lag move in step with the baseline's."""
    new, old = ((each.exits + 0.5) / (each.steps - each.exits + 0.5) for each in (model, former))
    records = (each[WIDTH:].reshape(-1, _RECORD)[:-1] for each in (memory, stored))
    for regime, (own, was) in enumerate(zip(*records, strict=True)):
        if was[_ALL_EXITS] >= ENOUGH:
            set_odds(own, _ODDS, model.exits[regime], model.steps[regime], model.log_factors)
            scale_odds(own[_ODDS:], was[_ODDS:], new[regime] / old[regime], model.log_factors)
            own[_ALL_EXITS] = ENOUGH


def forget(model: Visits, memory: Floats) -> None:
    records = memory[WIDTH:].reshape(-1, _RECORD)
    records[:, :_ODDS] = records[:, _HIGHEST] = 0
