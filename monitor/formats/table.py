"""Columns as a format yields them, before anything is known of their meaning."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints

Decimal = Literal["auto", ".", ","]


@dataclass(frozen=True)
class Table:
    columns: dict[str, pl.Series]
    """Numbers where all cells were plainly so, else text. Typed formats may have other types."""
    numbers: Ints
    """(n,) the line of each row."""
    complete: bool = True
    """Whether these are all the columns that there will be."""
    decimal: Decimal = "auto"
    """What 1,234 and 1.234 mean; under `auto` both are fractions."""
    key: str | None = None
    """The column that, by the format's own rules, tells streams apart."""
    labels: frozenset[str] = frozenset()
    """Columns that, by the format's own rules, are no readings."""
    state: str | None = None
    """The column that can only be state labels."""
    elapsed: Ints | None = None
    """(n,) nanoseconds since `start`, where the head of a file gives a sampling interval."""
    start: str | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def text(self, name: str | None) -> pl.Series:
        """A column as text, empty if there is none of that name."""
        if name not in self.columns:
            return pl.Series(dtype=pl.String).extend_constant(None, len(self))
        column = self.columns[name]
        return column if column.dtype == pl.String else column.cast(pl.String)

    @staticmethod
    def of(frame: pl.DataFrame, first: int = 1) -> "Table":
        return Table(frame.to_dict(), np.arange(first, first + len(frame)))


NO_TABLE = Table({}, np.zeros(0, np.int64))
