import numpy as np
import polars as pl
import pytest

from bsimon.monitor.cli import main
from tests.support.readings import FLAGS, monitor_yaml, readings

IS_ON = pl.Series(np.arange(1500) % 300 < 250)
TABLE = readings(1500).with_columns(pl.col("flow", "pressure") * IS_ON, motor=IS_ON, remark=pl.lit("fine"))


@pytest.fixture
def bsimon(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("pump.csv")
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


PLACE = str(TABLE.columns.index("motor") + 1)


@pytest.mark.parametrize("column", ["motor", PLACE])
@pytest.mark.parametrize(
    "choice", [("--ignore", "motor"), ("--ignore", PLACE), ("--features", "flow,pressure,vibration")]
)
def test_the_column_need_not_be_watched(bsimon, choice, column):
    status, out, err = bsimon("replay", "pump.csv", *FLAGS, *choice, "--running", f"{column} == true")
    assert status == 0
    assert "Stopped for 250 rows" in out
    assert "3 features (flow, pressure, vibration)" in err


@pytest.mark.parametrize("command", [("replay",), ("learn", "--out", "pump.baseline")])
@pytest.mark.parametrize(
    ("running", "error"),
    [
        ("flwo > 0", "there is no column 'flwo'; did you mean 'flow'?"),
        ("remark > 0", "column 'remark' holds no number"),
        ("remark == fine", "text can be compared only with the state column"),
        ("flow > 1000", "flow > 1000 holds in none of"),
    ],
)
def test_a_condition_that_cannot_work_is_an_error(bsimon, command, running, error):
    status, _, err = bsimon(*command, "pump.csv", "--running", running)
    assert status == 2
    assert error in err


def test_the_daemon_shows_a_stopped_stream(start_daemon, bsimon):
    monitor = monitor_yaml().replace("key: pump}", "key: pump, ignore: motor}\n    running: motor == true")
    daemon = start_daemon(f"monitors:\n{monitor}")
    daemon.post("/ingest/pumps", TABLE.write_ndjson())
    assert daemon.scrape().value("bsimon_stopped", stream="a") == 1
    assert daemon.scrape().value("bsimon_stopped_rows_total", stream="a") == 250
    assert daemon.get("/page/fleet").json()["view"]["items"][0]["state"] == "stopped"
    assert " stopped " in bsimon("status", "--url", f"http://127.0.0.1:{daemon.port}")[1]
