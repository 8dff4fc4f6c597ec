"""JSON records, one to a line. Nothing is remembered of them, so none can spoil another.

Polars reads all by the keys of a few. Counting commas tells which records hold more than that, and only
those odd ones are decoded singly.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.json_shape import Path, flat_name, leaves_of, read_shape, shape_of
from bsimon.monitor.formats.json_spread import without_escapes
from bsimon.monitor.formats.lines import Lines, just_before, positions, total
from bsimon.monitor.formats.readings import labels_of
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Decimal
from bsimon.monitor.formats.splitting import without_long, without_undecodable
from bsimon.monitor.formats.table import Table, dense_groups

NOT_FINITE = (
    r'("\s*:\s*|[,\[]\s*)[-+]?(?:NaN|nan|Infinity|[Ii]nf|[0-9.]+[eE]\+?(?:309|3[1-9][0-9]|[4-9][0-9]{2}))\b'
)
"""Not JSON, or too large for a float, but what many encoders write for a missing reading."""
_COMMA, _OPEN, _CLOSE, _OPEN_ARRAY, _CLOSE_ARRAY, _LETTER_N = b",{}[]n"
_OBJECTS = msgspec.json.Decoder(list[msgspec.Raw])
_RECORD = msgspec.json.Decoder(dict[str, Any])
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"\s*:|"((?:[^"\\]|\\.)*)"|(-?[0-9][-+.0-9eE]*|true|false)')
"""A key; or a value, which is a string or is bare."""
_BARE = r"^(?:true|false|-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]{1,9})?)$"
_IDLE_ZEROS = r"(\.[0-9]*[1-9])0+$|\.0+$"
_LONGEST_UNIFORM = 1 << 15
"""Bytes. A longer line is likely to hold records, and would take long to look into."""
_GROUP = 64
_SAMPLES = (3, 32)
_FEW_ODD = 0.1
"""A share of the records that is decoded singly in less time than all are read again."""
Columns = dict[str, pl.Series]
Records = dict[int, dict[str, Any]]
"""By their rows, each with flat names."""


@dataclass(frozen=True)
class JsonReader:
    as_text: Callable[[str], bool]
    """Which columns must not be read as numbers, since 007 is not 7."""
    records_in: Callable[[bytes], list[bytes] | None]
    """Those that a line holds. None if it is one itself."""
    key: tuple[str, ...]
    decimal: Decimal
    most: int
    """The values that a record may have."""
    report: Report

    def read(self, lines: Lines, keys: pl.Series | None = None) -> list[Table]:
        """One table, unless the records have little in common. `keys` are those of the messages."""
        if lines.is_large and (table := self._uniform(lines)):
            return [table]
        lines, nested = self._plausible(without_undecodable(lines, self.report)), None
        if not len(lines):
            return []
        is_long = lines.lengths.max() > limits.RECORD_BYTES
        if len(lines) == 1 or is_long or self._nests(lines, _spread(len(lines), _SAMPLES[0])):
            lines, nested = self._flattened(lines)
        lines, columns, odd = self._usual(lines)
        if nested is None and len(odd) and self._nests(lines, odd):
            lines, nested = self._flattened(lines)
            lines, columns, odd = self._usual(lines)
        source = {"nested": pl.Series(np.isin(lines.numbers, nested, kind="sort"))} if nested else {}
        whole = Table(columns, lines.numbers, False, self.decimal, source)
        if len(odd):
            return list(self._with_odd(whole, odd, self._decoded(lines, odd), keys))
        return [whole] if len(whole) else []

    def _uniform(self, lines: Lines) -> Table | None:
        """None unless the first line is a good record, and all differ from it only in their values."""
        from bsimon.monitor.formats.uniform import read_uniform

        if lines.lengths.max() > _LONGEST_UNIFORM or self._nests(lines, _spread(len(lines), _SAMPLES[0])):
            return None
        try:
            leaves = _leaves(lines[0])
        except _FAULTS:
            return None
        values = [own for own in _TOKEN.finditer(lines[0]) if own.lastindex]
        is_text = {
            (name := flat_name(path)): type(value) not in (int, float) or self.as_text(name)
            for path, value in leaves[: self.most]
        }
        is_good = len(values) == len(leaves) == len(is_text) and not _too_deep(lines.between(0, 1))[0]
        if not is_good or all(is_text.values()):
            return None
        cells = [own.span(own.lastindex or 0) for own in values]
        if (columns := read_uniform(lines, 0, cells, list(is_text.values()))) is None:
            return None
        for at, column in enumerate(columns):
            if values[at][2] and column.dtype == pl.String:  # A number as text, as Polars would write it.
                if not column.str.contains(_BARE).all():
                    return None
                columns[at] = column.str.replace(_IDLE_ZEROS, "$1")
        return Table(dict(zip(is_text, columns, strict=True)), lines.numbers, False, self.decimal)

    def _nests(self, lines: Lines, rows: Ints) -> bool:
        return any(self.records_in(lines[row]) is not None for row in rows.tolist())

    def _flattened(self, lines: Lines) -> tuple[Lines, list[int]]:
        """A line for each record that the lines hold, and the numbers of those that held any."""
        inner = [self.records_in(lines[at]) for at in range(len(lines))]
        if all(own is None for own in inner):
            return without_long(lines, self.report), []
        records = [[lines[at]] if own is None else own for at, own in enumerate(inner)]
        flat = Lines.of_messages(
            list(chain.from_iterable(records)), np.repeat(lines.numbers, list(map(len, records)))
        )
        nested = lines.numbers[[own is not None for own in inner]].tolist()
        return self._plausible(without_long(flat, self.report)), nested

    def _usual(self, lines: Lines) -> tuple[Lines, Columns, Ints]:
        """The lines that are JSON; their columns, by the keys of a few; and the rows that hold more."""
        if (found := self._by_sample(lines)) is None:
            found = self._by_sample(lines := self._valid(_with_nulls(lines)))
        # Polars refuses a few things that are JSON, such as half a surrogate pair.
        return lines, *(found or ({}, np.arange(len(lines))))

    def _by_sample(self, lines: Lines) -> tuple[Columns, Ints] | None:
        """None unless Polars has read every line."""
        columns, odd = dict[str, pl.Series](), np.arange(len(lines))
        sample: list[list[tuple[Path, Any]]] = []
        for size in _SAMPLES if len(lines) else ():
            try:
                sample += (_leaves(lines[row]) for row in odd[_spread(len(odd), size)].tolist())
                # A few wide records must not have all the others read as wide as they are.
                widest = min(self.most, len(lines.data) // len(lines))
                if 0 < len(shape := shape_of(own for own in sample if len(own) <= widest)) <= widest:
                    columns = read_shape(lines.data, shape, self.as_text)
            except (*_FAULTS, pl.exceptions.PolarsError):
                return None
            if any(len(column) != len(lines) for column in columns.values()):
                return None
            odd = np.flatnonzero(_holds_more(lines, columns)) if columns else odd
            if len(odd) <= _FEW_ODD * len(lines):
                break
        return (columns, odd) if columns else None

    def _with_odd(self, whole: Table, odd: Ints, records: Records, keys: pl.Series | None) -> Iterator[Table]:
        """The table with the `records` for its `odd` rows, cut up where they would make it mostly gaps."""
        is_odd, bare = np.isin(np.arange(len(whole)), odd), replace(whole, columns={})

        def table_of(rows: Ints, wanted: Iterable[str] | None = None) -> Table:
            usual, others = rows[~is_odd[rows]], rows[is_odd[rows]]
            own = [records[row] for row in others.tolist()]
            wanted = dict.fromkeys(chain.from_iterable(own)) if wanted is None else wanted
            columns = {name: self._column(name, [record.get(name) for record in own]) for name in wanted}
            parts = filter(len, [whole[usual], replace(bare[others], columns=columns)])
            return Table.join(list(parts))[np.argsort(np.argsort(is_odd[rows], kind="stable"))]

        kept = np.union1d(np.flatnonzero(~is_odd), np.array(list(records), np.int64))
        kinds = {
            name: kind for kind, name in enumerate(dict.fromkeys(chain.from_iterable(records.values())), 1)
        }
        streams = np.zeros(len(whole), np.int64)
        if self.key and len(kept):
            key_columns = [name for name in kinds if names.find(name, self.key)]
            streams[kept] = labels_of(table_of(kept, key_columns), self.key, ",").codes
        elif keys is not None:
            streams = keys[whole.numbers - 1].hash().to_numpy().view(np.int64)
        # Every row counts as a cell that is as wide as the table, and an odd one has its own cells besides.
        rows = np.append(np.repeat(list(records), list(map(len, records.values()))), kept).astype(np.int64)
        cells, order = np.zeros_like(rows), np.argsort(rows, kind="stable")
        cells[: -len(kept)] = [kinds[name] for record in records.values() for name in record]
        widths = np.append(len(whole.columns), np.ones(len(kinds), np.int64))
        for group in dense_groups(rows[order], cells[order], widths, streams) if len(kept) else ():
            yield table_of((own := rows[order[group]])[np.diff(own, prepend=-1) != 0])

    def _decoded(self, lines: Lines, rows: Ints) -> Records:
        records: Records = {}
        seen: set[str] = set()
        for row, number in zip(rows.tolist(), lines.numbers[rows].tolist(), strict=True):
            try:
                record = {flat_name(path): value for path, value in _leaves(lines[row])}
            except _FAULTS:
                self.report.reject("syntax", number, _broken(lines[row]))
                continue
            if len(record) > self.most:
                cause = f"the record has {len(record):,} values, and the limit is {self.most:,}"
                advice = f", or {limits.COLUMNS:,} with {setting('fields.features')}"
                self.report.reject("size", number, cause + advice * (self.most < limits.COLUMNS))
            elif len(seen) > limits.KEYS and not seen.issuperset(record):
                self.report.reject("size", number, f"the records have more than {limits.KEYS:,} unlike keys")
            else:
                records[row] = record
                seen.update(record)
        return records

    def _column(self, name: str, cells: list[Any]) -> pl.Series:
        if not self.as_text(name) and set(map(type, cells)) <= {int, float, NoneType}:
            return pl.Series(cells, dtype=pl.Float64, strict=False)
        texts = [own if type(own) in (str, NoneType) else msgspec.json.encode(own).decode() for own in cells]
        return pl.Series(texts, dtype=pl.String)

    def _plausible(self, lines: Lines) -> Lines:
        """Without blank lines, comments, records that were cut short, and those nested too deeply."""
        if not len(lines):
            return lines
        odd = (lines.array[lines.starts] != _OPEN) | (lines.array[lines.starts + lines.lengths - 1] != _CLOSE)
        if odd.any():
            odd &= ~(blank := lines.lengths == 0)
            bad, text = odd.copy(), lines.select(odd).text() if odd.any() else pl.Series(dtype=pl.String)
            odd[odd] = ~text.str.contains(r"^[ \t]*(?:\{.*\}|\[.*\])[ \t\r]*$").to_numpy()
            bad[bad] = ~text.str.contains(r"^\s*(?:$|#|//|```)").to_numpy()
            self.report.reject_all("syntax", odd & bad, lines.numbers, lambda i: _broken(lines[i]))
            odd |= blank
        deep = _too_deep(lines) & ~odd
        cause = f"the record is nested deeper than the limit of {limits.NESTING}"
        self.report.reject_all("size", deep, lines.numbers, lambda _: cause)
        return lines.select(~odd & ~deep)

    def _valid(self, lines: Lines) -> Lines:
        """Without syntax errors. Only the groups of lines that hold one are searched line by line."""
        bad = np.zeros(len(lines), np.bool_)
        for first in range(0, len(lines), _GROUP):
            if not _is_valid(lines, first, last := min(first + _GROUP, len(lines)) - 1):
                bad[first : last + 1] = [not _is_valid(lines, at, at) for at in range(first, last + 1)]
        self.report.reject_all("syntax", bad, lines.numbers, lambda i: _broken(lines[i]))
        return lines.select(~bad)


def _is_valid(lines: Lines, first: int, last: int) -> bool:
    with suppress(*_FAULTS):
        group = lines.data[lines.starts[first] : lines.ends[last]].replace(b"\n", b",")
        return len(_OBJECTS.decode(b"[%b]" % group)) == last + 1 - first
    return False


def _spread(length: int, most: int) -> Ints:
    return np.arange(length) if length <= most else np.arange(most) * (length - 1) // (most - 1)


def _leaves(line: bytes) -> list[tuple[Path, Any]]:
    return list(leaves_of(_RECORD.decode(line)))


def _too_deep(lines: Lines) -> Flags:
    deep = np.zeros(len(lines), np.bool_)
    outer = np.count_nonzero(lines.array[lines.starts] == _OPEN)
    if lines.braces + total(lines.data, _OPEN_ARRAY) - outer < limits.NESTING:
        return deep
    opening = lines.find(_OPEN) | lines.find(_OPEN_ARRAY)
    if lines.count(opening).max() > limits.NESTING:
        unquoted = without_escapes(lines).unquoted
        opening, closing = opening & unquoted, (lines.find(_CLOSE) | lines.find(_CLOSE_ARRAY)) & unquoted
        brackets = positions(opening | closing)
        owner = np.searchsorted(lines.ends, brackets)
        depth = np.where(np.isin(lines.array[brackets], (_OPEN, _OPEN_ARRAY)), 1, -1).cumsum()
        depth -= np.append(0, (lines.count(opening) - lines.count(closing)).cumsum())[owner]
        deep[owner[depth > limits.NESTING]] = True
    return deep


def _holds_more(lines: Lines, columns: dict[str, pl.Series]) -> Flags:
    """Which records have values that were not read. Any JSON text has one leaf more than it has commas."""
    more = np.zeros(len(lines), np.bool_)
    if _OPEN_ARRAY in lines.data or lines.braces > len(lines):
        for own in columns.values():
            if own.dtype == pl.String:  # Where Polars expects text, it writes out an object or an array.
                # Those sort just after their brackets, and to compare is quicker than `starts_with`.
                is_nested = ((own >= "[") & (own < "\\")) | ((own >= "{") & (own < "|"))
                more |= (is_nested.fill_null(False) if own.has_nulls() else is_nested).to_numpy()
    read = len(columns) - sum(own.is_null().to_numpy() for own in columns.values() if own.has_nulls())
    if total(lines.data, _COMMA) + len(lines) == np.broadcast_to(read, len(lines)).sum():
        return more
    # Take off commas within strings, and empty leaves: [], {} and null, the only word with an n.
    empty = lines.find(_LETTER_N)
    for opening, closing in (b"{}", b"[]"):
        empty |= lines.find(opening) & just_before(lines.find(closing))
    unquoted = without_escapes(lines).unquoted
    more |= lines.count(lines.find(_COMMA) & unquoted) + 1 - lines.count(empty & unquoted) > read
    return more


def _with_nulls(lines: Lines) -> Lines:
    if not len(lines):
        return lines
    text = lines.text()
    if not text.str.contains(NOT_FINITE).any():
        return lines
    return lines.rewritten(text.str.replace_all(NOT_FINITE, "${1}null").str.join("\n")[0].encode() + b"\n")


def _broken(line: bytes) -> str:
    return f"{quote(line)} is not a valid JSON object"
