"""Sliding windows over many streams, and the indices of each window that closes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.bsi import bsi_of_logs
from bsimon.core.dbi import dbi
from bsimon.core.geometry import Geometry, with_residuals
from bsimon.core.jit import kernel
from bsimon.core.moments import SCATTER, Moments, add_rows, count_missing
from bsimon.core.panes import GRAINS, Panes
from bsimon.core.pieces import Pieces
from bsimon.core.sensors import HISTORY_SIZE, choose_axes, find_working, follow_readings
from bsimon.core.simd import padded
from bsimon.core.slots import SlotArrays
from bsimon.core.stacks import (
    MAX_BYTES,
    OLDEST,
    OPEN,
    QUEUE_SIZE,
    TOTAL,
    Pool,
    add_up,
    claim,
    drop_oldest,
    free_entries,
    has_expired,
    seal,
)
from bsimon.core.volume import factor_scratch, log_sizes, singular_values

_LOG_VOLUME, _LOG_RADIUS, _P, _Q = range(4)
_ENTRIES_PER_REGIME = 3
"""The most that one piece can claim: an open pane, a sum of the back, and a total."""


class RegimeSummary(NamedTuple):
    """The regimes of one window."""

    counts: Ints
    """(K,)"""
    means: Floats
    """(K, d) standardised; NaN for a regime without rows."""
    singular_values: Floats
    """(K, d) largest first, in the user's distance, over the sensors that are `working`."""
    working: Flags
    """(d,) false for a sensor that is stuck, missing, or was flat in the baseline."""


class _Streams(NamedTuple):
    """Each array's first axis is the slot."""

    queues: Ints
    changed: Flags
    """Whether the regime has gained or lost rows since it was measured."""
    measures: Floats
    latest: Floats
    history: Ints
    working: Flags
    axes: Flags


class _Scratch(NamedTuple):
    entries: Ints
    """(2, K) entries, and the regimes that they belong to."""
    cursors: Ints
    sizes: Floats
    """(5, padded K) for the regimes with rows: count, log volume, log radius, q, and S of the DBI."""
    centroids: Floats
    upper: Floats
    chosen: Ints


