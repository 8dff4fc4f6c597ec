"""Corrections to single sensors of single streams, made before anything else sees their readings.

A replaced sensor is first taken for missing, so that it upsets nothing and the others are watched. Meanwhile
its readings are set against what the others and the regime lead one to expect. From then on they are shifted
and scaled to read as the old sensor's did, so the whole model holds for them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.drift.readings import METER, REST
from bsimon.core.model import Model
from bsimon.core.results import Cause, Causes
from bsimon.core.slots import spans_of

_ROWS = 100, 2_000
"""A sensor is learned over an episode or a window, within these bounds."""
_WILD = 8.0
"""A pair that is this many times further off than the median one is left out of the fit."""
_EXPLAINED = 0.5
"""The part of a sensor's variance that must be as expected, for a slope to give its scale."""
_OTHER_SCALE, _WIDER = 0.03, 1.5
_SIZES = ("volume", "dynamics", "correlation", "trend")
"""Kinds of cause whose figures are differences between readings."""
_NEAR_REST = 0.75
"""In the baseline's deviations."""
_TRIMMINGS, _FIGURES = 3, 5


@dataclass
class _Sensor:
    """A standardised reading is `shift + scale * corrected`."""

    shift: float = 0.0
    scale: float = 1.0
    is_learning: bool = False
    may_freeze: bool = False
    """Whether a reading that repeats the `last` counts as missing."""
    last: float = np.nan
    pairs: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    """(n, 2) while it learns: each reading, and what was expected."""
    rest_shifts: tuple[float, float] = 0.0, 0.0
    """How far below and above its former rest a step that was accepted may have put it."""

    def is_near_rest(self, offs: Floats) -> Flags:
        leeway = _NEAR_REST if self.shift else 0.0
        return (offs > self.rest_shifts[0] - leeway) & (offs < self.rest_shifts[1] + leeway)


Hidden = list[tuple[_Sensor, int, Ints, Floats]]
"""For each sensor that learns: its column, its rows in a block, and its readings there."""


