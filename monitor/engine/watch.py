"""The streams that one baseline watches: a `Scorer`, and the names for what it says."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Arrays, Floats, Ints
from bsimon.core.results import Causes, Scores, Transition
from bsimon.core.rows import Rows
from bsimon.core.scorer import Scorer
from bsimon.core.timeline import NO_TIME
from bsimon.core.trail import Tape, Trail
from bsimon.monitor.batch import Rejection
from bsimon.monitor.engine.allowance import Allowance
from bsimon.monitor.engine.block import RowBlock
from bsimon.monitor.engine.events import EventLog
from bsimon.monitor.engine.fitting import Fitted
from bsimon.monitor.engine.labels import StateCodes, StateLabels
from bsimon.monitor.engine.output import Alert, NamedCause, Texts, WindowScores
from bsimon.monitor.engine.sentences import Names, about, describe_regimes, listing, name_cause, summarise
from bsimon.monitor.engine.streams import StreamTable
from bsimon.monitor.formats.names import respelled
from bsimon.monitor.state.archive import fingerprint

SCORING_STOPPED = "scoring_stopped"


class Scene(NamedTuple):
    """A stream's past, up to the row at which an alert fired."""

    watch: "BaselineWatch"
    slot: int
    tape: Tape


class ScoredRows(NamedTuple):
    """The rows that a watch has scored, by their running numbers."""

    watch: "BaselineWatch"
    streams: Ints
    tape: Tape
    drift: Floats


@dataclass(frozen=True)
class Scored:
    windows: WindowScores
    closed_by: Ints
    """For each window, the place in the block of the row that closed it."""
    alerts: list[tuple[int, Alert]]
    """Each with that place too."""
    refusal: Rejection | None = None
    """Set if the rows could not be scored."""
    scenes: Mapping[int, Scene] = field(default_factory=dict)
    """By the place of each alert that fired, if details are kept."""
    source: ScoredRows | None = None

    @staticmethod
    def of(place: int, alert: Alert) -> "Scored":
        return Scored(WindowScores.empty(), np.zeros(0, np.int64), [(place, alert)])

    def at(self, places: Ints) -> "Scored":
        """The same, for a block in which its rows are at these `places`."""
        alerts = [(int(places[at]), alert) for at, alert in self.alerts]
        scenes = {int(places[at]): scene for at, scene in self.scenes.items()}
        return Scored(self.windows, places[self.closed_by], alerts, self.refusal, scenes, self.source)


