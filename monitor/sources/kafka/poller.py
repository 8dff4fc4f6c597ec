"""Takes batches from the consumer."""

import logging
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message

from bsimon.monitor.sources.base import Messages, Position
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.assignment import Assignment
from bsimon.monitor.sources.kafka.cluster import Trouble, describe

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
BATCH_MESSAGES = 20_000
QUEUE_KILOBYTES = 32_768


class KafkaPoller:
    """Its calls block, and must all come from one thread."""

    def __init__(self, source: KafkaSource, position: Position | None) -> None:
        self._source = source
        self.trouble = Trouble()
        self._commit_error = ""
        defaults = {
            "group.id": source.group_id,
            "fetch.queue.backoff.ms": 10,  # The default leaves a full queue alone for a second.
            "queued.max.messages.kbytes": QUEUE_KILOBYTES,
        }
        fixed = {
            "enable.auto.commit": False,
            "enable.partition.eof": False,
            "auto.offset.reset": "error",  # Any other value skips messages in silence.
            "on_commit": self._on_commit,
        }
        self._consumer = Consumer(defaults | source.client_settings() | fixed)
        self.assignment = Assignment(source, self._consumer, position)

    def poll(self) -> tuple[Messages, Position]:
        polled, position = self._consume()
        return self._unpack(polled), position

    def read_until(self, offset: int) -> Iterator[tuple[Messages, Position]]:
        """For a source of one partition: the messages before an offset, in batches that may be empty."""
        topic, partition = self._source.topic[0], self._source.partition
        assert partition is not None
        end = min(offset, self.assignment.watermarks((topic, partition))[1])
        reached = self.assignment.advance()["topics"][topic]["next"].get(str(partition), 0)
        while reached < end:
            polled, position = self._consume()
            offsets = position["topics"][topic]["next"]
            reached = offsets[str(partition)] = min(offsets.get(str(partition), 0), end)
            yield (
                self._unpack(polled[: bisect_left(polled, end, key=lambda each: each.offset() or 0)]),
                position,
            )

    def close(self) -> None:
        self._consumer.close()

    def _consume(self) -> tuple[list[Message], Position]:
        polled = self._consumer.consume(BATCH_MESSAGES, POLL_SECONDS)
        # Before any recovery, which must start from what has been polled.
        position = self.assignment.advance()
        if any(map(Message.error, polled)):
            for message in polled:
                if error := message.error():
                    self._handle(error, message)
            polled = [message for message in polled if not message.error()]
        elif polled:
            self.trouble.set("")
        return polled, position

    def _unpack(self, polled: Sequence[Message]) -> Messages:
        payloads: list[Any] = list(map(Message.value, polled))
        if None in payloads:  # Tombstones hold no record.
            return self._unpack([message for message in polled if message.value() is not None])
        fields = self._source.owner.fields
        keys = None if fields.key else self._keys(polled)
        return Messages(payloads, keys, None, None if fields.time else _times(polled))

    def _keys(self, polled: Sequence[Message]) -> list[str] | None:
        given = list(map(Message.key, polled)) if self._source.message_key else [None] * len(polled)
        names = {key: (key or b"").decode(errors="backslashreplace") for key in set(given)}
        keys = list(map(names.__getitem__, given))
        if len(self._source.topic) > 1:
            return [key or message.topic() or "" for key, message in zip(keys, polled, strict=True)]
        return keys if any(keys) else None

    def _handle(self, error: KafkaError, message: Message) -> None:
        topic, partition = message.topic(), message.partition()
        if error.code() == KafkaError._AUTO_OFFSET_RESET and topic and partition is not None:
            self.assignment.recover((topic, partition), message.offset())
        else:
            self.trouble.set(describe(error))

    def _on_commit(self, error: KafkaError | None, _: object) -> None:
        text = describe(error) if error else ""
        if text and text != self._commit_error:
            log.warning("%s: offsets were not committed: %s", self._source.owner.name, text)
        self._commit_error = text


def _times(polled: Sequence[Message]) -> list[int]:
    now = time.time_ns()
    return [stamp * 1_000_000 if 0 < stamp < 1 << 43 else now for _, stamp in map(Message.timestamp, polled)]
