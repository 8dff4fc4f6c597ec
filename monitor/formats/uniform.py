"""Lines that differ only in their values, as programs write them: `{"ts":"...","flow":1.5}` or `...,1.5`.

To compare the rest with the first line's is several times as fast as to parse it, and needs no other check.
It reads a block whole or not at all, so what is in any way unusual is left to Polars.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.monitor.formats.lines import NEWLINE, QUOTE, Lines, split_text

Bytes = NDArray[np.uint8]
_SPACE, _BACKSLASH, _MINUS, _PLUS, _ZERO, _NINE, _LETTER_E = b" \\-+09e"
_POWERS = np.array([float(10**power) for power in range(23)])
"""All that a float holds exactly."""
_UNLIKE = -1


def read_uniform(
    lines: Lines, first: int, cells: Sequence[tuple[int, int]], is_text: Sequence[bool], decimal: str = "."
) -> list[pl.Series] | None:
    """The columns from line `first` on. `cells` are where the values of that line start and stop."""
    start, rows = lines.starts[first], len(lines) - first
    line, edges = lines.data[start : lines.ends[first] + 1], [0, *np.ravel(cells), None]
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
        words = split_text(text[:length].tobytes().decode())
    except UnicodeDecodeError:
        return None
    texts = (words[places] for places in np.arange(rows * sum(is_text)).reshape(rows, -1).T)
    readings = map(pl.Series, numbers)
    return [next(texts) if own else next(readings) for own in is_text]


@inline
def _byte(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]  # Unsigned, so never from the end.


@inline
def _digits(data: Bytes, at: int, number: int) -> tuple[int, int]:
    """Where they end, and the number with them appended. It is negative once it has grown too long."""
    is_long = number < 0
    while _ZERO <= _byte(data, at) <= _NINE:
        is_long |= number >= 10**17
        number, at = number * 10 + (_byte(data, at) - _ZERO), at + 1
    return at, -1 if is_long else number


@inline
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _rounded(digits: int, power: int) -> float:
    """The float nearest to `digits * 10**power`, or NaN if that takes more than this.

    One operation on exact operands is rounded correctly (Clinger, 1990). With more digits than a float holds,
    the quotient is corrected by its exact remainder (Dekker, 1971), unless that leaves it close to a tie.
    """
    if digits < 0 or abs(power) >= len(_POWERS) or (power > 0 and digits > 2**53):
        return np.nan
    whole, scale = float(digits), float(_POWERS[abs(power)])
    rough = whole * scale if power > 0 else whole / scale
    if digits <= 2**53:
        return rough
    (a, b), (c, d), product = _halves(rough), _halves(scale), rough * scale
    remainder = (whole - product) - (a * c - product + a * d + b * c + b * d) + (digits - int(whole))
    low, high = rough + remainder / scale * (1 - 1e-9), rough + remainder / scale * (1 + 1e-9)
    return low if low == high else np.nan


@inline
def _number(data: Bytes, at: int, decimal: int) -> tuple[int, float]:
    """Where it ends, and its value. `_UNLIKE` unless it is written as JSON demands."""
    is_negative = _byte(data, at) == _MINUS
    at += is_negative
    end, digits = _digits(data, at, 0)
    is_sound, power = end == at + 1 or (end > at and _byte(data, at) != _ZERO), 0
    if _byte(data, end) == decimal:
        at = end + 1
        end, digits = _digits(data, at, digits)
        is_sound, power = is_sound and end > at, at - end
    if _byte(data, end) | 32 == _LETTER_E:
        sign = _byte(data, end + 1)
        at = end + 1 + (sign in (_MINUS, _PLUS))
        end, exponent = _digits(data, at, 0)
        is_sound, power = is_sound and at < end < at + 4, power + (-exponent if sign == _MINUS else exponent)
    return end if is_sound else _UNLIKE, _rounded(digits, power) * (1 - 2 * is_negative)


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
        column = 0
        for cell in range(len(is_text) + 1):
            for place in range(bounds[cell], bounds[cell + 1]):
                if _byte(data, at) != _byte(fixed, place):
                    return _UNLIKE, 0
                at += 1
            if cell == len(is_text):
                break
            if is_text[cell]:
                stop = _byte(fixed, bounds[cell + 1])
                while _byte(data, at) != stop:
                    byte = _byte(data, at)
                    if byte < _SPACE or byte in (QUOTE, _BACKSLASH):
                        return _UNLIKE, 0
                    text[length], length, at = byte, length + 1, at + 1
                text[length], length = NEWLINE, length + 1
                continue
            end, value = _number(data, at, decimal)
            if end == _UNLIKE or left == len(hard):
                return _UNLIKE, 0
            if np.isnan(value):
                hard[left, 0], hard[left, 1], hard[left, 2], hard[left, 3] = column, row, at, end
                left += 1
            numbers[column, row], column, at = value, column + 1, end
    return length, left
