from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from bsimon.core.markov import fit_markov
from bsimon.core.simulation import Fault
from bsimon.monitor.engine import recorder
from bsimon.monitor.engine.incidents import MOST_ENDED_STALE, MOST_LINES, IncidentLog
from bsimon.monitor.page.incident import incident_view
from bsimon.monitor.state.packer import pack
from tests.support.engines import (
    NAMES,
    SECOND,
    alerts,
    batch,
    engine,
    feed,
    readings,
    seconds,
    windows,
    write_table,
)
from tests.support.snapshots import alert_of

STEP = Fault("position", start=1500, stop=1600, feature=3, size=8)


def shown(target):
    """Each incident with its exhibit."""
    records = target.snapshot(0.0).records
    return [(incident, records.exhibit(incident)) for incident in records.incidents]


def assert_same_records(one, other):
    assert shown(one)
    np.testing.assert_equal(pack(tuple(shown(one))), pack(tuple(shown(other))))


def lists(exhibit, place=0):
    return {name: np.array(values) for name, values in exhibit.sensors[place].lists(6).items()}


def reloaded(source, **settings):
    target = engine(details=True, **settings)
    target.load(source.save().data, 0.0)
    return target


def test_a_record_has_the_true_readings_from_before_the_onset_to_after_the_end():
    values, healthy, target = readings(3000, faults=(STEP,)), readings(3000), engine(details=True)
    outputs = feed(target, values, times=seconds(3000))
    ((incident, exhibit),) = shown(target)
    assert (incident.lines, incident.blamed) == (tuple(alerts(outputs)), ("vibration",))
    assert incident.peak.drift == windows(outputs)["drift"].max()
    assert exhibit.row[0] < 1400
    assert exhibit.row[-1] > incident.resolved.row + 50
    assert np.array_equal(exhibit.time, seconds(3000)[exhibit.row - 1])

    sensor, truth = lists(exhibit), healthy[exhibit.row - 1, 3]
    np.testing.assert_allclose(sensor["value"], values[exhibit.row - 1, 3], rtol=1e-5)
    during = (exhibit.row > 1500) & (exhibit.row <= 1600)
    assert np.mean((sensor["value"] > sensor["high"])[during]) > 0.95
    assert np.mean((truth > sensor["low"]) & (truth < sensor["high"])) > 0.97


def test_what_is_expected_follows_the_other_sensors_where_only_their_tie_is_broken():
    random = np.random.default_rng(0)
    load = random.normal(size=2000)
    values = np.column_stack([load, 5 * load, -load]) + 0.05 * random.normal(size=(2000, 3))
    values[1500:, 1] += 5
    target = engine(details=True)
    feed(target, values, features=NAMES[:3])
    ((_, exhibit),) = shown(target)
    assert (exhibit.sensors[0].feature, exhibit.sensors[0].basis) == ("pressure", "sensors")
    np.testing.assert_allclose(lists(exhibit)["expected"], 5 * load[exhibit.row - 1], atol=0.8)


def test_a_meter_shows_its_increments():
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 4))
    values[:, 0] = 1e6 + np.cumsum(2 + 0.1 * values[:, 0] + 3 * (np.arange(2000) >= 1900))
    target = engine(details=True, regimes={"count": 1})
    feed(target, values)
    ((_, exhibit),) = shown(target)
    sensor = lists(exhibit)
    assert (exhibit.sensors[0].feature, exhibit.sensors[0].basis) == ("flow", "increments")
    assert (sensor["value"][-50:].mean(), sensor["expected"][-1]) == pytest.approx((5, 2), abs=0.1)
    assert sensor["high"][-1] == pytest.approx(2.3, abs=0.1)


def test_a_sensor_that_is_blamed_later_has_its_readings_from_the_start_and_a_change_keeps_the_record():
    faults = (replace(STEP, stop=None), Fault("position", start=1700, feature=1, size=12))
    values, target = readings(200_000, faults=faults), engine(details=True, alerts={"settle_after": 1000})
    feed(target, values)
    incident, exhibit = next(each for each in shown(target) if each[0].fired.row < 1520)
    assert (incident.fired.kind, incident.kind, incident.resolved) == ("drift", "change", None)
    assert {"vibration", "pressure"} <= {sensor.feature for sensor in exhibit.sensors}
    assert exhibit.row[0] < 1000
    assert exhibit.row[-1] > 198_000
    assert len(exhibit.row) < 800
    assert len(exhibit.windows) < 260


def _fleet():
    """Interleaved streams with incidents that end, stand and settle; and the rows' columns."""
    faults = [(STEP, replace(STEP, start=1800, stop=1830)), (replace(STEP, stop=None, feature=1),), ()]
    values = np.stack([readings(4000, faults=each, machine=n) for n, each in enumerate(faults)], axis=1)
    values = np.dstack([values, np.arange(4000)[:, None].repeat(3, axis=1) % 37 > 4]).reshape(-1, 5)
    return values, {"keys": list("abc") * 4000, "times": seconds(4000).repeat(3)}