class BaselineWatch:
    def __init__(self, fitted: Fitted, labels: StateLabels, allowance: Allowance | None) -> None:
        """With an `allowance`, it keeps samples of each stream's last window and of its further past."""
        self.fitted, self.model, self.features = fitted, fitted.model, fitted.features
        self.scorer = Scorer(self.model, allowance.recent if allowance else None)
        self._trail = Trail(self.model.scaler.centre, allowance.trail) if allowance else None
        self.states = StateCodes(labels, fitted.states) if fitted.states else None
        self.accounted_for = set(fitted.features)
        """Features that are watched, or known not to be."""
        self.blob: str | None = None
        """Where `fitted` is stored, once it is."""
        self.failure = ""
        """Why the scorer gave up. It stopped within a block, so it is fed no further."""
        self._shares: tuple[bytes, tuple[Texts, Floats, Floats]] | None = None
        self._bands: tuple[bytes, Floats] | None = None

    def bands(self, slots: Ints) -> Floats:
        """See the detector's. Kept until it next scores, as `shares` are."""
        if self._bands is None or self._bands[0] != slots.tobytes():
            self._bands = slots.tobytes(), self.scorer.watch.bands(slots)
        return self._bands[1]

    def shrink(self, allowance: Allowance, portrait: bool) -> None:
        if portrait and self.fitted.portrait:
            self.fitted = replace(self.fitted, portrait=self.fitted.portrait.within(allowance.portrait))
        if self.scorer.recent:
            self.scorer.recent.shrink(allowance.recent)
        if self._trail:
            self._trail.rings.shrink(allowance.trail)

    def prime(self, slot: int, baseline: RowBlock) -> None:
        """Fill a stream's window with the last unbroken rows of its own baseline."""
        self.accounted_for.update(baseline.features)
        holes = np.flatnonzero(np.diff(baseline.number) != 1)
        tail = baseline[holes[-1] + 1 if len(holes) else 0 :]
        self.scorer.prime(slot, rows := self._rows(tail), int(tail.number[-1]) + 1)
        if self._trail:
            self._trail.push(np.full(len(tail), slot), _tape(tail, rows), 0, len(tail))

    def respell(self, block: RowBlock) -> RowBlock:
        """With the features spelled as in the baseline."""
        if block.features == self.features:
            return block
        return replace(block, features=respelled(block.features, self.features))

    def score(self, slots: Ints, block: RowBlock, streams: StreamTable, now: float) -> Scored:
        if not self.failure:
            rows = self._rows(block)
            try:
                scores = self.scorer.push(slots, rows)
                scored = self._named(scores, block, streams, now)
                return (
                    self._leave_trail(scored, slots, block, rows, scores.row_drift) if self._trail else scored
                )
            except (ValueError, MemoryError) as error:
                self.failure = f"scoring has stopped: {str(error) or 'there is no memory left'}"
        refusal = Rejection(SCORING_STOPPED, len(block), self.failure)
        return Scored(WindowScores.empty(), np.zeros(0, np.int64), [], refusal)

    def scene(self, slot: int) -> Scene:
        assert self._trail is not None
        return Scene(self, slot, self._trail.tape(slot))

    def last_rows(self, slot: int) -> Tape:
        assert self._trail is not None
        return self._trail.last_rows(slot)

    def export_samples(self, slots: Ints) -> Mapping[str, Arrays]:
        if not (self._trail and self.scorer.recent):
            return {}
        trail = self._trail.rings.export(slots) | {"origin": self._trail.origin}
        return {"recent": self.scorer.recent.state.export(slots), "trail": trail}

    def restore_samples(
        self, slots: Ints, samples: Mapping[str, Arrays], states: Ints, windows: bool
    ) -> None:
        """`states` has the monitor's number for each stored one. `windows` says if theirs were kept."""
        if not (samples and self._trail and self.scorer.recent):
            return
        if windows:
            self.scorer.recent.restore(slots, samples["recent"])
        if np.array_equal((trail := samples["trail"])["origin"], self._trail.origin):
            self._trail.rings.restore(slots, trail | {"state": states[trail["state"]]})

    def carry_accepted(self, slots: Ints, state: Arrays, former: Fitted, states: tuple[str, ...]) -> None:
        """From the `state` that these streams had under a `former` model, and with these given `states`."""
        common = [name for name in self.features if name in former.features]
        places = np.array(
            [[each.index(name) for name in common] for each in (former.features, self.features)], np.int64
        )
        same = (
            self.states.adopt(states)
            if self.states
            else fingerprint(former.model.regimes) == fingerprint(self.model.regimes)
        )
        self.scorer.carry_accepted(slots, state, former.model, places, same)

    def _leave_trail(self, scored: Scored, slots: Ints, block: RowBlock, rows: Rows, drift: Floats) -> Scored:
        """It pauses at each alert, since later rows of the block would overwrite its past."""
        assert self._trail is not None
        tape, scenes, start = _tape(block, rows), {}, 0
        for place in (place for place, alert in scored.alerts if alert.firing):
            self._trail.push(slots, tape, start, start := place + 1)
            scenes[place] = self.scene(int(slots[place]))
        self._trail.push(slots, tape, start, len(block))
        return Scored(
            scored.windows,
            scored.closed_by,
            scored.alerts,
            None,
            scenes,
            ScoredRows(self, block.streams, tape, drift),
        )

    def _named(self, scores: Scores, block: RowBlock, streams: StreamTable, now: float) -> Scored:
        at, self._bands = scores.closed_by, None
        # A window of time is closed by the first row that is not in it.
        times = block.before[at] if self.model.step.timed else block.stamps[at]
        windows = WindowScores(
            block.streams[at],
            scores.row,
            times,
            scores.bsi,
            scores.bsi_radius,
            scores.dbi,
            scores.drift,
            scores.alerting,
            scores.changed,
            scores.bsi_low,
            scores.bsi_high,
        )
        if len(windows):
            self._shares = None
        alerts = [(t.at, self._alert(t, block, streams, now)) for t in scores.transitions]
        return Scored(windows, at, alerts)

    def point_out(self, block: RowBlock, key: str, events: EventLog) -> None:
        """Note the features that the baseline lacks, and that have their first reading in this block."""
        if self.accounted_for.issuperset(block.features):
            return
        others = tuple(name for name in block.features if name not in self.accounted_for)
        if found := list(compress(others, block.select(others).have_readings())):
            self.accounted_for.update(found)
            events.note(about(key, f"not in the baseline, so not watched: {listing(found)}"), "new features")

    def shares(self, slots: Ints) -> tuple[Texts, Floats, Floats]:
        """Regime, p and q of each regime of each slot, flat. Kept, as a monitor may have many watches."""
        if self._shares is None or self._shares[0] != slots.tobytes():
            p, q = self.scorer.shares(slots)
            names = np.array(self.regime_names()[: p.shape[1]], object)
            flat = np.tile(names, len(slots)), p[:, : len(names)].ravel(), q[:, : len(names)].ravel()
            self._shares = slots.tobytes(), flat
        return self._shares[1]

    def open(self, count: int) -> Ints:
        """Slots for so many streams."""
        self._shares = None
        slots = np.array([self.scorer.open() for _ in range(count)], np.int64)
        if self._trail:
            self._trail.rings.open(slots)
        return slots

    def regime_names(self) -> tuple[str, ...]:
        return tuple(self.states.names if self.states else map(str, range(self.model.regimes.count)))

    def name_causes(self, causes: Causes) -> tuple[NamedCause, ...]:
        names = Names(self.features, self.regime_names(), self._regime_traits, self.model.period)
        return tuple(name_cause(cause, names) for cause in causes)

    def _rows(self, block: RowBlock) -> Rows:
        states = self.states.encode(block.states) if self.states else None
        return Rows(block.readings(self.features), block.clock, states, block.breaks)

    def _alert(self, transition: Transition, block: RowBlock, streams: StreamTable, now: float) -> Alert:
        key, stamp = streams.key(block.streams[transition.at]), int(block.stamps[transition.at])
        time = None if stamp == NO_TIME else stamp
        causes = self.name_causes(transition.causes)
        return Alert(
            key,
            transition.row,
            time,
            "firing" if transition.firing else "resolved",
            about(key, summarise(transition.kind, transition.reason, causes)),
            causes,
            transition.kind,
            raised_at=now,
            began=time and time - transition.nanoseconds,
            began_row=transition.row - transition.rows,
            reason=transition.reason,
        )

    @cached_property
    def _regime_traits(self) -> tuple[str, ...]:
        """Given states have names of their own."""
        means = self.model.regimes.gaussians.means[:-1, : len(self.features)]
        return () if self.states else describe_regimes(means, self.features)


def _tape(block: RowBlock, rows: Rows) -> Tape:
    return Tape(block.number + 1, block.stamps, rows.values, block.states, block.breaks)
