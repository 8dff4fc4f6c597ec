"""Rows inside the engine: routed to their streams, and placed in time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints


def by_name(names: tuple[str, ...], values: Floats, wanted: tuple[str, ...]) -> Floats:
    """The `wanted` columns of `values`, (n, names). One that it lacks is missing."""
    if wanted == names:
        return values
    if not names:
        return np.full((len(values), len(wanted)), np.nan)
    places = {name: place for place, name in enumerate(names)}
    columns = np.array([places.get(name, -1) for name in wanted], np.int64)
    values = values[:, columns]
    values[:, columns < 0] = np.nan
    return values


def _rows_of(array: NDArray[Any], index: slice | Ints | Flags) -> Any:
    # For whole rows that lie together, `take` is several times as fast as indexing.
    if isinstance(index, np.ndarray) and index.dtype != np.bool_ and array.flags.c_contiguous:
        return array.take(index, axis=0)
    return array[index]


@dataclass(frozen=True)
class Routed:
    """n rows. Every field after `values` is an array of shape (n,)."""

    features: tuple[str, ...]
    values: Floats
    """(n, features)."""
    streams: Ints
    stamps: Ints
    """As the rows carry them, or `NO_TIME`."""
    states: Ints
    """Indices into the monitor's `StateLabels`, or `NO_STATE`."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Flags) -> Self:
        return replace(self, **{name: _rows_of(array, index) for name, array in self._arrays().items()})

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if name != "features"}

    def readings(self, features: tuple[str, ...]) -> Floats:
        """(n, features), matched by name. A feature that these rows lack is missing."""
        return by_name(self.features, self.values, features)

    def have_readings(self) -> list[bool]:
        """For each feature, whether any row has a reading of it."""
        return [not empty for empty in np.logical_and.reduce(np.isnan(self.values), axis=0)]

    def select(self, features: tuple[str, ...]) -> Self:
        return replace(self, features=features, values=self.readings(features))

    @classmethod
    def join(cls, blocks: list[Self]) -> Self:
        """The blocks end to end, with every feature that any of them has."""
        features = tuple(dict.fromkeys(name for block in blocks for name in block.features))
        tables = [block.select(features)._arrays() for block in blocks]
        arrays: dict[str, NDArray[Any]] = {
            name: np.concatenate([table[name] for table in tables]) for name in tables[0]
        }
        return cls(features, **arrays)


@dataclass(frozen=True)
class RowBlock(Routed):
    """Accepted rows. See `bsimon.core.timeline.Placed` for the added fields."""

    STORED_AS = "Block"

    number: Ints
    clock: Ints
    before: Ints
    breaks: Flags

    def by_stream(self) -> Iterator[tuple[int, Ints, "RowBlock"]]:
        """Each stream, where its rows are in this block, and those rows."""
        if (self.streams == self.streams[0]).all():
            yield int(self.streams[0]), np.arange(len(self)), self
            return
        order = np.argsort(self.streams, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(self.streams[order])) + 1):
            yield int(self.streams[places[0]]), places, self[places]
