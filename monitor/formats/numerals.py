"""Numbers in bytes, for the kernels that read text. The bytes must end in a newline."""

import numpy as np
from numpy.typing import NDArray

from bsimon.core.jit import inline

Bytes = NDArray[np.uint8]
NO_NUMBER = -1
_MINUS, _PLUS, _ZERO, _NINE, _LETTER_E = b"-+09e"
_POWERS = np.array([float(10**power) for power in range(23)])
"""All that a float holds exactly."""


@inline
def byte_at(data: Bytes, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]  # Unsigned, so never from the end.


@inline
def _digits(data: Bytes, at: int, number: int) -> tuple[int, int]:
    """Where they end, and the number with them appended. It is negative once it has grown too long."""
    is_long = number < 0
    while _ZERO <= byte_at(data, at) <= _NINE:
        is_long |= number >= 10**17
        number, at = number * 10 + (byte_at(data, at) - _ZERO), at + 1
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
def number_at(data: Bytes, at: int, decimal: int) -> tuple[int, float]:
    """Where it ends, or `NO_NUMBER` unless it is written as JSON demands; and its value, if that is easy."""
    is_negative = byte_at(data, at) == _MINUS
    at += is_negative
    end, digits = _digits(data, at, 0)
    is_sound, power = end == at + 1 or (end > at and byte_at(data, at) != _ZERO), 0
    if byte_at(data, end) == decimal:
        at = end + 1
        end, digits = _digits(data, at, digits)
        is_sound, power = is_sound and end > at, at - end
    if byte_at(data, end) | 32 == _LETTER_E:
        sign = byte_at(data, end + 1)
        at = end + 1 + (sign in (_MINUS, _PLUS))
        end, exponent = _digits(data, at, 0)
        is_sound, power = is_sound and at < end < at + 4, power + (-exponent if sign == _MINUS else exponent)
    return end if is_sound else NO_NUMBER, _rounded(digits, power) * (1 - 2 * is_negative)
