"""Streams that each have a baseline, and so a scorer, of their own."""

from collections.abc import Iterator

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.events import EventLog
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.engine.watch import BaselineWatch, Scored

SOLE_SLOT = np.zeros(1, np.int64)
"""Where such a stream is in its scorer."""


class OwnWatches:
    def __init__(self, streams: StreamTable, events: EventLog) -> None:
        self.watches: dict[int, BaselineWatch] = {}
        self._streams, self._events = streams, events

    def remove(self, streams: Ints) -> list[BaselineWatch]:
        return [self.watches.pop(stream) for stream in streams.tolist() if stream in self.watches]

    def score(self, block: RowBlock, now: float) -> Iterator[Scored]:
        for stream, places, rows in block.by_stream():
            watch = self.watches[stream]
            rows = watch.respell(rows)
            watch.point_out(rows, self._streams.key(stream), self._events)
            yield watch.score(np.zeros(len(rows), np.int64), rows, self._streams, now).at(places)
