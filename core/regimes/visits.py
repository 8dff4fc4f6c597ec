"""How often a machine came back to each group of rows."""

from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.groups import runs

_BLIP = 2
_LASTING = 50


class VisitCounts(NamedTuple):
    entries: Ints
    """(K,) a change across a break was not seen, and does not count."""
    effective: Floats
    """(K,) how many equal visits they are worth: a long stay and many brief ones are about one."""


def count_visits(labels: Ints, stretch: Ints, count: int) -> VisitCounts:
    """The visits in `labels` (m,), which are in time order within each `stretch` (m,). -1 is passed over."""
    labels, stretch = labels[labels >= 0], stretch[labels >= 0]
    real = without_blips(labels, count)
    labels, stretch = labels[real], stretch[real]

    starts, lengths = runs(labels)
    seen = (starts == 0) | (stretch[starts] == stretch[starts - 1])
    entries = np.bincount(labels[starts[seen]], minlength=count)
    rows, squares = (np.bincount(labels[starts], lengths**power, count) for power in (1, 2))
    return VisitCounts(entries, np.maximum(np.minimum(rows**2 / np.maximum(squares, 1), entries), 1.0))


def without_blips(labels: Ints, count: int) -> Flags:
    """Which of `labels` (m,) to believe: where visits last, a row or two on their own are noise."""
    starts, lengths = runs(labels)
    longest = np.zeros(count, np.int64)
    np.maximum.at(longest, labels[starts], lengths)
    return np.repeat((lengths > _BLIP) | (longest[labels[starts]] < _LASTING), lengths)
