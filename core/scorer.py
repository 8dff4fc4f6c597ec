"""Scores any number of streams against one model, a block of rows at a time."""

from dataclasses import fields
from functools import partial

import numpy as np

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.baseline import label
from bsimon.core.drift.alarm import FIRING, LAST_BAD, PATIENCE, PENDING
from bsimon.core.drift.causes import explain
from bsimon.core.drift.watch import Block, Watch
from bsimon.core.model import Model, modes_of
from bsimon.core.panes import Panes
from bsimon.core.pieces import Pieces
from bsimon.core.recent import Recent
from bsimon.core.results import Causes, Scores, Transition
from bsimon.core.rows import Rows
from bsimon.core.slots import SlotArrays, group_by_slot
from bsimon.core.window import Windows

_BLOCK_CELLS = 1 << 18
"""Each stage takes this many readings at a time, which the next then finds in the processor's cache."""
_COLUMNS = [field.name for field in fields(Scores) if field.name != "transitions"]


class Scorer:
    """Each stream has a slot, from `open`. Results never depend on how rows are batched or interleaved."""

    def __init__(self, model: Model, room: int | None = None) -> None:
        """With `room`, in bytes for each stream, it keeps a sample of `recent` rows."""
        self.model = model
        self._panes = Panes(model.window, model.step)
        self._windows = Windows(model.geometry, self._panes)
        self._watch = Watch(model.detector, model.policy)
        self._refill = SlotArrays(until=((), np.int64))
        """The row up to which a window that was started afresh is no evidence."""
        self._stages: dict[str, Panes | Windows | SlotArrays] = {
            "panes": self._panes,
            "windows": self._windows,
            "refill": self._refill,
            "watch": self._watch.state,
        }
        self.recent = (
            None if room is None else Recent(len(model.scaler.centre), model.policy.pace.window, room)
        )
        self._slots = 0
        self._free: list[int] = []

    def __len__(self) -> int:
        return self._slots - len(self._free)

    def open(self) -> int:
        if self._free:
            return self._free.pop()
        self._slots += 1
        for stage in self._stages.values():
            stage.reserve(self._slots)
        if self.recent:
            self.recent.state.reserve(self._slots)
        return self._slots - 1

    def close(self, slot: int) -> None:
        for stage in self._stages.values():
            stage.clear(slot)
        if self.recent:
            self.recent.state["ends"][slot] = 0
        self._free.append(slot)

    def export(self, slots: Ints) -> Arrays:
        return {
            f"{prefix}.{name}": array
            for prefix, stage in self._stages.items()
            for name, array in stage.export(slots).items()
        }

    def restore_windows(self, slots: Ints, state: Arrays) -> bool:
        """Take the windows from what `export` gave. False, and nothing taken, if their layout differs."""
        return self._restore(("panes", "windows", "refill"), slots, state)

    def restore_evidence(self, slots: Ints, state: Arrays) -> bool:
        """The same for the detector's evidence and alert state."""
        return self._restore(("watch",), slots, state)

    def join_late(self, slots: Ints, rows: Ints) -> None:
        """Start empty windows for streams that have had so many `rows`."""
        self._panes.start(slots, rows, 0)
        self._refill["until"][slots] = rows + self.model.policy.pace.window

    def inherit_alerts(self, slots: Ints) -> None:
        """These streams are alerting, but have lost their evidence.

        They get a window's time to show it again. If they do not, the alert resolves as any other does.
        """
        pace, alarm = self.model.policy.pace, self._watch.state["alarm"]
        # The alarm counts rows from when the evidence began.
        alarm[slots[:, None], [FIRING, LAST_BAD, PATIENCE]] = 1, pace.window, pace.patience

    def restart_sustain(self, slots: Ints) -> None:
        """Drift that has yet to fire is timed anew."""
        self._watch.state["alarm"][slots, PENDING] = 0

    def prime(self, slot: int, rows: Rows, total: int) -> None:
        """Fill a new slot's window with `rows`, the last of the `total` in its own baseline."""
        if not self.model.window.timed:
            rows = rows[-self.model.window.length :]
        self._panes.start(slot, total, len(rows))
        self._slide(np.full(len(rows), slot), rows, np.arange(len(rows)))

    def push(self, slots: Ints, rows: Rows) -> Scores:
        """Take in rows, each of the stream in `slots`, (n,)."""
        order = group_by_slot(slots, self._slots)
        size = _BLOCK_CELLS // max(rows.values.shape[1], 16)
        changes: dict[int, Causes] = {}
        blocks, done = [], 0
        for start in range(0, max(len(order), 1), size):
            blocks.append(self._push_block(slots, rows, order[start : start + size], changes, done))
            done += len(blocks[-1][0])

        columns = dict(zip(_COLUMNS, map(np.concatenate, zip(*blocks, strict=True)), strict=True))
        arrival = np.argsort(columns["closed_by"], kind="stable")
        columns = {name: column[arrival] for name, column in columns.items()}
        changed = np.flatnonzero(np.isin(arrival, list(changes))).tolist() if changes else []
        transitions = [Transition(at, bool(columns["alerting"][at]), changes[arrival[at]]) for at in changed]
        return Scores(**columns, transitions=tuple(transitions))

    def due(self, slot: int) -> int:
        """See `Panes.due`."""
        return self._panes.due(slot)

    def shares(self, slots: Ints) -> tuple[Floats, Floats]:
        """See `Windows.shares`."""
        return self._windows.shares(slots)

    def _restore(self, prefixes: tuple[str, ...], slots: Ints, state: Arrays) -> bool:
        try:
            for prefix in prefixes:
                own = {name: array for name, array in state.items() if name.startswith(f"{prefix}.")}
                self._stages[prefix].restore(slots, {name.partition(".")[2]: own[name] for name in own})
        except (ValueError, LookupError):
            for prefix in prefixes:
                self._stages[prefix].clear(slots)
            return False
        return True

    def _slide(self, slots: Ints, rows: Rows, order: Ints) -> tuple[Pieces, Floats, Ints, Floats]:
        """Move the windows over `rows[order]`: their pieces, points and labels, and the indices."""
        regimes = self.model.regimes
        pieces = self._panes.cut(slots[order], None if rows.times is None else rows.times[order])
        points = self.model.scaler.standardise(rows.values, order)
        labels = label(regimes, points, None if rows.states is None else rows.states[order])
        if self.recent:
            self.recent.push(pieces, points, labels)
        return (
            pieces,
            points,
            labels,
            np.array(self._windows.push(pieces, points, regimes.fill(points, labels), labels)),
        )

    def _push_block(
        self, slots: Ints, rows: Rows, order: Ints, changes: dict[int, Causes], done: int
    ) -> tuple[Ints | Floats | Flags, ...]:
        """The columns of `Scores`. Causes go in `changes`, by window; `done` windows came before."""
        model = self.model
        pieces, points, labels, indices = self._slide(slots, rows, order)

        closes = np.flatnonzero(pieces.closes)
        where = order[pieces.closed_by[closes]], pieces.slot[closes], pieces.row[closes], pieces.time[closes]
        trusted = np.where(where[2] < self._refill["until"][where[1]], np.nan, indices)

        breaks = np.zeros(len(order), bool) if rows.breaks is None else rows.breaks[order]
        block = Block(points, modes_of(model.regimes, labels), breaks)
        explainer = partial(explain, model.detector, model.scaler, model.normal)
        drift, alerting, causes = self._watch.push(pieces, block, trusted, explainer)
        changes.update({done + window: found for window, found in causes.items()})
        return *where, *indices, drift, alerting
