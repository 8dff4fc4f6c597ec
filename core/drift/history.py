"""A baseline, as the detector learns from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.scaler import Scaler

DAY = 86_400 * 10**9
FOLDS = 5
_SPARSE = DAY / 50


@dataclass(frozen=True)
class History:
    """n healthy rows of d sensors, padded to D."""

    scaler: Scaler
    points: Floats
    """(n, D), standardised."""
    filled: Floats
    """The same, with an estimate for each missing reading."""
    labels: Ints
    """(n,) each row's regime, or 0 for all where regimes are mere cells; -1 for none."""
    regimes: int
    modes: int
    """How many sets of centres and relations the sensors have: one for each regime, or one for all."""
    learned: bool
    """Whether the labels follow from the readings."""
    breaks: Flags
    streams: Ints
    """(n,) which machine each row came from."""
    times: Ints | None
    context: Flags
    """(D,) true for a sensor that explains others, and is never at fault."""

    @property
    def width(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def mode_of(self) -> Ints:
        """(n,) each row's mode, or -1."""
        return self.labels if self.modes > 1 else np.minimum(self.labels, 0)

    @cached_property
    def members(self) -> list[Ints]:
        """The rows of each mode, in order."""
        order = np.argsort(self.mode_of, kind="stable")
        return np.split(order, np.searchsorted(self.mode_of[order], np.arange(self.modes + 1)))[1:-1]

    @cached_property
    def changes(self) -> Floats:
        """(n - 1, D) from each row to the next, even across a break."""
        return self.points[1:] - self.points[:-1]

    @cached_property
    def folds(self) -> Ints:
        """(n,) contiguous parts, since neighbouring rows are alike."""
        return np.arange(len(self.labels)) * FOLDS // len(self.labels)

    @cached_property
    def period(self) -> float:
        """Nanoseconds between rows; 0 if unknown."""
        if self.times is None:
            return 0.0
        gaps = np.diff(self.times)[~self.breaks[1:]]
        return float(gaps.mean()) if len(gaps) else 0.0

    @property
    def is_sparse(self) -> bool:
        """Whether rows are half an hour or more apart, so that much happens between two of them."""
        return self.period > _SPARSE

    @cached_property
    def days(self) -> float:
        """How many days the rows cover, with those that thinning has left out; 0 if unknown."""
        if self.times is None:
            return 0.0
        return float(np.minimum(np.diff(self.times)[np.diff(self.streams) == 0], DAY).sum() / DAY)

    @cached_property
    def thinning(self) -> float:
        """How many rows each stands for."""
        return max(self.days * DAY / self.period / len(self.labels), 1.0) if self.period else 1.0

    @cached_property
    def cycle(self) -> float:
        """About how many rows a round of the regimes takes."""
        return self.regimes * len(self.labels) / (1 + np.count_nonzero(np.diff(self.labels)))
