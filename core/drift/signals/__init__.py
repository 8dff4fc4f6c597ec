"""The signals. A new one is a module here, a field of `Signals` and a line in `measure`."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift.signals.balance import Balance
from bsimon.core.drift.signals.balance import measure as measure_balance
from bsimon.core.drift.signals.base import Lesson, Row, Spec
from bsimon.core.drift.signals.error import Error
from bsimon.core.drift.signals.error import measure as measure_error
from bsimon.core.drift.signals.jump import Jump
from bsimon.core.drift.signals.jump import measure as measure_jump
from bsimon.core.drift.signals.level import Level
from bsimon.core.drift.signals.level import measure as measure_level
from bsimon.core.drift.signals.misfit import Misfit
from bsimon.core.drift.signals.misfit import measure as measure_misfit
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
from bsimon.core.drift.signals.surge import Surge
from bsimon.core.drift.signals.surge import measure as measure_surge
from bsimon.core.drift.signals.unrest import Unrest
from bsimon.core.drift.signals.unrest import measure as measure_unrest
from bsimon.core.drift.signals.visits import Visits
from bsimon.core.drift.signals.visits import measure as measure_visits
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, padded, part


class Signals(NamedTuple):
    """Each field is named after its module. Those up to `missing` have a lane for each sensor."""

    level: Level
    jump: Jump
    error: Error
    noise: Noise
    stuck: Stuck
    missing: Missing
    unrest: Unrest
    surge: Surge
    misfit: Misfit
    new_state: NewState
    visits: Visits
    routes: Routes
    balance: Balance


LEVEL, JUMP, ERROR, NOISE, STUCK, MISSING = range(SENSOR_SIGNALS := 6)
UNREST, SURGE, MISFIT, NEW_STATE, VISITS, ROUTES, BALANCE = range(SENSOR_SIGNALS, len(Signals._fields))

Memory = TypeVar("Memory", Singles, Floats)


class Layout(NamedTuple):
    """Where each signal's part of a stream's L lanes and of its memory begins; and, last, where they end.

    The signals from `new_state` on count rows, so their memory is the stream's tallies, in double precision.
    """

    lanes: tuple[int, ...]
    memory: tuple[int, ...]
    tallies: tuple[int, ...]


@cache
def module_of(signal: int) -> ModuleType:
    return import_module(f"{__name__}.{Signals._fields[signal]}")


def fit_signals(lesson: Lesson) -> tuple[Signals, Layout, list[Spec]]:
    history, models, specs = lesson.history, [], []
    unwatched = history.context | (np.arange(history.width) >= len(history.scaler.centre))
    for signal in range(len(Signals._fields)):
        model, spec = module_of(signal).fit(lesson)
        if signal < SENSOR_SIGNALS:
            spec = replace(spec, floors=np.where(unwatched, np.inf, spec.floors))
        models.append(model)
        specs.append(spec)
    lanes = [spec.floors.shape[1] for spec in specs]
    memory = [padded(spec.memory, WIDE) * (signal < NEW_STATE) for signal, spec in enumerate(specs)]
    tallies = [padded(spec.memory) * (signal >= NEW_STATE) for signal, spec in enumerate(specs)]
    assert sum(lanes[SENSOR_SIGNALS:]) <= WIDE, "the signals of the whole machine share one vector"
    layout = Layout(*(tuple(np.cumsum([0, *each]).tolist()) for each in (lanes, memory, tallies)))
    return Signals(*models), layout, specs


@inline
def _own(
    layout: Layout, signal: int, memory: Memory, worst: Singles, out: Singles
) -> tuple[Memory, Singles, Singles]:
    first, end = layout.lanes[signal], layout.lanes[signal + 1]
    places = layout.memory if signal < NEW_STATE else layout.tallies
    return part(memory, places[signal], places[signal + 1]), part(worst, first, end), part(out, first, end)


@inline
def _of_sensors(
    layout: Layout, signal: int, row: Row, memory: Singles, worst: Singles, out: Singles
) -> tuple[Singles, Singles, Singles]:
    """Whole vectors. The last may reach into the next signal's lanes, so they are measured in order."""
    first = signal * row.sensors
    end, own = first + row.channels.shape[1], part(memory, layout.memory[signal], layout.memory[signal + 1])
    return own, part(worst, first, end), part(out, first, end)


@inline
def measure(
    signals: Signals, layout: Layout, row: Row, memory: Singles, tallies: Floats, worst: Singles, out: Singles
) -> None:
    if row.mode < 0:
        out[: layout.lanes[NEW_STATE]] = np.nan
    else:
        measure_level(signals.level, row, *_of_sensors(layout, LEVEL, row, memory, worst, out))
        measure_jump(signals.jump, row, *_of_sensors(layout, JUMP, row, memory, worst, out))
        measure_error(signals.error, row, *_of_sensors(layout, ERROR, row, memory, worst, out))
        measure_noise(signals.noise, row, *_of_sensors(layout, NOISE, row, memory, worst, out))
        if row.halts:
            measure_stuck(signals.stuck, row, *_of_sensors(layout, STUCK, row, memory, worst, out))
            measure_missing(signals.missing, row, *_of_sensors(layout, MISSING, row, memory, worst, out))
        measure_misfit(signals.misfit, row, *_own(layout, MISFIT, memory, worst, out))
        measure_surge(signals.surge, row, *_own(layout, SURGE, memory, worst, out))
        measure_unrest(signals.unrest, row, *_own(layout, UNREST, memory, worst, out))
    measure_new_state(signals.new_state, row, *_own(layout, NEW_STATE, tallies, worst, out))
    measure_visits(signals.visits, row, *_own(layout, VISITS, tallies, worst, out))
    measure_routes(signals.routes, row, *_own(layout, ROUTES, tallies, worst, out))
    measure_balance(signals.balance, row, *_own(layout, BALANCE, tallies, worst, out))
