"""A long past in little room: for each stream, rings of entries that lie ever further apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Ints
from bsimon.core.slots import SlotArrays


class Rings:
    """An entry has a `row`, from 1, and is empty while that is 0. A ring has a power of two of places.

    Its owner writes a ring's nth entry to place n modulo their number, so that halving keeps the newest.
    """

    def __init__(self, entry: np.dtype[Any], rings: int, places: int) -> None:
        self._state = SlotArrays(entries=((places, rings), entry), is_used=((), np.bool_))

    @property
    def entries(self) -> NDArray[np.void]:
        """(slots, places, rings)."""
        return self._state["entries"]

    def open(self, slots: Ints) -> None:
        """These slots are new, or pass to other streams. Memory that none has used yet stays untouched."""
        self._state.reserve(int(slots.max(initial=-1)) + 1)
        self._state.clear(slots[self._state["is_used"][slots]])
        self._state["is_used"][slots] = True

    def shrink(self, room: int) -> None:
        """`room` is in bytes for each slot."""
        while (entries := self.entries).shape[1] > 1 and np.prod(entries.shape[1:]) * entries.itemsize > room:
            first, second = np.split(entries, 2, axis=1)
            self._state.arrays["entries"] = np.zeros(first.shape, entries.dtype)
            for half, is_newer in ((first, first["row"] > 0), (second, second["row"] > first["row"])):
                self.entries[is_newer] = half[is_newer]

    def of(self, slot: int) -> NDArray[np.void]:
        """Oldest first, and each row once."""
        entries = self.entries[slot].ravel()
        rows, places = np.unique(entries["row"], return_index=True)
        return np.asarray(entries[places[rows > 0]])

    def export(self, slots: Ints) -> Arrays:
        entries = self.entries[slots]
        is_filled = entries["row"] > 0
        return {"filled": is_filled} | {name: entries[name][is_filled] for name in entries.dtype.names or ()}

    def restore(self, slots: Ints, state: Arrays) -> None:
        """The rings may have had another size."""
        order = np.argsort(state["row"], kind="stable")
        owners, places, rings = (axis[order] for axis in np.nonzero(state["filled"]))
        for name in self.entries.dtype.names or ():
            self.entries[name][slots[owners], places % self.entries.shape[1], rings] = state[name][order]
