"""Which columns give the time, in what unit and zone."""

import re
from dataclasses import replace

from bsimon.monitor.config.input import NO_COLUMN, DateOrder, FieldsConfig
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.stamps import is_dated
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import SAMPLE, Kind, is_epoch, is_mostly, kind_of, number_in, some_cells
from bsimon.monitor.inference.spellings import pattern_of

Cells = dict[str, list[str]]
_PARTS = {"year": "year|yr|yy(yy)?|jahr", "month": "month|mon?|(?-i:MM)|monat", "day": "day|dy|dd?|da"}
_PARTS |= {"doy": "doy|j ?day|julian ?day|day of year", "h": "hours?|hr|hh|stunde", "hhmm": "hhmm|hr ?mn"}
_PARTS |= {"min": "minutes?|min|mn|mi|(?-i:mm)", "s": "seconds?|sec|ss", "ms": "ms|msec|milli(tm|seconds?)"}
_PART = re.compile(
    "(?i)#?(?:" + "|".join(f"(?P<{part}>{form})" for part, form in _PARTS.items()) + r")(?: ?\(.*)?"
)
_OFFSET = re.compile(r"(?i)(?:GMT|UTC) ?([-+])([01]?[0-9]):?([0-5][0-9])?")
_BIAS = re.compile(r"\(PDH-[CT]SV.*\((-?[0-9]{1,3})\)$")
"""Windows' performance monitor gives the minutes by which UTC is ahead."""
_DATED, _CLOCK, _ELAPSED, _NAMED = 4, 3, 2, 1


def infer_time(table: Table, fields: FieldsConfig, free: list[str], given: tuple[str, ...]) -> Schema:
    """A schema with only the time in it, from the `given` columns or else the `free` ones."""
    if fields.time == NO_COLUMN:
        return Schema()
    parts = {
        match.lastgroup: name
        for name in (*free, *given)[::-1]
        if (match := _PART.fullmatch(name.rpartition(".")[2]))
    }
    cells = {
        name: some_cells(table.columns[name]) if name in table.columns else []
        for name in (*free, *given)
        if name in given or name in parts.values() or hints.hints_at_time(name) or _is_written(table, name)
    }
    if fields.time_format:
        named = [name for name in cells if hints.hints_at_time(name) or is_mostly(Kind.STAMP, cells[name])]
        time = given or tuple(sorted(named or cells or free, key=lambda name: not hints.names_time(name))[:1])
        schema = (
            _completed(time, cells, {}) if "%H" in fields.time_format.replace("%I", "%H") else Schema(time)
        )
        return _with_zone(Schema(schema.time, time_format=fields.time_format), fields)
    parts = {part: name for part, name in parts.items() if not is_mostly(Kind.STAMP, cells[name])}
    merits = {name: _merit(name, cells[name], free.index(name), len(table)) for name in cells if not given}
    best = max(merits, key=merits.__getitem__, default=None)
    time = given or ((best,) if best and merits[best][0] else ())
    if given:
        parts = {part: name for part, name in parts.items() if name in given or len(given) == 1}
    date = tuple(
        filter(None, map(parts.get, ("year", "month", "day") if "month" in parts else ("year", "doy")))
    )
    if len(date) == 2 + ("month" in parts) and (
        set(date) <= set(given) or not (given or _has_date(time, cells))
    ):
        year = "%Y" if number_in("".join(cells[date[0]][:1])) > 99 else "%y"
        pattern = f"{year} %j" if len(date) == 2 else None if year == "%Y" else "%y %m %d"
        return _with_zone(replace(_completed(date, cells, parts, not pattern), time_format=pattern), fields)
    schema = _completed(tuple(name for name in time if name not in parts.values()) or time, cells, parts)
    unit = _unit(time[0], cells[time[0]]) if len(schema.time) == 1 else None
    return _with_zone(
        replace(schema, time_unit=unit if fields.time_unit == "auto" else fields.time_unit), fields
    )


def _is_written(table: Table, name: str) -> bool:
    return not table.columns[name].dtype.is_numeric()


def _pattern(cells: list[str]) -> str:
    return next(filter(None, map(pattern_of, cells))) if is_mostly(Kind.STAMP, cells) else ""


def _has_date(time: tuple[str, ...], cells: Cells) -> bool:
    return bool(time) and _merit(time[0], cells[time[0]], 0, 0)[0] == _DATED


