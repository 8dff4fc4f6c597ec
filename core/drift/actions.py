"""What an operator's word does to a stream's detector. Each action returns what is to be told."""

import numpy as np

from bsimon.core.arrays import Flags, Floats
from bsimon.core.calibration import Calibration
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import BOUND, BY_MEAN, CHART, EPISODES_BACK, HOME, LEAST, part_limits
from bsimon.core.drift.charts import ABOVE, BELOW, CENTRE, EPISODE_MEAN, EVERY, HIGH, LOW, SPANS, WORST
from bsimon.core.drift.detector import RECENT_TIMES, Streams, charts_of, stream_at
from bsimon.core.drift.episodes import next_episode, renew_limits
from bsimon.core.drift.evidence import FEWEST_REPEATS, stored_causes
from bsimon.core.drift.experience import RECORD
from bsimon.core.drift.incidents import PLACES, AlertKind, Incidents, News
from bsimon.core.drift.readings import GAIN
from bsimon.core.drift.signals import (
    BALANCE,
    ERROR,
    JUMP,
    LEVEL,
    MISFIT,
    MISSING,
    NEW_STATE,
    NOISE,
    SENSOR_SIGNALS,
    STUCK,
    SURGE,
    UNREST,
    balance,
    module_of,
)
from bsimon.core.drift.watch import Watch
from bsimon.core.drift.widening import ENDLESS, NOISE_SIZE, SPARE, Widening

_STEADY_ROWS = 16
"""After so many, an incident's mean says more of its size than its last rows do."""
_PEAK = 0.4
"""The furthest that a fault has gone comes to lie at this part of the limit."""
_DOUBT = 0.5
"""A level is uncertain by this part of the limit of an average of as many rows."""
_NEAR = 0.75
_NOISIER = 1.2
_OF_NOISE = ("volume", "dynamics", "correlation")
_SIDES = np.array([-1, 1])[:, None, None]


