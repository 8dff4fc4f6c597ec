"""Learns what is frozen from healthy rows: their scale and their regimes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.groups import without_means
from bsimon.core.regimes.learn import given_regimes, learn_regimes
from bsimon.core.regimes.model import Regimes
from bsimon.core.results import BaselineFinding
from bsimon.core.rows import Rows
from bsimon.core.scaler import Scaler, fit_scaler
from bsimon.core.screening import find_false_regimes, find_fault, find_outliers, find_wanderers
from bsimon.core.settings import Settings

FEWEST_ROWS = 10
_WEEK = 7 * 86_400 * 10**9
_AMPLE_ROWS = 200
_AMPLE_VISITS = 5
_AMPLE_ROWS_PER_FEATURE = 10


@dataclass(frozen=True)
class Baseline:
    """n rows of d features, and what was learned from them."""

    rows: Rows
    streams: Ints
    """(n,) which machine each row came from, counted from 0."""
    kept: Flags
    """(n,) false for a row that was set aside as unhealthy."""
    scaler: Scaler
    regimes: Regimes
    wanders: Flags
    """(d,) true for a sensor with no fixed level."""
    findings: tuple[BaselineFinding, ...]

    def healthy(self) -> Rows:
        """The rows that were kept, with a break wherever they do not follow on."""
        return _select(self.rows, self.streams, self.kept)


class _Fit(NamedTuple):
    """A baseline, and the m rows that it kept."""

    baseline: Baseline
    points: Floats
    """(m, d)."""
    labels: Ints | None
    """(m,), or None where regimes are mere cells."""
    residuals: Floats
    """(m, d): the points less the means of their regime and machine."""


def label(regimes: Regimes, points: Floats, states: Ints | None) -> Ints:
    """Each row's regime: the given one, or else the learned one."""
    return regimes.assign(points) if states is None else states


def learn_baseline(
    rows: Rows, settings: Settings, states: int = 0, starts: Ints | None = None, screens: bool = True
) -> Baseline:
    """`states` is how many state codes there are, and `starts` the first row of each machine.

    Unless it `screens`, it takes no stretch of rows for a fault.
    """
    count, features = rows.values.shape
    if count < FEWEST_ROWS:
        raise ValueError(f"a baseline needs at least {FEWEST_ROWS} rows, and this one has {count}")
    if not features and rows.states is None:
        raise ValueError("the baseline has no numeric column and no state column")
    if rows.states is not None and not states:
        raise ValueError("the state column is empty throughout the baseline")
    streams = np.searchsorted([0] if starts is None else starts, np.arange(count), side="right") - 1

    findings = []
    kept = ~find_outliers(rows.values, rows.states)
    if kept.sum() < count / 2:  # What half of the rows do is no outlier.
        kept[:] = True
    if not kept.all():
        findings.append(BaselineFinding("outliers", rows=int(np.sum(~kept))))
    fit = _learn(rows, streams, kept, settings, states)

    # A gross fault is learned as regimes of its own, and a lesser one shows within the regimes.
    searches = _find_false_regimes, lambda fit: find_fault(fit.residuals)
    for search in searches if screens and not covers_a_week(rows, streams) else ():
        faulty, feature = search(fit)
        if feature is not None:
            aside = np.flatnonzero(kept)[faulty]
            findings.append(BaselineFinding("fault", feature, len(aside), int(aside[0])))
            kept[aside] = False
            fit = _learn(rows, streams, kept, settings, states)

    varies = fit.baseline.scaler.varies
    wanders = find_wanderers(fit.residuals) & varies
    if wanders.any() and fit.labels is None and (varies & ~wanders).any():
        # Cells cut along a wandering sensor would be left behind by it.
        fit = _learn(rows, streams, kept, settings, states, usable=~wanders)
    baseline = replace(fit.baseline, wanders=wanders)
    return replace(baseline, findings=(*findings, *_describe(baseline, fit.labels)))


def covers_a_week(rows: Rows, streams: Ints) -> bool:
    """In so long a time real machines do some things only once, which they will do again."""
    return rows.times is not None and bool(np.diff(rows.times)[np.diff(streams) == 0].sum() >= _WEEK)


def _find_false_regimes(fit: _Fit) -> tuple[Flags, int | None]:
    if fit.baseline.rows.states is not None or fit.labels is None:
        return np.zeros(len(fit.points), bool), None
    return find_false_regimes(fit.points, fit.labels)


def _select(rows: Rows, streams: Ints, kept: Flags) -> Rows:
    breaks = np.diff(streams, prepend=-1) != 0
    breaks[1:] |= ~kept[:-1]
    rows = replace(rows, breaks=breaks if rows.breaks is None else breaks | rows.breaks)
    return rows if kept.all() else rows[kept]


def _learn(
    rows: Rows, streams: Ints, kept: Flags, settings: Settings, states: int, usable: Flags | None = None
) -> _Fit:
    healthy = _select(rows, streams, kept)
    features = rows.values.shape[1]
    scaler = fit_scaler(healthy.values, settings.standardise)
    points = scaler.standardise(healthy.values)
    if healthy.states is None:
        regimes = learn_regimes(
            points, scaler, healthy.breaks, count=settings.regimes, method=settings.method, usable=usable
        )
    else:
        regimes = given_regimes(points, scaler, healthy.states, states)

    labels = label(regimes, points, healthy.states) if regimes.separated else None
    points = points[:, :features]
    residuals = points if labels is None else without_means(points, labels)
    baseline = Baseline(rows, streams, kept, scaler, regimes, np.zeros(features, bool), ())
    return _Fit(baseline, points, labels, without_means(residuals, streams[kept]))


def _has_few_visits(labels: Ints | None, regimes: int) -> bool:
    """Where regimes were visited so seldom, others may not have been at all."""
    if labels is None or regimes < 2:
        return False
    return bool(np.count_nonzero(np.diff(labels)) < _AMPLE_VISITS * regimes)


def _describe(baseline: Baseline, labels: Ints | None) -> list[BaselineFinding]:
    values, rows = baseline.rows.values, int(baseline.kept.sum())
    empty = np.isnan(values).all(axis=0)
    findings = [BaselineFinding("empty", int(feature)) for feature in np.flatnonzero(empty)]
    findings += [
        BaselineFinding("flat", int(feature)) for feature in np.flatnonzero(~baseline.scaler.varies & ~empty)
    ]
    findings += [BaselineFinding("wanders", int(feature)) for feature in np.flatnonzero(baseline.wanders)]
    if not baseline.regimes.separated:
        findings.append(BaselineFinding("cells"))
    few_rows = rows < max(_AMPLE_ROWS, _AMPLE_ROWS_PER_FEATURE * values.shape[1])
    if few_rows or _has_few_visits(labels, baseline.regimes.count):
        findings.append(BaselineFinding("short", rows=rows))
    return findings