class Windows:
    """The moments of each regime in each stream's window. It takes the pieces that `panes` cuts."""

    def __init__(self, geometry: Geometry, panes: Panes) -> None:
        self._geometry = geometry
        self._pool = Pool(geometry.rounding.shape[1])
        _refuse_oversized(panes, geometry.regimes, self._pool.entry_bytes)
        features = len(geometry.metric)
        self._sensors = SlotArrays(
            latest=((features,), np.float64),
            history=((features, HISTORY_SIZE), np.int64),
            working=((features,), np.bool_),
            axes=((features,), np.bool_),
        )
        self._regimes = SlotArrays(
            queues=((0, QUEUE_SIZE), np.int64), changed=((0,), np.bool_), measures=((0, 4), np.float64)
        )
        self._widen(max(geometry.regimes, 1))

    @property
    def regime_count(self) -> int:
        """K: the baseline's regimes and any new states so far."""
        return int(self._streams.queues.shape[1])

    def push(
        self, pieces: Pieces, points: Floats, filled: Floats, labels: Ints
    ) -> tuple[Floats, Floats, Floats]:
        """Take in rows, and return `bsi`, `bsi_radius` and `dbi` for each piece that closes a window.

        `points` (n, D) has NaN for a missing reading, and `filled` an estimate. A row whose label (n,) is
        negative belongs to no regime; a label beyond the baseline's is a new state.
        """
        labels = np.ascontiguousarray(labels, np.int64)
        if (needed := int(labels.max(initial=0)) + 1) > self.regime_count:
            self._widen(needed)
        geometry, pool = self._geometry, self._pool
        rows = (points, with_residuals(geometry, filled, labels), labels, points is not filled)
        indices = np.empty((3, np.count_nonzero(pieces.closes)))
        piece = closed = 0
        while piece < len(pieces.slot):
            pool.provide(_ENTRIES_PER_REGIME * self.regime_count)
            state = (geometry, pool.moments, pool.links, self._streams, self._scratch)
            piece, closed = _push(*state, geometry.components or None, pieces, *rows, indices, piece, closed)
        return indices[0], indices[1], indices[2]

    def shares(self, slots: Ints) -> tuple[Floats, Floats]:
        """p and q of each slot's last window, (len(slots), K). NaN where undefined or none has closed."""
        measures = self._streams.measures[slots]
        p, q = measures[..., _P], measures[..., _Q]
        p[~(p.sum(axis=1) > 0)] = np.nan
        q[~(q.sum(axis=1) > 0)] = np.nan
        return p, q

    def regimes(self, slot: int) -> RegimeSummary:
        """The regimes of the slot's last window."""
        moments, totals = self._pool.moments, self._streams.queues[slot, :, TOTAL]
        working = self._streams.working[slot].copy()
        means = np.where(totals[:, None] > 0, moments.values[totals, : len(working)], np.nan)
        values = np.zeros_like(means)
        for regime in np.flatnonzero(totals).tolist():
            values[regime] = singular_values(self._geometry, moments, totals[regime], regime, working)
        return RegimeSummary(moments.counts[totals], means, values, working)

    def reserve(self, slots: int) -> None:
        self._sensors.reserve(slots)
        self._regimes.reserve(slots)
        self._streams = _Streams(**self._regimes.arrays, **self._sensors.arrays)

    def clear(self, slots: int | Ints) -> None:
        self._pool.release(self._streams.queues[slots])
        self._sensors.clear(slots)
        self._regimes.clear(slots)

    def export(self, slots: Ints) -> Arrays:
        entries = self._pool.export(self._streams.queues[slots])
        return self._sensors.export(slots) | self._regimes.export(slots) | entries

    def restore(self, slots: Ints, state: Arrays) -> None:
        self.clear(slots)
        self._sensors.restore(slots, state)
        regimes = state["queues"].shape[1]
        if regimes > self.regime_count:
            self._widen(regimes)
        stored = {name: _with_regimes(state[name], self.regime_count) for name in self._regimes.arrays}
        self._regimes.restore(slots, stored | {"queues": np.zeros_like(stored["queues"])})
        self._streams.queues[slots, :regimes] = self._pool.restore(state)

    def _widen(self, regimes: int) -> None:
        for name, array in self._regimes.arrays.items():
            self._regimes.arrays[name] = _with_regimes(array, regimes)
        features = len(self._geometry.metric)
        self._scratch = _Scratch(
            np.zeros((2, regimes), np.int64),
            np.zeros(regimes, np.int64),
            np.zeros((5, padded(regimes))),
            np.zeros((features, padded(regimes))),
            *factor_scratch(features),
        )
        self.reserve(0)


def _with_regimes(array: NDArray[Any], regimes: int) -> NDArray[Any]:
    wider = np.zeros((len(array), regimes, *array.shape[2:]), array.dtype)
    wider[:, : array.shape[1]] = array
    return wider


def _refuse_oversized(panes: Panes, regimes: int, entry_bytes: int) -> None:
    """Refuse at once a window of rows that cannot fit. For one of time, only the data can tell."""
    window, step = panes.window, panes.step
    if window.timed:
        return
    count = GRAINS if step.timed else window.length // step.length * (2 if window.length % step.length else 1)
    needed = min(window.length, (count + 1) * regimes) * entry_bytes
    if needed > MAX_BYTES:
        raise ValueError(
            f"a window of {window.length:,} rows with this step needs {needed / 2**30:,.0f} GB for each "
            f"stream, and the limit is {MAX_BYTES >> 30} GB; use a longer step or a shorter window"
        )


