"""All that a monitor knows of its streams, and how they come and go."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.results import Reason
from bsimon.core.slots import SlotArrays
from bsimon.core.span import Span
from bsimon.core.timeline import NO_TIME, Timeline
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.allowance import Allowance
from bsimon.monitor.engine.baselines import Baselines, Origin
from bsimon.monitor.engine.events import EventLog
from bsimon.monitor.engine.intake import Intake
from bsimon.monitor.engine.output import SCORES, Alert, AlertKind, NamedCause, WindowScores
from bsimon.monitor.engine.pauses import Pauses
from bsimon.monitor.engine.recorder import Recorder
from bsimon.monitor.engine.running import Stops
from bsimon.monitor.engine.sentences import about
from bsimon.monitor.engine.settings import needs_times
from bsimon.monitor.engine.staleness import Staleness
from bsimon.monitor.engine.store import Store
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.engine.undo import Undos
from bsimon.monitor.engine.youth import Youth
from bsimon.monitor.storage.blobs import BlobStore

_KINDS: tuple[AlertKind, ...] = get_args(AlertKind)


class Fleet:
    def __init__(
        self,
        config: ScoringConfig,
        sizes: Mapping[str, Span],
        blobs: BlobStore | None,
        details: bool,
        saves: bool,
    ) -> None:
        self.config = config
        self.now = 0.0
        """Of the last call that had a time."""
        self.events, self.store = EventLog(), Store(blobs)
        self.streams = StreamTable(config.limits.streams)
        self.pauses, self.undos = Pauses(), Undos(self.store)
        self.staleness = Staleness(config.alerts.stale_after, self.pauses)
        self._allowance = Allowance() if details else None
        self.baselines = Baselines(
            config, sizes, self.streams, self.events, self.store, self._allowance, saves
        )
        settings = self.baselines.settings
        self.needs_times = needs_times(settings, config.baseline.size)
        labels = self.baselines.labels
        self.stops = Stops(config, labels, self.pauses)
        self.intake = Intake(
            self.streams, labels, self.stops, settings.window, settings.step, self.needs_times
        )
        self.recorder = Recorder(self.streams, self.baselines, self.stops, saves) if details else None
        self.latest = SlotArrays(fresh=((), np.bool_), scores=((len(SCORES),), np.float64))
        """Of each stream's last window. It is `fresh` if that closed since the stream was last stale."""
        self.parked: dict[str, Origin] = {}
        """The baselines of keys that gave up their place, oldest first."""

    @property
    def tables(self) -> dict[str, SlotArrays | Timeline | Stops | Youth | Pauses]:
        """The state that is the same arrays for every stream, whatever the settings."""
        return {
            "streams": self.streams.state,
            "timeline": self.intake.timeline,
            "youth": self.baselines.learners.youth,
            "stops": self.stops,
            "pauses": self.pauses,
            "staleness": self.staleness.state,
            "latest": self.latest,
            "baselines": self.baselines.state,
        }

    def reserve(self) -> None:
        """Make room for the streams that have been added."""
        places = self.streams.places
        if self._allowance and self.recorder:
            self._allowance = self._allowance.grown(places)
            self.recorder.reserve(places, self._allowance)
        self.baselines.reserve(places, self._allowance)
        for table in self.tables.values():
            table.reserve(places)

    def open(self, streams: Ints) -> None:
        for stream in streams.tolist() if self.parked else ():
            if origin := self.parked.pop(self.streams.key(stream), None):
                self.baselines.origins[stream] = origin
                self.baselines.state["requested"][stream] = origin.requested
        self.baselines.open(streams, np.zeros_like(streams))

    def record(self, windows: WindowScores) -> None:
        streams, from_end = np.unique(windows.stream[::-1], return_index=True)
        last = len(windows) - 1 - from_end
        self.latest["fresh"][streams] = True
        for place, name in enumerate(SCORES):
            self.latest["scores"][streams, place] = getattr(windows, name)[last]

    def tell(self, alert: Alert) -> None:
        """A line that no row brought about."""
        line = self.events.alert(alert)
        if self.recorder:
            self.recorder.note(line)

    def announce(
        self,
        stream: int,
        key: str,
        kind: AlertKind,
        reason: Reason | None,
        text: str,
        causes: tuple[NamedCause, ...] = (),
    ) -> None:
        """Raise an alert that no row brought about or, given a `reason`, resolve one if it stands."""
        if reason and (key, kind) not in self.events.firing:
            return
        status: Literal["firing", "resolved"] = "resolved" if reason else "firing"
        self.tell(
            self.stamped(stream, Alert(key, 0, None, status, about(key, text), causes, kind, reason=reason))
        )

    def stamped(self, stream: int, alert: Alert) -> Alert:
        """The line as of now, and of the stream's last row."""
        timeline, alone = self.intake.timeline, np.array([stream])
        row, time = timeline.rows(alone).item(), timeline.latest(alone).item()
        return replace(alert, row=row, time=None if time == NO_TIME else time, raised_at=self.now)

    def retire(self, keys: Mapping[int, str], why: str) -> None:
        """Streams, which had these keys, give up their state. Own baselines are kept for their return."""
        for stream, key in keys.items():
            for kind in _KINDS:
                self.announce(stream, key, kind, "removed", f"no longer watched: it {why}")
            kept = "; its baseline is kept for its return" if stream in self.baselines.origins else ""
            self.events.note(about(key, why + kept), "streams that left")
        for stream, origin in self._clear(np.array(list(keys), np.int64)).items():
            self.park(keys[stream], origin)

    def park(self, key: str, origin: Origin) -> None:
        self.unpark(key)
        self.parked[key] = origin
        if len(self.parked) > self.streams.limit:
            oldest = next(iter(self.parked))
            self.unpark(oldest)
            text = f"its baseline is discarded, as {self.streams.limit:,} streams have left since it did"
            self.events.notes([about(oldest, text)])

    def unpark(self, key: str) -> None:
        if origin := self.parked.pop(key, None):
            self.store.release(origin.blob)

    def forget(self, streams: Ints) -> None:
        if self.recorder and len(streams):
            self.recorder.forget(set(map(self.streams.key, streams.tolist())))
        for origin in self._clear(streams).values():
            self.store.release(origin.blob)
        for stream in streams.tolist():
            for kind in _KINDS:
                self.events.firing.pop((self.streams.key(stream), kind), None)
            self.streams.remove(stream)

    def judge_afresh(self, stream: int, why: str) -> None:
        self.announce(stream, self.streams.key(stream), "drift", "relearned", why)
        self.announce(stream, self.streams.key(stream), "change", "relearned", why)

    def _clear(self, streams: Ints) -> dict[int, Origin]:
        self.intake.forget(streams)
        self.staleness.state.clear(streams)
        self.pauses.clear(streams)
        self.undos.drop(streams.tolist())
        self.latest.clear(streams)
        if self.recorder:
            self.recorder.close(streams)
            self.recorder.history.clear(streams)
        return self.baselines.close(streams)
