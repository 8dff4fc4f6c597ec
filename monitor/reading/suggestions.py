"""Columns that are plainly a key or a state. Only `bsimon init` acts on these: its guess can be edited."""

import numpy as np
import polars as pl

from bsimon.core.arrays import Floats, Ints
from bsimon.monitor.config.input import FieldsConfig
from bsimon.monitor.errors import UserError
from bsimon.monitor.formats import names
from bsimon.monitor.formats.cells import to_keys, to_numbers
from bsimon.monitor.formats.table import Table
from bsimon.monitor.reading.files import Head, Reading

_STATES = {"state", "mode", "regime", "phase"}
_MOST_STATES = 64
_ROWS_PER_LABEL = 3
_MOST_TRIALS = 8
_PLAIN = 0.95


def suggest_key(head: Head, fields: FieldsConfig, reading: Reading) -> tuple[str, str] | None:
    """A column that tells machines apart, and why it seems to."""
    labels = _label_columns(head.table, fields, reading)
    named = [name for name in labels if names.is_called(name, names.MACHINES)]
    times = reading.batch.times
    if reading.roles.tag:  # There a unit is that of the reading.
        named = [name for name in named if not names.names_remark(name)]
    elif times is None:
        for name in list(labels)[:_MOST_TRIALS]:
            if counter := _restarting_counter(head.table, labels[name]):
                return name, f"the count in column {counter} starts again with each of its values"
    elif not _runs_forward(times, np.zeros(len(times), np.int64)):
        for name in list(dict.fromkeys([*named, *labels]))[:_MOST_TRIALS]:
            try:
                batch = head.read(fields.model_copy(update={"key": name})).batch
            except UserError:
                continue
            whole = len(batch) >= _PLAIN * len(times)
            if (
                whole
                and batch.keys
                and batch.times is not None
                and _runs_forward(batch.times, batch.keys.codes)
            ):
                return name, "time runs forward only within each of its values"
    return (named[0], "its name is that of a machine") if named else None


def suggest_state(head: Head, fields: FieldsConfig, reading: Reading) -> str | None:
    """A column that is called a state or a mode, and holds a few labels."""
    labels = _label_columns(head.table, fields, reading)
    few = (name for name, codes in labels.items() if codes.max() < _MOST_STATES)
    return None if reading.roles.tag else next((name for name in few if names.is_called(name, _STATES)), None)


def _label_columns(table: Table, fields: FieldsConfig, reading: Reading) -> dict[str, Ints]:
    """The codes (n,) of each free column that is nearly full, of text or whole numbers that repeat."""
    spoken_for = names.find_all((*fields.ignore, *(fields.features or ())), table.columns, True)[0]
    found = {}
    for name in table.columns:
        if name in reading.roles.taken or name in spoken_for:
            continue
        text = table.text(name)
        if not 2 <= text.drop_nulls().n_unique() <= len(table) / _ROWS_PER_LABEL:
            continue
        codes = to_keys(text).codes
        if (codes >= 0).mean() >= _PLAIN and not (_numbers(table, text) % 1 > 0).any():
            found[name] = codes
    return found


def _numbers(table: Table, column: pl.Series) -> Floats:
    return to_numbers(column, table.decimal)[0]


def _steps_within(values: Ints | Floats, codes: Ints) -> Floats:
    order = np.argsort(codes, kind="stable")
    return np.asarray(np.diff(values[order])[np.diff(codes[order]) == 0], float)


def _runs_forward(times: Ints, codes: Ints) -> bool:
    """Whether stamps seldom repeat and, but for a stray one, never go back."""
    steps = _steps_within(times, codes)
    return bool((steps > 0).sum() >= _PLAIN * len(steps) and (steps < 0).sum() <= len(steps) // 10_000)


def _restarting_counter(table: Table, codes: Ints) -> str | None:
    for name, column in list(table.columns.items())[:_MOST_TRIALS]:
        values = _numbers(table, column)
        firsts = values[np.unique(codes, return_index=True)[1]]
        if (firsts == firsts[0]).all() and (_steps_within(values, codes) == 1).mean() >= _PLAIN:
            return name
    return None
