"""Windows of time, and senders whose clocks or order are at fault."""

import numpy as np
import pytest
from scipy.signal import lfilter

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.shared import learn_shared
from tests.support.engines import SECOND, START, alerts, batch, engine, feed, notes, windows

ROWS, FAULT, GAP = 9000, 8000, 10 * SECOND
SETTINGS = {"baseline": {"size": "400m"}, "window": {"size": "1h", "step": "10m"}}
TIMES = START + GAP * np.arange(ROWS)
VALUES = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], np.random.default_rng(0).normal(size=(ROWS, 4)), axis=0)
VALUES[FAULT:, 1] += 7


def run(times, order=slice(None)):
    """It keeps every row, alerts on the fault alone, and does the same whatever the batches."""
    values, times = VALUES[order], times[order]
    outputs = feed(engine(**SETTINGS), values, range(37, ROWS, 37), times=times)
    assert sum(output.accepted for output in outputs) == ROWS
    assert alerts(outputs)
    assert FAULT - 4 < alerts(outputs)[0].row < FAULT + 15
    whole = feed(engine(**SETTINGS), values, times=times)
    np.testing.assert_equal(windows(outputs), windows(whole))
    return outputs


@pytest.mark.parametrize("since", [1000, 4000], ids=["learning", "watching"])
@pytest.mark.parametrize("is_zero", [False, True], ids=["frozen", "zero"])
@pytest.mark.parametrize("rows", [ROWS, 2000], ids=["for good", "for a while"])
def test_a_clock_that_stops_is_reported_and_windows_go_on(since, is_zero, rows):
    times = TIMES.copy()
    times[since : since + rows] = 0 if is_zero else times[since]
    outputs = run(times)
    assert notes(outputs).count("its clock stands still") == 1
    assert len(windows(outputs)["row"]) == pytest.approx((ROWS - 2400) / 60, abs=4)


@pytest.mark.parametrize("stamp", [0, START])
def test_a_clock_that_never_moved_is_reported(stamp):
    target = engine(**SETTINGS)
    assert "its clock stands still" in notes(feed(target, VALUES, times=np.full(ROWS, stamp)))
    assert "its clock stands still" in target.snapshot(0.0).waiting[0]


@pytest.mark.parametrize("rows_a_stamp", [60, 500])
def test_coarse_stamps_are_no_frozen_clock(rows_a_stamp):
    times = TIMES[(np.arange(ROWS) + 7) // rows_a_stamp * rows_a_stamp - 7]
    times[: rows_a_stamp - 7] = TIMES[0] - 7 * GAP
    assert "clock" not in notes(run(times))


@pytest.mark.parametrize("row", [1, 50, 1100])
@pytest.mark.parametrize("hours", [24, -24, 24 * 365 * 30])
def test_a_jump_does_not_cut_the_baseline_short(row, hours):
    times = TIMES + 3600 * hours * SECOND * (np.arange(ROWS) >= row)
    target = engine(**SETTINGS)
    learned = notes(feed(target, VALUES, range(37, ROWS, 37), times=times))
    shared = learn_shared([[batch(VALUES, times)]], ScoringConfig.model_validate(SETTINGS))
    rows = len(shared.baseline.baseline.rows)
    assert rows == pytest.approx(2400, abs=60)
    assert f"baseline of {rows:,} rows" in learned


def test_a_pause_in_the_second_half_ends_the_baseline():
    assert "baseline of 2,000 rows" in notes(run(TIMES + 86_400 * SECOND * (np.arange(ROWS) >= 2000)))


@pytest.mark.parametrize("together", [1, 10, 100])
@pytest.mark.parametrize("missed", [200, 1000], ids=["within the allowance", "beyond it"])
def test_a_backlog_between_live_rows_loses_neither(together, missed):
    order, backlog = np.arange(ROWS), np.arange(4000, 4000 + missed).reshape(-1, together)
    order[4000 : 4000 + 2 * missed] = np.stack([backlog + missed, backlog], axis=1).ravel()
    closed = windows(run(TIMES, order))
    assert TIMES[-1] - closed["time"][-1] <= 600 * SECOND
    assert len(closed["row"]) < 1.2 * (ROWS - 2400) / 60


@pytest.mark.parametrize("since", [0, 4000])
@pytest.mark.parametrize("seed", range(3))
def test_rows_shuffled_within_four_raise_no_false_alert(since, seed):
    order = np.arange(ROWS)
    order[since:] = np.random.default_rng(seed).permuted(order[since:].reshape(-1, 4), axis=1).ravel()
    run(TIMES, order)
