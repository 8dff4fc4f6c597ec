"""A file in sections, each under a title and the same header. The titles may name machines or sensors."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from bsimon.monitor.formats.lines import NO_LINES, Lines
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import Kind
from bsimon.monitor.inference.survey import Line

TITLE = "section_title"
"""The column that holds them."""
_MOST_LINES = 6
_STAMPS = re.compile(r"\d+([-/.])\d+\1\d\d+T?|\d+:\d\d[\d:.]*(?:Z| ?[AP]M)?")
"""A logger's banner says when it started, but it is the same logger."""


class Sections:
    def __init__(self, is_wanted: bool) -> None:
        """If the column `is_wanted` by a setting, it is there before a second title has come."""
        self._is_wanted, self._titles, self._starts = is_wanted, list[str](), list[int]()
        self._most, self._before = _MOST_LINES, NO_LINES

    def find(self, lines: Lines, layout: TextLayout) -> list[int]:
        """Takes the titles in the next lines of the file, and returns the numbers of their lines."""
        numbers: list[int] = []
        if not (layout.head and self._most):
            return numbers
        for at in np.flatnonzero(lines.starting(layout.head[0].encode())).tolist():
            above = Lines.join([self._before, lines.between(max(at - _MOST_LINES, 0), at)])
            parts = dict(list(_title(above, layout).items())[: self._most])
            if not self._titles:  # No title is longer than the first, so errors above one are no part of it.
                self._most = len(parts)
            if parts:
                self._titles.append(" ".join(_STAMPS.sub("", " ".join(reversed(parts.values()))).split()))
                self._starts.append(int(lines.numbers[at]))
                numbers += parts
        self._before = lines.between(max(len(lines) - _MOST_LINES, 0), len(lines))
        return numbers

    def titled(self, table: Table) -> Table:
        if not (self._titles and (self._is_wanted or len(set(self._titles)) > 1)):
            return table
        titles = pl.Series(self._titles)[np.searchsorted(self._starts, table.numbers) - 1]
        return replace(table, columns=table.columns | {TITLE: titles}, labels=table.labels | {TITLE})


def _title(above: Lines, layout: TextLayout) -> dict[int, str]:
    """The last paragraph of lines that are no rows, by their numbers, from the lowest up."""
    parts: dict[int, str] = {}
    for at in range(len(above))[: -_MOST_LINES - 1 : -1]:
        text = above[at].decode(errors="replace")
        line = Line.of(text, layout.separator)
        # A title may be as wide as a row, but then it fills one cell, or has words in place of the time.
        lacks_time = hints.names_time(layout.names[0]) and not re.search(r"\d:\d", text)
        is_row = len(line.cells) >= layout.fewest and any(line.cells[1:] or line.cells) and not lacks_time
        if not (words := " ".join(line.cells).strip(" #%=-*[]")):
            if parts and not any(line.cells):
                break
        elif text.startswith(layout.comments) or (
            line.kinds[0] == Kind.TEXT and not text[0].isdigit() and not is_row
        ):
            parts[int(above.numbers[at])] = words
        else:
            break
    return parts
