"""State for many streams, in arrays that one kernel call can walk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.arrays import Arrays


class SlotArrays:
    """Named arrays whose first axis is the slot: a stream's place among those that share a model.

    A new stream's state is all zeros, so memory that no stream has used yet costs nothing.
    """

    def __init__(self, **layout: tuple[tuple[int, ...], type[np.generic]]) -> None:
        """`layout` gives each array's shape for one slot, and its type."""
        self.arrays: Arrays = {name: np.zeros((0, *shape), kind) for name, (shape, kind) in layout.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def reserve(self, slots: int) -> None:
        """Make room for at least this many slots. Arrays fetched earlier may then be out of date."""
        for name, array in self.arrays.items():
            if len(array) < slots:
                grown = np.zeros((max(slots, 2 * len(array)), *array.shape[1:]), array.dtype)
                grown[: len(array)] = array
                self.arrays[name] = grown

    def clear(self, slot: int) -> None:
        for array in self.arrays.values():
            array[slot] = 0

    def export(self, slot: int) -> Arrays:
        return {name: np.array(array[slot]) for name, array in self.arrays.items()}

    def restore(self, slot: int, state: Arrays) -> None:
        for name, array in self.arrays.items():
            if state[name].shape != array.shape[1:]:
                raise ValueError(f"stored {name} has shape {state[name].shape}, not {array.shape[1:]}")
            array[slot] = state[name]
