"""Checks that what is read as one series is one. If not, some column names the machines or the sensors."""

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bsimon.core.arrays import Ints
from bsimon.monitor.batch import Labels
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.formats.cells import to_numbers
from bsimon.monitor.formats.names import fold
from bsimon.monitor.formats.readings import Readings, labels_of
from bsimon.monitor.formats.schema import Schema
from bsimon.monitor.formats.table import Table
from bsimon.monitor.inference import hints
from bsimon.monitor.inference.kinds import Kind, is_mostly, kind_of, number_in, some_cells
from bsimon.monitor.inference.order import is_newest_first, steps_within, wrap_of

_MOST_TRIALS = 12
_PLAIN = 0.95


class Split(NamedTuple):
    columns: tuple[str, ...]
    reason: str
    names_sensors: bool = False


def label_columns(table: Table, taken: Collection[str | None]) -> dict[str, bool]:
    """The columns of words or whole numbers, likeliest first, and whether each is of words."""
    found = {}
    for name, column in table.columns.items():
        if (
            name in taken
            or hints.names_radio(name)
            or hints.names_quality(name)
            or column.dtype.is_temporal()
        ):
            continue
        if column.dtype.is_float() and any(cell % 1 > 0 for cell in column[:20].drop_nulls()):
            continue
        is_text = is_mostly(Kind.TEXT, cells := some_cells(column))
        if is_text or (
            cells and all(kind_of(cell) == Kind.TEXT or number_in(cell) % 1 == 0 for cell in cells)
        ):
            found[name] = is_text
    order = sorted(
        found,
        key=lambda name: (not hints.names_machine(name), not hints.names_equipment(name), not found[name]),
    )
    return {name: found[name] for name in order[:_MOST_TRIALS]}


