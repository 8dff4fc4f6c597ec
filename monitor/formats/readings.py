"""A table's columns as readings, times, keys and states."""

import re
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.monitor.batch import Batch, Labels
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.breaks import find_breaks
from bsimon.monitor.formats.cells import to_keys, to_numbers, to_states
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.roles import Roles, assign_roles, first_cells
from bsimon.monitor.formats.stamps import NO_TIME, StampReader, Stamps
from bsimon.monitor.formats.table import Table


@dataclass(frozen=True)
class Envelope:
    """What a source knows of each row besides its content."""

    keys: Labels | None = None
    tags: Labels | None = None
    times: Ints | None = None


@dataclass(frozen=True)
class Readings:
    """Good records. Their times may still be a wall clock's, and each may be a single reading."""

    batch: Batch
    numbers: Ints
    rows: Ints
    """Where they were in their table."""
    zoneless: Flags
    dateless: bool = False
    tags: Labels | None = None

    def __getitem__(self, rows: Ints | Flags) -> "Readings":
        tags = self.tags and self.tags[rows]
        return Readings(
            self.batch[rows], self.numbers[rows], self.rows[rows], self.zoneless[rows], self.dateless, tags
        )

    @staticmethod
    def join(parts: "list[Readings]") -> "Readings":
        tags = [part.tags for part in parts if part.tags]
        return Readings(
            Batch.join([part.batch for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.zoneless for part in parts]),
            any(part.dateless for part in parts),
            Labels.join(tags) if tags else None,
        )


