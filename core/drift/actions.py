"""What an operator's actions do to a stream's detector. Each returns the alerts that it ends or changes."""

import numpy as np

from bsimon.core.drift import detector as at
from bsimon.core.drift.accepting import SETTLING_WINDOWS, Accepting
from bsimon.core.drift.changes import BOUND, BY_MEAN, CHART, EPISODES_BACK, HOME
from bsimon.core.drift.charts import CENTRE, EPISODE_MEAN, WORST
from bsimon.core.drift.controls import Controls
from bsimon.core.drift.evidence import stored_causes
from bsimon.core.drift.expectation import standardised
from bsimon.core.drift.incidents import PLACES, AlertKind, News
from bsimon.core.drift.readings import GAIN
from bsimon.core.drift.signals import ERROR, JUMP, LEVEL, MISSING, NOISE
from bsimon.core.drift.widening import NOISE_SIZE
from bsimon.core.results import Causes
from bsimon.core.step_search import Past
from bsimon.core.trail import Tape

_NOISIER = 1.2
"""A new sensor's limits are widened if it has this many times the old one's noise."""


class Actions(Controls):
    def acknowledge(self, kind: AlertKind) -> None:
        self.stream.progress[at.ACKNOWLEDGED + PLACES[kind]] = 1

    def accept(self, kind: AlertKind, tape: Tape, onset: int) -> list[News]:
        """`tape` has the stream's past rows, of which the incident's begin with number `onset`.

        A drift that only adds to a change takes the change with it.
        """
        stream, kinds, news = self.stream, [kind], list[News]()
        drift, change = stream.told > 0
        if kind == "drift" and stream.progress[at.CHANGED] and not (change & ~drift).any():
            kinds = ["change", "drift"]
        # Their figures are converted now, by the offsets under which they were found.
        worst = {each: self._converted(stored_causes(stream.causes[PLACES[each]])) for each in kinds}
        moved = Accepting(self).take_in(kinds, self._past(tape, onset))
        if "drift" in kinds:
            news += self.incidents.end(stream, "accepted", self.time)
        if "change" in kinds:
            news += self.incidents.end_change(stream, "accepted")
        self.renew(not stream.progress[at.OPEN], moved)
        return [each._replace(causes=worst[each.kind]) for each in news]

    def pause(self) -> list[News]:
        """Alerts end without being learned from. A fault that is still there afterwards fires anew."""
        stream, progress = self.stream, self.stream.progress
        if not (progress[at.OPEN] or progress[at.CHANGED]):
            return []
        if progress[at.CHANGED]:
            has_stepped = np.any((stream.changes[BOUND] != 0) & (stream.changes[CHART] != BY_MEAN))
            progress[at.CHANGE_OWED] = progress[at.EPISODES] + (1 if has_stepped else EPISODES_BACK)
        news = self.incidents.end(stream, "paused", self.time) + self.incidents.end_change(stream, "paused")
        self.renew(afresh=True)
        # The averages start from before the change, so that a machine that was mended shows no trace of it.
        changed = stream.changes[BOUND] != 0
        stream.averages[:, changed] = stream.lanes[WORST + 1 :, changed] = stream.changes[HOME, changed]
        return self._in_own_unit(news)

    def replace_sensor(self, sensor: int) -> list[News]:
        """What was blamed on it, or accepted of it, is forgotten. Other sensors' faults fire anew."""
        stream, progress, news = self.stream, self.stream.progress, list[News]()
        drift, change = stream.told > 0
        if drift[sensor] or (progress[at.OPEN] and not progress[at.FIRING]):
            news = self.incidents.end(stream, "relearned", self.time)
        own = self.lanes_of(np.arange(self.width) == sensor)
        stream.changes[:, own], stream.lanes[WORST, own] = 0, 0
        stream.lanes[CENTRE, own] = stream.lanes[EPISODE_MEAN, own] = stream.averages[:, own] = (
            self.start.centres[own]
        )
        if change[sensor]:
            change[sensor] = stream.told[PLACES["change"], sensor] = 0
            echoes = self.lanes_of(~change[:-1], (ERROR, NOISE))
            self.send_home(echoes if change.any() else np.ones_like(echoes))
            news += self.incidents.revise_change(stream, "relearned", self.time)
        news = self._in_own_unit(news)
        self.calibration.begin(self.slot, sensor)
        self.steps.forget(self.slot, sensor)
        self.widening().allow_missing(sensor)
        self.excuse_indices(np.inf)
        self.renew(afresh=not progress[at.OPEN])
        return news

    def take_up_sensor(self, sensor: int, noise: float) -> None:
        """A replaced sensor has been calibrated, and has so much `noise`, standardised."""
        stream, lanes, detector = self.stream, self.layout.lanes, self.detector
        lane, level = lanes[MISSING] + sensor, lanes[LEVEL] + sensor
        stream.changes[:, lane] = stream.memory[self.layout.memory[MISSING] + sensor] = 0
        stream.lanes[:, lane] = stream.averages[:, lane] = stream.peaks[..., lane] = 0
        stream.memory[self.layout.memory[JUMP] + sensor + np.array([0, stream.channels.shape[1]])] = 0

        # It was calibrated against the others as they are now, so its centre moves as far as theirs have.
        weights = detector.signals.error.echoes[:, :, sensor].mean(axis=0)
        moved = (stream.lanes[CENTRE] - self.start.centres)[: len(weights)]
        stream.lanes[CENTRE, level] -= moved @ weights

        noise *= detector.readings.constants[GAIN, sensor]
        usual = float(detector.signals.noise.usual[:, sensor].max()) / NOISE_SIZE
        if noise > _NOISIER * usual:
            self.widening().allow_noise((np.arange(self.width) == sensor) * np.sqrt(noise**2 - usual**2))
        if not self.calibration.progress(self.slot):
            self.excuse_indices(1, SETTLING_WINDOWS)
        self.renew(afresh=False)

    def go_on(self) -> None:
        """Its state has been put back to what it was some time ago, so the next row does not follow on."""
        self.stream.last_row[:] = np.nan
        self.watch.retune(np.array([self.slot]), keeps_windows=True)

    def _past(self, tape: Tape, onset: int) -> Past:
        states = tape.state if self.model.regimes.partition is None else None
        points = self.calibration.applied(self.slot, standardised(self.model, tape.values))
        return Past(points, states, int(np.searchsorted(tape.row, onset)))

    def _in_own_unit(self, news: list[News]) -> list[News]:
        return [each._replace(causes=self._converted(each.causes)) for each in news]

    def _converted(self, causes: Causes) -> Causes:
        return self.calibration.in_own_unit(self.slot, self.steps.put_back(self.slot, causes))
