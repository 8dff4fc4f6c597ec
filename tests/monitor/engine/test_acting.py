"""What acknowledging, accepting, pausing, relearning a sensor and undoing do to the alerts that follow."""

import math
from contextlib import suppress
from operator import methodcaller

import numpy as np
import pytest

from bsimon.core.simulation import Fault, Plant
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.errors import UserError
from tests.support.engines import batch, write_table
from tests.support.watched import DAY, HOUR, ONSET, Watched, healthy


@pytest.mark.parametrize(("after", "kind"), [(4, "drift"), (3 * HOUR, "drift"), (3 * DAY, "change")])
def test_an_accepted_step_may_stay_go_and_come_again_but_not_grow(after, kind):
    values = healthy(130)
    values[ONSET : 60 * DAY, 1] += 10
    values[100 * DAY :, 1] += 10
    values[125 * DAY :, 1] += 10
    stream = Watched(values)
    stream.until(ONSET + after)
    assert stream.on_alert("accept", kind) == [(kind, "accepted")]
    assert not stream.now.alerting[0]
    assert stream.until(125 * DAY) == []
    assert stream.until(125 * DAY + HOUR) == [("drift", "pressure")]
    cause = stream.lines[-1].causes[0]
    assert (cause.value, cause.expected) == pytest.approx((70, 60), abs=3)


@pytest.mark.parametrize("sensor", [1, 2])
def test_back_at_the_old_normal_a_fault_is_told_against_that(sensor):
    values = healthy()
    values[ONSET : ONSET + 4 * HOUR, 1] += 20
    values[ONSET + 6 * HOUR :, sensor] -= 9
    stream = Watched(values)
    stream.until(ONSET + 3 * HOUR)
    stream.on_alert("accept")
    assert len(stream.until(ONSET + 7 * HOUR)) == 1
    (cause,) = stream.lines[-1].causes
    assert cause.feature == ("flow", "pressure", "current")[sensor]
    assert (cause.value, cause.expected) == pytest.approx((41, 50), abs=3)


def test_an_accepted_creep_is_a_change_again_only_if_it_goes_on():
    values, rows = healthy(150), np.arange(150 * DAY)
    values[:, 1] += np.interp(rows, np.array([20, 40, 80, 81, 110, 140]) * DAY, [0, 1.5, 1.5, 1.5, 1.5, 4])
    stream = Watched(values)
    assert stream.until(42 * DAY)[0] == ("change", "pressure")
    assert stream.on_alert("accept", "change") == [("change", "accepted")]
    assert stream.until(110 * DAY) == []
    assert stream.until()[0] == ("change", "pressure")


def test_accepting_a_drift_leaves_another_sensor_s_change_and_takes_its_own():
    for sensor, ended in ((2, ["drift"]), (1, ["drift", "change"])):
        values = healthy()
        values[ONSET:, 1] += 10
        values[25 * DAY :, sensor] += 12
        stream = Watched(values)
        stream.until(25 * DAY + HOUR)
        assert stream.on_alert("accept") == [(kind, "accepted") for kind in ended]
        assert stream.until() == []
        assert len(stream.now.firing) == 2 - len(ended)


@pytest.mark.parametrize(
    ("kind", "size"), [("volume", 3), ("stuck", 1), ("missing", 1), ("occupancy", 4), ("transitions", 1)]
)
def test_other_kinds_of_fault_are_quiet_once_accepted_and_the_sensors_are_still_watched(kind, size):
    faults = (
        Fault(kind, 5_000, 9_000, size),
        Fault(kind, 11_000, size=size),
        Fault("position", 14_000, size=9, feature=2),
    )
    values = Plant(seed=3, features=4, regimes=3, dwell=10, faults=faults).run(14_050).values
    stream = Watched(values, seconds=1, baseline={"size": 4_000})
    assert stream.until(6_500)
    stream.on_alert("accept")
    assert stream.until(14_000) == []
    assert stream.until()[0] == ("drift", "current")


