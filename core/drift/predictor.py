"""Predicts each sensor from the other sensors and the last row.

One inverse of the joint covariance gives every such regression at once: column j of the precision matrix,
divided by its diagonal entry, maps a row to feature j's error.
"""

import numpy as np

from bsimon.core.arrays import Floats, Ints

FOLDS = 5
_RIDGES = np.array([1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e2])


def folds_of(count: int) -> Ints:
    """Contiguous folds, since neighbouring rows are alike."""
    return np.arange(count) * FOLDS // max(count, 1)


def fit_predictors(pairs: Floats, folds: Ints) -> Floats:
    """Weights, (FOLDS + 1, 2 D, D): one set without each fold, then one from all rows.

    `pairs`, (n, 2 D), holds each row's inputs and then the last row's. Each feature gets the ridge that
    predicts it best on held-out folds.
    """
    width = pairs.shape[1] // 2
    parts = [pairs[folds == fold] for fold in range(FOLDS)]
    held_out = np.stack([part.T @ part for part in parts] + [np.zeros((2 * width, 2 * width))])
    rows = len(pairs) - np.array([len(part) for part in parts] + [0])
    covariance = (held_out.sum(axis=0) - held_out) / np.maximum(rows, 1)[:, None, None]
    variances, axes = np.linalg.eigh(covariance)

    def weights(ridge: Floats | float) -> Floats:
        precision = axes @ (axes[:, :width].swapaxes(1, 2) / (np.abs(variances)[:, :, None] + ridge))
        return np.asarray(precision / np.einsum("fjj->fj", precision[:, :width])[:, None, :])

    losses = [(candidate * (held_out @ candidate)).sum(axis=(0, 1)) for candidate in map(weights, _RIDGES)]
    # The strongest ridge among the near-best, so that rounding cannot decide between equals.
    good = np.array(losses) <= 1.02 * np.min(losses, axis=0) + 1e-9 * len(pairs)
    return weights(_RIDGES[len(_RIDGES) - 1 - good[::-1].argmax(axis=0)])
