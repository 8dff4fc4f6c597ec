"""Decoded rows: what formats hand to the engine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints

COMPARED = "(running)"
"""The name under which the column that `running` compares is read, unless it is a feature by its own."""
NO_TIME = np.iinfo(np.int64).min


def groups_of(codes: Ints) -> list[Ints]:
    """The rows that have each code, in order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _by_appearance(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Where each code below `size` first comes, and the codes counted anew in that order. -1 stays."""
    if size > 8 * len(codes) + 4096:
        codes, size = np.where(codes < 0, -1, np.unique(codes, return_inverse=True)[1]), len(codes)
    first = np.full(size + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    rows = np.sort(first[:-1][first[:-1] < len(codes)])
    first[codes[rows]], first[-1] = np.arange(len(rows)), -1
    return rows, first[codes]


@dataclass(frozen=True)
class Labels:
    """A column of text."""

    codes: Ints
    """(n,) indices into `names`; -1 where the cell is empty."""
    names: tuple[str, ...]
    """Particular to one batch, in order of first appearance."""

    def __getitem__(self, rows: slice | Ints | Flags) -> "Labels":
        first, places = _by_appearance(codes := self.codes[rows], len(self.names))
        return Labels(places, tuple(map(self.names.__getitem__, codes[first].tolist())))

    @staticmethod
    def join(parts: "list[Labels]") -> "Labels":
        places: dict[str, int] = {}
        codes = [
            np.array([*(places.setdefault(name, len(places)) for name in part.names), -1])[part.codes]
            for part in parts
        ]
        return Labels(np.concatenate(codes), tuple(places))

    @staticmethod
    def pairs(left: "Labels", right: "Labels") -> tuple[list[tuple[int, int]], Ints]:
        """The pairs of codes that occur, in order of first appearance, and each row's place among them."""
        size = len(right.names) + 1
        rows, codes = _by_appearance((left.codes + 1) * size + right.codes + 1, (len(left.names) + 1) * size)
        return list(zip(left.codes[rows].tolist(), right.codes[rows].tolist(), strict=True)), codes

    @staticmethod
    def paired(parts: "list[Labels]", mark: str) -> "Labels":
        """Columns side by side as one. A row is empty only where all of them are."""
        whole, *rest = parts
        for part in rest:
            pairs, codes = Labels.pairs(whole, part)
            left, right = (*whole.names, ""), (*part.names, "")
            names = [mark.join(filter(None, (left[one], right[other]))) for one, other in pairs]
            places = {name: place for place, name in enumerate(dict.fromkeys(filter(None, names)))}
            whole = Labels(np.array([places.get(name, -1) for name in names], np.int64)[codes], tuple(places))
        return whole


@dataclass(frozen=True)
class Rejection:
    """Records that were skipped for one reason."""

    reason: str
    """A metric label, from a small fixed set."""
    count: int
    example: str
    """Where the first of them was and what was wrong with it, for the log."""


def merge_rejections(rejections: Iterable[Rejection]) -> list[Rejection]:
    """One for each reason, with the first example."""
    merged: dict[str, Rejection] = {}
    for rejection in rejections:
        first = merged.get(rejection.reason, replace(rejection, count=0))
        merged[rejection.reason] = replace(first, count=first.count + rejection.count)
    return list(merged.values())


@dataclass(frozen=True)
class Batch:
    """Accepted rows in order of arrival, all streams mixed."""

    features: tuple[str, ...]
    """Matched by name: a later batch may have others."""
    values: Floats
    """(n, features), in either memory order. NaN is a missing reading; nothing is infinite."""
    times: Ints | None = None
    """(n,) nanoseconds since the epoch, UTC."""
    keys: Labels | None = None
    states: Labels | None = None
    rejections: tuple[Rejection, ...] = ()
    notes: tuple[str, ...] = ()
    """What was inferred or left out, each said once, for the user to read."""
    breaks: Flags | None = None
    """(n,) true where the stream's record before this one was skipped for having no state."""
    others: "tuple[Batch, ...]" = ()
    """Further rows, to be taken after these. They have so little in common with these, such as other
    features or no times, that one table would not do."""
    offsets: tuple[tuple[int, int], ...] = ()
    """In a recording whose stamps name their zone: times, each with its seconds ahead of UTC from then on."""
    replaces: tuple[str, ...] = ()
    """The keys of streams that turned out to mix machines or sensors. These are all their rows, read anew."""
    ended: tuple[str, ...] = ()
    """The keys whose source has said that they are offline. Such a batch has no rows."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Flags) -> "Batch":
        """Some of the rows, without the rejections and notes."""
        times = None if self.times is None else self.times[rows]
        keys, states = self.keys and self.keys[rows], self.states and self.states[rows]
        breaks = None if self.breaks is None else self.breaks[rows]
        return Batch(self.features, self.values[rows], times, keys, states, breaks=breaks)

    def _without(self, keys: tuple[str, ...]) -> "Batch":
        if self.keys is None:
            return NO_ROWS if "" in keys else self
        return self[~np.isin(self.keys.names, keys)[self.keys.codes]]

    @staticmethod
    def join(batches: "list[Batch]") -> "Batch":
        """Batches of one input, end to end. A feature that one of them lacks is missing there."""
        parts: list[Batch] = []
        for part in (part for batch in batches for part in (batch, *batch.others)):
            if part.replaces:
                parts = [rest for own in parts if len(rest := own._without(part.replaces))]
            parts += [part] if len(part) else []
        features = tuple(dict.fromkeys(name for part in parts for name in part.features))
        places = {name: place for place, name in enumerate(features)}
        values = np.full((sum(map(len, parts)), len(features)), np.nan, order="F")
        breaks = np.zeros(len(values), np.bool_)
        start = 0
        for part in parts:
            values[start : start + len(part), [places[name] for name in part.features]] = part.values
            if part.breaks is not None:
                breaks[start : start + len(part)] = part.breaks
            start += len(part)
        times = [np.full(len(part), NO_TIME) if part.times is None else part.times for part in parts]
        keys = [part.keys or Labels(np.zeros(len(part), np.int64), ("",)) for part in parts]
        states = [part.states or Labels(np.full(len(part), -1), ()) for part in parts]
        return Batch(
            features,
            values,
            np.concatenate(times) if any(part.times is not None for part in parts) else None,
            Labels.join(keys) if any(part.keys for part in parts) else None,
            Labels.join(states) if any(part.states for part in parts) else None,
            tuple(rejection for batch in batches for rejection in batch.rejections),
            tuple(note for batch in batches for note in batch.notes),
            breaks if breaks.any() else None,
        )


NO_ROWS = Batch((), np.zeros((0, 0)))
"""A batch without rows says nothing of the input: it has no features, times, keys or states."""
