"""Rows that gain cells for good without a new header, as when a sensor is added to a running logger."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.monitor.formats import names
from bsimon.monitor.formats.delimited import CountedLines
from bsimon.monitor.formats.schema import TextLayout
from bsimon.monitor.inference.kinds import number_in
from bsimon.monitor.inference.survey import Line

RECALLED = 16
"""Lines before a block that are needed to judge its first ones."""
_RUN = 3
"""Fewer wide rows in a row are bad ones."""
_CLEARLY = 0.2
_UNLIKE = 0.5


def widened(layout: TextLayout, before: list[bytes], rows: CountedLines) -> TextLayout | None:
    """With further columns, if the wider rows go on with the readings of the others, each in its place."""
    width, counts = len(layout.names), rows.counts
    if counts.max(initial=0) <= max(width, layout.usual):
        return None
    # Only the first run is judged, so that bad rows cost little. It may have begun before the block.
    wide = np.flatnonzero(counts > max(width, layout.usual))
    at = int([*wide[: 1 - _RUN][wide[_RUN - 1 :] - wide[: 1 - _RUN] == _RUN - 1][:1], wide[0]][0])
    earlier = [*before, *map(rows.lines.__getitem__, range(max(at - RECALLED, 0), at))][-RECALLED:]
    near = [*earlier, *map(rows.lines.__getitem__, range(at, min(at + RECALLED, len(counts))))]
    split = [Line.of(line.decode(), layout.separator) for line in near]
    runs = [list(run) for count, run in groupby(split, lambda line: len(line.cells)) if count == counts[at]]
    old = [line for line in split if len(line.cells) == width and line.figures]
    if min(len(old), len(new := max(runs, key=len, default=[]))) < _RUN:
        return None
    gained = int(counts[at]) - width
    was, now = _typical(old), _typical(new)
    misfits = [_misfit(was, np.delete(now, slice(place, place + gained))) for place in range(width + 1)]
    if np.isnan(now[width:]).all() or misfits[-1] > min(min(misfits) + _CLEARLY, _UNLIKE * width):
        return None
    added = [""] * gained if layout.head else map(str, range(width + 1, width + gained + 1))
    columns = names.distinct([*layout.names, *added])
    return replace(layout, names=columns, text=(*layout.text, *[False] * gained), usual=len(columns))


def _typical(lines: list[Line]) -> Floats:
    """Each column's middle number, or NaN if it has none."""
    numbers = np.sort([list(map(number_in, line.cells)) for line in lines], axis=0)
    return np.asarray(numbers[np.count_nonzero(~np.isnan(numbers), axis=0) // 2, np.arange(numbers.shape[1])])


@np.errstate(invalid="ignore", over="ignore")
def _misfit(was: Floats, now: Floats) -> float:
    """From 0 for each column that is as it was, to 1 for each that has nothing in common with that."""
    changes = np.abs(now - was) / (np.abs(now) + np.abs(was))
    return float(np.nansum(changes) + np.count_nonzero(np.isnan(was) != np.isnan(now)))
