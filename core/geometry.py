"""What a baseline settles about the space in which regimes are measured."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.grid import grid_step
from bsimon.core.jit import kernel
from bsimon.core.scaler import Scaler
from bsimon.core.simd import WIDTH, fma, load, pad, padded, splat, total

_DEPENDENT = 1e-9
"""A feature that earlier ones explain to within this share of its spread adds no direction."""
_COLLINEAR = 1e-2
"""One that they explain to within this share would lose digits in a scatter matrix."""
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
_GRID_ROWS = 20_000
_GRID_MARGIN = 1.25


class Geometry(NamedTuple):
    """For d features and K regimes, in standardised units.

    Moments are kept for d + m columns: the features, then for each of the m nearly collinear ones what is
    left of it once earlier features have explained what they can. Putting that residual in its feature's
    place changes no determinant, and keeps the digits that a scatter matrix would square away.
    """

    regimes: int
    metric: Floats
    """(d,) turns a difference into the user's distance."""
    spans: Flags
    """(d,) whether the feature adds a direction, in which some regime varies, to the features before it."""
    loadings: Floats
    """(d, d) each feature in terms of those that span. A copy stands in for its original if that fails."""
    typical: Floats
    """(d,) the spread within regimes that earlier features leave unexplained."""
    resolution: Floats
    """(d,) the least step of a reading, if less than `typical`: the floor of a flat direction."""
    rounding: Floats
    """(K + 1, d + m) a spread up to this is an artefact of floating point. New states use the last line."""
    residual: Ints
    """(d,) the column of the feature's residual, or its own."""
    recipes: Floats
    """(K + 1, m, D) the weights of the features in each residual."""
    components: int
    """How many leading singular values make a volume; 0 for all."""
    log_volumes: Floats
    """(K,) if the user gave the volumes, else empty."""


def fit_geometry(
    filled: Floats,
    labels: Ints,
    regimes: int,
    scaler: Scaler,
    components: int | None = None,
    volumes: tuple[float, ...] | None = None,
    points: Floats | None = None,
) -> Geometry:
    """Learn from rows (n, D) and their labels (n,).

    `points` are the rows before they were filled. With them, estimated readings are kept from hiding that
    one feature is a copy of another.
    """
    if components is not None and components < 1:
        raise ValueError("the number of components must be at least 1")
    features = len(scaler.metric)
    usable = (labels >= 0) & (labels < regimes)
    if points is not None:
        complete = usable & ~np.isnan(points[:, :features][:, scaler.varies]).any(axis=1)
        usable = complete if complete.sum() >= max(usable.sum() / 10, 4 * (features + regimes)) else usable
    rows = np.where(scaler.varies, filled.compress(usable, axis=0)[:, :features], 0.0)
    factors, counts = _regime_factors(rows, labels[usable], regimes)
    pooled = _factor(np.vstack([np.zeros((features, features)), *factors]))
    pooled /= np.sqrt(max(np.maximum(counts - 1, 0).sum(), 1))

    size = np.sqrt(np.einsum("ij,ij->j", rows, rows) / max(len(rows), 1))
    rounding = _ROUNDING * np.where(scaler.varies, np.abs(scaler.centre) / scaler.spread + size, 0.0)
    spans, loadings, typical = _directions(rows, pooled, rounding)

    # A regime with few rows looks collinear by chance, so it follows the pooled rows.
    shared = _residuals(pooled, spans)
    own = [
        _residuals(factor, spans) if count > 2 * spans.sum() + 2 else shared
        for factor, count in zip(factors, counts, strict=True)
    ]
    collinear = sorted(set(shared).union(*own))
    recipes = np.tile(np.eye(features)[collinear], (regimes + 1, 1, 1))
    for regime, residuals in enumerate([*own, shared]):
        for feature, weights in residuals.items():
            recipes[regime, collinear.index(feature)] = weights
    residual = np.arange(features)
    residual[collinear] = features + np.arange(len(collinear))

    return Geometry(
        regimes=int(regimes),
        metric=np.array(scaler.metric, np.float64),
        spans=spans,
        loadings=loadings,
        typical=typical,
        resolution=np.where(scaler.resolution > 0, np.minimum(scaler.resolution, typical), typical),
        rounding=np.hstack([np.tile(rounding, (regimes + 1, 1)), np.abs(recipes) @ rounding]),
        residual=residual,
        recipes=pad(recipes),
        components=int(components or 0),
        log_volumes=_log_volumes(volumes),
    )


def with_residuals(geometry: Geometry, filled: Floats, labels: Ints) -> Floats:
    """The columns whose moments are kept, (n, padded(d + m))."""
    if geometry.recipes.shape[1] == 0:
        return filled
    columns = np.zeros((len(filled), padded(geometry.rounding.shape[1])))
    columns[:, : filled.shape[1]] = filled
    _write_residuals(geometry.recipes, filled, labels, len(geometry.metric), columns)
    return columns


