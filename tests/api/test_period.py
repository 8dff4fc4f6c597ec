from datetime import UTC, datetime

import pytest

from bsimon.api.period import Period
from bsimon.monitor.cli import main
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.state.baseline_file import read_baseline
from tests.support.readings import FLAGS, readings

TABLE = readings(2000)
"""A row a second from 2023-11-14 22:13:20 UTC."""


@pytest.fixture
def bsimon(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("pump.csv")
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("2024-03-01", {}),
        ("2024-03", {}),
        ("1 March 2024", {}),
        ("01.03.2024 01:00", {"timezone": "Europe/Berlin"}),
        ("2024-03-01T00:00Z", {"timezone": "Europe/Berlin"}),
        ("Feb 29, 2024 7:00 pm", {"timezone": "America/New_York"}),
        ("03/01/2024", {"date_order": "mdy"}),
        ("1709251200", {}),
    ],
)
def test_times_are_read_as_people_write_them(text, fields):
    expected = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp()) * 10**9
    assert Period.parse(text, None, FieldsConfig(**fields)).start == expected


def test_a_span_is_replayed_as_if_it_were_the_whole_file(bsimon):
    TABLE[100:1300].write_csv("part.csv")
    span = ("--from", "2023-11-14 22:15", "--until", "2023-11-14 22:35")
    expected = bsimon("replay", "part.csv", *FLAGS, "--windows", "-")[1]
    assert expected.splitlines()[-1].startswith("a,1200,")
    assert bsimon("replay", "pump.csv", *FLAGS, *span, "--windows", "-")[1] == expected


def test_learn_takes_the_span_alone(bsimon, tmp_path):
    span = ("--from", "2023-11-14 23:15", "--until", "2023-11-14 23:25", "--timezone", "Europe/Berlin")
    assert bsimon("learn", "pump.csv", "--key", "pump", *span, "--out", "b")[0] == 0
    rows = read_baseline((tmp_path / "b").read_bytes(), "b").baseline.rows
    assert rows.values[:, 0].tolist() == TABLE["flow"][100:700].to_list()


@pytest.mark.parametrize("command", [("replay",), ("learn", "--out", "b")])
@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (("--from", "2024-01-01"), "the input runs from 2023-11-14T22:13:20Z until 2023-11-14T22:46:39Z"),
        (("--from", "2023-11-15", "--until", "2023-11-14"), "--from must be earlier than --until"),
        (("--until", "2024-01-01", "--time", "none"), "need rows with times"),
        (("--from", "soon"), "--from: 'soon' is not a time"),
        (("--from", "03/04/2023"), "may have the day or the month first"),
        (("--from", "22:30"), "the rows have dates"),
        (("--from", "2023"), "the rows have dates"),
    ],
)
def test_a_span_that_cannot_work_is_an_error(bsimon, command, flags, error):
    status, _, err = bsimon(*command, "pump.csv", *flags)
    assert status == 2
    assert error in err
