"""Runs the detector over many streams."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift.alarm import ALARM_FIELDS, FIRED_AT, FIRING, ONLY_GAPS, Pace, decide, escalate
from bsimon.core.drift.bands import band_ratio
from bsimon.core.drift.chain import TRAIL_FIELDS, ChainModel, follow, watch_exit
from bsimon.core.drift.detector import Detector
from bsimon.core.drift.evidence import (
    AFTERMATH_FIELDS,
    COUNT,
    GROUP_FIELDS,
    HOLD,
    LATCHED,
    Evidence,
    Gauges,
    weigh,
    wipe,
)
from bsimon.core.drift.inquiry import Scene
from bsimon.core.drift.layout import Layout
from bsimon.core.drift.sensors import (
    CHANNELS,
    ERROR,
    MEMORY,
    MISSING,
    MODE_SIGNALS,
    NEW_STATE,
    READING,
    SensorModel,
    begin_row,
    watch_errors,
    watch_levels,
)
from bsimon.core.jit import inline, kernel
from bsimon.core.pieces import Pieces
from bsimon.core.results import Causes
from bsimon.core.simd import aligned, realigned
from bsimon.core.slots import SlotArrays

# What is kept for each stream. Its age is how many rows have been watched, and is the clock for the rest.
_AGE, _LAST_MODE, _DISTURBED, _OUT_OF_BAND, _NEW_STATE, _LAST_FAR = range(6)
_FAR_ROWS = 3


class Policy(NamedTuple):
    """How evidence becomes an alert."""

    bands: Floats
    """(3, 3), from `fit_bands`; NaN for an index that is no evidence."""
    pace: Pace
    sustain: int
    sustain_is_timed: bool


class _Streams(NamedTuple):
    """Each array's first axis is the slot."""

    sums: Floats
    groups: Floats
    means: Floats
    weights: Floats
    latches: Floats
    plain: NDArray[np.int8]
    aftermath: Floats
    memory: Floats
    trail: Ints
    since: Ints
    """The age at which each regime last began or ended."""
    progress: Ints
    alarm: Ints


class Block(NamedTuple):
    """n rows, grouped by stream."""

    points: Floats
    labels: Ints
    """As in `History`."""
    breaks: Flags


class Watch:
    """The evidence and the alert state of each stream."""

    def __init__(self, detector: Detector, policy: Policy) -> None:
        parts = detector.layout, detector.sensors, detector.chain, detector.gauges, policy
        self._model: tuple[Layout, SensorModel, ChainModel, Gauges, Policy] = tuple(map(realigned, parts))
        gauges, width = detector.gauges, detector.layout.width
        signals, groups, scales = len(gauges.centre), len(gauges.pool), len(gauges.scales)
        self.state = SlotArrays(
            sums=((signals,), np.float64),
            groups=((groups, GROUP_FIELDS), np.float64),
            means=((scales, signals), np.float64),
            weights=((groups, scales, 2), np.float64),
            latches=((signals,), np.float64),
            plain=((signals,), np.int8),
            aftermath=((AFTERMATH_FIELDS,), np.float64),
            memory=((MEMORY, width), np.float64),
            trail=((TRAIL_FIELDS,), np.int64),
            since=((detector.layout.states,), np.int64),
            progress=((6,), np.int64),
            alarm=((ALARM_FIELDS,), np.int64),
        )
        self._scratch = aligned((CHANNELS, width)), aligned((scales, signals))

    def _scene(self, slot: int, indices: Floats) -> Scene:
        evidence = Evidence(*(self.state[name][slot] for name in Evidence._fields))
        mode, new_state = self.state["progress"][slot, [_LAST_MODE, _NEW_STATE]].tolist()
        return Scene(evidence, self.state["memory"][slot, READING], mode, new_state, indices)

    def push(
        self, pieces: Pieces, block: Block, indices: Floats, explain: Callable[[Scene], Causes]
    ) -> tuple[Floats, Flags, dict[int, Causes]]:
        """The drift and the alert state for each window that closes, whose `indices` are (3, windows).

        Also the causes for each window at which an alert fires, and none for one at which it resolves.
        """
        streams = _Streams(**self.state.arrays)
        drift, alerting = np.empty(indices.shape[1]), np.empty(indices.shape[1], bool)
        changes: dict[int, Causes] = {}
        piece = window = 0
        while piece < len(pieces.slot):
            piece, window, changed = _advance(
                *self._model, streams, *self._scratch, pieces, block, indices, drift, alerting, piece, window
            )
            if changed:
                changes[window - 1] = self._announce(pieces.slot[piece - 1], indices[:, window - 1], explain)
        return drift, alerting, changes

    def _announce(self, slot: int, indices: Floats, explain: Callable[[Scene], Causes]) -> Causes:
        alarm = self.state["alarm"][slot]
        causes = explain(self._scene(slot, indices)) if alarm[FIRING] else ()
        is_new = alarm[FIRED_AT] == self.state["progress"][slot, _AGE]
        of_sensors = {cause.kind for cause in causes if cause.feature is not None}
        alarm[ONLY_GAPS] = is_new and of_sensors == {"missing"}
        return causes if is_new else tuple(sorted(causes, key=lambda cause: cause.kind == "missing"))


