"""Wall-clock readings to UTC. It takes memory: the same reading comes twice in autumn, and every day."""

from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.batch import Labels, groups_of
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.stamps import DAY, HOUR, SECOND

_QUARTER = HOUR // 4
"""Clocks are changed on a quarter of an hour."""
_STEP_BACK = HOUR // 6
"""Rows are less out of order than this; a clock that goes back by more has been changed."""


class WallClock:
    def __init__(self) -> None:
        self._near_change: dict[str, list[int]] = {}
        """For each series near a repeated hour: its last reading, the step to it, and whether it is past."""
        self._last: dict[str, int | None] = {}
        """Each series' last time of day, with the days counted so far. A new one starts from that of ""."""

    def to_utc(self, times: Ints, zone: tzinfo, labels: Labels) -> Ints:
        """`labels` tell apart the rows that follow each other in time."""
        series, names = labels.codes, labels.names
        quarters, index = np.unique(times // _QUARTER, return_inverse=True)
        starts = [datetime(1970, 1, 1) + timedelta(minutes=15 * quarter) for quarter in quarters.tolist()]
        first, second = (_offsets(zone, starts, fold)[index] for fold in (0, 1))
        repeated = first > second
        ahead = [start + timedelta(hours=1) for start in starts]
        near = repeated | (_offsets(zone, ahead, 0) > _offsets(zone, ahead, 1))[index]
        rows = np.flatnonzero(near)
        if not len(rows):
            return times - first
        past = np.zeros(len(times), np.bool_)
        for own in (rows[own] for own in groups_of(series[rows])):
            past[own] = self._past_change(names[series[own[0]]], times[own])
        return times - np.where(repeated & past, second, first)

    def _past_change(self, name: str, times: Ints) -> Flags:
        last, step, was_past = self._near_change.get(name, (times[0] - DAY, DAY, 0))
        steps = np.diff(times, prepend=last)
        # Hourly readings do not go back: they stand still once.
        changed = (steps < -_STEP_BACK) | ((steps == 0) & (np.append(step, steps[:-1]) == HOUR))
        another_night = np.abs(steps) > DAY // 2
        events = np.where(changed | another_night, np.arange(len(times)), -1)
        latest = np.maximum.accumulate(events)
        past: Flags = np.where(latest < 0, bool(was_past), ~another_night[latest])
        self._near_change[name] = [int(times[-1]), int(steps[-1]), int(past[-1])]
        if len(self._near_change) > limits.STREAMS:
            del self._near_change[next(iter(self._near_change))]
        return past

    def count_days(self, times: Ints, series: Labels) -> Ints:
        """Times of day, with a day added at each midnight."""
        counted = np.empty_like(times)
        for own in groups_of(series.codes):
            name = series.names[series.codes[own[0]]]
            last = self._last.pop(name, None) or self._last.get("") or times[own[0]]
            counted[own] = times[own] - ((np.diff(times[own], prepend=last) + DAY // 4) // DAY).cumsum() * DAY
            if len(self._last) < limits.STREAMS:
                self._last[name] = int(counted[own[-1]])
        return counted

    def state(self) -> list[Any]:
        return [dict(self._near_change), dict(self._last)]

    def restore(self, state: list[Any]) -> None:
        self._near_change, self._last = dict(state[0]), dict(state[1])


def _offsets(zone: tzinfo, moments: list[datetime], fold: int) -> Ints:
    offsets = (zone.utcoffset(moment.replace(fold=fold)) or timedelta() for moment in moments)
    return np.array([int(offset.total_seconds()) * SECOND for offset in offsets], np.int64)
