"""A column of stamps to nanoseconds, all stamps of one shape at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.config.input import DateOrder
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats.cells import factorise, to_numbers
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.spellings import ZEROED, Spelling, spelling

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
NO_TIME = np.iinfo(np.int64).min
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "min": 60 * SECOND, "h": HOUR, "d": DAY}

_FIRST_YEAR, _LAST_YEAR = 1700, 2250
_MONTH_STARTS = (
    np.arange(f"{_FIRST_YEAR}-01", f"{_LAST_YEAR + 1}-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
)
_SPREADSHEET_EPOCH = 25569
"""The day number that spreadsheets give to 1970-01-01."""
_PLAIN = re.compile(rb"\s*[-+]?0+(?:[.,]0*)?(?:[eE][-+]?0+)?\s*")
Digits = NDArray[np.uint8]


class AmbiguousDatesError(UserError):
    """No date so far tells whether the day or the month comes first."""


@dataclass(frozen=True)
class Stamps:
    times: Ints
    """(n,) `NO_TIME` where unreadable."""
    zoneless: Flags
    """(n,) where that is a wall clock's reading, not yet UTC."""
    dateless: bool = False
    """Whether they are times of day."""


class StampReader:
    """Remembers the order of day and month, once a date has shown it."""

    def __init__(self, order: DateOrder, report: Report) -> None:
        self.order = order
        self._report = report

    def read(self, column: pl.Series, name: str, unit: str | None) -> Stamps:
        """`unit` is that of plain numbers; without one, their size tells."""
        if isinstance(column.dtype, pl.Datetime | pl.Date):
            micros = column.dt.epoch("us")
            known = column.dt.epoch("ns").set(micros.abs().fill_null(0) > 8.8e15, None).fill_null(NO_TIME)
            is_zoneless = getattr(column.dtype, "time_zone", None) is None
            return Stamps(known.to_numpy(writable=True), np.full(len(column), is_zoneless))
        if isinstance(column.dtype, pl.Duration):
            column, unit = column.dt.total_nanoseconds(), "ns"
        text = column if column.dtype == pl.String else column.cast(pl.String)
        times, zoneless = np.full(len(text), NO_TIME), np.zeros(len(text), np.bool_)
        plain = np.zeros(len(text), np.bool_)
        written = []
        for shape, rows, digits in _by_shape(text):
            if spelled := spelling(shape) or _compact(shape, unit):
                written.append((rows, spelled, _parts(spelled, digits)))
            elif _PLAIN.fullmatch(shape):
                plain[rows] = True
        if self.order == "auto":
            self._find_order(written, text, name)
        for rows, spelled, parts in written:
            times[rows] = _assemble(spelled, parts, self.order)
            zoneless[rows] = spelled.offset is None and spelled.dated
        if plain.any():
            times[plain] = _from_numbers(text if plain.all() else text.filter(plain), unit)
            zoneless[plain] = unit == "d"
        return Stamps(times, zoneless, any(not spelled.dated for _, spelled, _ in written))

    def _find_order(
        self, written: list[tuple[Any, Spelling, dict[str, Any]]], text: pl.Series, name: str
    ) -> None:
        unordered = [entry for entry in written if "first" in entry[2]]
        orders: tuple[DateOrder, ...] = ("dmy", "mdy")
        valid = {
            order: sum(
                np.count_nonzero(_assemble(how, parts, order) != NO_TIME) for _, how, parts in unordered
            )
            for order in orders
        }
        if not any(valid.values()):
            return
        rows, spelled, _ = unordered[0]
        if valid["dmy"] == valid["mdy"] and not spelled.dotted:
            example = text[int(np.arange(len(text))[rows][0])]
            raise AmbiguousDatesError(
                f"dates in column {quote(name)}, such as {quote(example)}, may have the day or the month "
                f"first; say which with {setting('fields.date_order', 'dmy or mdy')}"
            )
        self.order = max(orders, key=valid.__getitem__)
        self._report.note(
            f"Dates in {quote(name)} are read with the {'day' if self.order == 'dmy' else 'month'} first; "
            f"{setting('fields.date_order')} changes that."
        )


def _by_shape(text: pl.Series) -> Iterator[tuple[bytes, slice | Ints, Digits]]:
    """Each shape, the rows that have it, and their bytes as (width, rows)."""
    if text.has_nulls():
        text = text.fill_null("")
    data = text.str.join("\n")[0].encode() + b"\n"
    array = np.frombuffer(data, np.uint8)
    width = data.index(b"\n")
    if len(data) == len(text) * (width + 1) and width < 64:
        shape = data[: width + 1].translate(ZEROED)
        digits = np.ascontiguousarray(array.reshape(len(text), -1).T)
        zeroed = np.frombuffer(shape, np.uint8)
        if ((digits.max(axis=1) <= zeroed + 9 * (zeroed == 48)) & (digits.min(axis=1) >= zeroed)).all():
            yield shape[:-1], slice(None), digits
            return
    if data.count(b"\n") > len(text):
        yield from _by_shape(text.str.replace_all("\n", " ", literal=True))
        return
    codes, shapes = factorise(pl.Series([data[:-1].translate(ZEROED).decode()]).str.split("\n")[0])
    starts = np.append(0, np.flatnonzero(array == 10) + 1)
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    for shape, rows in zip(shapes.cast(pl.Binary), groups, strict=True):
        if len(shape) < 64:
            yield shape, rows, array[starts[rows] + np.arange(len(shape))[:, None]]


