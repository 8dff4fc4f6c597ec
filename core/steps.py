"""The steps that have been accepted, for each stream that has any."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bsimon.core.arrays import Arrays, Floats, Ints
from bsimon.core.correction import Correction, Follower, Kind, take
from bsimon.core.jumps import Jumps
from bsimon.core.model import Model
from bsimon.core.offsets import Offsets
from bsimon.core.results import Cause, Causes
from bsimon.core.slots import spans_of


class AcceptedSteps:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._kind: type[Jumps | Offsets] = Jumps if Jumps.suits(model) else Offsets
        self._corrections: dict[int, Correction] = {}

    def of(self, slot: int, kind: type[Kind]) -> Kind | None:
        correction = self._corrections.get(slot)
        return correction if isinstance(correction, kind) else None

    def reach(self, slot: int, width: int) -> Floats:
        """(2, width), standardised: each sensor's least and most offset in any mode."""
        ends = np.zeros((2, width))
        if correction := self._corrections.get(slot):
            ends[:, correction.sensors] = correction.reach.T
        return ends

    def put(self, slot: int, correction: Correction) -> None:
        if len(correction.sensors):
            self._corrections[slot] = correction

    def forget(self, slot: int, sensor: int | None = None) -> None:
        """That of one sensor, or all."""
        correction = self._corrections.pop(slot, None)
        if correction and sensor is not None:
            self.put(slot, take(correction, correction.sensors != sensor))

    def take_out(self, slots: Ints, order: Ints, points: Floats, states: Ints | None) -> None:
        """Change the `points` of the rows in `order`, whose given modes are `states`."""
        for slot, first, end in spans_of(self._corrections, slots[order]) if self._corrections else ():
            given = None if states is None else states[first:end]
            self._follow(self._corrections[slot], points[first:end], given)

    def put_back(self, slot: int, causes: Causes) -> Causes:
        """With the offsets in their figures."""
        correction = self._corrections.get(slot)
        return tuple(self._with_offset(correction, cause) for cause in causes) if correction else causes

    def _with_offset(self, correction: Correction, cause: Cause) -> Cause:
        """A corrected reading is out only once its offset has reached an end of its range."""
        if cause.kind != "position" or cause.feature not in correction.sensors:
            return cause
        end = correction.ends[correction.sensors == cause.feature, int(cause.value > cause.expected)].item()
        end *= self._model.scaler.spread[cause.feature]
        return replace(cause, value=cause.value + correction.spare * end, expected=cause.expected + end)

    def export(self, slots: Ints) -> Arrays:
        places = enumerate(slots.tolist() if self._corrections else ())
        if not (found := [(place, own) for place, slot in places if (own := self._corrections.get(slot))]):
            return {}
        arrays = {
            name: np.concatenate([getattr(own, name) for _, own in found]) for name in self._kind._fields
        }
        return arrays | {"places": np.concatenate([np.full(len(own.sensors), at) for at, own in found])}

    def restore(self, slots: Ints, state: Arrays) -> None:
        """Raises ValueError or LookupError if `state` is not what `export` gave for so many slots."""
        for slot in slots.tolist() if self._corrections else ():
            self.forget(slot)
        if state:
            every = self._kind._make(state[name] for name in self._kind._fields)
            sensors = len(self._model.scaler.centre)
            if not (every.fits(self._model) and np.isin(every.sensors, range(sensors)).all()):
                raise ValueError("the offsets do not fit the model")
            for place in np.unique(state["places"]).tolist():
                self._corrections[int(slots[place])] = take(every, state["places"] == place)

    @cached_property
    def _follow(self) -> Follower:
        return self._kind.follower(self._model)
