"""Where each signal lies among a stream's M signals."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.core.drift.sensors import MODE_SIGNALS, REACH
from bsimon.core.simd import WIDTH, padded


class Layout(NamedTuple):
    """Groups come in this order: one for each mode, then their pool; the overall group, whose clock is every
    row; the entries into each regime, whose clock is every exit; each regime's exits, then their pool.
    """

    width: int
    """D, the padded number of features."""
    modes: int
    states: int
    """K, or 0 where regimes are mere cells."""
    overall: int
    entries: int
    routes: int
    occupancy: int
    """Where, within the overall group, the regimes' shares begin."""
    spells: int
    """And where their spells do: for how many rows each has been away, or, if negative, has lasted."""


def lay_out(width: int, modes: int, states: int) -> tuple[Layout, Ints, Ints]:
    """The layout, where each group begins, and the group that pools each."""
    occupancy, each = REACH + width, padded(states)
    layout = Layout(width, modes, states, modes + 1, modes + 2, modes + 3, occupancy, occupancy + each)
    widths = [MODE_SIGNALS * width] * (modes + 1) + [layout.spells + each, each] + [WIDTH] * (states + 1)
    pool = np.full(len(widths), -1)
    for first, count in ((0, modes), (layout.routes, states)):
        if count > 1:
            pool[first : first + count] = first + count
    return layout, np.cumsum([0, *widths]), pool
