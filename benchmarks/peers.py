"""Other detectors. Each learns from healthy rows (n, d), then flags the rows of each watched recording.

`budget` is the nominal share of false alarms. The settings are the usual ones, the same for all data, and
were fixed before any result was seen. A window that is not yet full reaches back into the healthy rows.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from river import anomaly, drift
from scipy import stats

from benchmarks.engines import batch, default_window, engine_on, fleet, learn, replay
from bsimon.core.arrays import Flags, Floats

Peer = Callable[[Floats, Sequence[Floats], float], list[Flags]]

WINDOW = 100
_EXPLAINED_VARIANCE = 0.9
_RIDGE = 1e-6


def _to_unit_range(values: Floats, healthy: Floats) -> Floats:
    reach = np.ptp(healthy, axis=0)
    return np.asarray((values - healthy.min(axis=0)) / np.where(reach > 0, reach, 1))


def adwin(healthy: Floats, watched: Sequence[Floats], budget: float) -> list[Flags]:
    """One for each sensor, sharing the budget. ADWIN marks a change, not a state: each flags one window."""
    primed = [drift.ADWIN(delta=budget / healthy.shape[1]) for _ in healthy.T]

    def changes(detectors: list[drift.ADWIN], values: Floats) -> Flags:
        changed = np.zeros(len(values), bool)
        for detector, column in zip(detectors, _to_unit_range(values, healthy).T.tolist(), strict=True):
            for row, reading in enumerate(column):
                detector.update(reading)
                changed[row] |= detector.drift_detected
        return changed

    changes(primed, healthy)
    return [
        np.convolve(changes(deepcopy(primed), rows), np.ones(WINDOW))[: len(rows)] > 0 for rows in watched
    ]


def half_space_trees(healthy: Floats, watched: Sequence[Floats], budget: float) -> list[Flags]:
    """Frozen after two thirds of the healthy rows. The threshold is a quantile of the last third's scores."""
    learned = 2 * len(healthy) // 3
    model = anomaly.HalfSpaceTrees(window_size=learned, seed=0)

    def records(values: Floats) -> list[dict[int, float]]:
        return [dict(enumerate(row)) for row in _to_unit_range(values, healthy).tolist()]

    def scores(values: Floats) -> Floats:
        return np.array([model.score_one(record) for record in records(values)])

    for record in records(healthy[:learned]):
        model.learn_one(record)
    threshold = np.quantile(scores(healthy[learned:]), 1 - budget)
    return [scores(rows) > threshold for rows in watched]


def ks_distances(healthy: Floats, readings: Floats) -> Floats:
    """The Kolmogorov-Smirnov statistic of one sensor, between `healthy` and the window up to each reading."""
    ordered, recent = np.sort(healthy), np.append(healthy[1 - WINDOW :], readings)
    below, up_to = (
        np.sort(sliding_window_view(np.searchsorted(ordered, recent, side) / len(ordered), WINDOW))
        for side in ("left", "right")
    )
    steps = np.arange(WINDOW + 1) / WINDOW
    return np.asarray(np.maximum(steps[1:] - up_to, below - steps[:-1]).max(axis=1))


def kolmogorov_smirnov(healthy: Floats, watched: Sequence[Floats], budget: float) -> list[Flags]:
    """A test for each sensor, sharing the budget."""
    count, sensors = healthy.shape
    limit = stats.kstwo.isf(budget / sensors, round(count * WINDOW / (count + WINDOW)))
    return [np.max(list(map(ks_distances, healthy.T, rows.T)), axis=0) > limit for rows in watched]


def mahalanobis(healthy: Floats, watched: Sequence[Floats], budget: float) -> list[Flags]:
    """The distance from the healthy mean, over the healthy rows' own quantile of it."""
    centre = healthy.mean(axis=0)
    spread = np.where(np.ptp(healthy, axis=0) > 0, healthy.std(axis=0), 1)
    # The ridge keeps a constant or a duplicated sensor from making the covariance singular.
    covariance = np.cov((healthy - centre) / spread, rowvar=False) + _RIDGE * np.eye(len(centre))
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))

    def squares(values: Floats) -> Floats:
        return np.asarray((((values - centre) / spread @ whitening) ** 2).sum(axis=1))

    limit = np.quantile(squares(healthy), 1 - budget)
    return [squares(rows) > limit for rows in watched]


def pca(healthy: Floats, watched: Sequence[Floats], budget: float) -> list[Flags]:
    """Hotelling's T² under its F limit, and the residual Q under Box's limit. They share the budget."""
    count, centre = len(healthy), healthy.mean(axis=0)
    spread = np.where(np.ptp(healthy, axis=0) > 0, healthy.std(axis=0), 1)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((healthy - centre) / spread, rowvar=False)))
    variances, axes = variances[::-1], axes[:, ::-1]
    explained = np.cumsum(variances) / variances.sum()
    kept = min(int(np.searchsorted(explained, _EXPLAINED_VARIANCE)) + 1, len(variances) - 1)

    def statistics(values: Floats) -> tuple[Floats, Floats]:
        squares = ((values - centre) / spread @ axes) ** 2
        return (squares[:, :kept] / variances[:kept]).sum(axis=1), squares[:, kept:].sum(axis=1)

    t2_limit = kept * (count**2 - 1) / (count * (count - kept)) * stats.f.isf(budget / 2, kept, count - kept)
    usual = statistics(healthy)[1]
    q_limit = (
        usual.var() / (2 * usual.mean()) * stats.chi2.isf(budget / 2, 2 * usual.mean() ** 2 / usual.var())
    )
    return [(t2 > t2_limit) | (q > q_limit) for t2, q in map(statistics, watched)]


def bsi_alone(healthy: Floats, watched: Sequence[Floats], budget: float) -> list[Flags]:
    """The engine's `bsi` in its default window, outside normal limits fitted to the healthy windows."""
    baseline = learn(batch(healthy))
    window = default_window(baseline)
    recordings = [healthy, *(np.concatenate([healthy[-window:], rows]) for rows in watched)]
    windows, _ = replay(engine_on(baseline, window={"step": 1}), fleet(recordings))
    usual, *scored = (windows.bsi[windows.stream == stream][window:] for stream in range(len(recordings)))
    reach = stats.norm.isf(budget / 2) * np.nanstd(usual)
    return [np.abs(index - np.nanmean(usual)) > reach for index in scored]


PEERS: dict[str, Peer] = {
    "mahalanobis": mahalanobis,
    "adwin": adwin,
    "half-space-trees": half_space_trees,
    "ks": kolmogorov_smirnov,
    "pca": pca,
    "bsi": bsi_alone,
}
