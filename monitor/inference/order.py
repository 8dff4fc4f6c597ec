"""Whether records come in the order of their times."""

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.formats.readings import RawReadings


def steps_within(values: Ints | Floats, codes: Ints) -> Floats:
    """From each value to the next with the same code."""
    order = np.argsort(codes, kind="stable")
    return np.asarray(np.diff(values[order])[np.diff(codes[order]) == 0], float)


def runs_forward(readings: RawReadings) -> bool:
    """Whether every stamp is later than the one before it in its series."""
    times = readings.batch.times
    return times is None or bool(
        (times[1:] > times[:-1]).all() or (steps_within(times, readings.series.codes) > 0).all()
    )


def is_newest_first(readings: RawReadings) -> bool:
    """Whether time, within each series, runs mostly backwards over the first rows."""
    times = readings.batch.times
    if times is None or (times[1:] >= times[:-1]).all():
        return False
    steps = steps_within(times[:50_000], readings[:50_000].series.codes)
    return bool(np.count_nonzero(steps < 0) > max(1, 3 * int(np.count_nonzero(steps > 0))))


def wrap_of(times: Ints) -> int:
    """Where the oldest row is, if a full log has gone on to write over its first rows. Otherwise 0.

    A clock that was set back leaves times that overlap, or a gap; in a wrapped log the ends meet.
    """
    if len(times) < 6 or times[-1] > times[0]:
        return 0
    steps = np.diff(times)
    at = int(steps.argmin()) + 1
    longest = max(steps.max(), 10 * np.median(steps))
    meets = 0 <= times[:at].min() - times[at:].max() <= longest
    return at if meets and steps[at - 1] < 0 and np.mean(steps < 0) < 0.2 else 0
