import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from bsimon.core.bsi import bsi
from bsimon.core.scaler import fit_scaler
from bsimon.core.table import score_table
from tests.support.windows import batch_indices, plant


def score(values, labels, **options):
    scaler = fit_scaler(values, False)
    points = scaler.standardise(values)
    return score_table(points, points, np.asarray(labels, np.int64), scaler, **options)


def indices(scores):
    return [scores.bsi, scores.bsi_radius, scores.dbi]


@pytest.fixture(scope="module")
def iris():
    values, species = load_iris(return_X_y=True)
    clusters = KMeans(3, n_init=20, random_state=0).fit(values)
    assert clusters.inertia_ == pytest.approx(78.8514, abs=1e-4)
    return values, {"species": species, "k-means": clusters.labels_}


@pytest.mark.parametrize(
    ("partition", "expected"),
    [
        ("k-means", [0.9173217476781057, 0.9814848325426437, 0.7255872844227148]),
        ("species", [0.8977610424386879, 0.9921116287800735, 0.844278662445192]),
    ],
)
def test_iris_reference_values(iris, partition, expected):
    assert indices(score(iris[0], iris[1][partition])) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(("partition", "printed"), [("k-means", 0.99013), ("species", 0.99519)])
def test_the_papers_iris_figures_come_from_uncentred_rows(iris, partition, printed):
    values, labels = iris[0], iris[1][partition]
    leading = [np.linalg.norm(values[labels == k], 2) for k in range(3)]
    assert bsi(np.bincount(labels), leading) == pytest.approx(printed, abs=5e-6)


@pytest.mark.parametrize(("features", "expected"), [(2, 0.90), (8, 1.00), (16, 0.98), (64, 0.97)])
def test_only_the_radius_sees_a_rare_wide_regime(features, expected):
    labels = np.repeat([0, 1], [38_000, 2000])
    values = np.random.default_rng(0).normal(size=(len(labels), features)) * (1 + 2 * labels[:, None])
    assert indices(score(values, labels))[:2] == pytest.approx([expected, 0.58], abs=0.015)


def test_singular_values_are_in_the_users_units_however_they_differ():
    values, labels = plant()
    values[:, 3] = values[:, 0] + 1e-5 * values[:, 3]
    values *= [1e6, 1, 1e-3, 1e6]
    found = score(values, labels).regimes.singular_values
    for k in range(3):
        centred = (values[labels == k] - values[labels == k].mean(axis=0))[:, [0, 3, 1, 2]]
        np.testing.assert_allclose(found[k], np.linalg.svd(centred, compute_uv=False), rtol=1e-9)


@pytest.mark.parametrize("components", [1, 3, 4, 9])
def test_components_keep_the_leading_singular_values(components):
    values, labels = plant()
    values *= [1, 10, 0.1, 3]
    expected = batch_indices(values, labels, min(components, 4))
    assert indices(score(values, labels, components=components)) == pytest.approx(expected, rel=1e-9)


def test_many_features_do_not_overflow():
    values, labels = plant(rows=3000, features=256, regimes=2)
    assert 0 < score(values * 1e9, labels).bsi == pytest.approx(score(values * 1e-9, labels).bsi, rel=1e-9)


def test_a_setpoint_counts_in_the_dbi_alone():
    values, labels = plant()
    wider = np.column_stack([labels * 0.7, values])
    expected = [*batch_indices(values, labels)[:2], batch_indices(wider, labels)[2]]
    assert indices(score(wider, labels)) == pytest.approx(expected, rel=1e-9)


def test_a_regime_without_rows_has_no_share():
    values, labels = plant()
    scores = score(values, labels * 2)
    assert scores.p[[1, 3]].tolist() == scores.q[[1, 3]].tolist() == [0, 0]
    assert indices(scores) == pytest.approx(batch_indices(values, labels), rel=1e-9)


@pytest.mark.parametrize("kind", ["one value", "a slanted plane", "too few rows"])
def test_a_flat_regime_has_no_volume_but_a_radius(kind):
    values, labels = plant()
    if kind == "too few rows":
        labels[np.flatnonzero(labels == 0)[4:]] = -1
    else:
        values[labels == 0, 2] = 0.1 if kind == "one value" else values[labels == 0, :2] @ [0.3, 1.7]
    scores = score(values, labels)
    assert scores.q[0] == 0
    assert 0 < scores.bsi < 1
    assert 0 < scores.bsi_radius < 1


def test_the_radius_does_not_jump_when_a_flat_regime_moves_by_one_step():
    values, labels = plant(features=2)
    values = np.round(values, 1)
    values[labels == 0, 1] = 3.0
    flat = score(values, labels).bsi_radius
    values[np.argmax(labels == 0), 1] = 3.1
    assert score(values, labels).bsi_radius == pytest.approx(flat, abs=1e-3)


def test_bsi_is_undefined_when_no_regime_has_a_volume():
    values, labels = plant(features=2, regimes=2)
    values[labels == 0, 0] = values[labels == 1, 1] = 5.0
    scores = score(values, labels)
    assert np.isnan(scores.bsi)
    assert np.isnan(scores.q).all()


@pytest.mark.parametrize("rows", [1, 50])
def test_nothing_is_defined_when_nothing_varies(rows):
    assert np.isnan(indices(score(np.full((rows, 3), 0.1), np.arange(rows) % 2))).all()


def test_one_regime_has_no_dbi():
    scores = score(*plant(regimes=1))
    assert scores.bsi == scores.bsi_radius == 1
    assert np.isnan(scores.dbi)


def test_labels_alone_need_volumes():
    values, labels = np.empty((100, 0)), np.repeat([0, 1], [95, 5])
    assert np.isnan(indices(score(values, labels))).all()
    assert score(values, labels).p.tolist() == [0.95, 0.05]
    assert indices(score(values, labels, volumes=(1, 99)))[:2] == pytest.approx([0.18475] * 2, abs=5e-6)
