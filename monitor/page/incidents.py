"""Alerts as a reader thinks of them: all the lines about one incident as one entry."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from bsimon.monitor.engine.output import Alert, iso_time


@dataclass(frozen=True)
class Incident:
    monitor: str
    fired: Alert
    """Its first line that is still known."""
    latest: Alert
    """Its last firing, whose kind is the incident's."""
    updates: int = 0
    """How often it fired again with news."""
    settled: Alert | None = None
    """The end of its drift, if it went on as a change of its own."""
    resolved: Alert | None = None

    @property
    def telling(self) -> Alert:
        """The line with the causes to show: the latest while it stands, and the worst once it has ended."""
        return self.resolved if self.resolved and self.resolved.causes else self.latest

    def describe(self) -> dict[str, Any]:
        fired, end = self.fired, self.resolved
        return {
            "monitor": self.monitor,
            "id": fired.id,
            "stream": fired.stream,
            "kind": self.latest.kind,
            "summary": without_name(self.latest),
            "causes": [
                {"kind": cause.kind, "feature": cause.feature, "summary": cause.summary}
                for cause in self.telling.causes
            ],
            "began": fired.began_row and {"row": fired.began_row, "time": iso_time(fired.began)},
            "fired": _moment(fired),
            "updates": self.updates,
            "latest": _moment(self.latest),
            "settled": self.settled and _moment(self.settled),
            "resolved": end and _moment(end) | {"reason": end.reason},
        }

    def stretches(self) -> list[tuple[Alert, Alert | None]]:
        """The lines with which each kind of alert began and ended in it."""
        if self.settled is None:
            return [(self.fired, self.resolved)]
        return [(self.fired, self.settled), (replace(self.settled, kind=self.latest.kind), self.resolved)]


class Tally:
    """Counts alerts as they are told. One that fires again is not a new one."""

    def __init__(self) -> None:
        self.kinds: Counter[str] = Counter()
        self.incidents: Counter[str] = Counter()
        """By stream. A drift and the change into which it settles are one."""
        self._standing: set[tuple[str, str]] = set()
        self._last_drift: dict[str, str] = {}

    def add(self, alert: Alert) -> bool:
        """Whether this line starts an alert of its kind."""
        key = alert.stream, alert.kind
        if not alert.firing:
            self._standing.discard(key)
        if not alert.firing or key in self._standing:
            return False
        self._standing.add(key)
        self.kinds[alert.kind] += 1
        if alert.kind == "drift":
            self._last_drift[alert.stream] = alert.id
        if not (alert.kind == "change" and alert.id and alert.id == self._last_drift.get(alert.stream)):
            self.incidents[alert.stream] += 1
        return True


def gather(monitor: str, lines: Iterable[Alert], standing: Iterable[Alert]) -> list[Incident]:
    """Those that stand, and then the others, each newest first.

    `lines` are oldest first, and need not reach back to each alert that is `standing`.
    """
    incidents: list[Incident] = []
    opened: dict[tuple[str, str], Incident] = {}
    for line in lines:
        known = opened.pop((line.stream, line.kind), None)
        if line.firing:
            again = known and replace(known, latest=line, updates=known.updates + 1)
            opened[line.stream, line.kind] = again or Incident(monitor, line, line)
        elif known:
            incidents.append(replace(known, resolved=line))
    incidents += [opened.get((line.stream, line.kind)) or Incident(monitor, line, line) for line in standing]
    return _with_settled_joined(incidents)[::-1]


def _with_settled_joined(incidents: list[Incident]) -> list[Incident]:
    joined: dict[int, Incident] = {}
    settled: dict[tuple[str, str], int] = {}
    for place, incident in enumerate(incidents):
        key = incident.fired.stream, incident.fired.id
        if incident.fired.kind == "change" and key in settled:
            drift = joined.pop(settled.pop(key))
            updates = drift.updates + incident.updates
            incident = replace(incident, fired=drift.fired, updates=updates, settled=drift.resolved)
        elif incident.fired.id and incident.resolved and incident.resolved.reason == "settled":
            settled[key] = place
        joined[place] = incident
    return list(joined.values())


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    """Those that stand come first, with changes after the others; and then the newest."""

    def rank(each: Incident) -> tuple[int, float]:
        return 2 if each.resolved else each.latest.kind == "change", -each.fired.raised_at

    return sorted(incidents, key=rank)


def count_standing(alerts: Iterable[Alert]) -> dict[str, int]:
    """Changes are counted apart, since they call for nobody now."""
    is_change = Counter(alert.kind == "change" for alert in alerts)
    return {"firing": is_change[False], "changed": is_change[True]}


def without_name(alert: Alert) -> str:
    return alert.summary.removeprefix(f"{alert.stream}: ") if alert.stream else alert.summary


def _moment(alert: Alert) -> dict[str, Any]:
    return {"row": alert.row, "time": iso_time(alert.time), "clock": alert.raised_at or None}
