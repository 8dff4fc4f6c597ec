"""Calibrates the signals of the regimes' order: shares, entries, spells and exits."""

from dataclasses import replace

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift import chain
from bsimon.core.drift.calibration import Calibration
from bsimon.core.drift.chain import Exits
from bsimon.core.drift.limits import Nature
from bsimon.core.drift.sensor_fit import members_of
from bsimon.core.simd import WIDTH, pad

_BUDGET_SHARE = 0.1
"""For each of the four."""
_SCALES = 2
_FEW_EXITS = 6
_STATES_AT_ONCE = 64
_FEW_SPELLS = 100
_UNEVEN_SPELLS = 1.5
"""Spells of random length make a longer tail than their mean length would."""
_ALLOWANCE = 0.3
"""A share or a length that changes by less than this part of itself has not drifted."""
_SPELL_MARGIN = 2.0


def calibrate_chain(calibration: Calibration, exits: Exits) -> None:
    layout, labels = calibration.layout, calibration.history.labels
    _calibrate_shares(calibration, layout.overall, layout.occupancy, labels, np.arange(len(labels)))
    _calibrate_spells(calibration)
    if len(exits.rows) >= _FEW_EXITS:
        _calibrate_shares(calibration, layout.entries, 0, exits.targets, exits.rows)
        _calibrate_exits(calibration, exits)


def _nature(jolt: Floats, mean: Floats) -> Nature:
    """Of signals between 0 and `jolt`. Those that are mostly 0 behave as counts."""
    allowance = _ALLOWANCE * mean * (1 - mean / np.maximum(jolt, 1))
    return Nature(jolt, 2, allowance, np.where(mean < jolt / 2, mean, np.inf))


def _calibrate_shares(calibration: Calibration, group: int, offset: int, labels: Ints, rows: Ints) -> None:
    """Of each regime among `labels`, which come at `rows` of the baseline."""
    states = calibration.layout.states
    # Shares add up to 1, so two regimes make one test.
    z = calibration.quantile(_BUDGET_SHARE, states - 1, _SCALES)
    parts = np.split(np.arange(states), range(_STATES_AT_ONCE, states, _STATES_AT_ONCE))
    jolts = [pad(np.ones(len(part))) for part in parts]
    measured = [
        calibration.measure(pad(labels[:, None] == part), rows, jolt)
        for part, jolt in zip(parts, jolts, strict=True)
    ]
    usual = np.median(
        np.hstack([scatter.memory for _, scatter in measured])[:, :states], axis=1, keepdims=True
    )
    for part, jolt, (shares, scatter) in zip(parts, jolts, measured, strict=True):
        # A regime that was seldom seen has not shown how long its spells can be.
        spells = shares * len(labels) / scatter.memory[-1]
        memory = np.maximum(scatter.memory, usual * (spells < _FEW_SPELLS))
        skew = scatter.skew * np.minimum(memory[-1], _UNEVEN_SPELLS)
        scatter = replace(scatter, memory=memory, skew=skew)
        calibration.set(group, shares, scatter, _nature(jolt, shares), z, offset + part[0])
    # Longer spells make a share scatter more, in proportion. That matters when judging its recovery.
    begin = calibration.gauges.begin[group] + offset
    calibration.gauges.is_size[begin : begin + states] = group == calibration.layout.overall


def _calibrate_spells(calibration: Calibration) -> None:
    """How long a regime may last, or stay away. An average of exits cannot see one that never comes."""
    layout, gauges, history = calibration.layout, calibration.gauges, calibration.history
    cost = 1 + calibration.shortest_alert / history.cycle
    rarity = np.log(2 * layout.states * cost / _BUDGET_SHARE / calibration.false_alarm_rate)
    for state, rows in enumerate(members_of(history.labels, layout.states)):
        gaps = np.diff(rows, prepend=-1, append=len(history.labels)) - 1
        ends = np.flatnonzero(gaps[1:-1]) + 1
        stays, absences = np.diff(ends, prepend=0, append=len(rows)), gaps[gaps > 0]
        limits = np.array([_longest(spells, rarity) for spells in (stays, absences)])
        signal = gauges.begin[layout.overall] + layout.spells + state
        gauges.gain[:, :, signal] = 1 / limits[:, None]
        gauges.noise[:, signal] = min(limits.min(), 1e9) ** 2 / 2  # It has recovered when it is over.

        groups = [layout.routes + state] + [state] * (layout.modes > 1)
        gauges.expiry[groups] = np.maximum(gauges.expiry[groups], _SPELL_MARGIN * absences.max(initial=0))


def _longest(spells: Ints, rarity: float) -> float:
    """The length that one spell in e^`rarity` passes, if the longer `spells` have an exponential tail."""
    if not spells.any():
        return np.inf
    total, squares = float(spells.sum()), float(np.sum(spells.astype(float) ** 2))
    scale, known = squares / total / 2, min(2 * total**2 / squares, len(spells))
    return max(scale * known * float(np.expm1(rarity / known)), _SPELL_MARGIN * float(spells.max()))


def _calibrate_exits(calibration: Calibration, exits: Exits) -> None:
    """A group for each regime, then their pool."""
    first, states, gauges = calibration.layout.routes, calibration.layout.states, calibration.gauges
    z = calibration.quantile(_BUDGET_SHARE, (states + 1) * min(states - 1, chain.USUAL_ROUTES), _SCALES)
    each = np.ones(WIDTH)
    each[chain.STAY], each[chain.SURPRISE] = chain.STAY_CAP, chain.SURPRISE_CAP
    usual = exits.signals.mean(axis=0)
    centres = gauges.centre[gauges.begin[first] : gauges.begin[first + states]].reshape(states, WIDTH)
    members = members_of(exits.sources, states)
    for state, own in enumerate(members):
        centres[state] = exits.signals[own].mean(axis=0) if len(own) else usual
    is_stay = np.arange(WIDTH) == chain.STAY
    # A stay is a size, whose tail the F distribution allows for without any credit.
    unseen = np.where(is_stay, 1, each)
    centre, pooled = calibration.measure(exits.signals - centres[exits.sources], exits.rows, unseen)

    def nature(jolt: Floats, mean: Floats) -> Nature:
        return replace(_nature(jolt, mean), jolts=np.where(is_stay, 0.5, 2), is_size=is_stay)

    # Each regime's own mean stay is uncertain, which lengthens the stays to come.
    pooled = replace(pooled, misfit=is_stay * min(states / len(exits.rows), 1) ** 2)
    calibration.set(first + states, centre, pooled, nature(each * (np.arange(WIDTH) < chain.USUAL), usual), z)
    for state, own in enumerate(members):
        if len(own) >= _FEW_EXITS:
            centre, scatter = calibration.measure(exits.signals[own], exits.rows[own], unseen)
            # A few visits can be alike by chance.
            variance = np.maximum(scatter.variance, is_stay * pooled.variance * centre**2)
            scatter = replace(scatter, variance=variance, peers=len(exits.rows))
            calibration.set(first + state, centre, scatter, nature(each, centre), z)

    # Routes were judged without their own fold, so they look less surprising from now on in any case.
    gain = gauges.gain[0, :, gauges.begin[first] :]
    gain[:, chain.SURPRISE :: WIDTH] = gain[:, chain.RARE :: WIDTH] = 0
