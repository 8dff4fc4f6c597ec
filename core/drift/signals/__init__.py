"""The signals. A new one is a module here, a field of `Signals` and a line in `measure`."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.drift.signals.balance import Balance
from bsimon.core.drift.signals.balance import measure as measure_balance
from bsimon.core.drift.signals.base import Lesson, Row
from bsimon.core.drift.signals.error import Error
from bsimon.core.drift.signals.error import measure as measure_error
from bsimon.core.drift.signals.jump import Jump
from bsimon.core.drift.signals.jump import measure as measure_jump
from bsimon.core.drift.signals.level import Level
from bsimon.core.drift.signals.level import measure as measure_level
from bsimon.core.drift.signals.missing import Missing
from bsimon.core.drift.signals.missing import measure as measure_missing
from bsimon.core.drift.signals.new_state import NewState
from bsimon.core.drift.signals.new_state import measure as measure_new_state
from bsimon.core.drift.signals.noise import Noise
from bsimon.core.drift.signals.noise import measure as measure_noise
from bsimon.core.drift.signals.routes import Routes
from bsimon.core.drift.signals.routes import measure as measure_routes
from bsimon.core.drift.signals.stuck import Stuck
from bsimon.core.drift.signals.stuck import measure as measure_stuck
from bsimon.core.drift.signals.visits import Visits
from bsimon.core.drift.signals.visits import measure as measure_visits
from bsimon.core.jit import inline
from bsimon.core.simd import pad, padded, part


class Signals(NamedTuple):
    """Each field is named after its module. Those up to `missing` have a lane for each sensor."""

    level: Level
    jump: Jump
    error: Error
    noise: Noise
    stuck: Stuck
    missing: Missing
    new_state: NewState
    visits: Visits
    routes: Routes
    balance: Balance


LEVEL, JUMP, ERROR, NOISE, STUCK, MISSING, NEW_STATE, VISITS, ROUTES, BALANCE = range(len(Signals._fields))
SENSOR_SIGNALS = MISSING + 1


class Layout(NamedTuple):
    """Where each signal's part of a stream's L lanes and of its memory begins; and, last, where they end."""

    lanes: tuple[int, ...]
    memory: tuple[int, ...]


def module_of(signal: int) -> ModuleType:
    return import_module(f"{__name__}.{Signals._fields[signal]}")


class Bounds(NamedTuple):
    """What the signals say of their L lanes. L is padded, and a lane that is not watched has no limit."""

    floors: Floats
    """(2, C, L): the least limit below and above, on each chart."""
    ceilings: Floats
    """(L,), as in `Spec`."""
    counts: Floats
    """(L,) 1 for a lane that counts up for as long as a fault lasts."""


def fit_signals(lesson: Lesson, charts: int) -> tuple[Signals, Layout, Bounds]:
    modules, history = map(module_of, range(len(Signals._fields))), lesson.history
    models, specs = zip(*(module.fit(lesson) for module in modules), strict=True)
    unwatched = history.context | (np.arange(history.width) >= len(history.scaler.centre))
    for spec in specs[:SENSOR_SIGNALS]:
        spec.floors[:, unwatched] = np.inf
    widths, memories = [spec.floors.shape[1] for spec in specs], [padded(spec.memory) for spec in specs]

    def for_each_lane(values: list[float], padding: float) -> Floats:
        return pad(np.repeat(values, widths), float(padding))

    # A count is its own long average.
    used = for_each_lane([1 if spec.counts else spec.charts or charts for spec in specs], 0)
    floors = pad(np.hstack([spec.floors for spec in specs]), np.inf)
    bounds = Bounds(
        np.ascontiguousarray(np.where(np.arange(charts)[:, None] < used, floors[:, None], np.inf)),
        for_each_lane([spec.ceiling for spec in specs], np.inf),
        for_each_lane([spec.counts for spec in specs], 1),
    )
    return (
        Signals(*models),
        Layout(*(tuple(np.cumsum([0, *each]).tolist()) for each in (widths, memories))),
        bounds,
    )


@inline
def _own(
    layout: Layout, signal: int, memory: Floats, worst: Floats, out: Floats
) -> tuple[Floats, Floats, Floats]:
    first, end = layout.lanes[signal], layout.lanes[signal + 1]
    own = part(memory, layout.memory[signal], layout.memory[signal + 1])
    return own, part(worst, first, end), part(out, first, end)


@inline
def measure(signals: Signals, layout: Layout, row: Row, memory: Floats, worst: Floats, out: Floats) -> None:
    measure_new_state(signals.new_state, row, *_own(layout, NEW_STATE, memory, worst, out))
    measure_visits(signals.visits, row, *_own(layout, VISITS, memory, worst, out))
    measure_routes(signals.routes, row, *_own(layout, ROUTES, memory, worst, out))
    measure_balance(signals.balance, row, *_own(layout, BALANCE, memory, worst, out))
    if row.mode < 0:
        out[: layout.lanes[SENSOR_SIGNALS]] = np.nan
        return
    measure_level(signals.level, row, *_own(layout, LEVEL, memory, worst, out))
    measure_jump(signals.jump, row, *_own(layout, JUMP, memory, worst, out))
    measure_error(signals.error, row, *_own(layout, ERROR, memory, worst, out))
    measure_noise(signals.noise, row, *_own(layout, NOISE, memory, worst, out))
    if row.halts:
        measure_stuck(signals.stuck, row, *_own(layout, STUCK, memory, worst, out))
        measure_missing(signals.missing, row, *_own(layout, MISSING, memory, worst, out))
