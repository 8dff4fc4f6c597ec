"""One stream in depth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.monitor.config.spans import describe_span
from bsimon.monitor.engine.detail import StreamDetail
from bsimon.monitor.engine.history import PastWindows
from bsimon.monitor.engine.output import NO_TIME, SCORES, Alert, AlertKind
from bsimon.monitor.page.incidents import Incident
from bsimon.monitor.page.regime_map import regime_map

MOST_WINDOWS = 1_000
MOST_INCIDENTS = 20
MOST_SPANS = 1_000


def stream_view(
    summary: dict[str, Any], detail: StreamDetail | None, incidents: Sequence[Incident]
) -> dict[str, Any]:
    """`incidents` are the stream's, the most urgent first. One that is learning has no `detail`."""
    blamed = [cause.feature for each in incidents[:1] for cause in each.telling.causes if cause.feature]
    return {
        **summary,
        "incidents": [each.describe() for each in incidents[:MOST_INCIDENTS]],
        "older_incidents": len(incidents[MOST_INCIDENTS:]),
        "detail": _describe(detail, incidents, blamed) if detail else None,
    }


def _describe(detail: StreamDetail, incidents: Sequence[Incident], blamed: Sequence[str]) -> dict[str, Any]:
    return {
        "window": describe_span(detail.window),
        "step": describe_span(detail.step),
        "shared": detail.shared,
        "notes": detail.notes,
        "bands": {name: _short(np.array(band)) for name, band in detail.bands.items()},
        "sensitivity": {
            "features": detail.features,
            "least": _short(detail.sensitivity),
            "spread": _short(detail.scaler.spread * detail.scaler.varies),
        },
        "history": _history(detail.history, incidents),
        "regime_kind": detail.regime_kind,
        "regimes": detail.regimes,
        **{name: _short(getattr(detail, name)) for name in ("p", "q", "baseline_p", "baseline_q")},
        "map": regime_map(detail, blamed),
    }


def _history(past: PastWindows, incidents: Sequence[Incident]) -> dict[str, Any]:
    kept = _worst_of_each_stretch(past)
    times = past.time[kept]
    # A clock that stands still or goes back cannot be an axis.
    is_timed = len(times) > 0 and (times != NO_TIME).all() and (times[1:] >= times[:-1]).all()
    seconds = (times / 1e9).round(3) if is_timed and times[-1] > times[0] else None
    rows = past.row[kept]
    return {
        "row": rows.tolist(),
        "seconds": None if seconds is None else seconds.tolist(),
        "spans": {
            "drift": _spans("drift", incidents, rows, seconds, past.alerting[kept]),
            "change": _spans("change", incidents, rows, seconds, past.changed[kept]),
        },
        **{name: _short(getattr(past, name)[kept]) for name in (*SCORES, "bsi_low", "bsi_high")},
    }


def _spans(
    kind: AlertKind, incidents: Sequence[Incident], rows: Ints, seconds: Floats | None, stood: Flags
) -> list[tuple[float, float | None]]:
    """Where on the chart's axis alerts of this kind began and ended. None is an end yet to come.

    Their lines are exact, and may lie between windows. Only the windows tell of those whose lines are lost.
    """

    def place(line: Alert) -> float:
        return line.row if seconds is None or line.time is None else round(line.time / 1e9, 3)

    told = [pair for each in incidents[:MOST_SPANS] for pair in each.stretches() if pair[0].kind == kind]
    first = min((start.row for start, _ in told), default=np.inf)
    axis = (rows if seconds is None else seconds).tolist()
    edges = np.flatnonzero(np.diff(stood & (rows < first), prepend=False, append=False)).reshape(-1, 2)
    untold = [(axis[start], axis[min(stop, len(axis) - 1)]) for start, stop in edges.tolist()]
    return [*untold, *((place(start), place(end) if end else None) for start, end in told)]


def _worst_of_each_stretch(past: PastWindows) -> Ints:
    """Places in `past`, ascending. The last window is always one."""
    if len(past.row) <= MOST_WINDOWS:
        return np.arange(len(past.row))
    stretch = (past.row - past.row[0]) * (MOST_WINDOWS - 1) // (past.row[-1] - past.row[0])
    order = np.lexsort((-past.drift, ~past.alerting, stretch))
    return order[np.unique(stretch[order], return_index=True)[1]]


def _short(values: Floats) -> list[float]:
    """Five digits are more than a chart shows, and a third of the bytes."""
    return [float(f"{value:.5g}") for value in values.tolist()]
