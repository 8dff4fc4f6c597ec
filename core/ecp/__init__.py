"""ECP: the chance that rows without clusters would get a Davies-Bouldin index as low as the one observed.

    ECP = (M + 1) / (N + 1)

M of N relabellings score at most the observed index. If none does, a fit to their log DBI gives the tail.
Gu Feiyang and others, CAAI Transactions on Intelligent Systems 11(3), 2016.

choice.py decides what "without clusters" means for the data; relabel.py and gaussian.py draw from that null.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from bsimon.core.arrays import Floats, Ints
from bsimon.core.centroids import compact
from bsimon.core.ecp.choice import Null, choose_null
from bsimon.core.ecp.gaussian import Clusterer, gaussian_scores, quick_kmeans
from bsimon.core.ecp.relabel import TIE, score, shifted_scores, shuffled_scores, summands
from bsimon.core.regimes.sample import seeded, spread_rows

_MOST_READINGS = 400_000
_PLAIN_CASE = 1e-6
"""A fitted tail below this needs no more of the costly relabellings."""
_ENOUGH_HITS = 5
_FEWEST_COSTLY = 19


class Effort(NamedTuple):
    """The most rows and relabellings: where labels are only moved, and where rows are clustered anew."""

    rows: int
    relabellings: int
    clustered_rows: int
    clusterings: int


THOROUGH = Effort(20_000, 999, 1_000, 49)
SPARING = Effort(20_000, 999, 250, 29)
"""For a learner whose time is cubic in the rows."""
QUICK = Effort(500, 199, 500, 39)


class Ecp(NamedTuple):
    p_value: float
    """NaN unless two regimes lie apart and one has several rows."""
    null: Null | None = None
    relabellings: int = 0
    extrapolated: bool = False
    """Whether no relabelling did as well, so that the figure comes from the fit."""
    rows: int = 0
    """How many were used."""


def ecp(
    values: Floats,
    labels: Ints,
    null: Null | None = None,
    *,
    timed: bool = False,
    clusterer: Clusterer = quick_kmeans,
    effort: Effort = THOROUGH,
) -> Ecp:
    """Test the `labels` (n,), none negative, of `values` (n, d): in the user's distance, none missing.

    The null is chosen if none is given. `timed` says that the rows are known to be in order of time. Under
    the "gaussian" null, `clusterer` should be what made the labels. The result is deterministic.

    >>> labels = np.arange(200) % 2
    >>> found = ecp(np.random.default_rng(1).normal(size=(200, 2)) + 2 * labels[:, None], labels)
    >>> found.null, found.p_value <= 0.001
    ('shuffle', True)
    """
    if not values.size or not 1 < np.count_nonzero(np.bincount(labels)) < len(labels):
        return Ecp(math.nan)
    most = min(effort.rows, max(_MOST_READINGS // values.shape[1], effort.clustered_rows))
    rows = _every_nth(len(labels), most)
    weights = np.ones(values.shape[1])
    if null is None:
        null, weights = choose_null(values[rows], compact(labels[rows]), timed)
    if null != "shift":
        rows = spread_rows(len(labels), effort.clustered_rows if null == "gaussian" else most)
    values, labels = (values[rows] - values[rows].mean(axis=0)) * weights, compact(labels[rows])
    terms = summands(values)
    observed = score(terms, labels)
    if math.isnan(observed):
        return Ecp(math.nan)

    if null == "gaussian":
        drawn: list[float] = []
        for index in gaussian_scores(values, labels, timed, clusterer, effort.clusterings):
            drawn.append(index)
            if _is_settled(observed, np.array(drawn)):
                break
        scores = np.array(drawn)
    else:
        draw = shifted_scores if null == "shift" else shuffled_scores
        scores = draw(terms, labels, _affordable(effort.relabellings, terms, labels), seeded())
    hits = _hits(observed, scores)
    counted = (hits + 1) / (len(scores) + 1)
    fitted = 1.0 if hits else _fitted_tail(observed, scores)
    return Ecp(min(counted, fitted), null, len(scores), fitted < counted, len(rows))


def stream_ecp(values: Floats, labels: Ints, learned: bool) -> Ecp:
    """A quick test of a stream's sample, in order of time. It uses at most `QUICK.rows` rows.

    `values` (n, d) are in the user's distance and may have NaN; a label (n,) may be -1. `learned` says that
    the labels were assigned from the readings.
    """
    values, labels = values[labels >= 0], labels[labels >= 0]
    present = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
    null: Null | None = "gaussian" if learned else None
    return ecp(np.where(present, values, means), labels, null, timed=True, effort=QUICK)


def _every_nth(total: int, most: int) -> Ints:
    """Evenly spaced rows, by a stride that shares no factor with the usual lengths of a cycle."""
    stride = math.ceil(total / most)
    while math.gcd(stride, 2 * 3 * 5 * 7) > 1:
        stride += 1
    return np.arange(0, total, stride)


def _affordable(relabellings: int, terms: Floats, labels: Ints) -> int:
    """Fewer for hundreds of regimes, since the index compares each pair."""
    return min(relabellings, max(int(2e9 / (terms.shape[1] * (int(labels.max()) + 1) ** 2)), 99))


def _hits(observed: float, scores: Floats) -> int:
    return int(np.count_nonzero(scores <= observed * (1 + TIE)))


def _is_settled(observed: float, scores: Floats) -> bool:
    """Stopping at a set number of hits keeps the test valid (Besag and Clifford, Biometrika 78, 1991)."""
    if hits := _hits(observed, scores):
        return hits >= _ENOUGH_HITS
    return len(scores) >= _FEWEST_COSTLY and _fitted_tail(observed, scores) < _PLAIN_CASE


def _fitted_tail(observed: float, scores: Floats) -> float:
    """A normal fit to log DBI, with Student's tails for the error of the fit. 1 if none can be made."""
    logs = np.log(scores[scores > 0])
    if len(logs) < _FEWEST_COSTLY or logs.std() < TIE:
        return 1.0
    spread = logs.std(ddof=1) * math.sqrt(1 + 1 / len(logs))
    tail = stdtr(len(logs) - 1, (math.log(max(observed, TIE)) - logs.mean()) / spread)
    return max(float(tail), 1e-300)
