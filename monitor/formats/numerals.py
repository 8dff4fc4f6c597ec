"""Numbers in bytes, for the kernels that read text. The bytes must end in a newline."""

import numpy as np
from numpy.typing import NDArray

from bsimon.core.jit import inline

Bytes = NDArray[np.uint8]
NO_NUMBER = -1
_MINUS, _PLUS, _ZERO, _NINE, _LETTER_E = b"-+09e"
_MOST_DIGITS = 18
_POWERS = np.array([float(10**power) for power in range(23)])
"""All that a float holds exactly."""


@inline
def byte_at(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]  # Unsigned, so never from the end.


@inline
def _digits(data: Bytes, at: int, number: int) -> tuple[int, int]:
    """Where they end, and the number with them appended. It wraps round after `_MOST_DIGITS`."""
    while _ZERO <= byte_at(data, at) <= _NINE:
        number, at = number * 10 + (byte_at(data, at) - _ZERO), at + 1
    return at, number


@inline
def _leading_zeros(data: Bytes, at: int, end: int, decimal: int) -> int:
    zeros = 0
    while at < end and byte_at(data, at) in (_ZERO, decimal):
        zeros, at = zeros + (byte_at(data, at) == _ZERO), at + 1
    return zeros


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
    if power > 0:
        return digits * float(_POWERS[power]) if power < len(_POWERS) and digits <= 2**53 else np.nan
    if -power >= len(_POWERS):
        return np.nan
    whole, scale = float(digits), float(_POWERS[np.uint64(-power)])
    rough = whole / scale
    if digits <= 2**53:
        return rough
    (a, b), (c, d), product = _halves(rough), _halves(scale), rough * scale
    remainder = (whole - product) - (a * c - product + a * d + b * c + b * d) + (digits - int(whole))
    low, high = rough + remainder / scale * (1 - 1e-9), rough + remainder / scale * (1 + 1e-9)
    return low if low == high else np.nan


@inline
def number_at(data: Bytes, at: int, decimal: int) -> tuple[int, float]:
    """Where it ends, or `NO_NUMBER` unless it is written as JSON demands; and its value, or NaN unless that
    is easy."""
    is_negative = byte_at(data, at) == _MINUS
    first = at + is_negative
    end, digits = _digits(data, first, 0)
    if end == first or (byte_at(data, first) == _ZERO and end > first + 1):
        return NO_NUMBER, np.nan
    count, power = end - first, 0
    if byte_at(data, end) == decimal:
        at = end + 1
        end, digits = _digits(data, at, digits)
        if end == at:
            return NO_NUMBER, np.nan
        count, power = count + end - at, at - end
    is_long = count > _MOST_DIGITS and count - _leading_zeros(data, first, end, decimal) > _MOST_DIGITS
    if byte_at(data, end) | 32 == _LETTER_E:
        sign = byte_at(data, end + 1)
        at = end + 1 + (sign in (_MINUS, _PLUS))
        end, exponent = _digits(data, at, 0)
        if not at < end < at + 4:
            return NO_NUMBER, np.nan
        power += -exponent if sign == _MINUS else exponent
    return end, np.nan if is_long else _rounded(digits, power) * (1 - 2 * is_negative)
