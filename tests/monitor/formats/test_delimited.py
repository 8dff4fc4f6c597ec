import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import limits
from tests.support.decoding import columns, content, feed, instants, labels, read, rejected, times

HEADER = "time,flow,heat\n"
ROWS = "2024-03-01 10:00:00,1.5,20\n2024-03-01 10:00:01,2.25,21\n2024-03-01 10:00:02,-3,22\n"
CLEAN = HEADER + ROWS
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
    "byte order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quotes after spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "title": "Pump 7, east hall\n\n" + CLEAN,
    "padded title": "Export,,\n,,\n" + CLEAN,
    "title block": "Site,North\nSerial,1234\nDate,2024-03-01\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": HEADER + "UTC,l/s,°C\n" + ROWS,
    "comments": "# one\n" + HEADER + "% two, and, three\n" + ROWS + "// 1,2,3\n; end\n",
    "many comments": "# words\n" * 500 + CLEAN,
    "commented header": "# by the logger\n# " + CLEAN,
    "unnamed index": "," + HEADER + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.splitlines())),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "separators after rows": HEADER + ROWS.replace("\n", ",,\n"),
    "junk after one row": CLEAN.replace("21\n", "21,,\n"),
    "junk after rows": HEADER + ROWS.replace("\n", ";\n"),
    "remark after a row": CLEAN.replace("21\n", "21 # checked\n"),
    "end of file mark": CLEAN + "\x1a",
    "header again": CLEAN.replace("20\n", "20\n" + HEADER),
    "cell over two lines": "time,flow,heat,note\n"
    + ROWS.replace("20\n", '20,"a\nb, c"\n').replace("21\n", "21,\n").replace("22\n", '22,5" pipe\n'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(form):
    batch = read(SAVED[form])
    assert columns(batch) == {"flow": [1.5, 2.25, -3], "heat": [20, 21, 22]}
    assert times(batch) == instants("2024-03-01T10:00:00", "2024-03-01T10:00:01", "2024-03-01T10:00:02")
    assert not batch.rejections


@pytest.mark.parametrize("form", SAVED)
def test_it_reads_the_same_live_in_small_pieces(form):
    data = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    pieces = [data[at : at + 3] for at in range(0, len(data), 3)]
    assert content(feed(pieces, through_state=True)) == content(read(data))


def test_columns_without_a_header_are_numbered():
    batch = read("  1 1   0.5  2.0e+01  \n  1 2\t0.7  2.1e+01  \n 2 1 0.9 22\n", key=1, ignore=[2])
    assert columns(batch) == {"3": [0.5, 0.7, 0.9], "4": [20, 21, 22]}
    assert labels(batch.keys) == ["1", "1", "2"]


def test_names_follow_a_keyword_in_a_comment():
    batch = read("#! FIELDS time p.x p.y\n#! SET a b\n 0.0 0.5 1.0\n 2.0 0.1 1.5\n")
    assert columns(batch) == {"p.x": [0.5, 0.1], "p.y": [1, 1.5]}
    assert times(batch) == [0, 2 * 10**9]


@pytest.mark.parametrize("header", ["0,1,2", "t,400,410"])
def test_a_header_may_be_numbers(header):
    assert len(read(f"{header}\n0.5,1.5,2.5\n0.6,1.6,2.6\n")) == 2


def test_a_name_may_be_a_word_that_is_also_a_reading():
    assert columns(read("No,on,flow\n-,-,l/s\n5,off,1.5\n")) == {"No": [5], "on": [0], "flow": [1.5]}


def test_a_first_line_that_is_cut_short_does_not_set_the_width():
    assert feed(["5 3\n", "1 2.5 3\n", "2 3.5 4\n"]).values.tolist() == [[1, 2.5, 3], [2, 3.5, 4]]


def test_a_header_may_lack_a_cell_for_the_row_numbers():
    assert columns(read('"a" "b"\n"1" 0.5 7\n"2" 0.6 8\n')) == {"a": [0.5, 0.6], "b": [7, 8]}


def test_an_interval_above_the_header_gives_the_time():
    head = "Date\t2013/08/30\t\nTime\t09:18:17,5\t\nX_Dimension\tTime\tTime\t\nDelta_X\t0.25\t0.25\t\n"
    batch = read(head + "X_Value\ta\tb\tComment\n\t1\t2\n\t3\t4\n")
    assert columns(batch) == {"a": [1, 3], "b": [2, 4]}
    assert times(batch) == instants("2013-08-30T09:18:17.5", "2013-08-30T09:18:17.75")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"2024-03-01 10:00:05,1", "columns"),
        (b"2024-03-01 10:00:05,1,2,3", "columns"),
        (b'2024-03-01 10:00:05,"1', "columns"),
        (b"garbage", "columns"),
        (b"yesterday,1,2", "time"),
        (b"2024-02-30 10:00:05,1,2", "time"),
        (b",1,2", "time"),
        (b"2024-03-01 10:00:05,,n/a", "empty"),
        (b"2024-03-01 10:00:05,1,\xff", "encoding"),
        pytest.param(b"1," * limits.RECORD_BYTES, "size", id="long"),
    ],
)
@pytest.mark.parametrize("place", [1, 2])
def test_a_bad_record_is_counted_with_its_line_and_the_rest_is_read(line, reason, place):
    lines = CLEAN.encode().splitlines(keepends=True)
    lines.insert(place, line + b"\n")
    for batch in (read(b"".join(lines)), feed(lines)):
        assert columns(batch) == columns(read(CLEAN))
        assert rejected(batch) == {reason: 1}
        assert batch.rejections[0].example.startswith(f"line {place + 1}: ")


def test_a_key_may_begin_like_a_comment():
    assert labels(read("pump,flow\n#1,1\na,2\n#2,3\n# note\n", key="pump").keys) == ["#1", "a", "#2"]


def test_a_comma_that_may_be_either_mark_is_asked_about():
    text = "a\tb\n1,234\t5\n2,345\t6\n"
    with pytest.raises(UserError, match=r"--decimal \(format.decimal\)"):
        read(text)
    assert columns(read(text, decimal=","))["a"] == [1.234, 2.345]
    assert columns(read(text, decimal="."))["a"] == [1234, 2345]


def test_thousands_are_told_from_fractions_by_the_other_cells():
    assert columns(read("a;b\n1.234;0,5\n2.345,5;1\n"))["a"] == [1234, 2345.5]
    assert columns(read('a,b\n"1,234",0.5\n"2,345.5",1\n'))["a"] == [1234, 2345.5]


def test_another_encoding_is_named():
    data = "pump,heat\nsüd,1\n".encode("cp1252")
    with pytest.raises(UserError, match="--encoding"):
        read(data, key="pump")
    assert labels(read(data, key="pump", encoding="cp1252").keys) == ["süd"]


def test_too_many_columns_are_refused():
    with pytest.raises(UserError, match="limit"):
        read(",".join(["1"] * (limits.COLUMNS + 1)))


def test_a_first_row_with_one_bad_cell_is_not_taken_for_units():
    batch = read("site,people,budget\nNorth,95000,about 1200\nSouth,4900,300\nEast,100,20\n")
    assert columns(batch) == {"people": [95000, 4900, 100], "budget": [None, 300, 20]}
