"""What the cluster says of itself. Asking it is also how its health is known."""

import re
import time
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from bsimon.monitor.sources.kafka import KafkaSource

REQUEST_SECONDS = 3.0
REFRESH_SECONDS = 2.0
_NO_ID = "A" * 22
_DETAILS = re.compile(r" \(after \d+ms in state .*")
"""They differ with each attempt, and a message is logged whenever it changes."""


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when the topic is made anew. Brokers before 2.8 have none."""
    partitions: tuple[int, ...]


@dataclass(frozen=True)
class Metadata:
    topics: dict[str, Topic]
    """Those that exist and may be read."""
    trouble: str = ""
    absent: frozenset[str] = frozenset()


class Trouble:
    """An error that has no event for its end, and so is reported for a while after it was last seen."""

    def __init__(self, seconds: float = 10.0) -> None:
        self._seconds, self._text, self._until = seconds, "", 0.0

    def set(self, text: str) -> None:
        self._text, self._until = text, time.monotonic() + self._seconds

    @property
    def text(self) -> str:
        return self._text if time.monotonic() < self._until else ""


def describe(error: KafkaError) -> str:
    return _DETAILS.sub("", error.str())


class Cluster:
    """Its calls block."""

    def __init__(self, source: KafkaSource) -> None:
        self._names, self._only = source.topic, source.partition
        self._last_error = ""
        own: dict[str, Any] = {"error_cb": self._on_error, "allow.auto.create.topics": False}
        self._admin = AdminClient(source.client_settings() | own)

    def describe(self) -> Metadata:
        topics, troubles, absent = {}, [], set()
        self._admin.poll(0)
        for name in self._names:
            try:
                cluster = self._admin.list_topics(name, REQUEST_SECONDS)
            except KafkaException:
                self._admin.poll(0)
                return Metadata({}, self._last_error or "no broker answers")
            found = cluster.topics[name]
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                absent.add(name)
                troubles.append(f"waiting for the topic {name} to be created")
            elif found.error:
                troubles.append(f"topic {name}: {describe(found.error)}")
            else:
                identity = self._identify(name) if cluster.controller_id in cluster.brokers else None
                numbers = tuple(sorted(found.partitions)) if self._only is None else (self._only,)
                topics[name] = Topic(identity, numbers)
                leaderless = (n for n, part in found.partitions.items() if n in numbers and part.leader < 0)
                troubles += [f"{name}[{number}] has no leader" for number in leaderless]
        self._last_error = ""
        return Metadata(topics, troubles[0] if troubles else "", frozenset(absent))

    def _identify(self, name: str) -> str | None:
        """The client sends this question to the controller alone."""
        answer = self._admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_SECONDS)[name]
        try:
            identity = str(answer.result().topic_id)
        except KafkaException:
            return None
        return None if identity == _NO_ID else identity

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = describe(error)
