"""The search for groups of rows that lie well apart: cut too finely, then join what no gap divides."""

from dataclasses import dataclass

import numpy as np

from core.arrays import Floats, Ints
from core.regimes.lloyd import cluster
from core.regimes.sample import Sample, seeded
from core.regimes.separation import join_overlapping, join_undivided
from core.regimes.views import views

_MOST_PIECES = 32
_ROWS_PER_PIECE = 8
_LEAST_ROWS = 10
_LEAST_SHARE = 0.012
_LEAST_RETURNS = 4
_LARGE_SHARE = 0.1


@dataclass(frozen=True)
class Groups:
    """Groups of a sample's rows, with a clear gap between any two."""

    count: int
    labels: Ints
    """(m,); -1 is an outlier."""
    recur: bool
    """Whether the machine keeps coming back to them."""


def find_groups(sample: Sample) -> Groups:
    """The most groups that any view of the sample shows; one, if none shows a gap."""
    best = Groups(1, np.where(sample.wild, -1, 0), recur=False)
    if (~sample.wild).sum() < 2 * _LEAST_ROWS or not len(sample.features):
        return best
    for view in views(sample):
        labels = np.full(len(sample.wild), -1)
        labels[~sample.wild] = _group(view, sample.stretch[~sample.wild])
        found = _judge_visits(labels, sample.stretch)
        if (found.recur, found.count) > (best.recur, best.count):
            best = found
    return best


def _group(view: Floats, stretch: Ints) -> Ints:
    pieces = cluster(view, min(len(view) // _ROWS_PER_PIECE, _MOST_PIECES), seeded(), rounds=5).labels
    least = max(_LEAST_ROWS, int(_LEAST_SHARE * len(view)))
    return join_undivided(view, join_overlapping(view, pieces), stretch, least)


def _judge_visits(labels: Ints, stretch: Ints) -> Groups:
    count = int(labels.max()) + 1
    if count < 2:
        return Groups(1, labels, recur=False)
    visits = _count_visits(labels[labels >= 0], stretch[labels >= 0], count)
    # A brief excursion that happened once is more likely a fault in the baseline than a regime.
    kept = (visits > 1) | (np.bincount(labels[labels >= 0]) >= _LARGE_SHARE * len(labels))
    if not kept.all() and kept.any():
        return _judge_visits(np.r_[np.where(kept, np.cumsum(kept) - 1, -1), -1][labels], stretch)
    return Groups(count, labels, recur=bool(np.maximum(visits - 1, 0).sum() >= _LEAST_RETURNS))


def _count_visits(labels: Ints, stretch: Ints, count: int) -> Ints:
    """How often each group was entered. A change across a break was not seen, and does not count."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    lengths = np.diff(np.r_[starts, len(labels)])
    # In a group whose visits last, a row or two on their own are noise.
    longest = np.zeros(count, np.int64)
    np.maximum.at(longest, labels[starts], lengths)
    real = np.repeat((lengths > 2) | (longest[labels[starts]] < 50), lengths)
    labels, stretch = labels[real], stretch[real]
    entered = np.r_[True, (labels[1:] != labels[:-1]) & (stretch[1:] == stretch[:-1])]
    return np.bincount(labels[entered], minlength=count)
