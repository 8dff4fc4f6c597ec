"""Finds the parts of Influx lines: the series, each field's name and value, and the stamp."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.monitor.formats.lines import NEWLINE, QUOTE, RETURN, Lines, split_text, total
from bsimon.monitor.formats.numerals import Bytes, byte_at, number_at

Spans = NDArray[np.int32]
"""(n, 2) where pieces of the bytes start and stop."""
IDLE, UNSOUND, WIDE = 0, -1, -2
"""A line is empty or a comment; or it breaks the syntax; or it has too many fields."""
_TAB, _SPACE, _COMMA, _EQUALS, _BACKSLASH, _HASH, _MINUS, _POINT, _ZERO, _NINE = b"\t ,=\\#-.09"
_SIGNED, _UNSIGNED = b"iu"


class Parts(NamedTuple):
    counts: Ints
    """(lines,) how many fields each has, or else `IDLE`, `UNSOUND` or `WIDE`."""
    series: Spans
    """Of each line: its measurement and tags."""
    stamps: Spans
    names: Spans
    """Of each field of the sound lines, in order."""
    values: Spans
    """Without quotes, or the letter that marks an integer."""
    numbers: Floats
    """(fields,) NaN where the value is not plainly a number."""
    is_quoted: Flags


def parts_of(lines: Lines, most: int) -> Parts:
    """A line may have `most` tags and fields."""
    room = total(lines.data, _EQUALS)
    spans = (np.empty((size, 2), np.int32) for size in (len(lines), len(lines), room, room))
    parts = Parts._make([np.empty(len(lines), np.int64), *spans, np.empty(room), np.empty(room, np.bool_)])
    fields = _scan(lines.array, lines.starts, most, parts)
    return Parts._make([*parts[:3], *(each[:fields] for each in parts[3:])])


def text_at(lines: Lines, spans: Spans) -> pl.Series:
    text = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) + len(spans), np.uint8)
    _copy(lines.array, spans, text)
    return split_text(str(text[:-1].data, "utf-8"))[: len(spans)]


@kernel
def _copy(data: Bytes, spans: Spans, text: Bytes) -> None:
    """Each span becomes a line of the text."""
    length = 0
    for span in range(len(spans)):
        for at in range(spans[span, 0], spans[span, 1]):
            text[length], length = byte_at(data, at), length + 1
        text[length], length = NEWLINE, length + 1


@inline
def _is_space(byte: int) -> bool:
    return byte == _SPACE or _TAB <= byte <= RETURN


@inline
def _past_spaces(data: Bytes, at: int) -> int:
    while _is_space(byte_at(data, at)) and byte_at(data, at) != NEWLINE:
        at += 1
    return at


@inline
def _next(data: Bytes, at: int) -> int:
    """A backslash takes the following byte with it, unless that ends the line."""
    return at + 1 + (byte_at(data, at) == _BACKSLASH and byte_at(data, at + 1) != NEWLINE)


@inline
def _ends_word(byte: int) -> bool:
    return _is_space(byte) or byte in (_COMMA, _EQUALS)


@kernel
def _past_name(data: Bytes, at: int) -> int:
    while not _ends_word(byte_at(data, at)):
        at = _next(data, at)
    return at


@inline
def _past_value(data: Bytes, at: int, parts: Parts, field: int) -> int:
    """Notes the value. Returns `at` if there is none."""
    start, parts.numbers[field] = at, np.nan
    parts.is_quoted[field] = byte_at(data, at) == QUOTE
    if parts.is_quoted[field]:
        at += 1
        while byte_at(data, at) not in (QUOTE, NEWLINE):
            at = _next(data, at)
        parts.values[field, 0], parts.values[field, 1] = start + 1, at
        return at + 1 if byte_at(data, at) == QUOTE else start
    end, number = number_at(data, at, _POINT)
    at = max(at, end)
    while not (_ends_word(byte_at(data, at)) or byte_at(data, at) in (QUOTE, _BACKSLASH)):
        at += 1
    stop = at - (byte_at(data, at - 1) in (_SIGNED, _UNSIGNED))
    parts.values[field, 0], parts.values[field, 1] = start, stop
    if end == stop:
        parts.numbers[field] = number
    return at


@inline
def _scan_line(data: Bytes, at: int, most: int, parts: Parts, line: int, first: int) -> int:
    """Its entry of `counts`. Its fields are noted from the place `first` on."""
    start = _past_spaces(data, at)
    if byte_at(data, start) in (NEWLINE, _HASH):
        return IDLE
    at, tags, fields = _past_name(data, start), 0, 0
    if at == start:
        return UNSOUND
    while byte_at(data, at) == _COMMA:
        sign = _past_name(data, at + 1)
        if sign == at + 1 or byte_at(data, sign) != _EQUALS:
            return UNSOUND
        at, tags = _past_name(data, sign + 1), tags + 1
        if at == sign + 1:
            return UNSOUND
    parts.series[line, 0], parts.series[line, 1] = start, at
    while byte_at(data, at) == (_COMMA if fields else _SPACE):
        sign = _past_name(data, at + 1)
        if sign == at + 1 or byte_at(data, sign) != _EQUALS:
            return UNSOUND
        parts.names[first + fields, 0], parts.names[first + fields, 1] = at + 1, sign
        at, fields = _past_value(data, sign + 1, parts, first + fields), fields + 1
        if at == sign + 1:
            return UNSOUND
    start = at
    while byte_at(data, start) == _SPACE:
        start += 1
    stop = digits = start + (byte_at(data, start) == _MINUS)
    while _ZERO <= byte_at(data, stop) <= _NINE:
        stop += 1
    start, stop = (start, stop) if at < start and digits < stop else (at, at)
    parts.stamps[line, 0], parts.stamps[line, 1] = start, stop
    if not fields or byte_at(data, _past_spaces(data, stop)) != NEWLINE:
        return UNSOUND
    return fields if tags + fields <= most else WIDE


@kernel
def _scan(data: Bytes, starts: Ints, most: int, parts: Parts) -> int:
    """Returns how many fields the sound lines have."""
    fields = 0
    for line in range(len(starts)):
        parts.counts[line] = _scan_line(data, starts[line], most, parts, line, fields)
        fields += max(parts.counts[line], 0)
    return fields
