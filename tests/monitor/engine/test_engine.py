import numpy as np
import pytest

from bsimon.core.simulation import Fault
from tests.support.engines import (
    NAMES,
    SECOND,
    alerts,
    batch,
    engine,
    feed,
    notes,
    readings,
    seconds,
    windows,
    write_table,
)

SHIFT = (Fault("position", start=1500, feature=3, size=8),)


@pytest.fixture
def healthy(tmp_path):
    return {"file": write_table(tmp_path / "healthy.csv", readings(1500, machine=9))}


def test_first_window_closes_one_step_after_a_leading_baseline():
    scored = windows(feed(engine(baseline={"size": 610}), readings(800), times=seconds(800)))
    assert scored["row"].tolist() == [660, 710, 760]
    assert np.array_equal(scored["time"], seconds(800)[scored["row"] - 1])


def test_first_window_closes_after_one_step_with_a_shared_baseline(healthy):
    assert windows(feed(engine(baseline=healthy), readings(120)))["row"].tolist() == [50, 100]


def test_first_window_reaches_back_into_the_baseline():
    values, states = readings(700), ["a", "a", "b"] * 233 + ["a"]
    scored = windows(feed(engine(regimes={"scale": "none"}), values, states=states))
    rows, in_a = values[450:650], np.array(states[450:650]) == "a"
    radii = [np.sqrt(part.var(axis=0).sum()) for part in (rows[in_a], rows[~in_a])]
    distance = np.linalg.norm(rows[in_a].mean(axis=0) - rows[~in_a].mean(axis=0))
    assert scored["dbi"][0] == pytest.approx(sum(radii) / distance, rel=1e-9)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("window", [{"size": 200, "step": 7}, {"size": "10m", "step": "30s"}])
