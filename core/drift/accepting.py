"""Makes what an incident has shown part of what is normal for its stream.

A plain step of a few sensors is taken out of the readings (see `offsets` and `jumps`), which leaves every
limit as it was. For any other fault the limits are widened (see `widening`).
"""

import numpy as np

from bsimon.core.arrays import Flags, Floats
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import BOUND, HOME, LEAST
from bsimon.core.drift.charts import ABOVE, BELOW, CENTRE, EPISODE_MEAN, EVERY, HIGH, LOW, SPANS, WORST
from bsimon.core.drift.controls import Controls
from bsimon.core.drift.evidence import FEWEST_REPEATS, stored_causes
from bsimon.core.drift.incidents import PLACES, AlertKind
from bsimon.core.drift.readings import GAIN, REST
from bsimon.core.drift.signals import (
    BALANCE,
    ERROR,
    JUMP,
    LEVEL,
    MISFIT,
    MISSING,
    NEW_STATE,
    NOISE,
    STUCK,
    SURGE,
    UNREST,
    module_of,
)
from bsimon.core.drift.widening import ENDLESS, Widening
from bsimon.core.jump_search import FoundJump, find_jumps
from bsimon.core.jumps import Jumps, Relations
from bsimon.core.offsets import SPARE, Offsets
from bsimon.core.step_search import Past, Step, find_step

SETTLING_WINDOWS = 2
"""For so many windows after an accept, the indices show where the fault takes them."""
_STEADY_ROWS = 16
"""After so many, an incident's mean says more of its size than its last rows do."""
_PEAK = 0.4
"""The furthest that a fault has gone comes to lie at this part of the new limit."""
_DOUBT = 0.5
"""A level is uncertain by this part of the limit of an average of as many rows."""
_NEAR = 0.75
"""A lane that has reached this part of its limit may be part of the fault."""
_AT_REST = 2.0
"""A step that was measured on a running machine may be this many times as large once that stops."""
_OF_NOISE = ("volume", "dynamics", "correlation")
_SIDES = np.array([-1, 1])[:, None, None]


