"""How far all sensors together have moved from their recent levels, beyond their daily round."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints, Singles
from bsimon.core.drift.history import DAY
from bsimon.core.drift.readings import INPUT
from bsimon.core.drift.signals import level
from bsimon.core.drift.signals.base import Lesson, Row, Spec, beyond_slack
from bsimon.core.drift.signals.jump import outwards
from bsimon.core.drift.signals.level import Level, level_of
from bsimon.core.drift.signals.pooling import fit_pool, share_of
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, equal, fma, load, minimum, singles, splat_wide, store, total, where

_HOURS = 24
_HOUR = DAY // _HOURS


class Surge(NamedTuple):
    level: Level
    pool: Singles
    rows: int
    """About how many a track holds."""
    hours: Singles
    """(25, D) each sensor's usual level at each hour from midnight to midnight; empty if none has a round."""


def fit(lesson: Lesson) -> tuple[Surge, Spec]:
    history, levels, rows = lesson.history, lesson.prepared.inputs, int(2 * lesson.tuning.track)
    hours = np.zeros((0, history.width))
    if history.times is not None and history.days >= lesson.tuning.episodes and not history.context.any():
        hours, levels = _daily_round(history.times, levels, lesson.tuning.daily)
    pool, spec = fit_pool(lesson, (levels - np.roll(levels, rows // 2, axis=0)) / np.sqrt(2), 3)
    return Surge(level.fit(lesson)[0], pool, rows, singles(hours)), spec


def _daily_round(times: Ints, levels: Floats, most_left: float) -> tuple[Floats, Floats]:
    """The usual level at each hour, and what is left of the `levels`."""
    hour, past = np.divmod(times % DAY, _HOUR)
    nearest = (hour + (2 * past >= _HOUR)) % _HOURS
    if len(np.unique(nearest)) < _HOURS:
        return levels[:0], levels
    hours = np.stack([np.median(levels[nearest == each % _HOURS], axis=0) for each in range(_HOURS + 1)])
    usual = hours[hour] + (past / _HOUR)[:, None] * (hours[hour + 1] - hours[hour])
    has_round = (levels - usual).var(axis=0) < most_left * levels.var(axis=0)
    return (hours * has_round if has_round.any() else hours[:0]), levels - usual * has_round


@inline
def measure(model: Surge, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    """`memory` holds the tracks, how far the last row was from them, and how many rows they have seen."""
    width, shares = row.channels.shape[1], splat_wide(0.0)
    for lane in range(0, width, WIDE):
        now, track = level_of(model.level, row, INPUT, lane), load(memory, lane)
        now = where(equal(now, now), now, track)
        if len(model.hours):
            hour, past = divmod(row.time % DAY, _HOUR)
            before = load(model.hours, (hour, lane))
            now -= fma(load(model.hours, (hour + 1, lane)) - before, past / _HOUR, before)
        away = now - track
        moved = outwards(away, now)
        shares += share_of(model.pool, lane, beyond_slack(row, lane, moved))
        seen = minimum(load(memory, 2 * width + lane) + 1.0, model.rows)
        store(memory, lane, track + away / seen)
        store(memory, 2 * width + lane, seen)
        store(memory, width + lane, moved)
    knows_hour = row.time or not len(model.hours)
    out[0] = total(shares) if knows_hour and width and memory[2 * width] > 1 else np.nan


def sizes(model: Surge, memory: Singles) -> Singles:
    return np.asarray(memory.reshape(3, -1)[1])
