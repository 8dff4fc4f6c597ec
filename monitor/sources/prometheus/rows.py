"""From the series of each query to rows: one for each stream and step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bsimon.monitor.sources.base import Messages
from bsimon.monitor.sources.prometheus import TIME_COLUMN
from bsimon.monitor.sources.prometheus.api import RangeSeries, Unusable

# No label or query can have these names.
_VALUE, _SERIES = "(value)", "(series)"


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
    labels = pl.DataFrame(
        {_SERIES: range(len(series))} | {label: [each.metric.get(label) for each in series] for label in key},
        schema={_SERIES: pl.Int64} | dict.fromkeys(key, pl.String),
    )
    places = np.arange(len(series)).repeat([text.count(b"\n") for text in texts])
    table = labels[places].hstack(points).with_columns(pl.col(TIME_COLUMN).round().cast(pl.Int64))
    table = table.filter(pl.col(TIME_COLUMN).is_between(first, last))
    is_doubled = table.select(TIME_COLUMN, *key).is_duplicated()
    is_bad = is_doubled | table.select(pl.any_horizontal(pl.col(TIME_COLUMN, *key).is_null())).to_series()
    fault = _explain(table.filter(is_bad), series, key) if is_bad.any() else ""
    if fault and is_bad.all():
        raise Unusable(fault)
    return Column(table.filter(~is_bad & pl.col(_VALUE).is_finite()).drop(_SERIES), fault)


def _explain(bad: pl.DataFrame, series: Sequence[RangeSeries], key: Sequence[str]) -> str:
    example = bad.head(1)
    one = series[example[_SERIES][0]].metric
    if lacking := [label for label in key if label not in one]:
        advice = f"keep that, as in sum by ({', '.join(key)}) (...)"
        return f"it gives a series without the label {lacking[0]!r}; {advice}"
    other = series[bad.join(example, [TIME_COLUMN, *key], how="semi")[_SERIES].sort()[-1]].metric
    differing = sorted(label for label in one | other if one.get(label) != other.get(label))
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
