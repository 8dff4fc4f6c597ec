"""Delimited text: CSV in its many forms, and columns split by runs of spaces."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Flags
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.layout import COMMENT_MARKS, PATIENCE, Layout, infer_layout
from bsimon.monitor.formats.lines import NEWLINE, NO_LINES, RETURN, Lines, just_after, just_before, positions
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.splitting import LineSplitter, join_quoted, without_undecodable
from bsimon.monitor.formats.table import NO_TABLE, Table

_SPACE = ord(" ")
_LITERAL_QUOTE = "\x1e"
"""Stands in for a quote that encloses no cell, as in `5" pipe`, while Polars reads."""
_HEAD_BYTES = 1 << 18
_NAMES = re.compile(r"[^,;\t|{<]*(?:[,;\t|][^,;\t|]*)+")
_SHEET_ERRORS = (b"#N/A", b"#DIV/0!", b"#VALUE!", b"#NUM!", b"#REF!", b"#NAME?", b"#NULL!")
_JUNK = r"^(?:[\W_]*|\W*(?:#|//).*)$"


class DelimitedReader:
    def __init__(
        self, format: FormatConfig, fields: FieldsConfig, as_text: Callable[[str], bool], report: Report
    ) -> None:
        self._format, self._fields, self._as_text, self._report = format, fields, as_text, report
        self._layout: Layout | None = None
        self._schema: dict[str, pl.DataType] = {}
        self._rows = 0
        self._lone_header = ""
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
        data = b"\n".join([*payloads, b""])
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
        known = self._layout
        if not len(lines) or (known and known.continues_with(lines[0].decode(errors="replace"))):
            self._at_head = not len(lines)
            return lines
        lines = _with_short_preface(lines)
        count = min(len(lines), limits.HEAD_LINES, max(3, int(np.searchsorted(lines.ends, _HEAD_BYTES))))
        head = [lines[index].decode(errors="replace") for index in range(count)]
        layout = self._infer(head)
        enough = final or count < len(lines)
        if known and not (layout and layout.head and set(layout.names) & set(known.names)):
            # Not another header, so a bad row; or a title, with the header still to come.
            if layout or enough or count >= PATIENCE:
                self._at_head = False
                return lines
        elif layout and (layout.certain or enough or count - layout.skip >= PATIENCE):
            self._adopt(layout)
            return lines.split(layout.skip)[1]
        elif enough:
            self._take_as_header(
                [line for line in head if line.strip() and line[0] != "#"], count == len(lines)
            )
            return NO_LINES
        self._head = lines
        return NO_LINES

    def _infer(self, head: list[str]) -> Layout | None:
        layout = infer_layout(head, self._format, self._fields)
        if self._lone_header and layout and not layout.head:
            headed = infer_layout([self._lone_header, *head], self._format, self._fields)
            if headed and headed.head:
                return replace(headed, skip=max(headed.skip - 1, 0))
        return layout

    def _take_as_header(self, rowless: list[str], whole: bool) -> None:
        """A body may bring the header alone, for those that follow."""
        if whole and len(rowless) == 1 and _NAMES.fullmatch(rowless[0][:10_000]):
            self._lone_header = rowless[0]
        elif rowless or not whole:
            raise UserError(
                f"found no table in text that begins {quote(rowless[0] if rowless else '')}; "
                f"{setting('format.type')} and {setting('format.separator')} say what the input is"
            )

    def _adopt(self, layout: Layout) -> None:
        self._layout, self._at_head = layout, False
        self._schema = {
            name: pl.String() if text or self._as_text(name) or self._as_text(str(position)) else pl.Float64()
            for position, (name, text) in enumerate(zip(layout.names, layout.text, strict=True), 1)
        }
        if not layout.head:
            self._report.note("There is no header: columns are called 1, 2, 3 and so on.")

    def _parse(self, lines: Lines, layout: Layout) -> Table:
        skip = _passed_over(lines, layout)
        # To cut a header off would copy all that follows. One that is as sound as a row is left to Polars.
        headers = int(len(lines.data) > _HEAD_BYTES and skip[0] and _is_sound(lines[0], layout))
        skip[:headers] = False
        lines = without_undecodable(lines.select(~skip), self._report)
        if layout.separator == " ":
            lines = _single_spaced(lines)
        lines, literal_quotes = _with_sound_quotes(lines, layout.separator)
        lines = lines.select(self._well_formed(lines, layout))
        if len(lines) == headers:
            return NO_TABLE
        columns = self._columns(lines, layout, headers)
        if literal_quotes:
            columns = {name: _with_quotes(column) for name, column in columns.items()}
        table = Table(columns, lines.numbers[headers:], decimal=layout.decimal)
        if layout.interval:
            elapsed = np.arange(self._rows, self._rows + len(table)) * round(layout.interval * 1e9)
            table = replace(table, elapsed=elapsed, start=layout.start)
        self._rows += len(table)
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
                junk = text.str.replace(f"^(?:{cell}){{{width}}}", "").str.contains(_JUNK)
                good[surplus] = junk.to_numpy()
            for index in np.flatnonzero(~good & ~blank).tolist():
                line = lines[index].strip(b" \t\0\x1a").decode()
                blank[index] = not line or line.startswith(COMMENT_MARKS)
            self._report.reject_all(
                "columns",
                ~good & ~blank,
                lines.numbers,
                lambda i: f"expected {width} cells but found {counts[i]} in {quote(_as_written(lines[i]))}",
            )
        rows: Flags = good & ~blank
        return rows

    def _columns(self, lines: Lines, layout: Layout, headers: int) -> dict[str, pl.Series]:
        columns = _read_csv(lines, layout, self._schema, headers)
        gappy = [name for name, column in columns.items() if column.has_nulls() and column.dtype != pl.String]
        if layout.decimal == "," and _has_thousands(lines):  # Polars would take 1.234 for a fraction.
            gappy = [name for name, dtype in self._schema.items() if dtype != pl.String]
        if gappy:
            # Polars makes a null of what it cannot read. Such columns are read as text, now and from now on.
            self._schema |= dict.fromkeys(gappy, pl.String())
            return _read_csv(lines, layout, self._schema, headers)
        return columns

    def state(self) -> dict[str, Any]:
        return {
            "layout": msgspec.to_builtins(self._layout),
            "rows": self._rows,
            "lone_header": self._lone_header,
            "splitter": self._splitter.state(),
            "open_cell": self._open_cell.state(),
            "head": self._head.state(),
            "at_head": self._at_head,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["layout"]:
            self._adopt(msgspec.convert(state["layout"], Layout))
        self._rows, self._at_head, self._lone_header = state["rows"], state["at_head"], state["lone_header"]
        self._splitter.restore(state["splitter"])
        self._open_cell, self._head = Lines.restored(state["open_cell"]), Lines.restored(state["head"])


def _read_csv(
    lines: Lines, layout: Layout, schema: dict[str, pl.DataType], headers: int
) -> dict[str, pl.Series]:
    frame = pl.read_csv(
        lines.data,
        has_header=False,
        skip_lines=headers,
        schema=schema,
        separator=layout.separator,
        decimal_comma=layout.decimal == ",",
        ignore_errors=True,
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
    )
    return dict(zip(schema, frame.get_columns(), strict=True))


def _is_sound(line: bytes, layout: Layout) -> bool:
    """Whether no check of a row would take it out."""
    is_plain = line.isascii() and b'"' not in line and layout.separator != " " and layout.decimal != ","
    return is_plain and line.count(layout.separator.encode()) + 1 == len(layout.names) <= len(line)


def _with_short_preface(lines: Lines) -> Lines:
    """Of many comments before the table, only the first and the last can hold its header."""
    kept = limits.HEAD_LINES // 4
    if len(lines) <= 2 * kept:
        return lines
    idle = lines.lengths == 0
    for mark in (b"#", b"%", b"@"):  # Followed by anything but a space, it may begin a key.
        idle |= lines.starting(mark + b" ") | (lines.starting(mark) & (lines.lengths == 1))
    preface = len(lines) if idle.all() else int(idle.argmin())
    place = np.arange(len(lines))
    return lines.select((place < kept) | (place >= preface - kept))


def _as_written(line: bytes) -> bytes:
    return line.replace(_LITERAL_QUOTE.encode(), b'"')


def _has_thousands(lines: Lines) -> bool:
    pattern = r"(?:^|[^0-9.:])[1-9][0-9]{0,2}\.[0-9]{3}[^0-9]"
    return b"." in lines.data and pl.Series([lines.data.decode()]).str.contains(pattern).any()


def _passed_over(lines: Lines, layout: Layout) -> Flags:
    """Comments, and the header where it comes again."""
    skip = np.zeros(len(lines), np.bool_)
    initials = np.bincount(lines.array[lines.starts], minlength=256)
    for mark in layout.comments:
        if initials[ord(mark[0])]:
            skip |= lines.starting(mark.encode())
            if mark == "#":
                for error in _SHEET_ERRORS:
                    skip &= ~lines.starting(error)
            elif mark in ("--", "*") and (mark, layout.separator) != ("*", " "):  # A missing reading.
                skip &= ~lines.starting((mark + layout.separator).encode())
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
    quotes, outside = lines.quotes, lines.unquoted
    inner = ~(quotes | lines.find(ord(separator)) | lines.find(NEWLINE) | lines.find(RETURN))
    stray = np.asarray(
        (quotes & ~outside & just_after(inner)) | (quotes & outside & just_before(inner)), np.uint64
    )
    unsound = lines.unclosed | (lines.count(stray) > 0)
    if not unsound.any():
        return lines, False
    places, array = positions(quotes), lines.array.copy()
    array[places[unsound[np.searchsorted(lines.ends, places)]]] = ord(_LITERAL_QUOTE)
    return Lines(array.tobytes(), lines.ends, lines.numbers), True


def _with_quotes(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    return column.str.replace_all(_LITERAL_QUOTE, '"', literal=True).str.replace(r'^\s*"(.*)"\s*$', "$1")
