"""Learns the sensor model from a baseline."""

from statistics import NormalDist

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift import sensors
from bsimon.core.drift.history import History
from bsimon.core.drift.predictor import FOLDS, fit_predictors, folds_of
from bsimon.core.drift.sensors import (
    CHANGE,
    DEVIATION,
    GAIN,
    KNEE,
    OFFSET,
    RESIDUAL,
    SensorModel,
    Trace,
    interleave,
    trace,
)
from bsimon.core.scaler import Scaler
from bsimon.core.simd import pad

FEW_ROWS = 30
"""A mode with fewer rows than this borrows its spread from the whole baseline."""
_TAIL_SHARE = 0.002
_HEAVY = 1.3
_SHOCK_KURTOSIS = 4.0
_FLEET = 8
_FINEST = 1e-3
_CHANNEL_OF_SIGNAL = [DEVIATION, DEVIATION, CHANGE, RESIDUAL, RESIDUAL]


def members_of(modes: Ints, count: int) -> list[Ints]:
    """The rows of each mode, in order."""
    order = np.argsort(modes, kind="stable")
    return np.split(order, np.searchsorted(modes[order], np.arange(count + 1)))[1:-1]


def mean_of_present(values: Floats) -> Floats:
    """The mean along the first axis, without NaN; 0 where nothing is left."""
    present = values == values
    return np.asarray(np.where(present, values, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1))


