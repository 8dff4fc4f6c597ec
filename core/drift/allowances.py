"""The least lasting change in a sensor that counts as drift, however certain it is.

Real sensors always creep a little, and a baseline that is short or unsteady has not shown by how much.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift import sensors
from bsimon.core.drift.limits import LENGTHS, Scatter
from bsimon.core.drift.sensors import (
    ERROR,
    LEVEL,
    MEAN_SIZE,
    MISFIT,
    MISSING,
    SIZES,
    SPREAD,
    STUCK,
    SensorModel,
)
from bsimon.core.scaler import Scaler
from bsimon.core.screening import block_means
from bsimon.core.simd import pad

WANDER_MARGIN = 2.0
"""A wandering sensor has not shown all its ways, so its limits are this much wider."""

# In standard deviations, and then in shares of rows.
_LEVEL = 0.5
_SIZE, _MOST_SIZE = 0.25, 1.0
_SHARE, _MOST_SHARE = 0.15, 0.6
_FAR_SHARE = 0.05

_SETTLED_SAMPLES = 300
"""With fewer independent samples than this, a baseline has not shown how far a level creeps."""
_SETTLED_ROWS = 1000
_MOST_CREEP = 4.0
_STEADY_MEMORY = 1.5
_WARMING_SLACK = 1.5
_MOST_SLACK = 6.0

_RESTING = 0.99
_DEVIATIONS = 5.0
"""How far out a random walk, or a machine in its fleet, may be."""
_WALK_BLOCKS = 16
_ONE_WAY = 0.9
_ANY_DISTANCE = 1e9


@dataclass(frozen=True)
class Allowances:
    model: SensorModel
    scaler: Scaler
    pooled: Scatter
    """Of the signals of all modes together."""

    def _by_signal(self, array: Floats | float) -> Floats:
        return np.resize(array, self.model.typical.shape[1:])

    @cached_property
    def _slack(self) -> float:
        """By how much to widen them on a machine that is not steady.

        However slow a steady process is, the size of its prediction errors has no memory.
        """
        pooled, known = self.pooled, self.pooled.measured - 1
        within_machines = pooled.memory[known] - pooled.between / pooled.variance * LENGTHS[known]
        memory = self._by_signal(within_machines)[MISFIT, self.model.inputs > 0]
        least = _WARMING_SLACK if self.model.wanders.any() else 1
        return float(np.clip(np.median(memory) / _STEADY_MEMORY, least, _MOST_SLACK)) if len(memory) else 1

    def _for_offsets(self, scatter: Scatter) -> Floats:
        """(2, D): what the offset of a machine at the edge of its fleet adds to its spread and misfit."""
        between = self._by_signal(np.maximum(scatter.between, self.pooled.between))[[LEVEL, ERROR]]
        return np.asarray(np.hypot(MEAN_SIZE, _DEVIATIONS * np.sqrt(between)) - MEAN_SIZE)

    def in_mode(self, mode: int, points: Floats, scatter: Scatter) -> Floats:
        """(MODE_SIGNALS, D), for a mode with these `points`, whose signals have this `scatter`."""
        rows = self.pooled.rows
        short = np.clip(_SETTLED_ROWS / rows, 1, _MOST_SLACK)
        samples = rows / self._by_signal(self.pooled.memory[-1])[LEVEL]
        creep = np.minimum(_SETTLED_SAMPLES / samples, _MOST_CREEP * np.sqrt(short))
        level, slack = _LEVEL * np.maximum(creep, self._slack), max(self._slack, short)
        allowance = self._by_signal(0.0)
        allowance[[LEVEL, ERROR]], allowance[SIZES] = level, min(_SIZE * slack, _MOST_SIZE)
        allowance[MISSING], allowance[STUCK] = _SHARE, min(_SHARE * slack, _MOST_SHARE)
        # A level that may creep takes the spread about its old centre along.
        along = np.maximum(np.outer([1, 0.5], level - 0.75 * MEAN_SIZE), self._for_offsets(scatter))
        allowance[[SPREAD, MISFIT]] = np.maximum(allowance[SPREAD], along)

        # A sensor that was warming up may level off, and then its climb in the baseline is gone.
        gain, climb = self.model.compression[mode, sensors.DEVIATION, :2]
        allowance[LEVEL] = np.where(self.model.wanders, (level + 2 * np.abs(climb)) / WANDER_MARGIN, level)
        # One that all but never moved may have been sitting just short of its next step.
        resting = (points == np.sort(points, axis=0)[len(points) // 2]).mean(axis=0) >= _RESTING
        step = resting * gain * pad(self.scaler.resolution * np.where(self.scaler.varies, 1.5, 2.5))
        allowance[:MISSING] = np.maximum(allowance[:MISSING], np.outer([1, 1, 2, 2, 2], step))
        return allowance

    def of_reach(self, reach: Floats) -> Floats:
        """(D,), given the baseline's `reach`, (n, D).

        A random walk may by chance have stayed close. Its steps tell more: in variance, two thirds of a
        block's walk shows between its mean and the next block's. A sensor that only climbs or only falls,
        such as a meter, may go any distance.
        """
        steps = np.diff(block_means(reach, _WALK_BLOCKS)[0], axis=0)
        walk = _DEVIATIONS * np.sqrt(1.5 * np.sum(steps**2, axis=0))
        walk[np.abs(steps.sum(axis=0)) > _ONE_WAY * np.abs(steps).sum(axis=0)] = _ANY_DISTANCE
        return np.where(self.model.wanders, walk, _LEVEL)

    @property
    def of_far_rows(self) -> float:
        return _FAR_SHARE * self._slack

    @property
    def of_all_misfits(self) -> float:
        # With several modes, it sums the errors of the poorest one's predictor too.
        each = min(self._slack * _SIZE * min(len(self.model.centre), 2), _MOST_SIZE)
        return float(max(each * self.model.inputs.sum(), self._for_offsets(self.pooled)[1].sum() / 2))
