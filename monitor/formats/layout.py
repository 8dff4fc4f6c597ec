"""How a delimited file is laid out, as its first lines show."""

import re
from collections import Counter
from dataclasses import dataclass

from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.cells import GROUPED_BY_COMMA, GROUPED_BY_POINT, without_junk
from bsimon.monitor.formats.kinds import Kind
from bsimon.monitor.formats.report import setting
from bsimon.monitor.formats.spellings import spelling_of
from bsimon.monitor.formats.survey import (
    FEW_ROWS,
    LABEL_HEADERS,
    NO_SEPARATOR,
    Line,
    Survey,
    lined_up,
    survey,
    survey_words,
)
from bsimon.monitor.formats.table import Decimal

COMMENT_MARKS = ("#", "%", "//", "!", "@", "*", "--", "&", "```", ";", "$", "~", ">", "' ")
_SEPARATORS = ("\t", ";", "|", ",")
"""In order of preference: a comma is the likeliest to stand inside cells."""
PATIENCE = 40
"""Lines to wait for while the layout is uncertain."""
_CODE = re.compile(r"-1|[0-9]{1,3}")
_INTERVAL = re.compile(
    r"\W*(?:delta[ _]?[xt]|dt|sampl(?:e|ing)[ _](?:interval|period))[\s,;:=]+"
    r"([0-9]{1,6}(?:[.,][0-9]+)?(?:e-[0-9])?)(?:[\s;][\s,;0-9.e-]*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]
    head: tuple[str, ...]
    """The header and the units under it, which come again where files were put end to end."""
    skip: int
    """Lines above the first row."""
    text: tuple[bool, ...]
    """For each column, whether it began with something other than numbers."""
    fewest: int
    usual: int
    """Cells that a row must have, and that most have. Tools leave off empty ends, or add junk."""
    comments: tuple[str, ...]
    decimal: Decimal
    labels_only: bool
    interval: float | None
    """Seconds between rows, if a line above the header says so."""
    start: str | None
    certain: bool
    """False if more lines might show that the first row is part of a title block."""

    def continues_with(self, text: str) -> bool:
        """Whether input that begins with this line has the same layout."""
        if not self.head or text == self.head[0]:
            return True
        line = Line.of(text, self.separator)
        fits = all(free or kind != Kind.TEXT for free, kind in zip(self.text, line.kinds, strict=False))
        return fits and len(line.cells) >= self.fewest and set(self.names).isdisjoint(line.cells)


def infer_layout(lines: list[str], format: FormatConfig, fields: FieldsConfig) -> Layout | None:
    """None if the lines hold no row."""
    given = names.label_columns(fields) | set(map(names.fold, (*(fields.features or ()), *fields.ignore)))
    wanted = frozenset(name for name in given if not name.isdigit())
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    separators = [*([format.separator] if format.separator else [*present, " "]), NO_SEPARATOR]
    for marks in (COMMENT_MARKS, ()):  # Keys may begin with what is otherwise the mark of a comment.
        surveys = (survey(lines, separator, marks, format.header, wanted) for separator in separators)
        if best := max(filter(None, surveys), key=lambda own: own.merit, default=None):
            return _layout(lines, best, format, fields, wanted)
    separator = format.separator or next(iter(present), NO_SEPARATOR)
    words = survey_words(lines, separator, COMMENT_MARKS, format.header, wanted)
    # Unless states were asked for, words are labels only if they repeat.
    if words and (fields.state or 2 * len({tuple(row.cells) for row in words.rows}) <= len(words.rows)):
        return _layout(lines, words, format, fields, wanted)
    return None


def _layout(
    lines: list[str], found: Survey, format: FormatConfig, fields: FieldsConfig, wanted: frozenset[str]
) -> Layout:
    header, rows = found.header, found.rows
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    cells = _column_names(found, usual)
    if header and len(rows) < FEW_ROWS and any(rows[0].cells[len(cells) :]) == (usual > len(cells)):
        usual = len(cells)
    remarks = header is not None and names.words(cells[-1]) in (("comment",), ("comments",))
    above = lines[: found.skip]
    matches = filter(None, (_INTERVAL.fullmatch(line[:500]) for line in above))
    interval = next((float(match[1].replace(",", ".")) for match in matches), None)
    # Where rows begin with a label, #7 may be one; a comment then needs a space after its mark.
    labelled = {names.fold(name) for name in (fields.key, fields.state) if name}
    spaced = rows[0].kinds[0] == Kind.TEXT or (
        len(cells) > 1 and bool(labelled & {"1", names.fold(cells[0])})
    )
    comments = tuple(mark.rstrip() + " " if spaced else mark for mark in found.comments)
    whole = (
        len(cells) == 1
        and fields.features is None
        and all(_CODE.fullmatch(row.cells[0]) for row in rows[:PATIENCE])
    )
    return Layout(
        separator=found.separator,
        names=names.distinct(cells),
        head=tuple(line for line in above[header.index :][:5] if line.strip()) if header else (),
        skip=_first_row(lines, found, comments) if spaced and not header else found.skip,
        text=tuple(
            any({Kind.TEXT, Kind.STAMP} & set(row.kinds[i : i + 1]) for row in rows)
            for i in range(len(cells))
        ),
        fewest=min(usual, len(cells) - remarks),
        usual=usual,
        comments=comments,
        decimal=format.decimal if format.decimal != "auto" else _decimal(found),
        labels_only=(len(cells) == 1 and not any(row.readable for row in rows))
        or (whole and _are_states(found)),
        interval=interval or None,
        start=_start(above, found.separator) if interval else None,
        certain=(format.header is False or _is_certain(lines, found, wanted))
        and not (whole and not header and not fields.state),
    )


def _first_row(lines: list[str], found: Survey, comments: tuple[str, ...]) -> int:
    """Takes in the rows above the first, which were passed over for a label that begins like a comment."""
    first = found.skip
    while first and not lines[first - 1].startswith(comments):
        if Line.of(lines[first - 1], found.separator).kinds[1:] != (found.rows[0].kinds[1:] or None):
            break
        first -= 1
    return first


def _are_states(found: Survey) -> bool:
    """Whether a lone column of whole numbers holds labels: so named, or few and counted from 0 or 1."""
    if found.header:
        return names.fold(found.header.cells[0]) in LABEL_HEADERS
    codes = [int(row.cells[0]) for row in found.rows[:PATIENCE]]
    return len(codes) >= PATIENCE // 2 >= len(set(codes)) and (min(codes) <= 1 or max(codes) < 10)


def _column_names(found: Survey, usual: int) -> list[str]:
    """Without the empty column that a separator at the end of each line makes."""
    filled = max((i + 1 for row in found.rows for i, cell in enumerate(row.cells[:usual]) if cell), default=1)
    if found.header is None:
        return [str(place) for place in range(1, max(filled, usual - 1) + 1)]
    *cells, last = lined_up(found.header, found.rows[0]) or found.header.cells
    cells.append(without_junk(last))
    named = max((i + 1 for i, cell in enumerate(cells) if cell), default=1)
    return cells[: max(named, filled)]


def _is_certain(lines: list[str], found: Survey, wanted: frozenset[str]) -> bool:
    header, first = found.header, found.rows[0]
    numeric = first.kinds[0] != Kind.TEXT and first.readable > 0
    if header is None:
        titled = any(line.strip() and not line.startswith(found.comments) for line in lines[: first.index])
        # A first line alone may be cut short, or a header of numbers.
        return numeric and not titled and len(found.rows) > 1
    opens = (header.index, first.index) == (0, 1) and len(set(header.cells)) > 2
    return numeric or opens or not wanted.isdisjoint(map(names.fold, header.cells))


def _decimal(found: Survey) -> Decimal:
    """The mark that some cell uses in a way that cannot be a grouping of thousands."""
    pairs = (pair for row in found.rows for pair in zip(row.cells, row.kinds, strict=True))
    cells = [cell.rstrip(",") for cell, kind in pairs if kind == Kind.NUMBER]
    commas = [cell for cell in cells if cell.count(",") == 1 and cell.rfind(".") < cell.find(",")]
    points = [cell for cell in cells if cell.count(".") == 1 and cell.rfind(",") < cell.find(".")]
    by_comma = any(not re.match(GROUPED_BY_COMMA, cell) for cell in commas)
    by_point = any(not re.match(GROUPED_BY_POINT, cell) for cell in points)
    if by_comma != by_point:
        return "," if by_comma else "."
    if commas and not by_comma and (points or found.separator != ";"):
        raise UserError(
            f"{commas[0]!r} may be a fraction or a number of thousands; name the decimal mark with "
            f"{setting('format.decimal')}"
        )
    return "." if found.separator == "," and not commas else "auto"


def _start(above: list[str], separator: str) -> str | None:
    """The last date and time that lines above the header give."""
    split = (Line.of(line, separator).cells for line in above)
    entries = {cells[0].lower(): cells[1] for cells in split if len(cells) > 1}
    start = f"{entries.get('date', '')} {entries.get('time', '')}".strip()
    return start if spelling_of(start) else None
