"""Named documents and blobs in one partition of the compacted topic.

Keys begin with `GROUP/TOPIC/`. A document is `NAME/0`, `NAME/1`... and then its manifest, `NAME`. A blob is
`blob/ID/0`... Each write is one transaction, so a chunk can take the key of the one that it supersedes.
"""

import hashlib
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import count, takewhile

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from bsimon.monitor.errors import UserError
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.storage.base import StoreHealth
from bsimon.monitor.storage.blobs import BlobStore
from bsimon.monitor.storage.kafka_topic import MESSAGE_BYTES

FORMAT = 2
CHUNK_BYTES = 900_000
PATIENCE_SECONDS = 30.0
_MOST_QUEUED_BYTES = 4 << 20
_CLAIM = "claim"


@dataclass(frozen=True)
class Manifest:
    format: int
    pieces: tuple[int, ...] = ()
    """How many chunks each has."""
    sha256: str = ""


class Documents:
    """Its calls block, and raise KafkaException or TimeoutError. After that it is of no further use."""

    def __init__(self, source: KafkaSource, cache: BlobStore, health: StoreHealth) -> None:
        """`source` reads one partition. `cache` is the local copy of the blobs."""
        assert source.state_topic
        assert source.partition is not None
        self._source, self._topic, self._partition = source, source.state_topic, source.partition
        self._cache, self._health = cache, health
        self._prefix = f"{source.group_id}/{source.topic[0]}/"
        own = {
            "transactional.id": f"{self._prefix}{self._partition}",
            "transaction.timeout.ms": 300_000,
            "message.max.bytes": MESSAGE_BYTES,
        }
        self._producer = Producer({"compression.type": "lz4"} | source.client_settings() | own)
        self._token = uuid.uuid4().bytes
        self._keys: set[str] = set()
        self._queued_bytes = 0

    def claim(self) -> dict[str, tuple[int, list[bytes]]]:
        """Fence every earlier owner, then fetch the blobs, and return each document's format and pieces.

        Raises UserError for state that is damaged or newer.
        """
        self._producer.init_transactions(PATIENCE_SECONDS)
        self._producer.list_topics(self._topic, PATIENCE_SECONDS)
        self.write({})
        records = self._read_up_to(self._token)
        self._keys = set(records)
        for blob in self._blobs():
            keys = takewhile(records.__contains__, (f"blob/{blob}/{number}" for number in count()))
            if self._cache.put(b"".join(map(records.pop, keys))) != blob:
                raise self._damaged(f"the blob {blob} in {self._topic} is damaged")
        names = [key for key in records if "/" not in key and key != _CLAIM]
        return {name: self._assemble(name, records) for name in names}

    def write(self, documents: Mapping[str, Iterable[bytes]], blobs: Set[str] | None = None) -> None:
        """All or nothing, and nothing once another has claimed the partition.

        Without documents it writes this owner's claim.
        `blobs` are all that are needed from now on; None leaves them as they are.
        """
        self._producer.begin_transaction()
        if blobs is not None:
            for blob in blobs - self._blobs():
                for number, chunk in enumerate(_chunks(self._cache.get(blob))):
                    self._put(f"blob/{blob}/{number}", chunk)
            for key in [key for key in self._keys if key.startswith("blob/")]:
                if key.split("/")[1] not in blobs:
                    self._put(key, None)
        for name, pieces in documents.items():
            self._write_document(name, pieces)
        if not documents:  # An empty transaction never reaches the broker, which then cannot refuse it.
            self._put(_CLAIM, self._token)
        self._producer.commit_transaction(PATIENCE_SECONDS)

    def _write_document(self, name: str, pieces: Iterable[bytes]) -> None:
        digest, sizes, numbers = hashlib.sha256(), [], count()
        for piece in pieces:
            digest.update(piece)
            sizes.append(0)
            for chunk in _chunks(piece):
                self._put(f"{name}/{next(numbers)}", chunk)
                sizes[-1] += 1
        for key in takewhile(self._keys.__contains__, (f"{name}/{number}" for number in numbers)):
            self._put(key, None)
        self._put(name, msgspec.json.encode(Manifest(FORMAT, tuple(sizes), digest.hexdigest())))

    def _assemble(self, name: str, records: dict[str, bytes]) -> tuple[int, list[bytes]]:
        what = f"{self._prefix}{name} in {self._topic}[{self._partition}]"
        try:
            manifest = msgspec.json.decode(records[name], type=Manifest)
        except msgspec.DecodeError:
            raise self._damaged(f"{what} is damaged") from None
        if manifest.format > FORMAT:
            raise UserError(f"{what} has format {manifest.format}, and this release reads up to {FORMAT}")
        digest, pieces, numbers = hashlib.sha256(), [], count()
        for size in manifest.pieces:
            pieces.append(b"".join(records.pop(f"{name}/{next(numbers)}", b"") for _ in range(size)))
            digest.update(pieces[-1])
        if digest.hexdigest() != manifest.sha256:
            raise self._damaged(f"{what} is damaged: its checksum does not match")
        return manifest.format, pieces

    def _damaged(self, message: str) -> UserError:
        self._health.damage += 1
        return UserError(message)

    def _blobs(self) -> set[str]:
        return {key.split("/")[1] for key in self._keys if key.startswith("blob/")}

    def _put(self, key: str, value: bytes | None) -> None:
        self._producer.produce(self._topic, value, self._prefix + key, self._partition)
        (self._keys.discard if value is None else self._keys.add)(key)
        self._queued_bytes += len(key) + len(value or b"")
        if self._queued_bytes > _MOST_QUEUED_BYTES:
            self._queued_bytes = 0
            if self._producer.flush(PATIENCE_SECONDS):
                raise TimeoutError(f"{self._topic} takes no messages")

    def _read_up_to(self, token: bytes) -> dict[str, bytes]:
        """The last value of each key. Every earlier transaction has ended where the claim is seen."""
        own = {
            "group.id": self._source.group_id,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": False,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 50,
            "max.partition.fetch.bytes": 8 << 20,
        }
        consumer = Consumer(self._source.client_settings() | own)
        prefix, records = self._prefix.encode(), dict[str, bytes]()
        try:
            consumer.assign([TopicPartition(self._topic, self._partition, OFFSET_BEGINNING)])
            heard_at = time.monotonic()
            while records.get(_CLAIM) != token:
                if (message := consumer.poll(0.5)) is None:
                    if time.monotonic() - heard_at > PATIENCE_SECONDS:
                        raise TimeoutError(f"{self._topic} gives no messages")
                    continue
                if message.error():
                    raise KafkaException(message.error())
                heard_at, key, value = time.monotonic(), message.key() or b"", message.value()
                if key.startswith(prefix):
                    name = key.removeprefix(prefix).decode(errors="replace")
                    if value is None:
                        records.pop(name, None)
                    else:
                        records[name] = value
        finally:
            consumer.close()
        return records


def _chunks(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, max(len(data), 1), CHUNK_BYTES))
