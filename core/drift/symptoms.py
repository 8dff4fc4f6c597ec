"""Tells what kind of fault one sensor has, and how large it is in the user's unit."""

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift.changes import BY_MEAN
from bsimon.core.drift.charts import ABOVE, SPANS
from bsimon.core.drift.detector import ONSET_AGE, SEEN
from bsimon.core.drift.evidence import FEWEST_REPEATS, Evidence, Finding, onset, stored_causes
from bsimon.core.drift.experience import MEAN
from bsimon.core.drift.readings import DEVIATION, GAIN, LEAST, METER, MOST, REST
from bsimon.core.drift.signals import ERROR, JUMP, LEVEL, MISSING, NOISE, STUCK
from bsimon.core.results import Cause

_CONFINED = 0.3
"""Another mode is well if it shows less than this part of the fault."""
_GRADUAL = 0.45, 0.85
"""A ramp shows in an average by this part of what it does in the next shorter one. A fresh step shows by
less, and an old one by more."""
_RAMP_ROWS = 32, 64, 120
_BENT, _CLEARER = 1.5, 10.0
"""A line may leave this multiple of the rows' jitter, and must beat any step by so many variances."""
_RISE = 0.25
_NOISE_ROWS = 12, 64
_PLAUSIBLE = 0.25
"""At least this part of a shift must lie within what the sensor can read."""
_PLAIN = 1.5
"""In deviations: a shift whose onset shows in single rows."""


