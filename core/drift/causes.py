"""Names what changed, root first.

The signal that passes its limit first is often an echo: a sensor that shifts also spreads about its old
centre, and upsets the prediction of every sensor that it is correlated with. So each suspect sensor is
judged by all of its signals together, and kinds of cause are ranked by which can produce which.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Ints
from core.drift import chain, sensors
from core.drift.detector import Detector
from core.drift.evidence import Evidence, rate
from core.drift.sensors import ERROR, LEVEL, MISFIT, SPREAD, STEP
from core.results import Cause, Kind
from core.scaler import Scaler

MOST_CAUSES = 8
_SUSPECT = 0.7
"""Once something has fired, a signal this near its limit is taken seriously."""
_MEAN_SIZE = np.sqrt(2 / np.pi)

# A cause of one rank can produce those of the ranks after it.
_BROKEN, _NOVEL, _SENSOR, _RELATION, _ORDER, _INDEX, _HINT = range(7)


class Scene(NamedTuple):
    """A stream at the moment when its alert fires."""

    evidence: Evidence
    reading: Floats
    """(D,) its last point."""
    new_state: int
    """The last code that the baseline lacked."""
    indices: Floats
    """(3,) of the window."""


class _Suspect(NamedTuple):
    rank: int
    strength: float
    cause: Cause


def explain(detector: Detector, scaler: Scaler, normal: Floats, scene: Scene) -> tuple[Cause, ...]:
    """The causes, strongest first. `normal` holds the bands of the indices."""
    ratios = np.zeros_like(scene.evidence.means)
    for group in np.flatnonzero(scene.evidence.weights[:, 0, 0]):
        rate(detector.gauges, scene.evidence, group, ratios)
    inquiry = _Inquiry(detector, scaler, scene, ratios)
    suspects = [*inquiry.broken(), *inquiry.sensors(), *inquiry.order(), *_out_of_band(normal, scene.indices)]
    suspects.sort(key=lambda suspect: (suspect.rank, -suspect.strength))
    return tuple(suspect.cause for suspect in suspects[:MOST_CAUSES])


def _out_of_band(normal: Floats, indices: Floats) -> list[_Suspect]:
    found: dict[Kind, _Suspect] = {}
    kinds: tuple[Kind, ...] = ("balance", "balance", "separation")
    for kind, (low, middle, high), value in zip(kinds, normal.tolist(), indices.tolist(), strict=True):
        if value < low or value > high:
            found.setdefault(kind, _Suspect(_INDEX, 1.0, Cause(kind, None, None, value, middle)))
    return list(found.values())


@dataclass(frozen=True)
class _Inquiry:
    detector: Detector
    scaler: Scaler
    scene: Scene
    ratios: Floats

    @cached_property
    def strength(self) -> Floats:
        return np.asarray(self.ratios.max(axis=0))

    def _signal(self, group: int, offset: int) -> tuple[float, float, float]:
        """A signal's strength, its recent mean and its mean in the baseline."""
        signal = self.detector.gauges.begin[group] + offset
        usual = float(self.detector.gauges.centre[signal])
        shift = float(self.scene.evidence.means[self.ratios[:, signal].argmax(), signal])
        return float(self.strength[signal]), usual + shift, usual

    def _by_mode(self, array: Floats) -> Floats:
        """The modes' and their pool's part of `array`, (..., M), as (..., modes + 1, MODE_SIGNALS, D)."""
        layout = self.detector.layout
        part = array[..., : self.detector.gauges.begin[layout.overall]]
        return part.reshape(*array.shape[:-1], layout.modes + 1, sensors.MODE_SIGNALS, layout.width)

    def broken(self) -> list[_Suspect]:
        layout, found = self.detector.layout, []
        means, scales = self.scene.evidence.means, self.detector.gauges.scales
        kinds: dict[int, Kind] = {sensors.MISSING: "missing", sensors.STUCK: "stuck"}
        for signal, kind in kinds.items():
            for feature in range(len(self.scaler.centre)):
                offset = signal * layout.width + feature
                strength, value, usual = self._signal(layout.overall, offset)
                newest = usual + means[0, self.detector.gauges.begin[layout.overall] + offset]
                # A sensor that has just died upsets other signals before its own is past the limit.
                sudden = (1 - newest) < (1 - usual) * 0.5 and usual < 0.3
                if strength >= 1 or sudden:
                    value = min(max(value, newest), 1.0)
                    found.append(_Suspect(_BROKEN, strength, Cause(kind, None, feature, value, usual)))
        strength, value, usual = self._signal(layout.overall, layout.whole + sensors.NEW_STATE)
        if strength >= _SUSPECT:
            found.append(_Suspect(_BROKEN, strength, Cause("novelty", self.scene.new_state, None, value, usual)))
        del scales
        return found

    def sensors(self) -> list[_Suspect]:
        layout = self.detector.layout
        if not layout.width:
            return []
        strength = self._by_mode(self.strength)
        features = np.arange(len(self.scaler.centre))
        reach = np.array([self._signal(layout.overall, sensors.REACH * layout.width + j)[0] for j in features])
        worst = np.maximum(strength.max(axis=(0, 1))[features], reach)
        broad = self._signal(layout.overall, layout.whole + sensors.ALL_MISFIT)[0]
        least = min(_SUSPECT, worst.max()) if broad >= 1 else _SUSPECT
        found = [self._judge(int(feature), float(reach[feature])) for feature in np.flatnonzero(worst >= least)]
        far, value, usual = self._signal(layout.overall, layout.whole + sensors.FAR)
        if far >= _SUSPECT:
            found.append(_Suspect(_NOVEL, far, Cause("novelty", None, None, value, usual)))
        return found

    def _judge(self, feature: int, reach: float) -> _Suspect:
        layout, model = self.detector.layout, self.detector.sensors
        ratios = self._by_mode(self.ratios)[..., feature]
        scale, group, _ = np.unravel_index(ratios.argmax(), ratios.shape)
        by_mode = ratios[:, :-1].max(axis=(0, 2))
        mode = int(by_mode.argmax())
        alone = layout.modes > 1 and np.sum(by_mode >= _SUSPECT) == 1
        regime = mode if alone else None
        strength = ratios[:, group].max(axis=0)
        shift = self._by_mode(self.scene.evidence.means)[scale, group, :, feature]
        typical = model.typical[mode, :, feature]
        growth = np.maximum(shift + typical, 1e-3) / np.maximum(typical, 1e-3)
        unit = self.scaler.spread[feature] / model.compression[mode, sensors.DEVIATION, sensors.GAIN, feature]
        centre = self.scaler.centre[feature] + self.scaler.spread[feature] * model.centre[mode, feature]
        marginal = max(strength[LEVEL], strength[SPREAD], strength[STEP], reach)
        rank = _SENSOR if marginal >= _SUSPECT else _RELATION
        best = float(max(strength.max(), reach))

        def suspect(kind: Kind, value: float, expected: float, other: int | None = None) -> _Suspect:
            return _Suspect(rank, best, Cause(kind, regime, feature, float(value), float(expected), other))

        if max(strength[LEVEL], strength[ERROR], reach) >= best:
            return suspect("position", centre + unit * shift[LEVEL], centre)
        if strength[MISFIT] >= best and marginal < _SUSPECT:
            return suspect("correlation", unit * growth[MISFIT], unit)
        if abs(np.log(growth[STEP])) > 2 * abs(np.log(growth[SPREAD])):
            return suspect("dynamics", unit * growth[STEP], unit)
        return suspect("volume", unit * growth[SPREAD], unit)

    def order(self) -> list[_Suspect]:
        layout, found = self.detector.layout, []
        for state in range(layout.states):
            strength, value, usual = self._signal(layout.overall, layout.occupancy + state)
            if strength >= _SUSPECT:
                found.append(_Suspect(_ORDER, strength, Cause("occupancy", state, None, value, usual)))
        return found
