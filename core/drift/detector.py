"""Calibrates every signal on a baseline, under one false-alarm budget."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.drift import chain, sensors
from core.drift.chain import ChainModel, ChainTrace, fit_chain
from core.drift.evidence import Gauges
from core.drift.layout import Layout, lay_out
from core.drift.limits import LENGTHS, Nature, fit_limits
from core.drift.sensor_fit import FEW_ROWS, fit_sensors, members_of
from core.drift.sensors import CAP, LEVEL_CAP, SensorModel, Trace
from core.scaler import Scaler
from core.simd import WIDTH, pad

_SHORTEST_SCALE = 4
_LINGER = 4
"""An alert outlasts the moments at which a signal is past its limit by about this factor."""
_FEW_EXITS = 4
_STATES_AT_ONCE = 64
_LEVEL_ALLOWANCE = 0.5
_SIZE_ALLOWANCE = 0.15


@dataclass(frozen=True)
class Detector:
    layout: Layout
    sensors: SensorModel
    chain: ChainModel
    gauges: Gauges


@dataclass(frozen=True)
class History:
    """A baseline of n rows, as calibration takes it."""

    points: Floats
    labels: Ints
    """(n,) each row's regime, or 0 for all where regimes are mere cells; -1 for none."""
    regimes: int
    breaks: Flags
    streams: Ints
    """(n,) which machine each row came from."""
    wanders: Flags


def fit_detector(history: History, scaler: Scaler, lag: int, false_alarm_rate: float, window: int) -> Detector:
    """`window` is in rows."""
    width = history.points.shape[1]
    modes, states = history.regimes if width else 1, history.regimes if history.regimes > 1 else 0
    layout, begin, pool = lay_out(width, modes, states)
    longest = max(len(history.points) / 4, 4 * _SHORTEST_SCALE)
    scales = LENGTHS[(LENGTHS >= _SHORTEST_SCALE) & (LENGTHS <= longest)]
    expiry = np.full(len(pool), float(window))
    gauges = Gauges(begin, pool, expiry, np.zeros(begin[-1]), np.zeros((2, len(LENGTHS), begin[-1])), scales)

    # Each group's signals can alert only for their share of the time, so modes count once, and their pool.
    features = len(scaler.centre)
    signals = (sensors.MODE_SIGNALS * features + 4 * bool(states)) * (1 + bool(states)) + features + states
    z = -NormalDist().inv_cdf(false_alarm_rate / (2 * max(signals, 1) * len(scales) * _LINGER))
    calibration = _Calibration(history, layout, gauges, z)

    row_modes = history.labels if width else np.zeros_like(history.labels)
    sensor_model, trace = fit_sensors(history.points, row_modes, modes, history.breaks, scaler, history.wanders)
    chain_model, chain_trace = fit_chain(history.labels, history.breaks, states, lag)
    if width:
        calibration.modes(sensor_model, trace, scaler)
    calibration.overall(sensor_model, trace, scaler)
    if states:
        calibration.occupancy()
        calibration.transitions(chain_trace)
    return Detector(layout, sensor_model, chain_model, gauges)


