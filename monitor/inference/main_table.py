"""Finds the main table of a text, whatever stands above or below it, and the headers that come within it."""

import re
from collections.abc import Iterator

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.lines import NEWLINE, Lines, just_after
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.survey import Line

SEPARATORS = ("\t", ";", "|", ",")
"""In order of preference: a comma is the likeliest to stand inside cells."""
_AROUND = 100
"""Lines above and below the first row that are looked at closely."""
_PREFACE = 900
_FEW = 10
_TIME_NAMES = ["Time", "time", "Timestamp", "timestamp", "Date", "date"]


def with_short_preface(lines: Lines) -> Lines:
    """Of very many comments or blank lines before the table, only the first and the last can tell of it."""
    if len(lines) <= 2 * _PREFACE:
        return lines
    idle = (lines.lengths == 0) | lines.starting(b"# ") | lines.starting(b"% ") | lines.starting(b"@ ")
    place, end = np.arange(len(lines)), len(lines) if idle.all() else idle.argmin()
    return lines.select((place < _PREFACE) | (place >= end - _PREFACE))


def head_of(block: Lines, skip: int | None) -> tuple[list[str], list[str]]:
    """The lines up to some rows into the main table; and the same with those far above it left blank."""
    lines = block.between(
        0, (skip or 0) + min(limits.HEAD_LINES, max(_AROUND, int(np.searchsorted(block.ends, 1 << 20))))
    )
    rows = (
        np.flatnonzero(_like_most(lines)) if len(lines) > 4 * _FEW and skip is None else np.zeros(0, np.int64)
    )
    # The table begins where half of the next lines are like its rows.
    dense = np.flatnonzero(rows[_FEW // 2 :] - rows[: -(_FEW // 2)] <= _FEW)
    first = int(rows[dense[0]]) if len(dense) else skip or int(rows[:1].sum())
    most = max(3, int(np.searchsorted(lines.ends[first:] - lines.ends[min(first, len(lines) - 1)], 1 << 18)))
    stop = min(first + min(most, _AROUND), int(rows[-1]) + 1 if len(dense) else len(lines))
    every = [
        lines[index].decode(errors="replace").replace("\0", "") for index in range(min(stop, len(lines)))
    ]
    far = range(min(skip, len(every))) if skip else range(_AROUND // 2, first - _AROUND // 2)
    return every, ["" if index in far else line for index, line in enumerate(every)]


def _like_most(lines: Lines) -> Flags:
    """Which lines have about as many cells as those that hold most of the bytes, and begin as they do."""
    initials = lines.array[lines.starts]
    is_row = ~np.isin(initials, list(b"#%@")) & (lines.lengths > 0)
    numeric = np.isin(initials, list(b"0123456789-+. \t\"',;"))
    best, like, merits = 0.0, is_row, lines.lengths * is_row * (1 + 4 * numeric)
    for counts in _cell_counts(lines):
        weights = np.bincount(2 * counts + numeric, merits * (counts > 0))
        if weights.max() > 1.5 * best:
            best, (usual, is_numeric) = weights.max(), divmod(int(weights.argmax()), 2)
            like = is_row & (2 * counts >= usual) & (counts <= 2 * usual) & (numeric >= is_numeric)
        if merits.sum() <= 1.5 * best:  # No other separator could take its place.
            break
    has_clock = like & (lines.count(lines.find(ord(":"))) > 0)
    return has_clock if 2 * has_clock.sum() > like.sum() else like


def _cell_counts(lines: Lines) -> Iterator[Ints]:
    """For each line, how often each separator occurs; and last, how many words it has."""
    yield from (lines.count(lines.find(ord(mark))) for mark in SEPARATORS if ord(mark) in lines.data)
    gaps = lines.find(ord(" ")) | lines.find(ord("\t"))
    yield lines.count(just_after(gaps | lines.find(NEWLINE)) & ~gaps)


def anchors_of(layout: TextLayout) -> list[str]:
    """Names that another header of the same table would have too: the time's or first, and the last.

    Without a header, the rows so far may have been a preamble, which a live input cannot look past.
    """
    if not layout.head:
        return [] if layout.labels_only else _TIME_NAMES
    named = [name for name in layout.names if name in layout.head[0]]
    return [*filter(hints.names_time, named), *named][:1] + named[-1:]


def _may_have(lines: Lines, name: bytes, start: int) -> Flags | bool:
    """Which lines have the first letters of the name, from the byte `start` on."""
    if any(lines.data.find(letter, start) < 0 for letter in name):
        return False
    mask = lines.find(name[0])
    mask[: start >> 6] = 0
    mask[start >> 6] &= ~np.uint64((1 << (start & 63)) - 1)
    for letter in name[1:4]:
        if not (mask := just_after(mask) & lines.find(letter)).any():
            return False
    return lines.count(mask) > 0


def later_headers(lines: Lines, layout: TextLayout, anchors: list[str]) -> list[int]:
    """The lines that name the columns anew, as when a logger was restarted with another sensor."""
    found = np.zeros(len(lines), np.bool_)
    start = int(lines.ends[0]) if layout.head and lines[0] == layout.head[0].encode() else 0
    for name in map(str.encode, anchors):
        found |= _may_have(lines, name, start)
    if found.any() and layout.head:
        found &= ~(lines.starting(header := layout.head[0].encode()) & (lines.lengths == len(header)))
    if not found.any():
        return []
    cell = rf"(?:^|[\s,;|\"])(?:{'|'.join(map(re.escape, anchors))})(?:$|[\s,;|\"])".replace("\\ ", " ")
    found[found] = lines.select(found).text().str.contains(cell).to_numpy()
    headers = []
    for index in np.flatnonzero(found)[: 10 * limits.SHAPES].tolist():
        text = lines[index].decode(errors="replace")
        marks = (layout.separator, *SEPARATORS) if layout.head else SEPARATORS
        separator = next((own for own in marks if own in text), " ")
        line = Line.of(text.removeprefix("#! FIELDS").lstrip("\ufeff# "), separator)
        is_comment = text.startswith(layout.comments) and not "".join(layout.head).startswith(layout.comments)
        # A summary under the table has the names of the readings, but no time.
        is_timed, has_time = hints.names_time(anchors[0]), any(map(hints.names_time, line.cells))
        is_akin = has_time if is_timed else 2 * len(set(line.cells) & set(layout.names)) > len(layout.names)
        # Prose may speak of the time too.
        is_akin &= bool(layout.head) or separator != " " or len(line.cells) == layout.usual
        if line.is_names and is_akin and not is_comment:
            headers.append(index)
    return headers
