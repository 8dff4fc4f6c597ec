"""The share of recent rows whose label the baseline lacks."""

from typing import NamedTuple

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.signals.base import Lesson, Row, Spec, above_only
from bsimon.core.jit import inline
from bsimon.core.results import Cause

_ROWS = 64
_SHARE, _LABEL, _SINCE, _SEEN, _ACCEPTED = range(5)
"""Labels below `_ACCEPTED` have been accepted."""


class NewState(NamedTuple):
    known: int


def fit(lesson: Lesson) -> tuple[NewState, Spec]:
    """Three such rows close together pass the floor."""
    return NewState(lesson.history.regimes), Spec(above_only([2.5 / _ROWS]), memory=5, counts=True)


@inline
def measure(model: NewState, row: Row, memory: Floats, worst: Singles, out: Singles) -> None:
    is_new = row.regime >= model.known and row.regime >= memory[_ACCEPTED]
    if is_new:
        if not memory[_SHARE]:
            memory[_SINCE], memory[_SEEN] = row.age, 0
        memory[_LABEL] = row.regime
        memory[_SEEN] += 1
    share = memory[_SHARE] + (1.0 * is_new - memory[_SHARE]) / _ROWS
    out[0] = memory[_SHARE] = share if share > 0.1 / _ROWS else 0.0


def explain(model: NewState, memory: Floats, lane: int, age: int) -> tuple[Cause, int]:
    rows = max(int(age - memory[_SINCE]), 1)
    return Cause("novelty", int(memory[_LABEL]), None, memory[_SEEN] / rows, 0.0), rows


def accept(model: NewState, memory: Floats) -> None:
    memory[_ACCEPTED] = max(memory[_ACCEPTED], memory[_LABEL] + 1)


def carry(model: NewState, former: NewState, memory: Floats, stored: Floats) -> None:
    memory[_ACCEPTED] = stored[_ACCEPTED]


def forget(model: NewState, memory: Floats) -> None:
    memory[_SHARE] = 0
