"""Simulated histories that are longer or odder than a `Plant` alone gives. Lengths are in rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from scipy.optimize import brentq

from bsimon.core.arrays import Floats, Ints
from bsimon.core.simulation import Plant

HOUR, DAY, WEEK = 3_600, 86_400, 7 * 86_400
MONDAY_MORNING = int(np.datetime64("2024-01-08T08:00", "s").astype(np.int64))
_WELL_STATES = 21


def stamps(rows: int, period: int) -> Ints:
    """A row every `period` seconds, from eight o'clock on a Monday."""
    return (MONDAY_MORNING + period * np.arange(rows)) * 10**9


def shift_work(seed: int, rows: int) -> Floats:
    """A row a second from Monday morning: two regimes by day, two others by night, a fifth at weekends.

    The night shift lasts from 22:00 to 06:00, and the weekend from Saturday 06:00 to Monday 06:00. Visits
    last two minutes on average, and every sensor has a daily cycle.
    """
    quiet = Plant(seed, features=6, regimes=1, memory=0.7, cycle=1, day=DAY)
    layout = Plant(seed, features=6, regimes=5).layout
    since_week_began = (np.arange(rows) + 2 * HOUR) % WEEK
    second_regime = np.cumsum(np.random.default_rng([seed, 2]).random(rows) < 1 / 120) % 2
    regime = np.where(since_week_began % DAY < 16 * HOUR, 0, 2) + second_regime
    regime[since_week_began >= 5 * DAY] = 4
    return quiet.run(rows).values + (layout.centres * layout.units)[regime]


def fits_and_starts(seed: int, rows: int, hour: int) -> Floats:
    """A fault's size in deviations. It starts at 4, and gains 1 to 3 after each pause of 2 to 16 hours.

    In one pause of three it falls back by a fifth.
    """
    random, sizes, size = np.random.default_rng([seed, 3]), np.zeros(0), 4.0
    while len(sizes) < rows:
        relapse = 0.8 if random.random() < 1 / 3 else 1.0
        sizes = np.append(sizes, np.linspace(size, relapse * size, int(random.uniform(2, 16) * hour)))
        size += random.uniform(1, 3)
    return sizes[:rows]


@dataclass(frozen=True)
class DoubleWell:
    """A Metropolis walk over a row of states in the potential `barrier * (x² - 1)² + tilt * x`."""

    barrier: float
    tilt: float = 0.0

    @classmethod
    def with_timescale(cls, rows: float) -> Self:
        return cls(brentq(lambda barrier: cls(barrier).timescale - rows, 1, 10))

    @property
    def energies(self) -> Floats:
        x = np.linspace(-1.5, 1.5, _WELL_STATES)
        return np.asarray(self.barrier * (x**2 - 1) ** 2 + self.tilt * x)

    @property
    def matrix(self) -> Floats:
        rise = np.diff(self.energies)
        moves = np.diag(np.minimum(np.exp(-rise), 1) / 2, 1) + np.diag(np.minimum(np.exp(rise), 1) / 2, -1)
        return np.asarray(moves + np.diag(1 - moves.sum(axis=1)))

    @property
    def timescale(self) -> float:
        """The slowest."""
        return float(-1 / np.log(np.sort(np.linalg.eigvals(self.matrix).real)[-2]))

    def walk(self, random: np.random.Generator, rows: int, start: int | None = None) -> Ints:
        """Without a `start`, it is in equilibrium from the first row."""
        weights = np.exp(-self.energies)
        first = random.choice(_WELL_STATES, p=weights / weights.sum()) if start is None else start
        return np.asarray(_walk(first, self.matrix.cumsum(axis=1)[:, :-1].copy(), random.random(rows)))


@njit
def _walk(state: int, cumulative: Floats, chances: Floats) -> Ints:
    states = np.empty(len(chances), np.int64)
    for row, chance in enumerate(chances):
        state = states[row] = np.searchsorted(cumulative[state], chance, side="right")
    return states
