"""Checks that what is read as one series is one. If not, some column names the machines or the sensors."""

from collections.abc import Collection
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.names import expanded, fold
from bsimon.monitor.formats.readings import RawReadings, labels_of
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import Kind, is_mostly, kind_of, number_in, some_cells
from bsimon.monitor.inference.order import is_newest_first, steps_within, wrap_of
from bsimon.monitor.inference.sections import TITLE
from bsimon.monitor.inference.survey import LABEL_HEADERS

_MOST_TRIALS = 12
_PLAIN = 0.95
_TELEGRAF = ("tags.*", "name")
_NUMBERED = ("id", "channel", "address")


class Split(NamedTuple):
    columns: tuple[str, ...]
    reason: str
    names_sensors: bool = False


def label_columns(table: Table, taken: Collection[str | None]) -> dict[str, bool]:
    """The columns of words or whole numbers, likeliest first, and whether each is of words."""
    found = {}
    for name, column in table.columns.items():
        is_other = (
            name in taken or hints.names_radio(name) or hints.names_quality(name) or hints.time_part(name)
        )
        if is_other or (
            column.dtype.is_float() and any((cell or 0) % 1 for cell in column.head(20).to_list())
        ):
            continue
        cells = some_cells(column)
        is_whole = bool(cells) and all(
            kind_of(cell) == Kind.TEXT or number_in(cell) % 1 == 0 for cell in cells
        )
        if (is_text := is_mostly(Kind.TEXT, cells)) or is_whole:
            found[name] = is_text

    def merit(name: str) -> tuple[bool, ...]:
        return (
            hints.names_machine(name),
            hints.names_equipment(name),
            found[name],
            not hints.names_remark(name),
        )

    return {name: found[name] for name in sorted(found, key=merit, reverse=True)[:_MOST_TRIALS]}


