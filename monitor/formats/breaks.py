"""A record without reading or state is skipped, but was a step: no transition is counted across it."""

from itertools import islice

import numpy as np

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.batch import Labels
from bsimon.monitor.formats.limits import KEY_CHARACTERS, STREAMS


def find_breaks(
    empty: Flags, usable: Flags, keys: Labels | None, open_keys: frozenset[str]
) -> tuple[Flags, frozenset[str]]:
    """Which records (n,) follow an `empty` one of their stream, and the streams that now end in one.

    Only `usable` records count. `open_keys` are the streams that ended in an empty record before these.
    """
    breaks, rows = np.zeros(len(empty), np.bool_), np.flatnonzero(usable)
    codes = keys.codes[rows] if keys else np.zeros(len(rows), np.int64)
    names = np.array([name[:KEY_CHARACTERS] for name in keys.names] if keys else [""], object)
    breaks[rows] = passed_on(empty[rows], codes)
    present, first = np.unique(codes, return_index=True)
    breaks[rows[first]] = [name in open_keys for name in names[present]]
    last = rows[::-1][np.unique(codes[::-1], return_index=True)[1]]
    others = open_keys.difference(names[present])
    return breaks, others.union(islice(names[present[empty[last]]], max(STREAMS - len(others), 0)))


def passed_on(flags: Flags, codes: Ints) -> Flags:
    """Each flag (n,), moved to the next row with the same code."""
    order = np.argsort(codes, kind="stable")
    moved = np.zeros(len(flags), np.bool_)
    moved[order[1:]] = flags[order[:-1]] & (np.diff(codes[order]) == 0)
    return moved
