"""One partition of the input."""

import time
from dataclasses import replace

from bsimon.monitor.sources.base import Messages, Position
from bsimon.monitor.sources.kafka import KafkaSource
from bsimon.monitor.sources.kafka.cluster import Survey
from bsimon.monitor.sources.kafka.poller import Poller

_QUIET_SECONDS = 5.0


class Feed:
    """It has a client of its own, so a rebalance disturbs no other partition. Its calls block."""

    def __init__(self, source: KafkaSource, partition: int, position: Position | None) -> None:
        self.position: Position = {}
        """After all that has been polled."""
        self.end = 0
        """Where the partition ended when it was opened."""
        self.has_caught_up = False
        self._topic, self._partition = source.topic[0], partition
        self._poller = Poller(source, position)
        self._heard_at = 0.0

    @property
    def offset(self) -> int:
        return int(self.position["topics"][self._topic]["next"].get(str(self._partition), 0))

    @property
    def topic_id(self) -> str | None:
        identity: str | None = self.position["topics"][self._topic]["id"]
        return identity

    @property
    def trouble(self) -> str:
        return self._poller.trouble

    def open(self, survey: Survey) -> None:
        self._follow(survey)
        self.end = self._poller.assignment.watermarks((self._topic, self._partition))[1]
        self.position, self._heard_at = self._poller.assignment.advance(), time.monotonic()

    def poll(self, survey: Survey | None, cut: int | None) -> tuple[Messages, Messages]:
        """The next messages: those before the offset `cut`, and the others."""
        if survey:
            self._follow(survey)
        earlier, later, self.position = self._poller.poll_around(cut or 0)
        if earlier.payloads or later.payloads:
            self._heard_at = time.monotonic()
        # A partition may end in offsets that hold no message.
        self.has_caught_up |= self.offset >= self.end or time.monotonic() - self._heard_at > _QUIET_SECONDS
        return earlier, later

    def close(self) -> None:
        self._poller.close()

    def _follow(self, survey: Survey) -> None:
        own = replace(survey.topics[self._topic], partitions=(self._partition,))
        self._poller.assignment.follow(Survey({self._topic: own}))
