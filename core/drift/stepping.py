"""The kernel that takes streams through their rows: measure, chart, and learn at the end of each episode.

It decides at every row. It stops whenever an incident or a change needs a decision, which is made in Python.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints, Singles
from bsimon.core.drift import detector as at
from bsimon.core.drift.charts import EVERY, WORST, add_slowly, take_in
from bsimon.core.drift.detector import (
    RECENT_ROWS,
    RECENT_TIMES,
    Block,
    Detector,
    Streams,
    charts_of,
    stream_at,
)
from bsimon.core.drift.episodes import end_episode, episode_is_over, first_episode
from bsimon.core.drift.experience import Start
from bsimon.core.drift.history import FOLDS
from bsimon.core.drift.judging import CHANGES, NOTHING, judge
from bsimon.core.drift.policy import Policy
from bsimon.core.drift.readings import prepare
from bsimon.core.drift.rounding import has_slack, note_rounding
from bsimon.core.drift.signals import BALANCE, ERROR, SENSOR_SIGNALS, STUCK, measure
from bsimon.core.drift.signals.balance import bsi_band, observe
from bsimon.core.drift.signals.base import Row
from bsimon.core.jit import inline, kernel
from bsimon.core.pieces import Pieces
from bsimon.core.simd import WIDE, WIDTH, largest, load, maximum, of_width, prefetch, store

PIECE, ROW, WINDOW = range(3)
"""Where the kernel goes on."""
_FADED = 128
"""Rows after which a missing or repeated reading has left no trace."""
_AHEAD = 8


class Verdicts(NamedTuple):
    """For each window that closes, but for the first."""

    row_drift: Floats
    """For each row of the block; 0 unless it is past a limit or in an incident."""
    indices: Floats
    """(3, windows), which are given."""
    drift: Floats
    alerting: Flags
    changed: Flags
    bsi_low: Floats
    bsi_high: Floats

    @staticmethod
    def of(rows: int, indices: Floats) -> "Verdicts":
        drift, low, high = np.empty((3, indices.shape[1]))
        alerting, changed = np.empty((2, indices.shape[1]), np.bool_)
        return Verdicts(np.zeros(rows), indices, drift, alerting, changed, low, high)


@inline
def _stream_of(streams: Streams, slot: int, sensors: int) -> Streams:
    s, lanes, width = stream_at(streams, slot), SENSOR_SIGNALS * sensors + WIDE, -(-sensors // WIDE) * WIDE
    return Streams(
        of_width(s.lanes, lanes), of_width(s.averages, lanes), of_width(s.gains, lanes),
        of_width(s.peaks, lanes), s.highest, s.experience, s.changes, of_width(s.last_row, sensors),
        of_width(s.channels, width), s.memory, s.tallies, of_width(s.recent, sensors), s.recent_times,
        s.progress, s.figures, s.modes, s.told, s.causes,
    )  # fmt: skip


@inline
def _look_ahead(block: Block, row: int, sensors: int) -> None:
    """A row is so much work that the processor would not ask for the next ones in time."""
    for lane in range(0, sensors, WIDTH):
        prefetch(block.points, (row + _AHEAD, lane))
    prefetch(block.times, row + 2 * _AHEAD)
    prefetch(block.labels, row + 2 * _AHEAD)


@inline
def _read(detector: Detector, stream: Streams, block: Block, row: int) -> Row:
    readings, progress, channels = detector.readings, stream.progress, stream.channels
    place = np.uint64(row)  # Unsigned indices spare the check for negative ones.
    regime, age, modes = block.labels[place], progress[at.AGE], len(readings.centres)
    broken, fresh, halts = block.breaks[place] or age == 0, True, True
    is_known = 0 <= regime < detector.signals.new_state.known and channels.shape[1]
    mode = min(regime, modes - 1) if is_known else -1
    if mode >= 0:
        last = -1 if broken else progress[at.MODE]
        points, shifts = block.points, stream.averages[0]
        troubled_for = age if progress[at.CHANGED] else (age - progress[at.ONSET_AGE] + 1) * progress[at.OPEN]
        mode, is_far, is_unfit, halts = prepare(
            readings,
            points,
            block.filled,
            row,
            mode,
            last,
            broken,
            stream.last_row,
            channels,
            shifts,
            troubled_for,
        )
        stream.modes[at.SEEN, np.uint64(mode)] = age + 1
        # A row that fits no regime says nothing of their order.
        regime = -1 if is_unfit else mode if modes > 1 else regime
        if is_far:
            progress[at.CALM_SINCE] = age + 1
    if halts:
        progress[at.HALT_AGE] = age
    halts = age - progress[at.HALT_AGE] < _FADED
    if halts and mode >= 0:
        fresh = note_rounding(readings, channels)
    if mode != progress[at.MODE]:
        progress[at.MODE], progress[at.MODE_AGE] = mode, age
    fold = block.folds[place] if len(block.folds) else FOLDS
    return Row(
        channels,
        len(stream.last_row),
        mode,
        regime,
        fold,
        broken,
        fresh,
        halts,
        has_slack(channels),
        age,
        block.times[place],
    )


@inline
def _take_row(detector: Detector, stream: Streams, block: Block, row: int, values: Singles) -> float:
    """Measure a row into `values` and chart them. Returns the highest share of a limit."""
    own, progress, width = _read(detector, stream, block, row), stream.progress, len(stream.last_row)
    age, place = own.age, own.age & (RECENT_ROWS - 1)
    measure(
        detector.signals, detector.layout, own, stream.memory, stream.tallies, stream.lanes[WORST], values
    )
    # The last vector may reach into the oldest row, which is not used.
    for lane in range(0, width, WIDE):
        store(stream.recent, (place, lane), load(values, lane))
    stream.recent_times[age & (RECENT_TIMES - 1)], progress[at.AGE] = own.time, age + 1

    # While no reading halts, `stuck` and `missing` are at rest, and charting them would change nothing.
    charts, machine, lone = charts_of(stream), SENSOR_SIGNALS * width, detector.lone
    ratios = take_in(charts, values, 0, STUCK * width, age, lone)
    if own.halts:
        ratios = maximum(ratios, take_in(charts, values, STUCK * width, machine, age, lone))
    share = largest(maximum(ratios, take_in(charts, values, machine, machine + WIDE, age, lone)))
    if not (age + 1) % EVERY:
        has_modes = len(detector.readings.centres) > 1
        mode = own.mode if has_modes and age - progress[at.MODE_AGE] >= 2 else -1
        turns = (age + 1) // EVERY - progress[at.SUMS_AGE] // EVERY
        add_slowly(charts, STUCK * width, detector.scales, mode, age + 1, turns, share)
    return float(max(share, charts.highest[0]))


@inline
def _close_window(detector: Detector, stream: Streams, verdicts: Verdicts, window: int) -> None:
    progress, lane = stream.progress, detector.layout.lanes[BALANCE]
    if progress[at.OPEN] and not stream.lanes[WORST, lane]:
        progress[at.CALM_SINCE] = progress[at.AGE]
    memory, age = stream.tallies[detector.layout.tallies[BALANCE] :], progress[at.AGE]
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
    values: Singles,
    ratios: Singles,
    place: Ints,
    eights: tuple[int, ...],
) -> int:
    """Go on from `place`, until the block ends or a stream needs a decision after the row before `place`.

    `eights` is the detector's.
    """
    bounds, sensors = detector.bounds, WIDTH * len(eights) if len(eights) else streams.last_row.shape[1]
    errors = detector.layout.lanes[ERROR], detector.layout.lanes[ERROR + 1]
    for piece in range(place[PIECE], len(pieces.slot)):
        stream = _stream_of(streams, pieces.slot[piece], sensors)
        progress = stream.progress
        for row in range(max(pieces.start[piece], place[ROW]), pieces.stop[piece]):
            time, task = block.times[np.uint64(row)], NOTHING
            _look_ahead(block, row, sensors)
            if not progress[at.AGE]:
                first_episode(stream, start, bounds, policy, time)
            ratio = _take_row(detector, stream, block, row, values)
            if ratio >= 1 or progress[at.OPEN]:
                task, ratio = judge(stream, bounds, detector.layout.lanes[STUCK], policy, ratios, time)
                verdicts.row_drift[row] = ratio
            stream.figures[at.DRIFT] = max(stream.figures[at.DRIFT], ratio)
            is_over = not progress[at.OPEN] and episode_is_over(progress, start, policy, time)
            if is_over and end_episode(stream, start, bounds, policy, errors, time):
                task = CHANGES
            if task != NOTHING:
                place[PIECE], place[ROW] = piece, row + 1
                return task
        if pieces.closes[piece]:
            _close_window(detector, stream, verdicts, place[WINDOW])
            place[WINDOW] += 1
    return NOTHING
