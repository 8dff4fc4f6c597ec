"""Joins single readings into rows.

With a `grid`, a row holds the last readings of each stretch of that length in which any came. Without one,
a row ends when one of its sensors reports again: the fastest sensor sets the pace, and a table that was
unpivoted comes back as it was. Between its reports a sensor's value is held, but not for ever.
"""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.monitor.batch import COMPARED, NO_TIME, Batch, Labels
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.readings import RawReadings
from bsimon.monitor.formats.report import Report
from bsimon.monitor.formats.stamps import HOUR, SECOND
from bsimon.monitor.formats.table import dense_groups

_GAPS_HELD = 10
_STEADY_AFTER = 5
"""Regular reports that show a sensor to be polled. Others may report only changes: they stand for an hour."""
_UNWANTED, _PAST_LIMIT = -2, -3
_SENSOR = np.dtype(
    {
        "names": ["time", "value", "earlier_time", "earlier_value", "row", "gap", "steady"],
        "formats": ["i8", "f8", "i8", "f8", "i8", "f8", "i8"],
    }
)
# A stream's open row: its number, the time of its last reading, and of the last one at another time.
_STREAM = np.dtype([("row", "i8"), ("time", "i8"), ("earlier_time", "i8"), ("state", "i8")])
_NEW_SENSOR = np.array((NO_TIME, np.nan, NO_TIME, np.nan, -1, 0, 0), _SENSOR)
_NEW_STREAM = np.array((0, NO_TIME, NO_TIME, -1), _STREAM)