def fit_sensors(history: History, count: int, scaler: Scaler, window: int) -> tuple[SensorModel, Trace]:
    """The model, and the signals that it gives for the baseline, each row predicted without its own fold.

    Each channel is computed from the one before, so the rows are traced again after each is fitted.
    """
    points, wanders, machines = history.points, history.wanders, history.streams[-1] + 1
    width, modes = points.shape[1], history.modes
    members = members_of(modes, count)
    resolution = pad(scaler.resolution, 1.0)
    unchanged = np.array([1.0, 0.0, 1.0, 1.0])[:, None]
    model = SensorModel(
        centre=np.stack([mean_of_present(points[rows]) for rows in members]),
        compression=np.tile(unchanged, (count, 3, 1, width)),
        predictors=np.zeros((count, 2 * width * width)),
        typical=np.zeros((count, sensors.MODE_SIGNALS, width)),
        cap=np.full(width, sensors.LEVEL_CAP),
        wanders=pad(wanders),
        inputs=pad(scaler.varies) * (np.isnan(points).mean(axis=0) < 0.2),
        horizon=float(len(points) * wanders.any()),
        settling=int(min(len(points) // machines // 2, window)) if machines >= _FLEET else 0,
        carries=bool(np.mean(modes[1:] != modes[:-1]) > 0.25),
    )

    def compress(channel: int, raw: Floats, floors: Floats) -> None:
        overall = _fit_compression(raw, floors.max(axis=0))
        for mode, rows in enumerate(members):
            model.compression[mode, channel] = _fit_compression(raw[rows], floors[mode], overall)
        # Tails are rare, so all modes together judge them better than one alone.
        fitted = model.compression[:, channel]
        slopes = _fit_compression(
            (raw * fitted[modes, GAIN] + fitted[modes, OFFSET])[modes >= 0], np.ones(width)
        )
        fitted[:, OFFSET + 1 :] = np.minimum(fitted[:, OFFSET + 1 :], slopes[OFFSET + 1 :])

    traced = trace(model, history, modes)
    channels = traced.channels
    compress(
        DEVIATION,
        channels[:, DEVIATION],
        np.tile(resolution * np.where(pad(scaler.varies), 0.5, 1), (count, 1)),
    )
    floors = np.maximum(resolution * model.compression[:, DEVIATION, GAIN] / 4, _FINEST)

    trace(model, history, modes, traced)
    model.cap[_is_given_to_shocks(channels[:, CHANGE], floors.max(axis=0))] = sensors.CAP
    trace(model, history, modes, traced)
    compress(CHANGE, channels[:, CHANGE], floors)
    weights, predictor = _fit_all_predictors(traced, members, model.inputs)
    held_out = model._replace(predictors=interleave(np.concatenate(weights)))
    trace(held_out, history, predictor, traced)
    compress(RESIDUAL, channels[:, RESIDUAL], floors)

    trace(held_out, history, predictor, traced)
    for typical, rows in zip(model.typical, members, strict=True):
        given = np.full_like(typical, len(rows))
        given[: sensors.MISSING] -= np.isnan(channels[rows]).sum(axis=0)[_CHANNEL_OF_SIGNAL]
        typical[:] = traced.by_mode[rows].sum(axis=0) / np.maximum(given, 1)
    model.predictors[:] = interleave(weights[:, FOLDS])
    return model, trace(held_out, history, predictor, traced)


def _is_given_to_shocks(changes: Floats, floor: Floats) -> Flags:
    """Whether a sensor's changes, (n, D), have a kurtosis well above the Gaussian's 3."""
    squares = changes**2
    variance = np.maximum(mean_of_present(squares), (4 * floor) ** 2)
    return np.asarray(mean_of_present(squares**2) > _SHOCK_KURTOSIS * variance**2)


def _fit_all_predictors(traced: Trace, members: list[Ints], inputs: Floats) -> tuple[Floats, Ints]:
    """Weights, (modes, FOLDS + 1, 2 D, D), and for each row the index of those that have not seen it."""
    count, width = traced.inputs.shape
    pairs = np.hstack([traced.inputs, np.roll(traced.inputs, 1, axis=0)])
    # A far row must not steer the fit. Scaling it down keeps the relations that it obeys.
    pairs /= np.maximum(np.abs(pairs).max(axis=1, keepdims=True, initial=0) / sensors.FAR_OUT, 1)
    complete = np.isnan(traced.channels[:, RESIDUAL]).sum(axis=1) == 0
    weights = np.zeros((len(members), FOLDS + 1, 2 * width, width))
    predictor = np.zeros(count, np.int64)
    for mode, rows in enumerate(members):
        folds, usable = folds_of(len(rows)), complete[rows]
        predictor[rows] = mode * (FOLDS + 1) + folds
        if usable.sum() >= FEW_ROWS:
            weights[mode] = fit_predictors(pairs[rows[usable]], folds[usable]) * inputs
    return weights, predictor


def _fit_compression(raw: Floats, floor: Floats, overall: Floats | None = None) -> Floats:
    """Gain, offset and tail slopes, (4, D), for the columns of `raw`. The spread is at least `floor`."""
    if overall is not None and len(raw) < FEW_ROWS:
        return overall
    ordered = np.sort(raw, axis=0)
    present = (ordered == ordered).sum(axis=0)

    share = max(_TAIL_SHARE, min(1.5 / len(raw), 0.01))
    ranks = np.rint(np.outer([share, 0.02, 0.25, 0.5, 0.75, 0.98, 1 - share], np.maximum(present - 1, 0)))
    quantiles = np.nan_to_num(np.take_along_axis(ordered, ranks.astype(int), axis=0))
    lowest, low, first, median, third, high, highest = quantiles

    body = np.clip(ordered, low, high)
    sparse = (first == median) | (median == third)
    # A sensor that mostly rests at one value has its whole spread in its tails.
    body = np.where(sparse, ordered, body)
    middle = mean_of_present(body)
    spread = np.maximum(np.sqrt(mean_of_present((body - middle) ** 2)), floor)

    gaussian = -NormalDist().inv_cdf(share)
    tails = np.array([middle - lowest, highest - middle]) / spread
    slopes = np.where(
        tails > _HEAVY * gaussian, (_HEAVY * gaussian - KNEE) / np.maximum(tails - KNEE, 1e-9), 1
    )
    fitted = np.vstack([1 / spread, -middle / spread, slopes])
    if overall is None:
        return fitted
    # Such a sensor may not have shown its bursts in this mode yet.
    return np.where((sparse & (fitted[GAIN] > overall[GAIN])) | (present < FEW_ROWS), overall, fitted)
