"""What a monitor has to tell: notes, alerts and counts of rows."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from bsimon.monitor.batch import Rejection
from bsimon.monitor.engine.output import Alert, Output, WindowScores
from bsimon.monitor.engine.rejections import Rejecting

RECENT_ALERTS = 1_000
"""So many lines about stale streams are kept, and so many others."""
NOTES_PER_TOPIC = 10


@dataclass(frozen=True)
class SavedJournal:
    """An `EventLog` as it is saved. The name is part of the stored format."""

    firing: tuple[Alert, ...]
    recent: tuple[Alert, ...]
    accepted: int
    rejected: Mapping[str, int]


class EventLog:
    """Gathers entries until `flush` hands them out, and keeps the totals."""

    def __init__(self) -> None:
        self.firing: dict[tuple[str, str], Alert] = {}
        """By key and kind."""
        self.recent: tuple[Alert, ...] = ()
        self.accepted = 0
        self.rejected: Counter[str] = Counter()
        self.rejecting = Rejecting()
        self._topics: Counter[str] = Counter()
        self._notes: list[str] = []
        self._alerts: list[Alert] = []
        self._rejections: list[Rejection] = []

    def notes(self, notes: Iterable[str], topic: str | None = None, most: int = NOTES_PER_TOPIC) -> None:
        """A topic is brought up only so often, or a large fleet would flood the log."""
        if topic is not None:
            self._topics[topic] += 1
            if self._topics[topic] > most:
                notes = (
                    [f"further notes on {topic} are left out"] if 1 < most == self._topics[topic] - 1 else []
                )
        self._notes += notes

    def note(self, note: str, topic: str, most: int = NOTES_PER_TOPIC) -> None:
        self.notes([note], topic, most)

    def alert(self, alert: Alert) -> Alert:
        """All lines of one incident get the same id and onset. A drift that settles hands them on."""
        earlier = self.firing.pop((alert.stream, alert.kind), None)
        last = self._alerts[-1] if self._alerts else alert
        settles = alert.firing and (last.stream, last.row, last.reason) == (
            alert.stream,
            alert.row,
            "settled",
        )
        if settles or (earlier and not alert.firing):
            # Neither its end nor its settling makes an incident worse.
            alert = replace(alert, acknowledged=(last if settles else earlier or alert).acknowledged)
        earlier = earlier or (last if settles else None)
        alert = _continuing(alert, earlier) if earlier else _identified(alert)
        if alert.firing:
            self.firing[alert.stream, alert.kind] = alert
        self._alerts.append(alert)
        return alert

    def reject(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            self.rejected[rejection.reason] += rejection.count
            self._rejections.append(rejection)

    def export(self) -> SavedJournal:
        return SavedJournal(tuple(self.firing.values()), self.recent, self.accepted, self.rejected)

    def restore(self, saved: SavedJournal) -> None:
        self.firing |= {(alert.stream, alert.kind): _identified(alert) for alert in saved.firing}
        self.recent = latest_lines([*self.recent, *saved.recent])
        self.accepted += saved.accepted
        self.rejected.update(saved.rejected)

    def flush(self, windows: WindowScores | None = None, accepted: int = 0) -> Output:
        self.accepted += accepted
        self.rejecting = self.rejecting.after(self._rejections, accepted)
        if self._alerts:
            self.recent = latest_lines([*self.recent, *self._alerts])
        output = Output(
            WindowScores.empty() if windows is None else windows,
            tuple(self._alerts),
            tuple(self._notes),
            tuple(self._rejections),
            accepted,
        )
        self._alerts, self._notes, self._rejections = [], [], []
        return output


def latest_lines(lines: Sequence[Alert]) -> tuple[Alert, ...]:
    """An outage makes a line for each stream, and those must not push drift out."""
    stale = [at for at, line in enumerate(lines) if line.kind == "stale"]
    others = [at for at, line in enumerate(lines) if line.kind != "stale"]
    return tuple(lines[at] for at in sorted(stale[-RECENT_ALERTS:] + others[-RECENT_ALERTS:]))


def with_ids(lines: Iterable[Alert]) -> list[Alert]:
    """Lines of format 1 have none. An end gets that of the firing before it."""
    fired: dict[tuple[str, str], Alert] = {}
    named = []
    for line in lines:
        earlier = None if line.id else fired.pop((line.stream, line.kind), None)
        named.append(_continuing(line, earlier) if earlier else _identified(line))
        if line.firing:
            fired[line.stream, line.kind] = named[-1]
    return named


def _identified(alert: Alert) -> Alert:
    """The id follows from the rows, so that a replay or a recovery gives the same."""
    if alert.id:
        return alert
    origin = alert.stream, alert.kind, alert.row, alert.time
    id = hashlib.blake2b(ascii(origin).encode(), digest_size=8).hexdigest()
    if alert.began_row is None:
        return replace(alert, id=id, began=alert.time, began_row=alert.row)
    return replace(alert, id=id)


def _continuing(alert: Alert, earlier: Alert) -> Alert:
    """An incident that lost its evidence, or is ended from outside, ends with the causes last told."""
    causes = alert.causes or earlier.causes
    return replace(alert, id=earlier.id, began=earlier.began, began_row=earlier.began_row, causes=causes)
