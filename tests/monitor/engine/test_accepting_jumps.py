"""Accepting a jump of a machine with one mode, whose sensors are tied as real ones are."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.support.watched import DAY, HOUR, ONSET, Watched

ROWS = 50 * DAY


def turbine(rests=True):
    """Wind, its power by a curve, and the air's temperature. With `rests`, it often stands, and gives 0."""
    random = np.random.default_rng(1)
    slow = lfilter([0.2], [1, -0.98], random.normal(size=(ROWS, 2)), axis=0)
    power = 1_000 * np.logaddexp(0, 2 * slow[:, 0] + 1) + 500 + 40 * random.normal(size=ROWS)
    is_off = rests & (np.arange(ROWS) % DAY > DAY - 2 * HOUR)
    wind = 8 + 2 * slow[:, 0] + 0.05 * random.normal(size=ROWS)
    return np.column_stack([wind, power * ~is_off, 10 + 3 * slow[:, 1] + 0.1 * random.normal(size=ROWS)])


def accepted(values, onset=ONSET + 100, after=HOUR, **settings):
    stream = Watched(values, **{"regimes": {"count": 1}} | settings)
    assert stream.until(onset) == []
    assert stream.until(onset + after)
    stream.on_alert("accept", stream.now.firing[-1].kind)
    assert not stream.now.firing
    return stream


def jumped(size=4_000, onset=ONSET + 100, **settings):
    values = turbine(**settings)
    values[onset:, 1] += size
    return values


@pytest.mark.parametrize("size", [4_000, -4_000])
@pytest.mark.parametrize("after", [HOUR, 2 * DAY])
def test_it_may_stay_go_and_come_again_while_the_machine_stops_and_starts(size, after):
    values = jumped(size)
    values[30 * DAY + 50 : 40 * DAY + 70, 1] -= size
    assert accepted(values, after=after).until() == []


def test_one_that_began_while_the_machine_was_off_is_known_by_its_new_rest():
    onset = ONSET - 20
    assert accepted(jumped(onset=onset), onset, after=DAY // 2).until() == []


def test_it_may_fade():
    values = turbine(rests=False)
    values[:, 1] += np.interp(
        np.arange(ROWS), [ONSET + 99, ONSET + 100, 25 * DAY, 35 * DAY], [0, 4e3, 4e3, 0]
    )
    assert accepted(values).until() == []


def test_it_may_be_a_gain():
    values = turbine(rests=False)
    values[ONSET + 100 :, 1] *= 0.5
    assert accepted(values, after=DAY // 2).until() == []


@pytest.mark.parametrize(("sensor", "size"), [(1, 3_000), (1, -8_000), (2, 15)])
def test_a_second_fault_straight_after_is_found_and_can_be_accepted_too(sensor, size):
    values, second = jumped(), ONSET + 100 + HOUR + 2
    values[second:, sensor] += size
    stream = accepted(values)
    assert stream.until(second + 3 * HOUR)[0] == ("drift", ("flow", "pressure", "current")[sensor])
    stream.on_alert("accept", stream.now.firing[-1].kind)
    assert stream.until() == []


def test_the_sensor_may_not_freeze():
    values = jumped()
    values[25 * DAY + 50 :, 1] = values[25 * DAY + 50, 1]
    stream = accepted(values)
    assert stream.until(25 * DAY + 50) == []
    assert stream.until(25 * DAY + 200)[0] == ("drift", "pressure")


def test_neither_batches_nor_restarts_change_what_follows():
    def course(size, restarts):
        values = jumped()[: 23 * DAY]
        values[22 * DAY :, 1] -= 4_000
        stream = accepted(values, restarts=restarts)
        assert stream.until(size=size) == []
        return stream.lines, stream.now.scores["drift"].tolist()

    assert course(10**6, False) == course(97, True)


@pytest.mark.parametrize("settings", [{"window": {"size": 500}}, {"fields": {"ignore": ["current"]}}])
def test_it_outlasts_other_settings(settings):
    stream = accepted(jumped())
    stream.until(22 * DAY + 100)
    stream.reload(**settings)
    assert stream.until() == []
