import json

import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from tests.support.decoding import columns, content, feed, labels, read, rejected, times

RECORDS = [
    {"ts": 1700000000, "pump": "007", "flow": 1.5, "note": 'a "b", {c}\\'},
    {"flow": 2, "pump": 7, "ts": 1700000001, "motor": {"amps": [3, 4], "on": True}},
    {"pump": "007", "ts": 1700000002, "flow": "2.5", "motor": {"on": "OFF"}, "spare": None, "tags": []},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FORMS = {
    "lines": LINES,
    "untidy lines": "\ufeff\n" + LINES.replace("\n", " \r\n\r\n"),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "lines with commas": LINES.replace("\n", ",\n"),
    "an array a line": "".join(json.dumps([record]) + "\n" for record in RECORDS),
}


@pytest.mark.parametrize("form", FORMS)
def test_keys_are_matched_by_name_and_nested_ones_flattened(form):
    batch = read(FORMS[form], key="pump")
    assert columns(batch) == {
        "flow": [1.5, 2, 2.5],
        "motor.amps.0": [None, 3, None],
        "motor.amps.1": [None, 4, None],
        "motor.on": [None, 1, 0],
    }
    assert labels(batch.keys) == ["007", "7", "007"]
    assert times(batch) == [(1700000000 + i) * 10**9 for i in range(3)]
    assert not batch.rejections


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [1, 50])
def test_json_reads_the_same_live_in_pieces(form, size):
    data = FORMS[form].encode()
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    assert content(feed(pieces, key="pump", through_state=True)) == content(read(data, key="pump"))


def test_a_key_that_first_comes_late_is_found():
    batch = read('{"a": 1}\n' * 5000 + "".join(f'{{"a": 1, "k{i}": {i}}}\n' for i in range(300)))
    assert {name: own[-300:] for name, own in columns(batch).items() if name != "a"} == {
        f"k{i}": [i if row == i else None for row in range(300)] for i in range(300)
    }


@pytest.mark.parametrize("word", ["NaN", "-Infinity", "null", "1e999", '"n/a"', "{}", "[]"])
def test_what_is_no_number_is_a_missing_reading(word):
    batch = read(f'{{"a": 1, "b": 1}}\n{{"a": {word}, "b": 2}}\n')
    assert columns(batch) == {"a": [1, None], "b": [1, 2]}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"a": 1', "syntax"),
        (b'{"a": "1}', "syntax"),
        (b'{"a" 1}', "syntax"),
        (b'{"a": 1} x}', "syntax"),
        (b"starting up", "syntax"),
        (b"{}", "empty"),
        (b'{"a": "\xff"}', "encoding"),
        pytest.param(b'{"a": %b1%b}' % (b"[" * 50_000, b"]" * 50_000), "size", id="deep"),
        pytest.param(b'{"a": "%b"}' % (b"x" * limits.RECORD_BYTES), "size", id="long"),
        pytest.param(json.dumps(dict.fromkeys(range(limits.COLUMNS + 1), 1)).encode(), "size", id="wide"),
    ],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_record_is_counted_with_its_line_and_the_rest_is_read(line, reason, place):
    lines = [b'{"a": 1}\n', b'{"a": 2}\n']
    lines.insert(place, line + b"\n")
    for batch in (read(b"".join(lines)), feed(lines)):
        assert columns(batch) == {"a": [1, 2]}
        assert rejected(batch) == {reason: 1}
        assert batch.rejections[0].example.startswith(f"line {place + 1}: ")


def test_an_array_that_is_cut_short_keeps_its_whole_records():
    batch = read('[{"a": 1}, 5, {"a" 2}, {"a": 3}, {"a": ')
    assert columns(batch) == {"a": [1, 3]}
    assert rejected(batch) == {"syntax": 3}


def test_comments_may_stand_above_an_array():
    assert columns(read('// exported\n[{"a": 1}, {"a": 2}]')) == {"a": [1, 2]}


def test_nanoseconds_keep_every_digit():
    assert times(read('{"time": 1700000000123456789, "a": 1}')) == [1700000000123456789]


def test_ignoring_an_object_ignores_its_fields():
    assert read('{"a": 1, "meta": {"b": 2, "c": 3}}', ignore=["meta"]).features == ("a",)


@pytest.mark.parametrize("role", ["time", "key", "state", "features"])
def test_a_mistyped_key_gets_the_nearest(role):
    with pytest.raises(UserError, match=f"--{role} .*did you mean 'pressure'"):
        read('{"pressure": 1, "b": 2}\n', **{role: "presure"})


def test_records_without_names_are_refused():
    with pytest.raises(UserError, match="must be objects"):
        read("[[1, 2], [3, 4]]")
