"""The automatic choice of regimes, on plants that tempt it to find too many or too few."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from bsimon.core.simulation import Plant
from tests.support.regimes import Learned

PLANTS = {
    "slow noise": {"memory": 0.97},
    "heavy tails": {"tails": 3},
    "skew": {"skew": 1},
    "cycle": {"cycle": 8, "day": 200, "separation": 40},
    "quantised": {"quantised": 3},
    "bursty": {"bursty": 2},
    "rare": {"rare": 0.03},
    "restless": {"dwell": 1},
    "one sensor": {"features": 1},
    "many sensors": {"features": 256, "separation": 40},
    "everything": {"memory": 0.8, "tails": 4, "skew": 0.6, "cycle": 1, "quantised": 1, "bursty": 1},
}


@pytest.mark.parametrize("regimes", [1, 2, 6])
@pytest.mark.parametrize("plant", PLANTS)
def test_the_true_count_is_found(plant, regimes):
    values, truth = Plant(seed=100 + regimes, regimes=regimes, **PLANTS[plant]).run(3000)
    learned = Learned(values)
    assert learned.modes == regimes
    assert regimes == 1 or adjusted_rand_score(truth, learned.labels) > 0.97


def with_gaps(values, random):
    return np.where(random.random(values.shape) < 0.1, np.nan, values)


def with_outliers(values, random):
    far = values + 5 * values.std(axis=0) * random.standard_normal(values.shape)
    return np.where(random.random((len(values), 1)) < 0.02, far, values)


def with_redundant_channels(values, _):
    return np.column_stack([values, 2 * values[:, -1], values[:, -1] + values[:, 0], np.ones(len(values))])


def with_wandering_sensors(values, random):
    return np.column_stack([values, random.standard_normal((len(values), 2)).cumsum(axis=0)])


def with_a_setpoint(values, random):
    return np.column_stack([values, np.repeat(random.choice([0, 5, 6, 20], len(values) // 20), 20)])


@pytest.mark.parametrize("regimes", [1, 4])
@pytest.mark.parametrize(
    "spoil", [with_gaps, with_outliers, with_redundant_channels, with_wandering_sensors, with_a_setpoint]
)
def test_untidy_data_does_not_change_the_count(spoil, regimes):
    values = Plant(seed=7, regimes=regimes, bursty=1).run(2000).values
    assert Learned(spoil(values, np.random.default_rng(7))).modes == regimes


@pytest.mark.parametrize(("rows", "regimes", "dwell"), [(60, 2, 3), (4000, 12, 20), (300_000, 5, 500)])
def test_baselines_short_and_long(rows, regimes, dwell):
    assert Learned(Plant(seed=8, regimes=regimes, dwell=dwell).run(rows).values).modes == regimes


def test_sensors_may_be_constant_within_a_regime():
    values, truth = Plant(seed=9, features=21, regimes=6, dwell=1, separation=500).run(1500)
    values[:, :6] = np.random.default_rng(9).normal(size=(6, 6)).round(2)[truth]
    assert adjusted_rand_score(truth, Learned(values).labels) == 1


def test_a_machine_at_rest_is_a_regime():
    running = np.arange(2000) // 50 % 2
    values = np.random.default_rng(10).normal(20, 1, (2000, 3)) * running[:, None]
    learned = Learned(values)
    assert learned.modes == 2
    assert adjusted_rand_score(running, learned.labels) == 1


def test_regimes_closer_than_the_noise_is_long_are_found():
    random, truth = np.random.default_rng(11), np.arange(2000) // 40 % 2
    values = 20 * random.standard_normal((2000, 1)) + random.standard_normal((2000, 4))
    values[:, 0] += 12 * truth
    assert adjusted_rand_score(truth, Learned(values).labels) == 1


def test_a_single_step_is_no_change_of_regime_unless_the_user_counts_two():
    after = np.arange(1000) >= 600
    values = np.random.default_rng(12).standard_normal((1000, 4)) + 10 * after[:, None]
    assert Learned(values).modes == 1
    assert np.array_equal(Learned(values, count=2).labels, after)


def test_levels_that_differ_only_across_breaks_are_no_regimes():
    rows = np.arange(2000)
    values = np.random.default_rng(13).standard_normal((2000, 4)) + 10 * (rows // 100 % 2)[:, None]
    assert Learned(values).modes == 2
    assert Learned(values, breaks=rows % 100 == 0).modes == 1


@pytest.mark.parametrize("plant", ["heavy tails", "skew", "bursty", "quantised", "one sensor"])
def test_every_cell_has_a_volume(plant):
    values = Plant(seed=14, regimes=1, **PLANTS[plant]).run(600).values
    learned = Learned(values)
    assert learned.regimes.count >= 2
    for cell in range(learned.regimes.count):
        assert (learned.labels == cell).mean() > 0.15
        assert (np.ptp(values[learned.labels == cell, :5], axis=0) > 0).all()


def visiting(places, lengths, seed=15):
    """Rows of four sensors that stay at each of `places` in turn, and their true labels."""
    truth = np.repeat(places, lengths)
    return np.random.default_rng(seed).standard_normal((len(truth), 4)) + 15 * np.eye(4)[truth], truth


def test_far_regimes_need_only_a_few_visits():
    values, truth = Plant(seed=105, regimes=6, features=4, dwell=200, memory=0.9).run(4000)
    learned = Learned(values)
    assert learned.regimes.separated
    assert adjusted_rand_score(truth, learned.labels) == 1


def test_a_far_group_seen_once_is_a_regime_only_among_others():
    values, truth = visiting([0, 1] * 5 + [2] + [0, 1] * 5, 60)
    learned = Learned(values)
    assert (learned.modes, adjusted_rand_score(truth, learned.labels)) == (3, 1)
    assert Learned(visiting([0, 2, 0, 3, 0], [600, 40, 600, 40, 600])[0]).modes == 1


def test_bursts_do_not_make_a_single_step_recur():
    values, _ = visiting([0, 2] * 20 + [1, 2] * 20, [40, 1] * 40)
    assert Learned(values).modes == 1


@pytest.mark.parametrize("sensors", [1, 2, 3])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_machine_that_goes_on_and_off_has_two_regimes(sensors, noise):
    running = np.arange(2000) // 50 % 2
    values = 3 + np.random.default_rng(16).normal(20, noise, (2000, sensors)) * running[:, None]
    learned = Learned(values)
    assert (learned.modes, adjusted_rand_score(running, learned.labels)) == (2, 1)


@pytest.mark.parametrize(("tails", "most_wrong"), [(None, 0), (3, 150)])
def test_rows_far_beyond_the_baseline_keep_their_regimes(tails, most_wrong):
    values, truth = Plant(seed=1, features=16, regimes=6, tails=tails).run(300_000)
    labels = Learned(values[:4000]).assign(values)
    assert sum((labels == k).sum() - np.bincount(truth[labels == k]).max() for k in range(6)) <= most_wrong
