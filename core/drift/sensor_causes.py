"""Tells what kind of change each sensor has undergone, from all of its signals together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift import sensors
from bsimon.core.drift.inquiry import SIGNIFICANT, Inquiry, Rank, Suspect
from bsimon.core.drift.sensors import ERROR, GAIN, LEVEL, MISFIT, MISSING, MODE_SIGNALS, SPREAD, STEP, STUCK
from bsimon.core.results import Cause, Kind

_MOST_SENSORS = 12
_SHARED = 0.6
"""A second regime whose signal is this near its limit shows that a change is not confined to one."""
_GRADUAL = 0.6
_RECENT_ROWS = 60
_FURTHEST_RAMP = 2.3
_LATELY = 0.3
_TOWARDS = 0.8


def suspect_sensors(inquiry: Inquiry) -> list[Suspect]:
    features = len(inquiry.scaler.centre)
    if not features:
        return []
    layout = inquiry.layout
    overall = inquiry.strength[inquiry.detector.gauges.begin[layout.overall] :]
    strength = _by_mode(inquiry, inquiry.strength)[..., :features]
    worst = np.maximum(strength.max(axis=(0, 1)), overall[sensors.REACH :][:features])
    cases = [
        _Case(inquiry, feature) for feature in np.argsort(-worst, kind="stable")[:_MOST_SENSORS].tolist()
    ]

    loudest = max(worst.max(), overall[sensors.FAR], overall[sensors.ALL_MISFIT])
    broken = [suspect for case in cases for suspect in case.breakages(loudest)]
    dead = {suspect.cause.feature for suspect in broken if suspect.strength >= 1}
    # A sensor that has changed upsets the predictions of all others, which have not. Only one that is past
    # its limits by itself is a further cause.
    changed = [case.diagnosis for case in cases if case.feature not in dead and case.own_strength >= 1]
    if dead:
        return broken + changed
    root = max(cases, key=lambda case: case.diagnosis.weight)
    others = [suspect for suspect in changed if suspect.cause.feature != root.feature]
    return [
        *broken,
        root.diagnosis._replace(strength=loudest),
        *others,
        *_suspect_novelty(inquiry, root, loudest),
    ]


def _by_mode(inquiry: Inquiry, array: Floats) -> Floats:
    """The modes' and their pool's part of `array`, (..., M), as (..., modes + 1, MODE_SIGNALS, D)."""
    layout = inquiry.layout
    part = array[..., : inquiry.detector.gauges.begin[layout.overall]]
    return part.reshape(*array.shape[:-1], layout.modes + 1, MODE_SIGNALS, layout.width)


def _suspect_novelty(inquiry: Inquiry, root: "_Case", loudest: float) -> list[Suspect]:
    """Several sensors far out together are a new regime, unless they head for a known one."""
    model, features = inquiry.detector.sensors, len(inquiry.scaler.centre)
    far = inquiry.signal(inquiry.layout.overall, sensors.FAR)
    shift = _by_mode(inquiry, inquiry.means)[0, root.mode, LEVEL, :features]
    errors = _by_mode(inquiry, inquiry.errors)[0, root.mode, LEVEL, :features]
    several = np.sum(np.abs(shift) > np.maximum(np.abs(shift).max() / 2, SIGNIFICANT / 2 * errors)) > 1
    recent = inquiry.means[0, inquiry.detector.gauges.begin[inquiry.layout.overall] + sensors.FAR]
    if not several or (far.strength < _SHARED and recent < 0.1):
        return []
    gaps = (model.centre - model.centre[root.mode]) * model.compression[root.mode, sensors.DEVIATION, GAIN]
    lengths = np.linalg.norm(gaps[:, :features], axis=1)
    along = gaps[:, :features] @ shift / np.maximum(lengths * np.linalg.norm(shift), 1e-300)
    if along.max() > _TOWARDS and features > 2:
        return []
    cause = Cause("novelty", None, root.feature, max(far.value, min(far.usual + recent, 1)), far.usual)
    return [Suspect(Rank.NOVEL, loudest, loudest, cause)]


@dataclass(frozen=True)
class _Case:
    """One sensor. Its arrays are (scales, modes + 1, MODE_SIGNALS)."""

    inquiry: Inquiry
    feature: int

    @cached_property
    def ratios(self) -> Floats:
        return _by_mode(self.inquiry, self.inquiry.ratios)[..., self.feature]

    @cached_property
    def means(self) -> Floats:
        return _by_mode(self.inquiry, self.inquiry.means)[..., self.feature]

    @cached_property
    def errors(self) -> Floats:
        return _by_mode(self.inquiry, self.inquiry.errors)[..., self.feature]

    @cached_property
    def mode(self) -> int:
        return self._locate(self.ratios[..., :MISSING].max(axis=(0, 2)))[0]

    @property
    def _reach_signal(self) -> int:
        return (
            int(self.inquiry.detector.gauges.begin[self.inquiry.layout.overall])
            + sensors.REACH
            + self.feature
        )

    @property
    def own_strength(self) -> float:
        """Of the signals that no other sensor can move."""
        return float(max(self.ratios[..., :ERROR].max(), self.inquiry.strength[self._reach_signal]))

    def _locate(self, strength: Floats) -> tuple[int, int | None]:
        """From the strength in each mode and the pool: the worst mode, and it again if it stands alone."""
        modes, pooled = strength[:-1], strength[-1]
        mode = int(modes.argmax())
        alone = len(modes) > 1 and np.sum(modes >= _SHARED * min(modes[mode], 1)) == 1
        return mode, mode if alone and modes[mode] >= _SHARED * pooled else None

    def breakages(self, loudest: float) -> list[Suspect]:
        found = []
        kinds: dict[int, Kind] = {MISSING: "missing", STUCK: "stuck"}
        for signal, kind in kinds.items():
            strength = self.ratios[..., signal].max(axis=0)
            mode, regime = self._locate(strength)
            usual = float(self.inquiry.detector.sensors.typical[mode, signal, self.feature])
            share = usual + self.means[:2, :, signal].max()
            # A sensor that has just died upsets other signals before its own is past the limit.
            sudden = (
                share > (1 + usual) / 2 and self.means[0, mode, signal] > 2 * self.errors[0, mode, signal]
            )
            if strength.max() >= _SHARED or sudden:
                cause = Cause(kind, regime, self.feature, float(min(share, 1)), usual)
                found.append(
                    Suspect(Rank.BROKEN, max(strength.max(), loudest * sudden), strength.max(), cause)
                )
        return found

    @cached_property
    def diagnosis(self) -> Suspect:
        inquiry, ratios = self.inquiry, self.ratios[..., :MISSING]
        scale, group, _ = (int(index) for index in np.unravel_index(ratios.argmax(), ratios.shape))
        z = self.means[scale, group, :MISSING] / self.errors[scale, group, :MISSING]
        reach = self._reach_signal
        strength = float(max(ratios.max(), inquiry.strength[reach]))
        # Of one faulty sensor's errors and their echoes in the others, its own are the most significant.
        # Errors saturate, though, so what the sensor shows by itself counts too.
        peaks = np.abs(self.means / self.errors * (self.ratios > 0))[1:, group].max(axis=0)
        weight = peaks[:MISSING].max() + 2 * max(peaks[:ERROR].max() - SIGNIFICANT + 1, 0)

        if inquiry.strength[reach] > ratios.max():
            return Suspect(Rank.SENSOR, strength, 3 * abs(inquiry.significance[reach]), self._reach(reach))
        kind = self._kind(scale, group, z)
        value, usual = self._amounts(kind, scale, group)
        other = self._partner() if kind == "correlation" else None
        regime = self._locate(ratios.max(axis=(0, 2)))[1]
        return Suspect(Rank.SENSOR, strength, weight, Cause(kind, regime, self.feature, value, usual, other))

    def _growth(self, scale: int, group: int) -> Floats:
        """How many times its usual size each of the signals that are sizes has become."""
        typical = np.maximum(self.inquiry.detector.sensors.typical[self.mode, :, self.feature], 0.05)
        return np.asarray(np.maximum(1 + self.means[scale, group] / typical, 0.02))

    def _kind(self, scale: int, group: int, z: Floats) -> Kind:
        """The kind that leaves least unexplained, in squared standard errors, with a toll on rarer kinds."""
        shift, errors = self.means[scale, group], self.errors[scale, group]
        growth, square = self._growth(scale, group), z**2
        signed, sizes = [LEVEL, ERROR], [SPREAD, MISFIT]
        # A shift widens the spread about the old centre, by most if it came lately.
        widening = np.hypot(_LATELY * sensors.MEAN_SIZE, shift[signed]) - _LATELY * sensors.MEAN_SIZE
        too_wide = (np.maximum(shift[sizes] - widening, 0) / errors[sizes] / growth[sizes]) ** 2
        # Wider or slower noise lets means stray further.
        strays = square[signed] / np.maximum(growth[[STEP, MISFIT]], 1) ** 2
        mismatch = (growth[SPREAD] - growth[STEP]) * sensors.MEAN_SIZE / max(growth[STEP], 1)
        uneven = mismatch**2 / np.sum(errors[[SPREAD, STEP]] ** 2)
        # Slower noise is often caught by one long excursion, and shows for what it is over more rows.
        step = min(z[STEP], self._step_in_all(scale)) if z[STEP] < 0 else z[STEP]
        slower = step < -SIGNIFICANT / 2 and abs(shift[LEVEL]) < sensors.KNEE
        excursions = square[SPREAD] / 3 + strays.max() / 20 if slower else square[SPREAD] + strays.max()
        unchanged = max(SIGNIFICANT - abs(step), 0) ** 2

        unexplained: dict[Kind, float] = {
            "position": step**2 + too_wide.max() + 3,
            "volume": uneven + strays.max() + 2 * unchanged * (abs(z[SPREAD]) < SIGNIFICANT) + 2,
            "dynamics": excursions + unchanged + 2.5,
            "correlation": square[:ERROR].max() + strays[1] / 2 + 20 * (abs(z[MISFIT]) < SIGNIFICANT),
        }
        kind = min(unexplained, key=unexplained.__getitem__)
        wanders = self.inquiry.detector.sensors.wanders[self.feature]
        return "trend" if kind == "position" and (wanders or self._slope) else kind

    @property
    def _all_rows(self) -> int:
        """The group that has the rows of all modes."""
        return self.inquiry.layout.modes if self.inquiry.layout.modes > 1 else 0

    def _step_in_all(self, scale: int) -> float:
        """The change in the size of its steps over all modes, at a longer scale, in standard errors."""
        at = min(scale + 1, len(self.means) - 1), self._all_rows, STEP
        return float(self.means[at] / self.errors[at])

    @cached_property
    def _slope(self) -> float:
        """The level's change for each row, if it has crept there; 0 if it has jumped.

        A jump is caught before a long average has felt much of it, and a ramp before it has come far.
        """
        levels = self.means[..., LEVEL]
        confined = abs(levels[-1, self._all_rows]) < abs(levels[-1, self.mode]) / 2
        group = self.mode if confined else self._all_rows
        rows, level = self.inquiry.rows[:, group], levels[:, group]
        near = int(np.argmax(rows >= _RECENT_ROWS / (4 if confined else 1)))
        far = int(np.argmax(rows >= 3 * rows[near]))
        gradual = far > near and _GRADUAL < level[far] / (level[near] or np.inf) < 1
        if not gradual or abs(levels[1, self.mode]) > _FURTHEST_RAMP:
            return 0.0
        # An exponential average lags a ramp by half its length.
        return float(2 * (level[near] - level[far]) / (rows[far] - rows[near]))

    @cached_property
    def _unit(self) -> float:
        """One standard deviation of the mode, in the user's unit."""
        gain = self.inquiry.detector.sensors.compression[self.mode, sensors.DEVIATION, GAIN, self.feature]
        return float(self.inquiry.scaler.spread[self.feature] / gain)

    def _in_units(self, point: float) -> float:
        return float(
            self.inquiry.scaler.centre[self.feature] + self.inquiry.scaler.spread[self.feature] * point
        )

    def _amounts(self, kind: Kind, scale: int, group: int) -> tuple[float, float]:
        """The value and the expected one, in the user's unit."""
        model, feature, unit = self.inquiry.detector.sensors, self.feature, self._unit
        compression, typical = (
            model.compression[self.mode, ..., feature],
            model.typical[self.mode, :, feature],
        )
        shift = self.means[scale, group]
        if kind == "trend" and model.wanders[feature]:
            usual = -unit * compression[sensors.DEVIATION, sensors.OFFSET] / sensors.TRACK_ROWS
            return float(usual + unit * shift[LEVEL] / sensors.TRACK_ROWS), float(usual)
        if kind == "trend":
            return unit * self._slope, 0.0
        if kind == "position":
            # The average that fired still holds healthy rows, and bounds each. The shortest holds fewest.
            usual, recent = self._in_units(model.centre[self.mode, feature]), self.means[0, self.mode, LEVEL]
            level = recent if recent / (shift[LEVEL] or 1) > 1.5 else shift[LEVEL]
            # Past the bound only a reading tells how far it is. The last one may be of another mode.
            scene = self.inquiry.scene
            last = (
                usual
                + self.inquiry.scaler.spread[feature] * (scene.reading - model.centre[scene.mode])[feature]
            )
            beyond = (last - usual) * np.sign(level) > sensors.CAP * unit and abs(recent) > sensors.KNEE
            return float(last) if beyond else usual + unit * float(level), usual
        growth = self._growth(scale, group)
        if kind == "volume":
            clearer = (
                SPREAD if self.errors[scale, group, SPREAD] < 1.5 * self.errors[scale, group, STEP] else STEP
            )
            return unit * float(growth[clearer]), unit
        signal, channel = (STEP, sensors.CHANGE) if kind == "dynamics" else (MISFIT, sensors.RESIDUAL)
        usual = float(unit * max(typical[signal], 0.05) / compression[channel, GAIN])
        return usual * float(growth[signal]), usual

    def _reach(self, signal: int) -> Cause:
        """A wandering sensor that has gone too far, or one that has crept from where its machine began."""
        inquiry, model = self.inquiry, self.inquiry.detector.sensors
        scale = inquiry.ratios[:, signal].argmax()
        if model.wanders[self.feature]:
            last = np.nan_to_num(inquiry.scene.reading[self.feature], nan=inquiry.means[scale, signal])
            return Cause("position", None, self.feature, self._in_units(last), self._in_units(0.0))
        slope = self._unit * inquiry.means[scale, signal] / inquiry.rows[-1, inquiry.layout.overall]
        return Cause("trend", None, self.feature, float(slope), 0.0)

    def _partner(self) -> int | None:
        """The other feature that weighs most in this one's prediction."""
        weights = np.abs(sensors.weights_for(self.inquiry.detector.sensors, self.mode, self.feature))
        weights[self.feature] = 0
        return int(weights.argmax()) if weights.max() > 0.05 else None
