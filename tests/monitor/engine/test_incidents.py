"""Drift, changes and young streams, over days of a stream's own time."""

import numpy as np
import pytest

from bsimon.core.simulation import Plant
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from tests.support.days import course, monitor, stamps, told
from tests.support.engines import NAMES, alerts, batch, feed, notes
from tests.support.watched import DAY, HOUR, ONSET, healthy


def test_a_step_settles_into_a_change_that_stands_until_the_machine_returns():
    values = healthy(40)
    values[ONSET : 30 * DAY, 1] += 10
    fired, settled, changed, ended = lines = told(values)
    assert course(lines) == [
        ("drift", "pressure"),
        ("drift", "settled"),
        ("change", "pressure"),
        ("change", "recovered"),
    ]
    assert len({(line.id, line.began, line.began_row) for line in lines}) == 1
    assert (fired.began_row, fired.began) == (ONSET + 1, stamps(ONSET + 1)[-1])
    assert 6 * HOUR <= settled.row - ONSET <= DAY
    assert (changed.causes[0].value, changed.causes[0].expected) == pytest.approx((60, 50), abs=0.7)
    assert 30 * DAY < ended.row < 33 * DAY
    assert ["back to normal" in line.summary for line in lines] == [False, False, False, True]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("steps", [(40, -40, 40, 40), (8, 0, -6, 0), (8, 8, 0, 0)])
def test_so_does_a_step_in_several_sensors_of_a_machine_with_regimes(steps, seed):
    random = np.random.default_rng(seed)
    regime = np.cumsum(random.random(40 * DAY) < 1 / 30) % 2
    values = 50 + random.normal(size=(40 * DAY, 4)) + np.outer(regime, [9, 8, 10, 11])
    values[ONSET : 30 * DAY] += steps
    lines = told(values)
    assert [(line.kind, line.reason) for line in lines if line.row > ONSET + 6 * HOUR] == [
        ("drift", "settled"),
        ("change", None),
        ("change", "recovered"),
    ]
    shifts = {cause.feature: cause.value - cause.expected for cause in lines[-1].causes}
    assert shifts == pytest.approx(
        {name: step for name, step in zip(NAMES, steps, strict=False) if step}, abs=1
    )


def test_a_change_in_more_sensors_than_an_alert_can_name_is_told_once():
    values, names = np.random.default_rng(0).normal(size=(40 * DAY, 20)), tuple(f"s{n}" for n in range(20))
    values[ONSET:] += 10
    lines = alerts(feed(monitor(), values, times=stamps(len(values)), features=names))
    assert [line.kind for line in lines].count("change") == 1


def test_a_further_sensor_leads_though_the_first_fault_is_larger():
    values = healthy(21)
    values[ONSET:, 1] += 30
    values[ONSET + 4 * HOUR :, 3] -= 12
    assert course(told(values))[:2] == [("drift", "pressure"), ("drift", "vibration")]


def test_later_incidents_are_seen_against_the_new_level():
    values = healthy(40)
    values[ONSET:, 1] += 10
    values[25 * DAY : 25 * DAY + HOUR, 1] += 10
    *first, fired, resolved = told(values)
    assert course([fired, resolved]) == [("drift", "pressure"), ("drift", "recovered")]
    assert (fired.causes[0].value, fired.causes[0].expected) == pytest.approx((70, 60), abs=2)
    assert fired.id == resolved.id != first[0].id


@pytest.mark.parametrize(("after", "rows"), [("never", None), ("2h", 2 * HOUR), (100, 100)])
def test_settle_after_is_kept(after, rows):
    values = healthy(40)
    values[ONSET:, 1] += 10
    settled = [line.row - ONSET for line in told(values, alerts={"settle_after": after}) if line.reason]
    assert settled[:1] == ([pytest.approx(rows + 20, abs=20)] if rows else [])


def test_rows_without_times_never_settle():
    values = healthy(40)
    values[ONSET:, 1] += 10
    assert course(alerts(feed(monitor(), values))) == [("drift", "pressure")]


