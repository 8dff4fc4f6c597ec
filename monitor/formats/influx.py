"""Influx line protocol: `measurement,tag=a field=1.5,other=2i 1700000000000000000`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.batch import NO_TIME, Labels, groups_of
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import factorise, to_numbers
from bsimon.monitor.formats.influx_syntax import UNSOUND, WIDE, Parts, parts_of, text_at
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.stamps import from_numbers, ticks_of
from bsimon.monitor.formats.table import Table, as_indices, dense_groups

_WORDS = re.compile(r"(?:[^,=\\]+|\\.)+").findall
_SWITCHES = {"t": "true", "T": "true", "f": "false", "F": "false"}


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


class _Fields:
    """Those of all the sound lines, in order."""

    def __init__(self, lines: Lines, parts: Parts) -> None:
        self._lines, self._parts = lines, parts
        counts = parts.counts[parts.counts > 0]
        self._bounds = np.append(0, counts.cumsum())
        self.rows = np.repeat(np.arange(len(counts)), counts)
        codes, escaped = factorise(text_at(lines, parts.names))
        self.names = Labels(codes, tuple(map(_unescaped, escaped)))

    def are_bare(self, rows: Ints) -> Flags:
        starts, is_value = self._bounds[rows], np.array([name == "value" for name in self.names.names])
        flags: Flags = (self._bounds[rows + 1] == starts + 1) & is_value[self.names.codes[starts]]
        return flags

    def unquoted(self, row: int) -> set[int]:
        own = slice(self._bounds[row], self._bounds[row + 1])
        return set(self.names.codes[own][~self._parts.is_quoted[own]].tolist())

    def cells(self, places: Ints, as_text: bool = False) -> pl.Series:
        if not (as_text or np.isnan(numbers := self._parts.numbers[places]).any()):
            return pl.Series(numbers)
        return text_at(self._lines, self._parts.values[places]).replace(_SWITCHES)

    def are_text(self) -> Flags:
        flags: Flags = np.isnan(self._parts.numbers)
        flags[flags] = np.isnan(to_numbers(self.cells(np.flatnonzero(flags)), ".")[0])
        return flags


@dataclass(frozen=True)
class InfluxReader:
    naming: Naming
    key: tuple[str, ...]
    """The tags that tell streams apart. Without any, all do."""
    as_text: Callable[[str], bool]
    keeps_text: bool
    most: int
    """The fields that a line may have."""
    report: Report

    def read(self, lines: Lines, unit: str | None = None) -> Iterator[Table]:
        """Without a `unit`, the size of a stamp tells."""
        parts = parts_of(lines, self.most)
        if not (good := self._sound(lines, parts.counts)).any():
            return
        fields, times = _Fields(lines, parts), text_at(lines, parts.stamps[good])
        if not (is_timed := np.diff(parts.stamps[good])[:, 0] > 0).all():
            times = times.scatter(np.flatnonzero(~is_timed), None)
        codes, heads = factorise(text_at(lines, parts.series[good]))
        words = [list(map(_unescaped, _WORDS(head))) for head in heads]
        tags = [dict(zip(own[1::2], own[2::2], strict=True)) for own in words]
        are_bare = fields.are_bare(np.unique(codes, return_index=True)[1]).tolist()
        series = list(map(self._series, (own[0] for own in words), tags, are_bare))
        _mark_twins(series, codes, times, fields)
        keys, prefixes, joined = zip(*self.naming(series), strict=True)

        labels = list(dict.fromkeys(name for own in tags for name in own))[: limits.COLUMNS]
        spread = as_indices(codes)
        columns = {
            name: pl.Series([own.get(name) for own in tags], dtype=pl.String)[spread] for name in labels
        }
        if is_timed.any():
            columns["time"] = _instants(times, unit) if unit else times
        source = {"key": pl.Series(keys)[spread]}
        table = Table(columns, lines.numbers[good], False, ".", source, labels=frozenset(labels))

        rows, single = fields.rows, np.array(joined)[codes] & is_timed
        has_text = b'"' in lines.data and not self.keeps_text
        kept = self._without_text(fields, single) if has_text else np.ones(len(rows), np.bool_)
        # Joining merges equal prefixes, so that a name is put together once and not for each host.
        names = Labels.paired([Labels.join([Labels(codes[rows], prefixes)]), fields.names], "")
        if len(places := np.flatnonzero(kept & single[rows])):
            long, sensors = table[rows[places]], pl.Series(names.names)[as_indices(names.codes[places])]
            columns = long.columns | {"value": fields.cells(places)}
            yield replace(long, columns=columns, source=long.source | {"tag": sensors})
        if len(places := np.flatnonzero(kept & ~single[rows])):
            widths = np.ones(len(names.names), np.int64)
            for group in dense_groups(rows[places], names.codes[places], widths, codes):
                yield self._widened(table, fields, names, places[group])

    def _sound(self, lines: Lines, counts: Ints) -> Flags:
        reject, numbers = self.report.reject_all, lines.numbers
        reject(
            "syntax", counts == UNSOUND, numbers, lambda i: f"{quote(lines[i])} is not Influx line protocol"
        )
        reject("size", counts == WIDE, numbers, lambda _: f"the line has more than {self.most:,} fields")
        return counts > 0

    def _series(self, measurement: str, tags: dict[str, str], is_bare: bool) -> Series:
        chosen = set(self.key) if self.key and tags.keys() >= set(self.key) else tags.keys()
        key = ",".join(tags[name] for name in sorted(chosen))
        rest = "".join(f"{tags[name]}." for name in sorted(tags.keys() - chosen))
        return Series(measurement, key, rest, is_bare)

    def _without_text(self, fields: _Fields, single: Flags) -> Flags:
        """Which fields stay. Text is no single reading, and a line of it alone is an event, not a bad row."""
        is_text = fields.are_text()
        has_number = np.bincount(fields.rows, ~is_text, len(single)) > 0
        kept: Flags = ~is_text | (has_number & ~single)[fields.rows]
        if not kept.all():
            name = fields.names.names[fields.names.codes[kept.argmin()]]
            self.report.note(f"Left out fields of text, such as {quote(name)}.", "text fields")
        return kept

    def _widened(self, table: Table, fields: _Fields, names: Labels, places: Ints) -> Table:
        """The rows of the table that have the fields at these places, with a column for each name."""
        rows, kinds = fields.rows[places], names.codes[places]
        starts = np.diff(rows, prepend=-1) != 0
        table, rows = table if starts.sum() == len(table) else table[rows[starts]], starts.cumsum() - 1
        columns = {}
        for own in groups_of(kinds):
            name = names.names[kinds[own[0]]]
            cells = fields.cells(places[own], self.as_text(name))
            is_full = np.array_equal(rows[own], np.arange(len(table)))
            columns[name] = cells if is_full else cells.clear(len(table)).scatter(rows[own], cells)
        if "time" in table.columns:
            columns["time"] = table.columns["time"]
        return replace(table, columns=table.columns | columns, labels=table.labels.difference(columns))


def _mark_twins(series: list[Series], codes: Ints, times: pl.Series, fields: _Fields) -> None:
    """Looks at one pair of lines for each pair of series that share a key, a measurement and a stamp."""
    places: dict[tuple[str, str], int] = {}
    groups = np.array([places.setdefault((own.key, own.measurement), len(places)) for own in series])[codes]
    stamps = ticks_of(times.cast(pl.Int64, strict=False))
    order = np.lexsort((stamps, groups))
    one, other = order[:-1], order[1:]
    twins = np.flatnonzero(
        (groups[one] == groups[other]) & (stamps[one] == stamps[other]) & (stamps[one] != NO_TIME)
    )
    for at in twins[np.unique(codes[one[twins]] * len(series) + codes[other[twins]], return_index=True)[1]]:
        pair = int(one[at]), int(other[at])
        first, second = map(fields.unquoted, pair)
        for row in pair:
            series[codes[row]].is_partial |= bool(first and second) and first != second
            series[codes[row]].clashes |= codes[pair[0]] != codes[pair[1]] and not first.isdisjoint(second)


def _instants(times: pl.Series, unit: str) -> pl.Series:
    counts = from_numbers(times, unit).times
    return pl.Series(counts.view("M8[ns]")).dt.replace_time_zone("UTC")


def _unescaped(text: str) -> str:
    return re.sub(r"\\([ ,=\\])", r"\1", text) if "\\" in text else text
