"""A change stands until the machine is back at its baseline, and hides nothing meanwhile."""

import numpy as np
import pytest

from tests.support.days import course, told
from tests.support.watched import DAY, HOUR, ONSET, healthy


def changes(values):
    return [line for line in told(values) if line.kind == "change"]


def test_undoing_the_second_of_two_steps_does_not_end_the_change():
    values = healthy(45)
    values[ONSET : 40 * DAY, 1] += 10
    values[25 * DAY : 30 * DAY, 1] += 15
    assert [line.row // DAY for line in changes(values) if not line.firing] == [pytest.approx(41.5, abs=1)]


def test_a_creep_that_goes_on_is_told_again_and_its_end_has_it_at_its_worst():
    values, days = healthy(170), np.arange(170 * DAY) / DAY
    values[:, 0] += np.interp(days, [20, 110, 135, 150], [0, 5, 5, 0])
    *fired, ended = changes(values)
    sizes = [line.causes[0].value - line.causes[0].expected for line in (*fired, ended)]
    assert (len(fired) >= 3, ended.reason) == (True, "recovered")
    assert sizes[-1] == pytest.approx(5, abs=0.3)


def test_a_sensor_that_came_back_is_told_of_when_it_leaves_again():
    values, days = np.random.default_rng(0).normal(size=(130 * DAY, 4)), np.arange(130 * DAY) / DAY
    values[ONSET:, 1] += 10
    values[:, 3] += np.interp(days, [25, 45, 55, 90, 110], [0, 2.5, 0, 0, 2.5])
    again = [line for line in changes(values) if 90 * DAY < line.row < 115 * DAY]
    assert "vibration" in {cause.feature for line in again for cause in line.causes}
    assert ("change", "recovered") not in course(again)


@pytest.mark.parametrize("hours", [3, 12, 24, 48])
def test_a_ramp_is_told_with_its_slope(hours):
    values, slope = healthy(23), 20 / (hours * HOUR)
    values[ONSET:, 0] += slope * np.arange(3 * DAY)
    slopes = [line.causes[0].value for line in told(values) if line.causes[0].kind == "trend"]
    assert slopes[-1] == pytest.approx(slope, rel=0.3)
