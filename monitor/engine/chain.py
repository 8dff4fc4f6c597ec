"""Given states as a Markov chain: the steps of an incident beside those of the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.baseline import Baseline
from bsimon.core.markov import Trajectory
from bsimon.monitor.engine.fitting import Fitted, Portrait

MOST_STATES = 12


@dataclass(frozen=True)
class ChainPortrait(Portrait):
    steps: Ints
    """(K, K): how often a row in the line's state is followed by one in the column's."""


@dataclass(frozen=True)
class Chain:
    """Counts of steps, (S, S + 1). The last column has those to a state that is not among `states`."""

    states: tuple[str, ...]
    during: Ints
    baseline: Ints


def with_chain(fitted: Fitted, baseline: Baseline) -> Fitted:
    if fitted.portrait is None or (rows := baseline.healthy()).states is None:
        return fitted
    breaks = np.zeros(len(rows), bool) if rows.breaks is None else rows.breaks
    steps = Trajectory.of(rows.states, breaks, len(fitted.states)).count(1)
    return replace(fitted, portrait=ChainPortrait(**vars(fitted.portrait), steps=steps))


def compare(fitted: Fitted, states: Sequence[str], routes: Ints, blamed: Sequence[str]) -> Chain | None:
    """`routes` are as in an `IncidentRecording`, but by place in `states`, which begin with the baseline's.

    It has the `blamed` states and then the commonest.
    """
    if not isinstance(fitted.portrait, ChainPortrait):
        return None
    during, usual = np.zeros((2, len(states), len(states)), np.int64)
    during[routes[:, 0], routes[:, 1]] = routes[:, 2]
    usual[: len(fitted.states), : len(fitted.states)] = fitted.portrait.steps
    shares = sum((each.sum(axis=0) + each.sum(axis=1)) / max(each.sum(), 1) for each in (during, usual))
    weights = shares + 5 * np.isin(states, blamed)
    chosen = np.sort(np.argsort(-weights, kind="stable")[:MOST_STATES])
    chosen = chosen[weights[chosen] > 0]

    def among(steps: Ints) -> Ints:
        inner = steps[np.ix_(chosen, chosen)]
        return np.column_stack([inner, steps[chosen].sum(axis=1) - inner.sum(axis=1)])

    return Chain(tuple(states[place] for place in chosen), among(during), among(usual))
