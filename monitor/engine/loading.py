"""Taking in saved streams, under settings that may have changed since."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.rows import NO_STATE
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.events import with_ids
from bsimon.monitor.engine.fitting import FITTED_FILE, Fitted
from bsimon.monitor.engine.fleet import Fleet
from bsimon.monitor.engine.incidents import from_lines
from bsimon.monitor.engine.learners import BASELINE_DAMAGED
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.engine.own import SOLE_SLOT
from bsimon.monitor.engine.recorder import SavedIncident
from bsimon.monitor.engine.saving import (
    FRAME,
    NAME,
    AnyRows,
    Head,
    SavedHistory,
    SavedIncidents,
    SavedWatch,
    StateFrame,
    read_frames,
    renumbered,
)
from bsimon.monitor.engine.sentences import about, count, listing, summarise
from bsimon.monitor.engine.watch import BaselineWatch
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.names import fold
from bsimon.monitor.state.packer import is_laid_out

_REFITTED = "limits were fitted anew to the stored baseline, as the settings or the release have changed"
_NEW_WINDOWS = "windows start empty, as the stored ones do not fit the present settings"
_NEW_EVIDENCE = "evidence of drift is gathered afresh; an alert stands, and resolves if none is found"
_NEW_FILE = "the baseline's file or fields.state has changed, so windows start empty"
_NOW_SHARED = "the shared baseline takes over; an own baseline is set aside, and returns if the file goes"
_NOT_SHARED = "there is no shared baseline any more, so each needs its own"
_LEARNS_ANEW = "a new baseline is learned from the next rows"
_RESUMED = "the baseline that was set aside is in use again"
_OTHER_SIZE = "the baseline already learned is kept; `bsimon relearn` learns one of the new baseline.size"
_KEEPS_OWN = "the baseline that was relearned is kept, though the shared one has changed"


def load(fleet: Fleet, data: bytes | memoryview | Iterable[bytes]) -> None:
    with FRAME.reading(NAME), ExitStack() as blobs:
        frames = read_frames(data)
        while isinstance(head := next(frames, StateFrame(None)).content, np.ndarray):
            blobs.callback(fleet.store.release, fleet.store.put(head.tobytes()))
        if not isinstance(head, Head):
            raise ValueError("it has no head")
        if fold(head.key_field or "") != fold(fleet.config.fields.key or ""):
            _abandon(fleet, head, frames)
        else:
            _Loading(fleet, head).run(frames)


def _abandon(fleet: Fleet, head: Head, frames: Iterator[StateFrame]) -> None:
    states = fleet.baselines.labels.adopt(head.labels)
    parts = (frame.content for frame in frames if isinstance(frame.content, SavedIncidents))
    _take_incidents(fleet, head, [each for part in parts for each in _checked_incidents(part, states)], [])
    fleet.events.restore(head.journal)
    for alert in head.journal.firing:
        summary = about(alert.stream, "no longer watched: fields.key has changed")
        fleet.tell(replace(alert, status="resolved", summary=summary, raised_at=fleet.now, reason="removed"))
    if head.keys:
        change = f"from {head.key_field or 'none'} to {fleet.config.fields.key or 'none'}"
        fleet.events.notes(
            [
                f"fields.key has changed {change}, so keys mean something else now: dropped "
                f"{count(len(head.keys), 'stream')} and {count(len(head.origins), 'own baseline')}"
            ]
        )


def _take_incidents(fleet: Fleet, head: Head, saved: list[SavedIncident], lost: list[int]) -> None:
    """A state without records, as of format 1 or 2, has the lines to make them from."""
    if fleet.recorder is None:
        return
    if not saved:
        saved = list(
            map(SavedIncident, from_lines(with_ids(head.journal.recent), with_ids(head.journal.firing)))
        )
    fleet.recorder.restore(saved, set(lost), cache(partial(_decoded_model, fleet)))


def _decoded_model(fleet: Fleet, blob: str | None) -> Fitted | None:
    try:
        return FITTED_FILE.decode(fleet.store.get(blob), "a stored model") if blob else None
    except UserError:
        return None


class _Loading:
    def __init__(self, fleet: Fleet, head: Head) -> None:
        self._fleet, self._head, self._baselines = fleet, head, fleet.baselines
        self._same_states = head.state_field == fleet.config.fields.state
        self._same_file = head.shared_file == self._baselines.shared_file and self._same_states
        self._changes: defaultdict[str, list[int]] = defaultdict(list)
        """What happened, and to which streams."""
        self._lost: list[int] = []
        """Streams whose alerts cannot be carried over."""
        self._firing: defaultdict[str, list[Alert]] = defaultdict(list)
        for alert in head.journal.firing:
            self._firing[alert.stream] += [alert] * (alert.kind != "stale")
        self._revised: list[Alert] = []
        """Standing alerts that have lost causes to the present settings."""
        self._former_model = lru_cache(1)(partial(_decoded_model, fleet))
        self._unplaced = np.ones(len(head.keys), bool)
        if len(set(head.keys)) < len(head.keys):
            raise ValueError("it has a key twice")
        self._states = (
            self._baselines.labels.adopt(head.labels)
            if self._same_states
            else np.full(len(head.labels) + 1, NO_STATE)
        )
        fleet.forget(fleet.streams.find_all(head.keys))
        self._streams = np.array([fleet.streams.add(key) for key in head.keys], np.int64)
        fleet.reserve()

    def run(self, frames: Iterator[StateFrame]) -> None:
        """If it fails, the engine is left without the saved streams."""
        fleet, head = self._fleet, self._head
        try:
            self._take_head()
            learners, incidents = self._take_learners(), list[SavedIncident]()
            for frame in frames:
                if isinstance(frame.content, RowBlock):
                    block = renumbered(_checked(frame.content), learners, self._states)
                    self._baselines.learners.spool.backlog.add(block, np.arange(len(block)))
                elif isinstance(frame.content, SavedWatch):
                    self._take_watch(frame.content)
                elif isinstance(frame.content, SavedHistory) and fleet.recorder:
                    fleet.recorder.history.restore(self._streams[frame.content.streams], frame.content.state)
                elif isinstance(frame.content, SavedIncidents):
                    incidents += _checked_incidents(frame.content, self._states)
            if self._unplaced.any():
                raise ValueError("it lacks some of its streams")
            _take_incidents(fleet, head, incidents, self._lost)
        except BaseException:
            fleet.forget(self._streams)
            raise
        fleet.events.restore(head.journal)
        self._baselines.learners.spool.tidy()
        self._report()

    def _take_head(self) -> None:
        fleet, head = self._fleet, self._head
        for name, table in fleet.tables.items():
            table.restore(self._streams, head.tables.get(name, {}))
        fleet.staleness.excuse(self._streams, fleet.now - head.now)
        fleet.streams.turned_away.update(head.turned_away.tolist())
        if head.held is not None and len(head.held):
            fleet.intake.hold(renumbered(_checked(head.held), self._streams, self._states))
        for key, stream in zip(head.keys, self._streams.tolist(), strict=True):
            fleet.unpark(key)
            if undo := head.undos.get(key):
                fleet.undos.keep(stream, undo)
            if origin := head.origins.get(key):
                fleet.store.use(origin.blob)
                self._baselines.origins[stream] = origin
                if self._baselines.is_damaged(stream):
                    self._changes[BASELINE_DAMAGED].append(stream)
        for key, origin in head.parked.items():
            fleet.store.use(origin.blob)
            fleet.park(key, origin)

    def _take_learners(self) -> Ints:
        """Returns, for each saved stream, its number if it goes on collecting rows, and otherwise -1."""
        saved, baselines, learners = self._head.learners, self._baselines, self._baselines.learners
        places = np.flatnonzero(saved.learning)
        streams = self._claim(places)
        sharing = baselines.follows_fleet(streams)
        self._start_afresh(streams[sharing], _NOW_SHARED)
        going_on = np.full(len(self._streams), -1)
        for place, stream in zip(places[~sharing].tolist(), streams[~sharing].tolist(), strict=True):
            key, alone = self._head.keys[place], np.array([stream])
            may_refit = self._head.recipe != baselines.recipe or saved.failures.get(key) == BASELINE_DAMAGED
            if not self._same_states:
                self._start_afresh(
                    alone, "fields.state has changed, so the rows collected so far are dropped"
                )
            elif may_refit and (watch := baselines.refit(stream)):
                watch.scorer.join_late(SOLE_SLOT, self._rows(alone))
                self._lose_alerts(alone, _RESUMED)
            else:
                going_on[place] = stream
                baselines.begin_learning(stream, 0)
                if key in saved.failures:
                    learners.failures[stream] = saved.failures[key]
                if key in saved.thinnings:
                    learners.thinnings[stream] = saved.thinnings[key]
        young = learners.youth.growing(self._streams)
        if self._same_states and baselines.grows:
            for place in np.flatnonzero(young).tolist():
                key, going_on[place] = self._head.keys[place], self._streams[place]
                learners.collect_on(int(going_on[place]), sole=not key)
                if key in saved.thinnings:
                    learners.thinnings[int(going_on[place])] = saved.thinnings[key]
        else:
            learners.youth.clear(self._streams[young])
        kept = going_on >= 0
        learners.state.restore(going_on[kept], {name: array[kept] for name, array in saved.state.items()})
        for segment in saved.segments:
            learners.spool.adopt(segment.renumbered(going_on, self._states))
        return going_on

    def _take_watch(self, saved: SavedWatch) -> None:
        baselines, streams = self._baselines, self._claim(saved.streams)
        if saved.shared and baselines.shared is None:
            self._start_afresh(streams, _NOT_SHARED)
        elif saved.shared and not self._same_file:
            self._start_afresh(streams, _NEW_FILE)
        elif saved.shared:
            self._take_shared(saved, streams)
        elif baselines.follows_fleet(streams).item():
            self._start_afresh(streams, _NOW_SHARED)
        else:
            self._take_own(saved, streams.item())

    def _take_shared(self, saved: SavedWatch, streams: Ints) -> None:
        baselines = self._baselines
        assert baselines.shared is not None
        # On another processor the same rows may give a model that differs in its last bits.
        unused = not len(baselines.shared.scorer) and baselines.shared.blob is None
        if unused and saved.marks != baselines.shared.fitted.marks and (fitted := self._stored_model(saved)):
            baselines.shared = baselines.watch(fitted)
        self._carry(saved, baselines.shared, streams, baselines.join_shared(streams))

    def _take_own(self, saved: SavedWatch, stream: int) -> None:
        baselines, alone = self._baselines, np.array([stream])
        if fitted := self._stored_model(saved):
            watch = baselines.install(stream, fitted)
            watch.blob = saved.model
            self._fleet.store.use(saved.model)
        elif refitted := baselines.refit(stream):
            watch = refitted
            self._changes[_REFITTED].append(stream)
        else:
            baselines.learners.end(alone)
            baselines.begin_learning(stream, self._rows(alone).item())
            if not baselines.is_damaged(stream):
                self._lose_alerts(alone, _LEARNS_ANEW)
            return
        if baselines.shared is not None and not self._same_file:
            self._changes[_KEEPS_OWN].append(stream)
        elif self._head.baseline_size != self._fleet.config.baseline.size and baselines.shared is None:
            self._changes[_OTHER_SIZE].append(stream)
        self._carry(saved, watch, alone, SOLE_SLOT)

    def _stored_model(self, saved: SavedWatch) -> Fitted | None:
        return _decoded_model(
            self._fleet, saved.model if self._head.recipe == self._baselines.recipe else None
        )

    def _carry(self, saved: SavedWatch, watch: BaselineWatch, streams: Ints, slots: Ints) -> None:
        """Bring over as much of the streams' state as fits their new watch."""
        scorer, marks, rows = watch.scorer, watch.fitted.marks, self._rows(streams)
        if self._head.recipe == self._baselines.recipe:
            watch.accounted_for.update(saved.accounted_for)
        old = saved.marks
        windows, evidence = (
            bool(old and old.windows == marks.windows),
            bool(old and old.evidence == marks.evidence),
        )
        if (windows or evidence) and watch.states and not watch.states.adopt(saved.states):
            windows = evidence = False
        if not (windows := windows and scorer.restore_windows(slots, saved.state)):
            scorer.join_late(slots, rows)
            self._fleet.latest.clear(streams)
            self._changes[_NEW_WINDOWS] += streams.tolist()
        watch.restore_samples(slots, saved.samples, self._states, windows)
        evidence = evidence and scorer.restore_evidence(slots, saved.state)
        if not (evidence := evidence or (windows and scorer.upgrade_evidence(slots, saved.state))):
            self._changes[_NEW_EVIDENCE] += streams.tolist()
            if old and (former := self._former_model(saved.model)):
                watch.carry_accepted(slots, saved.state, former, saved.states)
        elif self._head.recipe != self._baselines.recipe:
            scorer.watch.retune(slots, windows)
        for stream, slot in zip(streams.tolist(), slots.tolist(), strict=True):
            for alert in self._firing.get(self._fleet.streams.key(stream), ()):
                self._carry_alert(alert, watch, slot, evidence)

    def _carry_alert(self, alert: Alert, watch: BaselineWatch, slot: int, has_evidence: bool) -> None:
        """What is now ignored, or context, is blamed no more."""
        assert alert.kind != "stale"
        blamable = {None, *watch.features} - set(watch.fitted.context)
        ignored = watch.model.incidents.ignored
        causes = tuple(
            cause for cause in alert.causes if cause.feature in blamable and cause.kind not in ignored
        )
        if causes != alert.causes:
            text = summarise(alert.kind, None, causes) if causes else "its causes are no longer watched"
            revised = replace(
                alert, summary=about(alert.stream, text), causes=causes, raised_at=self._fleet.now
            )
            self._revised.append(revised if causes else replace(revised, status="resolved", reason="removed"))
        if alert.causes and not causes:
            watch.scorer.watch.withdraw(slot, alert.kind)
        elif not has_evidence:
            sensors = [watch.features.index(cause.feature) for cause in causes if cause.feature]
            watch.scorer.watch.inherit(slot, alert.kind, sensors)
            if alert.acknowledged:
                watch.scorer.actions(slot).acknowledge(alert.kind)

    def _start_afresh(self, streams: Ints, why: str) -> None:
        self._baselines.open(streams, self._rows(streams))
        self._lose_alerts(streams, why)

    def _lose_alerts(self, streams: Ints, why: str) -> None:
        self._fleet.latest.clear(streams)
        self._changes[why] += streams.tolist()
        self._lost += streams.tolist()

    def _claim(self, places: Ints) -> Ints:
        if np.any(places < 0) or not self._unplaced[places].all() or len(np.unique(places)) < len(places):
            raise ValueError("it has a stream twice")
        self._unplaced[places] = False
        return self._streams[places]

    def _rows(self, streams: Ints) -> Ints:
        return self._fleet.intake.running_rows(streams)

    def _report(self) -> None:
        fleet = self._fleet
        for stream in self._lost:
            fleet.judge_afresh(stream, "its baseline has changed, so it is judged afresh")
        for alert in self._revised:
            fleet.tell(fleet.stamped(fleet.streams.find_all([alert.stream]).item(), alert))
        for change, streams in self._changes.items():
            if keys := list(map(fleet.streams.key, streams)):
                fleet.events.notes([about(listing(keys, 3), change)])
        if len(fleet.streams) > fleet.streams.limit:
            fleet.events.notes(
                [f"all {len(fleet.streams):,} streams are kept, though limits.streams allows no new one"]
            )


def _checked_incidents(saved: SavedIncidents, states: Ints) -> Iterator[SavedIncident]:
    """`states` gives the new number for each stored one."""
    for each in saved.incidents:
        if not each.incident.fired.firing or (each.recording and not each.recording.is_sound()):
            raise ValueError("an incident does not match its description")
        yield replace(each, recording=each.recording and each.recording.renumbered(states))


def _checked(rows: AnyRows) -> AnyRows:
    """Kernels take these arrays on trust."""
    columns = [array for name, array in vars(rows).items() if name not in ("features", "values")]
    if not is_laid_out(rows.values, (len(rows), len(rows.features)), np.float64) or not all(
        is_laid_out(column, (len(rows),), np.int64, np.bool_) for column in columns
    ):
        raise ValueError("its rows do not match their description")
    return rows
