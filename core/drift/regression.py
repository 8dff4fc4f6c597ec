"""Predicts each sensor from all other inputs.

One inverse of the inputs' covariance gives every such regression at once: column j of the precision matrix,
divided by its diagonal entry, maps a row to the error of predicting input j.
"""

from itertools import pairwise

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints, Singles
from bsimon.core.drift.history import FOLDS, History
from bsimon.core.drift.readings import SLACK
from bsimon.core.jit import inline
from bsimon.core.simd import WIDTH, Lanes, absolute, fma, load, of_width, splat_wide, spread

_RIDGES = np.array([1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e2])
_FEWEST_ROWS = 30
_FAR = 4.0
_ENTRIES_AT_ONCE = 1 << 14
"""Of covariances. Modes with small ones are fitted together."""


def fit_regressions(history: History, inputs: Floats, usable: Flags, width: int) -> Floats:
    """For the first `width` of the `inputs`, (n, m). Only the `usable` (n,) rows count.

    Returns weights, (FOLDS + 1, modes, m, width): a set without each fold, and then one from all rows. A mode
    with too few rows predicts nothing, so its errors are its deviations.
    """
    weights = np.zeros((FOLDS + 1, history.modes, inputs.shape[1], width))
    weights[..., :width, :] = np.eye(width)
    # A far row must not steer the fit. Scaling it down keeps the relations that it obeys.
    inputs = inputs / np.maximum(np.abs(inputs.T, order="C").max(axis=0, initial=0) / _FAR, 1)[:, None]
    members = [rows[usable[rows]] for rows in history.members]
    fitted = [mode for mode, rows in enumerate(members) if width and len(rows) >= _FEWEST_ROWS]
    at_once = max(_ENTRIES_AT_ONCE // max(inputs.shape[1] ** 2, 1), 1)
    for first in range(0, len(fitted), at_once):
        modes = fitted[first : first + at_once]
        weights[:, modes] = _fit(inputs, history.folds, [members[mode] for mode in modes], width)
    return weights


def fit_with_last_row(history: History, inputs: Floats, width: int) -> tuple[Floats, Floats]:
    """Each row's `inputs` followed by those of the row before, (n, 2 D); and the weights for them."""
    pairs = np.hstack([inputs, np.roll(inputs, 1, axis=0)])
    return pairs, fit_regressions(history, pairs, ~history.breaks & (history.labels >= 0), width)


def _fit(inputs: Floats, folds: Ints, members: list[Ints], width: int) -> Floats:
    """For modes with these rows, each sensor gets the ridge that predicts it best on held-out folds."""
    held_out = np.zeros((FOLDS + 1, len(members), inputs.shape[1], inputs.shape[1]))
    sizes = np.zeros(held_out.shape[:2])
    for mode, rows in enumerate(members):
        own, edges = inputs.take(rows, axis=0), folds[rows].searchsorted(np.arange(FOLDS + 1))
        for fold, (start, stop) in enumerate(pairwise(edges.tolist())):
            held_out[fold, mode], sizes[fold, mode] = own[start:stop].T @ own[start:stop], stop - start
    counts = sizes.sum(axis=0)
    variances, axes = np.linalg.eigh(
        (held_out.sum(axis=0) - held_out) / np.maximum(counts - sizes, 1)[..., None, None]
    )
    # Along these axes a ridge is a division, so candidates are compared there.
    variances, sensors = np.abs(variances)[..., None], axes[..., :width, :].mT.copy()
    tests = axes[:FOLDS].mT @ held_out[:FOLDS] @ axes[:FOLDS]

    def loss(ridge: float) -> Floats:
        precision = sensors[:FOLDS] / (variances[:FOLDS] + ridge)
        diagonal = np.einsum("fkij,fkij->fkj", precision, sensors[:FOLDS])
        return np.asarray(
            (np.einsum("fkij,fkij->fkj", precision, tests @ precision) / diagonal**2).sum(axis=0)
        )

    losses = np.array([loss(ridge) for ridge in _RIDGES])
    # The strongest ridge among the near-best, so that rounding cannot decide between equals.
    good = losses <= 1.02 * losses.min(axis=0) + 1e-9 * counts[:, None]
    ridges = _RIDGES[len(_RIDGES) - 1 - good[::-1].argmax(axis=0)]
    precision = axes @ (sensors / (variances + ridges[:, None]))
    return np.asarray(precision / np.einsum("fkjj->fkj", precision[..., :width, :])[..., None, :])


def errors_of(history: History, inputs: Floats, weights: Floats) -> Floats:
    """(n, D): each row's errors under the `weights`, (modes, m, D), of its mode."""
    errors = np.zeros((len(inputs), history.width))
    for rows, own in zip(history.members, weights, strict=True):
        errors[rows] = inputs.take(rows, axis=0) @ own
    return errors


@inline
def slack_of(weights: Singles, fit: int, channels: Singles, sensors: int, lane: int) -> Lanes:
    """How far the rounding of a row's readings may move its errors."""
    slack = splat_wide(0.0)
    for place in range(weights.shape[1]):
        rounding = channels[SLACK, place if place < sensors else place - sensors]
        if rounding:
            slack = fma(absolute(load(weights, (fit, place, lane))), rounding, slack)
    return slack


@inline
def apply(
    weights: Singles, mode: int, first: int, count: int, inputs: Singles, channel: int, lane: int
) -> Lanes:
    """The weighted sum of `count` of `inputs[channel]`, whose weights begin at row `first` of a mode's."""
    weights = of_width(weights, inputs.shape[1])
    # Four running sums, because each multiply-add waits for the one before it.
    a, b, c, d = splat_wide(0.0), splat_wide(0.0), splat_wide(0.0), splat_wide(0.0)
    for block in range(0, count, WIDTH):
        for half in range(2):
            at = block + 4 * half
            a = fma(spread(inputs, (channel, at)), load(weights, (mode, first + at, lane)), a)
            b = fma(spread(inputs, (channel, at + 1)), load(weights, (mode, first + at + 1, lane)), b)
            c = fma(spread(inputs, (channel, at + 2)), load(weights, (mode, first + at + 2, lane)), c)
            d = fma(spread(inputs, (channel, at + 3)), load(weights, (mode, first + at + 3, lane)), d)
    return (a + b) + (c + d)