@pytest.mark.parametrize("variant", ["own", "shared", "stops", "timed", "states"])
def test_records_depend_neither_on_batches_nor_on_restarts(tmp_path, variant):
    values, columns = _fleet()
    settings = {"alerts": {"settle_after": 600}, "fields": {"key": "pump"}} | {
        "shared": {"baseline": {"file": write_table(tmp_path / "healthy.csv", readings(2000))}},
        "stops": {"running": "on > 0"},
        "timed": {"window": {"size": "200s", "step": "30s"}},
    }.get(variant, {})
    if variant == "states":
        columns["states"] = np.where(values[:, 0] > np.median(values[:, 0]), "high", "low").tolist()
    values, features = (values, (*NAMES, "on")) if variant == "stops" else (values[:, :4], NAMES)

    whole, parted = engine(details=True, **settings), engine(details=True, **settings)
    whole.ingest(batch(values, features=features, **columns), 0.0)
    cuts = np.unique(
        [0, *np.random.default_rng(1).integers(len(values), size=150), *range(4495, 4530), len(values)]
    )
    for turn, (start, stop) in enumerate(pairwise(cuts)):
        part = {name: column[start:stop] for name, column in columns.items()}
        parted.ingest(batch(values[start:stop], features=features, **part), 0.0)
        parted = reloaded(parted, **settings) if turn % 20 == 0 else parted
    assert_same_records(whole, parted)
    np.testing.assert_equal(pack(whole.detail("a")), pack(parted.detail("a")))
    for incident, exhibit in shown(whole):
        own = values["abc".index(incident.fired.stream) :: 3, features.index(exhibit.sensors[0].feature)]
        late = exhibit.row > incident.fired.row - 400
        np.testing.assert_allclose(lists(exhibit)["value"][late], own[exhibit.row[late] - 1], rtol=1e-4)


def test_a_young_baseline_that_grows_does_not_make_its_incident_look_normal():
    values, times = readings(6000, faults=(replace(STEP, start=2500, stop=3500),)), seconds(6000)
    times = times[0] + 10 * (times - times[0])
    whole, parted = (engine(details=True, baseline={}) for _ in range(2))
    assert "it is young" in "".join(
        note for output in feed(whole, values, times=times) for note in output.notes
    )
    feed(parted, values, range(7, 6000, 7), times=times)
    assert_same_records(whole, parted)
    exhibit = shown(whole)[0][1]
    sensor, during = lists(exhibit), (exhibit.row > 2500) & (exhibit.row <= 3500)
    assert np.mean((sensor["value"] > sensor["high"])[during]) > 0.95


def test_a_markov_incident_counts_its_steps_beside_the_baseline_s():
    random = np.random.default_rng(0)
    moves = random.random(6000) < np.where(np.arange(6000) < 5000, 0.05, 0.5)
    codes, target = np.cumsum(moves) % 3, engine(details=True, baseline={"size": 3000})
    feed(target, np.zeros((6000, 0)), [5100], (), states=np.array(list("abc"))[codes].tolist())
    ((incident, exhibit),) = shown(target)
    for counts, rows in (
        (exhibit.chain.baseline, codes[:3000]),
        (exhibit.chain.during, codes[incident.fired.began_row - 1 :]),
    ):
        assert np.array_equal(counts[:, :3], fit_markov(rows, np.zeros(len(rows), bool), 3).counts)
    assert exhibit.chain.states == ("a", "b", "c")


@pytest.mark.parametrize(
    "settings",
    [
        {"window": {"size": 100, "step": 10}},
        {"fields": {"ignore": ["flow"]}},
        {"fields": {"key": "pump"}},
        {"fields": {"state": "mode"}},
    ],
)
def test_a_record_outlasts_a_change_of_settings(settings):
    source = engine(details=True)
    feed(source, readings(1550, faults=(STEP,)))
    ((before, old),), ((after, new),) = shown(source), shown(reloaded(source, **settings))
    assert (after.id, new.row.tolist()) == (before.id, old.row.tolist())
    np.testing.assert_allclose(lists(new)["value"], lists(old)["value"], rtol=1e-5)
    assert np.mean((lists(new)["value"] > lists(new)["high"])[-40:]) > 0.9


def test_a_change_does_not_take_on_the_peak_of_a_later_drift():
    faults = (replace(STEP, stop=None, size=5), replace(STEP, start=4000, stop=4050, feature=1, size=40))
    target = engine(details=True, alerts={"settle_after": 500})
    feed(target, readings(5000, faults=faults))
    change = next(incident for incident, _ in shown(target) if incident.kind == "change")
    assert change.peak.row < 3000 < max(incident.peak.row for incident, _ in shown(target))


