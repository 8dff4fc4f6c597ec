"""Where each signal lies among a stream's M signals."""

from typing import NamedTuple

import numpy as np

from core.arrays import Ints
from core.drift.sensors import MODE_SIGNALS, REACH
from core.simd import WIDTH, padded


class Layout(NamedTuple):
    """Groups come in this order: a group for each mode, then their pool; the overall group, which has the
    signals of every row and ends with each regime's occupancy; the regimes' dwell groups, then their pool;
    the regimes' route groups, then their pool.
    """

    width: int
    """D, the padded number of features."""
    modes: int
    states: int
    """K, or 0 where regimes are mere cells."""
    overall: int
    dwells: int
    routes: int
    occupancy: int
    """Where the regimes' shares begin, within the overall group."""


def lay_out(width: int, modes: int, states: int) -> tuple[Layout, Ints, Ints]:
    """The layout, where each group begins, and the group that pools each."""
    layout = Layout(width, modes, states, modes + 1, modes + 2, modes + states + 3, REACH + width)
    widths = [MODE_SIGNALS * width] * (modes + 1) + [layout.occupancy + padded(states)]
    widths += [WIDTH] * (2 * states + 2)
    pool = np.full(len(widths), -1)
    for first, count in ((0, modes), (layout.dwells, states), (layout.routes, states)):
        if count > 1:
            pool[first : first + count] = first + count
    return layout, np.cumsum([0, *widths]), pool
