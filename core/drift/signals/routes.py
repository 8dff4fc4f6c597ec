"""Whether regimes lead elsewhere than they did, and whether one of them no longer comes."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints, Singles
from bsimon.core.drift.history import FOLDS
from bsimon.core.drift.signals.base import Lesson, Row, Spec, above_only
from bsimon.core.drift.signals.cusum import (
    ENOUGH,
    FLOOR,
    LEADER,
    MARGIN,
    accumulate,
    alternatives,
    beyond,
    leading,
    set_odds,
    step_from,
    steps_of,
    threshold,
    widen_odds,
)
from bsimon.core.jit import inline, kernel
from bsimon.core.results import Cause
from bsimon.core.simd import WIDTH, fma, largest, load, maximum, pad, store

_RARE = 0.05
_RARER = 0.2
"""A regime that stays away is taken to come this many times as often."""
# What an exit may be: along the regime's commonest route, or along a rare one.
_USUAL, _SELDOM = range(2)
_EVENTS = 2
_FACTORS = np.array([[1 / 100, 1 / 20, 1 / 6, 1 / 3, 3, 6, 20, 100], [3, 4, 6, 10, 20, 50, 100, 300]])
"""Rare routes that grow rarer are no news."""
# Memory begins as in `cusum`, and goes on with the highest sum for absence and the entries counted. Then
# comes a record for each regime, and one for all: each event's sums and odds; the highest sum, and the age
# when that last moved; the age, exits and events since it was last about 0; and its own counts. Last come,
# for each regime, its sum for absence, the age when it was last entered, and its count of entries.
_ABSENCE, _ENTRIES = range(LEADER + 1, LEADER + 3)
_ODDS = _EVENTS * WIDTH
_HIGHEST, _MOVED, _SINCE, _EXITS, _SEEN = range(2 * _ODDS, 2 * _ODDS + 5)
_ALL_EXITS, _ALL_SEEN = range(2 * _ODDS + WIDTH, 2 * _ODDS + WIDTH + 2)
_RECORD = 2 * _ODDS + 2 * WIDTH


class Routes(NamedTuple):
    """For K regimes. The counts are the baseline's."""

    lag: int
    threshold: float
    log_factors: Floats
    """(events, 8) by which the odds of each might change."""
    handicaps: Floats
    absence_threshold: float
    commonest: Ints
    """(K,) where each regime mostly leads."""
    is_rare: Flags
    """(K, K)."""
    events: Floats
    """(K, events + 1): of each, and then of exits."""
    entries: Floats
    """(K,), padded."""
    exits: float
    shares: Floats
    """(K,) of the rows."""
    thinning: float
    """How many exits each of the baseline's stands for."""
    fading: Floats
    """(K,) the nats that a regime's evidence loses with each row that it stays away."""


def fit(lesson: Lesson) -> tuple[Routes, Spec]:
    count, (sources, targets) = lesson.history.regimes, lesson.once(steps_of)
    shares = np.bincount(sources, minlength=count) / max(len(sources), 1)
    sources, targets = sources[sources != targets], targets[sources != targets]
    routes = np.bincount(sources * count + targets, minlength=count * count).reshape(count, count)
    commonest, is_rare = routes.argmax(axis=1), routes <= _RARE * routes.max(axis=1, keepdims=True)
    kinds = targets == commonest[sources], is_rare[sources, targets], None
    events = np.column_stack([np.bincount(sources, kind, count) for kind in kinds]).astype(float)
    limit = threshold(lesson, 3)
    entries, fading = pad(routes.sum(axis=0)), (events[:, -1] + 1) / len(lesson.history.labels)
    model = Routes(
        lesson.lag,
        limit,
        *alternatives(lesson, _FACTORS),
        limit + lesson.tuning.handicap,
        commonest,
        is_rare,
        events,
        entries,
        1.0 + len(sources),
        shares,
        lesson.history.thinning,
        fading,
    )
    memory = WIDTH + _RECORD * (count + 1) + 3 * len(entries) if limit < np.inf else 0
    return model, Spec(
        above_only([FLOOR] * 3), memory=memory, scatter=lesson.tuning.order_scatter, counts=True
    )


@kernel
def _weigh(model: Routes, memory: Floats, at: int, odds: int, happened: tuple[bool, bool], age: int) -> None:
    if memory[at + _HIGHEST] < 1:
        memory[at + _SINCE] = age
        memory[at + _EXITS : at + _SEEN + _EVENTS] = 0.0
    highest, cap = 0.0, model.threshold + FLOOR + MARGIN
    for event in range(_EVENTS):
        ratios = fma(load(model.log_factors, (event, 0)), happened[event], load(memory, odds + event * WIDTH))
        highest = max(
            highest, accumulate(memory, at + event * WIDTH, ratios, load(model.handicaps, (event, 0)), cap)
        )
        memory[at + _SEEN + event] += happened[event]
    memory[at + _EXITS] += 1
    memory[at + _HIGHEST], memory[at + _MOVED] = highest, age


