"""River's learners."""

import sys

import numpy as np
import pytest

from tests.support.regimes import Learned

river_methods = pytest.mark.parametrize("method", ["online-kmeans", "clustream"])


@river_methods
def test_every_row_counts_and_not_only_the_sample(method):
    random = np.random.default_rng(0)
    side = random.integers(0, 2, 30_000)
    learned = Learned(random.uniform(-1, 1, (len(side), 2)) + 20 * side[:, None], method, 2)
    means = [learned.points[learned.labels == k, 0].mean() for k in range(2)]
    centres = learned.regimes.partition.prototypes.centres[0, :2]
    # The 6,000 rows of the sample alone would miss by about 1e-3.
    assert np.sort(centres) == pytest.approx(np.sort(means), abs=1e-4)


@river_methods
def test_without_river_the_error_names_the_extra(method, monkeypatch):
    monkeypatch.setitem(sys.modules, "river", None)
    with pytest.raises(ValueError, match=r"bsimon\[river\]"):
        Learned(np.arange(30.0)[:, None], method)
