"""Figures under a table, which are none of its rows. Where rows have stamps, the lack of one shows that."""

import re

import numpy as np

from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference.kinds import Kind, is_epoch, kind_of, number_in
from bsimon.monitor.inference.survey import Line

_REACH = 40
_FEWEST_ROWS = 20
_WORDS = "summary|stat(istic)?s?|totals?|sum|count|m(in|ax)(imum)?|mean|median|av(era)?ge?|variance|range|rms"
_WORDS += r"|st(an)?d(ard)?\.? ?(dev(iation)?)?|summe|mittelwert"
_is_figure = re.compile(rf"(?i)[\[= -]*([a-z]+ )?({_WORDS})( [a-z]+)?[.:\]= ]*").fullmatch
_STEMS = (b"su", b"st", b"tot", b"cou", b"mi", b"ma", b"me", b"av", b"va", b"ra", b"rm")


def summary_lines(lines: Lines, layout: TextLayout, rows_before: int) -> list[int]:
    """Of the last lines of the input: those labelled as a mean or the like, and all under such a title."""
    start = max(len(lines) - _REACH, _FEWEST_ROWS - rows_before, 1)
    if start >= len(lines) or not _may_be_labelled(lines.data[lines.starts[start] :]):
        return []
    if _is_stamped(_split(lines, len(lines) - 1, layout)):
        return []
    found: list[int] = []
    for at in range(start, len(lines)):
        line = _split(lines, at, layout)
        label = next(filter(_is_figure, line.cells), None)
        # A mode or a machine may be called so too, but then it comes again.
        if not label or label in layout.names or lines.data.count(label.encode()) > 1 or _is_stamped(line):
            continue
        if not line.figures:
            return [*found, *range(at, len(lines))]
        found.append(at)
    return found


@np.errstate(over="ignore")
def ends_in_totals(table: Table) -> bool:
    """Whether the last row has no label, but holds the sum of each column."""
    if len(table) <= _FEWEST_ROWS:
        return False
    is_sum = False
    for column in table.columns.values():
        if kind_of(str(column[-1]).strip()) == Kind.NUMBER:
            numbers = to_numbers(column, table.decimal)[0]
            above, last = numbers[:-1], numbers[-1]
            if not np.isclose(np.nansum(above), last, rtol=1e-3, atol=0):
                return False
            is_sum |= bool(abs(last) > 2 * np.nanmax(np.abs(above), initial=0))
    return is_sum


def _may_be_labelled(text: bytes) -> bool:
    """A glance, since every small body has an end."""
    letters = text.translate(None, b"0123456789.,;:- \t").lower()
    return any(stem in letters for stem in _STEMS)


def _split(lines: Lines, at: int, layout: TextLayout) -> Line:
    return Line.of(lines[at].decode(errors="replace"), layout.separator)


def _is_stamped(line: Line) -> bool:
    return Kind.STAMP in line.kinds or any(is_epoch(number_in(cell)) for cell in line.cells[:2])
