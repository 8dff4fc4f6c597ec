"""One stream's detector, as an operator's actions change it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats
from bsimon.core.calibration import Calibration
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import BOUND, HOME, LEAST, part_limits
from bsimon.core.drift.charts import CENTRE, WORST
from bsimon.core.drift.detector import RECENT_TIMES, Streams, charts_of, stream_at
from bsimon.core.drift.episodes import next_episode, renew_limits
from bsimon.core.drift.experience import RECORD
from bsimon.core.drift.readings import GAIN
from bsimon.core.drift.signals import (
    BALANCE,
    ERROR,
    JUMP,
    NEW_STATE,
    SENSOR_SIGNALS,
    STUCK,
    balance,
    module_of,
)
from bsimon.core.drift.watch import Watch
from bsimon.core.drift.widening import Widening
from bsimon.core.model import Model
from bsimon.core.steps import AcceptedSteps

_SWING = 0.6
"""A slow return from an accepted jump is followed once it has come this part of the way to an alert."""


class Controls:
    """Use it at once: it is out of date when another slot opens."""

    def __init__(
        self, model: Model, watch: Watch, calibration: Calibration, steps: AcceptedSteps, slot: int
    ) -> None:
        self.model, self.watch, self.slot = model, watch, slot
        self.calibration, self.steps = calibration, steps
        self.incidents = model.incidents
        self.detector, self.start = self.incidents.detector, self.incidents.start
        self.stream = stream_at(Streams(**watch.state.arrays), slot)
        self.layout, self.width = self.detector.layout, len(self.stream.last_row)

    @property
    def time(self) -> int:
        """Of the last row."""
        return int(self.stream.recent_times[(self.stream.progress[at.AGE] - 1) % RECENT_TIMES])

    @property
    def repeats(self) -> Floats:
        """(D,) for how many rows each sensor has repeated its reading; negative at rest."""
        return self.stream.memory[self.layout.memory[STUCK] :][: self.width].astype(float)

    def tallies(self, signal: int) -> Floats:
        return self.stream.tallies[self.layout.tallies[signal] : self.layout.tallies[signal + 1]]

    def lanes_of(self, sensors: Flags, signals: tuple[int, ...] = tuple(range(SENSOR_SIGNALS))) -> Flags:
        lanes = np.zeros(self.stream.lanes.shape[1], np.bool_)
        for signal in signals:
            lanes[self.layout.lanes[signal] : self.layout.lanes[signal + 1]] = sensors
        return lanes

    def of_sensors(self, lanes: NDArray[Any], signal: int) -> NDArray[Any]:
        """(D,), from (L,)."""
        return lanes[self.layout.lanes[signal] : self.layout.lanes[signal + 1]]

    def widening(self, centres: Floats | None = None) -> Widening:
        centres = self.stream.lanes[CENTRE] if centres is None else centres
        return Widening(self.detector, self.start, self.stream, centres)

    def swings(self) -> Floats:
        """(D,), standardised: how far a sensor's mean error may stray, well short of an alert."""
        widening = self.widening()
        limits = widening.limits[:, min(1, self.detector.scales - 1), widening.of(ERROR)].min(axis=0)
        return np.asarray(_SWING * limits / self.detector.readings.constants[GAIN])

    def excuse_indices(self, ignored: float, accepted: float = 0) -> None:
        """They are ignored for so many windows, and what they do in so many more becomes normal."""
        age, window = int(self.stream.progress[at.AGE]), self.incidents.policy.window
        balance.excuse(self.tallies(BALANCE), age + ignored * window, age + (ignored + accepted) * window)

    def send_home(self, lanes: Flags) -> None:
        """Those of these `lanes` that have changed are put back as they were before."""
        stream = self.stream
        lanes = lanes & (stream.changes[BOUND] != 0)
        stream.lanes[CENTRE, lanes] = stream.averages[:, lanes] = stream.changes[HOME, lanes]
        stream.changes[:LEAST, lanes] = stream.experience[RECORD, :, :, lanes] = 0

    def renew(self, afresh: bool, moved: Flags | bool = True) -> None:
        """Put the limits in force. `afresh` also drops the evidence so far, and the episode that holds it.

        Sensors that have not `moved` keep their tracks, without which a jump would go unseen for a while.
        """
        stream, layout, policy = self.stream, self.layout, self.incidents.policy
        if not stream.progress[at.AGE]:
            return
        part_limits(charts_of(stream), stream.changes, self.detector.bounds.counts)
        renew_limits(stream, self.start, self.detector.bounds, policy)
        if not afresh:
            return
        stream.averages[:] = stream.lanes[WORST + 1 :] = stream.lanes[CENTRE]
        stream.highest[:] = stream.figures[at.DRIFT] = 0
        tracks = stream.memory[layout.memory[JUMP] : layout.memory[JUMP + 1]].reshape(2, -1)
        tracks[:, : self.width] *= ~np.asarray(moved)
        stream.memory[layout.memory[STUCK] :] = 0
        for signal in range(NEW_STATE, BALANCE + 1):
            module_of(signal).forget(self.detector.signals[signal], self.tallies(signal))
        stream.progress[at.CALM_SINCE] = stream.progress[at.AGE]
        next_episode(stream, self.start, self.detector.bounds, policy, self.time)
