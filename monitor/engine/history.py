"""Each stream's past windows, in bounded memory.

There are several rings. The first holds the last windows; the next, of each four windows, the one with the
worst drift; the next, of each sixteen; and so on. Together they reach far back, ever more coarsely.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Arrays, Flags, Floats, Ints
from bsimon.core.jit import kernel
from bsimon.core.rings import Rings
from bsimon.core.slots import SlotArrays
from bsimon.monitor.engine.output import SCORES, WindowScores

_RINGS = 8
_SHIFT = 2
_MOST_PLACES = 512
_FIGURES = (*SCORES, "bsi_low", "bsi_high")
_ENTRY = np.dtype(
    [
        ("row", np.int64),
        ("time", np.int64),
        ("scores", np.float32, len(_FIGURES)),
        ("alerting", np.bool_),
        ("changed", np.bool_),
    ]
)
_DRIFT = _FIGURES.index("drift")


@dataclass(frozen=True)
class PastWindows:
    """Some windows of one stream, oldest first. Arrays are (windows,); NaN is undefined."""

    row: Ints
    time: Ints
    """Or `NO_TIME`."""
    bsi: Floats
    bsi_radius: Floats
    dbi: Floats
    drift: Floats
    bsi_low: Floats
    bsi_high: Floats
    alerting: Flags
    changed: Flags

    @staticmethod
    def of(table: Floats) -> "PastWindows":
        """From what `tabulate` gave."""
        row, time, *figures, alerting, changed = table.T
        return PastWindows(row.astype(np.int64), time.astype(np.int64), *figures, alerting > 0, changed > 0)  # type: ignore[call-arg]


COLUMNS = tuple(column.name for column in fields(PastWindows))
ROW, TIME, DRIFT = map(COLUMNS.index, ("row", "time", "drift"))


def tabulate(windows: PastWindows | WindowScores) -> Floats:
    """(windows, `COLUMNS`). One array is quick to cut and join, and keeps times to a microsecond."""
    return np.column_stack([getattr(windows, name) for name in COLUMNS])


class ScoreHistory:
    def __init__(self) -> None:
        self._counts = SlotArrays(windows=((), np.int64))
        self._rings = Rings(_ENTRY, _RINGS, _MOST_PLACES)
        self._places = 0

    def reserve(self, places: int, room: int) -> None:
        """`room` is in bytes for each stream."""
        self._rings.shrink(room)
        self._counts.reserve(places)
        self._rings.open(np.arange(self._places, places))
        self._places = places

    def clear(self, streams: Ints) -> None:
        self._rings.open(streams[self._counts["windows"][streams] > 0])
        self._counts.clear(streams)

    def export(self, streams: Ints) -> Arrays:
        return self._counts.export(streams) | self._rings.export(streams)

    def restore(self, streams: Ints, state: Arrays) -> None:
        self._counts.restore(streams, state)
        self._rings.restore(streams, state)

    def add(self, windows: WindowScores, start: int = 0, stop: int | None = None) -> None:
        part = slice(start, stop)
        _add(
            windows.stream[part],
            windows.row[part],
            windows.time[part],
            np.array([getattr(windows, name)[part] for name in _FIGURES]),
            windows.alerting[part],
            windows.changed[part],
            self._counts["windows"],
            self._rings.entries,
        )

    def of(self, stream: int) -> PastWindows:
        entries = self._rings.of(stream)
        figures = dict(zip(_FIGURES, entries["scores"].T.astype(np.float64), strict=True))
        others = {name: entries[name].copy() for name in ("row", "time", "alerting", "changed")}
        return PastWindows(**figures, **others)


@kernel
def _add(
    streams: Ints,
    rows: Ints,
    times: Ints,
    scores: Floats,
    alerting: Flags,
    changed: Flags,
    counts: Ints,
    entries: NDArray[np.void],
) -> None:
    for window, stream in enumerate(streams):
        count = counts[stream]
        counts[stream] += 1
        for ring in range(_RINGS):
            turn = count >> (_SHIFT * ring)
            entry = entries[stream, turn & (entries.shape[1] - 1), ring]
            if turn << (_SHIFT * ring) != count and scores[_DRIFT, window] <= entry["scores"][_DRIFT]:
                break  # The coarser rings hold one that is at least as bad.
            entry["row"], entry["time"] = rows[window], times[window]
            entry["alerting"], entry["changed"] = alerting[window], changed[window]
            for score in range(len(scores)):
                entry["scores"][score] = scores[score, window]
