"""Alerts as a reader thinks of them: all the lines with one id as one incident."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, Literal

from bsimon.core.arrays import Floats
from bsimon.core.trail import Tape
from bsimon.monitor.engine.output import NO_TIME, Alert, AlertKind, iso_time

MOST_LINES = 20
MOST_ENDED = 1_000
MOST_ENDED_STALE = 200
MOST_SENSORS = 12
ActionKind = Literal["acknowledge", "accept", "pause", "resume", "relearn", "undo"]
_MAY_GO_ON = ("settled", "accepted", "relearned")
"""Ends after which an incident may fire again: as a change, or when the action is undone."""


@dataclass(frozen=True)
class Peak:
    """The row with the highest drift, while the incident was a drift."""

    drift: float
    row: int
    time: int | None


@dataclass(frozen=True)
class Action:
    """Something that a person did about an incident."""

    kind: ActionKind
    at: float
    """By the wall clock."""
    feature: str | None = None
    """If it alone was relearned."""


@dataclass(frozen=True)
class Incident:
    lines: tuple[Alert, ...]
    """Oldest first. Past `MOST_LINES`, the earliest repeats are left out."""
    updates: int = 0
    """How often it fired again with news."""
    peak: Peak | None = None
    actions: tuple[Action, ...] = ()

    @property
    def id(self) -> str:
        return self.lines[0].id

    @property
    def fired(self) -> Alert:
        return self.lines[0]

    @property
    def resolved(self) -> Alert | None:
        return None if self.lines[-1].firing else self.lines[-1]

    @property
    def latest(self) -> Alert:
        """Its last firing."""
        return self.lines[-2 if self.resolved else -1]

    @property
    def kind(self) -> AlertKind:
        return self.lines[-1].kind

    @property
    def settled(self) -> Alert | None:
        """The end of its drift, if it went on as a change of its own."""
        return next((line for line in self.lines[:-1] if line.reason == "settled"), None)

    @property
    def drift_end(self) -> int | None:
        """The row at which its drift ended; None while it goes on, and 0 if it never was one."""
        if self.fired.kind != "drift":
            return 0
        end = self.settled or self.resolved
        return end.row if end else None

    @property
    def acknowledged(self) -> bool:
        """Someone has seen it, and it has got no worse since."""
        return self.lines[-1].acknowledged

    @property
    def telling(self) -> Alert:
        """The line with the causes to show: the latest while it stands, and the worst once it has ended."""
        return self.lines[-1] if self.lines[-1].causes else self.latest

    @property
    def blamed(self) -> tuple[str, ...]:
        """Every sensor that it has named, those of `telling` first."""
        names = (cause.feature for line in (self.telling, *self.lines) for cause in line.causes)
        return tuple(dict.fromkeys(filter(None, names)))[:MOST_SENSORS]

    def continued(self, line: Alert) -> "Incident":
        lines = [*self.lines, line]
        if len(lines) > MOST_LINES:
            # Without a repeat, an end that was undone goes, and leaves one.
            repeats = (at for at in range(1, len(lines)) if lines[at].firing and lines[at - 1].firing)
            undone = (at for at, each in enumerate(lines) if each.reason not in (None, "settled"))
            del lines[next(chain(repeats, undone))]
        return replace(self, lines=tuple(lines), updates=self.updates + (line.firing and not self.resolved))

    def with_drift(self, rows: Tape, drift: Floats) -> "Incident":
        """Its peak, with the `drift` of these `rows` of its stream."""
        end = self.drift_end
        drift = drift * ((rows.row >= self.fired.row) & (end is None or rows.row <= end))
        at = int(drift.argmax())
        if not drift[at] > (self.peak.drift if self.peak else 0):
            return self
        time = int(rows.time[at])
        return replace(
            self, peak=Peak(float(drift[at]), int(rows.row[at]), None if time == NO_TIME else time)
        )

    def after(self, action: Action) -> "Incident":
        last = replace(self.lines[-1], acknowledged=self.acknowledged or action.kind == "acknowledge")
        return replace(self, lines=(*self.lines[:-1], last), actions=(*self.actions, action)[-MOST_LINES:])

    def to_dict(self) -> dict[str, Any]:
        fired, end, peak = self.fired, self.resolved, self.peak
        return {
            "id": self.id,
            "stream": fired.stream,
            "kind": self.kind,
            "status": self.lines[-1].status,
            "reason": end and end.reason,
            "acknowledged": self.acknowledged,
            "summary": self.lines[-1].summary,
            "causes": [asdict(cause) for cause in self.telling.causes],
            "began": iso_time(fired.began),
            "began_row": fired.began_row,
            "fired": iso_time(fired.time),
            "fired_row": fired.row,
            "ended": end and iso_time(end.time),
            "ended_row": end and end.row,
            "raised_at": fired.raised_at,
            "resolved_at": end and end.raised_at,
            "peak": peak and {"drift": peak.drift, "row": peak.row, "time": iso_time(peak.time)},
            "actions": [asdict(action) for action in self.actions],
        }


class IncidentLog:
    """Every incident that stands, and the latest that have ended.

    Stale notices have a limit of their own, so that an outage never pushes drift out.
    """

    def __init__(self, most_ended: int = MOST_ENDED) -> None:
        self._standing: dict[str, Incident] = {}
        self._ended: dict[str, Incident] = {}
        self._ended_stale: dict[str, Incident] = {}
        self._most_ended = most_ended

    def __iter__(self) -> Iterator[Incident]:
        """Those that have ended, in that order, and then the others in the order in which they fired."""
        for part in (self._ended_stale, self._ended, self._standing):
            yield from part.values()

    def find(self, id: str) -> Incident | None:
        return self._standing.get(id) or self._ended.get(id) or self._ended_stale.get(id)

    def add(self, line: Alert) -> Incident | None:
        """None for the end of an incident that is not known."""
        known = self.find(line.id)
        if known and known.resolved and not (line.firing and known.resolved.reason in _MAY_GO_ON):
            known = None  # A stream that has started anew can repeat an id.
        if not (known or line.firing):
            return None
        self.put(incident := known.continued(line) if known else Incident((line,)))
        return incident

    def put(self, incident: Incident) -> None:
        """One that only changes keeps its place."""
        ended = self._ended_stale if incident.kind == "stale" else self._ended
        home, other = (ended, self._standing) if incident.resolved else (self._standing, ended)
        other.pop(incident.id, None)
        home[incident.id] = incident

    def trim(self) -> list[str]:
        """Forget the oldest that are past the limits, and give their ids."""
        gone = []
        for ended, most in ((self._ended, self._most_ended), (self._ended_stale, MOST_ENDED_STALE)):
            if len(ended) > most:
                gone += list(ended)[:-most]
        self.remove(gone)
        return gone

    def remove(self, ids: Iterable[str]) -> None:
        for id in ids:
            for part in (self._standing, self._ended, self._ended_stale):
                part.pop(id, None)

    def last_drift_end(self, key: str) -> int:
        """The row at which the stream's last known drift ended, or 0."""
        ends = (
            line.row
            for incident in self._ended.values()
            if incident.lines[0].stream == key
            for line in incident.lines
            if line.kind == "drift"
        )
        return max(ends, default=0)


def from_lines(lines: Iterable[Alert], standing: Iterable[Alert]) -> list[Incident]:
    """What the latest `lines` tell. They need not reach back to each alert that is `standing`."""
    log, stands = IncidentLog(), {line.id: line for line in standing}
    for line in lines:
        log.add(line)
    for line in stands.values():
        if not (known := log.find(line.id)) or known.resolved:
            log.add(line)
    return [incident for incident in log if incident.resolved or incident.id in stands]
