"""Finds what in a baseline is not steady, healthy behaviour: outliers, a fault, sensors that wander."""

from itertools import pairwise

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.groups import group_means, mean_of_present, without_means
from bsimon.core.quantiles import median

_GAP = 10.0
_ABSURD_GAP = 1e4
_MOST_OUTLIERS = 0.1
FEW_READINGS = 20
FEWEST_SENTINELS = 3

_FINE = 4
_FEWEST_CYCLES = 2.5
_ONE_WAVE = 0.65
_SLOW_SHARE = 0.3
_SMOOTH = {16: 1.0, 32: 0.7}
"""Von Neumann's ratio for so many blocks: 2 if they are independent, and below these for a random walk."""

_FAULT_BLOCKS = 40
_FAULT_DISTANCE = 8.0
_HABIT_ROWS = 1000
_MOST_FAULTY = 0.3
_ONE_SENSOR = 0.8
_ALIKE = 2.0


def find_outliers(values: Floats, states: Ints | None) -> Flags:
    """Rows with a reading that a wide, empty gap parts from the rest of its column."""
    outliers = np.zeros(len(values), bool)
    for column in values.T:
        rows = column == column
        if len(readings := column[rows]) < FEW_READINGS:
            continue
        ranked = np.sort(readings)
        for extremes in (ranked[:FEWEST_SENTINELS], ranked[-FEWEST_SENTINELS:]):
            if extremes[0] == extremes[-1]:  # It comes often enough to be a code.
                outliers[rows] |= _is_code(readings, extremes[0])
        middle = ranked[len(ranked) // 2] if states is None else _medians(readings, states[rows])
        distance = np.abs(readings - middle)
        ordered = np.sort(distance)
        ordered = ordered[ordered.searchsorted(0, "right") :]
        most = min(int(_MOST_OUTLIERS * len(readings)), len(ordered))
        if len(ordered) - most < FEW_READINGS:
            # A sensor that mostly rests has too few moves to judge the others by: only absurd ones go.
            outliers[rows] |= distance > _ABSURD_GAP**2 * max(float(np.abs(middle).max()), 1.0)
            most = len(ordered) // FEW_READINGS
        top = ordered[len(ordered) - most - 1 :]
        for gap in np.flatnonzero(top[1:] / _GAP > top[:-1]):
            far = distance > top[gap]
            # Far rows that stay a while are a regime or a fault.
            if top[gap + 1] / _ABSURD_GAP > top[gap] or np.sum(far[1:] & far[:-1]) <= far.sum() / 2:
                outliers[rows] |= far
                break
    return outliers


def _is_code(readings: Floats, extreme: float) -> Flags:
    """The rows of an extreme that keeps coming in lone rows, and is further from the others than they are
    wide.

    A logger that writes 0 for "no reading" gives these.
    """
    rows: Flags = readings == extreme
    if (count := rows.sum()) <= _MOST_OUTLIERS * len(rows):
        others = np.unique(readings[~rows])
        is_apart = len(others) >= FEW_READINGS and np.abs(others - extreme).min() > np.ptp(others)
        if is_apart and np.sum(rows[1:] & rows[:-1]) <= count / 2:
            return rows
    return np.zeros_like(rows)


def find_sentinels(values: Floats, kept: Flags) -> Floats:
    """(d,) for each column, a value that keeps coming in lone rows, and never in a `kept` one; or NaN."""
    sentinels = np.full(values.shape[1], np.nan)
    lone = ~kept & np.roll(kept, 1) & np.roll(kept, -1)
    for feature, column in enumerate(values.T if lone.any() else ()):
        readings, counts = np.unique(column[lone], return_counts=True)
        counts[
            (np.nanmin(column[kept], initial=np.inf) <= readings)
            & (readings <= np.nanmax(column[kept], initial=-np.inf))
        ] = 0
        if counts.max() >= FEWEST_SENTINELS:
            sentinels[feature] = readings[counts.argmax()]
    return sentinels


def _medians(readings: Floats, states: Ints) -> Floats:
    """For each reading, the middle one of its state."""
    sizes = np.bincount(states + 1)
    return np.asarray(
        readings[np.lexsort((readings, states))][(np.cumsum(sizes) - (sizes + 1) // 2)[states + 1]]
    )


def block_means(series: Floats, blocks: int) -> tuple[Floats, Ints]:
    blocks = min(blocks, len(series))
    edges = np.linspace(0, len(series), blocks + 1).astype(np.int64)
    return group_means(series, np.arange(blocks).repeat(edges[1:] - edges[:-1]), blocks), edges


def find_wanderers(residuals: Floats) -> Flags:
    """Sensors whose level, in `residuals` of shape (n, d), moves smoothly through the whole baseline."""
    wanders = np.zeros(residuals.shape[1], bool)
    variances = mean_of_present((residuals - mean_of_present(residuals)) ** 2)
    for blocks, smooth in _SMOOTH.items():
        means, _ = block_means(residuals, blocks)
        slow, steps = means.var(axis=0), (np.diff(means, axis=0) ** 2).mean(axis=0)
        wanders |= (steps < smooth * slow) & (slow > _SLOW_SHARE * variances)
    # A cycle is smooth too, but most of it is one wave that repeats.
    power = np.abs(np.fft.rfft(means - means.mean(axis=0), _FINE * len(means), axis=0)) ** 2
    repeats = power.argmax(axis=0) >= _FINE * _FEWEST_CYCLES
    wanders[repeats & (2 * power.max(axis=0) > _ONE_WAVE * len(means) ** 2 * slow)] = False
    return wanders


def find_false_regimes(points: Floats, labels: Ints) -> tuple[Flags, int | None]:
    """The rows of a stretch whose regimes are just lasting ones with one sensor far off; and that sensor."""
    faulty, count = np.zeros(len(points), bool), labels.max() + 1
    spans = [np.flatnonzero(labels == regime) for regime in range(count)]
    brief = np.array([len(rows) > 0 and rows[-1] - rows[0] <= _MOST_FAULTY * len(points) for rows in spans])
    if points.shape[1] < 3 or brief.all() or not brief.any():
        return faulty, None
    residuals = without_means(points, labels)
    unit = np.maximum(residuals.std(axis=0), 1e-9)
    centres = np.array(
        [np.nan_to_num(points - residuals)[rows].sum(axis=0) / max(len(rows), 1) for rows in spans]
    )
    worst = None
    for regime in np.flatnonzero(brief):
        gaps = ((centres[~brief] - centres[regime]) / unit) ** 2
        shares = gaps.max(axis=1) / gaps.sum(axis=1)
        twin = (gaps.sum(axis=1) - gaps.max(axis=1)).argmin()
        if shares[twin] > _ONE_SENSOR and np.sort(gaps[twin])[-2] < _ALIKE**2:
            faulty[spans[regime][0] : spans[regime][-1] + 1], worst = True, int(gaps[twin].argmax())
    return faulty, worst if faulty.mean() <= _MOST_FAULTY else None


def find_fault(residuals: Floats) -> tuple[Flags, int | None]:
    """The rows of stretches in which a sensor, once only, is far from its ways; and the worst such sensor."""
    faulty, worst, strongest = np.zeros(len(residuals), bool), None, 0.0
    if len(residuals) < 5 * _FAULT_BLOCKS:
        return faulty, None
    blocks = min(_FAULT_BLOCKS, len(residuals) // FEW_READINGS)
    levels, edges = block_means(residuals, blocks)
    changes = np.abs(np.diff(residuals, axis=0, prepend=residuals[:1]))
    steps, _ = block_means(changes, blocks)
    usual_step = median(steps)
    moves = median(changes) > usual_step / 2  # Others come in bursts by nature.
    noisiness = np.log(np.maximum(steps, 1e-3 * usual_step + 1e-300))
    for statistic, least in ((levels, 2.5 * usual_step), (noisiness, np.log(2))):
        distance = np.abs(statistic - median(statistic))
        scatter = 1.48 * median(distance)
        strength = distance / np.maximum(np.maximum(_FAULT_DISTANCE * scatter, least), 1e-300)
        # The shorter the baseline, the less it means that something happened in it only once.
        strength *= min(len(residuals) / _HABIT_ROWS, 1)
        for feature in np.flatnonzero(moves & (strength.max(axis=0) > 1)):
            odd = np.flatnonzero(strength[:, feature] > 0.5)
            first, last = max(odd[0] - 1, 0), min(odd[-1] + 2, len(levels))
            # Something that comes back is the machine's habit. A smooth bend at either end is a wander.
            once = all(later - earlier <= 2 for earlier, later in pairwise(odd))
            abrupt = np.abs(np.diff(strength[first:last, feature])).max() > strength[:, feature].max() / 3
            stretch = faulty.copy()
            stretch[edges[first] : edges[last]] = True
            if once and abrupt and stretch.mean() <= _MOST_FAULTY + 3 / blocks:
                faulty = stretch
                if strength[:, feature].max() > strongest:
                    worst, strongest = int(feature), strength[:, feature].max()
    return faulty, worst
