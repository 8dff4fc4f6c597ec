"""The kernel that takes streams through their rows: measure, chart, and learn at the end of each episode.

It decides at every row. It stops whenever an incident or a change needs a decision, which is made in Python.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import part_limits, review_changes
from bsimon.core.drift.charts import CENTRE, EVERY, WORST, Charts, add_row, latch, rate
from bsimon.core.drift.detector import FEWEST_EPISODE_ROWS, RECENT_ROWS, Block, Detector, Streams
from bsimon.core.drift.experience import Start, begin_episode, follow, remember, set_limits
from bsimon.core.drift.history import DAY, FOLDS
from bsimon.core.drift.policy import Policy
from bsimon.core.drift.readings import note_rounding, prepare
from bsimon.core.drift.signals import BALANCE, ERROR, LEVEL, SENSOR_SIGNALS, STUCK, Bounds, measure
from bsimon.core.drift.signals.balance import bsi_band, observe
from bsimon.core.drift.signals.base import Row
from bsimon.core.jit import also_inline, inline, kernel
from bsimon.core.pieces import Pieces
from bsimon.core.simd import WIDTH, load, splat, store

NOTHING, REVIEW, RECOVERED, WAITED, CHANGES = range(5)
"""Why the kernel has stopped."""
PIECE, ROW, WINDOW = range(3)
"""Where it goes on."""
_LONGEST_UNTIMED_EPISODE = 20_000
_EPISODES_BETWEEN_REVIEWS = 7
_WAIT_FOR_MODE = 8
"""An incident waits for its modes to come again for at most this multiple of its own length."""
_FADED = 128
"""Rows after which a missing or repeated reading has left no trace."""
_SETTLED_IN = 3
"""Rows after which the averages have left the last mode behind."""


class Verdicts(NamedTuple):
    """For each window that closes."""

    indices: Floats
    """(3, windows), which are given."""
    drift: Floats
    alerting: Flags
    changed: Flags
    bsi_low: Floats
    bsi_high: Floats

    @staticmethod
    def of(indices: Floats) -> "Verdicts":
        drift, low, high = np.empty((3, indices.shape[1]))
        alerting, changed = np.empty((2, indices.shape[1]), np.bool_)
        return Verdicts(indices, drift, alerting, changed, low, high)


@also_inline
def stream_at(streams: Streams, slot: int) -> Streams:
    s = streams
    return Streams(
        s.lanes[slot], s.averages[slot], s.gains[slot], s.peaks[slot], s.highest[slot], s.experience[slot],
        s.changes[slot], s.channels[slot], s.memory[slot], s.recent[slot], s.recent_times[slot],
        s.progress[slot], s.figures[slot], s.modes[slot], s.told[slot], s.causes[slot],
    )  # fmt: skip


@also_inline
def charts_of(stream: Streams) -> Charts:
    return Charts(stream.lanes, stream.averages, stream.gains, stream.peaks, stream.highest)


@also_inline
def summed_rows(progress: Ints) -> int:
    """How many rows the episode's sums hold."""
    return int(EVERY * max(progress[at.AGE] // EVERY - progress[at.SUMS_AGE] // EVERY, 1))


@kernel
def renew_limits(stream: Streams, start: Start, bounds: Bounds, policy: Policy) -> None:
    episodes, age = stream.progress[at.EPISODES], stream.progress[at.AGE]
    set_limits(
        charts_of(stream), stream.experience, start, bounds, policy.margin, policy.tuning, episodes, age
    )


@kernel
def next_episode(stream: Streams, start: Start, bounds: Bounds, policy: Policy, time: int) -> None:
    progress = stream.progress
    renew_limits(stream, start, bounds, policy)
    begin_episode(charts_of(stream))
    progress[at.EPISODE_AGE] = progress[at.SUMS_AGE] = progress[at.AGE]
    progress[at.EPISODE_TIME] = time


@kernel
def _begin(stream: Streams, start: Start, bounds: Bounds, policy: Policy, time: int) -> None:
    for lane in range(len(start.centres)):
        stream.lanes[CENTRE, lane] = start.centres[lane]
    for place in np.ndindex(start.peaks.shape):
        stream.experience[place] = start.peaks[place]
    part_limits(charts_of(stream), stream.changes, bounds.counts)
    next_episode(stream, start, bounds, policy, time)


@kernel
def _end_episode(
    stream: Streams, start: Start, bounds: Bounds, policy: Policy, errors: tuple[int, int], time: int
) -> bool:
    """Says whether there are changes to review."""
    charts, progress, rows = charts_of(stream), stream.progress, summed_rows(stream.progress)
    remember(charts, stream.experience, policy.tuning, start.episodes + progress[at.EPISODES])
    follow(charts, bounds.counts, policy.tuning.follow, rows)
    any_changed = review_changes(
        charts, stream.changes, stream.experience, start, bounds.counts, errors, rows
    )
    progress[at.EPISODES] += 1
    next_episode(stream, start, bounds, policy, time)
    is_due = (
        progress[at.EPISODES] % _EPISODES_BETWEEN_REVIEWS == 0
        or progress[at.EPISODES] == progress[at.CHANGE_OWED]
    )
    return any_changed or bool(progress[at.CHANGED] and is_due)


@inline
def _episode_is_over(progress: Ints, start: Start, policy: Policy, time: int) -> bool:
    rows, elapsed = progress[at.AGE] - progress[at.EPISODE_AGE], time - progress[at.EPISODE_TIME]
    is_long = rows * policy.tuning.episodes >= start.rows + progress[at.EPISODE_AGE]
    is_long |= elapsed >= DAY or (elapsed == 0 and rows >= _LONGEST_UNTIMED_EPISODE)
    return bool(is_long and start.episodes and rows >= FEWEST_EPISODE_ROWS)


@kernel
def _judge(
    stream: Streams, scales: int, counts: Floats, policy: Policy, ratios: Floats, time: int
) -> tuple[int, float]:
    """Follow an incident through a row, or open one. Returns what is to be done, and the highest ratio."""
    progress, tuning, charts = stream.progress, policy.tuning, charts_of(stream)
    age, mode = progress[at.AGE], progress[at.MODE]
    rate(charts, scales, mode if stream.modes.shape[1] > 1 and scales > 1 else -1, tuning.agreement, ratios)
    highest, held, news = latch(charts, ratios, counts, tuning.worse)
    if news and not progress[at.OPEN]:
        progress[at.OPEN], progress[at.ONSET_AGE], progress[at.ONSET_TIME] = 1, age, time
        # An incident that comes back soon was not over, so the next calm must outlast that lull.
        lull, patience = age - progress[at.ENDED_AGE], progress[at.PATIENCE]
        is_relapse = lull < tuning.relapse * patience
        progress[at.PATIENCE] = (
            min(2 * (lull + patience), policy.most_patience) if is_relapse else policy.patience
        )
    if not progress[at.OPEN]:
        return NOTHING, highest
    progress[at.NEWS] |= news

    if held < tuning.hold:
        # A fault may show in some modes only, and then calm in the others says little.
        wait = min(policy.absence, _WAIT_FOR_MODE * (progress[at.BAD_AGE] - progress[at.ONSET_AGE]))
        progress[at.CALM] += mode < 0 or stream.modes[at.BAD, mode] or not stream.modes[at.BAD].any()
        is_over = (
            progress[at.CALM] >= progress[at.PATIENCE]
            or age - progress[at.BAD_AGE] >= progress[at.PATIENCE] + wait
        )
        return RECOVERED if is_over and age > progress[at.BAD_AGE] else NOTHING, highest
    progress[at.BAD_AGE], progress[at.CALM] = age, 0
    if mode >= 0 and age - progress[at.MODE_AGE] > _SETTLED_IN:
        stream.modes[at.BAD, mode] = 1

    lasted = time - progress[at.ONSET_TIME] if policy.sustain_is_timed else age - progress[at.ONSET_AGE]
    if lasted < policy.sustain:
        return NOTHING, highest
    if held >= 1 and age >= progress[at.QUIET_AGE if progress[at.NEWS] else at.REVIEW_AGE]:
        return REVIEW, highest
    is_due = (time if policy.settle_is_timed else age) >= progress[at.LEG_TIME] > 0
    return WAITED if is_due and age - progress[at.SUMS_AGE] >= EVERY else NOTHING, highest


@inline
def _read(detector: Detector, stream: Streams, block: Block, row: int) -> Row:
    readings, progress, channels = detector.readings, stream.progress, stream.channels
    regime, age, modes = block.labels[row], progress[at.AGE], len(readings.centres)
    broken, fresh, halts, is_coarse = block.breaks[row] or age == 0, True, True, False
    is_known = 0 <= regime < detector.signals.new_state.known and channels.shape[1]
    mode = min(regime, modes - 1) if is_known else -1
    if mode >= 0:
        last = -1 if broken else progress[at.MODE]
        mode, far, halts = prepare(readings, block.points, block.filled, row, mode, last, broken, channels)
        regime, stream.modes[at.SEEN, mode] = mode if modes > 1 else regime, age + 1
        if far:
            progress[at.CALM_SINCE] = age + 1
            # A row that fits no regime says nothing of their order.
            regime = -1 if far > 1 and readings.may_relabel else regime
    if halts:
        progress[at.HALT_AGE] = progress[at.STIR_AGE] = age
    halts = age - progress[at.HALT_AGE] < _FADED
    if halts and mode >= 0:
        fresh, is_coarse = note_rounding(readings.constants, channels)
    if mode != progress[at.MODE]:
        progress[at.MODE], progress[at.MODE_AGE] = mode, age
    fold = block.folds[row] if len(block.folds) else FOLDS
    return Row(readings, channels, mode, regime, fold, broken, fresh, halts, is_coarse, age)


@inline
def _take_row(detector: Detector, stream: Streams, block: Block, row: int, values: Floats) -> float:
    """Measure a row into `values` and chart them. Returns the highest share of a limit."""
    own, progress, lanes = _read(detector, stream, block, row), stream.progress, detector.layout.lanes
    age, place = own.age, own.age & (RECENT_ROWS - 1)
    measure(detector.signals, detector.layout, own, stream.memory, stream.lanes[WORST], values)
    for lane in range(0, lanes[LEVEL + 1], WIDTH):
        store(stream.recent, (place, lane), load(values, lane))
    stream.recent_times[place], progress[at.AGE] = block.times[row], age + 1

    # Most of the time the lanes from STUCK on are at rest, and charting them would change nothing.
    for lane in range(lanes[SENSOR_SIGNALS], lanes[-1]):
        if values[lane]:
            progress[at.STIR_AGE] = age
    width = len(values) if age - progress[at.STIR_AGE] < _FADED else lanes[STUCK]
    if width > lanes[STUCK] and not own.halts:
        for lane in range(lanes[STUCK], lanes[SENSOR_SIGNALS], WIDTH):
            store(values, lane, splat(np.nan))
    has_chart = (
        len(detector.readings.centres) > 1 and detector.scales > 1 and age - progress[at.MODE_AGE] >= 2
    )
    return add_row(
        charts_of(stream), values, width, lanes[STUCK], detector.scales, own.mode if has_chart else -1, age
    )


@inline
def _close_window(detector: Detector, stream: Streams, verdicts: Verdicts, window: int) -> None:
    progress, lane = stream.progress, detector.layout.lanes[BALANCE]
    if progress[at.OPEN] and not stream.lanes[WORST, lane]:
        progress[at.CALM_SINCE] = progress[at.AGE]
    memory, age = stream.memory[detector.layout.memory[BALANCE] :], progress[at.AGE]
    indices = verdicts.indices[:, window]
    observe(
        detector.signals.balance, memory, indices, age, age - progress[at.CALM_SINCE], not progress[at.OPEN]
    )
    verdicts.bsi_low[window], verdicts.bsi_high[window] = bsi_band(memory)
    verdicts.drift[window], stream.figures[at.DRIFT] = stream.figures[at.DRIFT], 0.0
    verdicts.alerting[window], verdicts.changed[window] = progress[at.FIRING] > 0, progress[at.CHANGED] > 0


@kernel
def advance(
    detector: Detector,
    start: Start,
    policy: Policy,
    streams: Streams,
    pieces: Pieces,
    block: Block,
    verdicts: Verdicts,
    values: Floats,
    ratios: Floats,
    place: Ints,
) -> int:
    """Go on from `place`, until the block ends or a stream needs a decision after the row before `place`."""
    bounds, counts = detector.bounds, detector.bounds.counts
    errors = detector.layout.lanes[ERROR], detector.layout.lanes[ERROR + 1]
    for piece in range(place[PIECE], len(pieces.slot)):
        stream = stream_at(streams, pieces.slot[piece])
        progress = stream.progress
        for row in range(max(pieces.start[piece], place[ROW]), pieces.stop[piece]):
            time, task = block.times[row], NOTHING
            if not progress[at.AGE]:
                _begin(stream, start, bounds, policy, time)
            ratio = _take_row(detector, stream, block, row, values)
            if ratio >= 1 or progress[at.OPEN]:
                task, ratio = _judge(stream, detector.scales, counts, policy, ratios, time)
            stream.figures[at.DRIFT] = max(stream.figures[at.DRIFT], ratio)
            is_over = not progress[at.OPEN] and _episode_is_over(progress, start, policy, time)
            if is_over and _end_episode(stream, start, bounds, policy, errors, time):
                task = CHANGES
            if task != NOTHING:
                place[PIECE], place[ROW] = piece, row + 1
                return task
        if pieces.closes[piece]:
            _close_window(detector, stream, verdicts, place[WINDOW])
            place[WINDOW] += 1
    return NOTHING
