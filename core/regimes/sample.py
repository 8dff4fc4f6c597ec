"""The bounded part of a baseline from which regimes are learned."""

from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.scaler import Scaler

_MOST_ROWS = 6_000
_MOST_READINGS = 400_000
_TAIL = 0.01
"""A regime has a larger share of the rows than this, so what lies far beyond these quantiles is none."""


@dataclass(frozen=True)
class Sample:
    """m rows in time order, and the u features to cut on."""

    baseline: Floats
    """(n, D) all the rows that it was drawn from, for learners that stream."""
    rows: Ints
    """(m,) which of those it has."""
    points: Floats
    """(m, D) whole rows."""
    features: Ints
    """(u,)"""
    values: Floats
    """(m, u) those features; NaN is missing."""
    steps: Floats
    """(m, u) the change since the baseline's previous row; NaN after a break."""
    stretch: Ints
    """(m,) the number of the unbroken stretch that each row lies in."""
    wild: Flags
    """(m,) rows with a reading far from nearly all others."""
    metric: Floats
    """(u,) turns differences into the user's distances."""
    floor: Floats
    """(u,) the variance that rounding to each sensor's resolution hides."""
    reach: Floats
    """(u,) a bound, with room to spare, on the size of a reading that is not wild."""


def seeded() -> np.random.Generator:
    """The same random numbers each time, so that learning is deterministic."""
    return np.random.default_rng(0)


def spread_rows(total: int, most: int) -> Ints:
    """At most `most` of `total` rows, in order: one from each equal part, at random, lest a cycle alias."""
    if total <= most:
        return np.arange(total)
    edges = np.arange(most + 1) * total // most
    return seeded().integers(edges[:-1], edges[1:])


def draw_sample(points: Floats, scaler: Scaler, breaks: Flags | None, usable: Flags | None) -> Sample:
    """Sample `points` (n, D). Where no feature is `usable`, all that vary are used."""
    wanted = scaler.varies if usable is None or not (usable & scaler.varies).any() else usable & scaler.varies
    rows = spread_rows(len(points), min(_MOST_ROWS, max(_MOST_READINGS // max(wanted.sum(), 1), 2_000)))
    sampled = points.take(rows, axis=0)
    features = np.flatnonzero(wanted & ~np.isnan(sampled[:, : len(wanted)], order="F").all(axis=0))
    values = sampled[:, features]

    breaks = np.zeros(len(points), bool) if breaks is None else breaks
    steps = values - points.take(rows - 1, axis=0)[:, features]
    steps[breaks[rows] | (rows == 0)] = np.nan

    ordered, present = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    tail, columns = np.ceil(_TAIL * (present - 1)).astype(int), np.arange(len(features))
    low, high = ordered[tail, columns], ordered[present - 1 - tail, columns]
    room = np.where(high > low, high - low, np.inf)
    wild = ((values < low - room) | (values > high + room)).any(axis=1)
    if wild.mean() > 0.5:
        wild[:] = False
    return Sample(
        baseline=points,
        rows=rows,
        points=sampled,
        features=features,
        values=values,
        steps=steps,
        stretch=np.cumsum(breaks, dtype=np.int64)[rows],
        wild=wild,
        metric=scaler.metric[features],
        floor=scaler.resolution[features] ** 2 / 12,
        reach=np.maximum(-low, high) + np.where(high > low, room, 1.0),
    )
