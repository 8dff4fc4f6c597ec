"""Which partitions are read, and from where."""

import logging
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from bsimon.monitor.sources.base import Position
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import REQUEST_SECONDS, Metadata

log = logging.getLogger(__name__)

Partition = tuple[str, int]


class TopicGoneError(Exception):
    """A topic was deleted while it was read. The client's own knowledge of it is then void."""


class Assignment:
    """Takes every partition itself. Joining the group would make a restart wait for the dead member.

    Use it from the thread that polls.
    """

    def __init__(self, source: KafkaSource, consumer: Consumer, position: Position | None) -> None:
        self._source, self._consumer = source, consumer
        saved = (position or {}).get("topics", {})
        self._ids: dict[str, str | None] = {name: saved[name]["id"] for name in source.topic if name in saved}
        self._offsets: dict[Partition, int] = {
            (name, int(number)): offset
            for name in self._ids
            for number, offset in saved[name]["next"].items()
        }
        """The next to be read."""
        self._assigned: set[Partition] = set()

    def follow(self, metadata: Metadata) -> None:
        """Take up the partitions that are new."""
        reading = {name for name, _ in self._assigned}
        for name in reading & metadata.absent:
            raise TopicGoneError(f"the topic {name} was deleted")
        for name, topic in metadata.topics.items():
            known = self._ids.get(name)
            if known and topic.id and known != topic.id:
                if name in reading:
                    raise TopicGoneError(f"the topic {name} was deleted and created anew")
                self._warn(f"the topic {name} was deleted and created anew; reading it from its start")
                self._offsets = {part: offset for part, offset in self._offsets.items() if part[0] != name}
            if new := [(name, number) for number in topic.partitions if (name, number) not in self._assigned]:
                if name not in self._ids:
                    self._offsets |= self._first_offsets(new)
                self._ids[name] = topic.id or known
                self._take(new)

    def recover(self, part: Partition, refused: int | None) -> None:
        """Go on in a partition that does not hold the offset at which reading stands.

        `refused` is that offset, if the error names it. Before 2.14, the client's position moves past it.
        """
        name, number = part
        wanted = refused if refused is not None and refused >= 0 else self._offsets.get(part, 0)
        low, high = self.watermarks(part)
        if wanted < low:
            self._warn(f"{name}[{number}]: {low - wanted:,} messages were deleted before they could be read")
            wanted = low
        elif wanted > high:
            # Without an id, a log that was cut short cannot be told from a new topic.
            goes_on = high if self._ids[name] else low
            self._warn(
                f"{name}[{number}] now ends at offset {high}, before {wanted}; going on from {goes_on}"
            )
            wanted = goes_on
        self._offsets[part] = wanted
        self._consumer.incremental_unassign([TopicPartition(*part)])
        self._take([part])

    def advance(self) -> Position:
        """The position after all that has been polled."""
        for reached in self._consumer.position([TopicPartition(*part) for part in self._assigned]):
            if reached.offset >= 0:
                self._offsets[reached.topic, reached.partition] = reached.offset
        topics: Position = {name: {"id": identity, "next": {}} for name, identity in self._ids.items()}
        for (name, number), offset in self._offsets.items():
            topics[name]["next"][str(number)] = offset
        return {"topics": topics}

    def commit(self, position: Position) -> None:
        """For those who watch the lag, and for a start without state. A later one makes up for a failure."""
        offsets = [
            TopicPartition(name, int(number), offset)
            for name, topic in position["topics"].items()
            for number, offset in topic["next"].items()
        ]
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def _first_offsets(self, parts: list[Partition]) -> dict[Partition, int]:
        offsets = {}
        for found in self._consumer.committed([TopicPartition(*part) for part in parts], REQUEST_SECONDS):
            part = (found.topic, found.partition)
            if found.error:
                raise KafkaException(found.error)
            if found.offset >= 0:
                offsets[part] = found.offset
            elif self._source.starts_at_end:
                offsets[part] = self.watermarks(part)[1]
        return offsets

    def _take(self, parts: list[Partition]) -> None:
        starts = [TopicPartition(*part, self._offsets.get(part, OFFSET_BEGINNING)) for part in parts]
        self._consumer.incremental_assign(starts)
        self._assigned.update(parts)

    def watermarks(self, part: Partition) -> tuple[int, int]:
        return self._consumer.get_watermark_offsets(TopicPartition(*part), REQUEST_SECONDS)

    def _warn(self, text: str) -> None:
        log.warning("%s: %s", self._source.owner.name, text)
