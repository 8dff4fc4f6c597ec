"""A baseline, as calibration takes it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class History:
    """n rows."""

    points: Floats
    labels: Ints
    """(n,) each row's regime, or 0 for all where regimes are mere cells; -1 for none."""
    regimes: int
    breaks: Flags
    streams: Ints
    """(n,) which machine each row came from."""
    wanders: Flags

    @cached_property
    def modes(self) -> Ints:
        """(n,) the labels; but without sensors, all rows share a single empty mode."""
        return self.labels if self.points.shape[1] else np.zeros_like(self.labels)

    @cached_property
    def dwell(self) -> float:
        """The mean length of a visit, in rows."""
        return len(self.labels) / (1 + np.count_nonzero(np.diff(self.labels)))

    @cached_property
    def cycle(self) -> float:
        """About how many rows a round of the regimes takes; 0 for a single one."""
        return self.regimes * self.dwell if self.regimes > 1 else 0.0

    @cached_property
    def ages(self) -> Ints:
        """(n,) how many rows of its machine came before each."""
        return np.arange(len(self.streams)) - np.searchsorted(self.streams, self.streams)
