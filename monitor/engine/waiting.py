"""Streams that are ready to learn a baseline, and wait for their turn.

Learning one takes tens of milliseconds, and a whole fleet may become ready with the same batch. A stream
that waits keeps its later rows, so its results are the same whenever its turn comes.
"""

import math
from itertools import pairwise

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.engine.backlog import Backlog
from bsimon.monitor.engine.block import RowBlock


class Waiting:
    def __init__(self) -> None:
        self.quota = math.inf
        """How many more baselines may be learned before streams have to wait."""
        self.streams: dict[int, RowBlock] = {}
        """In turn, each with the row at which it became ready."""
        self.backlog = Backlog()
        self.rows = 0
        """In the backlog."""

    def numbers(self) -> Ints:
        return np.fromiter(self.streams, np.int64, len(self.streams))

    def hold(self, block: RowBlock, rows: Ints) -> Flags:
        """Keep those of these rows whose streams wait, and say which they are."""
        held = np.isin(block.streams[rows], self.numbers())
        self.backlog.add(block, rows[held])
        self.rows += int(held.sum())
        return held

    def drop(self, streams: Ints) -> None:
        if self.streams:
            self._take(streams)
            for stream in streams.tolist():
                self.streams.pop(stream, None)

    def release(self, stream: int) -> tuple[RowBlock, list[RowBlock]]:
        """The row at which it became ready, and its rows since then, in order."""
        runs = []
        # Rows with different features are kept apart, and a stream may have sent them in turns.
        for block in self._take(np.array([stream])):
            edges = [0, *(np.flatnonzero(np.diff(block.number) != 1) + 1).tolist(), None]
            runs += [block[start:stop] for start, stop in pairwise(edges)]
        return self.streams.pop(stream), sorted(runs, key=lambda run: run.number[0])

    def _take(self, streams: Ints) -> list[RowBlock]:
        blocks = self.backlog.take(streams)
        self.rows -= sum(map(len, blocks))
        return blocks
