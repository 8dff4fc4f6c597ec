"""What the cluster says of itself. Asking it is also how its health is known."""

import re
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from bsimon.monitor.sources.kafka import KafkaSource

REQUEST_SECONDS = 3.0
_NO_ID = "A" * 22
_DETAILS = re.compile(r" \(after \d+ms in state .*")
"""They differ with each attempt, and a message is logged whenever it changes."""


@dataclass(frozen=True)
class Topic:
    id: str | None
    """It changes when the topic is made anew. Brokers before 2.8 have none."""
    partitions: tuple[int, ...]


@dataclass(frozen=True)
class Survey:
    topics: dict[str, Topic]
    """Those that exist and may be read."""
    trouble: str = ""
    absent: frozenset[str] = frozenset()


def describe(error: KafkaError) -> str:
    return _DETAILS.sub("", error.str())


class Cluster:
    """Its calls block."""

    def __init__(self, source: KafkaSource) -> None:
        self._names = source.topic
        self._last_error = ""
        own: dict[str, Any] = {"error_cb": self._on_error, "allow.auto.create.topics": False}
        self._admin = AdminClient(source.client_settings() | own)

    def survey(self) -> Survey:
        topics, troubles, absent = {}, [], set()
        self._admin.poll(0)
        for name in self._names:
            try:
                cluster = self._admin.list_topics(name, REQUEST_SECONDS)
            except KafkaException:
                self._admin.poll(0)
                return Survey({}, self._last_error or "no broker answers")
            found = cluster.topics[name]
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                absent.add(name)
                troubles.append(f"waiting for the topic {name} to be created")
            elif found.error:
                troubles.append(f"topic {name}: {describe(found.error)}")
            else:
                identity = self._identify(name) if cluster.controller_id in cluster.brokers else None
                topics[name] = Topic(identity, tuple(sorted(found.partitions)))
                leaderless = (part.id for part in found.partitions.values() if part.leader < 0)
                troubles += [f"{name}[{number}] has no leader" for number in leaderless]
        self._last_error = ""
        return Survey(topics, troubles[0] if troubles else "", frozenset(absent))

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
