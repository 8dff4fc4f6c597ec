"""Rows that have more cells than their header."""

import numpy as np
import pytest

from bsimon.monitor.errors import UserError
from tests.support.decoding import columns, csv_lines, feed, read, rejected

FLOW, HEAT, FAN = np.random.default_rng(0).normal([50, 20, 900], 1, (200, 3)).round(2).T.tolist()
HEADER = ["time", "flow", "heat"]
ROWS = [[f"2025-03-01T{row // 60:02}:{row % 60:02}", FLOW[row], HEAT[row]] for row in range(200)]


def with_fan(rows, place=3):
    return [[*own[:place], FAN[row], *own[place:]] if row in rows else own for row, own in enumerate(ROWS)]


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("rows", [range(10, 200), range(100, 200), range(195, 200), range(120, 150)])
def test_a_cell_that_is_added_at_the_end_is_a_further_column(rows, separator):
    batch = read(csv_lines(HEADER, with_fan(rows), separator))
    fan = [own if row in rows else None for row, own in enumerate(FAN)]
    assert (columns(batch), rejected(batch)) == ({"flow": FLOW, "heat": HEAT, "unnamed_4": fan}, {})
    assert any("gained cells" in note for note in batch.notes)


def test_without_a_header_it_is_called_by_its_position():
    assert columns(read(csv_lines(None, with_fan(range(120, 200)))))["4"][120:] == FAN[120:]


def test_row_by_row_it_takes_three_to_show_that_they_are_no_bad_ones():
    batch = feed(csv_lines(HEADER, with_fan(range(100, 200))).splitlines(True), through_state=True)
    assert (columns(batch)["flow"], rejected(batch)) == (FLOW[:100] + FLOW[102:], {"columns": 2})


@pytest.mark.parametrize(
    ("rows", "place"), [(range(150, 200), 1), (range(150, 200), 2), (range(5, 200, 9), 3)]
)
def test_readings_are_never_shifted_and_lone_wide_rows_are_bad(rows, place):
    batch = read(csv_lines(HEADER, with_fan(rows, place)))
    assert columns(batch)["heat"] == [own for row, own in enumerate(HEAT) if row not in rows]
    assert rejected(batch) == {"columns": len(rows)}


def test_if_no_row_fits_the_header_nothing_shows_which_cell_it_lacks():
    with pytest.raises(UserError, match="line 2: expected 3 cells but found 4"):
        read(csv_lines(HEADER, with_fan(range(200))))


def test_a_remark_after_the_readings_costs_no_row():
    batch = read(csv_lines(HEADER, [own + ["door open"] * (row % 50 == 7) for row, own in enumerate(ROWS)]))
    assert (columns(batch), rejected(batch)) == ({"flow": FLOW, "heat": HEAT}, {})
