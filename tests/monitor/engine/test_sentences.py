from typing import get_args

import numpy as np
import pytest

from bsimon.core.results import Cause, Kind
from bsimon.monitor.engine.output import iso_time
from bsimon.monitor.engine.sentences import Names, describe_regimes, name_cause

FEATURES = ("flow", "vibration")


def say(*fields, **more):
    return name_cause(Cause(*fields), Names(FEATURES, ("0", "1", "2"), **more)).summary


def test_a_cause_reads_as_a_sentence():
    assert say("volume", 2, 1, 4.2, 2.0) == "in regime 2, vibration spreads 2.1x wider than normal"
    assert say("occupancy", 0, None, 0.6, 0.025) == "regime 0 takes 60% of the time instead of 2.5%"


def test_a_learned_regime_is_described_by_what_sets_it_apart():
    traits = describe_regimes(np.array([[-2.0, 0.1], [0.0, 0.0], [2.0, 3.0]]), FEATURES)
    assert traits == ("low flow", "low vibration", "high vibration")
    assert say("position", 2, 0, 5.0, 4.0, traits=traits).startswith(
        "in regime 2 (high vibration), flow is higher"
    )


@pytest.mark.parametrize(("seconds", "ending"), [(0, "0.5 a row"), (10, "180 an hour"), (3_600, "12 a day")])
def test_a_trend_is_given_by_the_hour_or_the_day(seconds, ending):
    assert say("trend", None, 0, -0.5, 0.0, period=seconds * 1e9) == f"flow is trending down, by {ending}"


def test_figures_have_enough_digits_to_differ():
    assert say("position", None, 0, 1e9 + 5, 1e9).endswith("1,000,000,005 instead of 1,000,000,000")
    assert say("position", None, 0, 230.04, 230.01).endswith("230.04 instead of 230.01")


@pytest.mark.parametrize("kind", get_args(Kind))
@pytest.mark.parametrize(("value", "expected"), [(0.0, 0.0), (1e300, 0.0), (0.0, 1.0), (0.5, 0.25)])
def test_every_kind_has_words_for_any_figures(kind, value, expected):
    for regime, feature, other in ((None, None, None), (1, 0, 1)):
        assert "None" not in say(kind, regime, feature, value, expected, other)


def test_times_are_iso_8601_in_utc():
    assert iso_time(0) == "1970-01-01T00:00:00Z"
    assert iso_time(1_700_000_000_250_000_000) == "2023-11-14T22:13:20.250Z"
