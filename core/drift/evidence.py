"""Averages signals over several time scales, and holds them against their limits.

Signals come in groups that share a clock. A regime's signals advance only on its own rows, so a rare
regime is neither diluted nor forgotten. A signal that passes its limit is latched until it is well back
inside, or until recent rows show that it has recovered.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.drift.limits import LENGTHS
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDTH, fma, largest, load, maximum, splat, store

HOLD = 0.7
"""The share of its limit that a latched signal must keep."""
_PLAIN = 1.5
_FALLEN = 0.4
_SMALL_PART = 0.4
_MOST_LEEWAY = 3.0
_DOUBT = 1.5
_ROOT = 0.7
_RECEDING_ROWS = 48

# What is kept for each group: rows not yet weighed, signals latched, and the largest ratio of all, at the
# short scales, and among signals that show no sign of recovery.
COUNT, LATCHED, _PEAK, _FRESH, _STANDING, _LAST_SEEN = range(6)
GROUP_FIELDS = 6
# What is kept of an incident that is ending: until when its end is recent, the ratio that ended and
# whether it was sharp; until when the machine may settle, and by how much limits are wider meanwhile.
_RECEDING_UNTIL, _ENDED, _SHARP, _SETTLING_UNTIL, _LEEWAY = range(5)
AFTERMATH_FIELDS = 5


class Gauges(NamedTuple):
    """M signals in N groups, at S time scales. A group comes before the one that pools it."""

    begin: Ints
    """(N + 1,) where each group's signals begin."""
    pool: Ints
    """(N,) the group that gathers this one with its like, or -1."""
    expiry: Floats
    """(N,) rows of absence after which a group's evidence is dropped."""
    recovery: Floats
    """(N,) the log odds by which recent rows must favour health."""
    by_row: Flags
    """(N,) whether the group's short scales are recent rows, unlike those of routes or dwell times."""
    is_whole: Flags
    """(N,) whether the end of its evidence is the end of a fault."""
    centre: Floats
    """(M,) each signal's mean in the baseline."""
    gain: Floats
    """(2, len(LENGTHS), M): the reciprocals of the limits below and above; 0 where there is none."""
    noise: Floats
    """(len(LENGTHS), M): the variance that each healthy row adds to a sum of each length."""
    floor: Floats
    """(M,) how far a signal can fall, if it is never negative."""
    is_size: Flags
    """(M,) as in `Nature`."""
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
    latches: Floats
    """(M,) 0 for a signal that is not latched; else 1 plus the best odds so far that it has recovered."""
    plain: NDArray[np.int8]
    """(M,) 1 plus the shortest scale at which a latched signal has been far past its limit, or 0."""
    aftermath: Floats
    """(AFTERMATH_FIELDS,)."""


@inline
def _place(weights: Floats, group: int, scale: int) -> tuple[int, float]:
    """Where an average's effective length lies in LENGTHS. Gains grow about as its root."""
    root = weights[group, scale, 0] / np.sqrt(max(weights[group, scale, 1], 1e-300))
    node = 0
    while root >= 2 and node < len(LENGTHS) - 2:
        root /= 2
        node += 1
    return node, min(max(root - 1, 0.0), 1.0)


@kernel
def rate(gauges: Gauges, evidence: Evidence, group: int, leeway: float, ratios: Floats) -> float:
    """Write a group's means as shares of their limits into `ratios`, (S, M), and return the largest."""
    gain, peak = gauges.gain, splat(0.0)
    shrink = 1 / leeway if gauges.by_row[group] else 1.0
    for scale in range(len(gauges.scales)):
        node, part = _place(evidence.weights, group, scale)
        for lane in range(gauges.begin[group], gauges.begin[group + 1], WIDTH):
            mean = load(evidence.means, (scale, lane)) * shrink
            below = fma(load(gain, (0, node, lane)), part - 1, load(gain, (0, node + 1, lane)) * -part)
            above = fma(load(gain, (1, node, lane)), 1 - part, load(gain, (1, node + 1, lane)) * part)
            ratio = maximum(mean * below, mean * above)
            store(ratios, (scale, lane), ratio)
            peak = maximum(peak, ratio)
    return float(largest(peak))


