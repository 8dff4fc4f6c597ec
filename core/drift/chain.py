"""What the order of regimes says: how long each lasts, and where it leads."""

from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.drift.predictor import FOLDS, folds_of
from core.jit import inline, kernel
from core.simd import WIDTH

# A regime's dwell group has one signal, on each of its rows: whether it has been left `lag` rows later.
LEAVES = 0
# Its route group has these, on each exit: how surprising the destination is, whether it is a rare one,
# and whether it is each of the usual ones.
SURPRISE, RARE, USUAL = range(3)
USUAL_ROUTES = WIDTH - USUAL
SURPRISE_CAP = 6.0
_RARE_SHARE = 0.05


class ChainModel(NamedTuple):
    """For K regimes. K is 0 where regimes are mere cells, whose order means nothing."""

    lag: int
    usual: Ints
    """(K, USUAL_ROUTES): the commonest destinations, or -1."""
    surprise: Floats
    """(K, K): how much less likely each destination is than the likeliest, in nats."""


@inline
def source_of(history: Ints, label: int, broken: bool) -> int:
    """The label `lag` rows ago, or -1 if the trajectory broke since. `history` is its length, then a ring."""
    if broken or label < 0:
        history[0] = 0
    if label < 0:
        return -1
    lag = len(history) - 1
    place = 1 + history[0] % lag if lag > 1 else 1
    source = history[place] if history[0] >= lag else -1
    history[place] = label
    history[0] += 1
    return int(source)


@inline
def watch_exit(model: ChainModel, source: int, label: int, sums: Floats, at: int) -> None:
    surprise = model.surprise[source, label]
    sums[at + SURPRISE] += surprise
    sums[at + RARE] += surprise > -np.log(_RARE_SHARE)
    for route in range(USUAL_ROUTES):
        sums[at + USUAL + route] += model.usual[source, route] == label


class ChainTrace(NamedTuple):
    """The m transitions of a baseline at the lag."""

    rows: Ints
    sources: Ints
    leaves: Flags
    routes: Floats
    """(m, WIDTH): the route signals, each exit judged without its own fold."""


def transitions_of(labels: Ints, breaks: Flags, lag: int) -> tuple[Ints, Ints]:
    """The rows at which a transition ends, and the label from which each came."""
    sources = np.empty_like(labels)
    _find_sources(labels, breaks, np.zeros(lag + 1, np.int64), sources)
    rows = np.flatnonzero(sources >= 0)
    return rows, sources[rows]


def count_transitions(sources: Ints, targets: Ints, count: int) -> Ints:
    """(count, count), from the row's state to the column's."""
    return np.bincount(sources * count + targets, minlength=count * count).reshape(count, count)


def fit_chain(labels: Ints, breaks: Flags, count: int, lag: int) -> tuple[ChainModel, ChainTrace]:
    rows, sources = transitions_of(labels if count else labels[:0], breaks, lag)
    targets = labels[rows]
    leaves = sources != targets
    exits = np.flatnonzero(leaves)
    counts = count_transitions(sources[exits], targets[exits], count)
    ranked = np.argsort(-counts, axis=1, kind="stable")[:, :USUAL_ROUTES]
    usual = np.full((count, USUAL_ROUTES), -1)
    usual[:, : ranked.shape[1]] = np.where(np.take_along_axis(counts, ranked, axis=1) > 0, ranked, -1)

    routes = np.zeros((len(rows), WIDTH))
    folds = folds_of(len(exits))
    for fold in range(FOLDS):
        held = exits[folds == fold]
        others = counts - count_transitions(sources[held], targets[held], count)
        _trace_exits(ChainModel(lag, usual, _surprise(others)), held, sources, targets, routes)
    return ChainModel(lag, usual, _surprise(counts)), ChainTrace(rows, sources, leaves, routes)


def _surprise(counts: Ints) -> Floats:
    # A tenth of a visit to every route keeps an unseen one finite.
    likeliest = counts.max(axis=1, keepdims=True, initial=0)
    return np.asarray(np.minimum(np.log((likeliest + 0.1) / (counts + 0.1)), SURPRISE_CAP))


@kernel
def _find_sources(labels: Ints, breaks: Flags, history: Ints, sources: Ints) -> None:
    for row in range(len(labels)):
        sources[row] = source_of(history, labels[row], breaks[row])


@kernel
def _trace_exits(model: ChainModel, exits: Ints, sources: Ints, targets: Ints, routes: Floats) -> None:
    for index in exits:
        watch_exit(model, sources[index], targets[index], routes[index], 0)
