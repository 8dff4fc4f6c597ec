"""Each stream's past readings: its last rows, every fourth of those before, every sixteenth, and so on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import also_inline, kernel
from bsimon.core.recent import cut_off
from bsimon.core.rings import Rings

_RINGS = 7
_MOST_PLACES = 256


class Tape(NamedTuple):
    """n rows of one stream, oldest first. They need not be consecutive."""

    row: Ints
    """From 1."""
    time: Ints
    values: Floats
    """(n, d), in the user's units."""
    state: Ints
    breaks: Flags

    def take(self, index: slice | Ints | Flags) -> "Tape":
        return Tape._make(column[index] for column in self)

    def until(self, row: int) -> "Tape":
        return self.take(slice(self.row.searchsorted(row, "right")))

    def after(self, row: int) -> "Tape":
        return self.take(slice(self.row.searchsorted(row, "right"), None))

    def then(self, later: "Tape") -> "Tape":
        return Tape._make(map(np.concatenate, zip(self, later, strict=True)))


class Trail:
    def __init__(self, origin: Floats, room: int) -> None:
        """Readings are kept in single precision, as offsets from `origin`. `room` is bytes for a slot."""
        self.origin = origin
        layout = [
            ("row", "i8"),
            ("time", "i8"),
            ("offsets", "f4", len(origin)),
            ("state", "i2"),
            ("breaks", "?"),
        ]
        self.rings = Rings(np.dtype(layout, align=True), _RINGS, _MOST_PLACES)
        self.rings.shrink(room)

    def push(self, slots: Ints, rows: Tape, start: int, stop: int) -> None:
        """Take in `rows[start:stop]`, which may be of many streams."""
        entries = self.rings.entries
        _record(slots, rows, start, stop, self.origin, *(entries[name] for name in entries.dtype.names or ()))

    def tape(self, slot: int) -> Tape:
        return self._unpacked(self.rings.of(slot))

    def last_rows(self, slot: int) -> Tape:
        """The latest and the one before it, as far as they are kept."""
        entries = self.rings.entries[slot]
        row = int(entries["row"].max())
        places, rings = zip(*(_place(each, len(entries)) for each in (row - 1, row)), strict=True)
        found = entries[places, rings]
        return self._unpacked(found[found["row"] >= max(row - 1, 1)])

    def _unpacked(self, entries: NDArray[np.void]) -> Tape:
        values, states = self.origin + entries["offsets"], entries["state"].astype(np.int64)
        return Tape(entries["row"].copy(), entries["time"].copy(), values, states, entries["breaks"].copy())


@also_inline
def _place(row: int, places: int) -> tuple[int, int]:
    """A row is only in the coarsest ring that takes it, so the finer ones skip every fourth turn."""
    ring = 0
    while ring < _RINGS - 1 and not row & 3:
        ring, row = ring + 1, row >> 2
    return (row - (row >> 2) * (ring < _RINGS - 1)) & (places - 1), ring


@kernel
def _record(
    slots: Ints,
    rows: Tape,
    start: int,
    stop: int,
    origin: Floats,
    numbers: Ints,
    times: Ints,
    offsets: NDArray[np.float32],
    states: NDArray[np.int16],
    breaks: Flags,
) -> None:
    for source in range(start, stop):
        place, ring = _place(rows.row[source], numbers.shape[1])
        if len(numbers) == 1 and source + (2 * numbers.shape[1] << 2 * ring) < stop:
            continue  # A lone stream's later rows would overwrite it.
        at = slots[source], place, ring
        numbers[at], times[at] = rows.row[source], rows.time[source]
        states[at], breaks[at] = rows.state[source], rows.breaks[source]
        kept = offsets[at]
        for feature in range(len(origin)):
            kept[feature] = cut_off(rows.values[source, feature] - origin[feature])
