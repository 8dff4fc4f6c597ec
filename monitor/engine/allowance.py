"""How the memory for details is shared out. No score depends on it, but an accept measures a step on the rows
that are kept.
"""

from dataclasses import dataclass

_RECENT_BYTES = 12_000_000
_TRAIL_BYTES = 32_000_000
_RECORDING_BYTES = 128_000_000
_HISTORY_BYTES = 32_000_000
_PORTRAIT_BYTES = 25_000_000


@dataclass(frozen=True)
class Allowance:
    """Bytes for each stream."""

    streams: int = 1
    """The largest fleet that it is meant for."""

    @property
    def recent(self) -> int:
        return _RECENT_BYTES // self.streams

    @property
    def trail(self) -> int:
        return _TRAIL_BYTES // self.streams

    @property
    def recording(self) -> int:
        """For each incident that stands."""
        return _RECORDING_BYTES // self.streams

    @property
    def history(self) -> int:
        return _HISTORY_BYTES // self.streams

    @property
    def portrait(self) -> int:
        return _PORTRAIT_BYTES // self.streams

    def grown(self, streams: int) -> "Allowance":
        """It looks a little ahead, so that it seldom changes. Its steps are the same however streams come."""
        most = self.streams
        while most < streams:
            most += 1 + most // 10
        return Allowance(most)
