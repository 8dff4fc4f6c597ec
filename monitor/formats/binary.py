"""Parquet and NumPy files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.table import Table

_CELLS = 1 << 20
"""In each table that is handed on."""


def parquet_tables(file: IO[bytes]) -> Iterator[Table]:
    try:
        frame = pl.scan_parquet(file.read())  # Its index is at its end, and a pipe cannot go back.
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


def _native(column: Any) -> Any:
    wide = {"f": np.float64, "M": "M8[ns]"}.get(column.dtype.kind, column.dtype.newbyteorder("="))
    return column.astype(wide)


def _check_width(count: int) -> None:
    if count > limits.COLUMNS:
        raise UserError(f"the table has {count:,} columns, and the limit is {limits.COLUMNS:,}")
