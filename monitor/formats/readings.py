"""A table's columns as readings, keys and states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bsimon.core.arrays import Flags, Floats, Ints
from bsimon.monitor.batch import COMPARED, NO_TIME, Batch, Labels
from bsimon.monitor.formats import names
from bsimon.monitor.formats.cells import to_keys, to_numbers, to_states
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Angles, Schema
from bsimon.monitor.formats.stamps import ABSOLUTE, HOUR, SECOND, UNITS, WALL_CLOCK, Stamps
from bsimon.monitor.formats.table import Table

_BAD = r"(?i)^\s*(?:bad|false|invalid|error|fail|comm|not ?conn|0x[89a-f]|2[0-9]{9}(?:\.0)?$)"
"""In words, or as a status code of OPC UA."""
_GOOD_IN_OPC_DA = 192
FILL = 1e30
"""As a code for a missing reading, it stands for every number of at least this size, such as 9.9e37."""


@dataclass(frozen=True)
class RawReadings:
    """Records. Their times may still be a wall clock's, and each may be a single reading."""

    batch: Batch
    numbers: Ints
    rows: Ints
    """Where they were in their table."""
    clocks: NDArray[np.int8]
    """As in `Stamps`."""
    nested: Flags
    """(n,) which came in one record with the others of their number."""
    tags: Labels | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | Flags | slice) -> "RawReadings":
        own = (self.batch[rows], self.numbers[rows], self.rows[rows], self.clocks[rows], self.nested[rows])
        return RawReadings(*own, self.tags and self.tags[rows])

    @staticmethod
    def join(parts: "Sequence[RawReadings]") -> "RawReadings":
        if len(parts) == 1:
            return parts[0]
        tags = [part.tags for part in parts if part.tags]
        return RawReadings(
            Batch.join([part.batch for part in parts]),
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.clocks for part in parts]),
            np.concatenate([part.nested for part in parts]),
            Labels.join(tags) if tags else None,
        )

    def by_time(self) -> "RawReadings":
        times = self.batch.times
        if times is None or (times[1:] >= times[:-1]).all():
            return self
        return replace(self[np.argsort(times, kind="stable")], nested=np.zeros(len(self), np.bool_))

    @property
    def series(self) -> Labels:
        """Tells apart the runs of readings that follow one another in time: by stream, and by sensor."""
        both = [labels for labels in (self.batch.keys, self.tags) if labels]
        return Labels.paired(both, "\n") if both else Labels(np.zeros(len(self), np.int64), ("",))


def labels_of(table: Table, columns: Sequence[str], mark: str) -> Labels:
    """The cells of some columns, joined by a mark."""
    return Labels.paired([to_keys(_plain(table, name)) for name in columns], mark)


def stamp_column(table: Table, schema: Schema) -> pl.Series:
    if len(schema.time) == 1 and (name := names.find(schema.time[0], table.columns)):
        return table.columns[name]
    return reduce(
        lambda left, right: left + " " + right,
        (_plain(table, name).str.strip_chars() for name in schema.time),
    )


def _plain(table: Table, given: str) -> pl.Series:
    """As text, with 7 for the number 7.0."""
    text = table.text(name := names.find(given, table.columns))
    return text.str.strip_suffix(".0") if name and table.columns[name].dtype.is_float() else text


def _with_offsets(stamps: Stamps, table: Table, schema: Schema) -> Stamps:
    times, clocks = stamps
    for name, unit in schema.time_offsets:
        count = to_numbers(table.text(name), table.decimal)[0]
        if unit not in UNITS:  # The digits of a clock: 930 is 9:30.
            count = count * 100 if unit == "hhmm" else count
            count = count // 10_000 * 3600 + count // 100 % 100 * 60 + count % 100
        valid = (np.abs(count) * UNITS.get(unit, SECOND) < 1e5 * HOUR) & (times != NO_TIME)
        times = np.where(
            valid,
            times + np.rint(np.where(valid, count, 0) * UNITS.get(unit, SECOND)).astype(np.int64),
            NO_TIME,
        )
    if schema.utc_offset is not None:
        local = (clocks == WALL_CLOCK) & (times != NO_TIME)
        times, clocks = times - local * schema.utc_offset * SECOND, np.where(local, ABSOLUTE, clocks)
    return Stamps(times, clocks)


