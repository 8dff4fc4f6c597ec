"""Dates of six digits, such as 250317. They would pass for numbers, and any part may be the year."""

import re
from contextlib import suppress
from datetime import datetime

from bsimon.monitor.config.input import DateOrder

_COMPACT = re.compile(r"[0-9]{6}(?:([ _T-]?)([0-9:]{4,8}))?")
_MARKED = re.compile(r"([0-9]{2})[-/.]([0-9]{2})[-/.]([0-9]{2})(?![0-9])")
_DATES: dict[DateOrder, str] = {"ymd": "%y%m%d", "dmy": "%d%m%y", "mdy": "%m%d%y"}
_CLOCKS = {"": "", "0000": "%H%M", "000000": "%H%M%S", "00:00": "%H:%M", "00:00:00": "%H:%M:%S"}
_YEARS = range(1990, 2050)
_LATE_EPOCH = "2000000000"
"""In 2033. Ten digits before this are a count of seconds."""


def is_compact(cell: str) -> bool:
    """Whether it has the shape of such a date, and is no likely count of seconds."""
    return bool(_COMPACT.fullmatch(cell)) and (len(cell) != 10 or cell >= _LATE_EPOCH)


def compact_patterns(cells: list[str], given: DateOrder) -> dict[str, DateOrder]:
    """The patterns that suit the cells best, with their orders: several if the year could be either part."""
    match = _COMPACT.fullmatch(cells[0]) if cells and is_compact(cells[0]) else None
    if match is None or (len(cells[0]) == 10 and len(set(cells)) < 10):
        return {}
    clock = (match[1] or "") + _CLOCKS.get(re.sub("[0-9]", "0", match[2] or ""), "?")
    orders = {date + clock: order for order, date in _DATES.items() if given in ("auto", order)}
    orders |= {"%Y%m%d%H": given, "%Y%m%d%H%M": given}
    readings = {}
    for pattern in orders:
        if 2 * len(times := _read(cells, pattern)) > len(cells):
            # Under the wrong order, the next day is a month or a year later.
            readings[pattern] = (-len(times), max(times) - min(times)), times[0]
    best = min((merit for merit, _ in readings.values()), default=None)
    unlike = {first: pattern for pattern, (merit, first) in readings.items() if merit == best}
    return {pattern: orders[pattern] for pattern in unlike.values()}


def has_year_first(cells: list[str]) -> bool:
    """Whether dates such as 25-03-17 go on in their last part, and not in their first."""
    dates = [match.groups() for match in map(_MARKED.match, cells) if match]
    firsts, months, lasts = ({date[place] for date in dates} for place in range(3))
    # One reading on the same day of each month goes on in its last part too, but more slowly.
    return len(lasts) > len(firsts) and len(lasts) >= len(months) and "01" <= min(lasts) <= max(lasts) <= "31"


def _read(cells: list[str], pattern: str) -> list[datetime]:
    times = []
    for cell in cells:
        with suppress(ValueError):
            time = datetime.strptime(cell, pattern)
            times += [time] if time.year in _YEARS and f"{time:{pattern}}" == cell else []
    return times
