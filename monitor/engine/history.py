"""Each stream's past windows, in bounded memory.

There are several rings. The first holds the last windows; the next, of each four windows, the one with the
worst drift; the next, of each sixteen; and so on. Together they reach far back, ever more coarsely.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.core.jit import kernel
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


class History:
    def __init__(self) -> None:
        self._counts = SlotArrays(windows=((), np.int64))
        self._rings = SlotArrays(entries=((_MOST_PLACES, _RINGS), _ENTRY))

    def reserve(self, places: int, room: int) -> None:
        """`room` is in bytes for each stream."""
        while (entries := self._rings["entries"]).shape[1] > 1 and entries.shape[
            1
        ] * _RINGS * _ENTRY.itemsize > room:
            first, second = np.split(entries, 2, axis=1)
            self._rings.arrays["entries"] = np.where(first["row"] > second["row"], first, second)
        self._counts.reserve(places)
        self._rings.reserve(places)

    def clear(self, streams: Ints) -> None:
        self._rings.clear(streams[self._counts["windows"][streams] > 0])
        self._counts.clear(streams)

    def add(self, windows: WindowScores) -> None:
        entries = self._rings["entries"]
        _add(
            windows.stream,
            windows.row,
            windows.time,
            np.array([getattr(windows, name) for name in _FIGURES]),
            windows.alerting,
            windows.changed,
            self._counts["windows"],
            entries,
        )

    def of(self, stream: int) -> PastWindows:
        entries = self._rings["entries"][stream].ravel()
        entries = entries[entries["row"] > 0]
        entries = entries[np.unique(entries["row"], return_index=True)[1]]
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
