"""Runs the detector over many streams."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import Flags, Floats, Ints
from core.drift.alarm import ALARM_FIELDS, FIRING, decide
from core.drift.chain import LEAVES, ChainModel, source_of, watch_exit
from core.drift.detector import Detector
from core.drift.evidence import COUNT, GROUP_FIELDS, HOLD, Evidence, Gauges, weigh, wipe
from core.drift.inquiry import Scene
from core.drift.layout import Layout
from core.drift.sensors import (
    CHANNELS,
    MEMORY,
    NEW_STATE,
    READING,
    SensorModel,
    begin_row,
    watch_errors,
    watch_levels,
)
from core.jit import inline, kernel
from core.pieces import Pieces
from core.slots import SlotArrays

_WATCHED, _LAST_MODE, _DISTURBED, _OUT_OF_BAND, _NEW_STATE = range(5)


class Policy(NamedTuple):
    """How evidence becomes an alert."""

    bands: Floats
    """(3, 3), from `fit_bands`; NaN for an index that is no evidence."""
    window: int
    """In rows."""
    patience: int
    """How many calm rows end an alert."""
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
    receding: Ints
    memory: Floats
    history: Ints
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
        self._detector, self._policy = detector, policy
        gauges, width = detector.gauges, detector.layout.width
        signals, groups, scales = len(gauges.centre), len(gauges.pool), len(gauges.scales)
        self.state = SlotArrays(
            sums=((signals,), np.float64),
            groups=((groups, GROUP_FIELDS), np.float64),
            means=((scales, signals), np.float64),
            weights=((groups, scales, 2), np.float64),
            latches=((signals,), np.float64),
            plain=((signals,), np.int8),
            receding=((1,), np.int64),
            memory=((MEMORY, width), np.float64),
            history=((detector.chain.lag + 1,), np.int64),
            progress=((5,), np.int64),
            alarm=((ALARM_FIELDS,), np.int64),
        )
        self._scratch = np.zeros((CHANNELS, width)), np.zeros((scales, signals))

    def scene(self, slot: int, indices: Floats) -> Scene:
        evidence = Evidence(*(self.state[name][slot] for name in Evidence._fields))
        new_state = int(self.state["progress"][slot, _NEW_STATE])
        return Scene(evidence, self.state["memory"][slot, READING], new_state, indices)

    def push(
        self, pieces: Pieces, block: Block, indices: Floats, on_change: Callable[[int, int, bool], None]
    ) -> tuple[Floats, Flags]:
        """The drift and the alert state for each window that closes, whose `indices` are (3, windows).

        `on_change(slot, window, firing)` is called while the stream's evidence is as that window left it.
        """
        detector, streams = self._detector, _Streams(**self.state.arrays)
        model = (detector.layout, detector.sensors, detector.chain, detector.gauges, self._policy)
        drift, alerting = np.empty(indices.shape[1]), np.empty(indices.shape[1], bool)
        piece = window = 0
        while piece < len(pieces.slot):
            piece, window, changed = _advance(
                *model, streams, *self._scratch, pieces, block, indices, drift, alerting, piece, window
            )
            if changed:
                on_change(int(pieces.slot[piece - 1]), window - 1, bool(alerting[window - 1]))
        return drift, alerting


@inline
def _watch_chain(
    layout: Layout,
    chain: ChainModel,
    begin: Ints,
    evidence: Evidence,
    history: Ints,
    label: int,
    broken: bool,
) -> None:
    if label >= 0:
        evidence.sums[begin[layout.overall] + layout.occupancy + label] += 1
    source = source_of(history, label, broken)
    if source >= 0:
        evidence.groups[layout.dwells + source, COUNT] += 1
        if source != label:
            evidence.sums[begin[layout.dwells + source] + LEAVES] += 1
            evidence.groups[layout.routes + source, COUNT] += 1
            watch_exit(chain, source, label, evidence.sums, begin[layout.routes + source])


@inline
def _band_ratio(bands: Floats, indices: Floats, window: int) -> float:
    """How far the index that is furthest out has gone, as a share of the way to its band's edge."""
    ratio = 0.0
    for index in range(len(bands)):
        distance = indices[index, window] - bands[index, 1]
        edge = bands[index, 2 if distance > 0 else 0]
        if (
            edge != 0 and edge != 1 and distance / (edge - bands[index, 1]) > ratio
        ):  # The BSI cannot pass either.
            ratio = distance / (edge - bands[index, 1])
    return ratio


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
    begin, known = gauges.begin, max(layout.modes, layout.states)
    for piece in range(first, len(pieces.slot)):
        slot = pieces.slot[piece]
        sums, groups, memory = streams.sums[slot], streams.groups[slot], streams.memory[slot]
        evidence = Evidence(
            sums,
            groups,
            streams.means[slot],
            streams.weights[slot],
            streams.latches[slot],
            streams.plain[slot],
            streams.receding[slot],
        )
        history, progress, alarm = streams.history[slot], streams.progress[slot], streams.alarm[slot]

        overall = sums[begin[layout.overall] :]
        watched, last_mode = progress[_WATCHED], progress[_LAST_MODE]
        for row in range(pieces.start[piece], pieces.stop[piece]):
            label, broken = block.labels[row], block.breaks[row] or watched == 0
            if label >= known:
                overall[NEW_STATE] += 1
                progress[_NEW_STATE], label = label, -1
            if layout.width:
                begin_row(sensors, memory, label, last_mode, broken, watched)
                far = False
                if label >= 0:
                    # A random walk's range grows with the root of time.
                    leeway = (
                        np.sqrt(sensors.horizon / (sensors.horizon + watched)) if sensors.horizon else 0.0
                    )
                    own, point = sums[begin[label] :], block.points[row]
                    far = watch_levels(sensors, point, label, watched, leeway, memory, channels, own, overall)
                    watch_errors(sensors, label, sensors.predictors[label], memory, channels, own, overall)
                    groups[label, COUNT] += 1
                if far or (broken and watched):
                    progress[_DISTURBED] = pieces.row[piece] - pieces.stop[piece] + row + 1
            if layout.states:
                _watch_chain(layout, chain, begin, evidence, history, label, broken)
            watched, last_mode = watched + 1, label
        groups[layout.overall, COUNT] += watched - progress[_WATCHED]
        progress[_WATCHED], progress[_LAST_MODE] = watched, last_mode
        if not pieces.closes[piece]:
            continue

        row = pieces.row[piece]
        strength, latched = weigh(gauges, evidence, row, ratios)
        if latched:
            progress[_DISTURBED] = row
        # The indices are not robust, and remember a whole window. They count once it is full, and holds
        # no gap, no far row and no fault that the signals have seen to its end.
        out = (
            _band_ratio(policy.bands, indices, window) if row - progress[_DISTURBED] >= policy.window else 0.0
        )
        progress[_OUT_OF_BAND] = out >= (HOLD if progress[_OUT_OF_BAND] else 1.0)
        drift[window] = max(strength, out)
        now = pieces.time[piece] if policy.sustain_is_timed else row
        bad = latched or progress[_OUT_OF_BAND] > 0
        changed = decide(alarm, drift[window], bad, row, now, policy.sustain, policy.patience)
        alerting[window] = alarm[FIRING] > 0
        window += 1
        if changed:
            if not alarm[FIRING]:
                wipe(gauges, evidence, 0, len(groups))  # What is left of the incident must not start another.
            return piece + 1, window, True
    return len(pieces.slot), window, False