@kernel
def _exit(model: Routes, memory: Floats, source: int, target: int, learns: bool, age: int) -> None:
    at, usual = WIDTH + _RECORD * source, model.events[source]
    happened = target == model.commonest[source], model.is_rare[source, target]
    exits = usual[_EVENTS] + memory[at + _ALL_EXITS]
    learns &= exits < ENOUGH
    for event in range(_EVENTS if learns or not memory[at + _ODDS] else 0):
        set_odds(
            memory,
            at + _ODDS + event * WIDTH,
            usual[event] + memory[at + _ALL_SEEN + event],
            exits,
            model.log_factors[event],
        )
        memory[at + _ALL_SEEN + event] += happened[event] * learns
    memory[at + _ALL_EXITS] += learns
    _weigh(model, memory, at, at + _ODDS, happened, age)
    _weigh(model, memory, WIDTH + _RECORD * len(model.commonest), at + _ODDS, happened, age)


@kernel
def _enter(model: Routes, memory: Floats, target: int, weight: float, learns: bool, age: int) -> None:
    padded, most = len(model.entries), 0.0
    own = memory[len(memory) - 3 * padded :]
    own[target] = max(min(own[target], model.absence_threshold + FLOOR + MARGIN) + np.log(_RARER), 0.0)
    own[padded + target] = age
    if learns and model.exits + memory[_ENTRIES] < ENOUGH * len(model.commonest):
        own[2 * padded + target] += 1
        memory[_ENTRIES] += 1
    for lane in range(0, padded, WIDTH):
        entries = load(model.entries, lane) + load(own, 2 * padded + lane)
        rate = maximum(entries, 0.0) * (1 / (model.exits + memory[_ENTRIES]))
        sums = fma(rate, weight * (1 - _RARER), load(own, lane))
        store(own, lane, sums)
        most = max(most, largest(sums))
    memory[_ABSENCE] = most


@inline
def measure(model: Routes, row: Row, memory: Floats, worst: Singles, out: Singles) -> None:
    count = len(model.commonest)
    if not len(memory):
        out[:] = 0
        return
    last = step_from(memory, row, count, model.lag)
    highest = leading(memory, WIDTH + _HIGHEST, _RECORD, model.fading, row.age)
    if last >= 0 and last != row.regime:
        learns = worst[0] + worst[1] + worst[2] == 0
        _exit(model, memory, last, row.regime, learns, row.age)
        _enter(model, memory, row.regime, model.thinning if row.fold < FOLDS else 1.0, learns, row.age)
        if memory[WIDTH + _RECORD * last + _HIGHEST] > highest:
            memory[LEADER] = last
    out[0] = beyond(model.threshold, highest, worst[0])
    out[1] = beyond(model.threshold, memory[WIDTH + _RECORD * count + _HIGHEST], worst[1])
    out[2] = beyond(model.absence_threshold, memory[_ABSENCE], worst[2])


def explain(model: Routes, memory: Floats, lane: int, age: int) -> tuple[Cause, int]:
    records, absences = _parts(model, memory)
    if lane == 2:
        sums, entered, _ = absences
        regime = int(sums.argmax())
        return Cause("occupancy", regime, None, 0.0, model.shares[regime]), int(age - entered[regime])
    leader = int(memory[LEADER])
    own, rows = records[leader], int(age - records[-1 if lane else leader, _SINCE])
    seldom = own[_SELDOM * WIDTH :][:WIDTH].max() > own[_USUAL * WIDTH :][:WIDTH].max()
    event, other = (_SELDOM, None) if seldom else (_USUAL, int(model.commonest[leader]))
    share, usual = own[_SEEN + event] / max(own[_EXITS], 1), model.events[leader]
    return Cause("transitions", leader, None, share, usual[event] / max(usual[-1], 1), other), rows


def accept(model: Routes, memory: Floats) -> None:
    """Exits may from now on lead as they did, or as they have since the fault began; and a regime that has
    stayed away may do so."""
    records, (absence, _, entries) = _parts(model, memory)
    *own_records, every = records
    is_general = every[_HIGHEST] >= max(records[:-1, _HIGHEST].max(), 1)
    for own in (each for each in own_records if each[_ODDS]):
        for counts in [own] * int(own[_HIGHEST] >= 1) + [every] * int(is_general):
            for event in range(_EVENTS):
                widen_odds(
                    own[_ODDS + event * WIDTH :],
                    counts[_SEEN + event],
                    counts[_EXITS],
                    model.log_factors[event],
                )
            own[_ALL_EXITS] = ENOUGH
    away = absence > model.absence_threshold / 2
    entries[away] = -model.entries[away]


def carry(model: Routes, former: Routes, memory: Floats, stored: Floats) -> None:
    """Where exits lead hardly depends on the lag."""
    (records, (*_, entries)), (olds, (*_, counted)) = _parts(model, memory), _parts(former, stored)
    is_frozen = olds[:, _ALL_EXITS] >= ENOUGH
    records[is_frozen, _ODDS:_HIGHEST], records[is_frozen, _ALL_EXITS] = (
        olds[is_frozen, _ODDS:_HIGHEST],
        ENOUGH,
    )
    entries[counted < 0] = -model.entries[counted < 0]


def forget(model: Routes, memory: Floats) -> None:
    if len(memory):
        records, (absence, *_) = _parts(model, memory)
        records[:, :_ODDS] = records[:, _HIGHEST] = absence[:] = memory[_ABSENCE] = 0


def _parts(model: Routes, memory: Floats) -> tuple[Floats, Floats]:
    end = WIDTH + _RECORD * (len(model.commonest) + 1)
    return memory[WIDTH:end].reshape(-1, _RECORD), memory[end:].reshape(3, -1)