def _compact(shape: bytes, unit: str | None) -> Spelling | None:
    """20240131235959 would be an epoch in no unit, and 20240131 is a date where days are expected."""
    if shape == b"0" * 14 and unit is None:
        places = {"hour": (8, 10), "minute": (10, 12), "seconds": (12, 14)}
    elif shape == b"0" * 8 and unit == "d":
        places = {}
    else:
        return None
    return Spelling({"year": (0, 4), "month": (4, 6), "day": (6, 8)} | places, 0, "", 1, None, False)


def _parts(spelled: Spelling, digits: Digits) -> dict[str, Any]:
    digits = digits - np.uint8(48)
    parts = {}
    for name, (start, end) in spelled.places.items():
        value = digits[start].astype(np.int32)
        for place in range(start + 1, end):
            value *= 10
            value += digits[place]
        parts[name] = value
    return parts


def _assemble(spelled: Spelling, parts: dict[str, Any], order: DateOrder) -> Ints:
    hour, minute, seconds = (parts.get(name, 0) for name in ("hour", "minute", "seconds"))
    valid = (minute < 60) & (seconds <= 60) & (hour <= (12 if spelled.half else 24 if spelled.dated else 99))
    if spelled.half:
        hour = hour % 12 + 12 * (spelled.half == "p")
    if "zone_hour" in parts:
        valid &= parts["zone_hour"] < 24
        minute = minute - spelled.sign * (parts["zone_hour"] * 60 + parts.get("zone_minute", 0))
    total = np.asarray((hour - (spelled.offset or 0)) * 3600 + minute * 60 + seconds, np.int64)
    if spelled.dated:
        days, exists = _days(spelled, parts, order)
        total, valid = total + days * 86400, valid & exists
    times = total * SECOND
    if "fraction" in parts:
        start, end = spelled.places["fraction"]
        times += parts["fraction"] * 10 ** (9 - end + start)
    return np.where(valid, times, NO_TIME)


def _days(spelled: Spelling, parts: dict[str, Any], order: DateOrder) -> tuple[Ints, Flags]:
    """Days since 1970, and whether there is such a date."""
    year_at = "year"
    if "first" in parts:
        letters = "dmy" if order == "auto" else order
        year_at, month_at, day_at = (("first", "second", "third")[letters.index(letter)] for letter in "ymd")
        month, day = parts[month_at], parts[day_at]
    else:
        month, day = parts.get("month", spelled.month), parts["day"]
    year = parts[year_at]
    if spelled.places[year_at][1] - spelled.places[year_at][0] <= 2:
        year = year + np.where(year < 69, 2000, 1900)
    exists = (year >= _FIRST_YEAR) & (year <= _LAST_YEAR) & (month >= 1) & (month <= 12) & (day >= 1)
    index = ((year - _FIRST_YEAR) * 12 + month - 1) * exists
    days = _MONTH_STARTS[index] + day - 1
    return days, exists & (days < _MONTH_STARTS[index + 1])


def _from_numbers(text: pl.Series, unit: str | None) -> Ints:
    integers = text.cast(pl.Int64, strict=False)
    numbers = to_numbers(text, "auto")[0] if integers.has_nulls() else integers.to_numpy().astype(np.float64)
    size = np.abs(numbers)
    # A count of seconds reaches 1e11 in the year 5138, and of milliseconds passed it in 1973.
    by_size = np.array([SECOND, 10**6, 10**3, 1])[np.searchsorted([1e11, 1e14, 1e17], size, side="right")]
    scale = UNITS[unit] if unit else by_size
    if unit == "d":
        numbers = numbers - _SPREADSHEET_EPOCH
    valid = np.abs(numbers) < 8.8e18 / scale
    numbers = np.where(valid, numbers, 0)
    whole = np.floor(numbers)
    # Round off the digits that a float does not hold.
    grain = 10**6 if unit == "d" else np.where(np.abs(numbers) * scale > 1e15, 1000, 1)
    times = (
        whole.astype(np.int64) * scale + np.rint((numbers - whole) * scale / grain).astype(np.int64) * grain
    )
    if (large := valid & (size > 2**53)).any():
        exact = large & integers.is_not_null().to_numpy()
        times[exact] = integers.filter(exact).to_numpy()
    return np.where(valid, times, NO_TIME)