@kernel
def _push(
    geometry: Geometry,
    moments: Moments,
    links: Ints,
    streams: _Streams,
    scratch: _Scratch,
    components: int | None,
    pieces: Pieces,
    points: Floats,
    columns: Floats,
    labels: Ints,
    has_gaps: bool,
    indices: Floats,
    first: int,
    closed: int,
) -> tuple[int, int]:
    """Work from piece `first` on while the pool lasts. Returns how many pieces and windows are done."""
    for piece in range(first, len(pieces.slot)):
        slot, start, stop = pieces.slot[piece], pieces.start[piece], pieces.stop[piece]
        pane, horizon = pieces.pane[piece], pieces.horizon[piece]
        queues, targets = streams.queues[slot], scratch.entries[0]
        if free_entries(links) < _ENTRIES_PER_REGIME * len(queues):
            return piece, closed

        for row in range(start, stop):
            regime = labels[row]
            if regime >= 0:
                if not queues[regime, OPEN]:
                    queues[regime, OPEN] = claim(moments, links)
                targets[regime] = queues[regime, OPEN]
        add_rows(moments, targets, labels, columns, start, stop, scratch.cursors)
        if has_gaps:
            count_missing(moments, targets, labels, points, start, stop)
        follow_readings(streams.latest[slot], streams.history[slot], points, labels, start, stop, pane)

        if pieces.seals[piece]:
            _slide(moments, links, queues, streams.changed[slot], pane, horizon)
        if pieces.closes[piece]:
            present = _measure(geometry, moments, links, streams, scratch, components, slot, horizon)
            indices[0, closed], indices[1, closed] = _balance(streams.measures[slot], scratch, present)
            indices[2, closed] = _separation(
                geometry.metric, moments, streams.working[slot], scratch, present
            )
            closed += 1
    return len(pieces.slot), closed


@kernel
def _slide(moments: Moments, links: Ints, queues: Ints, changed: Flags, pane: int, horizon: int) -> None:
    for regime in range(len(queues)):
        if queues[regime, OPEN]:
            seal(moments, links, queues[regime], pane)
            changed[regime] = True
        while has_expired(links, queues[regime, OLDEST], horizon):
            drop_oldest(moments, links, queues[regime])
            changed[regime] = True


@kernel
def _measure(
    geometry: Geometry,
    moments: Moments,
    links: Ints,
    streams: _Streams,
    scratch: _Scratch,
    components: int | None,
    slot: int,
    horizon: int,
) -> int:
    """Measure again the regimes that changed. List those with rows in `scratch`, and count them."""
    queues, changed, measures = streams.queues[slot], streams.changed[slot], streams.measures[slot]
    working, axes, totals, present = streams.working[slot], streams.axes[slot], scratch.entries[0], 0
    for regime in range(len(queues)):
        if changed[regime]:
            add_up(moments, links, queues[regime])
            measures[regime, _P] = measures[regime, _Q] = 0.0
        if queues[regime, TOTAL]:
            totals[present], scratch.entries[1, present] = queues[regime, TOTAL], regime
            present += 1
        else:
            changed[regime] = False

    new_axes = find_working(
        moments, totals[:present], streams.history[slot], horizon, geometry.metric, working
    )
    if new_axes:
        choose_axes(geometry, working, axes, scratch.upper)
    for k in range(present):
        regime = scratch.entries[1, k]
        if changed[regime] or new_axes:
            measures[regime, _LOG_VOLUME], measures[regime, _LOG_RADIUS] = log_sizes(
                geometry, moments, totals[k], regime, axes, scratch.upper, scratch.chosen, components
            )
            changed[regime] = False
        scratch.sizes[0, k] = moments.counts[totals[k]]
        scratch.sizes[1, k], scratch.sizes[2, k] = (
            measures[regime, _LOG_VOLUME],
            measures[regime, _LOG_RADIUS],
        )
    return present


@kernel
def _balance(measures: Floats, scratch: _Scratch, present: int) -> tuple[float, float]:
    """`bsi` and `bsi_radius`. Notes p and q in `measures`."""
    counts, q, rows = scratch.sizes[0, :present], scratch.sizes[3], 0.0
    by_radius = bsi_of_logs(counts, scratch.sizes[2], q)
    by_volume = bsi_of_logs(counts, scratch.sizes[1], q)
    for k in range(present):
        rows += counts[k]
    for k in range(present):
        measures[scratch.entries[1, k], _P], measures[scratch.entries[1, k], _Q] = counts[k] / rows, q[k]
    return by_volume, by_radius


@kernel
def _separation(metric: Floats, moments: Moments, working: Flags, scratch: _Scratch, present: int) -> float:
    radii = scratch.sizes[4]
    for k in range(present, len(radii)):
        radii[k] = math.nan
    for k in range(present):
        entry, squares = scratch.entries[0, k], 0.0
        for feature in range(len(metric)):
            scale = metric[feature] if working[feature] else 0.0
            scratch.centroids[feature, k] = scale * moments.values[entry, feature]
            squares += scale * scale * moments.values[entry, SCATTER * moments.width + feature]
        radii[k] = math.sqrt(squares / moments.counts[entry])
    return dbi(scratch.centroids, radii, present)
