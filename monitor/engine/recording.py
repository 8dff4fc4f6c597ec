"""The rows and windows around an incident, while they are being gathered.

What a recording holds follows from its stream's rows alone, however they were batched: as it grows it keeps
every second row, then every fourth, and each such choice is part of the one before.
"""

from dataclasses import dataclass, replace

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.rows import NO_STATE
from bsimon.core.trail import Tape
from bsimon.monitor.engine.history import COLUMNS, DRIFT, ROW
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.state.packer import is_laid_out

_FEWEST_ROWS, _MOST_ROWS = 48, 384
"""Of those up to the first alert, and as many again of those after it. A third as many windows are kept."""
_SHORTEST_LEAD = 150
_SHORTEST_TAIL = 64
_ROW_BYTES = 52
"""Besides its readings, and with its share of the windows."""


@dataclass(frozen=True)
class IncidentRecording:
    STORED_AS = "Recording"

    features: tuple[str, ...]
    tape: Tape
    """Its states are the monitor's numbers for them."""
    windows: Floats
    """As `tabulate` gives them."""
    routes: Ints
    """(m, 3): a given state, the one in the next row, and how often. Between the onset and the end."""
    room: int
    """In rows, on either side of the first alert."""
    calm_from: int
    """Rows from here to the onset are taken to be healthy."""
    last_row: int
    last_state: int
    last_window: int
    """The last that it has been given, whether or not it has kept them."""

    @staticmethod
    def begin(
        incident: Incident, features: tuple[str, ...], past: Tape, windows: Floats, room: int, calm_from: int
    ) -> "IncidentRecording":
        """`past` ends with the row that raised it. `room` is in bytes."""
        rows = int(np.clip(room // (2 * (8 * len(features) + _ROW_BYTES)), _FEWEST_ROWS, _MOST_ROWS))
        start = lead_start(incident)
        return IncidentRecording(
            features,
            past.take(_near_and_far(past.row, start, rows)),
            windows[_near_and_far(windows[:, ROW], start, rows // 3)],
            _with_routes(np.zeros((0, 3), np.int64), past.after(onset(incident) - 1)),
            rows,
            max(calm_from, start),
            int(past.row[-1]) if len(past.row) else incident.fired.row,
            int(past.state[-1]) if len(past.row) else NO_STATE,
            int(windows[-1, ROW]) if len(windows) else 0,
        )

    def is_sound(self) -> bool:
        rows, (row, time, values, state, breaks) = len(self.tape.row), self.tape
        return (
            all(is_laid_out(column, (rows,), np.int64) for column in (row, time, state))
            and is_laid_out(values, (rows, len(self.features)), np.float64)
            and is_laid_out(breaks, (rows,), np.bool_)
            and is_laid_out(self.windows, (len(self.windows), len(COLUMNS)), np.float64)
            and is_laid_out(self.routes, (len(self.routes), 3), np.int64)
            and _FEWEST_ROWS <= self.room <= _MOST_ROWS
            and all(0 <= each < 2**62 for each in (self.last_row, self.last_window))
        )

    def renumbered(self, states: Ints) -> "IncidentRecording":
        """`states` gives the new number for each old one, and last that for none."""
        routes = np.column_stack([states[self.routes[:, :2]], self.routes[:, 2]])
        tape, last = self.tape._replace(state=states[self.tape.state]), int(states[self.last_state])
        return replace(self, tape=tape, routes=routes[routes.min(axis=1) >= 0], last_state=last)

    def next_row(self, incident: Incident) -> int:
        """While the incident stands, it keeps no row before this."""
        shift = _shift(incident.fired.row, self.last_row, self.room)
        return ((self.last_row >> shift) + 1) << shift

    def is_complete(self, incident: Incident) -> bool:
        end = incident.resolved
        return bool(end and self.last_row >= tail_end(incident) and self.last_window >= end.row)

    def with_rows(self, incident: Incident, rows: Tape) -> "IncidentRecording":
        """The stream's next rows. It may have been spared some that came before `next_row`."""
        rows = rows.after(self.last_row)
        if not len(rows.row):
            return self
        first, last, routes = incident.fired.row, int(rows.row[-1]), self.routes
        until = min(last, tail_end(incident))
        if rows.state.max() != NO_STATE:
            counted = rows.until(incident.resolved.row if incident.resolved else last)
            routes = _with_routes(
                routes, counted, self.last_state if rows.row[0] == self.last_row + 1 else -1
            )

        stride = 1 << _shift(first, until, self.room)

        def thinned(tape: Tape) -> Tape:
            tape = tape.until(until)
            kept = (tape.row <= first) | (tape.row & (stride - 1) == 0)
            for line in incident.lines[1:]:
                kept |= tape.row == line.row
            return tape.take(np.flatnonzero(kept))

        tape = thinned(self.tape).then(thinned(rows)) if stride > 1 or until < last else self.tape.then(rows)
        return replace(self, tape=tape, routes=routes, last_row=last, last_state=int(rows.state[-1]))

    def with_windows(self, incident: Incident, windows: Floats) -> "IncidentRecording":
        """The stream's next windows."""
        first, windows = incident.fired.row, windows[windows[:, ROW] > self.last_window]
        if end := incident.resolved:
            # Its last rows are in the first window that closes after them.
            before = np.append(self.last_window, windows[:, ROW])[:-1]
            windows = windows[(before < end.row) | (windows[:, ROW] < tail_end(incident))]
        if not len(windows):
            return self
        last, table = int(windows[-1, ROW]), np.concatenate([self.windows, windows])
        at = table[:, ROW].astype(np.int64)
        stretches = np.where(at < first, at - first, at >> _shift(first, last, self.room // 3))
        if (stretches[1:] == stretches[:-1]).any():
            order = np.lexsort((-table[:, DRIFT], stretches))
            table = table[order[np.unique(stretches[order], return_index=True)[1]]]
        return replace(self, windows=table, last_window=last)


def onset(incident: Incident) -> int:
    return incident.fired.began_row or incident.fired.row


def lead_start(incident: Incident) -> int:
    """The first row of what leads up to it. The longer it took to see, the less certain is its onset."""
    return onset(incident) - max(2 * (incident.fired.row - onset(incident)), _SHORTEST_LEAD)


def tail_end(incident: Incident) -> int:
    """The last row to show."""
    end = incident.resolved
    return end.row + max((end.row - onset(incident)) // 4, _SHORTEST_TAIL) if end else 2**62


def _evenly(count: int, most: int) -> Ints:
    """At most so many places among `count`, the last included."""
    return np.linspace(count - 1, 0, min(count, most)).round().astype(np.int64)[::-1]


def _near_and_far(rows: Ints | Floats, start: int, most: int) -> Ints:
    """Most places go to the rows from `start`. The earlier ones are for an incident that turns out long."""
    far = int(np.searchsorted(rows, start))
    return np.concatenate([_evenly(far, most // 3), far + _evenly(len(rows) - far, most - most // 3)])


def _shift(first: int, last: int, most: int) -> int:
    """The least n for which the rows from `first` to `last` span at most so many stretches of 2**n."""
    shift = 0
    while (last >> shift) - (first >> shift) >= most:
        shift += 1
    return shift


def _with_routes(routes: Ints, rows: Tape, before: int = NO_STATE) -> Ints:
    """`before` is the state of the row just before these, if that is known."""
    sources, targets = np.append(before, rows.state)[:-1], rows.state
    follows = np.diff(rows.row, prepend=rows.row[:1] - 1) == 1
    is_step = follows & ~rows.breaks & (sources >= 0) & (targets >= 0)
    steps = np.column_stack([sources, targets, np.ones_like(targets)])[is_step]
    every = np.concatenate([routes, steps])
    _, first, kinds = np.unique(every[:, 0] << 32 | every[:, 1], return_index=True, return_inverse=True)
    return np.column_stack([every[first, :2], np.bincount(kinds, every[:, 2]).astype(np.int64)])
