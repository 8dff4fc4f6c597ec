"""A stream's episodes: when each ends, and what is learned from it."""

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.drift import detector as at
from bsimon.core.drift.bounds import Bounds
from bsimon.core.drift.changes import BOUND, HAS_STEPPED, LEAST, part_limits, recentre, review_changes
from bsimon.core.drift.charts import CENTRE, EPISODE_MEAN
from bsimon.core.drift.detector import FEWEST_EPISODE_ROWS, Streams, charts_of
from bsimon.core.drift.experience import Start, begin_episode, follow, remember, set_limits
from bsimon.core.drift.history import DAY
from bsimon.core.drift.policy import Policy
from bsimon.core.jit import inline, seldom

_LONGEST_UNTIMED_EPISODE = 20_000
_EPISODES_BETWEEN_REVIEWS = 7


@seldom
def renew_limits(stream: Streams, start: Start, bounds: Bounds, policy: Policy) -> None:
    episodes, age = stream.progress[at.EPISODES], stream.progress[at.AGE]
    set_limits(
        charts_of(stream), stream.experience, start, bounds, policy.margins, policy.tuning, episodes, age
    )


@seldom
def remember_peaks(stream: Streams, start: Start, policy: Policy) -> None:
    episodes = start.episodes + stream.progress[at.EPISODES]
    changes = stream.changes
    faulty = changes[BOUND, : changes.shape[1] * stream.progress[at.ACKNOWLEDGED + 1]]
    remember(
        charts_of(stream),
        stream.experience,
        changes[HAS_STEPPED],
        changes[LEAST:],
        faulty,
        policy.tuning,
        episodes,
    )


@seldom
def next_episode(stream: Streams, start: Start, bounds: Bounds, policy: Policy, time: int) -> None:
    progress = stream.progress
    renew_limits(stream, start, bounds, policy)
    begin_episode(charts_of(stream))
    progress[at.EPISODE_AGE] = progress[at.SUMS_AGE] = progress[at.AGE]
    progress[at.EPISODE_TIME] = time


@seldom
def first_episode(stream: Streams, start: Start, bounds: Bounds, policy: Policy, time: int) -> None:
    for lane in range(len(start.centres)):
        stream.lanes[CENTRE, lane] = start.centres[lane]
    for place in np.ndindex(start.peaks.shape):
        stream.experience[place] = start.peaks[place]
    part_limits(charts_of(stream), stream.changes, bounds.counts)
    next_episode(stream, start, bounds, policy, time)


@seldom
def end_episode(
    stream: Streams, start: Start, bounds: Bounds, policy: Policy, errors: tuple[int, int], time: int
) -> bool:
    """Says whether there are changes to review."""
    charts, progress = charts_of(stream), stream.progress
    remember_peaks(stream, start, policy)
    recentre(charts, stream.changes, bounds.counts, stream.lanes[EPISODE_MEAN], 0.0)
    follow(charts, bounds.counts, policy.tuning.follow)
    any_changed = review_changes(charts, stream.changes, stream.experience, start, bounds.counts, errors)
    progress[at.EPISODES] += 1
    next_episode(stream, start, bounds, policy, time)
    is_due = progress[at.CHANGED] and progress[at.EPISODES] % _EPISODES_BETWEEN_REVIEWS == 0
    return any_changed or bool(is_due or progress[at.EPISODES] == progress[at.CHANGE_OWED])


@inline
def episode_is_over(progress: Ints, start: Start, policy: Policy, time: int) -> bool:
    rows, elapsed = progress[at.AGE] - progress[at.EPISODE_AGE], time - progress[at.EPISODE_TIME]
    is_long = rows * policy.tuning.episodes >= start.rows + progress[at.EPISODE_AGE]
    is_long |= elapsed >= DAY or (elapsed == 0 and rows >= _LONGEST_UNTIMED_EPISODE)
    return bool(is_long and start.episodes and rows >= FEWEST_EPISODE_ROWS)
