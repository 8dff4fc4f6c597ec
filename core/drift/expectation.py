"""What blamed sensors should have read, for showing beside what they did read.

There are two predictions, as there are two ways of going wrong: from the regime and the context alone, and
from all the sensors that are not blamed. Each sensor is shown against the one that it leaves further. Both
are conditional means of the regimes' Gaussians (Gaussian mixture regression). No alert depends on them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.baseline import label
from bsimon.core.drift.readings import FAR, METER
from bsimon.core.model import Model

DEVIATIONS = 3.0
"""The band's half width."""
_MOST_PREDICTORS = 24
_FARTHEST_PREDICTOR = 8.0
_FEWEST_CALM_ROWS = 8
_NORMAL_MAD = 0.6745


class Observed(NamedTuple):
    """n rows of one stream, in order. They need not be consecutive."""

    rows: Ints
    values: Floats
    """(n, d), in the user's units."""
    states: Ints | None


class Bands(NamedTuple):
    """(n, blamed), in the user's units. For a meter they are increments for each row. NaN is unknown."""

    value: Floats
    expected: Floats
    low: Floats
    high: Floats


class _Regression:
    """Of the `blamed` on the `given` sensors, in each of K Gaussians."""

    def __init__(self, means: Floats, covariances: Floats, blamed: Ints, given: Ints) -> None:
        self._given, self._centres, self._means = given, means[:, None, given], means[:, None, blamed]
        among, across = covariances[:, given][:, :, given], covariances[:, given][:, :, blamed]
        self._precisions, self._log_volumes = np.linalg.inv(among), np.linalg.slogdet(among)[1] / 2
        self._slopes = self._precisions @ across
        own = covariances[:, blamed, blamed]
        self.variances = np.maximum(own - np.sum(self._slopes * across, axis=1), 1e-12 * own)[:, None]

    def apply(self, points: Floats) -> tuple[Floats, Floats]:
        """The predictions, (K, n, blamed), and the log density of the given readings, (K, n)."""
        offsets = points[:, self._given] - self._centres
        distances = np.sum((offsets @ self._precisions) * offsets, axis=2)
        return self._means + offsets @ self._slopes, -distances / 2 - self._log_volumes[:, None]


