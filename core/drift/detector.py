"""All that is fitted to a baseline to measure a stream, and what is kept for each stream."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints, Singles
from bsimon.core.drift.bounds import Bounds, gather_bounds
from bsimon.core.drift.changes import CHANGE_FIELDS
from bsimon.core.drift.charts import LANE_FIELDS, SPANS, Charts
from bsimon.core.drift.experience import Peaks
from bsimon.core.drift.history import DAY, History
from bsimon.core.drift.readings import CHANNELS, Readings
from bsimon.core.drift.signals import Layout, Signals, fit_signals
from bsimon.core.drift.signals.base import Lesson
from bsimon.core.drift.tuning import Tuning
from bsimon.core.jit import also_inline
from bsimon.core.simd import WIDE, WIDTH
from bsimon.core.slots import SlotArrays

FEWEST_EPISODE_ROWS = 12
RECENT_ROWS, RECENT_TIMES = 128, 32
MOST_CAUSES = 8
CAUSE_FIELDS = 6

# A stream's progress. Its age is how many rows have been watched, and is the clock for the rest but for the
# times. The episode's sums may have begun after it did. CALM_SINCE is the last far reading or fault.
AGE, EPISODES, EPISODE_AGE, EPISODE_TIME, SUMS_AGE, MODE, MODE_AGE, CALM_SINCE = range(8)
# Its incident, which is OPEN from when a lane passes its limit, and FIRING once it has been told. CALM counts
# the rows since the last bad one that could have shown the fault. It is reviewed at REVIEW_AGE or, if
# there is NEWS, from QUIET_AGE on.
OPEN, FIRING, ONSET_AGE, ONSET_TIME, BAD_AGE, CALM, NEWS, REVIEW_AGE, QUIET_AGE = range(8, 17)
# It IS_BROAD once most sensors have been far out together. It settles after two LEGS of waiting without
# getting worse; the present one ends at LEG_TIME.
IS_BROAD, LEGS, LEG_TIME = range(17, 20)
# The calm that it needs to end, and when the last one did. Whether a change has been told; and until which
# episode one stands that has lost its evidence.
PATIENCE, ENDED_AGE, CHANGED, CHANGE_OWED = range(20, 24)
# The last row with a missing or repeated reading.
HALT_AGE = 24
# Whether someone has acknowledged the drift and, in the next field, the change.
ACKNOWLEDGED = 25
_PROGRESS_FIELDS = 27
# Its figures: the highest ratio since the last window, and the incident's at its last worsening and at its
# worst; and the PROOF that it has gathered.
DRIFT, WORSE, SEVEREST, PROOF = range(4)
# For each mode: the age at its last row, and whether the incident has shown in it.
SEEN, BAD = range(2)


class Detector(NamedTuple):
    """For L lanes."""

    readings: Readings
    signals: Signals
    layout: Layout
    bounds: Bounds
    scales: int
    """How many of the charts' time scales it uses."""
    lone: float
    """As in `Tuning` where rows are sparse, and otherwise 0."""

    @property
    def eights(self) -> tuple[int, ...]:
        """An entry for each eight sensors, or none if there are over sixteen.

        A tuple's length is part of its type, so for few sensors the kernel is compiled without loops.
        """
        sensors = self.readings.centres.shape[1]
        return (0,) * (sensors // WIDTH) if sensors <= WIDE else ()


class Block(NamedTuple):
    """n rows, grouped by stream."""

    points: Floats
    filled: Floats
    """It may be empty if no reading is missing."""
    labels: Ints
    """As in `History`."""
    breaks: Flags
    times: Ints
    """All the same, for rows without times."""
    folds: Ints
    """Empty but for the baseline's own rows."""


class Streams(NamedTuple):
    """The state of a stream, or, with the slot as a first axis, of many. It begins with `Charts`."""

    lanes: Singles
    averages: Singles
    gains: Singles
    peaks: Singles
    highest: Singles
    experience: Peaks
    changes: Singles
    last_row: Floats
    channels: Singles
    memory: Singles
    tallies: Floats
    recent: Singles
    """(RECENT_ROWS + 1, D): a ring of the last rows' levels, and room for the end of a vector."""
    recent_times: Ints
    progress: Ints
    figures: Floats
    modes: Ints
    told: Floats
    """(2, D + 1): for the drift and the change, how large each sensor's fault was when it was last told; and
    last, that of the regimes."""
    causes: Floats
    """(2, MOST_CAUSES, CAUSE_FIELDS): theirs at their worst."""


@also_inline
def stream_at(streams: Streams, slot: int) -> Streams:
    s = streams
    return Streams(
        s.lanes[slot], s.averages[slot], s.gains[slot], s.peaks[slot], s.highest[slot], s.experience[slot],
        s.changes[slot], s.last_row[slot], s.channels[slot], s.memory[slot], s.tallies[slot], s.recent[slot],
        s.recent_times[slot], s.progress[slot], s.figures[slot], s.modes[slot], s.told[slot], s.causes[slot],
    )  # fmt: skip


@also_inline
def charts_of(stream: Streams) -> Charts:
    return Charts(stream.lanes, stream.averages, stream.gains, stream.peaks, stream.highest)


def episodes_in(history: History, tuning: Tuning) -> int:
    return int(min(max(tuning.episodes, history.days), max(len(history.labels) / FEWEST_EPISODE_ROWS, 2)))


def fit_detector(lesson: Lesson) -> Detector:
    history, tuning = lesson.history, lesson.tuning
    # No average may be longer than an episode, which could not show its peaks.
    longest, trusted = max(len(history.labels) / episodes_in(history, tuning), SPANS[1]), np.inf
    if history.period and history.days >= tuning.episodes:
        longest, trusted = max(DAY / history.period, SPANS[1]), tuning.trusted * DAY / history.period
    scales = sum(span <= longest for span in SPANS)
    spans = np.array([0, *SPANS[1:scales], SPANS[1]])
    signals, layout, specs = fit_signals(lesson)
    bounds = gather_bounds(specs, np.where(spans > trusted, tuning.lasting, 0.0), tuning)
    return Detector(lesson.prepared.model, signals, layout, bounds, scales, tuning.lone * history.is_sparse)


def stream_state(detector: Detector) -> SlotArrays:
    """The arrays of `Streams`."""
    lanes, charts = len(detector.bounds.counts), detector.scales + 1
    (modes, sensors), width = detector.readings.centres.shape, len(detector.readings.usual_grain)
    return SlotArrays(
        lanes=((LANE_FIELDS, lanes), np.float32),
        averages=((detector.scales + modes * (modes > 1), lanes), np.float32),
        gains=((2, charts, lanes), np.float32),
        peaks=((2, charts, lanes), np.float32),
        highest=((charts,), np.float32),
        experience=((3, 2, charts, lanes), np.float32),
        changes=((CHANGE_FIELDS, lanes), np.float32),
        last_row=((sensors,), np.float64),
        channels=((CHANNELS, width), np.float32),
        memory=((detector.layout.memory[-1],), np.float32),
        tallies=((detector.layout.tallies[-1],), np.float64),
        recent=((RECENT_ROWS + 1, sensors), np.float32),
        recent_times=((RECENT_TIMES,), np.int64),
        progress=((_PROGRESS_FIELDS,), np.int64),
        figures=((4,), np.float64),
        modes=((2, modes), np.int64),
        told=((2, sensors + 1), np.float64),
        causes=((2, MOST_CAUSES, CAUSE_FIELDS), np.float64),
    )
