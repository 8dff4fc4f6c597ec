"""The indices of a whole table: one window that holds every row, and is its own baseline."""

from dataclasses import dataclass

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.core.geometry import fit_geometry
from bsimon.core.panes import Panes
from bsimon.core.scaler import Scaler
from bsimon.core.span import Span
from bsimon.core.window import RegimeSummary, Windows


@dataclass(frozen=True)
class TableScores:
    """NaN is undefined."""

    bsi: float
    bsi_radius: float
    dbi: float
    p: Floats
    q: Floats
    regimes: RegimeSummary


def score_table(
    points: Floats,
    filled: Floats,
    labels: Ints,
    scaler: Scaler,
    components: int | None = None,
    volumes: tuple[float, ...] | None = None,
) -> TableScores:
    """Score at least one row. The arguments are as for `Windows.push` and `fit_geometry`."""
    regimes = int(labels.max(initial=0)) + 1
    panes = Panes(Span(len(labels)), Span(len(labels)))
    windows = Windows(fit_geometry(filled, labels, regimes, scaler, components, volumes, points), panes)
    panes.reserve(1)
    windows.reserve(1)
    slots = np.zeros(len(labels), np.int64)
    bsi, bsi_radius, dbi = windows.push(panes.cut(slots, None), points, filled, labels)
    p, q = windows.shares(slots[:1])
    return TableScores(bsi.item(), bsi_radius.item(), dbi.item(), p[0], q[0], windows.regimes(0))
