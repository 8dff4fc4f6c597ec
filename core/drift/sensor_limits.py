"""Calibrates the signals of the sensors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.arrays import Floats
from core.drift import sensors
from core.drift.calibration import Calibration
from core.drift.limits import LENGTHS, Nature, Scatter
from core.drift.sensor_fit import FEW_ROWS, members_of
from core.drift.sensors import (
    CAP,
    ERROR,
    LEVEL,
    MISFIT,
    MISSING,
    MODE_SIGNALS,
    SPREAD,
    STEP,
    STUCK,
    SensorModel,
    Trace,
)
from core.scaler import Scaler
from core.simd import WIDTH, pad

_BUDGET_SHARE = 0.5

# Real sensors always creep a little. These are in standard deviations, and the last in shares of rows.
_LEVEL_ALLOWANCE = 0.5
_SIZE_ALLOWANCE = 0.15
_SHARE_ALLOWANCE = 0.15
_SETTLED_SAMPLES = 300
"""With fewer independent samples than this, a baseline has not shown how far a level creeps."""
_SETTLED_ROWS = 1000
_STEADY_MEMORY = 1.5
_MOST_SLACK = 4.0

_WANDER_MARGIN = 2.0
_REACH_MARGIN = 1.5
_PREDICTOR_ERROR = 4.0
_DROPOUT_ROWS = 6
_SIZES = [SPREAD, STEP, MISFIT]
_SHARES = [MISSING, STUCK]


def calibrate_sensors(calibration: Calibration, model: SensorModel, trace: Trace, scaler: Scaler) -> None:
    limits = _SensorLimits(calibration, model, trace, scaler)
    if len(scaler.centre):
        limits.calibrate_modes()
        limits.calibrate_reach()
    limits.calibrate_whole_rows()


@dataclass(frozen=True)
class _SensorLimits:
    calibration: Calibration
    model: SensorModel
    trace: Trace
    scaler: Scaler

    @cached_property
    def z(self) -> float:
        # One mode's signals stand for all modes', as only one gets each row. Their pool counts again.
        groups = min(self.calibration.layout.modes, 2)
        return self.calibration.quantile(_BUDGET_SHARE, len(self.scaler.centre) * 5 * groups)

    @cached_property
    def jolt(self) -> Floats:
        """(MODE_SIGNALS, D)."""
        model, features = self.model, len(self.scaler.centre)
        present = pad(np.isfinite(self.calibration.history.points[:, :features]).any(axis=0))
        steady = 1 - model.wanders
        jolt = np.zeros(model.typical.shape[1:])
        jolt[LEVEL], jolt[SPREAD], jolt[STEP] = (
            model.cap * present,
            model.cap * present * steady,
            CAP * present,
        )
        jolt[ERROR], jolt[MISFIT] = CAP * model.inputs * steady, CAP * model.inputs
        jolt[MISSING], jolt[STUCK] = present, pad(self.scaler.varies)
        return jolt

    @cached_property
    def series(self) -> Floats:
        return self.trace.by_mode.reshape(len(self.trace.overall), self.jolt.size)

    @cached_property
    def pooled(self) -> tuple[Floats, Scatter]:
        rows = np.flatnonzero(self.calibration.history.modes >= 0)
        series = self.series if len(rows) == len(self.series) else self.series[rows]
        return self.calibration.measure(series, rows, self.jolt.ravel())

    @cached_property
    def memory(self) -> Floats:
        """(len(LENGTHS) + 1, MODE_SIGNALS, D) over all modes: one mode's few rows can hide it."""
        memory = self.pooled[1].memory.reshape(len(LENGTHS) + 1, *self.jolt.shape).copy()
        memory[:, SPREAD] = np.maximum(memory[:, SPREAD], memory[:, LEVEL])
        return memory

    @cached_property
    def known_memory(self) -> Floats:
        return np.asarray(self.memory[self.pooled[1].measured - 1])

    @cached_property
    def slack(self) -> float:
        """By how much to widen allowances on a machine that is not steady.

        However slow a steady process is, the size of its prediction errors has no memory.
        """
        memory = self.known_memory[MISFIT, self.model.inputs > 0]
        return (
            float(np.clip(np.sqrt(np.quantile(memory, 0.75) / _STEADY_MEMORY), 1, _MOST_SLACK))
            if len(memory)
            else 1
        )

    def calibrate_modes(self) -> None:
        history, modes = self.calibration.history, self.calibration.layout.modes
        members = members_of(history.modes, modes)
        allowances = [self._allowance(mode, history.points[rows]) for mode, rows in enumerate(members)]
        for mode, rows in enumerate(members):
            if len(rows) >= FEW_ROWS or modes == 1:
                own = (
                    self.calibration.measure(self.series[rows], rows, self.jolt.ravel())
                    if modes > 1
                    else self.pooled
                )
                self._set(mode, *own, len(rows), allowances[mode], self.model.typical[mode])
        if modes > 1:
            sizes = np.array([len(rows) for rows in members])
            typical = np.average(self.model.typical, axis=0, weights=sizes)
            gain = self._set(modes, *self.pooled, sizes.mean(), np.max(allowances, axis=0), typical)
            # Within one visit, the pool would only repeat that mode's own test, on limits that fit it less.
            gain[:, 2 * history.dwell > LENGTHS] = 0

    def _set(
        self, group: int, centre: Floats, scatter: Scatter, rows: float, allowance: Floats, typical: Floats
    ) -> Floats:
        """`rows` is how many a predictor was fitted on. Returns the gains."""
        model = self.model
        # A predictor's own error adds about (weights / rows) of variance, which is as slow as its inputs.
        slowness = np.minimum(self.memory[:-1, LEVEL] / LENGTHS[:, None], 1) @ model.inputs
        touched, jolts, floor = np.zeros((3, *self.jolt.shape))
        touched[ERROR], touched[MISFIT] = 1, 0.25
        misfit = np.outer(slowness, touched) * _PREDICTOR_ERROR / rows
        memory = np.maximum(scatter.memory, self.memory.reshape(scatter.memory.shape))

        # A spike is one row of level, and two of change and of error. A heavy shock takes a while to fade.
        jolts[:], jolts[_SHARES] = 2, _DROPOUT_ROWS
        jolts[[LEVEL, SPREAD]] = np.where(
            model.cap < sensors.LEVEL_CAP, (1 + self.known_memory[LEVEL]) / 2, 1
        )
        floor[:], floor[_SIZES + _SHARES] = np.inf, typical[_SIZES + _SHARES]
        is_size = np.isin(np.arange(MODE_SIGNALS), _SIZES)[:, None] & (typical > 0.3)
        nature = Nature(self.jolt.ravel(), jolts.ravel(), allowance.ravel(), floor.ravel(), is_size.ravel())

        gain = self.calibration.set(
            group, centre, replace(scatter, memory=memory, misfit=misfit), nature, self.z
        )
        shares = MISSING * len(model.cap)
        gain[..., :shares] /= np.resize(np.where(model.wanders, _WANDER_MARGIN, 1), shares)
        gain[0, :, shares:] = 0  # Fewer gaps or repeats than before are no fault.
        return gain

    def _allowance(self, mode: int, points: Floats) -> Floats:
        """The least lasting shift that counts, for each of a mode's signals: (MODE_SIGNALS, D)."""
        rows = self.pooled[1].rows
        creep = np.clip(_SETTLED_SAMPLES * self.memory[-1, LEVEL] / rows, self.slack, 1.5 * _MOST_SLACK)
        level, slack = _LEVEL_ALLOWANCE * creep, max(self.slack, min(_SETTLED_ROWS / rows, _MOST_SLACK))
        allowance = np.zeros_like(self.jolt)
        allowance[[LEVEL, ERROR]], allowance[_SIZES] = level, _SIZE_ALLOWANCE * slack
        allowance[MISSING], allowance[STUCK] = _SHARE_ALLOWANCE, _SHARE_ALLOWANCE * slack
        # A level that may creep takes the spread about its old centre along.
        allowance[[SPREAD, MISFIT]] = np.maximum(allowance[SPREAD], np.outer([1, 0.5], level - 0.6))
        if not len(points):
            return allowance

        gain, offset = self.model.compression[mode, sensors.DEVIATION, :2]
        # A sensor that was warming up may level off, and then its climb in the baseline is gone.
        allowance[LEVEL] += 2 * np.abs(offset) * self.model.wanders
        # One that all but never moved may have been sitting just short of its next step.
        resting = (points == np.sort(points, axis=0)[len(points) // 2]).mean(axis=0) >= 0.99
        step = resting * gain * pad(self.scaler.resolution * np.where(self.scaler.varies, 1.5, 2.5))
        allowance[:MISSING] = np.maximum(allowance[:MISSING], np.outer([1, 1, 2, 2, 2], step))
        return allowance

    def calibrate_reach(self) -> None:
        calibration, model = self.calibration, self.model
        jolt = np.where(model.wanders, sensors.REACH_CAP, model.cap * model.inputs * bool(model.settling))
        if jolt.any():
            rows = np.flatnonzero(calibration.history.ages >= model.settling)
            centre, scatter = calibration.measure(self.trace.overall[rows, sensors.REACH :], rows, jolt)
            nature = Nature(jolt, 1, self.slack * _LEVEL_ALLOWANCE)
            # It is 0 until a machine has settled, so 0 must be normal.
            gain = calibration.set(
                calibration.layout.overall, 0 * centre, scatter, nature, self.z, sensors.REACH
            )
            gain /= np.where(model.wanders, _REACH_MARGIN, 1)

    def calibrate_whole_rows(self) -> None:
        calibration, inputs = self.calibration, self.model.inputs.sum()
        traits = np.zeros((WIDTH, 3))
        traits[sensors.NEW_STATE] = 1, 1, 0
        if inputs > 1:
            traits[sensors.FAR] = 1, 2 + self.known_memory[LEVEL].max(), 0.02 * self.slack
            traits[sensors.ALL_MISFIT] = CAP * inputs, 2, self.slack * _SIZE_ALLOWANCE * inputs
        jolt, jolts, allowance = traits.T
        rows = np.arange(len(self.trace.overall))
        centre, scatter = calibration.measure(self.trace.overall[:, :WIDTH], rows, jolt)
        nature = Nature(jolt, jolts, allowance, np.where(jolt == 1, centre, np.inf))
        calibration.set(calibration.layout.overall, centre, scatter, nature, self.z)[0] = 0
