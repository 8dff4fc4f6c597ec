"""Widens what is normal for one stream, for good, to hold a fault that is harmless.

Each lane gets a range within which it may rest anywhere, and its limits count from the ends of that. So
neither going back nor coming again is drift, and going further is. A fault shows in more lanes than have
passed their limits so far: in other modes, and as a jump when it comes again. Those are worked out
from the model.
"""

import numpy as np

from bsimon.core.arrays import Flags, Floats
from bsimon.core.drift.changes import LEAST, MOST
from bsimon.core.drift.detector import Detector, Streams
from bsimon.core.drift.experience import RECORD, Start
from bsimon.core.drift.readings import RANGE
from bsimon.core.drift.signals import ERROR, JUMP, LEVEL, MISFIT, MISSING, NOISE, SURGE, UNREST
from bsimon.core.drift.signals.pooling import GAIN, WEIGHT
from bsimon.core.offsets import SPARE

ENDLESS = 1e30
NOISE_SIZE = 0.66
"""The mean of the `noise` signal's sizes, for white noise of deviation 1."""
_SLIGHT = 0.25
"""What stays within this part of a lane's narrowest limit needs no room."""
_CLEAR = 0.6
"""A mean that is this part of its narrowest limit from the centre has moved."""
_SWINGS = 2.6, 1.3, 0.7
"""How far the average of each time scale swings, for noise of deviation 1."""
_USUAL_ROOT = 0.7
"""Most of what a healthy sensor adds to a mean over all sensors."""
_TIED = 0.1
_BOUND = 1.5
"""About where `readings` bounds an input, in ranges from its centre."""


