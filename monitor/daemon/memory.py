"""All that a monitor knows at one moment: what a checkpoint holds, and what a reload hands on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import msgspec

from bsimon.monitor.daemon.entries import encode
from bsimon.monitor.daemon.outbox import Backlog
from bsimon.monitor.daemon.settings import StoredSettings
from bsimon.monitor.sources.base import Position, Receipt


@dataclass(frozen=True)
class Head:
    """What lies around the engine."""

    now: float
    """Of the last entry."""
    settings: StoredSettings
    decoder: str
    """As JSON."""
    has_read: bool
    """Whether any input has ever given a row."""
    position: Position | None
    receipts: dict[str, Receipt]
    """By idempotency key, oldest first."""
    blobs: list[str]
    """What the engine needs of its vault."""
    backlog: Backlog = field(default_factory=Backlog)


@dataclass(frozen=True)
class Memory:
    head: Head
    engine: Iterable[bytes]
    """To be read once, and before the engine that it comes from is changed."""

    @classmethod
    def of(cls, pieces: Iterator[bytes]) -> Self:
        """Raises msgspec.DecodeError."""
        return cls(msgspec.msgpack.decode(next(pieces, b""), type=Head), pieces)

    def pieces(self) -> Iterator[bytes]:
        yield encode(self.head)
        yield from self.engine
