"""Reads a file. Unlike live input it can be looked ahead in, and put in order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_ROWS, Batch
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.assembly import Assembler, is_newest_first, series_of
from bsimon.monitor.formats.breaks import passed_on
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.opening import file_tables
from bsimon.monitor.formats.readings import Interpreter, Readings
from bsimon.monitor.formats.report import Report, setting
from bsimon.monitor.formats.roles import Roles, assign_roles, text_rule
from bsimon.monitor.formats.stamps import AmbiguousDatesError
from bsimon.monitor.formats.table import Table
from bsimon.monitor.formats.text import TextReader

_ROWS = 1 << 16
"""In each batch of a file that had to be read whole."""
_HEAD_TABLES = 4


@dataclass(frozen=True)
class Reading:
    """What was made of a table."""

    batch: Batch
    roles: Roles
    date_order: str | None


@dataclass(frozen=True)
class Head:
    """A file's first records, with every cell as written."""

    path: Path | str
    table: Table
    notes: tuple[str, ...]

    def read(self, fields: FieldsConfig) -> Reading:
        """The rows that `read_file` would give."""
        report = Report()
        interpreter, assembler = Interpreter(fields, report), Assembler(fields, report)
        with _naming(self.path):
            parts = _readings([self.table], fields, interpreter)
            batch = Batch.join(list(_in_order(parts, interpreter, assembler, report)))
            if not len(batch):
                raise _no_rows(report)
        assert interpreter.roles
        rejections, notes = report.take()
        batch = replace(batch, rejections=rejections, notes=(*self.notes, *notes))
        return Reading(batch, interpreter.roles, interpreter.stamps.order)


def read_file(
    path: Path | str,
    format: FormatConfig,
    fields: FieldsConfig,
    progress: Callable[[int], None] | None = None,
) -> Iterator[Batch]:
    """The rows of a file, or of standard input for `-`. A file without a good row is a `UserError`.

    Memory stays bounded, unless the file is sorted newest first or has one reading a record.
    `progress` is told how many more bytes of the file have been read.
    """
    report = Report()
    reader = TextReader(format, fields, text_rule(fields), report)
    with _naming(path):
        tables = _upright(file_tables(path, format, reader, report, progress), format, report)
        yield from _batches(tables, fields, report)


def read_table(frame: pl.DataFrame, fields: FieldsConfig) -> Iterator[Batch]:
    """As `read_file`, for a table in memory."""
    report = Report()
    report.unit = "row"
    tables = (Table.of(frame.slice(start, _ROWS), start + 1) for start in range(0, len(frame), _ROWS))
    return _batches(tables, fields, report)


def _batches(tables: Iterable[Table], fields: FieldsConfig, report: Report) -> Iterator[Batch]:
    interpreter, assembler = Interpreter(fields, report), Assembler(fields, report)
    any_rows = False
    for batch in _in_order(_readings(tables, fields, interpreter), interpreter, assembler, report):
        if len(batch):
            any_rows = True
            rejections, notes = report.take()
            yield replace(batch, rejections=rejections, notes=notes)
    if not any_rows:
        raise _no_rows(report)
    _check_names_were_seen(fields, interpreter, report)
    rejections, notes = report.take()
    if rejections or notes:
        yield replace(NO_ROWS, rejections=rejections, notes=notes)


def read_frame(
    path: Path | str | pl.DataFrame, format: FormatConfig, fields: FieldsConfig
) -> tuple[pl.DataFrame, Batch, Ints]:
    """A whole table, in the order of the file, for those who need more columns than a batch has.

    Returns every record's cells as written, the good records as a batch, and their rows in the frame.
    A long table is not joined. A record whose time is left empty has that of the one before.
    """
    report = Report()
    reader = TextReader(format, fields, lambda _: True, report)
    with _naming(path):
        if isinstance(path, pl.DataFrame):
            report.unit, tables = "row", [Table.of(path)] if len(path) else []
        else:
            tables = list(_upright(file_tables(path, format, reader, report), format, report))
        if not tables:
            raise UserError("there are no rows")
        whole = _with_stamps(_joined(tables), fields)
        interpreter = Interpreter(fields, report)
        (readings,) = _readings([whole], fields, interpreter)
    assert interpreter.roles
    batch = Assembler(fields, report).in_utc(readings, interpreter.roles.time).batch
    rejections, notes = report.take()
    return pl.DataFrame(whole.columns), replace(batch, rejections=rejections, notes=notes), readings.rows


def read_head(path: Path | str, format: FormatConfig, fields: FieldsConfig) -> Head:
    """The start of a file, to be looked at under one setting after another."""
    report = Report()
    reader = TextReader(format, fields, lambda _: True, report)
    with _naming(path):
        tables = list(
            islice(_upright(file_tables(path, format, reader, report), format, report), _HEAD_TABLES)
        )
        if not tables:
            raise UserError("there are no rows")
    return Head(path, _joined(tables), report.take()[1])


def _no_rows(report: Report) -> UserError:
    causes = [rejection.example for rejection in sorted(report.take()[0], key=lambda own: -own.count)]
    return UserError(f"no row can be used; {causes[0]}" if causes else "there are no rows")


