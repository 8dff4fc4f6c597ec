"""Which columns give the time, in what unit and zone."""

import re
from dataclasses import replace
from itertools import pairwise, takewhile

import polars as pl

from bsimon.monitor.config.input import NO_COLUMN, DateOrder, FieldsConfig
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.stamps import TICKS, is_dated, offset_in
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.compact import compact_patterns, has_year_first, is_compact
from bsimon.monitor.inference.kinds import SAMPLE, Kind, is_epoch, is_mostly, number_in, some_cells
from bsimon.monitor.inference.spellings import pattern_of

Cells = dict[str, list[str]]
_OFFSET = re.compile(r"(?i)(?:GMT|UTC) ?([-+][01]?[0-9]:?(?:[0-5][0-9])?)|[(\[]([a-z]{3,4})[)\]]")
_BIAS = re.compile(r"\(PDH-[CT]SV.*\((-?[0-9]{1,3})\)$")
"""Windows' performance monitor gives the minutes by which UTC is ahead."""
_ORDERS: dict[DateOrder, str] = {
    "dmy": r"\bdd?\W?mm?\W?y",
    "mdy": r"\bmm?\W?dd?\W?y|\(pdh-",
    "ymd": r"\byy\W?mm",
}
_DATED, _CLOCK, _ELAPSED, _NAMED = 4, 3, 2, 1
_FEWEST_TICKS = 8
"""Fewer changes of a reading may all go one way by chance."""


def infer_time(table: Table, fields: FieldsConfig, free: list[str], given: tuple[str, ...]) -> Schema:
    """A schema with only the time in it, from the `given` columns or else the `free` ones."""
    if fields.time == NO_COLUMN:
        return Schema()
    written = (name for name in free if not table.columns[name].dtype.is_numeric())
    named = (name for name in free if hints.hints_at_time(name) or hints.time_part(name))
    unnamed = (name for name in free if name.isdigit() and _has_epoch(table.columns[name]))
    cells = {
        name: some_cells(table.columns[name]) if name in table.columns else []
        for name in dict.fromkeys((*given, *written, *named, *unnamed))
    }
    merits = {
        name: _merit(name, cells[name], at, len(table)) for at, name in enumerate(free) if name in cells
    }
    best = max(merits, key=merits.__getitem__, default=None)
    grade = merits[best][0] if best else 0
    if fields.time_format:
        time = given or ((best,) if best else tuple(free[:1]))
        time = _with_other_half(time, cells) if re.search("%[-_0]?[HITR]", fields.time_format) else time
        return _with_zone(Schema(time, time_format=fields.time_format), fields)
    dates = [
        name for name in cells if name == best or (grade < _DATED and (hints.names_time(name) or name == "1"))
    ]
    if fields.time_unit == "auto" and (
        compact := _from_compact(list(given) or dates, cells, fields, table.complete)
    ):
        return _with_zone(compact, fields)
    numbers = (
        name for name in (given if len(given) > 1 else cells) if not is_mostly(Kind.STAMP, cells[name])
    )
    parts = {part: name for name in list(numbers)[::-1] if (part := hints.time_part(name))}
    schema = _from_parts(parts, cells, grade) if len(given) > 1 or not (given or grade == _DATED) else None
    if schema is None:
        cells = {name: cells[name] for name in given} if len(given) > 1 else cells
        time = _with_other_half(given[:1] or ((best,) if best and grade else ()), cells)
        unit = _unit(time[0], cells[time[0]], dict(table.units)) if len(time) == 1 else None
        is_day = unit == "d" and _first(time, cells).isdigit()
        offsets = _offsets(pattern_of(_first(time, cells)) or "%d" * is_day, time, cells, parts)
        if unit is None and time and is_epoch(number_in(_first(time, cells))):
            offsets = _nanoseconds(time[0], free)
        schema = Schema(time, offsets, time_unit=unit if fields.time_unit == "auto" else fields.time_unit)
    if not set(given) <= set(schema.time_columns):
        schema = Schema(given)
    if table.complete and schema.time and has_year_first(cells.get(schema.time[0], [])):
        schema = replace(schema, date_order="ymd")
    return _with_zone(schema, fields)


