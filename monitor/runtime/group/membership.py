"""This daemon's place in the consumer group."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import REQUEST_SECONDS

_CLASSIC = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1_000,
}


class Membership:
    """It reads no messages. Its calls block, and must all come from one thread, which runs the callbacks."""

    def __init__(
        self,
        source: KafkaSource,
        assign: Callable[[list[int]], None],
        revoke: Callable[[list[int], bool], None],
    ) -> None:
        """`revoke` is told whether the partitions are lost already. If not, the group waits for it."""
        self._topic, self._assign = source.topic[0], assign
        given = source.client_settings()
        is_classic = given.get("group.protocol", "classic") == "classic"
        settings: dict[str, Any] = {"topic.metadata.refresh.interval.ms": 10_000}
        settings |= (_CLASSIC if is_classic else {}) | given
        settings |= {"group.id": source.group_id, "enable.auto.commit": False, "enable.partition.eof": False}
        self._is_eager = is_classic and settings["partition.assignment.strategy"] != "cooperative-sticky"
        self._consumer = Consumer(settings)
        self._consumer.subscribe(
            [self._topic],
            on_assign=self._on_assign,
            on_revoke=lambda _, parts: revoke([part.partition for part in parts], False),
            on_lost=lambda _, parts: revoke([part.partition for part in parts], True),
        )

    def poll(self, seconds: float) -> KafkaError | None:
        message = self._consumer.poll(seconds)
        error = None if message is None else message.error()
        if error and error.fatal():
            raise KafkaException(error)
        return error

    def commit(self, progress: Mapping[int, tuple[int, str]]) -> None:
        """Each partition's offset, for those who watch the lag, with a note for the other daemons.

        The offsets that count are in the state, so a commit that a rebalance refuses does no harm.
        """
        offsets = [TopicPartition(self._topic, number, *entry) for number, entry in progress.items()]
        with suppress(KafkaException):
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def notes(self, partitions: Iterable[int]) -> dict[int, str]:
        parts = [TopicPartition(self._topic, number) for number in partitions]
        try:
            found = self._consumer.committed(parts, REQUEST_SECONDS)
        except KafkaException:
            return {}
        return {part.partition: part.metadata or "" for part in found}

    def close(self) -> None:
        self._consumer.close()

    def _on_assign(self, consumer: Consumer, parts: list[TopicPartition]) -> None:
        idle = [TopicPartition(self._topic, part.partition, OFFSET_END) for part in parts]
        (consumer.assign if self._is_eager else consumer.incremental_assign)(idle)
        consumer.pause(idle)
        self._assign([part.partition for part in parts])
