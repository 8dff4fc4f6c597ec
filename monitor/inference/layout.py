"""How a delimited file is laid out, as its first lines show."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.cells import GROUPED_BY_COMMA, GROUPED_BY_POINT, without_junk
from bsimon.monitor.formats.delimited import COMMENT_MARKS
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.report import setting
from bsimon.monitor.formats.schema import Angles, Decimal, TextLayout
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import Kind, is_epoch, number_in
from bsimon.monitor.inference.main_table import SEPARATORS, head_of
from bsimon.monitor.inference.spellings import is_stamp
from bsimon.monitor.inference.survey import (
    FEW_ROWS,
    LABEL_HEADERS,
    NO_SEPARATOR,
    Line,
    Survey,
    lined_up,
    survey,
    survey_words,
)

PATIENCE = 40
"""Lines to wait for while the layout is uncertain."""
MOST_WAITING = 2000
"""Lines of a live stream that may wait for its table to begin."""
_CODE = re.compile(r"-1|[0-9]{1,3}")
_INTERVAL = re.compile(
    r"\W*(?:delta[ _]?[xt]|dt|sampl(?:e|ing)[ _](?:interval|period))[\s,;:=]+"
    r"([0-9]{1,6}(?:[.,][0-9]+)?(?:e-[0-9])?)(?:[\s;][\s,;0-9.e-]*)?",
    re.IGNORECASE,
)

_LEGEND = re.compile(
    r'@\s*(?:[xy]axis\s+label|s(\d+)\s+legend)\s+"(.*)"|[#%]\s*col(?:umn)?\s*(\d+)\s*[:=]\s*(.*)', re.I
)
_BOUND = re.compile(r"#! SET (min|max)_(\S+) +(\S+)")


class Found(NamedTuple):
    layout: TextLayout
    skip: int
    """Lines above the first row."""
    patience: int
    """How many rows to wait for, since more lines might show that these are part of a title block."""


def infer_layout(block: Lines, format: FormatConfig, fields: FieldsConfig) -> Found | None:
    """None if the lines hold no row."""
    every, lines = head_of(block, format.skip)
    given = hints.label_columns(fields) | set(map(names.fold, (*(fields.features or ()), *fields.ignore)))
    wanted = frozenset(name for name in given if not name.isdigit())
    if format.header is None and any(line[:1] in "@#%" and _LEGEND.fullmatch(line.strip()) for line in every):
        # The comments name the columns one by one, so none of them is a header.
        lines = ["" if line.startswith(("@", "#", "%")) else line for line in lines]
    present = [mark for mark in SEPARATORS if any(mark in line for line in lines)]
    spaces = [" "] * any(" " in line or "\t" in line for line in lines)
    separators = [*([format.separator] if format.separator else present + spaces), NO_SEPARATOR]
    for marks in (COMMENT_MARKS, ()):  # Keys may begin with what is otherwise the mark of a comment.
        best = None
        for separator in separators:
            # Other separators may do better. Whole lines as cells are only better than having no header.
            if best and best.merit >= (True, 0 if separator == NO_SEPARATOR else 0.9):
                break
            found = survey(lines, separator, marks, format.header, wanted)
            best = found if found and (best is None or found.merit > best.merit) else best
        if best:
            return _layout(every, best, format, fields, wanted)
    separator = format.separator or next(iter(present), NO_SEPARATOR)
    words = survey_words(lines, separator, COMMENT_MARKS, format.header, wanted)
    # Unless states were asked for, words are labels only if they repeat.
    if words and (fields.state or 2 * len({tuple(row.cells) for row in words.rows}) <= len(words.rows)):
        return _layout(every, words, format, fields, wanted)
    return None


def of_header(text: str, format: FormatConfig, known: TextLayout | None) -> TextLayout | None:
    """The layout that a header alone promises, for rows that are still to come."""
    separator = format.separator or next((mark for mark in SEPARATORS if mark in text), " " * bool(known))
    line = Line.of(text, separator) if separator and format.header is not False else None
    if line is None or not line.is_names or text.startswith(("{", "<")):
        return None
    columns = names.distinct(line.cells[: -1 if not line.cells[-1] else None])
    layout = TextLayout(
        separator, columns, (text,), (False,) * len(columns), len(columns), len(columns), ("# ",)
    )
    return replace(layout, decimal=known.decimal if known else format.decimal)


def continues(layout: TextLayout, text: str, exactly: bool = False) -> bool:
    """Whether input that begins with this line has the same layout: as far as is known, or `exactly`."""
    if layout.head and text == layout.head[0]:
        return True
    line = Line.of(text, layout.separator)
    if (exactly and not layout.fewest <= len(line.cells) <= layout.usual) or (
        line.is_names and not any(layout.text)
    ):
        return False
    if not (layout.head or exactly):
        return not line.is_names or line.readable > 0
    fits = all(free or kind != Kind.TEXT for free, kind in zip(layout.text, line.kinds, strict=False))
    is_guess = (
        not any(layout.text) and line.readable > 0
    )  # A header alone does not say which cells are words.
    return (
        (fits or is_guess)
        and len(line.cells) >= layout.fewest
        and (not layout.head or set(layout.names).isdisjoint(line.cells))
    )


def _layout(
    lines: list[str], found: Survey, format: FormatConfig, fields: FieldsConfig, wanted: frozenset[str]
) -> Found:
    header, rows = found.header, found.rows
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    cells = _column_names(found, usual)
    is_outgrown = all(Kind.NUMBER in row.kinds[len(cells) :] for row in rows)
    if (
        header
        and (is_outgrown or len(rows) < FEW_ROWS)
        and any(rows[0].cells[len(cells) :]) == (usual > len(cells))
    ):
        usual = len(cells)
    remarks = header is not None and hints.words(cells[-1]) in (("comment",), ("comments",))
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
    columns = names.distinct(cells if header else _with_legends(cells, above))
    is_commented = header is not None and lines[header.index].startswith(found.comments)
    wordy = (Kind.TEXT, Kind.STAMP)
    layout = TextLayout(
        separator=found.separator,
        names=columns,
        head=tuple(line for line in above[header.index :][:5] if line.strip()) if header else (),
        text=tuple(
            any(kind in wordy for row in rows for kind in row.kinds[i : i + 1]) for i in range(len(cells))
        ),
        fewest=min(usual, len(cells) - remarks),
        usual=usual,
        comments=comments,
        decimal=format.decimal if format.decimal != "auto" else _decimal(found),
        labels_only=(len(cells) == 1 and not any(row.readable for row in rows))
        or (whole and _are_states(found, is_commented)),
        interval=interval or None,
        start=_start(above, found.separator) if interval else None,
        units=tuple(zip(columns, Line.of(above[header.index + 1], found.separator).cells, strict=False))
        if header and header.index + 1 < len(above)
        else (),
        angles=_angles(lines[: rows[0].index], columns),
    )
    certain = format.header is False or _is_certain(lines, found, wanted)
    skip = _first_row(lines, found, comments) if spaced and not header else found.skip
    if certain and not (whole and not fields.state and (is_commented or not header)):
        return Found(layout, skip, 0)
    return Found(layout, skip, PATIENCE if header or labelled or not _are_settings(rows) else MOST_WAITING)


def _are_settings(rows: list[Line]) -> bool:
    """Whether the rows look like a logger's preamble: `Range : 10`, or each under a name of its own."""
    is_paired = all(row.cells[0].endswith(":") or {":", "="} & set(row.cells) for row in rows)
    is_named = rows[0].kinds[0] == Kind.TEXT and len({row.cells[0] for row in rows}) == len(rows)
    return len(rows[0].cells) > 1 and (is_paired or is_named)


