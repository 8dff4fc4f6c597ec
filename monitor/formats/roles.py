"""Decides which columns hold the time, the key, the state and the readings."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.kinds import Kind, kind_of
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.spellings import Spelling, spelling_of
from bsimon.monitor.formats.table import Table

_SAMPLE = 20
_UNIT_WORDS = {"ms": "ms", "millis": "ms", "milliseconds": "ms", "us": "us", "µs": "us", "micros": "us"}
_UNIT_WORDS |= {"ns": "ns", "nanos": "ns", "min": "min", "minutes": "min", "h": "h", "hours": "h"}


@dataclass(frozen=True)
class Roles:
    time: tuple[str, ...]
    """No column, one, or a date and a time of day."""
    time_unit: str | None
    key: str | None
    state: str | None
    tag: str | None
    value: str | None
    """With `tag`: the table is long, with one reading a record."""

    @property
    def taken(self) -> frozenset[str]:
        return frozenset(filter(None, (*self.time, self.key, self.state, self.tag, self.value)))


def text_rule(fields: FieldsConfig) -> Callable[[str], bool]:
    """Which columns may be labels or times, by their names alone: numbers would lose digits."""
    given = names.label_columns(fields)
    return lru_cache(maxsize=4096)(
        lambda name: names.fold(name) in given or names.hints_at_time(name) or names.names_tag(name)
    )


def is_epoch(number: float) -> bool:
    """Whether this is a time from 2001 to 2100, in any unit from seconds to nanoseconds."""
    return any(1e9 <= number / scale < 4.1e9 for scale in (1, 1e3, 1e6, 1e9))


def assign_roles(table: Table, fields: FieldsConfig, report: Report, tagged: bool = False) -> Roles:
    """`tagged`: the source names the reading of each record, as an MQTT topic does."""
    key = _given(table, "key", fields.key) or table.key
    state = _given(table, "state", fields.state) or table.state
    tag = _given(table, "tag", None if fields.tag == NO_COLUMN else fields.tag)
    value = _given(table, "value", fields.value)
    ignored = names.find_all(fields.ignore, table.columns, table.complete)[0]
    free = [name for name in table.columns if name not in (key, state, tag, value, *ignored, *table.labels)]
    wanted = names.find_all(fields.features or (), table.columns, table.complete)[0]
    time = _time(table, fields, [name for name in free if name not in wanted])
    free = [name for name in free if name not in time]

    if tagged or tag or value:
        value = value or next(filter(names.names_value, free), free[0] if len(free) == 1 else None)
        tag = tag or (None if tagged else next(filter(names.names_tag, free), None))
        if not value or not (tag or tagged):
            lacking = setting("fields.tag" if value else "fields.value")
            raise UserError(f"say which of {names.listed(table.columns)} to take with {lacking}")
    elif time and fields.tag != NO_COLUMN and not wanted:
        tag, value = _long_columns(table, free)
    if tag:
        report.note(
            f"Each record holds one reading, named by {quote(tag)}: they are joined into rows. If it names "
            f"machines instead, give it as {setting('fields.key')}."
        )
    if table.state and not fields.state:
        report.note(
            f"The only column is taken as state labels; "
            f"{setting('fields.features', table.state)} reads numbers as readings."
        )
    unit = _time_unit(table, time, fields)
    if len(time) == 1 and time[0] in table.columns and fields.time_unit == "auto":
        number = _number(first_cell(table, time[0]))
        if number < 1e9:
            report.note(
                f"Times in {quote(time[0])} are read in the unit {unit or 's'}; "
                f"{setting('fields.time_unit')} changes that."
            )
    return Roles(time, unit, key, state, tag, value)


def first_cells(table: Table, name: str) -> list[str]:
    """Those of a column's leading cells that are not empty."""
    cells = map(str.strip, table.columns[name].head(_SAMPLE).cast(pl.String).drop_nulls())
    return [cell for cell in cells if kind_of(cell) != Kind.EMPTY]


def first_cell(table: Table, name: str) -> str:
    return next(iter(first_cells(table, name)), "")


