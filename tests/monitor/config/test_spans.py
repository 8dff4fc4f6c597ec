import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsimon.core.span import Span
from bsimon.monitor.config.spans import SECOND, describe_span, parse_span


@pytest.mark.parametrize("text", [2000, "2000", "2_000", " 2000 rows "])
def test_a_bare_number_counts_rows(text):
    assert parse_span(text) == Span(2000)


@pytest.mark.parametrize("text", ["90m", "1h30m", "1h 30m", "1.5h", "1.5H", "90 min", "5400s", "5400000ms"])
def test_spellings_of_a_duration_agree(text):
    assert parse_span(text) == Span(5400 * SECOND, timed=True)


@pytest.mark.parametrize("text", ["", "0", "0s", "-5", "-5m", "2.5", "10x", "m", "10M", "1h30", "99999999d"])
def test_what_is_no_length_is_refused(text):
    with pytest.raises(ValueError, match=r"duration such as|more than zero|too long"):
        parse_span(text)


@settings(derandomize=True, deadline=None)
@given(st.builds(Span, st.integers(1, 2**62), st.booleans()))
def test_a_described_span_reads_back(span):
    assert parse_span(describe_span(span)) == span