def _with_legends(cells: list[str], above: list[str]) -> list[str]:
    """With the names that comments give column by column, as in a plot for Grace."""
    named = {}
    for match in filter(None, (_LEGEND.fullmatch(line.strip()) for line in above)):
        place = int(match[3]) - 1 if match[3] else int(match[1]) + 1 if match[1] else int("yaxis" in match[0])
        named[place] = match[4] if match[3] else match[2]
    return [named.get(place, cell) for place, cell in enumerate(cells)]


def _angles(above: list[str], columns: tuple[str, ...]) -> Angles:
    """PLUMED gives the bounds of each variable that goes round."""
    bounds = {}
    for match in filter(None, map(_BOUND.match, above)):
        factor = match[3].removesuffix("pi").rstrip("*")
        number = number_in(factor + "1" * (factor in ("", "+", "-")))
        bounds[match[1], match[2]] = number * (math.pi if match[3].endswith("pi") else 1)
    turns = ((name, bounds.get(("max", name), 0) - bounds.get(("min", name), math.nan)) for name in columns)
    return tuple((name, turn) for name, turn in turns if 0 < turn < math.inf)


def _first_row(lines: list[str], found: Survey, comments: tuple[str, ...]) -> int:
    """Takes in the rows above the first, which were passed over for a label that begins like a comment."""
    first = found.skip
    while first and not lines[first - 1].startswith(comments):
        if Line.of(lines[first - 1], found.separator).kinds[1:] != (found.rows[0].kinds[1:] or None):
            break
        first -= 1
    return first


