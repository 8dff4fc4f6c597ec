"""A stream's first experience, from watching the baseline with fits that have not seen its rows."""

from itertools import pairwise

import numpy as np

from bsimon.core.arrays import Singles
from bsimon.core.drift.charts import EPISODE_MEAN
from bsimon.core.drift.detector import (
    AGE,
    SUMS_AGE,
    Block,
    Detector,
    Streams,
    charts_of,
    episodes_in,
    stream_at,
    stream_state,
)
from bsimon.core.drift.experience import Start, begin_episode, first_experience
from bsimon.core.drift.history import History
from bsimon.core.drift.policy import Policy
from bsimon.core.drift.stepping import Verdicts, advance
from bsimon.core.groups import runs
from bsimon.core.pieces import Pieces
from bsimon.core.simd import aligned

_MOST_EPISODES = 200


class _Trial:
    """One stream that goes through the rows of a block, and is watched by nobody."""

    def __init__(self, detector: Detector, policy: Policy, block: Block) -> None:
        self._detector, self._policy, state = detector, policy, stream_state(detector)
        state.reserve(1)
        self._streams = Streams(**state.arrays)
        self.stream = stream_at(self._streams, 0)
        gains = self.stream.gains
        scratch = aligned(gains.shape[2:], np.float32), aligned(gains.shape[1:], np.float32)
        self._work = block, Verdicts.of(len(block.labels), np.zeros((3, 0))), *scratch

    def take(self, start: Start, first: int, stop: int) -> None:
        detector, pieces, place = self._detector, Pieces.whole(first, stop), np.zeros(3, np.int64)
        advance(detector, start, self._policy, self._streams, pieces, *self._work, place, detector.eights)


def rehearse(detector: Detector, history: History, policy: Policy) -> Start:
    rows, bounds = len(history.labels), detector.bounds
    times = np.zeros(rows, np.int64) if history.times is None else history.times
    block = Block(history.points, history.filled, history.labels, history.breaks, times, history.folds)
    # Without limits nothing alerts, and without a past no episode ends by itself.
    trial = _Trial(detector._replace(bounds=bounds._replace(floors=bounds.floors + np.inf)), policy, block)
    stream, lanes = trial.stream, np.zeros(len(bounds.counts))
    blank = Start(lanes, stream.experience.copy(), 0, 1, lanes, lanes)

    edges = np.linspace(0, rows, episodes_in(history, policy.tuning) + 1).astype(np.int64)
    firsts = runs(history.streams)[0]
    peaks, means = [], []
    for first, end in pairwise(edges[-_MOST_EPISODES - 1 :].tolist()):
        stream.progress[SUMS_AGE] = stream.progress[AGE]
        begin_episode(charts_of(stream))
        for start, stop in pairwise([first, *firsts[(first < firsts) & (firsts < end)].tolist(), end]):
            if start in firsts:  # Each machine of a fleet starts afresh, as it will when it is watched.
                stream.memory[:] = stream.tallies[:] = stream.channels[:] = stream.averages[:] = 0
            trial.take(blank, start, stop)
        peaks.append(stream.peaks.astype(float))
        means.append(stream.lanes[EPISODE_MEAN].astype(float))
    return first_experience(np.array(peaks), np.array(means), rows, bounds, policy.tuning)


def first_gains(detector: Detector, start: Start, policy: Policy) -> Singles:
    """Those that any stream gets with its first row, here one of no regime."""
    point, time = np.zeros((1, detector.readings.centres.shape[1])), np.zeros(1, np.int64)
    trial = _Trial(detector, policy, Block(point, point, time - 1, np.ones(1, np.bool_), time, time[:0]))
    trial.take(start, 0, 1)
    return trial.stream.gains
