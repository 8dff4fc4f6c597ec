"""Accepting a fault of a machine with several modes, and what the stream still sees afterwards."""

import numpy as np
import pytest

from bsimon.core.simulation import Fault, Plant
from tests.support.watched import DAY, ONSET, Watched, healthy

PLANTS = {
    "four sensors": {"seed": 1, "features": 4, "regimes": 3, "dwell": 40},
    "close modes": {"seed": 0, "features": 3, "regimes": 4, "dwell": 100, "separation": 8},
    "two sensors": {"seed": 1, "features": 2, "regimes": 3, "dwell": 40},
    "slow noise": {"seed": 2, "features": 4, "regimes": 4, "dwell": 40, "memory": 0.8},
}


def step(size, start=5_000, stop=None, feature=1):
    return Fault("position", start, stop, size, feature=feature)


def accepted(values, at=5_010, states=None, **settings):
    """A stream whose alert was accepted at that row."""
    stream = Watched(values, states, seconds=1, **{"baseline": {"size": 4_000}} | settings)
    assert stream.until(5_000) == []
    assert stream.until(at)
    stream.on_alert("accept", stream.now.firing[0].kind)
    assert not stream.now.firing
    return stream


def run(*faults, plant="four sensors", rows=12_000):
    return Plant(**PLANTS[plant], faults=faults).run(rows)


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("size", [8, -20, 60])
def test_a_step_that_has_met_one_mode_may_meet_the_others_go_and_come_again(plant, size):
    values = run(step(size, stop=8_000), step(size, start=10_000), plant=plant).values
    assert accepted(values).until() == []


def test_so_may_one_among_given_states_one_that_has_settled_and_one_of_every_sensor():
    values, labels = run(step(20, stop=8_000), step(20, start=10_000))
    assert accepted(values, states=labels.astype(str).tolist()).until() == []
    assert accepted(values, at=6_500, alerts={"settle_after": 300}).until() == []
    assert accepted(run(step(8, stop=9_000, feature=None)).values, at=5_300).until() == []


def test_the_sensor_may_ramp_and_rest_anywhere_on_the_way():
    well, stepped = run().values, run(step(15, start=0)).values
    shares = np.interp(np.arange(12_000), [5_000, 5_001, 6_000, 6_200, 8_000, 9_000], [0, 1, 1, 0.5, 0.5, 0])
    assert accepted(well + shares[:, None] * (stepped - well), at=5_100).until() == []


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (step(6, start=5_020, feature=2), ("position", "current")),
        (step(15, start=8_000), ("position", "pressure")),
        (step(-30, start=8_000), ("position", "pressure")),
        (Fault("stuck", 8_000, feature=1), ("stuck", "pressure")),
        (Fault("volume", 8_000, size=3, feature=3), ("volume", "vibration")),
    ],
)
def test_a_second_fault_is_found_and_told_in_the_sensor_s_own_unit(second, cause):
    values = run(step(20), second).values
    stream = accepted(values)
    assert stream.until(second.start) == []
    assert stream.until(second.start + 200)
    line = stream.lines[2]
    assert (line.causes[0].kind, line.causes[0].feature) == cause
    if cause == ("position", "pressure"):
        fault = (values - run(step(20)).values)[8_000:, 1].mean()
        assert line.causes[0].value == pytest.approx(values[8_000 : line.row, 1].mean(), abs=abs(fault) / 3)


def test_afterwards_the_indices_are_those_of_a_stream_that_never_stepped():
    stream, twin = accepted(run(step(20)).values), Watched(run().values, seconds=1, baseline={"size": 4_000})
    stream.until(), twin.until()
    for index in ("bsi", "bsi_radius", "dbi"):
        assert stream.now.stream(0)[index] == pytest.approx(twin.now.stream(0)[index], rel=0.02)
        assert stream.now.stream(0)["bands"][index] == pytest.approx(
            twin.now.stream(0)["bands"][index], rel=0.05
        )


def test_a_sensor_that_steps_may_rest_as_much_higher():
    values = healthy()
    values[np.arange(len(values)) % DAY < 3 * 12, 1] = 46
    values[ONSET + 50 :, 1] += 12
    stream = Watched(values, regimes={"count": 1})
    assert stream.until(ONSET + 70) == [("drift", "pressure")]
    stream.on_alert("accept")
    assert stream.until() == []


def test_neither_batches_nor_restarts_change_what_follows():
    def course(size, restarts):
        stream = accepted(run(step(20), step(20, start=5_600), rows=6_000).values, restarts=restarts)
        assert stream.until(5_700, size) == [("drift", "pressure")]
        stream.on_alert("accept")
        assert stream.until(size=size) == []
        return stream.lines, stream.now.scores["drift"].tolist(), stream.now.scores["dbi"].tolist()

    assert course(10**6, False) == course(37, True)


def test_undo_puts_the_step_back_into_the_readings():
    stream = accepted(run(step(20)).values)
    stream.until(6_000)
    assert stream.do("undo", None) == [("drift", "pressure")]
    stream.until(7_000)
    assert [alert.id for alert in stream.now.firing] == [stream.lines[0].id]


SETTINGS = {
    "lag": {"regimes": {"lag": 3}},
    "count": {"regimes": {"count": 4}},
    "one regime": {"regimes": {"count": 1}},
    "features": {"fields": {"ignore": ["flow"]}},
    "window": {"window": {"size": 500}},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize(
    "first", [step(60), Fault("volume", 5_000, size=2, feature=1), Fault("missing", 5_000, feature=1)]
)
def test_what_was_accepted_outlasts_other_settings(settings, first):
    stream = accepted(run(first, step(100, start=11_000, feature=2)).values, at=5_500)
    stream.until(6_000)
    stream.reload(**settings)
    assert stream.until(11_000) == []
    assert stream.until(11_050)[0] == ("drift", "current")


def test_a_step_that_was_accepted_with_one_regime_holds_among_several():
    stream = accepted(run(step(60, stop=9_000)).values, at=5_500, regimes={"count": 1})
    stream.reload(regimes={})
    assert stream.until() == []


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_so_does_a_replaced_sensor(settings):
    values = run().values
    values[5_000:, 1] = 100 * values[5_000:, 1] + 7
    stream = Watched(values, seconds=1, baseline={"size": 4_000})
    stream.until(5_050)
    stream.do("relearn_feature", None, "pressure")
    stream.until(7_000)
    stream.reload(**settings)
    assert stream.until() == []


def test_accepted_visits_and_labels_outlast_another_lag():
    def states(rows, dwell, seed):
        return (np.cumsum(np.random.default_rng(seed).random(rows) < 1 / dwell) % 2).astype(str).tolist()

    labels = states(5_000, 40, 0) + states(1_000, 10, 1) + ["x"] * 100 + states(4_000, 10, 2) + ["x"] * 100
    stream = accepted(healthy()[: len(labels) + 1_000], at=6_000, states=labels + states(1_000, 2.2, 3))
    assert stream.until(6_050)
    stream.on_alert("accept")
    stream.reload(regimes={"lag": 2})
    assert stream.until(len(labels)) == []
    assert stream.until() == [("drift", None)]