class Accepting:
    def __init__(self, controls: Controls) -> None:
        self._controls, self._stream, self._detector = controls, controls.stream, controls.detector

    def take_in(self, kinds: list[AlertKind], past: Past) -> Flags:
        """The alerts of these `kinds` must be ended afterwards, and the limits renewed.

        Returns the sensors whose levels the fault may have moved. Among several modes, that is any.
        """
        controls = self._controls
        moved = self._blamed(kinds) | self._have_moved() | (len(self._detector.readings.centres) > 1)
        if step := self._find_step(kinds, past):
            controls.send_home((self._stream.changes[BOUND] != 0) & ("change" in kinds))
            self.take_in_step(step)
        elif found := self._find_jumps(kinds, past):
            self._take_in_jumps(kinds, *found)
            moved[found[0].sensors] = True
        else:
            for kind in kinds:
                self._take_in_change() if kind == "change" else self._take_in_drift()
            controls.excuse_indices(0, SETTLING_WINDOWS)
        return np.asarray(moved)

    def take_in_step(self, step: Step) -> None:
        controls, widening = self._controls, self._controls.widening()
        controls.steps.put(controls.slot, step.offsets)
        for sensor, ends in zip(step.offsets.sensors.tolist(), step.offsets.ends.tolist(), strict=True):
            for end in ends:
                controls.calibration.allow_rest(controls.slot, sensor, _AT_REST * end)
        widening.allow_doubt(step.doubt)
        is_plain = not step.noise.any()
        for levels in step.levels:
            is_plain &= not widening.allow_levels(np.where(step.doubt > 0, np.nan, levels))
        if step.noise.any():
            widening.allow_noise(step.noise)
        # The next window still holds rows from before the correction.
        controls.excuse_indices(1, 0 if is_plain else SETTLING_WINDOWS)

    def _take_in_jumps(self, kinds: list[AlertKind], jumps: Jumps, new: list[FoundJump]) -> None:
        """Whatever else the incident holds gets wider limits."""
        controls, stream, sensors = self._controls, self._stream, [each.sensor for each in new]
        own, (sizes, doubts) = np.isin(range(controls.width), sensors), np.zeros((2, controls.width))
        gains = self._detector.readings.constants[GAIN, sensors]
        sizes[sensors], doubts[sensors] = np.array([(each.size, each.doubt) for each in new]).T * gains
        have_moved = self._have_moved() & ~own & ("drift" in kinds)
        levels = np.where(have_moved, stream.averages[0, : controls.width], np.nan)
        if "change" in kinds:
            # The sensor may have left its baseline before it jumped. A drift has yet to move the centre.
            has_changed = own & (controls.of_sensors(stream.changes[BOUND], LEVEL) != 0)
            before = controls.of_sensors(stream.lanes[CENTRE], LEVEL) - sizes * ("drift" not in kinds)
            levels = np.where(has_changed, before, levels)
            stream.told[PLACES["change"], sensors] = 0
            echoes = controls.lanes_of(~self._blamed(["change"]), (ERROR, NOISE))
            controls.send_home(controls.lanes_of(own) | echoes)
            self._take_in_change()
        controls.steps.put(controls.slot, jumps)
        # The next incident is diagnosed from the last rows too, so the jump must be out of them.
        recent, centres = stream.recent[:, : controls.width], controls.of_sensors(stream.lanes[CENTRE], LEVEL)
        recent -= sizes * (np.abs(recent - centres - sizes) < np.abs(recent - centres))
        widening = controls.widening()
        widening.allow_doubt(doubts)
        controls.excuse_indices(1, SETTLING_WINDOWS if widening.allow_levels(levels) else 0)

    def _find_jumps(self, kinds: list[AlertKind], past: Past) -> tuple[Jumps, list[FoundJump]] | None:
        controls, readings, blamed = self._controls, self._detector.readings, self._blamed(kinds)
        if not Jumps.suits(controls.model):
            return None
        known, width = controls.steps.of(controls.slot, Jumps), readings.sensors
        # A drift that goes on standing may have begun within the change's rows.
        free = self._watched() & (blamed | ~self._blamed(["drift"]))
        found = find_jumps(
            Relations.of(controls.model), past, blamed[:width], free[:width], known, controls.swings()
        )
        if not found:
            return None
        # A machine that is off looks frozen once its sensor has jumped. Any other halt needs wider limits.
        rests = np.isin(range(controls.width), found[0].sensors) & np.isfinite(readings.constants[REST])
        return None if (self._halted(kinds) & ~rests).any() else found

    def _halted(self, kinds: list[AlertKind]) -> Flags:
        """(D,) the sensors that are frozen or missing."""
        controls, stream = self._controls, self._stream
        out = (stream.changes[BOUND] != 0) & ("change" in kinds) | (stream.lanes[WORST] > 0) & (
            "drift" in kinds
        )
        stuck, missing = (controls.of_sensors(out, each) for each in (STUCK, MISSING))
        return np.asarray(stuck | missing | self._frozen(self._blamed(kinds)))

    def _have_moved(self) -> Flags:
        out = self._stream.lanes[WORST] > 0
        return np.asarray(self._controls.of_sensors(out, LEVEL) | self._controls.of_sensors(out, JUMP))

    def _watched(self) -> Flags:
        return np.asarray(np.isfinite(self._detector.bounds.floors[ABOVE, 0, : self._controls.width]))

    def _blamed(self, kinds: list[AlertKind]) -> Flags:
        return np.asarray(self._stream.told[[PLACES[kind] for kind in kinds], :-1].any(axis=0))

    def _find_step(self, kinds: list[AlertKind], past: Past) -> Step | None:
        controls, stream, blamed = self._controls, self._stream, self._blamed(kinds)
        if not Offsets.suits(controls.model) or self._halted(kinds).any():
            return None
        # A sensor whose own alert goes on standing is no part of this one.
        others = self._blamed(["drift", "change"]) & ~blamed
        past = past._replace(points=np.where(others, np.nan, past.points))
        moves = np.abs(stream.averages[0, : controls.width])
        watched = self._watched() & ~others
        suspects = [each for each in np.lexsort((-moves, ~blamed)).tolist() if watched[each]]
        return find_step(controls.model, past, suspects, controls.steps.of(controls.slot, Offsets))

    def _take_in_drift(self) -> None:
        stream, lanes, widening = self._stream, self._stream.lanes, self._controls.widening()
        age, onset, summed = stream.progress[[at.AGE, at.ONSET_AGE, at.SUMS_AGE]].tolist()
        rows, centres = age - summed if summed >= onset else 0, lanes[CENTRE].copy()
        if rows >= _STEADY_ROWS:
            latest = lanes[EPISODE_MEAN]
        else:  # In its first rows, even the shortest average has yet to catch up with a step.
            latest = stream.averages[0] if age - onset > 2 * EVERY else lanes[WORST + 1 :].mean(axis=0)
        limits, levels = np.minimum(widening.limits, ENDLESS), stream.averages[: self._detector.scales].copy()
        levels[0] = latest
        # The last rows of a faint fault may lie on the wrong side, so all the averages decide the side.
        side = ((levels - centres) / limits[ABOVE, : len(levels)]).sum(axis=0)
        level = np.where(side > 0, levels.max(axis=0), levels.min(axis=0))
        reach = (_SIDES * (stream.peaks - lanes[[LOW, HIGH], None]) / limits).max(axis=(0, 1))
        chosen = self._widen(widening, "drift", lanes[WORST] > 0, reach > _NEAR, centres, level, rows)

        # A fault may come and go, or show in one mode only. Then its peaks say more than its mean.
        low, high = (stream.peaks - _PEAK * _SIDES * limits)[..., chosen]
        widening.include(
            chosen,
            np.where(stream.changes[BOUND] != 0, stream.changes[HOME], centres)[chosen],
            np.minimum(low.min(axis=0), centres[chosen]),
            np.maximum(high.max(axis=0), centres[chosen]),
        )

    def _take_in_change(self) -> None:
        stream, lanes, progress = self._stream, self._stream.lanes, self._stream.progress
        out, level = stream.changes[BOUND] != 0, lanes[CENTRE].copy()
        old = np.where(out, stream.changes[HOME], level)
        if not progress[at.OPEN] and progress[at.AGE] - progress[at.SUMS_AGE] >= _STEADY_ROWS:
            # A centre lags behind a creep, and the present episode's mean does not.
            level = np.where(
                level > old, np.maximum(level, lanes[EPISODE_MEAN]), np.minimum(level, lanes[EPISODE_MEAN])
            )
        chosen = self._widen(self._controls.widening(old), "change", out, out, old, level, SPANS[2])
        stream.changes[:LEAST, chosen] = 0
        self._controls.send_home(out)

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
        """A fault has moved the lanes from their `old` level to this `level` for some `rows`, and put some
        `out` of their limits or `near` them. Returns the lanes that are part of it."""
        controls, stream, bounds, of = self._controls, self._stream, self._detector.bounds, widening.of
        blamed = stream.told[PLACES[kind], :-1] > 0
        frozen = self._frozen(blamed | out[of(STUCK)])
        for sensor in np.flatnonzero(frozen).tolist():
            controls.calibration.allow_freezing(controls.slot, sensor, float(stream.last_row[sensor]))
            widening.allow_missing(sensor)
        self._take_in_counts(widening, out, frozen)
        if frozen.any() and not (blamed & ~frozen).any():
            return np.zeros_like(out)  # Whatever else is out follows from the frozen sensors.

        rows, shifts, limits = max(rows, SPANS[0]), level - old, widening.limits.min(axis=0)
        doubt = _DOUBT * np.maximum(limits[0] * np.sqrt(SPANS[0] / rows), limits.min(axis=0))
        if kind == "change":  # Its level is known from whole episodes.
            doubt = np.minimum(doubt, _DOUBT * controls.start.frozen)
        doubt[np.isinf(doubt)] = 0
        # A lane that is still within its limits may only be slower to show the fault.
        is_broad = stream.progress[at.IS_BROAD] or out[of(SURGE)].any() or out[of(UNREST)].any()
        suspects = controls.lanes_of(blamed | bool(is_broad or blamed.sum() > 1), (LEVEL, NOISE, MISSING))
        suspects[of(ERROR)] = blamed.any()
        chosen: Flags = out | (suspects & (near | (np.abs(shifts) > doubt)))
        chosen[of(LEVEL)] |= out[of(JUMP)] | (out[of(ERROR)] & blamed)
        chosen &= (bounds.counts == 0) & np.isfinite(limits[0]) & ~controls.lanes_of(frozen)

        furthest = SPARE * shifts + np.sign(shifts) * doubt
        widening.include(chosen, old[chosen], (old + furthest)[chosen])
        widening.allow_jump(np.abs(furthest * chosen)[of(LEVEL)])
        # A level also moves with the machine, so a sensor's own error may give its step more truly.
        steps, errors = (shifts * chosen)[of(LEVEL)], shifts[of(ERROR)]
        knows_better = out[of(ERROR)] & (errors * steps > 0) & (np.abs(errors) < np.abs(steps))
        widening.allow_echoes(SPARE * np.where(knows_better, errors, steps))
        standardised = steps / self._detector.readings.constants[GAIN]
        for sensor in np.flatnonzero(steps).tolist():
            controls.calibration.allow_rest(controls.slot, sensor, _AT_REST * float(standardised[sensor]))

        # A step shows as noise for a moment, so noise counts only if it was a cause or has lasted.
        noisy = {
            each.feature for each in stored_causes(stream.causes[PLACES[kind]]) if each.kind in _OF_NOISE
        }
        is_noisy = np.array([sensor in noisy for sensor in range(controls.width)], np.bool_)
        is_noisy |= (suspects & (rows >= _STEADY_ROWS) & (shifts > doubt))[of(NOISE)]
        gained = np.maximum(furthest * chosen, 0)[of(NOISE)] * is_noisy * (1 + 2 / np.sqrt(rows))
        widening.allow_noise(widening.noise_behind(gained))
        for sensor in np.flatnonzero(chosen[of(MISSING)]).tolist():
            widening.allow_calm(sensor)

        rests = chosen & (bounds.pools == 0)
        rests[of(JUMP)] = False
        stream.lanes[CENTRE, rests] = level[rests]
        return chosen

    def _take_in_counts(self, widening: Widening, out: Flags, frozen: Flags) -> None:
        """These signals count up while a fault lasts, so they have no level to accept."""
        controls, of = self._controls, widening.of
        for sensor in np.flatnonzero(out[of(STUCK)] & ~frozen).tolist():
            lane = controls.layout.lanes[STUCK] + sensor
            if controls.repeats[sensor] < 0:
                widening.include(lane, -ENDLESS)  # It is at rest, and may stay so for any time.
            else:  # It has been frozen and is no longer, so it may freeze for as long again.
                widening.include(
                    lane, *np.clip(self._stream.peaks[[BELOW, ABOVE], 0, lane], -ENDLESS, ENDLESS).tolist()
                )
        if out[of(MISFIT)].any():
            widening.include(of(MISFIT), ENDLESS)  # It knows one shape for each mode, which no longer holds.
        for signal in range(NEW_STATE, BALANCE):
            if out[of(signal)].any():
                module_of(signal).accept(self._detector.signals[signal], controls.tallies(signal))

    def _frozen(self, among: Flags) -> Flags:
        return np.asarray(among & (self._controls.repeats >= FEWEST_REPEATS))
