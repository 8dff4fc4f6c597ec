"""Finds the grid to which readings were rounded, from their gaps alone, so that units do not matter."""

import math
from fractions import Fraction

import numpy as np

from bsimon.core.arrays import Floats

_GAPS = 10


def grid_step(readings: Floats, error: float) -> float:
    """The step of the grid, or 0 if none shows. `error` bounds the floating-point error of a reading.

    Rounding to significant digits makes the grid coarsest at one end of the range, so the ends are used.
    """
    gaps = np.diff(np.sort(readings))
    gaps = gaps[gaps > error]
    if len(gaps) < _GAPS:
        return 0.0
    lengths = {max(len(gaps) // share, _GAPS) for share in (5, 25, 125)}
    ends = [end for length in lengths for end in (gaps[:length], gaps[-length:])]
    return max(_common_divisor(np.sort(end)[:_GAPS], error) for end in ends)


def _common_divisor(gaps: Floats, error: float) -> float:
    ratios = gaps / gaps[0]
    tolerance = 2 * error * ratios[-1] / gaps[0]
    most = int(tolerance**-0.5 / 2) + 1  # With larger denominators, any ratio is near some fraction.
    parts = math.lcm(*(Fraction(ratio).limit_denominator(most).denominator for ratio in ratios))
    if parts < most and np.abs(ratios - np.round(ratios * parts) / parts).max() <= tolerance:
        return float(gaps[0] / parts)
    return 0.0
