"""Incidents as the entries of a list."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.engine.output import Alert, iso_time


def describe(monitor: str, incident: Incident) -> dict[str, Any]:
    fired, end, settled = incident.fired, incident.resolved, incident.settled
    return {
        "monitor": monitor,
        "id": fired.id,
        "stream": fired.stream,
        "kind": incident.kind,
        "acknowledged": incident.acknowledged,
        "summary": without_name(incident.latest),
        "causes": describe_causes(incident.telling),
        "sensors": incident.blamed,
        "began": fired.began_row and {"row": fired.began_row, "time": iso_time(fired.began)},
        "fired": moment(fired),
        "updates": incident.updates,
        "latest": moment(incident.latest),
        "settled": settled and moment(settled),
        "resolved": end and moment(end) | {"reason": ending(incident, end)},
        "peak": incident.peak and float(f"{incident.peak.drift:.4g}"),
    }


def ending(incident: Incident, line: Alert) -> str | None:
    """An undo ends newer alerts as `relearned`, though nobody has asked for anything to be learned."""
    is_undo = any(action.kind == "undo" and action.at == line.raised_at for action in incident.actions)
    return "withdrawn" if line.reason == "relearned" and is_undo else line.reason


def describe_causes(line: Alert) -> list[dict[str, Any]]:
    return [{"kind": cause.kind, "feature": cause.feature, "summary": cause.summary} for cause in line.causes]


def moment(alert: Alert) -> dict[str, Any]:
    return {"row": alert.row, "time": iso_time(alert.time), "clock": alert.raised_at or None}


def urgency(incident: Incident) -> tuple[int, float, int]:
    """A sort key. Those that stand come first, drift before stale notices before changes; then the newest."""
    fired = incident.fired
    rank = 3 if incident.resolved else ("drift", "stale", "change").index(incident.kind)
    return rank, -fired.raised_at, -(fired.time or fired.row)


def matches(search: str, *texts: str) -> bool:
    """Whether each word of `search` is in one of the texts."""
    whole = "\n".join(texts).lower()
    return all(word in whole for word in search.lower().split())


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


def count_standing(alerts: Iterable[Alert]) -> dict[str, int]:
    """Changes are counted apart, since they call for nobody now."""
    is_change = Counter(alert.kind == "change" for alert in alerts)
    return {"firing": is_change[False], "changed": is_change[True]}


def without_name(alert: Alert) -> str:
    return alert.summary.removeprefix(f"{alert.stream}: ") if alert.stream else alert.summary
