"""Delimited text: CSV in its many forms, and columns split by runs of spaces."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from core.arrays import Flags
from monitor.config.input import FieldsConfig, FormatConfig
from monitor.errors import UserError
from monitor.formats import limits
from monitor.formats.layout import COMMENT_MARKS, Kind, Layout, infer_layout, kind_of, split_cells
from monitor.formats.lines import NEWLINE, NO_LINES, QUOTE, RETURN, Lines, positions
from monitor.formats.report import Report, quote, setting
from monitor.formats.splitting import LineSplitter, join_quoted, without_undecodable
from monitor.formats.table import NO_TABLE, Table

_SPACE, _TAB = b" \t"
_LITERAL_QUOTE = "\x1e"
"""Stands in for a quote that encloses no cell, as in `5" pipe`, while Polars reads."""
_PATIENCE = 40
"""Lines to wait for while the layout is uncertain."""
_JUNK = re.compile(r"[\W_]*|\W*(?:#|//).*")


class DelimitedReader:
    def __init__(
        self, format: FormatConfig, fields: FieldsConfig, as_text: Callable[[str], bool], report: Report
    ) -> None:
        self._format, self._fields, self._as_text, self._report = format, fields, as_text, report
        self._layout: Layout | None = None
        self._schema: dict[str, pl.DataType] = {}
        self._rows = 0
        self.restart()

    def restart(self) -> None:
        self._splitter = LineSplitter(self._report)
        self._open_cell = self._head = NO_LINES
        self._at_head = True

    def read(self, data: bytes, final: bool) -> Table:
        lines = Lines.join([self._open_cell, self._splitter.split(data, final)])
        lines, self._open_cell = join_quoted(lines, final)
        if self._at_head:
            lines = self._past_head(Lines.join([self._head, lines]), final)
        return self._parse(lines, self._layout) if self._layout and len(lines) else NO_TABLE

    def read_messages(self, payloads: list[bytes]) -> Table:
        data = b"\n".join(payloads) + b"\n"
        self.restart()
        table = self.read(data, final=True)
        ends = np.fromiter(map(len, payloads), np.int64, len(payloads)).cumsum() + np.arange(len(payloads))
        line_ends = Lines.of(data).ends
        # Bare returns make more lines than there are newlines.
        own_ends = line_ends[np.minimum(table.numbers, len(line_ends)) - 1]
        return replace(table, numbers=np.searchsorted(ends, own_ends) + 1)

    def _past_head(self, lines: Lines, final: bool) -> Lines:
        """Settle the layout, and return the lines from the first row on; none while it is unsettled."""
        self._head = NO_LINES
        if not len(lines):
            return lines
        known = self._layout
        if known and _continues(known, lines[0].decode(errors="replace")):
            self._at_head = False
            return lines
        count = min(len(lines), limits.HEAD_LINES, max(3, int(np.searchsorted(lines.ends, 1 << 18))))
        head = [lines[index].decode(errors="replace") for index in range(count)]
        layout = infer_layout(head, self._format, self._fields)
        if known and not (layout and layout.header and set(layout.names) & set(known.names)):
            # Not another header, so a bad row; or a title, with the header still to come.
            if not (layout or final) and len(lines) < _PATIENCE:
                self._head = lines
                return NO_LINES
            self._at_head = False
            return lines
        if layout and (
            layout.certain or final or count < len(lines) or len(lines) - layout.skip >= _PATIENCE
        ):
            self._adopt(layout)
            return lines.split(layout.skip)[1]
        if count < len(lines):
            raise UserError(
                f"found no table in the first {count} lines, which begin {quote(lines[0])}; "
                f"{setting('format.type')} and {setting('format.separator')} say what the input is"
            )
        self._head = lines
        return NO_LINES

    def _adopt(self, layout: Layout) -> None:
        self._layout, self._at_head = layout, False
        self._schema = {
            name: pl.String() if text or self._as_text(name) or self._as_text(str(position)) else pl.Float64()
            for position, (name, text) in enumerate(zip(layout.names, layout.text, strict=True), 1)
        }
        if layout.header is None:
            self._report.note(f"There is no header: columns are called 1 to {len(layout.names)}.")

    def _parse(self, lines: Lines, layout: Layout) -> Table:
        lines = without_undecodable(lines.select(~_passed_over(lines, layout)), self._report)
        if layout.separator == " ":
            lines = _single_spaced(lines)
        lines, literal_quotes = _with_sound_quotes(lines, layout.separator)
        lines = lines.select(self._well_formed(lines, layout))
        if not len(lines):
            return NO_TABLE
        columns = self._columns(lines, layout)
        if literal_quotes:
            columns = {name: _with_quotes(column) for name, column in columns.items()}
        table = Table(columns, lines.numbers, decimal=layout.decimal)
        if layout.interval:
            elapsed = np.arange(self._rows, self._rows + len(lines)) * round(layout.interval * 1e9)
            table = replace(table, elapsed=elapsed, start=layout.start)
        self._rows += len(lines)
        return replace(table, state=layout.names[0]) if layout.labels_only else table

    def _well_formed(self, lines: Lines, layout: Layout) -> Flags:
        separators = lines.find(ord(layout.separator))
        counts = lines.count(separators & lines.unquoted if b'"' in lines.data else separators) + 1
        width = len(layout.names)
        blank = lines.lengths < counts
        good = ((counts >= layout.fewest) & (counts <= width)) | (counts == layout.usual)
        if not good.all():
            surplus = np.flatnonzero(~good & ~blank & (counts > width))
            if len(surplus):
                text = lines.select(~good & ~blank & (counts > width)).text()
                mark = rf"\x{ord(layout.separator):02x}"
                cell = rf'(?:"[^"]*"|[^"{mark}])*{mark}'
                junk = text.str.replace(f"^(?:{cell}){{{width}}}", "").str.contains(f"^(?:{_JUNK.pattern})$")
                good[surplus] = junk.to_numpy()
            for index in np.flatnonzero(~good & ~blank).tolist():
                line = lines[index].strip(b" \t\0\x1a").decode()
                blank[index] = not line or line.startswith(COMMENT_MARKS)
            self._report.reject_all(
                "columns",
                ~good & ~blank,
                lines.numbers,
                lambda i: f"expected {width} cells but found {counts[i]} in {quote(lines[i])}",
            )
        return good & ~blank

    def _columns(self, lines: Lines, layout: Layout) -> dict[str, pl.Series]:
        columns = _read_csv(lines, layout, self._schema)
        gappy = [name for name, column in columns.items() if column.has_nulls() and column.dtype != pl.String]
        if layout.decimal == "," and b"." in lines.data:  # Polars would take 1.234 for a fraction.
            gappy = [name for name, dtype in self._schema.items() if dtype != pl.String]
        if gappy:
            # Polars makes a null of what it cannot read. Such columns are read as text, now and from now on.
            self._schema |= dict.fromkeys(gappy, pl.String())
            return _read_csv(lines, layout, self._schema)
        return columns

    def state(self) -> dict[str, Any]:
        return {
            "layout": msgspec.to_builtins(self._layout),
            "rows": self._rows,
            "splitter": self._splitter.state(),
            "open_cell": self._open_cell.state(),
            "head": self._head.state(),
            "at_head": self._at_head,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["layout"]:
            self._adopt(msgspec.convert(state["layout"], Layout))
        self._rows, self._at_head = state["rows"], state["at_head"]
        self._splitter.restore(state["splitter"])
        self._open_cell, self._head = Lines.restored(state["open_cell"]), Lines.restored(state["head"])


def _read_csv(lines: Lines, layout: Layout, schema: dict[str, pl.DataType]) -> dict[str, pl.Series]:
    frame = pl.read_csv(
        lines.data,
        has_header=False,
        schema=schema,
        separator=layout.separator,
        decimal_comma=layout.decimal == ",",
        ignore_errors=True,
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
    )
    return dict(zip(schema, frame.get_columns(), strict=True))


def _continues(layout: Layout, line: str) -> bool:
    """Whether input that begins with this line has the layout of what came before."""
    if line == layout.header or layout.header is None:
        return True
    cells = split_cells(line, layout.separator)
    kinds = [kind_of(cell) for cell in cells]
    fits = all(text or kind != Kind.TEXT for text, kind in zip(layout.text, kinds, strict=False))
    return fits and len(cells) >= layout.fewest and set(layout.names).isdisjoint(cells)


def _passed_over(lines: Lines, layout: Layout) -> Flags:
    """Comments, and the header where it comes again."""
    skip = np.zeros(len(lines), np.bool_)
    initials = np.bincount(lines.array[lines.starts], minlength=256)
    for mark in layout.comments:
        if initials[ord(mark[0])]:
            skip |= lines.starting(mark.encode())
            if mark == "#":
                skip &= ~lines.starting(b"#N/A")
            elif mark == "--":
                skip &= ~lines.starting(b"--" + layout.separator.encode())
    for line in layout.head:
        for text in (line.encode(), ("\ufeff" + line).encode()):
            if initials[text[0]]:
                skip |= lines.starting(text) & (lines.lengths == len(text))
    return skip


def _single_spaced(lines: Lines) -> Lines:
    """One space between cells, and none at either end of a line."""
    array = np.frombuffer(lines.data.replace(b"\t", b" ").replace(b"\r", b" "), np.uint8)
    array = array[(array != _SPACE) | np.append((array[1:] != _SPACE) & (array[1:] != NEWLINE), False)]
    return lines.rewritten(array.tobytes().replace(b"\n ", b"\n").removeprefix(b" "))


def _with_sound_quotes(lines: Lines, separator: str) -> tuple[Lines, bool]:
    """Hide the quotes of lines where they do not enclose cells: Polars would lose its place."""
    if b'"' not in lines.data:
        return lines, False
    opening, closing = positions(lines.quotes & ~lines.unquoted), positions(lines.quotes & lines.unquoted)
    borders = np.zeros(256, np.bool_)
    borders[[ord(separator), NEWLINE, RETURN, QUOTE]] = True
    stray = np.append(
        opening[~borders[lines.array[opening - 1]]], closing[~borders[lines.array[closing + 1]]]
    )
    unsound = lines.unclosed.copy()
    unsound[np.searchsorted(lines.ends, stray)] = True
    if not unsound.any():
        return lines, False
    quotes = np.append(opening, closing)
    array = lines.array.copy()
    array[quotes[unsound[np.searchsorted(lines.ends, quotes)]]] = ord(_LITERAL_QUOTE)
    return Lines(array.tobytes(), lines.ends, lines.numbers), True


def _with_quotes(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    return column.str.replace_all(_LITERAL_QUOTE, '"', literal=True).str.replace(r'^\s*"(.*)"\s*$', "$1")
