"""The `running` condition: rows that fail it are counted, and neither judged nor learned from. So are
those of a paused stream.

Everything after this stage numbers a stream's running rows alone. Users count all rows, as their files do,
so the rows of windows and alerts are converted back on the way out.
"""

import operator
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.groups import runs
from bsimon.core.slots import SlotArrays
from bsimon.monitor.batch import COMPARED, Batch
from bsimon.monitor.config.condition import Condition
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.labels import StateLabels
from bsimon.monitor.engine.output import Alert, WindowScores
from bsimon.monitor.engine.pauses import Pauses
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.formats import names

Scalar = TypeVar("Scalar", bound=np.generic)
REMEMBERED_STOPS = 16
"""For each stream. An onset that lies before so many stops is placed by interpolation."""
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def absent_column(config: ScoringConfig, batch: Batch) -> str | None:
    """Why the condition cannot be tested on any row of this batch, if it cannot."""
    condition = config.condition
    if condition is None or not len(batch) or condition.is_on_states(config.fields):
        return None
    if (column := _column(condition, batch.features)) is None:
        return f"--running (running): {names.no_such_column(condition.column, batch.features)}"
    if np.isnan(batch.values[:, batch.features.index(column)]).all():
        return f"--running (running): column {condition.column!r} holds no number"
    return None


class Stops:
    """Which streams are stopped, and where their stops lay.

    A row without a reading to compare leaves its stream as it was, and a new stream is taken to be running.
    """

    def __init__(self, config: ScoringConfig, labels: StateLabels, pauses: Pauses | None = None) -> None:
        self._pauses = pauses or Pauses()
        self._condition, self._fields, self._labels = config.condition, config.fields, labels
        self._state = SlotArrays(
            fails=((), np.bool_),
            stopped=((), np.bool_),
            skipped=((), np.int64),
            last_running=((), np.int64),
            restarts=((REMEMBERED_STOPS, 2), np.int64),
        )
        """The last row was `stopped` if it `fails` the condition or came in a pause. `last_running` is the
        stamp before the latest stop. A restart is the number of running rows and of stopped rows that came
        before it; the newest is last."""
        self._passed: dict[int, Ints] = {}
        """For streams that restarted in rows not yet scored, the restarts before those and all in them."""
        self._is_in_use = self._condition is not None

    def reserve(self, slots: int) -> None:
        self._state.reserve(slots)

    def clear(self, streams: Ints) -> None:
        if self._is_in_use:
            self._state.clear(streams)

    def note_scored(self, but: Container[int] = ()) -> None:
        """The rows so far have been scored, but for those of some streams."""
        self._passed = {stream: restarts for stream, restarts in self._passed.items() if stream in but}

    def recount_row(self, stream: int, row: int) -> int:
        """A number of running rows, with the stopped rows before the last of them counted."""
        return int(self.recount_rows(stream, np.array([row]))[0])

    def recount_rows(self, stream: int, rows: Ints) -> Ints:
        has_stopped = self._is_in_use and self._state["skipped"][stream]
        return _counting_stops(rows, self._restarts(stream)) if has_stopped else rows

    def export(self, streams: Ints) -> Arrays:
        return self._state.export(streams) if self.rows(streams).any() else {}

    def restore(self, streams: Ints, state: Arrays) -> None:
        if state:
            self._state.restore(streams, {"fails": state["stopped"]} | state)
            self._is_in_use = True

    def stopped(self, streams: Ints) -> Flags:
        return np.asarray(self._state["fails"][streams] & (self._condition is not None))

    def rows(self, streams: Ints) -> Ints:
        """How many rows of each stream have failed the condition, or come in a pause."""
        return np.asarray(self._state["skipped"][streams])

    def sift(self, block: RowBlock) -> RowBlock:
        """The rows to judge, numbered without the others. The first after a stop follows a break."""
        self._is_in_use |= self._pauses.is_in_use
        if not self._is_in_use:
            return block
        state, order = self._state, np.argsort(block.streams, kind="stable")
        streams, before = block.streams[order], block.before[order]
        first = np.append(True, streams[1:] != streams[:-1])
        last = np.roll(first, -1)

        def carried(values: NDArray[Any], known: Flags, earlier: NDArray[Any]) -> NDArray[Any]:
            """For each row, its stream's latest known value."""
            latest = np.maximum.accumulate(np.where(known | first, np.arange(len(order)), 0))
            return np.where(known[latest], values[latest], earlier[streams])

        holds = self._test(block)[order]
        fails = carried(holds == 0, ~np.isnan(holds), state["fails"])
        stopped = fails | self._pauses.paused(streams)
        was_stopped = np.where(first, state["stopped"][streams], np.roll(stopped, 1))
        total = np.cumsum(stopped)
        skipped = state["skipped"][streams] + total - np.maximum.accumulate((total - stopped) * first)
        last_running = carried(before, stopped & ~was_stopped, state["last_running"])
        number, restarts = block.number[order] - skipped, was_stopped & ~stopped

        latest = {"fails": fails, "stopped": stopped, "skipped": skipped, "last_running": last_running}
        for name, values in latest.items():
            state[name][streams[last]] = values[last]
        self._remember(streams[restarts], np.column_stack([number[restarts], skipped[restarts]]))

        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        block = replace(
            _without_compared(block),
            number=number[back],
            before=np.where(restarts, last_running, before)[back],
            breaks=block.breaks | restarts[back],
        )
        return block[~stopped[back]] if total[-1] else block

    def recount_windows(self, windows: WindowScores) -> WindowScores:
        """The windows that the last block closed, with stopped rows counted in `row`."""
        if not self._is_in_use:
            return windows
        running, skipped = self._state["restarts"][windows.stream, -1].T
        rows = windows.row + skipped
        earlier = np.flatnonzero(windows.row <= running)
        for stream, places in by_stream(windows.stream[earlier], earlier):
            rows[places] = _counting_stops(windows.row[places], self._restarts(stream))
        return replace(windows, row=rows)

    def recount_alerts(self, alerts: Iterable[Alert], streams: StreamTable) -> Iterator[Alert]:
        """Likewise its alerts."""
        for alert in alerts:
            stream = streams.find(alert.stream)
            if stream is None or not self._state["skipped"][stream]:
                yield alert
                continue
            began, row = self.recount_past(stream, np.array([alert.began_row or 0, alert.row])).tolist()
            yield replace(alert, row=row, began_row=alert.began_row and began)

    def recount_past(self, stream: int, rows: Ints) -> Ints:
        """Likewise some of a stream's rows, of which the last is in the last block."""
        if not (len(rows) and self._state["skipped"][stream]):
            return rows
        # Only those restarts that any way of batching the rows would still remember.
        restarts = self._restarts(stream)
        restarts = restarts[: np.searchsorted(restarts[:, 0], rows[-1])][-REMEMBERED_STOPS + 1 :]
        return _counting_stops(rows, restarts)

    def _test(self, block: RowBlock) -> Floats:
        """1 where the condition holds, 0 where it fails, and NaN where there is nothing to compare."""
        if (condition := self._condition) is None:
            return np.ones(len(block))
        if condition.is_on_states(self._fields):
            verdicts = [_label_passes(label, condition) for label in self._labels.names]
            return np.asarray(np.array([*verdicts, np.nan])[block.states])
        readings = block.readings((_column(condition, block.features) or COMPARED,))[:, 0]
        return np.where(np.isnan(readings), np.nan, _COMPARE[condition.operator](readings, condition.number))

    def _remember(self, streams: Ints, restarts: Ints) -> None:
        for stream, own in by_stream(streams, restarts):
            self._passed[stream] = np.concatenate([self._restarts(stream), own])
            self._state["restarts"][stream] = self._passed[stream][-REMEMBERED_STOPS:]

    def _restarts(self, stream: int) -> Ints:
        return np.asarray(self._passed.get(stream, self._state["restarts"][stream]))


