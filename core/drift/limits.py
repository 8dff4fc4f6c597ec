"""How far a signal's mean may stray, for each length of averaging, before it is evidence of drift.

A limit is the widest of what theory allows (given the signal's autocorrelation, its skew and the error of
the baseline itself), what the baseline's own stretches did, what a lone shock can do, and what is too small
to matter.
"""

from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Flags, Floats
from bsimon.core.jit import kernel
from bsimon.core.simd import WIDTH, aligned, fma, load, maximum, minimum, store

LENGTHS = np.array([4.0**power for power in range(8)])
"""The lengths of averaging, in rows, for which limits are tabled."""

_LENGTHS = LENGTHS[:, None]
_GAUSSIAN_THIRD_MOMENT = 0.8
_FEWEST_STRETCHES = 6
_FEWEST_DEGREES = 4.0
_CHANCE_GROWTH = 1.3
_CHANCE = 0.3
_SKEW_STRETCHES = 100
_FEW_MACHINES = 10
_MARGIN = 1.3
_LARGEST_UNSEEN = 4.0


@dataclass(frozen=True)
class Nature:
    """What is known of m signals beforehand. Each is a number, or an array of shape (m,)."""

    jolt: Floats
    """The most that one row can add; 0 for a signal that is not watched."""
    jolts: Floats | float
    """How many such rows together are still one shock, and not drift."""
    allowance: Floats | float = 0.0
    """A lasting shift up to this size is not drift."""
    floor: Floats | float = np.inf
    """How far below its mean a signal can go, if it is never negative."""
    is_size: Flags | bool = False
    """Whether the signal is a size, whose scatter is in proportion to its mean."""


@dataclass(frozen=True)
class Scatter:
    """How m signals scattered in n rows of a baseline."""

    rows: int
    peers: int
    """The rows of this and all like series, which share one shape."""
    variance: Floats
    """(m,) of one row."""
    memory: Floats
    """(len(LENGTHS) + 1, m): how many rows count as one in a mean of each length, and of all n."""
    measured: int
    """How many of LENGTHS the rows are enough for. The rest is extrapolated."""
    skew: Floats
    """(2, m): how much longer than a Gaussian's each tail is, as a third moment over the variance."""
    extremes: Floats
    """(2, len(LENGTHS), m): the furthest that each average went, below and above."""
    between: Floats | float = 0.0
    """The variance between machines, which no averaging removes."""
    machines: int = 1
    misfit: Floats | float = 0.0
    """(len(LENGTHS), m): the variance that a model's own error may add to each average."""

    @property
    def noise(self) -> Floats:
        """(len(LENGTHS), m): the variance of an average of each length."""
        return np.asarray(self.variance * np.minimum(self.memory[:-1] / _LENGTHS, 1))


def measure_scatter(series: Floats, centre: Floats, jolt: Floats, peers: int) -> Scatter:
    """`series` is (n, m), with m padded, and `centre` its mean.

    It is credited with one jolt that it may not have shown in every `peers` rows: n, or more if it is one of
    several like series.
    """
    count = len(series)
    measured = max(int(np.sum(count >= LENGTHS * _FEWEST_STRETCHES)), 2)
    lengths = _LENGTHS[:measured]
    statistics = aligned((measured, 6, series.shape[1]))
    _smooth(series, centre, 2 / (LENGTHS[:measured] + 1), statistics)
    lowest, highest, squares, cubes_below, cubes_above = statistics.transpose(1, 0, 2)[1:]

    unseen = np.minimum(jolt, _LARGEST_UNSEEN) + 1e-9
    # Averaging starts from zero, and deviations are from the baseline's own mean. Both hide some variance.
    long_run = squares * lengths / np.maximum(count - 1.25 * lengths, count / 2) + unseen**2 / peers
    # Only what exceeds the chance error of so few stretches is memory.
    certain = long_run / (1 + _CHANCE * np.sqrt((lengths - 1) / count))
    memory = np.maximum.accumulate(certain, axis=0) / long_run[0]
    # Where averaging has not yet paid off in full, it is not trusted to do so at greater lengths.
    growth = np.log(np.clip(memory[-1] / memory[-2] / _CHANCE_GROWTH, 1, 4)) / np.log(4)
    further = np.minimum(np.append(LENGTHS[measured:], count), count)[:, None] / lengths[-1]
    memory = np.vstack([memory, memory[-1] * np.maximum(further, 1) ** growth])

    # Bursts that last a while skew short averages more than single rows would suggest.
    ample = max(int(np.sum(count >= LENGTHS[:3] * _SKEW_STRETCHES)), 1)
    variance = (long_run / lengths)[:ample]
    cubes = (
        np.array([-cubes_below, cubes_above])[:, :ample] / count + unseen**3 / peers / lengths[:ample] ** 2
    )
    tails = cubes / variance
    skews = np.maximum(tails - _GAUSSIAN_THIRD_MOMENT * np.sqrt(variance), tails - tails[::-1])
    skew = (skews / np.minimum(4 / 3 * variance / variance[0], 1)).max(axis=1)
    extremes = np.zeros((2, len(LENGTHS), series.shape[1]))
    extremes[:, :measured] = -lowest, highest
    return Scatter(count, peers, long_run[0], memory, measured, skew, extremes)


