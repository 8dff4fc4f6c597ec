"""JSON records, one to a line. Nothing is remembered of them, so none can spoil another.

Polars reads all by the keys of a few. Counting commas tells which records hold more than that, and only
those are looked at singly, and read in groups of one shape.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.json_nesting import INDEXED, Locate, unnested
from bsimon.monitor.formats.json_shape import Leaves, Shape, is_regular, leaves_of, with_keyed_arrays
from bsimon.monitor.formats.json_spread import without_escapes
from bsimon.monitor.formats.lines import Lines, just_before, positions, total
from bsimon.monitor.formats.report import Report, quote, setting
from bsimon.monitor.formats.schema import Decimal
from bsimon.monitor.formats.splitting import without_long, without_undecodable
from bsimon.monitor.formats.table import Table

_COMMA, _OPEN, _CLOSE, _OPEN_ARRAY, _CLOSE_ARRAY, _LETTER_N = b",{}[]n"
# Not JSON, or too large for a float, but what many encoders write for a missing reading.
_NOT_FINITE = (
    r'("\s*:\s*|[,\[]\s*)[-+]?(?:NaN|nan|Infinity|[Ii]nf|[0-9.]+[eE]\+?(?:309|3[1-9][0-9]|[4-9][0-9]{2}))\b'
)
_OBJECTS = msgspec.json.Decoder(list[msgspec.Raw])
_RECORD = msgspec.json.Decoder(dict[str, Any])
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_GROUP = 64
_MOST_SETS = 16 * limits.SHAPES
"""Of keys, before those that overlap are put together."""
_TOO_UNLIKE = f"the records have more than {limits.SHAPES:,} unlike sets of keys"


class _NestedError(Exception):
    """Some records hold further ones. All are read again, once those are taken out."""


class _BrokenError(Exception):
    """Some line is not JSON. All are read again, once their syntax is checked."""


@dataclass(frozen=True)
class JsonReader:
    as_text: Callable[[str], bool]
    """Which columns must not be read as numbers, since 007 is not 7."""
    locate: Locate
    decimal: Decimal
    most: int
    """The values that a record may have."""
    report: Report

    def read(self, lines: Lines) -> list[Table]:
        """A table for each shape of record. Their `place` gives the order in which the records came."""
        lines, nested = self._plausible(without_undecodable(lines, self.report)), None
        if len(lines) and lines.lengths.max() > limits.RECORD_BYTES:
            lines, nested = self._flattened(lines)
        is_checked = False
        while True:
            try:
                tables = self._tables(lines, is_checked, may_nest=nested is None)
                break
            except _NestedError:
                lines, nested = self._flattened(lines)
            except _BrokenError:
                lines, is_checked = self._valid(_with_nulls(lines)), True
        for table in tables if nested else ():
            table.source["nested"] = pl.Series(np.isin(table.numbers, nested or []))
        return tables

    def _tables(self, lines: Lines, is_checked: bool, may_nest: bool) -> list[Table]:
        tables: list[Table] = []
        places = np.arange(len(lines))
        for size in (3, 32, len(lines)):
            sample = (
                np.linspace(0, len(lines) - 1, size, dtype=int)
                if size < len(lines)
                else np.arange(len(lines))
            )
            may_nest = may_nest and (_OPEN_ARRAY in lines.data or bool(INDEXED(lines.data)))
            if may_nest and any(unnested(lines[at], self.locate) is not None for at in sample.tolist()):
                raise _NestedError
            if len(lines) <= size:
                break
            shapes = self._shapes(self._leaves(lines, sample, Report(), is_checked))
            # A few wide records must not have all the others read as wide as they are.
            if not shapes or len(shapes[0][0].leaves) * len(lines) > len(lines.data):
                continue
            if (table := self._table(lines, places, shapes[0][0])) is None:
                if is_checked:
                    continue
                raise _BrokenError
            if not (more := _holds_more(lines, table.columns)).any():
                return [*tables, table]
            tables += [] if more.all() else [table[np.flatnonzero(~more)]]
            lines, places = lines.select(more), places[more]
        return tables + self._each(lines, places, is_checked)

    def _each(self, lines: Lines, places: Ints, is_checked: bool) -> list[Table]:
        """The records, each read by a shape that is known to fit it."""
        found = self._leaves(lines, np.arange(len(lines)), self.report, is_checked)
        if irregular := {at for leaves, own in found.items() if not is_regular(leaves) for at in own}:
            kept = sorted(at for own in found.values() for at in own)
            records = (_keyed(lines[at]) if at in irregular else lines[at] for at in kept)
            return self._each(Lines.of_messages(list(records), lines.numbers[kept]), places[kept], is_checked)
        tables = []
        for count, (shape, own) in enumerate(self._shapes(found)):
            rows = np.sort(own)
            part = lines.taken(rows)
            if count >= limits.SHAPES:
                self.report.reject("size", int(part.numbers[0]), _TOO_UNLIKE, len(rows))
            elif table := self._table(part, places[rows], shape):
                tables.append(table)
            elif len(rows) > 1:  # Polars refuses a few things that are JSON, such as half a surrogate pair.
                tables += (
                    each
                    for half in np.array_split(rows, 2)
                    for each in self._each(lines.taken(half), places[half], True)
                )
            else:
                self.report.reject("syntax", int(part.numbers[0]), _broken(part[0]))
        return tables

    def _leaves(
        self, lines: Lines, indices: Ints, report: Report, is_checked: bool
    ) -> dict[Leaves, list[int]]:
        """The records that have each set of keys."""
        found: dict[Leaves, list[int]] = {}
        past: list[int] = []
        bad = np.zeros(len(lines), np.bool_)
        for index in indices.tolist():
            try:
                leaves = tuple(leaves_of(_RECORD.decode(lines[index])))
                (found.setdefault(leaves, []) if len(found) < _MOST_SETS else found.get(leaves, past)).append(
                    index
                )
            except _FAULTS:
                bad[index] = True
                if not is_checked:
                    raise _BrokenError from None
        report.reject_all("syntax", bad, lines.numbers, lambda at: _broken(lines[at]))
        if past:
            report.reject("size", int(lines.numbers[past[0]]), _TOO_UNLIKE, len(past))
        for leaves in [leaves for leaves in found if len(leaves) > self.most]:
            cause = f"the record has {len(leaves):,} values, and the limit is {self.most:,}"
            advice = f", or {limits.COLUMNS:,} with {setting('fields.features')}" * (
                self.most < limits.COLUMNS
            )
            report.reject(
                "size", int(lines.numbers[found[leaves][0]]), cause + advice, len(found.pop(leaves))
            )
        return found

    def _shapes(self, found: dict[Leaves, list[int]]) -> list[tuple[Shape, list[int]]]:
        """Shapes, and the records of each. The commonest keys come first."""
        shapes: list[tuple[Shape, list[int]]] = []
        for leaves in sorted(filter(is_regular, found), key=lambda leaves: -len(found[leaves])):
            own = next((own for shape, own in shapes[-3:] if shape.add(leaves)), None)
            if own is None:
                shapes.append((Shape(), own := []))
                shapes[-1][0].add(leaves)
            own += found[leaves]
        return shapes

    def _table(self, lines: Lines, places: Ints, shape: Shape) -> Table | None:
        """None if Polars cannot read the lines, or makes other rows of them."""
        with suppress(pl.exceptions.PolarsError):
            columns = shape.read(lines.data, self.as_text) if shape.leaves else {}
            if all(len(column) == len(lines) for column in columns.values()):
                return Table(columns, lines.numbers, False, self.decimal, {"place": pl.Series(places)})
        return None

    def _flattened(self, lines: Lines) -> tuple[Lines, list[int]]:
        """A line for each record that the lines hold, and the numbers of those that held any."""
        inner = [unnested(lines[at], self.locate) for at in range(len(lines))]
        records = [[lines[at]] if own is None else own for at, own in enumerate(inner)]
        flat = Lines.of_messages(
            list(chain.from_iterable(records)), np.repeat(lines.numbers, list(map(len, records)))
        )
        nested = lines.numbers[[own is not None for own in inner]].tolist()
        return self._plausible(without_long(flat, self.report)), nested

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


def _keyed(line: bytes) -> bytes:
    return msgspec.json.encode(with_keyed_arrays(_RECORD.decode(line)))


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
                more |= (own.str.starts_with("{") | own.str.starts_with("[")).fill_null(False).to_numpy()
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
    if not text.str.contains(_NOT_FINITE).any():
        return lines
    return lines.rewritten(text.str.replace_all(_NOT_FINITE, "${1}null").str.join("\n")[0].encode() + b"\n")


def _broken(line: bytes) -> str:
    return f"{quote(line)} is not a valid JSON object"
