import numpy as np
import pytest

from bsimon.core.panes import GRAINS, Panes
from bsimon.core.span import Span


def cut(window, step, rows=None, times=None, start=None):
    panes = Panes(window, step)
    panes.reserve(1)
    if start:
        panes.start(0, *start)
    return panes.cut(np.zeros(rows or len(times), np.int64), None if times is None else np.array(times))


def test_a_new_stream_closes_its_first_window_after_one_step():
    pieces = cut(Span(100), Span(30), rows=100)
    assert pieces.row[pieces.closes].tolist() == [30, 60, 90]
    assert pieces.closed_by[pieces.closes].tolist() == [29, 59, 89]


def test_panes_end_where_windows_start_and_where_they_end():
    pieces = cut(Span(100), Span(30), rows=100)
    assert pieces.row[pieces.seals].tolist() == [20, 30, 50, 60, 80, 90]


def test_a_primed_stream_closes_its_first_window_one_step_after_its_baseline():
    pieces = cut(Span(100), Span(30), rows=170, start=(407, 100))
    assert pieces.row[pieces.closes].tolist() == [437, 467]


def test_a_window_of_time_waits_for_a_later_row():
    pieces = cut(Span(30, True), Span(10, True), times=[3, 9, 9, 10, 19])
    assert pieces.row[pieces.closes].tolist() == [3]
    assert pieces.time[pieces.closes].tolist() == [9]
    assert pieces.closed_by[pieces.closes].tolist() == [3]


def test_a_long_gap_closes_one_window():
    pieces = cut(Span(30, True), Span(10, True), times=[1, 2, 10**15, 10**15 + 1])
    assert pieces.row[pieces.closes].tolist() == [2]


def test_no_window_of_time_lies_wholly_in_the_baseline():
    pieces = cut(Span(30, True), Span(10, True), times=[5, 15, 25, 35, 45], start=(50, 3))
    assert pieces.row[pieces.closes].tolist() == [51]


@pytest.mark.parametrize(
    ("window", "step"), [(Span(50_000), Span(7000, True)), (Span(50_000, True), Span(7000))]
)
def test_with_mixed_units_a_long_window_is_short_by_less_than_a_grain(window, step):
    pieces = cut(window, step, times=np.arange(100_000))
    for horizon, row in zip(pieces.horizon[pieces.closes], pieces.row[pieces.closes], strict=True):
        held = row - pieces.pane[pieces.pane >= horizon].min()
        assert 0 <= min(row, 50_000) - held <= 50_000 / GRAINS


def test_a_duration_needs_times():
    with pytest.raises(ValueError, match="needs a time"):
        cut(Span(10, True), Span(1), rows=5)
