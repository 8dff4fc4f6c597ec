from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ks_2samp

from benchmarks.detectors import DETECTORS, Detector
from benchmarks.engines import standing
from benchmarks.peers import WINDOW, ks_distances, mahalanobis, pca
from benchmarks.scores import f1, false_alarms, longest_run, nab
from bsimon.core.simulation import Fault, Plant
from bsimon.monitor.engine.output import WindowScores

SECONDS = np.arange(400.0)


def between(start, stop):
    return np.isin(SECONDS, range(start, stop))


def test_rows_are_counted_without_point_adjustment():
    flags, faulty = between(90, 120), between(100, 200)
    assert f1(flags, faulty) == pytest.approx(20 / (20 + (10 + 80) / 2))
    assert false_alarms(flags, faulty) == pytest.approx(10 / 300)
    assert longest_run(flags | between(350, 400)) == 50


@pytest.mark.parametrize(
    ("flags", "earned"),
    [
        (between(0, 0), -2),
        (between(100, 200), 2),
        (between(130, 400), 0.445 - 1),
        (between(160, 200), -0.11 + 1),
        (between(0, 10) | between(100, 200), 2 - 0.22),
        (between(100, 110) | between(120, 200), 2),
    ],
    ids=["silent", "on time", "half late", "at the last moment", "two strays", "flips within a window"],
)
def test_nab_rewards_early_changes(flags, earned):
    changed = np.isin(SECONDS, [100, 200])
    assert nab([(SECONDS, flags, changed)]) == pytest.approx(100 * (earned + 2) / 4, abs=0.05)


def test_an_overlapping_nab_window_starts_where_the_earlier_one_ends():
    score = nab([(SECONDS, between(100, 170), np.isin(SECONDS, [100, 120]))])
    assert score == pytest.approx(100 * (1.445 + 2) / 4, abs=0.05)


def test_an_alert_stands_from_its_row_until_the_next_window():
    windows = replace(
        WindowScores.empty(),
        stream=np.zeros(3),
        row=np.array([2, 4, 6]),
        alerting=np.array([True, False, True]),
    )
    assert standing(windows, 0, 7).tolist() == [False, True, True, False, False, True, True]


def test_sliding_ks_statistic_is_scipys_even_with_ties():
    readings = np.random.default_rng(0).normal(size=450).round(1)
    expected = [
        ks_2samp(readings[:300], readings[stop - WINDOW : stop]).statistic for stop in range(301, 451)
    ]
    np.testing.assert_allclose(ks_distances(readings[:300], readings[300:]), expected)


@pytest.mark.parametrize("features", [1, 8])
@pytest.mark.parametrize("peer", [mahalanobis, pca])
def test_a_peer_keeps_its_budget_on_independent_gaussian_rows(peer, features):
    values = Plant(features=features, regimes=1).run(40_000).values
    assert 0.004 < peer(values[:10_000], [values[10_000:]], 0.01)[0].mean() < 0.014


@pytest.mark.parametrize("name", DETECTORS)
def test_no_detector_looks_ahead(name):
    fault = Fault("position", 700, size=6, feature=None)
    values = Plant(features=4, regimes=2, dwell=10, faults=(fault,)).run(1_000).values
    flags = Detector(name, budget=0.05).after(600, values)
    assert flags[100:].any()
    np.testing.assert_array_equal(Detector(name, budget=0.05).after(600, values[:750]), flags[:150])