def test_relearning_ends_the_record_and_is_noted_in_it():
    target = engine(details=True)
    feed(target, readings(1550, faults=(STEP,)))
    target.act(lambda to: to.relearn(None), 7.0)
    feed(target, readings(100))
    ((incident, exhibit),) = shown(target)
    assert (incident.resolved.reason, exhibit.row[-1]) == ("relearned", 1550)
    assert incident.to_dict()["actions"] == [{"kind": "relearn", "at": 7.0, "feature": None}]


def test_stale_notices_push_no_drift_out():
    target = engine(details=True, alerts={"stale_after": "1s"})
    feed(target, readings(2000, faults=(STEP,)), keys=["ill"] * 2000)
    keys = np.repeat([str(number) for number in range(1200)], 10).tolist()
    for now in (10.0, 20.0):
        target.ingest(batch(readings(len(keys)), keys=keys), now)
        target.tick(now + 5)
    snapshot = reloaded(target).snapshot(0.0)
    ended = [incident.kind for incident in snapshot.records.incidents if incident.resolved]
    assert (ended.count("drift"), ended.count("stale")) == (1, MOST_ENDED_STALE)
    assert [line.status for line in snapshot.recent if line.kind == "drift"] == ["firing", "resolved"]


def test_the_oldest_lose_their_readings_first_and_then_their_place(monkeypatch):
    monkeypatch.setattr(recorder, "_LIMITS", {True: (4, 70_000)})
    faults = tuple(replace(STEP, start=start, stop=start + 60) for start in range(1500, 13_000, 2000))
    target = engine(details=True)
    fired = [
        line.id
        for line in alerts(feed(target, readings(14_000, faults=faults), times=seconds(14_000)))
        if not line.firing
    ]
    assert len(fired) > 4
    assert [incident.id for incident, _ in shown(target)] == fired[-4:]
    kept = [exhibit is not None for _, exhibit in shown(target)]
    assert (kept[0], kept[-1], kept) == (False, True, sorted(kept))


def test_a_long_course_keeps_its_first_line_its_settling_and_its_latest():
    log, lines = IncidentLog(), [alert_of("a", 1, id="x"), alert_of("a", 2, id="x", reason="settled")]
    lines += [alert_of("a", row, "change", id="x") for row in range(2, 60)]
    *_, incident = map(log.add, lines)
    assert (len(incident.lines), incident.updates) == (MOST_LINES, 57)
    assert (*incident.lines[:3], incident.latest) == (*lines[:3], lines[-1])


def test_the_rows_after_the_last_window_count_towards_the_peak():
    target = engine(details=True)
    outputs = feed(target, readings(1540, faults=(STEP,)), times=seconds(1540))
    ((incident, _),) = shown(target)
    assert windows(outputs)["drift"].max() < 1 < incident.peak.drift
    assert incident.peak.time == seconds(1)[0] + (incident.peak.row - 1) * SECOND


def test_incidents_within_one_step_have_peaks_of_their_own():
    faults = (replace(STEP, start=1510, stop=1530, size=40), replace(STEP, start=1800, stop=1830, feature=1))
    target = engine(details=True, window={"size": 500, "step": 500})
    feed(target, readings(2100, faults=faults))
    (gross, _), (slight, _) = shown(target)
    assert gross.peak.drift > slight.peak.drift > 1
    assert all(each.fired.row <= each.peak.row <= each.resolved.row for each in (gross, slight))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_any_table_gives_records_that_can_be_shown(seed):
    random = np.random.default_rng(seed)
    width = (1, 2, 5, 40)[seed % 4]
    values = random.normal(size=(1500, width)) + 9 * (np.arange(1500)[:, None] // 30 % 2) * (seed % 3 > 0)
    oddities = [np.zeros(1500), np.full(1500, np.nan), values[:, 0], np.arange(1500.0), 1e-12 * values[:, 0]]
    for column in range(1, width, 2):
        values[:, column] = oddities[random.integers(len(oddities))]
    values[random.random(values.shape) < 0.02] = np.nan
    for start in range(800, 1500, 200):
        values[start : start + 60, random.random(width) < 0.6] = random.choice(
            [np.nan, 1e300, -1e9, 0.0, 70.0]
        )
    values[1400:, 0] = 1e4
    states = [None if row % 50 == 0 else str(row // 30 % 2 + 7 * (row > 1300)) for row in range(1500)]
    target, names = engine(details=True), tuple(f"s{column}" for column in range(width))
    feed(target, values, [1000], names, times=seconds(1500), **({"states": states} if seed > 7 else {}))
    assert shown(target)
    for incident, exhibit in shown(target):
        assert [
            each["feature"] for each in incident_view({}, incident, exhibit)["exhibit"]["sensors"]
        ] == list(incident.blamed)
    assert all(len(figures) == 4 for *_, figures in target.snapshot(0.0).records.blamed_now())
