"""What an operator can do about incidents and streams.

Each action either raises UserError and changes nothing, or is done whole.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.drift.incidents import News
from bsimon.core.results import Reason
from bsimon.monitor.config.spans import describe_span
from bsimon.monitor.engine.fleet import Fleet
from bsimon.monitor.engine.incidents import Action, ActionKind
from bsimon.monitor.engine.output import Alert
from bsimon.monitor.engine.sentences import about, count, duration, listing, summarise
from bsimon.monitor.engine.undo import BEFORE_FILE, Before, UndoPoint
from bsimon.monitor.engine.watch import BaselineWatch
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.names import find

Keys = Iterable[str] | None
"""None is every stream to which the action applies."""
_JUDGED: tuple[Literal["drift", "change"], ...] = ("drift", "change")
_UNWATCHED = "no baseline is watching it"


class Acting:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._youth = fleet, fleet.baselines.learners.youth

    def acknowledge(self, id: str) -> None:
        fleet, (stream, alert) = self._fleet, self._standing(id)
        if alert.acknowledged:
            return
        fleet.events.firing[alert.stream, alert.kind] = replace(alert, acknowledged=True)
        self._record(alert, "acknowledge")
        if alert.kind != "stale" and (watched := self._watch(stream)):
            watched[0].scorer.actions(watched[1]).acknowledge(alert.kind)
            self._keep_from_baseline(stream, alert)
        fleet.events.notes([about(alert.stream, f"incident {id} is acknowledged")])

    def accept(self, id: str) -> None:
        stream, alert = self._standing(id)
        if alert.kind == "stale":
            raise UserError("silence cannot be accepted; pause the stream instead")
        watch, slot = self._watched(stream)
        self._keep_undo(stream, "accept")
        tape = watch.scene(slot).tape
        if watch.states:
            tape = tape._replace(state=watch.states.encode(tape.state))
        news = watch.scorer.actions(slot).accept(alert.kind, tape, self._onset(stream, alert))
        self._tell(stream, watch, news, "accept")
        self._end_youth(stream)

    def pause(self, keys: Keys, seconds: float) -> None:
        """For a stream that is paused already, it sets a new end."""
        fleet, streams = self._fleet, self._chosen(keys)
        fleet.pauses.begin(streams, fleet.now + seconds)
        fleet.staleness.state["stale"][streams] = False
        fleet.latest.clear(streams)
        for stream in streams.tolist():
            fleet.streams.establish(fleet.streams.key(stream))
            if watched := self._watch(stream):
                for alert in self._alerts(stream):
                    self._keep_from_baseline(stream, alert, has_ended=True)
                self._tell(stream, watched[0], watched[0].scorer.actions(watched[1]).pause(), "pause")
            self._end(
                stream, ("drift", "change", "stale"), "paused", summarise("stale", "paused", ()), "pause"
            )
        self._note(streams, f"paused for {duration(seconds)}" if seconds < np.inf else "paused until resumed")

    def resume(self, keys: Keys) -> None:
        paused = self._fleet.pauses.paused
        self.end_pauses(self._chosen(keys, lambda s: "" if paused(np.array([s]))[0] else "it is not paused"))

    def end_pauses(self, streams: Ints) -> None:
        fleet = self._fleet
        fleet.pauses.clear(streams)
        fleet.staleness.state["silent_since"][streams] = fleet.now
        if fleet.recorder and (keys := set(map(fleet.streams.key, streams.tolist()))):
            for each in list(fleet.recorder.log):
                if each.fired.stream in keys and each.actions and each.actions[-1].kind == "pause":
                    self._record(each.fired, "resume")
        self._note(streams, "the pause is over")

    def relearn(self, keys: Keys) -> None:
        """They learn a baseline of their own from their next rows."""
        fleet, baselines = self._fleet, self._fleet.baselines
        chosen = [*fleet.streams.live_keys, *fleet.parked] if keys is None else list(keys)
        streams = self._chosen(key for key in chosen if key not in fleet.parked)
        for stream in streams.tolist():
            # One that is learning already has nothing to lose, and can still undo what began that.
            if self._watch(stream):
                self._keep_undo(stream, "relearn")
            self._end(
                stream, _JUDGED, "relearned", "its present behaviour is being learned as normal", "relearn"
            )
        self._leave_baseline(streams)
        baselines.state["requested"][streams] = baselines.shared is not None
        baselines.open(streams, fleet.intake.running_rows(streams))
        for key in chosen:
            fleet.unpark(key)
        if chosen:
            text = f"learning a new baseline from the next {describe_span(baselines.size(chosen[0]))}"
            fleet.events.notes([about(listing(chosen, 3), text)])

    def relearn_feature(self, keys: Keys, name: str) -> None:
        def refusal(stream: int) -> str:
            if (watched := self._watch(stream)) and not find(name, features := watched[0].features):
                return f"it has no feature {name[:60]!r}, only {listing(features) or 'states'}"
            return "" if watched else _UNWATCHED

        for stream in self._chosen(keys, refusal).tolist():
            watch, slot = self._watched(stream)
            feature = find(name, watch.features) or name
            self._keep_undo(stream, "relearn", feature)
            news = watch.scorer.actions(slot).replace_sensor(watch.features.index(feature))
            self._tell(stream, watch, news, "relearn", feature)
            self._end_youth(stream)
            rows = count(watch.scorer.calibration.rows, "row")
            text = f"{feature} finds its level and scale from the next {rows}"
            self._fleet.events.note(about(self._fleet.streams.key(stream), text), "replaced sensors")

    def undo(self, keys: Keys) -> None:
        streams = self._chosen(keys, self._cannot_undo)
        for stream in streams.tolist():
            self._undo(stream)
        self._note(streams, "its last accept or relearn is undone")

    def _undo(self, stream: int) -> None:
        fleet, baselines, alone = self._fleet, self._fleet.baselines, np.array([stream])
        undo, before = fleet.undos.by_stream[stream], self._before(stream)
        staying = {(alert.id, alert.kind) for alert in before.alerts}
        newer = [alert.kind for alert in self._alerts(stream) if (alert.id, alert.kind) not in staying]
        self._end(stream, newer, "relearned", f"judged afresh, as the {undo.action.kind} is undone", "undo")
        if undo.replaced_baseline:
            self._leave_baseline(alone)
            if undo.origin:
                fleet.store.use(undo.origin.blob)
                baselines.origins[stream], baselines.state["requested"][stream] = (
                    undo.origin,
                    undo.origin.requested,
                )
            baselines.open(alone, fleet.intake.running_rows(alone))
        fleet.undos.drop([stream])
        if not (watched := self._watch(stream)):
            return
        watch, slot = watched
        # Under other settings the former baseline still serves, and the evidence is gathered afresh.
        if _fits(before, watch) and watch.scorer.restore_evidence(np.array([slot]), before.evidence):
            watch.scorer.actions(slot).go_on()
            standing = {alert.kind for alert in self._alerts(stream)}
            for alert in (each for each in before.alerts if each.kind not in standing):
                # Notifiers have heard of its end, so they must hear that it is back.
                fleet.tell(fleet.stamped(stream, replace(alert, acknowledged=False)))
                self._record(alert, "undo")

    def _cannot_undo(self, stream: int) -> str:
        if not (undo := self._fleet.undos.by_stream.get(stream)):
            return "there is no accept or relearn to undo"
        if self._fleet.pauses.paused(np.array([stream]))[0]:
            return "it is paused; resume it first"
        try:
            before, watched = self._before(stream), self._watch(stream)
        except UserError as error:
            return str(error)
        if undo.replaced_baseline or (watched and _fits(before, watched[0])):
            return ""
        return f"its baseline or settings have changed since the {undo.action.kind}; relearn it instead"

    def _before(self, stream: int) -> Before:
        blob = self._fleet.undos.by_stream[stream].blob
        return BEFORE_FILE.decode(self._fleet.store.get(blob), "its state before the last action")

    def _keep_undo(
        self, stream: int, action: Literal["accept", "relearn"], feature: str | None = None
    ) -> None:
        fleet, (watch, slot) = self._fleet, self._watched(stream)
        evidence, states = (
            watch.scorer.export_evidence(np.array([slot])),
            watch.states.names if watch.states else (),
        )
        before = Before(watch.fitted.marks.evidence, evidence, tuple(states), self._alerts(stream))
        undo = UndoPoint(
            Action(action, fleet.now, feature), fleet.store.put(BEFORE_FILE.encode(before)), None
        )
        if undo.replaced_baseline:
            undo = replace(undo, origin=fleet.baselines.origins.get(stream))
        fleet.undos.keep(stream, undo)
        fleet.store.release(undo.blob)

    def _leave_baseline(self, streams: Ints) -> None:
        fleet = self._fleet
        if fleet.recorder:
            fleet.recorder.close(streams)
        for origin in fleet.baselines.close(streams).values():
            fleet.store.release(origin.blob)
        fleet.latest.clear(streams)

    def _end_youth(self, stream: int) -> None:
        """A baseline that grew would be learned without what the stream has just been told."""
        self._fleet.baselines.learners.end(np.array([stream]))
        self._fleet.baselines.learners.spool.tidy()

    def _keep_from_baseline(self, stream: int, alert: Alert, has_ended: bool = False) -> None:
        end = self._fleet.intake.running_rows(np.array([stream])).item() if has_ended else None
        self._youth.leave_out(stream, self._onset(stream, alert), end)

    def _onset(self, stream: int, alert: Alert) -> int:
        """In running rows. If the stream has stopped since, it is early by so many rows."""
        intake, alone = self._fleet.intake, np.array([stream])
        stopped = intake.timeline.rows(alone).item() - intake.running_rows(alone).item()
        return int((alert.began_row or 0) - stopped)

    def _tell(
        self,
        stream: int,
        watch: BaselineWatch,
        news: list[News],
        action: ActionKind,
        feature: str | None = None,
    ) -> None:
        fleet, key = self._fleet, self._fleet.streams.key(stream)
        for each in news:
            if alert := fleet.events.firing.get((key, each.kind)):
                causes = watch.name_causes(each.causes) or alert.causes
                self._record(alert, action, feature)
                fleet.announce(
                    stream, key, each.kind, each.reason, summarise(each.kind, each.reason, causes), causes
                )

    def _end(self, stream: int, kinds: Iterable[str], reason: Reason, text: str, action: ActionKind) -> None:
        fleet, key = self._fleet, self._fleet.streams.key(stream)
        for kind in kinds:
            if alert := fleet.events.firing.get((key, kind)):
                self._record(alert, action)
                fleet.announce(stream, key, alert.kind, reason, text)

    def _record(self, alert: Alert, action: ActionKind, feature: str | None = None) -> None:
        if self._fleet.recorder:
            self._fleet.recorder.act(alert.id, Action(action, self._fleet.now, feature))

    def _note(self, streams: Ints, text: str) -> None:
        if len(streams):
            self._fleet.events.notes(
                [about(listing(map(self._fleet.streams.key, streams.tolist()), 3), text)]
            )

    def _chosen(self, keys: Keys, refusal: Callable[[int], str] = lambda stream: "") -> Ints:
        """`refusal` says why the action does not apply to a stream, if it does not."""
        known = self._fleet.streams
        chosen = list(known.live_keys if keys is None else keys)
        if unknown := [key for key in chosen if known.find(key) is None]:
            raise UserError(f"there is no stream {listing(map(repr, unknown))}")
        refusals = {stream: refusal(stream) for stream in known.find_all(chosen).tolist()}
        for stream, why in refusals.items() if keys is not None else ():
            if why:
                raise UserError(about(known.key(stream), why))
        return np.array([stream for stream, why in refusals.items() if not why], np.int64)

    def _standing(self, id: str) -> tuple[int, Alert]:
        for alert in self._fleet.events.firing.values():
            if alert.id == id:
                return self._fleet.streams.find_all([alert.stream]).item(), alert
        raise UserError(f"incident {id[:40]} has ended")

    def _alerts(self, stream: int) -> tuple[Alert, ...]:
        firing, key = self._fleet.events.firing, self._fleet.streams.key(stream)
        return tuple(firing[key, kind] for kind in _JUDGED if (key, kind) in firing)

    def _watch(self, stream: int) -> tuple[BaselineWatch, int] | None:
        found = next(self._fleet.baselines.watches(np.array([stream])), None)
        return (found[0], found[2].item()) if found and not found[0].failure else None

    def _watched(self, stream: int) -> tuple[BaselineWatch, int]:
        if not (watched := self._watch(stream)):
            raise UserError(about(self._fleet.streams.key(stream), _UNWATCHED))
        return watched


def _fits(before: Before, watch: BaselineWatch) -> bool:
    return before.mark == watch.fitted.marks.evidence and (
        not watch.states or watch.states.adopt(before.states)
    )
