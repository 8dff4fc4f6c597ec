"""A block of rows, as the numerics take it."""

from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints

NO_STATE = -1


@dataclass(frozen=True)
class Rows:
    """n rows of d features. With state labels alone, d is 0."""

    values: Floats
    """(n, d), in the user's units. NaN is a missing reading; nothing is infinite."""
    times: Ints | None = None
    """(n,) nanoseconds since the epoch. Within a stream they never go back."""
    states: Ints | None = None
    """(n,) given regimes as codes from 0, or `NO_STATE`. A code that the baseline lacks is a new state."""
    breaks: Flags | None = None
    """(n,) true where a row does not follow on from its stream's previous row, as after a gap."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Flags) -> "Rows":
        return Rows(
            self.values[index],
            None if self.times is None else self.times[index],
            None if self.states is None else self.states[index],
            None if self.breaks is None else self.breaks[index],
        )

    @staticmethod
    def join(blocks: "list[Rows]") -> "Rows":
        """The blocks end to end. They must agree on whether they have times and states."""
        times = [block.times for block in blocks if block.times is not None]
        states = [block.states for block in blocks if block.states is not None]
        breaks = [np.zeros(len(block), bool) if block.breaks is None else block.breaks for block in blocks]
        return Rows(
            np.concatenate([block.values for block in blocks]),
            np.concatenate(times) if times else None,
            np.concatenate(states) if states else None,
            np.concatenate(breaks),
        )
