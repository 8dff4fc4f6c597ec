"""Flags against labels, row by row and without point adjustment."""

from collections.abc import Iterable

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints

_NAB_SECONDS = 60
_NAB_GRID = 1_000
_HIT, _FALSE_POSITIVE, _MISS = 1.0, -0.11, -1.0


def f1(flags: Flags, faulty: Flags) -> float:
    return float(2 * (flags & faulty).sum() / (flags.sum() + faulty.sum()))


def false_alarms(flags: Flags, faulty: Flags) -> float:
    """The share of healthy rows that are flagged."""
    return float(flags[~faulty].mean())


def runs(flags: Flags) -> Ints:
    """(runs, 2): the first row of each run of flags, and the row after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def longest_run(flags: Flags) -> int:
    return int(np.diff(runs(flags)).max(initial=0))


def nab(recordings: Iterable[tuple[Floats, Flags, Flags]]) -> float:
    """SKAB's change-point score with the standard weights: 0 for silence, 100 at best.

    A recording is its rows' seconds, flags and true change points. A flag that flips predicts a change.
    """
    earned, changes = 0.0, 0
    for seconds, flags, changed in recordings:
        predicted = seconds[np.diff(flags, prepend=False)]
        stray, end = np.ones(len(predicted), bool), -np.inf
        for change in seconds[changed]:
            start, end = max(change, end), change + _NAB_SECONDS
            inside = (start <= predicted) & (predicted <= end)
            earned += _reward((predicted[inside][0] - start) / (end - start)) if inside.any() else _MISS
            stray &= ~inside
        earned += _FALSE_POSITIVE * stray.sum()
        changes += changed.sum()
    return 100 * (earned - changes * _MISS) / (changes * (_HIT - _MISS))


def _reward(lateness: float) -> float:
    on_grid = min(int(lateness * _NAB_GRID), _NAB_GRID - 1) / (_NAB_GRID - 1)
    fall = np.tanh(np.pi * (on_grid - 0.5)) / np.tanh(np.pi / 2)
    return float(_FALSE_POSITIVE + (_HIT - _FALSE_POSITIVE) / 2 * (1 - fall))
