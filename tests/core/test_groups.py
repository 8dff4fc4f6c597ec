"""The quick sums and quantiles agree with NumPy's."""

import numpy as np
import pytest

from bsimon.core.groups import group_means, runs, without_means
from bsimon.core.quantiles import median, quantiles


@pytest.mark.parametrize("features", [1, 8, 11])
def test_means_pass_over_missing_readings_and_rows_in_no_group(features):
    random = np.random.default_rng(features)
    points, labels = random.normal(size=(200, features)), random.integers(-1, 3, 200)
    points[random.random(points.shape) < 0.1] = np.nan
    expected = [np.nanmean(points[labels == group], axis=0) for group in range(3)]
    np.testing.assert_allclose(group_means(points, labels, 4), [*expected, np.zeros(features)])
    left = without_means(points, labels)[labels == 1]
    np.testing.assert_allclose(left, np.nan_to_num(points[labels == 1] - expected[1]), atol=1e-15)


@pytest.mark.parametrize("rows", [1, 2, 7, 100])
def test_quantiles_and_medians_are_numpys(rows):
    values, shares = np.random.default_rng(rows).normal(size=(rows, 3)), np.array([0, 0.16, 0.5, 1])
    np.testing.assert_allclose(quantiles(np.sort(values.T), shares), np.quantile(values, shares, axis=0))
    np.testing.assert_array_equal(median(values), np.median(values, axis=0))


def test_runs_have_starts_and_lengths():
    assert [part.tolist() for part in runs(np.array([4, 4, 1, 4, 4, 4]))] == [[0, 2, 3], [2, 1, 3]]
    assert [part.tolist() for part in runs(np.zeros(0))] == [[], []]
