"""Influx line protocol: `measurement,tag=a field=1.5,other=2i 1700000000000000000`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import factorise
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.table import Table, dense_groups

_NAME = r"(?:[^\s,=\\]|\\.)+"
_PAIR = rf'{_NAME}=(?:"(?:[^"\\]|\\.)*"|[^\s,"=\\]+)'
LINE = rf"^\s*{_NAME}(?:,{_NAME}={_NAME})* {_PAIR}(?:,{_PAIR})*(?: +-?[0-9]+)?\s*$"
_BARE = re.compile("value=[^,]*").fullmatch
Naming = Callable[[list[str], list[str], list[bool]], list[tuple[str, str, bool]]]
"""Given each series' tags, its measurement, and whether its only field is `value`: its key, what to put
before the names of its fields, and whether they are single readings, to be joined with others by time."""


def read_influx(lines: Lines, naming: Naming, most: int, report: Report) -> Iterator[Table]:
    """`most` is the number of fields that a line may have."""
    text = lines.text()
    good, idle = text.str.contains(LINE).to_numpy(), text.str.contains(r"^\s*(#|$)").to_numpy()
    report.reject_all(
        "syntax", ~good & ~idle, lines.numbers, lambda i: f"{quote(lines[i])} is not Influx line protocol"
    )
    wide = (
        good & (lines.count(lines.find(ord("="))) > most) if lines.lengths.max() > 4 * most else idle & False
    )
    report.reject_all("size", wide, lines.numbers, lambda _: f"the line has more than {most:,} fields")
    if not (good := good & ~idle & ~wide).any():
        return
    # The series, where a quote is a letter like any other; the fields, up to the last value; and the time.
    parts = text.filter(good).str.strip_chars().str.extract_all(r'^(?:[^ \\]|\\.)+|[^ ].*(?:"|=[^ "]+)|[^ ]+')
    heads, fields, times = (parts.list.get(place, null_on_oob=True) for place in range(3))
    codes, series = factorise(heads)
    tags = [dict(map(_unescaped_pair, re.findall(f",({_NAME})=({_NAME})", head))) for head in series]
    measurements = [_unescaped(re.split(r"(?<!\\),", head)[0]) for head in series]
    bare = list(map(bool, map(_BARE, fields[np.unique(codes, return_index=True)[1]].to_list())))
    values = [",".join(own[name] for name in sorted(own)) for own in tags]
    keys, prefixes, joined = zip(*naming(values, measurements, bare), strict=True)

    labels = list(dict.fromkeys(name for own in tags for name in own))[: limits.COLUMNS]
    columns = {name: pl.Series([own.get(name) for own in tags], dtype=pl.String)[codes] for name in labels}
    source = {"key": pl.Series(keys)[codes]}
    table = Table(
        columns | ({"time": times} if times.null_count() < len(times) else {}),
        lines.numbers[good],
        False,
        ".",
        source,
        labels=frozenset(labels),
    )
    rows, names, cells = _pairs(fields, b"\\" in lines.data)
    if any(prefixes):
        names = pl.Series(prefixes)[codes[rows]] + names
    if (single := np.array(joined)[codes] & times.is_not_null().to_numpy()).any():
        long = table[rows[own := single[rows]]]
        columns, source = (
            long.columns | {"value": cells.filter(own)},
            long.source | {"tag": names.filter(own)},
        )
        yield replace(long, columns=columns, source=source)
        rows, names, cells = rows[~own], names.filter(~own), cells.filter(~own)
    if len(rows):
        kinds, distinct = factorise(names)
        for own in dense_groups(rows, kinds, np.ones(len(distinct), np.int64), codes):
            yield _widened(table, rows[own], kinds[own], distinct, cells[own])


def _widened(table: Table, rows: Ints, kinds: Ints, names: list[str], cells: pl.Series) -> Table:
    """Some rows of the table, with a column for each name of a cell."""
    starts = np.diff(rows, prepend=-1) != 0
    table, places = table if starts.sum() == len(table) else table[rows[starts]], starts.cumsum() - 1
    order = np.argsort(kinds, kind="stable")
    columns = {
        names[int(kinds[own[0]])]: cells[own]
        if np.array_equal(places[own], np.arange(len(table)))
        else table.text(None).scatter(places[own], cells[own])
        for own in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    }
    if "time" in table.columns:
        columns["time"] = table.columns["time"]
    return replace(table, columns=table.columns | columns, labels=table.labels.difference(columns))


def _pairs(fields: pl.Series, has_escapes: bool) -> tuple[Ints, pl.Series, pl.Series]:
    """Each field's line, name and value."""
    pairs = fields.str.extract_all(_PAIR)
    rows = np.repeat(np.arange(len(fields)), pairs.list.len().to_numpy())
    flat = pairs.explode()
    if has_escapes:
        flat = flat.str.replace_all(r"\=", "\n", literal=True)
    names, values = flat.str.splitn("=", 2).struct.unnest().get_columns()
    if has_escapes:
        names = names.str.replace_all(r"\\([ ,\\])", "$1").str.replace_all("\n", "=")
    suffixed = values.str.ends_with("i") | values.str.ends_with("u")
    values = values.str.head(-1).zip_with(suffixed, values).str.strip_chars('"')
    return rows, names, values.replace({"t": "true", "T": "true", "f": "false", "F": "false"})


def _unescaped_pair(pair: tuple[str, str]) -> tuple[str, str]:
    return _unescaped(pair[0]), _unescaped(pair[1])


def _unescaped(text: str) -> str:
    return re.sub(r"\\([ ,=\\])", r"\1", text)
