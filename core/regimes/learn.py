"""Where regimes come from: a learner, or a column of labels."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.regimes.gaussians import Gaussians, fit_gaussians
from bsimon.core.regimes.methods import METHODS, check_method
from bsimon.core.regimes.model import Regimes
from bsimon.core.regimes.partition import Partition, nearest_partition
from bsimon.core.regimes.sample import Sample, draw_sample, spread_rows
from bsimon.core.regimes.search import Groups, find_groups
from bsimon.core.scaler import Scaler

Learner = Callable[[Sample, Groups, int | None], Partition]
"""Takes a sample, the groups that lie apart in it, and the number of regimes that the user wants, if any."""

_MOST_READINGS = 500_000
_LEAST_AGREEMENT = 0.97
_FAR = 30.0


def learn_regimes(
    points: Floats,
    scaler: Scaler,
    breaks: Flags | None,
    *,
    count: int | None,
    method: str,
    usable: Flags | None = None,
) -> Regimes:
    """Learn regimes from a baseline's `points` (n, D), cutting on the `usable` (d,) features.

    Raises ValueError, with a message for the user, if the request cannot be met.
    """
    check_method(method)
    if count is not None and count < 1:
        raise ValueError(f"The number of regimes must be at least 1, not {count}.")
    if len(points) < (count or 1):
        raise ValueError(f"A baseline of {len(points)} rows is too short for {count or 'any'} regimes.")

    sample = draw_sample(points, scaler, breaks, usable)
    groups = find_groups(sample)
    if count == 1 or not len(sample.features):
        centre = np.zeros((1, len(sample.features)))
        partition = nearest_partition(sample.features, sample.metric, sample.reach, centre)
    else:
        learner: Learner = resolve_name(METHODS[method])
        partition = learner(sample, groups, count)

    partition, labels = _most_frequent_first(partition, points)
    found = int(partition.regime_of.max()) + 1
    if count is not None and found < count:
        raise ValueError(
            f"The baseline's rows are too alike to form {count} regimes. Ask for {found} or fewer."
        )
    separated = groups.recur and found == groups.count and _agree(labels[sample.rows], groups)
    rows = _bounded_rows(points)
    gaussians = _describe(points.take(rows, axis=0), scaler, labels[rows], found)
    return Regimes(found, method, separated, partition, gaussians)


def given_regimes(points: Floats, scaler: Scaler, states: Ints, count: int) -> Regimes:
    """The regimes of `points` (n, D) whose `states` (n,) are known: codes below `count`, or -1."""
    rows = _bounded_rows(points)
    return Regimes(count, "given", True, None, _describe(points[rows], scaler, states[rows], count))


def _bounded_rows(points: Floats) -> Ints:
    return spread_rows(len(points), max(_MOST_READINGS // max(points.shape[1], 1), 5_000))


def _describe(points: Floats, scaler: Scaler, labels: Ints, count: int) -> Gaussians:
    values = np.clip(points[:, : len(scaler.varies)], -_FAR, _FAR)
    return fit_gaussians(values, labels, count, np.where(scaler.varies, scaler.resolution**2 / 12, 1.0))


def _most_frequent_first(partition: Partition, points: Floats) -> tuple[Partition, Ints]:
    """Renumber by size, and then by first appearance. A regime with no rows joins the largest.

    Also returns the new labels of the `points`.
    """
    labels = partition.assign(points)
    sizes = np.bincount(labels, minlength=partition.regime_of.max() + 1)
    first = np.full(len(sizes), len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    rank = np.argsort(np.lexsort((first, -sizes)))
    return replace(partition, regime_of=np.where(sizes > 0, rank, 0)[partition.regime_of]), rank[labels]


def _agree(labels: Ints, groups: Groups) -> bool:
    """Whether each group lies within a regime of its own."""
    cells = (groups.labels * groups.count + labels)[groups.labels >= 0]
    table = np.bincount(cells, minlength=groups.count**2).reshape(groups.count, -1)
    distinct = len(set(table.argmax(axis=1))) == groups.count
    return distinct and bool(table.max(axis=1).sum() >= _LEAST_AGREEMENT * table.sum())
