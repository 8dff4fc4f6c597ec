"""Fills in the gauges of a group of signals from their values in the baseline."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift.evidence import Gauges
from bsimon.core.drift.history import History
from bsimon.core.drift.layout import Layout
from bsimon.core.drift.limits import LENGTHS, Nature, Scatter, fit_limits, measure_scatter

_RECOVERY = 10.0
_LINGER = 4
"""An alert outlasts the moments at which a signal is past its limit by about this factor."""


@dataclass(frozen=True)
class Calibration:
    history: History
    layout: Layout
    gauges: Gauges
    false_alarm_rate: float
    step: int
    shortest_alert: float
    """In rows, as is `step`."""

    def quantile(self, share: float, signals: int, scales: int = len(LENGTHS)) -> Floats:
        """The Gaussian quantile at each of LENGTHS, if this many `signals` have this `share` of the budget.

        The budget is in time. A short average errs more often, and each error costs a whole alert.
        `scales` is at how many the signals can pass their limits at all.
        """
        cost = _LINGER + self.shortest_alert / np.maximum(LENGTHS, self.step)
        chances = (
            share
            * self.false_alarm_rate
            / (2 * max(signals, 1) * min(len(self.gauges.scales), scales) * cost)
        )
        return np.array([[-NormalDist().inv_cdf(chance)] for chance in chances])

    def measure(self, series: Floats, rows: Ints, jolt: Floats, peers: int = 0) -> tuple[Floats, Scatter]:
        """The mean and the scatter of signals whose values at `rows` of the baseline are `series`."""
        centre = series.mean(axis=0)
        scatter = measure_scatter(np.ascontiguousarray(series), centre, jolt, peers or len(rows))
        between = _between_streams(series, centre, scatter.variance, self.history.streams[rows])
        return centre, replace(scatter, between=between, machines=int(self.history.streams[-1]) + 1)

    def set(
        self, group: int, centre: Floats, scatter: Scatter, nature: Nature, z: Floats, offset: int = 0
    ) -> Floats:
        """Write the gauges of a group's signals from `offset` on. Returns their gains, for adjusting."""
        gauges, begin = self.gauges, self.gauges.begin[group] + offset
        signals = slice(begin, begin + len(centre))
        gauges.centre[signals] = centre
        # A group that gets few of the rows has few chances to look recovered by accident.
        share = scatter.rows / len(self.history.labels)
        gauges.recovery[group] = max(_RECOVERY + np.log(share), _RECOVERY / 2)
        gauges.gain[:, :, signals] = (nature.jolt > 0) / fit_limits(scatter, nature, z)
        gauges.noise[:, signals] = scatter.variance * scatter.memory[:-1]
        gauges.is_size[signals] = nature.is_size
        gauges.floor[signals] = nature.floor + nature.jolt / scatter.rows + 1e-12
        return gauges.gain[:, :, signals]


def _between_streams(series: Floats, centre: Floats, variance: Floats, streams: Ints) -> Floats | float:
    """The variance of the machines' own means, less what chance within each would give."""
    starts = np.flatnonzero(np.diff(streams, prepend=-1))
    if len(starts) < 2:
        return 0.0
    sizes = np.diff(starts, append=len(streams))[:, None]
    sums = np.add.reduceat(series, starts) - sizes * centre
    excess = (sums**2 / sizes).sum(axis=0) / (len(starts) - 1) - variance
    return np.asarray(np.maximum(excess, 0) / sizes.mean())
