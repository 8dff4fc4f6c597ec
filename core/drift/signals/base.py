"""What a signal is.

A signal turns each row into a few numbers, its lanes, which are about 0 on a healthy machine and NaN where
the row says nothing. It knows no limits and raises no alerts. Each is a module with:

    fit(lesson) -> (model, Spec)
    measure(model, row, memory, worst, out)

`measure` is a kernel. It writes the lanes to `out`, and keeps what it likes in the stream's `memory`. `worst`
has each lane's worst share of its limit in the incident that stands, or 0.

A mean over all sensors also has the first of these, and a signal of the regimes has the second:

    sizes(model, memory) -> what each sensor shows now
    explain(model, memory, lane, age) -> (Cause, rows since it began)

The latter can also `forget` its evidence and, but for `balance`, `accept` what that shows as normal, and
`carry` that over to a model with another lag.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from bsimon.core.arrays import Flags, Floats, Singles
from bsimon.core.drift.history import History
from bsimon.core.drift.readings import SLACK, Prepared
from bsimon.core.drift.rounding import beyond
from bsimon.core.drift.tuning import Tuning
from bsimon.core.jit import inline
from bsimon.core.simd import Lanes, load

Result = TypeVar("Result")


@dataclass(frozen=True)
class Lesson:
    """What signals are fitted to."""

    history: History
    prepared: Prepared
    indices: Floats
    """(3, m): the indices of the baseline's windows."""
    window: int
    """In rows, as is the step."""
    step: int
    lag: int
    false_alarm_rate: float
    tuning: Tuning
    _results: dict[object, Any] = field(default_factory=dict, init=False)

    def once(self, fit: Callable[["Lesson"], Result]) -> Result:
        """`fit(self)`, worked out only once however many signals ask for it."""
        if fit not in self._results:
            self._results[fit] = fit(self)
        return cast(Result, self._results[fit])

    @cached_property
    def pooled(self) -> Flags:
        """(D,) the sensors that count in a sum over all: they have varied, and are not context."""
        return np.asarray(self.prepared.inputs.any(axis=0) & ~self.history.context)


class Row(NamedTuple):
    channels: Singles
    """From `prepare`."""
    sensors: int
    """D, their number padded to eight. The channels are padded further, to whole vectors."""
    mode: int
    regime: int
    """-1 for none, and beyond the baseline's for a new label."""
    fold: int
    """Which of a model's fits to use. In the baseline, it is the one that has not seen this row."""
    broken: bool
    """Whether it does not follow on from the last row."""
    fresh: bool
    """False if it repeats the last row in every reading."""
    halts: bool
    """Whether a reading has lately been missing or repeated."""
    is_coarse: bool
    """Whether any sensor has slack."""
    age: int
    """How many rows came before it."""
    time: int
    """0 if it has none."""


@dataclass(frozen=True)
class Spec:
    floors: Floats
    """(2, lanes): the least limit below and above. Infinite where that side is no fault."""
    memory: int = 0
    """How many numbers it keeps for each stream. They start at 0."""
    charts: int | None = None
    """How many of the charts it uses, shortest first, if not all."""
    ceiling: float = np.inf
    """A limit goes beyond this only as far as the signal has been, and a little more."""
    scatter: float | None = None
    """As in `Tuning`, if it has its own."""
    counts: bool = False
    """Whether it counts up for as long as a fault lasts. Such a signal has no level to follow."""
    pools: bool = False
    """Whether it is a mean over all sensors. Its peaks then have light tails, and its limit is closer."""
    is_white: bool = False
    """Whether its rows are nearly independent, so that its long averages can be trusted further."""


@inline
def beyond_slack(row: Row, lane: int, value: Lanes) -> Lanes:
    """`value`, brought towards 0 by what the rounding of each sensor's own reading can explain."""
    return beyond(value, load(row.channels, (SLACK, lane))) if row.is_coarse else value


def both_sides(floor: Floats) -> Floats:
    return np.array([floor, floor])


def above_only(floor: Floats | list[float]) -> Floats:
    return np.array([np.full(len(floor), np.inf), floor])