@inline
def _watch_chain(
    layout: Layout, chain: ChainModel, begin: Ints, evidence: Evidence, trail: Ints, label: int, broken: bool
) -> None:
    if label >= 0:
        evidence.sums[begin[layout.overall] + layout.occupancy + label] += 1
    source, length, back = follow(trail, label, broken, chain.lag)
    if source >= 0:
        evidence.sums[begin[layout.entries] + label] += 1
        evidence.groups[layout.entries, COUNT] += 1
        watch_exit(chain, source, length, back, label, evidence.sums[begin[layout.routes + source] :])
        evidence.groups[layout.routes + source, COUNT] += 1


@inline
def _note_spells(layout: Layout, begin: Ints, evidence: Evidence, since: Ints, progress: Ints) -> None:
    """A spell is known only as a window closes, and stands for all rows since the last one."""
    spells, rows = (
        evidence.sums[begin[layout.overall] + layout.spells :],
        evidence.groups[layout.overall, COUNT],
    )
    for state in range(layout.states):
        spells[state] = (progress[_AGE] - since[state]) * (-rows if state == progress[_LAST_MODE] else rows)


@inline
def _take_rows(
    layout: Layout,
    sensors: SensorModel,
    chain: ChainModel,
    begin: Ints,
    streams: _Streams,
    evidence: Evidence,
    slot: int,
    block: Block,
    rows: range,
    channels: Floats,
) -> None:
    """Add the signals of one stream's rows to its sums."""
    memory, progress = streams.memory[slot], streams.progress[slot]
    overall, age, last_mode = evidence.sums[begin[layout.overall] :], progress[_AGE], progress[_LAST_MODE]
    for row in rows:
        label, broken = block.labels[row], block.breaks[row] or age == 0
        if label >= max(layout.modes, layout.states):
            overall[NEW_STATE] += 1
            progress[_NEW_STATE], label = label, -1
        if broken:
            progress[_DISTURBED] = age
        arriving = begin_row(sensors, memory, label, last_mode, broken, age)
        if layout.width and label >= 0:
            # A random walk's range grows with the root of time.
            leeway = np.sqrt(sensors.horizon / (sensors.horizon + age)) if sensors.horizon else 0.0
            own, point = evidence.sums[begin[label] :], block.points[row]
            if watch_levels(sensors, point, label, arriving, age, leeway, memory, channels, own, overall):
                progress[_LAST_FAR] = progress[_DISTURBED] = age + 1
            watch_errors(sensors, label, sensors.predictors[label], memory, channels, own, overall)
            evidence.groups[label, COUNT] += 1
        if layout.states:
            _watch_chain(layout, chain, begin, evidence, streams.trail[slot], label, broken)
            if label != last_mode:
                for state in (label, last_mode):
                    if state >= 0:
                        streams.since[slot, state] = age
        age, last_mode = age + 1, label
    evidence.groups[layout.overall, COUNT] += age - progress[_AGE]
    progress[_AGE], progress[_LAST_MODE] = age, last_mode


