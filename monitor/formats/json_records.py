"""JSON records: one to a line, or in an array.

Polars reads the keys that are known. Counting commas tells which records hold more than that, and only
those are looked at singly, to learn their keys.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import polars as pl

from bsimon.core.arrays import Flags, Ints
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.formats import limits, names
from bsimon.monitor.formats.json_envelope import opens_envelope, unwrapped
from bsimon.monitor.formats.json_schema import JsonSchema, TooManyColumnsError
from bsimon.monitor.formats.json_spread import ObjectSplitter, without_escapes
from bsimon.monitor.formats.lines import NO_LINES, Lines, positions
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.splitting import LineSplitter, Splitter, without_long, without_undecodable
from bsimon.monitor.formats.table import NO_TABLE, Table

_COMMA, _OPEN, _CLOSE, _OPEN_ARRAY, _CLOSE_ARRAY, _LETTER_N = b",{}[]n"
# Not JSON, or too large for a float, but what many encoders write for a missing reading.
_NOT_FINITE = (
    r'("\s*:\s*|[,\[]\s*)[-+]?(?:NaN|nan|Infinity|[Ii]nf|[0-9.]+[eE]\+?(?:309|3[1-9][0-9]|[4-9][0-9]{2}))\b'
)
_OBJECTS = msgspec.json.Decoder(list[msgspec.Raw])
_RECORD = msgspec.json.Decoder(dict[str, Any])
_GROUP = 64
_PREFACE = re.compile(rb"(?:\s*+(?:#|//|```)[^\n]*+\n)*+\s*+")


class JsonReader:
    def __init__(
        self, format: FormatConfig, fields: FieldsConfig, as_text: Callable[[str], bool], report: Report
    ) -> None:
        self._schema = JsonSchema(as_text)
        self._decimal = "." if format.decimal == "auto" else format.decimal
        self._report = report
        self._labels = names.label_columns(fields)
        self._enveloped = False
        self.restart()

    def restart(self) -> None:
        self._splitter: Splitter | None = None
        self._head = b""

    def read(self, data: bytes, final: bool) -> Table:
        if self._splitter is None:
            data = self._head = self._head + data
            start = _PREFACE.sub(b"", data[:65536], count=1)
            if not (final or b"\n" in start or start.startswith(b"[") or len(data) > 65536):
                return NO_TABLE
            spread = _is_spread(start) or (len(data) > 65536 and b"\n" not in start and opens_envelope(start))
            self._splitter = (ObjectSplitter if spread else LineSplitter)(self._report)
            self._head = b""
        return self._parse(self._splitter.split(data, final))

    def read_messages(self, payloads: list[bytes]) -> Table:
        lines = Lines.of(b"\n".join([*payloads, b""]))
        if len(lines) != len(payloads) or lines.starting(b"[").any():
            parts = [self._lines_of(payload, number) for number, payload in enumerate(payloads, 1)]
            numbers = np.repeat(np.arange(1, len(parts) + 1), [part.count(b"\n") for part in parts])
            lines = Lines.of(b"".join(parts)).numbered(numbers)
        return self._parse(without_long(lines, self._report))

    def _lines_of(self, payload: bytes, number: int) -> bytes:
        payload = payload.strip()
        if not _is_spread(payload[:65536]):
            return payload + b"\n"
        return ObjectSplitter(self._report, number).split(payload, final=True).data

    def _parse(self, lines: Lines) -> Table:
        if not len(lines):
            return NO_TABLE
        if self._enveloped or opens_envelope(lines.data):
            self._enveloped = True
            lines = without_long(
                unwrapped(_with_nulls(without_undecodable(lines, self._report)), self._labels), self._report
            )
        lines = self._plausible(without_undecodable(lines, self._report))
        if not self._schema.leaves:
            lines = self._first_keys(lines)
        if not len(lines):
            return NO_TABLE
        lines, columns = self._columns(lines)
        # A few records usually teach all that the others have to tell.
        seen = 0
        for most in (16, 256, len(lines)):
            if not len(lines):
                return NO_TABLE
            unknown = seen + np.flatnonzero(_holds_more(lines, columns)[seen:])[:most]
            if not len(unknown):
                break
            learned, good = self._learn(lines, unknown)
            seen = int(unknown[-1] + 1 - np.count_nonzero(~good))
            keep = np.ones(len(lines), np.bool_)
            keep[unknown] = good
            if learned or not good.all():
                lines, columns = self._columns(lines.select(keep))
        return Table(columns, lines.numbers, complete=False, decimal=self._decimal)

    def _first_keys(self, lines: Lines) -> Lines:
        """Learn from the first record that has a key, and return the lines from there on."""
        lines = _with_nulls(lines)
        for index in range(len(lines)):
            learned, good = self._learn(lines, np.array([index]))
            if learned:
                return lines.split(index)[1]
            if good[0]:
                self._report.reject("empty", int(lines.numbers[index]), "the record has no reading")
        return NO_LINES

    def _learn(self, lines: Lines, indices: Ints) -> tuple[bool, Flags]:
        """Whether these records had anything new, and which of them are acceptable."""
        learned, good = False, np.ones(len(indices), np.bool_)
        for place, index in enumerate(indices.tolist()):
            try:
                learned |= self._schema.learn(_RECORD.decode(lines[index]))
            except msgspec.DecodeError:
                good[place] = False
                self._report.reject("syntax", int(lines.numbers[index]), _broken(lines[index]))
            except TooManyColumnsError:
                good[place] = False
                cause = f"the record brings the number of keys past the limit of {limits.COLUMNS:,}"
                self._report.reject("size", int(lines.numbers[index]), cause)
        return learned, good

    def _plausible(self, lines: Lines) -> Lines:
        """Without blank lines, comments, records that were cut short, and those nested too deeply."""
        if not len(lines):
            return lines
        odd = (lines.array[lines.starts] != _OPEN) | (lines.array[lines.starts + lines.lengths - 1] != _CLOSE)
        if odd.any():
            text = lines.select(odd).text()
            bad = odd.copy()
            odd[odd] = ~text.str.contains(r"^[ \t]*\{.*\}[ \t\r]*$").to_numpy()
            bad[bad] = ~text.str.contains(r"^\s*(?:$|#|//|```)").to_numpy()
            self._report.reject_all("syntax", odd & bad, lines.numbers, lambda i: _broken(lines[i]))
        deep = _too_deep(lines) & ~odd
        cause = f"the record is nested deeper than the limit of {limits.NESTING}"
        self._report.reject_all("size", deep, lines.numbers, lambda _: cause)
        return lines.select(~odd & ~deep)

    def _columns(self, lines: Lines) -> tuple[Lines, dict[str, pl.Series]]:
        """The lines that are valid JSON, and their known keys."""
        frame = self._frame(lines)
        if frame is None:
            lines = _with_nulls(lines)
            lines = self._without_invalid(lines, _suspects(lines))
            frame = self._frame(lines)
        if frame is None:
            lines = self._without_invalid(lines, np.ones(len(lines), np.bool_))
            frame = self._frame(lines)
        if frame is None:
            self._report.reject("syntax", int(lines.numbers[0]), "JSON that cannot be read", len(lines))
            return NO_LINES, {}
        return lines, self._schema.flatten(frame)

    def _frame(self, lines: Lines) -> pl.DataFrame | None:
        if not len(lines):
            return pl.DataFrame(schema=self._schema.dtypes)
        try:
            frame = pl.read_ndjson(lines.data, schema=self._schema.dtypes, ignore_errors=True)
        except pl.exceptions.PolarsError:
            return None
        return frame if len(frame) == len(lines) else None

    def _without_invalid(self, lines: Lines, suspects: Flags) -> Lines:
        bad = np.zeros(len(lines), np.bool_)
        if suspects.any():
            bad[suspects] = lines.select(suspects).text().str.json_path_match("$").is_null().to_numpy()
        self._report.reject_all("syntax", bad, lines.numbers, lambda i: _broken(lines[i]))
        return lines.select(~bad)

    def state(self) -> dict[str, Any]:
        return {
            "leaves": [[list(path), text] for path, text in self._schema.leaves.items()],
            "head": self._head.decode("latin-1"),
            "enveloped": self._enveloped,
            "spread": isinstance(self._splitter, ObjectSplitter),
            "splitter": self._splitter and self._splitter.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for path, text in state["leaves"]:
            self._schema.add(tuple(path), text)
        self._head, self._enveloped = state["head"].encode("latin-1"), state["enveloped"]
        if state["splitter"]:
            self._splitter = (ObjectSplitter if state["spread"] else LineSplitter)(self._report)
            self._splitter.restore(state["splitter"])


def _is_spread(start: bytes) -> bool:
    """Whether input that begins so is an array, or has objects that share lines or run over several."""
    line = start.partition(b"\n")[0].partition(b"\r")[0].rstrip()
    if line.startswith(b"[") or line.endswith((b"{", b"[", b"},")):
        return True
    return line.startswith(b"{") and b"[" not in line and re.search(rb'\},? *\{"', line) is not None


def _too_deep(lines: Lines) -> Flags:
    deep = np.zeros(len(lines), np.bool_)
    inner = (
        lines.total(_OPEN) + lines.total(_OPEN_ARRAY) - np.count_nonzero(lines.array[lines.starts] == _OPEN)
    )
    if inner < limits.NESTING:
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
    read = len(columns) - sum(
        column.is_null().to_numpy() for column in columns.values() if column.has_nulls()
    )
    if lines.total(_COMMA) + len(lines) == np.broadcast_to(read, len(lines)).sum():
        return np.zeros(len(lines), np.bool_)
    commas = lines.find(_COMMA)
    leaves = lines.count(commas) + 1
    if (leaves > read).any():
        # Take off commas within strings, and empty leaves: [], {} and null, the only word with an n.
        empty = lines.find(_LETTER_N)
        for opening, closing in (b"{}", b"[]"):
            empty |= lines.find(opening) & (lines.find(closing) >> np.uint64(1))
        unquoted = without_escapes(lines).unquoted
        leaves = lines.count(commas & unquoted) + 1 - lines.count(empty & unquoted)
    more: Flags = leaves > read
    return more


def _with_nulls(lines: Lines) -> Lines:
    if not len(lines):
        return lines
    text = lines.text()
    if not text.str.contains(_NOT_FINITE).any():
        return lines
    return lines.rewritten(text.str.replace_all(_NOT_FINITE, "${1}null").str.join("\n")[0].encode() + b"\n")


def _suspects(lines: Lines) -> Flags:
    """The groups of lines that hold a syntax error, found much faster than by parsing."""
    suspects = np.zeros(len(lines), np.bool_)
    for first in range(0, len(lines), _GROUP):
        last = min(first + _GROUP, len(lines)) - 1
        group = lines.data[lines.starts[first] : lines.ends[last]].replace(b"\n", b",")
        try:
            suspects[first : last + 1] = len(_OBJECTS.decode(b"[%b]" % group)) != last + 1 - first
        except msgspec.DecodeError:
            suspects[first : last + 1] = True
    return suspects


def _broken(line: bytes) -> str:
    return f"{quote(line)} is not a valid JSON object"
