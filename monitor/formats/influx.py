"""Influx line protocol: `measurement,tag=a field=1.5,other=2i 1700000000000000000`."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from bsimon.core.arrays import Ints
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig, FormatConfig
from bsimon.monitor.formats import limits
from bsimon.monitor.formats.cells import factorise
from bsimon.monitor.formats.lines import NO_LINES, Lines
from bsimon.monitor.formats.report import Report, quote
from bsimon.monitor.formats.splitting import LineSplitter, without_long, without_undecodable
from bsimon.monitor.formats.table import NO_TABLE, Table

_NAME = r'(?:[^\s,="\\]|\\.)+'
_VALUE = r'(?:"(?:[^"\\]|\\.)*"|[^\s,"=\\]+)'
_PAIR = f"{_NAME}={_VALUE}"
_LINE = rf"^\s*({_NAME})((?:,{_NAME}={_NAME})*) ({_PAIR}(?:,{_PAIR})*)(?: +(-?[0-9]+))?\s*$"
_KEY, _TIME = "series", "time"
_PATIENCE = 200


def is_influx(line: bytes) -> bool:
    return len(line) < 1 << 16 and pl.Series([line.decode(errors="replace")]).str.contains(_LINE)[0] is True


class InfluxReader:
    """The values of the tags, in the order of their names, make the key; so may any one tag.

    Where one key has several measurements, each field becomes a single reading, to be joined by its time.
    """

    def __init__(
        self, format: FormatConfig, fields: FieldsConfig, as_text: Callable[[str], bool], report: Report
    ) -> None:
        self._report = report
        self._names: dict[str, None] = {}
        self._joined: bool | None = False if fields.state or fields.tag == NO_COLUMN else None
        """None until the first lines have told."""
        self.restart()

    def restart(self) -> None:
        self._splitter = LineSplitter(self._report)
        self._head = NO_LINES

    def read(self, data: bytes, final: bool) -> Table:
        lines, self._head = Lines.join([self._head, self._splitter.split(data, final)]), NO_LINES
        if self._joined is None and not final and len(lines) < _PATIENCE:
            # Once a series has come again, all the measurements have had their turn.
            series = [lines[index].partition(b" ")[0] for index in range(len(lines))]
            if len(set(series)) == len(series):
                self._head = lines
                return NO_TABLE
        return self._parse(lines)

    def read_messages(self, payloads: list[bytes]) -> Table:
        numbers = np.repeat(
            np.arange(1, len(payloads) + 1), [payload.count(b"\n") + 1 for payload in payloads]
        )
        return self._parse(
            without_long(Lines.of(b"\n".join(payloads) + b"\n").numbered(numbers), self._report)
        )

    def _parse(self, lines: Lines) -> Table:
        lines = without_undecodable(lines, self._report)
        if not len(lines):
            return NO_TABLE
        text = lines.text()
        good, idle = text.str.contains(_LINE).to_numpy(), text.str.contains(r"^\s*(#|$)").to_numpy()
        self._report.reject_all(
            "syntax", ~good & ~idle, lines.numbers, lambda i: f"{quote(lines[i])} is not Influx line protocol"
        )
        if not (good := good & ~idle).any():
            return NO_TABLE
        text = text.filter(good).str.strip_chars()
        parts = text.str.extract_all(r'(?:[^ "\\]|\\.|"(?:[^"\\]|\\.)*"|")+')
        heads, fields, times = (parts.list.get(place, null_on_oob=True) for place in range(3))

        codes, series = factorise(heads)
        tags = [_tags(head) for head in series]
        keys = [
            ",".join(own[name] for name in sorted(own)) or head
            for own, head in zip(tags, series, strict=True)
        ]
        measurements = [_unescaped(re.split(r"(?<!\\),", head)[0]) for head in series]
        if self._joined is None:
            several = len(set(zip(keys, measurements, strict=True))) > len(set(keys))
            self._joined = several and not times.has_nulls()
        numbers = lines.numbers[good]
        if self._joined:
            rows, escaped, values = _pairs(fields)
            codes, times, numbers = codes[rows], times.gather(rows), numbers[rows]
            sensors = (
                pl.Series(measurements).gather(codes) + "." + escaped.str.replace_all(r"\\([ ,\\])", "$1")
            )
            readings = {"sensor": sensors.str.replace_all("\n", "="), "value": values}
        else:
            readings = self._fields(fields, int(lines.numbers[0]))
        columns = {_KEY: pl.Series(keys).gather(codes)} | readings
        for name in list(dict.fromkeys(name for own in tags for name in own))[: limits.COLUMNS]:
            columns.setdefault(
                name, pl.Series([own.get(name) for own in tags], dtype=pl.String).gather(codes)
            )
        if times.null_count() < len(times):
            columns[_TIME] = times
        labels = frozenset(name for own in tags for name in own).difference(readings)
        return Table(columns, numbers, complete=False, decimal=".", key=_KEY, labels=labels)

    def _fields(self, fields: pl.Series, line: int) -> dict[str, pl.Series]:
        rows, escaped, values = _pairs(fields)
        codes, spelled = factorise(escaped)
        names = [_unescaped(name.replace("\n", "=")) for name in spelled]
        self._names |= dict.fromkeys(
            [name for name in names if name not in self._names][: limits.COLUMNS - len(self._names)]
        )
        if not self._names.keys() >= set(names):
            self._report.note(
                f"From line {line} on, fields past the limit of {limits.COLUMNS:,} are left out.", "fields"
            )
        empty = pl.Series(dtype=pl.String).extend_constant(None, len(fields))
        columns = dict.fromkeys(self._names, empty)
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        for name, own in zip(names, groups, strict=True):
            if name in columns:
                columns[name] = empty.clone().scatter(rows[own], values.gather(own))
        return columns

    def state(self) -> dict[str, Any]:
        return {
            "names": list(self._names),
            "joined": self._joined,
            "head": self._head.state(),
            "splitter": self._splitter.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._names = dict.fromkeys(state["names"])
        self._joined, self._head = state["joined"], Lines.restored(state["head"])
        self._splitter.restore(state["splitter"])


def _pairs(fields: pl.Series) -> tuple[Ints, pl.Series, pl.Series]:
    """Each field's line, its name (still escaped, with a newline for `=`) and its value."""
    pairs = fields.str.extract_all(_PAIR)
    rows = np.repeat(np.arange(len(fields)), pairs.list.len().to_numpy())
    flat = pairs.explode().str.replace_all(r"\=", "\n", literal=True)
    escaped, values = flat.str.splitn("=", 2).struct.unnest().get_columns()
    suffixed = values.str.ends_with("i") | values.str.ends_with("u")
    values = values.str.head(-1).zip_with(suffixed, values).str.strip_chars('"')
    return rows, escaped, values.replace({"t": "true", "T": "true", "f": "false", "F": "false"})


def _tags(head: str) -> dict[str, str]:
    return {_unescaped(name): _unescaped(value) for name, value in re.findall(f",({_NAME})=({_NAME})", head)}


def _unescaped(text: str) -> str:
    return re.sub(r"\\([ ,=\\])", r"\1", text)
