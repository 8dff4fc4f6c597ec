"""Readings, in the order of time, to the rows that the engine takes."""

import re
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.clock import WallClock
from bsimon.monitor.formats.readings import Readings
from bsimon.monitor.formats.report import Report, setting

if TYPE_CHECKING:
    from bsimon.monitor.formats.joining import Joiner

_ZONE_IN_NAME = re.compile(r"(?:GMT|UTC) ?([-+])([01]?[0-9]):?([0-5][0-9])?", re.IGNORECASE)


class Assembler:
    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self._fields, self._report = fields, report
        self._clock = WallClock()
        self._joiner: Joiner | None = None

    def in_utc(self, readings: Readings, time_columns: tuple[str, ...]) -> Readings:
        times = readings.batch.times
        if times is None or not len(times):
            return readings
        if readings.dateless:
            times = self._clock.count_days(times)
        elif readings.zoneless.any() and (zone := self._zone(time_columns)):
            times = np.where(readings.zoneless, self._clock.to_utc(times, zone, *series_of(readings)), times)
        else:
            return readings
        return replace(readings, batch=replace(readings.batch, times=times))

    def rows(self, readings: Readings) -> Batch:
        if readings.tags is None or not len(readings.batch):
            return readings.batch if len(readings.batch) else NO_ROWS
        if readings.batch.times is None:
            raise UserError(
                f"single readings are joined by their time; name its column with {setting('fields.time')}"
            )
        return self._joining().join(readings, readings.batch.times)

    def flush(self) -> Batch:
        return self._joiner.flush() if self._joiner else NO_ROWS

    def _zone(self, time_columns: tuple[str, ...]) -> tzinfo | None:
        if self._fields.timezone:
            return None if self._fields.timezone == "UTC" else ZoneInfo(self._fields.timezone)
        if match := _ZONE_IN_NAME.search(" ".join(time_columns)):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return None

    def _joining(self) -> "Joiner":
        from bsimon.monitor.formats.joining import Joiner  # Compiled, and most tables do without it.

        self._joiner = self._joiner or Joiner(self._fields, self._report)
        return self._joiner

    def state(self) -> dict[str, Any]:
        return {"clock": self._clock.state(), "joiner": self._joiner and self._joiner.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self._clock.restore(state["clock"])
        if state["joiner"]:
            self._joining().restore(state["joiner"])


def series_of(readings: Readings) -> tuple[Ints, list[str]]:
    """A code for each run of readings that follow one another in time, by stream and sensor; and its name."""
    keys, tags = readings.batch.keys, readings.tags
    if keys and tags:
        pairs, codes = np.unique(keys.codes * len(tags.names) + tags.codes, return_inverse=True)
        places = (divmod(pair, len(tags.names)) for pair in pairs.tolist())
        return codes, [f"{keys.names[key]}\n{tags.names[tag]}" for key, tag in places]
    labels = keys or tags
    return (labels.codes, list(labels.names)) if labels else (np.zeros(len(readings.batch), np.int64), [""])


def is_newest_first(readings: Readings) -> bool:
    """Whether time, within each series, runs mostly backwards over the first rows."""
    if readings.batch.times is None:
        return False
    series = series_of(readings)[0][:50_000]
    order = np.argsort(series, kind="stable")
    steps = np.diff(readings.batch.times[order])[np.diff(series[order]) == 0]
    return bool(np.count_nonzero(steps < 0) > max(1, 3 * int(np.count_nonzero(steps > 0))))
