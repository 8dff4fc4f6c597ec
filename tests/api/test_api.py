import doctest
import io
import json
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from polars.testing import assert_frame_equal

import bsimon
from bsimon.api.arguments import in_arguments
from bsimon.monitor.cli import main
from tests.support.browser import chromium
from tests.support.programs import ROOT, run_bsimon
from tests.support.readings import FLAGS, readings

TABLE = readings(1000, ("a", "b"), fault_from=800)
OPTIONS = {"key": "pump", "baseline": 600, "window": 100, "step": 20}
SENSORS = ["flow", "pressure", "vibration"]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("pumps.csv")

    def run(*arguments):
        assert main(list(arguments)) == 0
        return capsys.readouterr().out

    return run


def assert_same(result, other):
    assert_frame_equal(result.windows, other.windows, check_exact=True)
    assert result.alerts == other.alerts != []


def test_the_examples_in_the_docs_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(str(ROOT / "docs/replay.md"), module_relative=False)
    assert (failed, tried > 20) == (0, True)


def test_importing_it_loads_nothing_heavy_and_every_name_exists():
    loaded = run_bsimon("-c", "import sys, bsimon; print(*sys.modules)", command=[sys.executable]).stdout
    assert "bsimon" in loaded.split()
    assert not {"numpy", "polars", "pydantic", "click"} & set(loaded.split())
    assert [getattr(bsimon, name).__name__ for name in bsimon.__all__] == bsimon.__all__


def test_replay_gives_what_the_command_writes(command):
    result = bsimon.replay(TABLE, **OPTIONS)
    lines = command("replay", "pumps.csv", *FLAGS, "--alerts", "-").splitlines()
    assert result.alerts == list(map(json.loads, lines)) != []
    written = command("replay", "pumps.csv", *FLAGS, "--windows", "-")
    table = pl.read_csv(io.StringIO(written), try_parse_dates=True).cast(dict(result.windows.schema))
    assert_frame_equal(result.windows, table, check_exact=True)
    assert_same(bsimon.replay("pumps.csv", **OPTIONS), result)


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_dicts,
        lambda table: table.to_dict(as_series=False),
        lambda table: table.to_numpy(structured=True),
        lambda table: table.cast({"pump": pl.Categorical}).with_columns(pl.from_epoch("ts")),
        lambda table: table.with_columns(pl.from_epoch("ts").dt.convert_time_zone("Asia/Tokyo")),
    ],
)
def test_any_kind_of_table_gives_the_same(convert):
    assert_same(bsimon.replay(convert(TABLE), **OPTIONS), bsimon.replay(TABLE, **OPTIONS))


def test_a_pandas_frame_brings_its_index_of_times_and_its_own_missing_values():
    pd = pytest.importorskip("pandas")
    gappy = TABLE.with_columns(flow=pl.when(pl.int_range(pl.len()) % 97 > 0).then("flow"))
    frame = pd.DataFrame(gappy.drop("ts").to_dict(as_series=False)).astype(
        {"pump": "category", "flow": "Float64"}
    )
    frame.index = pd.to_datetime(TABLE["ts"].to_numpy(), unit="s", utc=True).tz_convert("Europe/Berlin")
    assert_same(bsimon.replay(frame, **OPTIONS), bsimon.replay(gappy, **OPTIONS))


def test_an_array_has_numbered_columns():
    result = bsimon.replay(readings(fault_from=800).select(SENSORS).to_numpy(), baseline=np.int64(600))
    assert result.alerts[0]["causes"][0]["feature"] == "3"


def test_python_values_mean_what_the_flags_do():
    start = datetime(2023, 11, 14, 22, 15, tzinfo=UTC)
    python = {"baseline": timedelta(minutes=9), "from_": start, "ignore": ["flow", "pressure"], "step": None}
    flags = {"baseline": "9m", "from": "2023-11-14 22:15", "ignore": "flow,pressure"}
    assert_same(bsimon.replay(TABLE, key="pump", **python), bsimon.replay(TABLE, key="pump", **flags))


def test_a_baseline_is_the_same_as_an_object_a_table_or_the_command_s_file(command, tmp_path):
    TABLE[:1200].write_csv("healthy.csv")
    command("learn", "healthy.csv", "--key", "pump", "--out", "400")
    expected = bsimon.replay(TABLE, key="pump", baseline=tmp_path.joinpath("400").relative_to(tmp_path))
    for baseline in (
        bsimon.learn(TABLE, key="pump", baseline=600),
        bsimon.Baseline.load("400"),
        TABLE[:1200],
    ):
        assert_same(bsimon.replay(TABLE, key="pump", baseline=baseline), expected)


def test_a_healthy_table_may_lack_the_key_the_time_and_the_column_of_running():
    options = {"key": "pump", "time": "ts", "running": "on > 0", "ignore": "on"}
    result = bsimon.replay(TABLE.with_columns(on=1), baseline=readings().select(SENSORS), **options)
    assert [alert["stream"] for alert in result.alerts[:1]] == ["b"]
    assert any("taken to be running" in note for note in result.notes)


def test_a_monitor_gives_what_replay_does_however_the_rows_are_cut():
    monitor, expected = bsimon.Monitor(**OPTIONS), bsimon.replay(TABLE, **OPTIONS)
    parts = [monitor.update(part) for part in (TABLE[:0], TABLE[:1], TABLE[1:1333], TABLE[1333:], [])]
    parts.append(monitor.finish())
    assert_frame_equal(pl.concat(part.windows for part in parts), expected.windows, check_exact=True)
    assert [alert for part in parts for alert in part.alerts] == expected.alerts


