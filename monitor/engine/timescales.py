"""How slowly a baseline's given states mix, in words."""

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.core.baseline import Baseline
from bsimon.core.markov import fit_markov

_SHOWN = 3
_MOST_STATES = 300
"""Eigenvalues take cubic time, and each stream may have a baseline of its own."""


def slowest_timescales(baseline: Baseline, lag: int) -> Floats:
    """In rows. There are none if the regimes were learned, or no two states lead to each other."""
    if baseline.rows.states is None or baseline.regimes.count > _MOST_STATES:
        return np.zeros(0)
    rows = baseline.healthy()
    assert rows.states is not None
    assert rows.breaks is not None
    return fit_markov(rows.states, rows.breaks, baseline.regimes.count, lag).timescales[:_SHOWN]


def describe_timescales(baseline: Baseline, lag: int) -> list[str]:
    slowest = slowest_timescales(baseline, lag)
    figures = (np.format_float_positional(time, 4, fractional=False, trim="-") for time in slowest)
    note = f"slowest implied timescales of the baseline at lag {lag}, in rows: {', '.join(figures)}"
    return [note] if len(slowest) else []
