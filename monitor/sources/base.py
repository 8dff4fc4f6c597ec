"""What a source is, and what it hands to its monitor."""

from abc import abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol
from zlib import crc32

from bsimon.monitor.config.base import Section
from bsimon.monitor.config.scoring import ScoringConfig

CHUNK_BYTES = 1 << 20
_DELIVERY_BYTES, _MESSAGE_BYTES = 2_000, 100
Position = dict[str, Any]
"""How far a source has read, as JSON values. Only the source that wrote it understands it."""


@dataclass(frozen=True)
class Messages:
    """Small payloads from a broker, as `Decoder.messages` takes them. The lists are of one length."""

    payloads: list[bytes]
    keys: list[str] | None = None
    features: list[str] | None = None
    times: list[int] | None = None


@dataclass(frozen=True)
class Delivery:
    kind: Literal["chunk", "begin", "restart", "end", "document", "messages"]
    """chunk: the next bytes of a stream, cut anywhere. restart: the rows go on in a new stream of bytes.
    begin: so do they, but the old one was cut off, and its half line is no row.
    end: no more will come. document: whole records that stand alone, such as the body of a request."""
    data: bytes = b""
    position: Position | None = None
    """Where reading goes on after this. A key that it leaves out keeps its value."""
    identity: str | None = None
    """Documents with the same identity count once."""
    messages: Messages | None = None

    @property
    def size(self) -> int:
        """About how many bytes of memory it takes on its way through a worker."""
        payloads = self.messages.payloads if self.messages else []
        return _DELIVERY_BYTES + len(self.data) + sum(map(len, payloads)) + _MESSAGE_BYTES * len(payloads)

    @property
    def checksum(self) -> int:
        return crc32(self.data)

    def advance(self, position: Position | None) -> Position | None:
        """The position after this delivery, given the one before it."""
        return (position or {}) | self.position if self.position else position


@dataclass(frozen=True)
class Receipt:
    """What became of a delivery. Chunks that were scored together share one."""

    outcome: Literal["scored", "stored", "unreadable", "failed", "refused", "conflict"] = "scored"
    """stored: durable, and perhaps not yet scored. Messages always get this, as soon as it is true.
    refused: not taken, so its sender must keep it. conflict: its identity is known with other data."""
    accepted: int = 0
    rejections: tuple[tuple[str, int, str], ...] = ()
    """Reason, count and an example."""
    error: str = ""
    repeated: bool = False
    checksum: int | None = None
    """Of a document that has an identity."""


class Inlet(Protocol):
    """A source's side of its monitor. Use it from the event loop only."""

    saturated_seconds: float
    """The source adds the time for which its sender had more to send than it was allowed to."""

    @property
    def position(self) -> Position | None:
        """After the deliveries so far. After a restart, after those that were stored."""

    async def deliver(self, delivery: Delivery) -> Awaitable[Receipt]:
        """Wait for room in the queue. What is returned completes when the rows may be acknowledged."""

    def report(self, up: bool, detail: str) -> None:
        """Say whether rows can arrive. It is logged when it changes, so `detail` must hold no secret."""


class Source(Section):
    """A source's settings, and how to read it. Import heavy libraries inside `read`."""

    IS_PERISHABLE: ClassVar[bool] = False
    """Whether its sender gives up on what waits too long. Such input is journalled while scoring stalls."""

    def implied_settings(self, monitor: ScoringConfig) -> dict[str, Any]:
        """The sections of its monitor that it completes. Raises ValueError if they do not suit it."""
        if monitor.format.type == "sparkplug":
            raise ValueError("sparkplug can only be read from an mqtt source")
        return {}

    @abstractmethod
    async def read(self, inlet: Inlet) -> None:
        """Deliver until cancelled, or until there is no more.

        If this raises, it is called again. The error is logged, so it must hold no secret.
        """
