"""Reads a file. Unlike live input it can be looked ahead in, and put in order."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_ROWS, Batch, Labels
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.lines import LARGE_BYTES
from bsimon.monitor.formats.readings import RawReadings
from bsimon.monitor.formats.report import Report, setting
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.columns import infer_roles
from bsimon.monitor.inference.sections import TITLE, Sections
from bsimon.monitor.inference.summary import ends_in_totals
from bsimon.monitor.reading.opening import Progress, file_tables, last_tables, size_of
from bsimon.monitor.reading.recording import Recording
from bsimon.monitor.reading.text import TextReader

_ROWS = 65_000
"""No power of two: columns so far apart would evict each other from the processor's cache."""
_LAST_ROWS = 100


class Frame(NamedTuple):
    cells: pl.DataFrame
    """Every record's, as written."""
    batch: Batch
    """The good records. A long table is not joined."""
    rows: Ints
    """Where those are in `cells`."""
    keys: Labels | None
    """Of every record."""
    is_long: bool


def read_file(
    path: Path | str, format: FormatConfig, fields: FieldsConfig, progress: Progress | None = None
) -> Iterator[Batch]:
    """The rows of a file, or of standard input for `-`. A file without a good row is a `UserError`.

    Memory stays bounded, unless the file is sorted newest first or has one reading a record.
    `progress` is told how many more bytes of the file have been read.
    """
    reader = TextReader(format, fields, report := Report())
    with naming(path):
        tables = tables_of(path, reader, progress)
        batches = Recording(fields, report).batches(tables, partial(last_tables, path, reader))
        # A thread that waits on a pipe could not be stopped after an error.
        yield from _decoded_ahead(batches) if size_of(path) > LARGE_BYTES else batches


def _decoded_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The next batch is decoded while this one is scored."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


def read_table(frame: pl.DataFrame, fields: FieldsConfig) -> Iterator[Batch]:
    """As `read_file`, for a table in memory."""
    report = Report()
    report.unit = "row"
    tables = (Table.of(frame.slice(start, _ROWS), start + 1) for start in range(0, len(frame), _ROWS))
    return Recording(fields, report).batches(tables, lambda: [Table.of(frame.tail(_LAST_ROWS))])


def read_frame(path: Path | str | pl.DataFrame, format: FormatConfig, fields: FieldsConfig) -> Frame:
    """A whole table, in the order of the file, for those who need more columns than a batch has.

    A record whose time is left empty has that of the one before.
    """
    report = Report()
    with naming(path):
        if isinstance(path, pl.DataFrame):
            report.unit, tables = "row", [Table.of(path)] if len(path) else []
        else:
            tables = list(tables_of(path, TextReader(format, fields, report, as_text=lambda _: True)))
        if not tables:
            raise UserError("there are no rows")
        recording = Recording(fields, report)
        recording.examine(whole := Table.join(tables))
        driver = recording.driver
        whole = _with_stamps(whole, driver.interpreter.fields, driver.interpreter.key_columns(whole))
        parts = [driver.in_utc(part) for part in recording.readings([whole])]
        recording.check_skipped()
    good = RawReadings.join(parts) if parts else RawReadings(NO_ROWS, *np.zeros((4, 0), np.int64))
    good = good[np.argsort(good.rows)] if len(parts) > 1 else good
    batch = good.batch if good.tags else next(driver.rows(good), NO_ROWS)
    rejections, notes = report.take()
    batch = replace(batch, rejections=rejections, notes=notes)
    return Frame(
        pl.DataFrame(whole.columns), batch, good.rows, driver.interpreter.keys(whole), bool(good.tags)
    )


def _with_stamps(table: Table, fields: FieldsConfig, key: tuple[str, ...]) -> Table:
    """With each empty time taken from the stream's record before it, or failing that, after it.

    Those at the end stay empty: they are likelier a table's totals.
    """
    time = infer_roles(table, fields, key).time
    if not (gappy := [name for name in time if name in table.columns and table.columns[name].has_nulls()]):
        return table
    stamps = pl.col(gappy)
    filled: pl.Expr = pl.when(stamps.backward_fill().is_not_null()).then(
        stamps.forward_fill().backward_fill()
    )
    if key and table.columns.keys() >= set(key):
        filled = filled.over(*key)
    return replace(table, columns=pl.DataFrame(table.columns).with_columns(filled).to_dict())


def name_of(source: Path | str | pl.DataFrame) -> str:
    if isinstance(source, pl.DataFrame):
        return "the table"
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def naming(path: Path | str | pl.DataFrame) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{name_of(path)}: {error}") from None


def tables_of(path: Path | str, reader: TextReader, progress: Progress | None = None) -> Iterator[Table]:
    """The tables that have rows. A small file is seen whole, so it can be turned, or lose its totals."""
    sections = reader.sections = Sections(
        TITLE in (*hints.label_columns(reader.fields), *reader.fields.ignore)
    )
    tables: Iterator[Table] = filter(len, file_tables(path, reader, progress))
    first = list(islice(tables, 2))
    if len(first) == 1 and first[0].complete:
        first = [_without_totals(_turned(first[0], reader), reader.report)]
    while first:
        yield sections.titled(first.pop(0))
    yield from map(sections.titled, tables)


def _turned(table: Table, reader: TextReader) -> Table:
    """On its side, if each line is all the readings of one sensor."""
    is_wide = len(table.columns) > max(64, 2 * len(table)) and len(table) > 1
    if not (is_wide and reader.format.header is None and next(iter(table.columns)) == "1"):
        return table
    values = np.column_stack([to_numbers(column, table.decimal)[0] for column in table.columns.values()])
    if not 10 * np.median(values.std(axis=1)) < np.median(values.std(axis=0)):
        return table
    reader.report.note(
        f"Each of the {len(table)} lines is read as one sensor, its values running in time; "
        f"{setting('format.header', 'no')} reads lines as rows."
    )
    return Table.of(pl.DataFrame({str(place): row for place, row in enumerate(values, 1)}))


def _without_totals(table: Table, report: Report) -> Table:
    if not ends_in_totals(table):
        return table
    report.note("Left out the last row, which holds the totals.")
    return table[:-1]
