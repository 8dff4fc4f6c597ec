"""What every learner must do."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from benchmarks.clustering import agreement
from bsimon.core.regimes.methods import METHODS
from bsimon.core.simulation import Plant
from tests.support.regimes import Learned

every_method = pytest.mark.parametrize("method", METHODS)


@every_method
@pytest.mark.parametrize("count", [None, 4])
def test_distinct_regimes_are_recovered_most_frequent_first(method, count):
    values, truth = Plant(seed=1).run(1500)
    learned = Learned(values, method, count)
    assert adjusted_rand_score(truth, learned.labels) == 1
    assert (learned.regimes.count, learned.regimes.method, learned.regimes.separated) == (4, method, True)
    assert (np.diff(np.bincount(learned.labels)) <= 0).all()


@every_method
@pytest.mark.parametrize("regimes", [1, 3])
def test_labels_depend_on_neither_units_nor_chance(method, regimes):
    values = Plant(seed=2, regimes=regimes).run(800).values
    converted = (values + 1000) * np.geomspace(1e-9, 1e9, 8)
    assert np.array_equal(Learned(values, method).labels, Learned(converted, method).labels)


@every_method
@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_a_count_is_honoured_but_a_wrong_one_is_not_called_separated(method, count):
    learned = Learned(Plant(seed=3, regimes=3).run(800).values, method, count)
    assert len(np.unique(learned.labels)) == learned.regimes.count == count
    assert not learned.regimes.separated


@every_method
def test_a_label_depends_on_its_row_alone(method):
    values = Plant(seed=4, regimes=10, dwell=3, separation=7, tails=4).run(1500).values
    values[np.random.default_rng(0).random(values.shape) < 0.05] = np.nan
    learned = Learned(values, method, 10)
    singly = [learned.regimes.assign(point[None])[0] for point in learned.points[::-1]]
    assert np.array_equal(singly[::-1], learned.labels)


@every_method
@pytest.mark.parametrize("reading", [np.nan, 1e12, -1e300])
def test_a_dead_sensor_leaves_rows_in_their_regimes(method, reading):
    values = Plant(seed=5, features=12).run(1500).values
    learned = Learned(values, method)
    values[:, 3] = reading
    assert np.array_equal(learned.assign(values), learned.labels)


@every_method
def test_regimes_are_cut_on_usable_features_only(method):
    values = Plant(seed=6).run(1000).values
    learned = Learned(values, method, usable=np.arange(8) != 0)
    values[:, 0] = values[::-1, 0]
    assert np.array_equal(learned.assign(values), learned.labels)


@every_method
@pytest.mark.parametrize("values", [np.ones((40, 3)), np.full((40, 3), np.nan), np.zeros((40, 0))])
def test_rows_that_never_vary_are_one_cell(method, values):
    learned = Learned(values, method)
    assert (learned.regimes.count, learned.regimes.separated) == (1, False)
    assert not learned.labels.any()


@every_method
@pytest.mark.filterwarnings("error")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(1, 150),
    features=st.integers(1, 20),
    step=st.sampled_from([1e-9, 1, 4]),
    missing=st.sampled_from([0, 0.05, 0.8]),
    standardise=st.booleans(),
)
def test_any_small_table_gives_regimes_that_all_have_rows(
    method, seed, rows, features, step, missing, standardise
):
    random = np.random.default_rng(seed)
    values = np.round(random.standard_t(2, (rows, features)) / step) * 10.0 ** random.integers(
        -6, 6, features
    )
    values[random.random(values.shape) < missing] = np.nan
    learned = Learned(values, method, standardise=standardise)
    assert np.array_equal(np.unique(learned.labels), np.arange(learned.regimes.count))
    assert np.isfinite(learned.regimes.fill(learned.points, learned.labels)).all()


@pytest.mark.parametrize(
    ("method", "count", "message"),
    [
        ("spectral", None, "Choose from auto, kmeans"),
        ("auto", 0, "at least 1"),
        ("auto", 31, "30 rows is too short"),
        *((method, 4, "too alike to form 4 regimes") for method in METHODS),
    ],
)
def test_an_impossible_request_is_explained(method, count, message):
    with pytest.raises(ValueError, match=message):
        Learned(np.arange(30.0)[:, None] % 3, method, count)


def test_outliers_do_not_cost_the_mixture_a_regime():
    for seed in range(20):
        assert agreement("iris", "mixture", seed, outliers=0.02) > 0


def test_kmeans_reaches_the_optimum_on_iris():
    values = load_iris().data
    labels = Learned(values, "kmeans", 3, standardise=False).labels
    assert np.bincount(labels).tolist() == [62, 50, 38]
    inertia = sum(values[labels == k].var(axis=0).sum() * (labels == k).sum() for k in range(3))
    assert inertia == pytest.approx(78.8514, abs=1e-4)


def test_the_mixture_agrees_with_scikit_learn_on_iris():
    values = load_iris().data
    reference = GaussianMixture(3, n_init=5, random_state=0).fit_predict(values)
    assert adjusted_rand_score(reference, Learned(values, "mixture", 3, standardise=False).labels) > 0.9


def test_method_names_are_known_without_numpy():
    code = "import sys, bsimon.core.regimes.methods; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
