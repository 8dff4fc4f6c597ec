"""The records are found wherever they are, and each sensor is a feature of its own."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from bsimon.monitor.batch import Batch
from bsimon.monitor.errors import UserError
from tests.support.decoding import (
    columns,
    csv_lines,
    decoder,
    feed,
    json_lines,
    read,
    rejected,
    streams,
    times,
)

ROWS = 60
SECONDS = [1_750_000_000 + 10 * row for row in range(ROWS)]
NOISE = np.random.default_rng(0).normal(size=(2, ROWS))
SENSORS = {"heat": (70 + NOISE[0]).round(2).tolist(), "flow": (3 + NOISE[1] / 10).round(2).tolist()}
TABLE = [(second, {name: own[row] for name, own in SENSORS.items()}) for row, second in enumerate(SECONDS)]
PAGES = [TABLE[start : start + 6] for start in range(0, ROWS, 6)]


def iso(second):
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%SZ}"


def items(second, row):
    """In another order each time, so that positions say nothing."""
    return list(row.items())[:: 1 if second % 20 else -1]


KINDS = {"heat": "double_value", "flow": "floatValue"}
MESSAGES = {
    "items with their own stamps": [
        {
            "timestamp": t * 1000 + 7,
            "values": [{"id": n, "v": v, "q": True, "t": t * 1000} for n, v in items(t, row)],
        }
        for t, row in TABLE
    ],
    "metrics under one stamp": [
        {
            "timestamp": t * 1000,
            "metrics": [{"name": n, "dataType": "Float", "value": v} for n, v in items(t, row)],
            "seq": t % 7,
        }
        for t, row in TABLE
    ],
    "items deep in a message": [
        {"at": iso(t), "body": {"points": [{"key": n, "value": v, "unit": "x"} for n, v in items(t, row)]}}
        for t, row in TABLE
    ],
    "senml": [
        [{"bn": "urn:dev:", "bt": t, "n": "heat", "v": row["heat"]}, {"n": "flow", "v": row["flow"]}]
        for t, row in TABLE
    ],
    "senml with relative times": [
        [
            {"bt": page[0][0]},
            *({"n": n, "t": t - page[0][0], "v": v} for t, row in page for n, v in row.items()),
        ]
        for page in PAGES
    ],
    "a nested value a message": [
        {"NodeId": n, "Value": {"Value": v, "SourceTimestamp": iso(t), "StatusCode": {"Code": 0}}}
        for t, row in TABLE
        for n, v in row.items()
    ],
    "a member for each type of value": [
        {"ts": t, "metrics": [{"name": n, "datatype": 9, KINDS[n]: v} for n, v in items(t, row)]}
        for t, row in TABLE
    ],
    "flags beside each value": [
        {
            "Items": [
                {
                    "Name": n,
                    "Items": [{"Timestamp": iso(t), "Value": row[n], "Good": True} for t, row in page],
                }
                for n in SENSORS
            ]
        }
        for page in PAGES
    ],
    "times and values for each name": [
        {
            "Results": [
                {"Id": n, "Timestamps": [t for t, _ in page], "Values": [row[n] for _, row in page]}
                for n in SENSORS
            ]
        }
        for page in PAGES
    ],
    "a series for each named signal": [
        {
            "signals": [
                {"name": n, "values": [{"value": row[n], "timeStamp": iso(t)} for t, row in page]}
                for n in SENSORS
            ]
        }
        for page in PAGES
    ],
    "a series under each name": [
        {n: [{"ts": t * 1000, "value": str(row[n])} for t, row in page] for n in SENSORS} for page in PAGES
    ],
    "pairs of value and time": [
        [{"target": n, "datapoints": [[row[n], t] for t, row in page]} for n in SENSORS] for page in PAGES
    ],
    "a query's result": [
        {
            "data": {
                "result": [
                    {"metric": {"__name__": n}, "values": [[t, str(row[n])] for t, row in page]}
                    for n in SENSORS
                ]
            }
        }
        for page in PAGES
    ],
    "an array for each column": [
        {
            "site": "a",
            "hourly": {
                "time": [iso(t) for t, _ in page],
                **{n: [row[n] for _, row in page] for n in SENSORS},
            },
        }
        for page in PAGES
    ],
    "rows under a list of columns": [
        {
            "results": [
                {
                    "series": [
                        {
                            "columns": ["time", *SENSORS],
                            "values": [[iso(t), *row.values()] for t, row in page],
                        }
                    ]
                }
            ]
        }
        for page in PAGES
    ],
    "an array of any name": [
        {"sent": iso(page[0][0]), "a": {"zork": [{"ts": t} | row for t, row in page]}, "b": [1, 2]}
        for page in PAGES
    ],
}


def assert_is_the_table(batch):
    assert {name.rpartition(".")[2]: own for name, own in columns(batch).items()} == SENSORS
    assert times(batch) == [second * 10**9 for second in SECONDS]
    assert not batch.rejections


@pytest.mark.parametrize("shape", MESSAGES)
def test_json_is_read_by_name_however_it_is_nested(shape):
    assert_is_the_table(read(json_lines(MESSAGES[shape])))


@pytest.mark.parametrize("shape", MESSAGES)
def test_so_it_is_from_a_broker(shape):
    live = decoder()
    batches = [live.messages([json.dumps(message).encode()]) for message in MESSAGES[shape]]
    assert_is_the_table(Batch.join([*batches, live.finish()]))


def test_a_senml_pack_may_be_a_whole_indented_file():
    assert_is_the_table(read(json.dumps([own for pack in MESSAGES["senml"] for own in pack], indent=1)))


def test_a_message_of_items_is_a_row_at_once_and_holds_what_it_leaves_out():
    live = decoder()
    first, second = (
        {"ts": SECONDS[at], "metrics": [{"name": n, "value": at + 1} for n in names]}
        for at, names in enumerate(["ab", "b"])
    )
    assert [columns(live.document(json.dumps(own).encode())) for own in (first, second)] == [
        {"a": [1], "b": [1]},
        {"a": [1], "b": [2]},
    ]


def test_the_named_parts_of_a_record_keep_their_names():
    parts = [{"name": "left", "amps": 1, "heat": 2}, {"name": "right", "amps": 3, "heat": 4}]
    batch = read(
        json_lines({"ts": SECONDS[row], "motors": parts[::step]} for row, step in enumerate((1, -1)))
    )
    assert (columns(batch)["motors.left.amps"], columns(batch)["motors.right.heat"]) == ([1, 1], [4, 4])


@pytest.mark.parametrize(("namer", "names"), [("type", "ab"), ("id", (7, 8)), ("value_type", "ab")])
def test_so_do_items_that_are_named_in_other_ways(namer, names):
    parts = [{"unit": "x", namer: name, "value": at} for at, name in enumerate(names)]
    batch = read(json_lines({"ts": SECONDS[row], "d": parts[::step]} for row, step in enumerate((1, -1))))
    assert columns(batch) == {f"d.{name}.value": [at, at] for at, name in enumerate(names)}


def test_a_document_without_an_array_of_records_is_no_row():
    with pytest.raises(UserError, match=r"a single row of 300 values.*--records"):
        read(json.dumps({"heat": {f"at {row}": 1.5 for row in range(300)}}))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split"])
@pytest.mark.parametrize("dates", ["iso", "epoch"])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_a_data_frame_is_read_as_pandas_writes_it(orient, dates, indent):
    frame = pd.DataFrame(SENSORS, pd.to_datetime(SECONDS, unit="s"))
    assert_is_the_table(read(frame.to_json(orient=orient, date_format=dates, indent=indent)))
    numbered = pd.concat([frame] * 2, ignore_index=True).to_json(orient=orient, indent=indent)
    assert columns(read(numbered)) == {name: own * 2 for name, own in SENSORS.items()}


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_so_is_one_with_a_zone_or_with_its_time_in_a_column(orient):
    frame = pd.DataFrame(SENSORS, pd.to_datetime(SECONDS, unit="s", utc=True).tz_convert("Asia/Tokyo"))
    assert_is_the_table(batch := read(frame.to_json(orient=orient, date_format="iso")))
    assert batch.features == tuple(SENSORS)
    text = frame.reset_index(names="when").to_json(orient=orient, date_format="iso")
    assert_is_the_table(read(text, **({"records": "."} if orient in ("columns", "index") else {})))


@pytest.mark.parametrize("orient", ["index", "split"])
@pytest.mark.parametrize("dates", ["iso", "epoch"])
@pytest.mark.parametrize("shift", [0, -(10**9)])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_so_is_a_series_of_any_age(orient, dates, shift):
    series = pd.Series(SENSORS["heat"], pd.to_datetime(np.add(SECONDS, shift), unit="s"), name="heat")
    batch = read(series.to_json(orient=orient, date_format=dates))
    assert columns(batch) == {"value": SENSORS["heat"]}
    assert times(batch) == [(second + shift) * 10**9 for second in SECONDS]


BY_ID = {f"-Nq{second * 7919:x}": {"ts": second} | row for second, row in TABLE}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("document", [BY_ID, {"site": "a", "log": {"readings": BY_ID}}])
def test_records_may_be_members_under_ids(document, indent):
    assert_is_the_table(read(text := json.dumps(document, indent=indent)))
    assert_is_the_table(Batch.join([decoder().document(text.encode())]))


def test_each_machine_may_have_such_members():
    whole = streams(read(json.dumps(BY_ID)))[""]
    assert streams(read(json.dumps({"left": BY_ID, "right": BY_ID}))) == {"left": whole, "right": whole}


def test_ids_that_come_again_name_machines():
    fleet = [f"m{number}" for number in range(30)]
    rounds = ({name: {"ts": t + at / 10} | row for at, name in enumerate(fleet)} for t, row in TABLE)
    assert {name: own[1] for name, own in streams(read(json_lines(rounds))).items()} == dict.fromkeys(
        fleet, SENSORS
    )


def test_sensors_that_each_have_a_stamp_are_still_one_record():
    record = {f"s{at}": {"ts": SECONDS[at], "value": at} for at in range(30)}
    assert len(decoder().document(json.dumps(record).encode())) == 1


@pytest.mark.parametrize("path", [".", "log"])
def test_members_without_stamps_are_records_only_if_the_user_says_so(path):
    members = {f"r{second:x}": row for second, row in TABLE}
    text = json.dumps(members if path == "." else {path: members})
    with pytest.raises(UserError, match="a single row of 120 values; --records"):
        read(text)
    assert columns(read(text, records=path)) == SENSORS


def test_a_few_numbered_members_are_one_record():
    assert columns(read('{"cpu": {"0": 1.5, "1": 2.5}}')) == {"cpu.0": [1.5], "cpu.1": [2.5]}


def test_the_path_to_the_records_can_be_given():
    text = json.dumps({"few": [{"a": 1}, {"a": 2}], "data": [{"b": row} for row in range(9)]})
    assert columns(read(text, records="few")) == {"a": [1, 2]}
    assert len(read(text, records="none")) == 1


def test_a_radios_account_of_a_message_is_neither_time_nor_reading():
    def uplink(t, row):
        gateways = [{"gateway_id": "g", "timestamp": t * 7919 % 2**32, "time": iso(t + 1), "rssi": -t % 90}]
        return {"received_at": iso(t), "up": {"payload": row, "rx_metadata": gateways}}

    assert_is_the_table(read(json_lines(uplink(*each) for each in TABLE)))


@pytest.mark.parametrize("name", ["Series", "Messstelle"])
@pytest.mark.parametrize("by_sensor", [True, False])
def test_a_column_of_any_name_may_name_the_sensors(name, by_sensor):
    rows = [(n, iso(t), v) for t, row in TABLE for n, v in row.items()]
    text = csv_lines([name, "Time", "Value"], sorted(rows) if by_sensor else rows, ";")
    assert_is_the_table(read(text))
    live = decoder()
    assert_is_the_table(Batch.join([live.document(text.encode()), live.finish()]))


@pytest.mark.parametrize(
    "form", ["# TYPE load_{0} gauge\nload_{0} 0.5\n", "load_{0} 0.5\n", 'up{{n="{0}"}} 1\n']
)
def test_a_scrape_is_refused_and_the_source_for_it_named(form):
    with pytest.raises(UserError, match="`prometheus` source"):
        read("".join(map(form.format, range(30))))


HEADER = ["time", *SENSORS]
PLAIN = [(iso(t), *row.values()) for t, row in TABLE]
CLEAN = csv_lines(HEADER, PLAIN)
AROUND = {
    "a long preamble": "".join(f"Channel : {at}\nRange : {at},-9\n" for at in range(150)) + CLEAN,
    "a megabyte of comments": "# a remark by the logger\n\n" * 50_000 + CLEAN,
    "a header in other words": csv_lines(HEADER, PLAIN[:20])
    + csv_lines(["flow", "heat", "Timestamp"], [row[::-1] for row in PLAIN[20:]]),
    "a table of channels above": csv_lines(["channel", "gain"], [(at, 1.5) for at in range(30)])
    + "\n"
    + CLEAN,
    **{
        f"a calibration of {count} lines above": csv_lines(
            ["Calibration"], [(at, 1.5, 2.5) for at in range(count)]
        )
        + CLEAN
        for count in (9, 40)
    },
    "figures above": "LOGGER EXPORT\n\nMADE:,3/20/2025 5:30:00 PM\n,70.1,3.0\n,1.0,0.1\n" + CLEAN,
    "named figures above": "statistic,heat,flow\nmean,70.1,3.0\nmax,72,3.3\n\n" + CLEAN,
    "nul bytes in the header": CLEAN.replace("flow\n", "flow" + "\0" * 900 + "\n"),
    "columns that change places": csv_lines(HEADER, PLAIN[:20])
    + csv_lines(HEADER[::-1], [row[::-1] for row in PLAIN[20:40]])
    + csv_lines(HEADER, PLAIN[40:]),
    "legends in comments": '# by a tool\n@ xaxis label "Time"\n@ s0 legend "heat"\n@ s1 legend "flow"\n'
    + csv_lines(None, [(t, *row.values()) for t, row in TABLE], "  "),
}


@pytest.mark.parametrize("form", AROUND)
def test_the_main_table_is_read_whatever_stands_around_it(form):
    assert_is_the_table(read(AROUND[form]))
    assert_is_the_table(feed([AROUND[form]]))


@pytest.mark.parametrize("form", ["a long preamble", "a calibration of 40 lines above"])
def test_live_a_preamble_that_comes_alone_does_not_decide_for_the_table(form):
    batch = feed([AROUND[form].removesuffix(CLEAN), *CLEAN.splitlines(keepends=True)], through_state=True)
    assert_is_the_table(batch[-ROWS:] if "calibration" in form else batch)


def test_nor_does_one_that_comes_line_by_line():
    text = AROUND["a calibration of 9 lines above"].replace("T", " ").replace("Z", "")
    assert_is_the_table(feed(text.splitlines(keepends=True)))


def test_a_header_may_change_between_two_pieces_of_a_stream():
    assert_is_the_table(
        feed(AROUND["columns that change places"].splitlines(keepends=True), through_state=True)
    )


def test_a_summary_below_the_table_is_no_part_of_it():
    batch = read(CLEAN + "\nstatistic,heat,flow\n" + "".join(f"p{at},70,3\n" for at in range(30)))
    assert columns(batch) == SENSORS


UNTIMED = [tuple(row.values()) for _, row in TABLE]


@pytest.mark.parametrize(
    "below",
    [
        "\nSummary\nheat,flow\n1,2\n500,500\n",
        "Minimum\n1,2\nMaximum\n500,500\n",
        "\n[Statistics]\n70,3\n",
        ",\n" + ",".join(f"{sum(own):.2f}" for own in SENSORS.values()) + "\n",
    ],
)
def test_nor_is_it_under_a_table_without_times(below):
    batch = read(csv_lines(list(SENSORS), UNTIMED) + below)
    assert (columns(batch), rejected(batch)) == (SENSORS, {})


def test_nor_are_rows_that_are_labelled_as_figures_unless_the_label_is_a_mode():
    numbered = csv_lines(["No", *SENSORS], [(at, *row) for at, row in enumerate(UNTIMED, 1)])
    assert len(read(numbered + "Min,1,2\nStd. dev.,3,4\nGrand total,5,6\n")) == ROWS
    remarked = csv_lines([*SENSORS, "remark"], [(*row, "") for row in UNTIMED])
    assert columns(read(remarked + "1,2,Mean\n")) == SENSORS
    modes = csv_lines(
        ["mode", *SENSORS], [("max" if at > 50 else "min", *row) for at, row in enumerate(UNTIMED)]
    )
    assert columns(read(modes, state="mode")) == SENSORS


def test_rows_with_stamps_count_whatever_title_stands_above_them():
    assert (
        columns(read(csv_lines(HEADER, PLAIN[:-5]) + "Total reset\n" + csv_lines(None, PLAIN[-5:])))
        == SENSORS
    )


def test_a_list_of_events_below_is_another_table():
    events = csv_lines(["time", "code", "level"], [(iso(t), 7, 3) for t in SECONDS[::9]])
    assert_is_the_table(read(CLEAN + "\n" + events))


def test_arrays_under_the_names_of_machines_are_not_merged():
    text = json.dumps({name: [{"ts": t} | row for t, row in TABLE] for name in ("left", "right")})
    assert {name: own for name, (_, own) in streams(read(text)).items()} == {
        "left": SENSORS,
        "right": SENSORS,
    }


def test_single_readings_without_times_are_a_stream_for_each_sensor():
    rows = [(name, value) for name, own in SENSORS.items() for value in own]
    found = streams(read(csv_lines(["tag", "value"], rows)))
    assert {name: own["value"] for name, (_, own) in found.items()} == SENSORS


def test_prose_below_it_is_skipped_however_long():
    assert columns(read(CLEAN + "".join(f"Setting {at} : on\n" for at in range(150)))) == SENSORS


def test_a_sensor_that_is_added_costs_no_row():
    batch = read(
        csv_lines(HEADER, PLAIN[:9]) + csv_lines([*HEADER, "fan"], [(*row, 900) for row in PLAIN[9:]])
    )
    assert (columns(batch), rejected(batch)) == (SENSORS | {"fan": [None] * 9 + [900] * 51}, {})


def test_lines_can_be_skipped():
    assert columns(read("a,b\n1,2\n3,4\nc,d\n5,6\n", skip=3)) == {"c": [5], "d": [6]}


def test_influx_lines_may_end_in_a_bare_return():
    assert columns(read(f"m a=1 {SECONDS[0]}\rm a=2 {SECONDS[1]}\r")) == {"a": [1, 2]}


def test_a_quote_in_an_influx_tag_is_a_letter():
    lines = (f'plc,id=s\\="DB1"."x" heat={row["heat"]},flow={row["flow"]} {t}000000000\n' for t, row in TABLE)
    batch = read("".join(lines))
    assert_is_the_table(batch)
    assert list(streams(batch)) == ['s="DB1"."x"']


def test_a_file_that_is_mostly_unreadable_is_an_error():
    with pytest.raises(UserError, match=r"40 of 60 records cannot be read, such as line 22: 'soon'"):
        read(csv_lines(HEADER, [*PLAIN[:20], *[("soon", 1, 2)] * 40]))


def test_so_is_one_whose_records_make_a_single_row():
    with pytest.raises(UserError, match="60 records make a single row"):
        read(csv_lines(["name", "time", "value"], [(f"n{at}", iso(SECONDS[0]), at) for at in range(60)]))


def test_a_later_header_may_have_another_separator():
    before = csv_lines(["time", "flow", "heat"], [(1_750_000_000 + row, 1.5, 20.5) for row in range(150)])
    rows = [(1_750_000_150 + row, 20.5, 1.5) for row in range(150)]
    batch = read(before + csv_lines(["time", "heat", "flow"], rows, ";"))
    assert (columns(batch), rejected(batch)) == ({"flow": [1.5] * 300, "heat": [20.5] * 300}, {})


def test_sensors_are_not_told_apart_by_their_units():
    sensors = [("inlet", 20.5, "degC"), ("flow", 1.5, "l/s"), ("outlet", 60.5, "degC"), ("head", 3.5, "bar")]
    rows = [
        (1_750_000_000 + row, name, value + row / 1000, unit)
        for row, (name, value, unit) in enumerate(sensors * 50)
    ]
    batch = read(csv_lines(["time", "what", "value", "unit"], rows))
    assert (batch.keys, batch.features) == (None, ("inlet", "flow", "outlet", "head"))


def test_records_may_come_in_an_array_for_each_sensor():
    history = [
        [{"entity_id": name, "state": value, "last_changed": 1_750_000_000 + row} for row in range(30)]
        for name, value in (("flow", "1.5"), ("heat", "20.5"))
    ]
    assert columns(read(json.dumps(history))) == {"flow": [1.5] * 30, "heat": [20.5] * 30}


def test_the_points_of_opentelemetry_are_single_readings():
    def metrics(row):
        time = {"timeUnixNano": str((1_750_000_000 + row) * 10**9)}
        points = {"flow": {"asDouble": 1.5}, "starts": {"asInt": "7"}}
        return [{"name": name, "gauge": {"dataPoints": [time | own]}} for name, own in points.items()]

    text = json_lines(
        {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics(row)}]}]} for row in range(30)
    )
    assert columns(read(text)) == {"flow": [1.5] * 30, "starts": [7] * 30}


def test_single_readings_that_are_all_words_are_named_as_the_cause():
    rows = [(1_750_000_000 + row // 2, "ab"[row % 2], "open") for row in range(60)]
    with pytest.raises(UserError, match="none of its 60 records has a number"):
        read(csv_lines(["time", "tag", "value"], rows))
