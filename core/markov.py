"""A trajectory of states as a Markov chain: its transition matrix, dwell times and implied timescales.

    T_jk = C_jk / sum over k of C_jk        t_i = -lag / ln |lambda_i|

C_jk counts the rows in state j that are followed, `lag` rows later, by state k. Detailed balance is not
imposed. Prinz and others, Journal of Chemical Physics 134, 174105, 2011.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints

_UNDAMPED = 1 - 1e-12
_CHANCE = 1e-3


class Markov(NamedTuple):
    """For K states. Times are in rows."""

    counts: Ints
    """(K, K) from the line's state to the column's."""
    matrix: Floats
    """(K, K); NaN in the line of a state from which no transition was seen."""
    dwell: Floats
    """(K,) the mean stay: steps taken in the state for each exit. Infinite if it was never left."""
    connected: Flags
    """(K,) the largest set of states that can all reach each other."""
    timescales: Floats
    """Of the chain on that set, longest first; one fewer than it has states. Infinite for a strict cycle."""


def fit_markov(labels: Ints, breaks: Flags, states: int, lag: int = 1) -> Markov:
    """No transition is counted across a label (n,) of -1, or into a row that `breaks` (n,) marks.

    >>> chain = fit_markov(np.array([0, 0, 0, 0, 1, 1, 1, 1, 0]), np.zeros(9, bool), states=2)
    >>> chain.matrix.tolist(), chain.dwell.tolist(), chain.timescales.round(4).tolist()
    ([[0.75, 0.25], [0.25, 0.75]], [4.0, 4.0], [1.4427])
    """
    counts, steps = _count(labels, breaks, states, lag), _count(labels, breaks, states, 1)
    part = _parts(counts > 0)
    connected = part == np.lexsort((np.bincount(part, counts.sum(axis=1)), np.bincount(part)))[-1]
    inner = counts[np.ix_(connected, connected)]
    eigenvalues = np.linalg.eigvals(inner / np.maximum(inner.sum(axis=1, keepdims=True), 1))
    moduli = np.sort(np.abs(eigenvalues))[-2::-1] if len(inner) > 1 else np.zeros(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Markov(
            counts=counts,
            matrix=counts / counts.sum(axis=1, keepdims=True),
            dwell=steps.sum(axis=1) / (steps.sum(axis=1) - steps.diagonal()),
            connected=connected,
            timescales=np.where(moduli < _UNDAMPED, -lag / np.log(moduli), np.inf),
        )


def has_memory(labels: Ints, breaks: Flags, states: int) -> bool:
    """Whether each label tells of the next, and not merely because the rows are sorted by label."""
    from scipy.special import chdtrc  # A monitor starts without SciPy.

    steps = _count(labels, breaks, states, 1)
    if steps.sum() - steps.trace() < states:
        return False
    expected = np.outer(steps.sum(axis=1), steps.sum(axis=0)) / steps.sum()
    pearson = np.sum((steps - expected)[expected > 0] ** 2 / expected[expected > 0])
    return bool(chdtrc((states - 1) ** 2, pearson) < _CHANCE)


def _parts(leads: Flags) -> Ints:
    """For each state, the first that it both reaches and is reached from, by the steps in `leads` (K, K)."""
    reach = leads | np.eye(len(leads), dtype=bool)
    while ((further := np.linalg.matrix_power(reach.astype(np.float32), 2) > 0) != reach).any():
        reach = further
    return np.asarray((reach & reach.T).argmax(axis=1))


def _count(labels: Ints, breaks: Flags, states: int, lag: int) -> Ints:
    lag = max(min(lag, len(labels)), 1)
    trajectory = np.cumsum(breaks | (labels < 0))
    whole = (trajectory[:-lag] == trajectory[lag:]) & (labels[:-lag] >= 0)
    pairs = labels[:-lag][whole] * states + labels[lag:][whole]
    return np.bincount(pairs, minlength=states * states).reshape(states, states)