def _are_states(found: Survey, is_commented: bool) -> bool:
    """Whether a lone column of whole numbers holds labels: so named, or few and counted from 0 or 1."""
    if found.header and (
        (is_named := names.fold(found.header.cells[0]) in LABEL_HEADERS) or not is_commented
    ):
        return is_named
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
        is_settled = numeric and not titled and len(found.rows) > 1
        # Only further rows show whether such a number is the time.
        return is_settled and not any(is_epoch(number_in(cell)) for cell in first.cells)
    opens = (header.index, first.index) == (0, 1) and len(set(header.cells)) > 2
    return numeric or opens or not wanted.isdisjoint(map(names.fold, header.cells))


def _decimal(found: Survey) -> Decimal:
    """The mark that some cell uses in a way that cannot be a grouping of thousands."""
    pairs = (pair for row in found.rows for pair in zip(row.cells, row.kinds, strict=True))
    cells = [cell for cell, kind in pairs if kind is Kind.NUMBER]
    commas = list(_marked(cells, ",", "."))
    by_comma = any(not re.match(GROUPED_BY_COMMA, cell) for cell in commas)
    by_point = any(not re.match(GROUPED_BY_POINT, cell) for cell in _marked(cells, ".", ","))
    if by_comma != by_point:
        return "," if by_comma else "."
    if commas and not by_comma and (any(_marked(cells, ".", ",")) or found.separator != ";"):
        raise UserError(
            f"{commas[0]!r} may be a fraction or a number of thousands; name the decimal mark with "
            f"{setting('format.decimal')}"
        )
    return "." if found.separator == "," and not commas else "auto"


def _marked(numbers: list[str], mark: str, other: str) -> Iterator[str]:
    """Without their units, those that have the mark once, and the other one only before it."""
    for cell in numbers:
        if mark in cell:
            bare = cell if cell[-1].isdigit() else re.sub(r"\D+$", "", cell)
            if bare.count(mark) == 1 and bare.rfind(other) < bare.find(mark):
                yield bare


def _start(above: list[str], separator: str) -> str | None:
    """The last date and time that lines above the header give."""
    split = (Line.of(line, separator).cells for line in above)
    entries = {cells[0].lower(): cells[1] for cells in split if len(cells) > 1}
    start = f"{entries.get('date', '')} {entries.get('time', '')}".strip()
    return start if is_stamp(start) else None
