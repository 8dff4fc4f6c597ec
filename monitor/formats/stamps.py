"""A column of stamps to nanoseconds, by a strftime pattern or a unit."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import NO_TIME
from bsimon.monitor.formats.cells import to_numbers

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": SECOND, "min": 60 * SECOND, "h": HOUR, "d": DAY}
TICKS = {"ticks": 621_355_968 * 10**9, "filetime": 116_444_736 * 10**9}
"""Counts of 100 ns, from the year 1 in .NET and from 1601 in Windows, with what they had reached by 1970."""
ABSOLUTE, WALL_CLOCK, TIME_OF_DAY = range(3)

_FEW_ROWS = 512
_FARTHEST = 88 * 10**17
_SPREADSHEET_EPOCH = 25569
"""The day number that spreadsheets give to 1970-01-01."""
# Only those that mean one offset the world over, or nearly: CST and IST are left to the timezone setting.
ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2}
ZONES |= {"eest": 3, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}
_OTHER_MARK = r"(:[0-9]+:[0-9]+)[,:]([0-9])"
_LATE_HOUR = r"(^|[ T])(2[4-9]|[3-9][0-9]):"


class Stamps(NamedTuple):
    times: Ints
    """(n,) `NO_TIME` where unreadable."""
    clocks: NDArray[np.int8]
    """(n,) `ABSOLUTE`; `WALL_CLOCK` where the zone is still to be applied; or `TIME_OF_DAY`."""

    @staticmethod
    def of(times: Ints, clock: int = ABSOLUTE) -> "Stamps":
        return Stamps(times, np.full(len(times), clock, np.int8))


@lru_cache(maxsize=1024)
def is_dated(pattern: str) -> bool:
    return re.search("%[-_0]?[dejmbBYyFDs+c]", pattern) is not None


@lru_cache(maxsize=1024)
def offset_of(pattern: str) -> int | None:
    """Seconds to take off for a zone that is written out in the pattern. None if the stamps have no zone."""
    if re.search("%[#:]*[zs+]", pattern):
        return 0
    clock = re.search(r"%[-_0]?[MTR](?:.?%S)?((?:(?!%[dmbB]).)*)", pattern)
    return offset_in(re.sub(r"%[.\d]*\w|[\[(].*", " ", clock[1] if clock else ""))


def offset_in(zone: str) -> int | None:
    """Seconds by which a zone such as `+05:30` or `CET` is ahead of UTC."""
    if digits := re.search(r"([-+])(\d\d?):?(\d\d)?", zone):
        return (int(digits[2]) * 3600 + int(digits[3] or 0) * 60) * (-1 if digits[1] == "-" else 1)
    return next((ZONES[word] * 3600 for word in zone.lower().split() if word in ZONES), None)


def from_text(text: pl.Series, pattern: str) -> Stamps:
    if "%S%.f" in pattern and text.str.contains(_OTHER_MARK).any():
        text = text.str.replace(_OTHER_MARK, "${1}.${2}")
    if "%p" in pattern:
        text = text.str.replace(r"(?i)\. ?m\.?", "m")
    before, after, whole = _completed(pattern)
    times = _parsed(before + text + after if before or after else text, whole)
    if len(unread := np.flatnonzero(times == NO_TIME)) and "%H" in pattern:
        # A day may end at 24:00, and a stopwatch runs on past that.
        late = text[unread].str.extract(_LATE_HOUR, 2).cast(pl.Int64).fill_null(0).to_numpy()
        if len(rows := unread[own := late == 24 if is_dated(pattern) else late > 0]):
            early = _parsed(before + text[rows].str.replace(_LATE_HOUR, "${1}00:") + after, whole)
            times[rows] = np.where(early == NO_TIME, NO_TIME, early + late[own] * HOUR)
    if offset := offset_of(pattern):
        times[times != NO_TIME] -= offset * SECOND
    clock = TIME_OF_DAY if not is_dated(pattern) else WALL_CLOCK if offset is None else ABSOLUTE
    return Stamps.of(times, clock)


@lru_cache(maxsize=1024)
def _completed(pattern: str) -> tuple[str, str, str]:
    """What Polars needs before and after such a stamp, and the pattern of it all. 2000 had a leap day."""
    before, start = ("2000 ", "%Y ") if is_dated(pattern) else ("1970 1 1 ", "%Y %m %d ")
    if re.search("%[YyFDs]", pattern):
        before = start = ""
    after, end = (" 0", " %M") if re.fullmatch("(?!.*%[-_0]?M).*%[-_0]?[HI].*", pattern) else ("", "")
    return before, after, start + pattern + end


def ticks_of(counts: pl.Series) -> Ints:
    """`NO_TIME` for a null. Polars is slow to fill a column, even one that has none."""
    return (counts.fill_null(NO_TIME) if counts.has_nulls() else counts).to_numpy()


def from_typed(column: pl.Series) -> Stamps:
    if isinstance(column.dtype, pl.Duration):
        return from_numbers(column.dt.total_nanoseconds(), "ns")
    unit = UNITS[column.dtype.time_unit] if isinstance(column.dtype, pl.Datetime) else DAY
    ticks = ticks_of(column.to_physical().cast(pl.Int64))
    times, reach = ticks if unit == 1 else ticks * unit, _FARTHEST // unit
    if not -reach < ticks.min(initial=0) <= ticks.max(initial=0) < reach:
        times = np.where((-reach < ticks) & (ticks < reach), times, NO_TIME)
    return Stamps.of(times, ABSOLUTE if getattr(column.dtype, "time_zone", None) else WALL_CLOCK)


def _parsed(text: pl.Series, pattern: str) -> Ints:
    # The machines of a fleet, and the sensors of a long table, share their stamps.
    repeats = len(text) > _FEW_ROWS and text[1] in (text[0], text[2])

    def counted(unit: Literal["us", "ns"]) -> Ints:
        times = text.str.to_datetime(pattern, time_unit=unit, strict=False, cache=repeats)
        return times.to_numpy().view(np.int64)

    # In nanoseconds, Polars would wrap the year 1 or 9999 round into a likely one.
    micros = counted("us")
    is_fine = re.search(r"%\.?9?f", pattern) and text.str.contains(r"[.,][0-9]{7}").any()
    times = counted("ns").copy() if is_fine else micros * 1000
    times[(micros < -_FARTHEST // 1000) | (micros > _FARTHEST // 1000)] = NO_TIME
    return times


def from_numbers(text: pl.Series, unit: str | None) -> Stamps:
    """Without a unit, each number's size tells."""
    integers = text.cast(pl.Int64, strict=False)
    if unit in TICKS:
        reach = _FARTHEST // 100
        times = from_numbers((integers - TICKS[unit]).clip(-reach, reach) * 100, "ns").times
        return Stamps.of(times, WALL_CLOCK if unit == "ticks" else ABSOLUTE)
    numbers = to_numbers(text, "auto")[0] if integers.has_nulls() else integers.to_numpy().astype(np.float64)
    size = np.abs(numbers)
    # A count of seconds reaches 1e11 in the year 5138, and of milliseconds passed it in 1973.
    by_size = np.array([SECOND, 10**6, 10**3, 1])[np.searchsorted([1e11, 1e14, 1e17], size, side="right")]
    scale = UNITS[unit] if unit else by_size
    if unit == "d":
        numbers = numbers - _SPREADSHEET_EPOCH
    valid = np.abs(numbers) < _FARTHEST / scale
    numbers = np.where(valid, numbers, 0)
    whole = np.floor(numbers)
    times = whole.astype(np.int64) * scale
    if integers.has_nulls():
        # Round off the digits that a float does not hold.
        grain = 10**6 if unit == "d" else np.where(np.abs(numbers) * scale > 1e15, 1000, 1)
        times += np.rint((numbers - whole) * scale / grain).astype(np.int64) * grain
    if (large := valid & (size > 2**53)).any():
        exact = large & integers.is_not_null().to_numpy()
        times[exact] = integers.filter(exact).to_numpy()
    return Stamps.of(np.where(valid, times, NO_TIME), WALL_CLOCK if unit == "d" else ABSOLUTE)
