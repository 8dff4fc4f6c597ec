"""Calibrates the signals of the regimes' order: occupancy, dwell and routes."""

import numpy as np

from core.arrays import Floats, Ints
from core.drift import chain
from core.drift.calibration import Calibration
from core.drift.chain import ChainTrace
from core.drift.limits import Nature
from core.drift.sensor_fit import FEW_ROWS, members_of
from core.simd import WIDTH, pad

_BUDGET_SHARE = 0.1
"""For each of the three."""
_FEW_EXITS = 4
_STATES_AT_ONCE = 64
_ALLOWANCE = 0.2
"""A share or a rate that changes by less than this part of itself has not drifted."""


def calibrate_chain(calibration: Calibration, trace: ChainTrace) -> None:
    layout, exits = calibration.layout, trace.leaves
    _calibrate_occupancy(calibration)
    alone = pad(np.ones(1))
    leaves = pad(exits[:, None])
    _calibrate_family(calibration, layout.dwells, leaves, trace.rows, trace.sources, alone, alone, FEW_ROWS)
    each = np.r_[chain.SURPRISE_CAP, np.ones(WIDTH - 1)]
    pooled = each * (np.arange(WIDTH) < chain.USUAL)
    routes = trace.routes[exits], trace.rows[exits], trace.sources[exits]
    _calibrate_family(calibration, layout.routes, *routes, each, pooled, _FEW_EXITS)

    expiry = calibration.gauges.expiry
    for state, rows in enumerate(members_of(calibration.history.labels, layout.states)):
        absence = np.diff(rows, prepend=0, append=len(calibration.history.labels)).max()
        groups = [layout.dwells + state, layout.routes + state] + [state] * (layout.modes > 1)
        expiry[groups] = np.maximum(expiry[groups], 1.5 * absence)


def _nature(jolt: Floats, mean: Floats) -> Nature:
    """Of signals between 0 and `jolt`. Those that are mostly 0 behave as counts."""
    allowance = _ALLOWANCE * mean * (1 - mean / np.maximum(jolt, 1))
    return Nature(jolt, 2, allowance, np.where(mean < jolt / 2, mean, np.inf))


def _calibrate_occupancy(calibration: Calibration) -> None:
    layout, labels = calibration.layout, calibration.history.labels
    z = calibration.quantile(_BUDGET_SHARE, layout.states)
    for first in range(0, layout.states, _STATES_AT_ONCE):
        states = np.arange(first, min(first + _STATES_AT_ONCE, layout.states))
        jolt = pad(np.ones(len(states)))
        shares, scatter = calibration.measure(pad(labels[:, None] == states), np.arange(len(labels)), jolt)
        nature = _nature(jolt, shares)
        calibration.set(layout.overall, shares, scatter, nature, z, layout.occupancy + first)


def _calibrate_family(
    calibration: Calibration,
    first: int,
    series: Floats,
    rows: Ints,
    sources: Ints,
    each: Floats,
    pooled: Floats,
    fewest: int,
) -> None:
    """A group for each regime, then their pool. `each` and `pooled` are the jolts of their signals."""
    if len(series) < fewest:
        return
    states, gauges = calibration.layout.states, calibration.gauges
    z = calibration.quantile(_BUDGET_SHARE, (states + 1) * min(int(np.count_nonzero(each)), states))
    usual = series.mean(axis=0)
    centres = gauges.centre[gauges.begin[first] : gauges.begin[first + states]].reshape(states, WIDTH)
    for state, members in enumerate(members_of(sources, states)):
        centres[state] = series[members].mean(axis=0) if len(members) else usual
        if len(members) >= fewest:
            centre, scatter = calibration.measure(series[members], rows[members], each)
            calibration.set(first + state, centre, scatter, _nature(each, centre), z)
    centre, scatter = calibration.measure(series - centres[sources], rows, pooled)
    calibration.set(first + states, centre, scatter, _nature(pooled, usual), z)