def _column(condition: Condition, features: tuple[str, ...]) -> str | None:
    return COMPARED if COMPARED in features else names.find(condition.column, features)


def _without_compared(block: RowBlock) -> RowBlock:
    if COMPARED not in block.features:
        return block
    return block.select(tuple(name for name in block.features if name != COMPARED))


def _label_passes(label: str, condition: Condition) -> float:
    compare, number = _COMPARE[condition.operator], replace(condition, value=label).number
    if np.isfinite(number) and np.isfinite(condition.number):
        return float(compare(number, condition.number))
    if condition.operator in ("==", "!="):
        return float(compare(names.fold(label), names.fold(condition.value)))
    return np.nan


def by_stream(streams: Ints, values: NDArray[Scalar]) -> Iterator[tuple[int, NDArray[Scalar]]]:
    order = np.argsort(streams, kind="stable")
    starts = runs(ordered := streams[order])[0]
    return zip(ordered[starts].tolist(), np.split(values[order], starts[1:]), strict=False)


def _counting_stops(rows: Ints, restarts: Ints) -> Ints:
    """Numbers of running rows, from 1, as numbers among all rows."""
    if not len(restarts):
        return rows
    latest = np.searchsorted(restarts[:, 0], rows) - 1
    running, skipped = restarts[0]
    estimate = (rows * (skipped / max(running, 1))).astype(np.int64)
    return np.asarray(rows + np.where(latest < 0, estimate, restarts[latest, 1]))
