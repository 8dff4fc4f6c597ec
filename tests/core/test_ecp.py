import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine

from benchmarks.measures import WITH_CLUSTERS, WITHOUT_CLUSTERS, apart, by_kmeans, in_runs, noise, scattered
from bsimon.core.assessment import assess
from bsimon.core.ecp import QUICK, Effort, ecp, stream_ecp
from bsimon.core.ecp.gaussian import quick_kmeans
from bsimon.core.ecp.relabel import shifted_scores, shuffled_scores, summands
from bsimon.core.scaler import fit_scaler

BRIEF = Effort(600, 99, 600, 19)
GIVEN = [name for name in WITHOUT_CLUSTERS | WITH_CLUSTERS if "means" not in name]


def batch_dbi(values, labels):
    groups = [values[labels == k] for k in np.unique(labels)]
    centres, radii = np.array([g.mean(axis=0) for g in groups]), [g.var(axis=0).sum() ** 0.5 for g in groups]
    distances = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag([np.inf] * len(groups))
    return (np.add.outer(radii, radii) / distances).max(axis=1).mean()


def rejected(draw, trials, null=None):
    tables = (draw(np.random.default_rng(trial)) for trial in range(trials))
    return np.mean([ecp(*table, null, effort=BRIEF).p_value <= 0.05 for table in tables])


def test_a_short_table_is_scored_at_every_shift():
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(90, 9)), random.integers(10, size=90)
    expected = [batch_dbi(values, np.roll(labels, shift)) for shift in range(1, 90)]
    assert np.sort(shifted_scores(summands(values), labels, 999, random)) == pytest.approx(np.sort(expected))


def test_shuffles_are_uniform_and_independent():
    values = np.array([[0.0], [1], [3], [7], [15]])
    scores = shuffled_scores(summands(values), np.array([0, 0, 1, 1, 1]), 20_000, np.random.default_rng(0))
    _, which, counts = np.unique(scores.round(9), return_inverse=True, return_counts=True)
    assert counts == pytest.approx([2000] * 10, rel=0.08)
    assert np.mean(which[1:] == which[:-1]) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("name", GIVEN)
def test_error_rates_under_the_default_null(name):
    if name in WITH_CLUSTERS:
        assert rejected(WITH_CLUSTERS[name], 40) >= 0.95
    else:
        assert rejected(WITHOUT_CLUSTERS[name], 500) <= 0.07


def test_shuffling_would_be_fooled_by_autocorrelation():
    assert rejected(lambda random: (noise(random, 0.9), in_runs(random)), 20, "shuffle") > 0.8


def test_noise_cut_by_kmeans_is_recognised_and_not_called_clustered():
    def draw(random):
        values = random.normal(size=(100, 2)) * [1, 2]
        return values, quick_kmeans(values, 2)

    assert rejected(draw, 100) <= 0.07
    assert rejected(draw, 10, "shuffle") == 1
    assert ecp(*by_kmeans(noise(np.random.default_rng(0)))).null == "gaussian"


def test_clusters_found_by_kmeans_beat_the_gaussian_null():
    def draw(random):
        values = apart(noise(random), scattered(random, 2))[0]
        return values, quick_kmeans(values, 2)

    assert rejected(draw, 10) == 1


def test_a_feature_of_noise_in_large_units_hides_no_true_labels():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=4000)
    found = ecp(random.normal(size=(4000, 2)) * [1, 12] + np.outer(labels, [10, 0]), labels)
    assert found.p_value <= 0.001


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_table_sorted_by_label_is_significant(load):
    found = ecp(*load(return_X_y=True))
    assert (found.null, found.extrapolated) == ("shuffle", True)
    assert 0 < found.p_value < 0.001


def test_estimates_of_missing_readings_are_no_evidence():
    def p_value(random):
        values = random.normal(size=(200, 1))
        values = np.column_stack([np.where(random.random((200, 1)) < 0.2, np.nan, values), 1e-3 * values])
        scaler = fit_scaler(values, False)
        return assess(scaler.standardise(values), random.integers(2, size=200), scaler).ecp.p_value

    assert np.mean([p_value(np.random.default_rng(trial)) <= 0.05 for trial in range(100)]) <= 0.07


@pytest.mark.parametrize("learned", [False, True])
def test_a_streams_sample_is_bounded_and_may_have_gaps(learned):
    random = np.random.default_rng(0)
    labels = random.integers(-1, 2, size=5000)
    values = random.normal(size=(5000, 3)) + 3 * labels[:, None]
    values[::9, 0] = values[:, 2] = np.nan
    found = stream_ecp(values, labels, learned)
    assert found.rows <= QUICK.rows
    assert found.p_value < 0.01
    assert found == stream_ecp(values, labels, learned)


@pytest.mark.parametrize("labels", [[], [-1, -1], [2, 2, 2], [0, 1, 2]])
def test_a_sample_without_two_regimes_to_compare_has_no_ecp(labels):
    values = np.arange(len(labels), dtype=float)[:, None]
    assert np.isnan(stream_ecp(values, np.array(labels, np.int64), learned=True).p_value)