class Interpreter:
    """Settles the roles of the columns on the first table that yields a row, and keeps to them."""

    def __init__(self, fields: FieldsConfig, report: Report) -> None:
        self._fields, self._report = fields, report
        self.stamps = StampReader(fields.date_order, report)
        self.roles: Roles | None = None
        self.settled = False
        self.seen: dict[str, bool] = {}
        """Every column so far, and whether it may be a feature."""
        self.tags: set[str] = set()
        """The sensors of a long table so far."""
        self.open_keys: frozenset[str] = frozenset()
        """The streams whose last record had neither reading nor state."""
        self._columns: tuple[str, ...] | None = None
        self._features: tuple[str, ...] = ()

    def read(self, table: Table, envelope: Envelope | None = None) -> Readings:
        envelope = envelope or Envelope()
        if self.roles is None or not self.settled:
            self.roles = assign_roles(table, self._fields, self._report, tagged=envelope.tags is not None)
            self._columns, self.seen = None, {}
        roles = self.roles
        if self._columns != (columns := tuple(table.columns)):
            self._features, self._columns = self._select(table, roles), columns

        values = self._values(table)
        stamps = self._times(table, roles, envelope)
        keys = to_keys(self._column(table, roles.key)) if roles.key else envelope.keys
        tags = to_keys(self._column(table, roles.tag)) if roles.tag else envelope.tags
        states = to_states(self._column(table, roles.state)) if roles.state else None
        readings = Readings(
            Batch(self._features, values, stamps.times if stamps else None, keys, states),
            table.numbers,
            np.arange(len(table)),
            stamps.zoneless if stamps else np.zeros(len(table), np.bool_),
            stamps is not None and stamps.dateless,
            tags,
        )
        if tags and len(self.tags) < limits.COLUMNS:
            self.tags.update(tags.names)
        good, empty = self._sift(table, roles, readings)
        if states and not tags and (self.open_keys or empty.any()):
            breaks, self.open_keys = find_breaks(empty, good | empty, keys, self.open_keys)
            readings = replace(readings, batch=replace(readings.batch, breaks=breaks))
        if not self.settled and good.any():
            self.settled = True
            self._announce(table, roles, readings)
        return readings if good.all() else readings[good]

    def _select(self, table: Table, roles: Roles) -> tuple[str, ...]:
        fields = self._fields
        ignored, unknown = names.find_all(fields.ignore, table.columns, table.complete)
        new = [name for name in table.columns if name not in self.seen]
        self.seen |= dict.fromkeys(new, False)
        if roles.value:
            return (roles.value,)
        if table.complete:
            for name in unknown:
                self._report.note(f"{setting('fields.ignore')}: {names.no_such_column(name, table.columns)}")
        if fields.features is not None:
            wanted, unknown = names.find_all(fields.features, table.columns, table.complete)
            if unknown and table.complete:
                raise UserError(
                    f"{setting('fields.features')}: {names.no_such_column(unknown[0], table.columns)}"
                )
            return tuple(name for name in wanted if name not in ignored)
        taken = {names.fold(name) for name in roles.taken} | {names.fold(table.key or "")}
        for name in new:
            # A field whose name is that of an ignored object belongs to it.
            within = any(names.fold(name).startswith(names.fold(given) + ".") for given in fields.ignore)
            if (
                names.fold(name) in taken
                or name in ignored
                or name in table.labels
                or (within and not table.complete)
            ):
                continue
            self.seen[name] = not _numbers_rows(table, name)
            if not self.seen[name]:
                self._report.note(f"Left out {quote(name)}: a row number or an id.")
        return tuple(name for name in table.columns if self.seen[name])

    def _column(self, table: Table, name: str) -> pl.Series:
        return table.text(names.find(name, table.columns))

    def _values(self, table: Table) -> Floats:
        values = np.empty((len(self._features), len(table)))
        for own, name in zip(values, self._features, strict=True):
            own[:], strange = to_numbers(
                table.columns[name] if name in table.columns else table.text(name), table.decimal
            )
            if strange is not None and not np.isnan(own).all():
                self._report.note(
                    f"Text such as {quote(strange)} in {quote(name)} counts as a missing reading.",
                    f"text {name}",
                )
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
        return values.T

    def _times(self, table: Table, roles: Roles, envelope: Envelope) -> Stamps | None:
        if roles.time:
            column = table.columns.get(roles.time[0]) if len(roles.time) == 1 else None
            stamps = self._stamp_text(table, roles) if column is None else column
            read = self.stamps.read(stamps, ",".join(roles.time), roles.time_unit)
            if envelope.tags and envelope.times is not None:  # A bare number has no stamp of its own.
                return replace(read, times=np.where(stamps.is_null().to_numpy(), envelope.times, read.times))
            return read
        if table.elapsed is not None and self._fields.time is None:
            start = self.stamps.read(pl.Series([table.start or "0"]), "the head", None)
            first = 0 if start.times[0] == NO_TIME else start.times[0]
            return Stamps(first + table.elapsed, np.repeat(start.zoneless, len(table)))
        if envelope.times is not None and self._fields.time is None:
            return Stamps(envelope.times, np.zeros(len(table), np.bool_))
        return None

    def _stamp_text(self, table: Table, roles: Roles) -> pl.Series:
        parts = [self._column(table, name) for name in roles.time]
        return parts[0] if len(parts) == 1 else parts[0].str.strip_chars() + " " + parts[1].str.strip_chars()

    def _sift(self, table: Table, roles: Roles, readings: Readings) -> tuple[Flags, Flags]:
        """The good records, and those whose only fault is to be empty. The bad are reported."""
        batch, report = readings.batch, self._report
        missing = np.isnan(batch.values).all(axis=1)
        # A row of labels alone is whole, and a long table says when a sensor is unavailable.
        empty = missing if batch.states is None else missing & (batch.states.codes < 0) & bool(batch.features)
        if readings.tags is not None:
            empty = readings.tags.codes < 0
        untimed = batch.times == NO_TIME if batch.times is not None else np.zeros(len(table), np.bool_)
        unkeyed = batch.keys.codes < 0 if batch.keys else np.zeros(len(table), np.bool_)
        bad: Flags = empty | untimed | unkeyed
        empty = bad & ~untimed & ~unkeyed
        if bad.any():
            report.reject_all("time", untimed, table.numbers, lambda row: self._time_fault(table, roles, row))
            report.reject_all(
                "key", unkeyed & ~untimed, table.numbers, lambda _: self._lack(table, "key", roles.key)
            )
            report.reject_all("empty", empty, table.numbers, lambda _: self._reading_fault(table))
        return ~bad, empty

    def _time_fault(self, table: Table, roles: Roles, row: int) -> str:
        cell = self._stamp_text(table, roles)[row] if roles.time else None
        if not cell:
            return self._lack(table, "time", roles.time[0] if roles.time else None)
        advice = "" if self.settled else f"; {setting('fields.time')} names the column, or none"
        return f"{quote(cell)} in column {quote(','.join(roles.time))} is not a time{advice}"

    def _reading_fault(self, table: Table) -> str:
        if self._fields.features and not self._features:
            return self._lack(table, "features", self._fields.features[0])
        return "the record has no reading"

    def _lack(self, table: Table, role: str, name: str | None) -> str:
        if name and names.find(name, table.columns) is None:
            return f"{setting('fields.' + role)}: {names.no_such_column(name, table.columns)}"
        return f"the record has no {role}" + (f" in {quote(name)}" if name else "")

    def _announce(self, table: Table, roles: Roles, readings: Readings) -> None:
        if roles.time and self._fields.time is None:
            self._report.note(f"Time is taken from {' and '.join(map(quote, roles.time))}.")
        elif table.elapsed is not None and readings.batch.times is not None:
            self._report.note("Time is counted from the sampling interval above the header.")
        if roles.state and names.find(roles.state, table.columns) is None:
            self._report.note(f"So far {self._lack(table, 'state', roles.state)}")

    def state(self) -> dict[str, Any]:
        return {
            "roles": msgspec.to_builtins(self.roles) if self.settled else None,
            "seen": list(self.seen.items()),
            "date_order": self.stamps.order,
            "open_keys": sorted(self.open_keys),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.roles = msgspec.convert(state["roles"], Roles | None)
        self.settled, self.seen, self._columns = self.roles is not None, dict(state["seen"]), None
        self.stamps.order = state["date_order"]
        self.open_keys = frozenset(state["open_keys"])


def _numbers_rows(table: Table, name: str) -> bool:
    """Whether both the name and the first value are those of a row number or an id."""
    if not names.names_counter(name) or (name.startswith("unnamed_") and name != "unnamed_1"):
        return False
    cells = first_cells(table, name)
    return bool(cells) and all(re.fullmatch(r"[0-9]+(\.0)?", cell) for cell in cells)
