"""Rows of many streams that wait in memory, at no cost in Python for each stream."""

from collections.abc import Iterator

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.sample import BOOKKEEPING_COLUMNS

_GONE = -1
"""In place of the stream of a row that was taken out. The row goes when its block is next copied."""
_BLOCK_OVERHEAD = 4_096
_LARGEST_MERGE = 4 << 20


def bytes_of(block: RowBlock) -> int:
    return 8 * len(block) * (len(block.features) + BOOKKEEPING_COLUMNS)


class Backlog:
    def __init__(self) -> None:
        self._piles: dict[tuple[str, ...], list[RowBlock]] = {}
        """By features, so that no stream seems to have had another's."""
        self.bytes = 0

    def add(self, block: RowBlock, rows: Ints) -> None:
        """Keep a copy of these rows of the block."""
        if not len(rows):
            return
        pile = self._piles.setdefault(block.features, [])
        # The newest block stays as it is, since its rows may be taken out again at once.
        while len(pile) > 1 and len(pile[-2]) < 2 * len(pile[-1]) and bytes_of(pile[-2]) < _LARGEST_MERGE:
            later, earlier = self._pop(pile), self._pop(pile)
            self._push(pile, RowBlock.join([_present(earlier), _present(later)]))
        self._push(pile, block[rows])

    def take(self, streams: Ints) -> list[RowBlock]:
        """Remove the rows of these streams. Those with the same features come in order."""
        taken = []
        for features, pile in list(self._piles.items()):
            for block in [self._pop(pile) for _ in range(len(pile))][::-1]:
                is_wanted = np.isin(block.streams, streams, kind="table")
                if is_wanted.all():
                    taken.append(block)
                    continue
                if len(rows := is_wanted.nonzero()[0]):
                    taken.append(block[rows])
                    block.streams[rows] = _GONE
                    if 2 * np.count_nonzero(block.streams == _GONE) > len(block):
                        block = _present(block)
                if len(block):
                    self._push(pile, block)
            if not pile:
                del self._piles[features]
        return taken

    def blocks(self) -> Iterator[RowBlock]:
        for pile in self._piles.values():
            yield from map(_present, pile)

    def drain(self) -> Iterator[RowBlock]:
        """Remove all rows, in a block for each set of features."""
        while self._piles:
            _, pile = self._piles.popitem()
            yield RowBlock.join([_present(self._pop(pile)) for _ in range(len(pile))][::-1])

    def _push(self, pile: list[RowBlock], block: RowBlock) -> None:
        pile.append(block)
        self.bytes += bytes_of(block) + _BLOCK_OVERHEAD

    def _pop(self, pile: list[RowBlock]) -> RowBlock:
        self.bytes -= bytes_of(pile[-1]) + _BLOCK_OVERHEAD
        return pile.pop()


def in_order(blocks: list[RowBlock]) -> RowBlock:
    """One block, with each stream's rows in order and the features in order of appearance."""
    block = (
        blocks[0] if len(blocks) == 1 else RowBlock.join(sorted(blocks, key=lambda part: part.number.min()))
    )
    return block[np.argsort(block.number, kind="stable")] if np.any(np.diff(block.number) < 0) else block


def _present(block: RowBlock) -> RowBlock:
    present = block.streams != _GONE
    return block if present.all() else block[present.nonzero()[0]]
