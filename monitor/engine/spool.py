"""The rows of baselines that are still being collected. However many there are, few stay in memory."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.engine.backlog import Backlog, in_order
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.store import Store
from bsimon.monitor.errors import UserError

SPOOL_BYTES = 32 << 20
"""Past this, the rows in memory are written out."""
_COLUMNS = ("stamps", "states", "number", "clock", "before", "breaks")
_STREAM, _START, _STOP, _CHECKSUM = range(4)


@dataclass(frozen=True)
class Segment:
    """A blob of rows, stream by stream. A row is `_COLUMNS` and then the readings, 8 bytes each."""

    blob: str
    features: tuple[str, ...]
    rows: int
    index: Ints
    """(streams, 4): a stream, where its rows start and stop, and their CRC-32. Empty once they are read."""
    states: Ints | None = None
    """If it was written under another numbering of state labels, the present number for each."""

    def renumbered(self, streams: Ints, states: Ints | None = None) -> "Segment":
        """`streams` and `states` give the new number for each old one. A stream given -1 is left out."""
        index = self.index[self.index[:, _START] < self.index[:, _STOP]]
        index[:, _STREAM] = streams[index[:, _STREAM]]
        if states is not None and self.states is not None:
            states = states[self.states]
        index = np.asfortranarray(index[np.argsort(index[:, _STREAM])][np.sum(index[:, _STREAM] < 0) :])
        return replace(self, index=index, states=self.states if states is None else states)

    @property
    def unread(self) -> int:
        return int(np.sum(self.index[:, _STOP] - self.index[:, _START]))


class Spool:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.backlog = Backlog()
        self.segments: list[Segment] = []
        self._read_since_tidying = False

    def adopt(self, segment: Segment) -> None:
        if len(segment.index):
            self._store.use(segment.blob)
            self.segments.append(segment)

    def take(self, stream: int) -> RowBlock:
        """Remove a stream's rows. Raises UserError if some cannot be read back."""
        blocks = self.backlog.take(np.array([stream]))
        blocks += [self._read(segment, entry) for segment, entry in list(self._strike_out(stream))]
        if not blocks:
            raise UserError("the rows collected so far are missing")
        return in_order(blocks)

    def drop(self, streams: Ints) -> None:
        self.backlog.take(streams)
        for segment in self.segments:
            segment.index[np.isin(segment.index[:, _STREAM], streams), _START : _STOP + 1] = 0
        self._read_since_tidying = True

    def tidy(self) -> None:
        """Keep to the bound on memory, and let go of segments that are mostly read."""
        if self._read_since_tidying:
            self._read_since_tidying = False
            for segment in [segment for segment in self.segments if 8 * segment.unread < segment.rows]:
                self._dissolve(segment)
                self._spill()
        self._spill()

    def _spill(self) -> None:
        if self.backlog.bytes > SPOOL_BYTES:
            self.segments += map(self._write, self.backlog.drain())

    def _dissolve(self, segment: Segment) -> None:
        entries = segment.index[segment.index[:, _START] < segment.index[:, _STOP]].tolist()
        try:
            blocks = [self._read(segment, entry) for entry in entries]
        except UserError:
            return  # Each stream will find out when it needs its rows.
        if blocks:
            block = RowBlock.join(blocks)
            self.backlog.add(block, np.arange(len(block)))
        self.segments = [other for other in self.segments if other is not segment]
        self._store.release(segment.blob)

    def _strike_out(self, stream: int) -> Iterator[tuple[Segment, list[int]]]:
        self._read_since_tidying = True
        for segment in self.segments:
            at = segment.index[:, _STREAM].searchsorted(stream)
            if at < len(segment.index) and (entry := segment.index[at].tolist())[_STREAM] == stream:
                segment.index[at, _START : _STOP + 1] = 0
                if entry[_START] < entry[_STOP]:
                    yield segment, entry

    def _write(self, block: RowBlock) -> Segment:
        order = np.argsort(block.streams, kind="stable")
        table = np.empty((len(block), len(_COLUMNS) + len(block.features)), "<i8")
        for place, name in enumerate(_COLUMNS):
            table[:, place] = getattr(block, name)[order]
        table[:, len(_COLUMNS) :].view("<f8")[:] = block.values[order]
        streams, starts = np.unique(block.streams[order], return_index=True)
        edges = np.append(starts, len(block))
        checksums = [zlib.crc32(table[start:stop].data) for start, stop in pairwise(edges.tolist())]
        index = np.array([streams, edges[:-1], edges[1:], checksums], np.int64).T
        return Segment(self._store.put(table.tobytes()), block.features, len(block), index)

    def _read(self, segment: Segment, entry: list[int]) -> RowBlock:
        stream, start, stop, checksum = entry
        width = len(_COLUMNS) + len(segment.features)
        data = self._store.get(segment.blob, slice(8 * width * start, 8 * width * stop))
        if zlib.crc32(data) != checksum or len(data) != 8 * width * (stop - start):
            raise UserError(f"the stored rows in {segment.blob} are damaged")
        table = np.frombuffer(data, "<i8").reshape(-1, width)
        stamps, states, number, clock, before, breaks = table.T[: len(_COLUMNS)]
        return RowBlock(
            segment.features,
            table[:, len(_COLUMNS) :].view("<f8"),
            np.full(len(table), stream),
            stamps,
            states if segment.states is None else segment.states[states],
            number,
            clock,
            before,
            breaks != 0,
        )
