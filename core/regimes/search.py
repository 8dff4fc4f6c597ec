"""The search for groups of rows that lie well apart: cut too finely, then join what no gap divides."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.regimes.lloyd import cluster
from bsimon.core.regimes.overlap import join_overlapping
from bsimon.core.regimes.sample import Sample, seeded
from bsimon.core.regimes.separation import join_undivided, margins
from bsimon.core.regimes.views import views
from bsimon.core.regimes.visits import VisitCounts, count_visits

_MOST_PIECES = 32
_ROWS_PER_PIECE = 8
_LEAST_ROWS = 10
_LEAST_SHARE = 0.006
_LEAST_RETURNS = 5
_BRIEF_SHARE = 0.1
_FAR = 5.0
"""Distance over the sum of the spreads: ten standard deviations."""
_LEAST_FAR_VISITS = 4
_BURST_ROWS = 2
_BURST_BREVITY = 10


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
        labels[~sample.wild] = _group(view, sample.stretch[~sample.wild], best.count if best.recur else 1)
        places = np.zeros((len(labels), view.shape[1]))
        places[~sample.wild] = view
        found = _judge_visits(_without_artefacts(labels, sample.values), places, sample.stretch)
        if (found.recur, found.count) > (best.recur, best.count):
            best = found
    return best


def _group(view: Floats, stretch: Ints, to_beat: int) -> Ints:
    pieces = cluster(view, min(len(view) // _ROWS_PER_PIECE, _MOST_PIECES), seeded(), rounds=5).labels
    least = max(_LEAST_ROWS, int(_LEAST_SHARE * len(view)))
    return join_undivided(view, join_overlapping(view, pieces), stretch, least, to_beat)


def _without_artefacts(labels: Ints, values: Floats) -> Ints:
    """A small group whose rows mostly lack the same reading was made by filling that reading in."""
    if not (missing := np.isnan(values)).any():
        return labels
    members = labels == np.arange(labels.max() + 1)[:, None]
    small = members.mean(axis=1) < _BRIEF_SHARE
    lacking = np.array([missing[rows].mean(axis=0) for rows in members]) - missing.mean(axis=0)
    return _keep(labels, ~(small & (lacking.max(axis=1) > 0.5)))


def _keep(labels: Ints, kept: Flags) -> Ints:
    """Renumber the groups that are `kept` (K,), and make outliers of the rest."""
    return np.asarray(np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[labels])


def _judge_visits(labels: Ints, view: Floats, stretch: Ints) -> Groups:
    """Drop the groups that are incidents, and say whether the rest recur. All arrays are over the m rows."""
    count = int(labels.max()) + 1
    if count < 2:
        return Groups(1, labels, recur=False)
    visits = count_visits(labels, stretch, count)
    sizes, recurring = np.bincount(labels[labels >= 0]), visits.entries > 1
    far = cache(lambda: margins(view, labels) >= _FAR)  # It is slow, and seldom decides anything.

    # A brief excursion that happened once is more likely a fault than a regime, unless the machine plainly
    # has regimes and it is as distinct as they are. It would spoil the model of whichever took its rows.
    once = (visits.entries == 1) & (recurring.sum() > 1)
    kept = recurring | (once & far()) if once.any() else recurring
    if 0 < sizes[~kept].sum() < _BRIEF_SHARE * sizes.sum():
        return _judge_visits(_keep(labels, kept), view, stretch)

    # Bursts chop a long stay into many. Where two groups or more last, those must recur in their own right.
    stays = sizes / np.maximum(visits.entries, 1)
    lasting = (stays > _BURST_ROWS) | (stays * _BURST_BREVITY > stays.max())
    if 1 < lasting.sum() < count:
        visits = count_visits(_keep(labels, lasting), stretch, int(lasting.sum()))
    return Groups(count, labels, recur=_recur(visits, far))


def _recur(visits: VisitCounts, far: Callable[[], Flags]) -> bool:
    returns = np.maximum(visits.entries - 1, 0).sum()
    # Blips do not make a long stay recur. The returns to the home group follow from those to the others.
    if returns >= _LEAST_RETURNS and np.sort(visits.effective - 1)[:-1].sum() >= 1:
        return True
    # No wander leaves wide gaps, so across them a few visits are proof enough.
    return bool(returns and visits.entries.sum() >= _LEAST_FAR_VISITS and far().all())