@kernel
def _write_residuals(recipes: Floats, filled: Floats, labels: Ints, first: int, columns: Floats) -> None:
    for row in range(len(filled)):
        regime = min(max(labels[row], 0), len(recipes) - 1)
        for residual in range(recipes.shape[1]):
            sums = splat(0.0)
            for j in range(0, filled.shape[1], WIDTH):
                sums = fma(load(recipes, (regime, residual, j)), load(filled, (row, j)), sums)
            columns[row, first + residual] = total(sums)


def _factor(rows: Floats) -> Floats:
    """A triangle with the same scatter about zero as the rows."""
    return np.asarray(np.linalg.qr(rows, mode="r")) if rows.size else rows[:0].copy()


def _regime_factors(rows: Floats, labels: Ints, regimes: int) -> tuple[list[Floats], Ints]:
    counts = np.bincount(labels, minlength=regimes)
    factors = []
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(counts))[:-1]:
        shifted = rows.take(members, axis=0) - rows[members[:1]]  # Leaves a flat feature at exactly zero.
        factors.append(_factor(shifted - shifted.sum(axis=0) / max(len(members), 1)))
    return factors, counts


def _regress(factor: Floats, feature: int, others: Ints) -> tuple[Floats, float]:
    """The weight of each of `others` in `feature`, as a (d,) vector, and the spread that is left."""
    sizes = np.linalg.norm(factor[:, others], axis=0)
    sizes[sizes == 0] = 1.0
    weights = np.zeros(factor.shape[1])
    weights[others] = np.linalg.lstsq(factor[:, others] / sizes, factor[:, feature])[0] / sizes
    return weights, float(np.linalg.norm(factor[:, feature] - factor @ weights))


def _sparse_weights(factor: Floats, feature: int, others: Ints) -> tuple[Floats, float]:
    """As `_regress`, without the features that hardly matter, so that their failure does not either."""
    weights, left = _regress(factor, feature, others)
    sizes = np.linalg.norm(factor, axis=0)
    matters = np.abs(weights) * sizes > max(left, _DEPENDENT * sizes[feature])
    return _regress(factor, feature, np.flatnonzero(matters))


def _directions(rows: Floats, pooled: Floats, rounding: Floats) -> tuple[Flags, Floats, Floats]:
    """`spans`, `loadings` and `typical`, by Gram-Schmidt on the features in their order."""
    features = len(rounding)
    spans, loadings = np.zeros(features, bool), np.zeros((features, features))
    typical = np.linalg.norm(pooled, axis=0)
    basis = np.zeros((features, 0))

    @cache
    def step_of(feature: int) -> float:
        return grid_step(rows[:_GRID_ROWS, feature], rounding[feature])

    for feature in np.flatnonzero(typical > rounding).tolist():
        rest = pooled[:, feature]
        for _ in range(2):  # The second pass removes what rounding left of the first.
            rest = rest - basis @ (basis.T @ rest)
        left = float(np.linalg.norm(rest))
        if left < _COLLINEAR * typical[feature]:
            weights, _ = _sparse_weights(pooled, feature, np.flatnonzero(spans))
            if left <= _DEPENDENT * typical[feature] + _rounding_spread(step_of, rounding, feature, weights):
                loadings[feature] = weights
                continue
        spans[feature], loadings[feature, feature], typical[feature] = True, 1.0, left
        basis = np.column_stack([basis, rest / left])
    return spans, loadings, typical


def _rounding_spread(
    step_of: Callable[[int], float], rounding: Floats, feature: int, weights: Floats
) -> float:
    """How far an exact copy or sum strays from its terms once all are rounded, as in a file."""
    sizes = np.abs(weights)
    sizes[feature] = 1.0
    steps = [sizes[j] * step_of(j) for j in np.flatnonzero(sizes).tolist()]
    return float(sizes @ rounding + _GRID_MARGIN * np.linalg.norm(steps) / np.sqrt(12))


def _residuals(factor: Floats, spans: Flags) -> dict[int, Floats]:
    """For each nearly collinear feature, the weights (d,) that give its residual."""
    kept = np.flatnonzero(spans)
    left = np.abs(np.diag(factor if spans.all() else _factor(factor[:, kept])))
    recipes = {}
    for place in np.flatnonzero(left < _COLLINEAR * np.linalg.norm(factor[:, kept], axis=0)):
        feature = int(kept[place])
        recipes[feature] = -_sparse_weights(factor, feature, kept[:place])[0]
        recipes[feature][feature] = 1.0
    return recipes


def _log_volumes(volumes: tuple[float, ...] | None) -> Floats:
    given = np.array(volumes or (), np.float64)
    if not np.all(np.isfinite(given) & (given >= 0)):
        raise ValueError("a state's volume must be a finite number that is not negative")
    with np.errstate(divide="ignore"):
        return np.log(given)
