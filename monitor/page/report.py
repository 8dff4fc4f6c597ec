"""The views of a whole replay, in one file."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from bsimon.core.arrays import Floats
from bsimon.monitor.batch import Rejection, merge_rejections
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.engine.output import NO_TIME, Alert, Output, Snapshot, WindowScores, iso_time
from bsimon.monitor.engine.records import Records
from bsimon.monitor.engine.sentences import listing
from bsimon.monitor.page.document import render_document
from bsimon.monitor.page.fleet import Retrospect, Roster, fleet_view, rank
from bsimon.monitor.page.incident import incident_view
from bsimon.monitor.page.incidents import Tally, count_standing, describe, urgency
from bsimon.monitor.page.rejections import LIVE_WARNING, REPORT_WARNING, describe_rejections
from bsimon.monitor.page.stream import stream_view

MOST_STREAMS = 10_000
MOST_INCIDENTS = 5_000
MOST_NOTES = 100
CHART_BYTES = 15_000_000
"""For the incidents' charts, and as many for those of their streams. The worst get theirs first."""
HEALTHY_CHART_BYTES = 2_000_000


class HtmlReport:
    """Gathers what the engine's last state does not tell."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._title = listing(inputs, 3)
        self._tally = Tally()
        self._first_alerts: dict[str, Alert] = {}
        self._notes: dict[str, None] = {}
        self._rejections: list[Rejection] = []
        self._keys: tuple[str, ...] = ()
        self._peaks = np.zeros(0)
        self._first_time = np.inf

    def add(self, output: Output) -> None:
        for alert in output.alerts:
            self._tally.add(alert)
            self._first_alerts.setdefault(alert.stream, alert)
        self._notes |= dict.fromkeys(output.notes[: MOST_NOTES - len(self._notes)])
        self._rejections = merge_rejections([*self._rejections, *output.rejections])
        if len(output.windows):
            self._raise_peaks(output.windows)
            self._first_time = min(self._first_time, int(output.windows.time.min()))

    def render(
        self, engine: Engine, end: Snapshot, zone: str | list[tuple[float, int]] | None = None
    ) -> bytes:
        """`engine` must keep details, and `end` be its last snapshot.

        `zone` is a name, or else moments in seconds, each with the seconds ahead of UTC from then on.
        """
        alerts = np.array([self._tally.incidents[key] for key in end.keys], np.int64)
        # A stream without a key goes by its monitor's name.
        monitor, source = self._title if end.keys == ("",) else "", self._describe_input(end)
        past = Retrospect(self._peaks_of(end.keys), alerts, self._first_alerts)
        rosters = [Roster(monitor, end, bool(source["rejecting"]), past)]
        fleet = fleet_view(rosters, rank(rosters), limit=MOST_STREAMS)
        incidents = sorted(end.records.incidents, key=urgency)[:MOST_INCIDENTS]
        streams = partial(_stream_views, engine, monitor, incidents)
        troubled = [each for each in fleet["items"] if each["first_alert"]]
        others = [each for each in fleet["items"] if not each["first_alert"]]
        is_timed = NO_TIME < self._first_time < np.inf
        return render_document(
            {
                "overview": {**count_standing(end.firing), "monitors": [source | {"zone": zone}]},
                "fleet": fleet,
                "alerts": {
                    "total": self._tally.incidents.total(),
                    "items": [describe(monitor, each) | _input_end(each, rosters[0]) for each in incidents],
                    "rows": int(end.rows.max(initial=0)),
                    "seconds": [self._first_time / 1e9, int(end.time.max()) / 1e9] if is_timed else None,
                },
                "streams": _packed(streams(troubled), CHART_BYTES)
                + _packed(streams(others), HEALTHY_CHART_BYTES),
                "incidents": _packed(_incident_views(monitor, incidents, end.records), CHART_BYTES),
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
        totals = {each.reason: each.count for each in self._rejections}
        examples = {each.reason: each.example for each in self._rejections}
        share = sum(totals.values()) / max(sum(totals.values()) + end.accepted, 1)
        # An input that ends in rejected records says nothing of how the machine ended.
        is_warned = share >= REPORT_WARNING or end.rejecting.share >= LIVE_WARNING
        return {
            "monitor": self._title,
            "streams": len(end.keys),
            "rows": int(end.accepted),
            **describe_rejections(totals, examples, totals if is_warned else {}, share),
            "notes": list(self._notes),
        }


def _input_end(incident: Incident, roster: Roster) -> dict[str, Any]:
    """How far one that still stands is known to reach."""
    if incident.resolved:
        return {}
    at, end = roster.places[incident.fired.stream], roster.snapshot
    return {"input_end": {"row": int(end.rows[at]), "time": iso_time(int(end.time[at]))}}


def _stream_views(
    engine: Engine, monitor: str, incidents: list[Incident], summaries: list[dict[str, Any]]
) -> Iterator[tuple[str, object]]:
    of_stream = defaultdict(list)
    for incident in incidents:
        of_stream[incident.fired.stream].append(incident)
    for summary in summaries:
        key = summary["stream"]
        yield key, stream_view(summary, engine.detail(key), of_stream[key], partial(describe, monitor))


def _incident_views(
    monitor: str, incidents: list[Incident], records: Records
) -> Iterator[tuple[str, object]]:
    # One without a peak is a change, which a reader must not miss.
    for each in sorted(incidents, key=lambda each: -each.peak.drift if each.peak else -np.inf):
        yield each.id, incident_view(describe(monitor, each), each, records.exhibit(each))


def _packed(views: Iterable[tuple[str, object]], room: int) -> list[tuple[str, str]]:
    """Each by its name, compressed, until so many bytes are spent. The page unpacks one when it is opened."""
    packed = []
    for name, view in views:
        packed.append((name, base64.b64encode(zlib.compress(msgspec.json.encode(view))).decode()))
        if (room := room - len(packed[-1][1])) < 0:
            break
    return packed
