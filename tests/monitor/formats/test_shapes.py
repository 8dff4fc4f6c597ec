import json

import pytest

from bsimon.monitor.formats import limits
from tests.support.decoding import columns, content, decoder, feed, labels, read, rejected

RECORDS = [{"time": 1_700_000_000 + row, "flow": row / 2} for row in range(3)]


@pytest.mark.parametrize("indent", [None, 2])
def test_records_in_an_envelope_are_rows(indent):
    text = json.dumps({"count": 3, "data": RECORDS, "next": None}, indent=indent) + "\n"
    plain = content(read(json.dumps(RECORDS)))
    assert content(read(text)) == content(read(text.replace("\n", "\r"))) == plain
    assert content(feed(text, through_state=True)) == plain
    assert content(decoder().document(text.encode())) == plain


def test_records_inherit_the_key_of_their_envelope():
    pages = [{"pump": 7, "readings": RECORDS[:2]}, {"readings": []}, {"pump": "b", "readings": RECORDS[2:]}]
    batch = read("\n".join(map(json.dumps, pages)), key="pump")
    assert (labels(batch.keys), columns(batch), rejected(batch)) == (
        ["7", "7", "b"],
        {"flow": [0, 0.5, 1]},
        {},
    )


def test_an_envelope_may_be_longer_than_a_record():
    rows = limits.RECORD_BYTES // 10
    text = json.dumps({"data": [{"flow": row % 7} for row in range(rows)]})
    assert len(read(text)) == rows
    assert len(feed(text[start : start + 50_000] for start in range(0, len(text), 50_000))) == rows


def test_objects_that_share_one_time_are_one_row():
    batch = read('{"time": 1700000000, "data": [{"amps": 3}, {"amps": 4}]}')
    assert columns(batch) == {"data.0.amps": [3], "data.1.amps": [4]}


def test_influx_measurements_of_one_key_are_joined():
    lines = [
        f"{name},host=a value={row + offset} {(1_700_000_000 + row) * 10**9}\n"
        for row in range(30)
        for name, offset in (("cpu", 0), ("mem", 100))
    ]
    batch = read("".join(lines))
    assert columns(batch) == {"cpu.value": list(range(30)), "mem.value": list(range(100, 130))}
    assert labels(batch.keys) == ["a"] * 30
    assert content(feed(lines, through_state=True)) == content(batch)


@pytest.mark.parametrize(
    ("text", "key", "keys"),
    [
        ("unit,a,b\n1,1,2\n@y,3,4\n# a note\n#z,5,6\n", "unit", ["1", "@y", "#z"]),
        ("# a note\n@x,1,2\n#2,1,2\ny,3,4\nz,5,6\n", "1", ["@x", "#2", "y", "z"]),
    ],
)
def test_no_row_is_lost_for_a_key_that_begins_like_a_comment(text, key, keys):
    assert labels(read(text, key=key).keys) == keys


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "*", "--"])
def test_a_missing_first_reading_does_not_make_a_comment(cell):
    assert columns(read(f"a,b\n1,2\n{cell},4\n5,6\n")) == {"a": [1, None, 5], "b": [2, 4, 6]}


@pytest.mark.parametrize("header", [[], ["state\n"]])
def test_a_lone_column_of_small_whole_numbers_holds_states(header):
    codes = [str(row // 7 % 3) for row in range(60)]
    lines = [*header, *(code + "\n" for code in codes)]
    assert labels(read("".join(lines)).states) == codes
    assert labels(feed(lines).states) == codes
    assert read("".join(lines), features=("1",)).states is None


@pytest.mark.parametrize("text", ["230\n231\n" * 30, "0\n1\n0.5\n" * 20, "count\n" + "0\n1\n" * 30])
def test_other_lone_columns_hold_readings(text):
    batch = read(text)
    assert (batch.states, batch.values.shape) == (None, (60, 1))