def test_accepted_visits_and_labels_hold_only_at_that_size():
    def states(rows, dwell, seed):
        return (np.cumsum(np.random.default_rng(seed).random(rows) < 1 / dwell) % 2).astype(str).tolist()

    parts = [
        states(5_000, 20, 0),
        states(4_000, 6, 1),
        states(3_000, 20, 2),
        states(2_000, 1.3, 3),
        ["x"] * 200,
    ]
    labels = [label for part in parts for label in part] + ["y"] * 50
    stream = Watched(healthy()[: len(labels)], labels, seconds=1, baseline={"size": 4_000})
    assert stream.until(6_000) == [("drift", None)]
    stream.on_alert("accept")
    assert stream.until(12_000) == []
    assert stream.until(13_000) == [("drift", None)]
    stream.on_alert("accept")
    assert stream.until(14_050) == [("drift", None)]
    assert stream.lines[-1].causes[0].regime == "x"
    stream.on_alert("accept")
    assert stream.until(14_200) == []
    assert stream.until() == [("drift", None)]


def test_undo_brings_the_incident_back_however_often():
    values = healthy()
    values[ONSET:, 1] += 10
    values[ONSET + 2 * HOUR : ONSET + 3 * HOUR, 2] += 15
    stream = Watched(values)
    stream.until(ONSET + HOUR)
    with pytest.raises(UserError, match="no accept or relearn"):
        stream.do("undo", [""])
    for _ in range(12):
        stream.on_alert("accept")
        assert stream.do("undo", [""]) == [("drift", "pressure")]
    stream.on_alert("accept")
    assert stream.until(ONSET + 3 * HOUR) == [("drift", "current")]
    assert stream.do("undo", None) == [("drift", "relearned"), ("drift", "pressure")]
    assert stream.until() == [("drift", "settled"), ("change", "pressure")]
    second, first = stream.now.records.incidents
    assert first.id == stream.lines[0].id == stream.lines[-1].id != second.id
    assert [action.kind for action in first.actions[-2:]] == ["accept", "undo"]
    assert stream.now.records.exhibit(first).sensors[0].feature == "pressure"


@pytest.mark.parametrize("is_shared", [False, True])
def test_undo_brings_back_the_baseline_that_was_relearned(is_shared, tmp_path):
    values = healthy()
    values[ONSET : 45 * DAY, 1] += 10
    shared = (
        {"baseline": {"file": write_table(tmp_path / "well.csv", values[: 14 * DAY])}} if is_shared else {}
    )
    stream = Watched(values, restarts=True, **shared)
    stream.until(ONSET + 2 * DAY)
    assert stream.do("relearn", None) == [("change", "relearned")]
    stream.do("relearn", None)
    assert stream.until(40 * DAY) == []
    assert not stream.now.learning[0]
    assert stream.do("undo", None) == [("change", "pressure")]
    assert stream.until() == [("change", "recovered")]


def test_an_acknowledged_fault_stays_news_however_often_it_returns():
    def found(acknowledges):
        values, starts = healthy(), range(ONSET, 59 * DAY, 2 * DAY)
        for start in starts:
            values[start : start + 4 * HOUR, 1] += 4
        stream, count = Watched(values), 0
        for start in starts:
            if stream.until(start + 4 * HOUR)[-1:] == [("drift", "pressure")]:
                count += 1
                assert not acknowledges or stream.on_alert("acknowledge") == []
        return count

    assert found(False) < found(True) == 20


def test_an_acknowledged_incident_is_news_only_when_it_gets_worse():
    values = healthy()
    values[ONSET:, 1] += 8
    values[ONSET + 3 * HOUR :, 1] += 40
    stream = Watched(values)
    stream.until(ONSET + HOUR)
    stream.on_alert("acknowledge")
    assert stream.now.records.incidents[0].acknowledged
    stream.until(ONSET + 4 * HOUR)
    assert not stream.now.records.incidents[0].acknowledged
    stream.on_alert("acknowledge")
    assert stream.until() == [("drift", "settled"), ("change", "pressure")]
    assert [line.acknowledged for line in stream.lines] == [False, False, True, True]


def test_a_young_baseline_does_not_learn_an_acknowledged_fault():
    def returns_as_news(acknowledges):
        values = healthy(20)
        for start in (2_500, 4_000):
            values[start : start + 300, 1] += 10
        stream = Watched(values, seconds=60, baseline={})
        stream.until(2_600)
        if acknowledges:
            stream.on_alert("acknowledge")
        stream.until(4_000)
        return bool(stream.until(4_100))

    assert (returns_as_news(False), returns_as_news(True)) == (False, True)