def _given(table: Table, role: str, given: str | None) -> str | None:
    if given is None:
        return None
    found = names.find(given, table.columns, table.complete)
    if found is None and table.complete:
        raise UserError(f"{setting('fields.' + role)}: {names.no_such_column(given, table.columns)}")
    return found or given


def _time(table: Table, fields: FieldsConfig, free: list[str]) -> tuple[str, ...]:
    if fields.time == NO_COLUMN:
        return ()
    stamps = {name: spelled for name in free if (spelled := _spelling(table, name))}
    if fields.time is not None:
        whole = names.find(fields.time, table.columns) or fields.time.count(",") != 1
        parts = [fields.time] if whole else fields.time.split(",")
        chosen = [_given(table, "time", part) or part for part in parts]
        return _with_other_half(chosen[0], stamps) if len(chosen) == 1 else tuple(chosen)

    def merit(name: str) -> int:
        named, hinted = names.names_time(name), names.hints_at_time(name)
        if name in stamps:
            return 7 + 2 * named + hinted if stamps[name].dated else 2 * (hinted or name == free[0])
        if not hinted:
            return 0
        cell = first_cell(table, name)
        if kind_of(cell) != Kind.NUMBER:
            # Its first cells may be bad ones; a column that stays empty is no time.
            return int(named and (bool(cell) or len(table) < _SAMPLE))
        if is_epoch(_number(cell)):
            return 8 + named
        leading = name in free[:2] and names.names_abscissa(name)
        return 3 if named or (leading and _number(cell) <= 1) else 0

    merits = {name: merit(name) for name in free}
    best = max(free, key=merits.__getitem__, default=None)
    return _with_other_half(best, stamps) if best and merits[best] else ()


def _spelling(table: Table, name: str) -> Spelling | None:
    if table.columns[name].dtype.is_numeric():
        return None
    spelled = [spelling_of(cell) for cell in first_cells(table, name)]
    found = list(filter(None, spelled))
    # A version such as 1.2.10 is written like a date.
    versions = {"version", "firmware", "fw", "ver", "release"}.intersection(names.words(name))
    return found[0] if found and 2 * len(found) >= len(spelled) and not versions else None


def _with_other_half(name: str, stamps: dict[str, Spelling]) -> tuple[str, ...]:
    own = stamps.get(name)
    if own and own.dated != own.clocked:
        for other, spelled in stamps.items():
            if spelled.dated == own.clocked and spelled.clocked == own.dated:
                return (name, other) if own.dated else (other, name)
    return (name,)


def _time_unit(table: Table, time: tuple[str, ...], fields: FieldsConfig) -> str | None:
    if fields.time_unit != "auto":
        return fields.time_unit
    if len(time) != 1 or time[0] not in table.columns:
        return None
    number, own = _number(first_cell(table, time[0])), names.words(re.sub(r"[()\[\]]", " ", time[0]))
    if is_epoch(number):
        return None
    unit = next((_UNIT_WORDS[word] for word in own if word in _UNIT_WORDS), None)
    dated = not {"date", "datetime"}.isdisjoint(own)
    # A spreadsheet counts days, and needs many decimals for the time; 20240131 is a date without its marks.
    fine = own[-1:] != ("s",) and any(
        re.search(r"[.,][0-9]{7}", cell) for cell in first_cells(table, time[0])
    )
    if not unit and (
        (36526 <= number < 54789 and (dated or fine)) or (dated and 19700101 <= number < 21000101)
    ):
        return "d"
    return unit


def _long_columns(table: Table, free: list[str]) -> tuple[str | None, str | None]:
    """A column that names sensors and one of values, with no other readings beside them."""
    tags = sorted(
        filter(names.names_tag, free), key=lambda name: names.words(name)[0] in ("name", "measurement")
    )
    value = next(filter(names.names_value, free), None)
    if not tags or not value:
        return None, None
    others = (name for name in free if name not in (*tags, value))
    plain = (name for name in others if not names.names_remark(name) and not names.names_counter(name))
    if any(
        kind_of(first_cell(table, name)) == Kind.NUMBER for name in plain if not name.startswith("unnamed")
    ):
        return None, None
    return tags[0], value


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")
