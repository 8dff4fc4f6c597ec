"""When a baseline of automatic size grows.

Its first rows cannot have seen a night, a weekend or a slow process. So a young stream goes on collecting
rows. Whenever it has alerted and then come back by itself, it learns its baseline again from them all.
A fault that stands is never learned, since nothing is while an alert stands.
"""

import numpy as np

from bsimon.core.arrays import Arrays, Flags, Ints
from bsimon.core.baseline import Baseline
from bsimon.core.drift.policy import YOUNG_DAYS
from bsimon.core.slots import SlotArrays
from bsimon.core.timeline import HOUR
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.engine.timescales import slowest_timescales

WEEK = 7 * 24 * HOUR
YOUNG_TIME = YOUNG_DAYS * 24 * HOUR
YOUNG_ROWS = 100_000
"""For state labels; or so many of their slowest timescales, if that is more."""
YOUNG_TIMESCALES = 200
BRIEF = HOUR
"""A shorter incident is no shift or weekend, and its rows are not learned from."""
_BRIEF_INCIDENTS = 16
_LEAD = 32
"""Rows by which a fault may come before its incident."""
_FEWEST_ROWS_BETWEEN_LOOKS = 64
_UNENDED = 2**62


class Youth:
    """A stream is looked at after fixed numbers of rows, so that batches make no difference."""

    def __init__(self) -> None:
        whole = ((), np.int64)
        self._state = SlotArrays(
            look=whole, rows=whole, time=whole, due=((2,), np.bool_), brief=((_BRIEF_INCIDENTS, 2), np.int64)
        )
        """`look` is 0 for a stream that is not young. It is young up to so many `rows`, or so much `time`."""

    def reserve(self, slots: int) -> None:
        self._state.reserve(slots)

    def clear(self, streams: Ints) -> None:
        self._state.clear(streams[self.growing(streams)])

    def export(self, streams: Ints) -> Arrays:
        return self._state.export(streams) if self.growing(streams).any() else {}

    def restore(self, streams: Ints, state: Arrays) -> None:
        if state:
            self._state.restore(streams, state)

    def growing(self, streams: Ints) -> Flags:
        return np.asarray(self._state["look"][streams] > 0)

    def next_look(self, stream: int) -> int:
        """In rows since the baseline began."""
        return int(self._state["look"][stream])

    def begin(self, stream: int, baseline: Baseline, lag: int, seen: int, elapsed: int) -> bool:
        """The stream has learned a baseline from so many rows, over so much time. Says whether it is
        young."""
        state, has_labels = self._state, baseline.rows.states is not None
        slowest = slowest_timescales(baseline, lag).max(initial=0)
        state["rows"][stream] = has_labels * min(
            max(YOUNG_ROWS, YOUNG_TIMESCALES * slowest), 100 * YOUNG_ROWS
        )
        if not state["look"][stream]:
            state["time"][stream] = YOUNG_TIME * (0 < elapsed < WEEK)
        state["due"][stream] = False
        return self.goes_on(stream, seen, elapsed)

    def goes_on(self, stream: int, seen: int, elapsed: int) -> bool:
        """Whether the stream is still young. If so, this sets its next look."""
        state = self._state
        state["look"][stream] = seen + max(seen // 32, _FEWEST_ROWS_BETWEEN_LOOKS)
        return bool(seen < state["rows"][stream] or elapsed < state["time"][stream])

    def note(self, stream: int, alert: Alert) -> None:
        """Take in a young stream's alert. One that resolves tells its onset by itself."""
        state = self._state
        if alert.firing and alert.kind == "drift":
            return
        if (unended := state["brief"][stream, :, 1] == _UNENDED).any():
            if alert.reason == "recovered":
                state["brief"][stream, unended, 1] = alert.row
            return
        lasted = (alert.time or 0) - (alert.began or 0)
        if (
            (alert.kind, alert.reason) == ("drift", "recovered")
            and lasted < BRIEF
            and not state["rows"][stream]
        ):
            self.leave_out(stream, alert.began_row or 0, alert.row)
        else:
            state["due"][stream, int(alert.kind == "drift")] = True

    def leave_out(self, stream: int, onset: int, end: int | None) -> None:
        """The rows of an incident are not to be learned from. Without an `end`, that is its recovery."""
        if self.next_look(stream):
            brief = self._state["brief"][stream]
            brief[:] = [*brief[1:], (onset - _LEAD, _UNENDED if end is None else end)]
            brief[:, 1] = np.minimum(brief[:, 1], _UNENDED if end is None else end)

    def is_due(self, stream: int) -> bool:
        return bool(self._state["due"][stream].any())

    def has_drifted(self, stream: int) -> bool:
        """Then a creep does not hold it back, which within a first day may be no more than the daily
        cycle."""
        return bool(self._state["due"][stream, 1])

    def unhealthy(self, stream: int) -> Ints:
        """(m, 2): the first and last row, from 0, of the latest incidents that are left out."""
        brief = self._state["brief"][stream]
        return np.asarray(brief[brief[:, 1] > 0])