@pytest.mark.parametrize("kind", ["drift", "change"])
@pytest.mark.parametrize("is_mended", [False, True])
def test_a_pause_ends_an_alert_which_returns_unless_the_fault_was_mended(kind, is_mended):
    values, start = healthy(), ONSET + (2 * HOUR if kind == "drift" else 2 * DAY)
    values[ONSET : start if is_mended else None, 1] += 10
    values[start : start + DAY] = 1_000
    stream = Watched(values)
    stream.until(start)
    assert stream.do("pause", None, math.inf) == [(kind, "paused")]
    assert stream.until(start + DAY) == []
    assert [stream.now.stream(0)[name] for name in ("status", "rows", "stopped_rows")] == [
        "paused",
        start + DAY,
        DAY,
    ]
    stream.do("resume", None)
    assert stream.until(start + 5 * DAY)[:1] == ([] if is_mended else [(kind, "pressure")])
    assert [action.kind for action in stream.now.records.incidents[0].actions] == ["pause", "resume"]


def test_a_paused_stream_neither_learns_nor_goes_stale_until_its_time_is_up():
    stream = Watched(healthy(), alerts={"stale_after": "10s"}, limits={"forget_after": "1m"})
    stream.until(100)
    assert stream.engine.tick(20.0).alerts[0].kind == "stale"
    assert stream.do("pause", [""], 1_000.0) == [("stale", "paused")]
    progress = stream.now.progress[0]
    stream.until(1_000)
    assert stream.now.progress[0] == progress
    assert [len(stream.engine.tick(now).alerts) for now in (1_000.0, 1_001.0, 1_010.0, 1_011.0)] == [
        0,
        0,
        0,
        1,
    ]
    with pytest.raises(UserError, match="not paused"):
        stream.do("resume", [""])


def replaced_sensor():
    """From row 5,000 the pressure reads in another unit, and is noisier."""
    faults = Fault("position", 5_200, 5_260, 9, feature=2), Fault("position", 9_000, size=9, feature=1)
    values = Plant(seed=3, features=4, regimes=3, dwell=10, faults=faults).run(9_050).values
    noise = np.abs(np.diff(values[:, 1])).mean() * np.random.default_rng(0).normal(size=4_050) / 2
    values[5_000:, 1] = 100 * (values[5_000:, 1] + noise) + 7
    return values


def test_a_replaced_sensor_finds_its_level_and_scale_while_the_others_are_watched():
    values = replaced_sensor()
    stream = Watched(values, seconds=1, baseline={"size": 4_000})
    stream.until(5_050)
    with pytest.raises(UserError, match="no feature 'presure', only flow"):
        stream.do("relearn_feature", [""], "presure")
    assert stream.do("relearn_feature", [""], "pressure") == [("drift", "relearned")]
    assert stream.until(5_500)[0] == ("drift", "current")
    assert not stream.now.firing
    assert 0 < stream.engine.detail("").relearning["pressure"] < 1
    assert stream.until(9_000) == []
    assert stream.until()[0] == ("drift", "pressure")
    line = stream.lines[-1]
    assert line.causes[0].value == pytest.approx(values[9_000 : line.row, 1].mean(), rel=0.15)
    assert stream.do("undo", None) == [("drift", "relearned"), ("drift", "pressure")]


def test_a_replaced_sensor_may_rest_at_another_reading():
    values = healthy()
    values[np.arange(len(values)) % DAY < 3 * HOUR, 1] = 46
    values[ONSET:, 1] += 3
    stream = Watched(values, regimes={"count": 1})
    stream.until(ONSET)
    stream.do("relearn_feature", None, "pressure")
    assert stream.until() == []


def test_replacing_one_of_two_changed_sensors_leaves_the_other_s_change():
    values = healthy()
    values[ONSET:, 1] += 10
    values[25 * DAY :, 2] -= 12
    stream = Watched(values)
    stream.until(30 * DAY)
    assert stream.do("relearn_feature", None, "current") == [("change", "pressure")]
    assert [cause.feature for cause in stream.lines[-1].causes] == ["pressure"]
    assert stream.do("relearn_feature", None, "pressure") == [("change", "relearned")]
    assert stream.until() == []


