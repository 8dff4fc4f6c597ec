"""Scores any number of streams against one model, a block of rows at a time."""

from dataclasses import dataclass, fields

import numpy as np

from core.arrays import Arrays, Flags, Floats, Ints
from core.baseline import label
from core.drift.causes import explain
from core.drift.watch import Block, Watch
from core.model import Model, modes_of
from core.panes import Panes
from core.pieces import Pieces
from core.results import Cause, Scores, Transition
from core.rows import Rows
from core.slots import SlotArrays, group_by_slot
from core.window import Windows

_BLOCK_CELLS = 1 << 18
"""Each stage takes this many readings at a time, which the next then finds in the processor's cache."""
_COLUMNS = [field.name for field in fields(Scores) if field.name != "transitions"]


@dataclass(frozen=True)
class Latest:
    """The last window of each of s streams. Arrays are (s,), and mean nothing where not `scored`."""

    scored: Flags
    row: Ints
    time: Ints
    bsi: Floats
    bsi_radius: Floats
    dbi: Floats
    drift: Floats
    alerting: Flags
    p: Floats
    """(s, K)."""
    q: Floats


class Scorer:
    """Each stream has a slot, from `open`. Results never depend on how rows are batched or interleaved."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._panes = Panes(model.window, model.step)
        self._windows = Windows(model.geometry, self._panes)
        self._watch = Watch(model.detector, model.policy)
        self._latest = SlotArrays(counts=((3,), np.int64), scores=((4,), np.float64))
        self._stages: dict[str, Panes | Windows | SlotArrays] = {
            "panes": self._panes,
            "windows": self._windows,
            "watch": self._watch.state,
            "latest": self._latest,
        }
        self._slots = 0
        self._free: list[int] = []

    def open(self) -> int:
        if self._free:
            return self._free.pop()
        self._slots += 1
        for stage in self._stages.values():
            stage.reserve(self._slots)
        return self._slots - 1

    def close(self, slot: int) -> None:
        for stage in self._stages.values():
            stage.clear(slot)
        self._free.append(slot)

    def export(self, slot: int) -> Arrays:
        return {
            f"{prefix}.{name}": array
            for prefix, stage in self._stages.items()
            for name, array in stage.export(slot).items()
        }

    def restore(self, slot: int, state: Arrays) -> None:
        for prefix, stage in self._stages.items():
            own = {name: array for name, array in state.items() if name.startswith(f"{prefix}.")}
            stage.restore(slot, {name.partition(".")[2]: array for name, array in own.items()})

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
        changes: dict[int, tuple[Cause, ...]] = {}
        blocks, done = [], 0
        for start in range(0, max(len(order), 1), size):
            blocks.append(self._push_block(slots, rows, order[start : start + size], changes, done))
            done += len(blocks[-1][0])

        columns = dict(zip(_COLUMNS, map(np.concatenate, zip(*blocks, strict=True)), strict=True))
        self._remember(columns)
        arrival = np.argsort(columns["closed_by"], kind="stable")
        columns = {name: column[arrival] for name, column in columns.items()}
        changed = np.flatnonzero(np.isin(arrival, list(changes))).tolist() if changes else []
        transitions = [Transition(at, bool(columns["alerting"][at]), changes[arrival[at]]) for at in changed]
        return Scores(**columns, transitions=tuple(transitions))

    def latest(self, slots: Ints) -> Latest:
        row, time, alerting = self._latest["counts"][slots].T
        bsi, bsi_radius, dbi, drift = self._latest["scores"][slots].T
        return Latest(
            row > 0, row, time, bsi, bsi_radius, dbi, drift, alerting > 0, *self._windows.shares(slots)
        )

    def _slide(self, slots: Ints, rows: Rows, order: Ints) -> tuple[Pieces, Floats, Ints, Floats]:
        """Move the windows over `rows[order]`: their pieces, points and labels, and the indices."""
        regimes = self.model.regimes
        pieces = self._panes.cut(slots[order], None if rows.times is None else rows.times[order])
        points = self.model.scaler.standardise(rows.values, order)
        labels = label(regimes, points, None if rows.states is None else rows.states[order])
        return (
            pieces,
            points,
            labels,
            np.array(self._windows.push(pieces, points, regimes.fill(points, labels), labels)),
        )

    def _push_block(
        self, slots: Ints, rows: Rows, order: Ints, changes: dict[int, tuple[Cause, ...]], done: int
    ) -> tuple[Ints | Floats | Flags, ...]:
        """The columns of `Scores`. Causes go in `changes`, by window; `done` windows came before."""
        model = self.model
        pieces, points, labels, indices = self._slide(slots, rows, order)

        def on_change(slot: int, window: int, firing: bool) -> None:
            scene = self._watch.scene(slot, indices[:, window])
            changes[done + window] = (
                explain(model.detector, model.scaler, model.normal, scene) if firing else ()
            )

        breaks = np.zeros(len(order), bool) if rows.breaks is None else rows.breaks[order]
        block = Block(points, modes_of(model.regimes, labels), breaks)
        drift, alerting = self._watch.push(pieces, block, indices, on_change)
        closes = np.flatnonzero(pieces.closes)
        where = order[pieces.closed_by[closes]], pieces.slot[closes], pieces.row[closes], pieces.time[closes]
        return *where, *indices, drift, alerting

    def _remember(self, columns: Arrays) -> None:
        slots = columns["slot"]
        last = np.flatnonzero(slots != np.append(slots[1:], -1))
        for name, kept in (
            ("counts", ("row", "time", "alerting")),
            ("scores", ("bsi", "bsi_radius", "dbi", "drift")),
        ):
            self._latest[name][slots[last]] = np.array([columns[column][last] for column in kept]).T
