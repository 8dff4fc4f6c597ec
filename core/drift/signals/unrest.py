"""How much all sensors together change from row to row.

Sensors that swing together predict each other, so `noise` does not see this. As there, a change counts only
as far as the one two rows before was as large.
"""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Singles
from bsimon.core.drift.readings import INPUT, LAST_INPUT
from bsimon.core.drift.signals.base import Lesson, Row, Spec, beyond_slack
from bsimon.core.drift.signals.pooling import fit_pool, share_of
from bsimon.core.jit import inline
from bsimon.core.simd import WIDE, absolute, load, minimum, splat_wide, store, total


class Unrest(NamedTuple):
    pool: Singles


def fit(lesson: Lesson) -> tuple[Unrest, Spec]:
    steps = np.abs(np.diff(lesson.prepared.inputs, axis=0)).compress(~lesson.history.breaks[1:], axis=0)
    pool, spec = fit_pool(lesson, np.minimum(steps[2:], steps[:-2]), 2)
    return Unrest(pool), spec


@inline
def measure(model: Unrest, row: Row, memory: Singles, worst: Singles, out: Singles) -> None:
    """`memory` holds the last two changes."""
    if row.broken or not row.fresh:
        out[0] = np.nan
        return
    width, shares = row.channels.shape[1], splat_wide(0.0)
    for lane in range(0, width, WIDE):
        change = load(row.channels, (INPUT, lane)) - load(row.channels, (LAST_INPUT, lane))
        step = absolute(beyond_slack(row, lane, change))
        shares += share_of(model.pool, lane, minimum(step, load(memory, width + lane)))
        store(memory, width + lane, load(memory, lane))
        store(memory, lane, step)
    out[0] = total(shares)


def sizes(model: Unrest, memory: Singles) -> Singles:
    return np.asarray(memory.reshape(2, -1).mean(axis=0))
