"""Which sensors a window's indices rest on: not those that are stuck or missing, nor copies of others."""

import math

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.geometry import Geometry
from bsimon.core.jit import inline, kernel
from bsimon.core.moments import MISSING, Moments

MISSING_OF_WINDOW = 0.25
MISSING_OF_REGIME = 0.5
"""A sensor is left out when it lacks more than this share of the window's rows, or of one regime's."""

_LEVELS, _SEEN, _MOVED = range(3)
"""A sensor's history: how many values it has had, up to 2, and the last panes with its value and another."""
HISTORY_SIZE = 3

_NEGLIGIBLE = 1e-6


@kernel
def follow_readings(
    latest: Floats, history: Ints, points: Floats, labels: Ints, start: int, stop: int, pane: int
) -> None:
    """Update each sensor's latest value (d,) and history (d, HISTORY_SIZE) with rows of one pane."""
    for feature in range(len(latest)):
        value, moved = math.nan, False
        for row in range(stop - 1, start - 1, -1):
            reading = points[row, feature]
            if labels[row] >= 0 and reading != value and not math.isnan(reading):
                moved = not math.isnan(value)
                if moved:
                    break
                value = reading
        if math.isnan(value):
            continue
        if moved or (history[feature, _LEVELS] > 0 and value != latest[feature]):
            history[feature, _LEVELS] = 2
            history[feature, _MOVED] = pane if moved else history[feature, _SEEN]
        history[feature, _LEVELS] = max(history[feature, _LEVELS], 1)
        history[feature, _SEEN], latest[feature] = pane, value


@kernel
def find_working(
    moments: Moments, totals: Ints, history: Ints, horizon: int, metric: Floats, working: Flags
) -> bool:
    """Mark the sensors (d,) that work in a window whose regimes are the entries `totals`. Did that change?"""
    features, rows = len(working), 0
    for k in range(len(totals)):
        rows += moments.counts[totals[k]]

    any_whole = False
    for feature in range(features):
        if _moves(history, feature, horizon) and metric[feature] > 0:
            any_whole = not _lacks_readings(moments, totals, feature, rows, features)
            if any_whole:
                break

    changed = False
    for feature in range(features):
        works = _moves(history, feature, horizon) and metric[feature] > 0
        # When every sensor is patchy, estimated readings are better than no index.
        works = works and not (any_whole and _lacks_readings(moments, totals, feature, rows, features))
        changed |= works != working[feature]
        working[feature] = works
    return changed


@inline
def _moves(history: Ints, feature: int, horizon: int) -> bool:
    return bool(history[feature, _LEVELS] == 2 and history[feature, _MOVED] >= horizon)


@inline
def _lacks_readings(moments: Moments, totals: Ints, feature: int, rows: int, features: int) -> bool:
    missing = 0.0
    for k in range(len(totals)):
        count, lacking = (
            moments.counts[totals[k]],
            moments.values[totals[k], MISSING * moments.width + feature],
        )
        if count > features and lacking > MISSING_OF_REGIME * count:  # Fewer rows have no volume anyway.
            return True
        missing += lacking
    return missing > MISSING_OF_WINDOW * rows


@kernel
def choose_axes(geometry: Geometry, working: Flags, axes: Flags, scratch: Floats) -> None:
    """Mark the working sensors (d,) of which none is a combination of the others. `scratch` is (d, D).

    These are the ones that span the baseline, and any copy or sum that brings back a direction lost with a
    failed one, as Gaussian elimination over the lost directions tells.
    """
    features, found = len(working), 0
    for feature in range(features):
        axes[feature] = working[feature] and geometry.spans[feature]
        if geometry.spans[feature] or not working[feature]:
            continue
        rest, size = scratch[found], 0.0
        for j in range(features):
            rest[j] = 0.0 if working[j] else geometry.loadings[feature, j]
            size = max(size, abs(geometry.loadings[feature, j]))
        for earlier in range(found):
            pivot = _largest(scratch[earlier], features)
            multiple = rest[pivot] / scratch[earlier, pivot]
            for j in range(features):
                rest[j] -= multiple * scratch[earlier, j]
        if abs(rest[_largest(rest, features)]) > _NEGLIGIBLE * size:
            axes[feature] = True
            found += 1


@kernel
def _largest(values: Floats, count: int) -> int:
    best = 0
    for j in range(count):
        if abs(values[j]) > abs(values[best]):
            best = j
    return best
