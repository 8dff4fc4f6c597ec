import doctest
import importlib

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.spatial.distance import jensenshannon
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from bsimon.core.ari import ari
from bsimon.core.assessment import assess
from bsimon.core.fairness import balance
from bsimon.core.gpe import gpe
from bsimon.core.nmi import nmi
from bsimon.core.scaler import fit_scaler
from bsimon.core.silhouette import silhouette

MEASURES = "ari bsi calinski_harabasz dbi_mean_distance ecp fairness gpe markov nmi silhouette"


def measure(values, labels):
    scaler = fit_scaler(values, False)
    found = assess(scaler.standardise(values), labels.astype(np.int64), scaler, null="shuffle")
    return [found.dbi_mean_distance, found.silhouette.value, found.calinski_harabasz]


@pytest.mark.parametrize("name", MEASURES.split())
def test_the_example_in_each_docstring_runs(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"bsimon.core.{name}"))
    assert attempted
    assert not failed


def test_iris_reference_values():
    values, species = load_iris(return_X_y=True)
    clusters = KMeans(3, n_init=20, random_state=0).fit_predict(values)
    assert measure(values, clusters) == pytest.approx([0.6619715465, 0.552819, 561.62776], rel=1e-7)
    assert measure(values, species)[0] == pytest.approx(0.7513707095, abs=1e-10)
    assert metrics.silhouette_score(values, clusters, metric="sqeuclidean") == pytest.approx(0.736, abs=5e-4)


@pytest.mark.parametrize(("rows", "features", "regimes"), [(700, 5, 4), (60, 1, 3), (12, 40, 3), (30, 2, 20)])
def test_measures_agree_with_scikit_learn_wherever_zero_lies(rows, features, regimes):
    random = np.random.default_rng(rows)
    labels = 2 * random.integers(regimes, size=rows)
    values = (random.normal(size=(rows, features)) + labels[:, None]) * random.uniform(1, 9, features)
    theirs = metrics.davies_bouldin_score, metrics.silhouette_score, metrics.calinski_harabasz_score
    expected = [function(values, labels) for function in theirs]
    assert measure(values, labels) == pytest.approx(expected, rel=1e-6)
    assert measure(1e-9 * (values + 1e8), labels) == pytest.approx(expected, rel=1e-6)


def test_a_sampled_silhouette_is_near_the_exact_one():
    random = np.random.default_rng(0)
    labels = random.choice(3, 10_100, p=[0.7, 0.298, 0.002])
    values = random.normal(size=(len(labels), 2)) + 2 * labels[:, None]
    found = silhouette(values, labels)
    assert found.rows < len(labels)
    assert found.value == pytest.approx(metrics.silhouette_score(values, labels), abs=0.015)


@pytest.mark.parametrize(
    ("rows", "one", "other"), [(300_000, 3, 2), (50, 9, 4), (9, 1, 1), (9, 1, 3), (1, 1, 1)]
)
def test_nmi_and_ari_agree_with_scikit_learn(rows, one, other):
    random = np.random.default_rng(rows)
    first = random.integers(one, size=rows)
    second = np.where(random.random(rows) < 0.7, first % other, random.integers(other, size=rows))
    assert nmi(first, second) == pytest.approx(metrics.normalized_mutual_info_score(first, second))
    assert ari(first, second) == pytest.approx(metrics.adjusted_rand_score(first, second))


@pytest.mark.parametrize("intervals", [2, 16, 50])
def test_gpe_is_the_entropy_of_the_gaps_between_quantiles(intervals):
    values = np.random.default_rng(0).lognormal(size=(301, 3))
    values[::7, 1] = np.nan
    lengths = np.diff(np.nanquantile(values, np.linspace(0, 1, intervals + 1), axis=0), axis=0)
    found = gpe(values, intervals)
    assert found.entropy == pytest.approx(stats.entropy(lengths, base=intervals), rel=1e-12)
    assert not found.tied.any()


def test_gpe_marks_ties_and_is_undefined_without_a_range():
    even = np.arange(100.0)
    found = gpe(np.column_stack([even, even // 25, even * 0, even * np.nan]))
    assert found.entropy[0] == pytest.approx(1)
    assert found.entropy[1] < 0.7
    assert np.isnan(found.entropy[2:]).all()
    assert found.tied.tolist() == [False, True, False, False]
    assert np.isnan(gpe(np.zeros((0, 2))).entropy).all()


@pytest.mark.parametrize(("beta", "expected"), [(-1, 0.060335), (0, 0.708851), (1, 1)])
def test_fairness_reference_values(beta, expected):
    p = np.array([0.95, 0.049, 0.001])
    resource = ((1 + beta) * p + (1 - beta) * p[::-1]) / 2
    assert balance(p, resource).bsi == pytest.approx(expected, abs=1e-6)
    assert balance(p, resource).bsi == pytest.approx(1 - jensenshannon(p, resource, base=2) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_the_gradient_agrees_with_finite_differences(seed):
    population, resource = np.random.default_rng(seed).uniform(1, 500, (2, 6))
    population[:2] = resource[0] = 0
    expected = approx_fprime(resource, lambda amounts: balance(population, amounts).bsi, 1e-5)
    assert balance(population, resource).gradient == pytest.approx(expected, rel=1e-4, abs=1e-10)


def test_only_a_group_that_gets_nothing_has_an_infinite_gradient():
    population, resource = np.array([1.0, 2, 3]), np.array([0.0, 5, 2])
    gradient = balance(population, resource).gradient
    assert gradient[0] == np.inf
    expected = approx_fprime(resource[1:], lambda rest: balance(population, np.r_[0, rest]).bsi)
    assert gradient[1:] == pytest.approx(expected, rel=1e-4)
