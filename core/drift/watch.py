"""Runs the detector over many streams."""

from collections.abc import Iterator

import numpy as np

from bsimon.core.arrays import Floats, Ints, Singles
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import BOUND, BY_MEAN, CHART, HOME
from bsimon.core.drift.detector import Block, Streams, stream_at, stream_state
from bsimon.core.drift.episodes import renew_limits
from bsimon.core.drift.incidents import AlertKind, Incidents, News
from bsimon.core.drift.judging import RECOVERED, REVIEW, WAITED
from bsimon.core.drift.readings import GAIN
from bsimon.core.drift.rehearsal import first_gains
from bsimon.core.drift.signals import BALANCE, ERROR
from bsimon.core.drift.signals.balance import LEARNED, bands
from bsimon.core.drift.stepping import PIECE, ROW, Verdicts, advance
from bsimon.core.pieces import Pieces
from bsimon.core.simd import aligned, padded, realigned


def sensitivity(incidents: Incidents, gains: Singles | None = None) -> Floats:
    """(d,) the least lasting shift in each sensor that is drift, in its unit; infinite for context.

    It is that of a stream with these `gains`, or without them, that of any stream at its start.
    """
    detector, spread = incidents.detector, incidents.scaler.spread
    gains = first_gains(detector, incidents.start, incidents.policy) if gains is None else gains
    own, width = gains[:, : detector.scales, : detector.layout.lanes[ERROR + 1]], padded(len(spread))
    # A shift must be seen whichever way it goes, but any one signal and scale will do.
    best = own.reshape(2, detector.scales * (ERROR + 1), width).max(axis=1).min(axis=0)
    with np.errstate(divide="ignore"):
        return np.asarray(spread / best[: len(spread)] / detector.readings.constants[GAIN, : len(spread)])


class Watch:
    """The experience, the evidence and the alert state of each stream."""

    def __init__(self, incidents: Incidents) -> None:
        self._incidents, self._policy = incidents, incidents.policy
        self._detector, self._start = realigned(incidents.detector), incidents.start
        self.state = stream_state(self._detector)
        self._values, self._ratios = (
            aligned(self._detector.bounds.counts.shape, np.float32),
            aligned(self.state["gains"].shape[2:], np.float32),
        )

    def push(self, pieces: Pieces, block: Block, verdicts: Verdicts) -> Iterator[tuple[int, int, News]]:
        """Fill in `verdicts`. Yields what is to be told, each with its piece and its row in the block."""
        incidents, place = self._incidents, np.zeros(3, np.int64)
        model, streams = (self._detector, self._start, self._policy), Streams(**self.state.arrays)
        while task := advance(
            *model, streams, pieces, block, verdicts, self._values, self._ratios, place, self._detector.eights
        ):
            piece, row = int(place[PIECE]), int(place[ROW]) - 1
            stream, time = stream_at(streams, pieces.slot[piece]), int(block.times[row])
            if task == REVIEW:
                news = incidents.review(stream, self._ratios, time)
            elif task == RECOVERED:
                news = incidents.recover(stream, time)
            else:
                news = (
                    incidents.end_leg(stream, time)
                    if task == WAITED
                    else incidents.review_change(stream, time)
                )
            yield from ((piece, row, each) for each in news)

    def bands(self, slots: Ints) -> Floats:
        """(slots, 3, 2): the normal range of each index."""
        edges = bands(self.state["tallies"][slots, self._detector.layout.tallies[BALANCE] :])
        return np.where(edges.any(axis=2, keepdims=True), edges, np.nan)

    def sensitivity(self, slot: int) -> Floats:
        """That of a stream now."""
        has_begun = self.state["progress"][slot, at.AGE]
        return sensitivity(self._incidents, self.state["gains"][slot] if has_begun else None)

    def is_home(self, slot: int, may_creep: bool) -> bool:
        """Whether no incident is open, and whatever has changed is for now where it was before."""
        stream = stream_at(Streams(**self.state.arrays), slot)
        changed = (stream.changes[BOUND] != 0) & ~(may_creep & (stream.changes[CHART] == BY_MEAN))
        latest = stream.averages[1]
        away = (latest - stream.changes[HOME])[changed] / stream.changes[BOUND, changed] >= 1
        return not (stream.progress[at.OPEN] or away.any())

    def has_changed(self, slot: int) -> bool:
        return bool(self.state["progress"][slot, at.CHANGED])

    def retune(self, slots: Ints, keeps_windows: bool) -> None:
        """The streams' state was stored under another policy. Their experience holds all the same."""
        streams = Streams(**self.state.arrays)
        if not keeps_windows:
            first = self._detector.layout.tallies[BALANCE]
            streams.tallies[slots, first : first + LEARNED] = 0
        streams.progress[slots, at.LEG_TIME], streams.progress[slots, at.REVIEW_AGE] = 0, 0
        for slot in slots[streams.progress[slots, at.AGE] > 0].tolist():
            renew_limits(stream_at(streams, slot), self._start, self._detector.bounds, self._policy)

    def inherit(self, slot: int, kind: AlertKind, sensors: list[int]) -> None:
        self._incidents.inherit(stream_at(Streams(**self.state.arrays), slot), kind, sensors)

    def withdraw(self, slot: int, kind: AlertKind) -> None:
        self._incidents.withdraw(stream_at(Streams(**self.state.arrays), slot), kind)
