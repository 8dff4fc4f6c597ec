"""Cells that are not the plain numbers that they seem."""

import numpy as np
import pytest

from bsimon.monitor.errors import UserError
from tests.support.decoding import columns, csv_lines, decoder, json_lines, labels, read

RANDOM = np.random.default_rng(0)
HEAT = RANDOM.normal(20, 1, 200).round(2).tolist()


def beside_a_flow(name, cells):
    return csv_lines([name, "flow"], zip(cells, HEAT, strict=False))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["900 W", "1.10 kW", "2MW", "500 mW"], [900, 1100, 2e6, 0.5]),
        (["1000 B", "1.5 KiB"], [1000, 1536]),
        (["800 ms", "1.2 s", "2 min"], [0.8, 1.2, 120]),
        (["950", "1.25 K", "3 Mil"], [950, 1250, 3e6]),
        (["1013 hPa", "1009 hPa"], [1013, 1009]),
    ],
)
def test_a_prefix_scales_the_number(cells, numbers):
    assert columns(read(beside_a_flow("x", cells)))["x"] == pytest.approx(numbers)


def test_the_unit_can_be_chosen_and_another_quantity_is_missing():
    assert columns(read(beside_a_flow("x", ["900 W", "2 kW", "5 V"]), units={"x": "kW"}))["x"] == [
        0.9,
        2,
        None,
    ]


def test_a_name_may_look_like_a_quantity():
    assert columns(read("time,12V,5 V\n1,11.9,5.1\n2,12.1,5\n")) == {"12V": [11.9, 12.1], "5 V": [5.1, 5]}


@pytest.mark.parametrize(
    ("good", "bad"), [("Good", "Bad"), ("true", "false"), (192, 0), (0, 0x80050000), ("Good", "BadNoData")]
)
def test_a_reading_of_bad_quality_is_missing(good, bad):
    rows = [
        (tag, row, 0 if (tag, row) == ("b", 1) else 5, bad if (tag, row) == ("b", 1) else good)
        for row in range(3)
        for tag in "ab"
    ]
    text = csv_lines(["Tagname", "TimeStamp", "Value", "DataQuality"], rows)
    assert columns(read(text)) == {"a": [5, 5, 5], "b": [5, None, 5]}
    assert columns(read(text, quality="none"))["b"] == [5, 0, 5]


def test_each_sensor_may_have_a_quality_of_its_own():
    assert columns(read("a,a_status,b\n1,Good,2\n0,Bad,3\n")) == {"a": [1, None], "b": [2, 3]}
    assert columns(read("a,a_status\n1,true\n0,false\n")) == {"a": [1, 0], "a_status": [1, 0]}
    assert columns(read("a,a quality,b\n1,Good,2\n0,Bad,3\n")) == {"a": [1, None], "b": [2, 3]}
    records = (
        {"a": {"value": value, "quality": quality}, "b": 2} for value, quality in [(1, "GOOD"), (0, "BAD")]
    )
    assert columns(read(json_lines(records))) == {"a.value": [1, None], "b": [2, 2]}


@pytest.mark.parametrize("code", [-127, -9999, 85, 65535])
def test_a_code_that_stands_apart_from_the_readings_is_missing(code):
    text = beside_a_flow("heat", [code if row % 37 == 5 else own for row, own in enumerate(HEAT)])
    assert columns(read(text))["heat"] == [None if row % 37 == 5 else own for row, own in enumerate(HEAT)]
    assert code in columns(read(text, missing="none"))["heat"]


@pytest.mark.parametrize("rows", [{150}, {0, 1, 2}, set(range(40, 120))])
@pytest.mark.parametrize(
    "code",
    [
        *(-9999.9, 9999, 99999.9, -8888, -99.99, 327.67, -3276.8, -32768, -(2**31), 2**32 - 1),
        *(float(np.float32(-999.9)), float(np.float32(9999.9)), 1e30, -1e30, 9.9e37, "-3.4028235E+38"),
        *("Bad", "#N/A", "I/O Timeout", "+++++", "1.#INF", "-1.#IND", "1.#QNAN0"),
    ],
)
def test_a_code_far_from_the_readings_is_missing_however_often_it_comes(code, rows):
    cells = [code if row in rows else own for row, own in enumerate(HEAT)]
    expected = [None if row in rows else own for row, own in enumerate(HEAT)]
    assert columns(read(beside_a_flow("x", cells)))["x"] == expected
    assert columns(read(json_lines({"x": x, "flow": 1.5} for x in cells)))["x"] == expected


def test_a_code_is_found_far_into_the_sample():
    assert columns(read(csv_lines(["x", "y"], [(x, 1.5) for x in [*HEAT * 50, 9999]])))["x"][-1] is None


@pytest.mark.parametrize(
    "cells",
    [[own * 1e30 for own in HEAT], [*np.round(np.add(HEAT, 75), 2), 99.99], [*range(9000, 9999, 9), 9999]],
)
def test_huge_readings_and_those_that_reach_a_code_are_kept(cells):
    assert columns(read(csv_lines(["x", "y"], [(x, 1.5) for x in cells])))["x"] == cells


def test_a_usual_code_is_missing_in_a_lone_record_and_others_can_be_given():
    assert columns(decoder().document(b'{"a": -127, "b": 7}')) == {"b": [7]}
    assert columns(decoder().document(b'{"a": 9.91e37, "b": 7}')) == {"b": [7]}
    assert columns(decoder(missing=[7]).document(b'{"a": -127, "b": 7}')) == {"a": [-127]}


@pytest.mark.parametrize("cells", [RANDOM.integers(-130, -120, 200).tolist(), [*HEAT[:150], *[85] * 50]])
def test_the_same_number_among_the_readings_or_in_one_stretch_is_a_reading(cells):
    assert columns(read(beside_a_flow("x", cells)))["x"] == cells


def test_an_angle_that_the_header_declares_does_not_jump():
    batch = read("#! FIELDS time d psi\n#! SET min_psi -pi\n#! SET max_psi pi\n 0 1.5 3.1\n 1 1.6 -3.1\n")
    assert columns(batch) == {
        "d": [1.5, 1.6],
        "psi.cos": [np.cos(3.1)] * 2,
        "psi.sin": [np.sin(3.1), -np.sin(3.1)],
    }


def test_so_is_a_direction_that_keeps_crossing_north():
    north, east = (RANDOM.normal(mean, 9, 200).round() % 360 for mean in (0, 90))
    assert read(beside_a_flow("wind_dir", north)).features == ("wind_dir.cos", "wind_dir.sin", "flow")
    assert read(beside_a_flow("wind_dir", east)).features == ("wind_dir", "flow")
    assert read(beside_a_flow("wind_dir", north), angles="none").features == ("wind_dir", "flow")


def test_an_angle_can_be_named():
    assert columns(read("x,y\n90,1\n", angles="x=deg"))["x.sin"] == [1]
    with pytest.raises(UserError, match=r"--angles .* no column 'z'"):
        read("x,y\n90,1\n", angles="z=deg")


def test_a_comment_above_state_labels_is_no_name_of_a_sensor():
    codes = [str(row // 7 % 3) for row in range(60)]
    assert labels(read("# by lump --lag 5\n# macrostates\n" + "\n".join(codes)).states) == codes
