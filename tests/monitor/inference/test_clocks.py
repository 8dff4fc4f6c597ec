"""The right column is the time, and rows come in its order."""

import gzip
from datetime import datetime, timedelta

import numpy as np
import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.reading import opening, recording
from tests.support.decoding import columns, csv_lines, feed, instants, json_lines, read, times

MOMENTS = [datetime(2025, 3, 17, 9, 58) + timedelta(minutes=59 * row) for row in range(60)]
HEAT = np.random.default_rng(0).normal(20, 1, len(MOMENTS)).round(2).tolist()


def table(header, pattern, moments=MOMENTS):
    return f"{header};heat\n" + "".join(
        f"{moment:{pattern}};{heat}\n" for moment, heat in zip(moments, HEAT, strict=False)
    )


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("Date;Time", "%-d.%-m.%Y;%-H:%-M:%-S.000"),
        ("Date;Time", "%d/%m/%Y;%H.%M.%S"),
        ("Time;Date", "%H.%M;%d.%m.%y"),
        ("Date;Time", "%Y-%m-%d;%H%M"),
        ("Date;Time", "%Y%m%d;%-H%M%S"),
        ("Date/Time", "%d %m %Y %H:%M"),
        ("Year;Month;Day;Hour;Minute", "%Y;%-m;%-d;%-H;%-M"),
        ("YY;MM;DD;hh;mm", "%y;%m;%d;%H;%M"),
        ("day;month;year;time", "%d;%b;%Y;%H:%M:%S"),
        ("year;doy;hhmm", "%Y;%-j;%-H%M"),
        ("Date;Hour;Minute", "%m/%d/%Y;%-H;%-M"),
        ("Date;Time;Time (Fract. Sec)", "%Y-%m-%d;%H:%M:%S;0.0"),
        ("year;doy;hhmm;sec", "%Y;%-j;%-H%M;%S"),
        ("time", "%Y年%-m月%-d日 %H:%M:%S"),
        ("time", "%d/%m/%Y %Hh%Mm%Ss"),
        ("time", "%d %m %Y %H %M %S"),
        ("time", "DT#%Y-%m-%d-%H:%M:%S"),
        ("time", "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)"),
        ("when", "%A, %B %-d, %Y %-I:%M %p"),
        ("installed;seen", "2020-01-01 00:00;%Y-%m-%d %H:%M"),
    ],
)
def test_a_time_is_read_however_it_is_parted_or_padded(header, pattern):
    text = table(header, pattern)
    named = ",".join(header.split(";")[-1:] if "seen" in header else header.split(";"))
    for batch in (read(text), feed([text]), read(text, time=named)):
        assert (times(batch), columns(batch), batch.rejections) == (instants(*MOMENTS), {"heat": HEAT}, ())


