"""Averages signals over several time scales, and holds them against their limits.

Signals come in groups that share a clock. A regime's signals advance only on its own rows, so a rare
regime is neither diluted nor forgotten. A signal that passes its limit is latched until it is well back
inside, or until recent rows show that it has recovered.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.drift.limits import LENGTHS
from core.jit import inline, kernel
from core.simd import WIDTH, fma, largest, load, maximum, splat, store

HOLD = 0.6
"""The share of its limit that a latched signal must keep."""
_RECOVERY = 0.2

# What is kept for each group.
COUNT, PEAK, LATCHED, LAST_SEEN = range(4)
GROUP_FIELDS = 4


class Gauges(NamedTuple):
    """M signals in N groups, at S time scales. A group comes before the one that pools it."""

    begin: Ints
    """(N + 1,) where each group's signals begin."""
    pool: Ints
    """(N,) the group that gathers this one with its like, or -1."""
    expiry: Floats
    """(N,) rows of absence after which a group's evidence is dropped."""
    centre: Floats
    """(M,) each signal's mean in the baseline."""
    gain: Floats
    """(2, len(LENGTHS), M): the reciprocals of the limits below and above; 0 where there is none."""
    scales: Floats
    """(S,) in rows, shortest first."""


class Evidence(NamedTuple):
    """One stream's state."""

    sums: Floats
    """(M,) since the last window closed."""
    groups: Floats
    """(N, GROUP_FIELDS)."""
    means: Floats
    """(S, M)."""
    weights: Floats
    """(N, S, 2): the sum of the rows' weights, and of their squares."""
    latched: Flags
    """(M,)."""


@inline
def _place(weights: Floats, group: int, scale: int) -> tuple[int, float]:
    """Where an average's effective length lies in LENGTHS. Gains grow about as its root."""
    root = weights[group, scale, 0] / np.sqrt(max(weights[group, scale, 1], 1e-300))
    node = 0
    while root >= 2 and node < len(LENGTHS) - 2:
        root /= 2
        node += 1
    return node, min(max(root - 1, 0.0), 1.0)


@inline
def _gain(gauges: Gauges, side: int, node: int, part: float, signal: int) -> float:
    return float(gauges.gain[side, node, signal] * (1 - part) + gauges.gain[side, node + 1, signal] * part)


@kernel
def rate(gauges: Gauges, evidence: Evidence, group: int, ratios: Floats) -> float:
    """Write a group's means as shares of their limits into `ratios`, (S, M), and return the largest."""
    gain, peak = gauges.gain, splat(0.0)
    for scale in range(len(gauges.scales)):
        node, part = _place(evidence.weights, group, scale)
        for lane in range(gauges.begin[group], gauges.begin[group + 1], WIDTH):
            mean = load(evidence.means, (scale, lane))
            below = fma(load(gain, (0, node, lane)), part - 1, load(gain, (0, node + 1, lane)) * -part)
            above = fma(load(gain, (1, node, lane)), 1 - part, load(gain, (1, node + 1, lane)) * part)
            ratio = maximum(mean * below, mean * above)
            store(ratios, (scale, lane), ratio)
            peak = maximum(peak, ratio)
    return float(largest(peak))


@inline
def _absorb(gauges: Gauges, evidence: Evidence, group: int) -> None:
    """Move a group's new sums into its averages and into its pool."""
    sums, weights, means = evidence.sums, evidence.weights, evidence.means
    count, pool = evidence.groups[group, COUNT], gauges.pool[group]
    begin, end = gauges.begin[group], gauges.begin[group + 1]
    for lane in range(begin, end, WIDTH):
        centred = fma(load(gauges.centre, lane), -count, load(sums, lane))
        store(sums, lane, centred)
        if pool >= 0:
            pooled = gauges.begin[pool] + lane - begin
            store(sums, pooled, load(sums, pooled) + centred)
    if pool >= 0:
        evidence.groups[pool, COUNT] += count

    for scale, length in enumerate(gauges.scales):
        decay = (length - 1) / (length + 1)
        if count > 1:
            decay **= count
        kept = weights[group, scale, 0] * decay
        weights[group, scale, 0] = kept + count
        weights[group, scale, 1] = weights[group, scale, 1] * decay * decay + count
        new = 1 / (kept + count)
        for lane in range(begin, end, WIDTH):
            store(means, (scale, lane), fma(load(means, (scale, lane)), kept * new, load(sums, lane) * new))
    for lane in range(begin, end, WIDTH):
        store(sums, lane, splat(0.0))
    evidence.groups[group, COUNT] = 0


