"""Puts readings on the baseline's own scale, so that no later stage depends on units or offsets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.simd import aligned, padded

# Products of a few such values still fit in a float.
_FARTHEST = 1e50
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
    def _gain(self) -> Floats:
        return 1 / self.spread

    def standardise(self, values: Floats, order: Ints | None = None) -> Floats:
        """Points of shape (n, padded(d)) for `values[order]`. Padding is 0, and NaN stays."""
        order = np.arange(len(values)) if order is None else order
        points = aligned((len(order), padded(len(self.centre))), zeroed=False)
        _standardise(values, order, self.centre, self._gain, points)
        return points


@kernel
def _standardise(values: Floats, order: Ints, centre: Floats, gain: Floats, points: Floats) -> None:
    for target in range(len(order)):
        source = order[target]
        for feature in range(len(centre)):
            value = (values[source, feature] - centre[feature]) * gain[feature]
            value = _FARTHEST if value > _FARTHEST else value
            points[target, feature] = -_FARTHEST if value < -_FARTHEST else value
        for feature in range(len(centre), points.shape[1]):
            points[target, feature] = 0.0


def fit_scaler(values: Floats, standardise: bool = True) -> Scaler:
    """The scale of `values`, of shape (n, d), in which NaN is a missing reading."""
    columns = [_measure(np.sort(column[~np.isnan(column)])) for column in values.T]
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
