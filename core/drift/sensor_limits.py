"""Calibrates the signals of the sensors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift import sensors
from bsimon.core.drift.allowances import WANDER_MARGIN, Allowances
from bsimon.core.drift.calibration import Calibration
from bsimon.core.drift.limits import LENGTHS, Nature, Scatter
from bsimon.core.drift.sensor_fit import FEW_ROWS, members_of
from bsimon.core.drift.sensors import (
    CAP,
    ERROR,
    LEVEL,
    MISFIT,
    MISSING,
    MODE_SIGNALS,
    SHARES,
    SIZES,
    SPREAD,
    STEP,
    STUCK,
    SensorModel,
    Trace,
)
from bsimon.core.scaler import Scaler
from bsimon.core.simd import WIDTH, pad

_BUDGET_SHARE = 0.5

_PREDICTOR_ERROR = 8.0
_DROPOUT_ROWS = 6
_LONGEST_ECHO = 4
"""For how many rows a fading shock may upset changes and errors."""
_LONG_VISIT = 4
"""Times the mean."""
_FEW_MODES = 8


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
    def allowances(self) -> Allowances:
        return Allowances(self.model, self.scaler, self.pooled[1])

    def calibrate_modes(self) -> None:
        history, modes, typical = self.calibration.history, self.calibration.layout.modes, self.model.typical
        centre, pooled = self.pooled
        if modes == 1:
            allowance = self.allowances.in_mode(0, history.points[history.modes == 0], pooled)
            self._set(0, centre, pooled, self.memory, pooled.rows, allowance, typical[0])
            return

        members = members_of(history.modes, modes)
        common = np.array([len(rows) >= pooled.rows / modes / 2 for rows in members])
        widest, variance = np.zeros(self.jolt.shape), pooled.variance
        for mode, rows in enumerate(members):
            if len(rows) >= FEW_ROWS:
                own, scatter = self.calibration.measure(
                    self.series[rows], rows, self.jolt.ravel(), pooled.rows
                )
                allowance = self.allowances.in_mode(mode, history.points[rows], scatter)
                self._set(mode, own, scatter, self._memory_in(rows), len(rows), allowance, typical[mode])
                widest = np.maximum(widest, allowance)
                # The pool's mix varies, and a sensor that rests in one mode has all its variance in others.
                variance = np.maximum(variance, scatter.variance * (common[mode] and modes <= _FEW_MODES))
        widest = np.maximum(widest, self.allowances.in_mode(int(common.argmax()), history.points, pooled))
        pooled = replace(pooled, variance=variance)
        gain = self._set(
            modes, centre, pooled, self.memory, pooled.rows / modes, widest, typical[common].max(0)
        )
        # Within one visit, the pool would only repeat that mode's own test, on limits that fit it less.
        gain[:, 2 * history.dwell > LENGTHS] = 0

    @cached_property
    def persistence(self) -> Floats:
        """(D,) each level's correlation from one row to the next, within a visit."""
        changes = self.model.compression[:, sensors.CHANGE, sensors.GAIN] ** -2
        return np.asarray(np.clip(1 - np.median(changes, axis=0) / 2, 0, 1 - 1 / self.pooled[1].rows))

    @cached_property
    def level_memory(self) -> Floats:
        return np.asarray(
            np.maximum(self.known_memory[LEVEL], (1 + self.persistence) / (1 - self.persistence))
        )

    def _memory_in(self, rows: Ints) -> Floats:
        """`memory` on the clock of the mode with these rows. Noise forgets while the machine is elsewhere."""
        gaps, counts = np.unique(np.diff(rows), return_counts=True)

        def on_this_clock(correlation: Floats) -> Floats:
            return np.asarray(correlation[..., None] ** gaps @ counts / max(counts.sum(), 1))

        known = self.known_memory
        kept = on_this_clock((known - 1) / (known + 1))
        memory = 1 + (self.memory - 1) * 2 * kept / (1 - kept) / np.maximum(known - 1, 1e-9)
        # Few visits can hide what neighbouring rows show. And one long visit can fill a short average.
        lengths, visits = np.append(LENGTHS, len(rows))[:, None], 1 + counts[gaps > 1].sum()
        within = lengths <= _LONG_VISIT * len(rows) / visits
        kept = (
            np.where(within, self.persistence, on_this_clock(self.persistence))
            * (lengths - 1)
            / (lengths + 1)
        )
        memory[:, [LEVEL, SPREAD]] = np.maximum(
            memory[:, [LEVEL, SPREAD]], ((1 + kept) / (1 - kept))[:, None]
        )
        return np.asarray(memory)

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
        fading = (model.cap < sensors.LEVEL_CAP) * (self.level_memory - 1)
        jolts[:], jolts[SHARES] = 2 + np.minimum(fading / 2, _LONGEST_ECHO), _DROPOUT_ROWS
        jolts[[LEVEL, SPREAD]] = 1 + fading
        floor[:], floor[SIZES + SHARES] = np.inf, typical[SIZES + SHARES]
        is_size = np.isin(np.arange(MODE_SIGNALS), SIZES)[:, None] & (typical > 0.3)
        nature = Nature(self.jolt.ravel(), jolts.ravel(), allowance.ravel(), floor.ravel(), is_size.ravel())

        gain = self.calibration.set(group, centre, scatter, nature, self.z)
        shares = MISSING * len(model.cap)
        gain[..., :shares] /= np.resize(np.where(model.wanders, WANDER_MARGIN, 1), shares)
        gain[0, :, shares:] = 0  # Fewer gaps or repeats than before are no fault.
        return gain

    def calibrate_reach(self) -> None:
        calibration, model, reach = self.calibration, self.model, self.trace.overall[:, sensors.REACH :]
        jolt = np.where(model.wanders, sensors.REACH_CAP, model.cap * model.inputs * bool(model.settling))
        if jolt.any():
            rows = np.flatnonzero(calibration.history.ages >= model.settling)
            centre, scatter = calibration.measure(reach[rows], rows, jolt)
            nature = Nature(jolt, 1, self.allowances.of_reach(reach))
            # It is 0 until a machine has settled, so 0 must be normal.
            calibration.set(calibration.layout.overall, 0 * centre, scatter, nature, self.z, sensors.REACH)

    def calibrate_whole_rows(self) -> None:
        calibration, inputs = self.calibration, self.model.inputs.sum()
        traits = np.zeros((WIDTH, 3))
        traits[sensors.NEW_STATE] = 1, 1, 0
        if inputs > 1:
            traits[sensors.FAR] = 1, 2 + self.level_memory.max(), self.allowances.of_far_rows
            traits[sensors.ALL_MISFIT] = CAP * inputs, 2, self.allowances.of_all_misfits
        jolt, jolts, allowance = traits.T
        rows = np.arange(len(self.trace.overall))
        centre, scatter = calibration.measure(self.trace.overall[:, :WIDTH], rows, jolt)
        nature = Nature(jolt, jolts, allowance, np.where(jolt == 1, centre, np.inf))
        calibration.set(calibration.layout.overall, centre, scatter, nature, self.z)[0] = 0
