import numpy as np
import pytest

from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.inference.features import choose_features
from tests.support.decoding import columns, labels, read


@pytest.mark.parametrize(
    "cell", ["", "null", "NaN", "inf", "-Inf", "n/a", "#N/A", "unavailable", "-", "5abc", "1e999"]
)
def test_a_missing_reading_costs_no_row(cell):
    assert columns(read(f"a,b\n1,1\n{cell},2\n3,3\n")) == {"a": [1, None, 3], "b": [1, 2, 3]}


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ('"2.5"', 2.5),
        (" 2.5 ", 2.5),
        ("+2", 2),
        ("\u22122", -2),
        ("1.5D+02", 150),
        ("45 %", 45),
        ("1 234.5", 1234.5),
        ("true", 1),
        ("FALSE", 0),
        ("ON", 1),
        ("off", 0),
    ],
)
def test_numbers_are_read_as_people_write_them(cell, number):
    assert columns(read(f"a,b\n7.5,1\n{cell},2\n"))["a"] == [7.5, number]


def test_floats_keep_every_bit():
    values = np.random.default_rng(0).normal(size=(200, 2)) * [1e-9, 1e9]
    assert (read("".join(f"{a!r},{b!r}\n" for a, b in values.tolist())).values == values).all()


def test_keys_stay_text():
    assert labels(read("unit,a\n007,1\n7,2\n7.0,3\n 7 ,4\n", key="unit").keys) == ["007", "7", "7.0", "7"]


def test_states_are_text_where_one_and_one_point_zero_agree():
    batch = read("s,a\n1,1\n1.0,2\n-1,3\n,4\nidle,5\n007,6\n1.000e+00,7\n-1.0,8\n", state="s")
    assert labels(batch.states) == ["1", "1", None, None, "idle", "007", "1", None]
    assert batch.states.names == ("1", "idle", "007")


def test_one_label_a_line_is_a_trajectory():
    assert labels(read("open\nshut\nopen\nopen\n").states) == ["open", "shut", "open", "open"]
    batch = read("3\n3\n-1\n8\n", state=1)
    assert (labels(batch.states), batch.features) == (["3", "3", None, "8"], ())


def test_names_match_whatever_their_case_and_space():
    batch = read('Pump , Flow,"Heat, °C",x\na,1,2,3\n', key="pump", features=" FLOW,heat, °c")
    assert batch.features == ("Flow", "Heat, °C")


@pytest.mark.parametrize("role", ["time", "key", "state", "features", "ignore"])
def test_an_unknown_name_gets_the_nearest(role):
    with pytest.raises(UserError, match=rf"--{role} \(fields.{role}\).*did you mean 'pressure'"):
        read("pressure,b\n1,2\n", **{role: "presure"})


def test_a_row_with_only_its_number_has_no_reading():
    batch = read("#,entry_id,a\n1,11,0.5\n2,12,\n")
    assert (len(batch), batch.features) == (1, ("a",))
    assert "Left out 'entry_id'" in " ".join(batch.notes)


def test_bookkeeping_columns_are_left_out_and_rising_sensors_are_not():
    rng, row = np.random.default_rng(0), np.arange(200.0)
    table = {
        "n": row + 5,
        "cycle": row // 2,
        "frame": row * 100,
        "logged": 1.7e9 + row * 60,
        "uptime": row * 0.1,
        "nothing": row * np.nan,
        "T_bearing": 20 + row * 0.01,
        "meter": rng.integers(0, 4, 200).cumsum(),
        "ramp": row * 5,
        "flat": row * 0,
        "large": 1e9 + rng.normal(size=200),
    }
    values, keys = np.column_stack(list(table.values())), np.arange(200) % 2
    kept, notes = choose_features(list(table), values, keys, FieldsConfig())
    assert kept == ("T_bearing", "meter", "ramp", "flat", "large")
    assert all(repr(name) in " ".join(notes) for name in table.keys() - set(kept))


def test_a_counter_that_is_asked_for_is_kept():
    kept, _ = choose_features(["n"], np.arange(50.0)[:, None], None, FieldsConfig(features=["n"]))
    assert kept == ("n",)


@pytest.mark.parametrize("cell", ["(2.5)", "2.5-"])
def test_a_negative_reading_may_be_written_as_in_a_ledger(cell):
    assert columns(read(f"a,b\n1,1\n{cell},2\n3,3\n"))["a"] == [1, -2.5, 3]
