"""The streams that one baseline watches: a `Scorer`, and the names for what it says."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from core.arrays import Ints
from core.model import fit_model
from core.results import Scores, Transition
from core.rows import Rows
from core.scorer import Latest, Scorer
from core.timeline import NO_TIME
from monitor.batch import Rejection
from monitor.config.spans import describe_span
from monitor.engine.block import Block
from monitor.engine.labels import StateCodes, StateLabels
from monitor.engine.output import INDICES, Alert, Texts, WindowScores
from monitor.engine.sentences import about, count, listing, name_cause
from monitor.engine.settings import needs_times
from monitor.engine.streams import Streams
from monitor.engine.volumes import VOLUMES_NEED_STATES
from monitor.state.baseline_file import NamedBaseline

SCORING_STOPPED = "scoring_stopped"


@dataclass(frozen=True)
class Scored:
    windows: WindowScores
    closed_by: Ints
    """For each window, the place in the block of the row that closed it."""
    alerts: list[tuple[int, Alert]]
    """Each with that place too."""
    refusal: Rejection | None = None
    """Set if the rows could not be scored."""


class Watch:
    def __init__(self, named: NamedBaseline, labels: StateLabels) -> None:
        """Raises ValueError, with a message fit for a user, if the settings do not suit the baseline."""
        settings, states, volumes = named.settings, named.states, named.volumes
        if volumes is not None:
            if not states:
                raise ValueError(VOLUMES_NEED_STATES)
            if lacking := [state for state in states if state not in volumes]:
                raise ValueError(f"the table of volumes lacks state {listing(lacking)}")
            states = tuple(dict.fromkeys((*states, *volumes)))
            settings = replace(settings, volumes=tuple(volumes[state] for state in states))
        self.model = fit_model(named.baseline, settings)
        self.features = named.features
        self.scorer = Scorer(self.model)
        self.bands = np.array([self.model.bands[name] for name in INDICES], np.float64)
        self.states = StateCodes(labels, states) if states else None
        self._timed = needs_times(replace(settings, window=self.model.window, step=self.model.step), None)
        self._accounted_for = set(named.features)
        self._baseline_rows = len(named.baseline.rows)
        self._latest: tuple[bytes, Latest] | None = None
        self.failure = ""
        """Why the scorer gave up. It stopped within a block, so it is fed no further."""

    def describe(self) -> str:
        regimes, features = self.model.regimes, self.features
        kind = "given state" if self.states else "regime" if regimes.separated else "cell"
        method = "" if self.states else f" ({regimes.method})"
        space = f" in {count(len(features), 'feature')} ({listing(features)})" if features else ""
        return (
            f"baseline of {count(self._baseline_rows, 'row')}: {count(regimes.count, kind)}{method}{space}; "
            f"window {describe_span(self.model.window)}, step {describe_span(self.model.step)}"
        )

    def prime(self, slot: int, baseline: Block) -> None:
        """Fill a stream's window with the last unbroken rows of its own baseline."""
        self._accounted_for.update(baseline.features)
        holes = np.flatnonzero(np.diff(baseline.number) != 1)
        tail = baseline[holes[-1] + 1 if len(holes) else 0 :]
        self.scorer.prime(slot, self._rows(tail), int(tail.number[-1]) + 1)

    def score(self, slots: Ints, block: Block, streams: Streams, now: float) -> Scored:
        if not self.failure:
            rows = self._rows(block)
            try:
                return self._named(self.scorer.push(slots, rows), block, streams, now)
            except (ValueError, MemoryError) as error:
                self.failure = f"scoring has stopped: {str(error) or 'there is no memory left'}"
        refusal = Rejection(SCORING_STOPPED, len(block), self.failure)
        return Scored(WindowScores.empty(), np.zeros(0, np.int64), [], refusal)

    def _named(self, scores: Scores, block: Block, streams: Streams, now: float) -> Scored:
        at = scores.closed_by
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
        )
        if len(windows):
            self._latest = None
        alerts = [(int(at[t.window]), self._alert(t, windows, streams, now)) for t in scores.transitions]
        return Scored(windows, at, alerts)

    def unwatched(self, block: Block) -> list[str]:
        """Features that the baseline lacks, and that have their first reading in this block."""
        if self._accounted_for.issuperset(block.features):
            return []
        others = tuple(name for name in block.features if name not in self._accounted_for)
        found = list(compress(others, block.select(others).have_readings()))
        self._accounted_for.update(found)
        return found

    def latest(self, slots: Ints) -> Latest:
        """Kept until a window closes, since a monitor may have thousands of watches."""
        if self._latest is None or self._latest[0] != slots.tobytes():
            self._latest = slots.tobytes(), self.scorer.latest(slots)
        return self._latest[1]

    def regime_names(self, regimes: int) -> Texts:
        names = self.states.names[:regimes] if self.states else [str(regime) for regime in range(regimes)]
        return np.array(names, object)

    def _rows(self, block: Block) -> Rows:
        states = self.states.encode(block.states) if self.states else None
        return Rows(block.readings(self.features), block.clock if self._timed else None, states, block.breaks)

    def _alert(self, transition: Transition, windows: WindowScores, streams: Streams, now: float) -> Alert:
        at = transition.window
        key, time = streams.key(windows.stream[at]), int(windows.time[at])
        regime_name = self.states.names.__getitem__ if self.states else str
        causes = tuple(name_cause(cause, regime_name, self.features) for cause in transition.causes)
        text = "behaviour has drifted from the baseline" if transition.firing else "back to normal"
        return Alert(
            key,
            int(windows.row[at]),
            None if time == NO_TIME else time,
            "firing" if transition.firing else "resolved",
            about(key, causes[0].summary if causes else text),
            causes,
            raised_at=now,
        )