def test_neither_batches_nor_restarts_change_what_follows_an_action():
    def course(size, restarts):
        stream = Watched(replaced_sensor(), seconds=1, restarts=restarts, baseline={"size": 4_000})
        stream.until(5_050)
        stream.do("relearn_feature", None, "pressure")
        stream.until(5_230, size)
        stream.on_alert("accept")
        stream.do("pause", None, 60.0)
        stream.until(5_300, size)
        stream.do("resume", None)
        stream.until(size=size)
        return (
            stream.lines,
            stream.now.scores["drift"].tolist(),
            stream.engine.detail("").sensitivity.tolist(),
        )

    assert course(10**6, False) == course(37, True)


def test_streams_that_share_a_baseline_are_acted_on_each_alone(tmp_path):
    values = healthy(30)
    config = {"baseline": {"file": write_table(tmp_path / "well.csv", values[: 14 * DAY])}}
    fleet, keys = Engine(ScoringConfig.model_validate(config), details=True), ["a", "b", "c", "d"]
    values[1_000:, 1] += 10

    def send(start, stop):
        rows = batch(values[start:stop].repeat(len(keys), axis=0), keys=keys * (stop - start))
        return fleet.ingest(rows, 1.0).alerts

    (first, *_) = send(0, 1_020)
    fleet.act(lambda to: to.accept(first.id), 1.0)
    fleet.act(lambda to: to.relearn_feature(["b", "c"], "pressure"), 1.0)
    assert {line.stream for line in send(1_020, 5_000)} <= {"d"}
    assert [alert.stream for alert in fleet.snapshot(1.0).firing] == ["d"]
    values[5_000:, 1] -= 10
    assert {line.stream for line in send(5_000, 5_100) if line.firing} == {"b", "c"}


@pytest.mark.parametrize(
    "shape", ["one mode", "one sensor", "wide", "labels alone", "context", "meter", "flat"]
)
def test_any_run_of_actions_on_any_stream_leaves_its_alerts_in_order(shape):
    random, rows = np.random.default_rng(len(shape)), 9_000
    width = {"one sensor": 1, "wide": 19, "labels alone": 0}.get(shape, 4)
    kinds = random.choice(["position", "volume", "stuck", "missing", "occupancy", "novelty"], 12).tolist()
    faults = tuple(Fault(kind, 1_500 + 600 * at, 1_900 + 600 * at) for at, kind in enumerate(kinds))
    values, labels = Plant(features=max(width, 2), regimes=3, dwell=8, faults=faults).run(rows)
    values, names = values[:, :width].copy(), tuple(f"s{at}" for at in range(width))
    if shape in ("meter", "flat"):
        values[:, 1] = np.cumsum(1 + random.random(rows)) if shape == "meter" else np.arange(rows) // 3_000
    fields = {"context": ["s2"]} if shape == "context" else {}
    settings = {"baseline": {"size": 1_000}, "alerts": {"settle_after": 150}, "fields": fields}
    settings |= {"regimes": {"count": 1}} if shape == "one mode" else {}
    target, standing, done = Engine(ScoringConfig.model_validate(settings), details=True), set(), set()

    def check(output):
        for line in output.alerts:
            (standing.add if line.firing else standing.remove)((line.kind, line.id))
        assert standing == {(each.kind, each.id) for each in target.snapshot(1.0).firing}
        assert "scoring_stopped" not in target.snapshot(1.0).rejected

    for start in range(0, rows, 50):
        states = None if width else labels[start : start + 50].astype(str).tolist()
        check(target.ingest(batch(values[start : start + 50], states=states, features=names), 1.0))
        choices = [(action, id) for _, id in sorted(standing) for action in ("accept", "acknowledge")]
        choices += [("undo", [""]), ("resume", None), ("resume", None), ("pause", None, 9.0)]
        choices += [("relearn_feature", None, f"s{random.integers(40)}")] * (start > 950)
        action, *arguments = choices[random.integers(len(choices))]
        with suppress(UserError):
            check(target.act(methodcaller(action, *arguments), 1.0))
            done.add(action)
    assert done >= {"accept", "undo"}
    assert len(target.snapshot(1.0).records.incidents) > 1
