"""Which streams an operator has paused, and until when by the wall clock.

A pause ends at the first check for stale streams after its time. That check is stored as a command is, so
the same rows are left out however much later they are replayed.
"""

import numpy as np

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.slots import SlotArrays


class Pauses:
    def __init__(self) -> None:
        self._state = SlotArrays(until=((), np.float64))
        """0 for a stream that is not paused."""
        self.is_in_use = False

    def reserve(self, slots: int) -> None:
        self._state.reserve(slots)

    def clear(self, streams: Ints) -> None:
        self._state.clear(streams)

    def export(self, streams: Ints) -> Arrays:
        return self._state.export(streams) if self.paused(streams).any() else {}

    def restore(self, streams: Ints, state: Arrays) -> None:
        if state:
            self._state.restore(streams, state)
            self.is_in_use = True

    def begin(self, streams: Ints, until: float) -> None:
        self._state["until"][streams], self.is_in_use = until, True

    def paused(self, streams: Ints) -> Flags:
        return (
            np.asarray(self._state["until"][streams] > 0) if self.is_in_use else np.zeros(len(streams), bool)
        )

    def until(self, streams: Ints) -> Floats:
        """NaN where there is no pause, and infinite where it has no end."""
        return np.where(self.paused(streams), self._state["until"][streams], np.nan)
