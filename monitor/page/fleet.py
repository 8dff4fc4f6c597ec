"""The streams of all monitors, worst first or in another order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.monitor.engine.labels import natural_order
from bsimon.monitor.engine.output import INDICES, Alert, Snapshot
from bsimon.monitor.page.incidents import matches, moment, without_name

STATES = (
    "alerting",
    "stale",
    "changed",
    "recovered",
    "incomplete",
    "waiting",
    "learning",
    "paused",
    "stopped",
    "healthy",
)
"""Worst first. Only a report has streams that are `recovered`."""
PAGE = 50
_KIND_BEHIND = {"alerting": "drift", "changed": "change"}
Entry = tuple[str, str]
"""A monitor's name and a key."""


@dataclass(frozen=True)
class Retrospect:
    """What a report knows of the whole input. Arrays are (streams,)."""

    peak_drift: Floats
    alerts: Ints
    """How many incidents it had."""
    first_alerts: Mapping[str, Alert]


class Roster:
    """One monitor's streams. While it `is_incomplete`, many of its records are rejected."""

    def __init__(
        self, monitor: str, snapshot: Snapshot, is_incomplete: bool, past: Retrospect | None = None
    ) -> None:
        self.monitor, self.snapshot, self._past = monitor, snapshot, past
        self._standing: dict[tuple[str, str], Alert] = {
            (alert.stream, alert.kind): alert for alert in snapshot.firing
        }
        self._first_alerts = dict(past.first_alerts) if past else {}
        peaks: dict[str, float] = {}
        for incident in snapshot.records.incidents:
            fired = incident.fired
            if fired.kind != "stale" and fired.row <= self._first_alerts.get(fired.stream, fired).row:
                self._first_alerts[fired.stream] = fired
            if incident.peak:
                peaks[fired.stream] = max(incident.peak.drift, peaks.get(fired.stream, 0.0))
        drift = past.peak_drift if past else snapshot.scores["drift"]
        self.peak = np.fmax(drift, [peaks.get(key, np.nan) for key in snapshot.keys])
        self.drift = self.peak if past else drift

        conditions = {
            "paused": snapshot.paused,
            "alerting": snapshot.alerting,
            "stale": snapshot.stale,
            # A report is read for what happened, not for how its input chanced to end.
            "stopped": snapshot.stopped & (past.alerts == 0 if past else True),
            "learning": snapshot.learning,
            "changed": snapshot.changed,
            "recovered": past.alerts > 0 if past else np.zeros_like(snapshot.stale),
            "waiting": ~snapshot.scored,
            "incomplete": np.full(len(snapshot.keys), is_incomplete),
        }
        self.states = np.select(
            list(conditions.values()), [STATES.index(name) for name in conditions], STATES.index("healthy")
        )

    @cached_property
    def places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.snapshot.keys)}

    def in_state(self, state: str) -> Flags:
        """A stream that alerts may be stale too."""
        return self.snapshot.stale if state == "stale" else self.states == STATES.index(state)

    def matching(self, search: str) -> Ints:
        if matches(search, self.monitor):
            return np.arange(len(self.states))
        return np.flatnonzero([matches(search, self.monitor, key) for key in self.snapshot.keys])

    def first_alert(self, index: int) -> tuple[float, float]:
        """A sort key, which puts a stream without an alert last."""
        line = self._first_alerts.get(self.snapshot.keys[index])
        return (line.time or line.raised_at * 1e9, line.row) if line else (np.inf, np.inf)

    def describe(self, index: int) -> dict[str, Any]:
        snapshot, state = self.snapshot, STATES[self.states[index]]
        first = self._first_alerts.get(snapshot.keys[index])
        return {
            "monitor": self.monitor,
            "stream": snapshot.keys[index],
            "state": state,
            "why": self._why(index, state),
            "is_stale": bool(snapshot.stale[index]),
            "paused_until": float(snapshot.paused_until[index]),
            "undoable": snapshot.undoable[index],
            "progress": float(snapshot.progress[index]),
            "rows": int(snapshot.rows[index]),
            "last_seen": None if self._past else float(snapshot.last_seen[index]),
            "first_alert": first and moment(first),
            "drift": _short(self.drift[index]),
            "peak": _short(self.peak[index]),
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
        if state == "recovered" and self._past:
            times = self._past.alerts[index]
            return "alerted once" if times == 1 else f"alerted {times:,} times"
        reasons = {
            "stopped": f"not judged until {self.snapshot.running}",
            "incomplete": "well in the rows that could be read, but many could not",
            "waiting": "has a baseline, and no score until a window closes",
            "stale": "",
            "paused": "",
        }
        return reasons[state] if state in reasons else self.snapshot.waiting[index]


def rank(rosters: Sequence[Roster], search: str = "", state: str = "", sort: str = "") -> list[Entry]:
    """The streams in this `state` whose monitor or key holds `search`. `sort` is name, first or peak."""
    ranked: list[tuple[Any, str, str]] = []
    for roster in rosters:
        found = roster.matching(search)
        found = (found[roster.in_state(state)[found]] if state in STATES else found).tolist()
        keys = [roster.snapshot.keys[index] for index in found]
        if sort == "name":
            orders: list[Any] = list(map(natural_order, keys))
        elif sort == "first":
            orders = list(map(roster.first_alert, found))
        elif sort == "peak":
            orders = (-np.nan_to_num(roster.peak[found], nan=-1.0)).tolist()
        else:
            drift = -np.nan_to_num(roster.drift[found], nan=-1.0)
            orders = list(zip(roster.states[found].tolist(), drift.tolist(), strict=True))
        ranked += [(order, roster.monitor, key) for order, key in zip(orders, keys, strict=True)]
    ranked.sort(key=lambda each: each[0])
    return [each[1:] for each in ranked]


def fleet_view(
    rosters: Sequence[Roster], order: Sequence[Entry], search: str = "", offset: int = 0, limit: int = PAGE
) -> dict[str, Any]:
    """A page of `order`, as those streams are now. `counts` are of all that `search` finds, worst first."""
    counts = Counter(dict.fromkeys(("all", *STATES), 0))
    for roster in rosters:
        found = roster.matching(search)
        counts.update(
            {"all": len(found), **{name: int(roster.in_state(name)[found].sum()) for name in STATES}}
        )
    offset, named = within(offset, len(order)), {roster.monitor: roster for roster in rosters}
    items = [
        named[monitor].describe(named[monitor].places[key])
        for monitor, key in order[offset : offset + limit]
        if monitor in named and key in named[monitor].places
    ]
    return {"counts": dict(counts), "total": len(order), "offset": offset, "items": items}


def within(offset: int, total: int) -> int:
    """A list may shrink under its reader, who then gets its last page."""
    return min(offset, max(total - 1, 0) // PAGE * PAGE)


def _short(value: float) -> float:
    return float(f"{value:.5g}")
