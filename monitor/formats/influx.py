"""Influx line protocol: `measurement,tag=a field=1.5,other=2i 1700000000000000000`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.batch import NO_TIME, groups_of
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import factorise, to_numbers
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.stamps import from_numbers
from bsimon.monitor.formats.table import Table, dense_groups

_NAME = r"(?:[^\s,=\\]|\\.)+"
_PAIR = rf'{_NAME}=(?:"(?:[^"\\]|\\.)*"|[^\s,"=\\]+)'
LINE = rf"^\s*{_NAME}(?:,{_NAME}={_NAME})* {_PAIR}(?:,{_PAIR})*(?: +-?[0-9]+)?\s*$"
_BARE = re.compile("value=[^,]*").fullmatch
_NUMERIC_FIELD = re.compile(rf'({_NAME})=(?:"(?:[^"\\]|\\.)*"|([^,]))')
_SWITCHES = {"t": "true", "T": "true", "f": "false", "F": "false"}
PRECISION = b"# precision: "
"""As the first line, followed by a unit of time or `auto`, it says that the rest is line protocol."""


@dataclass
class Series:
    """The lines that have one measurement and one set of tags."""

    measurement: str
    key: str
    """The values of the tags that tell streams apart."""
    rest: str
    """Those of the other tags."""
    is_bare: bool
    """Whether its only field is `value`."""
    is_partial: bool = False
    """Whether another line of its key and measurement has the same stamp, and other fields."""
    clashes: bool = False
    """Whether such a line has other tags, and the same fields."""


Naming = Callable[[list[Series]], list[tuple[str, str, bool]]]
"""For each series: its key, what to put before the names of its fields, and whether they are single
readings, to be joined with others by time."""


@dataclass(frozen=True)
class InfluxReader:
    naming: Naming
    key: tuple[str, ...]
    """The tags that tell streams apart. Without any, all do."""
    keeps_text: bool
    most: int
    """The fields that a line may have."""
    report: Report

    def read(self, lines: Lines, unit: str | None = None) -> Iterator[Table]:
        """Without a `unit`, the size of a stamp tells."""
        text = lines.text()
        if not (good := self._sound(lines, text)).any():
            return
        # The series, where a quote is a letter like any other; the fields, to the last value; the time.
        parts = (
            text.filter(good).str.strip_chars().str.extract_all(r'^(?:[^ \\]|\\.)+|[^ ].*(?:"|=[^ "]+)|[^ ]+')
        )
        heads, fields, times = (parts.list.get(place, null_on_oob=True) for place in range(3))
        codes, distinct = factorise(heads)
        tags = [dict(map(_unescaped_pair, re.findall(f",({_NAME})=({_NAME})", head))) for head in distinct]
        examples = fields[np.unique(codes, return_index=True)[1]].to_list()
        series = list(map(self._series, distinct, tags, examples))
        _mark_twins(series, codes, times, fields)
        keys, prefixes, joined = zip(*self.naming(series), strict=True)

        labels = list(dict.fromkeys(name for own in tags for name in own))[: limits.COLUMNS]
        columns = {
            name: pl.Series([own.get(name) for own in tags], dtype=pl.String)[codes] for name in labels
        }
        if times.null_count() < len(times):
            columns["time"] = _instants(times, unit) if unit else times
        table = Table(
            columns,
            lines.numbers[good],
            False,
            ".",
            {"key": pl.Series(keys)[codes]},
            labels=frozenset(labels),
        )
        single = np.array(joined)[codes] & times.is_not_null().to_numpy()
        rows, names, cells = _pairs(fields, b"\\" in lines.data)
        if b'"' in lines.data and not self.keeps_text:
            kept = self._without_text(rows, names, cells, single)
            rows, names, cells = rows[kept], names.filter(kept), cells.filter(kept)
        if any(prefixes):
            names = pl.Series(prefixes)[codes[rows]] + names
        if (own := single[rows]).any():
            long = table[rows[own]]
            yield replace(
                long,
                columns=long.columns | {"value": cells.filter(own)},
                source=long.source | {"tag": names.filter(own)},
            )
            rows, names, cells = rows[~own], names.filter(~own), cells.filter(~own)
        if len(rows):
            kinds, distinct = factorise(names)
            for group in dense_groups(rows, kinds, np.ones(len(distinct), np.int64), codes):
                yield _widened(table, rows[group], kinds[group], distinct, cells[group])

    def _sound(self, lines: Lines, text: pl.Series) -> Flags:
        good, idle = text.str.contains(LINE).to_numpy(), text.str.contains(r"^\s*(#|$)").to_numpy()
        self.report.reject_all(
            "syntax", ~good & ~idle, lines.numbers, lambda i: f"{quote(lines[i])} is not Influx line protocol"
        )
        sound: Flags = good & ~idle
        if lines.lengths.max() > 4 * self.most:
            wide = sound & (lines.count(lines.find(ord("="))) > self.most)
            self.report.reject_all(
                "size", wide, lines.numbers, lambda _: f"the line has more than {self.most:,} fields"
            )
            sound &= ~wide
        return sound

    def _series(self, head: str, tags: dict[str, str], fields: str) -> Series:
        chosen = set(self.key) if self.key and tags.keys() >= set(self.key) else tags.keys()
        key = ",".join(tags[name] for name in sorted(chosen))
        rest = "".join(f"{tags[name]}." for name in sorted(tags.keys() - chosen))
        return Series(_unescaped(re.split(r"(?<!\\),", head)[0]), key, rest, bool(_BARE(fields)))

    def _without_text(self, rows: Ints, names: pl.Series, cells: pl.Series, single: Flags) -> Flags:
        """Which cells stay. Text is no single reading, and a line of it alone is an event, not a bad row."""
        is_text = np.isnan(to_numbers(cells, ".")[0])
        has_number = np.bincount(rows, ~is_text, len(single)) > 0
        kept: Flags = ~is_text | (has_number & ~single)[rows]
        if not kept.all():
            self.report.note(
                f"Left out fields of text, such as {quote(names[int(kept.argmin())])}.", "text fields"
            )
        return kept


def _mark_twins(series: list[Series], codes: Ints, times: pl.Series, fields: pl.Series) -> None:
    """Looks at one pair of lines for each pair of series that share a key, a measurement and a stamp."""
    places: dict[tuple[str, str], int] = {}
    groups = np.array([places.setdefault((own.key, own.measurement), len(places)) for own in series])[codes]
    stamps = times.cast(pl.Int64, strict=False).fill_null(NO_TIME).to_numpy()
    order = np.lexsort((stamps, groups))
    one, other = order[:-1], order[1:]
    twins = np.flatnonzero(
        (groups[one] == groups[other]) & (stamps[one] == stamps[other]) & (stamps[one] != NO_TIME)
    )
    for at in twins[np.unique(codes[one[twins]] * len(series) + codes[other[twins]], return_index=True)[1]]:
        pair = int(one[at]), int(other[at])
        first, second = (
            {name for name, figure in _NUMERIC_FIELD.findall(fields[row]) if figure} for row in pair
        )
        for row in pair:
            series[codes[row]].is_partial |= bool(first and second) and first != second
            series[codes[row]].clashes |= codes[pair[0]] != codes[pair[1]] and not first.isdisjoint(second)


def _instants(times: pl.Series, unit: str) -> pl.Series:
    counts = from_numbers(times, unit).times
    return pl.Series(counts.view("M8[ns]")).dt.replace_time_zone("UTC")


def _widened(table: Table, rows: Ints, kinds: Ints, names: list[str], cells: pl.Series) -> Table:
    """Some rows of the table, with a column for each name of a cell."""
    starts = np.diff(rows, prepend=-1) != 0
    table, places = table if starts.sum() == len(table) else table[rows[starts]], starts.cumsum() - 1
    columns = {
        names[int(kinds[own[0]])]: cells[own]
        if np.array_equal(places[own], np.arange(len(table)))
        else table.text(None).scatter(places[own], cells[own])
        for own in groups_of(kinds)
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
    return rows, names, values.replace(_SWITCHES)


def _unescaped_pair(pair: tuple[str, str]) -> tuple[str, str]:
    return _unescaped(pair[0]), _unescaped(pair[1])


def _unescaped(text: str) -> str:
    return re.sub(r"\\([ ,=\\])", r"\1", text)
