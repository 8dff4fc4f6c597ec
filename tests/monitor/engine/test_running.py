from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from bsimon.core.simulation import Fault
from bsimon.monitor.batch import COMPARED
from bsimon.monitor.config.condition import Condition, parse_condition
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.shared import learn_shared
from bsimon.monitor.reading import read_file
from tests.support.engines import NAMES, alerts, batch, engine, feed, notes, readings, seconds, windows

COLUMNS = (*NAMES, COMPARED)
"""As a decoder gives them, with the load ignored."""
ROWS = 3000
RUNS = (np.arange(ROWS) + 60) % 70 < 50
"""It begins in a stop, and has over forty more."""
VALUES = np.column_stack(
    [readings(ROWS, faults=(Fault("position", start=2500, feature=3, size=8),)) * RUNS[:, None], RUNS]
)
SETTINGS = {"running": "load > 0", "fields": {"ignore": ["load"]}}


def assert_same(outputs, others):
    np.testing.assert_equal(windows(outputs), windows(others))
    assert alerts(outputs) == alerts(others)


def test_stopped_rows_are_as_if_cut_out_but_count_in_row():
    outputs = feed(engine(**SETTINGS), VALUES, features=COLUMNS)
    restarts = (RUNS & ~np.roll(RUNS, 1))[RUNS]
    cut = [engine().ingest(replace(batch(VALUES[RUNS, :4]), breaks=restarts), 0.0)]
    in_file = np.append(0, np.flatnonzero(RUNS) + 1)

    expected = windows(cut)
    np.testing.assert_equal(windows(outputs), expected | {"row": in_file[expected["row"]]})
    assert [alert.row for alert in alerts(outputs)] == [in_file[alert.row] for alert in alerts(cut)]
    assert 2500 < alerts(outputs)[0].row < 2700
    assert sum(output.accepted for output in outputs) == ROWS


@pytest.mark.parametrize("window", [{"size": 200, "step": 50}, {"size": "280s", "step": "70s"}])
def test_results_depend_neither_on_batches_nor_on_restarts(window):
    values, keys, times = VALUES.repeat(2, axis=0), ["a", "b"] * ROWS, seconds(ROWS).repeat(2)
    values[1::2] = np.roll(VALUES, 33, axis=0)
    values[::7, 4] = np.nan
    whole = feed(engine(window=window, **SETTINGS), values, features=COLUMNS, keys=keys, times=times)

    monitor, outputs = engine(window=window, **SETTINGS), []
    for number, rows in enumerate(np.array_split(np.arange(2 * ROWS), 97)):
        outputs.append(monitor.ingest(batch(values, times, keys, features=COLUMNS)[rows], 0.0))
        if number % 12 == 11:
            saved, monitor = b"".join(monitor.save().data), engine(window=window, **SETTINGS)
            monitor.load(saved, 0.0)
    assert_same(outputs, whole)
    scored = windows(whole)
    assert (scored["time"] == seconds(ROWS)[scored["row"] - 1]).all()


def test_rows_go_on_counting_when_the_condition_is_dropped():
    monitor = engine(**SETTINGS)
    monitor.ingest(batch(VALUES[:1610], features=COLUMNS), 0.0)
    assert monitor.snapshot(0.0).stopped.all()
    saved, monitor = b"".join(monitor.save().data), engine(fields=SETTINGS["fields"])
    monitor.load(saved, 0.0)
    assert not monitor.snapshot(0.0).stopped.any()
    rows = monitor.ingest(batch(readings(100)), 0.0).windows.row
    assert len(rows) == 2
    assert 1610 < rows[0] == rows[1] - 50 <= 1660


def test_a_stopped_stream_says_so_and_is_not_stale_while_rows_arrive():
    monitor = engine(**SETTINGS, alerts={"stale_after": "1m"})
    monitor.ingest(batch(VALUES[RUNS][:800], features=COLUMNS), 0.0)
    for now in range(30, 300, 30):
        monitor.ingest(batch(np.zeros((2, 5)), features=COLUMNS), now)
        assert monitor.tick(now + 29).alerts == ()
    state = monitor.snapshot(299).stream(0)
    assert (state["status"], state["rows"], state["stopped_rows"]) == ("stopped", 818, 18)
    assert monitor.snapshot(400).stream(0)["status"] == "stale"


def test_a_missing_reading_leaves_the_stream_as_it_was():
    monitor, counts = engine(running="load > 0"), []
    for load in (np.nan, 0, np.nan, np.nan, 1, np.nan):
        monitor.ingest(batch(np.array([[5.0, load]]), features=("flow", "load")), 0.0)
        counts.append(monitor.snapshot(0.0).stopped_rows.item())
    assert counts == [0, 1, 2, 3, 3, 3]


def test_an_unknown_column_is_pointed_out_once():
    outputs = feed(engine(running="laod > 0"), VALUES[:20], cuts=[10], features=(*NAMES, "load"))
    assert notes(outputs).count("no column 'laod'; did you mean 'load'?") == 1


@pytest.mark.parametrize(
    ("running", "stopped"), [("mode != Idle", 1), ("mode == 2.0", 2), ("mode > 1", 1), ("mode = 'idle'", 4)]
)
def test_the_state_column_can_be_compared(running, stopped):
    monitor = engine(running=running, fields={"state": "mode"})
    monitor.ingest(batch(readings(5), states=["2", None, "idle", "1", "2"]), 0.0)
    assert monitor.snapshot(0.0).stopped_rows.item() == stopped


@pytest.mark.parametrize("form", ["table", "json", "single readings"])
@pytest.mark.parametrize(
    ("fields", "watched"),
    [({}, (*NAMES, "load")), ({"ignore": ["Load"]}, NAMES), ({"features": NAMES}, NAMES)],
)
def test_a_shared_baseline_is_learned_from_running_rows(tmp_path, form, fields, watched):
    config = ScoringConfig.model_validate({"running": "load > 0", "fields": fields})
    frame = pl.DataFrame(VALUES[:2000], [*NAMES, "load"], orient="row").with_row_index("time")
    frame = frame.unpivot(index="time") if form == "single readings" else frame
    (path := tmp_path / "healthy").write_text(frame.write_ndjson() if form == "json" else frame.write_csv())
    named = learn_shared([read_file(path, config.format, config.fields_to_read)], config).baseline
    assert named.features == watched
    np.testing.assert_array_equal(named.baseline.rows.values, VALUES[:2000][RUNS[:2000], : len(watched)])


def test_a_column_may_have_spaces_or_be_quoted():
    assert parse_condition(" motor load (%)>=-1e3 ") == Condition("motor load (%)", ">=", "-1e3")
    assert parse_condition("'a>b' = on") == Condition("a>b", "==", "on")


@pytest.mark.parametrize(
    "running",
    ["load", "> 0", "load >", "load => 0", "a > 0 and b > 0", "0 < a < 5", "a > b", "a > nan", "pump == 1"],
)
def test_anything_but_one_comparison_is_refused(running):
    with pytest.raises(ValidationError, match="running"):
        ScoringConfig.model_validate({"running": running, "fields": {"key": "pump"}})
