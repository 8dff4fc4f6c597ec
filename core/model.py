"""Everything that scoring needs from a baseline and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.baseline import Baseline, covers_a_week, label, learn_baseline
from bsimon.core.drift.detector import fit_detector
from bsimon.core.drift.history import History
from bsimon.core.drift.incidents import Incidents
from bsimon.core.drift.policy import choose_policy
from bsimon.core.drift.readings import fit_readings
from bsimon.core.drift.rehearsal import rehearse
from bsimon.core.drift.signals.base import Lesson
from bsimon.core.drift.tuning import TUNING, Tuning
from bsimon.core.geometry import Geometry, fit_geometry
from bsimon.core.groups import spread_within
from bsimon.core.panes import Panes
from bsimon.core.quantiles import median
from bsimon.core.regimes.model import Regimes
from bsimon.core.rows import Rows
from bsimon.core.scaler import Scaler
from bsimon.core.screening import find_sentinels
from bsimon.core.settings import Settings
from bsimon.core.simd import realigned
from bsimon.core.span import Span
from bsimon.core.timeline import HOUR
from bsimon.core.window import Windows

_WINDOWS_IN_BASELINE = 4
_FEWEST_WINDOWS = 3
_LONGEST_WINDOW = 5000
_STEPS_IN_WINDOW = 20
_STRETCHES = 6
_RESAMPLED_WINDOWS = 60
_RESAMPLED_CELLS = 4_000_000
_BLOCK_ROWS = 1 << 14
"""So many of those are gathered at a time, which then stay in the processor's cache."""


@dataclass(frozen=True)
class Model:
    window: Span
    step: Span
    scaler: Scaler
    regimes: Regimes
    geometry: Geometry
    incidents: Incidents
    sentinels: Floats
    """(d,) a value that stands for a missing reading, or NaN."""
    period: float
    """Nanoseconds between the baseline's rows; 0 if unknown."""


def modes_of(regimes: Regimes, labels: Ints) -> Ints:
    """The labels as the detector takes them: cells of one cloud are one mode."""
    return labels if regimes.separated else np.zeros_like(labels)


