"""A trajectory of states as a Markov chain: its transition matrix, dwell times and implied timescales.

    T_jk = C_jk / sum over k of C_jk        t_i = -lag / ln |lambda_i|

C_jk counts the rows in state j that are followed, `lag` rows later, by state k. Detailed balance is not
imposed. Prinz and others, Journal of Chemical Physics 134, 174105, 2011.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints

_UNDAMPED = 1 - 1e-12
_CHANCE = 1e-3


@dataclass(frozen=True)
class Trajectory:
    """n rows, in one piece or several."""

    labels: Ints
    room: Ints
    """(n,) the steps from each row to the end of its piece; 0 for a row without a label."""
    states: int

    @classmethod
    def of(cls, labels: Ints, breaks: Flags, states: int) -> "Trajectory":
        """A piece ends before a label (n,) of -1, and before a row that `breaks` (n,) marks."""
        rows = np.arange(len(labels))
        is_last = np.append(breaks[1:] | (labels[1:] < 0), True) | (labels < 0)
        ends = np.minimum.accumulate(np.where(is_last, rows, len(labels))[::-1])[::-1]
        return cls(labels, ends - rows, states)

    def count(self, lag: int, start: int = 0, stop: int | None = None) -> Ints:
        """(K, K) the transitions that begin in the rows from `start` to `stop`."""
        later = self.labels[start + lag : None if stop is None else stop + lag]
        rows, cells = slice(start, start + len(later)), self.states**2
        pairs = np.where(self.room[rows] >= lag, self.labels[rows] * self.states + later, cells)
        return np.bincount(pairs, minlength=cells)[:cells].reshape(self.states, self.states)

    def count_blocks(self, lag: int, blocks: int) -> Iterator[Ints]:
        """The counts of so many equal stretches, one after the other."""
        edges = np.linspace(0, len(self.labels), blocks + 1).astype(np.int64).tolist()
        return (self.count(lag, start, stop) for start, stop in pairwise(edges))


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
    walk = Trajectory.of(labels, breaks, states)
    counts, steps = walk.count(lag), walk.count(1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Markov(
            counts=counts,
            matrix=counts / counts.sum(axis=1, keepdims=True),
            dwell=steps.sum(axis=1) / (steps.sum(axis=1) - steps.diagonal()),
            connected=largest_connected(counts),
            timescales=implied_timescales(counts, lag),
        )


def largest_connected(counts: Ints) -> Flags:
    """(K,) the largest set of states that can all reach each other."""
    part = _parts(counts > 0)
    return np.asarray(part == np.lexsort((np.bincount(part, counts.sum(axis=1)), np.bincount(part)))[-1])


def implied_timescales(counts: Ints, lag: int) -> Floats:
    """As `Markov.timescales`, from the counts (K, K) at that lag."""
    connected = largest_connected(counts)
    inner = counts[np.ix_(connected, connected)]
    eigenvalues = np.linalg.eigvals(inner / np.maximum(inner.sum(axis=1, keepdims=True), 1))
    moduli = np.sort(np.abs(eigenvalues))[-2::-1] if len(inner) > 1 else np.zeros(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(moduli < _UNDAMPED, -lag / np.log(moduli), np.inf)


def has_memory(labels: Ints, breaks: Flags, states: int) -> bool:
    """Whether each label tells of the next, and not merely because the rows are sorted by label."""
    from scipy.special import chdtrc  # A monitor starts without SciPy.

    steps = Trajectory.of(labels, breaks, states).count(1)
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
