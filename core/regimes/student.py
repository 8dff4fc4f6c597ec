"""Which of some Student densities is likeliest to have given a row. Each may blame one reading on a fault."""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.jit import inline, kernel
from bsimon.core.regimes.gaussians import CURVATURE, GRADIENT, WORK_ROWS, Gaussians, marginalise
from bsimon.core.simd import (
    WIDTH,
    aligned,
    equal,
    fma,
    largest,
    less,
    load,
    maximum,
    splat,
    spread,
    store,
    total,
    where,
    whole_vectors,
)

FREEDOM = 4.0
"""Degrees of freedom. With such tails, a regime that widens keeps its rows."""
_FAULT_COST = 8.0
"""Minus the log density of a reading from a sensor that has failed."""
_TILE = 8
"""So many rows share one pass over a precision matrix, which may be too large for the nearest cache."""


class _Scratch(NamedTuple):
    diagonal: Floats
    tiles: Floats
    absent: Ints
    work: Floats


def choose_likeliest(readings: Floats, densities: Gaussians, log_shares: Floats) -> Ints:
    """For each row of `readings` (n, u), one of the first K `densities`, which have `log_shares` (K,)."""
    rows = whole_vectors(readings)
    width, costs = rows.shape[1], np.empty((len(log_shares), len(rows)))
    # Rows that are a power of two apart would evict each other from the cache.
    tiles, diagonal = aligned((2, _TILE, width + WIDTH)), np.ones(width)
    absent, work = np.empty(width, np.int64), aligned((width + WORK_ROWS, width))
    _all_costs(rows, densities, _Scratch(diagonal, tiles, absent, work), costs)
    costs += (densities.log_volumes[densities.shape_of[: len(costs)]] - log_shares)[:, None]
    return np.asarray(costs.argmin(axis=0))


@inline
def _student_cost(length: float, readings: int) -> float:
    return (FREEDOM + readings) / 2 * math.log(1.0 + max(length, 0.0) / FREEDOM)


@inline
def _multiply(residuals: Floats, precision: Floats, gradients: Floats) -> None:
    for block in range(0, precision.shape[1], WIDTH):
        a = b = c = d = e = f = g = h = splat(0.0)
        for j in range(len(precision)):
            line = load(precision, (j, block))
            a, b = fma(spread(residuals, (0, j)), line, a), fma(spread(residuals, (1, j)), line, b)
            c, d = fma(spread(residuals, (2, j)), line, c), fma(spread(residuals, (3, j)), line, d)
            e, f = fma(spread(residuals, (4, j)), line, e), fma(spread(residuals, (5, j)), line, f)
            g, h = fma(spread(residuals, (6, j)), line, g), fma(spread(residuals, (7, j)), line, h)
        for place, gradient in enumerate((a, b, c, d, e, f, g, h)):
            store(gradients, (place, block), gradient)


@inline
def _costs(rows: Floats, mean: Floats, precision: Floats, scratch: _Scratch, costs: Floats) -> None:
    """Minus the log density of each row, up to a term for the volume of the whole density."""
    diagonal, tiles, absent, work = scratch
    (used, width), residuals, gradients = precision.shape, tiles[0], tiles[1]
    for j in range(used):
        diagonal[j] = precision[j, j]
    for first in range(0, len(rows), _TILE):
        count = min(_TILE, len(rows) - first)
        for place in range(count):
            for block in range(0, width, WIDTH):
                residual = load(rows, (first + place, block)) - load(mean, block)
                store(residuals, (place, block), where(equal(residual, residual), residual, 0.0))
        _multiply(residuals, precision, gradients)

        for place in range(count):
            row, lengths, readings, absences = first + place, splat(0.0), splat(0.0), 0
            for block in range(0, width, WIDTH):
                lengths = fma(load(gradients, (place, block)), load(residuals, (place, block)), lengths)
                readings += load(rows, (row, block))
                store(work, (width + GRADIENT, block), load(gradients, (place, block)))
                store(work, (width + CURVATURE, block), load(diagonal, block))
            for j in range(used if math.isnan(total(readings)) else 0):
                absent[absences] = j
                absences += math.isnan(rows[row, j])
            explained, log_volume = marginalise(precision, absent, absences, work)
            length = total(lengths) - explained
            cost = _student_cost(length, used - absences)

            if used - absences > 2:  # Of two readings that disagree, either could be the wrong one.
                for i in range(absences):
                    work[width + CURVATURE, absent[i]] = np.inf
                saving, curvature = _worst_reading(work)
                rest = _student_cost(length - saving, used - absences - 1)
                cost = min(cost, rest + math.log(curvature) / 2 + _FAULT_COST)
            costs[row] = cost + log_volume


@inline
def _worst_reading(work: Floats) -> tuple[float, float]:
    """The most that leaving one reading out takes from the squared length, and that reading's curvature."""
    width, savings, curvatures = work.shape[1], splat(0.0), splat(1.0)
    for block in range(0, width, WIDTH):
        gradient, curvature = load(work, (width + GRADIENT, block)), load(work, (width + CURVATURE, block))
        saving = gradient * gradient / curvature
        curvatures, savings = where(less(savings, saving), curvature, curvatures), maximum(saving, savings)
    return largest(savings), largest(where(equal(savings, largest(savings)), curvatures, 0.0))


@kernel
def _all_costs(rows: Floats, densities: Gaussians, scratch: _Scratch, costs: Floats) -> None:
    for k in range(len(costs)):
        _costs(rows, densities.means[k], densities.precisions[densities.shape_of[k]], scratch, costs[k])