def _merit(name: str, cells: list[str], place: int, rows: int) -> tuple[int, ...]:
    """A stamp beats a count, one that moves beats one that stands, and only then does the name tell."""
    named, hinted, depth = hints.names_time(name), hints.hints_at_time(name), name.count(".")
    pattern = next(filter(None, map(pattern_of, cells))) if is_mostly(Kind.STAMP, cells) else ""
    numbers = [] if pattern else list(map(number_in, cells))
    epochs = list(filter(is_epoch, numbers))
    if not {"version", "firmware", "fw", "ver", "release"}.isdisjoint(hints.words(name)):
        grade = 0  # A version such as 1.2.10 is written like a date.
    elif pattern:
        grade = _DATED if is_dated(pattern) else _CLOCK * (named or place == 0) or _NAMED * hinted
    elif hinted and epochs and 2 * len(epochs) >= len(cells):
        # A radio's counter takes any value, while a clock keeps to a few years.
        jumps = sum(1.05 < max(epochs) / number < 5 for number in epochs) > len(epochs) // 2
        grade, named = _ELAPSED if jumps else _DATED, named and not depth
    elif name.isdigit() and 2 * len(epochs) > len(cells) and _runs_as_a_clock(epochs):
        grade = _ELAPSED
    elif "date" in hints.words(name) and _unit(name, cells, {}) == "d":
        grade = _DATED
    elif is_mostly(Kind.NUMBER, cells):
        grade = _ELAPSED * (named or (place < 2 and hints.names_abscissa(name) and _may_start(name, numbers)))
    else:  # Its first cells may be bad ones; a column that stays empty is no time.
        grade = _NAMED * (named and (bool(cells) or rows < SAMPLE))
    moves = len(set(cells)) > 1 or (named and rows > 1 and bool(pattern) and "%M" not in pattern)
    return grade, moves, named, hinted, is_dated(pattern), -depth


def _has_epoch(column: pl.Series) -> bool:
    return any(is_epoch(number_in(str(cell))) for cell in column.head(2).to_list())


def _runs_as_a_clock(epochs: list[float]) -> bool:
    """Where no name tells. A reading of that size wavers, and a count of bytes soon outgrows some years."""
    rises = [later > earlier for earlier, later in pairwise(epochs) if later != earlier]
    # It may run backwards, or start again with each of a few machines.
    is_steady = 4 * min(rises.count(True), rises.count(False)) < len(rises)
    return len(rises) >= _FEWEST_TICKS and is_steady and max(epochs) < 1.1 * min(epochs)


def _may_start(name: str, numbers: list[float]) -> bool:
    """A lone `t` is time only if it starts from nothing. A board counts from when it was switched on."""
    return numbers[0] <= 1 or name.lower().startswith(("elapsed", "millis", "micros"))


def _first(columns: tuple[str, ...], cells: Cells) -> str:
    return " ".join("".join(cells.get(name, [])[:1]).removesuffix(".0") for name in columns)


def _from_compact(named: list[str], cells: Cells, fields: FieldsConfig, one_writer: bool) -> Schema | None:
    """Where one of the `named` columns has dates such as 250317, with the clock in it or in another."""
    for name in named:
        order, has_clock = _order_in(name, fields), len(_first((name,), cells)) > 6
        # Six digits alone may as well be a count of seconds, or the clock.
        is_date = has_clock or re.search("(?i)dat[eu]|fecha|yy", name)
        if not (is_date and (one_writer or all(map(is_compact, cells[name])))):
            continue
        if patterns := compact_patterns(cells[name], order):
            time: tuple[str, ...] = (name,)
            pattern, order = next(iter(patterns.items()))
            others = {} if has_clock else {own: cells[own] for own in named if own != name}
            if clock := next((own for own in others if ":" in _first((own,), cells)), None):
                time, pattern = (name, clock), f"{pattern} {pattern_of(_first((clock,), cells))}"
            offsets = _offsets(pattern, time, others, {})
            return Schema(time, offsets, pattern, date_order=order, is_doubtful=len(patterns) > 1)
    return None


def _from_parts(parts: dict[str, str], cells: Cells, grade: int) -> Schema | None:
    """Where the year, the month and so on each have a column. `grade` is that of the best other column."""
    year = "%Y" if number_in(_first((parts.get("year", ""),), cells)) > 99 else "%y"
    patterns = {("year", "month", "day"): None if year == "%Y" else "%y %m %d", ("year", "doy"): f"{year} %j"}
    for own, pattern in (patterns | ({} if grade else {("h", "min", "s"): "%H %M %S"})).items():
        if parts.keys() >= set(own):
            time = tuple(map(parts.__getitem__, own))
            time = time if pattern else _with_other_half(time, cells)
            return Schema(
                time,
                _offsets(pattern or pattern_of(_first(time, cells)) or "%d", time, cells, parts),
                pattern,
            )
    return None


