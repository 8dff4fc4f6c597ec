from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import opening
from tests.support.decoding import columns, feed, instants, read, times


def table(*stamps, name="time"):
    return f"{name};a\n" + "".join(f"{stamp};{i}.5\n" for i, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    "stamp",
    [
        "1710511200",
        "1710511200.0",
        "1710511200000",
        "1.7105112e+12",
        "1710511200000000",
        "1710511200000000000",
        "2024-03-15T14:00:00Z",
        "2024-03-15t14:00:00.000000000z",
        "2024-03-15 14:00",
        "2024-03-15 14:00:00 UTC",
        "2024-03-15T15:00:00+01:00",
        "2024-03-15 09:30:00 -0430",
        "2024-03-15 16:00:00+02",
        "2024-03-15 15:00:00 CET",
        "20240315T140000Z",
        "20240315140000",
        "2024/3/15 14:00:00,000",
        "15.03.2024 14:00:00",
        "15/03/24 14:00",
        "3/15/2024 2:00:00 PM",
        "3/15/2024, 2:00\u202fpm",
        "15-Mar-2024 14:00:00",
        "March 15, 2024 2:00 PM",
        "Fri, 15 Mar 2024 14:00:00 GMT",
        "Fri Mar 15 14:00:00 2024",
    ],
)
def test_every_spelling_of_a_time_reads_alike(stamp):
    assert times(read(table(stamp))) == instants("2024-03-15T14:00")


def test_stamps_of_mixed_shapes_agree_with_the_standard_library():
    rng = np.random.default_rng(0)
    grains = 10 ** rng.integers(0, 8, 500)
    moments = np.sort(rng.integers(10**14, 4 * 10**15, 500) // grains * grains).tolist()
    zones = [ZoneInfo(name) for name in ("UTC", "Asia/Kathmandu", "America/St_Johns")]
    epoch = datetime.fromtimestamp(0, zones[0])
    stamps = [
        (epoch + timedelta(microseconds=us)).astimezone(zones[i % 3]).isoformat()
        for i, us in enumerate(moments)
    ]
    assert times(read(table(*stamps))) == [us * 1000 for us in moments]


def test_fractions_of_epoch_seconds_are_kept():
    assert times(read(table("1710511200.123"))) == instants("2024-03-15T14:00:00.123")


def test_a_spreadsheets_day_number_is_a_date():
    assert times(read(table("45366.5", name="Date"))) == instants("2024-03-15T12:00")
    assert times(read(table("45366.1666666667"))) == instants("2024-03-15T04:00")
    assert times(read(table("45366.5"))) == [45366_500_000_000]


def test_the_name_gives_the_unit_of_elapsed_time_and_its_zone():
    assert times(read(table(0, 250, name="Time (ms)"))) == [0, 250_000_000]
    assert times(read(table("2024-03-15 10:00", name="Date Time, GMT-04:00"))) == instants("2024-03-15T14:00")


@pytest.mark.parametrize("name", ["Time (ps)", "Time (ns)"])
def test_a_simulations_steps_stay_apart_though_they_are_finer_than_the_clock(name):
    assert times(read(table(0.002, 0.004, name=name))) == [2_000_000, 4_000_000]


@pytest.mark.parametrize("time", [None, "day,clock", "clock"])
def test_date_and_time_may_be_two_columns(time):
    batch = read("day,clock,a\n2024-03-15,14:00:00,1\n", time=time)
    assert (times(batch), batch.features) == (instants("2024-03-15T14:00"), ("a",))


def test_times_of_day_run_on_past_midnight():
    text = table("23:59:59", "00:00:01")
    assert times(read(text)) == times(feed(text.splitlines(keepends=True))) == [86399 * 10**9, 86401 * 10**9]


@pytest.mark.parametrize("name", ["cycle_time", "T", "T_bearing", "level"])
def test_a_reading_is_not_taken_for_the_time(name):
    batch = read(table(0.5, 0.7, name=name))
    assert batch.times is None
    assert name in batch.features


def test_readings_near_an_epoch_are_readings():
    assert read("1000000000.5,1\n1000000001.5,2\n").times is None


def test_time_can_be_turned_off():
    assert read(table(1, 2), time="none").times is None


def test_an_ambiguous_date_names_the_column_and_the_setting():
    text = table("01/02/2024 10:00", "01/02/2024 11:00", name="when")
    with pytest.raises(UserError, match=r"'when'.*--date-order.*fields.date_order"):
        read(text)
    assert times(read(text, date_order="dmy"))[0] == instants("2024-02-01T10:00")[0]
    assert times(read(text, date_order="mdy"))[0] == instants("2024-01-02T10:00")[0]


def test_a_date_far_down_the_file_settles_the_order(monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 64)
    batch = read(table(*(f"{day:02}/02/2024" for day in range(1, 15))))
    assert times(batch) == instants(*(f"2024-02-{day:02}" for day in range(1, 15)))


@pytest.mark.parametrize("minutes", [1, 30, 60])
@pytest.mark.parametrize("night", ["2023-10-28T22:00Z", "2023-03-25T22:00Z"])
def test_a_change_of_clocks_loses_no_row(minutes, night):
    moments = [datetime.fromisoformat(night) + timedelta(minutes=step) for step in range(0, 300, minutes)]
    local = [f"{moment.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M}" for moment in moments]
    lines = ["time,pump,a\n", *(f"{stamp},{pump},1\n" for stamp in local for pump in "ab")]
    expected = [int(moment.timestamp()) * 10**9 for moment in moments for _ in "ab"]
    given = {"timezone": "Europe/Berlin", "key": "pump"}
    assert times(read("".join(lines), **given)) == expected
    assert times(read("".join([lines[0], *lines[:0:-1]]), **given)) == expected
    assert times(feed(lines, through_state=True, **given)) == expected


def test_a_file_sorted_newest_first_is_read_from_its_end(monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 64)
    batch = read(table(*range(1700000030, 1700000000, -1)))
    assert columns(batch)["a"] == [i + 0.5 for i in reversed(range(30))]
    assert any("newest first" in note for note in batch.notes)


def test_rows_a_little_out_of_order_are_left_to_the_engine():
    assert times(read(table(1, 3, 2, 4))) == [step * 10**9 for step in (1, 3, 2, 4)]
