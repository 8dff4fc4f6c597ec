"""From reports of change to readings.

A server reports a variable only when it changes, so silence means that its value stands. The decoder takes a
long silence for a dead sensor. So the values that stand are repeated beside those that change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bsimon.monitor.sources.base import Messages
from bsimon.monitor.sources.opcua.nodes import Variable

MOST_ELEMENTS = 2048
MISSING = b""


class Change(NamedTuple):
    variable: Variable
    value: Any
    """None unless its status is good."""
    time: int | None
    """Nanoseconds, by the clock of the device."""


_Reading = tuple[bytes, str, str, int]
"""Payload, key, feature and time."""


@dataclass
class _Stream:
    key: str
    time: int | None
    """The latest stamp."""
    stamped_at: float
    """When that was, by our clock."""
    values: dict[str, dict[str, bytes]] = field(default_factory=dict)
    """For each variable its features, of which an array has several."""
    changed: dict[str, int] = field(default_factory=dict)
    """The variables that have changed since the last row, and when."""

    def time_at(self, now: float) -> int:
        """By the device's clock, which may be far from ours."""
        if self.time is None:
            return round(now * 1e9)
        return self.time + round(max(now - self.stamped_at, 0) * 1e9)

    def advance(self, time: int, now: float) -> None:
        if self.time is None or time > self.time:
            self.time, self.stamped_at = time, now

    def row(self) -> list[_Reading]:
        """A reading of every feature, stamped like the last change."""
        assert self.time is not None
        changed, self.changed = self.changed, {}
        time = max(changed.values(), default=self.time)
        return [
            (text, self.key, feature, time)
            for features in self.values.values()
            for feature, text in features.items()
        ]


class Holder:
    def __init__(self, heartbeat: float) -> None:
        self._heartbeat = heartbeat
        self._streams: dict[str, _Stream] = {}

    def take(self, changes: Sequence[Change], now: float) -> Messages:
        """`now`: seconds since the epoch."""
        readings: list[_Reading] = []
        for (key, name), value, time in _by_time(changes):
            stream = self._streams.get(key) or self._streams.setdefault(key, _Stream(key, None, now))
            if name in stream.changed:
                readings += stream.row()
            before = stream.values.get(name)
            stream.values[name] = dict.fromkeys(before or (), MISSING) | _features(name, value)
            # A first report is no change: it tells a value that may have been set, and stamped, long ago.
            if before is not None and stream.values[name]:
                stream.changed[name] = time = time or stream.time_at(now)
            if time:
                stream.advance(time, now)
        for stream in self._streams.values():
            if stream.changed:
                readings += stream.row()
            elif now - stream.stamped_at >= self._heartbeat:
                stream.advance(stream.time_at(now), now)
                readings += stream.row()
        if not readings:
            return Messages([])
        payloads, keys, names, times = map(list, zip(*readings, strict=True))
        return Messages(payloads, keys if any(keys) else None, names, times)


def _by_time(changes: Sequence[Change]) -> list[Change]:
    """A server lists them by variable. Each variable's own order stands, whatever its stamps say."""
    reached: dict[Variable, int] = {}

    def place(change: Change) -> int:
        reached[change.variable] = max(reached.get(change.variable, 0), change.time or 0)
        return reached[change.variable]

    return sorted(changes, key=place)


def _features(name: str, value: Any) -> dict[str, bytes]:
    """Nothing for text, dates and structures."""
    if isinstance(value, list):
        parts = (_features(f"{name}.{place}", part) for place, part in enumerate(value[:MOST_ELEMENTS]))
        return {feature: text for part in parts for feature, text in part.items()}
    return {name: repr(float(value)).encode()} if isinstance(value, int | float) else {}
