"""Numbers that are not what they seem: codes for a missing reading, and angles that go round."""

import math

import numpy as np

from bsimon.core.arrays import Floats
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints

USUAL_CODES: tuple[float, ...] = (-127, -999, -999.25, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -32767)
USUAL_CODES += (-32768, -99999, -999999)
"""Hardly ever readings, so they are missing even where no sample has shown them."""
_OTHER_CODES = (
    -99.0,
    -99.9,
    -200.0,
    85.0,
    255.0,
    999.0,
    999.9,
    3276.7,
    6553.5,
    6999.0,
    7999.0,
    9999.0,
    9999.9,
)
_CODES = np.array([*USUAL_CODES, *_OTHER_CODES, 32767.0, 65535.0, 99999.0, 2.0**31 - 1, 2.0**32 - 1])
_SORTED = np.sort(_CODES)
_ROWS = 5000


def _columns(table: Table, features: tuple[str, ...]) -> dict[str, Floats]:
    return {
        name: to_numbers(table.columns[name][:_ROWS], table.decimal)[0]
        for name in features
        if name in table.columns
    }


def missing_codes(table: Table, features: tuple[str, ...]) -> tuple[float, ...]:
    """The usual codes, less any that lie among a column's readings, and with others that stand apart."""
    apart, among = set(), set()
    for column in _columns(table, features).values():
        coded = _SORTED[np.searchsorted(_SORTED[:-1], column)] == column
        if not coded.any() or len(others := column[~coded & np.isfinite(column)]) < 10:
            continue
        low, high = np.percentile(others, [1, 99])
        for code in np.unique(column[coded]).tolist():
            gap, rows = np.abs(others - code).min(), np.flatnonzero(column == code)
            is_spike = len(rows) > max(10, 5 * np.unique(others, return_counts=True)[1].max())
            if (gap <= (high - low) / 10 or low < code < high) and not is_spike:
                among.add(code)
            # One long stretch may be a fault or a mode, and a column of few values may be a set-point.
            elif (
                (gap > 2 * (high - low) or -code in USUAL_CODES)
                and (np.diff(rows) > 1).sum() > 2
                and len(np.unique(others)) > 5
            ):
                apart.add(code)
    return tuple(
        code for code in _CODES.tolist() if code not in among and (code in USUAL_CODES or code in apart)
    )


def wrapping_angles(table: Table, features: tuple[str, ...]) -> dict[str, float]:
    """The features that are called angles, and keep close to where their scale starts again."""
    found = {}
    for name, column in _columns(table, tuple(filter(hints.names_angle, features))).items():
        if len(column := column[np.isfinite(column)]) < 50:
            continue
        for turn in (math.tau, 360.0):
            spans = 0.9 * turn < np.ptp(column) <= 1.001 * turn
            crosses = np.mean(np.abs(np.diff(column)) > 0.75 * turn) > 0.02
            if spans and crosses and abs(np.exp(1j * math.tau / turn * column).mean()) > 0.7:
                found[name] = turn
    return found
