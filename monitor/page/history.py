"""Windows and alerts along a chart's axis, which is time or else rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.monitor.engine.history import PastWindows
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.engine.output import NO_TIME, SCORES, Alert, AlertKind

MOST_WINDOWS = 1_000
MOST_SPANS = 1_000


def can_be_axis(times: Ints) -> bool:
    """A clock that goes back cannot."""
    return bool((times != NO_TIME).all() and (times[1:] >= times[:-1]).all())


def has_moved(times: Ints) -> bool:
    return bool(len(times) and times[-1] > times[0])


def in_seconds(times: Ints) -> Floats:
    return (times / 1e9).round(3)


def describe_history(past: PastWindows, incidents: Sequence[Incident], is_timed: bool) -> dict[str, Any]:
    kept = _worst_of_each_stretch(past)
    rows, seconds = past.row[kept], in_seconds(past.time[kept]) if is_timed else None
    return {
        "row": rows.tolist(),
        "seconds": None if seconds is None else seconds.tolist(),
        "spans": {
            "drift": _spans("drift", incidents, rows, seconds, past.alerting[kept]),
            "change": _spans("change", incidents, rows, seconds, past.changed[kept]),
        },
        **{name: short(getattr(past, name)[kept]) for name in (*SCORES, "bsi_low", "bsi_high")},
    }


def short(values: Floats) -> list[float]:
    """Five digits are more than a chart shows, and a third of the bytes."""
    return [float(f"{value:.5g}") for value in values.tolist()]


def _spans(
    kind: AlertKind, incidents: Sequence[Incident], rows: Ints, seconds: Floats | None, stood: Flags
) -> list[tuple[float, float | None]]:
    """Where on the chart's axis alerts of this kind began and ended. None is an end yet to come.

    Their lines are exact, and may lie between windows. Only the windows tell of those whose lines are lost.
    """

    def place(line: Alert) -> float:
        return line.row if seconds is None or line.time is None else round(line.time / 1e9, 3)

    told = [
        (start, end) for each in incidents[:MOST_SPANS] for of, start, end in _stretches(each) if of == kind
    ]
    first = min((start.row for start, _ in told), default=np.inf)
    axis = (rows if seconds is None else seconds).tolist()
    edges = np.flatnonzero(np.diff(stood & (rows < first), prepend=False, append=False)).reshape(-1, 2)
    untold = [(axis[start], axis[min(stop, len(axis) - 1)]) for start, stop in edges.tolist()]
    return [*untold, *((place(start), place(end) if end else None) for start, end in told)]


def _stretches(incident: Incident) -> list[tuple[AlertKind, Alert, Alert | None]]:
    """Each kind of alert in it, and the lines with which that began and ended."""
    if (settled := incident.settled) is None:
        return [(incident.kind, incident.fired, incident.resolved)]
    return [("drift", incident.fired, settled), ("change", settled, incident.resolved)]


def _worst_of_each_stretch(past: PastWindows) -> Ints:
    """Places in `past`, ascending. The last window is always one."""
    if len(past.row) <= MOST_WINDOWS:
        return np.arange(len(past.row))
    stretch = (past.row - past.row[0]) * (MOST_WINDOWS - 1) // (past.row[-1] - past.row[0])
    order = np.lexsort((-past.drift, ~past.alerting, stretch))
    return order[np.unique(stretch[order], return_index=True)[1]]
