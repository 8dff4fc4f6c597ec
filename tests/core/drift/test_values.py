"""Readings as real sensors give them."""

import numpy as np
import pytest
from scipy.signal import lfilter

from bsimon.core.baseline import learn_baseline
from bsimon.core.rows import Rows
from bsimon.core.scorer import Scorer
from bsimon.core.settings import Settings
from bsimon.core.simulation import Plant
from bsimon.core.span import Span
from tests.support.scoring import alerts, learn, watch

BASELINE = 2_000
SETTINGS = Settings(window=Span(400), step=Span(10))


@pytest.fixture(params=[1, 3], ids=["one regime", "three regimes"])
def values(request):
    return Plant(seed=7, features=5, regimes=request.param, dwell=20).run(6_000).values


def first_cause(values):
    row, causes = alerts(watch(values, BASELINE, SETTINGS))[0]
    return row, causes[0].kind, causes[0].feature


def findings(values):
    return {finding.kind: finding for finding in learn_baseline(Rows(values[:BASELINE]), SETTINGS).findings}


@pytest.mark.parametrize(
    ("flat", "step"), [(0.0, 1.0), (20.0, 0.1), (20.0, -1.0), (5.25, 0.01), (1500.0, 10)]
)
def test_a_flat_channel_may_move_one_step_but_not_far(values, flat, step):
    values[:, 4] = flat
    values[3_000:, 4] += step
    values[5_000:, 4] += 30 * max(abs(step), flat / 100)
    row, kind, feature = first_cause(values)
    assert 5_000 < row <= 5_050
    assert (kind, feature) == ("position", 4)


def test_constant_copied_and_summed_channels_raise_nothing(values):
    extra = np.column_stack([np.full(len(values), 3.0), values[:, 0], values[:, 0] + values[:, 1]])
    plain, padded = (watch(table, BASELINE, SETTINGS) for table in (values, np.hstack([values, extra])))
    assert alerts(plain) == alerts(padded) == []


def test_an_empty_column_is_reported_and_raises_nothing(values):
    values[:, 2] = np.nan
    assert findings(values)["empty"].feature == 2
    assert alerts(watch(values, BASELINE, SETTINGS)) == []


@pytest.mark.parametrize("first", [0, BASELINE])
def test_a_few_missing_readings_are_no_fault(values, first):
    values[first:][np.random.default_rng(0).random(values[first:].shape) < 0.02] = np.nan
    assert watch(values, BASELINE, SETTINGS).alerting.mean() < 0.01


def test_a_dead_sensor_is_named_and_the_others_are_still_scored(values):
    values[3_000:, 1] = np.nan
    scores = watch(values, BASELINE, SETTINGS)
    assert first_cause(values)[1:] == ("missing", 1)
    assert np.isfinite(scores.bsi).all()
    assert scores.alerting[scores.row > 3_050].all()


def test_a_spike_raises_nothing_and_leaves_no_trace(values):
    clean = watch(values, BASELINE, SETTINGS)
    values[3_009, 0] = 1e12
    spiked = watch(values, BASELINE, SETTINGS)
    after = spiked.row > 3_410
    assert alerts(spiked) == []
    np.testing.assert_allclose(spiked.bsi[after], clean.bsi[after], rtol=1e-9)
    np.testing.assert_allclose(spiked.drift[after], clean.drift[after], atol=0.1)


@pytest.mark.parametrize("outlier", [1e12, -9999.0, 30.0], ids=["absurd", "sentinel", "moderate"])
def test_outliers_in_the_baseline_do_not_blind_the_monitor(values, outlier):
    values[50:BASELINE:150, 0] = outlier
    values[4_000:, 0] += 0.3
    row, _, feature = first_cause(values)
    assert findings(values)["outliers"].rows == 13
    assert (4_000 < row <= 4_100, feature) == (True, 0)


@pytest.mark.parametrize("rows", [100, 400])
@pytest.mark.parametrize("size", [0.4, 4.0])
def test_a_fault_in_the_baseline_is_set_aside_and_known_when_it_returns(values, rows, size):
    values[800 : 800 + rows, 0] += size
    values[4_000:, 0] += size
    fault = findings(values)["fault"]
    row, _, feature = first_cause(values)
    assert fault.first_row <= 800 < 800 + rows <= fault.first_row + fault.rows
    assert (4_000 < row <= 4_100, feature) == (True, 0)


def test_a_steady_share_of_sentinels_is_no_fault(values):
    values[np.random.default_rng(0).random(len(values)) < 0.05, 2] = -9999
    values[5_000:, 2] += 0.5 * (values[5_000:, 2] != -9999) * np.ptp(values[values[:, 2] != -9999, 2])
    row, kind, feature = first_cause(values)
    assert (5_000 < row < 5_020, kind, feature) == (True, "position", 2)


@pytest.mark.parametrize("level", [1_000, 50, -60])
def test_nor_is_a_steady_share_of_rows_of_zeros_on_a_machine_with_regimes(level):
    random = np.random.default_rng(0)
    values = (
        level
        + random.normal(size=(12_000, 4))
        + 10 * (np.cumsum(random.random((12_000, 1)) < 1 / 60, axis=0) % 2)
    )
    values[random.random(12_000) < 0.03] = 0
    assert alerts(watch(values, 4_000)) == []
    assert learn_baseline(Rows(values[:4_000]), Settings()).regimes.count == 2