@pytest.mark.parametrize(
    "stamp",
    [
        lambda ns: {"stamp": {"sec": ns // 10**9, "nanosec": ns % 10**9}},
        lambda ns: {"clock": ns // 10**9, "ns": ns % 10**9},
        lambda ns: {"Timestamp": f"/Date({ns // 10**6}+0100)/"},
        lambda ns: {"origin": ns},
    ],
)
def test_so_is_an_epoch(stamp):
    moments = [own + 125_000_000 * (row % 8) for row, own in enumerate(instants(*MOMENTS))]
    batch = read(json_lines(stamp(ns) | {"heat": heat} for ns, heat in zip(moments, HEAT, strict=True)))
    assert (times(batch), columns(batch)) == (moments, {"heat": HEAT})


@pytest.mark.parametrize(("name", "unit"), [("millis", 10**6), ("Elapsed [min]", 60 * 10**9)])
def test_a_first_column_of_time_gone_by_is_the_time(name, unit):
    assert times(read(csv_lines([name, "heat"], enumerate(HEAT[:3], 50)))) == [
        50 * unit,
        51 * unit,
        52 * unit,
    ]


def test_a_zone_may_be_named_in_the_header():
    assert times(read("Time (CEST),heat\n2025-06-01 12:00,1\n")) == instants("2025-06-01T10:00")


def test_a_clock_in_parts_needs_no_date():
    batch = read(table("hour;minute;second", "%H;%M;%S", MOMENTS[:9]))
    assert (np.diff(batch.times).tolist(), batch.keys) == ([59 * 60 * 10**9] * 8, None)


@pytest.mark.parametrize(
    ("header", "pattern", "time"),
    [
        ("when", "%j of %Y at %Hh%M", None),
        ("time", "%y%m%d%H%M", None),
        ("a;b", "%Y;%j %H%M", "a,b"),
        ("Date;Time", "%y-%d-%m;%H:%M", None),
    ],
)
def test_a_pattern_reads_what_is_not_known(header, pattern, time):
    batch = read(table(header, pattern), time=time, time_format=pattern.replace(";", " "))
    assert (times(batch), columns(batch)) == (instants(*MOMENTS), {"heat": HEAT})


def test_a_stamp_that_does_not_fit_the_pattern_says_so():
    with pytest.raises(UserError, match="does not fit the pattern '%d/%m/%Y'"):
        read(table("time", "%Y-%m-%d"), time_format="%d/%m/%Y")


@pytest.mark.parametrize("pattern", ["%d-%m %H:%M:%S", "%b %d %H:%M:%S"])
def test_a_missing_year_is_named_and_a_pattern_does_without(pattern):
    text = table("time", pattern)
    with pytest.raises(UserError, match=r"has no year.*--time-format"):
        read(text)
    assert times(read(text, time_format=pattern)) == instants(*(own.replace(year=2000) for own in MOMENTS))


def test_the_header_may_give_the_order_the_unit_or_the_zone():
    assert times(read("Date (DD/MM/YYYY),a\n01/02/2025,1\n")) == instants("2025-02-01")
    assert times(read("Time (msec);a\n0;1\n200;2\n")) == [0, 200_000_000]
    assert times(read("Time,a\nms,rpm\n0,1\n200,2\n")) == [0, 200_000_000]
    monitor = '"(PDH-CSV 4.0) (W. Europe Standard Time)(-60)","a"\n"01/02/2025 10:00:00.000","1"\n'
    assert times(read(monitor)) == instants("2025-01-02T09:00")


def test_a_day_may_end_at_24_and_the_year_1_is_no_time():
    batch = read(
        "time,a\n2025-01-01 23:00:00.0000001,1\n2025-01-01 24:00:00.0000000,2\n"
        "0001-01-01 00:00:00.0000000,3\n"
    )
    assert times(batch) == instants("2025-01-01T23:00:00.0000001", "2025-01-02")


@pytest.mark.parametrize(
    "counts", [np.random.default_rng(0).integers(10**9, 4 * 10**9, 60).tolist(), range(900, 840, -1)]
)
def test_no_counter_or_countdown_wins_over_a_stamp(counts):
    records = (
        {"timestamp": count, "seen": f"{moment}", "heat": heat}
        for count, moment, heat in zip(counts, MOMENTS, HEAT, strict=True)
    )
    batch = read(json_lines(records))
    assert (times(batch), columns(batch)["heat"]) == (instants(*MOMENTS), HEAT)


def test_a_countdown_does_not_turn_a_file_round_unless_it_is_named():
    text = csv_lines(["time", "heat"], zip(range(60, 0, -1), HEAT, strict=True))
    with pytest.raises(UserError, match=r"If they count down, say --time none"):
        read(text)
    assert columns(read(text, time="time"))["heat"] == HEAT[::-1]


def test_a_wrapped_log_is_read_from_its_oldest_row():
    header, *lines = table("time", "%Y-%m-%d %H:%M").splitlines(keepends=True)
    batch = read("".join([header, *lines[35:], *lines[:35]]))
    assert (times(batch), columns(batch)) == (instants(*MOMENTS), {"heat": HEAT})


@pytest.mark.parametrize("at", [1, 20, 55, 59])
def test_so_it_is_in_a_long_file_wherever_it_wraps(monkeypatch, at):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 200)
    monkeypatch.setattr(recording, "SAMPLE_CELLS", 30)
    header, *lines = table("time", "%Y-%m-%d %H:%M").splitlines(keepends=True)
    monkeypatch.setattr(opening, "_END_BYTES", 100)
    assert columns(read("".join([header, *lines[at:], *lines[:at]]))) == {"heat": HEAT}
    records = [{"time": str(moment), "heat": heat} for moment, heat in zip(MOMENTS, HEAT, strict=True)]
    assert columns(read(json_lines([*records[at:], *records[:at]]))) == {"heat": HEAT}


def test_a_packed_file_that_wraps_after_the_sample_is_refused(monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 200)
    monkeypatch.setattr(recording, "SAMPLE_CELLS", 30)
    header, *lines = table("time", "%Y-%m-%d %H:%M").splitlines(keepends=True)
    with pytest.raises(UserError, match=r"wrapped round.*plain file"):
        read(gzip.compress("".join([header, *lines[20:], *lines[:20]]).encode()))


def test_a_clock_that_was_set_back_is_no_wrap():
    moments = [*MOMENTS[:30], *(own.replace(year=2000) for own in MOMENTS[30:])]
    assert columns(read(table("time", "%Y-%m-%d %H:%M", moments)))["heat"] == HEAT


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        *(
            ("time", own)
            for own in ("%y%m%d %H%M%S", "%y%m%d%H%M%S", "%y%m%d%H%M", "%y%m%d_%H%M", "%Y%m%d%H%M")
        ),
        *(("time", own) for own in ("%y%m%dT%H:%M:%S", "%d%m%y %H%M%S", "%m%d%y-%H%M")),
        *(("time", own) for own in ("%y-%m-%d %H:%M", "%y/%m/%d %H:%M:%S", "%y.%m.%d %H:%M")),
        ("date;time", "%y%m%d;%H%M%S"),
        ("date;time", "%d%m%y;%H:%M:%S"),
        ("yymmdd;hhmmss", "%y%m%d;%H%M%S"),
    ],
)
def test_the_part_of_a_date_that_goes_on_at_midnight_is_the_day(header, pattern):
    batch = read(table(header, pattern))
    assert (times(batch), columns(batch)) == (instants(*MOMENTS), {"heat": HEAT})