@kernel
def rate_all(gauges: Gauges, evidence: Evidence, ratios: Floats) -> None:
    for group in range(len(evidence.groups)):
        rate(gauges, evidence, group, 1.0, ratios)


@inline
def _absorb(gauges: Gauges, evidence: Evidence, group: int) -> None:
    """Centre a group's new sums, and add them to its averages and to its pool."""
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


@inline
def _odds_of_health(
    gauges: Gauges, signal: int, scale: int, shift: float, total: float, count: float
) -> float:
    """How much likelier, in nats, `count` rows whose centred sum is `total` are healthy than shifted."""
    noise, mean = gauges.noise[scale + 1, signal], gauges.floor[signal]
    if np.isinf(mean):
        return float((count * shift / 2 - total) * shift / noise)
    ratio, seen = max(1 + shift / mean, 0.05), count + total / mean
    if gauges.is_size[signal]:  # Its variance goes with the square of its mean, and a count's with its mean.
        return float((count * np.log(ratio) - seen * (1 - 1 / ratio)) * mean * mean / noise)
    return float((count * (ratio - 1) - seen * np.log(ratio)) * mean * min(mean / noise, 1.0))


@kernel
def wipe(gauges: Gauges, evidence: Evidence, first: int, stop: int) -> None:
    """Drop the evidence of a range of groups."""
    for signal in range(gauges.begin[first], gauges.begin[stop]):
        evidence.latches[signal] = 0.0
        for scale in range(len(gauges.scales)):
            evidence.means[scale, signal] = 0.0
    evidence.groups[first:stop, LATCHED:_LAST_SEEN] = 0.0


@kernel
def _latch(
    gauges: Gauges, evidence: Evidence, group: int, least: float, ratios: Floats
) -> tuple[float, bool]:
    """Latch a group's signals that reach the ratio `least`, and release those that have recovered.

    Of the strongest that has just recovered, returns the ratio, and whether it was plain at a short scale.
    """
    latches, state = evidence.latches, evidence.groups[group]
    state[LATCHED] = state[_PEAK] = recovered = 0.0
    sharp = False
    for signal in range(gauges.begin[group], gauges.begin[group + 1]):
        best = 0
        for scale in range(1, len(gauges.scales)):
            best = scale if ratios[scale, signal] > ratios[best, signal] else best
        ratio = ratios[best, signal]
        if latches[signal]:
            odds = _odds_of_health(
                gauges, signal, best, evidence.means[best, signal], evidence.sums[signal], state[COUNT]
            )
            latches[signal] = max(latches[signal] + odds, 1.0) if ratio >= HOLD else 0.0
            # On a signal with a long memory the odds mount slowly, even when it has plainly fallen back.
            plain = evidence.plain[signal]
            fallen = plain > 0 and ratios[plain - 1, signal] < _FALLEN
            fallen &= evidence.means[plain - 1, signal] / evidence.means[best, signal] < _FALLEN
            if latches[signal] > 1 + (_DOUBT if fallen else gauges.recovery[group]):
                for scale in range(len(gauges.scales)):
                    evidence.means[scale, signal] = 0.0
                latches[signal] = 0.0
                if ratio > recovered:
                    recovered, sharp = ratio, 0 < plain <= 2
                continue
        elif ratio >= least:
            latches[signal], evidence.plain[signal] = 1.0, 0
        for scale in range(evidence.plain[signal] or len(gauges.scales), 0, -1):
            # After a long step, a short scale holds more rows than it will the next time.
            sums, squares = evidence.weights[group, scale - 1, 0], evidence.weights[group, scale - 1, 1]
            if (
                ratios[scale - 1, signal] >= _PLAIN
                and sums * sums <= 1.5 * gauges.scales[scale - 1] * squares
            ):
                evidence.plain[signal] = scale
        state[LATCHED] += latches[signal] > 0
        state[_PEAK] = max(state[_PEAK], ratio)
        if gauges.by_row[group]:
            state[_FRESH] = max(state[_FRESH], ratios[0, signal], ratios[1, signal])
        if gauges.by_row[group] and gauges.is_whole[group]:
            state[_STANDING] = max(state[_STANDING], ratio * (0 < latches[signal] < 1 + _DOUBT))
    return recovered, sharp


