"""Reads the notification log of format 1, which was spread over checkpoints, journals and other files."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from bsimon.monitor.engine.output import Alert, AlertKind
from bsimon.monitor.storage.base import StoredLog

_PREFIX = "notifier "


class _Outbox(msgspec.Struct, frozen=True):
    last: int = 0
    alerts: tuple[Alert, ...] = ()
    """The latest, up to number `last`."""
    taken: tuple[tuple[str, int], ...] = ()
    """The last number that each notifier had."""


class _Head(msgspec.Struct):
    backlog: _Outbox


class _NotifierFile(msgspec.Struct):
    standing: dict[str, set[tuple[str, AlertKind]]]
    """By monitor, the streams and kinds of the alerts that the notifier believed to be firing."""
    withdrawn: set[str]


class _KafkaDocument(msgspec.Struct):
    topic_id: str | None
    offset: int
    drifting: dict[str, int]
    backlog: _Outbox


@dataclass(frozen=True)
class _OldLog(StoredLog):
    """Its `firing` holds placeholders, which have only a stream, a kind and perhaps a row."""

    backlog: _Outbox = field(default_factory=_Outbox)
    withdrawn: frozenset[str] = frozenset()
    """The notifiers that were told of the monitor's removal."""
    is_from_kafka: bool = False

    def upgraded(self, replayed: list[Alert], firing: Iterable[Alert], notifiers: set[str]) -> StoredLog:
        standing = {(alert.stream, alert.kind): alert for alert in self.firing}
        if self.is_from_kafka:
            # Drift alerts were recorded as they came, but stale ones only with the checkpoint.
            standing |= {(alert.stream, alert.kind): alert for alert in firing if alert.kind == "stale"}
            replayed = [alert for alert in replayed if alert.kind == "stale"]
        backlog = self.backlog
        alerts = list(enumerate([*backlog.alerts, *replayed], backlog.last - len(backlog.alerts) + 1))
        taken = {name.removeprefix(_PREFIX): n for name, n in backlog.taken if name.startswith(_PREFIX)}
        subscribers = self.subscribers | (notifiers & taken.keys()) - self.withdrawn
        queues = {name: [each for each in alerts if each[0] > taken[name]] for name in subscribers & {*taken}}
        for _, alert in max(queues.values(), key=len, default=[]):
            standing[alert.stream, alert.kind] = alert
        sequence = max([backlog.last + len(replayed), *taken.values()])
        still_firing = tuple(alert for alert in standing.values() if alert.firing)
        return StoredLog(self.through, sequence, still_firing, subscribers, queues)


def log_on_disk(folder: Path, number: int, head: bytes | None, taken: dict[str, int] | None) -> StoredLog:
    """From a monitor's folder, its checkpoint's number and head, and its journal's last `Delivered`."""
    backlog = msgspec.msgpack.decode(head, type=_Head).backlog if head else _Outbox()
    if taken is not None:
        backlog = _Outbox(backlog.last, backlog.alerts, tuple(taken.items()))
    files = {}
    for path in folder.parent.parent.glob("notifiers/*.json"):
        with suppress(OSError, msgspec.DecodeError):
            files[path.stem] = msgspec.json.decode(path.read_bytes(), type=_NotifierFile)
    standing = {each for file in files.values() for each in file.standing.get(folder.name, ())}
    return _OldLog(
        through=number,
        firing=tuple(Alert(stream, 0, None, "firing", "", kind=kind) for stream, kind in sorted(standing)),
        subscribers=frozenset(name for name, file in files.items() if folder.name in file.standing),
        backlog=backlog,
        withdrawn=frozenset(name for name, file in files.items() if folder.name in file.withdrawn),
    )


def log_in_kafka(document: bytes) -> tuple[str | None, StoredLog]:
    """The input topic's id, and the log."""
    old = msgspec.msgpack.decode(document, type=_KafkaDocument)
    firing = tuple(Alert(stream, row, None, "firing", "") for stream, row in old.drifting.items())
    return old.topic_id, _OldLog(old.offset, firing=firing, backlog=old.backlog, is_from_kafka=True)
