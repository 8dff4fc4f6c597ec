"""An even sample of each stream's last window of rows, for measures and views that need the rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.pieces import Pieces
from bsimon.core.slots import SlotArrays

LARGEST = 1e30
"""Points are kept in single precision, and cut off here."""
_LEAST_REACH = 256
_MOST_ROWS = 1_024


class Excerpt(NamedTuple):
    """n rows of one stream or baseline, in order."""

    rows: Ints
    """(n,) the number of each, from 1."""
    points: NDArray[np.float32]
    """(n, d), standardised. NaN is a missing reading."""
    labels: NDArray[np.int16]
    """(n,) regimes; -1 for none."""


class Recent:
    """A ring for each slot, of every row or, as room gets short, of every second, every fourth and so on."""

    def __init__(self, features: int, window: int, room: int) -> None:
        """`window` is in rows, and `room` in bytes for each slot."""
        self._reach = max(window, _LEAST_REACH)
        self._round = 1 << (self._reach - 1).bit_length()
        self._row_bytes = 4 * features + 2
        places = min(self._round, _MOST_ROWS)
        self.state = SlotArrays(
            points=((places, features), np.float32), labels=((places,), np.int16), ends=((2,), np.int64)
        )
        self.shrink(room)

    @property
    def _places(self) -> int:
        return int(self.state["labels"].shape[1])

    def shrink(self, room: int) -> None:
        while self._places > 1 and self._places * self._row_bytes > room:
            for name in ("points", "labels"):
                self.state.arrays[name] = self.state[name][:, ::2].copy()

    def restore(self, slots: Ints, state: Arrays) -> None:
        """From an export of `self.state`, which may have had more or less room. Raises ValueError."""
        self.shrink(state["labels"].shape[1] * self._row_bytes)
        stride = state["labels"].shape[1] // self._places
        self.state.restore(slots, state | {name: state[name][:, ::stride] for name in ("points", "labels")})

    def push(self, pieces: Pieces, points: Floats, labels: Ints) -> None:
        shift = (self._round // self._places).bit_length() - 1
        _record(pieces, points, labels, shift, self.state["points"], self.state["labels"], self.state["ends"])

    def excerpt(self, slot: int) -> Excerpt:
        stride = self._round // self._places
        first, last = self.state["ends"][slot].tolist()
        turns = np.arange(max(first - 1, last - self._reach, 0) // stride + 1, last // stride + 1)
        places = turns % self._places
        return Excerpt(turns * stride, self.state["points"][slot, places], self.state["labels"][slot, places])


@inline
def cut_off(value: float) -> float:
    """So that single precision holds it. NaN stays."""
    value = LARGEST if value > LARGEST else value
    return -LARGEST if value < -LARGEST else value


@kernel
def _record(
    pieces: Pieces,
    points: Floats,
    labels: Ints,
    shift: int,
    kept_points: NDArray[np.float32],
    kept_labels: NDArray[np.int16],
    ends: Ints,
) -> None:
    _, places, features = kept_points.shape
    for piece in range(len(pieces.slot)):
        slot, last, stop = pieces.slot[piece], pieces.row[piece], pieces.stop[piece]
        before = last - (stop - pieces.start[piece])
        if not ends[slot, 0]:
            ends[slot, 0] = before + 1
        ends[slot, 1] = last
        for turn in range((before >> shift) + 1, (last >> shift) + 1):
            source, place = stop - 1 - (last - (turn << shift)), turn & (places - 1)
            kept_labels[slot, place] = labels[source]
            point, kept = points[source], kept_points[slot, place]
            for feature in range(features):
                kept[feature] = cut_off(point[feature])
