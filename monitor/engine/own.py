"""Streams that each have a baseline, and so a scorer, of their own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.slots import SlotArrays
from bsimon.monitor.engine.backlog import Backlog, in_order
from bsimon.monitor.engine.block import Block
from bsimon.monitor.engine.journal import Journal
from bsimon.monitor.engine.streams import Streams
from bsimon.monitor.engine.watch import Scored, Watch

SOLE_SLOT = np.zeros(1, np.int64)
"""Where such a stream is in its scorer."""
_BACKLOG_BYTES = 64 << 20
_AT_ONCE = np.iinfo(np.int64).min


class OwnWatches:
    """A call of a scorer costs as much as a thousand rows, so rows wait until one of them closes a window."""

    def __init__(self, streams: Streams, journal: Journal) -> None:
        self.watches: dict[int, Watch] = {}
        self._streams, self._journal = streams, journal
        self._state = SlotArrays(due=((), np.int64), timed=((), np.bool_))
        self._backlog = Backlog()

    def add(self, stream: int, watch: Watch) -> None:
        self._state.reserve(stream + 1)
        self.watches[stream] = watch
        self._state["due"][stream], self._state["timed"][stream] = _AT_ONCE, watch.model.step.timed

    def remove(self, streams: Ints) -> list[Watch]:
        self._backlog.take(streams)
        return [self.watches.pop(stream) for stream in streams.tolist() if stream in self.watches]

    def score(self, block: Block, now: float) -> Iterator[Scored]:
        state, streams = self._state, block.streams
        if len(self.watches) == 1 and not self._backlog.bytes:
            yield self._score(int(streams[0]), block, np.arange(len(block)), now)
            return
        position = np.where(state["timed"][streams], block.clock, block.number + 1)
        due = np.unique(streams[position >= state["due"][streams]])
        urgent = np.isin(streams, due, kind="table")
        if len(due):
            places, rows = np.flatnonzero(urgent), block if urgent.all() else block[urgent]
            if earlier := self._backlog.take(due):
                waited = in_order(earlier)
                places, rows = np.append(np.full(len(waited), -1), places), Block.join([waited, rows])
            for stream, own, part in rows.by_stream():
                yield self._score(stream, part, places[own], now)
        self._backlog.add(block, np.flatnonzero(~urgent))
        if self._backlog.bytes > _BACKLOG_BYTES:
            self.catch_up()

    def catch_up(self) -> None:
        """Hand the scorers all rows that wait. They close no window."""
        if blocks := list(self._backlog.drain()):
            for stream, places, rows in in_order(blocks).by_stream():
                self._score(stream, rows, places, 0.0)

    def _score(self, stream: int, rows: Block, places: Ints, now: float) -> Scored:
        """`places` says where each row is in the block that has just come; -1 if it came before."""
        watch = self.watches[stream]
        rows = watch.respell(rows)
        watch.point_out(rows, self._streams.key(stream), self._journal)
        scored = watch.score(np.zeros(len(rows), np.int64), rows, self._streams, now)
        self._state["due"][stream] = _AT_ONCE if watch.failure else watch.scorer.due(0)
        refusal = scored.refusal and replace(scored.refusal, count=int(np.count_nonzero(places >= 0)))
        return replace(scored, refusal=refusal).at(places)
