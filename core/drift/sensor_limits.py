"""Calibrates the signals of the sensors."""

from dataclasses import replace

import numpy as np

from core.arrays import Floats
from core.drift import sensors
from core.drift.calibration import Calibration
from core.drift.limits import LENGTHS, Nature, Scatter
from core.drift.sensor_fit import FEW_ROWS, members_of
from core.drift.sensors import CAP, ERROR, LEVEL, MISFIT, MODE_SIGNALS, SPREAD, STEP, SensorModel, Trace
from core.scaler import Scaler
from core.simd import WIDTH, pad

BUDGET_SHARE = 0.5

# Real sensors always creep a little, and a short or unsettled baseline has not shown by how much.
_LEVEL_ALLOWANCE = 0.5
_SIZE_ALLOWANCE = 0.15
_SETTLED_ROWS = 2000
_UNSETTLED = 1.0
_WANDER_MARGIN = 2.0
_REACH_MARGIN = 1.5
_SHOCK = 0.5
_PREDICTOR_ERROR = 4.0

_IS_SIZE = np.isin(np.arange(MODE_SIGNALS), [SPREAD, STEP, MISFIT])[:, None]


def calibrate_sensors(calibration: Calibration, model: SensorModel, trace: Trace, scaler: Scaler) -> None:
    layout, features = calibration.layout, len(scaler.centre)
    # A mode's signals stand for all modes', as only one of them gets each row. Their pool counts again.
    z = calibration.quantile(BUDGET_SHARE, features * (MODE_SIGNALS * min(layout.modes, 2) + 1))
    slack = max(np.sqrt(_SETTLED_ROWS / len(trace.overall)), 1) * (_UNSETTLED if model.wanders.any() else 1)
    level_memory = _calibrate_modes(calibration, model, trace, scaler, z, slack) if features else np.zeros(0)
    _calibrate_overall(calibration, model, trace, scaler, z, slack, level_memory)


def _calibrate_modes(
    calibration: Calibration, model: SensorModel, trace: Trace, scaler: Scaler, z: float, slack: float
) -> Floats:
    """Returns how many rows of each sensor's level count as one."""
    history, modes, width = calibration.history, calibration.layout.modes, calibration.layout.width
    present = pad(np.isfinite(history.points[:, : len(scaler.centre)]).any(axis=0))
    steady = 1 - model.wanders
    jolt = np.zeros((MODE_SIGNALS, width))
    jolt[LEVEL], jolt[SPREAD], jolt[STEP] = model.cap * present, model.cap * present * steady, CAP * present
    jolt[ERROR], jolt[MISFIT] = CAP * model.inputs * steady, CAP * model.inputs

    series, labelled = trace.by_mode.reshape(len(history.labels), -1), np.flatnonzero(history.labels >= 0)
    centre, pooled = calibration.measure(series[labelled], labelled, jolt.ravel())
    # A mode's few rows can hide a memory that all rows together show; a spread's is at most its level's.
    memory = pooled.memory.reshape(-1, MODE_SIGNALS, width).copy()
    memory[:, SPREAD] = np.maximum(memory[:, SPREAD], memory[:, LEVEL])
    # A spike is one row of level and two of change and of error. A heavy shock takes a while to fade.
    shock_rows = _SHOCK * (memory[pooled.measured - 1, LEVEL] - 1) * (model.cap < sensors.LEVEL_CAP)
    jolts = np.array([1 + shock_rows, 1 + shock_rows, *np.full((3, width), 2.0)])
    margin = np.tile(np.where(model.wanders, _WANDER_MARGIN, 1), MODE_SIGNALS)

    # A predictor's own error adds about (weights / rows) of variance, which is as slow as its inputs are.
    slowness = np.minimum(memory[:-1, LEVEL] / LENGTHS[:, None], 1) @ model.inputs
    misfit = _PREDICTOR_ERROR * np.outer(slowness, np.repeat(np.arange(MODE_SIGNALS) == ERROR, width))

    def widened(scatter: Scatter, rows: float) -> Scatter:
        floor = memory.reshape(scatter.memory.shape)
        return replace(scatter, memory=np.maximum(scatter.memory, floor), misfit=misfit / rows)

    def nature(allowance: Floats, typical: Floats) -> Nature:
        floor = np.where(_IS_SIZE, typical, np.inf).ravel()
        return Nature(jolt.ravel(), jolts.ravel(), allowance.ravel(), floor, np.isfinite(floor) & (floor > 0.3))

    allowances = []
    for mode, rows in enumerate(members_of(history.labels, modes)):
        allowances.append(_allowances(model, mode, history.points[rows], scaler, slack))
        if len(rows) >= FEW_ROWS:
            own, scatter = calibration.measure(series[rows], rows, jolt.ravel()) if modes > 1 else (centre, pooled)
            scatter = widened(scatter, len(rows))
            calibration.set(mode, own, scatter, nature(allowances[-1], model.typical[mode]), z)[:] /= margin
    if modes > 1:
        scatter = widened(pooled, len(labelled) / modes)
        typical = model.typical[history.labels[labelled]].mean(axis=0)
        gain = calibration.set(modes, centre, scatter, nature(np.max(allowances, axis=0), typical), z)
        # Within one visit, the pool would only repeat that mode's own test, on limits that fit it less.
        dwell = len(labelled) / (1 + np.count_nonzero(np.diff(history.labels)))
        gain *= (LENGTHS >= 2 * dwell)[:, None] / margin
    return np.asarray(memory[pooled.measured - 1, LEVEL])


