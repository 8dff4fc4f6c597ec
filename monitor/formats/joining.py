"""Joins single readings into rows.

With a `grid`, a row holds the last readings of each stretch of that length in which any came. Without one,
a row ends when one of its sensors reports again: the fastest sensor sets the pace, and a table that was
unpivoted comes back as it was. Between its reports a sensor's value is held, but not for ever.
"""

from typing import Any

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.readings import Readings
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.stamps import HOUR, NO_TIME, SECOND

_GAPS_HELD = 10
_STEADY_AFTER = 5
"""Regular reports that show a sensor to be polled. Others may report only changes: they stand for an hour."""
_SENSOR = np.dtype(
    [
        ("time", "i8"),
        ("value", "f8"),
        ("earlier_time", "i8"),
        ("earlier_value", "f8"),
        ("row", "i8"),
        ("gap", "f8"),
        ("steady", "i8"),
    ]
)
# A stream's open row: its number, the time of its last reading, and of the last one at another time.
_STREAM = np.dtype([("row", "i8"), ("time", "i8"), ("earlier_time", "i8"), ("state", "i8")])


class Joiner:
    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self._fields, self._report = fields, report
        self._grid = round(fields.grid * SECOND) if fields.grid else 0
        self._hold = -1.0 if fields.hold is None else fields.hold * SECOND
        self._tags: dict[str, int] = {}
        self._keys: dict[str, int] = {}
        self._labels: dict[str, int] = {}
        self._streams = np.zeros(0, _STREAM)
        self._sensors = np.zeros((0, 0), _SENSOR)

    def join(self, readings: Readings, times: Ints) -> Batch:
        batch = readings.batch
        assert readings.tags is not None
        wanted = [name if self._wants(name) else None for name in readings.tags.names]
        most_tags = min(limits.COLUMNS, limits.HELD_READINGS // max(len(self._keys), 1))
        tags = _enrol(self._tags, wanted, most_tags)[readings.tags.codes]
        keys = batch.keys or Labels(np.zeros(len(batch), np.int64), ("",))
        streams = _enrol(self._keys, list(keys.names), limits.HELD_READINGS // max(len(self._tags), 8))[
            keys.codes
        ]
        states = np.full(len(batch), -1)
        if batch.states:
            states = _enrol(self._labels, list(batch.states.names), limits.HELD_READINGS)[batch.states.codes]
        over = ((tags < 0) | (streams < 0)) & np.array([name is not None for name in wanted])[
            readings.tags.codes
        ]
        self._report.reject_all(
            "size",
            over,
            readings.numbers,
            lambda _: (
                f"more than {limits.COLUMNS:,} sensors, or {limits.HELD_READINGS:,} in all streams together"
            ),
        )
        self._grow()
        keep = (tags >= 0) & (streams >= 0)
        return self._run(streams[keep], tags[keep], times[keep], batch.values[keep, 0], states[keep])

    def flush(self) -> Batch:
        """The rows that are still open."""
        streams = np.flatnonzero(self._streams["time"] != NO_TIME)
        none = np.full(len(streams), -1)
        return self._run(streams, none, none, np.zeros(len(streams)), none)

    def _wants(self, tag: str) -> bool:
        features = self._fields.features
        wanted = features is None or names.fold(tag) in map(names.fold, features)
        return wanted and names.fold(tag) not in map(names.fold, self._fields.ignore)

    def _grow(self) -> None:
        old_streams, old_tags = self._sensors.shape
        if (old_streams, old_tags) == (len(self._keys), len(self._tags)):
            return
        sensors = np.full(
            (len(self._keys), len(self._tags)),
            np.array((NO_TIME, np.nan, NO_TIME, np.nan, -1, 0, 0), _SENSOR),
        )
        streams = np.full(len(self._keys), np.array((0, NO_TIME, NO_TIME, -1), _STREAM))
        sensors[:old_streams, :old_tags], streams[:old_streams] = self._sensors, self._streams
        self._sensors, self._streams = sensors, streams

    def _run(self, streams: Ints, tags: Ints, times: Ints, values: Floats, states: Ints) -> Batch:
        parts: list[tuple[Floats, Ints]] = []
        done = 0
        while done < len(streams) or not parts:
            room = min(len(streams) - done, 1 + (1 << 20) // max(len(self._tags), 1))
            rows, marks = np.empty((room, len(self._tags))), np.empty((room, 3), np.int64)
            done, count = _join(
                self._streams,
                self._sensors,
                self._grid,
                self._hold,
                streams,
                tags,
                times,
                values,
                states,
                done,
                rows,
                marks,
            )
            parts.append((rows[:count], marks[:count]))
        rows, marks = (np.concatenate(own) for own in zip(*parts, strict=True))
        keys = None if self._keys.keys() <= {""} else Labels(marks[:, 1], tuple(self._keys))
        labels = Labels(marks[:, 2], tuple(self._labels)) if self._fields.state else None
        filled = np.flatnonzero(~np.isnan(rows).all(axis=1))
        return Batch(tuple(self._tags), rows, marks[:, 0], keys, labels)[filled]

    def state(self) -> dict[str, Any]:
        return {
            "names": [list(self._tags), list(self._keys), list(self._labels)],
            "streams": self._streams.tobytes().hex(),
            "sensors": self._sensors.tobytes().hex(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._tags, self._keys, self._labels = (
            {name: i for i, name in enumerate(own)} for own in state["names"]
        )
        self._streams = np.frombuffer(bytearray.fromhex(state["streams"]), _STREAM)
        sensors = np.frombuffer(bytearray.fromhex(state["sensors"]), _SENSOR)
        self._sensors = sensors.reshape(len(self._keys), len(self._tags))


def _enrol(places: dict[str, int], given: list[Any], most: int) -> Ints:
    """The place of each name, new ones added while there is room, and -1 at the end for codes of -1."""
    for name in given:
        if name is not None and len(places) < most:
            places.setdefault(name, len(places))
    return np.array([*(places.get(name, -1) for name in given), -1])


@inline
def _held(sensor: Any, time: int, leave_out: int, hold: float) -> float:
    """A sensor's value at `time`, without a reading stamped `leave_out`."""
    since, value = sensor.time, float(sensor.value)
    if since == leave_out:
        since, value = sensor.earlier_time, sensor.earlier_value
    if hold < 0:
        hold = (
            _GAPS_HELD * sensor.gap if sensor.steady >= _STEADY_AFTER else max(_GAPS_HELD * sensor.gap, HOUR)
        )
    return value if abs(float(time) - float(since)) <= hold else np.nan


@kernel
def _join(
    open_rows: Any,
    sensors: Any,
    grid: int,
    hold: float,
    streams: Ints,
    tags: Ints,
    times: Ints,
    values: Floats,
    states: Ints,
    start: int,
    rows: Floats,
    marks: Ints,
) -> tuple[int, int]:
    """Take readings until `rows` is full; returns how far it got and how many rows it wrote.

    A tag of -1 ends the open row. `marks` gets each row's time, stream and state.
    """
    count = 0
    for index in range(start, len(streams)):
        stream, tag, time = streams[index], tags[index], times[index]
        row, own = open_rows[stream], sensors[stream]
        if grid:
            ends = tag < 0 or (row.time != NO_TIME and time // grid != row.time // grid)
        else:
            ends = tag < 0 or own[tag].row == row.row
        if ends:
            if count == len(rows):
                return index, count
            # Readings that came just before this one, with the same stamp, belong with it in the next row.
            shared = not grid and tag >= 0 and row.time == time and own[tag].time != time
            closed = row.earlier_time if shared else row.time
            for column in range(len(own)):
                rows[count, column] = _held(own[column], closed, time if shared else NO_TIME, hold)
                if shared and own[column].time == time:
                    own[column].row = row.row + 1
            marks[count, 0] = closed // grid * grid if grid else closed
            marks[count, 1], marks[count, 2] = stream, row.state
            count += 1
            row.row += 1
        if tag < 0:
            row.time = NO_TIME
            continue
        sensor = own[tag]
        if sensor.time != NO_TIME and time > sensor.time:
            gap = float(time) - float(sensor.time)
            sensor.steady = sensor.steady + 1 if sensor.gap / 3 <= gap <= 3 * sensor.gap else 0
            sensor.gap += (gap - sensor.gap) / (4 if sensor.gap else 1)
        sensor.earlier_time, sensor.earlier_value = sensor.time, sensor.value
        sensor.time, sensor.value, sensor.row = time, values[index], row.row
        if time != row.time:
            row.earlier_time, row.time = row.time, time
        row.state = states[index]
    return len(streams), count
