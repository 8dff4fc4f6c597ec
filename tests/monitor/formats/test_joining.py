import pytest

from tests.support.decoding import columns, content, feed, labels, read, times


def long_table(readings):
    return ["tag,time,value\n", *(f"{tag},{time},{value}\n" for tag, time, value in readings)]


FAST = [("fast", second, second) for second in range(6)]
SLOW = [("slow", 0, 10), ("slow", 3, 13)]


@pytest.mark.parametrize("readings", [FAST + SLOW, SLOW + FAST])
def test_the_fastest_sensor_sets_the_pace_and_slower_ones_are_held(readings):
    batch = read("".join(long_table(readings)))
    assert columns(batch) == {"fast": [0, 1, 2, 3, 4, 5], "slow": [10, 10, 10, 13, 13, 13]}
    assert times(batch) == [second * 10**9 for second in range(6)]


@pytest.mark.parametrize("given", [{}, {"grid": 2}])
def test_joining_does_not_depend_on_batches(given):
    lines = long_table(sorted(SLOW + FAST, key=lambda reading: reading[1]))
    assert content(feed(lines, through_state=True, **given)) == content(read("".join(lines), **given))


def test_a_grid_takes_the_last_reading_of_each_stretch():
    batch = read("".join(long_table(FAST + SLOW)), grid=2)
    assert columns(batch) == {"fast": [1, 3, 5], "slow": [10, 13, 13]}
    assert times(batch) == [0, 2 * 10**9, 4 * 10**9]


def test_a_value_is_held_for_a_bounded_time():
    assert columns(read("".join(long_table(FAST + SLOW)), hold=1))["slow"] == [10, 10, None, 13, 13, None]
    readings = [(tag, second, 1) for second in range(40) for tag in ("alive", "dies")[: 1 + (second < 20)]]
    assert columns(read("".join(long_table(readings))))["dies"] == [1] * 30 + [None] * 10


def test_a_sensor_that_says_it_is_unavailable_is_not_held():
    readings = [*FAST[:3], ("b", 0, 5), ("b", 1, "unavailable")]
    assert columns(read("".join(long_table(readings))))["b"] == [5, None, None]


def test_each_stream_is_joined_by_itself():
    batch = read("pump,tag,time,value\na,x,0,1\nb,x,0,2\na,y,0,3\nb,y,0,4\n", key="pump")
    assert (columns(batch), labels(batch.keys)) == ({"x": [1, 2], "y": [3, 4]}, ["a", "b"])


def test_features_choose_among_the_tags():
    assert read("".join(long_table(FAST + SLOW)), features=["SLOW"]).features == ("slow",)


def test_a_column_given_as_the_key_names_no_sensors():
    assert columns(read("".join(long_table(SLOW)), key="tag")) == {"value": [10, 13]}
