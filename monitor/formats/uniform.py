"""Lines that differ only in their values, as programs write them: `{"ts":"...","flow":1.5}` or `...,1.5`.

To compare the rest with the first line's is several times as fast as to parse it, and needs no other check.
It reads a block whole or not at all, so what is in any way unusual is left to Polars.
"""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import kernel
from bsimon.monitor.formats.lines import NEWLINE, QUOTE, Lines, split_text
from bsimon.monitor.formats.numerals import NO_NUMBER, Bytes, byte_at, number_at

_SPACE, _BACKSLASH = b" \\"
_UNLIKE = -1


def read_uniform(
    lines: Lines, first: int, cells: Sequence[tuple[int, int]], is_text: Sequence[bool], decimal: str = "."
) -> list[pl.Series] | None:
    """The columns from line `first` on. `cells` are where the values of that line start and stop."""
    start, rows = lines.starts[first], len(lines) - first
    line, edges = lines.data[start : lines.ends[first] + 1], [0, *chain(*cells), None]
    fixed = [line[edges[at] : edges[at + 1]] for at in range(0, len(edges), 2)]
    if rows * (sum(map(len, fixed)) + is_text.count(False)) > len(lines.data):
        return None  # One wide line must not have memory set aside for as many numbers in every line.
    form = np.frombuffer(b"".join(fixed), np.uint8), np.array([0, *accumulate(map(len, fixed))])
    numbers, text = np.empty((is_text.count(False), rows)), np.empty(len(lines.data), np.uint8)
    hard = np.empty((rows // 16 + 1, 4), np.int64)
    length, left = _read(lines.array[start:], *form, np.array(is_text), ord(decimal), numbers, text, hard)
    if length == _UNLIKE:
        return None
    for column, row, low, high in hard[:left].tolist():
        numbers[column, row] = float(lines.data[start + low : start + high].replace(b",", b"."))
    try:
        words = split_text(str(text[:length].data, "utf-8"))
    except UnicodeDecodeError:
        return None
    count = sum(is_text)
    texts = (
        words[np.arange(column, rows * count, count, dtype=np.uint32)] if count > 1 else words.slice(0, rows)
        for column in range(count)
    )
    whole = pl.Series(numbers.ravel())  # To cut one series up is ten times as quick as to make several.
    readings = (whole.slice(column * rows, rows) for column in range(len(numbers)))
    return [next(texts) if own else next(readings) for own in is_text]


@kernel
def _read(
    data: Bytes,
    fixed: Bytes,
    bounds: Ints,
    is_text: Flags,
    decimal: int,
    numbers: Floats,
    text: Bytes,
    hard: Ints,
) -> tuple[int, int]:
    """Returns how much of `text` and of `hard` it has filled, or `_UNLIKE`.

    `fixed[bounds[i] : bounds[i + 1]]` stands before value i, and the last such piece ends the line. Only that
    one has a newline, so nothing is read past the end. `text` gets a line for each cell of text, and `hard`
    the column, row, start and stop of each number that is left to Python.
    """
    at = length = left = 0
    for row in range(numbers.shape[1]):
        column = place = 0
        for cell in range(len(is_text) + 1):
            while place < bounds[cell + 1]:
                if byte_at(data, at) != byte_at(fixed, place):
                    return _UNLIKE, 0
                at, place = at + 1, place + 1
            if cell == len(is_text):
                break
            if is_text[cell]:
                stop = byte_at(fixed, place)
                while byte_at(data, at) != stop:
                    byte = byte_at(data, at)
                    if byte < _SPACE or byte in (QUOTE, _BACKSLASH):
                        return _UNLIKE, 0
                    text[np.uint64(length)], length, at = byte, length + 1, at + 1
                text[length], length = NEWLINE, length + 1
                continue
            end, value = number_at(data, at, decimal)
            if np.isnan(value):
                if end == NO_NUMBER or left == len(hard):
                    return _UNLIKE, 0
                hard[left, 0], hard[left, 1], hard[left, 2], hard[left, 3] = column, row, at, end
                left += 1
            numbers[np.uint64(column), row], column, at = value, column + 1, end
    return length, left
