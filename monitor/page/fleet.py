"""The streams of all monitors, worst first."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.engine.output import INDICES, Alert, Snapshot
from bsimon.monitor.page.incidents import without_name

STATES = ("alerting", "stale", "changed", "recovered", "waiting", "learning", "stopped", "healthy")
"""Worst first. Only a report has streams that are `recovered`."""
PAGE = 50
_KIND_BEHIND = {"alerting": "drift", "changed": "change"}


@dataclass(frozen=True)
class Past:
    """What a report knows of the whole input. Arrays are (streams,)."""

    peak_drift: Floats
    alerts: Ints
    """How many incidents it had."""


class Roster:
    """One monitor's streams."""

    def __init__(self, monitor: str, snapshot: Snapshot, past: Past | None = None) -> None:
        self.monitor, self.snapshot, self._past = monitor, snapshot, past
        self._standing: dict[tuple[str, str], Alert] = {
            (alert.stream, alert.kind): alert for alert in snapshot.firing
        }
        conditions = {
            "stale": snapshot.stale,
            "alerting": snapshot.alerting,
            # A report is read for what happened, not for how its input chanced to end.
            "stopped": snapshot.stopped & (past.alerts == 0 if past else True),
            "learning": snapshot.learning,
            "changed": snapshot.changed,
            "waiting": ~snapshot.scored,
            "recovered": past.alerts > 0 if past else np.zeros_like(snapshot.stale),
        }
        self.states = np.select(
            list(conditions.values()), [STATES.index(name) for name in conditions], STATES.index("healthy")
        )
        self.drift = past.peak_drift if past else snapshot.scores["drift"]

    def describe(self, index: int) -> dict[str, Any]:
        snapshot, state = self.snapshot, STATES[self.states[index]]
        return {
            "monitor": self.monitor,
            "stream": snapshot.keys[index],
            "state": state,
            "why": self._why(index, state),
            "progress": float(snapshot.progress[index]),
            "rows": int(snapshot.rows[index]),
            "last_seen": None if self._past else float(snapshot.last_seen[index]),
            "drift": _short(self.drift[index]),
            # The value, and the edges of its band.
            **{
                name: [
                    _short(value) for value in (snapshot.scores[name][index], *snapshot.bands[name][index])
                ]
                for name in INDICES
            },
        }

    def _why(self, index: int, state: str) -> str:
        if alert := self._standing.get((self.snapshot.keys[index], _KIND_BEHIND.get(state, ""))):
            return without_name(alert)
        if state == "stale":
            return "its rows no longer arrive"
        if state == "stopped":
            return f"not judged until {self.snapshot.running}"
        if state == "recovered" and self._past:
            times = self._past.alerts[index]
            return "alerted once" if times == 1 else f"alerted {times:,} times"
        if state == "waiting":
            return "has a baseline, and no score until a window closes"
        return self.snapshot.waiting[index]


def fleet_view(
    rosters: list[Roster], search: str = "", state: str = "", offset: int = 0, limit: int = PAGE
) -> dict[str, Any]:
    """The streams whose monitor or key holds `search`. `counts` are of those; `state` narrows the list."""
    found = [(number, _matching(roster, search)) for number, roster in enumerate(rosters)]
    table = np.concatenate(
        [np.zeros((0, 4))]
        + [
            np.column_stack([rosters[n].states[at], -rosters[n].drift[at], np.full(len(at), n), at])
            for n, at in found
        ]
    )
    counts = np.bincount(table[:, 0].astype(np.int64), minlength=len(STATES))
    if state in STATES:
        table = table[table[:, 0] == STATES.index(state)]
    offset = within(offset, len(table))
    shown = table[np.lexsort((table[:, 1], table[:, 0]))[offset : offset + limit], 2:].astype(np.int64)
    return {
        "counts": dict(zip(STATES, counts.tolist(), strict=True)),
        "total": len(table),
        "offset": offset,
        "items": [rosters[number].describe(index) for number, index in shown.tolist()],
    }


def within(offset: int, total: int) -> int:
    """A list may shrink under its reader, who then gets its last page."""
    return min(offset, max(total - 1, 0) // PAGE * PAGE)


def _matching(roster: Roster, search: str) -> Ints:
    keys, search = roster.snapshot.keys, search.lower()
    if search in roster.monitor.lower():
        return np.arange(len(keys))
    return np.flatnonzero([search in key.lower() for key in keys])


def _short(value: float) -> float:
    return float(f"{value:.5g}")
