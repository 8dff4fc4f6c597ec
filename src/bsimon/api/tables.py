"""The kinds of table that the API takes, as one that the readers take."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from bsimon.monitor.batch import Batch
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.binary import array_column, array_columns, flattened
from bsimon.monitor.reading import read_file, read_table

Table: TypeAlias = Any
"""A Polars or pandas frame, a NumPy array, a dict of columns or a list of records."""


def to_source(table: Table) -> pl.DataFrame | str:
    """A path stays one."""
    return os.fspath(table) if isinstance(table, str | os.PathLike) else to_frame(table)


def read_rows(table: Table, config: ScoringConfig) -> Iterator[Batch]:
    if isinstance(source := to_source(table), str):
        return read_file(source, config.format, config.fields_to_read)
    return read_table(source, config.fields_to_read)


def to_frame(table: Table) -> pl.DataFrame:
    try:
        frame = flattened(_convert(table))
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise UserError(f"the table cannot be read: {str(error).splitlines()[0]}") from None
    for name, kind in frame.schema.items():
        if kind.is_nested() or kind in (pl.Object, pl.Binary):
            raise UserError(f"column {name!r} holds {kind}; numbers, text or times are needed")
    return frame


def _convert(table: Table) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.collect() if isinstance(table, pl.LazyFrame) else table
    if isinstance(table, pl.Series):
        return table.rename(table.name or "1").to_frame()
    if hasattr(table, "iloc"):
        return _from_pandas(table if table.ndim == 2 else table.to_frame(table.name or "1"))
    if isinstance(table, Mapping):
        return pl.DataFrame({str(name): column for name, column in table.items()}, strict=False)
    if isinstance(table, list | tuple) and all(isinstance(record, Mapping) for record in table):
        records = [{str(name): value for name, value in record.items()} for record in table]
        return pl.DataFrame(records, infer_schema_length=None)
    if not (array := np.asarray(table)).ndim:
        raise TypeError(f"it is a {type(table).__name__}, and rows by columns are needed")
    return pl.DataFrame([_column(name, own) for name, own in array_columns(array).items()])


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since Polars' own conversion needs PyArrow. A plain row number is no column."""
    index = frame.index
    if index.dtype.kind in "mM" and index.name is None:
        frame = frame.rename_axis("time")
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for name, column in frame.items():
        if column.dtype.kind == "M" and column.dt.tz is not None:
            columns.append(
                _column(str(name), column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
            )
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            columns.append(_column(str(name), column.to_numpy()))
        else:
            columns.append(_column(str(name), column.astype(object).where(column.notna(), None).to_numpy()))
    return pl.DataFrame(columns)


def _column(name: str, values: Any) -> pl.Series:
    is_mixed = values.dtype.kind == "O"
    return pl.Series(name, values.tolist(), strict=False) if is_mixed else array_column(name, values)
