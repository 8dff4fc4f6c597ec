"""Calibrates the signals of the sensors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from core.arrays import Floats, Ints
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
_SIZE_ALLOWANCE = 0.25
_SHARE_ALLOWANCE = 0.15
_SETTLED_SAMPLES = 300
"""With fewer independent samples than this, a baseline has not shown how far a level creeps."""
_SETTLED_ROWS = 1000
_STEADY_MEMORY = 1.5
_MOST_SLACK = 6.0
_UNSETTLED = 1.5
_MOST_SIZE = 1.0

_WANDER_MARGIN = 2.0
_WALK_DEVIATIONS = 5.0
_PREDICTOR_ERROR = 8.0
_DROPOUT_ROWS = 6
_LONGEST_ECHO = 4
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
    def z(self) -> Floats:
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
        least = _UNSETTLED if self.model.wanders.any() else 1
        pooled = self.pooled[1]
        offsets = np.resize(pooled.between / pooled.variance, self.jolt.shape) * LENGTHS[pooled.measured - 1]
        memory = (self.known_memory - offsets)[MISFIT, self.model.inputs > 0]
        return float(np.clip(np.median(memory) / _STEADY_MEMORY, least, _MOST_SLACK)) if len(memory) else 1

    def calibrate_modes(self) -> None:
        history, modes = self.calibration.history, self.calibration.layout.modes
        members = members_of(history.modes, modes)
        allowances = [self._allowance(mode, history.points[rows]) for mode, rows in enumerate(members)]
        for mode, rows in enumerate(members):
            if len(rows) >= FEW_ROWS or modes == 1:
                own = (
                    self.calibration.measure(self.series[rows], rows, self.jolt.ravel(), len(self.series))
                    if modes > 1
                    else self.pooled
                )
                self._set(
                    mode, *own, self._memory_in(rows), len(rows), allowances[mode], self.model.typical[mode]
                )
        if modes > 1:
            sizes = np.array([len(rows) for rows in members])
            typical = np.average(self.model.typical, axis=0, weights=sizes)
            gain = self._set(
                modes, *self.pooled, self.memory, sizes.mean(), np.max(allowances, axis=0), typical
            )
            # Within one visit, the pool would only repeat that mode's own test, on limits that fit it less.
            gain[:, 2 * history.dwell > LENGTHS] = 0

    def _memory_in(self, rows: Ints) -> Floats:
        """`memory` on the clock of the mode with these rows. Noise forgets while the machine is elsewhere."""
        gaps, counts = np.unique(np.diff(rows), return_counts=True)
        kept = (self.known_memory - 1) / (self.known_memory + 1)
        kept = kept[..., None] ** gaps @ counts / max(counts.sum(), 1)
        return np.asarray(
            1 + (self.memory - 1) * 2 * kept / (1 - kept) / np.maximum(self.known_memory - 1, 1e-9)
        )

    def _set(
        self,
        group: int,
        centre: Floats,
        scatter: Scatter,
        memory: Floats,
        rows: float,
        allowance: Floats,
        typical: Floats,
    ) -> Floats:
        """`rows` is how many a predictor was fitted on. Returns the gains."""
        model = self.model
        # A predictor's own error adds about (weights / rows) of variance, which is as slow as its inputs.
        slowness = np.minimum(memory[:-1, LEVEL] / LENGTHS[:, None], 1) @ model.inputs
        touched, jolts, floor = np.zeros((3, *self.jolt.shape))
        touched[ERROR], touched[MISFIT] = 1, 0.25
        misfit = np.outer(slowness, touched) * _PREDICTOR_ERROR / rows
        # Standardised signals are alike in all modes, and one mode's few rows can hide a memory or a tail.
        pooled, alike = self.pooled[1], np.arange(self.jolt.size) < MISSING * len(model.cap)
        variance = np.maximum(scatter.variance, pooled.variance * alike)
        skew = np.maximum(scatter.skew, pooled.skew * alike)
        memory = np.maximum(scatter.memory, memory.reshape(scatter.memory.shape) * alike)
        scatter = replace(scatter, variance=variance, skew=skew, memory=memory, misfit=misfit)

        # A spike is one row of level, and two of change and of error. A heavy shock takes a while to fade.
        fading = (model.cap < sensors.LEVEL_CAP) * (self.known_memory[LEVEL] - 1) / 2
        jolts[:], jolts[_SHARES] = 2 + np.minimum(fading, _LONGEST_ECHO), _DROPOUT_ROWS
        jolts[[LEVEL, SPREAD]] = 1 + fading
        floor[:], floor[_SIZES + _SHARES] = np.inf, typical[_SIZES + _SHARES]
        is_size = np.isin(np.arange(MODE_SIGNALS), _SIZES)[:, None] & (typical > 0.3)
        nature = Nature(self.jolt.ravel(), jolts.ravel(), allowance.ravel(), floor.ravel(), is_size.ravel())

        gain = self.calibration.set(group, centre, scatter, nature, self.z)
        shares = MISSING * len(model.cap)
        gain[..., :shares] /= np.resize(np.where(model.wanders, _WANDER_MARGIN, 1), shares)
        gain[0, :, shares:] = 0  # Fewer gaps or repeats than before are no fault.
        return gain

    def _allowance(self, mode: int, points: Floats) -> Floats:
        """The least lasting shift that counts, for each of a mode's signals: (MODE_SIGNALS, D)."""
        rows = self.pooled[1].rows
        creep = np.clip(_SETTLED_SAMPLES * self.memory[-1, LEVEL] / rows, self.slack, _MOST_SLACK)
        level, slack = _LEVEL_ALLOWANCE * creep, max(self.slack, min(_SETTLED_ROWS / rows, _MOST_SLACK))
        allowance = np.zeros_like(self.jolt)
        allowance[[LEVEL, ERROR]], allowance[_SIZES] = level, min(_SIZE_ALLOWANCE * slack, _MOST_SIZE)
        allowance[MISSING], allowance[STUCK] = _SHARE_ALLOWANCE, _SHARE_ALLOWANCE * min(slack, 4)
        # A level that may creep takes the spread about its old centre along.
        allowance[[SPREAD, MISFIT]] = np.maximum(allowance[SPREAD], np.outer([1, 0.5], level - 0.6))
        if not len(points):
            return allowance

        gain, offset = self.model.compression[mode, sensors.DEVIATION, :2]
        # A sensor that was warming up may level off, and then its climb in the baseline is gone.
        allowance[LEVEL] += 2 * np.abs(offset) * self.model.wanders
        allowance[LEVEL] /= np.where(self.model.wanders, _WANDER_MARGIN, 1)  # It needs no margin.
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
            # A random walk may by chance have stayed close. Its steps, which the track has taken, tell more.
            unit = 1 / model.compression[:, sensors.DEVIATION, sensors.GAIN].min(axis=0)
            steps = (
                self.pooled[1].variance[: len(unit)]
                * self.known_memory[LEVEL]
                * (unit / sensors.TRACK_ROWS) ** 2
            )
            walk = _WALK_DEVIATIONS * np.sqrt(steps * model.horizon)
            nature = Nature(jolt, 1, np.where(model.wanders, walk, _LEVEL_ALLOWANCE))
            # It is 0 until a machine has settled, so 0 must be normal.
            calibration.set(calibration.layout.overall, 0 * centre, scatter, nature, self.z, sensors.REACH)

    def calibrate_whole_rows(self) -> None:
        calibration, inputs = self.calibration, self.model.inputs.sum()
        traits = np.zeros((WIDTH, 3))
        traits[sensors.NEW_STATE] = 1, 1, 0
        if inputs > 1:
            traits[sensors.FAR] = 1, 2 + self.known_memory[LEVEL].max(), 0.05 * self.slack
            traits[sensors.ALL_MISFIT] = (
                CAP * inputs,
                2,
                min(self.slack * _SIZE_ALLOWANCE, _MOST_SIZE) * inputs,
            )
        jolt, jolts, allowance = traits.T
        rows = np.arange(len(self.trace.overall))
        centre, scatter = calibration.measure(self.trace.overall[:, :WIDTH], rows, jolt)
        nature = Nature(jolt, jolts, allowance, np.where(jolt == 1, centre, np.inf))
        calibration.set(calibration.layout.overall, centre, scatter, nature, self.z)[0] = 0
