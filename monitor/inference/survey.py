"""Finds the rows and the header in the head of a text file, for one separator.

Rows are told from titles, units and comments by what their cells are, not by which tool wrote them.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.units import SWITCHES
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import Kind, kind_of, quantity_of

NO_SEPARATOR = "\x1f"
FEW_ROWS = 3
"""Fewer rows than this may all be bad ones, so they do not overrule a header."""
_UNIT = re.compile(
    r"[\[(].*[\])]|°.?|%.{0,3}|deg ?.?|[a-zµ]{1,4}[23²³]?/[a-z]{1,3}\^?[23²³]?"
    r"|[kmµ]?(?:v|a|w|wh|pa|hz|g|m|s|n|bar)|rpm|psi|ppm|nm|sec|units?|-",
    re.IGNORECASE,
)
LABEL_HEADERS = ("state", "states", "label", "labels", "regime", "cluster", "mode", "dtraj")


@dataclass(slots=True)
class Line:
    index: int
    cells: list[str]
    kinds: list[Kind]
    readable: int
    """How many cells are numbers or stamps."""
    figures: int
    """How many of those could not be names, as `No`, `on` and `12V` could."""

    @staticmethod
    def of(text: str, separator: str, index: int = 0) -> "Line":
        if separator == " ":
            text = text.replace("\t", " ").strip()
        if '"' not in text or len(text) > csv.field_size_limit() or "\r" in text:
            cells = text.split(None if separator == " " else separator)
        else:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        if len(cells) > limits.COLUMNS and kind_of(cells[limits.COLUMNS].strip()) == Kind.NUMBER:
            raise UserError(f"the table has {len(cells):,} columns, and the limit is {limits.COLUMNS:,}")
        cells = list(map(str.strip, cells[: limits.COLUMNS]))
        kinds = list(map(kind_of, cells))
        readable = kinds.count(Kind.NUMBER) + kinds.count(Kind.STAMP)
        words = [cell for cell in cells if cell[-1:] > "9" and _is_number_or_name(cell)]
        return Line(index, cells, kinds, readable, readable - len(words))

    @property
    def is_names(self) -> bool:
        return not self.figures and self.kinds.count(Kind.TEXT) > 1

    def mentions(self, wanted: frozenset[str]) -> bool:
        return any(names.fold(cell) in wanted or hints.names_time(cell) for cell in self.cells)


def _is_number_or_name(cell: str) -> bool:
    return cell.lower() in SWITCHES or bool(quantity_of(cell))


@dataclass(frozen=True)
class Survey:
    separator: str
    comments: tuple[str, ...]
    header: Line | None
    rows: list[Line]
    skip: int
    """Lines above the first row, good or bad."""

    @cached_property
    def merit(self) -> tuple[bool, float]:
        cells = [kind for row in self.rows for kind in row.kinds if kind != Kind.EMPTY]
        return self.header is not None, round(1 - cells.count(Kind.TEXT) / max(len(cells), 1), 1)


def survey(
    lines: list[str], separator: str, marks: tuple[str, ...], has_header: bool | None, wanted: frozenset[str]
) -> Survey | None:
    """`marks` begin comments, and `wanted` are the folded names that the user has mentioned."""
    marks = tuple(mark for mark in marks if mark != separator)
    split = [
        Line.of(line, separator, index)
        for index, line in enumerate(lines)
        if line.strip() and not line.lstrip().startswith(marks)
    ]
    split = split[: _end_of_table(split)]
    rows = _rows([line for line in split if line.figures or not line.readable or not line.mentions(wanted)])
    if not rows or (len(rows[0].cells) == 1 and separator != NO_SEPARATOR):
        return None
    header = None
    if has_header is not False:
        above = [line for line in split if line.index < rows[0].index]
        header = _best_header(above, rows[0], wanted) or _unequal_header(above, rows, separator)
        if header is None and (has_header or _is_numbered_header(rows)):
            header, rows = rows[0], rows[1:]
        elif header is None:
            header = _commented_header(lines, separator, marks, rows[0], wanted)
    if not rows:
        return None
    if header is None:
        return Survey(separator, marks, None, rows, rows[0].index)
    if len(header.cells) == 1 and len(rows) < FEW_ROWS and re.search("[,;\t]", header.cells[0]):
        return None
    # Under the header, rows of units are passed over; anything else is a row, if a bad one.
    skip = header.index + 1
    for line in split:
        if header.index < line.index < rows[0].index:
            if (
                Kind.STAMP in line.kinds
                or 2 * line.readable >= max(rows[0].readable, 1)
                or len(line.cells) != len(header.cells)
            ):
                break
            skip = line.index + 1
    return Survey(separator, marks, header, rows, skip)


def survey_words(
    lines: list[str], separator: str, marks: tuple[str, ...], has_header: bool | None, wanted: frozenset[str]
) -> Survey | None:
    """A table without a number in it: state labels, perhaps with keys."""
    rows = [
        Line.of(line, separator, index)
        for index, line in enumerate(lines)
        if line.strip() and not line.startswith(marks)
    ]
    if rows and has_header is None:
        has_header = any(names.fold(cell) in (*wanted, *LABEL_HEADERS) for cell in rows[0].cells)
    header = rows.pop(0) if rows and has_header else None
    return Survey(separator, marks, header, rows, rows[0].index) if rows else None


def lined_up(header: Line, row: Line) -> list[str] | None:
    """The header's cells, one for each of a row's; None if they cannot be."""
    cells, width = header.cells.copy(), len(row.cells)
    while len(cells) > width and not cells[-1]:
        cells.pop()
    needed = max((i + 1 for i, kind in enumerate(row.kinds) if kind in (Kind.NUMBER, Kind.STAMP)), default=0)
    if len(cells) == needed - 1 > 1:
        # The stamp has a space in it, or the header has no cell for the rows' own numbers.
        if row.kinds[:2] == [Kind.STAMP, Kind.STAMP]:
            return [cells[0], "time of day", *cells[1:]]
        return ["", *cells] if row.cells[0] in ("0", "1") and not hints.names_time(cells[0]) else None
    return cells if len(cells) == width or (width > 1 and needed <= len(cells) <= width + 1) else None


def _end_of_table(split: list[Line]) -> int:
    """Where the header comes again with other names, or the rows outgrow it. Else the number of lines."""
    first: dict[str, list[str]] = {}
    header = None
    for place, (line, below) in enumerate(pairwise(split)):
        if line.kinds[0] == Kind.TEXT and below.figures and line.is_names:
            header = line if len(below.cells) == len(line.cells) else None
            leading = next(filter(hints.names_time, line.cells), line.cells[0])
            if header and first.setdefault(leading, line.cells) != line.cells:
                return place
        elif header and len(line.cells) > len(header.cells) and _outgrows(split, header, place):
            return place
    return len(split)


def _outgrows(split: list[Line], header: Line, place: int) -> bool:
    """Whether the lines from here on are like the rows before them, but with further cells."""
    width, rows = len(header.cells), split[place:]
    is_alike = rows[0].figures > 0 and rows[0].kinds[:width] == split[place - 1].kinds
    return (
        is_alike and rows[0].index > header.index + FEW_ROWS and all(len(row.cells) > width for row in rows)
    )


def _rows(split: list[Line]) -> list[Line]:
    """The lines that are like most of the last ones: as wide, and with no text where those have none."""
    names_at = max((i for i, line in enumerate(split[:-2]) if line.is_names), default=0)
    last = [line for line in split[names_at:] if line.readable][-20:]
    last = last if len(last) > 1 else [line for line in split if line.readable][-20:]
    if not last:
        return []
    width = Counter(len(line.cells) for line in reversed(last)).most_common(1)[0][0]
    last = [line for line in last if len(line.cells) == width]
    if len(last) > 1 and last[0].kinds.count(Kind.TEXT) > last[-1].kinds.count(Kind.TEXT):
        del last[0]  # A header such as time,1,2.
    wordy = [3 * sum(line.kinds[column] == Kind.TEXT for line in last) > len(last) for column in range(width)]

    def is_row(line: Line) -> bool:
        # Figures such as the mean may stand above the header, but they leave the first cell empty.
        if line.index < split[names_at].index and line.kinds[0] == Kind.EMPTY != last[-1].kinds[0]:
            return False
        # So may a table of its own, such as a calibration, but that has no stamps.
        if (
            line.index < split[names_at].index
            and Kind.STAMP in last[-1].kinds
            and Kind.STAMP not in line.kinds
        ):
            return False
        junk_only = len(line.cells) > width > 1 and Kind.NUMBER not in line.kinds[width:]
        fits = all(free or kind != Kind.TEXT for free, kind in zip(wordy, line.kinds, strict=False))
        return line.readable > 0 and fits and (len(line.cells) == width or junk_only)

    return list(filter(is_row, split))


def _best_header(above: list[Line], row: Line, wanted: frozenset[str]) -> Line | None:
    def may_be(line: Line) -> bool:
        named = Kind.TEXT in line.kinds and Kind.STAMP not in line.kinds
        numbered = line.kinds[0] == Kind.NUMBER and line.cells[0].lower() not in SWITCHES
        return named and not numbered and lined_up(line, row) is not None

    def merit(line: Line) -> tuple[int, ...]:
        cells = [cell for cell in line.cells if cell]
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
        varied = 2 * len(set(cells)) > len(row.cells)
        # A title is seldom as wide as a wide table; between two wide lines, the lower one gives units.
        place = -line.index if len(cells) > 3 else line.index
        adjoins = not any(other.figures for other in above if other.index > line.index)
        named = line.mentions(wanted)
        return varied, not line.figures, adjoins, named, 2 * units <= len(cells), len(set(cells)), place

    return max(filter(may_be, above), key=merit, default=None)


def _unequal_header(above: list[Line], rows: list[Line], separator: str) -> Line | None:
    """Names above rows that leave off their empty ends, or that are bad."""
    if not above or separator == " " or not above[-1].is_names:
        return None
    # A title is narrower than the table too, but does not name the column of its stamps.
    is_timed = hints.names_time(above[-1].cells[0]) and rows[0].kinds[0] == Kind.STAMP
    return (
        above[-1] if len(rows) < FEW_ROWS or len(above[-1].cells) > len(rows[0].cells) or is_timed else None
    )


def _is_numbered_header(rows: list[Line]) -> bool:
    """Whether the first line is 0, 1, 2: what a data frame without names is saved with."""
    cells = rows[0].cells[1:] if rows[0].cells[0] == "" else rows[0].cells
    counts = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]
    return counts and len(rows) > 1 and not all(cell.isdigit() for cell in rows[1].cells)


def _commented_header(
    lines: list[str], separator: str, marks: tuple[str, ...], row: Line, wanted: frozenset[str]
) -> Line | None:
    found = []
    for index, line in enumerate(lines[: row.index]):
        if line.lstrip().startswith(marks):
            # The mark may be followed by a keyword, as in `#! FIELDS time x y`, or be a column's name.
            bare = re.sub(r"(?i)^(?:fields|columns):? +", "", line.lstrip("".join(marks) + " \t"))
            for option in [bare] if separator == " " else [bare, line]:
                own = Line.of(option, separator, index)
                prose = separator == NO_SEPARATOR and " " in option.strip()
                if len(own.cells) == len(row.cells) and not own.figures and not prose:
                    found.append(own)
    return _best_header(found, row, wanted)
