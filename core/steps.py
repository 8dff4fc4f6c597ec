"""The steps that have been accepted, for each stream that has any."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from bsimon.core import jumps
from bsimon.core.arrays import Arrays, Floats, Ints
from bsimon.core.jumps import Jumps, Relations, has_use_for_jumps
from bsimon.core.model import Model
from bsimon.core.offsets import SPARE, Modes, Offsets, follow
from bsimon.core.results import Cause, Causes
from bsimon.core.slots import spans_of

_KEPT_MODES = 256


class AcceptedSteps:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._offsets: dict[int, Offsets | Jumps] = {}

    def of(self, slot: int) -> Offsets | Jumps | None:
        return self._offsets.get(slot)

    def put(self, slot: int, offsets: Offsets | Jumps) -> None:
        if len(offsets.sensors):
            self._offsets[slot] = offsets

    def forget(self, slot: int, sensor: int | None = None) -> None:
        """That of one sensor, or all."""
        offsets = self._offsets.pop(slot, None)
        if offsets and sensor is not None and (others := offsets.sensors != sensor).any():
            self._offsets[slot] = offsets.take(others)

    def take_out(self, slots: Ints, order: Ints, points: Floats, states: Ints | None) -> None:
        """Change the `points` of the rows in `order`, whose given modes are `states`."""
        for slot, first, end in spans_of(self._offsets, slots[order]) if self._offsets else ():
            offsets, given = self._offsets[slot], None if states is None else states[first:end]
            if isinstance(offsets, Jumps):
                jumps.follow(self.relations, offsets, points[first:end])
            else:
                follow(self._modes(tuple(offsets.sensors.tolist())), offsets, points[first:end], given)

    def put_back(self, slot: int, causes: Causes) -> Causes:
        """With the offsets in their figures."""
        offsets = self._offsets.get(slot)
        return tuple(self._with_offset(offsets, cause) for cause in causes) if offsets else causes

    def _with_offset(self, offsets: Offsets | Jumps, cause: Cause) -> Cause:
        """A corrected reading is out only once its offset has reached an end of its range."""
        if cause.kind != "position" or cause.feature not in offsets.sensors:
            return cause
        end = offsets.ends[offsets.sensors == cause.feature, int(cause.value > cause.expected)].item()
        end *= self._model.scaler.spread[cause.feature]
        spare = SPARE if isinstance(offsets, Offsets) else 1.0
        return replace(cause, value=cause.value + spare * end, expected=cause.expected + end)

    def export(self, slots: Ints) -> Arrays:
        places = enumerate(slots.tolist() if self._offsets else ())
        if not (found := [(place, own) for place, slot in places if (own := self._offsets.get(slot))]):
            return {}
        arrays = {
            name: np.concatenate([getattr(own, name) for _, own in found]) for name in found[0][1]._fields
        }
        return arrays | {"places": np.concatenate([np.full(len(own.sensors), at) for at, own in found])}

    def restore(self, slots: Ints, state: Arrays) -> None:
        """Raises ValueError or LookupError if `state` is not what `export` gave for so many slots."""
        for slot in slots.tolist() if self._offsets else ():
            self.forget(slot)
        if state:
            kind = Jumps if has_use_for_jumps(self._model) else Offsets
            every, sensors = kind._make(state[name] for name in kind._fields), len(self._model.scaler.centre)
            if not (every.fits(self._model) and np.isin(every.sensors, range(sensors)).all()):
                raise ValueError("the offsets do not fit the model")
            for place in np.unique(state["places"]).tolist():
                self._offsets[int(slots[place])] = every.take(state["places"] == place)

    @cached_property
    def relations(self) -> Relations:
        return Relations.of(self._model)

    @cached_property
    def _modes(self) -> Callable[[tuple[int, ...]], Modes]:
        model = self._model
        return lru_cache(_KEPT_MODES)(lambda sensors: Modes.of(model, np.array(sensors)))