def test_score_and_balance_give_what_the_commands_print(command):
    table = TABLE.with_columns(mode=(pl.col("flow") > 36).cast(int), vibration=pl.col("vibration").shift())
    table.write_csv("modes.csv")
    scores = bsimon.score(table, state="mode", key="pump", scale="standard")
    printed = command(
        "score", "modes.csv", "--state", "mode", "--key", "pump", "--scale", "standard", "--json"
    )
    assert scores == json.loads(printed)
    alone = bsimon.bsi_score(table.select(SENSORS), table["mode"], scale="standard")
    assert alone == pytest.approx(scores["bsi"], abs=1e-6)

    towns = pl.DataFrame({"town": ["x", "y", "z"], "people": [5, 3, 2], "water": [1.0, 4.0, 0.0]})
    towns.write_csv("towns.csv")
    printed = json.loads(
        command("balance", "towns.csv", "--population", "people", "--resource", "water", "--json")
    )
    assert bsimon.balance(towns, population="people", resource="water") == printed
    assert bsimon.balance(towns["people"], resource=towns["water"]) == printed["bsi"]


def test_bsi_score_leaves_noise_out():
    values, labels = TABLE.select(SENSORS).to_numpy(), (TABLE["flow"] > 36).to_numpy().astype(int)
    noisy = np.vstack([values, [[1e3, 1e3, 1e3]] * 50]), np.append(labels, [-1] * 50)
    assert bsimon.bsi_score(*noisy) == pytest.approx(bsimon.bsi_score(values, labels))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bsimon.replay(TABLE, window="soon"), "`window`: 'soon' is neither"),
        (lambda: bsimon.replay(TABLE, false_alarm_rate=2), "`false_alarm_rate`: "),
        (lambda: bsimon.replay(TABLE, key="pmup"), "`key`: there is no column 'pmup'"),
        (lambda: bsimon.replay(TABLE, from_="2030-01-01", until="2029-01-01"), "`from_` must be earlier"),
        (lambda: bsimon.replay(TABLE.drop("ts"), window="10m"), "name one with `time`,"),
        (lambda: bsimon.replay(TABLE, baseline=5000), "(see `baseline`)"),
        (lambda: bsimon.replay(TABLE, baseline=bsimon.learn(TABLE), state="pump"), "`baseline` was learned"),
        (lambda: bsimon.replay(TABLE[:0]), "there are no rows"),
        (lambda: bsimon.replay(None), "it is a NoneType"),
        (lambda: bsimon.replay(np.zeros((9, 9, 9))), "shape (9, 9, 9)"),
        (lambda: bsimon.replay({"a": [1, 2], "b": [1]}), "the table cannot be read"),
        (lambda: bsimon.replay({"a": [[1], [2]]}), "column 'a' holds List"),
        (lambda: bsimon.Monitor(running="laod > 0").update(TABLE), "`running`: there is no column 'laod'"),
        (lambda: bsimon.score(TABLE, intervals=1), "`intervals`: 1 is not in the range"),
        (lambda: bsimon.score(TABLE, truth="mode"), "`truth`: there is no column 'mode'"),
        (lambda: bsimon.bsi_score(np.ones((5, 2)), [0, 1]), "`labels` must have one entry for each of the 5"),
        (lambda: bsimon.bsi_score(TABLE, TABLE["pump"]), "column 'pump' does not"),
        (lambda: bsimon.balance([1, 2], [1, -2]), "none negative"),
        (lambda: bsimon.Baseline.load(ROOT / "LICENSE"), "is not a bsimon baseline"),
    ],
)
def test_an_error_names_the_argument_and_no_flag(call, message):
    with pytest.raises(bsimon.InputError) as raised:
        call()
    assert message in str(raised.value)
    assert "--" not in str(raised.value)


def test_a_column_that_looks_like_a_flag_keeps_its_name_in_a_message():
    text = "dates in 'a --b' are unclear; say --date-order dmy (fields.date_order)"
    assert in_arguments(text) == "dates in 'a --b' are unclear; say `date_order=dmy`"


def test_an_unknown_option_is_a_type_error():
    with pytest.raises(TypeError, match="no option 'windwo'; did you mean 'window'"):
        bsimon.replay(TABLE, windwo=5)
    with pytest.raises(TypeError, match="no option 'until'"):
        bsimon.Monitor(until="2024-01-01")


def test_the_report_can_be_walked_through_inside_a_notebook(tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + bsimon.replay(TABLE, **OPTIONS)._repr_html_(), "utf-8")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(notebook.as_uri())
        frame = page.frame_locator("iframe")
        frame.locator(".whole-row").click()
        expect(frame.locator(".sensor canvas").first).to_be_visible()
        frame.get_by_role("link", name="Open the stream").click()
        expect(frame.locator(".leading")).to_contain_text("vibration")
        frame.locator(".brand").click()
        expect(frame.locator("h1")).to_have_text("Streams")


def test_the_api_imports_no_command():
    program = "import sys, bsimon; [getattr(bsimon, name) for name in dir(bsimon)]; print(*sys.modules)"
    modules = run_bsimon(command=(sys.executable, "-c", program)).stdout.split()
    assert "bsimon.api.measures" in modules
    assert "bsimon.monitor.cli" not in modules
