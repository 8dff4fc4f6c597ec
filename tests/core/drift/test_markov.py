"""Streams of state labels, without coordinates."""

import numpy as np
import pytest
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MarkovStateModel

from core.drift.chain import count_transitions, transitions_of
from core.settings import Settings
from core.span import Span
from tests.support.scoring import alerts, watch

BASELINE, START = 20_000, 30_000
SETTINGS = Settings(window=Span(4_000))


def ring(states, stay=0.9, forward=0.8):
    """A walk on a ring, which spends as long in each state whichever way it prefers."""
    steps = np.eye(states)
    return stay * steps + (1 - stay) * (
        forward * np.roll(steps, 1, 1) + (1 - forward) * np.roll(steps, -1, 1)
    )


def walk(*parts):
    labels = [np.zeros(1, np.int64)]
    for seed, (matrix, rows) in enumerate(parts):
        labels.append(MarkovStateModel(matrix).simulate(rows, start=int(labels[-1][-1]), seed=seed + 1))
    return np.concatenate(labels[1:]).astype(np.int64)


def alerts_on(labels, settings=SETTINGS, baseline=BASELINE):
    return alerts(watch(np.zeros((len(labels), 0)), baseline, settings, labels))


@pytest.mark.parametrize("lag", [1, 7])
def test_transitions_are_counted_as_deeptime_counts_them(lag):
    labels, breaks = walk((ring(6), 5_000)), np.arange(5_000) == 3_000
    labels[1_000] = -1
    rows, sources = transitions_of(labels, breaks, lag)
    parts = [labels[:1_000], labels[1_001:3_000], labels[3_000:]]
    expected = TransitionCountEstimator(lag, "sliding").fit_fetch(parts).count_matrix
    np.testing.assert_array_equal(count_transitions(sources, labels[rows], 6), expected)


@pytest.mark.parametrize("lag", [1, 5])
def test_a_steady_chain_is_silent(lag):
    assert alerts_on(walk((ring(5), 100_000)), Settings(window=Span(4_000), lag=lag)) == []


@pytest.mark.parametrize("lag", [1, 5])
@pytest.mark.parametrize("changed", [ring(5, forward=0.2), ring(5, stay=0.75)], ids=["order", "dwell"])
def test_other_transitions_with_the_same_shares_are_found(changed, lag):
    row, causes = alerts_on(walk((ring(5), START), (changed, 5_000)), Settings(window=Span(4_000), lag=lag))[
        0
    ]
    assert START < row <= START + 4_000
    assert causes[0].kind == "transitions"


def test_a_state_that_takes_more_time_is_named():
    sticky = ring(5)
    sticky[2] = 0.25 * sticky[2] + 0.75 * np.eye(5)[2]
    _, causes = alerts_on(walk((ring(5), START), (sticky, 5_000)))[0]
    assert (causes[0].kind, causes[0].regime) == ("occupancy", 2)
    assert causes[0].expected == pytest.approx(0.2, abs=0.03)


def test_a_new_state_is_novelty():
    labels = walk((ring(5), 35_000))
    labels[START : START + 30] = 5
    [(_, causes)] = alerts_on(labels)
    assert (causes[0].kind, causes[0].regime) == ("novelty", 5)


def test_a_thousand_states_are_watched():
    random = np.random.default_rng(0)
    hops = random.choice([0, 1, 37, -211], size=160_000, p=[0.5, 0.3, 0.15, 0.05])
    hops[150_000:] = random.choice([0, 1, 500], size=10_000, p=[0.5, 0.3, 0.2])
    [(row, causes)] = alerts_on(hops.cumsum() % 1_000, baseline=100_000)
    assert (150_000 < row <= 154_000, causes[0].kind) == (True, "transitions")