def _joined(tables: list[Table]) -> Table:
    frame = pl.concat([pl.DataFrame(table.columns) for table in tables], how="diagonal_relaxed", rechunk=True)
    elapsed = [table.elapsed for table in tables if table.elapsed is not None]
    return replace(
        tables[0],
        columns=frame.to_dict(),
        numbers=np.concatenate([table.numbers for table in tables]),
        complete=True,
        elapsed=np.concatenate(elapsed) if elapsed else None,
    )


def _with_stamps(table: Table, fields: FieldsConfig) -> Table:
    """With each empty time taken from the stream's record before it, or failing that, after it.

    Those at the end stay empty: they are likelier a table's totals.
    """
    roles = assign_roles(table, fields, Report())
    gappy = [name for name in roles.time if name in table.columns and table.columns[name].has_nulls()]
    if not gappy:
        return table
    stamps = pl.col(gappy)
    filled: pl.Expr = pl.when(stamps.backward_fill().is_not_null()).then(
        stamps.forward_fill().backward_fill()
    )
    if roles.key and roles.key in table.columns:
        filled = filled.over(roles.key)
    return replace(table, columns=pl.DataFrame(table.columns).with_columns(filled).to_dict())


def name_of(source: Path | str | pl.DataFrame) -> str:
    if isinstance(source, pl.DataFrame):
        return "the table"
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def _naming(path: Path | str | pl.DataFrame) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{name_of(path)}: {error}") from None


def _upright(tables: Iterator[Table], format: FormatConfig, report: Report) -> Iterator[Table]:
    """The tables that have rows; turned, if each line of a small file is all the readings of one sensor."""
    tables = filter(len, tables)
    first = next(tables, None)
    if first is None:
        return
    wide = len(first.columns) > max(64, 2 * len(first)) and len(first) > 1
    if wide and format.header is None and next(iter(first.columns)) == "1":
        rest = list(islice(tables, 1))
        values = np.column_stack([to_numbers(column, first.decimal)[0] for column in first.columns.values()])
        if not rest and 10 * np.median(values.std(axis=1)) < np.median(values.std(axis=0)):
            report.note(
                f"Each of the {len(first)} lines is read as one sensor, its values running in time; "
                f"{setting('format.header', 'no')} reads lines as rows."
            )
            first = Table.of(pl.DataFrame({str(place): row for place, row in enumerate(values, 1)}))
        tables = chain(rest, tables)
    yield first
    yield from tables


def _readings(tables: Iterable[Table], fields: FieldsConfig, interpreter: Interpreter) -> Iterator[Readings]:
    """Tables wait until some date has shown whether the day or the month comes first."""
    waiting: list[Table] = []
    doubt = None
    for table in tables:
        try:
            readings = interpreter.read(table)
        except AmbiguousDatesError as error:
            waiting.append(table)
            doubt = doubt or error
            continue
        if table.complete and readings.tags is None:
            for name in names.find_all(fields.ignore, table.columns, by_position=True)[1]:
                raise UserError(f"{setting('fields.ignore')}: {names.no_such_column(name, table.columns)}")
        yield from map(interpreter.read, waiting)
        waiting = []
        yield readings
    if waiting and doubt:
        raise doubt


def _in_order(
    parts: Iterator[Readings], interpreter: Interpreter, assembler: Assembler, report: Report
) -> Iterator[Batch]:
    parts = (part for part in parts if len(part.batch))
    first = next(parts, None)
    if first is None:
        return
    assert interpreter.roles
    time = interpreter.roles.time
    newest_first = is_newest_first(first)
    if not newest_first and first.tags is None:
        yield from (assembler.in_utc(part, time).batch for part in chain([first], parts))
        return
    whole = Readings.join([first, *parts])
    if newest_first:
        report.note("The file is sorted newest first, and is read from its end.")
        whole = whole[np.arange(len(whole.batch))[::-1]]
        if whole.batch.breaks is not None:
            breaks = passed_on(whole.batch.breaks, series_of(whole)[0])
            whole = replace(whole, batch=replace(whole.batch, breaks=breaks))
    whole = assembler.in_utc(whole, time)
    order = np.arange(len(whole.batch))
    if whole.tags is not None and whole.batch.times is not None:  # Exports often go sensor by sensor.
        order = np.argsort(whole.batch.times, kind="stable")
    for start in range(0, len(order), _ROWS):
        yield assembler.rows(whole[order[start : start + _ROWS]])
    yield assembler.flush()


def _check_names_were_seen(fields: FieldsConfig, interpreter: Interpreter, report: Report) -> None:
    """Where columns come and go, a mistyped name shows only at the end."""
    seen = interpreter.seen.keys() | interpreter.tags
    for role, given in (
        ("state", (fields.state,) if fields.state else ()),
        ("features", fields.features or ()),
    ):
        for name in names.find_all(given, seen, by_position=True)[1]:
            raise UserError(f"{setting('fields.' + role)}: {names.no_such_column(name, seen)}")
    objects = {name[:end] for name in seen for end, letter in enumerate(name) if letter == "."}
    for name in names.find_all(fields.ignore, seen | objects, by_position=True)[1]:
        report.note(f"{setting('fields.ignore')}: {names.no_such_column(name, seen)}")
