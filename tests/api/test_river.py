import copy
import pickle

import pytest
from river import anomaly, compose

import bsimon
from bsimon.monitor.engine import spool, store
from bsimon.river import Detector
from tests.support.readings import readings

TABLE = readings(900, ("a", "b"), fault_from=800)
OPTIONS = {"key": "pump", "baseline": 600, "window": 100, "step": 20}


def test_in_a_pipeline_it_gives_each_stream_the_drift_of_replay():
    model, scores = compose.Discard("pressure") | Detector(**OPTIONS), []
    for row in TABLE.iter_rows(named=True):
        model.learn_one(row)
        scores.append(model.score_one(row))
    expected = bsimon.replay(TABLE.drop("pressure"), **OPTIONS)
    places = 2 * (expected.windows["row"] - 1) + (expected.windows["stream"] == "b")
    assert [scores[place] for place in places] == expected.windows["drift"].to_list()
    assert set(scores[:1200]) == {0}
    assert scores[-2] < 1 < scores[-1]
    assert model["Detector"].alerts == expected.alerts


@pytest.mark.parametrize(
    "options",
    [OPTIONS, OPTIONS | {"step": "20s"}, OPTIONS | {"baseline": "5m"}, OPTIONS | {"running": "pressure > 0"}],
)
def test_each_score_is_as_if_no_row_had_waited(options):
    detector, monitor, drift = Detector(**options), bsimon.Monitor(**options), {}
    for place, row in enumerate(TABLE.iter_rows(named=True)):
        if place % 91 == 7:  # Stopped, or with a stray stamp.
            row |= {"pressure": -1.0} if place % 182 == 7 else {"ts": row["ts"] - 50_000}
        detector.learn_one(row)
        drift |= dict(monitor.update([row]).windows.select("stream", "drift").iter_rows())
        assert detector.score_one(row) == (drift.get(row["pump"]) or 0), place
    assert min(drift.values()) > 0


def test_rows_that_are_held_after_a_leap_of_the_clock_count_towards_their_window():
    options, rows = OPTIONS | {"baseline": "10m"}, readings(700).to_dicts()
    rows[656:] = [row | {"ts": row["ts"] + 10**7} for row in rows[656:]]
    detector, scores = Detector(**options), {}
    for number, row in enumerate(rows, 1):
        detector.learn_one(row)
        if number > 656:
            scores[number] = detector.score_one(row)
    expected = dict(bsimon.replay(rows, **options).windows.select("row", "drift").iter_rows())
    assert scores[659] == expected[640] != expected[660] == scores[660]


def test_rows_wait_for_the_end_of_their_step(monkeypatch):
    tables, update = [], bsimon.Monitor.update
    monkeypatch.setattr(bsimon.Monitor, "update", lambda *given: tables.append(given) or update(*given))
    detector = Detector(**OPTIONS)
    for row in TABLE.iter_rows(named=True):
        detector.score_one(row)
        detector.learn_one(row)
    assert 300 / 20 <= len(tables) < 40


def renamed(column, a, b):
    return lambda row: {column: a if row.pop("pump") == "a" else b} | row


@pytest.mark.parametrize(
    ("key", "rewrite"),
    [
        (["site", "pump"], lambda row: row | {"site": "x"}),
        ("site,pump", lambda row: row | {"site": "x"}),
        ("PUMP", dict),
        ("2", dict),
        ("pump", renamed("pump", 1.0, 2.0)),
        ("pump", renamed("pump", True, False)),
        ("7", renamed(7, "a", "b")),
        ("tags.pump", renamed("tags", {"pump": "a"}, {"pump": "b"})),
        (None, dict),
        (None, renamed("zone", "north", "south")),
    ],
)
def test_a_stream_is_found_by_any_key_that_replay_takes_or_infers(key, rewrite):
    rows, detector = list(map(rewrite, TABLE.to_dicts())), Detector(**OPTIONS | {"key": key})
    scores = []
    for row in rows:
        detector.learn_one(row)
        scores.append(detector.score_one(row))
    windows = bsimon.replay(TABLE, **OPTIONS).windows
    places = 2 * (windows["row"] - 1) + (windows["stream"] == "b")
    assert [scores[place] for place in places] == windows["drift"].to_list()
    assert scores[-2] < 1 < scores[-1]