class Joiner:
    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self._fields, self._report = fields, report
        self._grid = round(fields.grid * SECOND) if fields.grid else 0
        self._hold = -1.0 if fields.hold is None else fields.hold * SECOND
        self._tags: dict[str, int] = {}
        self._keys: dict[str, int] = {}
        self._labels: dict[str, int] = {}
        self._places: dict[tuple[int, int], int] = {}
        """Where the sensor of each stream and tag is in `_sensors`."""
        self._streams, self._sensors = np.zeros(0, _STREAM), np.zeros(0, _SENSOR)
        self._index()

    def join(self, readings: RawReadings, times: Ints) -> Iterator[Batch]:
        batch, tags = readings.batch, readings.tags
        assert tags is not None
        if batch.keys:
            keys, (pairs, codes) = batch.keys.names, Labels.pairs(batch.keys, tags)
        else:
            keys, pairs, codes = ("",), [(0, tag) for tag in range(len(tags.names))], tags.codes
        wanted, widths = list(map(self._wants, tags.names)), np.diff(self._starts).tolist()
        found = [
            self._place(keys[key], tags.names[tag], widths) if wanted[tag] else _UNWANTED
            for key, tag in pairs
        ]
        if len(self._places) > len(self._sensors):
            self._index()
        places, states = np.array(found)[codes], np.full(len(batch), -1)
        if batch.states:
            known = [self._labels.setdefault(name, len(self._labels)) for name in batch.states.names]
            states = np.array([*known, -1])[batch.states.codes]
        cause = f"more than {limits.READINGS:,} sensors in a stream, or {limits.HELD_READINGS:,} in all"
        self._report.reject_all("size", places == _PAST_LIMIT, readings.numbers, lambda _: cause)
        keep = slice(None) if min(found) >= 0 else places >= 0
        streams, numbers = self._owners[places[keep], 0], readings.numbers[keep]
        # Arrays of one kind, or the kernel would be compiled for each.
        own = (streams, places[keep], times[keep], batch.values[keep, 0], states[keep])
        steps = [np.require(array, None, ["C", "W"]) for array in own]
        if (nested := readings.nested[keep]).any() and not self._grid:
            # A record that lists its readings is complete, so its row need not wait for the next.
            moves_on = (np.diff(numbers) != 0) & ((np.diff(steps[2]) != 0) | (np.diff(streams) != 0))
            ends = np.flatnonzero(nested & np.append(moves_on, True))
            steps = [np.insert(own, ends + 1, -1 if at == 1 else own[ends]) for at, own in enumerate(steps)]
        return self._run(*steps)

    def flush(self) -> Iterator[Batch]:
        """The rows that are still open."""
        streams = np.flatnonzero(self._streams["time"] != NO_TIME)
        none = np.full(len(streams), -1)
        return self._run(streams, none, none, np.zeros(len(streams)), none)

    def forget(self, key: str) -> None:
        """Drop a stream's open row, and the values that it holds."""
        if (stream := self._keys.get(key)) is not None:
            self._streams[stream], self._sensors[self._owners[:, 0] == stream] = _NEW_STREAM, _NEW_SENSOR

    def _wants(self, tag: str) -> bool:
        return self._is_feature(tag) or _is_among(tag, [self._fields.compared or ""])

    def _is_feature(self, tag: str) -> bool:
        features = self._fields.features
        return (features is None or _is_among(tag, features)) and not _is_among(tag, self._fields.ignore)

    def _place(self, key: str, tag: str, widths: list[int]) -> int:
        """Of a sensor, which is added if there is room. `widths` counts those of each stream."""
        stream = self._keys.get(key, len(self._keys))
        if (place := self._places.get((stream, self._tags.get(tag, -1)))) is not None:
            return place
        widths += [0] * (stream + 1 - len(widths))
        if widths[stream] >= limits.READINGS or len(self._places) >= limits.HELD_READINGS:
            return _PAST_LIMIT
        self._keys[key], widths[stream] = stream, widths[stream] + 1
        return self._places.setdefault(
            (stream, self._tags.setdefault(tag, len(self._tags))), len(self._places)
        )

    def _index(self) -> None:
        """Make room for new streams and sensors, and list the sensors stream by stream."""
        self._sensors = np.append(self._sensors, np.full(len(self._places) - len(self._sensors), _NEW_SENSOR))
        self._streams = np.append(self._streams, np.full(len(self._keys) - len(self._streams), _NEW_STREAM))
        self._owners = np.array(list(self._places), np.int64).reshape(-1, 2)
        self._listed = np.argsort(self._owners[:, 0], kind="stable")
        self._starts = np.append(0, np.bincount(self._owners[:, 0]).cumsum())

    def _run(self, *steps: Ints | Floats) -> Iterator[Batch]:
        own = (self._streams, self._sensors, self._listed, self._starts, self._grid, self._hold)
        done, widest = 0, int(np.diff(self._starts).max(initial=0))
        while done < len(steps[0]):
            room = min(len(steps[0]) - done, 1 << 17)
            cells = np.empty(min(room * widest, 1 << 20))
            places, marks = np.empty((2, len(cells)), np.int64), np.empty((room, 3), np.int64)
            done, count, filled = _join(own, steps, done, cells, places, marks)
            rows, tags = places[0, :filled], self._owners[places[1, :filled], 1]
            if limits.is_dense(count * len(self._tags), filled):
                groups: Iterable[Ints | slice] = [slice(filled)] if filled else []
            else:
                groups = dense_groups(rows, tags, np.ones(len(self._tags), np.int64), marks[:count, 1])
            yield from (self._batch(rows[own], tags[own], cells[own], marks) for own in groups)

    def _batch(self, rows: Ints, tags: Ints, cells: Floats, marks: Ints) -> Batch:
        starts, present = np.append(True, rows[1:] != rows[:-1]), np.bincount(tags) > 0
        times, streams, states = marks[rows[starts]].T
        values = np.full((len(times), np.count_nonzero(present)), np.nan)
        values[starts.cumsum() - 1, (present.cumsum() - 1)[tags]] = cells
        keys = None if self._keys.keys() <= {""} else Labels(streams, tuple(self._keys))
        labels = Labels(states, tuple(self._labels)) if self._fields.state else None
        features = tuple(compress(self._tags, present.tolist()))
        if compared := self._fields.compared and names.find(self._fields.compared, features):
            features = tuple(
                COMPARED if own == compared and not self._is_feature(own) else own for own in features
            )
        batch = Batch(features, values, times, keys, labels)
        empty = np.isnan(values).all(axis=1)
        return batch[np.flatnonzero(~empty) if empty.any() else slice(None)]

    def state(self) -> dict[str, Any]:
        arrays = {"streams": self._streams, "sensors": self._sensors, "owners": self._owners}
        names = [list(self._tags), list(self._keys), list(self._labels)]
        return {"names": names} | {name: array.tobytes().hex() for name, array in arrays.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self._tags, self._keys, self._labels = (
            {name: i for i, name in enumerate(own)} for own in state["names"]
        )
        self._streams = np.frombuffer(bytearray.fromhex(state["streams"]), _STREAM)
        self._sensors = np.frombuffer(bytearray.fromhex(state["sensors"]), _SENSOR)
        owners = np.frombuffer(bytes.fromhex(state["owners"]), np.int64).reshape(-1, 2).tolist()
        self._places = {(stream, tag): place for place, (stream, tag) in enumerate(owners)}
        self._index()


def _is_among(tag: str, given: Iterable[str]) -> bool:
    return any(names.fold(tag) == names.fold(name) for name in given)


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
    memory: Any, steps: Any, start: int, cells: Floats, owners: Ints, marks: Ints
) -> tuple[int, int, int]:
    """Take readings until the output is full; returns how far it got, and the rows and cells that it wrote.

    A place of -1 ends the open row. `owners` gets each cell's row and sensor; `marks` each row's time, stream
    and state.
    """
    open_rows, sensors, listed, starts, grid, hold = memory
    streams, places, times, values, states = steps
    count = filled = 0
    for index in range(start, len(streams)):
        stream, place, time = streams[index], places[index], times[index]
        row, sensor = open_rows[stream], sensors[place]
        if grid:
            ends = place < 0 or (row.time != NO_TIME and time // grid != row.time // grid)
        else:
            ends = place < 0 or sensor.row == row.row
        if ends:
            if count == len(marks) or filled + starts[stream + 1] - starts[stream] > len(cells):
                return index, count, filled
            # Readings that came just before this one, with the same stamp, belong with it in the next row.
            shared = not grid and place >= 0 and row.time == time and sensor.time != time
            closed = row.earlier_time if shared else row.time
            for at in range(starts[stream], starts[stream + 1]):
                own = sensors[listed[at]]
                cells[filled] = _held(own, closed, time if shared else NO_TIME, hold)
                owners[0, filled], owners[1, filled] = count, listed[at]
                filled += 1
                if shared and own.time == time:
                    own.row = row.row + 1
            marks[count, 0] = closed // grid * grid if grid else closed
            marks[count, 1], marks[count, 2] = stream, row.state
            count += 1
            row.row += 1
        if place < 0:
            row.time = NO_TIME
            continue
        if sensor.time != NO_TIME and time > sensor.time:
            gap = float(time) - float(sensor.time)
            sensor.steady = sensor.steady + 1 if sensor.gap / 3 <= gap <= 3 * sensor.gap else 0
            sensor.gap += (gap - sensor.gap) / (4 if sensor.gap else 1)
        sensor.earlier_time, sensor.earlier_value = sensor.time, sensor.value
        sensor.time, sensor.value, sensor.row = time, values[index], row.row
        if time != row.time:
            row.earlier_time, row.time = row.time, time
        row.state = states[index]
    return len(streams), count, filled
