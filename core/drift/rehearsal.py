"""A stream's first experience, from watching the baseline with fits that have not seen its rows."""

from itertools import pairwise

import numpy as np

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
from bsimon.core.pieces import Pieces
from bsimon.core.simd import aligned

_MOST_EPISODES = 200


def rehearse(detector: Detector, history: History, policy: Policy) -> Start:
    rows, state = len(history.labels), stream_state(detector)
    state.reserve(1)
    streams = Streams(**state.arrays)
    stream, lanes = stream_at(streams, 0), np.zeros(len(detector.bounds.counts))
    # Without limits nothing alerts, and without a past no episode ends by itself.
    unlimited = detector._replace(bounds=detector.bounds._replace(floors=detector.bounds.floors + np.inf))
    blank = Start(lanes, stream.experience.copy(), 0, 1, lanes, lanes)
    times = np.zeros(rows, np.int64) if history.times is None else history.times
    block = Block(history.points, history.filled, history.labels, history.breaks, times, history.folds)
    scratch = aligned(lanes.shape, np.float32), aligned(stream.gains.shape[1:], np.float32)
    verdicts = Verdicts.of(rows, np.zeros((3, 0)))

    edges = np.linspace(0, rows, episodes_in(history, policy.tuning) + 1).astype(np.int64)[
        -_MOST_EPISODES - 1 :
    ]
    firsts = np.flatnonzero(np.diff(history.streams, prepend=-1))
    peaks, means = [], []
    for first, end in pairwise(edges.tolist()):
        stream.progress[SUMS_AGE] = stream.progress[AGE]
        begin_episode(charts_of(stream))
        for start, stop in pairwise([first, *firsts[(first < firsts) & (firsts < end)].tolist(), end]):
            if start in firsts:  # Each machine of a fleet starts afresh, as it will when it is watched.
                stream.memory[:] = stream.tallies[:] = stream.channels[:] = stream.averages[:] = 0
            place = np.zeros(3, np.int64)
            advance(
                unlimited,
                blank,
                policy,
                streams,
                Pieces.whole(start, stop),
                block,
                verdicts,
                *scratch,
                place,
                detector.eights,
            )
        peaks.append(stream.peaks.astype(float))
        means.append(stream.lanes[EPISODE_MEAN].astype(float))
    return first_experience(np.array(peaks), np.array(means), rows, detector.bounds, policy.tuning)