def _allowances(model: SensorModel, mode: int, points: Floats, scaler: Scaler, slack: float) -> Floats:
    """The least lasting shift that counts, for each of a mode's signals: (MODE_SIGNALS, D)."""
    allowance = slack * np.where(_IS_SIZE, _SIZE_ALLOWANCE, _LEVEL_ALLOWANCE) * np.ones_like(model.wanders)
    if not len(points):
        return allowance
    gain, offset = model.compression[mode, sensors.DEVIATION, :2]
    # A sensor that was warming up may level off, and then its climb in the baseline is no longer there.
    allowance[LEVEL] += 2 * np.abs(offset) * model.wanders
    # A sensor that all but never moved may have been sitting just short of its next step.
    resting = (points == np.sort(points, axis=0)[len(points) // 2]).mean(axis=0) >= 0.99
    steps = pad(scaler.resolution * np.where(scaler.varies, 1.5, 2.5))
    return np.asarray(np.maximum(allowance, resting * steps * gain * np.array([[1], [1], [2], [2], [2]])))


def _calibrate_overall(
    calibration: Calibration,
    model: SensorModel,
    trace: Trace,
    scaler: Scaler,
    z: float,
    slack: float,
    level_memory: Floats,
) -> None:
    layout, inputs = calibration.layout, model.inputs.sum()
    together = inputs * (inputs > 1)
    by_feature = np.zeros((3, sensors.FEATURE_SIGNALS, layout.width))
    whole = np.zeros((3, WIDTH))
    for target, jolt_jolts_allowance in (
        (by_feature[:, sensors.MISSING], (pad(np.ones(len(scaler.centre))), 8, 0.1)),
        (by_feature[:, sensors.STUCK], (pad(scaler.varies * 1.0), 8, 0.2 * slack)),
        (by_feature[:, sensors.REACH], (sensors.REACH_CAP * model.wanders, 1, 0)),
        (whole[:, sensors.FAR], (1, 2 + level_memory.max(initial=0), 0.02)),
        (whole[:, sensors.ALL_MISFIT], (CAP * together, 2, slack * _SIZE_ALLOWANCE * inputs)),
        (whole[:, sensors.NEW_STATE], (1, 1, 0)),
    ):
        target[0], target[1], target[2] = jolt_jolts_allowance
    jolt, jolts, allowance = np.hstack([by_feature.reshape(3, -1), whole])

    centre, scatter = calibration.measure(trace.overall, np.arange(len(trace.overall)), jolt)
    reach = slice(sensors.REACH * layout.width, layout.whole)
    floor = np.where(jolt == 1, centre, np.inf)
    gain = calibration.set(layout.overall, centre, scatter, Nature(jolt, jolts, allowance, floor), z)
    gain[..., reach] /= _REACH_MARGIN
    # Fewer gaps, repeats or far rows than before are no fault.
    gain[0, :, : reach.start] = gain[0, :, reach.stop :] = 0
