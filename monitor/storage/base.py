"""The contract between a worker and the place where its state is kept."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Self

import msgspec

from bsimon.monitor.engine.output import Alert
from bsimon.monitor.sources.base import Position, Receipt
from bsimon.monitor.storage.blobs import BlobStore
from bsimon.monitor.storage.entries import Entry, Request, encode
from bsimon.monitor.storage.settings import StoredSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckpointHead:
    """All of a checkpoint but the engine's state."""

    now: float
    settings: StoredSettings
    decoder: str
    """Its state, as JSON."""
    has_read: bool
    """Whether any input has ever given a row."""
    position: Position | None
    receipts: dict[str, Receipt]
    """By idempotency key, oldest first."""
    blobs: list[str]
    """Those that the engine's state refers to."""
    sequence: int | None = None
    """Of the last alert, so that numbering can go on if the notification log is lost. None in format 1."""


@dataclass(frozen=True)
class Checkpoint:
    head: CheckpointHead
    engine: Iterable[bytes]
    """To be read once, and before the engine that it comes from is changed."""

    @classmethod
    def from_pieces(cls, pieces: Iterator[bytes]) -> Self:
        """Raises msgspec.DecodeError."""
        return cls(msgspec.msgpack.decode(next(pieces, b""), type=CheckpointHead), pieces)

    def pieces(self) -> Iterator[bytes]:
        yield encode(self.head)
        yield from self.engine


@dataclass(frozen=True)
class StoredLog:
    """A notification log as it is stored."""

    through: int = 0
    """It has had the alerts of all requests up to this number."""
    sequence: int = 0
    """Of the last alert."""
    firing: tuple[Alert, ...] = ()
    subscribers: frozenset[str] = frozenset()
    """The notifiers that new alerts go to."""
    queues: dict[str, list[tuple[int, Alert]]] = field(default_factory=dict)
    """For each notifier, the numbered alerts that it has yet to get."""
    waiting: dict[str, int] = field(default_factory=dict)
    """For each stream that was waiting to learn, the row after which it has not had that stream's alerts."""

    def lacks(self, alert: Alert, number: int) -> bool:
        """Of an alert that the request with this number gives, if no stream has to wait."""
        if number > self.through or alert.kind == "stale" or alert.stream not in self.waiting:
            return number > self.through
        # Learning can itself end a change, at the last row that it learns from.
        return alert.row + (alert.reason == "relearned") > self.waiting[alert.stream]

    def upgraded(self, replayed: list[Alert], firing: Iterable[Alert], notifiers: set[str]) -> "StoredLog":
        """For the log of an older format, which is complete only once the journal has been replayed."""
        return self


@dataclass
class StoreHealth:
    """Counts of a monitor's trouble with its state, since the daemon started."""

    monitor: str
    failures: int = 0
    """Writes that failed."""
    damage: int = 0

    def report_damage(self, message: str) -> None:
        log.error("%s: %s", self.monitor, message)
        self.damage += 1


class StateStore:
    """One partition's journal, checkpoints, blobs and notification log. This class itself stores nothing.

    Calls block, and raise OSError when the medium fails. `replay`, `write_checkpoint` and `save_log` may each
    run on a thread of their own; all other calls come from one thread.
    """

    IS_SHARED: ClassVar[bool] = False
    """Whether another process may take the partition over, with its notification log. If so, the journal is
    the input itself, and any other change lasts only once it is in a checkpoint."""

    def __init__(self, health: StoreHealth) -> None:
        self.health = health
        self.blobs: BlobStore | None = None
        self.journal_bytes = 0
        """Since the last checkpoint was begun."""

    @property
    def last(self) -> int:
        """The number of the journal's latest entry."""
        return 0

    @property
    def is_owner(self) -> bool:
        """False while another process may have taken the partition over. It does not block."""
        return True

    def confirm_ownership(self) -> None:
        """Make `is_owner` true, or raise."""

    def open(self) -> Checkpoint | None:
        """The latest checkpoint. Raises UserError if the state is too damaged or too new to be used."""
        return None

    def load_log(self) -> StoredLog:
        return StoredLog()

    def scan(self) -> Iterator[Entry]:
        """What `replay` will give, if the journal is the store's own. After it, `append` may be called."""
        return iter(())

    def replay(self) -> Iterator[tuple[int, Entry]]:
        """The numbered entries that followed the checkpoint when the store was opened."""
        return iter(())

    def append(self, request: Request) -> int:
        """Write it ahead, and return its number. If this raises, it is not in the journal."""
        return 0

    def note(self, entry: Entry) -> None:
        """Record what has happened. If this raises, the entry is kept, and written before any later one."""

    def sync(self) -> None:
        """Make the entries so far outlast a power cut."""

    def quarantine(self, request: Request, number: int) -> None:
        """Keep a copy of a request that ends the process whenever it is applied."""

    def begin_checkpoint(self) -> int | None:
        """The number of the last entry that it must include, or None if there is nothing new to store."""
        return None

    def write_checkpoint(self, number: int, checkpoint: Checkpoint) -> Callable[[], None]:
        """Take in the state, while scoring waits. The function returned makes it durable."""
        return lambda: None

    def save_log(self, stored: StoredLog) -> None:
        """Replace the notification log, durably."""

    def close(self) -> None:
        pass