def find_split(
    table: Table, schema: Schema, readings: Readings, texts: dict[str, bool], keyed: bool
) -> Split | None:
    """`texts` are the `label_columns`. If the user has `keyed` the rows, only clashing stamps count."""
    series, times = readings.series.codes, readings.batch.times
    if times is not None:
        times = -times if is_newest_first(readings) else times
        times = None if wrap_of(times) else times
    clashes = 0 if times is None else _clashes(times, series)
    if is_sound := clashes < max(2, len(series) // 50):
        texts = {
            name: text for name, text in texts.items() if text or times is None or hints.names_equipment(name)
        }
    labels = {name: labels_of(table, [name], "")[readings.rows] for name in texts if not (keyed and is_sound)}
    labels = {
        name: own
        for name, own in labels.items()
        if len(own.names) > 1
        and (own.codes >= 0).mean() > 0.5
        and not (schema.value and name.lower().startswith("unit"))
    }
    certain = [name for name in labels if is_machine(name, texts[name], labels[name].names) and not keyed]
    labels = {
        name: own for name, own in labels.items() if name in certain or 2 * len(own.names) <= len(series)
    }
    chosen: list[str] = []
    for name in certain:  # A second one may only say the same again.
        if len(np.unique(finer := _refined(series, labels[name]))) > len(np.unique(series)):
            chosen, series = [*chosen, name], finer
    found = Split(tuple(chosen), "that is what machines are called") if chosen else None
    readers = [name for name in schema.features if name not in texts or hints.names_value(name)]
    is_long = not (schema.value or chosen) and len(readers) == 1 and hints.names_value(readers[0])

    def split(columns: tuple[str, ...], reason: str) -> Split:
        sensors = all(map(hints.names_tag, columns)) if schema.tag else is_long and texts[columns[0]]
        if (
            sensors
            and not chosen
            and times is not None
            and not (is_long and hints.names_equipment(columns[0]))
        ):
            return Split(columns, reason, names_sensors=True)
        return Split((*chosen, *columns), reason)

    others = sorted(
        labels.keys() - chosen,
        key=lambda name: (hints.names_remark(name) and not texts[name], list(texts).index(name)),
    )
    if times is not None and (clashes := _clashes(times, series)) >= max(2, len(series) // 50):
        fit = [name for name in others if texts[name] or _may_number(name, labels[name], times, series)]
        for columns in (*combinations(fit, 1), *combinations(fit[:6], 2), *combinations(fit[:4], 3)):
            if (
                _clashes(times, _refined(series, *(labels[name] for name in columns)))
                <= (1 - _PLAIN) * clashes
            ):
                return split(columns, "stamps repeat or start again with its values")
    for name in () if keyed else others:
        if times is None and (counter := _restarting_counter(table, readings.rows, labels[name].codes, name)):
            return split((name,), f"the count in column {counter} starts again with each of its values")
        if _takes_turns(table, schema, readings.rows, name, labels[name].codes, series, texts[name], is_long):
            return split((name,), "its values take turns")
    return found


def is_machine(name: str, is_text: bool, values: Collection[str]) -> bool:
    """Whether the name alone tells. A column `machine` of 0 and 1 may say whether it runs."""
    return hints.names_machine(name) and (
        is_text or len(hints.words(name)) > 1 or not set(values) <= {"0", "1"}
    )


def _refined(series: Ints, *parts: Labels) -> Ints:
    for part in parts:
        series = np.unique(series * (len(part.names) + 1) + part.codes + 1, return_inverse=True)[1]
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


def _may_number(name: str, labels: Labels, times: Ints, series: Ints) -> bool:
    """Whether whole numbers may name machines: any counter or reading with enough values parts the stamps."""
    if hints.names_equipment(name):
        return True
    if any(test(name) for test in (hints.hints_at_counter, hints.hints_at_time, hints.time_unit_in)):
        return False
    needed = max(
        np.unique(times, return_counts=True)[1].max(), np.count_nonzero(steps_within(times, series) < 0) + 1
    )
    return bool(len(labels.names) <= needed)


def _takes_turns(
    table: Table,
    schema: Schema,
    rows: Ints,
    name: str,
    codes: Ints,
    series: Ints,
    is_text: bool,
    is_long: bool,
) -> bool:
    """Whether the labels alternate as machines that report in turn do, and modes or readings do not."""
    changes = steps_within(codes, series) != 0
    if len(changes) < 5 or changes.mean() < 0.3 or hints.names_state(name):
        return False
    own = _refined(series, Labels(codes, ("",) * (codes.max() + 1)))
    gaps = steps_within(np.arange(len(codes)), own)
    is_regular = len(gaps) > 3 and np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.5) > 0.8
    is_named = hints.names_equipment(name)
    if is_named and (is_text or is_regular):
        return True
    if not ((is_text and (is_regular or is_long)) or name.lower().endswith(("id", "channel", "address"))):
        return False
    for feature in [feature for feature in schema.features if feature != name][:_MOST_TRIALS]:
        values = to_numbers(table.text(feature), table.decimal)[0][rows]
        across, within = np.abs(steps_within(values, series)[changes]), np.abs(steps_within(values, own))
        across, within = across[~np.isnan(across)], within[~np.isnan(within)]
        if len(across) > 3 and len(within) > 3 and np.median(across) > 4 * within.mean() > 0:
            return True
    return False


def _restarting_counter(table: Table, rows: Ints, codes: Ints, label: str) -> str | None:
    for name in (
        [name for name in table.columns if name != label][:4] if 5 * (codes.max() + 1) <= len(codes) else ()
    ):
        values = to_numbers(table.columns[name], table.decimal)[0][rows]
        firsts = values[np.unique(codes, return_index=True)[1]]
        if (firsts == firsts[0]).all() and (steps_within(values, codes) == 1).mean() >= _PLAIN:
            return name
    return None


def lone_machines(table: Table, fields: FieldsConfig) -> dict[str, str]:
    """The columns that name a machine but have only one value so far, with that value."""
    chosen = set(map(fold, (*fields.ignore, *(fields.features or ()), fields.state or "")))
    named = [name for name in table.columns if hints.names_machine(name) and fold(name) not in chosen]
    values = {name: labels_of(table, [name], "").names for name in named}
    return {name: own[0] for name, own in values.items() if len(own) == 1 and is_machine(name, False, own)}


def other_machine(table: Table, lone: dict[str, str]) -> str | None:
    """One of the `lone_machines` that has another value here."""
    return next((name for name in lone if set(labels_of(table, [name], "").names) - {lone[name]}), None)