def test_a_fault_that_grows_by_fits_and_starts_stays_drift_and_is_told_again():
    values = healthy(26)
    values[ONSET:, 2] += 6 + 3 * (np.arange(6 * DAY) // (6 * HOUR))
    lines = told(values)
    assert set(course(lines)) == {("drift", "current")}
    assert 2 <= len(lines) <= 4


def test_a_lone_sensor_that_is_rounded_to_its_deviation_raises_nothing():
    values = 50 + np.random.default_rng(0).normal(size=(20_000, 1))
    values[8_000:] = values[8_000:].round()
    assert not alerts(feed(monitor(), values, times=stamps(len(values), 60)))


def test_a_creep_is_a_change_however_slow():
    values = healthy(120)
    values[ONSET:, 0] += np.linspace(0, 5, 100 * DAY)
    lines = told(values)
    assert set(course(lines)) == {("change", "flow")}
    assert lines[0].began_row == pytest.approx(ONSET, abs=(lines[0].row - ONSET) / 2)


def test_a_second_fault_is_told_and_the_end_has_both_at_their_worst():
    values = healthy(40)
    values[ONSET : ONSET + 6 * HOUR, 1] += 10
    values[ONSET + 3 * HOUR : ONSET + 5 * HOUR, 3] -= 30
    lines = told(values)
    assert course(lines) == [("drift", "pressure"), ("drift", "vibration"), ("drift", "recovered")]
    assert {cause.feature: cause.value for cause in lines[-1].causes} == pytest.approx(
        {"vibration": 20, "pressure": 60}, abs=3
    )


def test_a_long_spell_below_the_limit_of_a_short_one_is_told():
    target, values = monitor(), healthy(22)
    values[100::DAY, 3] = values[101::DAY, 3] = values[102::DAY, 3] = 50 - np.linspace(4, 12, 22) % 5 - 4
    feed(target, values[:ONSET], times=stamps(ONSET))
    least = target.detail("").sensitivity[3]
    for rows, is_told in ((HOUR // 2, False), (DAY, True)):
        faulty = values.copy()
        faulty[ONSET + 150 : ONSET + 150 + rows, 3] -= 1.1 * least
        assert course(told(faulty))[:1] == [("drift", "vibration")] * is_told


def test_what_is_left_of_a_great_fault_settles_sooner():
    values = healthy(40)
    values[ONSET:, 1] += 10
    values[ONSET : ONSET + HOUR, 1] += 200
    [settled] = [line for line in told(values) if line.reason == "settled"]
    assert 2 * HOUR < settled.row - ONSET < 5 * HOUR


def swinging(days):
    """Sixteen sensors that follow one daily load."""
    random, load = np.random.default_rng(0), np.sin(2 * np.pi * np.arange(days * DAY) / DAY)
    return 50 + 10 * load[:, None] + 0.3 * random.normal(size=(days * DAY, 16))


def test_a_load_that_stays_flat_all_day_is_told_though_each_reading_is_usual():
    values, names = swinging(24), tuple(f"load_{number}" for number in range(16))
    values[ONSET : ONSET + DAY] = 50 + 0.3 * np.random.default_rng(1).normal(size=(DAY, 16))
    first, *_ = alerts(feed(monitor(), values, times=stamps(len(values)), features=names))
    assert ONSET < first.row < ONSET + 3 * HOUR
    assert (first.causes[0].kind, first.causes[0].value < first.causes[0].expected) == ("position", True)


def test_a_frozen_sensor_stays_stuck_when_the_machine_moves_on():
    values = Plant(seed=2, features=4, regimes=3).run(9_000).values
    values[8_000:, 1] = values[8_000, 1]
    lines = alerts(feed(monitor(baseline={"size": 7_900}), values))
    assert {cause.kind for line in lines for cause in line.causes if cause.feature == NAMES[1]} == {"stuck"}


def test_ignored_kinds_raise_nothing_and_hide_nothing():
    values = healthy(40)
    values[ONSET:, 0] = np.nan
    values[ONSET + 3 * HOUR : ONSET + 5 * HOUR, 2] += 10
    lines = told(values, alerts={"ignore_kinds": ["Missing"]})
    assert lines[0].row > ONSET + 3 * HOUR
    assert {cause.feature for line in lines for cause in line.causes} == {"current"}
    with pytest.raises(ValueError, match="'noise' is no kind of cause"):
        monitor(alerts={"ignore_kinds": "noise"})


def turbine(days=40):
    """Power, wind and two other sensors. Power is 0 in a calm, and flat in a gale."""
    values = healthy(days)
    wind = (
        7
        + 3
        * Plant(features=1, regimes=1, memory=0.95).run(len(values)).values[:, 0]
        / Plant(features=1, regimes=1).layout.units[0]
    )
    values[:, 1] = wind - wind.mean() + 7
    values[:, 0] = np.where(values[:, 1] > 3, np.minimum(values[:, 1], 11) ** 3 + 10 * (values[:, 0] - 50), 0)
    return values


@pytest.mark.parametrize("left", [0.7, 0.0])
def test_a_loss_of_output_is_seen_along_a_curve_and_context_is_never_blamed(left):
    values = turbine()
    values[17 * DAY : 17 * DAY + 3 * HOUR, 1] = np.nan
    values[ONSET:, 0] *= left
    lines = told(values, fields={"context": ["PRESSURE"]})
    assert (lines[0].kind, ONSET < lines[0].row < ONSET + (7 if left else 1) * DAY) == ("drift", True)
    assert {cause.feature for line in lines for cause in line.causes} <= {"flow", None}
    amounts = [(c.value, c.expected) for line in lines for c in line.causes if c.kind == "position"]
    assert amounts or not left
    assert all(-50 < each < 1.05 * values[:ONSET, 0].max() for pair in amounts for each in pair)
    assert lines[-1].firing or [line for line in lines if line.kind == "change"][-1].firing


def test_given_context_a_loss_is_seen_though_another_sensor_shares_it():
    values = turbine()
    values[ONSET:, 0] *= 0.6
    values[:, 2] += values[:, 0] / 20
    lines = told(values, fields={"context": ["pressure"]})
    assert (lines[0].kind, ONSET < lines[0].row < ONSET + 2 * DAY) == ("drift", True)
    assert lines[0].causes[0].feature in ("flow", "current")


def test_the_smallest_change_that_would_be_seen_is_true():
    target, values = monitor(), healthy(16)
    assert "smallest lasting change that would be seen: flow " in notes(
        feed(target, values, times=stamps(len(values)))
    )
    least = target.detail("").sensitivity[0]
    for part, is_seen in ((0.1, False), (1.3, True)):
        values = healthy(17)
        values[16 * DAY :, 0] += part * least
        assert bool(told(values)) == is_seen


def shifts(days):
    """A row a minute. Nights and weekends are regimes of their own."""
    hours, random = np.arange(days * 1_440) / 60, np.random.default_rng(1)
    regime = np.where(hours % 168 >= 120, 2, (hours > 40) & (hours % 24 >= 16))
    return (
        random.normal(size=(len(hours), 4)) + np.array([[0, 0, 0, 0], [9, -9, 9, 0], [-9, -9, 0, 9]])[regime]
    )


def test_a_young_stream_learns_its_night_and_weekend_whatever_its_batches_and_restarts():
    values, config = shifts(21), ScoringConfig()
    values[17 * 1_440 + 100 :][:60, 3] += 8
    times = stamps(len(values), 60)
    whole = feed(Engine(config), values, times=times)
    assert "it is young" in notes(whole)
    fired = [line for line in alerts(whole) if line.firing and line.kind == "drift"]
    assert [line.row // 1_440 for line in fired] == [1, 5, 17]
    assert fired[-1].causes[0].feature == NAMES[3]

    target, lines = Engine(config), []
    for part in np.split(
        np.arange(len(values)), np.sort(np.random.default_rng(0).integers(len(values), size=25))
    ):
        lines += target.ingest(batch(values[part], times[part]), 0.0).alerts
        saved, target = target.save().data, Engine(config)
        target.load(saved, 0.0)
    assert lines == alerts(whole)


def test_a_young_stream_never_learns_a_fault_that_stands():
    values = healthy(60)[: 10 * 1_440]
    values[3_000:, 1] += 10
    outputs = feed(Engine(ScoringConfig()), values, times=stamps(len(values), 60))
    assert course(alerts(outputs)) == [("drift", "pressure"), ("drift", "settled"), ("change", "pressure")]
    assert "it is young" not in notes(outputs)


def test_the_order_of_regimes_that_differ_in_context_raises_nothing():
    random = np.random.default_rng(0)
    stays = np.where(np.arange(30 * DAY) < ONSET, 3 * HOUR, 40 * HOUR)
    values = random.normal(size=(30 * DAY, 4))
    values[:, :2] += 9 * (np.cumsum(random.random(30 * DAY) < 1 / stays) % 2)[:, None]
    assert {cause.kind for line in told(values) for cause in line.causes} & {"occupancy", "transitions"}
    assert not told(values, fields={"context": ["flow"]})