def test_a_sensor_that_freezes_straight_after_a_stop_is_stuck():
    values = np.abs(np.random.default_rng(0).normal(size=(5_000, 2))) + 1
    values[np.arange(5_000) % 400 < 100, 0] = 0
    values[4_100:, 0] = 1.8
    row, kind, feature = first_cause(values)
    assert (4_100 < row < 4_130, kind, feature) == (True, "stuck", 0)


def test_doubled_rows_are_no_fault():
    values = Plant(seed=7, features=5, regimes=1, memory=0.5).run(5_000).values
    assert alerts(watch(np.vstack([values[:3_000], values[3_000:].repeat(2, axis=0)]), BASELINE)) == []


@pytest.mark.parametrize("step", [0.2, 0.5, 1.0])
def test_a_coarser_resolution_is_no_fault(step):
    random = np.random.default_rng(0)
    values = lfilter([0.44], [1, -0.9], random.normal(size=(6_000, 1)), axis=0) + 0.1 * random.normal(
        size=(6_000, 4)
    )
    values[3_000:, 1] = step * np.round(values[3_000:, 1] / step)
    assert watch(values, BASELINE, SETTINGS).alerting.mean() < 0.02


def test_a_short_baseline_is_reported_and_still_sees_a_large_fault(values):
    assert "short" in {finding.kind for finding in learn_baseline(Rows(values[:60]), Settings()).findings}
    noise = np.random.default_rng(0).normal(size=(600, 3))
    noise[400:, 1] += 8
    [(row, causes)] = alerts(watch(noise, 60))
    assert (400 < row < 440, causes[0].feature) == (True, 1)


def test_a_healthy_baseline_loses_no_rows(values):
    assert not {"fault", "outliers", "short", "wanders"} & findings(values).keys()


def test_a_dead_sensor_does_not_hide_a_later_fault(values):
    values[3_000:, 1] = np.nan
    values[4_000:, 0] += 0.4
    (_, dead), (row, later) = alerts(watch(values, BASELINE, SETTINGS))
    assert [cause.kind for cause in dead] == ["missing"]
    assert (4_000 < row <= 4_100, later[0].kind, later[0].feature) == (True, "position", 0)
    assert later[-1].kind == "missing"


def two_regimes(seed, rows, sensors=4):
    random = np.random.default_rng(seed)
    regimes = np.cumsum(random.random((rows, 1)) < 1 / 30, axis=0) % 2
    return 100 + random.normal(size=(rows, sensors)) + 10 * regimes


@pytest.mark.parametrize("columns", [slice(None), 2], ids=["rows", "one sensor"])
def test_nor_are_sentinels_that_begin_after_the_baseline_until_nothing_else_comes(columns):
    values, random = two_regimes(0, 14_000), np.random.default_rng(2)
    values[(random.random(len(values)) < 0.04) & (np.arange(len(values)) > 5_000), columns] = 0
    values[13_000:, 2] = 0
    row, kind, feature = first_cause(values)
    assert (13_000 < row < 13_020, kind, feature) == (True, "position", 2)


def test_a_reading_that_flickers_between_two_steps_far_from_the_baseline_is_no_sentinel():
    values = np.random.default_rng(0).integers(100, 131, size=(4_000, 1)).astype(float)
    values[3_000:, 0] = 160 + (np.arange(1_000) % 4 == 0)
    scorer = Scorer(learn(values[:BASELINE], Settings()))
    scorer.push(np.full(2_000, scorer.open()), Rows(values[BASELINE:]))
    assert not np.isnan(scorer.watch.state["recent"][0, :-1, 0]).any()


def test_a_far_reading_that_comes_back_for_longer_stays_is_no_sentinel():
    values = two_regimes(0, 9_000)
    for start in range(3_000, 9_000, 1_000):
        values[start : start + 5, 1] = 0
    fired = [alert for alert in watch(values, BASELINE).transitions if alert.firing]
    assert [(alert.row // 1_000, alert.causes[0].kind) for alert in fired] == [
        (n, "position") for n in range(3, 9)
    ]


@pytest.mark.parametrize("copies", [2, 4])
def test_rows_that_come_several_times_do_not_make_visits_longer(copies):
    values = two_regimes(1, 16_000)
    assert alerts(watch(np.vstack([values[:8_000], values[8_000:].repeat(copies, axis=0)]), 6_000)) == []


def test_nor_do_rounded_readings_make_them_shorter():
    values = two_regimes(1, 24_000, sensors=1)
    values[8_000:] = 2 * np.round(values[8_000:] / 2)
    assert alerts(watch(values, 6_000)) == []


def test_a_machine_that_freezes_is_stuck_and_nothing_else():
    values = two_regimes(1, 9_000)
    values[8_000:] = values[8_000]
    fired = [alert for alert in watch(values, 6_000).transitions if alert.firing]
    assert {cause.kind for alert in fired for cause in alert.causes} == {"stuck"}
