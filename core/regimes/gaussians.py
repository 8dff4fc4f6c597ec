"""A mean and a covariance for each group of rows, and what they imply about missing readings."""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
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
    points, labels = points[labels >= 0], labels[labels >= 0]
    missing = np.isnan(points)
    sizes = np.bincount(labels, minlength=count)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    known = np.where(missing, 0.0, points)
    overall = known.sum(axis=0) / np.maximum((~missing).sum(axis=0), 1)
    sums = np.array([known[rows].sum(axis=0) for rows in members])
    seen = np.array([(~missing[rows]).sum(axis=0) for rows in members])
    means = np.where(seen > 0, sums / np.maximum(seen, 1), overall)

    filled = np.where(missing, means[labels], points)
    gaussians = _fit_complete(filled, members, floor)
    for _ in range(_FILL_ROUNDS if missing.any() else 0):
        filled = gaussians.fill(pad(points), labels)[:, : len(floor)]
        gaussians = _fit_complete(filled, members, floor)
    return gaussians


def _fit_complete(points: Floats, members: list[Ints], floor: Floats) -> Gaussians:
    features = len(floor)
    overall = points.sum(axis=0) / max(len(points), 1)
    means = np.array([*(points[rows].mean(axis=0) if len(rows) else overall for rows in members), overall])
    residuals = [points[rows] - mean for rows, mean in zip(members, means, strict=False)]
    pooled = _covariance(np.concatenate(residuals))
    covariances = [pooled, _covariance(points - overall)]

    shape_of = np.zeros(len(means), np.int64)
    shape_of[-1] = 1
    by_size = np.argsort([-len(rows) for rows in members], kind="stable")
    for group in by_size[: MOST_MATRIX_ENTRIES // max(features * padded(features), 1)]:
        size = len(members[group])
        if size > features + 1:
            shape_of[group] = len(covariances)
            covariances.append(
                pooled + (_covariance(residuals[group]) - pooled) * size / (size + _PRIOR_ROWS)
            )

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
    return np.asarray((1 - doubt) * scatter + doubt * np.diag(np.diag(scatter)))


# The last rows of the (D + WORK_ROWS, D) array that `marginalise` works in. The rows before hold its factor.
WORK_ROWS = 4
RESIDUAL, GRADIENT, CURVATURE, STEP = range(WORK_ROWS)


@inline
def marginalise(precision: Floats, absent: Ints, absences: int, work: Floats) -> tuple[float, float]:
    """The squared Mahalanobis length of the row `RESIDUAL` without its first `absences` `absent` features.

    Also returns what leaving them out adds to the log volume. It is a partial Cholesky factorisation of the
    `precision` (d, D), after which `GRADIENT` and `CURVATURE` are P r and diag P of the marginal Gaussian.
    """
    features, width = precision.shape
    lengths = splat(0.0)
    for block in range(0, width, WIDTH):
        gradient = splat(0.0)
        for j in range(features):
            gradient = fma(work[width + RESIDUAL, j], load(precision, (j, block)), gradient)
        store(work, (width + GRADIENT, block), gradient)
        lengths = fma(gradient, load(work, (width + RESIDUAL, block)), lengths)
    for j in range(features):
        work[width + CURVATURE, j] = precision[j, j]

    length, log_volume = total(lengths), 0.0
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
        length -= step * step
        log_volume += math.log(pivot)
    return max(length, 0.0), log_volume


@kernel
def _any_missing(points: Floats) -> bool:
    sums = splat(0.0)
    for row in range(len(points)):
        for block in range(0, points.shape[1], WIDTH):
            sums = fma(load(points, (row, block)), 0.0, sums)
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
        marginalise(gaussians.precisions[gaussians.shape_of[group]], absent, absences, work)
        for i in range(absences - 1, -1, -1):
            step = work[width + STEP, i]
            for later in range(i + 1, absences):
                step -= work[i, absent[later]] * work[width + STEP, later]
            work[width + STEP, i] = step / work[i, absent[i]]
            points[row, absent[i]] = gaussians.means[group, absent[i]] - work[width + STEP, i]
