"""Delimited text: CSV in its many forms, and columns split by runs of spaces."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.formats.lines import NEWLINE, RETURN, Lines, just_after, just_before, positions
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.formats.splitting import without_undecodable
from bsimon.monitor.formats.table import Table

COMMENT_MARKS = ("#", "%", "//", "!", "@", "*", "--", "&", "```", ";", "$", "~", ">", "' ")
_SPACE = ord(" ")
_LITERAL_QUOTE = "\x1e"
"""Stands in for a quote that encloses no cell, as in `5" pipe`, while Polars reads."""
_SHEET_ERRORS = (b"#N/A", b"#DIV/0!", b"#VALUE!", b"#NUM!", b"#REF!", b"#NAME?", b"#NULL!")
_JUNK = r"^(?:[\W_]*|\W*(?:#|//).*)$"
_REMARK = r'^[\s"]*\p{L}[^0-9]*$'
"""Words after the last number. Had a cell before it been split in two, that number would be among them."""


class CountedLines(NamedTuple):
    """The lines that may be rows."""

    lines: Lines
    counts: Ints
    """(n,) the cells of each."""
    headers: int
    """1 if the first is the header."""
    has_literal_quotes: bool


def read_plain(lines: Lines, layout: TextLayout, types: dict[str, pl.DataType]) -> Table | None:
    """None unless every line but the header is a row with all its cells, quoted as the first one's are."""
    from bsimon.monitor.formats.uniform import read_uniform

    skip, mark = _passed_over(lines, layout), layout.separator
    decimal, is_text = "," if layout.decimal == "," else ".", [own == pl.String for own in types.values()]
    if skip[1:].any() or skip[-1] or all(is_text) or mark not in ",;\t|".replace(decimal, ""):
        return None
    cell, first = rf'(?:"([^"]*)"|([^"{mark}]*))[{mark}]'.encode(), int(skip[0])
    if not re.fullmatch(b"(?:%b){%d}" % (cell, len(types)), line := lines[first] + mark.encode()):
        return None
    cells = [own.span(own.lastindex or 0) for own in re.finditer(cell, line)]
    if (columns := read_uniform(lines, first, cells, is_text, decimal)) is None:
        return None
    filled = (
        own.replace("", None) if has_text and (own == "").any() else own
        for own, has_text in zip(columns, is_text, strict=True)
    )
    return _table(dict(zip(types, filled, strict=True)), lines.numbers[first:], layout)


def counted(lines: Lines, layout: TextLayout, report: Report) -> CountedLines:
    skip = _passed_over(lines, layout)
    # To cut a header off would copy all that follows. One that is as sound as a row is left to Polars.
    headers = int(skip[0] and _is_sound(lines[0], layout))
    skip[:headers] = False
    lines = without_undecodable(lines.select(~skip), report)
    if layout.separator == " ":
        lines = _single_spaced(lines)
    lines, literal_quotes = _with_sound_quotes(lines, layout.separator)
    separators = lines.find(ord(layout.separator))
    counts = lines.count(separators & lines.unquoted if b'"' in lines.data else separators) + 1
    return CountedLines(lines, counts, headers, literal_quotes)


def read_delimited(
    rows: CountedLines, layout: TextLayout, types: dict[str, pl.DataType], report: Report
) -> Table | None:
    """`types` are those of the columns. One that turns out to hold more than numbers is changed to text."""
    lines, counts, headers, literal_quotes = rows
    lines = lines.select(_well_formed(lines, counts, layout, report))
    if len(lines) == headers:
        return None
    columns = _read_csv(lines, layout, types, headers)
    # Polars makes a null of what it cannot read, and would take 1.234 for a fraction beside decimal commas.
    grouped = layout.decimal == "," and _has_thousands(lines)
    if gappy := [
        name for name, own in columns.items() if (grouped or own.has_nulls()) and own.dtype != pl.String
    ]:
        types |= dict.fromkeys(gappy, pl.String())
        columns = _read_csv(lines, layout, types, headers)
    if literal_quotes:
        columns = {name: _with_quotes(column) for name, column in columns.items()}
    return _table(columns, lines.numbers[headers:], layout)


def _table(columns: dict[str, pl.Series], numbers: Ints, layout: TextLayout) -> Table:
    told: dict[str, Any] = {"start": layout.start, "angles": layout.angles, "units": layout.units}
    state = layout.names[0] if layout.labels_only else None
    return Table(columns, numbers, decimal=layout.decimal, state=state, **told)


def _well_formed(lines: Lines, counts: Ints, layout: TextLayout, report: Report) -> Flags:
    width = len(layout.names)
    blank = lines.lengths < counts
    good = ((counts >= layout.fewest) & (counts <= width)) | (counts == layout.usual)
    if not good.all():
        surplus = np.flatnonzero(~good & ~blank & (counts > width))
        if len(surplus):
            text = lines.select(~good & ~blank & (counts > width)).text()
            mark = rf"\x{ord(layout.separator):02x}"
            cell = rf'(?:"[^"]*"|[^"{mark}])*{mark}'
            junk = text.str.replace(f"^(?:{cell}){{{width}}}", "").str.contains(
                _JUNK if layout.text[-1] else f"{_JUNK}|{_REMARK}"
            )
            good[surplus] = junk.to_numpy()
        for index in np.flatnonzero(~good & ~blank).tolist():
            line = lines[index].strip(b" \t\0\x1a").decode()
            blank[index] = not line or line.startswith(COMMENT_MARKS)
        bad = ~good & ~blank
        report.reject_all(
            "columns",
            bad,
            lines.numbers,
            lambda i: f"expected {width} cells but found {counts[i]} in {quote(_as_written(lines[i]))}",
        )
        # Prose below or within a table is no sign that the table is misread.
        is_prose = (2 * counts <= width) & (lines.array[lines.starts] >= ord("A"))
        report.faults -= int(np.count_nonzero(bad & is_prose))
    rows: Flags = good & ~blank
    return rows


def _read_csv(
    lines: Lines, layout: TextLayout, schema: dict[str, pl.DataType], headers: int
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


def _is_sound(line: bytes, layout: TextLayout) -> bool:
    """Whether no check of a row would take it out."""
    is_plain = line.isascii() and b'"' not in line and layout.separator != " " and layout.decimal != ","
    return is_plain and line.count(layout.separator.encode()) + 1 == len(layout.names) <= len(line)


def _as_written(line: bytes) -> bytes:
    return line.replace(_LITERAL_QUOTE.encode(), b'"')


def _has_thousands(lines: Lines) -> bool:
    pattern = r"(?:^|[^0-9.:])[1-9][0-9]{0,2}\.[0-9]{3}[^0-9]"
    return b"." in lines.data and pl.Series([lines.data.decode()]).str.contains(pattern).any()


def _passed_over(lines: Lines, layout: TextLayout) -> Flags:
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
            if initials[text[0]] == 1 and lines[0] == text:
                skip[0] = True
            elif initials[text[0]]:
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
