"""Asks Sparkplug nodes for their births. Without those, aliases and unchanged values are unknown."""

import time
from collections.abc import Iterator, Sequence

from bsimon.monitor.formats.sparkplug_payload import SparkplugTopic, rebirth_request
from bsimon.monitor.sources.mqtt.redelivery import Arrival
from bsimon.monitor.sources.mqtt.session import MOST_TOPICS

PAUSE_SECONDS = 60.0


class Rebirths:
    """For one connection, since changes that were sent before it may be lost."""

    def __init__(self) -> None:
        self._born: set[str] = set()
        self._asked_at: dict[str, float] = {}

    def requests(self, messages: Sequence[Arrival]) -> Iterator[tuple[str, bytes]]:
        """The topic and payload for each node that sends data of an unborn stream, once in each pause."""
        now, unborn = time.monotonic(), {}
        for topic in filter(None, (SparkplugTopic.parse(message.topic) for message in messages)):
            if topic.kind.endswith("BIRTH") and len(self._born) < MOST_TOPICS:
                self._born.add(topic.stream)
            elif topic.kind.endswith("DATA"):
                unborn[topic.stream] = topic.node
        for node in {node for stream, node in unborn.items() if stream not in self._born}:
            if (
                now >= self._asked_at.get(node, -PAUSE_SECONDS) + PAUSE_SECONDS
                and len(self._asked_at) < MOST_TOPICS
            ):
                self._asked_at[node] = now
                yield rebirth_request(node, time.time_ns() // 10**6)
