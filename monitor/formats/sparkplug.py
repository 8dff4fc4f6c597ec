"""Sparkplug B messages to single readings.

A birth names a device's metrics and gives them aliases. After it only changes are sent, until a death.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.sparkplug_payload import NAMESPACE, SparkplugTopic, members, parse, value_of
from bsimon.monitor.formats.table import Table, as_indices

_SESSION = "bdSeq"
_BOOKKEEPING = ("Node Control/", "Device Control/", "Node Info/", "Device Info/", "Properties/")
_MOST_METRICS = 100_000
"""Of one device."""
_LATEST = 2**62 // 10**6
"""In milliseconds."""


@dataclass
class _Device:
    """Or a node's own metrics."""

    aliases: dict[int, str] = field(default_factory=dict)
    types: dict[str, int] = field(default_factory=dict)
    state: str | None = None


@dataclass
class _Node:
    session: float | None = None
    """Pairs a death with its birth. A broker may deliver the last will after the node has come back."""
    devices: dict[str, _Device] = field(default_factory=dict)


@dataclass
class _Readings:
    """By column, since a tuple for each reading would keep the garbage collector busy."""

    times: list[int] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    messages: list[tuple[int, str, str | None, int]] = field(default_factory=list)
    """The number, stream and state of each message that had readings, and how many."""

    def add(self, time: int, tag: str, value: float) -> None:
        self.times.append(time)
        self.tags.append(tag)
        self.values.append(value)

    def table(self, state: str | None) -> Table:
        numbers, streams, states, counts = zip(*self.messages, strict=True)
        rows = as_indices(np.arange(len(counts)).repeat(counts))
        columns = {"value": pl.Series(self.values, dtype=pl.Float64)}
        if state:
            columns[state] = pl.Series(states, dtype=pl.String)[rows]
        source = {
            "key": pl.Series(streams, dtype=pl.String)[rows],
            "time": pl.Series(self.times, dtype=pl.Int64),
            "tag": pl.Series(self.tags, dtype=pl.String),
            "nested": pl.Series(np.ones(len(rows), np.bool_)),
        }
        return Table(columns, np.array(numbers, np.int64).repeat(counts), False, ".", source)


class SparkplugReader:
    def __init__(self, state: str | None, report: Report) -> None:
        """`state` is the metric that holds the regime labels."""
        self._state, self._report = state, report
        self._nodes: dict[str, _Node] = {}
        self._size = 0
        """Of all devices and metrics that are remembered."""

    def read(
        self, payloads: Sequence[bytes], topics: Sequence[str], arrivals: Sequence[int]
    ) -> tuple[list[Table], tuple[str, ...]]:
        """The readings, and the streams that are dead after them."""
        readings = _Readings()
        dead: dict[str, None] = {}
        for number, (data, text, arrival) in enumerate(zip(payloads, topics, arrivals, strict=True), 1):
            if (topic := SparkplugTopic.parse(text)) is None:
                if not text.startswith((f"{NAMESPACE}/", "STATE/")):
                    self._report.reject("key", number, f"{quote(text)} is no topic of Sparkplug B")
            elif (payload := parse(data)) is None:
                self._report.reject("syntax", number, f"the message on {quote(text)} is not Sparkplug B")
            elif topic.kind.endswith("DEATH"):
                dead |= dict.fromkeys(self._died(topic, payload))
            elif self._add(readings, topic, payload, number, arrival):
                dead.pop(topic.stream, None)
        return [readings.table(self._state)] if readings.messages else [], tuple(dead)

    def _died(self, topic: SparkplugTopic, payload: Any) -> list[str]:
        if topic.kind == "DDEATH":
            return [topic.stream]
        node, session = self._nodes.get(topic.node, _Node()), _session_of(payload)
        is_old = None not in (session, node.session) and session != node.session
        return [] if is_old else [topic.node, *node.devices]

    def _add(
        self, readings: _Readings, topic: SparkplugTopic, payload: Any, number: int, arrival: int
    ) -> bool:
        """Whether the message had any readings."""
        is_new = topic.node not in self._nodes or topic.stream not in self._nodes[topic.node].devices
        if is_new and (self._size > limits.HELD_READINGS or len(topic.stream) > limits.KEY_CHARACTERS):
            cause = f"over {limits.HELD_READINGS:,} metrics are known, or {quote(topic.stream)} is too long"
            self._report.reject("size", number, cause)
            return False
        node = self._nodes.setdefault(topic.node, _Node())
        if topic.kind == "NBIRTH":
            node.session = _session_of(payload)
            for own in node.devices.values():  # Their aliases may now mean other metrics.
                own.aliases = {}
        if is_new:
            node.devices[topic.stream], self._size = _Device(), self._size + 1
        device, is_birth = node.devices[topic.stream], topic.kind.endswith("BIRTH")
        former = device.types if is_birth else {}
        if is_birth:
            device.aliases, device.types, self._size = {}, {}, self._size - len(former)
        sent = payload.timestamp * 10**6 if 0 < payload.timestamp < _LATEST else arrival
        before, unknown = len(readings.values), None
        for metric in payload.metrics:
            name = _name_of(given) if (given := metric.name) else device.aliases.get(metric.alias)
            if name is None:
                unknown = metric.alias
            elif metric.is_historical and not is_birth:
                self._report.note("Metrics that are marked as historical are left out.")
            else:
                if is_birth and metric.HasField("alias") and len(device.aliases) < _MOST_METRICS:
                    device.aliases[metric.alias] = name
                # In a birth, a metric's own stamp is that of its last change.
                time = stamp * 10**6 if not is_birth and 0 < (stamp := metric.timestamp) < _LATEST else sent
                if name != _SESSION and not name.startswith(_BOOKKEEPING):
                    self._add_metric(readings, device, metric, name, time, is_birth)
        if unknown is not None:
            advice = "`rebirth: true` in the source asks the node for it"
            cause = f"alias {unknown} of {quote(topic.stream)} is unknown, as its birth was missed; {advice}"
            self._report.reject("key", number, cause)
        if len(readings.values) == before:
            return False
        for name in former:
            if name not in device.types:  # What a new birth no longer has must not be held.
                readings.add(sent, name, nan)
        readings.messages.append((number, topic.stream, device.state, len(readings.values) - before))
        return True

    def _add_metric(
        self, readings: _Readings, device: _Device, metric: Any, name: str, time: int, is_birth: bool
    ) -> None:
        if metric.HasField("template_value"):
            for path, member in members(metric.template_value, name):
                self._add_metric(readings, device, member, path, time, is_birth)
            return
        value = value_of(metric, datatype := metric.datatype or device.types.get(name, 0))
        if self._state and names.fold(name) == names.fold(self._state):
            device.state = None if value is None else str(value)
        elif isinstance(value, float):
            readings.add(time, name, value)
            if is_birth and len(device.types) < _MOST_METRICS:
                device.types[name], self._size = datatype, self._size + (name not in device.types)

    def state(self) -> Any:
        return msgspec.to_builtins(self._nodes, str_keys=True)

    def restore(self, state: Any) -> None:
        self._nodes = msgspec.convert(state, dict[str, _Node], str_keys=True)
        self._size = sum(1 + len(own.types) for node in self._nodes.values() for own in node.devices.values())


def _name_of(given: bytes) -> str:
    return given.decode(errors="replace")[: limits.KEY_CHARACTERS]


def _session_of(payload: Any) -> float | None:
    values = (value_of(metric, 0) for metric in payload.metrics if metric.name == _SESSION.encode())
    return next((value for value in values if isinstance(value, float) and not isnan(value)), None)
