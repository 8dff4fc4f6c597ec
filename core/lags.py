"""A coarse-graining at several lags. It is Markovian from the lag at which its timescales stop rising."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from bsimon.core.arrays import Floats
from bsimon.core.chapman_kolmogorov import ChapmanKolmogorov, chapman_kolmogorov
from bsimon.core.markov import Trajectory, implied_timescales

_LAGS_IN_TRAJECTORY = 100
_ALWAYS_UP_TO = 10


class AtLag(NamedTuple):
    lag: int
    timescales: Floats
    """In rows, longest first."""
    test: ChapmanKolmogorov


def scan_lags(walk: Trajectory, lag: int, others: Sequence[int] = ()) -> list[AtLag]:
    """At `lag` and at `others`, in rising order. Without those, at 1, 2, 5, 10, 20 and so on."""

    def at(own: int) -> AtLag:
        return AtLag(own, implied_timescales(walk.count(own), own), chapman_kolmogorov(walk, own))

    found = {own: at(own) for own in {lag, *others}}
    for own in () if others else _round_lags(walk):
        found[own] = found.get(own) or at(own)
        # A process much faster than the lag cannot be measured, and what is left is noise.
        if own >= _ALWAYS_UP_TO and found[own].timescales.max(initial=0) < own / 2:
            break
    return [found[own] for own in sorted(found)]


def _round_lags(walk: Trajectory) -> Iterator[int]:
    """As long as the trajectory holds many of them, and at least half of its transitions remain."""
    steps = (walk.room >= 1).sum()
    for lag in (digit * 10**power for power in count() for digit in (1, 2, 5)):
        if lag * _LAGS_IN_TRAJECTORY > steps or 2 * (walk.room >= lag).sum() < steps:
            return
        yield lag
