"""Standardising, against the same arithmetic in NumPy."""

import numpy as np
import pytest

from bsimon.core.scaler import fit_scaler
from bsimon.core.simd import pad

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "part of wider rows": lambda values: np.hstack([values, values])[:, : values.shape[1]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("features", [1, 3, 8, 13])
def test_each_row_is_standardised_by_itself_however_it_lies_in_memory(layout, features):
    random = np.random.default_rng(features)
    values = random.normal(50, 5, (70, features))
    scaler = fit_scaler(values)
    values[random.random(values.shape) < 0.2] = np.nan

    for order in (np.arange(70), random.permutation(70), np.arange(5, 37)):
        points = scaler.standardise(LAYOUTS[layout](values), order)

        np.testing.assert_allclose(points, pad((values[order] - scaler.centre) / scaler.spread), rtol=1e-14)
