"""Page's CUSUM on a plant's true regimes, told the transition matrices before and after a fault.

No detector that has to learn the regimes and guess the fault can be expected to do better.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.simulation import Fault, Plant

_CALIBRATION_ROWS = 8_000_000


def transition_matrix(plant: Plant, fault: Fault | None = None) -> Floats:
    """(K, K) from one row to the next, under a fault of occupancy or of transitions."""
    count = plant.regimes
    dwells = plant.shares * count * plant.dwell
    steps = np.append(0, np.full(count - 1, (1 - plant.order) / (count - 1)))
    steps[1] += plant.order
    moves = np.array([np.roll(steps, regime) for regime in range(count)])
    if fault and fault.kind == "occupancy":
        dwells[fault.regime or 0] *= fault.size_on(plant.memory)
    elif fault:
        moves += fault.size_on(plant.memory) * (moves.T - moves)
    return np.asarray(np.diag(1 - 1 / dwells) + moves / dwells[:, None])


@dataclass(frozen=True)
class Cusum:
    log_ratios: Floats
    """(K, K) of each transition's likelihood with the fault, and without."""
    limit: float

    @classmethod
    def told(cls, plant: Plant, fault: Fault, budget: float) -> Self:
        """It is over its limit for the share `budget` of a long healthy run."""
        unlimited = cls(np.log(transition_matrix(plant, fault) / transition_matrix(plant)), np.inf)
        healthy = replace(plant, features=1, machine=1, faults=()).run(_CALIBRATION_ROWS).labels
        return replace(unlimited, limit=float(np.quantile(unlimited.statistic(healthy), 1 - budget)))

    def statistic(self, labels: Ints) -> Floats:
        total = np.append(0, self.log_ratios[labels[:-1], labels[1:]].cumsum())
        return np.asarray(total - np.minimum.accumulate(total))

    def delay(self, labels: Ints, start: int) -> float:
        """How many rows from `start` on it takes to pass the limit."""
        over = self.statistic(labels)[start:] > self.limit
        return float(over.argmax() + 1) if over.any() else np.inf
