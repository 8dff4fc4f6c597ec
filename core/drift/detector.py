"""Calibrates every signal on a baseline, under one false-alarm budget."""

from dataclasses import dataclass

import numpy as np

from bsimon.core.drift.alarm import Pace
from bsimon.core.drift.calibration import Calibration
from bsimon.core.drift.chain import ChainModel, fit_chain
from bsimon.core.drift.chain_limits import calibrate_chain
from bsimon.core.drift.evidence import Gauges
from bsimon.core.drift.history import History
from bsimon.core.drift.layout import Layout, lay_out
from bsimon.core.drift.limits import LENGTHS
from bsimon.core.drift.sensor_fit import fit_sensors
from bsimon.core.drift.sensor_limits import calibrate_sensors
from bsimon.core.drift.sensors import SensorModel
from bsimon.core.scaler import Scaler
from bsimon.core.simd import realigned

_WINDOWS_REMEMBERED = 4
_ROWS_REMEMBERED = 1024


@dataclass(frozen=True)
class Detector:
    layout: Layout
    sensors: SensorModel
    chain: ChainModel
    gauges: Gauges


def _whole_groups(layout: Layout) -> list[int]:
    """Those in which a fault shows for as long as it lasts. In a pool, one regime's fault comes and goes."""
    sensors = [*range(layout.modes), *[layout.overall] * (layout.modes == 1)]
    return [*sensors, *range(layout.entries, layout.routes + layout.states + 1)]


def fit_detector(history: History, scaler: Scaler, lag: int, false_alarm_rate: float, pace: Pace) -> Detector:
    count, width = history.points.shape
    modes, states = history.regimes if width else 1, history.regimes if history.regimes > 1 else 0
    layout, begin, pool = lay_out(width, modes, states)
    signals, longest = begin[-1], min(count, max(_WINDOWS_REMEMBERED * pace.window, _ROWS_REMEMBERED))
    gauges = Gauges(
        begin,
        pool,
        expiry=np.full(len(pool), float(pace.window)),
        recovery=np.zeros(len(pool)),
        by_row=np.arange(len(pool)) <= layout.overall,
        is_whole=np.isin(np.arange(len(pool)), _whole_groups(layout)),
        centre=np.zeros(signals),
        gain=np.zeros((2, len(LENGTHS), signals)),
        noise=np.ones((len(LENGTHS), signals)),
        is_size=np.zeros(signals, bool),
        floor=np.full(signals, np.inf),
        # No one row is evidence, and no average longer than the baseline can be checked against it.
        scales=LENGTHS[1 : max(np.sum(longest >= LENGTHS), 3)],
    )
    calibration = Calibration(
        history, layout, gauges, false_alarm_rate, pace.step, 2 * pace.patience + history.cycle
    )

    sensor_model, trace = fit_sensors(history, modes, scaler, pace.window)
    calibrate_sensors(calibration, sensor_model, trace, scaler)
    chain_model, exits = fit_chain(history.labels, history.breaks, states, lag)
    if states:
        calibrate_chain(calibration, exits)
    return Detector(layout, realigned(sensor_model), realigned(chain_model), realigned(gauges))
