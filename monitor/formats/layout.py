"""Finds the table in the head of a text file: its separator, its header and its first row.

Rows are told from titles, units and comments by what their cells are, not by which tool wrote them.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from monitor.config.input import FieldsConfig, FormatConfig
from monitor.errors import UserError
from monitor.formats import limits, names
from monitor.formats.cells import GROUPED_BY_COMMA, GROUPED_BY_POINT, MISSING, SWITCHES, WRITTEN_NUMBER
from monitor.formats.report import setting
from monitor.formats.spellings import spelling_of
from monitor.formats.table import Decimal

NO_SEPARATOR = "\x1f"
COMMENT_MARKS = ("#", "%", "//", "!", "@", "*", "--", "&", ";", "$", "~", ">", "' ")
_SEPARATORS = ("\t", ";", "|", ",", " ", NO_SEPARATOR)
_UNIT = re.compile(
    r"[\[(].*[\])]|°.?|%.{0,3}|deg ?.?|[a-zµ]{1,4}[23²³]?/[a-z]{1,3}\^?[23²³]?|[kmµ]?(?:v|a|w|wh|pa|hz|g|m|s|n|bar)"
    r"|rpm|psi|ppm|nm|sec|units?|-",
    re.IGNORECASE,
)
_INTERVAL = re.compile(
    r"\W*(?:delta[ _]?[xt]|dt|sampl(?:e|ing)[ _](?:interval|period))[\s,;:=]+([0-9][0-9.e-]*)[\s,;0-9.e-]*",
    re.I,
)
_LABEL_HEADERS = ("state", "states", "label", "labels", "regime", "cluster", "mode", "dtraj")


class Kind(Enum):
    EMPTY = 0
    NUMBER = 1
    STAMP = 2
    TEXT = 3


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]
    header: str | None
    """The line that gave the names."""
    skip: int
    """Lines above the first row."""
    head: tuple[str, ...]
    """The header and the lines under it, which come again where files were put end to end."""
    text: tuple[bool, ...]
    """For each column, whether it began with something other than plain numbers."""
    fewest: int
    """Cells that a row must have. Some tools leave off empty columns of remarks."""
    usual: int
    """Cells in the first rows."""
    comments: tuple[str, ...]
    decimal: Decimal
    labels_only: bool
    interval: float | None
    """Seconds between rows, if a line above the header says so."""
    start: str | None
    certain: bool
    """False if what looks like the first row may yet turn out to be part of a title block."""


@dataclass(frozen=True)
class _Line:
    index: int
    cells: list[str]
    kinds: list[Kind]

    @property
    def readable(self) -> int:
        return self.kinds.count(Kind.NUMBER) + self.kinds.count(Kind.STAMP)


@dataclass(frozen=True)
class _Reading:
    """The head of a file under one separator."""

    separator: str
    comments: tuple[str, ...]
    header: _Line | None
    rows: list[_Line]
    skip: int

    @property
    def merit(self) -> tuple[bool, bool, float]:
        cells = [kind for row in self.rows for kind in row.kinds if kind != Kind.EMPTY]
        share = 1 - cells.count(Kind.TEXT) / max(len(cells), 1)
        return share > 0, self.header is not None, round(share, 1)


def infer_layout(lines: list[str], format: FormatConfig, fields: FieldsConfig) -> Layout | None:
    """None if the lines hold no row."""
    lines = [line.lstrip("\ufeff") for line in lines]
    given = names.label_columns(fields) | {
        names.fold(name) for name in (*(fields.features or ()), *fields.ignore)
    }
    wanted = frozenset(name for name in given if not name.isdigit())
    separators = (format.separator,) if format.separator else _SEPARATORS
    for marks in (COMMENT_MARKS, ()):  # Keys may begin with what is otherwise the mark of a comment.
        readings = [_read(lines, separator, marks, format, wanted) for separator in separators]
        if found := [reading for reading in readings if reading]:
            best = max(found, key=lambda reading: reading.merit)
            return _layout(lines, best, format, wanted)
    words = _read_words(lines, separators, format, wanted)
    return _layout(lines, words, format, wanted) if words else None


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line or len(line) > csv.field_size_limit() or "\r" in line:
        cells = line.split(None if separator == " " else separator)
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    if len(cells) > limits.COLUMNS and kind_of(cells[1].strip()) == Kind.NUMBER:
        raise UserError(f"the table has {len(cells):,} columns, and the limit is {limits.COLUMNS:,}")
    return [cell.strip() for cell in cells[: limits.COLUMNS + 1]]


def kind_of(cell: str) -> Kind:
    return _kind_of(cell) if len(cell) < 100 else Kind.TEXT


@lru_cache(maxsize=4096)
def _kind_of(cell: str) -> Kind:
    if cell.lower() in MISSING:
        return Kind.EMPTY
    if cell.lower() in SWITCHES or WRITTEN_NUMBER.match(cell):
        return Kind.NUMBER
    return Kind.STAMP if spelling_of(cell) else Kind.TEXT


def _split(index: int, line: str, separator: str) -> _Line:
    cells = split_cells(line, separator)
    return _Line(index, cells, [kind_of(cell) for cell in cells])


def _read(
    lines: list[str], separator: str, marks: tuple[str, ...], format: FormatConfig, wanted: frozenset[str]
) -> _Reading | None:
    marks = tuple(mark for mark in marks if mark != separator)
    plain = [
        (i, line) for i, line in enumerate(lines) if line.strip() and not line.lstrip().startswith(marks)
    ]
    if (
        separator not in (" ", NO_SEPARATOR)
        and not format.separator
        and all(separator not in line for _, line in plain)
    ):
        return None
    split = [_split(index, line, separator) for index, line in plain]
    rows = _rows(split)
    if not rows or (len(rows[0].cells) == 1 and separator != NO_SEPARATOR and not format.separator):
        return None
    header = None
    if format.header is not False:
        above = [line for line in split if line.index < rows[0].index]
        header = _best_header(above, rows[0], wanted)
        if header is None and (format.header or _is_numbered_header(rows)):
            header, rows = rows[0], rows[1:]
        elif header is None:
            header = _commented_header(lines, separator, marks, rows[0], wanted)
    if not rows:
        return None
    # Under the header, rows of units are passed over; anything else is a row, if a bad one.
    under = [line for line in split if header and header.index < line.index < rows[0].index]
    broken = [
        line.index
        for line in under
        if Kind.STAMP in line.kinds or 2 * line.readable >= len(line.cells) or len(line.cells) == 1
    ]
    return _Reading(separator, marks, header, rows, min([*broken, rows[0].index]))


def _rows(split: list[_Line]) -> list[_Line]:
    """The lines that are like most of the last ones: as wide, and with no text where those have none."""
    last = [line for line in split if line.readable][-20:]
    if not last:
        return []
    width = Counter(len(line.cells) for line in reversed(last)).most_common(1)[0][0]
    last = [line for line in last if len(line.cells) == width]
    if len(last) > 1 and last[0].kinds.count(Kind.TEXT) > last[-1].kinds.count(Kind.TEXT):
        del last[0]
    textual = [
        3 * sum(line.kinds[column] == Kind.TEXT for line in last) > len(last) for column in range(width)
    ]
    return [
        line
        for line in split
        if line.readable
        and (
            len(line.cells) == width
            or (len(line.cells) > width > 1 and Kind.NUMBER not in line.kinds[width:])
        )
        and all(free or kind != Kind.TEXT for free, kind in zip(textual, line.kinds, strict=False))
    ]


def _names_for(header: _Line, row: _Line) -> list[str] | None:
    """The header's cells, lined up with a row's; None if they cannot be."""
    cells = header.cells.copy()
    while len(cells) > len(row.cells) and not cells[-1]:
        cells.pop()
    filled = max((i + 1 for i, kind in enumerate(row.kinds) if kind in (Kind.NUMBER, Kind.STAMP)), default=0)
    if len(cells) == filled - 1 and len(cells) > 1:
        # The stamp has a space in it, or the header has no cell for the rows' own numbers.
        if row.kinds[:2] == [Kind.STAMP, Kind.STAMP]:
            return [cells[0], "time of day", *cells[1:]]
        return ["", *cells] if row.cells[0].isdigit() and not names.names_time(cells[0]) else None
    return (
        cells
        if filled <= len(cells) <= len(row.cells) + 1 + len(row.cells) // 4
        and len(row.cells) > 1
        or len(cells) == len(row.cells)
        else None
    )


def _best_header(above: list[_Line], row: _Line, wanted: frozenset[str]) -> _Line | None:
    def merit(line: _Line) -> tuple[bool, bool, bool, bool, int, int]:
        cells = [cell for cell in line.cells if cell]
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
        known = any(names.fold(cell) in wanted or names.names_time(cell) for cell in cells)
        # A title is seldom as wide as a wide table; between two wide lines, the lower one gives units.
        place = -line.index if len(cells) > 3 else line.index
        full = 2 * len(cells) > len(row.cells)
        return full, not line.readable, known, 2 * units <= len(cells), len(set(cells)), place

    def may_be(line: _Line) -> bool:
        named = Kind.TEXT in line.kinds and Kind.STAMP not in line.kinds
        return named and (not line.readable or line.kinds[0] != Kind.NUMBER) and bool(_names_for(line, row))

    return max(filter(may_be, above), key=merit, default=None)


def _is_numbered_header(rows: list[_Line]) -> bool:
    """Whether the first line is 0, 1, 2: what a data frame without names is saved with."""
    cells = rows[0].cells[1:] if rows[0].cells[0] == "" else rows[0].cells
    counts = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]
    return counts and len(rows) > 1 and not all(cell.isdigit() for cell in rows[1].cells)


def _commented_header(
    lines: list[str], separator: str, marks: tuple[str, ...], row: _Line, wanted: frozenset[str]
) -> _Line | None:
    found = []
    for index, line in enumerate(lines[: row.index]):
        if line.lstrip().startswith(marks):
            bare = line.lstrip("".join(marks) + " \t")
            # The mark may be a column's name, or be followed by a keyword: `#! FIELDS time x y`.
            keyless = re.sub(r"^(?:fields|columns):? +", "", bare, flags=re.IGNORECASE)
            options = [keyless, line] if separator != " " else [keyless]
            split = (_split(index, option, separator) for option in options)
            found += [
                option for option in split if len(option.cells) == len(row.cells) and not option.readable
            ]
    if separator == NO_SEPARATOR:
        found = [line for line in found if " " not in line.cells[0]]
    return _best_header(found, row, wanted)


def _read_words(
    lines: list[str], separators: tuple[str, ...], format: FormatConfig, wanted: frozenset[str]
) -> _Reading | None:
    """A table without a number in it: state labels, perhaps with keys."""
    plain = [(i, line) for i, line in enumerate(lines) if line.strip() and not line.startswith(COMMENT_MARKS)]
    if not plain:
        return None
    separator = next((mark for mark in separators if mark != " " and mark in plain[0][1]), NO_SEPARATOR)
    rows = [_split(index, line, separator) for index, line in plain]
    named = any(names.fold(cell) in wanted or names.fold(cell) in _LABEL_HEADERS for cell in rows[0].cells)
    header = rows.pop(0) if (named if format.header is None else format.header) else None
    return _Reading(separator, COMMENT_MARKS, header, rows, rows[0].index) if rows else None


def _layout(lines: list[str], reading: _Reading, format: FormatConfig, wanted: frozenset[str]) -> Layout:
    header, rows = reading.header, reading.rows
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    filled = max(
        (i + 1 for row in rows for i, kind in enumerate(row.kinds[:usual]) if kind != Kind.EMPTY), default=1
    )
    if header:
        cells = _names_for(header, rows[0]) or header.cells
        while len(cells) > filled and not cells[-1]:
            cells = cells[:-1]
    else:
        cells = [str(i + 1) for i in range(usual) if i < filled or i < usual - 1 or rows[0].cells[-1]]
    if len(cells) > limits.COLUMNS:
        raise UserError(f"the table has more columns than the limit of {limits.COLUMNS:,}")
    first = rows[0]
    known = header is not None and any(names.fold(cell) in wanted for cell in cells)
    opens = header is not None and header.index == 0 and first.index == 1 and len(set(header.cells)) > 2
    numeric = first.kinds[0] != Kind.TEXT and first.readable > 0
    placed = format.header is False or (len(cells) == 1 and not first.readable and header is not None)
    above = lines[: reading.skip]
    interval = next((_number(match[1]) for line in above if (match := _INTERVAL.fullmatch(line[:500]))), None)
    return Layout(
        separator=reading.separator,
        names=names.distinct(cells),
        header=lines[header.index] if header else None,
        skip=reading.skip,
        head=tuple(line for line in above[header.index :][:5] if line.strip()) if header else (),
        text=tuple(
            any(row.kinds[i] in (Kind.TEXT, Kind.STAMP) for row in rows if i < len(row.kinds))
            for i in range(len(cells))
        ),
        fewest=min(
            usual,
            len(cells) - (header is not None and names.words(cells[-1]) in (("comment",), ("comments",))),
        ),
        usual=usual,
        comments=reading.comments,
        decimal=format.decimal if format.decimal != "auto" else _decimal(reading),
        labels_only=len(cells) == 1 and not any(row.readable for row in rows),
        interval=interval,
        start=_start(above, reading.separator) if interval else None,
        certain=known
        or placed
        or (first.readable > 0 and (opens or numeric) and not _may_be_header(reading)),
    )


def _may_be_header(reading: _Reading) -> bool:
    cells = [cell for cell in reading.rows[0].cells if cell]
    return reading.header is None and len(reading.rows) == 1 and cells[:2] == ["0", "1"]


def _decimal(reading: _Reading) -> Decimal:
    """The mark that some cell uses in a way that cannot be a grouping of thousands."""
    cells = [
        cell.rstrip(",")
        for row in reading.rows
        for cell, kind in zip(row.cells, row.kinds, strict=True)
        if kind == Kind.NUMBER
    ]
    commas = [cell for cell in cells if re.fullmatch(r"[^,]*,[^,.]*", cell)]
    points = [cell for cell in cells if re.fullmatch(r"[^.]*\.[^,.]*", cell)]
    by_comma = any(not re.match(GROUPED_BY_COMMA, cell) for cell in commas)
    by_point = any(not re.match(GROUPED_BY_POINT, cell) for cell in points)
    if by_comma != by_point:
        return "," if by_comma else "."
    if commas and not by_comma and (points or reading.separator != ";"):
        raise UserError(
            f"{commas[0]!r} may be a fraction or a number of thousands; name the decimal mark with "
            f"{setting('format.decimal')}"
        )
    return "." if reading.separator == "," and not commas else "auto"


def _number(text: str) -> float | None:
    try:
        return float(text) if 1e-9 <= float(text) <= 1e6 else None
    except ValueError:
        return None


def _start(above: list[str], separator: str) -> str | None:
    """The last date and time that lines above the header give."""
    entries = {cells[0].lower(): cells[1] for line in above if len(cells := split_cells(line, separator)) > 1}
    start = f"{entries.get('date', '')} {entries.get('time', '')}".strip()
    return start if spelling_of(start) else None
