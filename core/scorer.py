"""Scores any number of streams against one model, a block of rows at a time."""

from collections.abc import Mapping
from dataclasses import fields
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.baseline import label
from bsimon.core.calibration import Calibration
from bsimon.core.drift.actions import Actions
from bsimon.core.drift.carrying import carry
from bsimon.core.drift.detector import Block
from bsimon.core.drift.stepping import Verdicts
from bsimon.core.drift.upgrade import from_version_2
from bsimon.core.drift.watch import Watch
from bsimon.core.model import Model, modes_of
from bsimon.core.panes import Panes
from bsimon.core.pieces import Pieces
from bsimon.core.recent import Recent
from bsimon.core.results import Scores, Transition
from bsimon.core.rows import Rows
from bsimon.core.sentinels import Sentinels
from bsimon.core.slots import SlotArrays, group_by_slot
from bsimon.core.steps import AcceptedSteps
from bsimon.core.window import Windows

_BLOCK_CELLS = 1 << 20
"""Each stage takes this many readings at a time, which the next then finds in the processor's cache."""
_COLUMNS = [field.name for field in fields(Scores) if field.name not in ("transitions", "row_drift")]
_Stage = Panes | Windows | SlotArrays | Calibration | AcceptedSteps


class Scorer:
    """Each stream has a slot, from `open`. Results never depend on how rows are batched or interleaved."""

    def __init__(self, model: Model, room: int | None = None) -> None:
        """With `room`, in bytes for each stream, it keeps a sample of `recent` rows."""
        self.model = model
        self._panes = Panes(model.window, model.step)
        self._windows = Windows(model.geometry, self._panes)
        self.watch = Watch(model.incidents)
        self.calibration, self._steps = Calibration(model), AcceptedSteps(model)
        self._corrections: dict[str, _Stage] = {"calibration": self.calibration, "steps": self._steps}
        self._sentinels = Sentinels(model)
        self._refill = SlotArrays(until=((), np.int64))
        """The row up to which a window that was started afresh is no evidence."""
        self._stages: dict[str, Panes | Windows | SlotArrays] = {
            "panes": self._panes,
            "windows": self._windows,
            "refill": self._refill,
            "watch": self.watch.state,
            "sentinels": self._sentinels.state,
        }
        self.recent = (
            None if room is None else Recent(len(model.scaler.centre), model.incidents.policy.window, room)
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
        self.calibration.clear(slot)
        self._steps.forget(slot)
        self._free.append(slot)

    def actions(self, slot: int) -> Actions:
        """Use it at once: it is out of date when another slot opens."""
        return Actions(self.model, self.watch, self.calibration, self._steps, slot)

    def export(self, slots: Ints) -> Arrays:
        return self._export(self._stages, slots) | self._export(self._corrections, slots)

    def export_evidence(self, slots: Ints) -> Arrays:
        """The part that `restore_evidence` takes."""
        return self._export({"watch": self.watch.state, **self._corrections}, slots)

    def restore_windows(self, slots: Ints, state: Arrays) -> bool:
        """Take the windows from what `export` gave. False, and nothing taken, if their layout differs."""
        self._restore(("sentinels",), slots, state)  # A state without them finds them again.
        return self._restore(("panes", "windows", "refill"), slots, state)

    def restore_evidence(self, slots: Ints, state: Arrays) -> bool:
        """The same for the detector's evidence and alert state."""
        if not self._restore(("watch",), slots, state):
            return False
        self.calibration.restore(slots, _part("calibration", state))
        self._steps.restore(slots, _part("steps", state))
        return True

    def carry_accepted(
        self, slots: Ints, state: Arrays, former: Model, places: Ints, same_regimes: bool
    ) -> None:
        """Take what people have accepted from what `export` gave under the `former` model. See `carry`."""
        source = Scorer(former)
        own = np.array([source.open() for _ in slots], np.int64)
        if source.restore_evidence(own, state):
            for there, here in zip(own.tolist(), slots.tolist(), strict=True):
                carry(source.actions(there), self.actions(here), places, same_regimes)

    def upgrade_evidence(self, slots: Ints, state: Arrays) -> bool:
        """The same, from what `export` gave under the last model version."""
        own = {name.removeprefix("watch."): array for name, array in state.items()}
        incidents = self.model.incidents
        try:
            self.watch.state.restore(slots, from_version_2(own, incidents.detector, incidents.start))
        except (ValueError, LookupError):
            return False
        return True

    def join_late(self, slots: Ints, rows: Ints) -> None:
        """Start empty windows for streams that have had so many `rows`."""
        self._panes.start(slots, rows, 0)
        self._refill["until"][slots] = rows + self.model.incidents.policy.window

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
        transitions, row_drift = list[Transition](), np.zeros(len(slots))
        blocks: list[tuple[Ints | Floats | Flags, ...]] = []
        while len(order) or not blocks:
            block, order = self.calibration.cut(slots, rows.values, order, size)
            blocks.append(self._push_block(slots, rows, block, transitions, row_drift))
            for slot, sensor, noise in self.calibration.conclude():
                self.actions(slot).take_up_sensor(sensor, noise)
        columns = dict(zip(_COLUMNS, map(np.concatenate, zip(*blocks, strict=True)), strict=True))
        arrival = np.argsort(columns["closed_by"], kind="stable")
        columns = {name: column[arrival] for name, column in columns.items()}
        return Scores(
            **columns, transitions=tuple(sorted(transitions, key=attrgetter("at"))), row_drift=row_drift
        )

    def shares(self, slots: Ints) -> tuple[Floats, Floats]:
        """See `Windows.shares`."""
        return self._windows.shares(slots)

    def rows_to_window(self, slot: int) -> int:
        return self._panes.rows_to_window(slot)

    @staticmethod
    def _export(stages: Mapping[str, _Stage], slots: Ints) -> Arrays:
        return {
            f"{prefix}.{name}": array
            for prefix, stage in stages.items()
            for name, array in stage.export(slots).items()
        }

    def _restore(self, prefixes: tuple[str, ...], slots: Ints, state: Arrays) -> bool:
        try:
            for prefix in prefixes:
                self._stages[prefix].restore(slots, _part(prefix, state))
        except (ValueError, LookupError):
            for prefix in prefixes:
                self._stages[prefix].clear(slots)
            return False
        return True

    def _slide(self, slots: Ints, rows: Rows, order: Ints) -> tuple[Pieces, Block, Floats]:
        """Move the windows over `rows[order]`: their pieces, those rows for the detector, and the indices."""
        regimes = self.model.regimes
        # The rows of a lone stream are in order already, and need no copy.
        is_run = self._slots == 1 and len(order) and order[-1] - order[0] == len(order) - 1
        at = slice(order[0], order[-1] + 1) if is_run else order
        times = np.zeros(len(order), np.int64) if rows.times is None else _dense(rows.times[at])
        pieces = self._panes.cut(_dense(slots[at]), None if rows.times is None else times)
        points = self.model.scaler.standardise(rows.values, order)
        may_lack = self._sentinels.blank(pieces, rows.values, order, points) or self.calibration.is_at_work
        states = None if rows.states is None else _dense(rows.states[at])
        hidden = self.calibration.correct(slots, order, points)
        self._steps.take_out(slots, order, points, states)
        labels = label(regimes, points, states)
        if self.recent:
            self.recent.push(pieces, points, labels)
        filled = regimes.fill(points, labels) if may_lack else points
        self.calibration.collect(hidden, filled)
        breaks = np.zeros(len(order), bool) if rows.breaks is None else _dense(rows.breaks[at])
        estimates = points[:0] if filled is points else filled
        block = Block(points, estimates, modes_of(regimes, labels), breaks, times, times[:0])
        return pieces, block, np.array(self._windows.push(pieces, points, filled, labels))

    def _push_block(
        self, slots: Ints, rows: Rows, order: Ints, transitions: list[Transition], row_drift: Floats
    ) -> tuple[Ints | Floats | Flags, ...]:
        """The columns of `Scores`. It adds to `transitions`, and fills in `row_drift`."""
        pieces, block, indices = self._slide(slots, rows, order)
        closes = np.flatnonzero(pieces.closes)
        where = order[pieces.closed_by[closes]], pieces.slot[closes], pieces.row[closes], pieces.time[closes]
        verdicts = Verdicts.of(
            len(order), np.where(where[2] < self._refill["until"][where[1]], np.nan, indices)
        )
        for piece, row, news in self.watch.push(pieces, block, verdicts):
            number = pieces.row[piece] - (pieces.stop[piece] - 1 - row)
            slot = int(pieces.slot[piece])
            causes = self.calibration.in_own_unit(slot, self._steps.put_back(slot, news.causes))
            told = news._replace(causes=causes)
            transitions.append(Transition(int(order[row]), slot, int(number), *told))
        if verdicts.row_drift.max(initial=0.0):
            row_drift[order] = verdicts.row_drift
        return *where, *indices, *verdicts[2:]


def _dense(array: NDArray[Any]) -> NDArray[Any]:
    """Kernels would be compiled anew for an array with gaps, or one that is read-only."""
    return array if array.flags.carray else array.copy()


def _part(prefix: str, state: Arrays) -> Arrays:
    return {name.partition(".")[2]: array for name, array in state.items() if name.startswith(f"{prefix}.")}
