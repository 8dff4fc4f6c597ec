"""Reading alerts as `--alerts` writes them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bsimon.core.arrays import Flags

Line = dict[str, Any]


def firings(lines: Iterable[Line], kind: str | None = "drift") -> list[Line]:
    """Repeats included. A `kind` of None is any."""
    return [line for line in lines if line["status"] == "firing" and kind in (None, line["kind"])]


def during(lines: Iterable[Line], start: float, stop: float = np.inf) -> list[Line]:
    """Those raised by the rows from `start` up to `stop`, counted from 0."""
    return [line for line in lines if start < line["row"] <= stop]


def blamed(line: Line) -> list[str | None]:
    return [cause["feature"] for cause in line["causes"]]


def stands(lines: Sequence[Line], rows: int, kind: str = "drift") -> Flags:
    """For each row, whether an alert of this kind stood once it had come in."""
    own = [line for line in lines if line["kind"] == kind]
    told = np.searchsorted([line["row"] for line in own], np.arange(1, rows + 1), side="right")
    return np.array([False, *(line["status"] == "firing" for line in own)])[told]


def delay(lines: Iterable[Line], start: int, stop: float = np.inf) -> float:
    """How many rows from `start` on it took until drift fired; infinite if none before `stop` did."""
    return min((line["row"] - start for line in firings(during(lines, start, stop))), default=np.inf)