def decode(
    table: Table, schema: Schema, keys: Labels | None, stamps: Stamps | None, report: Report
) -> RawReadings:
    """All the records, good or bad."""
    source = table.source.get("tag")
    tags = labels_of(table, schema.tag, ".") if schema.tag else None if source is None else to_keys(source)
    states = to_states(table.text(names.find(schema.state, table.columns))) if schema.state else None
    features, values = schema.features, _values(table, schema, report)
    if tags and features:
        features, values = (
            ("value",),
            values if len(features) == 1 else np.fmax.reduce(values, 1, keepdims=True),
        )
    elif schema.compared:
        compared = _values(table, replace(schema, features=(schema.compared,), quality=()), report)
        features, values = (*features, COMPARED), np.hstack([values, compared])
    times, clocks = _with_offsets(stamps, table, schema) if stamps else (None, np.zeros(len(table), np.int8))
    batch = Batch(features, values, times, keys, states)
    nested = table.source["nested"].to_numpy() if "nested" in table.source else np.zeros(len(table), np.bool_)
    return RawReadings(batch, table.numbers, np.arange(len(table)), clocks, nested, tags)


def _values(table: Table, schema: Schema, report: Report) -> Floats:
    values, units = np.empty((len(schema.features), len(table))), dict(schema.units)
    for own, name in zip(values, schema.features, strict=True):
        column = table.columns[name] if name in table.columns else table.text(name)
        own[:], strange = to_numbers(column, table.decimal, units.get(name))
        if strange is not None and not np.isnan(own).all():
            text = f"Text such as {quote(strange)} in {quote(name)} counts as a missing reading."
            report.note(text, f"text {name}")
    for name, quality in schema.quality:
        values[schema.features.index(name), _is_bad(table.text(quality))] = np.nan
    if not values.size:
        return values.T
    lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    codes = np.array([-np.inf, np.inf, *schema.missing])
    for place, code in zip(*may_be_coded(lows[:, None], highs[:, None], codes).nonzero(), strict=True):
        if (coded := is_coded(values[place], codes[code])).any():
            cell, values[place, coded] = values[place, coded.argmax()], np.nan
            if code > 1 and np.isfinite(cell):
                text = f"{cell:g} in {quote(schema.features[place])} counts as a missing reading"
                report.note(f"{text}; {setting('fields.missing')} changes that.")
    return values.T


def may_be_coded(lows: Floats, highs: Floats, codes: Floats) -> Flags:
    """Whether a column with these extremes can have each code. It saves looking at every value."""
    is_huge = (codes == FILL) & (np.maximum(highs, -lows) >= FILL)
    return np.asarray(((lows - 1 <= codes) & (codes <= highs + 1)) | is_huge)


def is_coded(values: Floats, code: float) -> Flags:
    """Which values are the code, also as single precision has rounded it."""
    if code == FILL:
        return np.abs(values) >= FILL
    coded: Flags = (values == code) | (values == (float(np.float32(code)) if abs(code) < 1e6 else code))
    return coded


def _is_bad(quality: pl.Series) -> Flags:
    code = quality.cast(pl.Float64, strict=False)
    # OPC DA counts up to a good reading. Elsewhere 0 is good, so it is bad only beside that scale's good.
    low = (code < 64) & bool((code == _GOOD_IN_OPC_DA).any())
    return (quality.str.contains(_BAD) | low).fill_null(False).to_numpy()


def faults(readings: RawReadings) -> tuple[Flags, Flags, Flags]:
    """Which records have no time; else no key; else neither reading nor state."""
    batch, none = readings.batch, np.zeros(len(readings), np.bool_)
    untimed = none if batch.times is None else batch.times == NO_TIME
    unkeyed = (batch.keys.codes < 0) & ~untimed if batch.keys else none
    if readings.tags is not None:  # A long table says when a sensor is unavailable.
        empty = (readings.tags.codes < 0) | (not batch.features)
    else:
        empty = np.asarray(np.isnan(batch.values[:, :1]).all(axis=1))
        if empty.any():
            empty &= np.isnan(batch.values).all(axis=1)
        if batch.states:  # A row of labels alone is whole.
            empty &= (batch.states.codes < 0) & bool(batch.features)
    return untimed, unkeyed, empty & ~untimed & ~unkeyed


def with_angles(batch: Batch, angles: Angles) -> Batch:
    """With each angle as its cosine and sine, which do not jump where it goes round."""
    turns = {names.find(name, batch.features): turn for name, turn in angles}
    if turns.keys() <= {None}:
        return batch
    columns: dict[str, Floats] = {}
    for name, column in zip(batch.features, batch.values.T, strict=True):
        if name in turns:
            radians = column * (2 * np.pi / turns[name])
            columns |= {f"{name}.cos": np.cos(radians), f"{name}.sin": np.sin(radians)}
        else:
            columns[name] = column
    return replace(batch, features=tuple(columns), values=np.array(list(columns.values())).T)
