import numpy as np
import pytest
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MarkovStateModel, MaximumLikelihoodMSM

from bsimon.core.markov import fit_markov, has_memory

MATRIX = np.array([[0.9, 0.07, 0.03], [0.02, 0.95, 0.03], [0.1, 0.05, 0.85]])


def unbroken(labels):
    return np.array(labels, np.int64), np.zeros(len(labels), bool)


def walk(rows, seed):
    return MarkovStateModel(MATRIX).simulate(rows, start=0, seed=seed).astype(np.int64)


@pytest.mark.parametrize("lag", [1, 4])
def test_the_chain_is_deeptimes_across_breaks_and_unknown_states(lag):
    pieces = [walk(2000, seed) for seed in (1, 2, 3)]
    pieces[0][:3] = 3  # Left for good, so it is no part of the timescales.
    labels, breaks = unbroken(np.r_[pieces[0], -1, pieces[1], pieces[2]])
    breaks[4001] = True
    found = fit_markov(labels, breaks, 4, lag)

    counted = TransitionCountEstimator(lag, "sliding").fit_fetch(pieces)
    model = MaximumLikelihoodMSM(reversible=False).fit_fetch(counted.submodel_largest())
    assert np.array_equal(found.counts, counted.count_matrix)
    assert found.connected.tolist() == [True, True, True, False]
    assert found.matrix[:3, :3] == pytest.approx(model.transition_matrix)
    assert found.timescales == pytest.approx(model.timescales())


def test_dwell_times_are_in_rows_whatever_the_lag():
    found = fit_markov(*unbroken(walk(100_000, 1)), 3, lag=7)
    assert found.dwell == pytest.approx(1 / (1 - MATRIX.diagonal()), rel=0.05)


def test_a_thousand_states_in_a_strict_cycle_never_forget():
    found = fit_markov(*unbroken(np.arange(3000) % 1000), 1000)
    assert np.array_equal(found.matrix, np.roll(np.eye(1000), 1, axis=1))
    assert found.timescales.tolist() == [np.inf] * 999


def test_a_lag_beyond_the_trajectory_counts_nothing():
    found = fit_markov(*unbroken([0, 1, 0]), 2, lag=10**12)
    assert np.isnan(found.matrix).all()
    assert not len(found.timescales)


def test_sorted_or_shuffled_labels_are_no_trajectory():
    labels = walk(1000, 1)
    orders = labels, np.sort(labels), np.random.default_rng(0).permutation(labels)
    assert [has_memory(*unbroken(order), 3) for order in orders] == [True, False, False]