def student_quantile(z: Floats | float, degrees: Floats) -> Floats:
    """The point of Student's distribution with the tail of the Gaussian's `z`, by Wallace's approximation."""
    degrees = np.maximum(degrees, _FEWEST_DEGREES)
    return np.asarray(np.sqrt(degrees * np.expm1(z * z * (degrees - 1.5) / (degrees - 1) ** 2)))


def fit_limits(scatter: Scatter, nature: Nature, z: Floats) -> Floats:
    """Limits below and above the mean, (2, len(LENGTHS), m). `z` is from `Calibration.quantile`."""
    noise, memory = scatter.noise, scatter.memory[scatter.measured - 1]
    share = noise / scatter.variance
    # Past twice the signal's memory, the variance is as well known as it is at that length.
    # Of a size only the shape is in doubt here, as its mean is allowed for below.
    degrees = (
        2 * np.where(nature.is_size, scatter.peers, scatter.rows) * np.maximum(share, 1 / 3 / memory) / memory
    )
    # The part that lies between machines is known only from as many as there were.
    between = np.minimum(scatter.between / noise, 1)
    quantile = student_quantile(
        z, 1 / ((1 - between) ** 2 / degrees + between**2 / max(scatter.machines, _FEW_MACHINES))
    )
    error = np.maximum(
        scatter.variance * scatter.memory[-1] / scatter.rows, scatter.between / scatter.machines
    )
    variance = np.maximum(noise, scatter.between) + scatter.misfit
    gaussian = quantile * np.sqrt(variance + error)

    skew = scatter.skew
    lean = z * z / 6 * np.minimum(4 / 3 * share, 1)
    below, above = gaussian + lean * np.maximum(skew, 0)[:, None]
    # A mean that cannot be negative nears zero as a count does: its 2/3 power is about Gaussian.
    floor = np.minimum(nature.floor + np.sqrt(error), 1e6)
    fall = floor * (1 - np.abs(1 - gaussian / floor / 1.5) ** 1.5)
    below = np.where(np.isinf(nature.floor), below, np.where(gaussian < 1.5 * floor, fall, np.inf))
    # A size is judged by its ratio to the baseline's, which has an F distribution and its skew.
    mean = np.where(nature.is_size, nature.floor, 1)
    ratio = _largest_ratio(quantile**2 * variance / mean**2, quantile**2 * error / mean**2)
    rise = mean * (ratio - 1) + lean * np.maximum(skew[1] - scatter.variance / mean * 2, 0)
    above = np.where(nature.is_size, rise, above)

    shock = nature.jolt * (1 - ((_LENGTHS - 1) / (_LENGTHS + 1)) ** nature.jolts) + 2 * np.sqrt(noise)
    theory = np.maximum([below, above], [np.where(np.isfinite(nature.floor), 0, shock), shock])
    allowed = nature.allowance / (1 + np.array([1, 0])[:, None, None] * nature.allowance / floor)
    return np.asarray(np.maximum(np.maximum(theory, _MARGIN * scatter.extremes), allowed))


def _largest_ratio(top: Floats, bottom: Floats) -> Floats:
    """Paulson's bound on a ratio of means, from the squared quantile times each one's relative variance."""
    top, bottom = 1 - top / 9, np.maximum(1 - bottom / 9, 1e-3)
    return np.asarray(((1 + np.sqrt(1 - top * bottom)) / bottom) ** 3)


@kernel
def _smooth(series: Floats, centre: Floats, rates: Floats, statistics: Floats) -> None:
    """For each rate: the exponential average, its least and greatest values, and sums of its powers."""
    for row in range(len(series)):
        for lane in range(0, series.shape[1], WIDTH):
            value = load(series, (row, lane)) - load(centre, lane)
            for scale in range(len(rates)):
                sums = statistics[scale]
                mean = fma(value - load(sums, (0, lane)), rates[scale], load(sums, (0, lane)))
                square = mean * mean
                store(sums, (0, lane), mean)
                store(sums, (1, lane), minimum(mean, load(sums, (1, lane))))
                store(sums, (2, lane), maximum(mean, load(sums, (2, lane))))
                store(sums, (3, lane), square + load(sums, (3, lane)))
                store(sums, (4, lane), fma(square, minimum(mean, 0), load(sums, (4, lane))))
                store(sums, (5, lane), fma(square, maximum(mean, 0), load(sums, (5, lane))))
