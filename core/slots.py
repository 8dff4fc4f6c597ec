"""State for many streams, in arrays that one kernel call can walk."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bsimon.core.arrays import Arrays, Ints
from bsimon.core.jit import kernel
from bsimon.core.simd import aligned


class SlotArrays:
    """Named arrays whose first axis is the slot: a stream's place among those that share a model.

    A new stream's state is all zeros, so memory that no stream has used yet costs nothing.
    """

    def __init__(self, **layout: tuple[tuple[int, ...], DTypeLike]) -> None:
        """`layout` gives each array's shape for one slot, and its type."""
        self.arrays: Arrays = {name: np.zeros((0, *shape), kind) for name, (shape, kind) in layout.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    def reserve(self, slots: int) -> None:
        """Make room for at least this many slots. Arrays fetched earlier may then be out of date."""
        for name, array in self.arrays.items():
            if len(array) < slots:
                grown = aligned((max(slots, 2 * len(array)), *array.shape[1:]), array.dtype)
                grown[: len(array)] = array
                self.arrays[name] = grown

    def clear(self, slots: int | Ints) -> None:
        for array in self.arrays.values():
            array[slots] = 0

    def export(self, slots: Ints) -> Arrays:
        return {name: array[slots] for name, array in self.arrays.items()}

    def restore(self, slots: Ints, state: Arrays) -> None:
        """Raises ValueError, and changes nothing, if `state` is laid out otherwise."""
        for name, array in self.arrays.items():
            shape = (len(slots), *array.shape[1:])
            if name not in state or (state[name].shape, state[name].dtype) != (shape, array.dtype):
                raise ValueError(f"the stored {name} is not of shape {shape} and type {array.dtype}")
        for name, array in self.arrays.items():
            array[slots] = state[name]


def group_by_slot(slots: Ints, count: int) -> Ints:
    """The order that brings each slot's rows together, still in sequence. Slots are below `count`."""
    if count == 1:
        return np.arange(len(slots))
    order = np.empty(len(slots), np.int64)
    sizes = np.bincount(slots)
    _place(np.ascontiguousarray(slots), np.cumsum(sizes) - sizes, order)
    return order


@kernel
def _place(slots: Ints, next_place: Ints, order: Ints) -> None:
    for row, slot in enumerate(slots):
        order[next_place[slot]] = row
        next_place[slot] += 1


def spans_of(wanted: Collection[int], slots: Ints) -> list[list[int]]:
    """Each of the `wanted` slots that is among `slots`, which ascend, and where its rows begin and end."""
    known = np.fromiter(wanted, np.int64, len(wanted))
    spans = np.column_stack([known, slots.searchsorted(known), slots.searchsorted(known, "right")])
    return list(spans[spans[:, 1] < spans[:, 2]].tolist())