class Symptoms:
    def __init__(self, evidence: Evidence, sensor: int) -> None:
        self._evidence, self._sensor, self._detector = evidence, sensor, evidence.detector
        lanes = evidence.out, evidence.strength, evidence.shifts, evidence.usual, evidence.charts
        self._out, self._strength, self._shifts, self._usual, self._charts = (
            evidence.by_sensor(each)[:, sensor] for each in lanes
        )
        levels = evidence.recent[:, sensor]
        # Given context, a sensor that has stopped has no level either.
        is_read = evidence.stream.last_row[sensor] == self._detector.readings.constants[REST, sensor]
        self._missing = np.isnan(levels) & ~is_read
        self._levels = (np.zeros(1) if np.isnan(levels).all() else levels[~np.isnan(levels)]) - self._usual[
            LEVEL
        ]
        """Newest first."""
        self._earlier = [c.kind for c in stored_causes(evidence.stream.causes[0]) if c.feature == sensor]
        self._standing = [c.kind for c in stored_causes(evidence.stream.causes[1]) if c.feature == sensor]
        self._unit = float(evidence.scaler.spread[sensor] / self._detector.readings.constants[GAIN, sensor])
        self._origin = (
            0.0 if self._detector.readings.constants[METER, sensor] else evidence.scaler.centre[sensor]
        )

    def finding(self) -> Finding:
        out, sensor, signals = self._out, self._sensor, self._detector.signals
        strength = float(self._strength.max())
        if out[MISSING]:
            rows = onset(self._missing.astype(float))
            share = float(self._missing[:rows].mean())
            return Finding(
                Cause("missing", None, sensor, share, signals.missing.usual[sensor]), strength, 1.0, rows
            )
        # A sensor that jumped to a constant has moved. One that froze first is only left behind.
        has_moved = out[[LEVEL, JUMP]].any() and "stuck" not in self._earlier + self._standing
        if (out[STUCK] or self._evidence.is_frozen[sensor]) and not has_moved:
            rows = int(abs(self._evidence.memory_of(STUCK)[sensor])) + 1
            return Finding(
                Cause("stuck", None, sensor, 1.0, signals.stuck.repeats[sensor]), strength, 1.0, rows
            )

        # Noise makes a mean stray, but a shift leaves the noise alone.
        lead = int(self._strength[:NOISE].argmax())
        lead = NOISE if self._strength[NOISE] > self._strength[lead] / 2 else lead
        chart = int(self._charts[lead])
        span = 0 if chart == BY_MEAN else SPANS[chart if chart < self._detector.scales else 1]
        cause, rows = self._noise(span) if lead == NOISE else self._trend(lead) or self._shift(lead, span)
        return Finding(cause, strength, float(abs(self._shifts[lead])), rows)

    def displaced(self, shift: float) -> Finding:
        """It is one of many that have moved from where they were, by this `shift`."""
        value = self._reading(self._usual[LEVEL] + self._levels[:1].sum())
        return Finding(
            Cause("position", None, self._sensor, value, value - self._unit * shift), 0.0, abs(shift), 2
        )

    def restless(self, step: float) -> Finding:
        """It is one of many that change faster than they did, by this `step` for each row."""
        usual = float(self._detector.signals.noise.steps[self._sensor])
        return Finding(
            Cause("dynamics", None, self._sensor, self._unit * step, self._unit * usual),
            0.0,
            step,
            FEWEST_REPEATS,
        )

    def _shift(self, lead: int, span: int) -> tuple[Cause, int]:
        levels, rows = self._levels, onset(self._levels)
        # The average that fired still holds healthy rows. Those since the onset do not.
        level = levels[:rows].mean()
        if span != SPANS[0] and not (span and rows >= FEWEST_REPEATS and abs(level) > _PLAIN):
            level = self._shifts[LEVEL]
        shift = level if self._out[LEVEL] or abs(level) > abs(self._shifts[lead]) else self._shifts[lead]
        if len(self._detector.signals.level.context):
            # Only the last row's context is known.
            level, shift = (
                levels[0],
                shift if self._out[LEVEL] or not self._out[ERROR] else self._shifts[ERROR],
            )
        value, rows = self._reading(self._usual[LEVEL] + level), max(span // 2, rows)
        expected = value - self._unit * shift
        if (lead == ERROR and not self._out[LEVEL]) or len(self._detector.signals.level.context):
            expected = self._within_reach(expected)
            if (value - expected) * shift < _PLAUSIBLE * self._unit * shift**2:
                # The others call for a reading that it has never had, so it is their tie that has changed.
                usual = self._evidence.by_sensor(self._evidence.stream.experience[MEAN, ABOVE, 0])
                return self._correlation(abs(shift), float(usual[ERROR, self._sensor]), ERROR), rows
        return Cause("position", self._regime(lead), self._sensor, value, expected), rows

    def _within_reach(self, reading: float) -> float:
        """The nearest in the baseline's range, which is widened as far as the usual level has moved since."""
        extremes = self._detector.readings.constants[[LEAST, MOST], self._sensor]
        low, high = self._origin + self._evidence.scaler.spread[self._sensor] * extremes
        moved = self._unit * self._usual[LEVEL]
        return float(np.clip(reading, low + min(moved, 0), high + max(moved, 0)))

    def _correlation(self, error: float, usual: float, signal: int) -> Cause:
        partner = int(self._evidence.weights[:, self._sensor].argmax())
        return Cause(
            "correlation", self._regime(signal), self._sensor, self._unit * error, self._unit * usual, partner
        )

    def _trend(self, lead: int) -> tuple[Cause, int] | None:
        evidence, signal = self._evidence, ERROR if lead == ERROR else LEVEL
        for rows in _RAMP_ROWS if self._charts[lead] != BY_MEAN else ():
            if len(self._levels) >= rows and (slope := _ramp(self._levels[:rows])):
                return Cause("trend", None, self._sensor, self._unit * slope, 0.0), rows
        if self._detector.scales < 3 or self._charts[lead] <= 0 or evidence.age < SPANS[2]:
            return None
        # A ramp that is too slow to show in the recent rows cannot have moved far within them.
        if abs(self._levels[: SPANS[1]].mean() - self._levels[-SPANS[1] :].mean()) > _PLAIN:
            return None
        near, far = evidence.by_sensor(evidence.stream.averages[1:3] - evidence.usual)[
            :, signal, self._sensor
        ]
        if not _GRADUAL[0] < far / (near or np.inf) < _GRADUAL[1]:
            return None
        slope = 2 * (near - far) / SPANS[2]  # An exponential average lags a ramp by about half its span.
        return Cause("trend", self._regime(signal), self._sensor, self._unit * slope, 0.0), int(near / slope)

    def _noise(self, span: int) -> tuple[Cause, int]:
        """Its spread has changed; or only its speed; or neither, and so its tie to the others."""
        sensor, unit, noise = self._sensor, self._unit, self._detector.signals.noise
        regime, rows = self._regime(NOISE), max(span // 2, FEWEST_REPEATS)
        levels, usual = (
            self._levels[: np.clip(span, *_NOISE_ROWS)],
            max(noise.usual[self._evidence.mode, sensor], 1e-3),
        )
        growth, usual_step = max(1 + self._shifts[NOISE] / usual, 0.02), max(noise.steps[sensor], 1e-3)
        spread, step = np.sqrt(np.mean(levels**2)), np.abs(np.diff(levels)).sum() / max(len(levels) - 1, 1)
        faster, partners = step / usual_step, self._evidence.weights[:, sensor]
        if growth > 1 and faster < min(np.sqrt(growth), 1.4) and partners.max() > 0.1:
            return self._correlation(usual * growth, usual, NOISE), rows
        if (spread < faster**0.4) == (faster > 1):
            return Cause("dynamics", regime, sensor, unit * step, unit * usual_step), rows
        return Cause("volume", regime, sensor, unit * spread, unit), rows

    def _reading(self, level: float) -> float:
        """In the user's unit, for the present mode and context. For a meter, it is an increment."""
        evidence, sensor, readings = self._evidence, self._sensor, self._detector.readings
        by_context = evidence.stream.channels[DEVIATION, sensor] - evidence.recent[0, sensor]
        centre = self._origin + evidence.scaler.spread[sensor] * readings.centres[evidence.mode, sensor]
        return float(centre + self._unit * (level + (by_context if by_context == by_context else 0.0)))

    def _regime(self, signal: int) -> int | None:
        """The one mode that shows the fault, if each other has been seen since it began, and was well."""
        stream, scales = self._evidence.stream, self._detector.scales
        if stream.modes.shape[1] < 2 or self._charts[signal] == BY_MEAN:
            return None
        shifts = np.abs(
            self._evidence.by_sensor(stream.averages[scales:])[:, signal, self._sensor] - self._usual[signal]
        )
        worst = int(shifts.argmax())
        well = (shifts < _CONFINED * shifts[worst]) & (
            stream.modes[SEEN] > stream.progress[ONSET_AGE] + SPANS[0]
        )
        return worst if np.delete(well, worst).all() else None


def _ramp(newest_first: Floats) -> float:
    """The change for each row, if they lie on a straight line that is a good part of the shift; or 0."""
    count = len(newest_first)
    level = newest_first.mean()
    centred = newest_first - level
    ages, sizes = np.arange(count) - (count - 1) / 2, np.arange(1, count)
    slope = -(ages @ centred) / (ages @ ages)
    by_line = slope**2 * (ages @ ages)
    by_step = np.max(np.cumsum(centred)[:-1] ** 2 * count / sizes / (count - sizes))
    left, jitter = centred @ centred - by_line, np.sum(np.diff(centred) ** 2) / 2
    is_straight = left < _BENT * jitter and by_line - by_step > _CLEARER * left / count
    return float(slope) if is_straight and slope * count * level > _RISE * level**2 else 0.0
