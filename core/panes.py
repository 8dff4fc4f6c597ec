"""Cutting streams into panes: stretches of rows that enter and leave every window together."""

import numpy as np

from bsimon.core.arrays import Arrays, Flags, Ints
from bsimon.core.jit import also_inline, kernel
from bsimon.core.pieces import Pieces
from bsimon.core.slots import SlotArrays
from bsimon.core.span import Span

GRAINS = 4096
"""Where window and step differ in unit, a window's start is unknown in advance: it gets this many places."""

_NEVER = np.iinfo(np.int64).max
_NO_TIMES = np.zeros(0, np.int64)
_ROWS, _ORIGIN, _TIME, _STAGE, _PANE, _ROW_EDGE, _TIME_EDGE, _DUE = range(8)
_SLOT, _START, _STOP, _ROW, _LAST_TIME, _CLOSED_BY, _BEGAN, _HORIZON = range(8)
_CLOSES, _SEALS = range(2)
_BETWEEN_STEPS, _BETWEEN_PANES, _IN_PANE = range(3)

_Span = tuple[int, bool]


class Panes:
    """Knows where each stream's panes end and its windows close.

    A new slot starts at row 0, and its first window closes after one step with what has come by then.
    """

    def __init__(self, window: Span, step: Span) -> None:
        if window.length < 1 or step.length < 1:
            raise ValueError("the window and the step must be longer than zero")
        self.window = window
        self.step = step
        self._spans = (int(window.length), window.timed), (int(step.length), step.timed)
        self._state = SlotArrays(clock=((8,), np.int64))

    def start(self, slots: int | Ints, total: int | Ints, tail: int) -> None:
        """Begin new slots within streams that have had `total` rows, whose last `tail` rows come next.

        They fill the window and close none. Steps of rows then count from `total`.
        """
        clocks = self._state["clock"]
        clocks[slots, _ROWS], clocks[slots, _ORIGIN] = total - tail, total

    def cut(self, slots: Ints, times: Ints | None) -> Pieces:
        """Divide a block whose rows are grouped by slot. `slots` and `times` are (n,)."""
        if times is None and (self.window.timed or self.step.timed):
            raise ValueError("a window or step that is a duration needs a time for each row")
        numbers = np.empty((8, 2 * len(slots)), np.int64)
        flags = np.empty((2, 2 * len(slots)), np.bool_)
        stamps = _NO_TIMES if times is None else np.ascontiguousarray(times)
        count = _cut(self._state["clock"], *self._spans, np.ascontiguousarray(slots), stamps, numbers, flags)
        slot, start, stop, row, time, closed_by, pane, horizon = numbers[:, :count].copy()
        closes, seals = flags[:, :count].copy()
        return Pieces(slot, start, stop, closes, row, time, closed_by, seals, pane, horizon)

    def rows_to_window(self, slot: int) -> int:
        """The fewest further rows that could close one."""
        rows, origin = self._state["clock"][slot, [_ROWS, _ORIGIN]].tolist()
        return 1 if self.step.timed else _after(rows, origin, self.step.length) - rows

    def reserve(self, slots: int) -> None:
        self._state.reserve(slots)

    def clear(self, slots: int | Ints) -> None:
        self._state.clear(slots)

    def export(self, slots: Ints) -> Arrays:
        return self._state.export(slots)

    def restore(self, slots: Ints, state: Arrays) -> None:
        self._state.restore(slots, state)
        clocks = self._state["clock"][slots]
        if np.any((clocks[:, _STAGE] == _IN_PANE) & (clocks[:, _ROW_EDGE] <= clocks[:, _ROWS])):
            raise ValueError("a stored pane has outlasted its end")


@also_inline
def _after(position: int, phase: int, period: int) -> int:
    """The first of `phase`, give or take whole periods, that lies beyond `position`."""
    return position + period - (position - phase) % period


@kernel
def _open_pane(clock: Ints, window: _Span, step: _Span, time: int) -> None:
    """Work out where the pane that starts with the next row will end, and when the next window is due."""
    (length, timed), (stride, timed_step) = window, step
    rows, origin = clock[_ROWS], clock[_ORIGIN]
    position, phase = (time, 0) if timed_step else (rows, origin)
    step_edge = _after(position, phase, stride)
    if timed == timed_step:
        window_edge = _after(position, phase - length, stride)
    else:
        window_edge = (time if timed else rows) + (length + GRAINS - 1) // GRAINS

    clock[_STAGE] = _IN_PANE
    clock[_PANE] = time if timed else rows
    clock[_DUE] = step_edge
    clock[_ROW_EDGE] = min(_NEVER if timed else window_edge, _NEVER if timed_step else step_edge)
    clock[_TIME_EDGE] = min(window_edge if timed else _NEVER, step_edge if timed_step else _NEVER)


@kernel
def _cut(
    clocks: Ints, window: _Span, step: _Span, slots: Ints, times: Ints, numbers: Ints, flags: Flags
) -> int:
    (length, timed), (_, timed_step) = window, step
    count, start, size, has_times = 0, 0, len(slots), len(times) > 0
    while start < size:
        slot = slots[start]
        clock = clocks[slot]
        time = times[start] if has_times else 0
        # A pane that its row count sealed can leave a window of time due, for the next row to close.
        overdue = timed_step and clock[_STAGE] == _BETWEEN_PANES and time >= clock[_DUE]
        if clock[_STAGE] != _IN_PANE and not overdue:
            _open_pane(clock, window, step, time)

        stop, last = start, start + min(size - start, clock[_ROW_EDGE] - clock[_ROWS])
        while stop < last and slots[stop] == slot and not (has_times and times[stop] >= clock[_TIME_EDGE]):
            stop += 1
        clock[_ROWS] += stop - start
        if has_times and stop > start:
            clock[_TIME] = times[stop - 1]

        next_time = times[stop] if has_times and stop < size and slots[stop] == slot else clock[_TIME]
        seals = clock[_ROWS] == clock[_ROW_EDGE] or next_time >= clock[_TIME_EDGE]
        due = (next_time if timed_step else clock[_ROWS]) >= clock[_DUE]
        if seals:
            clock[_STAGE] = _BETWEEN_STEPS if due else _BETWEEN_PANES
        window_end = clock[_DUE] if timed == timed_step else clock[_TIME] + 1 if timed else clock[_ROWS]

        numbers[_SLOT, count], numbers[_START, count], numbers[_STOP, count] = slot, start, stop
        numbers[_ROW, count], numbers[_LAST_TIME, count] = clock[_ROWS], clock[_TIME]
        numbers[_CLOSED_BY, count] = stop if timed_step else stop - 1
        numbers[_BEGAN, count], numbers[_HORIZON, count] = clock[_PANE], window_end - length
        flags[_CLOSES, count], flags[_SEALS, count] = due and clock[_ROWS] > clock[_ORIGIN], seals
        count += 1
        start = stop
    return count
