"""Keeps a record of each incident: its lines, and the rows and windows from before it to after it.

A healthy stream costs it nothing. A recording begins, at the first alert, with what the stream's `Trail` and
`ScoreHistory` hold. Some rows after the end it is reduced to an `Exhibit`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.slots import SlotArrays
from bsimon.core.trail import Tape
from bsimon.monitor.engine.allowance import Allowance
from bsimon.monitor.engine.baselines import Baselines
from bsimon.monitor.engine.block import by_name
from bsimon.monitor.engine.exhibit import Exhibit, Footage
from bsimon.monitor.engine.fitting import Fitted
from bsimon.monitor.engine.history import ROW, ScoreHistory, tabulate
from bsimon.monitor.engine.incidents import Action, Incident, IncidentLog
from bsimon.monitor.engine.output import Alert, WindowScores
from bsimon.monitor.engine.recording import IncidentRecording
from bsimon.monitor.engine.records import Expecting, Records, Suspect
from bsimon.monitor.engine.running import Stops, by_stream
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.engine.watch import BaselineWatch, Scene, Scored, ScoredRows

MOST_SUSPECTS = 100
_LIMITS = {True: (1_000, 24_000_000), False: (5_000, 96_000_000)}
"""How many ended incidents are kept, and the bytes of their exhibits. What is never saved may keep more."""
_Rows = tuple[BaselineWatch, Tape, Floats]
"""Some rows of one stream, with the watch that scored them and their drift."""


@dataclass(frozen=True)
class SavedIncident:
    incident: Incident
    exhibit: Exhibit | None = None
    recording: IncidentRecording | None = None
    model: str | None = None
    """The blob of the `Fitted` that the recording is read with."""


@dataclass
class _Take:
    """A recording under way."""

    stream: int
    watch: BaselineWatch
    slot: int
    footage: Footage
    expecting: Expecting = lambda: None


class Recorder:
    def __init__(self, streams: StreamTable, baselines: Baselines, stops: Stops, saves: bool) -> None:
        self._streams, self._baselines, self._stops = streams, baselines, stops
        most_ended, self._exhibit_bytes = _LIMITS[saves]
        self.log, self.history = IncidentLog(most_ended), ScoreHistory()
        self._takes: dict[str, _Take] = {}
        self._of_stream: defaultdict[int, list[str]] = defaultdict(list)
        self._due = SlotArrays(row=((), np.int64), drift=((), np.float64))
        """The next row that any of the stream's recordings needs, or 0; and the drift that is a new peak."""
        self._exhibits: dict[str, Exhibit] = {}
        self._sizes: dict[str, int] = {}
        self._suspects: list[_Take] | None = None
        self._room = 0

    def reserve(self, places: int, allowance: Allowance) -> None:
        self.history.reserve(places, allowance.history)
        self._due.reserve(places)
        self._room = allowance.recording

    def note(self, line: Alert) -> None:
        """Take in a line that no row brought about."""
        if (incident := self.log.add(line)) and (take := self._takes.get(line.id)):
            self._review(take, incident)
        elif incident and line.firing and line.kind != "stale":  # Its end has been undone.
            alone = self._streams.find_all([line.stream])
            for watch, _, slots in self._baselines.watches(alone):
                self._begin(incident, alone.item(), watch.scene(slots.item()))
        self._trim()

    def act(self, id: str, action: Action) -> None:
        if incident := self.log.find(id):
            self.log.put(incident.after(action))

    def record(
        self,
        parts: Sequence[Scored],
        streams: Ints,
        windows: WindowScores,
        closed_by: Ints,
        lines: Sequence[tuple[int, Alert]],
    ) -> None:
        """What rows of these `streams` brought about. `closed_by` and `lines` have the places of rows."""
        added, scenes = 0, {place: scene for part in parts for place, scene in part.scenes.items()}
        for place, line in lines:
            incident, stream = self.log.add(line), self._streams.find(line.stream)
            assert stream is not None
            if line.id in self._takes:
                self._due["row"][stream] = 1
            elif incident and line.firing and place in scenes:
                self.history.add(windows, added, added := int(np.searchsorted(closed_by, place)))
                self._begin(incident, stream, scenes[place])
        if len(windows):
            self.history.add(windows, added)
        if self._takes:
            self._follow([part.source for part in parts if part.source], streams, windows)
        for _, line in lines:
            if (take := self._takes.get(line.id)) and (incident := self.log.find(line.id)):
                self._review(take, incident)
        if lines:
            self._trim()

    def close(self, streams: Ints) -> None:
        """These streams are leaving their baselines, so their recordings end where they are."""
        for stream in streams[self._due["row"][streams] > 0].tolist():
            for id in list(self._of_stream[stream]):
                self._finish(id)

    def forget(self, keys: Set[str]) -> None:
        self.log.remove(ids := [incident.id for incident in self.log if incident.fired.stream in keys])
        self._drop(ids)

    def records(self) -> Records:
        footage = {id: take.footage for id, take in self._takes.items()}
        suspects = (
            Suspect(
                self._streams.key(take.stream), take.footage, take.expecting, take.watch.last_rows(take.slot)
            )
            for take in self._choose_suspects()
        )
        return Records(tuple(self.log), dict(self._exhibits), footage, tuple(suspects))

    def export(self) -> Iterator[SavedIncident]:
        """The watches' models must have been stored."""
        for incident in self.log:
            if take := self._takes.get(incident.id):
                yield SavedIncident(incident, None, take.footage.recording, take.watch.blob)
            else:
                yield SavedIncident(incident, self._exhibits.get(incident.id))

    def restore(
        self, saved: Iterable[SavedIncident], lost: Set[int], former: Callable[[str | None], Fitted | None]
    ) -> None:
        """A recording whose stream is gone, unwatched or `lost` ends, under its `former` model."""
        for each in saved:
            incident, recording = each.incident, each.recording
            self._drop([incident.id])
            self.log.put(incident)
            stream = self._streams.find(incident.fired.stream)
            watched = (
                None if stream is None or stream in lost else self._baselines.watches(np.array([stream]))
            )
            if each.exhibit:
                self._keep(incident.id, each.exhibit)
            elif stream is not None and watched and (found := next(watched, None)):
                watch, slot = found[0], int(found[2].item())
                if recording:
                    self._start(incident, stream, watch, slot, _under(recording, watch.features))
                elif incident.kind != "stale" and not incident.resolved:
                    self._begin(incident, stream, watch.scene(slot))
            elif recording:
                footage = Footage(recording, former(each.model), self._baselines.labels.names)
                if footage.fitted:
                    footage = replace(footage, recording=_under(recording, footage.fitted.features))
                self._keep(incident.id, footage.exhibit(incident))
        self._trim()

    def _begin(self, incident: Incident, stream: int, scene: Scene) -> None:
        past = scene.tape._replace(row=self._stops.recount_past(stream, scene.tape.row))
        windows, calm_from = tabulate(self.history.of(stream)), self.log.last_drift_end(incident.fired.stream)
        recording = IncidentRecording.begin(
            incident, scene.watch.features, past, windows, self._room, calm_from
        )
        self._start(incident, stream, scene.watch, scene.slot, recording)

    def _start(
        self, incident: Incident, stream: int, watch: BaselineWatch, slot: int, recording: IncidentRecording
    ) -> None:
        self._exhibits.pop(incident.id, None)
        self._sizes.pop(incident.id, None)
        footage = Footage(recording, watch.fitted, self._baselines.labels.names)
        self._takes[incident.id] = take = _Take(stream, watch, slot, footage)
        self._of_stream[stream].append(incident.id)
        self._review(take, incident)

    def _review(self, take: _Take, incident: Incident) -> None:
        """The incident has a new line."""
        take.expecting = cache(partial(take.footage.expectation, incident))
        self._due["row"][take.stream], self._due["drift"][take.stream], self._suspects = 1, 0, None

    def _follow(self, sources: Sequence[ScoredRows], streams: Ints, windows: WindowScores) -> None:
        """Only the streams that have something for a recording are gone through one by one."""
        due = self._due["row"]
        is_wanted = np.zeros(len(due), np.bool_)
        is_wanted[streams[due[streams] == 1]] = is_wanted[windows.stream] = True
        tapes: defaultdict[int, list[_Rows]] = defaultdict(list)
        for watch, owners, tape, drift in sources:
            if not len(own := np.flatnonzero(due[owners])):
                continue
            is_wanted[owners[tape.row + self._stops.rows(owners) >= due[owners]]] = True
            is_wanted[owners[own[drift[own] > self._due["drift"][owners[own]]]]] = True
            own = own[is_wanted[owners[own]]]
            for stream, places in by_stream(owners[own], own):
                rows = tape if len(places) == len(owners) else tape.take(places)
                rows = rows._replace(row=self._stops.recount_rows(stream, rows.row))
                tapes[stream].append((watch, rows, drift[places]))
        is_wanted &= due > 0
        own = np.flatnonzero(is_wanted[windows.stream])
        tables = dict(by_stream(windows.stream[own], tabulate(windows[own]))) if len(own) else {}
        for stream in np.flatnonzero(is_wanted).tolist():
            rows_due = [
                self._extend(id, tapes[stream], tables.get(stream)) for id in self._of_stream[stream][:]
            ]
            due[stream] = min(filter(None, rows_due), default=0)

    def _extend(self, id: str, tapes: Sequence[_Rows], windows: Floats | None) -> int:
        """Returns the next row that the recording needs, or 0 if it has ended."""
        take, incident = self._takes[id], self.log.find(id)
        assert incident is not None
        watch, recording = take.watch, take.footage.recording
        for _, tape, drift in (each for each in tapes if each[0] is watch):
            recording, incident = recording.with_rows(incident, tape), incident.with_drift(tape, drift)
        self.log.put(incident)
        if incident.drift_end is None and incident.peak:
            self._due["drift"][take.stream] = incident.peak.drift
        # A young baseline that has grown since would show the incident as normal.
        is_over = watch is not self._baselines.own.watches.get(take.stream, self._baselines.shared)
        if is_over and windows is not None:
            windows = windows[windows[:, ROW] < recording.last_row]
        if windows is not None:
            recording = recording.with_windows(incident, windows)
        take.footage = Footage(recording, watch.fitted, take.footage.labels)
        if is_over or recording.is_complete(incident):
            self._finish(id)
            return 0
        return 1 if incident.resolved or watch.states else recording.next_row(incident)

    def _finish(self, id: str) -> None:
        footage, incident = self._takes[id].footage, self.log.find(id)
        assert incident is not None
        self._drop([id])
        self._keep(id, footage.exhibit(incident))

    def _keep(self, id: str, exhibit: Exhibit) -> None:
        self._exhibits[id], self._sizes[id] = exhibit, exhibit.size()
        if (excess := sum(self._sizes.values()) - self._exhibit_bytes) <= 0:
            return
        for incident in self.log:
            if excess > 0 and incident.id in self._exhibits:
                del self._exhibits[incident.id]
                excess -= self._sizes.pop(incident.id)

    def _trim(self) -> None:
        self._drop(self.log.trim())

    def _drop(self, ids: Iterable[str]) -> None:
        for id in ids:
            self._exhibits.pop(id, None)
            self._sizes.pop(id, None)
            if take := self._takes.pop(id, None):
                self._of_stream[take.stream].remove(id)
                self._suspects = None
                if not self._of_stream[take.stream]:
                    del self._of_stream[take.stream]
                    self._due.clear(take.stream)

    def _choose_suspects(self) -> list[_Take]:
        """Drift before change, and then the oldest first, so that a series seldom loses its place."""
        if self._suspects is None:
            standing = [each for id in self._takes if (each := self.log.find(id)) and not each.resolved]
            standing.sort(key=lambda incident: incident.kind != "drift")
            blaming = (self._takes[incident.id] for incident in standing if incident.blamed)
            self._suspects = list(islice(blaming, MOST_SUSPECTS))
        return self._suspects


def _under(recording: IncidentRecording, features: tuple[str, ...]) -> IncidentRecording:
    """With these features, which new settings may have changed."""
    if features == recording.features:
        return recording
    values = by_name(recording.features, recording.tape.values, features)
    return replace(recording, features=features, tape=recording.tape._replace(values=values))
