"""Rows that are an hour apart."""

import numpy as np
import pytest

from tests.support.days import course, monitor, stamps
from tests.support.engines import alerts, feed

ROWS, BASELINE, ONSET = 3_000, 2_000, 2_500


def told(values):
    return alerts(feed(monitor(baseline={"size": BASELINE}), values, times=stamps(len(values), 3_600)))


def tank(seed):
    """Its inflow, its level, its outflow and one more sensor."""
    random = np.random.default_rng(seed)
    level, inflow, other = random.normal(size=(3, ROWS))
    outflow = inflow - np.diff(level, prepend=0) + random.normal(0, 0.02, ROWS)
    return 50 + np.column_stack([inflow, level, outflow, other])


@pytest.mark.parametrize("seed", range(3))
def test_a_leak_shows_in_the_balance_between_two_rows(seed):
    values = tank(seed)
    values[ONSET : ONSET + 12, 2] -= 1
    first, *_ = told(values)
    assert ONSET < first.row <= ONSET + 6
    assert first.causes[0].feature in ("flow", "current")


@pytest.mark.parametrize("size", [10, 1e6])
def test_a_lone_wild_reading_raises_nothing(size):
    values = np.random.default_rng(0).normal(size=(ROWS, 4))
    values[ONSET, 1] += size
    assert not told(values)


def test_a_fault_in_every_third_row_is_told():
    values = np.random.default_rng(0).normal(size=(ROWS, 4))
    values[ONSET : ONSET + 24 : 3, 1] += 30
    assert course(told(values))[:1] == [("drift", "pressure")]
