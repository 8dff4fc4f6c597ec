"""Entropy clustering, against its formulas and on clusters of known shape."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import xlogy
from scipy.stats import entropy
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks.clustering import SETS, agreement
from bsimon.core.regimes.agglomeration import agglomerate
from tests.support.regimes import Learned


def merges_by_the_formulas(points, masses):
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    scales = np.sort(distances, axis=1)[:, 10]
    kernel = np.exp(-(distances**2) / np.outer(scales, scales)) * (
        distances <= np.maximum.outer(scales, scales)
    )
    flows = masses[:, None] * kernel * masses / (kernel @ masses)[:, None]
    clusters, history = {i: [i] for i in range(len(points))}, []
    while len(clusters) > 1:
        within = sum(masses[c].sum() * entropy(flows[c].sum(axis=0)) for c in clusters.values())
        symbols = np.column_stack([flows[:, c].sum(axis=1) for c in clusters.values()])
        history.append((entropy(flows.sum(axis=0)) - within / masses.sum(), symbols))

        def psi(first, second):
            total = 0
            for weight, described in history:
                a, b = described[first].sum(axis=0), described[second].sum(axis=0)
                total += weight * (xlogy(a + b, a + b) - xlogy(a, a) - xlogy(b, b)).sum()
            return total / sum(weight for weight, _ in history) / masses[first].sum() / masses[second].sum()

        score, a, b = max((psi(clusters[a], clusters[b]), a, b) for a, b in combinations(clusters, 2))
        clusters[a] = clusters[a] + clusters.pop(b)
        yield [a, b], score


def test_the_merges_are_those_of_the_formulas():
    random = np.random.default_rng(0)
    points, masses = random.standard_normal((30, 2)), random.integers(1, 5, 30).astype(float)
    pairs, scores = zip(*merges_by_the_formulas(points, masses), strict=True)
    merges = agglomerate(points, masses)
    assert merges.pairs.tolist() == list(pairs)
    assert merges.consistency == pytest.approx(scores, rel=1e-9)


def test_clusters_that_no_walk_links_merge_by_wards_rule():
    points = np.random.default_rng(1).random((45, 2)) + np.repeat([0, 100, 110], 15)[:, None]
    merges = agglomerate(points, np.ones(45))
    assert merges.pairs[-2:].tolist() == [[15, 30], [0, 15]]
    assert not merges.consistency[-2:].any()


@pytest.mark.parametrize("rows", [400, 20_000])
@pytest.mark.parametrize("count", [2, None])
def test_moons_are_found_and_new_rows_follow_their_shape(rows, count):
    learned = Learned(make_moons(rows, noise=0.05, random_state=0)[0], "entropy", count)
    fresh, truth = make_moons(500, noise=0.05, random_state=1)
    assert adjusted_rand_score(truth, learned.assign(fresh)) > 0.98


def test_the_scale_makes_no_difference():
    values, _ = SETS["wine"](0)
    unscaled = Learned(values, "entropy", 3, standardise=False)
    assert np.array_equal(unscaled.labels, Learned(values, "entropy", 3).labels)


@pytest.mark.parametrize("name", ["unequal", "moons"])
def test_outliers_do_not_become_a_regime(name):
    assert np.median([agreement(name, "entropy", seed, outliers=0.02) for seed in range(3)]) > 0.9
