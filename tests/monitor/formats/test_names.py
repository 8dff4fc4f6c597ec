import pytest

from bsimon.monitor.formats.names import respelled


@pytest.mark.parametrize(
    ("given", "known", "expected"),
    [
        ((" Oil  TEMP ", "new"), ("gone", "oil temp"), ("oil temp", "new")),
        (("t", "T"), ("T",), ("t", "T")),
        (("Id",), ("ID", "id"), ("Id",)),
        (("ID", "id"), ("Id",), ("ID", "id")),
        (("ID", "id"), ("Id", "id"), ("Id", "id")),
    ],
)
def test_a_name_takes_a_known_spelling_only_where_that_is_unambiguous(given, known, expected):
    assert respelled(given, known) == expected
