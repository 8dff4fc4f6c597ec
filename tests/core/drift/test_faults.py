"""A fault is found soon, named, announced once, and cleared."""

import numpy as np
import pytest
from scipy.signal import lfilter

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


@pytest.mark.parametrize("kind", [kind for kind in FAULT_KINDS if kind not in ("correlation", "dynamics")])
def test_each_kind_is_found_within_a_window_and_mostly_named(kind):
    named = 0
    for seed in range(6):
        feature = seed
        scores = run(Fault(kind, START, STOP, feature=feature), seed=seed, regimes=3, dwell=8, memory=0.3)
        told = [each for each in scores.transitions if each.row > START and each.kind == "drift"]
        assert told[0].row <= START + WINDOW.length
        assert not scores.alerting[-1]
        # Regimes that converge have moved, and the index follows the part that moved it.
        # A slow ramp is often caught before it can be told from a step.
        kinds = {"separation": ["position"], "trend": ["trend", "position"]}.get(kind, [kind])
        right = [line.causes[0] for line in told if line.causes[0].kind in kinds]
        named += any(kind in OF_REGIMES or feature in (None, cause.feature) for cause in right)
    assert named >= 4


def test_a_slow_sensor_that_turns_quick_has_changed_its_dynamics():
    shocks = np.random.default_rng(0).normal(size=(6_000, 2))
    values = lfilter([0.31], [1, -0.95], shocks, axis=0)
    values[5_000:5_500, 1] = shocks[5_000:5_500, 1]
    first, *_, last = watch(values, 4_000).transitions
    assert (5_000 < first.row < 5_050, last.causes[0].kind, last.causes[0].feature) == (True, "dynamics", 1)


def test_a_sensor_that_loses_a_close_tie_is_found():
    random = np.random.default_rng(0)
    values = random.normal(size=(4_000, 3))
    values[:3_000, 1] = 0.97 * values[:3_000, 0] + 0.24 * values[:3_000, 1]
    lines = alerts(watch(values, 2_000))
    assert 3_000 < lines[0][0] < 3_050
    assert lines[0][1][0].feature in (0, 1)


@pytest.mark.parametrize("kind", ["position", "volume"])
def test_a_regime_is_named_only_once_the_others_were_seen_to_be_well(kind):
    confined, everywhere = (run(Fault(kind, START, STOP, 5.0, regime, 5), seed=1) for regime in (3, None))
    first, *_, last = (each.causes[0] for each in confined.transitions if each.kind == "drift")
    assert (first.regime, first.feature, last.regime, last.feature) == (None, 5, 3, 5)
    assert {
        cause.regime for each in everywhere.transitions for cause in each.causes if cause.feature == 5
    } == {None}


@pytest.mark.parametrize("step", [1, 75])
def test_one_incident_is_one_alert_that_clears_soon(step):
    scores = run(Fault("position", START, STOP), Settings(WINDOW, Span(step)), seed=4, memory=0.6)
    fired, resolved = (transition.row for transition in scores.transitions)
    assert START < fired < START + 200
    assert STOP < resolved < STOP + 400


def test_amounts_are_in_the_users_units():
    values = 500 + 20 * np.random.default_rng(0).normal(size=(4_000, 3))
    shifted, wider = values.copy(), values.copy()
    shifted[3_000:, 1] += 60
    wider[3_000:, 1] = 500 + 2.5 * (values[3_000:, 1] - 500)
    settings = Settings(step=Span(100))

    shifted[3_500:], wider[3_500:] = values[3_500:], values[3_500:]
    position, volume = (
        watch(faulty, 2_000, settings).transitions[-1].causes[0] for faulty in (shifted, wider)
    )
    assert (position.value, position.expected) == pytest.approx((560, 500), abs=8)
    assert (volume.value, volume.expected) == pytest.approx((50, 20), rel=0.35)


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
    assert [(row // 100, causes[0].feature) for row, causes in alerts(scores)] == [(30, 0), (35, 1)]
    assert scores.alerting[scores.row > 3_020].all()


def test_a_steep_climb_is_a_trend():
    values = np.random.default_rng(0).normal(size=(5_000, 3)).cumsum(axis=0) / 10
    values[:, 0] += 0.3 * np.maximum(np.arange(5_000) - 4_000, 0)
    trends = [c[0] for row, c in alerts(watch(values, 2_000)) if row > 4_000 and c[0].kind == "trend"]
    assert (trends[-1].feature, trends[-1].value) == (0, pytest.approx(0.3, rel=0.25))


@pytest.mark.parametrize("habit", [np.cumsum, lambda steps: np.arange(len(steps)) / 50 + steps])
def test_a_step_in_a_sensor_that_wanders_stands(habit):
    values = np.random.default_rng(0).normal(size=(3_500, 3))
    values[:, 0] = habit(values[:, 0])
    values[3_000:, 0] += 300
    scores = watch(values, 2_000)
    assert alerts(scores)[0][1][0].feature == 0
    assert scores.alerting[scores.row > 3_010].all()


def test_an_event_of_twenty_rows_is_told_between_steps():
    values = np.random.default_rng(0).normal(size=(4_000, 3))
    values[3_100:3_120, 2] += 6
    scores = watch(values, 2_000, Settings(Span(500), Span(500)))
    fired, resolved = scores.transitions
    assert (fired.row - fired.rows, fired.causes[0].feature) == (pytest.approx(3_101, abs=2), 2)
    assert (3_120 < resolved.row < 3_220, resolved.reason, resolved.causes[0].feature) == (
        True,
        "recovered",
        2,
    )
    assert not scores.alerting.any()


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
