"""What the order of regimes says: how long each lasts, and where it leads.

The trajectory is read at every `lag`-th row, so that briefer excursions pass unseen.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift.predictor import FOLDS, folds_of
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDTH

# A regime's signals, on each exit from it: the length of the visit over the usual; how surprising the
# destination is; whether it is a rare one, the one that it came from, and each of the usual ones.
STAY, SURPRISE, RARE, BACK, USUAL = range(5)
USUAL_ROUTES = WIDTH - USUAL
STAY_CAP = 12.0
SURPRISE_CAP = 6.0
_RARE_SHARE = 0.05

# A trail: rows until the next reading, readings in this visit, its regime and the one before.
_WAIT, _LENGTH, _CURRENT, _PREVIOUS = range(4)
TRAIL_FIELDS = 4


class ChainModel(NamedTuple):
    """For K regimes. K is 0 where regimes are mere cells, whose order means nothing."""

    lag: int
    stay: Floats
    """(K,) the mean length of a visit, in readings."""
    usual: Ints
    """(K, USUAL_ROUTES): the commonest destinations, or -1."""
    surprise: Floats
    """(K, K): how much less likely each destination is than the likeliest, in nats."""


@inline
def follow(trail: Ints, label: int, broken: bool, lag: int) -> tuple[int, int, bool]:
    """Take a row. If it ends a visit: that visit's regime, its length, and whether the row goes back to
    where the visit came from. Otherwise the regime is -1. No visit ends across a break or a label of -1.
    """
    if broken or label < 0:
        trail[_WAIT] = trail[_LENGTH] = 0
    trail[_WAIT] -= 1
    if label < 0 or trail[_WAIT] > 0:
        return -1, 0, False
    trail[_WAIT], source, length = lag, trail[_CURRENT], trail[_LENGTH]
    if length and label == source:
        trail[_LENGTH] += 1
        return -1, 0, False
    back = label == trail[_PREVIOUS]
    trail[_LENGTH], trail[_CURRENT], trail[_PREVIOUS] = 1, label, source if length else -1
    return trail[_PREVIOUS], length, back


@inline
def watch_exit(model: ChainModel, source: int, length: int, back: bool, label: int, sums: Floats) -> None:
    surprise = model.surprise[source, label]
    sums[STAY] += min(length / model.stay[source], STAY_CAP)
    sums[SURPRISE] += surprise
    sums[RARE] += surprise > -np.log(_RARE_SHARE)
    sums[BACK] += back
    for route in range(USUAL_ROUTES):
        sums[USUAL + route] += model.usual[source, route] == label


class Exits(NamedTuple):
    """The m exits of a baseline."""

    rows: Ints
    sources: Ints
    targets: Ints
    signals: Floats
    """(m, WIDTH), each exit judged without its own fold."""


def fit_chain(labels: Ints, breaks: Flags, count: int, lag: int) -> tuple[ChainModel, Exits]:
    visits = np.empty((len(labels) if count else 0, 3), np.int64)
    _follow_all(labels, breaks, lag, np.zeros(TRAIL_FIELDS, np.int64), visits)
    rows = np.flatnonzero(visits[:, 0] >= 0)
    visits, targets = visits[rows], labels[rows]
    sources, lengths = visits[:, 0].copy(), visits[:, 1]

    def count_routes(chosen: Flags) -> Ints:
        pairs = sources[chosen] * count + targets[chosen]
        return np.bincount(pairs, minlength=count * count).reshape(count, count)

    def learn(chosen: Flags) -> ChainModel:
        # A tenth of a visit to every route keeps an unseen one finite, as an average visit does a stay.
        routes = count_routes(chosen)
        surprise = np.log((routes.max(axis=1, keepdims=True, initial=0) + 0.1) / (routes + 0.1))
        average = lengths.sum() / len(lengths) if len(lengths) else 1.0
        stay = (np.bincount(sources[chosen], lengths[chosen], count) + average) / (routes.sum(axis=1) + 1)
        return ChainModel(lag, stay, usual, np.minimum(surprise, SURPRISE_CAP))

    folds = folds_of(len(rows))
    counts = count_routes(folds >= 0)
    ranked = np.argsort(-counts, axis=1, kind="stable")[:, :USUAL_ROUTES]
    usual = np.full((count, USUAL_ROUTES), -1)
    usual[:, : ranked.shape[1]] = np.where(np.take_along_axis(counts, ranked, axis=1) > 0, ranked, -1)

    model, signals = learn(folds >= 0), np.zeros((len(rows), WIDTH))
    for fold in range(FOLDS):
        others = learn(folds != fold)._replace(stay=model.stay)
        _watch_exits(others, np.flatnonzero(folds == fold), visits, targets, signals)
    return model, Exits(rows, sources, targets, signals)


@kernel
def _follow_all(labels: Ints, breaks: Flags, lag: int, trail: Ints, visits: Ints) -> None:
    for row in range(len(visits)):
        visits[row, 0], visits[row, 1], visits[row, 2] = follow(trail, labels[row], breaks[row], lag)


@kernel
def _watch_exits(model: ChainModel, chosen: Ints, visits: Ints, targets: Ints, signals: Floats) -> None:
    for at in chosen:
        watch_exit(model, visits[at, 0], visits[at, 1], visits[at, 2] > 0, targets[at], signals[at])
