"""Numbers that are not what they seem: codes for a missing reading, and angles that go round."""

import math
import re
from collections.abc import Iterator
from itertools import compress

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.readings import FILL, is_coded, may_be_coded
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints

USUAL_CODES: tuple[float, ...] = (-127, -999, -999.25, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -32767)
USUAL_CODES += (-32768, -99999, -999999, FILL)
"""Hardly ever readings, so they are missing even where no sample has shown them."""
_ROUND_CODES = (-99, -200, 85, 255)
"""As likely to be readings, so they are codes only if they recur."""
_is_code = re.compile(r"9{3,}|8{4,}|7{4,}|[67]999|3276[78]|6553[56]|214748364[78]|4294967295").fullmatch
"""By its digits: a full display or the end of an integer's range, at any scale."""
_MARKS = str.maketrans("", "", "+-.e")
_ROWS = 5000


def _columns(table: Table, features: tuple[str, ...]) -> dict[str, Floats]:
    return {
        name: to_numbers(table.columns[name], table.decimal)[0] for name in features if name in table.columns
    }


def missing_codes(table: Table, features: tuple[str, ...]) -> tuple[float, ...]:
    """The usual codes, less any that lie among a column's readings, and with others that stand apart."""
    apart, among = set[float](), set[float]()
    for column, codes in _suspects(list(_columns(table, features).values())):
        places = {code: own for code in codes if (own := is_coded(column, code)).any()}
        if FILL in places and len(np.unique(column[places[FILL]])) > 10:
            among.add(FILL)
        others = (
            column[~np.any(list(places.values()), axis=0) & np.isfinite(column)] if places else column[:0]
        )
        for code in places if len(others) >= 10 else ():
            if (verdict := _stands_apart(code, np.flatnonzero(places[code]), others)) is not None:
                (apart if verdict else among).add(code)
    return tuple(code for code in dict.fromkeys([*USUAL_CODES, *sorted(apart)]) if code not in among)


def _suspects(columns: list[Floats]) -> Iterator[tuple[Floats, set[float]]]:
    """The columns whose range has room for a usual code, or ends in what looks like one; and those codes."""
    ranges = np.array([(np.fmin.reduce(own), np.fmax.reduce(own)) for own in columns]).reshape(-1, 2)
    has_room = may_be_coded(ranges[:, :1], ranges[:, 1:], np.array(USUAL_CODES))
    for column, ends, usual in zip(columns, ranges.tolist(), has_room.tolist(), strict=True):
        shown = (f"{end:.{7 if end % 1 else 10}g}" for end in ends if math.isfinite(end))
        odd = {float(end) for end in shown if float(end) in _ROUND_CODES or _is_code(end.translate(_MARKS))}
        if codes := odd.union(compress(USUAL_CODES, usual)):
            yield column, codes


def _stands_apart(code: float, rows: Ints, others: Floats) -> bool | None:
    """False if the code, which is in these rows, lies among the other readings. None if it does neither."""
    low, high = np.percentile(others, [1, 99])
    gap, counts = np.abs(others - code).min(), np.unique(others, return_counts=True)[1]
    if (gap <= (high - low) / 10 or low < code < high) and len(rows) <= max(10, 5 * counts.max()):
        return False
    # One long stretch near the readings may be a fault, and a column of few values may be a set-point.
    recurs = (np.diff(rows) > 1).sum() > 2 and (gap > 2 * (high - low) or -code in USUAL_CODES)
    is_far = code not in _ROUND_CODES and gap > 2 * max(high - low, abs(low), abs(high))
    return True if (recurs or is_far) and len(counts) > 5 else None


def wrapping_angles(table: Table, features: tuple[str, ...]) -> dict[str, float]:
    """The features that are called angles, and keep close to where their scale starts again."""
    found = {}
    for name, column in _columns(table, tuple(filter(hints.names_angle, features))).items():
        if len(column := column[np.isfinite(column)][:_ROWS]) < 50:
            continue
        for turn in (math.tau, 360.0):
            spans = 0.9 * turn < np.ptp(column) <= 1.001 * turn
            crosses = np.mean(np.abs(np.diff(column)) > 0.75 * turn) > 0.02
            if spans and crosses and abs(np.exp(1j * math.tau / turn * column).mean()) > 0.7:
                found[name] = turn
    return found
