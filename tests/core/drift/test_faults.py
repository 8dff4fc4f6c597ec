"""A fault is found soon, named, announced once, and cleared."""

import numpy as np
import pytest

from bsimon.core.settings import Settings
from bsimon.core.simulation import FAULT_KINDS, Fault, Plant
from bsimon.core.span import Span
from tests.support.scoring import alerts, watch

BASELINE, START, STOP, ROWS = 6_000, 7_000, 10_000, 13_000
WINDOW = Span(1_500)
SETTINGS = Settings(window=WINDOW)
OF_REGIMES = ("occupancy", "separation", "novelty", "transitions")


def run(fault, settings=SETTINGS, **plant):
    return watch(Plant(faults=(fault,), **plant).run(ROWS).values, BASELINE, settings)


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_each_kind_is_found_within_a_window_and_mostly_named(kind):
    named = 0
    for seed in range(6):
        feature = None if kind == "dynamics" else seed
        scores = run(Fault(kind, START, STOP, feature=feature), seed=seed, regimes=3, dwell=8, memory=0.3)
        row, causes = alerts(scores)[0]
        assert START < row <= START + WINDOW.length
        assert not scores.alerting[-1]
        # Regimes that converge have moved, and the index follows the part that moved it.
        right_kind = causes[0].kind == ("position" if kind == "separation" else kind)
        named += right_kind and (kind in OF_REGIMES or feature in (None, causes[0].feature))
    assert named >= 5


@pytest.mark.parametrize("kind", ["volume", "position", "stuck", "missing"])
def test_a_fault_in_a_rare_regime_is_placed_there_and_is_one_alert(kind):
    scores = run(Fault(kind, START, STOP, 3.0, regime=3, feature=5), seed=1, rare=0.05)
    [(row, causes)] = alerts(scores)
    assert row <= START + WINDOW.length
    assert (causes[0].kind, causes[0].regime, causes[0].feature) == (kind, 3, 5)


@pytest.mark.parametrize("step", [1, 75])
def test_one_incident_is_one_alert_that_clears_soon(step):
    scores = run(Fault("position", START, STOP), Settings(WINDOW, Span(step)), seed=4, memory=0.6)
    fired, resolved = (scores.row[transition.window] for transition in scores.transitions)
    assert START < fired < START + 200
    assert STOP < resolved < STOP + 400


def test_amounts_are_in_the_users_units():
    values = 500 + 20 * np.random.default_rng(0).normal(size=(4_000, 3))
    shifted, wider = values.copy(), values.copy()
    shifted[3_000:, 1] += 60
    wider[3_000:, 1] = 500 + 2.5 * (values[3_000:, 1] - 500)
    settings = Settings(step=Span(100))

    position, volume = (alerts(watch(faulty, 2_000, settings))[0][1][0] for faulty in (shifted, wider))
    assert (position.value, position.expected) == pytest.approx((560, 500), abs=8)
    assert (volume.value, volume.expected) == pytest.approx((50, 20), rel=0.2)


def test_an_index_out_of_its_band_follows_the_part_that_moved_it():
    fault = Fault("volume", START, size=4, feature=None)
    _, causes = alerts(run(fault, Settings(Span(500), Span(500)), seed=0, dwell=5))[0]
    assert causes[0].kind not in ("balance", "separation")
    assert "separation" in [cause.kind for cause in causes]


@pytest.mark.parametrize(("length", "fires"), [(100, False), (600, True)])
def test_drift_must_last_as_long_as_asked(length, fires):
    settings = Settings(WINDOW, Span(5), sustain=Span(300))
    fired = alerts(run(Fault("position", START, START + length, size=6), settings, regimes=1))
    assert len(fired) == fires
    assert all(START + 300 <= row <= START + 340 for row, _ in fired)


def test_a_lasting_fault_is_not_resolved_when_a_worse_one_ends():
    values = np.random.default_rng(0).normal(size=(5_000, 4))
    values[3_000:, 0] += 5
    values[3_500:3_800, 1] += 50
    scores = watch(values, 2_000, Settings(step=Span(1)))
    assert [transition.firing for transition in scores.transitions] == [True]


def test_a_climb_far_beyond_a_wandering_sensors_own_is_a_trend():
    random = np.random.default_rng(0)
    values = random.normal(size=(5_000, 3))
    values[:, 0] += 0.01 * np.arange(5_000) + 0.1 * np.maximum(np.arange(5_000) - 4_000, 0)
    [(row, causes)] = alerts(watch(values, 2_000))
    assert 4_000 < row <= 4_200
    assert (causes[0].kind, causes[0].feature) == ("trend", 0)
    assert causes[0].expected == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("kind", ["position", "stuck", "missing"])
def test_healthy_sensors_are_not_blamed_for_anothers_fault(kind):
    _, causes = alerts(run(Fault(kind, START, feature=3), seed=2))[0]
    assert {cause.feature for cause in causes} - {None} == {3}


def test_a_step_on_a_sensor_with_a_daily_cycle_stays_an_alert():
    scores = run(Fault("position", START, size=15), regimes=1, cycle=1.5)
    assert scores.alerting[scores.row > START + 200].all()


@pytest.mark.parametrize("seed", range(4))
def test_a_large_shift_is_measured_from_the_mean_of_its_own_regime(seed):
    random = np.random.default_rng(seed)
    states = random.integers(2, size=3_000)
    values = random.normal(size=(3_000, 2)) + 8 * states[:, None]
    values[2_500:, 0] += 9
    cause = alerts(watch(values, 2_000, states=states))[0][1][0]
    assert (cause.kind, cause.value - cause.expected) == ("position", pytest.approx(9, abs=3))