@kernel
def weigh(
    gauges: Gauges, evidence: Evidence, row: int, settling: int, far: bool, ratios: Floats
) -> tuple[float, bool]:
    """Take in the rows since the last call. Return the largest ratio, and whether any signal is latched.

    If an incident ends now, the machine gets `settling` rows to settle: 0 unless an alert stands.
    None ends while rows are `far`.
    """
    groups, aftermath = evidence.groups, evidence.aftermath
    leeway = aftermath[_LEEWAY] if row < aftermath[_SETTLING_UNTIL] else 1.0
    recovered, sharp, drift, latched = 0.0, False, 0.0, False
    for group in range(len(groups)):
        state = groups[group]
        if state[COUNT]:
            _absorb(gauges, evidence, group)
            state[_PEAK] = rate(gauges, evidence, group, leeway, ratios)
            state[_FRESH] = state[_STANDING] = 0.0
            # Visits are few, so their averages are slow. They take over an alert that one long spell raised.
            least = HOLD if settling and not gauges.by_row[group] else 1.0
            if state[_PEAK] >= least or state[LATCHED]:
                own, own_sharp = _latch(gauges, evidence, group, least, ratios)
                if own > recovered and gauges.is_whole[group]:
                    recovered, sharp = own, own_sharp
            for lane in range(gauges.begin[group], gauges.begin[group + 1], WIDTH):
                store(evidence.sums, lane, splat(0.0))
            state[COUNT], state[_LAST_SEEN] = 0, row
            if state[_FRESH] >= 1:  # It has not settled after all.
                aftermath[_SETTLING_UNTIL] = 0
        elif state[LATCHED] and row - state[_LAST_SEEN] > gauges.expiry[group]:
            wipe(gauges, evidence, group, group + 1)
        drift, latched = max(drift, state[_PEAK]), latched or state[LATCHED] > 0

    if recovered > max(_ROOT * drift, _PLAIN):
        if row > aftermath[_RECEDING_UNTIL]:
            aftermath[_ENDED] = aftermath[_SHARP] = 0
        aftermath[_ENDED], aftermath[_SHARP] = (
            max(aftermath[_ENDED], 1.0 * recovered),
            max(aftermath[_SHARP], 1.0 * sharp),
        )
        aftermath[_RECEDING_UNTIL] = row + _RECEDING_ROWS
    small = max(min(aftermath[_ENDED] * _SMALL_PART, _MOST_LEEWAY / leeway), 1.0)
    if row <= aftermath[_RECEDING_UNTIL] and not far and _little_is_left(evidence, small):
        wipe(gauges, evidence, 0, len(groups))
        aftermath[_RECEDING_UNTIL], aftermath[_SETTLING_UNTIL] = 0, row + settling
        aftermath[_LEEWAY] = leeway * small
        return 0.0, False
    return drift, latched


@inline
def _little_is_left(evidence: Evidence, small: float) -> bool:
    """Whether the rows since the strongest evidence ended show nothing that is large beside it.

    Faint echoes, and regimes that are not being visited, would need long to show their own recovery.
    They are then taken to have ended with it.
    """
    since = evidence.aftermath[_RECEDING_UNTIL] - _RECEDING_ROWS
    # The short scales say nothing of a faint fault, which has ended only if all its strong signals agree.
    strong = np.inf if evidence.aftermath[_SHARP] else _ROOT * evidence.aftermath[_ENDED]
    for group in range(len(evidence.groups)):
        state = evidence.groups[group]
        if state[_LAST_SEEN] >= since and (state[_FRESH] >= small or state[_STANDING] >= strong):
            return False
    return True