def test_json_shows_it_too_though_its_first_records_are_of_one_day():
    moments = [MOMENTS[0] + timedelta(minutes=20 * row) for row in range(len(HEAT))]
    records = ({"time": f"{own:%y%m%d%H%M%S}", "heat": heat} for own, heat in zip(moments, HEAT, strict=True))
    assert times(read(json_lines(records))) == instants(*moments)


@pytest.mark.parametrize("pattern", ["%y%m%d %H%M%S", "%y%m%d%H%M%S"])
def test_within_one_day_only_the_user_knows_which_part_is_the_year(pattern):
    text = table("time", pattern, MOMENTS[:12])
    with pytest.raises(UserError, match="the day or the year first; say which with --date-order dmy or ymd"):
        read(text)
    for batch in (read(text, date_order="ymd"), feed(text.splitlines(True), date_order="ymd")):
        assert times(batch) == instants(*MOMENTS[:12])


def test_seconds_that_happen_to_spell_a_date_are_seconds():
    seconds = range(1_703_011_200, 1_703_011_230)
    assert times(read(csv_lines(["time", "heat"], zip(seconds, HEAT, strict=False)))) == [
        s * 10**9 for s in seconds
    ]


@pytest.mark.parametrize("year", [1, 1601])
@pytest.mark.parametrize("form", ["csv", "json"])
def test_ticks_of_100_ns_are_not_taken_for_nanoseconds(year, form):
    counts = [(moment - datetime(year, 1, 1)) // timedelta(microseconds=1) * 10 for moment in MOMENTS]
    rows = list(zip(counts, HEAT, strict=True))
    records = json_lines({"timestamp": count, "heat": heat} for count, heat in rows)
    text = csv_lines(["timestamp", "heat"], rows) if form == "csv" else records
    assert times(read(text)) == instants(*MOMENTS)
    assert times(read(text, time_unit="ns")) == counts


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("way", [1, -1])
def test_without_a_header_an_epoch_that_runs_as_a_clock_is_the_time(scale, way):
    seconds = range(1_750_000_000, 1_750_000_600, 10)
    rows = [(second * scale, heat) for second, heat in zip(seconds, HEAT, strict=True)]
    first, last = (
        csv_lines(None, rows[::way]),
        csv_lines(None, [("kiln", *row[::-1]) for row in rows[::way]], " "),
    )
    for batch in (read(first), read(last), feed(csv_lines(None, rows).splitlines(keepends=True))):
        assert (times(batch), columns(batch)) == ([second * 10**9 for second in seconds], {"2": HEAT})


@pytest.mark.parametrize(
    "large",
    [[2.4e9 + 100 * heat for heat in HEAT], [1234567890] * 60, range(10**9, 4 * 10**9, 5 * 10**7)],
    ids=["a frequency", "a serial number", "a count of bytes"],
)
def test_other_numbers_of_that_size_are_readings(large):
    text = csv_lines(None, zip(large, HEAT, strict=True))
    for batch in (read(text), feed(text.splitlines(keepends=True))):
        assert (times(batch), columns(batch)) == (None, {"1": list(large), "2": HEAT})
