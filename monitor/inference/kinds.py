"""What a single cell is. For looking at a few, not for reading them all."""

import re
from enum import Enum
from functools import lru_cache

import msgspec
import numpy as np
import polars as pl
from msgspec import Raw

from bsimon.monitor.formats.cells import MISSING, WRITTEN_NUMBER
from bsimon.monitor.formats.table import as_indices
from bsimon.monitor.formats.units import QUANTITY, SWITCHES
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.spellings import is_stamp

SAMPLE = 20
_PLACES = np.linspace(0, 1, SAMPLE) ** 1.3
"""Unevenly spread, or they might all fall on the rows of one of the machines that take turns."""
_is_plain_number = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?").fullmatch
quantity_of = re.compile(QUANTITY).match


class Kind(Enum):
    EMPTY = 0
    NUMBER = 1
    STAMP = 2
    TEXT = 3


def kind_of(cell: str) -> Kind:
    if len(cell) >= 100:
        return Kind.TEXT
    return Kind.NUMBER if _is_plain_number(cell) else _kind_of(cell)


@lru_cache(maxsize=4096)
def _kind_of(cell: str) -> Kind:
    """Of the cells that tend to come again, as readings do not."""
    if ":" in cell and is_stamp(cell):
        return Kind.STAMP
    if cell.lower() in MISSING:
        return Kind.EMPTY
    if cell.lower() in SWITCHES or WRITTEN_NUMBER.match(cell) or quantity_of(cell):
        return Kind.NUMBER
    return Kind.STAMP if is_stamp(cell) else Kind.TEXT


def some_cells(column: pl.Series) -> list[str]:
    """Cells from all along a column, less the empty ones."""
    if column.null_count() == len(column):
        return []
    if column.has_nulls() and 2 * column.null_count() >= len(column):
        column = column.drop_nulls()
    if len(column) > SAMPLE:
        column = column[_places(len(column))]
    return [cell for cell in map(str.strip, map(str, column.to_list())) if cell.lower() not in MISSING]


@lru_cache(maxsize=64)
def _places(rows: int) -> pl.Series:
    return as_indices((_PLACES * (rows - 1)).astype(np.int64))


def is_mostly(kind: Kind, cells: list[str]) -> bool:
    return bool(cells) and 2 * list(map(kind_of, cells)).count(kind) >= len(cells)


def number_in(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")


def is_epoch(number: float) -> bool:
    """Whether this is a time from 2001 to 2100, in any unit from seconds to nanoseconds."""
    return number >= 1e9 and any(1e9 <= number / scale < 4.1e9 for scale in (1, 1e3, 1e6, 1e9))


def text_of(value: Raw) -> str:
    return str(msgspec.json.decode(value))


def is_time(name: str, value: Raw | None) -> bool:
    """Whether a member of a JSON object is a stamp."""
    if value is None or len(memoryview(value)) > 64 or hints.names_radio(name):
        return False
    return is_stamp(text := text_of(value)) or (hints.hints_at_time(name) and is_epoch(number_in(text)))
