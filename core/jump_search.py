"""Finds the jumps behind an incident of a machine with one mode, and measures them.

The detector may blame a sensor that only echoes the jump, so those that are tied to it are tried too.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.correction import take
from bsimon.core.groups import mean_of_present
from bsimon.core.jumps import OFFSET, USUAL, Jumps, Relations, follow
from bsimon.core.quantiles import median
from bsimon.core.step_search import LEAD_ROWS, Past

_MOST_JUMPS = 3
_LATE_ROWS = 4
"""How far before the onset a sensor's further jump is sought, so as not to find its last one again."""
_TIED = 0.2
"""The least weight of one sensor in the prediction of another."""
_SPANS = (1, 2, 4, 8, 16, 32)
"""A jump is measured between the means of so many rows on either side. The three surest measures count."""
_FEWEST_CALM, _MOST_CALM = 16, 256
"""The rows before a jump show how sure each measure is."""
_LEVEL_ROWS = 8
_UNCERTAINTY = 0.9
"""The quantile of a measure, among those rows, that is taken for its uncertainty."""
_CLEAR = 3.0
"""What is this many times its uncertainty is no chance."""
_NOISIER = 1.5
"""The median move after a jump may be this many times that quantile of the moves before it."""
_GROWN = 0.25
"""A fault that has since grown by this part is more than a jump."""
_LEAST_DOUBT = 1e-3
"""As a part of the size."""
_ROUNDING = 1e-4
"""Past rows are kept in single precision."""


class FoundJump(NamedTuple):
    sensor: int
    at: int
    """The place of its first row."""
    size: float
    doubt: float
    clarity: float
    """The size, in uncertainties."""


class _Series(NamedTuple):
    """One sensor's rows while its machine runs. The error of one that is off says nothing."""

    places: Ints
    readings: Floats
    errors: Floats

    @staticmethod
    def of(relations: Relations, points: Floats, sensor: int) -> "_Series":
        errors, repeats = relations.errors(points, sensor), _repeats(points[:, sensor])
        is_off = (repeats | np.roll(repeats, -1)) & np.isfinite(relations.rests[sensor])
        places = np.flatnonzero(np.isfinite(errors) & ~is_off)
        return _Series(places, points[places, sensor], errors[places])

    def count_before(self, place: int) -> int:
        return int(np.searchsorted(self.places, place))

    def level_before(self, index: int) -> float:
        return float(median(self.errors[:index][-_FEWEST_CALM:]))


def find_jumps(
    relations: Relations, past: Past, blamed: Flags, free: Flags, known: Jumps | None, swings: Floats
) -> tuple[Jumps, list[FoundJump]] | None:
    """The `known` jumps with those that are new, and the new ones; None if there is none.

    The flags are (d,): only `free` sensors may have jumped. `swings` become their figure SWING.
    """
    points, found = past.points.copy(), list[FoundJump]()
    suspects = free & (blamed | (np.abs(relations.weights[blamed]) > _TIED).any(axis=0))
    offsets = np.zeros(points.shape[1])
    firsts = np.full(len(free), past.first - LEAD_ROWS)
    if known:
        firsts[known.sensors] = past.first - _LATE_ROWS
        offsets[known.sensors] = known.figures[:, OFFSET]
        points -= offsets
    while len(found) < _MOST_JUMPS:
        jumps = (
            _jump_of(relations, points, firsts[each], each) for each in np.flatnonzero(suspects).tolist()
        )
        jumps = (each for each in jumps if each and _explains(relations, points, each, blamed))
        if not (jump := max(filter(None, jumps), key=lambda each: each.clarity, default=None)):
            break
        sensor, own = jump.sensor, points.copy()
        own[:, sensor] += offsets[sensor]
        if more := _with_jump(relations, known, jump, own, float(swings[sensor])):
            known, suspects = more, suspects & blamed
            found.append(jump)
            points[jump.at :, sensor] -= jump.size
        suspects[sensor] = False
    return (known, found) if known and found else None


def _with_jump(
    relations: Relations, known: Jumps | None, jump: FoundJump, points: Floats, swing: float
) -> Jumps | None:
    """None if it stays within what was accepted before. The sensor's own `points` must be uncorrected."""
    series, ends, start = _Series.of(relations, points, jump.sensor), np.zeros(2), 0.0
    at = series.count_before(jump.at)
    if known and (is_own := known.sensors == jump.sensor).any():
        ends, moved = known.ends[is_own][0], series.level_before(at) - known.figures[is_own, USUAL].item()
        start = min(*ends, 0.0, key=lambda end: abs(end - moved))
    usual, end = series.level_before(at) - start, start + jump.size
    if ends[0] - _GROWN * abs(jump.size) < end < ends[1] + _GROWN * abs(jump.size):
        return None
    moves = (
        max(np.abs(np.diff(each[:at][-_MOST_CALM:])).mean(), _LEAST_DOUBT * abs(jump.size))
        for each in (series.readings, series.errors)
    )
    level = series.readings[min(at, len(series.readings) - 1)] - end
    own = Jumps.of(
        np.array([jump.sensor]),
        np.array([[min(ends[0], end), max(ends[1], end)]]),
        np.array([[end, usual, usual, swing, *moves, relations.zeros[jump.sensor], level]]),
    )
    follow(relations, own, points[jump.at :].copy())
    others = take(known, known.sensors != jump.sensor) if known else None
    return Jumps._make(map(np.concatenate, zip(others, own, strict=True))) if others else own


