"""What outlasts a connection: which messages have been counted, and what the topics carry."""

import hashlib
import logging
import re
import socket
from collections.abc import Sequence
from functools import lru_cache, partial
from zlib import crc32

from bsimon.monitor.sources.base import Messages, Position
from bsimon.monitor.sources.mqtt import MqttSource
from bsimon.monitor.sources.mqtt.redelivery import Arrival, Redeliveries
from bsimon.monitor.sources.mqtt.topics import Pattern, route

log = logging.getLogger(__name__)

MOST_TOPICS = 100_000
_DECIDING_MESSAGES = 10
"""Fewer than brokers let stand unacknowledged, or no more would come."""
_NUMBER = re.compile(rb'\s*"?[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?"?\s*')
_RECORD = re.compile(rb"\s*[{\[]|.*[0-9]\s*[,;\t |]\s*[-+.0-9]|.*=[-+.0-9]")


class Session:
    def __init__(self, source: MqttSource, position: Position | None) -> None:
        owner, saved = source.owner, position or {}
        self._name = owner.name
        self._patterns = [Pattern.parse(topic) for topic in source.topic]
        self.filters = [pattern.filter for pattern in self._patterns]
        self.former_filters: list[str] = saved.get("filters", [])
        """Those of an earlier run, which has had their retained messages."""
        # The position keeps the id where the host's name changes, as a container's does.
        own = hashlib.sha256(f"{socket.gethostname()}\n{owner.folder}\n{owner.name}".encode()).hexdigest()
        self.client_id: str = source.client_id or saved.get("client_id") or f"bsimon{own[:16]}"

        payload: str = source.payload
        if payload != "sparkplug" and any(pattern.features for pattern in self._patterns):
            payload = "readings"
        elif payload == "auto" and (owner.fields.key or owner.fields.state):
            payload = "records"
        elif payload == "auto" and self.former_filters == self.filters and saved["payload"] != "sparkplug":
            payload = saved["payload"]
        self._carry(payload)

        self._redeliveries = Redeliveries(saved)
        self._last: dict[str, int] = {}
        """A checksum of each topic's last payload."""
        self._retained: dict[str, int] = {}
        self._resumed = False

    def reconnect(self, resumed: bool) -> None:
        self._redeliveries.reconnect(resumed)
        self._resumed = resumed

    def is_ready_for(self, waiting: Sequence[Arrival]) -> bool:
        """False while it is too early to tell whether bare numbers are the data, or stray among records."""
        if self._payload != "auto":
            return True
        numbers = [message.topic for message in waiting if _NUMBER.fullmatch(message.payload[:100])]
        records = sum(bool(_RECORD.match(message.payload[:1000])) for message in waiting)
        if records >= max(len(numbers), 1):
            self._carry("records")
        elif len(set(numbers)) < len(numbers) or (numbers and len(waiting) >= _DECIDING_MESSAGES):
            self._carry("readings")
            log.info("%s: each message is one reading, named by its topic; see source.payload", self._name)
        return self._payload != "auto" or not numbers

    def take(self, messages: Sequence[Arrival]) -> Messages:
        """Those that have not been counted yet."""
        payloads, keys, features, times = [], [], [], []
        if len(self._last) > MOST_TOPICS:
            self._last, self._retained = {}, {}
            self.former_filters = self.filters
        for message in messages:
            topic, payload = message.topic, message.payload
            if (found := self._route(topic)) is None:
                continue
            last, self._last[topic] = self._last.get(topic), crc32(payload)
            if self._redeliveries.is_repeat(message):
                continue
            if message.retain and self._is_old(found.filter, topic, last):
                continue
            payloads.append(payload)
            keys.append(topic if self._payload == "sparkplug" else found.key)
            features.append(found.feature)
            times.append(message.time)
        return Messages(
            payloads, keys if any(keys) else None, features if self._payload == "readings" else None, times
        )

    def position(self) -> Position:
        """For the delivery of what was last taken."""
        return {
            "client_id": self.client_id,
            "filters": self.filters,
            "payload": self._payload,
            **self._redeliveries.changes(),
        }

    def _is_old(self, filter: str, topic: str, last: int | None) -> bool:
        """Of the retained message just taken. It is news at first, and may be after the session was lost."""
        checksum = self._last[topic]
        retained, self._retained[topic] = self._retained.get(topic), checksum
        if last is None:
            return filter in self.former_filters
        return self._resumed or checksum in (last, retained)

    def _carry(self, payload: str) -> None:
        self._payload = payload
        self._route = lru_cache(MOST_TOPICS)(partial(route, self._patterns, readings=payload == "readings"))
