"""What there is to see of an incident. It needs neither the stream nor its baseline any more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Floats, Ints
from bsimon.core.baseline import label
from bsimon.core.drift.expectation import Bands, Expectation, Observed, standardised, window_rows
from bsimon.core.recent import LARGEST, Excerpt
from bsimon.core.rows import NO_STATE
from bsimon.core.trail import Tape
from bsimon.monitor.engine.chain import Chain, compare
from bsimon.monitor.engine.fitting import Fitted, shares_of
from bsimon.monitor.engine.history import ROW
from bsimon.monitor.engine.incidents import Incident
from bsimon.monitor.engine.recording import IncidentRecording, lead_start, onset
from bsimon.monitor.engine.regime_map import RegimeMap, project
from bsimon.monitor.state.packer import pack

RegimeKind = Literal["given", "separated", "cells"]
"""Cells are one mode of operation, cut into parts."""
_MAP_ROWS = 200


@dataclass(frozen=True)
class Sensor:
    feature: str
    basis: Literal["regime", "sensors", "increments", "none"]
    """What was expected follows from the regime and context, or from the other sensors too. A meter shows its
    increments. There is no basis where an upgrade has lost the model."""
    centre: float
    offsets: NDArray[np.float32]
    """(4, n) from the centre: the value, what was expected, and the band's low and high edge."""

    def lists(self, digits: int) -> dict[str, list[float]]:
        """In the sensor's unit, with so many digits of the band's width or of the readings' range."""
        offsets = self.offsets.astype(np.float64)
        widths = np.append(offsets[3] - offsets[2], np.fmax.reduce(np.abs(offsets[0]), initial=0.0))
        width = widths[widths > 0].min() if (widths > 0).any() else abs(self.centre) or 1.0
        rounded = (self.centre + offsets).round(min(digits - math.ceil(math.log10(width)), 200))
        return dict(zip(Bands._fields, rounded.tolist(), strict=True))


@dataclass(frozen=True)
class RegimeBalance:
    """Each regime's share of rows and of volume, (K,). NaN is undefined."""

    STORED_AS = "Balance"

    regimes: tuple[str, ...]
    regime_kind: RegimeKind
    p: Floats
    q: Floats
    baseline_p: Floats
    baseline_q: Floats

    @staticmethod
    def of(fitted: Fitted, regimes: Sequence[str], p: Floats, q: Floats) -> "RegimeBalance":
        def for_each_regime(shares: Floats) -> Floats:
            absent = 0.0 if np.isfinite(shares).any() else np.nan
            return np.append(shares, np.full(len(regimes), absent))[: len(regimes)]

        assert fitted.portrait is not None
        is_separated = fitted.model.regimes.separated
        kind: RegimeKind = "given" if fitted.states else "separated" if is_separated else "cells"
        return RegimeBalance(
            tuple(regimes), kind, *map(for_each_regime, (p, q, fitted.portrait.p, fitted.portrait.q))
        )


@dataclass(frozen=True)
class Exhibit:
    row: Ints
    time: Ints
    """(n,) of the sensors' readings."""
    sensors: tuple[Sensor, ...]
    windows: Floats
    """As `tabulate` gives them."""
    map: RegimeMap | None = None
    balance: RegimeBalance | None = None
    chain: Chain | None = None

    def size(self) -> int:
        return sum(array.nbytes + 200 for array in pack(self)[1].values())


