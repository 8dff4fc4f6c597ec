"""What listeners are told of one partition, whoever holds it.

An alert is in Kafka before any listener hears of it, which is also how a former owner is silenced. Drift
follows from the rows alone, so a small record will do: the next owner scores those rows again in silence.
Staleness follows from the clock, which cannot be replayed, so it waits for a snapshot.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from bsimon.monitor.daemon.outbox import MOST_AT_ONCE, Backlog, Follower, Listener, Outbox, Transition
from bsimon.monitor.engine.output import Alert, Snapshot
from bsimon.monitor.engine.sentences import about

_LOOK_SECONDS = 0.02
_SEQUENCES_A_PARTITION = 10**10


@dataclass(frozen=True)
class Announced:
    topic_id: str | None = None
    offset: int = 0
    """The drift alerts of all messages before this have been announced."""
    drifting: dict[str, int] = field(default_factory=dict)
    """The row of each that stands."""
    backlog: Backlog = field(default_factory=Backlog)

    @classmethod
    def first(cls, partition: int) -> Self:
        """Each partition has numbers of its own, since receivers know a repeat by its number."""
        return cls(backlog=Backlog(partition * _SEQUENCES_A_PARTITION))


class Announcer:
    def __init__(self, monitor: str, stored: Announced, is_owner: Callable[[], bool]) -> None:
        self.outbox = Outbox(monitor, stored.backlog)
        self.replays_until: int | None = stored.offset
        self.awaiting_snapshot: list[Alert] = []
        self.stored, self._is_owner = stored, is_owner
        self._drifting = dict(stored.drifting)
        self._replayed: dict[str, Alert] = {}
        self._gates: dict[str, _Gated] = {}

    @property
    def is_recorded(self) -> bool:
        stored = self.stored.backlog
        return (self.outbox.last, self.outbox.taken) == (stored.last, dict(stored.taken))

    def serve(self, listeners: Mapping[str, Listener]) -> None:
        kept = {name: gate for name, gate in self._gates.items() if gate.listener == listeners.get(name)}
        self._gates = {name: _Gated(each, self._may_tell) for name, each in listeners.items()} | kept
        self.outbox.serve(self._gates)

    def add(self, alerts: Sequence[Alert]) -> None:
        self.awaiting_snapshot += [alert for alert in alerts if alert.kind == "stale"]
        drift = [alert for alert in alerts if alert.kind == "drift"]
        if self.replays_until is not None:
            self._replayed |= {alert.stream: alert for alert in drift}
            return
        for alert in drift:
            if alert.firing:
                self._drifting[alert.stream] = alert.row
            else:
                self._drifting.pop(alert.stream, None)
        self.outbox.add(drift)

    def end_replay(self, snapshot: Snapshot, now: float) -> None:
        """Under other settings the same rows may have ended otherwise. Announce the difference."""
        firing = {alert.stream: alert for alert in snapshot.firing if alert.kind == "drift"}
        changes = [alert for stream, alert in firing.items() if stream not in self._drifting]
        for stream in sorted(self._drifting.keys() - firing.keys()):
            summary = about(stream, "no drift was found when its rows were scored again")
            afresh = Alert(stream, self._drifting[stream], None, "resolved", summary, raised_at=now)
            changes.append(self._replayed.get(stream, afresh))
        self.replays_until, self._replayed = None, {}
        self.add(changes)

    def draft(self, topic_id: str | None, offset: int, with_snapshot: bool) -> Announced:
        """What to store. Once it is, set `stored`."""
        if with_snapshot:
            self.outbox.add(self.awaiting_snapshot)
            self.awaiting_snapshot = []
        offset = max(offset, self.replays_until or 0)
        return Announced(topic_id, offset, dict(self._drifting), self.outbox.backlog())

    def _may_tell(self, sequence: int) -> bool:
        return sequence <= self.stored.backlog.last and self._is_owner()


class _Gated(Follower):
    """A listener that hears only what is stored, and only while the partition is surely this worker's."""

    def __init__(self, listener: Listener, may_tell: Callable[[int], bool]) -> None:
        super().__init__()
        self.listener, self._may_tell = listener, may_tell
        if isinstance(listener, Follower):
            self.outboxes = listener.outboxes

    @property
    def most_at_once(self) -> int:
        return self.listener.most_at_once if isinstance(self.listener, Follower) else MOST_AT_ONCE

    async def ready(self, monitor: str) -> None:
        if isinstance(self.listener, Follower):
            await self.listener.ready(monitor)

    async def __call__(self, transitions: Sequence[Transition]) -> None:
        last = transitions[-1].sequence
        while True:
            while not self._may_tell(last):
                await asyncio.sleep(_LOOK_SECONDS)
            # It may go on retrying for hours, so it is broken off as soon as there is doubt.
            telling = asyncio.ensure_future(self.listener(transitions))
            try:
                while self._may_tell(last):
                    if (await asyncio.wait([telling], timeout=_LOOK_SECONDS))[0]:
                        return telling.result()
            finally:
                telling.cancel()
