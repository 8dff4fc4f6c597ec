"""Parquet and NumPy files, and workbooks."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.table import Table

_CELLS = 1 << 20
"""In each table that is handed on."""


def parquet_tables(path: Path) -> Iterator[Table]:
    try:
        frame = pl.scan_parquet(path, glob=False, low_memory=True)
        while nested := [name for name, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
            frame = frame.unnest(nested, separator=".")
        schema = frame.collect_schema()
        _check_width(len(schema))
        frame = frame.drop(name for name, dtype in schema.items() if dtype.is_nested() or dtype == pl.Binary)
        first = 1
        for part in frame.collect_batches(chunk_size=_CELLS // max(len(schema), 1)):
            yield Table.of(part, first)
            first += len(part)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"not a readable Parquet file: {str(error).splitlines()[0]}") from None


def npy_tables(file: IO[bytes]) -> Iterator[Table]:
    """Rows by columns, or records. One dimension of whole numbers is a trajectory of states."""
    try:
        array = npy.read_array(file, allow_pickle=False)
    except Exception as error:  # A damaged header fails in many ways, from syntax to memory.
        raise UserError(f"not a readable .npy file: {error}") from None
    columns: dict[str, Any]
    if array.dtype.names and array.ndim == 1:
        columns = {name: array[name] for name in array.dtype.names}
    elif array.ndim in (1, 2):
        _check_width(1 if array.ndim == 1 else array.shape[1])
        columns = {str(place): column for place, column in enumerate(np.atleast_2d(array.T), 1)}
    else:
        raise UserError(f"the array has shape {array.shape}; rows by columns are needed")
    if any(column.dtype.kind not in "biufUM" or column.ndim != 1 for column in columns.values()):
        raise UserError(f"the array holds {array.dtype}; real numbers, text or times are needed")
    state = "1" if array.ndim == 1 and array.dtype.kind in "iuU" else None
    step = _CELLS // max(len(columns), 1)
    for start in range(0, len(array), step):
        frame = pl.DataFrame(
            {name: _native(column[start : start + step]) for name, column in columns.items()}
        )
        yield replace(Table.of(frame, start + 1), state=state)


def sheet_as_csv(file: IO[bytes], sheet: str | None, report: Report) -> IO[bytes]:
    """One sheet of a workbook, by default the largest. As text, its titles and units are found as in any."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        if sheet and (sheet := names.find(asked := sheet, book.sheet_names, by_position=True)) is None:
            raise UserError(f"there is no sheet {quote(asked)}; there are {names.listed(book.sheet_names)}")
        sheets = (
            book.get_sheet_by_name(own, load_merged_cells=False)
            for own in ([sheet] if sheet else book.sheet_names)
        )
        chosen = max(sheets, key=lambda own: own.height * own.width)
    except (CalamineError, ValueError) as error:
        raise UserError(f"not a readable workbook: {error}") from None
    if len(book.sheet_names) > 1 and not sheet:
        report.note(
            f"The largest sheet is read, {quote(chosen.name)}; {setting('format.records')} names another."
        )
    writer = csv.writer(text := io.StringIO(), delimiter="\t")
    for row in chosen.iter_rows() if chosen.height else ():
        # A workbook has no whole numbers, but machine 7 is not called 7.0.
        writer.writerow([int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row])
    return io.BytesIO(text.getvalue().encode())


def _native(column: Any) -> Any:
    wide = {"f": np.float64, "M": "M8[ns]"}.get(column.dtype.kind, column.dtype.newbyteorder("="))
    return column.astype(wide)


def _check_width(count: int) -> None:
    if count > limits.COLUMNS:
        raise UserError(f"the table has {count:,} columns, and the limit is {limits.COLUMNS:,}")
