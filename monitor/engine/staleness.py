"""When each stream was last heard from, by the wall clock."""

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.slots import SlotArrays
from bsimon.core.span import Span
from bsimon.monitor.engine.pauses import Pauses

USUAL_GAPS = 10
LEAST_SECONDS = 300.0
_MEMORY = 8
_ABANDONED = 12
"""A stream is given up for lost after this many times the silence that made it stale."""


class Staleness:
    def __init__(self, stale_after: Span | None, pauses: Pauses) -> None:
        self._pauses = pauses
        self._fixed = None if stale_after is None else stale_after.length / 1e9
        # `silent_since` is `last_seen`, moved on by any time for which the daemon was down.
        self.state = SlotArrays(
            last_seen=((), np.float64),
            silent_since=((), np.float64),
            usual=((), np.float64),
            arrivals=((), np.int64),
            stale=((), np.bool_),
        )

    def hear(self, streams: Ints, now: float) -> Ints:
        """Rows of these distinct streams have arrived. Returns those that were stale."""
        state = self.state
        arrivals, gap = state["arrivals"][streams], self.silence(streams, now)
        # A long outage says little about the usual gap, so its pull is bounded.
        gap = np.clip(gap, 0, USUAL_GAPS * self._allowed(streams))
        weight = np.where((arrivals > 0) & (gap > 0), 1 / np.clip(arrivals, 1, _MEMORY), 0.0)
        state["usual"][streams] += weight * (gap - state["usual"][streams])
        state["arrivals"][streams] += (arrivals == 0) | (gap > 0)
        state["last_seen"][streams] = state["silent_since"][streams] = now
        revived: Ints = streams[state["stale"][streams]]
        state["stale"][revived] = False
        return revived

    def silence(self, streams: Ints, now: float) -> Floats:
        """No rows are expected of a stream that is paused."""
        return np.where(self._pauses.paused(streams), 0.0, now - self.state["silent_since"][streams])

    def excuse(self, streams: Ints, seconds: float) -> None:
        """For so long, nobody was listening."""
        self.state["silent_since"][streams] += max(seconds, 0.0)

    def overdue(self, streams: Ints, now: float) -> Flags:
        return np.asarray(
            (self.silence(streams, now) >= self._allowed(streams)) | self.state["stale"][streams]
        )

    def abandoned(self, streams: Ints, now: float) -> Flags:
        return self.silence(streams, now) >= _ABANDONED * self._allowed(streams)

    def mark(self, streams: Ints, now: float) -> Ints:
        """Those that have gone stale since the last call."""
        gone: Ints = streams[self.overdue(streams, now) & ~self.state["stale"][streams]]
        self.state["stale"][gone] = True
        return gone

    def _allowed(self, streams: Ints) -> Floats:
        if self._fixed is not None:
            return np.full(len(streams), self._fixed)
        usual: Floats = self.state["usual"][streams]
        return np.maximum(USUAL_GAPS * usual, LEAST_SECONDS)