class Widening:
    """Arrays are (L,) for lanes, or (D,) for sensors and in deviations. Limits must be renewed afterwards."""

    def __init__(self, detector: Detector, start: Start, stream: Streams, centres: Floats) -> None:
        """`centres` are the lanes' before the fault."""
        self._detector, self._start, self._stream = detector, start, stream
        self._lanes, self._centres = detector.layout.lanes, centres.astype(float)
        with np.errstate(divide="ignore"):
            self.limits = 1 / stream.gains.astype(float)
        """(2, C, L), as they were."""
        (modes, sensors), signals = detector.readings.centres.shape, detector.signals
        self._weights = signals.error.echoes[:, :, :sensors]
        self._noise_weights = signals.noise.weights[-modes:, :, :sensors]
        self._usual_noise = signals.noise.usual[:, :sensors]

    def of(self, signal: int) -> slice:
        return slice(self._lanes[signal], self._lanes[signal + 1])

    def include(self, chosen: Flags | slice | int, *values: Floats | float) -> None:
        """The range of the `chosen` lanes comes to hold their `values`, and their baseline's centre."""
        least, most = self._stream.changes[LEAST], self._stream.changes[MOST]
        low, high = (np.where(least < most, edge, self._start.centres)[chosen] for edge in (least, most))
        for value in (self._centres[chosen], *values):
            low, high = np.minimum(low, value), np.maximum(high, value)
        least[chosen], most[chosen] = low, high

    def allow_jump(self, sizes: Floats) -> None:
        """The sensors may move so far at once, as when a step comes again."""
        self._allow(JUMP, -sizes, sizes)
        self._allow_in_pool(SURGE, sizes)
        self._allow_in_misfit(sizes)

    def allow_levels(self, levels: Floats) -> bool:
        """The sensors may lie at these `levels`, where they are not NaN. Says whether any needed room."""
        lanes = self.of(LEVEL)
        shifts = levels - self._centres[lanes]
        shifts = np.where(np.abs(shifts) > _CLEAR * self.limits[..., lanes].min(axis=(0, 1)), shifts, 0)
        self.allow_shifts(SPARE * shifts)
        return bool(shifts.any())

    def allow_shifts(self, shifts: Floats) -> None:
        self._allow(LEVEL, shifts)
        self.allow_jump(np.abs(shifts))
        self.allow_echoes(shifts)

    def allow_doubt(self, sizes: Floats) -> None:
        """The sensors may be off by so much either way, and the others' errors with them."""
        for signal in (LEVEL, JUMP):
            self._allow(signal, -sizes, sizes)
        errors = (sizes @ np.abs(self._weights)).max(axis=0)
        self._allow(ERROR, -errors, errors)

    def allow_echoes(self, steps: Floats) -> None:
        """The sensors have shifted by these `steps`, which upsets the prediction of the others."""
        # A reading far beyond the baseline's is bounded before it predicts others, which hides its moves.
        bounds = _BOUND * self._detector.readings.constants[RANGE]
        inputs = np.clip(steps, -bounds, bounds)
        errors = inputs @ self._weights + steps - inputs
        hidden = (steps == inputs) * ((steps != inputs) * bounds / (2 * _BOUND) @ np.abs(self._weights))
        self._allow(ERROR, (errors - hidden).min(axis=0), (errors + hidden).max(axis=0))
        self._allow_in_errors(1.0 * (steps != inputs), steps == inputs)

    def allow_noise(self, added: Floats) -> None:
        """The sensors have gained noise of these deviations."""
        self._allow_in_errors(added, True)
        for signal in (LEVEL, JUMP):
            self._allow_swings(signal, added)
        for pool in (UNREST, SURGE):
            self._allow_in_pool(pool, 2 * added)
        self._allow_in_misfit(_SWINGS[0] * added)

    def noise_behind(self, rises: Floats) -> Floats:
        """The added noise that makes the `noise` signal rise so much."""
        return np.asarray(np.sqrt(rises * (rises + 2 * self._usual_noise.mean(axis=0))) / NOISE_SIZE)

    def allow_missing(self, sensor: int) -> None:
        self.include(self._lanes[MISSING] + sensor, 1.0)
        self.allow_calm(sensor)

    def allow_calm(self, sensor: int) -> None:
        """The sensor may be estimated, or be a better one. Then it, and those tied to it, jitter less."""
        for tied in np.flatnonzero(np.abs(self._weights[:, sensor]).max(axis=0) > _TIED).tolist():
            self.include(self._lanes[NOISE] + tied, -float(self._usual_noise[:, tied].max()))

    def _allow(self, signal: int, *shifts: Floats) -> None:
        lanes = self.of(signal)
        narrowest = np.minimum(self.limits[..., lanes].min(axis=(0, 1)), 2 * self._start.frozen[lanes])
        matters = np.abs(shifts).max(axis=0) > _SLIGHT * narrowest
        chosen = np.zeros(len(self._centres), np.bool_)
        chosen[lanes] = matters
        self.include(chosen, *(self._centres[chosen] + shift[matters] for shift in shifts))

    def _allow_in_errors(self, added: Floats, affected: Flags | bool) -> None:
        in_errors = affected * np.sqrt((added**2 @ self._weights**2).max(axis=0))
        in_noise = (
            affected * NOISE_SIZE * np.sqrt((np.tile(added**2, 2) @ self._noise_weights**2).max(axis=0))
        )
        usual = self._usual_noise.min(axis=0)
        self._allow(NOISE, SPARE * (np.hypot(usual, in_noise) - usual))
        self._allow_swings(ERROR, in_errors)
        self._allow_swings(NOISE, in_noise)

    def _allow_swings(self, signal: int, deviations: Floats) -> None:
        lanes, scales = self.of(signal), self._detector.scales
        swings = np.array([*_SWINGS[:scales], _SWINGS[1]])[:, None] * deviations
        limits, record = self.limits[..., lanes], self._stream.experience[RECORD, :, :, lanes]
        matters = swings > _SLIGHT * limits
        record[matters] = np.maximum(record, np.hypot(limits, swings))[matters]
        # Only episodes that pass the range are remembered, so the record outlasts a calm spell.
        self._allow(signal, -deviations / 2, deviations / 2)

    def _allow_in_misfit(self, sizes: Floats) -> None:
        """A row's distance from its mode grows by at most that of these moves."""
        precisions = np.abs(self._detector.signals.misfit.precisions[..., : len(sizes)])
        if len(precisions) and sizes.any():
            self.include(self._lanes[MISFIT], float(np.sqrt((sizes @ precisions @ sizes).max())))

    def _allow_in_pool(self, signal: int, sizes: Floats) -> None:
        signals = self._detector.signals
        pool = (signals.surge.pool if signal == SURGE else signals.unrest.pool)[:, : len(sizes)]
        rise = np.maximum(np.sqrt(sizes * pool[GAIN]) - _USUAL_ROOT, 0) @ pool[WEIGHT]
        self._allow(signal, np.array([rise]))
