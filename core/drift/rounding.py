"""Follows the step in which each sensor reads, so that a coarser resolution is no fault."""

from bsimon.core.arrays import Singles
from bsimon.core.drift.readings import CHANGE, GRAIN, HABIT, LAST_MOVE, READING, REPEATS, SLACK, Readings
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import (
    WIDE,
    Lanes,
    absolute,
    any_above,
    equal,
    fma,
    less,
    load,
    maximum,
    minimum,
    splat_wide,
    store,
    where,
)

_NEGLIGIBLE, _COARSEST = 0.02, 2.0
"""In deviations: the least slack that counts, and the largest step that rounding explains."""
_REPEAT_ROWS = 16


@kernel
def note_rounding(model: Readings, channels: Singles) -> bool:
    """Follow the sensors' grain through a row. Says whether any reading has moved."""
    moves = splat_wide(0.0)
    for lane in range(0, channels.shape[1], WIDE):
        rests = equal(load(channels, (READING, lane)), load(model.rest, lane))
        moves += _note_grain(channels, lane, load(channels, (CHANGE, lane)), rests)
        slack = minimum(load(channels, (GRAIN, lane)), _COARSEST) - load(model.usual_grain, lane)
        store(channels, (SLACK, lane), where(less(_NEGLIGIBLE, slack), slack, 0.0))
    return bool(any_above(moves, 0.0))


@inline
def has_slack(channels: Singles) -> bool:
    slacks = splat_wide(0.0)
    for lane in range(0, channels.shape[1], WIDE):
        slacks += load(channels, (SLACK, lane))
    return bool(any_above(slacks, 0.0))


@inline
def _note_grain(channels: Singles, lane: int, change: Lanes, rests: Lanes) -> Lanes:
    """A sensor that often repeats itself reads in steps, of the smaller of its last two moves at most.

    Where it `rests`, its repeats say nothing of that.
    """
    size, last, repeats = (
        absolute(change),
        load(channels, (LAST_MOVE, lane)),
        load(channels, (REPEATS, lane)),
    )
    moved = less(0.0, size)
    grain = minimum(size, last) * minimum(repeats * 4.0, 1.0)
    store(channels, (GRAIN, lane), where(moved, grain, load(channels, (GRAIN, lane))))
    store(channels, (HABIT, lane), where(moved, repeats, load(channels, (HABIT, lane))))
    store(channels, (LAST_MOVE, lane), where(moved, size, last))
    repeats = fma(equal(size, 0.0) - repeats, (1.0 - rests) / _REPEAT_ROWS, repeats)
    # The bound keeps it from fading into the slow subnormal numbers.
    store(channels, (REPEATS, lane), maximum(repeats, 1e-9))
    return moved


@inline
def beyond(value: Lanes, slack: Lanes) -> Lanes:
    """`value`, brought towards 0 by what rounding can explain."""
    return value - minimum(maximum(value, 0.0 - slack), slack)