def _with_other_half(time: tuple[str, ...], cells: Cells) -> tuple[str, ...]:
    """A date with its time of day, whichever of them is known."""
    own = pattern_of(_first(time, cells)) or ""
    others = (
        [name for name in cells if name not in time] if time and not (is_dated(own) and "%M" in own) else []
    )
    for name in sorted(others, key=lambda name: not hints.names_time(name)):
        for both in ((*time, name), (name, *time)):
            clock, words = _first(both[-1:], cells), hints.words(both[-1])
            # 10.00.00 may be a date too, so it needs a name that says otherwise.
            is_clock = ":" in clock or ("." in clock and hints.names_time(both[-1]) and "date" not in words)
            if is_clock and "%M" in (pattern_of(_first(both, cells)) or ""):
                return both
    return time


def _offsets(
    pattern: str, time: tuple[str, ...], cells: Cells, parts: dict[str, str]
) -> tuple[tuple[str, str], ...]:
    """The columns that count what stamps of this pattern lack: the hours, or the fraction of a second."""
    named = [name for name in cells if name not in time and hints.names_time(name)]
    if "%S" in pattern and "f" not in pattern:
        fractions = [(name, "s") for name in named if "fract" in name.lower()]
        return (*fractions, *([(parts["ms"], "ms")] if "milli" in parts.get("ms", "").lower() else []))
    if not pattern or "%M" in pattern:
        return ()
    if counts := tuple(
        (parts[part], part) for part in takewhile(parts.__contains__, ("h", "min", "s", "ms"))
    ):
        return counts
    digits = cells.get(clock := parts.get("hhmm") or next(iter(named), ""), [])
    if not digits or not all(re.fullmatch(r"\d{1,6}(\.0)?", cell) for cell in digits):
        return ()
    width = max(len(cell.removesuffix(".0")) for cell in digits)
    unit = "hhmmss" if width > 4 else "hhmm" if width > 2 or "hhmm" in parts else "h"
    return ((clock, unit), *([(parts["s"], "s")] if unit == "hhmm" and "s" in parts else []))


def _nanoseconds(seconds: str, columns: list[str]) -> tuple[tuple[str, str], ...]:
    """The other half of a stamp such as ROS's `stamp.sec`."""
    parent = seconds.rpartition(".")[0]
    halves = (name for name in columns if name != seconds and name.rpartition(".")[0] == parent)
    return tuple((name, "ns") for name in halves if hints.names_nanoseconds(name))[:1]


def _unit(name: str, cells: list[str], units: dict[str, str]) -> str | None:
    """Of plain numbers. `units` are those in a row under the header."""
    number, unit = number_in("".join(cells[:1])), hints.time_unit_in(f"{name} {units.get(name, '')}")
    if is_epoch(number) or not is_mostly(Kind.NUMBER, cells):
        return None
    for ticks, origin in TICKS.items():
        if all(1e16 <= number_in(cell) - origin < 2.5e16 for cell in cells) and unit is None:
            return ticks  # From 2001 to 2049. As nanoseconds, they would be a few months of 1974 or 1990.
    if unit == "ns" and any(number_in(cell) % 1 for cell in cells):
        return "s"  # A simulation's steps are finer than a clock holds.
    dated = not {"date", "datetime"}.isdisjoint(hints.words(name))
    # A spreadsheet counts days, and needs many decimals for the time; 20240131 is a date without its marks.
    fine = any(re.search(r"[.,][0-9]{7}", cell) for cell in cells)
    is_day = (36526 <= number < 54789 and (dated or fine)) or (dated and 19700101 <= number < 21000101)
    return unit or ("d" if is_day else None)


def _with_zone(schema: Schema, fields: FieldsConfig) -> Schema:
    """And with the order of day and month, as the settings or else the names of the columns give them."""
    heading = " ".join(schema.time)
    offset = None if fields.timezone else _offset_in(heading)
    order = _order_in(heading, fields)
    return replace(schema, utc_offset=offset, date_order=schema.date_order if order == "auto" else order)


def _offset_in(heading: str) -> int | None:
    if bias := _BIAS.search(heading):
        return -60 * int(bias[1])
    zone = " ".join(map("".join, _OFFSET.findall(heading)))
    return (zone and offset_in(zone)) or None


def _order_in(heading: str, fields: FieldsConfig) -> DateOrder:
    orders = [order for order, form in _ORDERS.items() if re.search(form, heading.lower())]
    return orders[0] if orders and fields.date_order == "auto" else fields.date_order