def fit_model(
    baseline: Baseline,
    settings: Settings,
    context: Sequence[int] = (),
    tuning: Tuning = TUNING,
    indices: Floats | None = None,
) -> Model:
    """`context` lists the features that explain others, and are never a cause.

    `indices`, (3, m), stand in for those of the baseline's windows.
    """
    rows, scaler, regimes = baseline.healthy(), baseline.scaler, baseline.regimes
    streams = baseline.streams[baseline.kept]
    points = scaler.standardise(rows.values)
    labels = label(regimes, points, rows.states)
    filled = regimes.fill(points, labels)
    geometry = fit_geometry(
        filled, labels, regimes.count, scaler, settings.components, settings.volumes, points
    )

    window = settings.window or Span(
        _round_down(min(max(len(rows) // _WINDOWS_IN_BASELINE, 20), _LONGEST_WINDOW))
    )
    step = settings.step or Span(max(window.length // _STEPS_IN_WINDOW, 1), window.timed)
    window_rows = _in_rows(window, rows.times, streams)
    breaks = np.zeros(len(rows), bool) if rows.breaks is None else rows.breaks
    mode_count = regimes.count if regimes.separated else 1
    is_context = np.isin(np.arange(points.shape[1]), context)
    modes, learned = modes_of(regimes, labels), rows.states is None
    sets = (
        mode_count
        if points.shape[1] and (not learned or _move_most_sensors(baseline, points, modes, tuning))
        else 1
    )
    history = History(
        scaler, points, filled, modes, mode_count, sets, learned, breaks, streams, rows.times, is_context
    )

    # A window too long for the baseline gets the band of a shorter one, which is wider.
    trial = max(min(window_rows, len(rows) // _FEWEST_WINDOWS), 1)
    if indices is None:
        indices = _score_baseline(geometry, trial, points, filled, labels)
    pace = window_rows, _in_rows(step, rows.times, streams), settings.lag
    lesson = Lesson(history, fit_readings(history), indices, *pace, settings.false_alarm_rate, tuning)
    detector, policy = realigned(fit_detector(lesson)), choose_policy(lesson, settings)
    incidents = Incidents(
        detector, rehearse(detector, history, policy), policy, scaler, settings.ignore_kinds
    )
    return Model(
        window,
        step,
        scaler,
        regimes,
        geometry,
        incidents,
        find_sentinels(baseline.rows.values, baseline.kept),
        history.period,
    )


def baseline_of_noise(sensors: int) -> Baseline:
    """It takes as few kernels to learn as can be, and they are the same for any number of sensors."""
    values = np.random.default_rng(0).standard_normal((200, sensors))
    return learn_baseline(Rows(values, None, np.zeros(len(values), np.int64), None), Settings(), states=1)


def compile_detector(sensors: int) -> None:
    """Have the detector's kernel compiled for so many sensors, and as few other kernels as can be."""
    fit_model(baseline_of_noise(sensors), Settings(), indices=np.tile(np.linspace(0.4, 0.6, 20), (3, 1)))


def _move_most_sensors(baseline: Baseline, points: Floats, labels: Ints, tuning: Tuning) -> bool:
    """Whether regimes part the typical sensor's readings. If not, one model of all rows is steadier."""
    rows, streams, scaler = baseline.rows, baseline.streams, baseline.scaler
    is_slow = covers_a_week(rows, streams) and _usual_visit(rows.times, labels) >= HOUR
    parted = tuning.parted if is_slow else tuning.parted_briefly
    within = spread_within(points, labels)[: len(scaler.varies)][scaler.varies]
    return bool(len(within) and median(within) * parted < 1)


def _usual_visit(times: Ints | None, labels: Ints) -> float:
    """In nanoseconds."""
    period = 0.0 if times is None else float(np.median(np.diff(times)))
    return period * len(labels) / (1 + np.count_nonzero(np.diff(labels)))


def _round_down(count: int) -> int:
    """To one significant digit."""
    unit: int = 10 ** (len(str(count)) - 1)
    return count // unit * unit


def _in_rows(span: Span, times: Ints | None, streams: Ints) -> int:
    if not span.timed:
        return span.length
    if times is None:
        raise ValueError("a window that is a duration needs a time column, also in the baseline")
    gaps = np.diff(times)[np.diff(streams) == 0]
    # Not the median gap, which is 0 where rows share stamps; nor the mean, which one outage stretches.
    usual = gaps[gaps < span.length]
    return max(round(span.length / usual.mean()), 1) if usual.any() else max(len(usual), 1)


def _score_baseline(geometry: Geometry, window: int, points: Floats, filled: Floats, labels: Ints) -> Floats:
    """The three indices, (3, m), of the baseline's windows and of others pieced together from its stretches.

    A baseline has few windows, and they may all lack, say, the absence of a regime that chance will bring.
    """
    stretch = max(window // _STRETCHES, 1)
    panes = Panes(Span(window), Span(stretch))
    windows = Windows(geometry, panes)
    panes.reserve(1)
    windows.reserve(1)

    random = np.random.default_rng(0)
    rounds = min(_RESAMPLED_WINDOWS, _RESAMPLED_CELLS // (window * max(points.shape[1], 1)))
    starts = random.integers(len(points) - stretch + 1, size=(rounds, _STRETCHES, 1))
    rows = np.append(np.arange(len(points)), starts + np.arange(stretch))
    scored = []
    for own in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS)):
        block, pieces = points.take(own, axis=0), panes.cut(np.zeros(len(own), np.int64), None)
        indices = windows.push(pieces, block, block if filled is points else filled[own], labels[own])
        scored.append(np.array(indices)[:, pieces.row[pieces.closes] >= window])
    return np.hstack(scored)
