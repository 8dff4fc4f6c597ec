"""Alerts as a reader thinks of them: each firing together with its end."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bsimon.monitor.engine.output import Alert, iso_time


@dataclass(frozen=True)
class Incident:
    monitor: str
    fired: Alert
    resolved: Alert | None

    def describe(self) -> dict[str, Any]:
        return {
            "monitor": self.monitor,
            "stream": self.fired.stream,
            "kind": self.fired.kind,
            "summary": without_name(self.fired),
            "causes": [
                {"kind": cause.kind, "feature": cause.feature, "summary": cause.summary}
                for cause in self.fired.causes
            ],
            "fired": _moment(self.fired),
            "resolved": _moment(self.resolved) if self.resolved else None,
        }


def pair_up(monitor: str, changes: Iterable[Alert], standing: Iterable[Alert]) -> list[Incident]:
    """Newest first. `changes` are oldest first, and need not reach back to each alert that is `standing`."""
    ended, fired = [], {}
    for alert in changes:
        if alert.firing:
            fired[alert.stream, alert.kind] = alert
        elif start := fired.pop((alert.stream, alert.kind), None):
            ended.append(Incident(monitor, start, alert))
    return [*ended, *(Incident(monitor, alert, None) for alert in standing)][::-1]


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    """Those that stand come first, and then the newest."""
    return sorted(incidents, key=lambda each: (each.resolved is not None, -each.fired.raised_at))


def without_name(alert: Alert) -> str:
    return alert.summary.removeprefix(f"{alert.stream}: ") if alert.stream else alert.summary


def _moment(alert: Alert) -> dict[str, Any]:
    return {"row": alert.row, "time": iso_time(alert.time), "clock": alert.raised_at or None}
