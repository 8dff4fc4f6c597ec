"""Views of a sample in a few dimensions, in which a gap between rows can only be a gap between regimes."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bsimon.core.arrays import Flags, Floats
from bsimon.core.groups import mean_of_present, runs, zero_nan
from bsimon.core.quantiles import quantiles
from bsimon.core.regimes.lloyd import cluster
from bsimon.core.regimes.sample import Sample, seeded

_MOST_DIMENSIONS = 16
_ROWS_PER_DIMENSION = 12
_LEAST_SPIKE = 0.01
_FEW_LEVELS = 8
_DONOR_CELLS = 24
_MOST_SWITCHING = 0.2
"""The share of rows at which a switch changes. A coarse sensor that flickers does so more often."""


def views(sample: Sample) -> Iterator[Floats]:
    """The rows that are not wild, (m, r): on their principal axes, and then on their slowest ones."""
    # What follows goes down the columns, so each is kept in one piece.
    values, steps = (part.T.compress(~sample.wild, axis=1).T for part in (sample.values, sample.steps))
    steps_between, spikes = _levels(values)
    switches = _switches(values, steps)
    steps_between[switches] = 0.0
    columns = _telling_features(values, spikes) | switches
    if not columns.any():
        return
    values = complete(values[:, columns])
    # Noise of half a step closes the gaps between a quantised sensor's levels.
    blur = np.hypot(steps_between[columns] / 2, 1e-3 * values.std(axis=0))
    jitter = _normal_numbers(1 << values.size.bit_length())[: values.size].reshape(values.shape)
    values = np.add(values, np.multiply(blur, jitter, order="F"), order="F")
    spread = values.std(axis=0)
    values = (values - values.mean(axis=0)) / spread
    covariance = values.T @ values / len(values)
    dimensions = min(max(len(values) // _ROWS_PER_DIMENSION, 1), _MOST_DIMENSIONS)
    yield values @ _leading_axes(covariance, dimensions)

    # Where regimes last, the steps between rows are noise alone. Whitening by them uncovers regimes that lie
    # closer together than correlated noise is long.
    steps = zero_nan(steps[:, columns] / spread)
    lengths = np.einsum("ij,ij->i", steps, steps)
    steps = steps.T.compress(lengths <= quantiles(np.sort(lengths), np.array([0.85])), axis=1).T
    if len(spread) > 1 and len(steps) > 4 * len(spread):
        noise = steps.T @ steps / len(steps) + np.diag(2 * (blur / spread) ** 2)
        whiten = np.linalg.inv(np.linalg.cholesky(noise)).T
        yield values @ (whiten @ _leading_axes(whiten.T @ covariance @ whiten, dimensions))


def smooth_features(values: Floats) -> Flags:
    """Which columns of `values` (m, u) have many levels, none of which holds much of the rows."""
    ordered = np.sort(values, axis=0)
    run = max(len(values) // 4, 1)
    levels = (ordered[1:] > ordered[:-1]).sum(axis=0) + 1
    return np.asarray((levels > _FEW_LEVELS) & ~(ordered[run:] == ordered[:-run]).any(axis=0))


def complete(values: Floats) -> Floats:
    """`values` (m, u), each missing reading taken from a similar row. Means would form clusters."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    random, filled = seeded(), values.copy()
    cells = cluster(values, int(np.clip(len(values) // 20, 1, _DONOR_CELLS)), random, rounds=6).labels
    for cell in range(cells.max() + 1):
        rows = np.flatnonzero(cells == cell)
        block, gaps = values[rows], missing[rows]
        donors = (random.random(block.shape) * (~gaps).sum(axis=0)).astype(int)
        filled[rows] = np.where(gaps, np.take_along_axis(np.sort(block, axis=0), donors, axis=0), block)
    return np.nan_to_num(filled)


@lru_cache(maxsize=1)
def _normal_numbers(count: int) -> Floats:
    """Each stream of a fleet would draw the same again."""
    return seeded().standard_normal(count)


def _leading_axes(covariance: Floats, count: int) -> Floats:
    return np.linalg.eigh(covariance)[1][:, ::-1][:, :count]


def _levels(values: Floats) -> tuple[Floats, Flags]:
    """Each column's least step (u,), and which readings (m, u) are on a level far commoner than the next."""
    ordered, spikes = np.sort(values.T), np.zeros(values.shape, bool, order="F")
    gaps, least_spike = ordered[:, 1:] - ordered[:, :-1], max(_LEAST_SPIKE * len(values), 5)
    steps = zero_nan(np.fmin.reduce(np.where(gaps > 0, gaps, np.nan), axis=1))
    for j in np.flatnonzero((steps > 0) & (np.count_nonzero(gaps == 0, axis=1) + 1 >= least_spike)):
        starts, counts = runs(ordered[j, ~np.isnan(ordered[j])])
        levels = ordered[j, starts]
        adjacent = np.diff(levels) < 1.5 * steps[j]
        beside = np.maximum(np.append(0, counts[:-1] * adjacent), np.append(counts[1:] * adjacent, 0))
        tall = (counts > 4 * beside) & (counts >= least_spike)
        if tall.any():
            spikes[:, j] = np.isin(values[:, j], levels[tall])
    return steps, spikes


def _switches(values: Floats, steps: Floats) -> Flags:
    """Two-valued sensors (u,) that hold their value and change together: a machine going on and off."""
    low, high = values == np.fmin.reduce(values), values == np.fmax.reduce(values)
    found = (low ^ high | np.isnan(values)).all(axis=0) & ((np.abs(steps) > 0).mean(axis=0) < _MOST_SWITCHING)
    if values.shape[1] > 1 and found.any():
        found[found] = _shared(np.where(np.isnan(values), np.nan, low)[:, found])
    return np.asarray(found)


def _rests_apart(column: Floats) -> bool:
    """Whether the commonest reading is further from nearly all others than they are from their middle."""
    column = column[~np.isnan(column)]
    levels, counts = np.unique(column, return_counts=True)
    rest = levels[counts.argmax()]
    near, middle = np.quantile(np.abs(column[column != rest] - rest), [0.02, 0.5])
    return bool(near > middle / 2)


def _shared(flags: Floats) -> Flags:
    """Which columns of `flags` (m, s), 0, 1 or NaN, go with another, or against it."""
    centred = np.nan_to_num(flags - np.nanmean(flags, axis=0))
    together = centred.T @ centred
    return np.asarray((together**2 > 0.8 * np.outer(np.diag(together), np.diag(together))).sum(axis=1) > 1)


def _telling_features(values: Floats, spikes: Flags) -> Flags:
    """Leave out sensors that are mostly missing or repeat others, and spikes that no other sensor shares.

    One sensor at zero between bursts is no regime, but several that rest together are a machine at rest.
    So is a machine's only sensor, if it rests well away from where it runs.
    """
    present = ~np.isnan(values)
    spiky = np.asarray(spikes.any(axis=0))
    keep = (present.mean(axis=0) > 0.5) & (np.fmax.reduce(values) > np.fmin.reduce(values))
    if not (spiky & keep).any() or (keep.sum() == 1 and _rests_apart(values[:, keep].ravel())):
        return np.asarray(keep)

    # A copy of a spiky sensor, or a sum that includes it, would bring its spike back.
    order = np.flatnonzero(keep)[np.argsort(~spiky[keep], kind="stable")]
    if len(values) > 2 * len(order):
        centred = zero_nan(values - mean_of_present(values))[:, order]
        gram = centred.T @ centred
        own = np.diag(np.linalg.cholesky(gram + 1e-10 * np.diag(np.diag(gram)))) ** 2
        keep[order[own < 1e-6 * np.diag(gram)]] = False

    suspects = np.flatnonzero(spiky & keep)
    resting = np.zeros((len(values), len(suspects)))
    for i, j in enumerate(suspects):
        levels, counts = np.unique(values[spikes[:, j], j], return_counts=True)
        resting[:, i] = np.where(present[:, j], values[:, j] == levels[counts.argmax()], np.nan)
    keep[suspects] = _shared(resting)
    return np.asarray(keep)
