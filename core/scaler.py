"""Puts readings on the baseline's own scale, so that no later stage depends on units or offsets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.simd import WIDTH, aligned, load, maximum, minimum, pad, padded, store, where

# Products of a few such values still fit in a float.
_FARTHEST = 1e50
_TILE = 16
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Scaler:
    """Each array has shape (d,)."""

    centre: Floats
    spread: Floats
    """The standard deviation in the baseline. For a flat feature, a guess at one step of the sensor."""
    resolution: Floats
    """The least step between two readings, in units of `spread`."""
    varies: Flags
    """False where the baseline is flat or empty."""
    metric: Floats
    """Turns a standardised difference into the user's distance; 0 for a feature that does not vary."""

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        return pad(self.centre), pad(1 / self.spread)

    def standardise(self, values: Floats, order: Ints | None = None) -> Floats:
        """Points of shape (n, padded(d)) for `values[order]`. Padding is 0, and NaN stays."""
        order = np.arange(len(values)) if order is None else order
        points = aligned((len(order), padded(len(self.centre))), zeroed=False)
        flat = values.reshape(-1) if values.flags.c_contiguous and values.dtype == float else np.empty(0)
        _standardise(values, flat, order, *self._terms, points)
        return points


@kernel
def _standardise(
    values: Floats, flat: Floats, order: Ints, centre: Floats, gain: Floats, points: Floats
) -> None:
    """`centre` and `gain` are padded. `flat` has the values' rows end to end, or is empty."""
    features = values.shape[1]
    for first in range(0, len(order) if features else 0, _TILE):
        # Unsigned indices spare the check for negative ones.
        rows, furthest = range(np.uint64(first), np.uint64(min(first + _TILE, len(order)))), 0
        for row in rows:
            furthest = max(furthest, order[row])
        # A vector may reach into the next row, but not past the last. Columns must be copied first.
        is_flat = furthest * features + len(centre) <= len(flat)
        for feature in range(np.uint64(0 if is_flat else features)):
            for row in rows:
                points[row, feature] = values[np.uint64(order[row]), feature]
        for block in range(0, features, WIDTH):
            middle, factor = load(centre, block), load(gain, block)
            for row in rows:
                readings = (
                    load(flat, order[row] * features + block) if is_flat else load(points, (row, block))
                )
                point = (where(factor, readings, 0.0) - middle) * factor
                # In this order, NaN stays.
                store(points, (row, block), minimum(_FARTHEST, maximum(-_FARTHEST, point)))


def fit_scaler(values: Floats, standardise: bool = True) -> Scaler:
    """The scale of `values`, of shape (n, d), in which NaN is a missing reading."""
    ordered = np.array(values.T, float, order="C")
    ordered.sort()  # NaN comes last.
    columns = [_measure(column[: column.searchsorted(np.nan)]) for column in ordered]
    centre, spread, step, varies = np.array(columns).reshape(-1, 4).T.copy()
    return Scaler(centre, spread, step / spread, varies > 0, varies * (1.0 if standardise else spread))


def _measure(ordered: Floats) -> tuple[float, float, float, bool]:
    if not len(ordered):
        return 0.0, 1.0, 1.0, False
    middle = float(ordered[len(ordered) // 2])
    steps = np.diff(ordered)
    steps = steps[steps > _ROUNDING * np.abs(ordered[1:])]
    if not len(steps):
        step = _guess_step(middle)
        return middle, step, step, False
    reach = float(max(middle - ordered[0], ordered[-1] - middle))
    offsets = (ordered - middle) / reach
    return middle + reach * float(offsets.mean()), reach * float(offsets.std()), float(steps.min()), True


def _guess_step(reading: float) -> float:
    """One step of a sensor seen at a single value: its last decimal place, or 1 % if that is more."""
    decimals = np.format_float_positional(reading, precision=12, fractional=False).partition(".")[2]
    return max(10.0 ** -len(decimals.rstrip("0")), abs(reading) / 100)
