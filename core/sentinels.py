"""Takes a value that stands for "no reading", such as -9999 or 0, for a missing one.

The baseline shows most such sentinels. A logger may also begin to write one later. It is then known by coming
again and again, exactly the same, mostly in lone rows, and far outside the baseline's range with nothing in
between. A sensor at the end of its scale may do that too, so a longer run of the value is taken as read.
"""

import math

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.drift.readings import LEAST, METER, MOST
from bsimon.core.jit import inline, kernel
from bsimon.core.model import Model
from bsimon.core.pieces import Pieces
from bsimon.core.screening import FEW_READINGS, FEWEST_SENTINELS
from bsimon.core.simd import WIDTH, any_above, less, load, maximum, minimum, pad, splat, total
from bsimon.core.slots import SlotArrays

# What is kept of each sensor's last far reading: its value, in how many rows and separate runs it has come,
# and the first and last row of the latest run.
_VALUE, _ROWS, _RUNS, _FIRST, _LAST = range(5)
_LONGEST_RUN = 3


class Sentinels:
    def __init__(self, model: Model) -> None:
        scaler, constants = model.scaler, model.incidents.detector.readings.constants
        self.state = SlotArrays(suspects=((len(scaler.centre), _LAST + 1), np.float64))
        least, most = constants[[LEAST, MOST]]
        # A sensor with few levels repeats itself by nature, and a meter leaves any range.
        is_fine = (most - least >= FEW_READINGS * pad(scaler.resolution, np.inf)) & (constants[METER] == 0)
        reach = np.where(is_fine, most - least, np.inf)
        self._bounds = np.array([least - reach / 2, most + reach / 2, least - reach, most + reach])
        """(4, D) beyond the first pair a reading is far, and beyond the second it may be a sentinel."""
        self._known = [entry for entry in enumerate(model.sentinels.tolist()) if entry[1] == entry[1]]

    def blank(self, pieces: Pieces, values: Floats, order: Ints, points: Floats) -> bool:
        """Put NaN for them in `points`, which are `values[order]`, standardised.

        Returns whether any reading may now be missing.
        """
        for feature, sentinel in self._known:
            points[values[order, feature] == sentinel, feature] = np.nan
        return _blank_new(self._bounds, self.state["suspects"], pieces, points)


@inline
def _is_sentinel(suspect: Floats, reading: float, may_be: bool, row: int) -> bool:
    """Count a far reading. A sensor keeps the first sentinel that it has shown."""
    is_known = suspect[_RUNS] >= max(FEWEST_SENTINELS, suspect[_ROWS] / 2)
    if reading != suspect[_VALUE]:
        if is_known:
            return False
        suspect[_VALUE], suspect[_ROWS], suspect[_RUNS] = reading, 0, 0
    if row != suspect[_LAST] + 1:
        suspect[_FIRST], suspect[_RUNS] = row, suspect[_RUNS] + may_be
    suspect[_LAST], suspect[_ROWS] = row, suspect[_ROWS] + (not is_known)
    return bool(is_known and row - suspect[_FIRST] < _LONGEST_RUN)


@inline
def _is_ordinary(bounds: Floats, points: Floats, start: int, stop: int) -> bool:
    """Whether none of these rows has a reading that is far or missing."""
    for lane in range(0, points.shape[1], WIDTH):
        least, most, sums = splat(np.inf), splat(-np.inf), splat(0.0)
        for row in range(start, stop):
            point = load(points, (row, lane))
            least, most, sums = minimum(least, point), maximum(most, point), sums + point
        is_far = any_above(load(bounds, (0, lane)), least) or any_above(most, load(bounds, (1, lane)))
        if is_far or math.isnan(total(sums)):
            return False
    return True


@kernel
def _blank_new(bounds: Floats, suspects: Floats, pieces: Pieces, points: Floats) -> bool:
    any_odd = False
    for piece in range(len(pieces.slot)):
        if _is_ordinary(bounds, points, pieces.start[piece], pieces.stop[piece]):
            continue
        any_odd = True
        for row in range(pieces.start[piece], pieces.stop[piece]):
            far = splat(0.0)
            for lane in range(0, points.shape[1], WIDTH):
                point = load(points, (row, lane))
                far += less(point, load(bounds, (0, lane))) + less(load(bounds, (1, lane)), point)
            for sensor in range(suspects.shape[1] if any_above(far, 0.0) else 0):
                reading, number = points[row, sensor], pieces.row[piece] - pieces.stop[piece] + row
                is_far = reading < bounds[0, sensor] or reading > bounds[1, sensor]
                may_be = reading < bounds[2, sensor] or reading > bounds[3, sensor]
                if is_far and _is_sentinel(suspects[pieces.slot[piece], sensor], reading, may_be, number):
                    points[row, sensor] = np.nan
    return any_odd
