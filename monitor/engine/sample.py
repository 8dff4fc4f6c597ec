"""The rows that a baseline is learned from, in bounded memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bsimon.core.arrays import Flags
from bsimon.core.span import Span
from bsimon.monitor.engine.block import RowBlock

MOST_FEATURES = 1_024
TOO_MANY_FEATURES = f"more than {MOST_FEATURES:,} features; choose some with fields.features or --features"
STRETCH = 2_048
"""Rows are kept in runs of this length, so that their dynamics survive."""
_LONGEST_TIMED_TAIL = 1_000_000
BOOKKEEPING_COLUMNS = 7


@dataclass(frozen=True)
class Thinning:
    """With the rows that a sample has kept, all that it needs to go on."""

    stride: int
    features: Mapping[str, bool]


class ThinnedSample:
    """All rows while they fit the budget; then every second stretch of each stream, every fourth, and so on.

    Each choice is part of the one before, so what is left depends on the rows alone, not on their batches.
    """

    def __init__(
        self, budget: int, tail: tuple[Span, ...] = (), so_far: Thinning | None = None, stretch: int = STRETCH
    ) -> None:
        """`budget` is in bytes. A sample of one stream also keeps its last rows, over the sum of `tail`."""
        self.seen = 0
        self._budget = budget
        self._tail, self._stretch = tail, stretch
        self._blocks: list[RowBlock] = []
        self._features: dict[str, bool] = dict(so_far.features) if so_far else {}
        """In order of appearance, and whether each has had a reading."""
        self._stride = so_far.stride if so_far else 1
        self._origin: int | None = None
        self._held_after_thinning = 0

    def add(self, block: RowBlock) -> None:
        self.seen += len(block)
        if self._origin is None:
            self._origin = int(block.number[0] // self._stretch + block.streams[0])
        for name, present in zip(block.features, block.have_readings(), strict=True):
            # The columns of other streams are empty here, and must not use up this one's room.
            if len(self._features) < MOST_FEATURES * (3 if present else 1) or name in self._features:
                self._features[name] = present or self._features.get(name, False)
        # Indexing copies, so that the batch from which the rows came can be freed.
        blocks = self._blocks
        blocks.append(block.select(self._read_features())[np.arange(len(block))])
        while len(blocks) > 1 and len(blocks[-2]) <= len(blocks[-1]):
            blocks[-2:] = [RowBlock.join(blocks[-2:])]
        if sum(map(len, blocks)) > max(self._capacity(), 1.25 * self._held_after_thinning):
            self._thin()

    def rows(self) -> RowBlock:
        """The sample, by stream and then in order, with a break wherever a row's forerunner is not in it."""
        if sum(self._features.values()) > MOST_FEATURES:
            raise ValueError(f"it has {TOO_MANY_FEATURES}")
        block = self._thin().select(self._read_features())
        if np.diff(block.streams).any() or (np.diff(block.number) < 0).any():
            block = block[np.lexsort((block.number, block.streams))]
        follows = (np.diff(block.number) == 1) & (np.diff(block.streams) == 0)
        return replace(block, breaks=block.breaks | np.append(True, ~follows))

    def thinned(self) -> tuple[RowBlock, Thinning]:
        """What another sample must be given to take over from this one."""
        return self._thin(), Thinning(self._stride, self._features)

    @property
    def empty_features(self) -> tuple[str, ...]:
        return tuple(name for name, present in self._features.items() if not present)

    def _read_features(self) -> tuple[str, ...]:
        return tuple(name for name, present in self._features.items() if present)

    def _capacity(self) -> int:
        return max(self._budget // (8 * (sum(self._features.values()) + BOOKKEEPING_COLUMNS)), 4 * STRETCH)

    def _thin(self) -> RowBlock:
        block = self._blocks[0] if len(self._blocks) == 1 else RowBlock.join(self._blocks)
        stretch = block.number // self._stretch + block.streams - (self._origin or 0)
        while np.count_nonzero(stretch % self._stride == 0) > self._capacity():
            self._stride *= 2
        if self._stride > 1:
            block = block[(stretch % self._stride == 0) | self._in_tail(block)]
        self._blocks, self._held_after_thinning = [block], len(block)
        return block

    def _in_tail(self, block: RowBlock) -> Flags:
        age = block.number[-1] - block.number
        rows = sum(span.length for span in self._tail if not span.timed)
        time = sum(span.length for span in self._tail if span.timed)
        recent = (block.clock >= int(block.clock[-1]) - time) & (age < _LONGEST_TIMED_TAIL) & (time > 0)
        return np.asarray((age < rows) | recent)