@inline
def _sensor_has_changed(layout: Layout, begin: Ints, evidence: Evidence) -> bool:
    """Whether any sensor's own readings, rather than their absence or their prediction, hold an alert."""
    for mode in range(layout.modes + 1):
        for offset in range(MODE_SIGNALS * layout.width if evidence.groups[mode, LATCHED] else 0):
            if evidence.latches[begin[mode] + offset] and not ERROR <= offset // layout.width <= MISSING:
                return True
    return False


@kernel
def _judge(
    gauges: Gauges,
    policy: Policy,
    evidence: Evidence,
    progress: Ints,
    alarm: Ints,
    indices: Floats,
    ratios: Floats,
) -> tuple[float, bool]:
    """The drift of a window that has closed, and whether anything still holds an alert."""
    age, window = progress[_AGE], policy.pace.window
    settling = min(age - alarm[FIRED_AT], 2 * window) * alarm[FIRING]
    far = progress[_LAST_FAR] > max(age - _FAR_ROWS, 0)
    drift, latched = weigh(gauges, evidence, age, settling, far, ratios)
    if latched:
        progress[_DISTURBED] = age
    # The indices are not robust, and remember a whole window. They count once it holds only watched rows,
    # with no gap, no far row and no fault that the signals have seen to its end.
    out = band_ratio(policy.bands, indices) if age - progress[_DISTURBED] >= window else 0.0
    progress[_OUT_OF_BAND] = out >= (HOLD if progress[_OUT_OF_BAND] else 1.0)
    return max(drift, out), latched or progress[_OUT_OF_BAND] > 0


@kernel
def _advance(
    layout: Layout,
    sensors: SensorModel,
    chain: ChainModel,
    gauges: Gauges,
    policy: Policy,
    streams: _Streams,
    channels: Floats,
    ratios: Floats,
    pieces: Pieces,
    block: Block,
    indices: Floats,
    drift: Floats,
    alerting: Flags,
    first: int,
    window: int,
) -> tuple[int, int, bool]:
    """Work from piece `first` until an alert changes. Return the pieces and windows done, and if one did."""
    for piece in range(first, len(pieces.slot)):
        slot, rows = pieces.slot[piece], range(pieces.start[piece], pieces.stop[piece])
        evidence = Evidence(
            streams.sums[slot],
            streams.groups[slot],
            streams.means[slot],
            streams.weights[slot],
            streams.latches[slot],
            streams.plain[slot],
            streams.aftermath[slot],
        )
        _take_rows(layout, sensors, chain, gauges.begin, streams, evidence, slot, block, rows, channels)
        if not pieces.closes[piece]:
            continue

        progress, alarm = streams.progress[slot], streams.alarm[slot]
        _note_spells(layout, gauges.begin, evidence, streams.since[slot], progress)
        drift[window], held = _judge(gauges, policy, evidence, progress, alarm, indices[:, window], ratios)
        age = progress[_AGE]
        now = pieces.time[piece] if policy.sustain_is_timed else age
        changed = decide(alarm, drift[window], held, age, now, policy.sustain, policy.pace)
        if alarm[ONLY_GAPS] and not changed:
            changed = escalate(
                alarm, _sensor_has_changed(layout, gauges.begin, evidence), now, policy.sustain
            )
        alerting[window] = alarm[FIRING] > 0
        window += 1
        if changed:
            if not alarm[FIRING]:  # What is left of the incident must not start another.
                wipe(gauges, evidence, 0, len(gauges.pool))
            return piece + 1, window, True
    return len(pieces.slot), window, False