@dataclass(frozen=True)
class _Calibration:
    """Fills in `gauges`, group by group."""

    history: History
    layout: Layout
    gauges: Gauges
    z: float

    def modes(self, model: SensorModel, trace: Trace, scaler: Scaler) -> None:
        history, width = self.history, self.layout.width
        steady, present = 1 - model.wanders, pad(np.isfinite(history.points[:, : len(scaler.centre)]).any(axis=0))
        watched = np.stack([present, present * steady, present, model.inputs * steady, model.inputs])
        jolt = np.array([[LEVEL_CAP], [LEVEL_CAP], [CAP], [CAP], [CAP]]) * watched
        # A spike is one row of level, but two of change and of prediction error.
        jolts = np.repeat([1.3, 1.3, 2.3, 2.3, 2.3], width)
        series = trace.by_mode.reshape(len(history.labels), -1)

        allowances = []
        for mode, rows in enumerate(members_of(history.labels, self.layout.modes)):
            allowances.append(_allowances(model, mode, history.points[rows], scaler).ravel())
            if len(rows) >= FEW_ROWS:
                self._fit(mode, series[rows], rows, Nature(jolt.ravel(), jolts, allowances[-1]))
        if self.layout.modes > 1:
            rows = np.flatnonzero(history.labels >= 0)
            self._fit(self.layout.modes, series[rows], rows, Nature(jolt.ravel(), jolts, np.max(allowances, axis=0)))
            # Within one visit, the pool would only repeat that mode's own test, on worse limits.
            dwell = len(rows) / (1 + np.count_nonzero(np.diff(history.labels)))
            self.gauges.gain[:, LENGTHS < 2 * dwell, self._signals(self.layout.modes)] = 0

    def overall(self, model: SensorModel, trace: Trace, scaler: Scaler) -> None:
        layout, width = self.layout, self.layout.width
        jolt, jolts, allowance = np.zeros((3, layout.occupancy))
        for signal, values in (
            (sensors.MISSING, (pad(np.ones(len(scaler.centre))), 8, 0.1)),
            (sensors.STUCK, (pad(scaler.varies * 1.0), 8, 0.2)),
            (sensors.REACH, (4 * LEVEL_CAP * model.wanders, 1.3, 0)),
        ):
            part = slice(signal * width, (signal + 1) * width)
            jolt[part], jolts[part], allowance[part] = values
        inputs = model.inputs.sum()
        for signal, values in (
            (sensors.FAR, (1, 3, 0.01)),
            (sensors.ALL_SPREAD, (LEVEL_CAP * inputs * (inputs > 1), 1.3, _SIZE_ALLOWANCE * inputs)),
            (sensors.ALL_MISFIT, (CAP * inputs * (inputs > 1), 2.3, _SIZE_ALLOWANCE * inputs)),
            (sensors.NEW_STATE, (1, 2, 0)),
        ):
            jolt[layout.whole + signal], jolts[layout.whole + signal], allowance[layout.whole + signal] = values

        rows = np.arange(len(trace.overall))
        self._fit(layout.overall, trace.overall, rows, Nature(jolt, jolts, allowance))
        # Fewer gaps, repeats or far rows than before are no fault.
        begin = self.gauges.begin[layout.overall]
        self.gauges.gain[0, :, begin : begin + sensors.REACH * width] = 0
        self.gauges.gain[0, :, begin + layout.whole : begin + layout.occupancy] = 0

    def occupancy(self) -> None:
        layout, labels = self.layout, self.history.labels
        for first in range(0, layout.states, _STATES_AT_ONCE):
            states = np.arange(first, min(first + _STATES_AT_ONCE, layout.states))
            jolt = pad(np.ones(len(states)))
            series, nature = pad(labels[:, None] == states), Nature(jolt, 3 * jolt, 0 * jolt)
            self._fit(layout.overall, series, np.arange(len(labels)), nature, layout.occupancy + first)
        for state, rows in enumerate(members_of(labels, layout.states)):
            absence = np.diff(rows, prepend=0, append=len(labels)).max()
            groups = [layout.dwells + state, layout.routes + state] + [state] * (layout.modes > 1)
            self.gauges.expiry[groups] = np.maximum(self.gauges.expiry[groups], 2 * absence)

    def transitions(self, trace: ChainTrace) -> None:
        leaves = pad(trace.leaves[:, None] * 1.0)
        alone = pad(np.ones(1))
        self._family(self.layout.dwells, leaves, trace.rows, trace.sources, alone, alone, FEW_ROWS)
        each = np.r_[chain.SURPRISE_CAP, np.ones(WIDTH - 1)]
        pooled = each * (np.arange(WIDTH) < chain.USUAL)
        exits = trace.leaves
        self._family(
            self.layout.routes, trace.routes[exits], trace.rows[exits], trace.sources[exits], each, pooled, _FEW_EXITS
        )

    def _family(
        self, first: int, series: Floats, rows: Ints, sources: Ints, each: Floats, pooled: Floats, fewest: int
    ) -> None:
        """A group for each regime, then their pool. `each` and `pooled` are their jolts."""
        jolts, none = np.full(WIDTH, 2.0), np.zeros(WIDTH)
        for state, members in enumerate(members_of(sources, self.layout.states)):
            centre = (series[members] if len(members) else series).sum(axis=0) / max(len(members) or len(series), 1)
            self.gauges.centre[self._signals(first + state)] = centre
            if len(members) >= fewest:
                self._fit(first + state, series[members], rows[members], Nature(each, jolts, none))
        centres = self.gauges.centre[self.gauges.begin[first] :][: self.layout.states * WIDTH].reshape(-1, WIDTH)
        if len(series) >= fewest:
            self._fit(first + self.layout.states, series - centres[sources], rows, Nature(pooled, jolts, none))

    def _signals(self, group: int) -> slice:
        return slice(self.gauges.begin[group], self.gauges.begin[group + 1])

    def _fit(self, group: int, series: Floats, rows: Ints, nature: Nature, offset: int = 0) -> None:
        """Calibrate signals on their values at `rows` of the baseline. Those without a jolt stay unwatched."""
        begin = self.gauges.begin[group] + offset
        signals = slice(begin, begin + series.shape[1])
        self.gauges.centre[signals] = series.mean(axis=0)
        centred = np.ascontiguousarray(series - self.gauges.centre[signals])
        limits = fit_limits(centred, nature, self.z, _between_streams(centred, self.history.streams[rows]))
        self.gauges.gain[:, :, signals] = (nature.jolt > 0) / limits


def _allowances(model: SensorModel, mode: int, points: Floats, scaler: Scaler) -> Floats:
    """The least lasting shift that counts, for each of a mode's signals: (MODE_SIGNALS, D)."""
    allowance = np.full_like(model.typical[mode], _SIZE_ALLOWANCE)
    allowance[[sensors.LEVEL, sensors.ERROR]] = _LEVEL_ALLOWANCE
    if not len(points):
        return allowance
    gain, offset = model.compression[mode, sensors.DEVIATION, :2]
    # A warming-up sensor may level off, and then its climb in the baseline is no longer there.
    allowance[sensors.LEVEL] += 2 * np.abs(offset) * model.wanders
    # A sensor that all but never moved may have been sitting just short of its next step.
    resting = (points == np.sort(points, axis=0)[len(points) // 2]).mean(axis=0) >= 0.99
    steps = pad(scaler.resolution * np.where(scaler.varies, 1.5, 2.5))
    return np.maximum(allowance, resting * steps * gain * np.array([[1], [1], [2], [2], [2]]))


def _between_streams(centred: Floats, streams: Ints) -> Floats | float:
    """The variance of the machines' own means, less what chance within each would give."""
    starts = np.flatnonzero(np.diff(streams, prepend=-1))
    if len(starts) < 2:
        return 0.0
    sizes = np.diff(starts, append=len(streams))[:, None]
    sums = np.add.reduceat(centred, starts)
    excess = (sums**2 / sizes).sum(axis=0) / (len(starts) - 1) - centred.var(axis=0)
    return np.asarray(np.maximum(excess, 0) / sizes.mean())
