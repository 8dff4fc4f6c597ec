"""How much space a regime takes up: the product of its singular values, from a Cholesky factor."""

import math

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.geometry import Geometry
from bsimon.core.jit import allocating_kernel, inline, kernel
from bsimon.core.moments import Moments, scatter
from bsimon.core.simd import WIDTH, Lanes, aligned, fma, load, padded, spread, store

_PANEL = 4
_LOST = 1e-13
"""A pivot below this share of its column's scatter is rounding error."""


def factor_scratch(features: int) -> tuple[Floats, Ints]:
    """Room for a factor, and for the feature and the column behind each of its axes."""
    # Columns are walked, and lines that are a power of two apart would evict each other from the cache.
    width = WIDTH * (padded(features) // WIDTH | 1)
    return aligned((features, width)), np.zeros((2, features), np.int64)


@kernel
def factorise(
    geometry: Geometry, moments: Moments, entry: int, regime: int, axes: Flags, upper: Floats, chosen: Ints
) -> int:
    """Eliminate the regime's scatter over `axes` to a triangle, and return the number of axes.

    The diagonal of `upper` then holds each axis's scatter given the earlier ones: 0 where the regime is flat
    or has too few rows. Dividing each line by the root of that gives the Cholesky factor.
    """
    regime, features, size = min(regime, geometry.regimes), len(axes), 0
    for feature in range(features):
        if axes[feature]:
            column = geometry.residual[feature]
            for j in range(feature if column != feature else 0):
                if not axes[j] and geometry.recipes[regime, geometry.residual[feature] - features, j] != 0:
                    column = feature
            chosen[0, size], chosen[1, size] = feature, column
            size += 1
    for gap in range(size):  # By diagonals, as the scatter lies in memory.
        for i in range(size - gap):
            near, far = (
                np.uint64(i),
                np.uint64(i + gap),
            )  # Unsigned indices spare the check for negative ones.
            upper[near, far] = scatter(moments, entry, chosen[1, near], chosen[1, far])

    freedom = moments.counts[entry] - 1
    rank = 0
    for i in range(size):
        feature, column, pivot = chosen[0, i], chosen[1, i], upper[i, i]
        error = _LOST * scatter(moments, entry, column, column)
        if rank < freedom and pivot > error and pivot > freedom * geometry.rounding[regime, column] ** 2:
            end = min((i // _PANEL + 1) * _PANEL, size)
            for j in range((i + 1) // WIDTH * WIDTH, size, WIDTH):
                line = load(upper, (i, j)) * (-1.0 / pivot)
                for below in range(i + 1, end):
                    store(upper, (below, j), fma(line, upper[i, below], load(upper, (below, j))))
        else:
            for j in range(i, size):
                upper[i, j] = 0.0
            # A wild reading in several columns drowns the other rows. They are not flat for that.
            usual = freedom * geometry.typical[feature] ** 2
            if rank < freedom and error > 1e-3 * usual:
                upper[i, i] = usual
        rank += upper[i, i] > 0
        if (i + 1) % _PANEL == 0:
            _eliminate_panel(upper, i + 1 - _PANEL, size)
    return size


@inline
def _scaled(upper: Floats, i: int, j: int) -> Lanes:
    return load(upper, (i, j)) * (-1.0 / upper[i, i] if upper[i, i] > 0 else 0.0)


@inline
def _eliminate_panel(upper: Floats, i: int, size: int) -> None:
    """Take the four finished lines from `i` on out of all later ones, in one pass over those."""
    for j in range((i + _PANEL) // WIDTH * WIDTH, size, WIDTH):
        a, b, c, d = (
            _scaled(upper, i, j),
            _scaled(upper, i + 1, j),
            _scaled(upper, i + 2, j),
            _scaled(upper, i + 3, j),
        )
        for below in range(i + _PANEL, min(j + WIDTH, size)):
            line = fma(a, spread(upper, (i, below)), load(upper, (below, j)))
            line = fma(b, spread(upper, (i + 1, below)), line)
            line = fma(c, spread(upper, (i + 2, below)), line)
            store(upper, (below, j), fma(d, spread(upper, (i + 3, below)), line))


@kernel
def log_sizes(
    geometry: Geometry,
    moments: Moments,
    entry: int,
    regime: int,
    axes: Flags,
    upper: Floats,
    chosen: Ints,
    components: int | None,
) -> tuple[float, float]:
    """The logarithms of a regime's volume and of its radius, up to terms that all regimes share."""
    count = moments.counts[entry]
    if len(geometry.log_volumes):
        given = geometry.log_volumes[regime] if regime < len(geometry.log_volumes) else -math.inf
        return given, given
    size = factorise(geometry, moments, entry, regime, axes, upper, chosen)
    if size == 0:
        return -math.inf, -math.inf

    # A flat axis counts towards the radius as if one reading were off by one step of the sensor.
    log_scatter, log_floors, rank = 0.0, 0.0, 0
    for i in range(size):
        if upper[i, i] > 0:
            log_scatter += math.log(upper[i, i])
            rank += 1
        else:
            log_floors += 2 * math.log(geometry.resolution[chosen[0, i]])
    if components is not None and components < size:
        rank = min(rank, components)
        log_scatter, log_floor = _log_leading(geometry, moments, entry, chosen[0, :size], rank)
        size, log_floors = components, (components - rank) * log_floor
    log_radius = (log_scatter + log_floors) / (2 * size) - math.log(max(count - 1, 1)) / 2
    return log_scatter / 2 if rank == size else -math.inf, log_radius


@allocating_kernel
def _log_leading(
    geometry: Geometry, moments: Moments, entry: int, features: Ints, count: int
) -> tuple[float, float]:
    """The log of the product of the `count` largest eigenvalues of the scatter, and of the floor for one."""
    size, floor = len(features), math.inf
    matrix = np.empty((size, size))
    for i in range(size):
        floor = min(floor, geometry.resolution[features[i]] * geometry.metric[features[i]])
        for j in range(size):
            scale = geometry.metric[features[i]] * geometry.metric[features[j]]
            matrix[i, j] = scale * scatter(moments, entry, features[i], features[j])
    eigenvalues = np.linalg.eigvalsh(matrix)
    log_product = 0.0
    for i in range(size - count, size):
        log_product += math.log(eigenvalues[i] if eigenvalues[i] > 0 else floor**2)
    return log_product, 2 * math.log(floor)


def singular_values(geometry: Geometry, moments: Moments, entry: int, regime: int, working: Flags) -> Floats:
    """Of a regime's centred rows over the working sensors, in the user's distance: (d,), largest first."""
    features = len(working)
    upper, chosen = factor_scratch(features)
    size = factorise(geometry, moments, entry, regime, working, upper, chosen)
    triangle, (kept, columns) = np.triu(upper[:size, :size]), chosen[:, :size]
    pivots = np.sqrt(np.diag(triangle))
    factor = triangle / np.where(pivots > 0, pivots, 1.0)[:, None]

    recipes = np.vstack([np.eye(features), geometry.recipes[min(regime, geometry.regimes), :, :features]])
    factor = np.linalg.solve(recipes[np.ix_(columns, kept)], factor.T).T * geometry.metric[kept]
    # With its largest columns first, the SVD keeps small values accurate whatever the units.
    factor = factor[:, np.argsort(-np.linalg.norm(factor, axis=0))]
    values = np.zeros(features)
    rank = np.count_nonzero(pivots)
    values[:rank] = np.linalg.svd(np.linalg.qr(factor, mode="r"), compute_uv=False)[:rank]
    return values
