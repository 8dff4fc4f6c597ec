"""Streams of state labels, without coordinates."""

import numpy as np
import pytest
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MarkovStateModel

from bsimon.core.settings import Settings
from bsimon.core.span import Span
from tests.support.scoring import alerts, learn, watch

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
def test_visits_are_counted_as_deeptime_counts_them(lag):
    labels = walk((ring(6), 5_000))
    visits = learn(np.zeros((len(labels), 0)), Settings(lag=lag), labels).incidents.detector.signals.visits
    expected = TransitionCountEstimator(lag, "sample").fit_fetch(labels).count_matrix
    np.testing.assert_array_equal(visits.steps, expected.sum(axis=1))
    np.testing.assert_array_equal(visits.exits, expected.sum(axis=1) - expected.diagonal())


@pytest.mark.parametrize("lag", [1, 5])
def test_a_steady_chain_is_silent(lag):
    labels, settings = walk((ring(5), 100_000)), Settings(Span(4_000), Span(10), lag=lag)
    assert watch(np.zeros((len(labels), 0)), BASELINE, settings, labels).alerting.mean() <= 0.002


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
    row, causes = alerts_on(hops.cumsum() % 1_000, baseline=100_000)[0]
    assert (150_000 < row <= 154_000, causes[0].kind) == (True, "transitions")


def test_a_state_that_no_longer_comes_is_named():
    random = np.random.default_rng(0)
    visits = np.r_[random.integers(4, size=3_000), random.integers(3, size=1_000)]
    lengths = random.geometric(0.1, len(visits))
    row, causes = alerts_on(np.repeat(visits, lengths))[0]
    assert 0 < row - lengths[:3_000].sum() < 1_000
    assert (causes[0].kind, causes[0].regime) == ("occupancy", 3)


def test_a_state_that_is_never_left_is_named():
    labels = walk((ring(5), 35_000))
    labels[START:] = 1
    [(row, causes)] = alerts_on(labels)
    assert (START < row <= START + 400, causes[0].kind, causes[0].regime) == (True, "occupancy", 1)


def test_a_long_ring_that_gains_a_direction_is_found():
    row, causes = alerts_on(walk((ring(30, 0.5, 0.5), START), (ring(30, 0.5, 0.9), 5_000)))[0]
    assert (START < row <= START + 4_000, causes[0].kind) == (True, "transitions")


@pytest.mark.parametrize("seed", range(3))
def test_states_that_are_seldom_entered_are_not_missed(seed):
    shares = 1 / np.arange(1, 201) ** 2
    states = np.random.default_rng(seed).choice(200, 100_000, p=shares / shares.sum())
    states[:200] = np.arange(200)
    assert watch(np.zeros((len(states), 0)), 5_000, states=states).alerting.mean() < 0.02