@dataclass(frozen=True)
class Footage:
    """A recording, and what it is read with. Any thread may call its methods."""

    recording: IncidentRecording
    fitted: Fitted | None
    labels: Sequence[str]
    """The monitor's states, by number."""

    def exhibit(self, incident: Incident) -> Exhibit:
        recording, fitted, began = self.recording, self.fitted, onset(incident)
        reached = int(recording.tape.row.max(initial=began))
        start = min(lead_start(incident), began - (reached - began) // 3)
        tape = recording.tape.take(recording.tape.row >= start)
        # From the last window before, so that a line crosses the whole chart.
        windows = recording.windows[max(np.searchsorted(recording.windows[:, ROW], start) - 1, 0) :].copy()
        if not len(tape.row):
            return Exhibit(tape.row, tape.time, (), windows)
        sensors = self._sensors(incident, tape)
        if fitted is None or fitted.portrait is None:
            return Exhibit(tape.row, tape.time, sensors, windows)

        end, model = incident.resolved.row if incident.resolved else reached, fitted.model
        states, codes = self._states()
        seen = self.observed(tape)
        points = standardised(model, seen.values)
        labels = label(model.regimes, points, seen.states)
        own = (tape.row >= began) & (tape.row <= end)
        shown = points[own, : len(fitted.features)].clip(-LARGEST, LARGEST).astype(np.float32)
        sample = Excerpt(tape.row[own], shown, labels[own].astype(np.int16))
        # Shares say little of less than a window.
        own = (tape.row >= min(began, end - window_rows(model) + 1)) & (tape.row <= end)
        routes = np.column_stack([codes[recording.routes[:, :2]], recording.routes[:, 2]])
        named = [cause.regime for cause in incident.telling.causes if cause.regime]
        return Exhibit(
            tape.row,
            tape.time,
            sensors,
            windows,
            project(
                fitted.features, model.scaler, fitted.portrait.excerpt, sample, incident.blamed, _MAP_ROWS
            ),
            RegimeBalance.of(fitted, states, *shares_of(model, points[own], labels[own])),
            compare(fitted, states, routes, named) if fitted.states else None,
        )

    def expectation(self, incident: Incident) -> tuple[tuple[str, ...], Expectation] | None:
        """The blamed sensors that the baseline has, if any, and what is expected of them."""
        fitted, tape = self.fitted, self.recording.tape
        if fitted is None or fitted.portrait is None:
            return None
        if not (blamed := tuple(name for name in incident.blamed if name in fitted.features)):
            return None
        places, context = (
            np.array([fitted.features.index(name) for name in names], np.int64)
            for names in (blamed, fitted.context)
        )
        # An onset tends to be estimated late, so the last third of the rows before it are not trusted.
        first = self.recording.calm_from
        calm = (tape.row >= first) & (tape.row < onset(incident) - (onset(incident) - first) // 3)
        # A change is measured from the baseline, however long ago the stream left it.
        calm &= incident.fired.kind == "drift"
        faulty = (tape.row >= onset(incident)) & (tape.row <= (incident.resolved or incident.latest).row)
        faulty |= (tape.row > incident.latest.row) & (incident.resolved is None)
        seen = self.observed(tape)
        portrait = fitted.portrait
        return blamed, Expectation(
            fitted.model, portrait.p, portrait.excerpt.points, places, context, seen, calm, faulty
        )

    def observed(self, tape: Tape) -> Observed:
        assert self.fitted is not None
        states = self._states()[1][tape.state] if self.fitted.states else None
        return Observed(tape.row, tape.values, states)

    def _sensors(self, incident: Incident, tape: Tape) -> tuple[Sensor, ...]:
        if found := self.expectation(incident):
            blamed, expectation = found
            bands = np.array(expectation.bands(self.observed(tape)))
            bases = np.select(
                [expectation.is_meter, expectation.is_by_others], ["increments", "sensors"], "regime"
            )
        else:
            features = self.recording.features
            blamed = tuple(name for name in incident.blamed if name in features)
            bands, bases = np.full((4, len(tape.row), len(blamed)), np.nan), np.full(len(blamed), "none")
            bands[0] = tape.values[:, [features.index(name) for name in blamed]]
        sensors = []
        for name, basis, band in zip(blamed, bases.tolist(), bands.transpose(2, 0, 1), strict=True):
            known = band[np.isfinite(band)]
            centre = float(np.median(known)) if len(known) else 0.0
            offsets = np.ascontiguousarray((band - centre).clip(-LARGEST, LARGEST), np.float32)
            sensors.append(Sensor(name, basis, centre, offsets))
        return tuple(sensors)

    def _states(self) -> tuple[tuple[str, ...], Ints]:
        """The regimes' names, the baseline's first; and each of the monitor's states' place among them."""
        assert self.fitted is not None
        if not self.fitted.states:
            names = tuple(map(str, range(self.fitted.model.regimes.count)))
            return names, np.full(len(self.labels) + 1, NO_STATE)
        met = np.union1d(self.recording.tape.state, self.recording.routes[:, :2])
        new = sorted(self.labels[number] for number in met[met >= 0])
        places = {name: place for place, name in enumerate(dict.fromkeys((*self.fitted.states, *new)))}
        return tuple(places), np.array([*(places.get(name, NO_STATE) for name in self.labels[:]), NO_STATE])
