"""A healthy machine stays silent, whatever its noise is like."""

import numpy as np
import pytest

from bsimon.core.settings import Settings
from bsimon.core.simulation import Plant
from bsimon.core.span import Span
from tests.support.scoring import alerts, learn, score, watch

NOISES = {
    "white": {},
    "slow": {"memory": 0.97},
    "heavy tails": {"tails": 3.0},
    "skew": {"skew": 1.0, "memory": 0.5},
    "daily cycle": {"cycle": 2.0, "day": 700},
    "quantised": {"quantised": 3, "memory": 0.9},
    "mostly zero": {"bursty": 2, "memory": 0.5},
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_time_spent_alerting_keeps_to_the_budget(noise):
    settings = Settings(step=Span(10), false_alarm_rate=0.01)
    plants = [Plant(seed=regimes, regimes=regimes, **noise) for regimes in range(1, 7)]
    shares = [watch(plant.run(30_000).values, 4_000, settings).alerting.mean() for plant in plants]
    assert np.mean(shares) <= 0.02


def test_a_larger_budget_means_narrower_limits():
    values = Plant(seed=1, memory=0.5).run(8_000).values
    strict, loose = (watch(values, 4_000, Settings(false_alarm_rate=rate)).drift for rate in (1e-4, 0.05))
    assert np.median(loose) > 1.1 * np.median(strict)


def test_healthy_indices_stay_in_their_bands():
    values = Plant(seed=2, dwell=10).run(30_000).values
    scores = watch(values, 6_000)
    assert np.mean((scores.bsi_low <= scores.bsi) & (scores.bsi <= scores.bsi_high)) > 0.97
    assert np.median(scores.bsi_high - scores.bsi_low) < 0.5


def test_a_sensor_that_wanders_or_warms_up_seldom_alerts():
    """A random walk does in the end go far outside all experience."""
    alerted = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        values = random.normal(size=(12_000, 4))
        values[:, 0] = 0.3 * values[:, 0] + 0.1 * random.normal(size=len(values)).cumsum()
        values[:, 1] += 40 * -np.expm1(-np.arange(len(values)) / 3_000)
        alerted += watch(values, 2_000).alerting.mean() > 0.01
    assert alerted <= 3


def test_the_machines_of_a_fleet_may_differ():
    random = np.random.default_rng(0)
    machines = random.normal(size=(60, 300, 5)) + random.normal(size=(60, 1, 5))
    model = learn(np.vstack(machines[:30, :100]), Settings(step=Span(1)), starts=np.arange(30) * 100)
    assert not any(alerts(score(model, machine)) for machine in machines[30:])

    # No more than machines differ from each other, but far more than one differs from its own start.
    worn = machines[-1] - machines[-1].mean(axis=0)
    worn[100:, 2] += 3
    assert alerts(score(model, worn))[0][1][0].feature == 2


def test_a_meter_that_climbs_for_ever_is_no_fault():
    random = np.random.default_rng(0)
    values = np.column_stack([random.poisson(3, 60_000).cumsum(), random.normal(size=60_000)])
    assert alerts(watch(values, 1_000)) == []


def test_a_generous_budget_is_still_kept():
    values = np.random.default_rng(0).normal(size=(30_000, 1))
    assert watch(values, 4_000, Settings(step=Span(1), false_alarm_rate=0.2)).alerting.mean() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_a_state_that_the_baseline_hardly_showed_is_no_misfit(seed):
    random = np.random.default_rng(seed)
    states = np.where(np.arange(12_000) % 2_000 < 8, 1, 0)
    states[4_000:][np.arange(8_000) % 2_000 < 40] = 1
    values = random.normal(size=(12_000, 16)) + 8 * states[:, None]
    assert not [
        c for _, causes in alerts(watch(values, 4_000, states=states)) for c in causes if c.kind == "position"
    ]