def find_split(
    table: Table, schema: Schema, readings: RawReadings, texts: dict[str, bool], keyed: bool
) -> Split | None:
    """`texts` are the `label_columns`. If the user has `keyed` the rows, only clashing stamps count."""
    series, times, few = readings.series.codes, readings.batch.times, max(2, len(readings) // 50)
    if times is not None:
        times = -times if is_newest_first(readings) else times
        times = np.arange(len(times)) if wrap_of(times) else times
    is_in_order = times is not None and _clashes(times, series) < few
    if keyed and (times is None or is_in_order):
        return None
    labels: dict[str, Ints] = {}
    named: list[str] = []
    has_value = any(map(hints.names_value, schema.features))
    # Beside a value, its unit goes with the sensor, but two sensors may share one.
    for name in sorted(texts, key=lambda name: has_value and name.lower().startswith("unit")):
        if is_in_order and not (texts[name] or hints.names_equipment(name) or hints.names_index(name)):
            continue  # Only clashing stamps could make a key of these numbers.
        own, is_text = labels_of(table, [name], "")[readings.rows], texts[name]
        is_unit = schema.value and name.lower().startswith("unit")
        if len(own.names) < 2 or (own.codes >= 0).mean() <= 0.5 or is_unit:
            continue
        repeats = 2 * len(own.names) <= len(series)
        # Numbers that never repeat count the rows, unless they are a whole fleet's, under one stamp.
        is_count = not (repeats or is_text or (times is not None and _clashes(times, series) >= few))
        # Without times single readings cannot be joined, so each sensor is a stream.
        is_sensor = times is None and is_text and repeats and has_value and hints.names_tag(name)
        if keyed or is_count or not (is_sensor or is_machine(name, is_text, own.names)):
            labels |= {name: own.codes} if repeats else {}
        elif (finer := _refined(series, own.codes)).max() >= len(np.unique(series)):
            named, series = [*named, name], finer  # Unless it only says again what another has.
    readers = [name for name in schema.features if name not in texts or hints.names_value(name)]
    is_long = not schema.value and len(readers) == 1 and hints.names_value(readers[0])

    def split(columns: tuple[str, ...], reason: str) -> Split:
        are_sensors = is_long and texts[columns[0]] and not hints.names_equipment(columns[0])
        if (are_sensors or (schema.tag and all(map(hints.names_tag, columns)))) and times is not None:
            return Split(columns, reason, names_sensors=True)
        return Split((*named, *columns), reason)

    if times is not None and (clashes := _clashes(times, series)) >= few:
        fit = [name for name in labels if texts[name] or _may_number(name, labels[name], times, series)]
        for columns in (*combinations(fit, 1), *combinations(fit[:6], 2), *combinations(fit[:4], 3)):
            if _clashes(times, _refined(series, *map(labels.__getitem__, columns))) <= (1 - _PLAIN) * clashes:
                return split(columns, "stamps repeat or start again with its values")
    for name, codes in () if keyed else labels.items():
        values = (
            to_numbers(table.columns[own], table.decimal)[0][readings.rows]
            for own in table.columns
            if own != name
        )
        if times is None and any(_starts_again(own, codes) for own in islice(values, 4)):
            return split((name,), "a count of rows starts again with each of its values")
        if _takes_turns(table, schema, readings, name, texts[name], codes, series):
            return split((name,), "its values take turns")
    return Split(tuple(named), "that is what machines or sensors are called") if named else None


def telegraf_split(table: Table) -> Split | None:
    """In Telegraf's JSON each series has tags of its own, and some series first come in a later flush."""
    parts = {name.partition(".")[0] for name in table.columns}
    if not {"fields", "name", "timestamp"} <= parts <= {"fields", "name", "tags", "timestamp"}:
        return None
    series = labels_of(table, expanded(_TELEGRAF, table.columns), ",")
    return Split(_TELEGRAF, "that is how Telegraf names a series") if len(series.names) > 1 else None


def is_machine(name: str, is_text: bool, values: Collection[str]) -> bool:
    """Whether the name alone tells. A column `machine` of 0 and 1 may say whether it runs."""
    if name == TITLE:  # Such as `Machine A`.
        return all(hints.names_machine(title.rpartition(" ")[0]) for title in values)
    return hints.names_machine(name) and (
        is_text or len(hints.words(name)) > 1 or not set(values) <= {"0", "1"}
    )


def _refined(series: Ints, *parts: Ints) -> Ints:
    for part in parts:
        series = np.unique(series * (part.max() + 2) + part + 1, return_inverse=True)[1]
    return series


def _clashes(times: Ints, series: Ints) -> int:
    """How many rows are stamped no later than one before them in their series. Stray stamps do not count."""
    if (times[1:] > times[:-1]).all():
        return 0
    order = np.argsort(series, kind="stable")
    times, starts = times[order], np.diff(series[order], prepend=-1) != 0
    if (steps := np.diff(times, prepend=0))[~starts].min(initial=0) >= 0:
        return int(np.count_nonzero((steps == 0) & ~starts))
    ranks = np.unique(times, return_inverse=True)[1] + starts.cumsum() * len(times)
    reached = np.maximum.accumulate(np.minimum(ranks, np.append(ranks[0], ranks[:-1])))
    return int(np.count_nonzero(((ranks[1:] <= reached[:-1]) | (steps[1:] <= 0)) & ~starts[1:]))


def _may_number(name: str, codes: Ints, times: Ints, series: Ints) -> bool:
    """Whether whole numbers may name machines: any counter or reading with enough values parts the stamps."""
    if hints.hints_at_counter(name) or hints.hints_at_time(name) or hints.time_unit_in(name):
        return False
    restarts = np.count_nonzero(steps_within(times, series) < 0)
    needed = max(np.unique(times, return_counts=True)[1].max(), restarts + 1)
    return hints.names_equipment(name) or bool(codes.max() < needed)


def _takes_turns(
    table: Table, schema: Schema, readings: RawReadings, name: str, is_text: bool, codes: Ints, series: Ints
) -> bool:
    """Whether the labels alternate as machines that report in turn do, and modes or readings do not."""
    is_named = hints.names_equipment(name) or hints.names_index(name)
    if not (is_text or is_named) or hints.names_state(name) or name.lower() in LABEL_HEADERS:
        return False
    if len(changes := steps_within(codes, series) != 0) < 5 or changes.mean() < 0.3:
        return False
    gaps = steps_within(np.arange(len(codes)), own := _refined(series, codes))
    is_regular = len(gaps) > 3 and np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.5) > 0.8
    if hints.names_equipment(name) and (is_text or is_regular):
        return True
    if is_regular and (times := readings.batch.times) is not None:
        # Machines that are polled together are stamped moments apart, and then nothing comes for a while.
        apart, period = np.abs(steps_within(times, series)), np.median(np.abs(steps_within(times, own)))
        if 10 * np.median(gaps) * np.quantile(apart, 0.25) < period:
            return True
    # Without times, these may be the classes of a shuffled table; and a speed goes with other readings too.
    if not is_regular and (readings.batch.times is None or not (is_text or name.lower().endswith(_NUMBERED))):
        return False
    for feature in [feature for feature in schema.features if feature != name][:_MOST_TRIALS]:
        values = to_numbers(table.text(feature), table.decimal)[0][readings.rows]
        across, within = np.abs(steps_within(values, series)[changes]), np.abs(steps_within(values, own))
        across, within = across[~np.isnan(across)], within[~np.isnan(within)]
        if len(across) > 3 and len(within) > 3 and np.median(across) > 4 * within.mean() > 0:
            return True
    return False


def _starts_again(values: Floats, codes: Ints) -> bool:
    """Whether the values count the rows of each label, from one and the same number."""
    firsts = values[np.unique(codes, return_index=True)[1]]
    is_alike = 5 * len(firsts) <= len(codes) and (firsts == firsts[0]).all()
    return bool(is_alike and (steps_within(values, codes) == 1).mean() >= _PLAIN)


def lone_machines(table: Table, fields: FieldsConfig) -> dict[str, str]:
    """The columns that name a machine but have only one value so far, with that value."""
    chosen = set(map(fold, (*fields.ignore, *(fields.features or ()), fields.state or "")))
    named = [name for name in table.columns if hints.names_machine(name) and fold(name) not in chosen]
    values = {name: labels_of(table, [name], "").names for name in named}
    return {name: own[0] for name, own in values.items() if len(own) == 1 and is_machine(name, False, own)}


def other_machine(table: Table, lone: dict[str, str]) -> str | None:
    """One of the `lone_machines` that has another value here."""
    return next((name for name in lone if set(labels_of(table, [name], "").names) - {lone[name]}), None)