class Calibration:
    """Only the sensors that someone has acted on have any state, or cost any time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._streams: dict[int, dict[int, _Sensor]] = {}

    @cached_property
    def rows(self) -> int:
        """How many readings it takes to learn a sensor."""
        start, window = self._model.incidents.start, self._model.incidents.policy.window
        return int(np.clip(max(start.rows // start.episodes, min(window, _ROWS[1] // 4)), *_ROWS))

    def begin(self, slot: int, sensor: int) -> None:
        self._streams.setdefault(slot, {})[sensor] = _Sensor(is_learning=True)

    def allow_freezing(self, slot: int, sensor: int, reading: float) -> None:
        """The sensor is frozen at this corrected `reading`."""
        own = self._streams.setdefault(slot, {}).setdefault(sensor, _Sensor())
        own.may_freeze, own.last = True, own.shift + own.scale * reading

    def allow_rest(self, slot: int, sensor: int, shift: float) -> None:
        """The sensor has stepped, and may read up to `shift` otherwise when its machine is off."""
        if not np.isnan(self._constant(REST, sensor)):
            own = self._streams.setdefault(slot, {}).setdefault(sensor, _Sensor())
            own.rest_shifts = min(own.rest_shifts[0], shift), max(own.rest_shifts[1], shift)

    def adopt(self, slot: int, former: "Calibration", former_slot: int, places: Ints) -> None:
        """Take over a stream from another model. `places`, (2, n), has each sensor's number there and here.

        A sensor that is being learned starts again.
        """
        there, here, sensors = former._model.scaler, self._model.scaler, former._streams.get(former_slot, {})
        for old, new in (pair for pair in places.T.tolist() if pair[0] in sensors):
            own, ratio = sensors[old], float(there.spread[old] / here.spread[new])
            moved = float((there.centre[old] - here.centre[new]) / here.spread[new])
            self._streams.setdefault(slot, {})[new] = _Sensor(
                ratio * own.shift + moved * (1 - own.scale),
                own.scale,
                own.is_learning,
                own.may_freeze,
                rest_shifts=(ratio * own.rest_shifts[0], ratio * own.rest_shifts[1]),
            )

    @property
    def is_at_work(self) -> bool:
        return bool(self._streams)

    def applied(self, slot: int, points: Floats) -> Floats:
        """A stream's past `points`, as they would be corrected now."""
        points = points.copy()
        for sensor, own in self._streams.get(slot, {}).items():
            points[:, sensor] = np.nan if own.is_learning else (points[:, sensor] - own.shift) / own.scale
        return points

    def clear(self, slot: int) -> None:
        self._streams.pop(slot, None)

    def progress(self, slot: int) -> dict[int, float]:
        """Of the sensors that are being learned, from 0 to 1."""
        own = self._streams.get(slot, {})
        return {sensor: len(each.pairs) / self.rows for sensor, each in own.items() if each.is_learning}

    def scales(self, slot: int) -> Floats:
        """(d,) how much further each sensor's readings move than the baseline's."""
        own = self._streams.get(slot, {})
        return np.array(
            [abs(own[at].scale) if at in own else 1.0 for at in range(len(self._model.scaler.centre))]
        )

    def cut(self, slots: Ints, values: Floats, order: Ints, size: int) -> tuple[Ints, Ints]:
        """The next block of the rows in `order`, and the rest. A stream's rows in a block end with the one
        that completes a sensor."""
        block, rest = order[:size], order[size:]
        if not self._streams:
            return block, rest
        later = np.zeros(len(block), np.bool_)
        for sensor, own, rows in self._present(slots[block]):
            if own.is_learning and len(rows) > (needed := max(self.rows - len(own.pairs), 1)):
                read = ~np.isnan(values[block[rows], sensor])
                later[rows] |= np.cumsum(read) - read >= needed
        return block[~later], np.concatenate([block[later], rest])

    def correct(self, slots: Ints, order: Ints, points: Floats) -> Hidden:
        """Change the `points` of the rows in `order`. Give what it returns to `collect`."""
        hidden: Hidden = []
        for sensor, own, rows in self._present(slots[order]) if self._streams else ():
            readings, rest = points[rows, sensor], self._constant(REST, sensor)
            if own.is_learning:
                hidden.append((own, sensor, rows[readings == readings], readings[readings == readings]))
                points[rows, sensor] = np.nan
                continue
            repeats, own.last = readings == np.append(own.last, readings[:-1]), float(readings[-1])
            corrected = (readings - own.shift) / own.scale
            # A machine that is off is known by its very reading, which the new sensor may give otherwise.
            rests = (readings == rest) | (repeats & own.is_near_rest(corrected - rest))
            points[rows, sensor] = np.where(
                rests, rest, np.where(repeats & own.may_freeze, np.nan, corrected)
            )
        return hidden

    def collect(self, hidden: Hidden, filled: Floats) -> None:
        for own, sensor, rows, readings in hidden:
            own.pairs = np.concatenate([own.pairs, np.column_stack([readings, filled[rows, sensor]])])

    def conclude(self) -> Iterator[tuple[int, int, float]]:
        """Each slot and sensor that has had its rows, and the deviation of its noise once corrected."""
        for slot, sensors in self._streams.items():
            for sensor, own in sensors.items():
                if len(own.pairs) and len(own.pairs) >= self.rows:
                    pairs, own.pairs = own.pairs, own.pairs[:0].copy()
                    if not np.isnan(self._constant(REST, sensor)):
                        pairs = pairs[np.diff(pairs[:, 0], prepend=np.nan) != 0]
                    if len(pairs) >= _ROWS[0] // 4:  # Otherwise it has been at rest, and starts again.
                        own.is_learning = False
                        yield (
                            slot,
                            sensor,
                            0.0 if self._constant(METER, sensor) else self._fit(own, sensor, pairs),
                        )

    def in_own_unit(self, slot: int, causes: Causes) -> Causes:
        """With their figures as the stream's own sensors read."""
        return tuple(self._convert(self._streams.get(slot, {}), cause) for cause in causes)

    def _convert(self, sensors: dict[int, _Sensor], cause: Cause) -> Cause:
        if cause.feature is None or not (own := sensors.get(cause.feature)):
            return cause
        figures, scaler = np.array([cause.value, cause.expected]), self._model.scaler
        if cause.kind == "position":
            centre, spread = scaler.centre[cause.feature], scaler.spread[cause.feature]
            figures = centre + spread * own.shift + own.scale * (figures - centre)
        elif cause.kind in _SIZES:
            figures *= own.scale if cause.kind == "trend" else abs(own.scale)
        return replace(cause, value=float(figures[0]), expected=float(figures[1]))

    def export(self, slots: Ints) -> Arrays:
        found = [
            (place, sensor, own)
            for place, slot in enumerate(slots.tolist() if self._streams else ())
            for sensor, own in self._streams.get(slot, {}).items()
        ]
        if not found:
            return {}
        return {
            "places": np.array([(place, sensor, len(own.pairs)) for place, sensor, own in found]),
            "figures": np.array([(o.shift, o.scale, o.is_learning, o.may_freeze, o.last) for *_, o in found]),
            "pairs": np.concatenate([own.pairs for *_, own in found]),
            "rest_shifts": np.array([own.rest_shifts for *_, own in found]),
        }

    def restore(self, slots: Ints, state: Arrays) -> None:
        """Raises ValueError or LookupError if `state` is not what `export` gave for so many slots."""
        for slot in slots.tolist() if self._streams else ():
            self.clear(slot)
        if not state:
            return
        places, figures = state["places"].reshape(-1, 3), state["figures"].reshape(-1, _FIGURES).tolist()
        pairs = np.split(state["pairs"].reshape(-1, 2), np.cumsum(places[:-1, 2]))
        rests = state.get("rest_shifts", np.zeros((len(places), 2))).tolist()
        for (place, sensor, _), (shift, scale, learns, freezes, last), own, (below, above) in zip(
            places.tolist(), figures, pairs, rests, strict=True
        ):
            sensor = range(len(self._model.scaler.centre))[sensor]
            self._streams.setdefault(int(slots[place]), {})[sensor] = _Sensor(
                shift, scale, bool(learns), bool(freezes), last, own, (below, above)
            )

    def _present(self, slots: Ints) -> Iterator[tuple[int, _Sensor, Ints]]:
        """The sensors with rows among `slots`, which ascend, and those rows."""
        for slot, first, end in spans_of(self._streams, slots):
            for sensor, own in self._streams[slot].items():
                yield sensor, own, np.arange(first, end)

    def _constant(self, name: int, sensor: int) -> float:
        return float(self._model.incidents.detector.readings.constants[name, sensor])

    def _fit(self, own: _Sensor, sensor: int, pairs: Floats) -> float:
        """Returns the noise. A scale that the rows do not show is left as it was."""
        readings, expected = _without_outliers(pairs).T
        (variance, shared), (_, explained) = np.cov(readings, expected)
        gaussians = self._model.regimes.gaussians
        unexplained = 1 / gaussians.precisions[:, sensor, sensor].min()
        if shared**2 > _EXPLAINED * variance * explained and explained > unexplained:
            slope = shared / explained
            error = np.sqrt(max(variance / explained - slope**2, 0) / len(readings))
            own.scale = float(slope) if abs(slope - 1) > max(_OTHER_SCALE, 3 * error) else 1.0
        elif self._model.scaler.varies[sensor] and variance > _WIDER**2 * (explained + unexplained):
            # Readings that spread less may only have been taken in a quiet spell.
            own.scale = float(np.sqrt(variance / (explained + unexplained)))
        own.shift = float(readings.mean() - own.scale * expected.mean())
        return float(np.abs(np.diff(readings / own.scale - expected)).mean() * np.sqrt(np.pi) / 2)


def _without_outliers(pairs: Floats) -> Floats:
    """A reading may be wild, and another sensor's fault makes what is expected wild."""
    kept = pairs
    for _ in range(_TRIMMINGS):
        readings, expected = kept.T
        line = np.linalg.lstsq(np.column_stack([expected, expected**0]), readings, rcond=None)[0]
        errors = pairs[:, 0] - line[0] * pairs[:, 1]
        off = np.abs(errors - np.median(errors))
        kept = pairs[off <= max(_WILD * np.median(off), np.quantile(off, 0.75))]
    return kept
