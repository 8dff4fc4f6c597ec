"""A mean and a covariance for each group of rows, and what they imply about missing readings."""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.groups import group_means, group_sums, mean_of_present
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDTH, fma, load, pad, padded, splat, store, total

MOST_MATRIX_ENTRIES = 4_000_000
"""Beyond this, the smaller groups share the pooled covariance."""
LEAST_VARIANCE = 1e-8
_PRIOR_ROWS = 2.0
_FILL_ROUNDS = 3


class Gaussians(NamedTuple):
    """K Gaussians over d features, with S distinct covariances. The padding is 0."""

    means: Floats
    """(K, D)"""
    shape_of: Ints
    """(K,) which covariance each has."""
    precisions: Floats
    """(S, d, D) inverse covariances."""
    log_volumes: Floats
    """(S,) half the log determinant of each covariance."""

    def fill(self, points: Floats, labels: Ints) -> Floats:
        """`points` (n, D) with conditional means for NaN. The last Gaussian serves labels out of range."""
        if not _any_missing(points):
            return points
        filled, width = points.copy(), points.shape[1]
        _fill(filled, labels, self, np.empty(width, np.int64), np.empty((width + WORK_ROWS, width)))
        return filled


def fit_gaussians(points: Floats, labels: Ints, count: int, floor: Floats) -> Gaussians:
    """The Gaussians of `count` groups of `points` (n, d), and then that of all rows.

    Rows labelled -1 are left out. `floor` (d,) is added to each variance.
    """
    points, labels = points.compress(labels >= 0, axis=0), labels[labels >= 0]
    if not (missing := np.isnan(points)).any():
        return _fit_complete(points, labels, count, floor)
    sums, seen = group_sums(points, labels, count)
    means = np.where(seen > 0, sums / np.maximum(seen, 1), mean_of_present(points))
    gaussians = _fit_complete(np.where(missing, means[labels], points), labels, count, floor)
    for _ in range(_FILL_ROUNDS):
        gaussians = _fit_complete(gaussians.fill(pad(points), labels)[:, : len(floor)], labels, count, floor)
    return gaussians


def _fit_complete(points: Floats, labels: Ints, count: int, floor: Floats) -> Gaussians:
    features, sizes, overall = len(floor), np.bincount(labels, minlength=count), mean_of_present(points)
    means = np.vstack([np.where(sizes[:, None] > 0, group_means(points, labels, count), overall), overall])
    residuals = points - means.take(labels, axis=0)
    pooled = _covariance(residuals)
    covariances = [pooled, _covariance(points - overall)]

    shape_of = np.zeros(len(means), np.int64)
    shape_of[-1] = 1
    for group in np.argsort(-sizes, kind="stable")[
        : MOST_MATRIX_ENTRIES // max(features * padded(features), 1)
    ]:
        if (size := sizes.item(group)) > features + 1:
            shape_of[group] = len(covariances)
            own = _covariance(residuals.compress(labels == group, axis=0))
            covariances.append(pooled + (own - pooled) * size / (size + _PRIOR_ROWS))

    stack = np.array(covariances)
    diagonal = np.arange(features)
    stack[:, diagonal, diagonal] += np.maximum(floor, LEAST_VARIANCE)
    return Gaussians(
        pad(means), shape_of, pad(np.asarray(np.linalg.inv(stack), float)), np.linalg.slogdet(stack)[1] / 2
    )


def _covariance(residuals: Floats) -> Floats:
    """Correlations are shrunk by as much as there are few rows to tell them from."""
    rows, features = residuals.shape
    scatter = residuals.T @ residuals / max(rows, 1)
    doubt = (features / (rows + features + 1)) ** 2
    return np.asarray(scatter * (1 - doubt + doubt * np.eye(features)))


# The last rows of the (D + WORK_ROWS, D) array that `marginalise` works in. The rows before hold its factor.
WORK_ROWS = 4
RESIDUAL, GRADIENT, CURVATURE, STEP = range(WORK_ROWS)


@inline
def marginalise(precision: Floats, absent: Ints, absences: int, work: Floats) -> tuple[float, float]:
    """Leave the first `absences` of the `absent` features out of a Gaussian with this `precision` (d, D).

    `GRADIENT` and `CURVATURE` are P r and diag P, and by a partial Cholesky factorisation become those of the
    marginal Gaussian. Returns what that takes from the squared length, and adds to the log volume.
    """
    width, length, log_volume = precision.shape[1], 0.0, 0.0
    for i in range(absences):
        j = absent[i]
        pivot = math.sqrt(max(work[width + CURVATURE, j], 1e-14 * precision[j, j]))
        step = work[width + GRADIENT, j] / pivot
        for block in range(0, width, WIDTH):
            column = load(precision, (j, block))
            for earlier in range(i):
                column = fma(-work[earlier, j], load(work, (earlier, block)), column)
            column = column * (1.0 / pivot)
            store(work, (i, block), column)
            at = (width + GRADIENT, block)
            store(work, at, fma(-step, column, load(work, at)))
            at = (width + CURVATURE, block)
            store(work, at, load(work, at) - column * column)
        work[i, j], work[width + STEP, i] = pivot, step
        length += step * step
        log_volume += math.log(pivot)
    return length, log_volume


@kernel
def _any_missing(points: Floats) -> bool:
    sums = splat(0.0)
    for row in range(len(points)):
        own = splat(0.0)  # So that no row waits for the one before.
        for block in range(0, points.shape[1], WIDTH):
            own = fma(load(points, (row, block)), 0.0, own)
        sums += own
    return math.isnan(total(sums))


@kernel
def _fill(points: Floats, labels: Ints, gaussians: Gaussians, absent: Ints, work: Floats) -> None:
    width, last = points.shape[1], len(gaussians.means) - 1
    for row in range(len(points)):
        group = labels[row] if 0 <= labels[row] < last else last
        absences = 0
        for j in range(width):
            residual = points[row, j] - gaussians.means[group, j]
            if math.isnan(residual):
                absent[absences], residual = j, 0.0
                absences += 1
            work[width + RESIDUAL, j] = residual
        if absences == 0:
            continue
        precision = gaussians.precisions[gaussians.shape_of[group]]
        for block in range(0, width, WIDTH):
            readings, gradient = load(points, (row, block)), splat(0.0)
            # Only that of the missing readings is needed.
            for j in range(len(precision) if math.isnan(total(readings)) else 0):
                gradient = fma(work[width + RESIDUAL, j], load(precision, (j, block)), gradient)
            store(work, (width + GRADIENT, block), gradient)
        for j in range(len(precision)):
            work[width + CURVATURE, j] = precision[j, j]
        marginalise(precision, absent, absences, work)
        for i in range(absences - 1, -1, -1):
            step = work[width + STEP, i]
            for later in range(i + 1, absences):
                step -= work[i, absent[later]] * work[width + STEP, later]
            work[width + STEP, i] = step / work[i, absent[i]]
            points[row, absent[i]] = gaussians.means[group, absent[i]] - work[width + STEP, i]
