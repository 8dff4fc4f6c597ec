"""Decoded rows: what formats hand to the engine."""

from dataclasses import dataclass

from core.arrays import Floats, Ints


@dataclass(frozen=True)
class Labels:
    """A column of text."""

    codes: Ints
    """(n,) indices into `names`; -1 where the cell is empty."""
    names: tuple[str, ...]
    """Particular to one batch, in order of first appearance."""


@dataclass(frozen=True)
class Rejection:
    """Records that were skipped for one reason."""

    reason: str
    """A metric label, from a small fixed set."""
    count: int
    example: str
    """Where the first of them was and what was wrong with it, for the log."""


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

    def __len__(self) -> int:
        return len(self.values)
