"""When each stream was last heard from, by the wall clock."""

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.slots import SlotArrays
from core.span import Span

USUAL_GAPS = 10
LEAST_SECONDS = 300.0
_MEMORY = 8


class Staleness:
    def __init__(self, stale_after: Span | None) -> None:
        self._fixed = None if stale_after is None else stale_after.length / 1e9
        self.state = SlotArrays(
            last_seen=((), np.float64), usual=((), np.float64), arrivals=((), np.int64), stale=((), np.bool_)
        )

    def hear(self, streams: Ints, now: float) -> Ints:
        """Rows of these distinct streams have arrived. Returns those that were stale."""
        state = self.state
        arrivals, gap = state["arrivals"][streams], now - state["last_seen"][streams]
        # A long outage says little about the usual gap, so its pull is bounded.
        gap = np.clip(gap, 0, USUAL_GAPS * self._allowed(streams))
        weight = np.where((arrivals > 0) & (gap > 0), 1 / np.clip(arrivals, 1, _MEMORY), 0.0)
        state["usual"][streams] += weight * (gap - state["usual"][streams])
        state["arrivals"][streams] += (arrivals == 0) | (gap > 0)
        state["last_seen"][streams] = now
        revived: Ints = streams[state["stale"][streams]]
        state["stale"][revived] = False
        return revived

    def overdue(self, count: int, now: float) -> Flags:
        """Which of the first `count` streams have been silent for too long."""
        streams = np.arange(count)
        silent = now - self.state["last_seen"][streams] >= self._allowed(streams)
        return np.asarray(silent | self.state["stale"][streams])

    def mark(self, count: int, now: float) -> Ints:
        """The streams that have gone stale since the last call."""
        gone = np.flatnonzero(self.overdue(count, now) & ~self.state["stale"][:count])
        self.state["stale"][gone] = True
        return gone

    def _allowed(self, streams: Ints) -> Floats:
        if self._fixed is not None:
            return np.full(len(streams), self._fixed)
        usual: Floats = self.state["usual"][streams]
        return np.maximum(USUAL_GAPS * usual, LEAST_SECONDS)
