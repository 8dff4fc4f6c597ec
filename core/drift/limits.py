"""How far a signal's mean may stray, for each length of averaging, before it is evidence of drift.

A limit is the widest of what theory allows (given the signal's autocorrelation, its skew and the error of
the baseline itself), what the baseline's own stretches did, and what is too small to matter.
"""

from dataclasses import dataclass

import numpy as np

from core.arrays import Floats
from core.jit import kernel
from core.simd import WIDTH, fma, load, maximum, minimum, store

LENGTHS = 4.0 ** np.arange(8)
"""The lengths of averaging, in rows, for which limits are tabled."""

_GAUSSIAN_THIRD_MOMENT = 0.8
_FEWEST_STRETCHES = 8
_FEWEST_DEGREES = 4.0
_MARGIN = 1.3


@dataclass(frozen=True)
class Nature:
    """What is known of m signals beforehand. Each array has shape (m,)."""

    jolt: Floats
    """The most that one row can add. The baseline may not have shown it."""
    jolts: Floats
    """How many such rows together are still not drift."""
    allowance: Floats
    """A lasting shift up to this size is not drift."""


def student_quantile(z: float, degrees: Floats) -> Floats:
    """The point of Student's distribution with the tail of the Gaussian's `z`, by Wallace's approximation."""
    degrees = np.maximum(degrees, _FEWEST_DEGREES)
    return np.asarray(np.sqrt(degrees * np.expm1(z * z * (degrees - 1.5) / (degrees - 1) ** 2)))


def fit_limits(series: Floats, nature: Nature, z: float, between: Floats | float = 0.0) -> Floats:
    """Limits below and above zero, (2, len(LENGTHS), m), for the centred `series`, (n, m), m padded.

    `z` is the Gaussian quantile of one test's share of the budget. `between` is the variance between
    machines, which no averaging removes.
    """
    count = len(series)
    lengths = LENGTHS[:, None]
    measured = max(int(np.sum(LENGTHS * _FEWEST_STRETCHES <= count)), 2)
    statistics = np.zeros((measured, 6, series.shape[1]))
    _smooth(series, 2 / (LENGTHS[:measured] + 1), statistics)
    lowest, highest, squares, cubes_below, cubes_above = statistics.transpose(1, 0, 2)[1:]

    # Averaging starts from zero, and deviations are from the baseline's own mean. Both hide some variance.
    variance = squares / np.maximum(count - 1.25 * lengths[:measured], count / 2)
    variance += (nature.jolt**2 / count + 1e-18) / lengths[:measured]
    long_run = np.maximum.accumulate(variance * lengths[:measured], axis=0)
    growth = np.clip(long_run[-1] / long_run[-2], 1, 4)
    long_run = np.vstack([long_run, np.tile(long_run[-1] * np.sqrt(growth), (len(LENGTHS) - measured, 1))])
    smoothed = np.minimum(long_run / lengths, variance[0])
    memory = long_run[-1] / variance[0]

    # Past twice the signal's memory, the variance is as well known as it is at that length.
    degrees = 2 * count / np.minimum(long_run[-1] / smoothed, 3 * memory)
    spread = np.sqrt(np.maximum(smoothed, between) + long_run[-1] / count)
    gaussian = student_quantile(z, degrees) * spread

    tails = np.array([-cubes_below[0], cubes_above[0]]) / count / variance[0]
    skew = np.maximum(tails - _GAUSSIAN_THIRD_MOMENT * np.sqrt(variance[0]), tails - tails[::-1])
    share = np.minimum(4 / 3 * smoothed / variance[0], 1)
    theory = np.maximum(gaussian + z * z / 6 * skew[:, None] * share, 0.7 * gaussian)

    seen = np.zeros_like(theory)
    seen[:, :measured] = _MARGIN * np.array([-lowest, highest])
    jolted = nature.jolt * (1 - ((lengths - 1) / (lengths + 1)) ** nature.jolts)
    return np.asarray(np.maximum(np.maximum(theory, seen), np.maximum(jolted, nature.allowance)))


@kernel
def _smooth(series: Floats, rates: Floats, statistics: Floats) -> None:
    """For each rate: the exponential average, its least and greatest values, and sums of its powers."""
    for row in range(len(series)):
        for lane in range(0, series.shape[1], WIDTH):
            value = load(series, (row, lane))
            for scale in range(len(rates)):
                mean = load(statistics, (scale, 0, lane))
                mean = fma(value - mean, rates[scale], mean)
                square = mean * mean
                store(statistics, (scale, 0, lane), mean)
                store(statistics, (scale, 1, lane), minimum(mean, load(statistics, (scale, 1, lane))))
                store(statistics, (scale, 2, lane), maximum(mean, load(statistics, (scale, 2, lane))))
                store(statistics, (scale, 3, lane), square + load(statistics, (scale, 3, lane)))
                store(statistics, (scale, 4, lane), fma(square, minimum(mean, 0), load(statistics, (scale, 4, lane))))
                store(statistics, (scale, 5, lane), fma(square, maximum(mean, 0), load(statistics, (scale, 5, lane))))
