"""All that is fitted to a baseline to measure a stream, and what is kept for each stream."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift.changes import CHANGE_FIELDS
from bsimon.core.drift.charts import LANE_FIELDS, SPANS
from bsimon.core.drift.experience import Peaks
from bsimon.core.drift.history import DAY, History
from bsimon.core.drift.readings import CHANNELS, Readings
from bsimon.core.drift.signals import Bounds, Layout, Signals, fit_signals
from bsimon.core.drift.signals.base import Lesson
from bsimon.core.drift.tuning import Tuning
from bsimon.core.slots import SlotArrays

FEWEST_EPISODE_ROWS = 12
RECENT_ROWS = 32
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
# The last row with a missing or repeated reading, and the last with that or a signal of the whole machine.
HALT_AGE, STIR_AGE = range(24, 26)
_PROGRESS_FIELDS = 26
# Its figures: the highest ratio since the last window, and the incident's at its last worsening and at its
# worst.
DRIFT, WORSE, SEVEREST = range(3)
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


class Block(NamedTuple):
    """n rows, grouped by stream."""

    points: Floats
    filled: Floats
    labels: Ints
    """As in `History`."""
    breaks: Flags
    times: Ints
    """All the same, for rows without times."""
    folds: Ints
    """Empty but for the baseline's own rows."""


class Streams(NamedTuple):
    """The state of a stream, or, with the slot as a first axis, of many. It begins with `Charts`."""

    lanes: Floats
    averages: Floats
    gains: Floats
    peaks: Floats
    highest: Floats
    experience: Peaks
    changes: Floats
    channels: Floats
    memory: Floats
    recent: Floats
    """(RECENT_ROWS, D): a ring of the last rows' levels."""
    recent_times: Ints
    progress: Ints
    figures: Floats
    modes: Ints
    told: Floats
    """(2, D + 1): for the drift and the change, how large each sensor's fault was when it was last told; and
    last, that of the regimes."""
    causes: Floats
    """(2, MOST_CAUSES, CAUSE_FIELDS): theirs at their worst."""


def episodes_in(history: History, tuning: Tuning) -> int:
    return int(min(max(tuning.episodes, history.days), max(len(history.labels) / FEWEST_EPISODE_ROWS, 2)))


def fit_detector(lesson: Lesson) -> Detector:
    history, tuning = lesson.history, lesson.tuning
    # No average may be longer than an episode, which could not show its peaks.
    longest = max(len(history.labels) / episodes_in(history, tuning), SPANS[1])
    if history.period and history.days >= tuning.episodes:
        longest = tuning.longest_average * DAY / history.period
    scales = max(sum(span <= longest for span in SPANS), 1)
    return Detector(lesson.prepared.model, *fit_signals(lesson, scales + 1), scales)


def stream_state(detector: Detector) -> SlotArrays:
    """The arrays of `Streams`."""
    lanes, charts, (modes, width) = (
        len(detector.bounds.counts),
        detector.scales + 1,
        detector.readings.centres.shape,
    )
    return SlotArrays(
        lanes=((LANE_FIELDS, lanes), np.float64),
        averages=((detector.scales + modes * (modes > 1), lanes), np.float64),
        gains=((2, charts, lanes), np.float64),
        peaks=((2, charts, lanes), np.float64),
        highest=((charts,), np.float64),
        experience=((3, 2, charts, lanes), np.float32),
        changes=((CHANGE_FIELDS, lanes), np.float64),
        channels=((CHANNELS, width), np.float64),
        memory=((detector.layout.memory[-1],), np.float64),
        recent=((RECENT_ROWS, width), np.float64),
        recent_times=((RECENT_ROWS,), np.int64),
        progress=((_PROGRESS_FIELDS,), np.int64),
        figures=((3,), np.float64),
        modes=((2, modes), np.int64),
        told=((2, width + 1), np.float64),
        causes=((2, MOST_CAUSES, CAUSE_FIELDS), np.float64),
    )
