"""Labels are numbered alike, however long or empty their column is."""

import numpy as np
import polars as pl
import pytest

from bsimon.monitor.formats.cells import factorise


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize("filled", [0, 0.05, 0.7, 1])
@pytest.mark.parametrize("labels", [1, 3, 500])
def test_labels_are_numbered_in_order_of_appearance(rows, filled, labels):
    random = np.random.default_rng(5)
    cells = [f"pump {random.integers(labels)}" if random.random() < filled else None for _ in range(rows)]
    codes, distinct = factorise(pl.Series(cells, dtype=pl.String))
    assert distinct == list(dict.fromkeys(filter(None, cells)))
    assert [None if code == -1 else distinct[code] for code in codes] == cells
