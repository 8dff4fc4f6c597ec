"""Decides which columns hold the time, the state, the names of sensors, and the readings."""

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.readings import stamp_column
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.table import Table
from bsimon.monitor.formats.units import base_of
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import Kind, is_mostly, number_in, quantity_of, some_cells
from bsimon.monitor.inference.time_columns import infer_time
from bsimon.monitor.inference.values import USUAL_CODES

_QUALITY_OF = re.compile(r"(?i)(.+?)[ ._(\[]+(?:quality|q|status(?: ?code)?)[)\]]?")


def given_columns(table: Table, role: str, given: str | None) -> tuple[str, ...]:
    """The columns that a setting names. Raises UserError for one that no record can have."""
    if given is None or given == NO_COLUMN:
        return ()
    found = names.split(given, table.columns, table.complete)
    for name in found:
        if table.complete and name not in table.columns:
            raise UserError(f"{setting('fields.' + role)}: {names.no_such_column(name, table.columns)}")
    return found


def infer_roles(table: Table, fields: FieldsConfig, key: Collection[str]) -> Schema:
    """A schema without its features: what the records of one stream must agree on."""
    time, state, tag, value = (
        given_columns(table, role, getattr(fields, role)) for role in ("time", "state", "tag", "value")
    )
    ignored = names.find_all(fields.ignore, table.columns, table.complete)[0]
    wanted = names.find_all(fields.features or (), table.columns, table.complete)[0]
    taken = {*key, *time, *state, *tag, *value, *ignored, *table.labels, table.state}
    free = [name for name in table.columns if name not in taken and not hints.names_radio(name)]
    schema = infer_time(table, fields, [name for name in free if name not in wanted], time)
    free = [name for name in free if name not in schema.time_columns]

    values = [*value, *sorted(filter(hints.names_value, free), key=lambda name: "state" in name.lower())]
    tags = _tags(table, free, values)
    numbers = (name for name in free if name not in (*tags, *values[:1]) and _may_be_reading(table, name))
    if "tag" in table.source or tag or value:
        values = values or next((own for own in (free, list(numbers)) if len(own) == 1), [])
        tag = () if "tag" in table.source else tag or (*tags[:1],)
        if table.complete and not (values and tag):
            lacking = setting("fields.tag" if values else "fields.value")
            raise UserError(f"say which of {names.listed(table.columns)} to take with {lacking}")
        schema = replace(schema, tag=tag, value=next(iter(values), None))
    elif (
        schema.time
        and tags
        and values
        and next(numbers, None) is None
        and fields.tag != NO_COLUMN
        and not wanted
    ):
        schema = replace(schema, tag=(tags[0],), value=values[0])
    return replace(schema, state=state[0] if state else table.state)


def _tags(table: Table, free: list[str], values: list[str]) -> list[str]:
    """The columns that may name a sensor, likeliest first."""
    if tags := list(filter(hints.names_tag, free)):
        return sorted(
            tags, key=lambda name: (name.lower() == "name", name.lower().endswith(("measurement", "topic")))
        )
    # As gateways write an item: {"id": "temp", "v": 20.5}. Elsewhere an id is as likely the message's.
    terse = [name for name in free if name.lower() in ("id", "n", "key")]
    is_item = values[:1] == ["v"] or "nested" in table.source
    return [name for name in terse if is_item and is_mostly(Kind.TEXT, some_cells(table.columns[name]))]


def _may_be_reading(table: Table, name: str) -> bool:
    is_label = hints.names_counter(name) or hints.names_time(name) or hints.names_equipment(name)
    is_remark = hints.names_remark(name) or hints.names_quality(name)
    return not (is_label or is_remark) and is_mostly(Kind.NUMBER, some_cells(table.columns[name]))


def with_features(
    schema: Schema, table: Table, fields: FieldsConfig, key: Collection[str], report: Report
) -> Schema:
    """The whole schema for a table with these columns."""
    given = given_columns(table, "quality", fields.quality)
    compared = None
    if schema.value or "tag" in table.source:
        features = [schema.value] if schema.value else []
        if schema.value and hints.names_typed_value(schema.value):
            features = list(filter(hints.names_typed_value, table.columns)) or features
        given = given or (*filter(hints.names_quality, table.columns),)
    else:
        features = _features(table, fields, (*schema.time_columns, *key, *given, schema.state or ""), report)
        if fields.compared and not names.find(fields.compared, features):
            compared = names.find(fields.compared, table.columns, table.complete)
    quality = _qualities(table, features, given) if fields.quality != NO_COLUMN else ()
    verdicts = {column for _, column in quality if fields.features is None}
    units = {names.find(name, features) or name: unit for name, unit in (fields.units or {}).items()}
    if fields.units is None and table.complete and not schema.value:
        units = {name: unit for name in features if (unit := _unit(table.columns[name]))}
    return replace(
        schema,
        features=tuple(name for name in features if name not in verdicts),
        compared=compared,
        quality=tuple(pair for pair in quality if pair[0] not in verdicts),
        units=tuple(units.items()),
        missing=USUAL_CODES if fields.missing is None else fields.missing,
    )