@inline
def _has_recovered(gauges: Gauges, evidence: Evidence, group: int, signal: int, ratios: Floats) -> bool:
    """Whether recent rows are far likelier healthy than shifted as much as a longer average says."""
    shift = 0.0
    for scale in range(len(gauges.scales) - 1, -1, -1):
        mean = evidence.means[scale, signal]
        if shift:
            node, part = _place(evidence.weights, group, scale)
            gain = _gain(gauges, int(shift > 0), node, part, signal)
            if (shift / 2 - mean) * shift * gain * gain > _RECOVERY and ratios[scale, signal] < HOLD:
                return True
        if ratios[scale, signal] >= HOLD and abs(mean) > abs(shift):
            shift = mean
    return shift == 0


@kernel
def wipe(gauges: Gauges, evidence: Evidence, group: int) -> None:
    for signal in range(gauges.begin[group], gauges.begin[group + 1]):
        evidence.latched[signal] = False
        for scale in range(len(gauges.scales)):
            evidence.means[scale, signal] = 0.0
    evidence.groups[group, PEAK] = evidence.groups[group, LATCHED] = 0.0


@kernel
def _latch(gauges: Gauges, evidence: Evidence, group: int, row: int, ratios: Floats) -> float:
    """Latch and release a group's signals, and return its largest ratio after that."""
    begin, latched, peak = gauges.begin[group], evidence.latched, 0.0
    evidence.groups[group, LATCHED] = 0
    for signal in range(begin, gauges.begin[group + 1]):
        ratio = 0.0
        for scale in range(len(gauges.scales)):
            ratio = max(ratio, ratios[scale, signal])
        if (ratio >= 1 or latched[signal]) and _has_recovered(gauges, evidence, group, signal, ratios):
            for scale in range(len(gauges.scales)):
                evidence.means[scale, signal] = 0.0
            if latched[signal]:
                _release_absent(gauges, evidence, group, signal - begin, row)
            latched[signal], ratio = False, 0.0
        latched[signal] |= ratio >= 1
        evidence.groups[group, LATCHED] += latched[signal]
        peak = max(peak, ratio)
    return peak


@inline
def _release_absent(gauges: Gauges, evidence: Evidence, group: int, offset: int, row: int) -> None:
    """A fault that has ended in one regime is taken to have ended in those not seen since."""
    for other in range(len(gauges.pool)):
        alike = other != group and gauges.pool[other] == gauges.pool[group] >= 0
        if alike and evidence.groups[other, LAST_SEEN] < row and evidence.latched[gauges.begin[other] + offset]:
            wipe(gauges, evidence, other)


@kernel
def weigh(gauges: Gauges, evidence: Evidence, row: int, ratios: Floats) -> tuple[float, bool]:
    """Take in the rows since the last call. Return the largest ratio, and whether any signal is latched."""
    groups = evidence.groups
    for group in range(len(groups)):
        if groups[group, COUNT]:
            _absorb(gauges, evidence, group)
            groups[group, LAST_SEEN] = row
            peak = rate(gauges, evidence, group, ratios)
            if peak >= 1 or groups[group, LATCHED]:
                peak = _latch(gauges, evidence, group, row, ratios)
            groups[group, PEAK] = peak
        elif groups[group, LATCHED] and row - groups[group, LAST_SEEN] > gauges.expiry[group]:
            wipe(gauges, evidence, group)

    drift, latched = 0.0, False
    for group in range(len(groups)):
        drift = max(drift, groups[group, PEAK])
        latched |= groups[group, LATCHED] > 0
    return drift, latched
