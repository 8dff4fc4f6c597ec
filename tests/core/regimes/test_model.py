"""Assigning rows to regimes, and filling in their missing readings."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bsimon.core.regimes.gaussians import fit_gaussians
from bsimon.core.regimes.learn import given_regimes
from bsimon.core.regimes.partition import nearest_partition
from bsimon.core.scaler import fit_scaler
from bsimon.core.simd import pad
from bsimon.core.simulation import Plant
from tests.support.regimes import Learned


@pytest.mark.parametrize("prototypes", [1, 7, 8, 9, 500])
def test_a_row_takes_the_regime_of_the_nearest_prototype(prototypes):
    random = np.random.default_rng(prototypes)
    values, centres = random.standard_normal((400, 11)), random.standard_normal((prototypes, 4))
    features, weights, regime_of = (
        np.array([0, 3, 4, 10]),
        random.random(4),
        random.integers(5, size=prototypes),
    )
    partition = nearest_partition(features, weights, np.full(4, 100.0), centres, regime_of)
    nearest = cdist(values[:, features] * weights, centres * weights).argmin(axis=1)
    assert np.array_equal(partition.assign(pad(values)), regime_of[nearest])


def test_a_sensor_stuck_at_another_regimes_level_is_outvoted():
    values, truth = Plant(seed=1, features=10, separation=20).run(2000)
    learned = Learned(values)
    for feature in range(10):
        faulty = values.copy()
        faulty[:, feature] = values[truth == 0, feature].mean()
        assert (learned.assign(faulty) == learned.labels).mean() > 0.999


@pytest.mark.parametrize("features", [4, 16])
def test_a_tight_regime_that_widens_does_not_leak_into_a_wide_one(features):
    random, wide = np.random.default_rng(2), np.arange(4000) % 200 < 10
    noise = random.standard_normal((4000, features))
    learned = Learned(np.where(wide[:, None], 20 / features**0.5 + 2 * noise, 0.5 * noise))
    assert np.array_equal(learned.labels, wide)
    assert learned.assign(1.5 * noise).mean() < 0.001


def test_missing_readings_become_their_conditional_means():
    values, labels = Plant(seed=3, features=11, regimes=2).run(1000)
    scaled = fit_scaler(values).standardise(values)
    gaussians = fit_gaussians(scaled[:, :11], labels, 2, np.zeros(11))
    missing = np.random.default_rng(3).random((1000, 11)) < np.linspace(0, 1, 1000)[:, None]
    points = pad(np.where(missing, np.nan, scaled[:, :11]))
    filled = gaussians.fill(points, labels)
    for point, result, label, gaps in zip(points[:, :11], filled[:, :11], labels, missing, strict=True):
        mean = gaussians.means[label, :11]
        covariance = np.linalg.inv(gaussians.precisions[gaussians.shape_of[label], :, :11])
        pull = np.linalg.solve(covariance[~gaps][:, ~gaps], (point - mean)[~gaps])
        assert result[gaps] == pytest.approx(mean[gaps] + covariance[gaps][:, ~gaps] @ pull, abs=1e-9)
        assert np.array_equal(result[~gaps], point[~gaps])
    assert np.array_equal(np.isnan(points[:, :11]), missing)


def test_a_filled_reading_is_nearer_the_truth_than_its_regimes_mean():
    learned = Learned(Plant(seed=4).run(2000).values)
    points, truth = learned.points.copy(), learned.points[:, 0]
    points[:, 0] = np.nan
    means = np.bincount(learned.labels, truth) / np.bincount(learned.labels)
    error = learned.regimes.fill(points, learned.labels)[:, 0] - truth
    assert error.std() < 0.85 * (means[learned.labels] - truth).std()


def test_complete_rows_are_not_copied():
    learned = Learned(Plant().run(300).values)
    assert learned.regimes.fill(learned.points, learned.labels) is learned.points


def test_a_row_of_no_known_regime_is_filled_from_the_whole_baseline():
    values, states = Plant(seed=5).run(1000)
    scaler = fit_scaler(values)
    regimes = given_regimes(scaler.standardise(values), scaler, states, 5)
    filled = regimes.fill(np.full((4, 8), np.nan), np.array([-1, 4, 99, 0]))
    assert filled[:3] == pytest.approx(0, abs=1e-9)
    assert filled[3] == pytest.approx(scaler.standardise(values[states == 0]).mean(axis=0))


def test_a_thousand_given_states_share_covariances():
    values = np.random.default_rng(6).standard_normal((5000, 128))
    scaler = fit_scaler(values)
    regimes = given_regimes(scaler.standardise(values), scaler, np.arange(5000) % 1000, 1000)
    assert sum(array.nbytes for array in regimes.gaussians) < 5e6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", [0, 3])
@pytest.mark.parametrize("state", [-1, 0])
def test_given_states_need_neither_features_nor_rows(features, state):
    values = np.random.default_rng(7).standard_normal((20, features))
    scaler, states = fit_scaler(values), np.full(20, state)
    points = scaler.standardise(values * np.nan)
    assert np.isfinite(
        given_regimes(scaler.standardise(values), scaler, states, 2).fill(points, states)
    ).all()
