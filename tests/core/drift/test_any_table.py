"""Whatever the table, scoring gives finite drift, and every alert has a cause that can be put in words."""

import numpy as np
import pytest

from bsimon.core.settings import Settings
from bsimon.core.span import Span
from tests.support.scoring import alerts, watch

COLUMNS = (
    lambda random, rows: random.normal(size=rows),
    lambda random, rows: random.standard_cauchy(rows) * 1e-9,
    lambda random, rows: random.normal(size=rows).cumsum() + 1e9,
    lambda random, rows: np.arange(rows, dtype=float),
    lambda random, rows: np.full(rows, random.choice([0.0, 7.25, -1e300])),
    lambda random, rows: (random.random(rows) < 0.01) * random.exponential(size=rows),
    lambda random, rows: (np.arange(rows) // 17 % 2).astype(float),
    lambda random, rows: np.where(random.random(rows) < random.random(), np.nan, random.normal(size=rows)),
    lambda random, rows: np.full(rows, np.nan),
    lambda random, rows: np.sin(np.arange(rows) / 5),
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(120))
def test_any_table_is_scored(seed):
    random = np.random.default_rng(seed)
    baseline = int(random.choice([10, 25, 100, 700]))
    rows = baseline + 600
    kinds = random.integers(len(COLUMNS), size=random.choice([1, 2, 3, 9]))
    values = np.column_stack([COLUMNS[kind](random, rows) for kind in kinds])
    values[baseline + 200 :, random.integers(len(kinds))] *= random.choice([0, 1, 5, np.nan])
    values[baseline + 400 :, random.integers(len(kinds))] += random.choice([0, 3, 1e12, 1e300])
    states = None
    if seed % 3 == 0:
        states = np.repeat(random.integers(-1, 6, rows), random.integers(1, 30))[:rows]
        states[0] = 0
        values = values[:, : random.integers(len(kinds) + 1)]

    scores = watch(values, baseline, Settings(step=Span(int(random.choice([1, 7, 150])))), states)

    assert np.isfinite(scores.drift).all()
    assert (scores.drift >= 0).all()
    for _, causes in alerts(scores):
        assert causes
        assert np.isfinite([(cause.value, cause.expected) for cause in causes]).all()
