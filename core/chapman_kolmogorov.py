"""The Chapman-Kolmogorov test: does the chain at one lag predict what is counted at longer ones?

    T(k lag) = T(lag)^k

Both sides give the probability of being in a set of states, k lags after being in it. They come from the same
rows, so the error of their difference is taken by a jackknife over stretches of the trajectory.
Prinz and others, Journal of Chemical Physics 134, 174105, 2011.
"""

import math
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.markov import Trajectory, largest_connected

MULTIPLES = (2, 3, 4, 5)
_BLOCKS = 20
_MOST_SINGLE_STATES = 12
_PROCESSES = 3
_FEWEST_EXITS = 20
"""With fewer, the jackknife understates the error."""
_TOLERANCE = 0.1
_LEVEL = 0.05


class ChapmanKolmogorov(NamedTuple):
    """For S sets of states, and the M `MULTIPLES` of the lag. NaN where no piece is long enough."""

    sets: Flags
    """(S, K)."""
    predicted: Floats
    """(S, M) from the chain at the lag."""
    estimated: Floats
    """(S, M) from the rows."""
    errors: Floats
    """(S, M) the standard error of their difference."""
    deviation: float
    """The largest difference, as a share of the larger of the two probabilities of having left."""
    p_value: float
    """Of the most significant difference, allowing for their number."""
    passes: bool | None
    """False if a difference is both significant and over a tenth. None if there are too few rows to tell."""


def chapman_kolmogorov(walk: Trajectory, lag: int) -> ChapmanKolmogorov:
    """Enough rows show any real system to be slightly off, so significance alone does not fail it."""
    from scipy.special import stdtr  # A monitor starts without SciPy.

    counts = walk.count(lag)
    sets = _choose_sets(counts, walk.count(1))
    starts, stays = _observe(walk, lag, sets)
    all_starts, all_stays = starts.sum(axis=0), stays.sum(axis=0)
    predicted, estimated = _compare(counts, all_starts, all_stays, sets)
    without_one = [
        np.subtract(*_compare(counts - own, all_starts - starts[block], all_stays - stays[block], sets))
        for block, own in enumerate(walk.count_blocks(lag, _BLOCKS))
    ]
    # The jackknife is blind to a quick return that is so rare that it never happened, so one is allowed for.
    one_return = (np.array(MULTIPLES) - 1) * lag / np.maximum(sets @ all_starts.T, 1)
    errors = np.hypot(np.std(without_one, axis=0) * math.sqrt(_BLOCKS - 1), one_return)
    # Stretches that are shorter than the longest transition would not be independent.
    known = np.isfinite(errors) & (len(walk.labels) >= _BLOCKS * lag * MULTIPLES[-1])
    if not known.any():
        return ChapmanKolmogorov(sets, predicted, estimated, errors, math.nan, math.nan, None)
    gaps = np.abs(predicted - estimated)[known]
    shares = gaps / np.maximum(1 - np.minimum(predicted, estimated)[known], 1e-12)
    p_values = np.minimum(2 * stdtr(_BLOCKS - 1, -gaps / errors[known]) * len(gaps), 1)
    passes = not np.any((p_values < _LEVEL) & (shares > _TOLERANCE))
    return ChapmanKolmogorov(
        sets, predicted, estimated, errors, float(shares.max()), float(p_values.min()), passes
    )


def _choose_sets(counts: Ints, steps: Ints) -> Flags:
    """Each of a few states. One of many is soon left, so then the sides of the slowest processes."""
    sets = np.eye(len(counts), dtype=bool)
    if len(counts) > _MOST_SINGLE_STATES:
        connected = largest_connected(counts)
        values, vectors = np.linalg.eig(_matrix(counts[np.ix_(connected, connected)]))
        slowest = np.argsort(-values.real, kind="stable")[1 : 1 + _PROCESSES]
        sides = np.zeros((len(slowest), len(counts)))
        sides[:, connected] = vectors[:, slowest].real.T
        both = np.stack([sides > 0, sides < 0], axis=1).reshape(-1, len(counts))
        sets = both[np.sort(np.unique(both, axis=0, return_index=True)[1])]
    exits = ((sets @ steps.astype(np.float64)) * ~sets).sum(axis=1)
    return np.asarray(sets[exits >= _FEWEST_EXITS])


def _observe(walk: Trajectory, lag: int, sets: Flags) -> tuple[Floats, Floats]:
    """By block and multiple, the transitions from each state (B, M, K) and within each set (B, M, S)."""
    starts = np.zeros((_BLOCKS, len(MULTIPLES), walk.states))
    stays = np.zeros((_BLOCKS, len(MULTIPLES), len(sets)))
    for place, multiple in enumerate(MULTIPLES):
        for block, counts in enumerate(walk.count_blocks(multiple * lag, _BLOCKS)):
            starts[block, place] = counts.sum(axis=1)
            stays[block, place] = ((sets @ counts.astype(np.float64)) * sets).sum(axis=1)
    return starts, stays


def _compare(counts: Ints, starts: Floats, stays: Floats, sets: Flags) -> tuple[Floats, Floats]:
    """The predicted and the estimated probabilities, each (S, M). Both start from the same rows."""
    matrix, powers = _matrix(counts), [sets.T.astype(np.float64)]
    for _ in range(MULTIPLES[-1]):
        powers.append(matrix @ powers[-1])
    expected = np.einsum("mk,sk,mks->sm", starts, sets, np.array(powers)[list(MULTIPLES)])
    with np.errstate(invalid="ignore"):
        return expected / (sets @ starts.T), stays.T / (sets @ starts.T)


def _matrix(counts: Ints) -> Floats:
    """A state from which no transition was seen is taken to last."""
    totals = counts.sum(axis=1)
    matrix = counts / np.maximum(totals, 1)[:, None]
    matrix[totals == 0, totals == 0] = 1
    return np.asarray(matrix)
