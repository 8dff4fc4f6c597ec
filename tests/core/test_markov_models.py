"""The measures that judge a coarse-graining, against deeptime."""

import numpy as np
import pytest
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MarkovStateModel, MaximumLikelihoodMSM

from bsimon.core.chapman_kolmogorov import MULTIPLES, chapman_kolmogorov
from bsimon.core.lags import scan_lags
from bsimon.core.markov import Trajectory
from bsimon.core.vamp import cross_score, vamp2
from tests.support.chains import double_well

PLACES = [double_well().simulate(30_000, seed=seed).astype(np.int64) for seed in (1, 2, 3)]
CHAIN = MarkovStateModel([[0.9, 0.07, 0.03], [0.02, 0.95, 0.03], [0.1, 0.05, 0.85]])


def joined(pieces):
    labels = np.concatenate(pieces).astype(np.int64)
    breaks = np.isin(np.arange(len(labels)), np.cumsum([len(piece) for piece in pieces]))
    return Trajectory.of(labels, breaks, labels.max() + 1)


def reference(pieces, lag, reversible=False):
    counted = TransitionCountEstimator(lag, "sliding").fit_fetch(pieces)
    return MaximumLikelihoodMSM(reversible=reversible).fit_fetch(counted.submodel_largest())


@pytest.mark.filterwarnings("ignore:Using eigenvalues with non-zero imaginary part")
def test_timescales_at_each_lag_are_deeptimes():
    pieces = [places // 5 for places in PLACES]
    scan = scan_lags(joined(pieces), lag=7)
    assert [each.lag for each in scan] == [1, 2, 5, 7, 10, 20, 50, 100, 200, 500]
    for each in scan:
        assert each.timescales[:2] == pytest.approx(reference(pieces, each.lag).timescales(2))


@pytest.mark.parametrize(("width", "dimension"), [(15, 10), (5, 10), (5, 3), (1, 10)])
def test_vamp2_is_deeptimes(width, dimension):
    pieces = [places // width for places in PLACES]
    kept = min(dimension, 30 // width)
    assert vamp2(joined(pieces), 5, dimension).score == pytest.approx(
        reference(pieces, 5).score(r=2, dim=kept)
    )
    train, test = (joined(part).count(5) for part in (pieces[:2], pieces[2:]))
    expected = reference(pieces[:2], 5).score(pieces[2:], r=2, dim=kept)
    assert cross_score(train, test, dimension) == pytest.approx(expected)


def test_states_split_at_random_gain_nothing_on_rows_held_out():
    labels = CHAIN.simulate(3000, seed=1)
    split = 30 * labels + np.random.default_rng(0).integers(30, size=3000)
    plain, noisy = (vamp2(joined([each]), 1, 10) for each in (labels, split))
    assert noisy.score > plain.score + 0.3
    assert noisy.held_out < plain.held_out + 0.05


def test_the_chapman_kolmogorov_curves_are_deeptimes():
    pieces = [np.digitize(places, [11, 19]) for places in PLACES]
    found = chapman_kolmogorov(joined(pieces), 10)
    first, *longer = (reference(pieces, 10 * multiple) for multiple in (1, *MULTIPLES))
    for state, start in enumerate(np.eye(3)):
        predicted = [first.propagate(start, multiple)[state] for multiple in MULTIPLES]
        assert found.predicted[state] == pytest.approx(predicted)
        assert found.estimated[state] == pytest.approx([each.propagate(start, 1)[state] for each in longer])
    assert found.passes is False


def test_many_states_are_tested_on_the_metastable_sets_that_deeptime_finds():
    found = chapman_kolmogorov(joined(PLACES), 10)
    models = [reference(PLACES, 10 * multiple, reversible=True) for multiple in (1, *MULTIPLES)]
    wells = models[0].pcca(2).assignments
    assert {tuple(members) for members in found.sets[:2]} == {tuple(wells == 0), tuple(wells == 1)}
    assert found.passes


def test_the_errors_are_the_spread_over_repeated_runs_and_a_true_chain_seldom_fails():
    tests = [chapman_kolmogorov(joined([CHAIN.simulate(3000, seed=seed)]), 2) for seed in range(1, 201)]
    spread = np.std([test.predicted - test.estimated for test in tests], axis=0)
    assert np.mean([test.errors for test in tests], axis=0) == pytest.approx(spread, rel=0.2)
    assert np.mean([test.p_value < 0.05 for test in tests]) <= 0.07
    assert np.mean([test.passes for test in tests]) >= 0.95


def test_returns_too_rare_to_have_happened_are_no_evidence():
    slow = MarkovStateModel([[0.99, 0.01], [0.02, 0.98]])
    tests = [chapman_kolmogorov(joined([slow.simulate(5000, seed=seed)]), 1) for seed in range(1, 201)]
    assert np.mean([test.p_value < 0.05 for test in tests]) <= 0.07


@pytest.mark.parametrize(
    ("labels", "passes"),
    [
        (np.arange(3000) % 3, True),
        (np.arange(3000) // 10 % 3, False),
        (np.arange(3000) % 100, True),
        (np.arange(3000) // 1000, None),
        (np.arange(3000) // 100, None),
        (np.zeros(3000), None),
        (np.zeros(1), None),
    ],
    ids=["a cycle", "a timetable", "a long cycle", "one way", "a long way", "one state", "one row"],
)
def test_labels_without_chance(labels, passes):
    assert chapman_kolmogorov(joined([labels]), 1).passes is passes
