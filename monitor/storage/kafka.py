"""A state store in Kafka. The input partition is its journal, and an offset the number of an entry."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from confluent_kafka import KafkaError, KafkaException

from bsimon.monitor.sources.base import Delivery, Position
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import Cluster, describe
from bsimon.monitor.sources.kafka.poller import KafkaPoller
from bsimon.monitor.storage import format1
from bsimon.monitor.storage.base import Checkpoint, CheckpointHead, StateStore, StoredLog, StoreHealth
from bsimon.monitor.storage.blobs import BlobCache
from bsimon.monitor.storage.entries import Entry, Input, Mark, Request, encode
from bsimon.monitor.storage.kafka_documents import PATIENCE_SECONDS, Documents

FROZEN_SECONDS = 3.0
"""Half of the shortest session that brokers allow by default."""
SEQUENCES_A_PARTITION = 10**10
"""Receivers know a repeat by its number, so each partition numbers its alerts in a range of its own."""


class FencedError(ConnectionError):
    """Another process has claimed the partition."""


class _LogDocument(msgspec.Struct):
    topic_id: str | None
    """Of the input, whose offsets mean nothing once it is created anew."""
    log: StoredLog


class KafkaStore(StateStore):
    """After a failed write it is of no further use: a new one starts from what Kafka holds."""

    IS_SHARED = True
    blobs: BlobCache

    def __init__(self, source: KafkaSource, scratch: Path | None, health: StoreHealth) -> None:
        """`source` reads one partition. Local copies of blobs go under `scratch`, or the temporary folder."""
        super().__init__(health)
        assert source.partition is not None
        self._source = source
        self._folder = TemporaryDirectory(prefix="bsimon-", dir=scratch, ignore_cleanup_errors=True)
        self.blobs = BlobCache(Path(self._folder.name))
        self._head: CheckpointHead | None = None
        self._log = _LogDocument(None, StoredLog(sequence=source.partition * SEQUENCES_A_PARTITION))
        self._topic_id: str | None = None
        self._offset = 0
        self._is_changed = False
        self._writing = threading.Lock()
        self._failure: OSError | None = None
        self._asked_at = self._thawed_at = self._confirmed_at = time.monotonic()

    @property
    def last(self) -> int:
        return self._offset

    @property
    def is_owner(self) -> bool:
        """Its worker asks twice a second, so a long gap means that the process stood still."""
        now = time.monotonic()
        if now - self._asked_at > FROZEN_SECONDS:
            self._thawed_at = now
        self._asked_at = now
        return self._failure is None and self._confirmed_at >= self._thawed_at

    def confirm_ownership(self) -> None:
        self._write({})

    def open(self) -> Checkpoint | None:
        with self._translating_errors():
            self._documents = Documents(self._source, self.blobs, self.health)
            found = self._documents.claim()
        if "alerts" in found:
            version, (document,) = found["alerts"]
            if version == 1:
                self._log = _LogDocument(*format1.log_in_kafka(document))
            else:
                self._log = msgspec.msgpack.decode(document, type=_LogDocument)
        if "state" not in found:
            return None
        checkpoint = Checkpoint.from_pieces(iter(found["state"][1]))
        self._head = checkpoint.head
        return checkpoint

    def load_log(self) -> StoredLog:
        return self._log.log

    def replay(self) -> Iterator[tuple[int, Entry]]:
        """The messages whose alerts the log has had. The source reads the later ones as new input."""
        now, position = (self._head.now, self._head.position) if self._head else (time.time(), None)
        with self._translating_errors(), closing(KafkaPoller(self._source, position)) as poller:
            metadata = Cluster(self._source).describe()
            if not metadata.topics:
                raise ConnectionError(metadata.trouble)
            poller.assignment.follow(metadata)
            self._advance(start := poller.assignment.advance())
            batches = poller.read_until(self._log.log.through if self._log.topic_id == self._topic_id else 0)
            if start != position:  # This pins the offset at which the partition's history begins.
                yield from self._entries(now, Delivery("messages", position=start))
            heard_at = time.monotonic()
            for messages, position in batches:
                if messages.payloads:
                    heard_at = time.monotonic()
                    yield from self._entries(now, Delivery("messages", position=position, messages=messages))
                elif time.monotonic() - heard_at > PATIENCE_SECONDS:
                    return  # A partition that was cut short may end in offsets that hold no message.

    def append(self, request: Request) -> int:
        for delivery in request.deliveries if isinstance(request, Input) else ():
            assert delivery.position
            self._advance(delivery.position)
        self._is_changed = True
        return self._offset

    def begin_checkpoint(self) -> int | None:
        is_changed, self._is_changed = self._is_changed, False
        return self._offset if is_changed else None

    def write_checkpoint(self, number: int, checkpoint: Checkpoint) -> Callable[[], None]:
        blobs = set(checkpoint.head.blobs)
        self._write({"state": checkpoint.pieces()}, blobs)
        self.blobs.collect(blobs)
        return lambda: None

    def save_log(self, stored: StoredLog) -> None:
        self._write({"alerts": [encode(_LogDocument(self._topic_id, stored))]})

    def close(self) -> None:
        self._failure = self._failure or ConnectionError("the partition has moved")
        self._folder.cleanup()

    def _entries(self, now: float, delivery: Delivery) -> list[tuple[int, Entry]]:
        number = self.append(entry := Input(now, [delivery]))
        return [(number, entry), (number, Mark("done", number))]

    def _advance(self, position: Position) -> None:
        topic = position["topics"][self._source.topic[0]]
        self._topic_id, self._offset = topic["id"], topic["next"].get(str(self._source.partition), 0)

    def _write(self, documents: Mapping[str, Iterable[bytes]], blobs: Set[str] | None = None) -> None:
        with self._writing:
            if self._failure:
                raise self._failure
            began = time.monotonic()
            try:
                with self._translating_errors():
                    self._documents.write(documents, blobs)
            except Exception as error:
                self._failure = error if isinstance(error, OSError) else OSError(str(error))
                raise
            self._confirmed_at = began

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            if error.args[0].code() == KafkaError._FENCED:
                raise FencedError("another daemon has claimed it") from None
            raise ConnectionError(self._source.without_secrets(describe(error.args[0]))) from None
