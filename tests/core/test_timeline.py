import numpy as np
import pytest

from bsimon.core.timeline import EARLY, HELD, HOUR, LATE, NO_TIME, RESET, Timeline

SECOND = 10**9
START = 1_700_000_040 * SECOND
YEAR_2099 = 4_080_000_000 * SECOND


def regular(count, gap=SECOND):
    return START + gap * np.arange(count)


def timeline(timed=True):
    line = Timeline(timed, HOUR if timed else None, 60 * SECOND if timed else 1)
    line.reserve(4)
    return line


def place(stamps, timed=True):
    return timeline(timed).place(np.zeros(len(stamps), np.int64), np.array(stamps), final=True)


@pytest.mark.parametrize("timed", [True, False])
def test_orderly_stamps_are_the_clock(timed):
    placed = place(regular(100), timed)
    assert np.array_equal(placed.clock, regular(100))
    assert not placed.breaks.any()


@pytest.mark.parametrize("timed", [True, False])
def test_equal_and_slightly_late_stamps_are_kept(timed):
    stamps = regular(100)
    stamps[[20, 21]] = stamps[[21, 20]]
    stamps[50] = stamps[49]
    stamps[70] -= 3 * SECOND
    placed = place(stamps, timed)
    assert np.array_equal(placed.order, np.arange(100))
    assert np.array_equal(placed.clock, np.maximum.accumulate(stamps))


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("where", [0, 1, 50, 99])
@pytest.mark.parametrize(("stamp", "fate"), [(YEAR_2099, EARLY), (0, LATE)])
def test_a_wild_stamp_is_refused_and_leaves_no_trace(timed, where, stamp, fate):
    placed = place(np.insert(regular(99), where, stamp), timed)
    assert placed.fate[where] == fate
    assert np.array_equal(placed.clock, regular(99))
    assert not placed.breaks.any()


def test_a_late_row_is_refused_only_beyond_the_allowance():
    stamps = regular(100)
    stamps[30] -= HOUR // 2
    stamps[60] -= 2 * HOUR
    placed = place(stamps)
    assert np.array_equal(placed.order, np.delete(np.arange(100), 60))
    assert placed.fate[60] == LATE


def test_without_durations_no_order_of_plausible_stamps_loses_a_row():
    stamps = np.random.default_rng(0).permutation(regular(5000, 8 * HOUR))
    placed = place(stamps, timed=False)
    assert np.array_equal(placed.order, np.arange(5000))
    assert (placed.clock[1:] >= placed.clock[:-1]).all()


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("pause", [60 * SECOND, 72 * HOUR])
@pytest.mark.parametrize("where", [50, 99])
def test_a_real_gap_is_followed_and_is_a_break(timed, pause, where):
    stamps = regular(100)
    stamps[where:] += pause
    placed = place(stamps, timed)
    assert np.array_equal(placed.clock, stamps)
    assert np.flatnonzero(placed.breaks).tolist() == [where]


@pytest.mark.parametrize("seconds", [1, 60, 300, 900, 1800])
def test_the_repeated_autumn_hour_loses_no_rows(seconds):
    stamps = regular(8000, seconds * SECOND)
    stamps[4000:] -= HOUR
    placed = place(stamps)
    assert np.array_equal(placed.order, np.arange(8000))
    assert (np.diff(placed.clock) >= 0).all()


@pytest.mark.parametrize("jump", [-24 * HOUR, -START, YEAR_2099 - START])
def test_after_a_reset_the_clock_runs_on_in_phase_with_the_stamps(jump):
    stamps = regular(200)
    stamps[100:] += jump
    placed = place(stamps)
    assert np.flatnonzero(placed.fate == RESET).tolist() == [100]
    assert 0 < placed.clock[100] - placed.clock[99] <= 60 * SECOND
    assert not ((placed.clock - stamps) % (60 * SECOND)).any()


def test_a_seam_is_a_break_and_may_go_back_at_once():
    line, slots = timeline(), np.zeros(10, np.int64)
    first = line.place(slots, regular(10))
    line.seam(1)
    second = line.place(slots, regular(10) - 5 * HOUR)
    assert second.breaks.tolist() == [True] + [False] * 9
    assert second.clock[0] > first.clock[-1]


def test_rows_without_stamps_pass():
    assert np.array_equal(place([NO_TIME] * 5, timed=False).number, np.arange(5))


@pytest.mark.parametrize("seed", range(10))
def test_batching_does_not_matter(seed):
    random = np.random.default_rng(seed)
    slots = random.integers(4, size=2000)
    steps = random.choice([1, 0, -2, 9000, -9000], 2000, p=[0.9, 0.05, 0.04, 0.005, 0.005])
    stamps = START + SECOND * np.cumsum(steps)
    stamps[random.integers(2000, size=20)] = random.choice([0, YEAR_2099, START], 20)
    whole = timeline().place(slots, stamps)

    line, held, order, clock = timeline(), np.zeros(0, np.int64), [], []
    for part in np.split(np.arange(2000), np.sort(random.integers(2000, size=500))):
        rows = np.concatenate([held, part])
        placed = line.place(slots[rows], stamps[rows])
        held = rows[placed.fate == HELD]
        order += rows[placed.order].tolist()
        clock += placed.clock.tolist()
    assert order == whole.order.tolist()
    assert clock == whole.clock.tolist()
    assert all((np.diff(whole.clock[slots[whole.order] == slot]) >= 0).all() for slot in range(4))