def _features(table: Table, fields: FieldsConfig, taken: Collection[str], report: Report) -> list[str]:
    ignored, unknown = names.find_all(fields.ignore, table.columns, table.complete)
    for name in unknown if table.complete else ():
        report.note(f"{setting('fields.ignore')}: {names.no_such_column(name, table.columns)}")
    if fields.features is not None:
        wanted, unknown = names.find_all(fields.features, table.columns, table.complete)
        for name in unknown if table.complete else ():
            raise UserError(f"{setting('fields.features')}: {names.no_such_column(name, table.columns)}")
        return [name for name in wanted if name not in ignored]
    taken = set(map(names.fold, (*taken, *ignored, *table.labels)))
    # A field whose name is that of an ignored object belongs to it.
    objects = tuple(names.fold(name) + "." for name in fields.ignore if not table.complete)
    free = (name for name in table.columns if names.fold(name) not in taken)
    return [
        name
        for name in free
        if not (names.fold(name).startswith(objects) or _is_bookkeeping(table, name, report))
    ]


def _qualities(table: Table, features: list[str], general: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """Features, each with a column that judges it. The `general` ones judge them all."""

    def says_good(name: str) -> bool:
        return "good" in map(str.lower, some_cells(table.columns[name]))

    if not general and len(features) == 2:  # One reading, and how good it is.
        general = tuple(name for name in features if name.lower() == "quality" and says_good(name))
    pairs = [(name, column) for name in features for column in general]
    for match in filter(None, map(_QUALITY_OF.fullmatch, table.columns)):
        # A status may as well say whether a pump runs.
        if "status" not in match[0].lower() or says_good(match[0]):
            subjects = (match[1] + end for end in ("", ".value", ".v", "_value", " Value"))
            pairs += [(name, match[0]) for name in subjects if name in features]
    return tuple(pairs)


def _unit(column: pl.Series) -> str | None:
    cells = some_cells(column) if column.dtype == pl.String else []
    bases = {base_of(match[2]) for match in map(quantity_of, cells) if match}
    return bases.pop() if len(bases) == 1 else None


def _is_bookkeeping(table: Table, name: str, report: Report) -> bool:
    if hints.names_radio(name) or (hints.names_frame(name) and any(map(hints.names_radio, table.columns))):
        report.note(f"Left out {quote(name)} and the like: they tell of the radio link.", "radio")
        return True
    if not hints.names_counter(name) or (name.startswith("unnamed_") and name != "unnamed_1"):
        return False
    cells = some_cells(table.columns[name])
    if numbers_rows := bool(cells) and all(number_in(cell) % 1 == 0 for cell in cells):
        report.note(f"Left out {quote(name)}: a row number or an id.")
    return numbers_rows


def announce(schema: Schema, table: Table, fields: FieldsConfig, report: Report) -> None:
    """Say what was guessed, once it has brought a row."""
    if schema.time and fields.time is None:
        report.note(f"Time is taken from {' and '.join(map(quote, schema.time_columns))}.")
    elif "elapsed" in table.source and fields.time is None:
        report.note("Time is counted from the sampling interval above the header.")
    cells = (
        some_cells(stamp_column(table, schema)) if len(schema.time) == 1 and not schema.time_format else []
    )
    if cells and fields.time_unit == "auto" and (schema.time_unit or number_in(cells[0]) < 1e9):
        unit = f"the unit {schema.time_unit or 's'}; {setting('fields.time_unit')} changes that"
        report.note(f"Times in {quote(schema.time[0])} are read in {unit}.")
    if schema.tag:
        report.note(
            f"Each record holds one reading, named by {names.listed(schema.tag)}: they are joined into rows. "
            f"If it names machines instead, give it as {setting('fields.key')}."
        )
    for name, column in schema.quality[:1]:
        text = f"Readings that {quote(column)} marks as bad, in {quote(name)}, count as missing"
        report.note(f"{text}; {setting('fields.quality', NO_COLUMN)} keeps them.")
    if table.state and not fields.state:
        advice = f"{setting('fields.features', table.state)} reads numbers as readings"
        report.note(f"The only column is taken as state labels; {advice}.")
    elif schema.state and names.find(schema.state, table.columns) is None:
        report.note(f"So far {setting('fields.state')}: {names.no_such_column(schema.state, table.columns)}")