def _merit(name: str, cells: list[str], place: int, rows: int) -> tuple[int, ...]:
    """A stamp beats a count, one that moves beats one that stands, and only then does the name tell."""
    named, hinted, depth = hints.names_time(name), hints.hints_at_time(name), name.count(".")
    numbers = [number_in(cell) for cell in cells]
    epochs = [number for number in numbers if is_epoch(number)]
    if not {"version", "firmware", "fw", "ver", "release"}.isdisjoint(hints.words(name)):
        grade = 0  # A version such as 1.2.10 is written like a date.
    elif pattern := _pattern(cells):
        grade = _DATED if is_dated(pattern) else _CLOCK * (named or place == 0) or _NAMED * hinted
    elif hinted and epochs and 2 * len(epochs) >= len(cells):
        # A radio's counter takes any value, while a clock keeps to a few years.
        jumps = sum(1.05 < max(epochs) / number < 5 for number in epochs) > len(epochs) // 2
        grade, named = _ELAPSED if jumps else _DATED, named and not depth
    elif _unit(name, cells) == "d" and "date" in hints.words(name):
        grade = _DATED
    elif is_mostly(Kind.NUMBER, cells):
        grade = _ELAPSED * (named or (place < 2 and hints.names_abscissa(name) and numbers[0] <= 1))
    else:  # Its first cells may be bad ones; a column that stays empty is no time.
        grade = _NAMED * (named and (bool(cells) or rows < SAMPLE))
    is_day = bool(pattern := _pattern(cells)) and "%M" not in pattern
    return (
        grade,
        len(set(cells)) > 1 or (is_day and named and rows > 1),
        named,
        hinted,
        is_dated(pattern),
        -depth,
    )


def _completed(
    time: tuple[str, ...], cells: Cells, parts: dict[str | None, str], joins: bool = True
) -> Schema:
    """With the other half of a date or a time of day, and the columns that count hours or fractions."""

    def first(columns: tuple[str, ...]) -> str:
        return " ".join("".join(cells.get(name, [])[:1]).removesuffix(".0") for name in columns)

    others = [name for name in cells if name not in time and name not in parts.values()]
    for name in sorted(others, key=lambda name: not hints.names_time(name)) if time and joins else ():
        own, clocks = pattern_of(first(time)), (first((name,)), first(time))
        for both, clock in zip(((*time, name), (name, *time)), clocks, strict=True):
            # 10.00.00 may be a date too, and 1000 anything, so these need a name that says otherwise.
            is_clock = ":" in clock or ("." in clock and "date" not in hints.words(both[-1]))
            is_clock &= ":" in clock or hints.names_time(both[-1])
            if (
                is_clock
                and "%M" in (pattern_of(first(both)) or "")
                and not (own and is_dated(own) and "%M" in own)
            ):
                return _completed(both, cells, parts, joins=False)
    is_day = len(time) > 1 or (
        len(time) == 1 and _unit(time[0], cells.get(time[0], [])) == "d" and first(time).isdigit()
    )
    pattern = pattern_of(first(time)) or ("%d" if is_day else "")
    offsets: list[tuple[str, str]] = []
    if pattern and "%M" not in pattern:
        for part in ("h", "min", "s", "ms"):
            if part not in parts:
                break
            offsets.append((parts[part], part))
        clock = parts.get("hhmm") or next(filter(hints.names_time, others), "")
        if (
            not offsets
            and cells.get(clock)
            and all(re.fullmatch(r"\d{1,6}(\.0)?", cell) for cell in cells[clock])
        ):
            largest = max(map(number_in, cells[clock]))
            offsets.append(
                (
                    clock,
                    "hhmmss"
                    if largest > 2400
                    else "hhmm"
                    if largest > 24 or len(cells[clock][0]) == 4
                    else "h",
                )
            )
    elif "%S" in pattern and "f" not in pattern:
        offsets += [(name, "s") for name in others if hints.names_time(name) and "fract" in name.lower()]
        if "ms" in parts and "milli" in parts["ms"].lower():
            offsets.append((parts["ms"], "ms"))
    return Schema(time, tuple(offsets))


def _unit(name: str, cells: list[str]) -> str | None:
    number, own, unit = number_in("".join(cells[:1])), hints.words(name), hints.time_unit_in(name)
    if is_epoch(number) or not is_mostly(Kind.NUMBER, cells):
        return None
    if unit == "ns" and any(
        number_in(cell) % 1 for cell in cells
    ):  # A simulation's, finer than a clock holds.
        return "s"
    dated = not {"date", "datetime"}.isdisjoint(own)
    # A spreadsheet counts days, and needs many decimals for the time; 20240131 is a date without its marks.
    fine = any(re.search(r"[.,][0-9]{7}", cell) for cell in cells if kind_of(cell) == Kind.NUMBER)
    is_day = (36526 <= number < 54789 and (dated or fine)) or (dated and 19700101 <= number < 21000101)
    return unit or ("d" if is_day else None)


def _with_zone(schema: Schema, fields: FieldsConfig) -> Schema:
    """And with the order of day and month, as the settings or else the names of the columns give them."""
    heading, offset = " ".join(schema.time), None
    if not fields.timezone and (match := _OFFSET.search(heading)):
        offset = (int(match[2]) * 3600 + int(match[3] or 0) * 60) * (-1 if match[1] == "-" else 1)
    elif not fields.timezone and (match := _BIAS.search(heading)):
        offset = -60 * int(match[1])
    forms: dict[DateOrder, str] = {
        "dmy": r"\bdd?\Wmm?\Wy",
        "mdy": r"\bmm?\Wdd?\Wy|\(pdh-",
        "ymd": r"\byy\Wmm\Wd",
    }
    order = next(
        (order for order, form in forms.items() if re.search(form, heading.lower())), fields.date_order
    )
    return replace(
        schema, utc_offset=offset, date_order=order if fields.date_order == "auto" else fields.date_order
    )
