"""From the series of each query to rows: one for each stream and step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bsimon.monitor.formats.table import as_indices
from bsimon.monitor.sources.base import Messages
from bsimon.monitor.sources.prometheus import TIME_COLUMN
from bsimon.monitor.sources.prometheus.api import RangeSeries, Unusable

_VALUE = "(value)"
"""No label or query can have this name."""


@dataclass(frozen=True)
class Column:
    """One query's readings."""

    table: pl.DataFrame
    """The time, the key labels and the value. No two rows have the same time and key."""
    fault: str = ""
    """Why some readings were left out."""


def column_of(series: Sequence[RangeSeries], key: Sequence[str], first: int, last: int) -> Column:
    """Raises Unusable if there were readings, and none of them belongs to just one stream."""
    texts = [each.lines() for each in series]
    schema = dict.fromkeys((TIME_COLUMN, _VALUE), pl.Float64)
    points = pl.read_csv(
        b"".join([",".join(schema).encode(), b"\n", *texts]), schema=schema, ignore_errors=True
    )
    # The checks are in NumPy, since each step of Polars costs more than a poll's few readings do.
    times, values = points[TIME_COLUMN].to_numpy().round(), points[_VALUE].to_numpy()
    places = np.arange(len(series)).repeat([text.count(b"\n") for text in texts])
    is_asked = (first <= times) & (times <= last)
    times, values, places = times[is_asked].astype(np.int64), values[is_asked], places[is_asked]
    labels = [tuple(map(each.metric.get, key)) for each in series]
    numbers = {own: number for number, own in enumerate(labels)}
    streams = np.array([-1 if None in own else numbers[own] for own in labels], np.int64)[places]
    slots = streams * (last - first + 1) + times - first
    _, inverse, counts = np.unique(slots, return_inverse=True, return_counts=True)
    is_bad = (streams < 0) | (counts[inverse] > 1)
    fault = ""
    if is_bad.any():
        example = is_bad.argmax()
        one, other = places[slots == slots[example]][[0, -1]]
        fault = _explain(series[one].metric, series[other].metric, key)
        if is_bad.all():
            raise Unusable(fault)
    is_kept = ~is_bad & np.isfinite(values)
    rows = as_indices(places[is_kept])
    keys = {
        label: pl.Series([own[at] for own in labels], dtype=pl.String)[rows] for at, label in enumerate(key)
    }
    return Column(pl.DataFrame(keys | {TIME_COLUMN: times[is_kept], _VALUE: values[is_kept]}), fault)


def _explain(one: Mapping[str, str], other: Mapping[str, str], key: Sequence[str]) -> str:
    """From the labels of a series that was left out, and of the last with the same stream and time."""
    if lacking := [label for label in key if label not in one]:
        advice = f"keep that, as in sum by ({', '.join(key)}) (...)"
        return f"it gives a series without the label {lacking[0]!r}; {advice}"
    differing = sorted(label for label in {*one, *other} if one.get(label) != other.get(label))
    stream = f" for {','.join(one[label] for label in key)[:100]!r}" if key else ""
    return (
        f"it gives several series{stream}, which differ in {', '.join(differing)[:100]!r}; "
        "aggregate them, or add that label to `key`"
    )


def rows_of(columns: Mapping[str, Column], key: Sequence[str]) -> pl.DataFrame:
    """In order of time and key, so that the rows are the same however a span of time is cut."""
    identity = [TIME_COLUMN, *key]
    rows, *others = (column.table.rename({_VALUE: name}) for name, column in columns.items())
    for other in others:
        rows = rows.join(other, identity, how="full", coalesce=True)
    return rows.select(*identity, *columns).sort(identity)


def messages_of(rows: pl.DataFrame) -> Messages:
    return Messages(rows.write_ndjson().encode().splitlines())
