"""Columns as a format yields them, before anything is known of their meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.schema import Angles, Decimal


@dataclass(frozen=True)
class Table:
    columns: dict[str, pl.Series]
    """Numbers where all cells were plainly so, else text. Typed formats may have other types."""
    numbers: Ints
    """(n,) the line or message of each row."""
    complete: bool = True
    """Whether every record has these columns, as under a header. JSON records each have their own."""
    decimal: Decimal = "auto"
    source: dict[str, pl.Series] = field(default_factory=dict)
    """What the format or the source knows of each row: its `key`, `tag`, `time` or `elapsed` time,
    and whether it was `nested` in a record with the others of its number."""
    start: str | None = None
    """The stamp from which `elapsed` counts."""
    labels: frozenset[str] = frozenset()
    """Columns that, by the format's own rules, are no readings."""
    state: str | None = None
    """The column that can only be state labels."""
    angles: Angles = ()
    units: tuple[tuple[str, str], ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | slice) -> "Table":
        """Some of the rows, without the keys that none of those has."""
        places = rows if isinstance(rows, slice) else as_indices(rows)
        columns = {name: column[places] for name, column in self.columns.items()}
        if not self.complete:
            columns = {name: column for name, column in columns.items() if column.null_count() < len(column)}
        source = {name: column[places] for name, column in self.source.items()}
        return replace(self, columns=columns, numbers=self.numbers[rows], source=source)

    def text(self, name: str | None) -> pl.Series:
        """A column as text, empty if there is none of that name."""
        if name not in self.columns:
            return pl.Series(dtype=pl.String).clear(len(self))
        column = self.columns[name]
        return column if column.dtype == pl.String else column.cast(pl.String)

    @staticmethod
    def of(frame: pl.DataFrame, first: int = 1) -> "Table":
        return Table(frame.to_dict(), np.arange(first, first + len(frame)))

    @staticmethod
    def join(tables: "Sequence[Table]") -> "Table":
        def stacked(parts: list[dict[str, pl.Series]]) -> dict[str, pl.Series]:
            if (name := next((name for own in parts for name in own), None)) is None:
                return {}
            filled = (
                own or {name: pl.Series().clear(len(table))} for own, table in zip(parts, tables, strict=True)
            )
            return pl.concat(map(pl.DataFrame, filled), how="diagonal_relaxed", rechunk=False).to_dict()

        if len(tables) == 1:
            return tables[0]
        columns, source = stacked([own.columns for own in tables]), stacked([own.source for own in tables])
        numbers = np.concatenate([table.numbers for table in tables])
        return replace(tables[0], columns=columns, numbers=numbers, source=source)


def as_indices(rows: Ints) -> pl.Series:
    """Polars takes ten times as long to convert an array as to pick some rows of a column by the result."""
    return pl.Series(rows.astype(np.uint32))


def dense_groups(rows: Ints, kinds: Ints, widths: Ints, streams: Ints) -> Iterator[Ints]:
    """Splits cells into groups that each make a table with few empty places, keeping each stream's order.

    Machines that have sensors of their own would otherwise fill the memory with each other's gaps. `rows`
    (ascending) and `kinds` are (cells,); a cell takes `widths[kind]` columns. `streams` is (rows,).
    """
    pending, is_sorted = [np.arange(len(rows))], False
    while pending:
        cells = pending.pop()
        starts, counts = np.flatnonzero(np.diff(rows[cells], prepend=-1)), np.bincount(kinds[cells])
        own = widths[: len(counts)]
        if len(starts) < 2 or limits.is_dense(len(starts) * own[counts > 0].sum(), int(counts @ own)):
            yield cells
        elif is_sorted:
            pending += np.split(cells, [starts[len(starts) // 2]])[::-1]
        else:
            _, first, codes = np.unique(streams[rows], return_index=True, return_inverse=True)
            pending, is_sorted = [np.lexsort((codes, kinds[first][codes]))], True
