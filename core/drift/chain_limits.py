"""Calibrates the signals of the regimes' order: occupancy, dwell and routes."""

from dataclasses import replace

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
_FEW_SPELLS = 100
_UNEVEN_SPELLS = 2.0
"""Spells of random length make a longer tail than their mean length would."""
_STATES_AT_ONCE = 64
_ALLOWANCE = 0.35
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

    # Routes were judged without their own fold, so they look less surprising from now on in any case.
    gain = calibration.gauges.gain[0, :, calibration.gauges.begin[layout.routes] :]
    gain[:, chain.SURPRISE :: WIDTH] = gain[:, chain.RARE :: WIDTH] = 0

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
    parts = np.split(np.arange(layout.states), range(_STATES_AT_ONCE, layout.states, _STATES_AT_ONCE))
    jolts, rows = [pad(np.ones(len(part))) for part in parts], np.arange(len(labels))
    measured = [
        calibration.measure(pad(labels[:, None] == p), rows, j) for p, j in zip(parts, jolts, strict=True)
    ]
    memories = np.hstack([scatter.memory for _, scatter in measured])[:, : layout.states]
    usual = np.median(memories, axis=1, keepdims=True)
    for part, jolt, (shares, scatter) in zip(parts, jolts, measured, strict=True):
        # A regime that was seldom seen has not shown how long its spells can be.
        spells = shares * len(labels) / scatter.memory[-1]
        memory = np.maximum(scatter.memory, usual * (spells < _FEW_SPELLS))
        scatter = replace(scatter, memory=memory, skew=scatter.skew * _UNEVEN_SPELLS)
        calibration.set(layout.overall, shares, scatter, _nature(jolt, shares), z, layout.occupancy + part[0])
    # Longer visits make a share scatter more, in proportion. That matters when judging its recovery.
    begin = calibration.gauges.begin[layout.overall] + layout.occupancy
    calibration.gauges.is_size[begin : begin + layout.states] = True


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