def _jump_of(relations: Relations, points: Floats, first: int, sensor: int) -> FoundJump | None:
    series = _Series.of(relations, points, sensor)
    if len(series.places) < _FEWEST_CALM:
        return None
    earliest = max(int(first), int(series.places[_FEWEST_CALM - 1]) + 1)
    from_rest, zero = points[:, sensor] - relations.rests[sensor], float(relations.zeros[sensor])
    return _by_rest(series, from_rest, earliest, sensor) or _by_moves(series, earliest, sensor, zero)


def _by_rest(series: _Series, from_rest: Floats, earliest: int, sensor: int) -> FoundJump | None:
    """A machine that is off gives the size exactly, as a new reading that repeats."""
    is_new = (np.abs(from_rest) > _ROUNDING) & ~np.isin(from_rest, from_rest[:earliest])
    sizes, counts = np.unique(from_rest[_repeats(from_rest) & is_new], return_counts=True)
    if not len(sizes):
        return None
    size = float(sizes[counts.argmax()])
    at = int(np.argmax(from_rest == size))
    first, stop = series.count_before(earliest), series.count_before(at)
    shifts = series.errors - series.level_before(first)
    # The rows in which it runs tell that from a sensor that has frozen, unless it was off all along.
    running = shifts[stop:] if len(shifts) - stop >= _LEVEL_ROWS else shifts[:stop][-_LEVEL_ROWS // 2 :]
    was_off = abs(from_rest[at - 1]) <= _ROUNDING and len(shifts) - stop < _LEVEL_ROWS
    clarity = abs(size) / max(_measured(series.errors[:first], first - 1, 1)[0], _LEAST_DOUBT * abs(size))
    if not (was_off or abs(median(running) - size) < abs(size) / 2) or clarity < 1:
        return None
    is_nearer = np.sign((shifts[first:stop] - size / 2) * size)
    onset = first + int(np.append(0, np.cumsum(is_nearer)).argmin())
    return FoundJump(sensor, int(series.places[onset]) if onset < stop else at, size, 0.0, clarity)


def _by_moves(series: _Series, earliest: int, sensor: int, zero: float) -> FoundJump | None:
    (places, readings, errors), first = series, series.count_before(earliest)
    moves, error_moves = np.diff(readings, prepend=np.nan), np.diff(errors, prepend=np.nan)
    # Another sensor's jump shows in the error, and the machine's own in the reading. The sensor's is in both.
    shared = np.minimum(np.abs(moves), np.abs(error_moves)) * (moves * error_moves > 0)
    if len(shared) < first + 2:
        return None
    at = first + int(shared[first:-1].argmax())
    # A longer span may reach another jump, and then disagrees with the shortest.
    leeway, rough = _measured(errors, at, 1)
    measures = (_measured(each, at, span) for each in (errors, readings) for span in _SPANS)
    surest = np.array(sorted(each for each in measures if abs(each[1] - rough) <= _CLEAR * leeway)[:3])
    size = float(np.median(surest[:, 1]))
    doubt = max(float(surest[0, 0]), _LEAST_DOUBT * abs(size))
    is_alone = abs(moves[at] - size) < max(_CLEAR * _measured(readings, at, 1)[0], abs(size) / 2)
    if not (is_alone and min(abs(size), shared[at]) > _CLEAR * doubt):
        return None
    # It may be an offset or a gain.
    shares = np.ones(len(errors) - at), (readings[at:] - zero) / (readings[at] - zero or np.nan)
    is_all = any(_is_all(series, at, size, each) for each in shares)
    return FoundJump(sensor, int(places[at]), size, doubt, abs(size) / doubt) if is_all else None


def _is_all(series: _Series, at: int, size: float, shares: Floats) -> bool:
    """Whether a jump has lasted, and has neither grown nor brought noise. Each row has a share of it."""
    errors = series.errors - series.level_before(at)
    left, strays = errors[at:] - size * shares, np.quantile(np.abs(errors[:at][-_MOST_CALM:]), _UNCERTAINTY)
    most_move = _NOISIER * _measured(errors, at, 1)[0] + _GROWN * abs(size) * (len(left) < 2 * _LEVEL_ROWS)
    return bool(
        abs(np.median(left[: _LEVEL_ROWS // 2])) < abs(size) / 2
        and np.median(left[-_LEVEL_ROWS:]) * np.sign(size) <= _GROWN * abs(size) + strays
        and np.median(np.abs(np.diff(left))) <= most_move
    )


def _explains(relations: Relations, points: Floats, jump: FoundJump, blamed: Flags) -> bool:
    """Whether it is a blamed sensor's own, or accounts for much of how the error of one has moved."""
    rows = points[max(jump.at - _LEVEL_ROWS, 0) : jump.at + _LEVEL_ROWS]
    before = min(jump.at, _LEVEL_ROWS)
    for sensor in np.flatnonzero(blamed).tolist():
        errors = relations.errors(rows, sensor)[:, None]
        moved = (mean_of_present(errors[before:]) - mean_of_present(errors[:before])).item()
        echo = -relations.weights[sensor, jump.sensor] * jump.size
        if sensor == jump.sensor or abs(moved - echo) < abs(moved) * 3 / 4:
            return True
    return False


def _measured(values: Floats, at: int, span: int) -> tuple[float, float]:
    """How uncertain the jump to row `at` is, by the means of `span` rows; and its size."""
    first = max(at - _MOST_CALM, 0)
    if at + span > len(values) or at - first < 4 * span:
        return np.inf, np.nan
    means = np.convolve(values[first : at + span], np.full(span, 1 / span), "valid")
    jumps = means[span:] - means[:-span]
    return float(np.quantile(np.abs(jumps[: 1 - 2 * span]), _UNCERTAINTY)), float(jumps[-1])


def _repeats(readings: Floats) -> Flags:
    return np.asarray(np.diff(readings, prepend=np.nan) == 0)
