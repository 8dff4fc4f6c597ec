"""The views of a whole replay, in one file."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from bsimon.core.arrays import Floats
from bsimon.monitor.batch import Rejection, merge_rejections
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.output import Alert, Output, Snapshot, WindowScores
from bsimon.monitor.engine.sentences import listing
from bsimon.monitor.page.document import render_document
from bsimon.monitor.page.fleet import Past, Roster, fleet_view
from bsimon.monitor.page.incidents import Incident, Tally, by_urgency, count_standing, gather
from bsimon.monitor.page.stream import stream_view

MOST_STREAMS = 10_000
MOST_INCIDENTS = 1_000
MOST_NOTES = 100
DETAIL_BYTES = 5_000_000
"""Streams get their charts, worst first, until these are spent."""
_MOST_CHANGES = 40_000


class Report:
    """Gathers what the engine's last state does not tell."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._title = listing(inputs, 3)
        self._changes: deque[Alert] = deque(maxlen=_MOST_CHANGES)
        self._tally = Tally()
        self._notes: dict[str, None] = {}
        self._rejections: list[Rejection] = []
        self._keys: tuple[str, ...] = ()
        self._peaks = np.zeros(0)

    def add(self, output: Output) -> None:
        self._changes += output.alerts
        for alert in output.alerts:
            self._tally.add(alert)
        self._notes |= dict.fromkeys(output.notes[: MOST_NOTES - len(self._notes)])
        self._rejections = merge_rejections([*self._rejections, *output.rejections])
        if len(output.windows):
            self._raise_peaks(output.windows)

    def render(self, engine: Engine, end: Snapshot) -> bytes:
        """`engine` must keep details, and `end` be its last snapshot."""
        alerts = np.array([self._tally.incidents[key] for key in end.keys], np.int64)
        # A stream without a key goes by its monitor's name.
        monitor = self._title if end.keys == ("",) else ""
        roster = Roster(monitor, end, Past(self._peaks_of(end.keys), alerts))
        fleet = fleet_view([roster], limit=MOST_STREAMS)
        incidents = by_urgency(gather(monitor, self._changes, end.firing))
        return render_document(
            {
                "overview": {**count_standing(end.firing), "monitors": [self._describe_input(end)]},
                "fleet": fleet,
                "alerts": {
                    "total": self._tally.incidents.total(),
                    "items": [each.describe() for each in incidents[:MOST_INCIDENTS]],
                },
                "streams": _details(engine, fleet["items"], incidents),
            }
        )

    def _raise_peaks(self, windows: WindowScores) -> None:
        if windows.keys is not self._keys:
            self._keys, self._peaks = windows.keys, self._peaks_of(windows.keys)
        np.fmax.at(self._peaks, windows.stream, windows.drift)

    def _peaks_of(self, keys: Sequence[str]) -> Floats:
        peaks = dict(zip(self._keys, self._peaks.tolist(), strict=True))
        return np.array([peaks.get(key, np.nan) for key in keys])

    def _describe_input(self, end: Snapshot) -> dict[str, Any]:
        return {
            "monitor": self._title,
            "streams": len(end.keys),
            "rows": int(end.accepted),
            "rejected": [
                {"reason": each.reason, "count": int(each.count), "example": each.example}
                for each in self._rejections
            ],
            "notes": list(self._notes),
        }


def _details(engine: Engine, summaries: list[dict[str, Any]], incidents: list[Incident]) -> list[msgspec.Raw]:
    of_stream = defaultdict(list)
    for incident in incidents:
        of_stream[incident.fired.stream].append(incident)
    views, size = [], 0
    for summary in summaries:
        key = summary["stream"]
        view = msgspec.json.encode(stream_view(summary, engine.detail(key), of_stream[key]))
        views.append(msgspec.Raw(view))
        size += len(view)
        if size > DETAIL_BYTES:
            break
    return views
