"""Tables that have types: Parquet and NumPy files, frames in memory, and workbooks."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import polars as pl
from numpy.lib import format as npy

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.table import Table

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
_CELLS = 1_100_000
"""In each table that is handed on. Two of them make a sample."""
_SLICES = 32


def flattened(frame: Frame) -> Frame:
    """With the fields of structs as columns: `motor.amps`."""
    while nested := [name for name, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def array_column(name: str, values: Any) -> pl.Series:
    """Raises TypeError for a type that no table has."""
    if (kind := values.dtype.kind) not in "biufUmM" or values.ndim != 1:
        raise TypeError(f"column {name!r} holds {values.dtype}, and numbers, text or times are needed")
    wide = {"f": np.float64, "M": "M8[ns]", "m": "m8[ns]"}.get(kind, values.dtype.newbyteorder("="))
    return pl.Series(name, values.astype(wide, copy=False))


def array_columns(array: Any) -> dict[str, Any]:
    """Of rows by columns, or of records. Raises TypeError for any other shape."""
    if array.dtype.names and array.ndim == 1:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2):
        raise TypeError(f"it is an array of shape {array.shape}, and rows by columns are needed")
    _rows_at_once(1 if array.ndim == 1 else array.shape[1])
    return {str(place): column for place, column in enumerate(np.atleast_2d(array.T), 1)}


def parquet_tables(path: Path) -> Iterator[Table]:
    try:
        frame = flattened(pl.scan_parquet(path, glob=False, low_memory=True))
        schema, length = frame.collect_schema(), frame.select(pl.len()).collect().item()
        frame = frame.drop(name for name, dtype in schema.items() if dtype.is_nested() or dtype == pl.Binary)
        # Polars' own batches run ahead by whole row groups, and one group may be the file. But each slice
        # reads the bytes of its groups anew, so a long file gets longer slices.
        step = _rows_at_once(len(schema))
        reach = step * int(np.clip(length // (_SLICES * step), 2, 16))
        for start in range(0, length, reach):
            for count, part in enumerate(frame.slice(start, reach).collect().iter_slices(step)):
                yield Table.of(part, start + count * step + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"not a readable Parquet file: {str(error).splitlines()[0]}") from None


def npy_tables(file: IO[bytes]) -> Iterator[Table]:
    """One dimension of whole numbers is a trajectory of states."""
    try:
        columns = array_columns(array := npy.read_array(file, allow_pickle=False))
        state = "1" if array.ndim == 1 and array.dtype.kind in "iuU" else None
        for start in range(0, len(array), step := _rows_at_once(len(columns))):
            frame = pl.DataFrame(
                [array_column(name, own[start : start + step]) for name, own in columns.items()]
            )
            yield replace(Table.of(frame, start + 1), state=state)
    except Exception as error:  # A damaged header fails in many ways, from syntax to memory.
        raise UserError(f"not a readable .npy file: {error}") from None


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


def _rows_at_once(columns: int) -> int:
    if columns > limits.COLUMNS:
        raise UserError(f"the table has {columns:,} columns, and the limit is {limits.COLUMNS:,}")
    return _CELLS // max(columns, 1)