def test_a_machine_that_comes_late_has_a_score_of_its_own():
    options = OPTIONS | {"key": None}
    detector, monitor, drift = Detector(**options), bsimon.Monitor(**options), {"": 0, "b": 0}
    table = readings(1900, ("a", "b"), fault_from=1800).rename({"pump": "host"})
    for row in table.to_dicts():
        if row["host"] == "a" or row["ts"] >= table["ts"][0] + 1100:
            assert detector.score_one(row) == drift[row["host"].strip("a")]
            detector.learn_one(row)
            drift |= dict(monitor.update([row]).windows.select("stream", "drift").iter_rows())
    assert 0 < drift[""] < 1 < drift["b"]


def test_a_record_that_fits_in_no_table_is_refused_alone():
    detector = Detector(**OPTIONS)
    for place, row in enumerate(TABLE.to_dicts()):
        detector.learn_one(row)
        if place == 700:
            detector.learn_one(row | {"flow": [1, 2]})
    with pytest.raises(bsimon.InputError, match="'flow' holds List"):
        detector.score_one(row)
    assert detector.alerts == bsimon.replay(TABLE, **OPTIONS).alerts != []


def test_skipped_rows_are_counted():
    detector = Detector(**OPTIONS)
    for place, row in enumerate(TABLE[:100].to_dicts()):
        detector.learn_one(row | {"pump": None} if place % 40 == 9 else row)
        detector.score_one(row)
    assert detector.rejected == {"key": 3}


def test_a_filter_can_use_it_and_a_row_may_lack_a_reading():
    model = anomaly.ThresholdFilter(Detector(**OPTIONS), threshold=1, protect_anomaly_detector=False)
    for number, row in enumerate(TABLE[:1200].iter_rows(named=True)):
        model.anomaly_detector.learn_one({k: v for k, v in row.items() if k != "flow" or number % 50 < 49})
    for row in TABLE[1200:].iter_rows(named=True):
        model.learn_one(row)
    assert [model.classify(model.score_one({"pump": key})) for key in "ab"] == [False, True]


def test_a_clone_starts_afresh_and_a_copy_goes_on():
    detector = Detector(**OPTIONS)
    for row in TABLE[:1400].iter_rows(named=True):
        detector.learn_one(row)
    assert detector.clone().score_one(row) == 0 < detector.score_one(row)
    assert detector.clone().options == detector.options
    twins = [detector, copy.deepcopy(detector)]
    for row in TABLE[1400:].iter_rows(named=True):
        for twin in twins:
            twin.learn_one(row)
    assert len({twin.score_one(row) for twin in twins}) == 1


@pytest.mark.parametrize("rows", [0, 800, 1400], ids=["new", "learning", "watching"])
@pytest.mark.parametrize("baseline", [600, readings(600)], ids=["own", "shared"])
def test_a_pickle_goes_on_without_the_original(rows, baseline, monkeypatch):
    monkeypatch.setattr(spool, "SPOOL_BYTES", 0)  # Rows go to a temporary folder, as a large fleet's do.
    monkeypatch.setattr(store, "HELD_BYTES", 0)
    options = OPTIONS | {"baseline": baseline}
    detector = Detector(**options)
    for row in TABLE[:rows].iter_rows(named=True):
        detector.learn_one(row)
    detector.score_one({})
    detector = pickle.loads(pickle.dumps(detector))
    for row in TABLE[rows:].iter_rows(named=True):
        detector.learn_one(row)
    assert detector.alerts == bsimon.replay(TABLE, **options).alerts != []
