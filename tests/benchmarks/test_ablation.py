from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest

from benchmarks.ablation import scaled, without
from benchmarks.field import alerts_of
from benchmarks.recordings import Recording
from benchmarks.synthetic import HOUR, stamps

HOURS = 24 * 7 * 4


@pytest.mark.parametrize(
    ("variant", "is_told"),
    [
        (nullcontext(), True),
        (without("stuck"), False),
        (scaled("stuck", 100), False),
        (without("jump"), True),
    ],
)
def test_a_variant_loses_a_stuck_sensor_only_if_it_touches_that_signal(variant, is_told):
    heat = np.random.default_rng(0).normal(size=HOURS)
    heat[-100:] = 0.1
    table = pl.DataFrame({"time": stamps(HOURS, HOUR).astype("M8[ns]"), "heat": heat})
    with variant:
        lines = alerts_of("bsimon", Recording("plain", "ordinary", 24 * 14, table, own=("heat",)))
    assert any(cause["kind"] == "stuck" for line in lines for cause in line["causes"]) == is_told
