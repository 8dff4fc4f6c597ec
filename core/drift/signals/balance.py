"""How far the window's indices are outside their normal bands.

A band is the mean of the stream's own recent windows, give or take some deviations, on a scale on which the
index scatters about evenly. It starts from the baseline's windows.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.history import DAY
from bsimon.core.drift.signals.base import Lesson, Row, Spec, above_only
from bsimon.core.jit import inline, kernel
from bsimon.core.results import Cause

INDICES = ("bsi", "bsi_radius", "dbi")

_DBI = INDICES.index("dbi")
_ROUNDS = 4
_DEVIATIONS, _DRIFT = 2.65, 6.0
"""How many deviations a band reaches, and how many are drift."""
_LEAST_DEVIATION = 0.005
_WINDOWS = 4.0, 50.0
"""A band is evidence once it rests on so many separate windows, and it remembers so many."""
_DAYS = 1.0, 21.0
"""Or those of so many days, if they are more."""
# Memory holds, for each index, these and its band; and then the signal, which stands until the next window.
_COUNT, _MEAN, _VARIANCE, _LATEST, _LOW, _HIGH = range(6)
_FIELDS = 6
_SIGNAL = len(INDICES) * _FIELDS
# Last comes what an operator has done: the age until which windows are ignored, and that until which they are
# accepted; and how far each index may therefore stray from its mean, beyond the usual.
_IGNORED, _ACCEPTED, _LEEWAY = range(_SIGNAL + 1, _SIGNAL + 4)
LEARNED = _IGNORED


class Balance(NamedTuple):
    first: Floats
    """(3, 3): each index's count of separate windows, mean and variance in the baseline."""
    overlap: float
    """The part of a window that is new at each step."""
    window: int
    is_evidence: bool
    fewest: float
    most: float


def fit(lesson: Lesson) -> tuple[Balance, Spec]:
    history, first = lesson.history, np.zeros((len(INDICES), 3))
    # Windows that were strung together from several machines say little of one's own.
    windows = max(len(history.labels) / (history.streams[-1] + 1) / lesson.window, 0.5)
    a_day = DAY / history.period / lesson.window if history.period else 0.0
    fewest, most = (max(count, days * a_day) for count, days in zip(_WINDOWS, _DAYS, strict=True))
    for index, values in enumerate(lesson.indices):
        _make_even(index, even := values.copy())
        if len(even := even[np.isfinite(even)]) > max(len(values) / 2, 1):
            first[index] = min(windows, most), even.mean(), even.var()
    # A window that holds few visits may lack a regime by chance; and context moves the indices too.
    is_evidence = not history.context.any() and lesson.window >= _ROUNDS * history.cycle * (
        history.regimes > 1
    )
    model = Balance(first, min(lesson.step / lesson.window, 1.0), lesson.window, is_evidence, fewest, most)
    return model, Spec(above_only([1.0]), memory=_LEEWAY + len(INDICES), counts=True)


@kernel
def _even(index: int, value: float) -> float:
    """A log ratio for the DBI, and for a BSI the distance between its two sets of shares."""
    if index == _DBI or value != value:
        return float(np.log(value))
    return float(-np.sqrt(max(1 - value, 0.0)))


@kernel
def _make_even(index: int, values: Floats) -> None:
    for place in range(len(values)):
        values[place] = _even(index, values[place])


@inline
def _uneven(index: int, even: float) -> float:
    return float(np.exp(min(even, 700.0)) if index == _DBI else 1 - min(max(even, -1.0), 0.0) ** 2)


@kernel
def observe(model: Balance, memory: Floats, indices: Floats, age: int, calm: int, learns: bool) -> None:
    """Take in a window's indices, (3,), after `calm` rows without a far reading or another signal's fault.

    The indices are not robust, and remember a whole window. So they count only once it holds calm rows alone.
    """
    memory[_SIGNAL] = 0
    for index in range(len(indices)):
        own, even = memory[index * _FIELDS :], _even(index, indices[index])
        if not own[_COUNT]:
            own[_COUNT], own[_MEAN], own[_VARIANCE] = model.first[index]
        deviation = max(np.sqrt(own[_VARIANCE]), _LEAST_DEVIATION)
        deviation *= 1 + 1 / own[_COUNT] if own[_COUNT] else np.nan
        if memory[_IGNORED] < age <= memory[_ACCEPTED] and own[_COUNT] and np.isfinite(even):
            memory[_LEEWAY + index] = max(memory[_LEEWAY + index], abs(even - own[_MEAN]))
        leeway = memory[_LEEWAY + index]
        reach, furthest = _DEVIATIONS * deviation + leeway, _DRIFT * deviation
        own[_LOW], own[_HIGH] = _uneven(index, own[_MEAN] - reach), _uneven(index, own[_MEAN] + reach)
        if not own[_COUNT]:
            own[_LOW] = own[_HIGH] = np.nan
        own[_LATEST] = indices[index]
        if not np.isfinite(even) or age < model.window or age <= max(memory[_IGNORED], memory[_ACCEPTED]):
            continue
        if model.is_evidence and calm >= model.window and own[_COUNT] >= model.fewest:
            memory[_SIGNAL] = max(memory[_SIGNAL], 2 * (abs(even - own[_MEAN]) - leeway) / furthest - 1)
        if learns:
            off = even - own[_MEAN]
            own[_COUNT] = min(own[_COUNT] + model.overlap, model.most)
            weight = model.overlap / own[_COUNT]
            own[_MEAN] += weight * off
            own[_VARIANCE] = (1 - weight) * (own[_VARIANCE] + weight * off * off)


def bands(memory: Floats) -> Floats:
    """(..., 3, 2): the low and high edge for each index at the last window, from memories (..., size)."""
    return memory[..., :_SIGNAL].reshape(*memory.shape[:-1], len(INDICES), _FIELDS)[..., _LOW:]


@inline
def bsi_band(memory: Floats) -> tuple[float, float]:
    return memory[_LOW], memory[_HIGH]


@inline
def measure(model: Balance, row: Row, memory: Floats, worst: Singles, out: Singles) -> None:
    out[0] = memory[_SIGNAL]


def explain(model: Balance, memory: Floats, lane: int, age: int) -> tuple[Cause, int]:
    records = memory[:_SIGNAL].reshape(len(INDICES), _FIELDS)
    evens = np.array([_even(index, value) for index, value in enumerate(records[:, _LATEST].tolist())])
    off = np.abs(evens - records[:, _MEAN]) / np.maximum(np.sqrt(records[:, _VARIANCE]), _LEAST_DEVIATION)
    index = int(np.nan_to_num(off, posinf=0).argmax())
    value, usual = np.nan_to_num(records[index, _LATEST]), _uneven(index, records[index, _MEAN])
    return Cause("separation" if index == _DBI else "balance", None, None, value, usual), model.window // 2


def forget(model: Balance, memory: Floats) -> None:
    memory[_SIGNAL] = 0


def excuse(memory: Floats, ignored: float, accepted: float) -> None:
    """Windows count for nothing until the age `ignored`, and then widen the bands until `accepted`."""
    memory[[_SIGNAL, _IGNORED, _ACCEPTED]] = 0, ignored, accepted
