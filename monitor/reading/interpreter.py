"""Tables to good records, each by the schema of its stream. The bad ones are reported."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_TIME, Labels
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig
from bsimon.monitor.formats import names
from bsimon.monitor.formats.breaks import find_breaks
from bsimon.monitor.formats.cells import to_keys
from bsimon.monitor.formats.readings import RawReadings, decode, faults, labels_of, stamp_column
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.stamps import Stamps
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.columns import given_columns
from bsimon.monitor.inference.dates import Dates
from bsimon.monitor.inference.schemas import Schemas
from bsimon.monitor.inference.spellings import YEARLESS


@dataclass(frozen=True)
class FoundKey:
    """A key that the user did not give. A record without it is no bad one."""

    columns: tuple[str, ...] = ()
    within: str | None = None
    """The one stream of the source that it splits, if the source has keys."""
    nameless: str | None = None
    """The value that had long been the only one, and whose stream goes on without a name."""


@dataclass
class Interpreter:
    fields: FieldsConfig
    report: Report
    key: FoundKey = field(default_factory=FoundKey)
    open_keys: frozenset[str] = frozenset()
    """The streams whose last record had neither reading nor state."""
    doubt: str | None = None
    """Why rows were skipped, if it was for dates that might be in either order."""
    schema: Schema | None = None
    """That of the most rows in the last table that had any."""

    def __post_init__(self) -> None:
        self.schemas, self.dates = Schemas(self.fields, self.report), Dates(self.report)

    def trial(self) -> "Interpreter":
        """One that reads as this does, leaves no trace, and is never in doubt of a date."""
        trial = Interpreter(self.fields, Report(), self.key)
        trial.dates.common = self.dates.common or "dmy"
        return trial

    def key_columns(self, table: Table) -> tuple[str, ...]:
        return names.expanded(given_columns(table, "key", self.fields.key) or self.key.columns, table.columns)

    def read(self, table: Table, one_writer: bool, values: bool = True) -> list[RawReadings]:
        """One for each schema, but one for all single readings. Without `values`, only times and labels."""
        columns = self.key_columns(table)
        keys = self.keys(table)
        streams = keys or Labels(np.zeros(len(table), np.int64), ("",))
        parts, most = [], 0
        for schema, rows in self.schemas.assign(table, columns, _voters(table, streams)):
            own = (
                (table, keys, streams) if rows is None else (table[rows], keys and keys[rows], streams[rows])
            )
            part = self._read(
                schema if values else replace(schema, features=(), compared=None, quality=()),
                *own,
                one_writer,
                values,
            )
            if len(part):
                self.schemas.confirm(schema, own[0])
                parts.append(part if rows is None else replace(part, rows=rows[part.rows]))
            if len(part) > most:
                self.schema, most = schema, len(part)
        if len(long := [part for part in parts if part.tags]) > 1:
            joined = RawReadings.join(long)
            return [*(part for part in parts if not part.tags), joined[np.argsort(joined.rows)]]
        return parts

    def keys(self, table: Table) -> Labels | None:
        if self.fields.key:
            return None if self.fields.key == NO_COLUMN else labels_of(table, self.key_columns(table), ",")
        parts = [to_keys(table.source["key"])] if "key" in table.source else []
        if self.key.columns:
            own = labels_of(table, self.key_columns(table), ",")
            codes = np.where(np.array([*own.names, None])[own.codes] == self.key.nameless, -1, own.codes)
            if parts:
                codes[table.source["key"].ne_missing(self.key.within).to_numpy()] = -1
            parts.append(Labels(codes, own.names)[:])
        keys = Labels.paired(parts, ",") if parts else None
        if keys is None or (keys.codes >= 0).all():
            return keys
        # A message without a key belongs to the stream without a name.
        return Labels(np.where(keys.codes < 0, len(keys.names), keys.codes), (*keys.names, ""))[:]

    def _read(
        self,
        schema: Schema,
        table: Table,
        keys: Labels | None,
        streams: Labels,
        one_writer: bool,
        values: bool,
    ) -> RawReadings:
        stamps, doubtful = self._stamps(table, schema, streams, one_writer)
        readings = decode(table, schema, keys, stamps, self.report)
        untimed, unkeyed, empty = faults(readings)
        if not values:
            empty = readings.tags.codes < 0 if readings.tags else empty & False
        bad = untimed | unkeyed | empty
        if readings.batch.states and not readings.tags and (self.open_keys or empty.any()):
            breaks, self.open_keys = find_breaks(empty, ~bad | empty, keys, self.open_keys)
            readings = replace(readings, batch=replace(readings.batch, breaks=breaks))
        if not bad.any():
            return readings
        if len(doubtful):
            cell = quote(str(stamp_column(table, schema)[int(doubtful[0])]))
            rival, orders = ("year", "dmy or ymd") if schema.is_doubtful else ("month", "dmy or mdy")
            self.doubt = (
                f"dates in column {quote(schema.time[0])}, such as {cell}, may have the day or the "
                f"{rival} first; say which with {setting('fields.date_order', orders)}"
            )
            self.report.reject("time", int(table.numbers[doubtful[0]]), self.doubt, len(doubtful))
            untimed[doubtful] = False
        self.report.reject_all("time", untimed, table.numbers, lambda row: _time_fault(table, schema, row))
        self.report.reject_all(
            "key", unkeyed, table.numbers, lambda _: _lack(table, "key", self.key_columns(table)[0])
        )
        self.report.reject_all("empty", empty, table.numbers, lambda _: self._reading_fault(table, schema))
        return readings[~bad]

    def _stamps(
        self, table: Table, schema: Schema, streams: Labels, one_writer: bool
    ) -> tuple[Stamps | None, Ints]:
        source, none = (
            table.source if self.fields.time is None or "tag" in table.source else {},
            np.zeros(0, np.int64),
        )
        if schema.time:
            stamps, doubtful = self.dates.read(
                column := stamp_column(table, schema), schema, streams, one_writer
            )
            if "tag" in source and "time" in source:  # A bare number has no stamp of its own.
                stamps = Stamps(np.where(column.is_null(), source["time"], stamps.times), stamps.clocks)
            return stamps, doubtful
        if "elapsed" in source:
            start = self.dates.read(
                pl.Series([table.start or "0"]), replace(schema, time=("Date",)), streams[:1], True
            )[0]
            first = 0 if start.times[0] == NO_TIME else start.times[0]
            return Stamps.of(first + source["elapsed"].to_numpy(), start.clocks[0]), none
        return Stamps.of(source["time"].to_numpy()) if "time" in source else None, none

    def _reading_fault(self, table: Table, schema: Schema) -> str:
        if "tag" in table.source:
            return f"say which of {names.listed(table.columns)} to take with {setting('fields.value')}"
        if self.fields.features and not schema.features:
            return _lack(table, "features", self.fields.features[0])
        return "the record has no reading"


def _voters(table: Table, streams: Labels) -> Labels:
    """Whose records share a schema. Where the source names each reading, a sensor may have its own kind."""
    if "tag" not in table.source or list(table.columns) == ["value"]:
        return streams
    if table.labels:  # Influx's single readings are all of one kind, but not of that of its whole rows.
        return Labels(streams.codes, tuple(name + "\n" for name in streams.names))
    return Labels.paired([streams, to_keys(table.source["tag"])], "\n")


def _time_fault(table: Table, schema: Schema, row: int) -> str:
    if not (cell := str(stamp_column(table, schema)[row] or "") if schema.time else ""):
        return _lack(table, "time", schema.time[0] if schema.time else None)
    stamp = f"{quote(cell)} in column {quote(','.join(schema.time))}"
    if schema.time_format:
        return f"{stamp} does not fit the pattern {quote(schema.time_format)}"
    if YEARLESS.fullmatch(cell[:64]):
        return f"{stamp} has no year; a pattern in {setting('fields.time_format')} reads it all the same"
    column, pattern = setting("fields.time"), setting("fields.time_format")
    return f"{stamp} is not a time; {column} names the column, and {pattern} its pattern"


def _lack(table: Table, role: str, name: str | None) -> str:
    if name and names.find(name, table.columns) is None:
        return f"{setting('fields.' + role)}: {names.no_such_column(name, table.columns)}"
    return f"the record has no {role}" + (f" in {quote(name)}" if name else "")