def test_batching_changes_nothing(shared, window, healthy, tmp_path):
    random = np.random.default_rng(0)
    keys = random.choice(["a", "b"], 4000).tolist()
    values, times = readings(4000, faults=(Fault("position", start=3000, feature=3, size=8),)), seconds(4000)
    times[2000:] += 86_400 * SECOND
    times[[500, 2500]] = 0
    table = write_table(tmp_path / "timed.csv", readings(1500, machine=9), time=seconds(1500) // SECOND)
    settings = {"window": window, "baseline": {"file": table} if shared else {"size": 600}}
    cuts = sorted([2000, 2001, 2002, 2501, 3999, *random.integers(4000, size=60)])
    whole, pieces = (feed(engine(**settings), values, c, times=times, keys=keys) for c in ((), cuts))
    np.testing.assert_equal(windows(pieces), windows(whole))
    assert alerts(pieces) == alerts(whole) != []
    assert sum(output.accepted for output in pieces) == 3998


@pytest.mark.parametrize("shared", [False, True])
def test_a_stream_scores_the_same_alone_as_among_others(shared, healthy):
    baseline = healthy if shared else {"size": 600}
    mixed = np.stack([readings(1000, machine=machine) for machine in range(3)], axis=1).reshape(-1, 4)
    together = windows(feed(engine(baseline=baseline), mixed, keys=["a", "b", "c"] * 1000))
    alone = windows(feed(engine(baseline=baseline), mixed[1::3], keys=["b"] * 1000))
    np.testing.assert_equal({name: column[1::3] for name, column in together.items()}, alone)


def test_features_are_matched_by_name():
    values, target = readings(1000), engine()
    outputs = [
        target.ingest(batch(values[:300]), 0.0),
        target.ingest(batch(values[300:, ::-1], features=NAMES[::-1]), 0.0),
    ]
    np.testing.assert_equal(windows(outputs), windows(feed(engine(), values)))


def test_a_feature_that_vanishes_is_missing_and_scoring_goes_on():
    values, target = readings(1400), engine()
    target.ingest(batch(values[:1000]), 0.0)
    output = target.ingest(batch(values[1000:, :3], features=NAMES[:3]), 0.0)
    assert np.isfinite(output.windows.bsi).all()
    cause = output.alerts[0].causes[0]
    assert (cause.kind, cause.feature) == ("missing", "vibration")


def test_a_feature_that_comes_after_the_baseline_is_pointed_out():
    values = np.column_stack([readings(800), np.where(np.arange(800) < 700, np.nan, 1.0)])
    assert "not watched: extra" in notes(feed(engine(), values, features=(*NAMES, "extra")))


def test_an_alert_names_the_stream_and_the_sensor():
    target = engine(baseline={"size": 1000})
    alert = alerts(feed(target, readings(1800, faults=SHIFT), keys=["pump-7"] * 1800))[-1]
    assert (alert.stream, alert.status, alert.kind) == ("pump-7", "firing", "drift")
    assert alert.summary.startswith("pump-7: ")
    assert "vibration" in alert.summary
    assert target.snapshot(0.0).firing == (alert,)


def test_given_states_are_in_natural_order_and_new_ones_follow():
    states = np.random.default_rng(0).choice(["s10", "s2", "s1"], 1000).tolist() + ["s0"] * 200
    target = engine()
    first = alerts(feed(target, readings(1200), states=states))[0]
    assert target.snapshot(0.0).shares.regime.tolist() == ["s1", "s2", "s10", "s0"]
    assert ("novelty", "s0") in [(cause.kind, cause.regime) for cause in first.causes]


def test_labels_alone_get_an_index_from_their_volumes(tmp_path):
    (tmp_path / "volumes.csv").write_text("state,volume\nb,1\na,3\n")
    target = engine(regimes={"volumes": tmp_path / "volumes.csv"})
    scored = windows(feed(target, np.zeros((800, 0)), features=(), states=["a", "a", "a", "b"] * 200))
    assert scored["bsi"] == pytest.approx(1)


def test_a_stream_without_a_baseline_is_reported_and_stops_no_other():
    values, target = readings(1600), engine()
    values[::2] = np.nan
    outputs = feed(target, values, keys=["dead", "live"] * 800)
    assert set(windows(outputs)["stream"]) == {"live"}
    assert "dead: no baseline can be learned" in notes(outputs)
    assert "could not learn a baseline" in target.snapshot(0.0).stream(0)["waiting"]


def test_learning_is_tried_again_with_later_rows():
    values = readings(1300)
    values[:600] = np.nan
    assert windows(feed(engine(), values))["row"].tolist() == [1250, 1300]


def test_learning_shows_its_progress_and_no_scores():
    target = engine(baseline={"size": "10m"})
    feed(target, readings(151), times=seconds(151))
    stream = target.snapshot(0.0).stream(0)
    assert (stream["status"], stream["baseline_progress"], stream["bsi"]) == ("learning", 0.25, None)
    assert stream["waiting"] == "has 2m30s of the 10m that its baseline needs"


@pytest.mark.parametrize("where", [0, 300, 900])
@pytest.mark.parametrize("stamp", [0, 4_080_000_000 * SECOND])
def test_a_wild_stamp_is_counted_and_changes_no_window(where, stamp):
    settings = {"window": {"size": "3m", "step": "30s"}, "baseline": {"size": "10m"}}
    values, times, target = readings(1200), seconds(1200), engine(**settings)
    outputs = feed(target, np.insert(values, where, 1.0, axis=0), times=np.insert(times, where, stamp))
    np.testing.assert_equal(windows(outputs), windows(feed(engine(**settings), values, times=times)))
    assert sum(target.snapshot(0.0).rejected.values()) == 1
    assert np.array_equal(windows(outputs)["time"], times[windows(outputs)["row"] - 1])


def test_windows_keep_their_own_stamps_when_time_starts_anew():
    times = np.tile(seconds(600), 2)
    target = engine(window={"size": "3m", "step": "30s"})
    scored = windows(feed(target, readings(1200), times=times))
    assert scored["row"].tolist() == list(range(630, 1200, 30))
    assert np.array_equal(scored["time"], times[scored["row"] - 1])


def test_rows_without_times_are_stamped_on_arrival_if_windows_are_durations():
    target = engine(window={"size": "3m", "step": "1m"})
    values = readings(900).reshape(9, 100, 4)
    outputs = [target.ingest(batch(part), 1.8e9 + 60 * minute) for minute, part in enumerate(values)]
    assert windows(outputs)["row"].tolist() == [700, 800]


def test_input_that_the_shared_baseline_cannot_score_is_rejected(healthy):
    output = engine(baseline=healthy).ingest(batch(np.ones((5, 1)), features=("other",)), 0.0)
    assert [(r.reason, r.count) for r in output.rejections] == [("baseline_mismatch", 5)]


def test_a_streams_own_baseline_matches_features_in_another_letter_case():
    values, plain, other = readings(1200), engine(), engine()
    for target in (plain, other):
        target.ingest(batch(values[:700]), 0.0)
    expected = windows(feed(plain, values[700:]))
    outputs = feed(other, values[700:], features=("FLOW", "Pressure", "current", "VIBRATION"))
    assert windows(outputs)["bsi"].tolist() == expected["bsi"].tolist()
    assert not notes(outputs)