class Actions:
    def __init__(self, incidents: Incidents, watch: Watch, calibration: Calibration, slot: int) -> None:
        self._incidents, self._watch, self._calibration, self._slot = incidents, watch, calibration, slot
        self._detector, self._start = incidents.detector, incidents.start
        self._stream = stream = stream_at(Streams(**watch.state.arrays), slot)
        self._layout, self._width = self._detector.layout, len(stream.last_row)

    def acknowledge(self, kind: AlertKind) -> None:
        self._stream.progress[at.ACKNOWLEDGED + PLACES[kind]] = 1

    def accept(self, kind: AlertKind) -> list[News]:
        """A drift that only adds to a change takes the change with it."""
        stream, news = self._stream, list[News]()
        drift, change = stream.told > 0
        if kind == "change" or (stream.progress[at.CHANGED] and not (change & ~drift).any()):
            self._accept_change()
            news = self._incidents.end_change(stream, "accepted")
        if kind == "drift":
            self._accept_drift()
            news = self._incidents.end(stream, "accepted", self._time()) + news
        self._renew(afresh=not stream.progress[at.OPEN])
        return self._in_own_unit(news)

    def pause(self) -> list[News]:
        """What stands is not learned from, and is told anew if it is still there afterwards."""
        stream, progress = self._stream, self._stream.progress
        if not (progress[at.OPEN] or progress[at.CHANGED]):
            return []
        if progress[at.CHANGED]:
            has_stepped = np.any((stream.changes[BOUND] != 0) & (stream.changes[CHART] != BY_MEAN))
            progress[at.CHANGE_OWED] = progress[at.EPISODES] + (1 if has_stepped else EPISODES_BACK)
        news = self._incidents.end(stream, "paused", self._time()) + self._incidents.end_change(
            stream, "paused"
        )
        self._renew(afresh=True)
        # A change that has been mended must be home from the first row on.
        changed = stream.changes[BOUND] != 0
        stream.averages[:, changed] = stream.lanes[WORST + 1 :, changed] = stream.changes[HOME, changed]
        return self._in_own_unit(news)

    def replace_sensor(self, sensor: int) -> list[News]:
        """What was blamed on it, or accepted of it, is forgotten. Other sensors' faults are told anew."""
        stream, progress, news = self._stream, self._stream.progress, list[News]()
        drift, change = stream.told > 0
        if drift[sensor] or (progress[at.OPEN] and not progress[at.FIRING]):
            news = self._incidents.end(stream, "relearned", self._time())
        own = self._lanes_of(np.arange(self._width) == sensor)
        stream.changes[:, own], stream.lanes[WORST, own] = 0, 0
        stream.lanes[CENTRE, own] = stream.lanes[EPISODE_MEAN, own] = stream.averages[:, own] = (
            self._start.centres[own]
        )
        if change[sensor]:
            change[sensor] = stream.told[PLACES["change"], sensor] = 0
            echoes = self._lanes_of(~change[:-1], (ERROR, NOISE))
            self._send_home(echoes if change.any() else np.ones_like(echoes))
            news += self._incidents.revise_change(stream, "relearned", self._time())
        news = self._in_own_unit(news)
        self._calibration.begin(self._slot, sensor)
        self._allow_missing(self._widening(), sensor)
        balance.restart(self._tallies(BALANCE))
        self._renew(afresh=not progress[at.OPEN])
        return news

    def take_up_sensor(self, sensor: int, noise: float) -> None:
        """A replaced sensor has been calibrated, and has so much `noise`, standardised."""
        stream, lanes, detector = self._stream, self._layout.lanes, self._detector
        lane, level = lanes[MISSING] + sensor, lanes[LEVEL] + sensor
        stream.changes[:, lane] = stream.memory[self._layout.memory[MISSING] + sensor] = 0
        stream.lanes[:, lane] = stream.averages[:, lane] = stream.peaks[..., lane] = 0
        stream.memory[self._layout.memory[JUMP] + sensor + np.array([0, stream.channels.shape[1]])] = 0

        # It now reads as the others lead one to expect, wherever they have moved since the baseline.
        weights = detector.signals.error.weights[-len(detector.readings.centres) :, :, sensor].mean(axis=0)
        moved = (stream.lanes[CENTRE] - self._start.centres)[: len(weights)]
        stream.lanes[CENTRE, level] -= moved @ weights

        noise *= detector.readings.constants[GAIN, sensor]
        usual = float(detector.signals.noise.usual[:, sensor].max()) / NOISE_SIZE
        if noise > _NOISIER * usual:
            self._widening().allow_noise((np.arange(self._width) == sensor) * np.sqrt(noise**2 - usual**2))
        balance.restart(self._tallies(BALANCE))
        self._renew(afresh=False)

    def go_on(self) -> None:
        """Its state has been put back to what it was some time ago."""
        self._stream.last_row[:] = np.nan
        self._watch.retune(np.array([self._slot]), keeps_windows=True)

    def _accept_drift(self) -> None:
        stream, lanes, widening = self._stream, self._stream.lanes, self._widening()
        age, onset, summed = stream.progress[[at.AGE, at.ONSET_AGE, at.SUMS_AGE]].tolist()
        rows, centres = age - summed if summed >= onset else 0, lanes[CENTRE].copy()
        if rows >= _STEADY_ROWS:
            latest = lanes[EPISODE_MEAN]
        else:  # In its first rows, even the shortest average has yet to catch up with a step.
            latest = stream.averages[0] if age - onset > 2 * EVERY else lanes[WORST + 1 :].mean(axis=0)
        limits, levels = np.minimum(widening.limits, ENDLESS), stream.averages[: self._detector.scales].copy()
        levels[0] = latest
        # The last rows of a faint fault may lie on the wrong side.
        side = ((levels - centres) / limits[ABOVE, : len(levels)]).sum(axis=0)
        level = np.where(side > 0, levels.max(axis=0), levels.min(axis=0))
        reach = (_SIDES * (stream.peaks - lanes[[LOW, HIGH], None]) / limits).max(axis=(0, 1))
        chosen = self._widen(widening, "drift", lanes[WORST] > 0, reach > _NEAR, centres, level, rows)

        # A fault may come and go, or show in one mode only, so that its mean says little.
        low, high = (stream.peaks - _PEAK * _SIDES * limits)[..., chosen]
        widening.include(
            chosen,
            np.where(stream.changes[BOUND] != 0, stream.changes[HOME], centres)[chosen],
            np.minimum(low.min(axis=0), centres[chosen]),
            np.maximum(high.max(axis=0), centres[chosen]),
        )

    def _accept_change(self) -> None:
        stream, lanes, progress = self._stream, self._stream.lanes, self._stream.progress
        out, level = stream.changes[BOUND] != 0, lanes[CENTRE].copy()
        old = np.where(out, stream.changes[HOME], level)
        if not progress[at.OPEN] and progress[at.AGE] - progress[at.SUMS_AGE] >= _STEADY_ROWS:
            # A centre lags behind a creep.
            level = np.where(
                level > old, np.maximum(level, lanes[EPISODE_MEAN]), np.minimum(level, lanes[EPISODE_MEAN])
            )
        chosen = self._widen(self._widening(old), "change", out, out, old, level, SPANS[2])
        stream.changes[:LEAST, chosen] = 0
        self._send_home(out)

    def _widen(
        self,
        widening: Widening,
        kind: AlertKind,
        out: Flags,
        near: Flags,
        old: Floats,
        level: Floats,
        rows: int,
    ) -> Flags:
        """Take in a fault that has kept the lanes at a `level` for some `rows`, and put some `out` of their
        limits or `near` them. Returns the lanes that are part of it."""
        stream, bounds, of = self._stream, self._detector.bounds, widening.of
        blamed = stream.told[PLACES[kind], :-1] > 0
        frozen = (blamed | out[of(STUCK)]) & (self._repeats() >= FEWEST_REPEATS)
        for sensor in np.flatnonzero(frozen).tolist():
            self._calibration.allow_freezing(self._slot, sensor, float(stream.last_row[sensor]))
            self._allow_missing(widening, sensor)
        self._accept_counts(widening, out, level, frozen)
        if frozen.any() and not (blamed & ~frozen).any():
            return np.zeros_like(out)  # All else was its echo.

        rows, shifts, limits = max(rows, SPANS[0]), level - old, widening.limits.min(axis=0)
        doubt = _DOUBT * np.maximum(limits[0] * np.sqrt(SPANS[0] / rows), limits.min(axis=0))
        if kind == "change":  # Its level is known from whole episodes.
            doubt = np.minimum(doubt, _DOUBT * self._start.frozen)
        doubt[np.isinf(doubt)] = 0
        # A lane that is still within its limits may only be slower to show the fault.
        is_broad = stream.progress[at.IS_BROAD] or out[of(SURGE)].any() or out[of(UNREST)].any()
        suspects = self._lanes_of(blamed | bool(is_broad or blamed.sum() > 1), (LEVEL, NOISE, MISSING))
        suspects[of(ERROR)] = blamed.any()
        chosen: Flags = out | (suspects & (near | (np.abs(shifts) > doubt)))
        chosen[of(LEVEL)] |= out[of(JUMP)] | (out[of(ERROR)] & blamed)
        chosen &= (bounds.counts == 0) & np.isfinite(limits[0]) & ~self._lanes_of(frozen)

        furthest = SPARE * shifts + np.sign(shifts) * doubt
        widening.include(chosen, old[chosen], (old + furthest)[chosen])
        widening.allow_jump(np.abs(furthest * chosen)[of(LEVEL)])
        # A level also moves with the machine, so a sensor's own error may know its step better.
        steps, errors = (shifts * chosen)[of(LEVEL)], shifts[of(ERROR)]
        knows_better = out[of(ERROR)] & (errors * steps > 0) & (np.abs(errors) < np.abs(steps))
        widening.allow_echoes(SPARE * np.where(knows_better, errors, steps))
        # A step shows as noise for a moment.
        noisy = {
            each.feature for each in stored_causes(stream.causes[PLACES[kind]]) if each.kind in _OF_NOISE
        }
        is_noisy = np.array([sensor in noisy for sensor in range(self._width)], np.bool_)
        is_noisy |= (suspects & (rows >= _STEADY_ROWS) & (shifts > doubt))[of(NOISE)]
        gained = np.maximum(furthest * chosen, 0)[of(NOISE)] * is_noisy * (1 + 2 / np.sqrt(rows))
        usual = self._detector.signals.noise.usual[:, : self._width].mean(axis=0)
        widening.allow_noise(np.sqrt(gained * (gained + 2 * usual)) / NOISE_SIZE)
        for sensor in np.flatnonzero(chosen[of(MISSING)]).tolist():
            widening.allow_calm(sensor)

        rests = chosen & (bounds.pools == 0)
        rests[of(JUMP)] = False
        stream.lanes[CENTRE, rests] = level[rests]
        return chosen

    def _accept_counts(self, widening: Widening, out: Flags, level: Floats, frozen: Flags) -> None:
        """These signals count up while a fault lasts, so each has its own way to take it in."""
        lanes, of = self._layout.lanes, widening.of
        for sensor in np.flatnonzero(out[of(STUCK)] & ~frozen).tolist():
            lane = lanes[STUCK] + sensor
            if self._repeats()[sensor] < 0:
                widening.include(lane, -ENDLESS)  # It is at rest.
            else:  # It has been frozen, and is no longer.
                widening.include(
                    lane, *np.clip(self._stream.peaks[[BELOW, ABOVE], 0, lane], -ENDLESS, ENDLESS).tolist()
                )
        for signal in range(NEW_STATE, BALANCE):
            if out[of(signal)].any():
                module_of(signal).accept(self._detector.signals[signal], self._tallies(signal))
        widening.include(lanes[MISFIT], ENDLESS)  # It knows one shape for each mode, which no longer holds.
        # The indices have one band, which cannot hold for two ways of running.
        size = 1 + 2 * abs(float(level[lanes[BALANCE]])) if not out[: lanes[BALANCE]].any() else ENDLESS
        widening.include(lanes[BALANCE], size)

    def _allow_missing(self, widening: Widening, sensor: int) -> None:
        widening.include(self._layout.lanes[MISSING] + sensor, 1.0)
        widening.allow_calm(sensor)

    def _send_home(self, lanes: Flags) -> None:
        """Those of these `lanes` that have changed are as they were before."""
        stream = self._stream
        lanes = lanes & (stream.changes[BOUND] != 0)
        stream.lanes[CENTRE, lanes] = stream.averages[:, lanes] = stream.changes[HOME, lanes]
        stream.changes[:LEAST, lanes] = stream.experience[RECORD, :, :, lanes] = 0

    def _renew(self, afresh: bool) -> None:
        """Put the limits in force. `afresh` also drops the evidence so far, and the episode that holds it."""
        stream, layout, policy = self._stream, self._layout, self._incidents.policy
        if not stream.progress[at.AGE]:
            return
        part_limits(charts_of(stream), stream.changes, self._detector.bounds.counts)
        if not afresh:
            renew_limits(stream, self._start, self._detector.bounds, policy)
            return
        stream.averages[:] = stream.lanes[WORST + 1 :] = stream.lanes[CENTRE]
        stream.highest[:] = stream.figures[at.DRIFT] = 0
        stream.memory[layout.memory[JUMP] : layout.memory[JUMP + 1]] = 0
        stream.memory[layout.memory[STUCK] :] = 0
        for signal in range(NEW_STATE, BALANCE + 1):
            module_of(signal).forget(self._detector.signals[signal], self._tallies(signal))
        stream.progress[at.CALM_SINCE] = stream.progress[at.AGE]
        next_episode(stream, self._start, self._detector.bounds, policy, self._time())

    def _in_own_unit(self, news: list[News]) -> list[News]:
        return [each._replace(causes=self._calibration.in_own_unit(self._slot, each.causes)) for each in news]

    def _widening(self, centres: Floats | None = None) -> Widening:
        centres = self._stream.lanes[CENTRE] if centres is None else centres
        return Widening(self._detector, self._start, self._stream, centres)

    def _lanes_of(self, sensors: Flags, signals: tuple[int, ...] = tuple(range(SENSOR_SIGNALS))) -> Flags:
        lanes = np.zeros(self._stream.lanes.shape[1], np.bool_)
        for signal in signals:
            lanes[self._layout.lanes[signal] : self._layout.lanes[signal + 1]] = sensors
        return lanes

    def _repeats(self) -> Floats:
        """(D,) for how long each sensor has repeated its reading; negative at rest."""
        return self._stream.memory[self._layout.memory[STUCK] :][: self._width].astype(float)

    def _tallies(self, signal: int) -> Floats:
        return self._stream.tallies[self._layout.tallies[signal] : self._layout.tallies[signal + 1]]

    def _time(self) -> int:
        return int(self._stream.recent_times[(self._stream.progress[at.AGE] - 1) % RECENT_TIMES])