class Expectation:
    def __init__(
        self,
        model: Model,
        shares: Floats,
        baseline: NDArray[np.float32],
        blamed: Ints,
        context: Ints,
        seen: Observed,
        calm: Flags,
        faulty: Flags,
    ) -> None:
        """`shares` are the regimes' of the baseline's rows, and `baseline` is a standardised sample of those.
        `calm` and `faulty` mark some of the rows `seen`.

        A stream may have moved since its baseline and been well. So the prediction is shifted by its usual
        error in the calm rows, and the band is widened if those errors were wider than the baseline's.
        """
        scaler, gaussians, count = model.scaler, model.regimes.gaussians, model.regimes.count
        self._model, self._blamed, width = model, blamed, len(scaler.centre)
        meters = model.incidents.detector.readings.constants[METER, :width] > 0
        self.is_meter: Flags = meters[blamed]

        covariances = np.asarray(np.linalg.inv(gaussians.precisions[:, :, :width]), float)
        overall = covariances[gaussians.shape_of[-1]]
        ties = np.abs(overall[blamed] / np.sqrt(np.outer(overall[blamed, blamed], overall.diagonal())))
        usable = np.setdiff1d(np.flatnonzero(scaler.varies & ~meters), blamed)
        context = np.intersect1d(usable, context)
        closest = usable[np.argsort(-ties.max(axis=0)[usable], kind="stable")][:_MOST_PREDICTORS]
        self._given = np.union1d(closest, context)

        # Only these sensors' part of each covariance is needed, and a wide table has little room for more.
        self._used = used = np.concatenate([blamed, self._given])
        moments = gaussians.means[:, used], covariances[:, used][:, :, used][gaussians.shape_of]
        own, others = np.split(np.arange(len(used)), [len(blamed)])
        self._by_context = _Regression(*moments, own, others[np.isin(self._given, context)])
        self._by_others = _Regression(*moments, own, others)
        self._log_shares = np.log(np.maximum(np.nan_to_num(shares[:count]), 1e-9))[:, None]

        # A straight line would have a turbine give more than its rated power.
        healthy = np.vstack([baseline, standardised(model, seen.values[calm])[:, :width]])[:, blamed]
        self._range = np.fmin.reduce(healthy, initial=0.0), np.fmax.reduce(healthy, initial=0.0)

        values, means, spreads = self._predict(seen)
        self._shifts, self._widening = np.zeros((2, 1, len(blamed))), np.ones((2, 1, len(blamed)))
        distances = np.zeros((2, len(blamed)))
        for way, sensor in np.ndindex(distances.shape):
            errors, spread = values[:, sensor] - means[way, :, sensor], spreads[way, :, sensor]
            known = np.isfinite(errors)
            if np.count_nonzero(usual := known & calm) >= _FEWEST_CALM_ROWS:
                shift, self._widening[way, 0, sensor] = _usual_error(errors[usual], spread[usual])
                self._shifts[way, 0, sensor], errors = shift, errors - shift
            elif self.is_meter[sensor]:
                self._shifts[way, 0, sensor] = np.nan
            if (known & faulty).any():
                distances[way, sensor] = np.abs(errors / spread)[known & faulty].mean()
        # The plainer of the two, unless the other shows clearly more.
        distances /= self._widening[:, 0]
        self.is_by_others: Flags = distances[1] > 1.25 * distances[0]

    def bands(self, seen: Observed) -> Bands:
        values, means, spreads = self._predict(seen)
        mean, spread = (
            np.where(self.is_by_others, each[1], each[0])
            for each in (means + self._shifts, DEVIATIONS * spreads * self._widening)
        )
        scaler = self._model.scaler
        centre, unit = np.where(self.is_meter, 0, scaler.centre[self._blamed]), scaler.spread[self._blamed]
        return Bands(*(centre + unit * each for each in (values, mean, mean - spread, mean + spread)))

    def _predict(self, seen: Observed) -> tuple[Floats, Floats, Floats]:
        """Standardised: the readings, (n, blamed); and each way's means and deviations, (2, n, blamed)."""
        model, regimes, blamed = self._model, self._model.regimes, self._blamed
        points = standardised(model, seen.values)
        values = points[:, blamed]
        points[:, blamed] = np.nan
        if np.isnan(points[:, self._given]).any():
            points = regimes.fill(points, label(regimes, points, seen.states))
        points = points[:, self._used].clip(-_FARTHEST_PREDICTOR, _FARTHEST_PREDICTOR)
        ways = self._by_context, self._by_others
        lines, densities = zip(*(way.apply(points) for way in ways), strict=True)
        predictions = np.array(lines).clip(*self._range)

        count, rows = regimes.count, np.arange(len(points))
        weights = np.zeros((2, count + 1, len(points)))
        if seen.states is not None:
            weights[:, np.where((seen.states >= 0) & (seen.states < count), seen.states, count), rows] = 1
        elif regimes.separated:
            # A blamed sensor has a say in the regime, but cannot outvote the others.
            misfits = np.nan_to_num((values - predictions[1]) ** 2 / self._by_others.variances)
            costs = np.minimum(misfits.sum(axis=2), FAR * FAR) / 2
            weights[:, ((densities[1] - costs)[:count] + self._log_shares).argmax(axis=0), rows] = 1
        else:
            odds = np.array(densities)[:, :count] + self._log_shares
            weights[:, :count] = np.exp(odds - odds.max(axis=1, keepdims=True))
            weights /= weights.sum(axis=1, keepdims=True)

        means = np.einsum("wkn,wknb->wnb", weights, predictions)
        variances = np.array([way.variances for way in ways]) + (predictions - means[:, None]) ** 2
        variances = np.einsum("wkn,wknb->wnb", weights, variances)
        increments = np.diff(values, axis=0, prepend=np.nan) / np.diff(seen.rows, prepend=-1)[:, None]
        # A meter's increments have no Gaussian. The calm rows give them their level and their band.
        means[..., self.is_meter] = variances[..., self.is_meter] = 0
        least = model.scaler.resolution[blamed] / np.where(self.is_meter, 1e3, DEVIATIONS)
        return np.where(self.is_meter, increments, values), means, np.maximum(np.sqrt(variances), least)


def _usual_error(errors: Floats, spreads: Floats) -> tuple[float, float]:
    """Their mean, and their size in `spreads` if that is over 1. Outliers are first drawn in (winsorised)."""
    middle = np.median(errors)
    reach = DEVIATIONS * spreads * max(np.median(np.abs(errors - middle) / spreads) / _NORMAL_MAD, 1.0)
    errors = errors.clip(middle - reach, middle + reach)
    return float(errors.mean()), max(float(np.sqrt(np.mean(((errors - errors.mean()) / spreads) ** 2))), 1.0)


def standardised(model: Model, values: Floats) -> Floats:
    """(n, D), with NaN for a reading that stands for a missing one."""
    return model.scaler.standardise(np.where(values == model.sentinels, np.nan, values))


def window_rows(model: Model) -> int:
    return model.incidents.policy.window
