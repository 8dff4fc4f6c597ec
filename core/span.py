"""A length of a stream. Free of NumPy, so that reading a config stays quick."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    length: int
    """Rows, or nanoseconds if `timed`."""
    timed: bool = False
